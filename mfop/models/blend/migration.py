"""The migration of a `Blend` from file format 1."""

from typing import Any

import numpy as np
import torch

from mfop.data.arrays import Array, compute_column_ranges
from mfop.data.layout import Layout
from mfop.models.blend.embedding import Embedding
from mfop.models.blend.kernel import CaseKernel, ChannelKriging, KrigingMember, KrigingTerm
from mfop.models.blend.model import Blend
from mfop.models.blend.network import ModulatedNetwork, NetworkGrid, NetworkTerm
from mfop.models.blend.uncertainty import ErrorBars
from mfop.models.blend.validation import create_blend_validation
from mfop.models.format1 import migrate_frame, recover_coordinate_bounds, select_tensors

_KERNEL_OFFSET = 10.0


def migrate_blend(settings: dict[str, Any], arrays: dict[str, Array]) -> Blend:
    """Format 1 names each array `net.<part>.<name>`, and has no errors by channel."""

    def get_tensors(part: str, names: str) -> list[torch.Tensor]:
        return [torch.from_numpy(arrays[f"net.{part}.{name}"]) for name in names.split()]

    inputs, levels = get_tensors("known", "inputs levels")
    embedding = Embedding(*get_tensors("metric", "floor shift matrix"))
    frame = migrate_frame(settings["frame"])
    model = Blend(frame, None, None, input_ranges=compute_column_ranges(inputs.numpy()))
    if settings["axes"] is not None:
        axes = {name: arrays[f"axis.{name}"] for name in settings["axes"]}
        model.layout = Layout.from_coordinates(axes, arrays.get("points"), 1)
    model.coordinate_bounds = recover_coordinate_bounds(frame, model.layout)
    if settings["network"]:
        sizes = ("features", "outputs", "fidelities", "width", "depth")
        network = ModulatedNetwork(frame, torch.Generator(), *map(settings["network"].get, sizes))
        network.load_state_dict(select_tensors(arrays, "net.network."))
        grid = None
        if model.layout:
            names = ("patches", "knots", "expands")
            patches, knots, expansion = (arrays[f"net.grid.{name}"] for name in names)
            grid = NetworkGrid(patches, knots, expansion)
        network_embedding = Embedding(*get_tensors("network_inputs", "floor shift matrix"))
        model.network_term = NetworkTerm(network, network_embedding, grid)
    if "net.kernel.mixing" in arrays:
        mixing, decay, tail, slope, noise = get_tensors(
            "kernel", "mixing closeness tails slopes noise"
        )
        offset = torch.full_like(decay, _KERNEL_OFFSET)
        kernel = CaseKernel(embedding, mixing, decay, tail, slope, noise, offset)
        loadings, modes, time_indices = get_tensors("modes", "loadings fields times")
        member = KrigingMember(kernel, kernel.embed(inputs), levels, loadings)
        model.kriging_term = KrigingTerm((ChannelKriging((member,), modes),), time_indices)
    if report := settings["validation"]:
        gain, floor = arrays["net.error_bars.gain"], arrays["net.error_bars.floor"]
        model.error_bars = ErrorBars(embedding, inputs, gain, floor)
        errors = np.array([[report["mse"]], [report["interpolation_mse"]]])
        model.validation = create_blend_validation(report["cases"], *errors)
    return model
