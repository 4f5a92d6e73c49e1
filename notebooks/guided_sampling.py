# %% [markdown]
# # Guided sampling
#
# Does it help to put a tenth of the high-fidelity training points where the low-fidelity network
# changes fastest {cite:p}`yang2025`? With interpolated scores, it lowers our test error by
# {glue:text}`flow_guided_tuned_effect`, against the paper's 20.7%: *{glue:text}`flow_guided_tuned`*
# ({glue:text}`flow_guided_tuned_conditions`). The verdict on "40% fewer cases suffice" is then
# *{glue:text}`flow_fewer_cases_tuned`*. With the paper's recipe, the verdict on guided sampling is
# *{glue:text}`flow_guided`*.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
case = 0

# %% tags=["hide-input"]
import numpy as np

from mfop import study
from mfop.models import guidance
from mfop.papers.flow.claims import build_claims, build_tuned_claims
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import Setup
from mfop.plots import flow as plots
from mfop.plots.flow_diagrams import draw_guidance_diagram
from mfop.plots.flow_evidence import (
    create_evidence_table,
    find_row,
    load_records,
    plot_recorded_errors,
)
from mfop.plots.page import glue, show, show_source
from mfop.plots.style import use_style
from mfop.plots.tables import create_grid_table, create_recipe_verdict_table, describe_claims
from mfop.training.subsampling import Subsampling

use_style()
reference_tables = build_tables("reference")

# %% [markdown]
# ## The idea

# %% tags=["remove-input"]
show(
    draw_guidance_diagram(),
    "guided-diagram",
    "The network from coarse data chooses some of the fine training points. The maps are sketches.",
)

# %% [markdown]
# The second phase of {doc}`fine-tuning <transfer>` trains on only
# $n = 16^2$ {doc}`spatial points <subsampling>` of each case. Some of them might be better spent
# where the flow changes fast, and the network of the first phase, $\hat\omega^\mathrm{LF}$, already
# has an idea where that is. For a case with parameters $\mathbf{u}$, the paper's Algorithm 1 is:
#
# 1. Score each point $\mathbf{x}$ of the fine grid by its mean rate of change over the $N_t = 201$
#    times $t_j$, with the derivative from automatic differentiation (lines 4 to 9):
#
#    $$
#    s(\mathbf{x}) = \frac{1}{N_t} \sum_{j=1}^{N_t} \left|
#    \frac{\partial \hat\omega^\mathrm{LF}}{\partial t}(\mathbf{u}, t_j, \mathbf{x}) \right|
#    $$
#
# 2. Square the scores, and normalise them to probabilities (lines 10 and 11):
#
#    $$
#    p(\mathbf{x}) = s(\mathbf{x})^2 \Big/ \sum_{\mathbf{x}'} s(\mathbf{x}')^2
#    $$
#
# 3. Draw $rn$ points, rounded, from $p$, and the other $(1 - r)n$ uniformly from the rest, so that
#    the whole domain stays covered (lines 13 and 14). The *sampling ratio* is $r = 0.1$.
#
# The network is then fine-tuned on those points, at every time. The loss is not reweighted. The
# paper's baseline, *residual sampling*, replaces the derivative in step 1 with that network's
# error, $|\hat\omega^\mathrm{LF} - \omega^\mathrm{HF}|$, where $\omega^\mathrm{HF}$ is the fine
# simulation.
#
# ## The code
#
# These are the three steps. mfop's code calls a spatial point a *site*: `self.sites` is
# $n$, `self.ratio` is $r$, and `guide[case]` is $p$.

# %% tags=["remove-input"]
show_source(
    guidance.differentiate_in_time, guidance.convert_to_probabilities, Subsampling.choose_sites
)

# %% [markdown]
# This cell does both phases on a synthetic pulse that travels at the speed $u$, with $t$ in $[-1,
# 1]$. It guides 4 of 16 points, so that they are easy to see.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import torch

from mfop.nets.deeponet import build_deeponet


def train_on_pulses(parameters, u, points, width, learning_rate):
    expected = torch.exp(-(((points[..., 1:] - u[:, None] * points[..., :1]) / width) ** 2))
    optimiser = torch.optim.Adam(parameters, learning_rate)
    for _ in range(300):
        optimiser.zero_grad()
        (network(u, points) - expected).square().mean().backward()
        optimiser.step()


network = build_deeponet("product", [1, 32], [2, 32, 32], [64, 16], 1, torch.manual_seed(0))
low_u, low_points = torch.linspace(-1, 1, 100)[:, None], 2 * torch.rand(100, 8, 2) - 1
train_on_pulses(network.parameters(), low_u, low_points, 0.3, 1e-2)  # phase 1: a wider pulse

# The four high-fidelity cases, at 11 times and 128 positions.
u, x = torch.tensor([[0.4], [-0.8], [-0.3], [0.9]]), torch.linspace(-1, 1, 128)
grid = torch.cartesian_prod(torch.linspace(-1, 1, 11), x).view(11, 128, 2)

points = grid.view(1, -1, 2).repeat(len(u), 1, 1).requires_grad_()
(gradient,) = torch.autograd.grad(network(u, points).sum(), points)  # ∂ω/∂t and ∂ω/∂x
scores = gradient[..., 0].view(len(u), 11, 128).abs().mean(1)  # step 1
probabilities = scores.square() / scores.square().sum(1, keepdim=True)  # step 2
guided = torch.multinomial(probabilities, 4)  # step 3
is_unused = torch.ones_like(scores).scatter(1, guided, 0)
uniform = torch.multinomial(is_unused, 12)

high_points = grid[:, torch.cat([guided, uniform], 1)].transpose(0, 1).flatten(1, 2)
train_on_pulses(network.merge.parameters(), u, high_points, 0.2, 1e-3)  # phase 2

axis = plt.figure(figsize=(6, 2.6)).add_subplot(xlabel="x", ylabel="p(x) at u = 0.4")
axis.plot(x, probabilities[0], "k")
axis.plot(x[uniform[0]], probabilities[0, uniform[0]], "C0o", label="uniform")
axis.plot(x[guided[0]], probabilities[0, guided[0]], "C1D", markersize=7, label="guided")
_ = axis.legend()

# %% tags=["remove-input", "result"]
glue(probability_follows_the_pulse=probabilities[0, x.abs() < 0.6].sum() > 0.8)

# %% [markdown]
# This case's pulse travels between $x = -0.4$ and $0.4$, and the probability follows it. In the
# library, `guidance.guide(model, fields)` returns $p$ for each case, to pass to `Surrogate.fit` as
# `guide=`. Its `score=` takes `guidance.residual`, or a function of your own.
#
# ## The evidence
#
# This is the second setting ("Case 2") of the paper's Table 5: 300 cases at 64², and then 60 at
# 128². Each figure is the test MSE in 1/s², for each recorded {ref}`recipe and budget
# <flow-recipes>`, {ref}`scored as in every flow chapter <flow-scoring>`. For one seed, the ways of
# sampling share their first phase and their uniform points.

# %% tags=["remove-input"]
labels_by_path = {
    "guided/uniform": "Uniform, 60 cases",
    "guided/guided-by-derivative": "Time derivative, 60 cases",
    "guided/guided-by-residual": "Residual, 60 cases",
    "transfer/fine-tuning": "Uniform, 100 cases",
    "baselines/two-level": "Two-level interpolation, 100 cases",
}
create_evidence_table(labels_by_path, budget_factor=16)

# %% tags=["remove-input"]
plotted_paths = ("guided/uniform", "guided/guided-by-derivative", "transfer/fine-tuning")
show(
    plot_recorded_errors({path: labels_by_path[path] for path in plotted_paths}, budget_factor=16),
    "guided-curves",
    "Recorded test error over the flow's time (mean of the seeds): after the paper's Fig. 14.",
)

# %% [markdown]
# At $r = 0.1$, guidance moves 26 of a case's 256 points, and the error hardly changes. The 40
# missing cases matter much more: no choice of points within 60 cases shows the network how the
# flow behaves at other parameters.
#
# Both settings follow, with the tuned recipe at 1× and the paper's figures in brackets. In the
# first, whose coarse data is poorer, guidance does gain a little: {glue:text}`guided_case_one` by
# the time derivative and {glue:text}`residual_case_one` by the residual, against the paper's 10%
# for each.

# %% tags=["remove-input"]
create_grid_table(reference_tables["guided-grid"], "mse", "Coarse grid × cases, fine cases")

# %% [markdown]
# In the second, no ratio $r$ gains clearly, whether the points are fixed or redrawn at each epoch.
# Guiding all of them gives the highest error.

# %% tags=["remove-input"]
create_grid_table(reference_tables["ratio-grid"], "mse", "Points")

# %% [markdown]
# ### A short run on the flow
#
# This run was made while the page was built. At the `laptop` profile it has a sixth of the 1×
# budget. `mfop run guided_sampling -p case 3` draws the maps of another case.
#
# At every time and point, the scores of 60 cases need 200 million derivatives, which is many times
# the work of a 1× run. So by default `guide` scores 12 times and 600 points, and interpolates.
# {numref}`guided-maps` compares that with the exact map, and with the map of the solver's own
# $\partial\omega / \partial t$.


# %% tags=["hide-input"]
def compute_solver_derivative(model, inputs, times, sites, values):
    """A custom score: it returns a magnitude for each of the simulated `values`."""
    return np.abs(np.gradient(values, axis=1))


setup = Setup.from_profile(profile)
setup.flow.get_training_set(setup.flow.resolution // 2).load()
training_case = setup.flow.get_training_set().load()[case]
pretrained_model = study.run(find_row("guided/uniform", profile).experiment.low, seed).model
(solver_map,) = guidance.guide(
    pretrained_model, training_case, compute_solver_derivative, coarse=None
)
(exact_map,) = guidance.guide(pretrained_model, training_case, coarse=None)
(coarse_map,) = guidance.guide(pretrained_model, training_case)
maps = {"Solver's derivative": solver_map, "Algorithm 1": exact_map, "Interpolated": coarse_map}
show(
    plots.plot_probability_maps(maps, training_case, setup.create_subsampling(), seed),
    "guided-maps",
    "Probabilities for one case, from this run: after the paper's Fig. 4. Large dots are the "
    "guided points, and small ones the uniform.",
)

# %% [markdown]
# In this run, the interpolated map has a correlation of {glue:text}`coarse_correlation:.2f` with
# the exact one, and they share {glue:text}`coarse_overlap:.0%` of their probability. The exact
# map's correlation with the solver's own is {glue:text}`true_correlation:.2f`. In the 1× records,
# the maps take {glue:text}`guide_share:.1%` of a run's training time, where the paper's add 8 to
# 21%.

# %% tags=["hide-input"]
test_case = setup.flow.get_held_out_set("test").load()[case]
live_rows = [
    find_row("transfer/fine-tuning", profile),
    find_row("guided/guided-by-derivative", profile),
]
live_runs = study.run_rows(live_rows, seed)
models = {
    "Uniform, 100 cases": live_runs["fine-tuning"].model,
    "Guided, 60 cases": live_runs["guided-by-derivative"].model,
}
show(
    plots.plot_profiles(models, test_case, (0.25, 0.5)),
    "guided-profiles",
    "Vorticity along $x = 0.5$ m in a test case, from this run: after the paper's Fig. 12.",
)

# %% tags=["remove-input"]
show(
    plots.plot_predictions(models, test_case, 0.75),
    "guided-fields",
    "The same case at $t = 0.75$ s: after the paper's Fig. 13.",
)

# %% tags=["remove-input", "result"]
glue(
    **{f"live_{key}": run.scores["mse"] for key, run in live_runs.items()},
    coarse_correlation=np.corrcoef(exact_map, coarse_map)[0, 1],
    true_correlation=np.corrcoef(exact_map, solver_map)[0, 1],
    coarse_overlap=np.minimum(exact_map, coarse_map).sum(),
)

# %% [markdown]
# ## Verdicts
#
# Each effect is the reduction in test MSE, with its 95% interval, at the largest budget that is
# recorded for that recipe. {ref}`The rules <verdicts>` say when it is inconclusive. This is a
# reimplementation on regenerated data.

# %% tags=["remove-input"]
claims = build_claims("guided_sampling")
tuned_claims = build_tuned_claims("guided_sampling")
create_recipe_verdict_table(claims, tuned_claims)

# %% tags=["remove-input"]
guide_time_fractions = [
    record.scores["guide_seconds"] / record.training_seconds
    for record in load_records("guided/guided-by-derivative")
]
# The paper's Case 1 has 300 cases at 32², and 80 at 128².
uniform_records = load_records("guided-grid/32/300/80/uniform")
derivative_records = load_records("guided-grid/32/300/80/guided-by-derivative")
residual_records = load_records("guided-grid/32/300/80/guided-by-residual")
glue(
    guide_share=np.mean(guide_time_fractions),
    guided_case_one=str(study.Effect.between(uniform_records, derivative_records, "mse")),
    residual_case_one=str(study.Effect.between(uniform_records, residual_records, "mse")),
    **describe_claims(claims + tuned_claims),
)

# %% [markdown]
# ## Where we depart from the paper
#
# - It does not say whether each case has its own map. Ours do, as the derivative depends on the
#   case.
# - All our recorded runs use the interpolated map.
# - Guided points are drawn without replacement.
# - It gives no formula for residual sampling, so we average and square as in Algorithm 1.
# - The method picks points from simulations that have already been run in full. It saves no
#   simulation, unless fewer *cases* then suffice.
#
# ## Exercises
#
# **1.** Suppose that all of $p$ lies in a tenth of the 128² grid. With $n = 256$, how many training
# points fall there on average at $r = 0$, and at $r = 0.1$? Predict it, and then simulate it.

# %% tags=["solution", "hide-cell"]
is_active = np.arange(128**2) < 128**2 / 10
generator = np.random.default_rng(0)
mean_counts = []
for ratio in (0.0, 0.1):
    subsampling = Subsampling(256, ratio=ratio)
    draws = [subsampling.choose_sites(128**2, generator, [is_active / 1639]) for _ in range(100)]
    mean_counts.append(is_active[np.array(draws)].sum(1).mean())
print(f"Predicted: 25.6, and 26 + 230 / 10 = 49. Simulated: {np.round(mean_counts, 1)}.")
print("Even so sharp a map only doubles the density of points where it is highest.")
assert np.allclose(mean_counts, [25.6, 49], atol=3)

# %% [markdown]
# **2.** Take a pulse that stands still ($u = 0$), and a low-fidelity model that is exact except for
# its width, 0.3 in place of 0.2. Where does the time derivative send the guided points? Write
# residual sampling. Where does that send them?


# %% tags=["solution", "hide-cell"]
def compute_pulse(u, points, width):
    return torch.exp(-(((points[..., 1] - u * points[..., 0]) / width) ** 2))


points = grid.clone().requires_grad_()
low_values = compute_pulse(0.0, points, 0.3)
derivative_scores = torch.autograd.grad(low_values.sum(), points)[0][..., 0].abs().mean(0)
residual_scores = (low_values - compute_pulse(0.0, grid, 0.2)).abs().mean(0)
peak = x[residual_scores.argmax()].abs()
print("The derivative is zero everywhere: it cannot see an error that does not change in time.")
print(f"The residual peaks on the pulse's flanks, at |x| = {peak:.2f}, but needs the fine values.")
assert derivative_scores.max() == 0 and 0.15 < peak < 0.35

# %% [markdown]
# **3.** The pulse example repeats `points` for each case before it differentiates. The network also
# accepts one set of points for all cases. Why would that give the wrong scores?

# %% tags=["solution", "hide-cell"]
shared_points = grid.view(1, -1, 2).clone().requires_grad_()
own_points = grid.view(1, -1, 2).repeat(len(u), 1, 1).requires_grad_()
(shared_gradient,) = torch.autograd.grad(network(u, shared_points).sum(), shared_points)
(own_gradients,) = torch.autograd.grad(network(u, own_points).sum(), own_points)
print("A shared t feeds every case's prediction, so its gradient is the sum over the cases.")
print("Derivatives of opposite sign would cancel before the absolute value is taken.")
assert torch.allclose(shared_gradient[0], own_gradients.sum(0), atol=1e-2)
assert (shared_gradient[0] - own_gradients[0]).abs().max() > 0.5
