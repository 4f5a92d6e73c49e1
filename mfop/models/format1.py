"""The migration from file format 1: the shared parts, and the flow paper's networks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from mfop.data.arrays import Array, Scaler
from mfop.data.bounds import Bounds, compute_layout_bounds, create_coordinate_bounds
from mfop.data.frame import Frame
from mfop.data.layout import Layout
from mfop.models.surrogate import Surrogate, get_operator_sizes
from mfop.nets.encodings import Encoding
from mfop.nets.operators import Architecture, Operator, OperatorSizes

# Format 1 holds no spacings. Half the range reaches the walls of any cell-centred grid.
_SPACE_MARGIN = 0.5
_TIME_MARGIN = 0.05


def select_arrays(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """The arrays whose names start with `prefix`, without it."""
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


def select_tensors(arrays: Mapping[str, Array], prefix: str) -> dict[str, torch.Tensor]:
    """`select_arrays`, as a state dict."""
    return {name: torch.from_numpy(array) for name, array in select_arrays(arrays, prefix).items()}


def migrate_frame(settings: dict[str, Any]) -> Frame:
    """Format 1 has a frame's tuples as lists, and each scaler as `[shift, scale]`."""
    arguments = dict(settings)
    for name in ("names", "extents", "periodic", "channel_shape"):
        arguments[name] = tuple(settings[name])
    for name in ("inputs", "coordinates", "values"):
        arguments[name] = Scaler(*np.array(settings[name]))
    return Frame(**arguments)


def recover_coordinate_bounds(frame: Frame, layout: Layout | None = None) -> Bounds | None:
    """The bounds that a frame's scaler, and any `layout`, imply. An unscaled frame implies none."""
    scalers = (frame.coordinates, frame.values)
    if all(not scaler.shift.any() and (scaler.scale == 1).all() for scaler in scalers):
        return None
    shift, scale = frame.coordinates.shift, frame.coordinates.scale
    is_constant = (np.array(frame.extents) == 1) & ~np.array(frame.periodic)
    half_spans = np.where(is_constant, 0, scale)
    ranges = np.array([shift - half_spans, shift + half_spans])
    if layout:
        return compute_layout_bounds(layout, frame).merge(Bounds(ranges, ranges))
    fractions = np.full(len(shift), _SPACE_MARGIN)
    if frame.has_time:
        fractions[0] = _TIME_MARGIN
    margins = 2 * fractions * half_spans + 1e-6 * scale
    return create_coordinate_bounds(ranges, ranges + [-margins, margins], frame)


def migrate_surrogate(settings: dict[str, Any], arrays: dict[str, Array]) -> Surrogate:
    frame = migrate_frame(settings["frame"])
    network = _build_operator(settings["network"], get_operator_sizes(frame))
    network.load_state_dict(select_tensors(arrays, "net."))
    return Surrogate(network, frame, coordinate_bounds=recover_coordinate_bounds(frame))


def _build_operator(settings: dict[str, Any], sizes: OperatorSizes) -> Operator:
    saved = settings["architecture"]
    widths = {name: tuple(saved[name]) for name in ("branch", "trunk", "head")}
    encoding = Encoding(**saved["encoding"]) if saved["encoding"] else None
    return Operator(
        Architecture(saved["merge"], **widths, encoding=encoding),
        sizes,
        torch.Generator(),
        fidelity_count=settings["fidelities"],
        low=_build_operator(settings["low"], sizes) if settings["low"] else None,
        residual=settings["residual"],
    )
