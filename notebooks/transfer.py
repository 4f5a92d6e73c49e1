# %% [markdown]
# # Multi-fidelity transfer
#
# Does a network that first learns from coarse simulations, and then retrains only its merge
# network, beat one that sees fine simulations alone {cite:p}`yang2025`? At equal total steps it
# lowers the test error by {glue:text}`flow_transfer_tuned_effect`, against the paper's 43.7%:
# *{glue:text}`flow_transfer_tuned`* ({glue:text}`flow_transfer_tuned_conditions`). With the paper's
# recipe the verdict is *{glue:text}`flow_transfer`*. The gain is smaller at our reference budget,
# and part of it needs no fine data at all.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
case = 0

# %% tags=["hide-input"]
from mfop import study
from mfop.models.transfer import transferred
from mfop.papers.flow.claims import build_claims, build_tuned_claims
from mfop.papers.flow.costs import measure_prediction_cost, measure_total_seconds
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import Setup
from mfop.plots import flow as plots
from mfop.plots.flow_diagrams import draw_transfer_diagram
from mfop.plots.flow_evidence import create_evidence_table, plot_recorded_errors
from mfop.plots.page import glue, show, show_source
from mfop.plots.style import use_style
from mfop.plots.tables import (
    create_grid_table,
    create_recipe_verdict_table,
    describe_claims,
    format_table,
)
from mfop.study.rows import select_rows

use_style()
reference_tables = build_tables("reference")

# %% [markdown]
# ## The idea

# %% tags=["remove-input"]
show(
    draw_transfer_diagram(),
    "transfer-diagram",
    "The two phases of fine-tuning: after the paper's Fig. 3. Only the second network is kept.",
)

# %% [markdown]
# *Low-fidelity* (LF) simulations, on a coarse grid, are cheap enough to cover the parameters
# densely, and show how the flow depends on them. A few *high-fidelity* (HF) ones, on a fine grid,
# then correct the detail. A DeepONet reads coordinates and not grids, so one network can train on
# both, and the two sets need share no case and no point.
#
# The network is the {doc}`product merge <merge_networks>` with
# {doc}`encoded time <positional_encoding>` $\gamma(t)$:
#
# $$
# \hat\omega = M\big( B(\mathbf{u}) \odot T(\gamma(t), y, x) \big).
# $$
#
# Its branch $B$, which reads the parameters $\mathbf{u}$, its trunk $T$ and its merge network $M$
# have the weights $\theta_B$, $\theta_T$ and $\theta_M$. Let $L_\mathrm{LF}$ and $L_\mathrm{HF}$ be
# its mean squared errors on the two sets. The paper's Section 2.2.1 trains in two phases:
#
# $$
# \begin{aligned}
# \text{Phase 1:}\quad & \min_{\theta_B, \theta_T, \theta_M} L_\mathrm{LF} \\
# \text{Phase 2:}\quad & \min_{\theta_M} L_\mathrm{HF}
# \end{aligned}
# $$
#
# Phase 2 starts from all the weights of phase 1, and leaves $\theta_B$ and $\theta_T$ *frozen*.
#
# The paper's best setting has 300 cases at 64², and then 100 at 128². Each phase takes 400 epochs,
# on {doc}`16² spatial points <subsampling>` of each case. Section 5.1 compares that second phase
# with three others, and we add the last:
#
# | Method | What trains in phase 2 | Prediction |
# |---|---|---|
# | Fine-tuning | the merge network | $\hat\omega$ |
# | Full tuning | everything | $\hat\omega$ |
# | Linear probing | the last layer of $M$ | $\hat\omega$ |
# | Lu's augmentation | a new network $G$ | $G(\mathbf{u}, \mathbf{z}, \hat\omega)$ |
# | Lu's residual form | a new network $G$ | $\hat\omega + G(\mathbf{u}, \mathbf{z}, \hat\omega)$ |
#
# In the two forms of {cite:t}`lu2022multifidelity`, $\hat\omega$ stays frozen. $G$ is a second
# product merge, whose trunk reads $\hat\omega$ beside the point $\mathbf{z} = (t, y, x)$, so both
# networks run for each prediction.
#
# ## The code
#
# To freeze a layer is to switch off its gradient. `low` is the model from phase 1, and its
# `network` is an `Operator`: a DeepONet with its encoding.

# %% tags=["remove-input"]
show_source(transferred)

# %% [markdown]
# In this cell the truth is a synthetic pulse that travels at the speed $u$, known at only three
# speeds. The low fidelity has 40 speeds, but its pulse is too wide, as numerical diffusion would
# make it. Both methods get 600 steps.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import torch

from mfop.nets.deeponet import build_deeponet


def train_on_pulses(network, speeds, width, step_count, learning_rate):
    optimiser = torch.optim.Adam(network.parameters(), learning_rate)  # it skips frozen weights
    for _ in range(step_count):
        u, points = speeds[torch.randint(len(speeds), (32, 1))], 2 * torch.rand(32, 8, 2) - 1
        expected = torch.exp(-(((points[..., 1:] - u[:, None] * points[..., :1]) / width) ** 2))
        optimiser.zero_grad()
        (network(u, points) - expected).square().mean().backward()
        optimiser.step()
    # The prediction at u = 0.5 and t = 1, for the plot.
    return network(torch.tensor([[0.5]]), torch.cartesian_prod(torch.ones(1), x)[None]).detach()


x = torch.linspace(-1, 1, 200)
low_speeds, high_speeds = torch.linspace(-1, 1, 40), torch.tensor([-0.9, 0.1, 0.9])
sizes = [1, 32], [2, 32, 32], [64, 16], 1  # branch, trunk, merge network and outputs
curves = {"exact": torch.exp(-(((x - 0.5) / 0.2) ** 2))}

network = build_deeponet("product", *sizes, torch.manual_seed(0))
curves["high fidelity only"] = train_on_pulses(network, high_speeds, 0.2, 600, 1e-2)

network = build_deeponet("product", *sizes, torch.manual_seed(0))
curves["after phase 1"] = train_on_pulses(network, low_speeds, 0.4, 350, 1e-2)
network.branch.requires_grad_(False)
network.trunk.requires_grad_(False)
curves["after phase 2"] = train_on_pulses(network, high_speeds, 0.2, 250, 2e-3)

axis = plt.figure(figsize=(6, 2.6)).add_subplot(xlabel="x", ylabel="ω at u = 0.5, t = 1")
errors = {}
for (label, curve), style in zip(curves.items(), ("k", "C0", "C2:", "C1"), strict=True):
    errors[label] = (curve.ravel() - curves["exact"]).square().mean().item()
    axis.plot(x, curve.ravel(), style, label=f"{label}, MSE {errors[label]:.4f}")
_ = axis.legend()

# %% tags=["remove-input", "result"]
glue(
    transfer_beats_high_fidelity=errors["after phase 2"] < errors["high fidelity only"],
    second_phase_helps=errors["after phase 2"] < errors["after phase 1"],
)

# %% [markdown]
# The plotted speed lies between those of the high fidelity. Three cases alone do not show where the
# pulse goes there. Phase 1 learns that, and phase 2 narrows the pulse. On your own fields, both
# phases are `mfop.fit_operator(high, low=low, method="fine-tuning")`.
#
# ## The evidence
#
# This is the paper's Table 4 at its best setting: the test MSE in 1/s², for each recorded
# {ref}`recipe and budget <flow-recipes>`, {ref}`scored as in every flow chapter <flow-scoring>`.
# With the tuned recipe, the two phases share the steps of one single-fidelity run.

# %% tags=["remove-input"]
labels_by_path = {"transfer-grid/low-only/64": "Low fidelity only"}
labels_by_path |= {f"transfer/{row.key}": row.label for row in reference_tables["transfer"]}
labels_by_path["baselines/two-level"] = "Two-level interpolation"
create_evidence_table(labels_by_path, budget_factor=16)

# %% tags=["remove-input"]
plotted_paths = ("transfer/high-only", "transfer/fine-tuning", "baselines/two-level")
show(
    plot_recorded_errors({path: labels_by_path[path] for path in plotted_paths}, budget_factor=16),
    "transfer-curves",
    "Recorded test error over the flow's time: the mean of the seeds.",
)

# %% [markdown]
# At 1×, coarse data alone beats fine data alone, so part of the gain from transfer comes simply
# from seeing more cases. At a budget where that control is not recorded, we cannot say how much the
# second phase adds.
#
# At 1×, the second phase pays only with fine-tuning and full tuning. Lu's two forms spend it on a
# network that starts from nothing, and end close to linear probing. Two-level interpolation needs
# no training, and is more accurate than all of them at that budget. It is at its best in
# {ref}`the flow's first tenth of a second <flow-start>`, where the networks make about half of
# their error. Fine-tuning beats it at later times, and overall with
# {doc}`twice the steps <../book/budgets>`.
#
# ### Other amounts of data
#
# The rest of Table 4 follows, with the tuned recipe at 1×. As in the paper, a finer coarse grid
# helps, and so do more coarse cases, though little beyond 200 at this budget. The paper finds
# fine-tuning best in every setting. Here full tuning is slightly ahead with 16² data or only 50
# cases, where no method beats the fine cases alone, and is about level at 32².

# %% tags=["remove-input"]
grid_rows = reference_tables["transfer-grid"]
show(
    plots.plot_transfer_grid(grid_rows),
    "transfer-grid",
    "Test error over the number and resolution of the coarse cases: after the paper's Fig. 9a. "
    "Ours is the mean of the seeds. Its Fig. 9b has no counterpart, as all our runs take the same "
    "number of steps.",
)

# %% [markdown]
# The same figures, with the paper's in brackets and a column for each number of coarse cases. The
# paper's Section 5.1 finds coarse data alone insufficient. So do we at 16² and 32², but at 64² it
# beats the 100 fine cases alone.

# %% tags=["remove-input"]
coarse_data_rows = [row for row in grid_rows if row.key != "high-only"]
create_grid_table(coarse_data_rows, "mse", "Method, coarse grid")

# %% [markdown]
# The paper's Fig. 11 fine-tunes on 20 to 100 high-fidelity cases. After 300 coarse cases at 64², 60
# of them beat 100 alone, but at 1× they only tie with that coarse data alone:

# %% tags=["remove-input"]
create_grid_table(reference_tables["scarce-grid"], "mse", "Coarse grid × cases")

# %% [markdown]
# ### A short run on the flow
#
# This run was made while the page was built. At the `laptop` profile it has a sixth of the 1×
# budget. Steps are then scarcer than data, and one fidelity can win.
# `mfop run transfer -p profile reference` gives it the whole of 1×.

# %% tags=["hide-input"]
flow = Setup.from_profile(profile).flow
for resolution in (flow.resolution, flow.resolution // 2):
    flow.get_training_set(resolution).load()
test_case = flow.get_held_out_set("test").load()[case]
live_keys = ("high-only", "fine-tuning", "augmentation")
live_rows = select_rows(build_tables(profile)["transfer"], *live_keys)
live_runs = study.run_rows(live_rows, seed)
models = {row.label: live_runs[row.key].model for row in live_rows}
show(
    plots.plot_predictions(models, test_case, 0.75),
    "transfer-fields",
    "A test case at $t = 0.75$ s, from this run: after the paper's Fig. 10.",
)

# %% [markdown]
# Coarse data is not free, so the table counts simulating as well as training. The last three
# columns are the time and memory of predicting one case at every tenth time.

# %% tags=["remove-input", "result"]
glue(**{f"live_{key}": run.scores["mse"] for key, run in live_runs.items()})
axes = test_case.axes | {"t": test_case.axes["t"][::10]}
table_rows = []
for row in live_rows:
    run = live_runs[row.key]
    table_rows.append(
        {
            "Method": row.label,
            "Test MSE": run.scores["mse"],
            "Simulate and train, s": measure_total_seconds(row.experiment, run.record),
            **measure_prediction_cost(run.model, test_case.inputs, axes),
        }
    )
format_table(table_rows)

# %% [markdown]
# As the paper argues, Lu's two networks cost more than one: here about twice the time and the
# weights. Either method is slower than {doc}`our solver <flow_data>`, though not than the paper's.
#
# ## Verdicts
#
# Each effect is the reduction in test MSE, with its 95% interval, at the largest budget that is
# recorded for that recipe. {ref}`The rules <verdicts>` say when it is inconclusive. This is a
# reimplementation on regenerated data. At 16×, most of the lead over Lu's augmentation is in
# {ref}`the flow's first tenth of a second <flow-start>`.

# %% tags=["remove-input"]
claims = build_claims("transfer")
tuned_claims = build_tuned_claims("transfer")
glue(**describe_claims(claims + tuned_claims))
create_recipe_verdict_table(claims, tuned_claims)

# %% [markdown]
# (transfer-rates)=
# ## Where we depart from the paper
#
# - It gives each method 800 *epochs*, of one step for each case. Its two-phase run then takes twice
#   the steps of the fine cases alone, and coarse data alone takes three times. The paper's protocol
#   keeps that. Our tuned recipe gives all the same steps; {doc}`../book/budgets` has both ways.
# - It leaves out Lu's residual form, as needing the same points at both fidelities. Ours does not,
#   as it takes the residual from the first network, which can be evaluated anywhere.
# - It says that all methods have the same weight count. Our $G$ doubles that of Lu's forms.
# - Its "76%" is how much higher Lu's error is than its own. As a reduction, that is 43%.
# - Phase 2 starts a new optimiser, and keeps the normalisation of phase 1. In the tuned recipe its
#   peak learning rate is 0.003, which beat 0.01 on the validation cases for the three methods that
#   we tried it on. Lu's second network starts from nothing, so we recorded it at both. Its test MSE
#   depends little on the choice:

# %% tags=["remove-input"]
create_grid_table(reference_tables["transfer-rates-grid"], "mse", "Method, by learning rate")

# %% [markdown]
# ## Exercises
#
# **1.** Fine-tuning freezes two of the three networks. With {doc}`the paper's widths
# <merge_networks>` and $m = 32$ time features, what fraction of the weights does it still train?
# And how many does linear probing train?


# %% tags=["solution", "hide-cell"]
def count_weights(module):
    return sum(parameter.numel() for parameter in module.parameters())


merge_widths = [*[128] * 5, 64, 32, 16]
paper_network = build_deeponet(
    "product", [2, 128], [34, 64, 128], merge_widths, 1, torch.Generator()
)
fraction = count_weights(paper_network.merge) / count_weights(paper_network)
probed_count = count_weights(paper_network.merge.network.layers[-1])
print(f"Fine-tuning trains {fraction:.0%} of the weights, so it is close to full tuning.")
print(f"Linear probing trains {probed_count}: one for each of 16 features, and a bias.")
assert 0.85 < fraction < 0.95 and probed_count == 17

# %% [markdown]
# **2.** Write Lu's residual form as a module, and train it on the three high-fidelity pulses.
# Should it be better or worse than the network of phase 1 alone? Check that this network's weights
# do not change.


# %% tags=["solution", "hide-cell"]
class ResidualForm(torch.nn.Module):
    def __init__(self, low):
        super().__init__()
        self.low = low.requires_grad_(False)
        self.high = build_deeponet("product", [1, 32], [3, 32, 32], [32], 1, torch.manual_seed(1))

    def forward(self, u, points):
        low_values = self.low(u, points)
        return low_values + self.high(u, torch.cat([points, low_values], dim=-1))


low = build_deeponet("product", *sizes, torch.manual_seed(0))
before = train_on_pulses(low, low_speeds, 0.4, 350, 1e-2).ravel()
after = train_on_pulses(ResidualForm(low), high_speeds, 0.2, 250, 1e-2).ravel()
error_before, error_after = (torch.stack([before, after]) - curves["exact"]).square().mean(1)
print(f"MSE: {error_before:.4f} before, and {error_after:.4f} after. The narrow pulse is a")
print("function of the wide one's value, which the second trunk reads, so three cases suffice.")
assert torch.equal(train_on_pulses(low, low_speeds, 0.4, 0, 1e-2).ravel(), before)
assert error_after < error_before
