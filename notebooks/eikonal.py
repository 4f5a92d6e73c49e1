# %% [markdown]
# # Signed distance from the eikonal equation
#
# Can an operator learn the distance to a curve from $|\nabla s| = 1$ alone, and does the multi-step
# network ({cite:year}`multistep2024`) cut the error by 36%? Our verdict on that is
# *{glue:text}`verdict`* ({glue:text}`conditions`). In those runs the root mean square error is
# {glue:text}`deeponet_error:.2g` for PIDeepONet, {glue:text}`multistep_error:.2g` for the
# multi-step network, and {glue:text}`trivial_error:.2g` for a predictor that ignores the radius.
# Our `mfop.fit_physics` reaches {glue:text}`default_error:.2g` in {glue:text}`default_seconds:.0f`
# core-seconds.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
effort = 1.0  # multiplies the steps of the run behind the maps
radius = 0.6  # of the circle in the maps

# %% tags=["remove-input"]
import numpy as np

from mfop.equations import problems
from mfop.papers.equations.claims import build_claims, build_own_questions
from mfop.papers.equations.comparisons import PROBLEMS, run_comparison
from mfop.papers.equations.scores import create_grid
from mfop.plots import physics, physics_budgets, physics_diagrams
from mfop.plots.page import glue, show, show_source
from mfop.plots.style import use_style
from mfop.plots.tables import create_verdict_table

use_style()
glue(**physics.summarize_records("eikonal"))
show(
    physics_diagrams.plot_eikonal_solutions(),
    "eikonal-problem",
    "Left: the 100 points of a circle are the input, and the signed distance is the output. "
    "Right: all three curves have slope ±1 and are zero on the circle. Only $s$ is concave.",
)

# %% [markdown]
# ## The problem
#
# The distance to a curve grows at unit rate away from it. So on the square $[-1, 1]^2$ we seek
# $s(x, y)$ with
#
# $$ \|\nabla s\| = 1, \tag{Eq. 24} $$
#
# and $s = 0$ on the curve. That is a circle about the origin, with a radius $r$ between 0 and 1.
# The operator takes 100 points of it, as 200 numbers, to the *signed distance*, which is positive
# inside and negative outside (Eq. 25): $s = r - \sqrt{x^2 + y^2}$. The paper does not give the
# square, the range of $r$ or the form of the residual, $s_x^2 + s_y^2 - 1$. We take them from
# {cite:t}`wang2021`.
#
# Eq. 24 has many solutions. Away from their kinks, $-s$ and $\pm|s|$ satisfy it too, and so does
# any radial profile whose slope switches between $+1$ and $-1$. The paper does not say how its
# training selects Eq. 25 among them. We add the condition that singles out the signed distance to
# any convex curve: it is concave. For random pairs of points $q$ and $q'$, the chord must not lie
# above the function:
#
# $$ \frac{s(q) + s(q')}{2} \le s\Big(\frac{q + q'}{2}\Big) . $$
#
# Any excess joins the loss as one more condition. It gives no value of the solution, and every
# network gets it. In the library, `at()` is the network at random points, and `roll` pairs each
# with the next:

# %% tags=["remove-input"]
show_source(problems.Eikonal.residual, problems.Eikonal.conditions)

# %% [markdown]
# ## Build and train it
#
# The input is now a shape, and the condition sits on points that differ from input to input. To
# settle the sign in few steps, this cell penalises the chord's excess itself, and not its square.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import torch

from mfop.models.physics import NetworkLayout
from mfop.training.loop import Budget, train
from mfop.training.optimisers import Adam, Schedule

torch.manual_seed(0)
angle = torch.linspace(0, 2 * torch.pi, 100)
unit_circle = torch.stack([angle.cos(), angle.sin()], dim=1)
layout = NetworkLayout("multistep", branch=(32,), trunk=(32, 32, 16), head=(32,))
network = layout.build(feature_count=200, dimension_count=2, channel_count=1, seed=0)


def predict(curves, points):  # (cases, 100, 2) and (cases, points, 2) give (cases, points)
    return network(curves.flatten(1) / 10, 4 * points)[..., 0]


def compute_loss(step):
    curves = torch.rand(32, 1, 1) * unit_circle
    points = 2 * torch.rand(32, 4, 2, requires_grad=True) - 1
    s = predict(curves, points)
    (gradient,) = torch.autograd.grad(s.sum(), points, create_graph=True)
    residual = gradient.square().sum(dim=-1) - 1
    on_curve = predict(curves, curves[:, torch.randint(100, (4,))])
    midpoints = (points + points.roll(1, dims=1)) / 2
    convexity = ((s + s.roll(1, dims=1)) / 2 - predict(curves, midpoints)).relu()
    return (residual**2 + 10 * on_curve**2 + 10 * convexity).mean()


train(network.parameters(), compute_loss, Adam(0.01, Schedule("linear")), Budget(steps=600))

x = torch.linspace(-1, 1, 201)
section = torch.stack([x, torch.zeros_like(x)], dim=1)[None]
for r in (0.3, 0.6, 0.9):
    plt.plot(x, predict(r * unit_circle[None], section)[0].detach(), x, r - x.abs(), "k:")
_ = plt.gca().set(xlabel="x", ylabel="s at y = 0", title="Three radii; dotted is exact")

# %% tags=["remove-input", "result"]
glue(demo_tip=predict(0.6 * unit_circle[None], section).detach().max())

# %% [markdown]
# The slopes are right, and the error is at the tip of the cone, which a smooth network must round.

# %% [markdown]
# ## Evidence
#
# The score is the root mean square error (RMSE) on a 100×100 grid, which the paper calls the "L2
# norm error", over 100 unseen circles. {ref}`Every comparison <multistep-protocol>` trains the two
# networks for equal steps, on paired seeds.

# %% tags=["hide-input"]
show(
    physics_budgets.plot_budget_curves("eikonal"),
    "eikonal-budgets",
    "The recorded runs. Markers are geometric means, and bars span the seeds.",
)

# %% [markdown]
# The table has the mean ± standard deviation over seeds, and the cut in error with its 95%
# interval. The paper's figures are the means of its three circles: two in Table 7, and one in its
# text.

# %% tags=["hide-input"]
physics_budgets.create_budget_table("eikonal")

# %% [markdown]
# The runs above use one learning rate for both networks. A search tries four rates for each, with
# one seed at four times the base budget. It scores validation inputs, and no verdict uses it:

# %% tags=["hide-input"]
physics_budgets.create_search_table("eikonal")

# %% tags=["hide-input"]
show(physics.plot_losses("eikonal"), "eikonal-losses", "The loss of each run behind the verdict.")

# %% [markdown]
# These are {ref}`other measures <multistep-metrics>`, for the runs behind the verdict, with the
# paper's Table 7 in brackets. The tip is the tenth of the grid nearest the origin, where the
# gradient turns fastest.

# %% tags=["hide-input"]
labels = {"rmse": "RMSE", "mae": "MAE", "relative_l2": "Relative L2", "steep_mae": "MAE at the tip"}
paper_values = {
    "rmse": ("0.00313, 0.00523", "0.00153, 0.00378"),
    "mae": ("0.00125, 0.00122", "0.00064, 0.00083"),
}
physics.create_metrics_table("eikonal", labels, paper_values)

# %% tags=["hide-input", "result"]
equation = PROBLEMS["eikonal"]
runs = run_comparison("eikonal", profile, seed, effort)
glue(**physics.summarize_runs(runs, "relative_l2"))
circle = equation.create_circle_inputs(np.array([radius]))
points = create_grid(equation)
fields = {key: run.model.predict(circle, points=points)[0] for key, run in runs.items()}
exact = equation.exact(circle, points)[0]
figure = physics.plot_fields(equation.domain, exact, fields, "s", contour_level=0)
caption = f"The solution for the radius {radius}, with $s = 0$ in white, and each network's error. "
show(figure, "eikonal-maps", caption + physics.describe_runs("eikonal", runs))

# %% [markdown]
# The recorded losses stay on a plateau for hundreds of steps. A short run may not get far from it,
# so this run may rank the two networks differently from the records.
#
# (eikonal-verdicts)=
# ## Verdict
#
# By {ref}`the rules <verdicts>`, both networks must halve the mean solution's error before their
# ranking counts, and the verdict must be the same at two budgets, or come from the paper's
# protocol. Here PIDeepONet halves that error and the multi-step network does not. It is far worse
# in these runs, and we have no longer run to show whether it catches up.

# %% tags=["hide-input"]
create_verdict_table(build_claims("eikonal"))

# %% [markdown]
# ## Our own questions
#
# Does the paper's cut appear at equal time, or with the optimiser, loss and sampling of
# `fit_physics`?

# %% tags=["hide-input"]
create_verdict_table(build_own_questions("eikonal"))

# %% [markdown]
# How do other methods do at the base budget? The gated network of {cite:t}`wang2022` mixes the
# input and the point into every layer. {doc}`fit_physics <../book/physics>` differs in its training
# as well as its network.

# %% tags=["hide-input"]
physics.create_methods_table("eikonal")

# %% [markdown]
# With minutes in place of seconds, `tests/benchmarks/physics.py` measures `fit_physics` on one
# seed. The published figure {cite:p}`wang2021` was reached without the concavity condition, so the
# two are not comparable.

# %% tags=["hide-input"]
physics.create_benchmark_table("eikonal")

# %% [markdown]
# ## Where we depart from the paper
#
# The paper trains on 1,000 circles, with Adam at a learning rate of 0.001. It gives no batch size
# or step count, so the `paper` profile takes those of {cite:t}`wang2021`.
# {ref}`The departures that all three problems share <multistep-protocol>` come on top of these.
#
# | | CPU recipe | `paper` profile |
# |---|---|---|
# | Steps | {glue:text}`base_steps:,.0f` at the base budget | 40,000 |
# | Circles a step | 4 of the 1,000 | 100 of the 1,000 |
# | Points a circle | 128 inside, 100 on it | 100 inside, 100 on it |
# | Branch input | One principal component | The 200 numbers, as in the paper |
#
# - **The concavity condition** is ours, in both recipes.
# - **The inputs.** All 200 numbers follow from the radius, so one principal component holds them.
# - **Test set.** The paper scores three circles, and we score 100.

# %% [markdown]
# ## Exercises
#
# **1. Which term rejects which solution?** For $r = 0.6$, compute the residual and the concavity
# penalty of $s$, $-s$, $|s|$ and $-|s|$ at random points. All four are zero on the circle.

# %% tags=["solution", "hide-cell"]
candidates = {"s": lambda s: s, "-s": torch.neg, "|s|": torch.abs, "-|s|": lambda s: -s.abs()}
torch.manual_seed(0)
points = 2 * torch.rand(2000, 2, requires_grad=True) - 1
midpoints = (points + points.roll(1, dims=0)) / 2
for name, transform in candidates.items():
    s, middle = (transform(0.6 - positions.norm(dim=1)) for positions in (points, midpoints))
    (gradient,) = torch.autograd.grad(s.sum(), points)
    residual = (gradient.square().sum(dim=1) - 1).abs().mean().item()
    penalty = ((s + s.roll(1)) / 2 - middle).relu().mean().item()
    print(f"{name:>4}: residual {residual:.3f}, penalty {penalty:.3f}")
    # The residual cannot tell them apart. The penalty is zero for the signed distance alone.
    assert residual < 1e-4 and (penalty < 1e-4) == (name == "s")

# %% [markdown]
# **2. Give it an ellipse.** The network reads 100 points of a curve, so it accepts any curve. Give
# it an ellipse with the half-axes 0.8 and 0.3. Is its output zero on the ellipse?

# %% tags=["solution", "hide-cell"]
curves = torch.stack([0.55 * unit_circle, torch.tensor([0.8, 0.3]) * unit_circle])
circle_error, ellipse_error = predict(curves, curves).abs().mean(dim=1).tolist()
print(f"Mean |s| on the curve: {circle_error:.3f} for a circle, {ellipse_error:.3f} for an ellipse")
# No. The training inputs had 200 numbers but one degree of freedom, the radius. An operator
# generalises over the inputs that it was trained on, and no further.
assert ellipse_error > 3 * circle_error

# %% [markdown]
# To change the short run of this page: `mfop run eikonal -p effort 10` trains for ten times as
# long, and `mfop run eikonal -p radius 0.05` shrinks the circle onto the tip of the cone.
