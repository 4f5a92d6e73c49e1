"""The hold-outs of the paper's Figs. 3 to 6 on the synthetic campaign, and of the public data.

Run records store a hold-out's key, so keys are fixed. Code looks a key up, and never parses it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from mfop.data.arrays import Array
from mfop.data.names import validate_choice
from mfop.flame import trends
from mfop.papers.flame import campaign, public, trend_variants
from mfop.papers.flame.campaign import Measurements
from mfop.papers.flame.public import Samples
from mfop.study.experiment import UnavailableError

TrendFitter = Callable[[Array, Array], trends.Trend]
HYDROGEN_CASES = ("V", "VI")  # in the order of their folds
_FIRST_NOISE_STREAM = 100  # above the mixture indices, which seed the campaign's own noise


@dataclass(frozen=True)
class Fold:
    """Rows (x, y), and a mask of those that are held out.

    `low_fidelity_source` is a table (x, y), or a function that fits a trend to the training rows.
    `repeats` has the measurements of which `y` is the mean, if they are known.
    """

    x: Array
    y: Array
    is_held_out: Array
    low_fidelity_source: TrendFitter | tuple[Array, Array]
    repeats: Array | None = None

    @property
    def training_samples(self) -> Samples:
        """The high-fidelity rows that a method may use."""
        return Samples(self.x[~self.is_held_out], self.y[~self.is_held_out])

    @property
    def is_scored(self) -> Array:
        """A mask of the held-out rows, or of all rows if none is held out."""
        if self.is_held_out.any():
            return self.is_held_out
        return np.ones_like(self.is_held_out)

    @property
    def has_trend(self) -> bool:
        """Whether the low fidelity is a fitted trend. Those data sets are the noisy ones."""
        return callable(self.low_fidelity_source)

    def compute_low_fidelity(self, *, dense: bool = False) -> Samples:
        """The given table, or the trend at every input and, if `dense`, at the midpoints too."""
        if isinstance(self.low_fidelity_source, tuple):
            return Samples(*self.low_fidelity_source)
        trend = self.low_fidelity_source(*self.training_samples)
        x = self.x
        if dense:
            x = np.vstack([x, _compute_midpoints(x)])
        return Samples(x, trend(x))


def _compute_midpoints(x: Array) -> Array:
    """The midpoints of consecutive rows of a curve, and of curves that differ only in input 1.

    A curve is a run of rows that differ only in input 0. All curves have the same length.
    """
    _, curve_indices = np.unique(x[:, 1:], axis=0, return_inverse=True)
    is_same_curve = curve_indices[1:] == curve_indices[:-1]
    row_midpoints = (x[1:] + x[:-1]) / 2

    curve_length = np.count_nonzero(curve_indices == 0)
    earlier_rows = x[:-curve_length]
    later_rows = x[curve_length:]
    is_same_mixture = (later_rows[:, 2:] == earlier_rows[:, 2:]).all(axis=1)
    curve_midpoints = (later_rows + earlier_rows) / 2
    return np.vstack([row_midpoints[is_same_curve], curve_midpoints[is_same_mixture]])


@dataclass(frozen=True)
class SyntheticDataset:
    """`measure(seed)` generates it. With `has_area`, its outputs are [area, radius]."""

    measure: Callable[[int | None], Measurements]
    fit_trend: TrendFitter
    has_area: bool = False


@dataclass(frozen=True)
class SyntheticHoldOut:
    """The rows with one of `levels` in input `column`. Claims pool each `group`.

    Each of `datasets` is a fold, with models of its own. `added_noise` is the relative standard
    deviation of further noise on the training rows, at the smallest value of input 0. With
    `is_validation`, the rows of `levels` are dropped, and the highest remaining level is held out.
    """

    datasets: tuple[SyntheticDataset, ...]
    group: str
    levels: tuple[float, ...]
    column: int = 1  # u', or the pressure of the quiescent flames
    added_noise: float = 0.0
    noise_stream: int = 0  # hold-outs with different values draw independent noise
    is_validation: bool = False


def _measure_methane(seed: int | None) -> Measurements:
    return campaign.measure_geometry(("I", "II", "III", "IV"), seed)


def _measure_hydrogen(case: str, seed: int | None) -> Measurements:
    """Inputs [t, u'], as the paper trains each hydrogen case on u' alone."""
    inputs, repeats = campaign.measure_geometry((case,), seed)
    return Measurements(inputs[:, :2], repeats)


def _measure_quiescent(seed: int | None) -> Measurements:
    """The radius alone, at inputs [t, P]."""
    inputs, repeats = campaign.measure_geometry((campaign.QUIESCENT_CASE,), seed)
    return Measurements(inputs[:, [0, 4]], repeats[..., 1:])


def format_velocity_key(case: str, group: str) -> str:
    """The key of the burning-velocity hold-out for `case` and one of `VELOCITY_LEVELS`."""
    return f"{case} {group}"


def _build_velocity_holdouts() -> dict[str, SyntheticHoldOut]:
    holdouts = {}
    for case in campaign.TRACED_CASES:
        measure = partial(campaign.measure_velocities, case)
        datasets = (SyntheticDataset(measure, trends.linear_in_radius),)
        for group, levels in VELOCITY_LEVELS.items():
            holdouts[format_velocity_key(case, group)] = SyntheticHoldOut(datasets, group, levels)
    return holdouts


def format_noise_key(case: str, added_noise: float) -> str:
    """The key of Fig. 6c's hold-out for `case`, with `added_noise` from `NOISE_LEVELS`."""
    key = format_velocity_key(case, "extrapolation")
    if added_noise == 0:
        return key
    return f"{key}, {added_noise:.0%} noise"


def _build_noise_holdouts(added_noise: float) -> dict[str, SyntheticHoldOut]:
    holdouts = {}
    for noise_stream, case in enumerate(campaign.TRACED_CASES, _FIRST_NOISE_STREAM):
        original = VELOCITY[format_noise_key(case, 0)]
        holdouts[format_noise_key(case, added_noise)] = replace(
            original, group="noise", added_noise=added_noise, noise_stream=noise_stream
        )
    return holdouts


def _build_trend_variants(
    keys: Iterable[str], suffix: str, fit_trend: TrendFitter
) -> dict[str, SyntheticHoldOut]:
    """The geometry hold-outs `keys` with another trend."""
    holdouts = {}
    for key in keys:
        original = GEOMETRY[key]
        datasets = tuple(replace(dataset, fit_trend=fit_trend) for dataset in original.datasets)
        holdouts[f"{key}, {suffix}"] = replace(original, datasets=datasets)
    return holdouts


def _load_indents(root: Path, filename: str) -> Samples:
    return public.read_simulated_indents(root / "indentation" / filename)


def _load_simulated_indent_folds(root: Path) -> list[Fold]:
    """Leave out each three-dimensional simulation in turn."""
    x, y = _load_indents(root, "Berkovich.csv")
    low_fidelity = _load_indents(root, "FEM_70deg.csv")
    return [Fold(x, y, is_held_out, low_fidelity) for is_held_out in np.eye(len(x), dtype=bool)]


def _load_alloy_folds(root: Path) -> list[Fold]:
    """Train on the three-dimensional simulations, and hold out the measurements."""
    simulations = _load_indents(root, "Berkovich.csv")
    tables = [simulations]
    for filename in ("Al6061.csv", "Al7075.csv"):
        tables.append(public.read_measured_indents(root / "indentation" / filename))
    x = np.vstack([table.x for table in tables])
    y = np.vstack([table.y for table in tables])
    is_measured = np.arange(len(x)) >= len(simulations.x)
    return [Fold(x, y, is_measured, _load_indents(root, "FEM_70deg.csv"))]


def _load_hydrogen_folds(root: Path, *, column: int) -> list[Fold]:
    """Hold out each level of input `column` in turn."""
    x, y = public.read_hydrogen_simulations(root / "turbulent_burning_velocity" / "Lu_2020.json")
    levels = np.unique(x[:, column])
    return [Fold(x, y, x[:, column] == level, trends.linear_in_time) for level in levels]


_METHANE = (SyntheticDataset(_measure_methane, trends.log_quadratic, has_area=True),)
_HYDROGEN = tuple(
    SyntheticDataset(partial(_measure_hydrogen, case), trends.log_quadratic, has_area=True)
    for case in HYDROGEN_CASES
)
_QUIESCENT = (SyntheticDataset(_measure_quiescent, trends.linear_in_time),)

TRAINING = {"methane training": SyntheticHoldOut(_METHANE, "training", ())}
GEOMETRY = {
    "methane interpolation": SyntheticHoldOut(_METHANE, "intensity", (0.5, 1.0)),
    "methane extrapolation": SyntheticHoldOut(_METHANE, "intensity", (2.0,)),
    "methane case II": SyntheticHoldOut(_METHANE, "case", (0.8,), column=2),  # by its phi
    "hydrogen interpolation": SyntheticHoldOut(_HYDROGEN, "intensity", (0.5, 1.0)),
    "hydrogen extrapolation": SyntheticHoldOut(_HYDROGEN, "intensity", (2.0,)),
    "quiescent 3 and 5 bar": SyntheticHoldOut(_QUIESCENT, "pressure", (3, 5)),
    "quiescent 1 and 7 bar": SyntheticHoldOut(_QUIESCENT, "pressure", (1, 7)),
    "quiescent 3 and 10 bar": SyntheticHoldOut(_QUIESCENT, "pressure", (3, 10)),
}
VELOCITY_LEVELS = {"interpolation": (1, 2), "mixed": (0.5, 2), "extrapolation": (4,)}
VELOCITY = _build_velocity_holdouts()

NOISE_LEVELS = (0.0, 0.1, 0.3)
MODERATE_NOISE = _build_noise_holdouts(NOISE_LEVELS[1])
HEAVY_NOISE = _build_noise_holdouts(NOISE_LEVELS[2])
NOISE_VALIDATION = {
    f"{key}, validation": replace(holdout, is_validation=True)
    for key, holdout in HEAVY_NOISE.items()
}

METHANE_KEYS = tuple(key for key, holdout in GEOMETRY.items() if holdout.datasets == _METHANE)
INTENSITY_KEYS = tuple(key for key, holdout in GEOMETRY.items() if holdout.group == "intensity")
SINGLE_REGRESSION = _build_trend_variants(
    METHANE_KEYS, "one regression", trend_variants.fit_single_regression
)
PER_CASE = _build_trend_variants(INTENSITY_KEYS, "per case", trend_variants.fit_per_case_trend)
TREND_VARIANTS = SINGLE_REGRESSION | PER_CASE
ORIGINAL_KEYS = dict(zip(TREND_VARIANTS, METHANE_KEYS + INTENSITY_KEYS, strict=True))

_NOISE = MODERATE_NOISE | HEAVY_NOISE | NOISE_VALIDATION
SYNTHETIC = TRAINING | GEOMETRY | VELOCITY | _NOISE | TREND_VARIANTS
# The hold-outs that the chapters plot by default. Case V is that of the paper's Fig. 6.
PLOTTED_KEYS = (
    *TRAINING,
    *GEOMETRY,
    *(format_velocity_key("V", group) for group in VELOCITY_LEVELS),
    format_noise_key("V", NOISE_LEVELS[-1]),
)

_PUBLIC_LOADERS: dict[str, Callable[[Path], list[Fold]]] = {
    "simulated indents": _load_simulated_indent_folds,
    "measured alloys": _load_alloy_folds,
    "unseen pressure": partial(_load_hydrogen_folds, column=1),
    "unseen intensity": partial(_load_hydrogen_folds, column=0),
}
PUBLIC = tuple(_PUBLIC_LOADERS)


@lru_cache(maxsize=64)
def _get_measurements(dataset: SyntheticDataset, seed: int | None) -> Measurements:
    return dataset.measure(seed)


def _create_synthetic_fold(
    holdout: SyntheticHoldOut, dataset: SyntheticDataset, seed: int | None
) -> Fold:
    x, repeats = _get_measurements(dataset, seed)
    is_held_out = np.isin(x[:, holdout.column], holdout.levels)
    if holdout.added_noise and seed is not None:
        # The scatter of the paper's Fig. 6c is largest at small radii.
        noise_std = holdout.added_noise * x[:, 0].min() / x[:, 0]
        noise_std[is_held_out] = 0
        rng = np.random.default_rng([seed, holdout.noise_stream])
        repeats = repeats * np.exp(rng.normal(0, noise_std))[:, None]
    if holdout.is_validation:
        x, repeats = x[~is_held_out], repeats[:, ~is_held_out]
        is_held_out = x[:, holdout.column] == x[:, holdout.column].max()
    return Fold(x, repeats.mean(axis=0), is_held_out, dataset.fit_trend, repeats)


def load_folds(
    key: str, seed: int | None = 0, data_directory: str | Path | None = None
) -> list[Fold]:
    """The folds of the hold-out `key`. `seed` draws the synthetic noise, and None omits it."""
    validate_choice("hold-out", key, [*SYNTHETIC, *PUBLIC])
    if key in SYNTHETIC:
        holdout = SYNTHETIC[key]
        return [_create_synthetic_fold(holdout, dataset, seed) for dataset in holdout.datasets]

    root = public.find_data_directory(data_directory)
    if root is None:
        raise UnavailableError(f"expected public data for {key!r}; set MFOP_DATA to its directory")
    return _PUBLIC_LOADERS[key](root)
