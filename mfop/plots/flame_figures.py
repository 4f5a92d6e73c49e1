"""The flame chapters' figures. Each function takes the results that it plots."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mfop.data.arrays import Array
from mfop.flame import burning_velocity
from mfop.papers.flame import campaign
from mfop.papers.flame.campaign import MeasuredExplosion
from mfop.papers.flame.experiments import HoldOutResult, Prediction, compute_wrinkling
from mfop.papers.flame.holdouts import HYDROGEN_CASES, Fold
from mfop.plots.flame import add_legend, get_level_colours, plot_curves, plot_errors_against_noise
from mfop.plots.style import COLOURS, TRUTH_COLOUR, create_narrow_panels

AREA_LABEL = "$A_{3D}$ (m²)"
VELOCITY_LABEL = "$u_{tm}$ (m/s)"
INTENSITY_LABEL = "u′ (m/s)"


def plot_trend_stages(fold: Fold) -> Figure:
    """The two stages of the trend for the area, on a fold with the inputs (t, u')."""
    figure, (curve_axis, coefficient_axis) = create_narrow_panels(1, 2, height=3.2)
    log_times = np.log(fold.x[:, 0])
    log_times -= log_times.mean()
    intensities = np.unique(fold.x[:, 1])
    intercepts = []
    for intensity, colour in zip(intensities, get_level_colours(len(intensities)), strict=True):
        rows = fold.x[:, 1] == intensity
        log_areas = np.log(fold.y[rows, 0])
        parabola = np.polynomial.Polynomial.fit(log_times[rows], log_areas, 2)
        intercepts.append(parabola(0))
        curve_axis.plot(log_times[rows], log_areas, "o", color=colour, markersize=3.5)
        curve_axis.plot(*parabola.linspace(), color=colour, linewidth=1.1, label=f"{intensity:g}")
        coefficient_axis.plot(intensity, parabola(0), "o", color=colour, markersize=7, zorder=3)
    regression = np.polynomial.Polynomial.fit(intensities, intercepts, 2)
    coefficient_axis.plot(*regression.linspace(), color=TRUTH_COLOUR, linewidth=1.1)
    curve_axis.set(title="1. Fit each curve", xlabel="log $t$, centred", ylabel="log $A_{3D}$")
    coefficient_axis.set(title="2. Fit each coefficient", xlabel=INTENSITY_LABEL, ylabel="$a_0$")
    add_legend(figure, INTENSITY_LABEL)
    return figure


def plot_methane_areas(results_by_title: Mapping[str, HoldOutResult]) -> Figure:
    """The paper's Fig. 3: a row for each methane case, and a column for each result."""
    mixtures = campaign.get_mixtures("I", "II", "III", "IV")
    figure, axes = create_narrow_panels(
        len(mixtures), len(results_by_title), height=7.0, sharex="row", sharey=True
    )
    for column_axes, (title, result) in zip(axes.T, results_by_title.items(), strict=True):
        (fold,) = result.folds
        (prediction,) = result.predictions
        for axis, mixture in zip(column_axes, mixtures, strict=True):
            plot_curves(axis, fold, prediction, row_mask=fold.x[:, 2] == mixture.ratio)
            axis.set_yscale("log")
        column_axes[0].set_title(title)
        column_axes[-1].set_xlabel("Time (ms)")
    for axis, mixture in zip(axes[:, 0], mixtures, strict=True):
        axis.set_ylabel(f"Case {mixture.case}\n{AREA_LABEL}")
    add_legend(figure, INTENSITY_LABEL)
    return figure


def plot_unseen_case(results_by_title: Mapping[str, HoldOutResult]) -> Figure:
    """The paper's Fig. 4 for each result, at the lowest and the highest intensity."""
    figure, axes = create_narrow_panels(
        1, len(results_by_title), height=3.2, sharey=True, squeeze=False
    )
    for axis, (title, result) in zip(axes[0], results_by_title.items(), strict=True):
        (fold,) = result.folds
        (prediction,) = result.predictions
        is_extreme = np.isin(fold.x[:, 1], [fold.x[:, 1].min(), fold.x[:, 1].max()])
        plot_curves(axis, fold, prediction, row_mask=fold.is_held_out & is_extreme)
        axis.set(yscale="log", title=title, xlabel="Time (ms)")
    axes[0, 0].set_ylabel(AREA_LABEL)
    add_legend(figure, INTENSITY_LABEL)
    return figure


def plot_wrinkling(methane: HoldOutResult, hydrogen: HoldOutResult) -> Figure:
    """Area, radius and wrinkling ratio, for methane case III and both hydrogen cases."""
    figure, axes = create_narrow_panels(3, 3, height=6.0, sharex="col")
    (mixture,) = campaign.get_mixtures("III")
    is_case_three = methane.folds[0].x[:, 2] == mixture.ratio
    _plot_geometry(axes[:, 0], methane.folds[0], methane.predictions[0], is_case_three)
    axes[0, 0].set_title("Methane, case III")
    for index, case in enumerate(HYDROGEN_CASES):
        _plot_geometry(axes[:, 1 + index], hydrogen.folds[index], hydrogen.predictions[index])
        axes[0, 1 + index].set_title(f"Hydrogen, case {case}")
    for axis, label in zip(axes[:, 0], [AREA_LABEL, "$r_{3D}$ (m)", "Wrinkling"], strict=True):
        axis.set_ylabel(label)
    add_legend(figure, INTENSITY_LABEL)
    return figure


def _plot_geometry(
    column_axes: Any, fold: Fold, prediction: Prediction, row_mask: Array | None = None
) -> None:
    area_axis, radius_axis, wrinkling_axis = column_axes
    plot_curves(area_axis, fold, prediction, row_mask=row_mask)
    plot_curves(radius_axis, fold, prediction, row_mask=row_mask, output_index=1)

    wrinkling_fold = replace(fold, y=compute_wrinkling(fold.y)[:, None], repeats=None)
    mean = compute_wrinkling(prediction.mean)[:, None]
    wrinkling_prediction = Prediction(mean, std=np.full_like(mean, np.nan))
    plot_curves(wrinkling_axis, wrinkling_fold, wrinkling_prediction, row_mask=row_mask)
    area_axis.set_yscale("log")
    wrinkling_axis.set_xlabel("Time (ms)")


def plot_results(
    results_by_title: Mapping[str, HoldOutResult],
    *,
    x_label: str,
    y_label: str,
    level_label: str,
) -> Figure:
    """A panel for each result of one fold, in rows of three, on shared axes."""
    column_count = 3
    row_count = len(results_by_title) // column_count
    figure, axes = create_narrow_panels(
        row_count, column_count, height=0.9 + 2.2 * row_count, sharex=True, sharey=True
    )
    for axis, (title, result) in zip(axes.flat, results_by_title.items(), strict=True):
        (fold,) = result.folds
        (prediction,) = result.predictions
        plot_curves(axis, fold, prediction)
        axis.set(title=title, xlabel=x_label, ylabel=y_label)
        axis.label_outer()
    add_legend(figure, level_label)
    return figure


def plot_signal_processing(explosion: MeasuredExplosion, gamma: float) -> Figure:
    """A trace, and its burning velocity with and without the filters."""
    figure, (trace_axis, velocity_axis) = create_narrow_panels(1, 2, height=3.2)
    trace_axis.plot(1e3 * explosion.trace.time, explosion.trace.pressure / 1e5, linewidth=0.8)
    trace_axis.set(xlabel="Time (ms)", ylabel="Pressure (bar)", title="Synthetic trace")
    raw_radius, raw_velocity = burning_velocity(
        *explosion.trace, vessel_radius=campaign.VESSEL_RADIUS, gamma=gamma, smoothing=0
    )
    radius = 1e3 * explosion.radius
    velocity_axis.plot(1e3 * raw_radius, raw_velocity, ".", color=COLOURS[4], label="Unfiltered")
    velocity_axis.plot(radius, explosion.velocity, linewidth=2.5, label="Filtered")
    velocity_axis.plot(radius, explosion.true_velocity, "--", color=TRUTH_COLOUR, label="True")
    velocity_axis.set(xlabel="Radius (mm)", ylabel=VELOCITY_LABEL, title="Its burning velocity")
    figure.legend(loc="outside upper right", ncols=3)
    return figure


def plot_explosions(explosions_by_case: Mapping[str, Sequence[MeasuredExplosion]]) -> Figure:
    """A row for each case: its traces at `TRACED_INTENSITIES`, and their burning velocities."""
    figure, axes = create_narrow_panels(len(explosions_by_case), 2, height=7.0)
    colours = get_level_colours(len(campaign.TRACED_INTENSITIES))
    for (trace_axis, velocity_axis), case in zip(axes, explosions_by_case, strict=True):
        levels = zip(campaign.TRACED_INTENSITIES, explosions_by_case[case], colours, strict=True)
        for intensity, explosion, colour in levels:
            time, pressure = explosion.trace
            radius = 1e3 * explosion.radius
            trace_axis.plot(1e3 * time, pressure / 1e5, color=colour, label=f"{intensity:g}")
            velocity_axis.plot(radius, explosion.velocity, color=colour)
            velocity_axis.plot(radius, explosion.true_velocity, ":", color=colour, linewidth=1)
        trace_axis.set_ylabel(f"Case {case}\nPressure (bar)")
        velocity_axis.set_ylabel(VELOCITY_LABEL)
    axes[-1, 0].set_xlabel("Time (ms)")
    axes[-1, 1].set_xlabel("Radius (mm)")
    add_legend(figure, INTENSITY_LABEL)
    return figure


def plot_noise_study(result: HoldOutResult, title: str) -> Figure:
    """One fit to noisy curves, beside each method's recorded error against the noise."""
    figure, (curve_axis, error_axis) = create_narrow_panels(1, 2, height=4.0)
    plot_curves(curve_axis, result.folds[0], result.predictions[0])
    curve_axis.set(xlabel="Radius (mm)", ylabel=VELOCITY_LABEL, title=title)
    add_legend(figure, INTENSITY_LABEL)
    plot_errors_against_noise(error_axis)
    error_axis.set_title("Four cases, five seeds")
    figure.legend(*error_axis.get_legend_handles_labels(), loc="outside lower right", ncols=3)
    return figure
