# %% [markdown]
# # A moving jump in the Euler equations
#
# Can a physics-informed operator keep a discontinuity sharp, and does the multi-step network
# ({cite:year}`multistep2024`) cut the error there by 75%? Our verdict on that is
# *{glue:text}`verdict`* ({glue:text}`conditions`). In those runs the density's error near the jump
# is {glue:text}`deeponet_error:.2g` for PIDeepONet, {glue:text}`multistep_error:.2g` for the
# multi-step network, and {glue:text}`trivial_error:.2g` for a predictor that ignores the input. Our
# `mfop.fit_physics` reaches {glue:text}`default_error:.2g` in {glue:text}`default_seconds:.0f`
# core-seconds.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
effort = 1.0  # multiplies the steps of the run behind the maps
a = 5.0  # the density on the left, in the figures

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
from mfop.study import load_benchmark

use_style()
glue(**physics.summarize_records("euler"))
glue(longer_steep_mae=load_benchmark("physics")["euler_multistep"]["steep_mae"])
show(
    physics_diagrams.plot_contact_discontinuity(),
    "euler-problem",
    "Left: the jump, with the paper's 1,000 collocation points (grey) and 60 initial and 60 "
    "boundary points (blue). Right: a smeared jump has no residual either. We score the orange "
    "band.",
)

# %% [markdown]
# ## The problem
#
# A gas has a density $\rho$, velocity $u$, pressure $p$ and specific total energy $E$. (In this
# chapter $u$ and $p$ are those fields, and the operator's input is $a$.) Its mass, momentum and
# energy are conserved:
#
# $$ \frac{\partial U}{\partial t} + \frac{\partial f(U)}{\partial x} = 0, \tag{Eq. 19} $$
#
# where the conserved quantities $U$ and their fluxes $f$ are (Eq. 20)
#
# $$
# U = \begin{pmatrix} \rho \\ \rho u \\ \rho E \end{pmatrix}, \quad
# f = \begin{pmatrix} \rho u \\ \rho u^2 + p \\ u\,(\rho E + p) \end{pmatrix} .
# $$
#
# It is an ideal gas, with the ratio of specific heats $\gamma = 1.4$ (Eq. 21):
#
# $$ p = (\gamma - 1)\,\big(\rho E - \tfrac12 \rho u^2\big) . $$
#
# The domain is $x \in [0, 1]$ and $t \in [0, 2]$, up to the time of the paper's Figure 13. The gas
# starts as $(\rho, u, p) = (a, 0.1, 1)$ left of $x = 0.5$ and as $(1, 0.1, 1)$ right of it
# (Eq. 22), and the two ends keep those states. The operator takes $a \in [1.2, 5.4]$ to all three
# fields. In the exact solution (Eq. 23), $u$ and $p$ never change, and the jump in density drifts
# with the gas, along $x = 0.5 + 0.1\,t$. It is a *contact discontinuity*.
#
# With $u$ and $p$ constant, any smooth density profile that drifts with the gas has no residual at
# all. Only the initial condition asks for a sharp one, and the sharper the front, the fewer random
# points land on it. So a network must become very steep on little evidence. A second step may help
# with that, as the slopes of two composed functions multiply.
#
# The library expands the derivatives of Eq. 19 by the product rule:

# %% tags=["remove-input"]
show_source(problems.Euler.residual, problems.Euler.conditions)

# %% [markdown]
# ## Build and train it
#
# With three fields, the branch and the transition network each give three groups of coefficients,
# and the trunk is shared. Here autograd differentiates $U$ and $f$ directly. `predict` scales the
# outputs for $u$ and $p$ down around their initial values, which the paper does not do. Without
# that, so short a run barely moves the front.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import torch

from mfop.models.physics import NetworkLayout
from mfop.training.loop import Budget, train
from mfop.training.optimisers import Adam, Schedule

torch.manual_seed(0)
layout = NetworkLayout("multistep", branch=(32,), trunk=(32, 32, 16), head=(32,))
network = layout.build(feature_count=1, dimension_count=2, channel_count=3, seed=0)


def predict(a, x, t):  # each is (rows, 1), and so are the three results
    outputs = network(a / 2 - 1.6, torch.stack([10 * x - 5, t - 1], dim=-1))
    return 2 + outputs[..., 0], 0.1 + outputs[..., 1] / 100, 1 + outputs[..., 2] / 100


def differentiate(values, coordinate):
    return torch.autograd.grad(values.sum(), coordinate, create_graph=True)[0]


def compute_loss(step):
    a = 1.2 + 4.2 * torch.rand(128, 1)
    x, t = (torch.rand(128, 1, requires_grad=True) * size for size in (1, 2))
    rho, u, p = predict(a, x, t)
    energy = p / 0.4 + rho * u**2 / 2
    laws = [(rho, rho * u), (rho * u, rho * u**2 + p), (energy, u * (energy + p))]  # Eq. 20
    loss = sum((differentiate(U, t) + differentiate(f, x)).square().mean() for U, f in laws)
    for edge_x, edge_t in [(x, 0 * t), (x.round(), t)]:  # t = 0; then x = 0 or 1
        rho, u, p = predict(a, edge_x, edge_t)
        errors = [rho - torch.where(edge_x < 0.5, a, 1), 100 * (u - 0.1), 100 * (p - 1)]
        loss = loss + torch.stack(errors).square().mean()
    return loss


train(network.parameters(), compute_loss, Adam(0.01, Schedule("linear")), Budget(steps=300))

x, ones = torch.linspace(0, 1, 400)[:, None], torch.ones(400, 1)
density = predict(5 * ones, x, 2 * ones)[0].detach()
plt.plot(x, density, x, torch.where(x < 0.7, 5, 1), "k:")
_ = plt.gca().set(xlabel="x", ylabel="Density at t = 2", title="a = 5; dotted is exact")

# %% tags=["remove-input", "result"]
glue(demo_error=(density - torch.where(x < 0.7, 5, 1)).abs().mean())

# %% [markdown]
# The front has reached the right place, but is smeared, and overshoots.

# %% [markdown]
# ## Evidence
#
# The score is the density's mean absolute error (MAE) in the band $|x - 0.5 - 0.1\,t| \le 0.05$,
# over 100 unseen values of $a$. {ref}`Every comparison <multistep-protocol>` trains the two
# networks for equal steps, on paired seeds.

# %% tags=["hide-input"]
show(
    physics_budgets.plot_budget_curves("euler"),
    "euler-budgets",
    "The recorded runs. Markers are geometric means, and bars span the seeds.",
)

# %% [markdown]
# The table has the mean ± standard deviation over seeds, and the cut in error with its 95%
# interval. The paper's figures are the means of its Table 5. It does not give the width of its
# band, so compare its cut with ours, and not the size of its errors (exercise 3).

# %% tags=["hide-input"]
physics_budgets.create_budget_table("euler")

# %% [markdown]
# The runs above use one learning rate for both networks. A search tries four rates for each, with
# one seed at four times the base budget. It scores validation inputs, and no verdict uses it:

# %% tags=["hide-input"]
physics_budgets.create_search_table("euler")

# %% tags=["hide-input"]
show(physics.plot_losses("euler"), "euler-losses", "The loss of each run behind the verdict.")

# %% [markdown]
# These are {ref}`the paper's other measures <multistep-metrics>`, for the runs behind the verdict,
# with its Table 5 in brackets. The thickness is the length over which the density lies between 10%
# and 90% of the jump, for $a = 5$ at $t = 2$. The worst $a$ is taken over the test values and both
# ends of the range.

# %% tags=["hide-input"]
labels = {
    "a4.4_mae": "Band MAE, a = 4.4",
    "a4.4_rmae": "Band rMAE, a = 4.4",
    "a4.4_rrmse": "Band rRMSE, a = 4.4",
    "a5.0_mae": "Band MAE, a = 5",
    "a5.0_rmae": "Band rMAE, a = 5",
    "a5.0_rrmse": "Band rRMSE, a = 5",
    "worst_steep_mae": "Band MAE, worst a",
    "thickness": "Thickness",
    "mae": "Overall density MAE",
    "velocity_mae": "Velocity MAE",
    "pressure_mae": "Pressure MAE",
}
paper_values = {
    "a4.4_mae": ("0.6567", "0.1704"),
    "a4.4_rmae": ("0.2432", "0.0631"),
    "a4.4_rrmse": ("0.3177", "0.1583"),
    "a5.0_mae": ("0.7726", "0.1918"),
    "a5.0_rmae": ("0.2575", "0.0639"),
    "a5.0_rrmse": ("0.3308", "0.1650"),
}
physics.create_metrics_table("euler", labels, paper_values)

# %% tags=["hide-input", "result"]
equation = PROBLEMS["euler"]
runs = run_comparison("euler", profile, seed, effort)
glue(**physics.summarize_runs(runs, "steep_mae"))
models = {key: run.model for key, run in runs.items()}
for model in models.values():
    model.input_support = None  # `a` may be outside the training range

inputs = np.array([[a]])
points = create_grid(equation, 140)
densities = {key: model.predict(inputs, points=points)[0, :, 0] for key, model in models.items()}
exact_density = equation.exact(inputs, points)[0, :, 0]
figure = physics.plot_fields(equation.domain, exact_density, densities, "Density")
caption = f"The density for $a = {a}$, and each network's error. "
show(figure, "euler-maps", caption + physics.describe_runs("euler", runs))

# %% tags=["hide-input"]
figure = physics.plot_euler_profiles(models, a)
show(figure, "euler-profiles", "That run at $t = 2$, as in the paper's Figure 13.")

# %% [markdown]
# (euler-verdicts)=
# ## Verdict
#
# By {ref}`the rules <verdicts>`, both networks must halve the mean solution's error before their
# ranking counts, and the verdict must be the same at two budgets, or come from the paper's
# protocol. Here neither network halves that error.

# %% tags=["hide-input"]
create_verdict_table(build_claims("euler"))

# %% [markdown]
# ## Our own questions
#
# Does the paper's cut appear at equal time, or with the optimiser, loss and sampling of
# `fit_physics`?

# %% tags=["hide-input"]
create_verdict_table(build_own_questions("euler"))

# %% [markdown]
# How do other methods do at the base budget? The gated network of {cite:t}`wang2022` mixes the
# input and the point into every layer. {doc}`fit_physics <../book/physics>` differs in its training
# as well as its network.

# %% tags=["hide-input"]
physics.create_methods_table("euler")

# %% [markdown]
# `fit_physics` uses no artificial viscosity, and is not told where the front goes.
# {ref}`The ablation <physics-ablation>` shows which of its choices matter. With minutes in place of
# seconds, `tests/benchmarks/physics.py` measures `fit_physics` on one seed. In that benchmark's one
# longer run, the multi-step network reaches a band error of {glue:text}`longer_steep_mae:.2g`, as a
# mean over $a$. The table compares the two at their worst $a$. PIDeepONet has no such run.

# %% tags=["hide-input"]
physics.create_benchmark_table("euler")

# %% [markdown]
# ## Where we depart from the paper
#
# The paper trains on 50 values of $a$ for 60,000 steps, with 1,000 collocation, 60 initial and 60
# boundary points. Its learning rate starts at 0.005, and falls by 5% every 3,000 steps.
# {ref}`The departures that all three problems share <multistep-protocol>` come on top of these.
#
# | | CPU recipe | `paper` profile |
# |---|---|---|
# | Steps | {glue:text}`base_steps:,.0f` at the base budget | 60,000 |
# | Values of $a$ a step | 4 of the 50 | All 50 |
# | Points a value | 128 inside, 60 a condition | 1,000 inside, 60 a condition |
# | Learning rate | Peaks at 0.001, and falls linearly to zero | The paper's |
#
# - **Boundary points.** Each end has 60 of its own.
# - **Normalisation.** The CPU recipe finds from the equation that $u$ and $p$ vary far
#   less than $\rho$, and scales both networks' outputs to suit. The `paper` profile does not.
# - **rMAE.** Ours follows Eq. 15. Table 5's equals its MAE divided by $(a + 1)/2$, which Eq. 15
#   does not give.
# - **A contact is not a shock.** Nothing here shows that the method finds a shock's speed, which a
#   pointwise residual does not fix.

# %% [markdown]
# ## Exercises
#
# **1. A wrong answer with no residual.** Take $\rho = 3 - 2 \tanh\big((x - 0.5 - 0.1\,t) / w\big)$
# with the width $w = 0.06$, $u = 0.1$ and $p = 1$. Compute its three residuals with
# `differentiate`.

# %% tags=["solution", "hide-cell"]
x, t = torch.rand(2, 1000, dtype=torch.float64, requires_grad=True)
rho, u, p = 3 - 2 * torch.tanh((x - 0.5 - 0.1 * t) / 0.06), 0.1, 1.0
energy = p / 0.4 + rho * u**2 / 2
laws = [(rho, rho * u), (rho * u, rho * u**2 + p), (energy, u * (energy + p))]
residuals = torch.stack([differentiate(U, t) + differentiate(f, x) for U, f in laws])
print(f"The largest residual is {residuals.abs().max().item():.0e}")
# With u and p constant, each law is a multiple of ρ_t + u ρ_x = 0, for any drifting shape.
assert residuals.abs().max() < 1e-10

# %% [markdown]
# **2. How sharp can fixed points make it?** The paper gives 60 random initial points. Any front
# that fits between the two nearest to $x = 0.5$ has no loss. How wide is that gap, on average?
# Estimate it by simulation.

# %% tags=["solution", "hide-cell"]
torch.manual_seed(0)
offsets = torch.rand(10_000, 60) - 0.5
right_gaps = offsets.where(offsets > 0, 0.5).amin(dim=1)
left_gaps = -offsets.where(offsets < 0, -0.5).amax(dim=1)
mean_gap = (left_gaps + right_gaps).mean().item()
print(f"The mean gap is {mean_gap:.3f}")
# It is 2/61, a third of our band: twice the mean spacing, as a given point tends to lie in a wide
# gap. New points at every step remove this limit, so we draw them.
assert abs(mean_gap - 2 / 61) < 0.002

# %% [markdown]
# **3. Halve the band.** Compute the mean absolute error of the profile of exercise 1, with
# $w = 0.005$, in bands of half-width 0.05 and 0.025. Predict the ratio first.

# %% tags=["solution", "hide-cell"]
band_errors = []
for half_width in (0.05, 0.025):
    offsets = torch.linspace(-half_width, half_width, 10_000)
    errors = 3 - 2 * torch.tanh(offsets / 0.005) - torch.where(offsets < 0, 5, 1)
    band_errors.append(errors.abs().mean().item())
print(f"Band errors: {band_errors[0]:.3f} and {band_errors[1]:.3f}")
# The error's integral is fixed, so its mean doubles. A band error means little without the band's
# width, but the ratio of two networks' errors keeps its meaning if both fronts fit in the band.
assert abs(band_errors[1] / band_errors[0] - 2) < 0.05

# %% [markdown]
# To change the short run of this page: `mfop run euler -p effort 5` trains for five times as long,
# and `mfop run euler -p a 7` tries an input outside the training range.
