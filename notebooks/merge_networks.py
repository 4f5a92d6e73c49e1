# %% [markdown]
# # Merge networks
#
# Does a third network, in place of DeepONet's dot product, halve its error, as {cite:t}`yang2025`
# report? With both networks tuned it does: the error falls by {glue:text}`base_gain:.0%` at our
# reference budget, and the verdict is *{glue:text}`flow_merge_tuned`*
# ({glue:text}`flow_merge_tuned_conditions`). With the paper's own recipe, the verdict is
# *{glue:text}`flow_merge`* ({glue:text}`flow_merge_conditions`).

# %% tags=["parameters"]
profile = "laptop"
seed = 0
case = 0

# %% tags=["hide-input"]
from mfop import study
from mfop.nets import deeponet
from mfop.papers.flow.claims import build_claims, build_own_questions, build_tuned_claims
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import Setup
from mfop.papers.flow.single_fidelity import WIDTHS
from mfop.plots import flow as plots
from mfop.plots.flow_diagrams import draw_merge_diagram
from mfop.plots.flow_evidence import create_evidence_table, load_records, plot_recorded_errors
from mfop.plots.page import glue, show, show_source
from mfop.plots.style import create_panels, use_style
from mfop.plots.tables import (
    compute_mean_score,
    create_grid_table,
    create_recipe_verdict_table,
    create_results_table,
    create_verdict_table,
    describe_claims,
)
from mfop.study.rows import select_rows

use_style()
reference_tables = build_tables("reference")

# %% [markdown]
# ## The idea

# %% tags=["remove-input"]
show(
    draw_merge_diagram(),
    "merge-diagram",
    "A DeepONet sums the products of its two networks' outputs. The paper passes them to a third "
    "network: after its Fig. 1.",
)

# %% [markdown]
# A *case* is one simulation, and $\mathbf{u} = (\mathrm{var}_1, \mathrm{var}_2)$ holds
# {doc}`its two parameters <flow_data>`. The *branch* network maps them to a vector
# $B(\mathbf{u})$ of length $p$. The *trunk* network maps a point $\mathbf{z} = (t, y, x)$ to a
# vector $T(\mathbf{z})$ of the same length. The paper predicts the vorticity $\hat\omega$ from
# these in four ways:
#
# | Paper | Name | $\hat\omega(\mathbf{u}, \mathbf{z})$ |
# |---|---|---|
# | Eq. 1 | Dot product | $B \cdot T = \sum_{k=1}^{p} B_k T_k$ |
# | Eq. 2 | With a bias | $B \cdot T + b$ |
# | Eq. 3 | Product merge | $M(B \odot T)$ |
# | Eq. 4 | Concatenation merge | $M([B; T])$ |
#
# Here $b$ is a trained number, $B \odot T$ is the vector of the $p$ products $B_k T_k$, and
# $[B; T]$ puts both vectors end to end. The *merge network* $M$ is a multilayer perceptron (MLP)
# with one output. All the weights are trained together, on the mean squared error (MSE)
#
# $$
# L = \frac{1}{N} \sum_{i=1}^{N} \big( \hat\omega(\mathbf{u}_i, \mathbf{z}_i) - \omega_i \big)^2
# $$
#
# over a batch of $N$ simulated values $\omega_i$.
#
# A dot product can only weight $p$ fixed patterns $T_k$, and a vortex whose position depends on
# $\mathbf{u}$ takes many of them. The merge network is nonlinear, so it can move one pattern
# instead. The price is that $M$ runs once for every pair of a case and a point.
#
# The product merge has $p = 128$, a GELU after each layer but $M$'s last, and Table 1's widths:
#
# | Network | Widths, input first |
# |---|---|
# | Branch | 2, 128 |
# | Trunk | 3, 64, 128 |
# | Merge | 128, five more of 128, then 64, 32, 16, 1 |
#
# We size the other networks to the same {glue:text}`parameters:,.0f` weights, within 0.5%. They
# include the paper's fifth, the modified DeepONet of {cite:t}`wang2022`, in which two encoders gate
# every layer before a dot product.
#
# ## The code
#
# In the library, `inputs` has the shape `(cases, parameters)` and `points` has
# `(cases, points, coordinates)`. The branch's output gets a point dimension of length 1, so it
# broadcasts against the trunk's. If all cases share their points, `points` may have one case, and
# the trunk runs once. `MLP(sizes, generator)` is a stack of linear layers with GELU between them.
# `ConcatenationMerge` is an MLP of `torch.cat([B, T], -1)`, with its first layer split to save
# work.

# %% tags=["remove-input"]
show_source(deeponet.DeepONet, deeponet.ProductMerge, deeponet.ConcatenationMerge)

# %% [markdown]
# The flow takes minutes to learn, so this cell uses a synthetic stand-in for a moving vortex: a
# pulse $\omega = \exp(-(x - ut)^2 / 0.15^2)$ that travels at the speed $u$. Here $u$, $t$ and $x$
# lie in $[-1, 1]$, and both networks have about 4,400 weights. The cell runs by itself.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import torch

from mfop.nets.deeponet import DeepONet, DotProduct, ProductMerge
from mfop.nets.layers import MLP


def compute_pulse(u, points):  # (cases, 1) and (cases, points, 2) -> (cases, points, 1)
    t, x = points.split(1, dim=-1)
    return torch.exp(-(((x - u[:, None] * t) / 0.15) ** 2))


generator = torch.manual_seed(0)
dot = DeepONet(MLP([1, 32, 32, 32], generator), MLP([2, 32, 32, 32], generator), DotProduct())
merge = ProductMerge(MLP([32, 64, 16, 1], generator))
product = DeepONet(MLP([1, 32], generator), MLP([2, 32, 32], generator), merge)

x = torch.linspace(-1, 1, 200)
plotted = (torch.tensor([[0.6]]), torch.cartesian_prod(torch.ones(1), x)[None])  # (u, points)
test = (2 * torch.rand(200, 1) - 1, 2 * torch.rand(200, 20, 2) - 1)
axis = plt.figure(figsize=(6, 2.6)).add_subplot(xlabel="x", ylabel="ω at u = 0.6, t = 1")
axis.plot(x, compute_pulse(*plotted).ravel(), "k", label="exact")

errors = {}
for label, network in {"dot product": dot, "product merge": product}.items():
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-2)
    for _ in range(500):
        u, points = 2 * torch.rand(32, 1) - 1, 2 * torch.rand(32, 8, 2) - 1  # 32 cases of 8 points
        optimiser.zero_grad()
        (network(u, points) - compute_pulse(u, points)).square().mean().backward()
        optimiser.step()
    errors[label] = (network(*test) - compute_pulse(*test)).square().mean().item()
    axis.plot(x, network(*plotted).detach().ravel(), label=f"{label}, MSE {errors[label]:.4f}")
_ = axis.legend()

# %% tags=["remove-input", "result"]
glue(merge_halves_pulse_error=errors["product merge"] < errors["dot product"] / 2)

# %% [markdown]
# In this short run the dot product smears the pulse, and the merge network moves it. On your own
# fields, the same networks are `mfop.fit_operator(high, method="product")` and `method="dot"`: see
# {doc}`../book/operators`.
#
# ## The evidence
#
# This is the paper's Table 1 on our regenerated flow: the test MSE in 1/s², for each recorded
# {ref}`recipe and budget <flow-recipes>`, {ref}`scored as in every flow chapter <flow-scoring>`.
# The column *Paper* is on its own data.

# %% tags=["remove-input"]
labels_by_path = {f"merge/{row.key}": row.label for row in reference_tables["merge"]}
labels_by_path["baselines/mean"] = "Mean case"
labels_by_path["baselines/interpolation"] = "Interpolation"
create_evidence_table(labels_by_path, budget_factor=4)

# %% tags=["remove-input"]
plotted_paths = ("merge/dot", "merge/product", "baselines/interpolation")
show(
    plot_recorded_errors({path: labels_by_path[path] for path in plotted_paths}, budget_factor=4),
    "merge-curves",
    "Recorded test error over the flow's time: the mean of the seeds.",
)

# %% [markdown]
# With the tuned recipe, the networks get equal *time*, not equal steps. A dot product can share one
# set of points among all cases, so it sees many more values in a step. It still gains least from
# more training. At 4× its test error rises and scatters, perhaps because we tuned its learning rate
# for 1×, and that inflates the merge network's lead there. At 1× the lead is
# {glue:text}`base_gain:.0%`.
#
# These errors are from a 1% sample of the test values. For the product merge's first seed at 1×,
# the sample gives {glue:text}`sampled:.3g`, and all 165 million values give
# {glue:text}`full_grid:.3g`. That seed's gain over the dot product is
# {glue:text}`sampled_gain:.0%` on the sample, and {glue:text}`full_grid_gain:.0%` on them all.
#
# ### Short runs rank the networks differently
#
# Each cell is a recorded test MSE, at 1× or at an eighth of that time. In the time of 1×, the
# paper's recipe takes about 240 of its 80,000 steps.

# %% tags=["remove-input"]
recipe_rows = reference_tables["merge-recipes-grid"] + reference_tables["merge-recipes"]
create_grid_table(recipe_rows, "mse", "Recipe", transposed=True)

# %% [markdown]
# The paper's recipe already puts the product merge first, as the paper does, but all its networks
# are far from fitted. With ours, concatenation is slightly ahead. With Adam and the rest of the
# tuned recipe, the merge networks lead the dot product by a little. SOAP improves all three, and
# more training widens the gap. The modified DeepONet starts slowest, and goes from last place to
# ahead of the dot product.
#
# ### Do larger networks overfit?
#
# Section 4.1 says that deeper and wider networks had a lower training loss and a higher test error.
# We widen every layer of the product merge, and keep the tuned recipe's steps at 1×.

# %% tags=["remove-input"]
figure, axis = create_panels(height=2.8)
for score, label in (("mse", "test cases"), ("training_mse", "training cases")):
    plots.plot_score_trend(axis, reference_tables["merge-sizes"], WIDTHS, score, label)
axis.set(xscale="log", xlabel="width of the merge network", ylabel="MSE (1/s²)", ylim=(0, None))
axis.set_xticks(WIDTHS, WIDTHS)
axis.minorticks_off()
axis.legend()
show(figure, "merge-sizes", "Recorded errors over network size. Small dots are single seeds.")

# %% [markdown]
# Both errors fall as the network grows, up to {glue:text}`largest:,.0f` weights. The paper trains
# far longer, and its overfitted networks had well over the 300,000 weights that it lists, so this
# does not test its observation. It is a question of our own:

# %% tags=["remove-input"]
create_verdict_table(build_own_questions("merge_networks"))

# %% [markdown]
# ### A short run on the flow
#
# The records hold errors and no weights, so the pictures of fields come from a run made while this
# page was built. At the `laptop` profile it has a sixth of the 1× budget.
# `mfop run merge_networks -p seed 1 -p case 7` repeats it with another seed and test case, and
# `-p profile reference` at the whole of 1×.

# %% tags=["hide-input"]
flow = Setup.from_profile(profile).flow
flow.get_training_set().load()
test_case = flow.get_held_out_set("test").load()[case]
live_rows = select_rows(build_tables(profile)["merge"], "dot", "product")
live_runs = study.run_rows(live_rows, seed)
models = {row.label: live_runs[row.key].model for row in live_rows}
show(
    plots.plot_profiles(models, test_case, (0.5, 0.75)),
    "merge-profiles",
    "Vorticity along $x = 0.5$ m in a test case, from this run: after the paper's Fig. 7.",
)

# %% tags=["remove-input", "result"]
glue(**{f"live_{key}": run.scores["mse"] for key, run in live_runs.items()})
reference_rows = select_rows(reference_tables["merge"], *live_runs)
create_results_table(reference_rows, live_runs, "mse", extra_scores={"Relative L2": "relative_l2"})

# %% [markdown]
# ## Verdicts
#
# Each effect is the reduction in test MSE, with its 95% interval, at the largest budget that is
# recorded for that recipe. {ref}`The rules <verdicts>` say when it is inconclusive. This is a
# reimplementation on regenerated data.

# %% tags=["remove-input"]
claims = build_claims("merge_networks")
tuned_claims = build_tuned_claims("merge_networks")
create_recipe_verdict_table(claims, tuned_claims)

# %% tags=["remove-input"]
product_records = load_records("merge/product")
full_grid_dot = load_records("full-grid/dot")
full_grid_product = load_records("full-grid/product")
glue(
    **describe_claims(claims + tuned_claims),
    base_gain=study.Effect.between(load_records("merge/dot"), product_records, "mse").value,
    parameters=compute_mean_score(product_records, "parameters"),
    largest=compute_mean_score(load_records(f"merge-sizes/width-{max(WIDTHS)}"), "parameters"),
    sampled=compute_mean_score(full_grid_product, "sampled_mse"),
    full_grid=compute_mean_score(full_grid_product, "mse"),
    sampled_gain=study.Effect.between(full_grid_dot, full_grid_product, "sampled_mse").value,
    full_grid_gain=study.Effect.between(full_grid_dot, full_grid_product, "mse").value,
)

# %% [markdown]
# ## Where we depart from the paper
#
# - Table 1 lists about 300,000 weights for each network, which its widths do not give. We keep the
#   product merge's widths, and size the other four to match.
# - Its line for the modified DeepONet repeats the concatenation's layers, so that layout is ours.
# - It does not say whether branch and trunk end in an activation. Our trunk does, and so does the
#   branch before a merge network. Our weights start with a variance of 1 / fan-in.
# - It trains these networks on every grid point, for 6 to 18 GPU-hours. Our runs with its recipe
#   use the {doc}`16² spatial points <subsampling>` of its Section 4.2.
#
# ## Exercises
#
# **1.** Write the paper's product merge with `torch.nn` alone, from the table of widths above. How
# many weights does it have? The paper lists 300,289.

# %% tags=["solution", "hide-cell"]
from itertools import pairwise

from torch import nn


def create_mlp(*widths):
    layers = []
    for input_width, output_width in pairwise(widths):
        layers += [nn.Linear(input_width, output_width), nn.GELU()]
    return nn.Sequential(*layers)


class ProductDeepONet(nn.Module):
    def __init__(self):
        super().__init__()
        self.branch = create_mlp(2, 128)
        self.trunk = create_mlp(3, 64, 128)
        self.merge = create_mlp(*[128] * 6, 64, 32, 16, 1)[:-1]  # no GELU on the output

    def forward(self, u, points):
        return self.merge(self.branch(u)[:, None] * self.trunk(points))


paper_network = ProductDeepONet()
weight_count = sum(parameter.numel() for parameter in paper_network.parameters())
print(f"{weight_count:,} weights: about a third of the paper's figure.")
assert paper_network(torch.rand(5, 2), torch.rand(5, 7, 3)).shape == (5, 7, 1)
assert weight_count == 102_401

# %% [markdown]
# **2.** Arrange a network's predictions as a matrix, with a row for each of 50 cases and a column
# for each of 80 points. With $p = 4$, what is the largest rank that it can have with a dot product?
# And with a product merge? Check with untrained networks.

# %% tags=["solution", "hide-cell"]
generator = torch.manual_seed(0)
branch, trunk = MLP([2, 32, 4], generator), MLP([3, 32, 4], generator)
u, points = torch.randn(50, 2).double(), torch.randn(1, 80, 3).double()
ranks = []
for merge in (DotProduct(), ProductMerge(MLP([4, 32, 32, 1], generator))):
    predictions = DeepONet(branch, trunk, merge).double()(u, points)[..., 0]
    ranks.append(torch.linalg.matrix_rank(predictions).item())
print(f"Ranks: {ranks}. Dot products form a (50 × 4)(4 × 80) matrix product, of rank 4 at most.")
print("No training lifts that limit. A nonlinear merge network does not have it.")
assert ranks[0] == 4 and ranks[1] > 20

# %% [markdown]
# **3.** Let $M$ be a single linear layer. One of Eqs. 3 and 4 is then still a DeepONet, and the
# other cannot make a pulse move. Which is which? Test whether the difference between two cases'
# predictions varies from point to point.

# %% tags=["solution", "hide-cell"]
torch.manual_seed(0)
branch_output = torch.randn(2, 1, 8).expand(2, 100, 8)  # 2 cases, 100 points and p = 8
trunk_output = torch.randn(1, 100, 8).expand(2, 100, 8)
multiplied = nn.Linear(8, 1)(branch_output * trunk_output)
concatenated = nn.Linear(16, 1)(torch.cat([branch_output, trunk_output], dim=-1))
print("Eq. 3 becomes Σ w B T + b, which is Eq. 2 with the weights w absorbed into B.")
print("Eq. 4 becomes f(u) + g(z): a case can only add a constant to one fixed field.")
assert (multiplied[0] - multiplied[1]).std() > 0.05
assert (concatenated[0] - concatenated[1]).std() < 1e-5
