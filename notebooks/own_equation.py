# %% [markdown]
# # Your own equation
#
# What does it take to learn an operator for a new equation? One short class, and one call with the
# defaults. Here that gives diffusion–reaction with a random source to
# {glue:text}`recorded_error:.2%` of a numerical solution in {glue:text}`recorded_seconds:.0f`
# core-seconds, with no solution to learn from.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
diffusivity = 0.01
rate = 0.01

# %% tags=["remove-input"]
import copy
import warnings

import numpy as np

from mfop.equations.reaction import solve_reaction
from mfop.models.physics import UnsolvedEquationWarning
from mfop.papers.equations.experiments import build_tables
from mfop.papers.equations.scores import compute_metrics, create_grid, draw_test_inputs
from mfop.plots import physics
from mfop.plots.page import glue, show
from mfop.plots.style import use_style
from mfop.plots.tables import compute_mean_score, format_mean_and_std, format_table
from mfop.study import recorded, select_by_profile
from mfop.study.rows import get_row

use_style()
steps = select_by_profile(profile, smoke=12, laptop=600, reference=1500, paper=20_000)
case_count = select_by_profile(profile, smoke=4, laptop=24, reference=100, paper=100)
reference_row = get_row(build_tables("reference")["own_equation"], "default")
records = recorded(reference_row.experiment)
glue(
    recorded_error=compute_mean_score(records, "relative_l2"),
    recorded_seconds=np.mean([record.training_seconds for record in records]),
)

# %% [markdown]
# ## Write the class and train it
#
# A substance $s(x, t)$ diffuses with the diffusivity $D$, reacts at the rate $k$, and is fed by a
# source $f(x)$:
#
# $$ s_t = D\,s_{xx} + k\,s^2 + f(x) . $$
#
# Here $D = k = 0.01$, and $s = 0$ at $t = 0$ and at both ends. The operator takes the source to the
# solution. This cell is the whole program. Copy it, and change what differs in your problem.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import numpy as np

import mfop
from mfop.equations import gaussian_field, interpolate


class DiffusionReaction(mfop.Equation):
    domain = {"x": (0.0, 1.0), "t": (0.0, 1.0)}
    diffusivity = 0.01
    rate = 0.01

    def sample(self, count, rng):
        return gaussian_field(count, rng)  # f at 100 evenly spaced sensors, one row per case

    def residual(self, inputs, s):
        source = interpolate(inputs, s["x"])
        return s.d("t") - self.diffusivity * s.d("x", "x") - self.rate * s.value**2 - source

    def conditions(self, inputs, at):
        return {"initial": at(t=0).value, "left": at(x=0).value, "right": at(x=1).value}


step_count = 300  # a few seconds; leave out steps= for a converged fit
equation = DiffusionReaction()
model = mfop.fit_physics(equation, steps=step_count, seed=0)

sources = equation.sample(3, np.random.default_rng(1))
x = np.linspace(0, 1, 100)
solutions = model.predict(sources, axes={"t": [1.0], "x": x})  # (cases, times, x)
plt.plot(x, solutions[:, 0].T)
_ = plt.gca().set(xlabel="x", ylabel="s at t = 1", title="Three unseen sources")

# %% tags=["remove-input", "result"]
glue(demo_rms=np.sqrt(np.mean(solutions**2)))
step_count = steps // 3  # of the fits with data
if profile == "smoke":  # 12 steps do not solve the equation
    warnings.simplefilter("ignore", UnsolvedEquationWarning)

# %% [markdown]
# - `domain` names the coordinates and gives their ranges, in your units.
# - `sample` draws inputs: parameters, a function's values at sensors, or both side by side.
# - `interpolate` reads such a function between its sensors. If they do not cover $[0, 1]$, pass
#   `span=(low, high)`.
# - `residual` returns what must vanish inside. `s.value`, `s.d("t")` and `s.d("x", "x")` are
#   tensors of shape (cases, points), and `s["x"]` holds the points' coordinate.
# - `conditions` returns what else must vanish. `at(t=0)` is the solution at $t = 0$ and random $x$.
#
# There are no weights or scales to choose. {doc}`../book/physics` shows derivative and periodic
# conditions, and systems of several fields.
#
# ## Check it against a numerical solution
#
# We train for longer, with this page's parameters, and compare with central differences on 297
# cells. The sources are new to the model.

# %% tags=["hide-input", "result"]
equation.diffusivity = diffusivity
equation.rate = rate
model = mfop.fit_physics(equation, steps=steps, seed=seed)

sources = draw_test_inputs(equation, case_count)
points = create_grid(equation)
predicted = model.predict(sources, points=points)
numerical = solve_reaction(equation, sources, points)
scores = compute_metrics(predicted, numerical)
glue(error=scores["relative_l2"])

mean_solution = np.broadcast_to(numerical.mean(axis=0), numerical.shape)
baseline_scores = compute_metrics(mean_solution, numerical)
format_table(
    [
        {
            "Score": label,
            "Recorded, 1,500 steps": format_mean_and_std(records, name),
            f"This run, {steps:,} steps": scores[name],
            "The mean solution": baseline_scores[name],
        }
        for name, label in {"mae": "MAE", "rmse": "RMSE", "relative_l2": "Relative L2"}.items()
    ]
)

# %% tags=["hide-input"]
fields = {"default": predicted[0]}
figure = physics.plot_fields(equation.domain, numerical[0], fields, "s", truth_label="Numerical")
show(figure, "own-equation-maps", "The solution for one unseen source, and the model's error.")

# %% [markdown]
# ## Check it with no reference
#
# Usually there is no solver to compare with. `model.residual(sources, points=points)` then still
# gives the residual. We try it on sources like those of the training, and on rougher ones.
# `predict` refuses those, so to measure their error we disable that check on a copy of the model.

# %% tags=["hide-input", "result"]
rng = np.random.default_rng(1)
unchecked_model = copy.copy(model)
unchecked_model.input_support = None
training_length = 0.2
rms_residuals = {}
rms_errors = {}
for length in (training_length, 0.1, 0.05):
    new_sources = gaussian_field(case_count // 4, rng, length=length)
    residual = model.residual(new_sources, points=points)
    reference = solve_reaction(equation, new_sources, points)
    error = unchecked_model.predict(new_sources, points=points) - reference
    rms_residuals[length] = np.sqrt(np.mean(residual**2, axis=1))
    rms_errors[length] = np.sqrt(np.mean(error**2, axis=1))
glue(residual=rms_residuals[training_length].mean())

figure, axis = plt.subplots()
for length in rms_residuals:
    label = f"Correlation length {length}"
    if length == training_length:
        label += ", as in training"
    axis.loglog(rms_residuals[length], rms_errors[length], "o", label=label)
axis.set(xlabel="RMS residual, which needs no reference", ylabel="RMS error")
axis.legend()
show(figure, "own-equation-residual", "Each dot is one source. The residual ranks the errors.")

# %% [markdown]
# The residual grows when an input is unlike the training inputs. It checks the equation only: a
# small one is no proof that the conditions hold, so look at `model.validation["conditions"]` too.
#
# ## Add data
#
# Suppose that the state at $t = 0$ is unknown, but a few experiments were read by probes. Drop the
# initial condition, and pass the readings as `data`. Ours are synthetic: the numerical solution at
# 30 random points in each of 40 experiments, with 1% noise.

# %%
from mfop.equations.reaction import solve_reaction


class UnknownInitialState(DiffusionReaction):
    diffusivity = equation.diffusivity
    rate = equation.rate

    def conditions(self, inputs, at):
        return {"left": at(x=0).value, "right": at(x=1).value}


rng = np.random.default_rng(2)
measured_sources = equation.sample(40, rng)
probe_points = rng.random((30, 2))
readings = solve_reaction(equation, measured_sources, probe_points)
readings += 0.01 * readings.std() * rng.standard_normal(readings.shape)
measurements = mfop.Fields(measured_sources, readings, points=probe_points)
model_with_data = mfop.fit_physics(UnknownInitialState(), data=measurements, steps=step_count)

# %% tags=["remove-input", "result"]
with warnings.catch_warnings(action="ignore", category=UnsolvedEquationWarning):
    model_without_data = mfop.fit_physics(UnknownInitialState(), steps=step_count)
for name, fitted_model in {
    "with_data": model_with_data,
    "without_data": model_without_data,
}.items():
    predicted = fitted_model.predict(sources, points=points)
    glue(**{name: compute_metrics(predicted, numerical)["relative_l2"]})

# %% [markdown]
# On unseen sources the relative error is {glue:text}`with_data:.1%` with the readings. Without them
# the problem has no unique answer, and it is {glue:text}`without_data:.0%`, with a warning
# that `t` has too few conditions.
#
# Data that you trust less, such as a coarse simulation, goes in as `low=`. It guides the first half
# of training, and the equation alone decides the rest.
#
# ## Save it
#
# The file holds weights and scales but no code, so hand the equation back to get a residual.

# %%
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory() as directory:
    path = Path(directory) / "reaction.mfop"
    model.save(path)
    loaded_model = mfop.load(path)
axes = {"t": [0.5, 1], "x": [0.25, 0.5, 0.75]}
loaded_model.residual(sources[:2], axes=axes, equation=equation).shape

# %% [markdown]
# ## Exercises
#
# **1. Check the residual yourself.** At $x = t = 0.5$, compute $s_t$ and $s_{xx}$ by central
# differences of `model.predict`, and put them into the equation. Compare with `model.residual`.

# %% tags=["solution", "hide-cell"]
source = equation.sample(1, np.random.default_rng(3))
spacing = 1e-3
stencil = 0.5 + spacing * np.array([-1, 0, 1])
s = model.predict(source, axes={"t": stencil, "x": stencil})[0]
s_t = (s[2, 1] - s[0, 1]) / (2 * spacing)
s_xx = (s[1, 0] - 2 * s[1, 1] + s[1, 2]) / spacing**2
f = np.interp(0.5, np.linspace(0, 1, 100), source[0])
by_differences = s_t - equation.diffusivity * s_xx - equation.rate * s[1, 1] ** 2 - f
by_autodiff = model.residual(source, points=[[0.5, 0.5]]).item()
print(f"Finite differences: {by_differences:.5f}. model.residual: {by_autodiff:.5f}")
# They agree, because the network is smooth and predict runs in float64.
assert abs(by_differences - by_autodiff) < 1e-3

# %% [markdown]
# **2. Forget a condition.** Turn the equation into the wave equation $s_{tt} = s_{xx} + f(x)$, and
# leave its conditions as they are. What does `fit_physics` do? Which line mends it?


# %% tags=["solution", "hide-cell"]
class Wave(DiffusionReaction):
    def residual(self, inputs, s):
        return s.d("t", "t") - s.d("x", "x") - interpolate(inputs, s["x"])


message = ""
try:
    mfop.fit_physics(Wave())
except ValueError as error:
    message = str(error)
print(message)
# It stops before training. A second derivative in t needs two initial conditions, so add
# "velocity": at(t=0).d("t") to the conditions.
assert "not unique" in message

# %% [markdown]
# To change this page's longer run: `mfop run own_equation -p diffusivity 0.001` forms thin layers
# at the walls, and `mfop run own_equation -p rate -2` makes the operator clearly nonlinear.
