# %% [markdown]
# # Positional encoding
#
# Should the trunk see sines and cosines of time, and not of space {cite:p}`yang2025`? With our
# tuned recipe, encoding time lowers the test error by {glue:text}`encoding_base_gain:.0%` at the
# reference budget, against the paper's 7.57%, but by less at the largest:
# *{glue:text}`flow_encoding_tuned`* ({glue:text}`flow_encoding_tuned_conditions`). The verdict on
# "encoding space hurts" is *{glue:text}`flow_spatial_encoding_tuned`*
# ({glue:text}`flow_spatial_encoding_tuned_conditions`). With the paper's own recipe, the verdict on
# encoding time is *{glue:text}`flow_encoding`*.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
case = 0

# %% tags=["hide-input"]
from mfop import study
from mfop.nets.encodings import Encoding, Sinusoids
from mfop.papers.flow.claims import build_claims, build_own_questions, build_tuned_claims
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import Setup
from mfop.plots import flow as plots
from mfop.plots.flow_diagrams import draw_encoding_diagram
from mfop.plots.flow_evidence import create_evidence_table, load_records, plot_recorded_errors
from mfop.plots.page import glue, show, show_source
from mfop.plots.style import use_style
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
    draw_encoding_diagram(),
    "encoding-diagram",
    "Time is replaced by cosines and sines before the trunk reads it: after the paper's Fig. 2.",
)

# %% [markdown]
# An MLP learns the slow variation of a function long before the fast. This is its *spectral bias*.
# Positional encoding (PE), also called random Fourier features, hands it fast variation ready-made.
# The paper's Eq. 5 replaces the time $t$ with $m$ features,
#
# $$
# \gamma(t) = \big[ \cos 2\pi B_j t,\ \sin 2\pi B_j t \big]_{j=1}^{m/2}.
# $$
#
# The frequencies $B_j$, in cycles per second, are drawn once from a normal distribution
# $\mathcal{N}(0, \sigma^2)$, and never trained; they have nothing to do with the branch $B$. The
# *scale* $\sigma$ sets how fast the waves are, and the *mapping size* $m$ how many there are. The
# paper also multiplies each pair by an amplitude, which it sets to 1. To encode several coordinates
# $\mathbf{z}$, $B_j$ becomes a vector, and $B_j t$ becomes $B_j^\top \mathbf{z}$.
#
# | Name | The trunk reads | Its input width | The paper's best |
# |---|---|---|---|
# | PE(t) | $\gamma(t), y, x$ | $m + 2$ | $\sigma = 10$, $m = 32$ |
# | PE(x, y) | $t, \gamma(y, x)$ | $m + 1$ | $\sigma = 1$, $m = 64$ |
# | PE(x, y, t) | $\gamma(t, y, x)$ | $m$ | $\sigma = 1$, $m = 16$ |
#
# The rest of the {doc}`product merge <merge_networks>` and its loss are unchanged. The paper finds
# that only PE(t) helps, and uses it from here on.
#
# The flow is periodic in space, but waves of random frequency do not join up across the edges of
# its square. So we add a fourth kind, *whole*, which rounds the frequencies of PE(x, y) to whole
# numbers.
#
# ## The code
#
# `frequencies` has a row for each coordinate and a column for each $j$. A coordinate that is not
# encoded has a row of zeros, and is listed in `kept`. `Encoding(scope, sigma, size)` draws them,
# with `size` for $m$. It divides them by each coordinate's range, in `extents`, so $\sigma$ counts
# cycles over that range however the coordinate is normalised.

# %% tags=["remove-input"]
show_source(Sinusoids, Encoding.build)

# %% [markdown]
# This cell learns a synthetic wave that oscillates six times a second, from raw and from encoded
# time. `build_deeponet` takes the widths of the branch, the trunk and the merge network's hidden
# layers, and the number of outputs.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import torch

from mfop.nets.deeponet import build_deeponet

generator = torch.manual_seed(0)
frequencies = 10 * torch.randn(16)  # σ = 10 and m = 32


def encode_time(points):  # (t, x) -> (γ(t), x)
    phases = 2 * torch.pi * frequencies * points[..., :1]
    return torch.cat([phases.cos(), phases.sin(), points[..., 1:]], dim=-1)


def compute_wave(u, points):  # (cases, 1) and (cases, points, 2) -> (cases, points, 1)
    return torch.sin(2 * torch.pi * 6 * points[..., :1] - 3 * u[:, None] * points[..., 1:])


t = torch.linspace(0, 1, 300)
test_u, test_points = torch.tensor([[0.8]]), torch.cartesian_prod(t, torch.tensor([0.5]))[None]
axis = plt.figure(figsize=(6, 2.6)).add_subplot(xlabel="t", ylabel="ω at u = 0.8, x = 0.5")
axis.plot(t, compute_wave(test_u, test_points).ravel(), "k", linewidth=3, label="exact")

errors = {}
for label, encode, width in (("raw t", torch.nn.Identity(), 2), ("PE(t)", encode_time, 33)):
    network = build_deeponet("product", [1, 32], [width, 32, 32], [64, 16], 1, generator)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-2)
    for _ in range(400):
        u, points = torch.rand(32, 1), torch.rand(32, 8, 2)
        optimiser.zero_grad()
        (network(u, encode(points)) - compute_wave(u, points)).square().mean().backward()
        optimiser.step()
    predicted = network(test_u, encode(test_points)).detach()
    errors[label] = (predicted - compute_wave(test_u, test_points)).square().mean().item()
    axis.plot(t, predicted.ravel(), label=f"{label}, MSE {errors[label]:.3f}")
_ = axis.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))

# %% tags=["remove-input", "result"]
glue(encoding_learns_the_wave=errors["PE(t)"] < errors["raw t"] / 10)

# %% [markdown]
# From raw time, the network has hardly begun on the oscillation. This wave is the method's best
# case. The flow varies far more slowly in time, so expect much less there. In the library, give an
# `Architecture` the field `encoding=Encoding("time", sigma=10, size=32)`.
#
# ## The evidence
#
# Test MSE in 1/s², for each recorded {ref}`recipe and budget <flow-recipes>`, {ref}`scored as in
# every flow chapter <flow-scoring>`. All runs use {doc}`16² fixed spatial points <subsampling>`,
# and each kind of encoding has the paper's best $\sigma$ and $m$.

# %% tags=["remove-input"]
labels_by_path = {
    "encoding/none": "No encoding",
    "encoding/time": "PE(t)",
    "encoding/space": "PE(x, y)",
    "encoding/space-periodic": "PE(x, y), whole",
    "encoding/all": "PE(x, y, t)",
    "baselines/interpolation": "Interpolation",
}
create_evidence_table(labels_by_path, budget_factor=16)

# %% tags=["remove-input"]
plotted_paths = ("encoding/none", "encoding/time", "baselines/interpolation")
show(
    plot_recorded_errors({path: labels_by_path[path] for path in plotted_paths}, budget_factor=16),
    "encoding-curves",
    "Recorded test error over the flow's time: the mean of the seeds.",
)

# %% [markdown]
# In long tuned runs, encoding time helps only after {ref}`the flow's sharp start <flow-start>`.
# With PE(x, y), the network fits its training cases about as well as before, but carries less over
# to new ones. At this $\sigma$, whole-number frequencies remove most of that loss, which points to
# waves that do not fit the domain as its cause.
#
# The whole of Table 3 follows, with the tuned recipe at 1× and the paper's figures in brackets. As
# in the paper, high spatial frequencies ruin a run. It reports that a higher $\sigma$ generally
# helps PE(t), which we do not find: several settings are as good as its choice.

# %% tags=["remove-input"]
create_grid_table(reference_tables["encoding-grid"], "mse", "Setting", transposed=True)

# %% [markdown]
# Predicting zero scores {glue:text}`encoding_zero:.3g`. Cells near that hold networks that
# collapsed, at a learning rate that we tuned without an encoding, and a very wide ± mixes such runs
# with better ones. Their loss stayed finite, so they are not counted as diverged.
#
# ### A short run on the flow
#
# This run was made while the page was built. At the `laptop` profile it has a sixth of the 1×
# budget. Encoding time slows the start of training, so it may not pay off in so short a run.
# `mfop run positional_encoding -p seed 1` draws other frequencies.

# %% tags=["hide-input"]
flow = Setup.from_profile(profile).flow
flow.get_training_set().load()
test_case = flow.get_held_out_set("test").load()[case]
live_rows = select_rows(build_tables(profile)["encoding"], "none", "time", "space")
live_runs = study.run_rows(live_rows, seed)
models = {labels_by_path[f"encoding/{key}"]: run.model for key, run in live_runs.items()}
show(
    plots.plot_predictions(models, test_case, 0.5),
    "encoding-fields",
    "A test case at $t = 0.5$ s, from this run.",
)

# %% tags=["remove-input", "result"]
glue(**{f"live_{key}": run.scores["mse"] for key, run in live_runs.items()})
reference_rows = select_rows(reference_tables["encoding"], *live_runs)
create_results_table(reference_rows, live_runs, "mse", extra_scores={"Relative L2": "relative_l2"})

# %% [markdown]
# ## Verdicts
#
# Each effect is the reduction in test MSE, with its 95% interval, at the largest budget that is
# recorded for that recipe. {ref}`The rules <verdicts>` say when it is inconclusive. This is a
# reimplementation on regenerated data.

# %% tags=["remove-input"]
claims = build_claims("positional_encoding")
tuned_claims = build_tuned_claims("positional_encoding")
create_recipe_verdict_table(claims, tuned_claims)

# %% [markdown]
# Our own question is whether encoding space still hurts with frequencies that fit the domain. The
# paper has no such frequencies, so the effect to reach is its figure for PE(x, y).

# %% tags=["remove-input"]
create_verdict_table(build_own_questions("positional_encoding"))

# %% tags=["remove-input"]
base_effect = study.Effect.between(
    load_records("encoding/none"), load_records("encoding/time"), "mse"
)
glue(
    **describe_claims(claims + tuned_claims),
    encoding_base_gain=base_effect.value,
    encoding_zero=compute_mean_score(load_records("baselines/zero"), "mse"),
)

# %% [markdown]
# ## Where we depart from the paper
#
# - Its 7.57% is the best of nine settings, picked by test error. Five of the nine are worse than no
#   encoding in its Table 3. We test that best setting on fresh data and seeds.
# - Each of our seeds draws its own frequencies.
#
# ## Exercises
#
# **1.** Show that the similarity of two encoded times, $\frac{2}{m} \gamma(t) \cdot \gamma(t')$,
# depends only on the lag $\tau = t - t'$. What does it tend to for large $m$? At $\sigma = 10$,
# over how many of the flow's 5 ms snapshots do two times still look alike?


# %% tags=["solution", "hide-cell"]
def encode_times(times, frequencies):
    phases = 2 * torch.pi * times[:, None] * frequencies
    return torch.cat([phases.cos(), phases.sin()], dim=-1)


# cos a cos b + sin a sin b = cos(a − b), so the similarity is the mean of cos 2πBτ.
# For normal B, that mean tends to the Gaussian exp(−2π²σ²τ²), of width 1 / (2πσ).
torch.manual_seed(0)
lags = torch.linspace(0, 0.1, 21)
features = encode_times(0.3 + lags, 10 * torch.randn(5000))
similarities = features @ features[0] / 5000
print(f"The width is {1000 / (2 * torch.pi * 10):.0f} ms, or about three snapshots.")
assert torch.allclose(similarities, torch.exp(-2 * (torch.pi * 10 * lags) ** 2), atol=0.06)

# %% [markdown]
# **2.** Fit $\sin 2\pi t$ at 21 evenly spaced times in $[0, 1]$ by least squares on $\gamma(t)$,
# with $m = 256$. Predict the error at those times, and halfway between them, for $\sigma = 2$ and
# for $\sigma = 100$.

# %% tags=["solution", "hide-cell"]
torch.manual_seed(0)
times = torch.linspace(0, 1, 41, dtype=torch.float64)
target = torch.sin(2 * torch.pi * times)
halfway_errors = {}
for sigma in (2, 100):
    features = encode_times(times, sigma * torch.randn(128, dtype=torch.float64))
    weights = torch.linalg.pinv(features[::2], rtol=1e-8) @ target[::2]
    squared_errors = (features @ weights - target).square()
    halfway_errors[sigma] = squared_errors[1::2].mean()
    print(f"σ = {sigma}: {squared_errors[::2].mean():.0e}, and halfway {halfway_errors[sigma]:.0e}")
print("Both fit the samples. If the similarity is narrower than their spacing, nothing is learnt")
print("between them. The flow's times are dense, but its 16² spatial points are not.")
assert halfway_errors[2] < 1e-4 and halfway_errors[100] > 0.2

# %% [markdown]
# **3.** The flow has the same value at $x = 0$ and $x = 1$. Change the encoding of $x$ so that any
# network that reads it predicts the same value at both, whatever its weights.

# %% tags=["solution", "hide-cell"]
generator = torch.manual_seed(0)
network = build_deeponet("product", [1, 32], [64, 32], [32], 1, generator)
u, edges, random_frequencies = torch.rand(20, 1), torch.tensor([0.0, 1.0]), torch.randn(32)
jumps = []
for spatial_frequencies in (random_frequencies, random_frequencies.round()):
    predicted = network(u, encode_times(edges, spatial_frequencies)[None])
    jumps.append((predicted[:, 0] - predicted[:, 1]).abs().max().item())
print(f"The jump across the edge is {jumps[0]:.0e}, and {jumps[1]:.0e} with whole numbers.")
print("Whole numbers of cycles give γ(0) = γ(1). That is Encoding(..., whole=True).")
assert jumps[1] < 1e-5 and jumps[0] > 100 * jumps[1]
