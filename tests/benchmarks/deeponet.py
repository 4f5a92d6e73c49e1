"""Our dot-product DeepONet beside DeepXDE's on the flow, each on one core.

    python tests/benchmarks/deeponet.py

DeepXDE gets the same layers, scaled data, batches of all cases at 512 shared points, a cosine
decay, and the learning rate with the lowest validation error in short trials. It trains for 90
seconds. Our times are those of the whole `fit_operator` call.
"""

import time
from typing import NamedTuple

import deepxde_peer
import numpy as np
import torch

import mfop
from mfop.data.frame import Frame
from mfop.data.scores import draw_stratified_sample, field_errors
from mfop.nets.operators import PAPER_ARCHITECTURES
from mfop.papers.flow.trials import TEST_FRACTION, Flow
from mfop.study import save_benchmark

PEER_SECONDS = 90
TRIAL_STEPS = 1000


class PeerRun(NamedTuple):
    mse: float
    seconds: float


def load_sample(split):
    return draw_stratified_sample(Flow().get_held_out_set(split).load(), TEST_FRACTION)


def benchmark_deepxde(training_set, test_sample):
    frame = Frame.of([training_set])
    times, sites = frame.normalize_coordinates(training_set.layout)
    points = np.hstack([times.repeat(len(sites), axis=0), np.tile(sites, (len(times), 1))])
    points = points.astype(np.float32)
    inputs = frame.inputs(training_set.inputs).astype(np.float32)
    values = training_set.values.reshape(len(training_set), -1)
    labels = (values - np.float32(frame.values.shift)) / np.float32(frame.values.scale)

    def train_and_score(learning_rate, step_count, sample):
        model, seconds = deepxde_peer.train_deeponet(
            inputs, points, labels, PAPER_ARCHITECTURES["dot"], learning_rate, step_count
        )
        sample_inputs = frame.inputs(sample.inputs).astype(np.float32)
        sample_points = frame.coordinates(sample.points).astype(np.float32)
        predicted = frame.values.inverse_transform(model.predict((sample_inputs, sample_points)))
        return PeerRun(field_errors(predicted, sample)["mse"], seconds)

    validation_sample = load_sample("validation")
    train_and_score(1e-3, 5, validation_sample)  # warm-up
    trials = {}
    for learning_rate in deepxde_peer.LEARNING_RATES:
        trials[learning_rate] = train_and_score(learning_rate, TRIAL_STEPS, validation_sample)
    best_rate = min(trials, key=trials.get)
    trial_seconds = min(trial.seconds for trial in trials.values())
    step_count = round(TRIAL_STEPS * PEER_SECONDS / trial_seconds)

    final_run = train_and_score(best_rate, step_count, test_sample)
    return {
        "mse": final_run.mse,
        "seconds": final_run.seconds,
        "steps": step_count,
        "rate": best_rate,
        "version": deepxde_peer.VERSION,
    }


def benchmark_mfop(training_set, test_sample, budget_seconds):
    start_time = time.perf_counter()
    model = mfop.fit_operator(training_set, method="dot", seconds=budget_seconds)
    elapsed_seconds = time.perf_counter() - start_time
    predicted = model.predict(test_sample.inputs, points=test_sample.points)
    return {
        "mse": field_errors(predicted, test_sample)["mse"],
        "seconds": elapsed_seconds,
        "steps": model.histories[0].steps,
    }


def main():
    torch.set_num_threads(1)
    training_set = Flow().get_training_set().load()
    test_sample = load_sample("test")
    peer_result = benchmark_deepxde(training_set, test_sample)
    mfop_results = [
        benchmark_mfop(training_set, test_sample, peer_result["seconds"] * fraction)
        for fraction in (1 / 9, 1 / 3)
    ]
    results = {"deepxde": peer_result, "ours": mfop_results}
    print("Target: DeepXDE's test MSE in a third of its time.", results)
    save_benchmark("deeponet", results)


if __name__ == "__main__":
    main()
