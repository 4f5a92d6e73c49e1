"""The multi-step paper's two networks at every training budget that has records."""

import math
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any, Literal

from IPython.display import Markdown
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from pandas.io.formats.style import Styler

from mfop.papers.equations.budgets import (
    BUDGET_FACTORS,
    NETWORK_KINDS,
    SEARCH_RATES,
    build_budget_experiments,
    build_search_rows,
    select_rate,
)
from mfop.papers.equations.comparisons import (
    COMPARISONS,
    METHOD_LABELS,
    PROBLEMS,
    MeanSolutionExperiment,
    PhysicsExperiment,
    build_comparison_experiments,
)
from mfop.plots.style import BASELINE_COLOUR, COLOURS, create_narrow_panels
from mfop.plots.tables import (
    compute_mean_score,
    format_mean_and_std,
    format_table,
    format_two_line_table,
)
from mfop.study import Effect, recorded
from mfop.study.rows import index_rows

Training = Literal["fixed-rate", "selected-rate", "paper"]

PROBLEM_LABELS = {"advection": "Advection", "euler": "Euler", "eikonal": "Eikonal"}
SCORE_LABELS = {"advection": "Steep-region MAE", "euler": "Band MAE of density", "eikonal": "RMSE"}
METHOD_COLOURS = {"deeponet": COLOURS[0], "multistep": COLOURS[1], "default": COLOURS[2]}
_TRAINING_LABELS: dict[Training, str] = {
    "fixed-rate": "learning rate 0.001",
    "selected-rate": "selected learning rates",
    "paper": "paper's protocol",
}
_TRAINING_STYLES: dict[Training, dict[str, Any]] = {
    "fixed-rate": {"marker": "o", "markerfacecolor": "none", "markersize": 6, "linestyle": "none"},
    "selected-rate": {"marker": "o"},
    "paper": {"marker": "D", "markersize": 6, "linestyle": "none"},
}


@dataclass(frozen=True)
class ExperimentPair:
    """The two networks' experiments at equal steps, by network kind."""

    training: Training
    experiments: dict[str, PhysicsExperiment]

    @property
    def step_count(self) -> int:
        return self.experiments["multistep"].steps


def list_recorded_pairs(problem: str) -> list[ExperimentPair]:
    """Each comparison on `problem` in which both networks have records."""

    def create_profile_pair(training: Training, profile: str) -> ExperimentPair:
        experiments = build_comparison_experiments(problem, profile)
        return ExperimentPair(training, {kind: experiments[kind] for kind in NETWORK_KINDS})

    pairs = [create_profile_pair("fixed-rate", "reference")]
    for factor in BUDGET_FACTORS:
        if experiments := build_budget_experiments(problem, factor):
            pairs.append(ExperimentPair("selected-rate", experiments))
    pairs.append(create_profile_pair("paper", "paper"))
    return [pair for pair in pairs if all(map(recorded, pair.experiments.values()))]


def get_step_seconds(problem: str, method: str) -> float:
    """The time of one step of `method` (a row key), in its fastest run at the base budget."""
    experiment = build_comparison_experiments(problem, "reference")[method]
    return min(record.training_seconds for record in recorded(experiment)) / experiment.steps


def plot_budget_curves(problem: str) -> Figure:
    """The test error on `problem` against the steps of training, and against its time."""
    figure, (step_axis, time_axis) = create_narrow_panels(1, 2, height=3.5, sharey=True)
    _draw_errors(step_axis, problem, is_time_axis=False)
    _draw_errors(time_axis, problem, is_time_axis=True)
    step_axis.set(xlabel="Training steps", ylabel=SCORE_LABELS[problem])
    time_axis.set_xlabel("Training time, core-seconds")
    _add_legend(figure)
    return figure


def plot_budget_overview() -> Figure:
    """The two networks' test errors against the steps of training, for each problem."""
    figure, axes = create_narrow_panels(1, len(PROBLEMS), height=3.0)
    for axis, problem in zip(axes, PROBLEMS, strict=True):
        _draw_errors(axis, problem, is_time_axis=False)
        axis.set(title=PROBLEM_LABELS[problem], xlabel="Training steps")
    axes[0].set_ylabel("Test error")
    _add_legend(figure)
    return figure


def _draw_errors(axis: Axes, problem: str, *, is_time_axis: bool) -> None:
    """Draw the geometric mean over seeds of each recorded run's error, with the seeds' range."""
    score_name = COMPARISONS[problem].score
    reference = build_comparison_experiments(problem, "reference")
    series: dict[tuple[str, Training], list[PhysicsExperiment]] = {}
    for pair in list_recorded_pairs(problem):
        if is_time_axis and pair.training == "paper":  # its steps have another size
            continue
        for kind, experiment in pair.experiments.items():
            series.setdefault((kind, pair.training), []).append(experiment)
    series["deeponet", "fixed-rate"].append(reference["deeponet-equal-time"])

    def draw_series(method: str, experiments: list[PhysicsExperiment], **style: Any) -> None:
        step_cost = get_step_seconds(problem, method) if is_time_axis else 1
        costs = [step_cost * experiment.steps for experiment in experiments]
        errors = [_load_errors(experiment, score_name) for experiment in experiments]
        colour = METHOD_COLOURS[method]
        axis.loglog(costs, list(map(geometric_mean, errors)), color=colour, **style)
        axis.vlines(costs, list(map(min, errors)), list(map(max, errors)), colour, linewidth=1)

    for (kind, training), experiments in series.items():
        label = f"{METHOD_LABELS[kind]}, {_TRAINING_LABELS[training]}"
        draw_series(kind, experiments, label=label, **_TRAINING_STYLES[training])
    default_style = {"marker": "*", "markersize": 9, "linestyle": "none"}
    draw_series("default", [reference["default"]], label=METHOD_LABELS["default"], **default_style)
    trivial_error = compute_mean_score(recorded(MeanSolutionExperiment(problem)), score_name)
    axis.axhline(trivial_error, color=BASELINE_COLOUR, linestyle="--", label=METHOD_LABELS["mean"])
    _show_whole_decades(axis)


def _load_errors(experiment: PhysicsExperiment, score_name: str) -> list[float]:
    """The score of each seed. That of a run that diverged is NaN, and leaves a gap in a curve."""
    return [record.scores[score_name] for record in recorded(experiment)]


def _show_whole_decades(axis: Axes) -> None:
    """Label powers of ten only, as labels of minor ticks overlap, and show at least two."""
    low, high = axis.get_xlim()
    axis.set_xlim(10 ** math.floor(math.log10(low)), 10 ** math.ceil(math.log10(high)))
    axis.xaxis.set_minor_formatter(NullFormatter())
    axis.yaxis.set_minor_formatter(NullFormatter())


def _add_legend(figure: Figure) -> None:
    handles_by_label: dict[str, Artist] = {}
    for axis in figure.axes:
        handles, labels = axis.get_legend_handles_labels()
        handles_by_label.update(zip(labels, handles, strict=True))
    figure.legend(
        handles_by_label.values(), list(handles_by_label), loc="outside lower center", ncols=2
    )


def create_budget_table(problem: str) -> Styler:
    """The two networks' test errors at each recorded budget, and in the paper."""
    comparison = COMPARISONS[problem]
    table_rows = []
    for pair in list_recorded_pairs(problem):
        records = {kind: recorded(experiment) for kind, experiment in pair.experiments.items()}
        effect = Effect.between(records["deeponet"], records["multistep"], comparison.score)
        details = f"{_TRAINING_LABELS[pair.training]}; seeds: {effect.pairs + effect.lost}"
        cells = {"Training": f"{pair.step_count:,} steps\n{details}"}
        for kind in NETWORK_KINDS:
            cells[METHOD_LABELS[kind]] = format_mean_and_std(records[kind], comparison.score)
        cells[METHOD_LABELS["multistep"]] += f"\ncut: {effect}"
        table_rows.append(cells)

    paper_errors = comparison.paper_errors
    cells = {"Training": "The paper's own figures"}
    for kind in NETWORK_KINDS:
        cells[METHOD_LABELS[kind]] = f"{paper_errors[kind]:.3g}"
    paper_reduction = 1 - paper_errors["multistep"] / paper_errors["deeponet"]
    cells[METHOD_LABELS["multistep"]] += f"\ncut: {paper_reduction:.1%}"
    return format_two_line_table([*table_rows, cells])


def create_search_table(problem: str) -> Styler | Markdown:
    """Each network's validation error at each learning rate, with the selected rate marked."""
    rows = index_rows(build_search_rows(problem))
    if not any(recorded(row.experiment) for row in rows.values()):
        return Markdown("*No such search is recorded for this problem.*")

    table_rows = []
    for rate in SEARCH_RATES:
        cells = {"Learning rate": f"{rate:g}"}
        for kind in NETWORK_KINDS:
            records = recorded(rows[f"{kind}/{rate:g}"].experiment)
            text = format_mean_and_std(records, COMPARISONS[problem].score)
            if rate == select_rate(problem, kind):
                text += " (selected)"
            cells[METHOD_LABELS[kind]] = text
        table_rows.append(cells)
    return format_table(table_rows)
