"""Training a `GridOperator`'s network, on batches augmented with the problem's symmetries."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mfop.models.convolution.network import GridNetwork, append_coordinates
from mfop.models.convolution.readout import Readout
from mfop.models.convolution.symmetries import Symmetry, find_symmetries
from mfop.training.callbacks import Callbacks
from mfop.training.devices import move_to_device
from mfop.training.loop import Budget, History, Step, train
from mfop.training.optimisers import Soap

_OPTIMISER = Soap(8e-3, betas=(0.9, 0.95), refresh=30)
_BATCH_CELLS = 4096
_BATCH_SIZE_RANGE = (4, 32)
_PROBE_FRACTION = 0.15  # of the budget, spent before the symmetries are known
_MAX_PROBE_CASES = 24

Transform = Callable[[Tensor], Tensor]


class Examples(NamedTuple):
    """Scaled `images`, each case's `coarseness`, and the `targets` with site `weights`."""

    images: Tensor
    coarseness: Tensor
    targets: Tensor
    weights: Tensor


class NetworkTrainer:
    """Trains `network` in place. `symmetries` are those found so far, with the identity first."""

    def __init__(
        self, network: GridNetwork, readout: Readout, seed: int, device: torch.device
    ) -> None:
        self.network = network.to(device)
        self.readout = move_to_device(readout, device)
        self.seed = seed
        self.device = device
        self.symmetries: tuple[Symmetry, ...] = (Symmetry(tuple(range(len(network.shape)))),)
        self.shift_axes: list[int] = []
        self.histories: list[History] = []

    def train(
        self, training: Examples, held_out: Examples, budget: Budget, callbacks: Callbacks
    ) -> None:
        """If the outputs are on the input grid, a first phase shows which symmetries they have."""
        training = Examples(*(tensor.to(self.device) for tensor in training))
        if self.readout.is_on_grid and budget.steps != 1:
            self._train_phase(training, budget.scale_by(_PROBE_FRACTION), callbacks)
            probes = Examples(*(tensor[:_MAX_PROBE_CASES].to(self.device) for tensor in held_out))
            self.symmetries, self.shift_axes = find_symmetries(
                lambda transform: self._probe_symmetry(probes, transform),
                self.network.shape,
                self.network.periodic,
            )
            budget = budget.scale_by(1 - _PROBE_FRACTION)
        self._train_phase(training, budget, callbacks)

    @torch.no_grad()
    def _probe_symmetry(self, probes: Examples, transform: Transform) -> float:
        inputs = append_coordinates(
            transform(probes.images), self.network.periodic, probes.coarseness
        )
        return (
            self._compute_case_mses(inputs, probes.targets, probes.weights, transform).mean().item()
        )

    def _compute_case_mses(
        self, inputs: Tensor, targets: Tensor, weights: Tensor, transform: Transform
    ) -> Tensor:
        if self.readout.is_on_grid:
            targets, weights = (
                transform(values.mT.unflatten(2, self.network.shape)).flatten(2).mT
                for values in (targets, weights)
            )
        outputs = self.network.head(self.readout.sample_features(self.network(inputs)))
        return ((outputs - targets).square() * weights).mean((1, 2))

    def _train_phase(self, examples: Examples, budget: Budget, callbacks: Callbacks) -> None:
        shape = self.network.shape
        batch_size = int(np.clip(_BATCH_CELLS // math.prod(shape), *_BATCH_SIZE_RANGE))
        # Between equal cases and equal fidelities, so that few fine cases are not memorized.
        levels = examples.coarseness.cpu().numpy()
        probabilities = np.bincount(levels)[levels] ** -0.5
        probabilities /= probabilities.sum()

        def compute_loss(step: Step) -> Tensor:
            generator = np.random.default_rng([self.seed, len(self.histories), step.index])
            rows = generator.choice(len(levels), batch_size, p=probabilities).tolist()
            shifts = {axis: int(generator.integers(shape[axis])) for axis in self.shift_axes}

            def transform(values: Tensor) -> Tensor:
                for axis, shift in shifts.items():
                    values = values.roll(shift, axis + 2)
                return self.symmetries[step.index % len(self.symmetries)].apply(values)

            images, coarseness, targets, weights = (tensor[rows] for tensor in examples)
            # The coordinates are transformed with the data, so a symmetry need not be exact.
            inputs = transform(append_coordinates(images, self.network.periodic, coarseness))
            return (
                (self._compute_case_mses(inputs, targets, weights, transform) + 1e-12).sqrt().mean()
            )

        optimiser = _OPTIMISER.warmed_for(budget.steps)
        history = train(
            self.network.parameters(), compute_loss, optimiser, budget, callbacks=callbacks
        )
        if history.diverged:
            raise ValueError(f"training diverged after {history.steps} steps; try another seed")
        self.histories.append(history)
