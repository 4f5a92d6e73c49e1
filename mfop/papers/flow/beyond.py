"""Experiments on `fit_operator`'s default method, which no paper has."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mfop.data.fields import Fields
from mfop.data.scores import field_errors
from mfop.models.baselines import Baseline
from mfop.models.blend.fit import Design, fit_blend
from mfop.models.blend.model import Blend
from mfop.models.operator import fit_operator
from mfop.papers.flow.problems import PROBLEMS
from mfop.papers.flow.setups import DEFAULT_SEED_COUNT, Setup
from mfop.papers.flow.trials import TEST_FRACTION, BaselineExperiment, Flow, load_sample
from mfop.study import Outcome, select_by_profile
from mfop.study.rows import Row, create_grid_row
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.loop import Budget
from mfop.training.optimisers import Adam

_BAND_STDS = 1.96  # the half-width of a 95% band
_FIT_HEADING = "fit_operator"
_BASELINE_HEADING = "Two-level interpolation"


def _score_uncertainty(model: Blend, test: Fields) -> dict[str, float]:
    """The coverage and mean half-width of the 95% band on `test`, and `model.validation`."""
    assert model.validation
    mean, std = model.predict(test.inputs, axes=test.axes, points=test.points, return_std=True)
    return {
        "coverage": float(np.mean(np.abs(mean - test.values) <= _BAND_STDS * std)),
        "band": float(_BAND_STDS * std.mean()),
        "held_out_mse": model.validation["mse"],
        "held_out_interpolation_mse": model.validation["interpolation_mse"],
    }


@dataclass(frozen=True)
class BlendExperiment:
    """`fit_operator` on `cases` fine cases and all at half the resolution, scored everywhere."""

    type_tag = "Blended"
    flow: Flow
    cases: int
    steps: int

    def run(self, seed: int, callbacks: Callbacks = NO_CALLBACKS) -> Outcome:
        test_set = self.flow.get_held_out_set("test")
        high = self.flow.get_training_set().load()
        low = self.flow.get_training_set(self.flow.resolution // 2).load()
        start_time = time.perf_counter()
        model = fit_operator(
            high[: self.cases], low=low, steps=self.steps, seed=seed, callbacks=callbacks
        )
        fit_seconds = time.perf_counter() - start_time
        predicted = (model.predict(inputs, axes=high.axes)[0] for inputs in test_set.parameters())
        scores = field_errors(predicted, test_set.load())
        scores |= _score_uncertainty(model, load_sample(test_set, TEST_FRACTION))
        scores["fit_seconds"] = fit_seconds
        return Outcome(scores, model.histories, model)


@dataclass(frozen=True)
class AblationExperiment:
    """The same method with components disabled, scored on the 1% sample."""

    type_tag = "Ablated"
    flow: Flow
    design: Design
    steps: int

    def run(self, seed: int, callbacks: Callbacks = NO_CALLBACKS) -> Outcome:
        flow = self.flow
        test = load_sample(flow.get_held_out_set("test"), TEST_FRACTION)
        fidelities = [
            flow.get_training_set(flow.resolution // 2).load(),
            flow.get_training_set().load(),
        ]
        model = fit_blend(
            fidelities, Budget(steps=self.steps), seed, design=self.design, callbacks=callbacks
        )
        predicted = model.predict(test.inputs, points=test.points)
        return Outcome(field_errors(predicted, test), model.histories)


@dataclass(frozen=True)
class ProblemExperiment:
    """`fit_operator` on the fraction `share` of a problem's cases.

    If `steps` is None, the model is two-level interpolation instead.
    """

    type_tag = "OtherProblem"
    problem: str
    share: float
    steps: int | None

    def run(self, seed: int, callbacks: Callbacks = NO_CALLBACKS) -> Outcome:
        low, high, test = PROBLEMS[self.problem].simulate_splits(self.share)
        if self.steps is None:
            predicted = Baseline(high, low).predict(test.inputs, axes=test.axes)
            return Outcome(field_errors(predicted, test))
        model = fit_operator(high, low=low, steps=self.steps, seed=seed, callbacks=callbacks)
        scores = field_errors(model.predict(test.inputs, axes=test.axes), test)
        return Outcome(scores | _score_uncertainty(model, test), model.histories, model)


def build_comparison_rows(profile: str) -> Iterator[Row]:
    """`fit_operator` beside two-level interpolation. At `reference`, it has its default steps."""
    steps = select_by_profile(profile, smoke=30, laptop=2000, reference=20_000, paper=20_000)
    flow = Setup.from_profile(profile).flow
    harder_flow = Setup.from_profile(profile, harder=True).flow
    scarce_case_count = max(4, flow.high_cases // 5)
    full_fit = BlendExperiment(flow, flow.high_cases, steps)
    scarce_fit = BlendExperiment(flow, scarce_case_count, steps)
    harder_fit = BlendExperiment(harder_flow, harder_flow.high_cases, steps)
    for key, heading, fit, seed_count in (
        ("flow", "Flow", full_fit, DEFAULT_SEED_COUNT),
        ("scarce", "Flow, 20 fine cases", scarce_fit, 1),
        ("harder", "Harder flow", harder_fit, 1),
    ):
        baseline = BaselineExperiment(
            fit.flow, "interpolation", fit.cases, low=fit.flow.resolution // 2
        )
        yield create_grid_row(heading, _FIT_HEADING, fit, seeds=seed_count, key=f"{key}/fit")
        yield create_grid_row(heading, _BASELINE_HEADING, baseline, seeds=1, key=f"{key}/two-level")
    long_fit = replace(full_fit, steps=3 * steps)
    long_heading = f"{_FIT_HEADING}, three times the steps"
    yield create_grid_row("Flow", long_heading, long_fit, seeds=1, key="flow/long-fit")


def build_ablation_rows(profile: str) -> Iterator[Row]:
    """Four rows that each add a component, and two that each remove one from the full method."""
    steps = select_by_profile(profile, smoke=10, laptop=500, reference=3000, paper=3000)
    flow = Setup.from_profile(profile).flow
    modulated = Design(kriging=False, patches=False, moving_waves=False)
    adam = Adam(1e-2, Design().optimiser.schedule, (0.9, 0.95))
    for key, label, design in (
        ("modulated", "Modulated network, both fidelities at once", modulated),
        ("moving-waves", "+ moving waves", Design(kriging=False, patches=False)),
        ("patches", "+ patches", Design(kriging=False)),
        ("full", "+ kriging: fit_operator", Design()),
        ("adam", "fit_operator with Adam for SOAP", Design(optimiser=adam)),
        ("kriging-only", "Kriging alone", Design(network=False)),
    ):
        seed_count = DEFAULT_SEED_COUNT if design.network else 1
        yield Row(label, AblationExperiment(flow, design, steps), seeds=seed_count, key=key)


def build_problem_rows(profile: str) -> Iterator[Row]:
    """`fit_operator` beside two-level interpolation on each of `PROBLEMS`."""
    steps = select_by_profile(profile, smoke=20, laptop=500, reference=3000, paper=3000)
    case_fraction = select_by_profile(profile, smoke=0.2, laptop=1.0, reference=1.0, paper=1.0)
    for name in PROBLEMS:
        fit = ProblemExperiment(name, case_fraction, steps)
        baseline = replace(fit, steps=None)
        yield create_grid_row(name, _FIT_HEADING, fit, key=f"{name}/fit")
        yield create_grid_row(name, _BASELINE_HEADING, baseline, seeds=1, key=f"{name}/two-level")
