"""The book's tables: scores beside the paper's, and verdicts."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from pandas.io.formats.style import Styler

from mfop.study import Claim, Record, Row, Run, recorded
from mfop.study.claims import Assessment
from mfop.study.rows import index_rows

MISSING = "–"


def format_table(
    rows: Sequence[Mapping[str, object]] | pd.DataFrame, float_format: str = ".3g"
) -> Styler:
    """Display `rows`, which map column headings to values, with no index and with HTML escaped."""

    def format_cell(value: object) -> str:
        if isinstance(value, float):
            return format(value, float_format)
        return str(value)

    table = pd.DataFrame(rows).style.hide(axis="index")
    table = table.format(format_cell, na_rep=MISSING, escape="html")
    return table.format_index(escape="html", axis="columns")


def format_two_line_table(rows: Sequence[Mapping[str, object]] | pd.DataFrame) -> Styler:
    """Display `rows` of text, with what follows a cell's first newline in small type."""

    def format_cell(text: str) -> str:
        first_line, *other_lines = text.split("\n")
        return "<br>".join([first_line, *(f"<small>{line}</small>" for line in other_lines)])

    return format_table(rows).format(format_cell, na_rep=MISSING, escape="html")


def compute_mean_score(records: Iterable[Record], score: str) -> float:
    """The mean of `score` over the runs that did not diverge; NaN if there is none."""
    values = [record.scores[score] for record in records if not record.diverged]
    if not values:
        return math.nan
    return float(np.mean(values))


def format_mean_and_std(records: Sequence[Record], score: str, float_format: str = ".3g") -> str:
    """Mean ± standard deviation of `score` over seeds, with a count of the runs that diverged."""
    values = [record.scores[score] for record in records if not record.diverged]
    parts = []
    if values:
        parts.append(format(np.mean(values), float_format))
    if len(values) > 1:
        is_fixed_point = float_format.endswith(("f", "%"))
        std_format = float_format if is_fixed_point else ".2g"
        parts.append(f"±\N{NO-BREAK SPACE}{np.std(values, ddof=1):{std_format}}")
    diverged_count = len(records) - len(values)
    if diverged_count:
        parts.append(f"({diverged_count} of {len(records)} diverged)")
    return "\N{NO-BREAK SPACE}".join(parts) or MISSING


def create_results_table(
    reference_rows: Sequence[Row],
    live_runs: Mapping[str, Run],
    score: str,
    *,
    extra_scores: Mapping[str, str] | None = None,
    float_format: str = ".3g",
) -> Styler:
    """For each row, `score` in the paper, in the records and in `live_runs`, which are by row key.

    `extra_scores` maps the headings of further columns to other scores in the records.
    """
    table_rows = []
    for key, row in index_rows(reference_rows).items():
        records = recorded(row.experiment)
        cells: dict[str, object] = {
            "Method": row.label.replace(" | ", ", "),
            "Paper": row.paper,
            "Reference": format_mean_and_std(records, score, float_format),
        }
        for heading, extra_score in (extra_scores or {}).items():
            cells[heading] = round(compute_mean_score(records, extra_score), 12)
        cells["Seeds"] = len(records) or MISSING
        if key in live_runs:
            cells["This run"] = live_runs[key].scores[score]
        table_rows.append(cells)
    return format_table(_drop_empty_columns(table_rows), float_format)


def create_grid_table(
    rows: Sequence[Row], score: str, corner_heading: str = "", *, transposed: bool = False
) -> Styler:
    """The rows that have a `cell` as a grid: our records, and the paper's figure in brackets."""
    cells_by_heading: dict[str, dict[str, object]] = {}
    for row in rows:
        if row.cell is None:
            continue
        row_heading = row.cell.row_heading
        column_heading = row.cell.column_heading
        if transposed:
            row_heading, column_heading = column_heading, row_heading
        text = format_mean_and_std(recorded(row.experiment), score)
        if row.paper is not None:
            paper_text = "diverged" if math.isnan(row.paper) else f"{row.paper:.3g}"
            text += f"\n[{paper_text}]"
        cells = cells_by_heading.setdefault(row_heading, {corner_heading: row_heading})
        cells[column_heading] = text
    return format_two_line_table(list(cells_by_heading.values()))


def format_claimed_effect(claim: Claim) -> str | None:
    """The paper's effect, or its lower bound; None if the paper gives no figure."""
    if math.isnan(claim.claimed):
        return None
    percentage = f"{claim.claimed:.1%}".replace("-", "−")
    if claim.claimed <= 0:
        return f"≥\N{NO-BREAK SPACE}{percentage}"
    return percentage


def format_verdict(assessment: Assessment, *details: str) -> str:
    """The verdict, `details` and the reason for an inconclusive verdict, on one line each."""
    lines = [assessment.verdict, *details]
    if assessment.reason:
        lines.append(f"Why: {assessment.reason}")
    return "\n".join(lines)


def create_verdict_table(claims: Iterable[Claim]) -> Styler:
    """Each claim with the paper's effect, ours with its 95% interval, and the verdict."""
    table_rows = []
    for claim in claims:
        statement = claim.statement
        if claim.conditions:
            statement += f" ({claim.conditions})"
        effect_text = str(claim.effect() or MISSING)
        table_rows.append(
            {
                "Claim": f"{statement}\n{claim.name}",
                "Paper": format_claimed_effect(claim),
                "Ours (95% interval)": effect_text.replace(" (", "\n(", 1),
                "Verdict": format_verdict(claim.assess()),
            }
        )
    return _style_verdicts(_drop_empty_columns(table_rows), ["Verdict"])


def create_recipe_verdict_table(claims: Sequence[Claim], tuned_claims: Sequence[Claim]) -> Styler:
    """Each claim's verdict with the paper's recipe, beside that of the same claim with ours."""
    table_rows = [
        {
            "Claim": f"{claim.statement}\n{claim.name}",
            "Paper": format_claimed_effect(claim),
            "With its recipe": _format_evidence(claim),
            "With our tuned recipe": _format_evidence(tuned_claim),
        }
        for claim, tuned_claim in zip(claims, tuned_claims, strict=True)
    ]
    return _style_verdicts(pd.DataFrame(table_rows), ["With its recipe", "With our tuned recipe"])


def create_summary_table(
    claims: Iterable[Claim],
    labels_by_name: Mapping[str, str],
    suffixes_by_heading: Mapping[str, str],
) -> Styler:
    """The claims in `labels_by_name`, with their effects and conditions but no intervals.

    Each heading's column has the verdict of the claim whose name has that heading's suffix.
    """
    claims_by_name = {claim.name: claim for claim in claims}
    table_rows = []
    for name, label in labels_by_name.items():
        cells = {"Claim": label, "Paper": format_claimed_effect(claims_by_name[name])}
        for heading, suffix in suffixes_by_heading.items():
            cells[heading] = _format_summary(claims_by_name[name + suffix])
        table_rows.append(cells)
    return _style_verdicts(_drop_empty_columns(table_rows), list(suffixes_by_heading))


def _format_summary(claim: Claim) -> str:
    effect = claim.effect()
    if effect is None or effect.pairs == 0:
        return claim.verdict()
    percentage = f"{effect.value:.0%}".replace("-", "−")
    return f"{claim.verdict()}\n{percentage}; {claim.conditions}"


def _format_evidence(claim: Claim) -> str:
    """The verdict, effect, conditions and reason of `claim`, on one line each."""
    assessment = claim.assess()
    if assessment.verdict == "not recorded":
        return assessment.verdict
    return format_verdict(assessment, str(claim.effect()), claim.conditions)


def _style_verdicts(frame: pd.DataFrame, verdict_headings: list[str]) -> Styler:
    """Display `frame`, with each verdict as the CSS class of its cell."""
    verdicts = frame[verdict_headings].replace("\n.*", "", regex=True)
    css_classes = verdicts.replace("[ ,]+", "-", regex=True)
    table = format_two_line_table(frame).set_td_classes(css_classes)
    return table.set_table_attributes('class="verdicts"')


def describe_claims(claims: Iterable[Claim]) -> dict[str, str]:
    """Each claim's verdict, effect and conditions, under names that a chapter can glue."""
    descriptions = {}
    for claim in claims:
        name = claim.name.replace("-", "_")
        descriptions[name] = claim.verdict()
        descriptions[f"{name}_effect"] = str(claim.effect())
        descriptions[f"{name}_conditions"] = claim.conditions
    return descriptions


def _drop_empty_columns(rows: Sequence[Mapping[str, object]]) -> pd.DataFrame:
    return pd.DataFrame(rows).dropna(axis="columns", how="all")
