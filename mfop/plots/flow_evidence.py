"""The flow chapters' recorded errors, with the paper's protocol beside the tuned recipe.

A `path` is "table/row key" in `mfop.papers.flow.experiments.build_tables`.
"""

from collections.abc import Mapping
from functools import cache

from matplotlib.figure import Figure
from pandas.io.formats.style import Styler

from mfop.papers.flow.budgets import BUDGET_LABELS, build_budget_rows
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import Setup
from mfop.plots.flow import plot_errors_over_time
from mfop.plots.style import create_panels
from mfop.plots.tables import (
    MISSING,
    compute_mean_score,
    format_mean_and_std,
    format_two_line_table,
)
from mfop.study import Record, Row, recorded
from mfop.study.rows import get_row

PROTOCOL_HEADING = "Ours, its protocol"
_build_cached_tables = cache(build_tables)


def find_row(path: str, profile: str = "reference") -> Row:
    """Return the row at `path` in the tables of `profile`."""
    table_name, _, key = path.partition("/")
    return get_row(_build_cached_tables(profile)[table_name], key)


def load_records(path: str, profile: str = "reference") -> list[Record]:
    """Return the committed records of the row at `path`, ordered by seed."""
    return recorded(find_row(path, profile).experiment)


def load_records_by_recipe(path: str, budget_factor: float) -> dict[str, list[Record]]:
    """Return, by heading, the records with the paper's protocol, at 1× and at `budget_factor`.

    A list is empty if that run is not recorded. A baseline that needs no training has the same
    records under every heading.
    """
    reference_records = load_records(path)
    protocol_records = load_records(path, "paper")
    if path.startswith("merge/") and not protocol_records:
        protocol_records = _load_subsampled_merge_records(path.removeprefix("merge/"))
    larger_budget_records = reference_records
    if not path.startswith("baselines/"):
        larger_budget_records = _load_budget_records(find_row(path), budget_factor)
    return {
        PROTOCOL_HEADING: protocol_records,
        "Tuned, 1×": reference_records,
        f"Tuned, {BUDGET_LABELS[budget_factor]}": larger_budget_records,
    }


def create_evidence_table(labels_by_path: Mapping[str, str], budget_factor: float) -> Styler:
    """Return each method's test MSE in the paper and in our records, with the training MSE.

    The paper's protocol has a column only if a network is recorded with it.
    """
    table_rows = []
    recorded_headings = set()
    for path, label in labels_by_path.items():
        paper_error = find_row(path).paper
        cells = {"Method": label, "Paper": MISSING}
        if paper_error is not None:
            cells["Paper"] = f"{paper_error:.3g}"
        for heading, records in load_records_by_recipe(path, budget_factor).items():
            cells[heading] = format_mean_and_std(records, "mse")
            if records and records[0].curves:
                recorded_headings.add(heading)
                cells[heading] += f"\ntraining: {compute_mean_score(records, 'training_mse'):.3g}"
        table_rows.append(cells)
    if PROTOCOL_HEADING not in recorded_headings:
        for cells in table_rows:
            del cells[PROTOCOL_HEADING]
    return format_two_line_table(table_rows)


def plot_recorded_errors(labels_by_path: Mapping[str, str], budget_factor: float) -> Figure:
    """Plot test error against the flow's time: with the paper's protocol, and at `budget_factor`.

    A panel is drawn only if every method has its records.
    """
    records_by_label = {
        label: load_records_by_recipe(path, budget_factor) for path, label in labels_by_path.items()
    }
    headings = [
        heading
        for heading in (PROTOCOL_HEADING, f"Tuned, {BUDGET_LABELS[budget_factor]}")
        if all(records[heading] for records in records_by_label.values())
    ]
    figure, (axes,) = create_panels(1, len(headings), height=3.2, sharey=True, squeeze=False)
    for axis, heading in zip(axes, headings, strict=True):
        panel_records = {label: records[heading] for label, records in records_by_label.items()}
        plot_errors_over_time(axis, panel_records)
        axis.set_title(heading)
        axis.label_outer()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _load_subsampled_merge_records(merge_name: str) -> list[Record]:
    """The paper's protocol on 16² spatial points, which costs a 64th of Table 1's own runs."""
    for row in _build_cached_tables("paper")["merge-recipes-grid"]:
        if row.key == f"{merge_name}/paper":
            return recorded(row.experiment)
    return []


def _load_budget_records(reference_row: Row, budget_factor: float) -> list[Record]:
    setup = Setup.from_profile("reference")
    reference_rows = build_budget_rows(setup, 1)
    for method, row in build_budget_rows(setup, budget_factor).items():
        if reference_rows[method].experiment == reference_row.experiment:
            return recorded(row.experiment)
    return []
