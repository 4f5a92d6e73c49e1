# %% [markdown]
# # Advection with a random speed
#
# Does a second step after DeepONet's dot product cut a physics-informed operator's error by 70%, as
# the tables of the multi-step paper ({cite:year}`multistep2024`) imply? Our verdict is
# *{glue:text}`verdict`* ({glue:text}`conditions`). In those runs the error where the solution is
# steep is {glue:text}`deeponet_error:.2g` for PIDeepONet, {glue:text}`multistep_error:.2g` for the
# multi-step network, and {glue:text}`trivial_error:.2g` for a predictor that ignores the speed. Our
# `mfop.fit_physics` reaches {glue:text}`default_error:.2g` in {glue:text}`default_seconds:.0f`
# core-seconds.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
effort = 1.0  # multiplies the steps of the run behind the maps
case = 0  # which unseen speed the maps show

# %% tags=["remove-input"]
from types import SimpleNamespace

from mfop.equations import problems
from mfop.papers.equations.claims import build_claims, build_own_questions
from mfop.papers.equations.comparisons import PROBLEMS, run_comparison
from mfop.papers.equations.scores import (
    create_grid,
    draw_test_inputs,
    score_model,
    solve_box_scheme,
)
from mfop.plots import physics, physics_budgets, physics_diagrams
from mfop.plots.page import glue, show, show_source
from mfop.plots.style import use_style
from mfop.plots.tables import create_verdict_table

use_style()
glue(**physics.summarize_records("advection"))
equation = PROBLEMS["advection"]
speed = draw_test_inputs(equation)[[case]]
show(
    physics_diagrams.plot_characteristics(speed),
    "advection-problem",
    "One input and its solution, which is constant along each white characteristic. The orange "
    "one, from the origin, is a kink.",
)

# %% [markdown]
# ## The problem
#
# A quantity $s(x, t)$ is carried to the right at a speed $u(x)$, for $x$ and $t$ between 0 and 1:
#
# $$ \frac{\partial s}{\partial t} + u(x)\,\frac{\partial s}{\partial x} = 0 . \tag{Eq. 18} $$
#
# It starts as $s(x, 0) = \sin \pi x$, and $s(0, t) = \sin(\pi t / 2)$ flows in from the left. The
# operator takes the speed, at 100 evenly spaced sensors, to the solution. To keep the speed
# positive, $u = v - \min v + 1$. Here $v$ is a Gaussian random field, with the covariance
# $\exp\big(-(x - x')^2 / 2\ell^2\big)$ and the correlation length $\ell = 0.2$ of
# {cite:t}`wang2021`.
#
# Scoring uses the exact solution. Let $\tau(x) = \int_0^x d\xi / u(\xi)$ be the travel time from 0
# to $x$. Then $s$ is constant along each *characteristic*, a curve on which $t - \tau(x)$ is
# constant. Where $t > \tau(x)$ the value came from the inflow, and elsewhere from the initial
# condition. The two meet in a kink, which lies elsewhere for each speed: the case that
# {doc}`the second step <multistep>` should suit.
#
# In the library, `residual` is $\mathcal{N}$ of Eq. 12, and `conditions` gives the terms of Eq. 13.
# `s.d("x")` is $\partial s / \partial x$, and `at(t=0)` is the network at $t = 0$ and random $x$.

# %% tags=["remove-input"]
show_source(problems.Advection.sample, problems.Advection.residual, problems.Advection.conditions)

# %% [markdown]
# ## Build and train it
#
# `NetworkLayout` builds {doc}`the previous chapter's <multistep>` networks from their widths: write
# `"deeponet"` for the baseline. Here $p = 16$, and `head` has the transition network's hidden
# layers. The last width of `trunk` is $p$, and the other two networks get an output layer to match.
# `train` is the library's version of that chapter's loop. `predict` shifts and scales the speeds
# and the points, so that tanh does not saturate. The speed is read between its sensors by linear
# interpolation, and each condition has the weight $\lambda = 15$.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import numpy as np
import torch

from mfop.equations import Advection, interpolate
from mfop.models.physics import NetworkLayout
from mfop.training.loop import Budget, train
from mfop.training.optimisers import Adam, Schedule

torch.manual_seed(0)
speeds = torch.tensor(Advection().sample(1000, np.random.default_rng(0))).float()
layout = NetworkLayout("multistep", branch=(32,), trunk=(32, 32, 16), head=(32,))
network = layout.build(feature_count=100, dimension_count=2, channel_count=1, seed=0)


def predict(u, x, t):  # u is (cases, sensors); x, t and the result are (cases, points)
    return network((u - 2) / 10, 4 * torch.stack([x, t], dim=-1) - 2)[..., 0]


def compute_loss(step):
    u = speeds[torch.randint(1000, (64,))]
    x, t = torch.rand(2, 64, 2, requires_grad=True)
    s_x, s_t = torch.autograd.grad(predict(u, x, t).sum(), (x, t), create_graph=True)
    initial = predict(u, x, torch.zeros_like(t)) - torch.sin(torch.pi * x)
    inflow = predict(u, torch.zeros_like(x), t) - torch.sin(torch.pi / 2 * t)
    return ((s_t + interpolate(u, x) * s_x) ** 2 + 15 * (initial**2 + inflow**2)).mean()


train(network.parameters(), compute_loss, Adam(0.01, Schedule("linear")), Budget(steps=700))

new_speeds = Advection().sample(3, np.random.default_rng(2))
x, t = torch.linspace(0, 1, 200)[None], torch.full((1, 200), 0.25)
plt.plot(x[0], predict(torch.tensor(new_speeds).float(), x, t).detach().T)
plt.plot(x[0], Advection().exact(new_speeds, torch.cat([x, t]).T.numpy()).T, "k:")
_ = plt.gca().set(xlabel="x", ylabel="s at t = 0.25", title="Unseen speeds; dotted is exact")

# %% tags=["remove-input", "result"]
demo_exact = Advection().exact(new_speeds, torch.cat([x, t]).T.numpy())
demo_solution = predict(torch.tensor(new_speeds).float(), x, t).detach().numpy()
glue(demo_error=np.abs(demo_solution - demo_exact).mean())

# %% [markdown]
# After a few seconds the network has the rough shape, but rounds off the kink. Raise `steps` to
# sharpen it.

# %% [markdown]
# ## Evidence
#
# The paper compares the mean absolute error (MAE) in a steep region. Ours is the tenth of a 100×100
# grid where the exact $|\nabla s|$ is largest, for each of 100 unseen speeds.
# {ref}`Every comparison <multistep-protocol>` trains the two networks for equal steps, on paired
# seeds.

# %% tags=["hide-input"]
show(
    physics_budgets.plot_budget_curves("advection"),
    "advection-budgets",
    "The recorded runs. Markers are geometric means, and bars span the seeds.",
)

# %% [markdown]
# The table has the mean ± standard deviation over seeds, and the cut in error with its 95%
# interval. The paper's figures are the means of its three test speeds.

# %% tags=["hide-input"]
physics_budgets.create_budget_table("advection")

# %% [markdown]
# The runs above use one learning rate for both networks. A search tries four rates for each, with
# one seed at four times the base budget. It scores validation inputs, and no verdict uses it:

# %% tags=["hide-input"]
physics_budgets.create_search_table("advection")

# %% tags=["hide-input"]
show(
    physics.plot_losses("advection"), "advection-losses", "The loss of each run behind the verdict."
)

# %% [markdown]
# These are {ref}`the paper's other measures <multistep-metrics>`, for the runs behind the verdict.
# Its three tests (Tables 2 and 3) are in brackets.

# %% tags=["hide-input"]
labels = {
    "steep_mae": "Steep MAE",
    "steep_rmae": "Steep rMAE",
    "steep_rrmse": "Steep rRMSE",
    "mae": "Overall MAE",
    "relative_l2": "Overall relative L2",
}
paper_values = {
    "steep_mae": ("0.0218, 0.0337, 0.0307", "0.0083, 0.0108, 0.0070"),
    "steep_rmae": ("0.118, 0.117, 0.177", "0.004, 0.038, 0.040"),
    "steep_rrmse": ("0.091, 0.111, 0.167", "0.039, 0.033, 0.039"),
}
physics.create_metrics_table("advection", labels, paper_values)

# %% tags=["hide-input", "result"]
runs = run_comparison("advection", profile, seed, effort)
glue(**physics.summarize_runs(runs, "relative_l2"))
points = create_grid(equation)
fields = {key: run.model.predict(speed, points=points)[0] for key, run in runs.items()}
figure = physics.plot_fields(equation.domain, equation.exact(speed, points)[0], fields, "s")
caption = "The solution for one unseen speed, and each network's error. "
show(figure, "advection-maps", caption + physics.describe_runs("advection", runs))

# %% [markdown]
# (advection-verdicts)=
# ## Verdict
#
# By {ref}`the rules <verdicts>`, both networks must halve the mean solution's error before their
# ranking counts, and the verdict must be the same at two budgets, or come from the paper's
# protocol. Here neither network halves that error.

# %% tags=["hide-input"]
create_verdict_table(build_claims("advection"))

# %% [markdown]
# ## Our own questions
#
# Does the paper's cut appear at equal time, or with the optimiser, loss and sampling of
# `fit_physics`?

# %% tags=["hide-input"]
create_verdict_table(build_own_questions("advection"))

# %% [markdown]
# How do other methods do at the base budget? The gated network of {cite:t}`wang2022` mixes the
# input and the point into every layer. {doc}`fit_physics <../book/physics>` differs in its training
# as well as its network.

# %% tags=["hide-input"]
physics.create_methods_table("advection")

# %% [markdown]
# With minutes in place of seconds, `tests/benchmarks/physics.py` measures `fit_physics` on one
# seed. DeepXDE runs in its fastest mode, zero coordinate shift, on as many cores.

# %% tags=["hide-input", "result"]
solver_scores = score_model(SimpleNamespace(predict=solve_box_scheme), equation)
glue(grid_error=solver_scores["relative_l2"])
physics.create_benchmark_table("advection")

# %% [markdown]
# The published 0.95% {cite:p}`wang2022` was scored against Wendroff's scheme on a 100×100 grid.
# On our test speeds that scheme is itself {glue:text}`grid_error:.2%` from the exact solution. So
# that figure cannot tell how accurate the published network is below about this level, and a
# perfect network would not have scored much better.
#
# (physics-ablation)=
# ## An ablation of `fit_physics`
#
# Each line changes one {doc}`choice of fit_physics <../book/physics>`, and gives the factor by
# which the error grows, with its 95% interval over the paired seeds. The error is relative L2, and
# for Euler it is the density's mean absolute error near the jump. Every run takes 700 steps, and
# the paper's networks take {term}`SOAP` at a lower rate, 0.003.

# %% tags=["hide-input"]
physics.create_ablation_table()

# %% [markdown]
# In runs this short, the network and the normalisation matter most, though the eikonal runs vary
# too much between seeds to say by how much. The logarithmic loss helps on all three problems. So
# does SOAP, but barely on Euler. New inputs at each step matter only where the input is a function.
# At this length, neither adaptive sampling nor L-BFGS gains anything. Time marching, which widens
# the sampled range of $t$ during training, makes little difference, but stays in the defaults
# because, without it, a solution that grows from a small start can collapse to zero.
#
# ## Where we depart from the paper
#
# The paper trains on 1,000 speeds, with Adam at a learning rate of 0.001. It gives no batch size or
# step count, so the `paper` profile takes those of {cite:t}`wang2021`, with their weight $\lambda$.
# {ref}`The departures that all three problems share <multistep-protocol>` come on top of these.
#
# | | CPU recipe | `paper` profile |
# |---|---|---|
# | Steps | {glue:text}`base_steps:,.0f` at the base budget | 300,000 |
# | Speeds a step | 16 of the 1,000 | 100 of the 1,000 |
# | Points a speed | 32 inside, 16 a condition | 100 inside, 50 a condition |
# | Branch input | Principal components of the sensors | The 100 sensors, as in the paper |
# | Weight $\lambda$ | 1, after normalisation | 100, where Eq. 11 has 1 |
#
# - **Test set.** The paper scores three speeds in a region drawn on a figure, and we score 100.
# - **Table 2's** rMAE of 0.004 is probably a misprint for about 0.04.

# %% [markdown]
# ## Exercises
#
# **1. Find the kink.** For the constant speed $u = 2$, write the solution by hand. Where is the
# kink at $t = 0.25$? Check your formula against `Advection().exact`.

# %% tags=["solution", "hide-cell"]
x = np.linspace(0, 1, 101)
inflow_time = 0.25 - x / 2  # t - τ(x): when the value at x entered, if that is after t = 0
by_hand = np.where(inflow_time > 0, np.sin(np.pi * inflow_time / 2), np.sin(np.pi * (x - 2 * 0.25)))
exact = Advection().exact(np.full((1, 100), 2.0), np.stack([x, np.full_like(x, 0.25)], axis=1))[0]
print(f"The kink is at x = ut = {x[exact.argmin()]:.2f}")
assert np.allclose(by_hand, exact) and x[exact.argmin()] == 0.5

# %% [markdown]
# **2. Has it learnt the operator?** For 20 new speeds, compute the trained network's mean absolute
# error on a grid. Then ignore the speed, and predict the mean of 100 other solutions. Guess first:
# does the network halve that error?

# %% tags=["solution", "hide-cell"]
test_speeds = Advection().sample(20, np.random.default_rng(3))
grid = torch.cartesian_prod(torch.linspace(0, 1, 30), torch.linspace(0, 1, 30))
exact = Advection().exact(test_speeds, grid.numpy())
predicted = predict(torch.tensor(test_speeds).float(), *grid.T[:, None]).detach().numpy()
mean_solution = Advection().exact(speeds[:100].numpy(), grid.numpy()).mean(axis=0)
network_error = np.abs(predicted - exact).mean()
trivial_error = np.abs(mean_solution - exact).mean()
print(f"The network: {network_error:.3f}. The mean solution: {trivial_error:.3f}")
# No. The solutions resemble one another, so a plausible picture proves little. That is why a
# verdict needs both networks to halve the mean solution's error.
assert network_error > trivial_error / 2

# %% [markdown]
# **3. Why weight the conditions?** Any constant has zero residual. Which constant has the least
# loss, and how large is that loss with $\lambda = 1$? Use Eq. 13's single mean, over as many
# initial points as inflow points.

# %% tags=["solution", "hide-cell"]
z = np.linspace(0, 1, 10_001)
condition_values = np.concatenate([np.sin(np.pi * z), np.sin(np.pi * z / 2)])
constant, loss = condition_values.mean(), condition_values.var()
print(f"s = {constant:.3f} has the loss {loss:.3f}")
# The best constant is 2/π. A wrong slope of 1 already costs a residual of 1 or more, which
# is ten times that loss, so training is drawn towards flat solutions. A larger λ counters that.
assert np.isclose(constant, 2 / np.pi, atol=1e-3) and loss < 0.1

# %% [markdown]
# To change the short run of this page: `mfop run advection -p effort 10` trains for ten times as
# long, and `mfop run advection -p case 7` draws another speed.
