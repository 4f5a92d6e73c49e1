"""The flow paper's claims with its own recipe and with ours, at the largest recorded budgets."""

from dataclasses import replace
from itertools import chain
from statistics import fmean

from mfop.papers.flow.budgets import BUDGET_LABELS, build_budget_rows
from mfop.papers.flow.definitions import ACCURACY_CLAIMS, LADDER_CLAIMS, TIME_CLAIMS, Definition
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import Setup
from mfop.papers.flow.trials import SingleFidelity
from mfop.study import Claim, Record, Row
from mfop.study.claims import select_largest_budget

CHAPTERS = tuple(ACCURACY_CLAIMS)
TRANSIENT_SECONDS = 0.1  # the initial part of the flow's 1 s, in which its sheets are thinnest
_MERGE_TABLE_PREFIX = "merge/"
# The rows of each network of Table 1 with the paper's recipe at 16² sites, by increasing budget.
_SHORT_RECIPE_PATH = "merge-recipes/{merge}/paper-short"
_FULL_RECIPE_PATH = "merge-recipes-grid/{merge}/paper"


def build_claims(chapter: str) -> list[Claim]:
    """A chapter's claims about accuracy, with the paper's recipe at its largest recorded budget."""
    reference_rows = _index_rows_by_path("reference")
    paper_rows = _index_rows_by_path("paper")
    claims = []
    for definition in ACCURACY_CLAIMS[chapter]:
        if definition.is_own_question:
            continue
        claim = _create_accuracy_claim(definition, paper_rows, "paper's protocol")
        claim = replace(claim, is_paper_protocol=True)
        ladder = [claim]
        if definition.baseline.startswith(_MERGE_TABLE_PREFIX):
            ladder = [*_build_merge_ladder(definition, claim, reference_rows, paper_rows), claim]
        claims.append(select_largest_budget(ladder))
    return claims


def build_tuned_claims(chapter: str) -> list[Claim]:
    """The claims of `build_claims` with the tuned recipe. Their names end in "-tuned"."""
    rows = _index_rows_by_path("reference")
    claims_by_factor = [build_ladder_claims(factor) for factor in BUDGET_LABELS]
    tuned_claims = []
    for definition in ACCURACY_CLAIMS[chapter]:
        if definition.is_own_question:
            continue
        name = definition.name
        claim = _create_tuned_claim(definition, rows)
        if name in LADDER_CLAIMS:
            ladder = [claims[name] for claims in claims_by_factor if name in claims]
            claim = select_largest_budget(ladder)
        tuned_claims.append(replace(claim, name=f"{name}-tuned", statement=definition.statement))
    return tuned_claims


def build_own_questions(*chapters: str) -> list[Claim]:
    """The comparisons that the paper does not make, in `chapters` or else in all of them."""
    rows = _index_rows_by_path("reference")
    return [
        _create_tuned_claim(definition, rows)
        for chapter in chapters or CHAPTERS
        for definition in ACCURACY_CLAIMS[chapter]
        if definition.is_own_question
    ]


def build_time_claims() -> list[Claim]:
    """The claims about an epoch's time, with the paper's batches on one CPU core."""
    rows = _index_rows_by_path("reference")
    conditions = "paper's recipe, a few steps on a CPU"
    return [
        replace(_create_claim(definition, rows, conditions), score="epoch_seconds")
        for definition in TIME_CLAIMS
    ]


def build_ladder_claims(budget_factor: float) -> dict[str, Claim]:
    """The claims that have rows at `budget_factor`, by their keys in `LADDER_CLAIMS`."""
    rows = _index_rows_by_path("reference")
    budget_rows = build_budget_rows(Setup.from_profile("reference"), budget_factor)
    definitions = {
        definition.name: definition for definition in chain.from_iterable(ACCURACY_CLAIMS.values())
    }
    claims = {}
    for key, entry in LADDER_CLAIMS.items():
        if entry.baseline in budget_rows and entry.method in budget_rows:
            definition = definitions[entry.name]._replace(budget_label=BUDGET_LABELS[budget_factor])
            claims[key] = replace(
                _create_tuned_claim(definition, rows),
                statement=entry.statement,
                baseline=budget_rows[entry.baseline].experiment,
                method=budget_rows[entry.method].experiment,
            )
    return claims


def exclude_transient(record: Record) -> Record:
    """A copy of `record` whose test MSE covers only the times from `TRANSIENT_SECONDS` on."""
    errors = record.series["mse_over_time"]
    start_index = round(TRANSIENT_SECONDS * (len(errors) - 1))
    return replace(record, scores={"mse": fmean(errors[start_index:])})


def _build_merge_ladder(
    definition: Definition, claim: Claim, reference_rows: dict[str, Row], paper_rows: dict[str, Row]
) -> list[Claim]:
    """`claim` of Table 1 at 16² points: two short runs, and then the paper's 800 epochs."""
    baseline_merge = definition.baseline.removeprefix(_MERGE_TABLE_PREFIX)
    method_merge = definition.method.removeprefix(_MERGE_TABLE_PREFIX)
    ladder = []
    for rows, path in (
        (reference_rows, _SHORT_RECIPE_PATH),
        (reference_rows, _FULL_RECIPE_PATH),
        (paper_rows, _FULL_RECIPE_PATH),
    ):
        method = rows[path.format(merge=method_merge)].experiment
        assert isinstance(method, SingleFidelity)
        is_paper_protocol = rows is paper_rows
        conditions = f"paper's recipe, {method.steps} steps"
        if is_paper_protocol:
            conditions = "paper's protocol, at 16² points"
        ladder.append(
            replace(
                claim,
                baseline=rows[path.format(merge=baseline_merge)].experiment,
                method=method,
                conditions=conditions,
                is_paper_protocol=is_paper_protocol,
            )
        )
    return ladder


def _index_rows_by_path(profile: str) -> dict[str, Row]:
    tables = build_tables(profile)
    return {f"{name}/{row.key}": row for name, table in tables.items() for row in table}


def _create_tuned_claim(definition: Definition, rows: dict[str, Row]) -> Claim:
    conditions = f"tuned recipe, {definition.budget_label} budget"
    return _create_accuracy_claim(definition, rows, conditions)


def _create_accuracy_claim(definition: Definition, rows: dict[str, Row], conditions: str) -> Claim:
    baselines_table = "baselines"
    if definition.baseline.startswith("harder"):
        baselines_table = "harder-baselines"
    claim = _create_claim(definition, rows, conditions)
    return replace(claim, trivial_baseline=rows[f"{baselines_table}/mean"].experiment)


def _create_claim(definition: Definition, rows: dict[str, Row], conditions: str) -> Claim:
    baseline = rows[definition.baseline]
    method = rows[definition.method]
    claimed = definition.claimed
    if claimed is None:
        assert baseline.paper is not None and method.paper is not None
        claimed = 1 - method.paper / baseline.paper
    return Claim(
        definition.name,
        definition.statement,
        claimed,
        baseline.experiment,
        method.experiment,
        conditions=conditions,
        is_headline=definition.is_headline,
        is_own_question=definition.is_own_question,
    )
