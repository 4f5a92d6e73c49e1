"""What `fit_operator` returns by default for a function on a grid as input."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from mfop.data.arrays import Array, flatten_grid_inputs
from mfop.data.bounds import Bounds
from mfop.data.frame import Frame
from mfop.data.layout import Layout
from mfop.data.resampling import Resampling
from mfop.models.blend.interpolation_error import compute_interpolation_variance
from mfop.models.contract import Model
from mfop.models.convolution.network import GridNetwork, append_coordinates
from mfop.models.convolution.readout import Readout
from mfop.models.convolution.regression import InputScaler, KernelRegression
from mfop.models.convolution.symmetries import Symmetry
from mfop.models.exporting import Evaluator, Exportable, copy_for_inference
from mfop.models.suggestions import create_suggestion_table, validate_suggestion_arguments
from mfop.training.devices import choose_device, move_to_device

_BLOCK_CELLS = 1 << 14
_VARIANCE_BLOCK_CASES = 512


@dataclass(eq=False, repr=False)
class GridOperator(Exportable, Model):
    """A U-Net plus a kernel regression, which give values on `layout` and interpolate from there.

    The network's prediction is the mean over `symmetries`, and has `network_shares` of each
    channel. The standardized variance is `variance_gains` times the sum of two terms: the squared
    difference between the two predictions; and the regression's `residual_mse` at each node, times
    its posterior variance over that of a held-out case, `held_out_variance`.

    `trained_digests` identify the network's training cases, which a later fit must not hold out.
    """

    type_tag = "GridOperator"
    frame: Frame
    layout: Layout
    input_scaler: InputScaler
    regression: KernelRegression
    readout: Readout
    network: GridNetwork | None
    symmetries: tuple[Symmetry, ...]
    network_shares: Tensor
    residual_mse: Tensor
    held_out_variance: float
    variance_gains: Tensor
    level_count: int
    trained_digests: Array
    input_bounds: Bounds | None = None
    coordinate_bounds: Bounds | None = None
    device: torch.device = field(default_factory=choose_device)

    @property
    def has_error_bars(self) -> bool:
        return True

    def describe(self) -> str:
        method = "U-Net + kernel regression" if self.network else "kernel regression"
        return f"{method}, inputs: {self.frame.input_shape}, channels: {self.frame.channels}"

    def suggest_runs(
        self, candidates: ArrayLike, run_count: int = 1, fidelity_costs: ArrayLike | None = None
    ) -> pd.DataFrame:
        """As `Blend.suggest_runs`, by the kernel regression's posterior variance."""
        candidates = flatten_grid_inputs(candidates, self.frame.input_shape)
        rows = self.validate_inputs(candidates, "candidates", self.frame.features)
        costs = validate_suggestion_arguments(
            len(rows), self.level_count, run_count, fidelity_costs
        )
        features = self.input_scaler(torch.tensor(rows)).flatten(1)
        return create_suggestion_table(self.regression.select_runs(features, costs, run_count))

    def compute_terms(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The regression's and the network's standardized fields on `layout`."""
        scaler, regression, readout, network = self._inference_parts
        dtype = getattr(torch, self.frame.value_type)
        images = scaler(inputs)
        regressed = (
            regression.predict(images.flatten(1)).unflatten(1, readout.field_shape).to(dtype)
        )
        if network is None:
            return regressed, regressed
        images = append_coordinates(images.to(dtype), network.periodic, images.new_zeros(1))
        outputs = []
        for symmetry in self.symmetries:
            output = network.head(readout.sample_features(network(symmetry.apply(images))))
            if readout.is_on_grid:
                output = symmetry.invert(output.mT.unflatten(2, network.shape)).flatten(2).mT
            outputs.append(output)
        return regressed, readout.decode(torch.stack(outputs).mean(0))

    def compute_case_variances(self, inputs: Tensor) -> Tensor:
        """The regression's posterior variance of each case."""
        scaler, regression, _, _ = self._inference_parts
        variances = []
        for features in scaler(inputs).flatten(1).split(_VARIANCE_BLOCK_CASES):
            covariance = regression.compute_covariance(features, features.new_zeros(len(features)))
            variances.append(covariance.diagonal().clamp(min=regression.kernel.ridge))
        return torch.cat(variances)

    def compute_spread(self, difference: Tensor, case_variances: Tensor) -> Tensor:
        """The variance before `variance_gains`, from the `difference` between the two terms."""
        ratios = (case_variances / self.held_out_variance)[:, None, None, None]
        return difference.square() + ratios.to(difference) * self.residual_mse.to(difference)

    def split_cases(self, inputs: Array) -> Iterator[Tensor]:
        """`inputs` on the device, in blocks whose activations fit in a cache."""
        cell_count = max(math.prod(self.input_scaler.shape), self.readout.field_shape[1])
        yield from torch.tensor(inputs, device=self.device).split(
            max(1, _BLOCK_CELLS // cell_count)
        )

    def build_evaluator(self, times: Array, sites: Array) -> Evaluator:
        resample = self._build_resampler(times, sites)
        _ = self._inference_parts  # built now, as an export cannot trace the copies
        shift, scale = (
            torch.tensor(array.astype(self.frame.value_type), device=self.device)
            for array in (self.frame.values.shift, self.frame.values.scale)
        )
        shares = self.network_shares.to(shift)
        return lambda inputs: (
            resample(torch.lerp(*self.compute_terms(inputs), shares)) * scale + shift
        )

    @torch.no_grad()
    def predict_normalized(self, inputs: Array, times: Array, sites: Array) -> Array:
        evaluate = self.build_evaluator(times, sites)
        return np.concatenate([evaluate(block).cpu().numpy() for block in self.split_cases(inputs)])

    @torch.no_grad()
    def predict_normalized_with_std(
        self, inputs: Array, times: Array, sites: Array
    ) -> tuple[Array, Array]:
        resample = self._build_resampler(times, sites)
        case_variances = self.compute_case_variances(torch.tensor(inputs, device=self.device))
        blocks = list(self.split_cases(inputs))
        stds = []
        for block, variances in zip(blocks, case_variances.split(len(blocks[0])), strict=True):
            spread = self.compute_spread(torch.sub(*self.compute_terms(block)), variances)
            stds.append(resample((spread * self.variance_gains.to(spread)).sqrt()).cpu().numpy())
        variance = np.square(np.concatenate(stds))
        scale = self.frame.values.scale.astype(self.frame.value_type)
        if not self._is_layout(times, sites):
            variance += compute_interpolation_variance(
                lambda *arguments: self.predict_normalized(*arguments) / scale,
                *(inputs, times, sites, self.layout, self.frame),
            )
        return self.predict_normalized(inputs, times, sites), np.sqrt(variance) * scale

    def _is_layout(self, times: Array, sites: Array) -> bool:
        layout_times, layout_sites = self.frame.normalize_coordinates(self.layout)
        return np.array_equal(times, layout_times) and np.array_equal(sites, layout_sites)

    def _build_resampler(self, times: Array, sites: Array) -> Evaluator:
        if self._is_layout(times, sites):
            return lambda values: values
        resampling = Resampling(self.layout, self.frame, times, sites, extrapolate=True)
        time_indices = torch.tensor(resampling.times, device=self.device)
        site_indices = torch.tensor(resampling.sites, device=self.device)
        return lambda values: resampling(values[:, time_indices, site_indices])

    @cached_property
    def _inference_parts(self) -> tuple[InputScaler, KernelRegression, Readout, GridNetwork | None]:
        network = self.network
        if network:
            network = copy_for_inference(network, getattr(torch, self.frame.value_type))
        parts = self.input_scaler, self.regression, self.readout, network
        return tuple(move_to_device(part, self.device) for part in parts)
