"""The kinds of experiment on the flow. `experiments` arranges them into the paper's tables."""

import math
import time
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Literal

import numpy as np

from mfop.data.arrays import Array
from mfop.data.fields import Fields
from mfop.data.frame import Frame
from mfop.data.names import validate_choice
from mfop.data.scores import draw_stratified_sample, field_errors
from mfop.flow.datasets import Dataset
from mfop.flow.solver import SNAPSHOTS
from mfop.models import guidance
from mfop.models.baselines import Baseline, Rule
from mfop.models.predictor import FieldPredictor
from mfop.models.surrogate import Surrogate
from mfop.models.transfer import Transfer, transferred
from mfop.nets.layers import count_parameters
from mfop.nets.operators import Architecture
from mfop.study import Outcome, run
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.loop import Budget
from mfop.training.recipes import Recipe
from mfop.training.subsampling import Subsampling

GUIDES = {"time-derivative": guidance.time_derivative, "residual": guidance.residual}
TEST_FRACTION = 0.01
_MIN_SAMPLE_SITES = 16  # per snapshot
_SERIES_STRIDE = 5  # snapshots per value of the series "mse_over_time"
_SECOND_PHASE_SEED_OFFSET = 1000  # so that the two phases draw different batches
_FIELDS_PER_BLOCK = 10  # that fit in memory at full resolution


@dataclass(frozen=True)
class Flow:
    """One of the paper's two problems: its high `resolution`, and the case count of each split."""

    type_tag = "Flow"
    span: tuple[int, int] = (1, 3)
    resolution: int = 128
    high_cases: int = 100
    low_cases: int = 300
    validation_cases: int = 20
    test_cases: int = 50
    snapshots: int = SNAPSHOTS

    def get_training_set(self, resolution: int | None = None) -> Dataset:
        """The training set at `resolution`, which defaults to the high fidelity's."""
        resolution = resolution or self.resolution
        case_count = self.high_cases if resolution == self.resolution else self.low_cases
        return Dataset(resolution, case_count, "train", self.span, self.snapshots)

    def get_held_out_set(self, split: Literal["validation", "test"]) -> Dataset:
        case_count = self.test_cases if split == "test" else self.validation_cases
        return Dataset(self.resolution, case_count, split, self.span, self.snapshots)

    def evaluate_model(
        self, model: FieldPredictor, training_set: Dataset, case_count: int
    ) -> Outcome:
        """Errors on fixed samples of the test, validation and first `case_count` training cases."""
        test_sample = load_sample(self.get_held_out_set("test"), TEST_FRACTION)
        predicted = _predict_sample(model, test_sample)
        scores = field_errors(predicted, test_sample)

        validation_sample = load_sample(self.get_held_out_set("validation"), TEST_FRACTION / 4)
        training_sample = load_sample(training_set, TEST_FRACTION / 10)[:case_count]
        scores["validation_mse"] = _compute_mse(model, validation_sample)
        scores["training_mse"] = _compute_mse(model, training_sample)

        squared_errors = np.square(predicted - test_sample.values, dtype=float)
        mse_by_snapshot = squared_errors.reshape(len(test_sample), self.snapshots, -1).mean((0, 2))
        return Outcome(scores, series={"mse_over_time": mse_by_snapshot[::_SERIES_STRIDE].tolist()})


@lru_cache(maxsize=16)
def load_sample(dataset: Dataset, fraction: float) -> Fields:
    """A fixed `fraction` of each case's points, with equally many from each snapshot."""
    min_fraction = _MIN_SAMPLE_SITES / dataset.resolution**2
    return draw_stratified_sample(dataset.load(), max(fraction, min_fraction))


def _predict_sample(model: FieldPredictor, sample: Fields) -> Array:
    """Every case is scored, however far it lies from a small training set."""
    return model.predict(sample.inputs, points=sample.points, allow_extrapolation=True)


def _compute_mse(model: FieldPredictor, sample: Fields) -> float:
    return field_errors(_predict_sample(model, sample), sample)["mse"]


@dataclass(frozen=True)
class SingleFidelity:
    """One network, trained on the first `cases` at one `resolution`."""

    type_tag = "SingleFidelity"
    flow: Flow
    resolution: int
    cases: int
    architecture: Architecture
    recipe: Recipe
    steps: int
    subsampling: Subsampling | None = None

    def run(self, seed: int, callbacks: Callbacks = NO_CALLBACKS) -> Outcome:
        dataset = self.flow.get_training_set(self.resolution)
        fields = dataset.load()[: self.cases]
        frame = Frame.of([fields], scaled=self.recipe.scaled)
        model = Surrogate.untrained(self.architecture, frame, seed)
        model.fit(
            fields,
            self.recipe,
            Budget(steps=self.steps),
            seed=seed,
            subsampling=self.subsampling,
            callbacks=callbacks,
        )
        evaluation = self.flow.evaluate_model(model, dataset, self.cases)
        scores = {**evaluation.scores, "parameters": count_parameters(model.network)}
        return Outcome(scores, model.histories, model, evaluation.series)


@dataclass(frozen=True)
class TwoPhase:
    """The network of `low`, trained once per seed, transferred to `cases` high-fidelity cases."""

    type_tag = "TwoPhase"
    low: SingleFidelity
    cases: int
    method: Transfer
    recipe: Recipe
    steps: int
    subsampling: Subsampling
    guide: str | None = None

    def __post_init__(self) -> None:
        if self.guide is not None:
            validate_choice("guide", self.guide, GUIDES)

    @property
    def flow(self) -> Flow:
        return self.low.flow

    def run(self, seed: int, callbacks: Callbacks = NO_CALLBACKS) -> Outcome:
        pretrained = run(self.low, seed, on_progress=callbacks.on_progress)
        dataset = self.flow.get_training_set()
        fields = dataset.load()[: self.cases]
        start_time = time.perf_counter()
        guide = None
        if self.guide is not None and not pretrained.record.diverged:
            guide = guidance.guide(pretrained.model, fields, GUIDES[self.guide])
        guide_seconds = time.perf_counter() - start_time
        model = transferred(pretrained.model, self.method, seed)
        model.fit(
            fields,
            self.recipe,
            Budget(steps=self.steps),
            seed=seed + _SECOND_PHASE_SEED_OFFSET,
            subsampling=self.subsampling,
            guide=guide,
            callbacks=callbacks,
        )
        evaluation = self.flow.evaluate_model(model, dataset, self.cases)
        scores = {
            **evaluation.scores,
            "parameters": count_parameters(model.network),
            "guide_seconds": guide_seconds,
        }
        return Outcome(
            scores, model.histories, model, evaluation.series, continues=pretrained.record
        )


@dataclass(frozen=True)
class BaselineExperiment:
    """A baseline on `cases` high-fidelity cases, and on all those at the resolution `low`."""

    type_tag = "NoNetwork"
    flow: Flow
    rule: Rule
    cases: int
    low: int | None = None

    def run(self, seed: int) -> Outcome:
        dataset = self.flow.get_training_set()
        low_fields = None
        if self.low is not None:
            low_fields = self.flow.get_training_set(self.low).load()
        model = Baseline(dataset.load()[: self.cases], low_fields, rule=self.rule)
        return self.flow.evaluate_model(model, dataset, self.cases)


@dataclass(frozen=True)
class FullGrid:
    """A trained network's test error at every point, to compare with that on the 1% sample."""

    type_tag = "FullGrid"
    trained: SingleFidelity | TwoPhase

    def run(self, seed: int) -> Outcome:
        trained = run(self.trained, seed)
        test = self.trained.flow.get_held_out_set("test").load()
        input_blocks = np.array_split(test.inputs, math.ceil(len(test) / _FIELDS_PER_BLOCK))
        field_blocks = (trained.model.predict(inputs, axes=test.axes) for inputs in input_blocks)
        scores = field_errors(chain.from_iterable(field_blocks), test)
        return Outcome(scores | {"sampled_mse": trained.scores["mse"]})
