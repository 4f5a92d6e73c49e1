"""Fitting a `GridOperator`: a kernel regression, then a U-Net, then the share of each."""

import copy
import math
import time
import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array, Scaler, compute_column_ranges, compute_rounding_tolerances
from mfop.data.bounds import Bounds, compute_coordinate_bounds
from mfop.data.duplicates import find_duplicate_cases
from mfop.data.fields import Fields
from mfop.data.frame import Frame
from mfop.data.layout import TIME
from mfop.data.resampling import resample_values
from mfop.models.contract import create_validation
from mfop.models.convolution.model import GridOperator
from mfop.models.convolution.network import GridNetwork
from mfop.models.convolution.readout import fit_readout, infer_grid_shape
from mfop.models.convolution.regression import (
    Kernel,
    KernelRegression,
    create_input_scalers,
    fit_regression,
    select_kernel,
)
from mfop.models.convolution.symmetries import Symmetry
from mfop.models.convolution.training import Examples, NetworkTrainer
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.devices import choose_device
from mfop.training.loop import Budget, History

DEFAULT_GRID_STEPS = 1500
_MAX_REGRESSION_ROWS = 1500
_MAX_HELD_OUT_COUNT = 50
_NEGLIGIBLE_MSE = 1e-5  # standardized; the network does not reach this
_COVERAGE = 0.95
_COVERAGE_Z_SCORE = 1.96


def fit_grid_operator(
    fidelities: Sequence[Fields],
    budget: Budget,
    seed: int = 0,
    device: str | None = None,
    *,
    initial_model: GridOperator | None = None,
    callbacks: Callbacks = NO_CALLBACKS,
) -> GridOperator:
    """Fit to the fidelities, coarsest first. The finest one's cases must share their layout."""
    start_time = time.perf_counter()
    fit = _GridFit(fidelities, seed, choose_device(device), initial_model)
    histories = []
    if fit.compute_regression_mse() > _NEGLIGIBLE_MSE:
        # Validation and the last regression take about half as long as the preparation did.
        remaining = budget.subtract_seconds(1.5 * (time.perf_counter() - start_time))
        histories = fit.train_network(remaining, callbacks)
    model = fit.finish_model()
    model.histories = histories
    return model


class _GridFit:
    """A fit in progress. Its tensors hold the cases of all fidelities, the finest first."""

    def __init__(
        self,
        fidelities: Sequence[Fields],
        seed: int,
        device: torch.device,
        initial_model: GridOperator | None,
    ) -> None:
        self.seed = seed
        self.finest = fidelities[-1]
        layout = copy.deepcopy(self.finest.layout)
        frame = Frame.of(fidelities)
        frame = replace(frame, inputs=Scaler.create_identity(frame.features))
        if initial_model:
            _validate_initial_model(initial_model, frame, self.finest)
            frame = replace(frame, values=initial_model.frame.values)
        self._read_cases(fidelities[::-1], frame)
        self._hold_out_cases(fidelities[::-1], initial_model)

        assert frame.input_shape
        shape = infer_grid_shape(frame.input_shape, layout)
        rows = self.training_rows[:_MAX_REGRESSION_ROWS]
        scalers = create_input_scalers(self.inputs, shape)
        if initial_model:
            scalers = [initial_model.input_scaler]
        targets = self.values[rows].flatten(1).double()
        scaler, kernel = select_kernel(scalers, self.inputs[rows], self.coarseness[rows], targets)
        self.images = scaler(self.inputs)
        regression, residual_mse = self._fit_regression(kernel, rows)
        input_bounds = _compute_input_bounds(self.inputs.numpy(), shape)
        self.model = GridOperator(
            frame,
            layout,
            scaler,
            regression,
            fit_readout(self.images[rows], self.values[rows], layout),
            network=None,
            symmetries=(Symmetry(tuple(range(len(shape)))),),
            network_shares=torch.zeros(frame.channels),
            residual_mse=residual_mse,
            held_out_variance=1.0,
            variance_gains=torch.ones(frame.channels),
            level_count=len(fidelities),
            trained_digests=self.digests[self.training_rows],
            input_bounds=input_bounds,
            coordinate_bounds=compute_coordinate_bounds(fidelities[-1:], frame),
            device=device,
            input_ranges=input_bounds.ranges,
        )
        if initial_model and initial_model.network:
            self.model.readout = initial_model.readout
            self.model.network = copy.deepcopy(initial_model.network)
            digests = initial_model.trained_digests, self.model.trained_digests
            self.model.trained_digests = np.union1d(*digests)

    def _read_cases(self, fidelities: Sequence[Fields], frame: Frame) -> None:
        coordinates = frame.normalize_coordinates(self.finest.layout)
        blocks = [resample_values(fields, frame, *coordinates) for fields in fidelities]
        self.values = torch.from_numpy(frame.values(np.concatenate(blocks)))
        self.inputs = torch.from_numpy(np.vstack([fields.inputs for fields in fidelities]))
        case_counts = torch.tensor([len(fields) for fields in fidelities])
        self.coarseness = torch.arange(len(fidelities)).repeat_interleave(case_counts)
        self.is_observed = torch.ones(self.values.shape, dtype=torch.bool)
        for case in range(len(self.finest.masks or [])):
            self.is_observed[case] = torch.tensor(self.finest.get_case_mask(case)).logical_not()
        self.site_weights = torch.tensor(self.finest.get_site_weights())[:, None]
        rows = self.inputs.numpy().astype(np.float32)
        self.digests = np.array([zlib.crc32(row.tobytes()) for row in rows], np.int64)

    def _hold_out_cases(
        self, fidelities: Sequence[Fields], initial_model: GridOperator | None
    ) -> None:
        """A tenth of the finest cases, and their duplicates. The network never trains on them."""
        groups = find_duplicate_cases(fidelities).groups
        candidates, first_rows = np.unique(groups[: len(self.finest)], return_index=True)
        if len(candidates) < 4:
            raise ValueError(
                f"inputs on a grid need 4 distinct cases or more, got {len(candidates)}"
            )
        count = min(max(len(candidates) // 10, min(3, len(candidates) // 4)), _MAX_HELD_OUT_COUNT)
        if initial_model and initial_model.network:
            seen_groups = groups[np.isin(self.digests, initial_model.trained_digests)]
            first_rows = first_rows[~np.isin(candidates, seen_groups)]
            if not len(first_rows):
                raise ValueError(
                    "initial_model has trained on every case of high, so none can be held out; "
                    "pass all of its cases, or add new ones"
                )
        generator = np.random.default_rng(self.seed)
        self.held_out_rows = generator.permutation(first_rows)[:count].tolist()
        self.training_rows = np.flatnonzero(~np.isin(groups, groups[self.held_out_rows])).tolist()

    def _fit_regression(self, kernel: Kernel, rows: list[int]) -> tuple[KernelRegression, Tensor]:
        features, targets = self.images[rows].flatten(1), self.values[rows].flatten(1)
        regression, residuals = fit_regression(kernel, features, self.coarseness[rows], targets)
        mse = residuals[self.coarseness[rows] == 0].square().mean(0)
        return regression, (mse + 1e-3 * mse.mean() + 1e-30).reshape(self.values.shape[1:])

    def compute_regression_mse(self) -> float:
        rows = self.held_out_rows
        predicted = self.model.regression.predict(self.images[rows].flatten(1))
        return (predicted - self.values[rows].flatten(1)).square().mean().item()

    def train_network(self, budget: Budget, callbacks: Callbacks) -> list[History]:
        model, readout, shape = self.model, self.model.readout, self.model.input_scaler.shape
        if model.network is None:
            periodic = (False,) * len(shape)
            if readout.is_on_grid:
                names = [name for name in model.layout.axes if name != TIME]
                periodic = tuple(name in self.finest.periodic for name in names)
            generator = torch.Generator().manual_seed(self.seed)
            sizes = self.images.shape[1], len(readout.basis)
            model.network = GridNetwork(shape, periodic, *sizes, readout.is_global, generator)
        trainer = NetworkTrainer(model.network, readout, self.seed, model.device)
        training, held_out = map(self._create_examples, (self.training_rows, self.held_out_rows))
        trainer.train(training, held_out, budget, callbacks)
        model.symmetries = trainer.symmetries
        return trainer.histories

    def _create_examples(self, rows: list[int]) -> Examples:
        weights = self.is_observed[rows].any(1).any(-1, keepdim=True) * self.site_weights
        if self.model.readout.is_global:
            weights = torch.ones(len(rows), 1, 1)
        targets = self.model.readout.encode(self.values[rows])
        return Examples(self.images[rows].float(), self.coarseness[rows], targets, weights.float())

    @torch.no_grad()
    def finish_model(self) -> GridOperator:
        """Score on the held-out cases, then add them to the regression."""
        model, rows = self.model, self.held_out_rows
        blocks = map(model.compute_terms, model.split_cases(self.inputs[rows].numpy()))
        regressed, learned = (torch.cat(term).cpu().double() for term in zip(*blocks, strict=True))
        is_observed = self.is_observed[rows]
        weights = is_observed * self.site_weights + 1e-30

        def average(values: Tensor) -> Tensor:
            return (values * weights).sum((0, 1, 2)) / weights.sum((0, 1, 2))

        difference, residuals = learned - regressed, self.values[rows] - regressed
        shares = (average(residuals * difference) / (average(difference**2) + 1e-300)).clamp(0, 1)
        errors = residuals - shares * difference
        case_variances = model.compute_case_variances(self.inputs[rows].to(model.device)).cpu()
        model.held_out_variance = case_variances.mean().item()
        ratios = errors.square() / model.compute_spread(difference, case_variances)
        observed = ratios.where(is_observed, torch.nan).flatten(0, 2).numpy()
        gains = np.nan_to_num(np.nanquantile(observed, _COVERAGE, axis=0), nan=1.0)
        # Errors vary widely between cases, and a small sample tends to miss the largest.
        gains *= (1 + 3 / len(rows)) / _COVERAGE_Z_SCORE**2
        rmse, baseline_rmse = (
            model.frame.restore_constants(
                average(values**2).sqrt().numpy() * model.frame.values.scale, 0.0
            )
            for values in (errors, residuals)
        )
        source = f"{len(rows)} held-out cases"
        validation = create_validation(source, rmse, "kernel regression", baseline_rmse)
        all_rows = np.arange(len(self.inputs))[:_MAX_REGRESSION_ROWS].tolist()
        return replace(
            model,
            regression=self._fit_regression(model.regression.kernel, all_rows)[0],
            network_shares=shares,
            variance_gains=torch.tensor(gains),
            validation=validation | {"cases": len(rows)},
        )


def _compute_input_bounds(inputs: Array, shape: tuple[int, ...]) -> Bounds:
    """Each channel's range over the whole grid, as a cell that never varied may do so later."""
    cell_count = math.prod(shape)
    ranges = np.tile(
        compute_column_ranges(inputs.reshape(len(inputs) * cell_count, -1)), cell_count
    )
    margins = np.maximum(np.ptp(ranges, axis=0) / 2, compute_rounding_tolerances(ranges))
    return Bounds(ranges, ranges + [-margins, margins])


def _validate_initial_model(model: GridOperator, frame: Frame, finest: Fields) -> None:
    if not isinstance(model, GridOperator):
        raise ValueError(f"initial_model must be a GridOperator for these inputs, got {model!r}")
    expected = model.frame.input_shape, model.layout.get_shape(), model.frame.channels
    actual = frame.input_shape, finest.layout.get_shape(), frame.channels
    if expected != actual:
        raise ValueError(
            f"initial_model has the input shape, field shape and channel count {expected}, "
            f"but high has {actual}"
        )
