"""Plots of fields on the unit square, and of the runs that predict them."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from IPython.display import HTML
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, ScalarFormatter
from PIL import Image

from mfop.data.arrays import Array
from mfop.data.fields import Fields
from mfop.models.predictor import FieldPredictor
from mfop.papers.flow.multi_fidelity import TRANSFER_LABELS
from mfop.papers.flow.published import LOW_CASE_COUNTS, TRANSFER_ERRORS
from mfop.plots.style import (
    BASELINE_COLOUR,
    COLOURS,
    FIGURE_WIDTH,
    MAGNITUDE_COLOUR_MAP,
    SIGNED_COLOUR_MAP,
    TRUTH_COLOUR,
    create_panels,
)
from mfop.plots.tables import compute_mean_score
from mfop.study import Record, Row, recorded
from mfop.study.rows import index_rows
from mfop.training.subsampling import Subsampling

_VORTICITY_LABEL = "vorticity (1/s)"


def plot_field_grid(
    images: Sequence[Sequence[Array]],
    column_titles: Sequence[str],
    row_titles: Sequence[str] = (),
    *,
    colourbar_label: str = _VORTICITY_LABEL,
    colour_map: str = SIGNED_COLOUR_MAP,
    colour_limit: float | None = None,
) -> Figure:
    """Rows of `(y, x)` images on the unit square, with one colour scale up to `colour_limit`."""
    if colour_limit is None:
        percentiles = [np.percentile(np.abs(image), 99) for row in images for image in row]
        colour_limit = 1.2 * float(np.median(percentiles))
    lower_limit = 0.0
    extend = "max"
    if colour_map == SIGNED_COLOUR_MAP:
        lower_limit = -colour_limit
        extend = "both"

    row_count = len(images)
    panel_inches = min((FIGURE_WIDTH - 1.4) / len(column_titles), 2.6)
    figure, axes = create_panels(
        row_count,
        len(column_titles),
        height=panel_inches * row_count + 0.65,
        squeeze=False,
        sharex=True,
        sharey=True,
    )
    for (row, column), axis in np.ndenumerate(axes):
        artist = axis.imshow(
            images[row][column],
            colour_map,
            origin="lower",
            extent=(0, 1, 0, 1),
            clim=(lower_limit, colour_limit),
            interpolation="nearest",
        )
        axis.set(xticks=(0, 1), yticks=(0, 1), xlabel="x (m)", ylabel="y (m)")
        if row == 0:
            axis.set_title(column_titles[column])
        if row_titles:
            axis.set_ylabel(f"{row_titles[row]}\ny (m)")
        axis.xaxis.labelpad = axis.yaxis.labelpad = -6
        axis.label_outer()
    aspect = 12 * row_count + 6
    figure.colorbar(
        artist, ax=axes, label=colourbar_label, shrink=0.8, aspect=aspect, extend=extend
    )
    return figure


def animate_fields(fields: Mapping[str, Array], times: Array) -> HTML:
    """A looping GIF of `(times, y, x)` arrays side by side; it needs no script and no network."""
    middle_snapshots = [field[len(field) // 2] for field in fields.values()]
    figure = plot_field_grid([middle_snapshots], list(fields))
    figure.set_dpi(90)
    title = figure.suptitle("t")
    canvas: Any = figure.canvas
    frames = []
    for time_index, time in enumerate(times):
        title.set_text(f"t = {time:.2f} s")
        for axis, field in zip(figure.axes, fields.values(), strict=False):
            axis.images[0].set_data(field[time_index])
        canvas.draw()
        figure.set_layout_engine("none")  # keeps the first frame's layout
        frames.append(Image.fromarray(np.array(canvas.buffer_rgba())[..., :3]))
    buffer = io.BytesIO()
    frames[0].save(buffer, "GIF", save_all=True, append_images=frames[1:], duration=140, loop=0)
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return HTML(f'<img alt="The vorticity over time" src="data:image/gif;base64,{encoded}">')


def _predict_snapshots(
    models: Mapping[str, FieldPredictor], case: Fields, times: Sequence[float]
) -> tuple[Array, dict[str, Array]]:
    """The simulated snapshots of `case` nearest to `times`, and each model's prediction of them."""
    indices = [int(np.abs(case.axes["t"] - time).argmin()) for time in times]
    axes = case.axes | {"t": case.axes["t"][indices]}
    predicted = {label: model.predict(case.inputs, axes=axes)[0] for label, model in models.items()}
    return case.values[0, indices], predicted


def plot_predictions(models: Mapping[str, FieldPredictor], case: Fields, time: float) -> Figure:
    """One case at one time: the simulation and each prediction, with its error beneath."""
    simulated, predicted = _predict_snapshots(models, case, [time])
    fields = [snapshots[0] for snapshots in (simulated, *predicted.values())]
    errors = [field - fields[0] for field in fields]
    figure = plot_field_grid(
        [fields, errors],
        ["Simulation", *models],
        ["Field", "Error"],
        colour_limit=float(np.percentile(np.abs(fields[0]), 99.5)),
    )
    simulation_error_axis = figure.axes[len(fields)]
    simulation_error_axis.images[0].set_visible(False)
    return figure


def plot_profiles(
    models: Mapping[str, FieldPredictor], case: Fields, times: Sequence[float]
) -> Figure:
    """The vorticity along x = 0.5 m, with one panel for each of `times`."""
    simulated, predicted = _predict_snapshots(models, case, times)
    y = case.axes["y"]
    x_index = simulated.shape[-1] // 2
    figure, axes = create_panels(1, len(times), sharey=True, height=3.3)
    for time_index, axis in enumerate(axes):
        profile = simulated[time_index, :, x_index]
        axis.plot(y, profile, label="Simulation", color=TRUTH_COLOUR, linewidth=2.2)
        for label, snapshots in predicted.items():
            axis.plot(y, snapshots[time_index, :, x_index], label=label, linewidth=1.3)
        axis.set(title=f"t = {times[time_index]} s", xlabel="y (m)")
    axes[0].set_ylabel(_VORTICITY_LABEL)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def plot_probability_maps(
    maps: Mapping[str, Array], case: Fields, subsampling: Subsampling, seed: int
) -> Figure:
    """Each of `maps` over the spatial points of `case`, with a sample drawn from the last one."""
    points = case.layout.get_sites()
    images = [len(points) * values.reshape(case.values.shape[-2:]) for values in maps.values()]
    figure = plot_field_grid(
        [images],
        list(maps),
        colourbar_label="probability / uniform",
        colour_map=MAGNITUDE_COLOUR_MAP,
    )
    *_, last_map = maps.values()
    indices = subsampling.choose_sites(len(points), np.random.default_rng(seed), [last_map])
    y, x = points[indices].T
    guided_count = round(subsampling.sites * subsampling.ratio)
    axis = figure.axes[len(maps) - 1]
    axis.plot(x[guided_count:], y[guided_count:], "w.", markersize=2)
    axis.plot(x[:guided_count], y[:guided_count], "o", color=COLOURS[1], mec="w", mew=0.5)
    return figure


def plot_errors_over_time(axis: Axes, records_by_label: Mapping[str, Sequence[Record]]) -> None:
    """Test error against the flow's time, as a mean over seeds. Untrained baselines are dashed."""
    for label, records in records_by_label.items():
        errors = np.mean([record.series["mse_over_time"] for record in records], axis=0)
        times = np.linspace(0, 1, len(errors))
        if records[0].curves:
            axis.semilogy(times, errors, label=label)
        else:
            axis.semilogy(times, errors, label=label, color=BASELINE_COLOUR, linestyle="--")
    axis.set(xlabel="t (s)", ylabel="test MSE (1/s²)")


def plot_score_trend(
    axis: Axes, rows: Sequence[Row], x_values: Sequence[float], score: str, label: str
) -> None:
    """The recorded mean `score` of each row against `x_values`, with a dot for each seed."""
    records_by_row = [recorded(row.experiment) for row in rows]
    means = [compute_mean_score(records, score) for records in records_by_row]
    (line,) = axis.plot(x_values, means, marker="o", label=label)
    for x, records in zip(x_values, records_by_row, strict=True):
        scores = [record.scores[score] for record in records]
        axis.plot([x] * len(scores), scores, ".", color=line.get_color(), alpha=0.4)


def plot_transfer_grid(rows: Sequence[Row]) -> Figure:
    """The table "transfer-grid" with a column for each method: the paper's errors above ours."""
    rows_by_key = index_rows(rows)
    errors_by_source = {
        "The paper's": {row.key: row.paper for row in rows if row.paper is not None},
        "Our": {row.key: compute_mean_score(recorded(row.experiment), "mse") for row in rows},
    }
    methods = TRANSFER_ERRORS.two_phase
    figure, axes = create_panels(2, len(methods), height=4.4, sharex=True, sharey="row")
    for row_axes, (source, errors) in zip(axes, errors_by_source.items(), strict=True):
        for axis, (method, resolutions) in zip(row_axes, methods.items(), strict=True):
            for resolution in resolutions:
                values = [errors[f"{method}/{resolution}/{count}"] for count in LOW_CASE_COUNTS]
                axis.semilogy(LOW_CASE_COUNTS, values, marker="o", label=f"{resolution}² cases")
            label = rows_by_key["high-only"].label
            axis.axhline(errors["high-only"], color=BASELINE_COLOUR, linestyle="--", label=label)
        row_axes[0].set_ylabel(f"{source} test MSE")
        row_axes[0].yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        row_axes[0].yaxis.set_major_formatter(ScalarFormatter())
        row_axes[0].minorticks_off()
    for (top_axis, bottom_axis), method in zip(axes.T, methods, strict=True):
        top_axis.set_title(TRANSFER_LABELS[method])
        bottom_axis.set(xlabel="coarse cases", xticks=LOW_CASE_COUNTS)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
