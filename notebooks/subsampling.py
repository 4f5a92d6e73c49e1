# %% [markdown]
# # Subsampling and mixed precision
#
# Can a network train on 16² of a case's 128² spatial points, in 4% of the time and with no loss of
# accuracy {cite:p}`yang2025`? The time does fall, as an epoch holds fewer values. With our tuned
# recipe the error rises by {glue:text}`subsampling_loss:.0%`, so the verdict on "no loss" is
# *{glue:text}`flow_subsampling_tuned`* ({glue:text}`flow_subsampling_tuned_conditions`); with the
# paper's recipe it is *{glue:text}`flow_subsampling`*.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
case = 0

# %% tags=["hide-input"]
from mfop import study
from mfop.papers.flow.claims import build_claims, build_time_claims, build_tuned_claims
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import Setup
from mfop.plots import flow as plots
from mfop.plots.flow_diagrams import draw_subsampling_diagram
from mfop.plots.flow_evidence import create_evidence_table
from mfop.plots.page import glue, show, show_source
from mfop.plots.style import use_style
from mfop.plots.tables import (
    create_grid_table,
    create_recipe_verdict_table,
    create_results_table,
    create_verdict_table,
    describe_claims,
)
from mfop.study.rows import select_rows
from mfop.training.subsampling import Subsampling

use_style()
reference_tables = build_tables("reference")

# %% [markdown]
# ## The idea

# %% tags=["remove-input"]
show(
    draw_subsampling_diagram(),
    "subsampling-diagram",
    "A training step sees a few spatial points of one case, at every time.",
)

# %% [markdown]
# A DeepONet predicts one point at a time, so it need not train on whole grids. For each case $i$,
# with parameters $\mathbf{u}_i$, draw a set $S_i$ of $n$ spatial points $\mathbf{x} = (y, x)$,
# uniformly and without replacement. One training step takes one case, and minimises
#
# $$
# L_i = \frac{1}{n N_t} \sum_{\mathbf{x} \in S_i} \sum_{j=1}^{N_t}
# (\hat\omega - \omega_i)^2 ,
# $$
#
# where $\hat\omega(\mathbf{u}_i, t_j, \mathbf{x})$ is the {doc}`product merge <merge_networks>`,
# $\omega_i(t_j, \mathbf{x})$ is the simulation, and $t_j$ are its $N_t = 201$ times. An *epoch*
# visits each case once. The paper's Section 4.2 tries $n = 16^2$, $32^2$, $64^2$ and all $128^2$,
# and keeps $16^2$: a step then has 51,456 values in place of 3.3 million.
#
# The paper does not say whether $S_i$ stays *fixed* or is *redrawn* at each epoch. That decides
# whether the network ever sees more than $n / 128^2$ of the data, so we run both.
#
# *Automatic mixed precision* (AMP; its Appendix A) does the matrix products in 16 bits, and keeps
# the weights in 32. In torch, the forward pass goes inside `torch.autocast`. With the paper's
# recipe on a GPU we use float16, with a `torch.amp.GradScaler`, and otherwise bfloat16, which needs
# none. Our narrow layers, which read the coordinates and write the result, stay in float32.
#
# ## The code
#
# mfop's code calls a spatial point a *site*. `Subsampling(sites=n)` holds $n$, and this
# method draws $S_i$ as indices into the flattened grid. Without a `guide`, it takes the first $n$
# of a permutation. The lines after that are for {doc}`guided sampling <guided_sampling>`.

# %% tags=["remove-input"]
show_source(Subsampling.choose_sites)

# %% [markdown]
# This cell trains on a synthetic pulse that travels at the speed $u$, with 2, 16 or all 128
# positions of each of its 12 cases. `build_deeponet` assembles a product merge from the widths of
# its branch, its trunk and its merge network's hidden layers, and the number of outputs.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import torch

from mfop.nets.deeponet import build_deeponet

use_amp = False  # a processor without bfloat16 instructions emulates them slowly
u = torch.cat([torch.linspace(-1, 1, 12), torch.tensor([-0.55, 0.35])])[:, None]  # 2 test cases
t, x = torch.linspace(-1, 1, 9), torch.linspace(-1, 1, 128)
grid = torch.cartesian_prod(t, x).view(len(t), len(x), 2)
values = torch.exp(-(((x - u[:, None] * t[:, None]) / 0.4) ** 2))  # (cases, times, positions)

axis = plt.figure(figsize=(6, 2.6)).add_subplot(xlabel="values trained on", ylabel="test MSE")
errors = {}
for n in (2, 16, 128):
    network = build_deeponet("product", [1, 32], [2, 32, 32], [32], 1, torch.manual_seed(0))
    optimiser = torch.optim.Adam(network.parameters(), lr=5e-3)
    kept = [torch.randperm(len(x))[:n] for _ in range(12)]  # each training case's fixed S_i

    errors[n] = []
    for _ in range(35):  # epochs
        for i in torch.randperm(12):  # one case a step
            with torch.autocast("cpu", torch.bfloat16, enabled=use_amp):
                predicted = network(u[i, None], grid[:, kept[i]].view(1, -1, 2))
            optimiser.zero_grad()
            (predicted.ravel() - values[i][:, kept[i]].ravel()).square().mean().backward()
            optimiser.step()
        predicted = network(u[12:], grid.view(1, -1, 2))
        errors[n].append((predicted.ravel() - values[12:].ravel()).square().mean().item())
    axis.loglog(torch.arange(1, 36) * 12 * len(t) * n, errors[n], label=f"n = {n}")
_ = axis.legend()

# %% tags=["remove-input", "result"]
glue(first_epoch_error=errors[16][0], too_few_points_are_worse=min(errors[2]) > min(errors[16]))

# %% [markdown]
# All three runs take the same steps. Sixteen positions get about as far as all 128, on an eighth of
# the values, and two are too few. The paper's claim is that, for the flow, 16² are enough. In the
# library, pass `subsampling=Subsampling(16**2)` to `Surrogate.fit`, and set `Recipe.amp`; see the
# {doc}`API reference <../book/api>`.
#
# ## The evidence
#
# The paper changes two things at once, because fewer points also make its batches smaller. We
# separate them: first the cost of an epoch with its batches, then the error at one batch size.
#
# ### Time and memory
#
# These are the seconds of an epoch on one CPU core (*Reference*), beside the paper's on an A6000
# GPU, which are its training hours over 800 epochs. *MB* is the memory that a step keeps for its
# backward pass. A step on all points without AMP needs about 27 GB, so there we take each case in
# two halves.

# %% tags=["remove-input"]
create_results_table(
    reference_tables["subsampling-cost"],
    {},
    "epoch_seconds",
    extra_scores={"MB": "megabytes"},
    float_format=".1f",
)

# %% [markdown]
# Memory grows in proportion to the points. Time grows faster, as a large step spends much of it
# getting memory from the system. AMP about halves the memory. It also saves time on the records'
# processor, which has bfloat16 instructions. The paper's 96% has AMP on both sides, so it comes
# from subsampling alone.
#
# ### Error
#
# Test MSE in 1/s², for each recorded {ref}`recipe and budget <flow-recipes>`, {ref}`scored as in
# every flow chapter <flow-scoring>`. With the tuned recipe, every run of a column has the same
# steps and batch size.

# %% tags=["remove-input"]
labels_by_path = {
    "subsampling/all": "All 128² points",
    "subsampling/fixed": "16², fixed",
    "subsampling/redrawn": "16², redrawn",
    "baselines/interpolation": "Interpolation",
}
create_evidence_table(labels_by_path, budget_factor=16)

# %% [markdown]
# With fixed points the network never sees 98% of the data, and that costs more the longer it
# trains. Its training error, which we measure over the whole grid, is higher too. Fewer points make
# no step cheaper at a fixed batch size. So unless storage is the limit, draw each batch from all of
# them, as {doc}`fit_operator <../book/operators>` does.
#
# The whole of Table 2 follows, with the tuned recipe at 1× and the paper's figures in brackets.
# Without AMP, the paper finds 16² points more accurate than all. From 32² fixed points on we see
# little or no loss, and AMP moves the error about as much as the seeds do.

# %% tags=["remove-input"]
create_grid_table(reference_tables["precision-grid"], "mse", "Spatial points")

# %% [markdown]
# ### A short run on the flow
#
# This run was made while the page was built. At the `laptop` profile it has a sixth of the 1×
# budget and ends within its first epoch, so fixed and redrawn points differ by chance alone.
# `mfop run subsampling -p profile reference` trains long enough to redraw them twice, and
# `-p seed 1` draws others.

# %% tags=["hide-input"]
flow = Setup.from_profile(profile).flow
flow.get_training_set().load()
test_case = flow.get_held_out_set("test").load()[case]
live_rows = build_tables(profile)["subsampling"]
live_runs = study.run_rows(live_rows, seed)
models = {row.label: live_runs[row.key].model for row in live_rows}
show(
    plots.plot_predictions(models, test_case, 0.25),
    "subsampling-fields",
    "A test case at $t = 0.25$ s, from this run: after the paper's Fig. 8.",
)

# %% tags=["remove-input", "result"]
glue(**{f"live_{key}": run.scores["mse"] for key, run in live_runs.items()})
reference_rows = select_rows(reference_tables["subsampling"], *live_runs)
create_results_table(reference_rows, live_runs, "mse", extra_scores={"Relative L2": "relative_l2"})

# %% [markdown]
# ## Verdicts
#
# The paper calls a 2% loss "comparable", and we allow 5%. Each effect is the reduction in test MSE,
# with its 95% interval, at the budget that its cell names; see {ref}`the rules <verdicts>`. This is
# a reimplementation on regenerated data.

# %% tags=["remove-input"]
claims = build_claims("subsampling")
tuned_claims = build_tuned_claims("subsampling")
create_recipe_verdict_table(claims, tuned_claims)

# %% [markdown]
# The claims about time use the paper's batches. They were timed on a CPU, and the paper's on a GPU.

# %% tags=["remove-input"]
create_verdict_table(build_time_claims())

# %% tags=["remove-input"]
glue(subsampling_loss=-tuned_claims[0].effect().value, **describe_claims(claims + tuned_claims))

# %% [markdown]
# ## Where we depart from the paper
#
# - It compares errors at equal epochs, with batches of unequal size. Our tuned recipe uses equal
#   steps and batches, so its verdict is on the loss of data alone.
# - Its 96% is the time of whole runs. We time some steps, and scale them to an epoch.
# - The chapters that follow use 16² *fixed* points. Only then does choosing the points, as its
#   Algorithm 1 does, decide which data a network sees.
#
# ## Exercises
#
# **1.** If a case's 16² points are redrawn at each epoch, after how many epochs has the network
# seen half of its 128² grid? Predict it, and then simulate it.

# %% tags=["solution", "hide-cell"]
import math

torch.manual_seed(0)
is_seen = torch.zeros(128**2, dtype=torch.bool)
epoch_count = 0
while is_seen.float().mean() < 0.5:
    is_seen[torch.randperm(128**2)[: 16**2]] = True
    epoch_count += 1
expected_count = math.log(0.5) / math.log(1 - 1 / 64)  # an epoch misses a point with p = 63/64
print(f"Simulated: {epoch_count}. Predicted: {expected_count:.0f}, of the paper's 800 epochs.")
assert abs(epoch_count - expected_count) < 4

# %% [markdown]
# **2.** The subsampled loss $L_i$ is a random estimate of the loss on the whole grid. Is it biased?
# By what factor does its standard deviation fall from $n = 16^2$ to $n = 64^2$? Test your answers
# on one simulated case, for a network that predicts zero.

# %% tags=["solution", "hide-cell"]
import mfop

torch.manual_seed(0)
vorticity = torch.tensor(mfop.flow.simulate([[1.5, 2.7]], 128, snapshots=11).values[0])
point_losses = vorticity.square().mean(0).ravel()  # the mean over time, at each spatial point
shuffled = torch.stack([point_losses[torch.randperm(128**2)] for _ in range(500)])
small, large = shuffled[:, : 16**2].mean(1), shuffled[:, : 64**2].mean(1)
ratio = small.std() / large.std()
print(f"Whole grid: {point_losses.mean():.1f}. Subsampled: {small.mean():.1f} ± {small.std():.1f}.")
print(f"It is unbiased. The variance goes as 1/n − 1/128², so the factor is √21 = 4.6: {ratio:.1f}")
print("Fixed points repeat one such error at every epoch, and redrawn ones average it out.")
assert abs(small.mean() / point_losses.mean() - 1) < 0.03 and 3.5 < ratio < 5.7

# %% [markdown]
# **3.** Why does float16 need a `GradScaler`, and bfloat16 not? Round a gradient of $10^{-8}$ to
# each type. Then rescue it as the scaler does, with a factor of $2^{16}$.

# %% tags=["solution", "hide-cell"]
gradient = torch.tensor(1e-8)  # a mean over millions of values makes each one's gradient this small
rescued = (gradient * 2**16).half().float() / 2**16
print(f"float16: {gradient.half():.3g}. bfloat16: {gradient.bfloat16():.3g}.")
print(f"Scaled up, rounded to float16 and scaled back: {rescued:.3g}.")
print("bfloat16 has float32's 8 exponent bits, and float16 has 5, so it underflows.")
assert gradient.half() == 0
assert abs(gradient.bfloat16().float() / gradient - 1) < 0.01 and abs(rescued / gradient - 1) < 0.01
