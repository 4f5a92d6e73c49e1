"""The rules that make a verdict inconclusive, whichever way its interval points."""

import math
from dataclasses import dataclass, replace

import pytest

from mfop.study import Claim
from mfop.study.claims import select_largest_budget

TRIVIAL_SCORE = 100.0
DECIDED_SCORES = [  # baseline, method and the verdict on a claimed reduction of 50%
    (40.0, 10.0, "holds"),
    (40.0, 30.0, "holds, but smaller"),
    (30.0, 40.0, "does not hold"),
]


@dataclass(frozen=True)
class FixedClaim(Claim):
    """Each side is a tuple of scores by seed, in place of an experiment."""

    def load_scores(self, side):
        scores = getattr(self, side)
        return None if scores is None else dict(enumerate(scores))


def create_claim(baseline_score, method_score, seed_count=3, **fields):
    baseline = (baseline_score,) * seed_count
    method = tuple(method_score * (1 + 0.001 * seed) for seed in range(seed_count))
    fields = {"trivial_baseline": (TRIVIAL_SCORE,), **fields}
    return FixedClaim("name", "statement", 0.5, baseline, method, **fields)


@pytest.mark.parametrize(("baseline_score", "method_score", "expected"), DECIDED_SCORES)
def test_both_sides_must_halve_the_trivial_error(baseline_score, method_score, expected):
    claim = create_claim(baseline_score, method_score)
    assert claim.assess() == (expected, "")
    assert replace(claim, trivial_baseline=(81.0,)).verdict() == expected
    assert replace(claim, trivial_baseline=(79.0,)).verdict() == "inconclusive"


def test_reason_gives_the_ratio_of_each_side():
    reason = create_claim(60.0, 10.0).assess().reason
    assert reason == "one side has 60.0% of the trivial baseline's error"
    assert create_claim(90.0, 140.0).assess().reason == (
        "the two sides have 90.0% and 140.1% of the trivial baseline's error"
    )


@pytest.mark.parametrize(
    ("trivial_scores", "expected"),
    [(None, "holds"), ((), "inconclusive"), ((math.nan,), "inconclusive")],
)
def test_trivial_baseline_is_optional_but_needs_a_finite_record(trivial_scores, expected):
    assert create_claim(40.0, 10.0, trivial_baseline=trivial_scores).verdict() == expected


@pytest.mark.parametrize(("baseline_score", "method_score", "expected"), DECIDED_SCORES)
def test_headline_needs_two_budgets_or_the_paper_protocol(baseline_score, method_score, expected):
    claim = create_claim(baseline_score, method_score, is_headline=True)
    assert claim.assess() == ("inconclusive", f"“{expected}” at this budget, the only one recorded")
    assert replace(claim, is_paper_protocol=True).verdict() == expected
    for *previous_scores, previous_verdict in [*DECIDED_SCORES, (90.0, 10.0, "inconclusive")]:
        verdict, reason = select_largest_budget([create_claim(*previous_scores), claim]).assess()
        if previous_verdict == expected:
            assert (verdict, reason) == (expected, "")
        else:
            assert verdict == "inconclusive"
            assert reason == f"“{expected}” at this budget, “{previous_verdict}” at the one before"


def test_paper_protocol_is_not_exempt_from_the_trivial_baseline():
    claim = create_claim(90.0, 10.0, is_headline=True, is_paper_protocol=True)
    assert claim.verdict() == "inconclusive"


def test_paper_protocol_needs_three_seeds():
    claim = create_claim(40.0, 10.0, seed_count=2, is_paper_protocol=True)
    assert claim.assess() == ("inconclusive", "fewer than 3 paired seeds")


def test_only_the_two_largest_budgets_with_three_seeds_count():
    ladder = [
        create_claim(30.0, 40.0, is_headline=True, conditions="1×"),
        create_claim(40.0, 10.0, is_headline=True, conditions="4×"),
        create_claim(30.0, 40.0, seed_count=0, is_headline=True, conditions="8×"),
        create_claim(20.0, 5.0, is_headline=True, conditions="16×"),
        create_claim(3.0, 4.0, seed_count=2, is_headline=True, conditions="64×"),
    ]
    claim = select_largest_budget(ladder)
    assert (claim.conditions, claim.previous_budget.conditions) == ("16×", "4×")
    assert claim.verdict() == "holds"
    assert select_largest_budget(ladder[2:3]).verdict() == "not recorded"


@pytest.mark.parametrize(
    ("method", "claimed", "expected"),
    [
        ((10.0, 10.0, math.nan), 0.5, "a run diverged"),
        ((10.0,), 0.5, "one seed gives no interval"),
        ((5.0, 20.0, 45.0), 0.5, "the interval includes zero and the paper's effect"),
        ((5.0, 20.0, 45.0), -0.05, "the interval includes the margin"),
        ((5.0, 20.0, 45.0), math.nan, "the interval includes zero"),
    ],
)
def test_every_inconclusive_verdict_has_a_reason(method, claimed, expected):
    claim = replace(create_claim(40.0, 10.0), method=method, claimed=claimed)
    assert claim.assess() == ("inconclusive", expected)


def test_any_reduction_counts_if_the_paper_gives_no_figure():
    assert replace(create_claim(40.0, 39.0), claimed=math.nan).verdict() == "holds"


def test_claim_without_experiments_cannot_be_tested():
    assert Claim("name", "statement", is_headline=True).verdict() == "cannot be tested"
