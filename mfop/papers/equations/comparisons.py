"""The multi-step paper's comparisons, and an ablation of `fit_physics`."""

import math
import warnings
from dataclasses import dataclass, replace

from mfop.data.arrays import validate_positive_number
from mfop.equations.problems import Advection, Eikonal, Euler
from mfop.equations.reaction import DiffusionReaction, solve_reaction
from mfop.models.physics.fit import UnsolvedEquationWarning, fit_physics
from mfop.models.physics.recipe import METHODS, NetworkLayout, PhysicsRecipe, create_paper_recipe
from mfop.papers.equations.scores import (
    MeanSolution,
    SolvedEquation,
    Split,
    compute_metrics,
    create_grid,
    draw_test_inputs,
    score_model,
)
from mfop.study import Outcome, Row, Run, select_by_profile, sweep
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.optimisers import Adam, Schedule, Soap

PROBLEMS: dict[str, SolvedEquation] = {
    "advection": Advection(),
    "euler": Euler(),
    "eikonal": Eikonal(),
}
ABLATION_STEPS = 700

# Display text by row key.
METHOD_LABELS = {
    "deeponet": "PIDeepONet",
    "multistep": "MulSPIDeepONet",
    "gated": "Gated (Wang)",
    "deeponet-equal-time": "PIDeepONet, equal time",
    "default": "fit_physics",
    "mean": "The mean solution",
}
ABLATION_LABELS = {
    "default": "fit_physics",
    "adam": "Adam in place of SOAP",
    "deeponet": "PIDeepONet's network",
    "multistep": "MulSPIDeepONet's network",
    "unscaled": "No normalisation",
    "squared-loss": "Mean squared loss",
    "uniform-points": "No adaptive sampling",
    "fixed-functions": "50 fixed inputs",
    "no-marching": "No time marching",
    "lbfgs": "L-BFGS for the last 2%",
}


@dataclass(frozen=True)
class Comparison:
    """The paper's comparison on one problem.

    `score` names the error that it compares, and `paper_errors` has its figures by network kind.
    `paper_steps` is its budget. `timed_steps` has the steps of each method that take 20 s on one
    core of the recording machine: unlike a time limit, a step count is reproducible.
    """

    deeponet_layout: NetworkLayout
    multistep_layout: NetworkLayout
    score: str
    paper_errors: dict[str, float]
    paper_steps: int
    timed_steps: dict[str, int]


COMPARISONS = {
    # Table 1, and the means of Tables 2 and 3.
    "advection": Comparison(
        deeponet_layout=METHODS["deeponet"].layout,
        multistep_layout=METHODS["multistep"].layout,
        score="steep_mae",
        paper_errors={"deeponet": 0.0287, "multistep": 0.0087},
        paper_steps=300_000,
        timed_steps={"deeponet": 4600, "multistep": 1700, "default": 2400},
    ),
    # Table 4, and the means of Table 5.
    "euler": Comparison(
        deeponet_layout=NetworkLayout("deeponet", (200,) * 5, (200,) * 5 + (100,), ()),
        multistep_layout=NetworkLayout("multistep", (200,) * 5, (200,) * 4 + (100,), (100, 100)),
        score="steep_mae",
        paper_errors={"deeponet": 0.715, "multistep": 0.181},
        paper_steps=60_000,
        timed_steps={"deeponet": 1500, "multistep": 1000, "default": 1900},
    ),
    # Table 6, and the means of Table 7 and its text.
    "eikonal": Comparison(
        deeponet_layout=NetworkLayout("deeponet", (50,) * 5, (50,) * 6, ()),
        multistep_layout=NetworkLayout("multistep", (50,) * 4, (50,) * 5, (50, 50)),
        score="rmse",
        paper_errors={"deeponet": 0.00378, "multistep": 0.00240},
        paper_steps=40_000,
        timed_steps={"deeponet": 3200, "multistep": 2300, "default": 2100},
    ),
}


@dataclass(frozen=True)
class PhysicsExperiment:
    """Train on one of `PROBLEMS`, and score on `cases` inputs of `split`."""

    type_tag = "Solve"
    problem: str
    recipe: PhysicsRecipe
    steps: int
    cases: int = 100
    device: str | None = "cpu"
    split: Split = "test"

    def run(self, seed: int, callbacks: Callbacks = NO_CALLBACKS) -> Outcome:
        equation = PROBLEMS[self.problem]
        # The budget is short on purpose, and the scores measure the error.
        with warnings.catch_warnings(action="ignore", category=UnsolvedEquationWarning):
            model = fit_physics(
                equation,
                method=self.recipe,
                steps=self.steps,
                seed=seed,
                device=self.device,
                callbacks=callbacks,
            )
        scores = score_model(model, equation, self.cases, self.split)
        return Outcome(scores, model.histories, model)


@dataclass(frozen=True)
class MeanSolutionExperiment:
    """The trivial baseline on one of `PROBLEMS`, scored on the networks' 100 test inputs."""

    type_tag = "MeanSolution"
    problem: str

    def run(self, seed: int) -> Outcome:
        equation = PROBLEMS[self.problem]
        return Outcome(score_model(MeanSolution(equation), equation))


@dataclass(frozen=True)
class ReactionExperiment:
    """The defaults on diffusion-reaction, scored against a numerical solution."""

    type_tag = "React"
    steps: int
    cases: int = 100

    def run(self, seed: int, callbacks: Callbacks = NO_CALLBACKS) -> Outcome:
        equation = DiffusionReaction()
        with warnings.catch_warnings(action="ignore", category=UnsolvedEquationWarning):
            model = fit_physics(equation, steps=self.steps, seed=seed, callbacks=callbacks)
        sources = draw_test_inputs(equation, self.cases)
        points = create_grid(equation)
        predicted = model.predict(sources, points)
        numerical = solve_reaction(equation, sources, points)
        return Outcome(compute_metrics(predicted, numerical), model.histories, model)


def build_problem_recipe(problem: str, kind: str, profile: str) -> PhysicsRecipe:
    """Section 3's training of network `kind` at the `paper` profile, or else its CPU version."""
    comparison = COMPARISONS[problem]
    if kind == "multistep":
        layout = comparison.multistep_layout
    else:  # the gated network has PIDeepONet's sizes
        layout = replace(comparison.deeponet_layout, kind=kind)

    if profile != "paper":
        adam = Adam(1e-3, Schedule("linear", warmup=0.03))
        recipe = create_paper_recipe(layout, adam, cases=None, pairs=512, rescale=True)
        if problem == "euler":
            return replace(recipe, functions=50, edge_points=60)
        return recipe

    if problem == "euler":
        adam = Adam(5e-3, Schedule("exponential", floor=0.95**20, stairs=20))
        return create_paper_recipe(
            layout, adam, functions=50, cases=50, pairs=50_000, edge_points=60
        )
    # The paper gives no batch sizes or loss weights for the other two, so these are Wang et al.'s.
    condition_weight = 100 if problem == "advection" else 1
    return create_paper_recipe(layout, cases=100, pairs=10_000, condition_weight=condition_weight)


def build_comparison_experiments(problem: str, profile: str) -> dict[str, PhysicsExperiment]:
    """By row key: the paper's networks at equal steps, then two methods at equal time."""
    comparison = COMPARISONS[problem]
    kinds = ("deeponet", "multistep", "gated")
    recipes = {kind: build_problem_recipe(problem, kind, profile) for kind in kinds}
    if profile == "paper":
        return {
            kind: PhysicsExperiment(
                problem, replace(recipe, replay=True), comparison.paper_steps, device=None
            )
            for kind, recipe in recipes.items()
        }

    step_fraction = select_by_profile(profile, smoke=0.01, laptop=0.5, reference=1, paper=1)
    case_count = select_by_profile(profile, smoke=4, laptop=10, reference=100, paper=100)

    def create_experiment(recipe: PhysicsRecipe, timed_method: str) -> PhysicsExperiment:
        step_count = round(comparison.timed_steps[timed_method] * step_fraction)
        return PhysicsExperiment(problem, recipe, step_count, case_count)

    experiments = {kind: create_experiment(recipe, "multistep") for kind, recipe in recipes.items()}
    experiments["deeponet-equal-time"] = create_experiment(recipes["deeponet"], "deeponet")
    experiments["default"] = create_experiment(PhysicsRecipe(), "default")
    return experiments


def build_comparison_rows(problem: str, profile: str) -> list[Row]:
    paper_errors = COMPARISONS[problem].paper_errors
    return [
        Row(METHOD_LABELS[key], experiment, paper_errors.get(key), key=key)
        for key, experiment in build_comparison_experiments(problem, profile).items()
    ]


def build_ablation_rows(problem: str) -> list[Row]:
    """The default recipe, and its variants with one setting changed, at equal steps."""
    comparison = COMPARISONS[problem]
    recipes = {
        "default": PhysicsRecipe(),
        "adam": PhysicsRecipe(optimiser=Adam(1e-2, Schedule("cosine", warmup=0.03))),
        "deeponet": PhysicsRecipe(comparison.deeponet_layout, Soap()),
        "multistep": PhysicsRecipe(comparison.multistep_layout, Soap()),
        "unscaled": PhysicsRecipe(rescale=False),
        "squared-loss": PhysicsRecipe(relative=False),
        "uniform-points": PhysicsRecipe(adaptive=0),
        "fixed-functions": PhysicsRecipe(functions=50),
        "no-marching": PhysicsRecipe(march=0),
        "lbfgs": PhysicsRecipe(finish=0.02),
    }
    if "t" not in PROBLEMS[problem].domain:
        del recipes["no-marching"]
    return [
        Row(ABLATION_LABELS[key], PhysicsExperiment(problem, recipe, ABLATION_STEPS), key=key)
        for key, recipe in recipes.items()
    ]


def run_comparison(
    problem: str, profile: str, seed: int = 0, effort: float = 1.0
) -> dict[str, Run]:
    """Run the paper's two networks and the default, with `effort` times their steps, by row key."""
    effort = validate_positive_number(effort, "effort")
    experiments = {
        key: replace(experiment, steps=math.ceil(experiment.steps * effort))
        for key, experiment in build_comparison_experiments(problem, profile).items()
        if key in ("deeponet", "multistep", "default")
    }
    job_count = 1 if profile == "smoke" else None  # workers take longer to start than smoke runs
    runs = sweep(experiments.values(), [seed], jobs=job_count)
    return dict(zip(experiments, runs, strict=True))
