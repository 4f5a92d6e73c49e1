"""The paired effect, and the verdict on it."""

import math

import numpy as np
import pytest
from scipy import stats

from mfop.study import Effect


@pytest.mark.parametrize(
    ("baseline", "method", "expected"),
    [
        ([2.0], [3.0], "−50.0% (one seed)"),
        ([], [], "not recorded"),
        ([2.0, 4.0, 1.0], [1.0, 2.0, math.nan], "50.0% (50.0% to 50.0%); 1 more diverged"),
    ],
)
def test_effect_is_formatted(baseline, method, expected):
    assert str(Effect.paired(baseline, method)) == expected


def test_interval_is_the_paired_t_interval():
    baseline, method = np.random.default_rng(0).lognormal(size=(2, 6))
    low, high = stats.ttest_rel(np.log(method), np.log(baseline)).confidence_interval()
    effect = Effect.paired([*baseline, 1.0], [*method, math.nan])
    expected = (1 - math.exp(high), 1 - math.exp(low), 6)
    assert (effect.low, effect.high, effect.pairs) == pytest.approx(expected)


def test_diverged_pair_makes_the_verdict_inconclusive():
    assert Effect.paired([10] * 4, [5, 5.01, 5.02, math.nan]).verdict(0.5) == "inconclusive"


@pytest.mark.parametrize(
    ("low", "high", "claimed", "expected"),
    [
        (0.3, 0.6, 0.5, "holds"),
        (0.6, 0.7, 0.5, "holds"),
        (0.1, 0.3, 0.5, "holds, but smaller"),
        (-0.1, 0.3, 0.5, "does not hold"),
        (-0.1, 0.6, 0.5, "inconclusive"),
        (-0.02, 0.1, -0.05, "holds"),
        (-0.3, -0.1, -0.05, "does not hold"),
        (-0.3, 0.1, -0.05, "inconclusive"),
    ],
)
def test_verdict_follows_the_interval(low, high, claimed, expected):
    assert Effect((low + high) / 2, low, high, 5).verdict(claimed) == expected
