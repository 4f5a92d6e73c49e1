"""Fitting a `Blend`: kriging, then the network where kriging errs, then the share of each."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from mfop.data.arrays import Array
from mfop.data.bounds import (
    MAX_PARAMETER_COUNT,
    compute_coordinate_bounds,
    compute_input_bounds,
    compute_layout_ranges,
)
from mfop.data.common_layout import find_common_layout, merge_identical_points
from mfop.data.fields import Fields
from mfop.models.blend.cases import CaseSplit
from mfop.models.blend.embedding import fit_embedding
from mfop.models.blend.evaluation import TermSum
from mfop.models.blend.interpolation_error import select_node_layouts
from mfop.models.blend.kriging import CaseKriging, create_prior_ensemble
from mfop.models.blend.model import Blend
from mfop.models.blend.network_fit import NetworkTrainer, compress_network
from mfop.models.blend.snapshots import BATCH_POINTS, build_patches
from mfop.models.blend.uncertainty import ErrorBars
from mfop.models.blend.validation import (
    COMPRESSION_TOLERANCE,
    HeldOutSample,
    calibrate_error_bars,
    choose_kriging_shares,
    compute_case_variance,
    estimate_off_node_mse,
    interpolate_sketch,
)
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.devices import choose_device, is_amp_faster
from mfop.training.loop import Budget
from mfop.training.optimisers import Adam, Soap

_MAX_SKETCH_VALUES = 1 << 24  # over all cases, for tuning and validation
_FIRST_PHASE_FRACTION = 0.85  # of the budget, spent without the held-out cases
_NEGLIGIBLE_MSE = 1e-7  # standardized; the network does not reach this
# A trial of the network precedes a long training, if kriging has found structure or is accurate.
_TRIAL_STEPS = 300
_MIN_TRIAL_SECONDS = 25
_MAX_TRIAL_MSE = 1e-3
_MAX_TRIAL_GAIN = 40  # the factor by which full training may lower a trial's MSE
_MAX_LASTING_GAIN = 5


@dataclass(frozen=True)
class Design:
    """The parts of the method that an ablation disables."""

    type_tag = "Design"
    network: bool = True
    kriging: bool = True
    patches: bool = True
    moving_waves: bool = True
    optimiser: Adam = Soap(1.5e-2, betas=(0.9, 0.95))
    structure: bool = True  # kriging's warps, amplitudes and linear factors


def choose_default_steps(fidelities: Sequence[Fields]) -> int:
    value_count = sum(values.size for fields in fidelities for values in fields.values)
    return int(np.clip(value_count // 25_000, 3000, 20_000))


def fit_blend(
    fidelities: Sequence[Fields],
    budget: Budget,
    seed: int = 0,
    device: str | None = None,
    design: Design = Design(),
    *,
    initial_model: Blend | None = None,
    callbacks: Callbacks = NO_CALLBACKS,
) -> Blend:
    """Fit to the fidelities, coarsest first. A budget of seconds covers this whole call."""
    start_time = time.perf_counter()
    fidelities = [merge_identical_points(fields) for fields in fidelities]
    checkpoint = None
    if initial_model:
        fidelities = _match_initial_model(fidelities, initial_model)
        checkpoint = initial_model.checkpoint
    generator = np.random.default_rng(seed)
    cases = CaseSplit(fidelities, generator, budget.seconds, checkpoint)
    fit = _BlendFit(cases, budget, design, generator, choose_device(device))
    model = fit.model
    # bfloat16 limits the network's accuracy to a few thousandths of its output.
    use_amp = fit.stationary_mse > 1e-2 and is_amp_faster(model.device, BATCH_POINTS)
    dtype = torch.bfloat16 if use_amp else torch.float32
    # Validation takes about as long as the preparation did, apart from the kernel search.
    validation_seconds = time.perf_counter() - start_time
    if fit.kriging:
        validation_seconds -= 0.7 * fit.kriging.search_seconds
    if fit.needs_trial and not fit.run_network_trial(design.optimiser, dtype):
        fit.trainer = model.network_term = None
    if trainer := fit.trainer:
        phase_budget = budget.scale_by(_FIRST_PHASE_FRACTION) if fit.has_held_out_cases else budget
        elapsed_seconds = time.perf_counter() - start_time
        phase_budget = phase_budget.subtract_seconds(elapsed_seconds + validation_seconds)
        indices = fit.cases.training_indices
        history = trainer.train(indices, design.optimiser, phase_budget, dtype, callbacks)
        model.histories.append(history)
        model.checkpoint = trainer.create_checkpoint()
    if fit.has_held_out_cases:
        fit.combine_terms()
    model.ensemble = fit.kriging.create_ensemble() if fit.kriging else create_prior_ensemble(cases)
    if model.error_bars and model.error_bars.min_ratio is not None:
        model.error_bars = replace(model.error_bars, ensemble=model.ensemble)
    if not (fit.has_held_out_cases and trainer and model.network_term):
        return model

    elapsed_seconds = time.perf_counter() - start_time
    if elapsed_seconds < (budget.seconds or np.inf):
        phase_budget = budget.scale_by(1 - _FIRST_PHASE_FRACTION)
        if budget.seconds:
            phase_budget = budget.subtract_seconds(elapsed_seconds)
        indices = fit.cases.distinct_indices
        optimiser = replace(design.optimiser, rate=design.optimiser.rate / 4)
        model.histories.append(trainer.train(indices, optimiser, phase_budget, dtype, callbacks))
    if grid := model.network_term.grid:
        grid = replace(grid, seam_filters=trainer.fit_seam_filters())
        model.network_term = replace(model.network_term, grid=grid)
    return model


def _match_initial_model(fidelities: Sequence[Fields], model: Blend) -> list[Fields]:
    """`fidelities`, with their named columns in the order that `model` reads."""
    if model.ensemble is None:
        raise ValueError("initial_model is from a file of format 1, which holds no checkpoint")
    frame = model.frame
    sizes = (fidelities[-1].inputs.shape[1], fidelities[-1].channels)
    if sizes != (frame.features, frame.channels):
        raise ValueError(
            f"initial_model has {frame.features} inputs and {frame.channels} channels, and high "
            f"has {sizes[0]} and {sizes[1]}"
        )
    return [fields.match_names(frame.input_names, frame.coordinate_names) for fields in fidelities]


class _BlendFit:
    """A fit in progress. The constructor tunes kriging and adds the network."""

    def __init__(
        self,
        cases: CaseSplit,
        budget: Budget,
        design: Design,
        generator: np.random.Generator,
        device: torch.device,
    ) -> None:
        self.generator = generator
        self.cases = cases
        fidelities = cases.fidelities
        self.has_held_out_cases = len(self.cases.held_out_indices) > 0
        self.shares_meshes = all(fields.layout.shared for fields in fidelities)
        self.frame = self.cases.frames[-1]
        self.model = Blend(self.frame, None, None, device=device)
        self.model.input_names = self.frame.input_names
        all_inputs = np.vstack([fields.inputs for fields in fidelities])
        self.model.input_bounds = compute_input_bounds(all_inputs)
        self.model.input_ranges = self.model.input_bounds.ranges
        self.model.coordinate_bounds = compute_coordinate_bounds(fidelities, self.frame)

        seconds = budget.seconds or (budget.steps or 0) / 100
        self.sketch_size = int(_MAX_SKETCH_VALUES * min(1, 0.02 + seconds / 100))
        self.is_network_time = np.ones(len(fidelities[-1].layout.times), bool)
        self.kriging: CaseKriging | None = None
        self.stationary_mse = 0.0
        self.needs_trial = False
        if self.has_held_out_cases:
            # A copy, as the caller may later change the arrays that it gave.
            self.model.layout = copy.deepcopy(find_common_layout(fidelities, self.frame))
            self.model.node_layouts = select_node_layouts(fidelities, self.model.layout)
            if len(self.model.node_layouts) > 1:
                self.model.coarse_scaler = self.cases.frames[-2].values
                self.model.fine_ranges = compute_layout_ranges(fidelities[-1].layout, self.frame)
            self.sample = HeldOutSample(self.cases, self._choose_sample_size(seconds), generator)
            sketch = self.cases.resample_rows(self.sample.times, self.sample.sites)
            self.interpolated = interpolate_sketch(self.cases, sketch, self.sample.inputs)
            self.case_variance = compute_case_variance(sketch, self.cases.levels)
        if self.model.layout and design.kriging:
            weights = self.sample.weights[:1]
            self.kriging = CaseKriging(self.cases, sketch, weights, seconds, design.structure)
            kriging_mse = float(np.mean(np.square(self.kriging.leave_out_errors)))
            # The network skips the times at which even the stationary kernel's error is small.
            mse_by_time = self.kriging.stationary_mse
            self.stationary_mse = float(mse_by_time.mean())
            self.is_network_time = mse_by_time > 0.05 * self.stationary_mse
            if not design.network or kriging_mse <= _NEGLIGIBLE_MSE:
                self.is_network_time[:] = False
            elif seconds >= _MIN_TRIAL_SECONDS:
                self.needs_trial = kriging_mse < max(self.stationary_mse / 3, _MAX_TRIAL_MSE)
        self.embedding = fit_embedding(self.cases.inputs)
        if self.kriging:
            self.embedding = self.kriging.stationary.embedding
        self.trainer = self._create_trainer(design) if self.is_network_time.any() else None

    def _choose_sample_size(self, seconds: float) -> int:
        row_count = len(self.cases.inputs)
        values_per_site = row_count * len(self.is_network_time) * self.frame.channels
        size = min(2048, self.sketch_size / values_per_site)
        if not self.shares_meshes:  # each row needs a spline at each site of the sample
            size = min(size, 4000 * seconds / row_count)
        return int(size)

    def _create_trainer(self, design: Design) -> NetworkTrainer:
        if self.frame.features > MAX_PARAMETER_COUNT:
            embedding = self.embedding.reduce_dimension(torch.tensor(self.cases.inputs), 32)
        else:
            embedding = fit_embedding(self.cases.inputs)
        patches = None
        if self.model.layout:
            patches = np.arange(self.model.layout.count_sites())[:, None]
            if design.patches and self.shares_meshes:
                patches = build_patches(self.model.layout)
        trainer = NetworkTrainer(
            self.cases, embedding, patches, self.is_network_time, self.generator, self.model.device
        )
        trainer.term.network.phases.weight.requires_grad_(design.moving_waves)
        self.model.network_term = trainer.term
        return trainer

    def run_network_trial(self, optimiser: Adam, dtype: torch.dtype) -> bool:
        """Whether a short training of a copy of the network suggests that it can help kriging."""
        assert self.trainer and self.kriging
        trial, sample = self.trainer.copy_with_network(), self.sample
        indices = self.cases.training_indices
        history = trial.train(indices, optimiser, Budget(_TRIAL_STEPS), dtype, NO_CALLBACKS)
        network_sum = TermSum(self.frame, self.model.layout, trial.term, None, self.model.device)

        def compute_mse(values: Array) -> Array:
            errors = (
                self.frame.restore_constants(values) - sample.values
            ) / self.frame.values.scale
            return sample.average_sites(errors**2)[:, self.is_network_time].mean((0, 1))

        network_mse = compute_mse(network_sum.predict(sample.inputs, sample.times, sample.sites))
        kriging_mse = compute_mse(self.kriging.predict_sketch(sample.inputs))
        # More steps remove the error that shows in the training loss, and little of the rest.
        lasting_mse = network_mse - 5 * np.mean(history.losses[-10:])
        attainable_mse = np.maximum(network_mse / _MAX_TRIAL_GAIN, lasting_mse / _MAX_LASTING_GAIN)
        return bool((attainable_mse < kriging_mse).any())

    def combine_terms(self) -> None:
        """Score on the held-out cases, and complete `model` except for the network's weights."""
        model, sample, scale = self.model, self.sample, self.frame.values.scale
        self.network_sum = TermSum(self.frame, model.layout, model.network_term, None, model.device)
        shares, leave_out_shares = self._choose_kriging_shares()
        predicted = self._predict_sample(sample.inputs, leave_out_shares)
        errors = (predicted - sample.values) / scale
        model.validation = sample.create_report(predicted, self.interpolated)
        model.error_bars = self._calibrate_error_bars(errors, shares)
        if model.coarse_scaler:
            model.discrepancy_mse = self._measure_discrepancy_mse()
        max_mse = COMPRESSION_TOLERANCE * sample.average_sites(np.square(errors)).mean((0, 1))
        if self.kriging and shares.any():
            self.kriging.refine_on_all_rows()
            model.kriging_term = self.kriging.build_term(shares, max_mse / 2, self.sketch_size)
        if (shares == 1).all():
            model.network_term = None
        elif model.network_term and model.network_term.grid:
            inputs = self.generator.permutation(self.cases.inputs)[:32]
            values = self.frame.values(self._predict_network(inputs))
            term = model.network_term
            model.network_term = compress_network(term, values, 1 - shares, max_mse.mean())
        mse = np.square(model.validation["rmse"]) + estimate_off_node_mse(model, self.cases, sample)
        model.validation["between_nodes_rmse"] = np.sqrt(mse).tolist()

    def _predict_network(self, inputs: Array) -> Array:
        values = self.network_sum.predict(inputs, self.sample.times, self.sample.sites)
        return self.frame.restore_constants(values)

    def _predict_sample(self, inputs: Array, shares: Array) -> Array:
        """The blend at the sample's sites, with kriging's `shares (..., times, channels)`."""
        shares = shares[..., None, :]
        values = np.zeros(())
        if (shares < 1).any():
            values = (1 - shares) * self._predict_network(inputs)
        if self.kriging:
            values = values + shares * self.kriging.predict_sketch(inputs)
        return self.frame.restore_constants(values)

    def _choose_kriging_shares(self) -> tuple[Array, Array]:
        if self.kriging is None or self.trainer is None:
            shape = (len(self.is_network_time), self.frame.channels)
            shares = np.full(shape, 1.0 if self.kriging else 0.0)
            return shares, shares
        sample, scale = self.sample, self.frame.values.scale
        network_errors = (self._predict_network(sample.inputs) - sample.values) / scale
        kriging_errors = (self.kriging.predict_sketch(sample.inputs) - sample.values) / scale
        return choose_kriging_shares(
            sample, self.kriging, network_errors, kriging_errors, self.is_network_time
        )

    def _calibrate_error_bars(self, errors: Array, shares: Array) -> ErrorBars:
        def predict(inputs: Array) -> Array:
            return self._predict_sample(inputs, shares) / self.frame.values.scale

        kriging = self.kriging if (shares == 1).all() else None
        bars = calibrate_error_bars(
            self.sample, self.cases, predict, errors, self.embedding, kriging
        )
        return replace(bars, case_variance=self.case_variance)

    def _measure_discrepancy_mse(self) -> Array:
        """Each channel's largest error of a coarser fidelity's prediction of the held-out cases."""
        sample, term, device = self.sample, self.model.network_term, self.model.device
        level_mses = []
        for coarseness, frame in enumerate(reversed(self.cases.frames[:-1]), start=1):
            coarse_sum = TermSum(frame, None, term, None, device, coarseness=coarseness)
            errors = coarse_sum.predict(sample.inputs, sample.times, sample.sites) - sample.values
            level_mses.append(np.square(sample.select_own_sites(errors)).mean(0))
        # More than the field's own variance shows other units, which the network has converted.
        return (np.max(level_mses, axis=0) / self.frame.values.scale**2).clip(max=1)
