"""The summary, sensitivity and next runs of `your_table`. The reader's names stay text."""

import numpy as np
import pandas as pd
from IPython.display import display
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfop.plots.style import create_panels
from mfop.plots.tables import format_table
from mfop.reports.held_out import BAND_STDS
from mfop.reports.report import FLAG_COLUMN
from mfop.reports.table import TableReport

_MAX_SHOWN_OUTPUTS = 3
_MAX_PLOTTED_INPUTS = 4  # for each output
_MAX_LISTED_INPUTS = 8
_MAX_CORRELATION = 0.8


def summarize_errors(report: TableReport) -> str:
    """The first outputs' cross-validated errors beside a linear fit's, as sentences."""
    errors = report.errors.set_index(["Output", "Method"])["RMS error"]
    sentences = []
    for name in report.output_names[:_MAX_SHOWN_OUTPUTS]:
        if (name, "fit_table") not in errors.index:
            sentences.append(f"{name} has too few rows to cross-validate.")
            continue
        error, linear_error = errors[name, "fit_table"], errors[name, "Linear fit"]
        verdict = "" if error < linear_error else " The linear fit is as good or better."
        sentences.append(
            f"The cross-validated RMS error of {name} is {error:.3g}, and a linear fit's is "
            f"{linear_error:.3g}.{verdict}"
        )
    return " ".join(sentences)


def display_sobol_indices(report: TableReport) -> None:
    """Show the largest indices, and name the measured inputs that are far from independent."""
    indices = _select_largest_indices(report, _MAX_LISTED_INPUTS)
    indices[["first_order", "total_order"]] *= 100
    indices.columns = ["Output", "Input", "Alone (%)", "With interactions (%)"]
    display(format_table(indices, ".0f"))
    if report.is_loaded:
        return
    correlations = report.x.corr("spearman", numeric_only=True).abs()
    pairs = np.argwhere(np.triu(correlations > _MAX_CORRELATION, k=1))
    for first, second in correlations.columns.to_numpy()[pairs[:_MAX_LISTED_INPUTS]]:
        print(f"{first} and {second} vary together in your rows, so their shares may be confused.")


def plot_main_effects(report: TableReport) -> Figure:
    """A row for each of the first outputs, against its inputs of the largest total index."""
    indices = _select_largest_indices(report, _MAX_PLOTTED_INPUTS)
    row_count = indices.output.nunique()
    figure, axes = create_panels(
        row_count, len(indices) // row_count, height=2.4 * row_count, sharey="row", squeeze=False
    )
    effects = report.main_effects.groupby(["output", "input"])
    for axis, output, name in zip(axes.flat, indices.output, indices.input, strict=True):
        _plot_effect(axis, effects.get_group((output, name)))
        axis.set_xlabel(name, parse_math=False)
        if axis.get_subplotspec().is_first_col():
            axis.set_ylabel(output, parse_math=False)
    return figure


def display_next_runs(report: TableReport) -> None:
    if report.next_runs is None:
        print("run_count is 0, so no runs were suggested.")
        return
    hidden = [f"{name} {std}" for name in report.output_names for std in ("std", "noise-free std")]
    hidden += [f"{name} predicted" for name in report.output_names[_MAX_SHOWN_OUTPUTS:]]
    if (report.next_runs[FLAG_COLUMN] == "").all():
        hidden.append(FLAG_COLUMN)
    table = report.next_runs.drop(columns=hidden)
    # The inputs are settings to copy, so they keep their digits.
    inputs = table.iloc[:, : len(report.input_names)].select_dtypes("number")
    table[inputs.columns] = inputs.map("{:.12g}".format)
    display(format_table(table.rename(columns={FLAG_COLUMN: "Outside the range of"}), ".4g"))


def _select_largest_indices(report: TableReport, input_count: int) -> pd.DataFrame:
    outputs = report.sobol_indices.groupby("output")
    return pd.concat(
        outputs.get_group(name).nlargest(input_count, "total_order")
        for name in report.output_names[:_MAX_SHOWN_OUTPUTS]
    )


def _plot_effect(axis: Axes, effect: pd.DataFrame) -> None:
    values, mean, half_width = effect["value"].tolist(), effect["mean"], BAND_STDS * effect["std"]
    if isinstance(values[0], str):
        axis.errorbar(range(len(values)), mean, half_width, fmt="o", ms=4, capsize=3)
        axis.set_xticks(range(len(values)), values, rotation=30, ha="right", parse_math=False)
        axis.set_xlim(-0.5, len(values) - 0.5)
    else:
        axis.plot(values, mean)
        axis.fill_between(values, mean - half_width, mean + half_width, alpha=0.25, lw=0)
