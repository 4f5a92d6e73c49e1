"""Figures and tables for the flame chapters."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from pandas.io.formats.style import Styler
from scipy.stats import gmean

from mfop.data.arrays import Array
from mfop.papers.flame.campaign import TRACED_CASES
from mfop.papers.flame.experiments import (
    DECAY_FACTORS,
    DEFAULT_SETTINGS,
    METHOD_LABELS,
    NETWORK_METHODS,
    Z_SCORE_90,
    HoldOutResult,
    NetworkSettings,
    Prediction,
    create_experiment,
    get_budget_ladder,
    load_scores,
    load_validation_errors,
)
from mfop.papers.flame.holdouts import NOISE_LEVELS, SYNTHETIC, Fold, format_noise_key, load_folds
from mfop.plots.style import BASELINE_COLOUR, COLOURS, MAGNITUDE_COLOUR_MAP
from mfop.plots.tables import format_table

METHOD_COLOURS = dict(zip(METHOD_LABELS, (BASELINE_COLOUR, *COLOURS), strict=False))
_NOISE_SEED_COUNT = 5  # as in the reference records
_CORNER_HEADING = "Error (%)"


class ScoreColumn(NamedTuple):
    """A column of `create_score_table`: the score `score_name` on the hold-out `key`."""

    heading: str
    key: str
    score_name: str = "error"


def get_level_colours(level_count: int) -> Array:
    return mpl.colormaps[MAGNITUDE_COLOUR_MAP](np.linspace(0, 0.88, level_count))


def plot_curves(
    axis: Axes,
    fold: Fold,
    prediction: Prediction,
    *,
    output_index: int = 0,
    row_mask: Array | None = None,
    x_scale: float = 1e3,
) -> None:
    """Plot one output against input 0, with a curve for each level of input 1.

    Held-out levels are hollow and dashed, with a 90% band if the method has error bars.
    """
    levels = np.unique(fold.x[:, 1])
    for level, colour in zip(levels, get_level_colours(len(levels)), strict=True):
        is_selected = fold.x[:, 1] == level
        if row_mask is not None:
            is_selected &= row_mask
        if not is_selected.any():
            continue

        x = x_scale * fold.x[is_selected, 0]
        y = fold.y[is_selected, output_index]
        mean = prediction.mean[is_selected, output_index]
        if fold.repeats is not None:
            repeats = fold.repeats[:, is_selected, output_index]
            axis.plot(x, repeats.T, ".", color=colour, alpha=0.25, markersize=3)

        line_style = "-"
        face_colour = colour
        if fold.is_held_out[is_selected].any():
            line_style = "--"
            face_colour = "white"
            margin = Z_SCORE_90 * prediction.std[is_selected, output_index]
            axis.fill_between(x, mean - margin, mean + margin, color=colour, alpha=0.2, linewidth=0)
        axis.plot(x, mean, line_style, color=colour, linewidth=1.1, label=f"{level:g}")
        axis.plot(x, y, "o", color=colour, markerfacecolor=face_colour, markersize=3.5)


def add_legend(figure: Figure, title: str, *, synthetic: bool = True) -> None:
    """Add a legend of the first panel's levels, whose title says if the data is `synthetic`."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if synthetic:
        title = f"Synthetic data. {title}"
    figure.legend(
        handles, labels, title=title, loc="outside upper center", ncols=len(labels), columnspacing=1
    )


def summarize_records(
    prefix: str, keys: Collection[str], score_name: str = "error"
) -> dict[str, float]:
    """By glue name: each method's geometric mean, over `keys`, of its mean recorded score."""
    return {f"{prefix}_{method}": pool_scores(keys, method, score_name) for method in METHOD_LABELS}


def summarize_long_records(prefix: str, keys: Collection[str]) -> dict[str, float]:
    """As `summarize_records`, for the two networks at the largest budget of their ladder."""
    settings = get_budget_ladder(keys)[-1]
    values = {}
    for method in NETWORK_METHODS:
        values[f"{prefix}_{method}"] = pool_scores(keys, method, settings=settings)
    return values


def pool_scores(
    keys: Collection[str],
    method: str,
    score_name: str = "error",
    *,
    settings: NetworkSettings = DEFAULT_SETTINGS,
) -> float:
    """The geometric mean, over `keys`, of the mean recorded score."""
    scores = load_scores(keys, method, score_name, settings=settings)
    return float(gmean(scores.mean(axis=1)))


def plot_errors_against_noise(axis: Axes) -> None:
    """Each method's recorded error on Fig. 6c's hold-out, pooled over the four cases."""
    keys_by_level = [
        [format_noise_key(case, level) for case in TRACED_CASES] for level in NOISE_LEVELS
    ]
    noise_percentages = 100 * np.array(NOISE_LEVELS)
    for method, label in METHOD_LABELS.items():
        errors = [100 * pool_scores(keys, method) for keys in keys_by_level]
        axis.plot(noise_percentages, errors, "o-", color=METHOD_COLOURS[method], label=label)
    axis.set(xlabel="Added noise σ (%)", ylabel="Error (%)", yscale="log")
    axis.set_xticks(noise_percentages)
    axis.set_yticks([3, 10, 30], ["3", "10", "30"])
    axis.minorticks_off()


def create_comparison_table(
    headings: Sequence[str], scores_by_label: Mapping[str, Iterable[ArrayLike]]
) -> Styler:
    """Errors in per cent. Each of `scores_by_label` is a row, as (headings, seeds)."""
    rows = []
    for label, scores in scores_by_label.items():
        cells = dict(zip(headings, map(_format_percentages, scores), strict=True))
        rows.append({_CORNER_HEADING: label} | cells)
    return format_table(rows)


def create_budget_table(keys_by_heading: Mapping[str, str]) -> Styler:
    """The trend's errors, and both networks' with each of their recorded settings."""
    keys = list(keys_by_heading.values())
    scores_by_label = {METHOD_LABELS["trend"]: load_scores(keys, "trend")}
    for method in NETWORK_METHODS:
        for settings in dict.fromkeys([DEFAULT_SETTINGS, *get_budget_ladder(keys)]):
            step_count = create_experiment(keys[0], method, settings=settings).steps
            label = f"{METHOD_LABELS[method]}, {step_count:,} steps"
            if settings.is_tuned:
                label += ", tuned"
            scores_by_label[label] = load_scores(keys, method, settings=settings)
    return create_comparison_table(list(keys_by_heading), scores_by_label)


def create_decay_table() -> Styler:
    """Each network's validation error under heavy noise, by multiple of the weight decays."""
    errors = np.array([load_validation_errors(method) for method in NETWORK_METHODS])
    labels = [f"{factor:,.0f} × λ" for factor in DECAY_FACTORS]
    headings = [METHOD_LABELS[method] for method in NETWORK_METHODS]
    return create_comparison_table(headings, dict(zip(labels, errors.T, strict=True)))


def create_score_table(
    columns: Sequence[ScoreColumn],
    live_results: Mapping[tuple[str, str], HoldOutResult],
    *,
    trend_label: str | None = None,
) -> Styler:
    """Errors in per cent, from the records and from `live_results`, by (hold-out key, method)."""
    recorded_labels = METHOD_LABELS | {"trend": trend_label or METHOD_LABELS["trend"]}
    cells_by_key: dict[str, dict[str, str]] = {}

    def set_cell(row_key: str, label: str, column: ScoreColumn, errors: ArrayLike) -> None:
        cells = cells_by_key.setdefault(row_key, {_CORNER_HEADING: label})
        cells[column.heading] = _format_percentages(errors)

    for column in columns:
        for method, label in recorded_labels.items():
            set_cell(method, label, column, load_scores([column.key], method, column.score_name))
        if column.score_name == "error" and column.key in SYNTHETIC:
            set_cell("noise-floor", "Noise-free flame", column, _compute_noise_floor(column.key))
        for (key, method), result in live_results.items():
            if key == column.key:
                label = f"One seed: {METHOD_LABELS[method]}"
                set_cell(f"live/{method}", label, column, result.scores[column.score_name])
    return format_table(list(cells_by_key.values()))


def _compute_noise_floor(key: str) -> list[float]:
    """For each seed, the mean relative error of the noise-free flame on the hold-out `key`."""
    exact = _stack_scored_values(load_folds(key, seed=None))
    errors = []
    for seed in range(_NOISE_SEED_COUNT):
        noisy = _stack_scored_values(load_folds(key, seed))
        errors.append(np.abs(exact / noisy - 1).mean())
    return errors


def _stack_scored_values(folds: Sequence[Fold]) -> Array:
    return np.vstack([fold.y[fold.is_scored] for fold in folds])


def _format_percentages(fractions: ArrayLike) -> str:
    """The mean in per cent, with the standard deviation if there are several values."""
    percentages = 100 * np.ravel(fractions)
    text = f"{percentages.mean():.1f}"
    if percentages.size > 1:
        text += f" ±\N{NO-BREAK SPACE}{percentages.std(ddof=1):.1f}"  # It can wrap on a phone.
    return text
