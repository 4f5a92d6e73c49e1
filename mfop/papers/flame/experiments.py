"""The flame paper's hold-outs as experiments, with MuFiNNs and each baseline."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import gmean

from mfop.data.arrays import Array
from mfop.data.names import validate_choice
from mfop.models.table.fit import fit_table
from mfop.models.table.mufinn import fit_mufinn
from mfop.papers.flame.cokriging import predict_cokriging
from mfop.papers.flame.holdouts import (
    GEOMETRY,
    HEAVY_NOISE,
    MODERATE_NOISE,
    NOISE_VALIDATION,
    PLOTTED_KEYS,
    PUBLIC,
    SYNTHETIC,
    TRAINING,
    TREND_VARIANTS,
    VELOCITY,
    Fold,
    load_folds,
)
from mfop.study import Outcome, Row, recorded, run, select_by_profile
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.loop import Budget, History

# Display text by method key.
METHOD_LABELS = {
    "mean": "Training mean",
    "trend": "Trend alone",
    "network": "Network alone",
    "mufinn": "MuFiNNs",
    "mfk": "SMT MFK",
    "default": "fit_table",
}
Z_SCORE_90 = 1.645  # the half-width of a 90% interval, in standard deviations
NETWORK_METHODS = ("network", "mufinn")
LONG_BUDGET_FACTOR = 4
# The groups of hold-outs that are also recorded at the longer budget. The claims on the others are
# inconclusive at the shorter one, so a second budget could not decide them.
_TWO_BUDGET_GROUPS = ("intensity", "pressure", "mixed", "extrapolation")
_TWO_BUDGET_KEYS = frozenset(
    key for key, holdout in (GEOMETRY | VELOCITY).items() if holdout.group in _TWO_BUDGET_GROUPS
)
# The multiples of the weight decays that are tried under heavy noise, and each network's best on
# the records of NOISE_VALIDATION.
DECAY_FACTORS = (1.0, 10.0, 100.0, 1000.0, 10_000.0, 100_000.0)
TUNED_DECAY_FACTORS = {"network": 10_000.0, "mufinn": 100_000.0}
_VALIDATION_SEED_COUNT = 2


@dataclass(frozen=True)
class Prediction:
    """`mean` and `std` are (rows, outputs). `std` is NaN for a method without error bars."""

    mean: Array
    std: Array
    histories: Sequence[History] = ()


@dataclass(frozen=True)
class HoldOutResult:
    """A run's scores, and its prediction at every row of each fold."""

    scores: dict[str, float]
    folds: list[Fold]
    predictions: list[Prediction]


@dataclass(frozen=True)
class HoldOutExperiment:
    """`method` on the hold-out with the key `name`. The seed draws the noise and initial weights.

    `steps` is the networks' budget, and `decay_factor` multiplies their weight decays. `folder` is
    the public data's directory; the default is MFOP_DATA.
    """

    type_tag = "HoldOut"
    name: str
    method: str
    steps: int = 700
    folder: str = ""
    decay_factor: float = 1.0

    def run(self, seed: int, callbacks: Callbacks = NO_CALLBACKS) -> Outcome:
        fold_list = load_folds(self.name, seed, self.folder)
        if self.method == "trend" and not fold_list[0].has_trend:
            # A given low-fidelity table is the same in every fold, so it is fitted once.
            predictions = [self.predict(fold_list[0], seed, callbacks)] * len(fold_list)
        else:
            predictions = [self.predict(fold, seed, callbacks) for fold in fold_list]

        pairs = list(zip(fold_list, predictions, strict=True))
        truth = np.vstack([fold.y[fold.is_scored] for fold in fold_list])
        mean = np.vstack([prediction.mean[fold.is_scored] for fold, prediction in pairs])
        std = np.vstack([prediction.std[fold.is_scored] for fold, prediction in pairs])
        scores = self._compute_scores(truth, mean, std)
        series = self._collect_series(mean / truth - 1, predictions)
        return Outcome(scores, predictions[0].histories, series=series)

    def predict(self, fold: Fold, seed: int, callbacks: Callbacks = NO_CALLBACKS) -> Prediction:
        """Fit the method to the training rows of `fold`, and predict all of its rows."""
        validate_choice("method", self.method, METHOD_LABELS)
        if self.method in NETWORK_METHODS:
            return self._predict_network(fold, seed, callbacks)

        high = fold.training_samples
        if self.method == "mean":  # geometric, because the errors are relative
            mean = np.broadcast_to(gmean(high.y, axis=0), fold.y.shape)
            return Prediction(mean, np.full_like(fold.y, np.nan))

        low = fold.compute_low_fidelity()
        if self.method == "trend":
            mean = low.y
            if not fold.has_trend:
                mean = fit_table(low, seed=seed).predict(fold.x)
            return Prediction(mean, np.full_like(fold.y, np.nan))
        if self.method == "mfk":
            mean, std = predict_cokriging(high, low, fold.x, noisy=fold.has_trend, seed=seed)
        else:
            mean, std = fit_table(high, low, seed=seed).predict(fold.x, return_std=True)
        return Prediction(mean, std)

    def _predict_network(self, fold: Fold, seed: int, callbacks: Callbacks) -> Prediction:
        # The paper gives no scaling. Logarithms were best for both networks on the tuning half.
        high = fold.training_samples
        log_high = (np.log(high.x), np.log(high.y))
        log_low = None
        if self.method == "mufinn":
            low = fold.compute_low_fidelity(dense=True)
            is_positive = (low.y > 0).all(axis=1)
            log_low = (np.log(low.x[is_positive]), np.log(low.y[is_positive]))
        model = fit_mufinn(
            log_high,
            log_low,
            Budget(self.steps),
            seed,
            decay_factor=self.decay_factor,
            callbacks=callbacks,
        )
        mean = np.exp(model.predict(np.log(fold.x)))
        return Prediction(mean, np.full_like(fold.y, np.nan), model.histories)

    def _compute_scores(self, truth: Array, mean: Array, std: Array) -> dict[str, float]:
        """Mean relative errors, and the coverage of the 90% intervals if the method has them."""
        relative_errors = np.abs(mean / truth - 1)
        scores = {"error": relative_errors.mean()}
        if truth.shape[1] == 2:
            scores["first"] = relative_errors[:, 0].mean()
            scores["second"] = relative_errors[:, 1].mean()
        if self.name in SYNTHETIC and SYNTHETIC[self.name].datasets[0].has_area:
            wrinkling_errors = np.abs(compute_wrinkling(mean) / compute_wrinkling(truth) - 1)
            scores["wrinkling"] = wrinkling_errors.mean()
        if np.isfinite(std).all():
            scores["coverage"] = np.mean(np.abs(mean - truth) <= Z_SCORE_90 * std)
        return scores

    def _collect_series(
        self, signed_errors: Array, predictions: list[Prediction]
    ) -> dict[str, list[float]]:
        if self.name in PUBLIC:  # relative errors only: a record holds no row of the public data
            return {"errors": signed_errors.ravel().tolist()}
        return {}


@dataclass(frozen=True)
class PlottedHoldOutExperiment(HoldOutExperiment):
    """The same run, with a record that also has the predictions for a chapter's figures."""

    type_tag = "PlottedHoldOut"

    def _collect_series(
        self, signed_errors: Array, predictions: list[Prediction]
    ) -> dict[str, list[float]]:
        return {
            "mean": np.ravel([prediction.mean for prediction in predictions]).tolist(),
            "std": np.ravel([prediction.std for prediction in predictions]).tolist(),
        }


def compute_wrinkling(geometry: Array) -> Array:
    """The ratio A / (4 pi r^2) from (..., [area, radius])."""
    area = geometry[..., 0]
    radius = geometry[..., 1]
    return area / (4 * np.pi * radius**2)


@dataclass(frozen=True)
class NetworkSettings:
    """A multiple of the profile's step count, and whether to use `TUNED_DECAY_FACTORS`."""

    budget_factor: int = 1
    is_tuned: bool = False


DEFAULT_SETTINGS = NetworkSettings()


def get_budget_ladder(keys: Collection[str]) -> list[NetworkSettings]:
    """The settings at which a claim on the hold-outs `keys` is judged, by increasing budget."""
    is_tuned = set(keys) <= set(HEAVY_NOISE)
    if is_tuned or set(keys) <= _TWO_BUDGET_KEYS:
        return [NetworkSettings(1, is_tuned), NetworkSettings(LONG_BUDGET_FACTOR, is_tuned)]
    return [DEFAULT_SETTINGS]


def create_experiment(
    key: str, method: str, profile: str = "reference", settings: NetworkSettings = DEFAULT_SETTINGS
) -> HoldOutExperiment:
    step_count = select_by_profile(profile, smoke=20, laptop=700, reference=700, paper=10_000)
    if method not in NETWORK_METHODS:
        return HoldOutExperiment(key, method, steps=0)
    experiment = HoldOutExperiment(key, method, settings.budget_factor * step_count)
    if settings.is_tuned:
        return replace(experiment, decay_factor=TUNED_DECAY_FACTORS[method])
    return experiment


def run_holdout(
    key: str, method: str, profile: str, seed: int, data_directory: str = ""
) -> HoldOutResult:
    """Run `method` on the hold-out `key`, unless the committed records or the cache have it."""
    step_count = create_experiment(key, method, profile).steps
    experiment = PlottedHoldOutExperiment(key, method, step_count, data_directory)
    records_by_seed = {record.seed: record for record in recorded(experiment)}
    record = records_by_seed.get(seed) or run(experiment, seed).record
    fold_list = load_folds(key, seed, data_directory)
    shape = (len(fold_list), *fold_list[0].y.shape)
    means = np.reshape(record.series["mean"], shape)
    stds = np.reshape(record.series["std"], shape)
    predictions = [Prediction(mean, std) for mean, std in zip(means, stds, strict=True)]
    return HoldOutResult(record.scores, fold_list, predictions)


def build_tables(profile: str) -> dict[str, list[Row]]:
    """The rows of each chapter, its figures and one search. "mfk" needs the `peers` extra."""
    geometry_rows = _build_rows(TRAINING | GEOMETRY, METHOD_LABELS, profile)
    geometry_rows += _build_rows(TREND_VARIANTS, ("trend", "mufinn"), profile)
    geometry_rows += _build_ladder_rows(GEOMETRY, profile)
    velocity_rows = _build_rows(VELOCITY | MODERATE_NOISE | HEAVY_NOISE, METHOD_LABELS, profile)
    velocity_rows += _build_ladder_rows(VELOCITY | HEAVY_NOISE, profile)
    return {
        "flame_geometry": geometry_rows,
        "burning_velocity": velocity_rows,
        "figures": _build_figure_rows(profile),
        "weight_decay": _build_validation_rows(profile),
        "public_data": _build_rows(PUBLIC, METHOD_LABELS, profile),
    }


def _build_rows(
    keys: Iterable[str],
    methods: Collection[str],
    profile: str,
    settings: NetworkSettings = DEFAULT_SETTINGS,
) -> list[Row]:
    seed_count = select_by_profile(profile, smoke=1, laptop=1, reference=5, paper=5)
    rows = []
    for key in keys:
        for method in methods:
            experiment = create_experiment(key, method, profile, settings)
            label = f"{key}: {METHOD_LABELS[method]}"
            row_key = f"{key}/{method}"
            if settings.is_tuned:
                label += ", tuned"
                row_key += "/tuned"
            if settings.budget_factor != 1:
                label += f", {settings.budget_factor}× the steps"
                row_key += f"/{settings.budget_factor}x"
            rows.append(Row(label, experiment, seeds=seed_count, key=row_key))
    return rows


def _build_ladder_rows(keys: Collection[str], profile: str) -> list[Row]:
    rows = []
    for key in keys:
        for settings in get_budget_ladder([key]):
            if settings != DEFAULT_SETTINGS:
                rows += _build_rows([key], NETWORK_METHODS, profile, settings)
    return rows


def _build_figure_rows(profile: str) -> list[Row]:
    rows = []
    for key in PLOTTED_KEYS:
        step_count = create_experiment(key, "mufinn", profile).steps
        rows.append(Row(key, PlottedHoldOutExperiment(key, "mufinn", step_count), seeds=1))
    return rows


def _build_validation_rows(profile: str) -> list[Row]:
    rows = []
    for row in _build_rows(NOISE_VALIDATION, NETWORK_METHODS, profile):
        assert isinstance(row.experiment, HoldOutExperiment)
        for factor in DECAY_FACTORS:
            experiment = replace(row.experiment, decay_factor=factor)
            label = f"{row.label}, {factor:g}× the weight decay"
            seed_count = min(row.seeds, _VALIDATION_SEED_COUNT)
            rows.append(Row(label, experiment, seeds=seed_count, key=f"{row.key}/{factor:g}"))
    return rows


def load_validation_errors(method: str) -> list[float]:
    """For each of `DECAY_FACTORS`, the geometric mean of the errors on `NOISE_VALIDATION`."""
    mean_errors = []
    for factor in DECAY_FACTORS:
        errors = []
        for key in NOISE_VALIDATION:
            experiment = replace(create_experiment(key, method), decay_factor=factor)
            errors += [record.scores["error"] for record in recorded(experiment)]
        mean_errors.append(float(gmean(errors)))
    return mean_errors


def load_scores(
    keys: Iterable[str],
    method: str,
    score_name: str = "error",
    *,
    settings: NetworkSettings = DEFAULT_SETTINGS,
) -> Array:
    """The recorded scores as (hold-outs, seeds), for as many seeds as every hold-out has."""
    scores = []
    for key in keys:
        records = recorded(create_experiment(key, method, settings=settings))
        scores.append([record.scores[score_name] for record in records])
    seed_count = min(map(len, scores))
    return np.array([holdout_scores[:seed_count] for holdout_scores in scores])
