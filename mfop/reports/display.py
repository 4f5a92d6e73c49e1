"""The reports' tables and figures. The reader's names stay text."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from IPython.display import display
from matplotlib import colormaps
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from mfop.data.layout import TIME
from mfop.plots.style import BASELINE_COLOUR, MAGNITUDE_COLOUR_MAP, SIGNED_COLOUR_MAP, create_panels
from mfop.plots.tables import format_table
from mfop.reports.fields import FieldsReport
from mfop.reports.held_out import BAND_STDS, MIN_TRAINING_ROWS, CrossValidation
from mfop.reports.report import FLAG_COLUMN, Report
from mfop.reports.traces import Shot

_MAX_LISTED = 10  # predictions, and result files


def display_errors(report: Report) -> None:
    """Show the held-out errors, and name the best method, which need not be ours."""
    if report.is_loaded:
        print("Measured when this model was fitted:")
    if report.errors.empty:
        print(f"No fold leaves {MIN_TRAINING_ROWS} rows to fit, so no error could be measured.")
        return
    errors = report.errors.groupby("Method")["Relative L2 (%)"]
    # A method that predicts only some outputs is not compared.
    total_errors = errors.sum()[errors.size() == errors.size().max()]
    print("The least held-out error:", total_errors.idxmin())
    display(format_table(report.errors))


def display_results(report: Report, predictions: pd.DataFrame | None) -> None:
    """Show the first predictions, flagged ones first, and list the result files."""
    if predictions is not None:
        is_flagged = predictions[FLAG_COLUMN] != ""
        table = pd.concat([predictions[is_flagged], predictions[~is_flagged]]).head(_MAX_LISTED)
        table.insert(0, "Outside the range of", table.pop(FLAG_COLUMN))  # visible in a wide table
        display(format_table(table, ".4g"))
        print(f"Outside the training range: {is_flagged.sum()} of {len(predictions)} predictions.")
    names = sorted(path.name for path in report.output_directory.iterdir())
    if len(names) > _MAX_LISTED:
        names[_MAX_LISTED:] = ["..."]
    location = "" if report.is_temporary else f" in {report.output_directory.absolute()}"
    print(f"Result files{location}:", *names, sep="\n  ")


def plot_parity(output_names: Sequence[str], held_out: CrossValidation) -> Figure:
    """The first three outputs' predictions against their measurements."""
    figure, axes = create_panels(1, min(len(output_names), 3), height=3.2, squeeze=False)
    for output, axis in enumerate(axes[0]):
        scored = held_out.is_scored[:, output], output
        half_width = BAND_STDS * held_out.std[scored]
        measured, predicted = held_out.measured[scored], held_out.mean[scored]
        axis.errorbar(measured, predicted, half_width, fmt="o", ms=3, elinewidth=0.7)
        centre = np.nanmean(held_out.measured[:, output])
        axis.axline((centre, centre), slope=1, color=BASELINE_COLOUR, lw=1)
        axis.set(xlabel="Measured", ylabel="Predicted, held out")
        axis.set_title(output_names[output], parse_math=False)
    return figure


def plot_test_case(report: FieldsReport) -> Figure:
    """The held-out case, time and channel with the largest error; in 3D, near the middle plane."""
    truth, predicted = report.test_fields["Truth"], report.test_fields["fit_operator"]
    cases = range(len(truth))
    scales = np.ma.vstack([truth.get_case_values(case).std(1) for case in cases]).mean(0).filled(0)
    errors = [predicted.get_case_values(case) - truth.get_case_values(case) for case in cases]
    mses = np.ma.stack(
        [np.square(error / np.where(scales > 0, scales, 1)).mean(1) for error in errors]
    )
    case = int(mses.mean((1, 2)).argmax())
    time, channel = np.unravel_index(mses[case].argmax(), mses.shape[1:])
    panels = {
        "Truth": truth.get_case_values(case)[time, :, channel],
        "Prediction": predicted.get_case_values(case)[time, :, channel],
        "Error": errors[case][time, :, channel],
    }
    sites = truth.layout.get_sites(case)
    names = [name for name in report.coordinate_names if name != TIME]
    depths = np.abs(sites[:, 2:] - np.median(sites[:, 2:], axis=0)).sum(1)
    is_shown = (depths <= np.quantile(depths, 0.05)) & ~np.ma.getmaskarray(panels["Error"])
    figure, axes = create_panels(1, 3, height=3.2, sharex=True, sharey=len(names) > 1)
    for axis, (title, values) in zip(axes, panels.items(), strict=True):
        axis.set_title(title)
        axis.set_xlabel(names[0] if names else "", parse_math=False)
        if len(names) < 2:
            axis.plot(sites.sum(1), values, ".")
            continue
        style = {
            "cmap": MAGNITUDE_COLOUR_MAP,
            "vmin": panels["Truth"].min(),
            "vmax": panels["Truth"].max(),
        }
        if title == "Error":
            style = {"cmap": SIGNED_COLOUR_MAP, "norm": CenteredNorm()}
        marker_area = 3e4 / max(is_shown.sum(), 1)
        dots = axis.scatter(
            *sites[is_shown, :2].T, marker_area, values[is_shown], marker="s", lw=0, **style
        )
        figure.colorbar(dots, ax=axis, location="bottom")
    if len(names) > 1:
        axes[0].set_ylabel(names[1], parse_math=False)
    title = report.channel_names[channel]
    if TIME in truth.axes:
        title += f" at t = {truth.axes[TIME][time]:.4g}"
    figure.suptitle(title, parse_math=False, fontsize=10)
    return figure


def plot_shots(shots: Sequence[Shot]) -> Figure:
    """Each trace and its burning velocity, coloured by turbulence intensity."""
    figure, (left, right) = create_panels(1, 2, height=3.2)
    intensities, first_indices, ranks = np.unique(
        [shot.intensity for shot in shots], return_index=True, return_inverse=True
    )
    colours = colormaps[MAGNITUDE_COLOUR_MAP](np.linspace(0, 0.85, len(intensities)))
    for shot, colour in zip(shots, colours[ranks], strict=True):
        left.plot(1e3 * shot.time, shot.pressure / 1e5, color=colour, lw=0.8)
        right.plot(1e3 * shot.radius, shot.velocity, color=colour, label=f"{shot.intensity:g}")
    left.set(xlabel="Time (ms)", ylabel="Absolute pressure (bar)")
    right.set(xlabel="Radius (mm)", ylabel="$u_{tm}$ (m/s)")
    if np.isfinite(intensities).all():
        lines = [right.lines[index] for index in first_indices]
        figure.legend(handles=lines, title="u′ (m/s)", loc="outside right upper")
    return figure
