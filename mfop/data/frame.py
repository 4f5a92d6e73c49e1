"""The normalization between a user's units and a network's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from mfop.data.arrays import Array, Scaler, compute_column_ranges
from mfop.data.fields import Fields, find_reference_fidelity, match_fidelities, order_coordinates
from mfop.data.layout import TIME, Layout, sort_time_first
from mfop.data.masks import Mask

_SAMPLED_VALUE_COUNT = 1 << 21  # enough for a mean and a variance, however large the data
_ROUNDING_ERROR = 1e-12  # relative


@dataclass(frozen=True, eq=False)
class Frame:
    """The names of the coordinates, and scalers for them, the inputs and the values.

    `names` are in the user's order. Everything else has time first: `extents` is each coordinate's
    range or period after scaling, and `periodic` says which it is. `constants` has the value of
    each channel that never varied at the finest fidelity, and NaN for the others. `input_shape` is
    that of `Fields`, and `mask` has the entries that every case of the finest fidelity masks.
    """

    type_tag = "Frame"
    names: tuple[str | None, ...]
    extents: tuple[float, ...]
    periodic: tuple[bool, ...]
    channel_shape: tuple[int, ...]
    value_type: str
    inputs: Scaler
    coordinates: Scaler
    values: Scaler
    input_names: tuple[str, ...] | None = None
    point_names: tuple[str, ...] | None = None  # of the coordinates whose entry in `names` is None
    constants: Array | None = None
    input_shape: tuple[int, ...] | None = None
    mask: Mask | None = None

    @classmethod
    def of(cls, fidelities: Sequence[Fields], *, scaled: bool = True) -> "Frame":
        """Fit a frame to one or more fidelities, finest last."""
        fidelities = match_fidelities(fidelities)
        finest = fidelities[-1]
        reference = find_reference_fidelity(fidelities)
        names = reference.layout.names if reference.point_names else order_coordinates(fidelities)
        extremes, periods = [], {}
        for fields in fidelities:
            _validate_sizes(fields, finest.inputs.shape[1], finest.channels)
            extremes.append(compute_coordinate_extremes(fields.layout, names))
            if fields.point_names is None:
                _validate_column_order(fields.layout, reference.layout)
            periods.update(fields.periodic)
        inputs = Scaler.fit_standard(np.vstack([fields.inputs for fields in fidelities]))
        coordinates = Scaler.fit_bounds(np.vstack(extremes))
        values = Scaler.fit_standard(sample_values(finest))
        if not scaled:
            inputs = Scaler.create_identity(len(inputs.shift))
            coordinates = Scaler.create_identity(len(coordinates.shift))
            values = Scaler.create_identity(len(values.shift))
        ordered_names = sort_time_first(names)
        spans = np.ptp(np.vstack(extremes), axis=0)
        lengths = [periods.get(name, span) for name, span in zip(ordered_names, spans, strict=True)]
        extents = np.divide(lengths, coordinates.scale)
        extents[extents == 0] = 1.0
        dtype = finest.values[0].dtype
        is_single_precision = dtype.kind == "f" and dtype.itemsize <= 4
        frame = cls(
            names=names,
            extents=tuple(extents.tolist()),
            periodic=tuple(name in periods for name in ordered_names),
            channel_shape=finest.channel_shape,
            value_type="float32" if is_single_precision else "float64",
            inputs=inputs,
            coordinates=coordinates,
            values=values,
            input_names=finest.input_names,
            point_names=reference.point_names,
            constants=find_constant_channels(finest),
            input_shape=finest.input_shape,
        )
        return replace(frame, mask=find_common_mask(finest, frame))

    @property
    def has_time(self) -> bool:
        return TIME in self.names

    @property
    def features(self) -> int:
        return len(self.inputs.shift)

    @property
    def channels(self) -> int:
        return len(self.values.shift)

    @property
    def coordinate_names(self) -> tuple[str | None, ...]:
        if self.point_names is None:
            return self.names
        return (*filter(None, self.names), *self.point_names)

    def validate_fields(self, fields: Fields) -> None:
        _validate_sizes(fields, self.features, self.channels)

    def restore_constants(self, values: Array, constant: float | None = None) -> Array:
        """Set the constant channels of `values (..., channels)`, in place, to their known values.

        A constant has no scale, so a model's error there would have an arbitrary size. If
        `constant` is given, it is the value for all those channels.
        """
        if self.constants is not None:
            is_constant = ~np.isnan(self.constants)
            values[..., is_constant] = self.constants[is_constant] if constant is None else constant
        return values

    def normalize_coordinates(self, layout: Layout, case: int = 0) -> tuple[Array, Array]:
        """A layout's times and sites, scaled, with the columns in the frame's order."""
        times, sites = _reorder_columns(layout, self.names, case)
        split = times.shape[1]
        shift, scale = self.coordinates.shift, self.coordinates.scale
        return (times - shift[:split]) / scale[:split], (sites - shift[split:]) / scale[split:]


def find_common_mask(fields: Fields, frame: Frame) -> Mask | None:
    """The entries that every case masks, at coordinates in the units of `frame`."""
    if not (fields.masks and fields.layout.shared):
        return None
    case_masks = np.array([fields.get_case_mask(case) for case in range(len(fields))])
    is_masked = np.asarray(case_masks.all(0))
    if not is_masked.any():
        return None
    times, sites = frame.normalize_coordinates(fields.layout)
    if (is_masked == is_masked[0]).all():
        return Mask(times[:1], sites, is_masked[:1].copy())
    return Mask(times, sites, is_masked)


def get_column_order(layout: Layout, names: Sequence[str | None]) -> list[int]:
    """For each of the coordinates `names`, with time first, its column in `layout`."""
    named_columns = zip(names, layout.match_columns(names), strict=True)
    return [column for _, column in sorted(named_columns, key=lambda pair: pair[0] != TIME)]


def _reorder_columns(layout: Layout, names: Sequence[str | None], case: int) -> tuple[Array, Array]:
    """Times and sites whose columns, side by side, are the coordinates `names` with time first."""
    columns = get_column_order(layout, names)
    split = layout.times.shape[1]
    site_columns = [column - split for column in columns[split:]]
    return layout.times, layout.get_sites(case)[:, site_columns]


def compute_coordinate_extremes(layout: Layout, names: Sequence[str | None]) -> Array:
    """Rows among which each coordinate takes its minimum and its maximum."""
    extremes = []
    for case in range(max(1, len(layout.points))):
        times, sites = _reorder_columns(layout, names, case)
        extremes.append(np.hstack([compute_column_ranges(times), compute_column_ranges(sites)]))
    return np.vstack(extremes)


def sample_values(fields: Fields) -> Array:
    """`(values, channels)`: a fixed random sample of bounded size, drawn from every case."""
    generator = np.random.default_rng(0)
    limit = max(_SAMPLED_VALUE_COUNT // len(fields), 64)
    samples = []
    for values in fields.values:
        rows = values.reshape(-1, fields.channels)
        if len(rows) > limit:
            rows = rows[generator.integers(len(rows), size=limit)]
        samples.append(rows)
    return np.vstack(samples)


def find_constant_channels(fields: Fields) -> Array | None:
    """Each channel's value if it is the same everywhere, or else NaN. None if all of them vary."""
    constants = fields.values[0].flat[: fields.channels].astype(float)
    for values in fields.values:
        rows = values.reshape(-1, fields.channels)
        for channel in np.flatnonzero(~np.isnan(constants)).tolist():
            deviations = compute_column_ranges(rows[:, channel]) - constants[channel]
            if np.abs(deviations).max() > _ROUNDING_ERROR * abs(constants[channel]):
                constants[channel] = np.nan
        if np.isnan(constants).all():
            return None
    return constants


def _validate_sizes(fields: Fields, feature_count: int, channel_count: int) -> None:
    if (fields.inputs.shape[1], fields.channels) != (feature_count, channel_count):
        raise ValueError(
            f"every fidelity needs the same inputs and channels: expected {feature_count} inputs "
            f"and {channel_count} channels, got {fields.inputs.shape[1]} and {fields.channels}"
        )


def _validate_column_order(mesh: Layout, grid: Layout) -> None:
    """Refuse points whose ranges show that their columns do not follow the grid's axes."""
    names = [name for name in grid.axes if name not in mesh.axes]
    if not 1 < len(names) <= 4:
        return
    mesh_ranges = compute_column_ranges(np.vstack(mesh.points))
    grid_lower, grid_upper = np.transpose(
        [compute_column_ranges(grid.axes[name]) for name in names]
    )

    def compute_overlap(order: Sequence[int]) -> float:
        lower, upper = mesh_ranges[:, order]
        intersection = np.minimum(upper, grid_upper) - np.maximum(lower, grid_lower)
        union = np.maximum(upper, grid_upper) - np.minimum(lower, grid_lower)
        return float(np.min(intersection / (union + 1e-300)))

    given_overlap, *other_overlaps = map(compute_overlap, permutations(range(len(names))))
    if max(other_overlaps) > max(0.7, given_overlap + 0.15):
        raise ValueError(
            f"the columns of points are read as {names}, the order of the other fidelity's axes, "
            "but their ranges fit another order; reorder the columns"
        )
