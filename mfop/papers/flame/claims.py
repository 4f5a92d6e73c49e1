"""The flame paper's claims: that MuFiNNs improves on its components, and needs its hierarchy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mfop.papers.flame import holdouts
from mfop.papers.flame.experiments import (
    DEFAULT_SETTINGS,
    NetworkSettings,
    create_experiment,
    get_budget_ladder,
    load_scores,
)
from mfop.papers.flame.holdouts import GEOMETRY, HEAVY_NOISE, VELOCITY, SyntheticHoldOut
from mfop.study import Claim
from mfop.study.claims import Assessment, Side


def _group_keys(holdouts_by_key: Mapping[str, SyntheticHoldOut]) -> dict[str, tuple[str, ...]]:
    keys_by_group: dict[str, list[str]] = {}
    for key, holdout in holdouts_by_key.items():
        keys_by_group.setdefault(holdout.group, []).append(key)
    return {group: tuple(keys) for group, keys in keys_by_group.items()}


# For each chapter, the keys of the hold-outs that each claim pools.
GROUPS = {
    "flame_geometry": _group_keys(GEOMETRY),
    "burning_velocity": _group_keys(VELOCITY | HEAVY_NOISE),
    "public_data": {
        "indentation": ("simulated indents",),
        "hydrogen": ("unseen pressure", "unseen intensity"),
    },
}
_NAME_PREFIXES = {
    "flame_geometry": "flame",
    "burning_velocity": "flame-velocity",
    "public_data": "flame-public",
}
_GROUP_DESCRIPTIONS = {
    "intensity": "at a new intensity",
    "case": "on a new methane case",
    "pressure": "at a new pressure",
    "interpolation": "between intensities",
    "mixed": "between and below the intensities",
    "extrapolation": "above the intensities",
    "noise": "above the intensities, under heavy noise",
    "indentation": "on indentation",
    "hydrogen": "on simulated hydrogen flames",
}
_BASELINE_DESCRIPTIONS = {"network": "a network alone", "trend": "its low fidelity"}
_TIE_TOLERANCE = 1e-4  # an effect this small is the optimisers' tolerance
_UNTESTABLE_CLAIMS = {
    "flame_geometry": [
        Claim("flame-geometry-measured", "MuFiNNs reproduces the measured flames of Figs. 3–5")
    ],
    "burning_velocity": [
        Claim("flame-velocity-measured", "MuFiNNs reproduces the measured curves of Fig. 6")
    ],
}


class PooledRuns(NamedTuple):
    """The recorded runs of `method` on the hold-outs `keys`."""

    keys: tuple[str, ...]
    method: str


@dataclass(frozen=True, kw_only=True)
class PooledClaim(Claim):
    """A claim whose score for a seed is the geometric mean of the errors over some hold-outs."""

    baseline_runs: PooledRuns
    method_runs: PooledRuns
    trivial_runs: PooledRuns
    settings: NetworkSettings = DEFAULT_SETTINGS

    def load_scores(self, side: Side) -> dict[int, float]:
        runs_by_side = {
            "baseline": self.baseline_runs,
            "method": self.method_runs,
            "trivial_baseline": self.trivial_runs,
        }
        keys, method = runs_by_side[side]
        errors = load_scores(keys, method, settings=self.settings)
        return dict(enumerate(np.exp(np.log(errors).mean(axis=0)).tolist()))

    def assess_single_budget(self) -> Assessment:
        """If both sides fit the same model on every seed, there is no reduction."""
        effect = self.effect()
        is_tie = effect is not None and max(-effect.low, effect.high) < _TIE_TOLERANCE
        if is_tie and not self._compare_with_trivial_baseline():
            return Assessment("does not hold")
        return super().assess_single_budget()


def create_claim(
    name: str,
    statement: str,
    baseline_runs: PooledRuns,
    method_runs: PooledRuns,
    settings: NetworkSettings = DEFAULT_SETTINGS,
) -> PooledClaim:
    """The paper gives no size for any reduction, so `claimed` stays NaN."""
    keys, method = method_runs
    step_count = create_experiment(keys[0], method, settings=settings).steps
    conditions = "least squares"
    if step_count:
        conditions = f"Adam then L-BFGS, up to {step_count:,} steps"
    if settings.is_tuned:
        conditions += "; the tuned weight decay leaves only a power law"
    return PooledClaim(
        name,
        statement,
        conditions=conditions,
        baseline_runs=baseline_runs,
        method_runs=method_runs,
        trivial_runs=PooledRuns(_get_original_keys(keys), "mean"),
        settings=settings,
    )


def _get_original_keys(keys: Iterable[str]) -> tuple[str, ...]:
    """A trend variant has the rows of its original hold-out, and so its trivial baseline."""
    return tuple(holdouts.ORIGINAL_KEYS.get(key, key) for key in keys)


def _create_component_claim(chapter: str, group: str, baseline_method: str) -> Claim:
    """MuFiNNs against one of its components. The abstract makes these claims for flames."""
    keys = GROUPS[chapter][group]
    name = f"{_NAME_PREFIXES[chapter]}-{group}-{baseline_method}"
    baseline_description = _BASELINE_DESCRIPTIONS[baseline_method]
    statement = f"MuFiNNs beats {baseline_description} {_GROUP_DESCRIPTIONS[group]}"
    sides = PooledRuns(keys, baseline_method), PooledRuns(keys, "mufinn")
    ladder = [
        create_claim(name, statement, *sides, settings) for settings in get_budget_ladder(keys)
    ]
    # Under noise, the paper compares itself only with data-driven methods.
    is_own_question = chapter == "public_data" or (group, baseline_method) == ("noise", "trend")
    claim = replace(
        ladder[-1], is_headline=chapter != "public_data", is_own_question=is_own_question
    )
    if len(ladder) > 1:
        return replace(claim, previous_budget=ladder[-2])
    return claim


def _build_trend_claims() -> list[Claim]:
    """Section 3.1's case for the hierarchy, and our questions on the trend's form."""
    single_keys = tuple(holdouts.SINGLE_REGRESSION)
    methane_keys = _get_original_keys(single_keys)
    per_case_keys = tuple(holdouts.PER_CASE)
    paper_claims: list[Claim] = [
        create_claim(
            "flame-hierarchy-network",
            "On methane, hierarchical MuFiNNs beats one network over all conditions",
            PooledRuns(methane_keys, "network"),
            PooledRuns(methane_keys, "mufinn"),
        ),
        create_claim(
            "flame-hierarchy-regression",
            "On methane, the hierarchical trend beats one regression on the same terms",
            PooledRuns(single_keys, "trend"),
            PooledRuns(methane_keys, "trend"),
        ),
    ]
    own_questions = [
        create_claim(
            "flame-hierarchy-mufinn",
            "On methane, MuFiNNs is better on the hierarchical trend than on one regression",
            PooledRuns(single_keys, "mufinn"),
            PooledRuns(methane_keys, "mufinn"),
        ),
        create_claim(
            "flame-per-case-trend",
            "On a trend in log u′ for each case, MuFiNNs beats that trend at a new intensity",
            PooledRuns(per_case_keys, "trend"),
            PooledRuns(per_case_keys, "mufinn"),
        ),
    ]
    return paper_claims + [replace(claim, is_own_question=True) for claim in own_questions]


def build_claims(chapter: str) -> list[Claim]:
    """All the claims of one of the chapters in `GROUPS`."""
    claims = []
    for group in GROUPS[chapter]:
        for baseline_method in _BASELINE_DESCRIPTIONS:
            claims.append(_create_component_claim(chapter, group, baseline_method))
    if chapter == "flame_geometry":
        claims += _build_trend_claims()
    return claims + _UNTESTABLE_CLAIMS.get(chapter, [])
