"""Fitting a `MorphedBlend`: register the meshes, learn their motion, then learn the field."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mfop.data.arrays import Array, Scaler
from mfop.data.bounds import compute_coordinate_bounds
from mfop.data.fields import Fields
from mfop.data.frame import Frame
from mfop.data.layout import TIME
from mfop.models.blend import Blend
from mfop.models.blend.fit import Design, fit_blend
from mfop.models.morphing.model import MorphedBlend
from mfop.models.morphing.registration import (
    Registration,
    register_by_boundaries,
    register_by_node_order,
)
from mfop.models.morphing.transfer import transfer_values
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.loop import Budget

_MIN_CASE_COUNT = 4
_MIN_NODE_COUNT = 16
_MIN_MOTION = 1e-3  # of the domain's size
_MAX_GEOMETRY_ERROR = 0.25  # of the nodes' motion
_NEGLIGIBLE_GEOMETRY_ERROR = 0.02
_GEOMETRY_BUDGET_FRACTION = 0.2
_TRANSFER_CASE_COUNT = 8


class _GeometryFit(NamedTuple):
    """The held-out error relative to the motion, and the displacement `model` of the `nodes`."""

    relative_error: float
    nodes: Array
    model: Blend


def fit_morphed_blend(
    fidelities: Sequence[Fields],
    budget: Budget,
    seed: int = 0,
    device: str | None = None,
    *,
    initial_model: MorphedBlend | None = None,
    callbacks: Callbacks = NO_CALLBACKS,
) -> MorphedBlend | None:
    """Fit to the fidelities, coarsest first. None unless the inputs explain a motion."""
    start_time = time.perf_counter()
    if not _can_register(fidelities):
        return None
    initial_blend = None
    if initial_model:
        names = initial_model.input_names, initial_model.frame.coordinate_names
        fidelities = [fields.match_names(*names) for fields in fidelities]
        initial_blend = initial_model.field_model
    inputs = np.vstack([fields.inputs for fields in reversed(fidelities)])
    geometry_budget = budget.scale_by(_GEOMETRY_BUDGET_FRACTION)
    fits = []
    for registration in _iterate_registrations(fidelities):
        fits.append(_fit_geometry(inputs, registration, geometry_budget, seed, device))
        if fits[-1].relative_error < _NEGLIGIBLE_GEOMETRY_ERROR:
            break
    fits = [fit for fit in fits if fit.relative_error < _MAX_GEOMETRY_ERROR]
    if not fits:
        return None
    _, nodes, geometry = min(fits, key=lambda fit: fit.relative_error)
    # The fields are sampled where the model will put the nodes, so its bias cancels.
    positions = [nodes + geometry.predict(fields.inputs, points=nodes) for fields in fidelities]
    registered = [
        _resample_fields(*pair, nodes) for pair in zip(fidelities, positions, strict=True)
    ]
    frame = Frame.of(fidelities)
    frame = replace(frame, inputs=Scaler.create_identity(frame.features))
    transfer_mse = _measure_transfer_mse(
        fidelities[-1], registered[-1], positions[-1], geometry, frame
    )
    budget = budget.subtract_seconds(time.perf_counter() - start_time)
    blend = fit_blend(
        registered, budget, seed, device, initial_model=initial_blend, callbacks=callbacks
    )
    # The two share normalized times, and a continued blend keeps its first scaler.
    frame = replace(frame, coordinates=blend.frame.coordinates, extents=blend.frame.extents)
    model = MorphedBlend(
        frame,
        nodes.copy(),
        geometry,
        blend,
        transfer_mse,
        blend.input_bounds,
        compute_coordinate_bounds(fidelities, frame),
        blend.device,
        input_names=frame.input_names,
        input_ranges=blend.input_ranges,
    )
    model.histories = blend.histories
    if blend.validation and geometry.validation:
        added_mse = frame.restore_constants(transfer_mse.mean(0) * frame.values.scale**2, 0.0)
        model.validation = {
            name: blend.validation[name] for name in ("source", "baseline", "cases")
        }
        for name in ("rmse", "baseline_rmse"):
            model.validation[name] = np.sqrt(np.square(blend.validation[name]) + added_mse).tolist()
        model.validation["geometry_rmse"] = geometry.validation["rmse"]
    return model


def _can_register(fidelities: Sequence[Fields]) -> bool:
    finest = fidelities[-1]
    if finest.layout.shared or len(finest) < _MIN_CASE_COUNT:
        return False
    return all(
        not fields.layout.shared
        and list(fields.axes) == list(finest.axes)
        and set(fields.axes) <= {TIME}
        and fields.layout.points[0].shape[1] <= 3
        and min(map(len, fields.layout.points)) >= _MIN_NODE_COUNT
        for fields in fidelities
    )


def _iterate_registrations(fidelities: Sequence[Fields]) -> Iterator[Registration]:
    """Those with some motion, the most precise first. Coarse meshes give more, rougher cases."""
    finest_meshes = fidelities[-1].layout.points
    meshes = [mesh for fields in reversed(fidelities) for mesh in fields.layout.points]
    methods = [
        lambda: register_by_node_order(finest_meshes),
        lambda: register_by_boundaries(finest_meshes, len(finest_meshes)),
    ]
    if len(fidelities) > 1:
        methods.append(lambda: register_by_boundaries(meshes, len(finest_meshes)))
    for registration in filter(None, (register() for register in methods)):
        size = np.ptp(registration.nodes, axis=0).max()
        if registration.positions.std(0).max() > _MIN_MOTION * size:
            yield registration


def _fit_geometry(
    inputs: Array, registration: Registration, budget: Budget, seed: int, device: str | None
) -> _GeometryFit:
    nodes, cases, positions = registration
    displacements = Fields(inputs[cases], positions - nodes, points=nodes)
    geometry = fit_blend([displacements], budget, seed, device, Design(network=False))
    rmse = np.linalg.norm(geometry.validation["rmse"]) if geometry.validation else np.inf
    return _GeometryFit(rmse / positions.var(0).sum(1).mean() ** 0.5, nodes, geometry)


def _resample_fields(fields: Fields, positions: Array, nodes: Array) -> Fields:
    """Each case's values at its `positions`, as `Fields` on the reference `nodes`."""
    values = np.array(
        [
            transfer_values(fields.get_case_values(case), mesh, positions[case])
            for case, mesh in enumerate(fields.layout.points)
        ],
        np.result_type(fields.values[0], np.float32),
    )
    shape = (len(fields), *map(len, fields.axes.values()), len(nodes), *fields.channel_shape)
    weights = None
    if fields.weights is not None:
        nearest = KDTree(fields.layout.points[0]).query(positions[0])[1]
        weights = fields.weights[0][nearest] + 1e-12 * fields.weights[0].max()
    resampled = Fields(
        fields.inputs,
        values.reshape(shape),
        axes=fields.axes,
        points=nodes,
        periodic=fields.periodic,
        weights=weights,
    )
    resampled.input_names = fields.input_names
    return resampled


def _measure_transfer_mse(
    fields: Fields, registered: Fields, positions: Array, geometry: Blend, frame: Frame
) -> Array:
    """`(nodes, channels)`: the standardized error of interpolating back to the cases' own meshes.

    The nodes are displaced by the geometry's held-out error, as those of a new case will be.
    """
    assert geometry.validation
    errors = []
    for case in np.unique(np.linspace(0, len(fields) - 1, _TRANSFER_CASE_COUNT).astype(int)):
        mesh, nodes = fields.layout.points[case], positions[case] + geometry.validation["rmse"]
        restored = transfer_values(registered.get_case_values(case), nodes, mesh)
        squares = np.square((restored - fields.get_case_values(case)) / frame.values.scale)
        errors.append(squares.mean(0)[KDTree(mesh).query(nodes)[1]])
    return np.mean(errors, axis=0)
