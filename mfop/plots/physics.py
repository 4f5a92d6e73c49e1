"""Figures and tables for the chapters on physics-informed operators."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from pandas.io.formats.style import Styler

from mfop.data.arrays import Array
from mfop.nets.layers import MLP, count_parameters
from mfop.papers.equations.budgets import NETWORK_KINDS
from mfop.papers.equations.claims import build_claims
from mfop.papers.equations.comparisons import (
    COMPARISONS,
    METHOD_LABELS,
    PROBLEMS,
    MeanSolutionExperiment,
    build_ablation_rows,
    build_comparison_experiments,
)
from mfop.papers.equations.scores import draw_test_inputs
from mfop.plots.physics_budgets import (
    METHOD_COLOURS,
    PROBLEM_LABELS,
    SCORE_LABELS,
    get_step_seconds,
)
from mfop.plots.style import MAGNITUDE_COLOUR_MAP, TRUTH_COLOUR, create_narrow_panels
from mfop.plots.tables import (
    MISSING,
    compute_mean_score,
    format_mean_and_std,
    format_table,
    format_two_line_table,
)
from mfop.study import Effect, Record, Run, load_benchmark, recorded
from mfop.study.rows import get_row

# The names under which a chapter glues its live scores, by row key. They are not display text.
_GLUE_NAMES = {"deeponet": "PIDeepONet", "multistep": "MulSPIDeepONet", "default": "fit_physics"}


def _load_verdict_records(problem: str) -> dict[str, Sequence[Record]]:
    """By network kind, the records on which the verdict on `problem` rests."""
    (claim,) = build_claims(problem)
    assert claim.baseline is not None and claim.method is not None
    return {"deeponet": recorded(claim.baseline), "multistep": recorded(claim.method)}


def plot_losses(problem: str) -> Figure:
    """The training loss of each run on which the verdict on `problem` rests."""
    figure, axis = create_narrow_panels(height=2.5)
    for kind, records in _load_verdict_records(problem).items():
        for record in records:
            curve = record.curves[0]
            (line,) = axis.loglog(curve["step"], curve["loss"], color=METHOD_COLOURS[kind])
            if record is records[0]:
                line.set_label(METHOD_LABELS[kind])
    axis.set(xlabel="Training step", ylabel="Loss")
    axis.legend()
    return figure


def plot_fields(
    domain: Mapping[str, Sequence[float]],
    truth: Array,
    fields: Mapping[str, Array],
    quantity_label: str,
    truth_label: str = "Exact",
    contour_level: float | None = None,
) -> Figure:
    """`truth` and `fields`, by row key, on a square grid, above their errors on one log scale."""
    figure, axes = create_narrow_panels(2, len(fields) + 1, height=3.2, sharex=True, sharey=True)
    size = math.isqrt(truth.size)
    horizontal_name, vertical_name = domain
    extent: Any = (*domain[horizontal_name], *domain[vertical_name])

    def draw_image(axis: Axes, values: Array, **options: Any) -> AxesImage:
        pixels = values.reshape(size, size).T
        return axis.imshow(pixels, origin="lower", extent=extent, aspect="auto", **options)

    value_options = {"cmap": MAGNITUDE_COLOUR_MAP, "vmin": truth.min(), "vmax": truth.max()}
    truth_axis = axes[0, 0]
    value_image = draw_image(truth_axis, truth, **value_options)
    truth_axis.set(title=truth_label, xlabel=horizontal_name, ylabel=vertical_name)
    truth_axis.set(xticks=domain[horizontal_name], yticks=domain[vertical_name])
    truth_axis.tick_params(labelbottom=True)
    truth_axis.xaxis.label.set_in_layout(False)
    axes[1, 0].set_visible(False)

    value_range = np.ptp(truth)
    error_norm = LogNorm(1e-4 * value_range, value_range, clip=True)
    for (value_axis, error_axis), (key, field) in zip(axes.T[1:], fields.items(), strict=True):
        draw_image(value_axis, field, **value_options)
        value_axis.set_title(METHOD_LABELS[key], size="medium")
        error = np.abs(field - truth) + 1e-30  # a log scale masks zeros
        error_image = draw_image(error_axis, error, cmap="magma_r", norm=error_norm)
        error_axis.set_xlabel(horizontal_name)
    if contour_level is not None:
        for axis, field in zip(axes[0], [truth, *fields.values()], strict=True):
            axis.contour(
                field.reshape(size, size).T, [contour_level], extent=extent, colors="white"
            )
    figure.colorbar(value_image, ax=axes[0], label=quantity_label)
    figure.colorbar(error_image, ax=axes[1], label="Absolute error")
    return figure


def plot_euler_profiles(models: Mapping[str, Any], left_density: float) -> Figure:
    """The density and velocity at t = 2 of `models`, by row key, beside the exact solution."""
    figure, (density_axis, velocity_axis) = create_narrow_panels(1, 2, height=2.7)
    inputs = np.array([[left_density]])
    x = np.linspace(0, 1, 4001)
    points = np.stack([x, np.full_like(x, 2)], axis=1)

    def plot_states(states: Array, label: str, **style: Any) -> None:
        density, velocity, _ = states[0].T
        density_axis.plot(x, density, label=label, **style)
        velocity_axis.plot(x, velocity, **style)

    exact_states = PROBLEMS["euler"].exact(inputs, points)
    plot_states(exact_states, "Exact", color=TRUTH_COLOUR, linestyle=":", zorder=3)
    for key, model in models.items():
        plot_states(model.predict(inputs, points=points), METHOD_LABELS[key])
    density_axis.set(title="Density near the jump", xlabel="x", xlim=(0.55, 0.85))
    velocity_axis.set(title="Velocity", xlabel="x")
    velocity_axis.ticklabel_format(useOffset=False)
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def create_network_table() -> Styler:
    """The paper's layer sizes, with the parameter count and the recorded time of a step."""
    table_rows = []
    for problem, equation in PROBLEMS.items():
        feature_count = draw_test_inputs(equation, 1).shape[1]
        experiments = build_comparison_experiments(problem, "reference")
        for kind in NETWORK_KINDS:
            experiment = experiments[kind]
            network = experiment.recipe.layout.build(feature_count, 2, equation.channels, seed=0)
            name = f"{PROBLEM_LABELS[problem]}: {METHOD_LABELS[kind]}"
            layer_lines = [
                f"{path.rpartition('.')[2].capitalize()}: {_format_layer_sizes(module)}"
                for path, module in network.named_modules()
                if isinstance(module, MLP)
            ]
            table_rows.append(
                {
                    "Network": "\n".join([name, *layer_lines]),
                    "Parameters": f"{count_parameters(network):,}",
                    "Step, ms": f"{1000 * get_step_seconds(problem, kind):.0f}",
                }
            )
    return format_two_line_table(table_rows)


def _format_layer_sizes(network: MLP) -> str:
    """The sizes from input to output, with a repeated size as "100×6"."""
    shapes = [layer.get_parameter("weight").shape for layer in network.layers]
    sizes = [shapes[0][1], *(shape[0] for shape in shapes)]
    parts = []
    for size, repeats in groupby(sizes):
        repeat_count = len(list(repeats))
        parts.append(f"{size}×{repeat_count}" if repeat_count > 1 else str(size))
    return ", ".join(parts)


def create_metrics_table(
    problem: str, labels: Mapping[str, str], paper_values: Mapping[str, tuple[str, str]]
) -> Styler:
    """The scores in `labels` for the verdict's runs and for `fit_physics`.

    `labels` maps a score's name to its display text. `paper_values` maps it to the paper's figures
    for PIDeepONet and MulSPIDeepONet, where it gives any.
    """
    records_by_method = _load_verdict_records(problem)
    default_experiment = build_comparison_experiments(problem, "reference")["default"]
    records_by_method["default"] = recorded(default_experiment)
    table_rows = []
    for score_name, label in labels.items():
        paper_texts = dict(zip(NETWORK_KINDS, paper_values.get(score_name, ()), strict=False))
        cells = {"Measure": label}
        for method, records in records_by_method.items():
            text = format_mean_and_std(records, score_name, ".2g")
            if method in paper_texts:
                text += f"\n[{paper_texts[method]}]"
            cells[METHOD_LABELS[method]] = text
        table_rows.append(cells)
    return format_two_line_table(table_rows)


def create_methods_table(problem: str) -> Styler:
    """Every method's score at the base budget, with its steps and its fastest seed's time."""
    score_name = COMPARISONS[problem].score
    score_label = SCORE_LABELS[problem]
    table_rows = []
    for key, experiment in build_comparison_experiments(problem, "reference").items():
        seconds = experiment.steps * get_step_seconds(problem, key)
        budget = f"{experiment.steps:,} steps, {seconds:.0f} core-seconds"
        score = format_mean_and_std(recorded(experiment), score_name)
        table_rows.append({"Method": f"{METHOD_LABELS[key]}\n{budget}", score_label: score})
    trivial_score = format_mean_and_std(recorded(MeanSolutionExperiment(problem)), score_name)
    table_rows.append({"Method": METHOD_LABELS["mean"], score_label: trivial_score})
    return format_two_line_table(table_rows)


def create_ablation_table() -> Styler:
    """For each change to the default recipe, the factor by which it multiplies each error."""
    cells_by_key: dict[str, dict[str, str]] = {"default": {"Change": "None: the error itself"}}
    for problem in PROBLEMS:
        heading = PROBLEM_LABELS[problem]
        score_name = "steep_mae" if problem == "euler" else "relative_l2"
        rows = build_ablation_rows(problem)
        default_records = recorded(get_row(rows, "default").experiment)
        for row in rows:
            cells = cells_by_key.setdefault(row.key, {"Change": row.label})
            if row.key == "default":
                cells[heading] = f"{compute_mean_score(default_records, score_name):.2g}"
            else:
                effect = Effect.between(default_records, recorded(row.experiment), score_name)
                cells[heading] = _format_error_factor(effect)
    return format_two_line_table(list(cells_by_key.values()))


def _format_error_factor(effect: Effect) -> str:
    """The ratio of the method's error to the baseline's, with its interval."""
    if effect.pairs < 2:
        return MISSING

    def format_factor(reduction: float) -> str:
        rounded_factor = float(f"{1 - reduction:.3g}")
        return f"{rounded_factor:,g}"

    interval = f"{format_factor(effect.high)}–{format_factor(effect.low)}"
    return f"{format_factor(effect.value)}×\n({interval})"


def create_benchmark_table(problem: str) -> Styler:
    """The rows of the physics benchmark that concern `problem`."""
    table_rows = [
        {heading: row[heading] for heading in ("Measure", "Best published", "Measured")}
        for row in load_benchmark("physics")["targets"]
        if row["Problem"] == problem
    ]
    return format_table(table_rows)


def summarize_records(problem: str) -> dict[str, float | str]:
    """By glue name: the verdict on the paper's claim, its conditions, and the recorded errors."""
    (claim,) = build_claims(problem)
    default_experiment = build_comparison_experiments(problem, "reference")["default"]
    values: dict[str, float | str] = {
        "verdict": claim.verdict(),
        "conditions": claim.conditions,
        "base_steps": COMPARISONS[problem].timed_steps["multistep"],
        "default_seconds": default_experiment.steps * get_step_seconds(problem, "default"),
    }
    records_by_method = _load_verdict_records(problem)
    records_by_method["default"] = recorded(default_experiment)
    records_by_method["trivial"] = recorded(MeanSolutionExperiment(problem))
    for method, records in records_by_method.items():
        values[f"{method}_error"] = compute_mean_score(records, claim.score)
    return values


def describe_runs(problem: str, live_runs: Mapping[str, Run]) -> str:
    """A caption's sentences on the length and the errors of `live_runs`, which are by row key."""
    step_count = live_runs["multistep"].record.curves[0]["step"][-1]
    score_name = COMPARISONS[problem].score
    errors = [
        f"{METHOD_LABELS[key]} {run.scores[score_name]:.2g}" for key, run in live_runs.items()
    ]
    return (
        f"This is the page's own run, with {step_count:,} steps for the paper's networks. The "
        f"verdict does not use it. {SCORE_LABELS[problem]}: {', '.join(errors)}."
    )


def summarize_runs(live_runs: Mapping[str, Run], score_name: str) -> dict[str, float]:
    """By glue name: the score `score_name` of each of `live_runs`, which are by row key."""
    return {_GLUE_NAMES[key]: run.scores[score_name] for key, run in live_runs.items()}
