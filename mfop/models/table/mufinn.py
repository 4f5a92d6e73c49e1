"""The flame paper's method on a table: MuFiNNs, trained by Adam and then L-BFGS."""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import torch
from numpy.typing import ArrayLike

from mfop.data.arrays import Array, Scaler, compute_column_ranges, find_constant_columns
from mfop.models.blocks import evaluate_in_blocks
from mfop.models.contract import Model, create_validation
from mfop.models.table.transforms import preserve_signs
from mfop.nets.mufinn import LOW_DECAY, NONLINEAR_DECAY, MuFiNN
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.devices import disable_autocast
from mfop.training.loop import Budget, train
from mfop.training.optimisers import Adam, Lbfgs, Optimiser, Schedule

WIDTH = 32
MAX_EXTRAPOLATION = 0.6  # In ranges of an input. The flame paper's hold-outs reach 0.54.
MAX_LOW_ROWS = 10_000  # Every step uses every row, so a larger table is sampled.


@dataclass(eq=False, repr=False)
class MufinnModel(Model):
    """A fitted MuFiNN with its scalers."""

    type_tag = "MufinnModel"
    network: MuFiNN
    input_scaler: Scaler
    output_scaler: Scaler
    flat_output: bool = False
    sign_thresholds: Array | None = None
    input_limits: Array | None = None  # (2, inputs): `predict` refuses a row outside them.

    def describe(self) -> str:
        return f"MuFiNNs, inputs={self.network.input_count}, outputs={self.network.output_count}"

    @torch.no_grad()
    @disable_autocast()
    def predict(
        self, x: ArrayLike, *, return_std: bool = False, include_noise: bool = True
    ) -> Array:
        """Values at the rows of `x`, shaped as the training values were. It has no error bars."""
        if return_std:
            raise ValueError('MuFiNNs has no error bars; use fit_table(..., method="kriging")')
        x = self.validate_inputs(x, "x", self.network.input_count)
        self._check_limits(x)
        inputs = torch.from_numpy(self.input_scaler(x))
        scaled = evaluate_in_blocks(
            lambda rows: self.network(inputs[rows]).numpy(), [len(x)], [8192]
        )
        values = preserve_signs(self.output_scaler.inverse_transform(scaled), self.sign_thresholds)
        return values[:, 0] if self.flat_output else values

    def suggest_runs(
        self, candidates: ArrayLike, run_count: int = 1, fidelity_costs: ArrayLike | None = None
    ) -> NoReturn:
        """Raise a ValueError, since choosing runs needs error bars."""
        raise ValueError('suggest_runs needs error bars; use fit_table(..., method="kriging")')

    def _check_limits(self, x: Array) -> None:
        if self.input_limits is None:
            return
        lower, upper = self.input_limits
        # `validate_inputs` has checked the constant columns, with a tolerance.
        is_outside = ((x < lower) | (x > upper)) & ~find_constant_columns(self.input_limits)
        if is_outside.any():
            row, column = np.argwhere(is_outside)[0]
            label = repr(self.input_names[column]) if self.input_names else f"in column {column}"
            raise ValueError(
                f"MuFiNNs has no error bars, so it extrapolates the input {label} only from "
                f"{lower[column]:.4g} to {upper[column]:.4g}, got {x[row, column]:.4g}; "
                'add training rows there, or use fit_table(..., method="kriging")'
            )


def compute_input_limits(input_ranges: Array, low: tuple[Array, Array] | None) -> Array:
    """`input_ranges` with a margin, extended to include the low fidelity's inputs."""
    limits = input_ranges + np.outer([-1, 1], MAX_EXTRAPOLATION * np.ptp(input_ranges, axis=0))
    if low is None:
        return limits
    return compute_column_ranges(np.vstack([limits, low[0]]))


@disable_autocast()
def fit_mufinn(
    high: tuple[Array, Array],
    low: tuple[Array, Array] | None,
    budget: Budget,
    seed: int,
    *,
    decay_factor: float = 1.0,
    callbacks: Callbacks = NO_CALLBACKS,
) -> MufinnModel:
    """Train all three networks together on matrices (x, y), as in the paper's Section 2.1.

    Each fidelity's y is standardised by itself, so their units may differ. `decay_factor`
    multiplies both weight decays of Eq. 5.
    """
    x, y = high
    input_scaler = Scaler.fit_standard(x)
    output_scaler = Scaler.fit_standard(y)
    low_tensors = None
    if low is not None:
        low_x, low_y = low
        if len(low_x) > MAX_LOW_ROWS:
            selected = np.random.default_rng(seed).choice(len(low_x), MAX_LOW_ROWS, replace=False)
            low_x, low_y = low_x[selected], low_y[selected]
        input_scaler = Scaler.fit_standard(np.vstack([x, low_x]))
        low_y = Scaler.fit_standard(low_y)(low_y)
        low_tensors = torch.from_numpy(input_scaler(low_x)), torch.from_numpy(low_y)
    high_tensors = torch.from_numpy(input_scaler(x)), torch.from_numpy(output_scaler(y))
    network = MuFiNN(x.shape[1], y.shape[1], WIDTH, torch.Generator().manual_seed(seed)).double()
    model = MufinnModel(network, input_scaler, output_scaler)
    adam = Adam(1e-2, Schedule("cosine", warmup=0.05, floor=0.01), clip=1.0)
    stages: list[tuple[Optimiser, float]] = [(adam, 0.7), (Lbfgs(), 0.3)]
    decays = decay_factor * LOW_DECAY, decay_factor * NONLINEAR_DECAY
    model.histories = [
        train(
            network.parameters(),
            lambda _: network.compute_loss(high_tensors, low_tensors, *decays),
            optimiser,
            replace(budget.scale_by(budget_fraction), plateau=(50, 1e-3)),
            callbacks=callbacks,
        )
        for optimiser, budget_fraction in stages
    ]
    basis = np.column_stack([np.ones(len(x)), input_scaler(x)])
    predictions = np.array([model.predict(x), basis @ np.linalg.lstsq(basis, y)[0]])
    rmse, linear_rmse = np.sqrt(np.mean((predictions - y) ** 2, axis=1))
    model.validation = create_validation("the training rows", rmse, "linear fit", linear_rmse)
    return model
