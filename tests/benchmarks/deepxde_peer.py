"""DeepXDE's DeepONet, with the best settings that we found."""

import os
import time

os.environ["DDE_BACKEND"] = "pytorch"

import deepxde
import numpy as np

VERSION = deepxde.__version__
LEARNING_RATES = (1e-3, 3e-3, 1e-2)


class MinibatchProduct(deepxde.data.TripleCartesianProd):
    """Fixes the label indexing of batches over both cases and points, in DeepXDE 1.15."""

    def train_next_batch(self, batch_size=None):
        cases = self.branch_sampler.get_next(batch_size[0])
        points = self.trunk_sampler.get_next(batch_size[1])
        labels = self.train_y[np.ix_(cases, points)]
        return (self.train_x[0][cases], self.train_x[1][points]), labels


def train_deeponet(inputs, points, labels, layers, rate, steps):
    """Train on 512 shared points per batch, with cosine decay. Return the model and the seconds."""
    deepxde.config.set_random_seed(0)
    data = MinibatchProduct((inputs, points), labels, (inputs, points[:8]), labels[:, :8])
    network = deepxde.nn.DeepONetCartesianProd(
        [inputs.shape[1], *layers.branch], [points.shape[1], *layers.trunk], "gelu", "Glorot normal"
    )
    model = deepxde.Model(data, network)
    model.compile("adam", lr=rate, decay=("cosine", steps, 0.0), verbose=0)
    start_time = time.perf_counter()
    model.train(iterations=steps, batch_size=(len(inputs), 512), display_every=10**9, verbose=0)
    return model, time.perf_counter() - start_time
