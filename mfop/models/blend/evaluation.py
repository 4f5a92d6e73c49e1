"""Summing a `Blend`'s terms at any times and sites."""

from functools import cached_property, lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mfop.data.arrays import Array
from mfop.data.frame import Frame
from mfop.data.layout import Layout
from mfop.data.resampling import Resampling, find_unique_indices
from mfop.models.blend.kernel import KrigingTerm
from mfop.models.blend.network import NetworkTerm
from mfop.models.blocks import evaluate_in_blocks
from mfop.models.exporting import Evaluator
from mfop.nets.layers import linear
from mfop.training.devices import move_to_device

_BLOCK_VALUES = 1 << 24
_BLOCK_SITES = 1 << 16
_BLOCK_CASES = 1024  # kriging compares each with up to 2,000 training cases


class TermSum:
    """The sum of the terms on `device`: computed on `layout`, and interpolated from there.

    `extrapolate` is that of `Resampling`. Without a layout, `coarseness` selects the fidelity.
    """

    def __init__(
        self,
        frame: Frame,
        layout: Layout | None,
        network_term: NetworkTerm | None,
        kriging_term: KrigingTerm | None,
        device: torch.device,
        *,
        extrapolate: bool = False,
        coarseness: int = 0,
    ) -> None:
        self.extrapolate = extrapolate
        self.coarseness = coarseness
        self.frame = frame
        self.layout = layout
        self.device = device
        self.network_term = move_to_device(network_term, device)
        self.kriging_term = move_to_device(kriging_term, device)
        self.shift = self._to_tensor(frame.values.shift.astype(frame.value_type))
        self.scale = self._to_tensor(frame.values.scale.astype(frame.value_type))
        if layout:
            self.layout_times, self.layout_sites = frame.normalize_coordinates(layout)

    @torch.no_grad()
    def predict(self, inputs: Array, times: Array, sites: Array) -> Array:
        """`(cases, times, sites, channels)` in the user's units, in blocks of bounded size."""
        time_count = max(len(times), len(self.layout_times) if self.layout else 1)
        max_sites = max(1, _BLOCK_VALUES // (time_count * self.frame.channels))
        site_count = min(max_sites, _BLOCK_SITES, len(sites))
        read_count = site_count
        if self.layout and not self.is_layout(times, sites):  # interpolation may read every site
            read_count = max(site_count, len(self.layout_sites))
        case_count = max(1, min(max_sites // 16 // read_count, _BLOCK_CASES))

        @lru_cache(maxsize=1)
        def get_evaluator(site_block: slice) -> Evaluator:
            return self.build_evaluator(times, sites[site_block])

        def evaluate_block(case_block: slice, _: slice, site_block: slice) -> Array:
            return get_evaluator(site_block)(self._to_tensor(inputs[case_block])).cpu().numpy()

        shape = (len(inputs), len(times), len(sites))
        return evaluate_in_blocks(evaluate_block, shape, (case_count, len(times), site_count))

    def build_evaluator(self, times: Array, sites: Array) -> Evaluator:
        """`predict` at fixed coordinates, in one block, as a differentiable function."""
        if self.layout is None:
            coordinates = (self._to_tensor(times), self._to_tensor(sites))
            evaluate_network = partial(self.network_term.evaluate, coarseness=self.coarseness)
            return lambda inputs: evaluate_network(inputs, *coordinates) * self.scale + self.shift
        if self.is_layout(times, sites):
            return self._layout_evaluator
        resampling = Resampling(self.layout, self.frame, times, sites, extrapolate=self.extrapolate)
        time_indices, time_order = find_unique_indices(resampling.times, len(self.layout_times))
        site_indices, site_order = find_unique_indices(resampling.sites, len(self.layout_sites))
        evaluate_nodes = self._build_node_evaluator(time_indices, site_indices)
        order = (self._to_tensor(time_order), self._to_tensor(site_order))
        return lambda inputs: resampling(evaluate_nodes(inputs)[:, *order])

    def is_layout(self, times: Array, sites: Array) -> bool:
        return np.array_equal(times, self.layout_times) and np.array_equal(sites, self.layout_sites)

    @cached_property
    def _layout_evaluator(self) -> Evaluator:
        time_indices = np.arange(len(self.layout_times))
        return self._build_node_evaluator(time_indices, np.arange(len(self.layout_sites)))

    def _build_node_evaluator(self, time_indices: Array, site_indices: Array) -> Evaluator:
        """The sum at the layout's times and sites with these sorted indices."""
        field_shape = (len(site_indices), self.frame.channels)
        shift = self.shift.repeat(len(site_indices))
        if self.network_term:
            expansion = self.network_term.grid.expansion[time_indices]
            is_used = expansion.any(0)
            is_used[0] = True  # the network needs at least one knot
            knots = self.network_term.grid.knots[is_used]
            evaluate_knots = self._build_knot_evaluator(knots, site_indices)
            expansion = self._to_tensor(expansion[:, is_used]).to(shift)
            factors = self.network_term.grid.channel_factors
            if factors is not None:
                channel_factors = self._to_tensor(factors[time_indices, None]).to(shift)
        if self.kriging_term:
            indices = (self._to_tensor(time_indices), self._to_tensor(site_indices))
            kriging = self.kriging_term.restrict(*indices)

        def evaluate(inputs: Tensor) -> Tensor:
            case_count = inputs.shape[0]
            if self.network_term:
                values = linear(expansion, evaluate_knots(inputs).T, shift.repeat(case_count))
            else:
                values = shift.repeat(len(time_indices), case_count)
            values = values.reshape(len(time_indices), case_count, *field_shape).transpose(0, 1)
            if self.network_term and factors is not None:
                values = torch.lerp(self.shift, values, channel_factors)
            if self.kriging_term:
                values.index_add_(1, kriging.time_indices, kriging.evaluate(inputs))
            return values

        return evaluate

    def _build_knot_evaluator(self, knots: Array, site_indices: Array) -> Evaluator:
        """The network's scaled output as `(knots, cases * sites * channels)`."""
        patches = self.network_term.grid.patches
        filter_stages = []
        for seam_filter in reversed(self.network_term.grid.seam_filters):
            taps, weights = seam_filter.select_taps(site_indices)
            site_indices, taps = find_unique_indices(taps, len(self.layout_sites))
            filter_stages.append((self._to_tensor(taps), self._to_tensor(weights).to(self.scale)))
        patch_size = patches.shape[1]
        channel_count = self.frame.channels
        slots = np.empty(len(self.layout_sites), int)  # each site's index in `patches.ravel()`
        slots[patches.ravel()] = np.arange(patches.size)
        patch_of_site, index_in_patch = np.divmod(slots[site_indices], patch_size)
        used_patches, patch_of_site = find_unique_indices(patch_of_site, len(patches))
        first_columns = (patch_of_site * patch_size + index_in_patch) * channel_count
        columns = self._to_tensor((first_columns[:, None] + np.arange(channel_count)).ravel())
        centers = self._to_tensor(self.layout_sites[patches[used_patches]].mean(1))
        times = self._to_tensor(self.layout_times[knots])

        def evaluate(inputs: Tensor) -> Tensor:
            outputs = self.network_term.evaluate(inputs, times, centers).flatten(2).flatten(0, 1)
            values = outputs.index_select(1, columns).unflatten(1, (-1, channel_count)) * self.scale
            if filter_stages:
                table = values.transpose(0, 1).flatten(1).contiguous()
                for taps, weights in reversed(filter_stages):
                    table = _sum_taps(table, taps, weights)
                values = table.unflatten(1, (-1, channel_count)).transpose(0, 1)
            return values.unflatten(0, (-1, len(knots))).transpose(0, 1).flatten(1)

        return evaluate

    def _to_tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, device=self.device).contiguous()


def _sum_taps(table: Tensor, taps: Tensor, weights: Tensor) -> Tensor:
    """Row i is the sum of the rows `taps[i]` of `table`, times `weights[i]`."""
    if torch.compiler.is_compiling():  # the fused kernel has no second derivative
        return (table[taps] * weights[..., None]).sum(1)
    return functional.embedding_bag(taps, table, per_sample_weights=weights, mode="sum")
