"""The prose pages agree with the code, the papers and the records."""

import pkgutil
import re
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean

import pytest

from mfop.cli import PAPERS
from mfop.papers.equations import claims as equations
from mfop.papers.equations.comparisons import PROBLEMS
from mfop.papers.flame import claims as flame
from mfop.papers.flow import claims as flow
from mfop.study import load_benchmark, recorded

ROOT = Path(__file__).parents[1]
MAP = (ROOT / "book" / "map.md").read_text("utf-8")
README = (ROOT / "README.md").read_text("utf-8")
REWORD_MESSAGE = "Reword README.md, book/intro.py, book/choosing.md and book/runs.md"
# The long runs that book/runs.md lists as not recorded.
UNRECORDED_ROWS = re.compile(
    r"budgets-grid/low-only/(4|16|64)x|(euler|eikonal)_search/.*|.*_budgets/.*"
)
NUMBERED_ITEM_COUNTS = {
    "flow": {"Eq": 7, "Algorithm": 1, "Table": 7, "Fig": 15},
    "multi-step": {"Eq": 25, "Table": 7, "Fig": 18},
    "flame": {"Eq": 13, "Table": 1, "Fig": 6},
}


def parse_map_rows(text):
    return [line.split("|")[1:-1] for line in text.splitlines() if "| {doc}" in line]


def build_reference_tables(paper):
    return import_module(f"mfop.papers.{paper}.experiments").build_tables("reference")


@pytest.mark.parametrize("paper", NUMBERED_ITEM_COUNTS)
def test_map_lists_each_numbered_item_once(paper):
    section = MAP.split(f"## The {paper} paper")[1].split("\n## ")[0]
    numbers_by_kind = {}
    for item, *_ in parse_map_rows(section):
        kind = item.split()[0].rstrip("s.")
        numbers = numbers_by_kind.setdefault(kind, [])
        for first, last in re.findall(r"(\d+)(?:–(\d+))?", item):
            numbers += range(int(first), int(last or first) + 1)
    item_counts = NUMBERED_ITEM_COUNTS[paper]
    expected = {kind: list(range(1, count + 1)) for kind, count in item_counts.items()}
    assert {kind: sorted(numbers) for kind, numbers in numbers_by_kind.items()} == expected


def test_code_named_in_the_map_exists():
    names = {name for *_, code in parse_map_rows(MAP) for name in re.findall("`(.+?)`", code)}
    assert len(names) > 40
    for name in sorted(names):
        paper, _, table_name = name.partition("/")
        if table_name:
            assert table_name in build_reference_tables(paper)
        else:
            pkgutil.resolve_name(f"mfop.{name}")


@pytest.fixture(scope="module")
def claims_by_name():
    claims = [*flow.build_own_questions(), equations.build_overall_claim()]
    for chapter in flow.CHAPTERS:
        claims += flow.build_claims(chapter) + flow.build_tuned_claims(chapter)
    for problem in PROBLEMS:
        claims += equations.build_claims_by_condition(problem).values()
    for chapter in flame.GROUPS:
        claims += flame.build_claims(chapter)
    return {claim.name: claim for claim in claims}


@pytest.mark.parametrize(
    ("name", "expected_verdict", "expected_conditions"),
    [
        ("flow-merge", "inconclusive", "paper's recipe"),
        ("flow-merge-tuned", "holds", "4×"),
        ("flow-subsampling-tuned", "does not hold", "16×"),
        ("flow-encoding-tuned", "inconclusive", "16×"),
        ("flow-transfer-tuned", "holds", "16×"),
        ("flow-coarse-fine-tuned", "does not hold", "1×"),
        ("flow-guided-tuned", "does not hold", "16×"),
        ("flow-fewer-cases-tuned", "does not hold", "16×"),
        ("multistep-overall", "inconclusive", "20 core-seconds"),
        *((f"multistep-{problem}-equal-steps", "inconclusive", "Adam") for problem in PROBLEMS),
        ("flame-intensity-trend", "inconclusive", "2,800 steps"),
        ("flame-pressure-network", "holds", "2,800 steps"),
        ("flame-velocity-extrapolation-network", "holds", "2,800 steps"),
        ("flame-velocity-mixed-trend", "does not hold", "steps"),
        ("flame-hierarchy-network", "inconclusive", "700 steps"),
        ("flame-hierarchy-regression", "inconclusive", "least squares"),
        ("flame-velocity-noise-network", "does not hold", "2,800 steps"),
    ],
)
def test_records_support_the_summary(claims_by_name, name, expected_verdict, expected_conditions):
    claim = claims_by_name[name]
    assert claim.verdict() == expected_verdict, REWORD_MESSAGE
    assert expected_conditions in claim.conditions, REWORD_MESSAGE


def test_no_flow_accuracy_claim_is_decided_with_the_papers_recipe():
    verdicts = {claim.verdict() for name in flow.CHAPTERS for claim in flow.build_claims(name)}
    assert verdicts <= {"inconclusive", "not recorded"}, REWORD_MESSAGE


def test_the_papers_speed_ups_hold():
    assert {claim.verdict() for claim in flow.build_time_claims()} == {"holds"}, REWORD_MESSAGE


def test_only_two_flame_claims_hold():
    claims = [claim for chapter in flame.GROUPS for claim in flame.build_claims(chapter)]
    names = {
        claim.name
        for claim in claims
        if not claim.is_own_question and claim.verdict().startswith("holds")
    }
    expected = {"flame-pressure-network", "flame-velocity-extrapolation-network"}
    assert names == expected, REWORD_MESSAGE


def test_every_tested_claim_has_conditions_and_a_trivial_baseline(claims_by_name):
    tested_claims = [claim for claim in claims_by_name.values() if claim.effect() is not None]
    assert len(tested_claims) > 70
    assert [claim.name for claim in tested_claims if not claim.conditions] == []
    assert [
        claim.name for claim in tested_claims if not claim.load_scores("trivial_baseline")
    ] == []


def format_claim_phrases(claims_by_name):
    """The README's phrases on the papers, with their figures from the records."""
    merge = claims_by_name["flow-merge"]
    tuned_merge = flow.build_ladder_claims(1)["flow-merge"]
    transfer = claims_by_name["flow-transfer-tuned"]
    guided = claims_by_name["flow-guided-tuned"]
    subsampling = claims_by_name["flow-subsampling-tuned"]
    long_flame = claims_by_name["flame-intensity-trend"]
    short_flame = long_flame.previous_budget
    return [
        f"by {short_flame.effect().value:.0%} at 700 steps",
        f"and {long_flame.effect().value:.0%} at 2,800",
        f"After {merge.method.steps} steps, a merge network",
        f"by {merge.effect().value:.0%}, where the paper reports {merge.claimed:.0%}",
        f"After {tuned_merge.method.steps:,} small steps",
        f"the merge network cuts it by {tuned_merge.effect().value:.0%}",
        f"cuts it by {transfer.effect().value:.0%} (the paper: {transfer.claimed:.0%})",
        f"guided sampling gains {guided.effect().value:.0%} (the paper: {guided.claimed:.0%})",
        f"16² points per case raises the error by {-subsampling.effect().value:.0%}",
        # `test_records_support_the_summary` checks these two.
        "At 16× that budget",
        "about 20 core-seconds",
    ]


def format_benchmark_phrases():
    """The README's phrases on the library, with their figures from the benchmarks' files."""
    surrogate = load_benchmark("surrogate")
    fit = surrogate["fits"]["Flow"]
    methods = surrogate["speeds"]["methods"]
    solver = methods["Coarse solver, corrected"]
    physics = load_benchmark("physics")
    advection = physics["advection"]
    eikonal = physics["eikonal"]
    table = load_benchmark("table")["accuracy"]["summary"][-1]
    assert table["group"] == "all"
    problems = load_benchmark("operator_suite")["problems"].values()
    ratios = [row["error"] / row["peer_error"] for row in problems if row["half"] == "evaluation"]
    return [
        f"has {geometric_mean(ratios):.2f} times the error of the better",
        f"on {len(ratios)} simulation sets",
        f"but {max(ratios):.2f} times on the worst",
        f"of {fit['mse']:.2f} on the flow in {fit['fit_seconds'] / 60:.1f} minutes",
        f"against {fit['alternative_mse']:.2f} for interpolation",
        f"reaches {solver['mse']:.2f} with no training",
        f"takes {solver['seconds'] / methods['fit_operator']['seconds']:.0f} times as long",
        f"{advection['relative_l2']:.2%} on advection in {advection['seconds'] / 60:.0f} minutes",
        f"{eikonal['relative_l2']:.3%} on the eikonal equation in {eikonal['seconds'] / 60:.0f},",
        "The published 0.95% and 0.281% are not comparable",
        f"has {table['mfk_ratio']:.2f} times the error of SMT's co-kriging on {table['problems']} ",
        f"but {table['worst_mfk_ratio']:.1f} times on the worst",
        f"{table['botorch_ratio']:.2f} times the error of BoTorch's",
    ]


def test_readme_figures_are_those_of_the_records(claims_by_name):
    section = README.split("## What we found")[1].split("\n## ")[0]
    text = " ".join(section.split())
    for phrase in format_claim_phrases(claims_by_name) + format_benchmark_phrases():
        assert phrase in text
        text = text.replace(phrase, "")
    assert re.findall(r"\S*\d\S*", text) == [], "Derive each figure of README.md in this test"


@pytest.mark.parametrize("paper", PAPERS)
def test_every_reference_row_has_a_record_for_each_seed(paper):
    incomplete_rows = []
    for table_name, rows in build_reference_tables(paper).items():
        for row in rows:
            recorded_seeds = {record.seed for record in recorded(row.experiment)}
            if not recorded_seeds.issuperset(range(row.seeds)):
                incomplete_rows.append(f"{table_name}/{row.key}")
    assert [path for path in incomplete_rows if not UNRECORDED_ROWS.fullmatch(path)] == []


def test_readme_links_to_existing_files():
    links = re.findall(r"\]\(([^)#:]+)[)#]", README)
    assert links
    assert [link for link in links if not (ROOT / link).exists()] == []
