# %% [markdown]
# # The flow paper in one page
#
# *Data-Efficient Deep Operator Network for Unsteady Flow: A Multi-Fidelity Approach with
# Physics-Guided Subsampling*, by {cite:t}`yang2025`.
#
# ## The problem
#
# Predict the vorticity $\omega(t, y, x)$ of {doc}`a decaying two-dimensional flow
# <../notebooks/flow_data>` from the two parameters of its initial velocity, var₁ and var₂. A *case*
# is one simulation. Simulations on a fine grid are expensive, so there are at most 100 to learn
# from. Coarse ones are cheaper, and there are 300.
#
# ## The method
#
# The paper starts from a {term}`DeepONet`, whose branch network $B$ reads the parameters and whose
# trunk network $T$ reads a point. It makes five changes, and each has a chapter.

# %% tags=["remove-input"]
from dataclasses import replace

from mfop.papers.flow.claims import CHAPTERS, build_claims, build_tuned_claims
from mfop.plots.flow_diagrams import draw_flow_overview
from mfop.plots.flow_evidence import load_records
from mfop.plots.page import glue, show
from mfop.plots.style import use_style
from mfop.plots.tables import compute_mean_score, create_recipe_verdict_table

use_style()
show(draw_flow_overview(), "flow-paper-overview", "The network, and its two phases of training.")

# %% [markdown]
# | Change | What it is | What the paper claims |
# |---|---|---|
# | {doc}`../notebooks/merge_networks` | A third network reads the elementwise product $B \odot T$, in place of the dot product. | 50.4% less error |
# | {doc}`../notebooks/subsampling` | Train on 16² of each case's 128² spatial points, in 16 bits. | 96% less time, at 2% more error |
# | {doc}`../notebooks/positional_encoding` | The trunk reads sines and cosines of time, $\gamma(t)$. | 7.57% less error |
# | {doc}`../notebooks/transfer` | Train on coarse data, and then only the merge network on fine. | Up to 43.7% less error than fine data alone |
# | {doc}`../notebooks/guided_sampling` | Draw a tenth of the fine points where the coarse-data network changes fast in time. | Up to 20.7% less error, or 40% fewer fine cases |
#
# ## What we found
#
# We found no public code or data, so we rebuilt both from the text. We train with {ref}`two recipes
# <flow-recipes>`: the paper's, which gives the verdict on the paper, and a tuned one, whose 1×
# {term}`budget` is 6,000 steps of 2,048 points. Each percentage is the reduction in test mean
# squared error (MSE), with its 95% interval over seeds. {ref}`The rules <verdicts>` turn it into a
# verdict, provided that both sides halve the error of the {term}`trivial baseline`.

# %% tags=["remove-input"]
statements_by_name = {
    "flow-merge": "A merge network beats the dot product",
    "flow-subsampling": "16² spatial points are as accurate as all, within 5%",
    "flow-encoding": "Encoding time helps",
    "flow-transfer": "Transfer beats fine data alone",
    "flow-coarse-only": "Transfer beats coarse data alone",
    "flow-guided": "Guided points beat uniform ones",
    "flow-fewer-cases": "60 guided cases match 100 uniform ones, within 5%",
}
claims_by_name = {
    claim.name: claim
    for chapter in CHAPTERS
    for claim in build_claims(chapter) + build_tuned_claims(chapter)
}
glue(two_level=compute_mean_score(load_records("baselines/two-level"), "mse"))
create_recipe_verdict_table(
    [replace(claims_by_name[name], statement=text) for name, text in statements_by_name.items()],
    [claims_by_name[f"{name}-tuned"] for name in statements_by_name],
)

# %% [markdown]
# - **Our runs are far shorter than the paper's.** It trains a network on 100 cases for 80,000
#   steps, of 51,456 points or more. Where a cell above says *not recorded*, we have not run its
#   protocol; see {ref}`what-has-run`.
# - **Two of our gains need care.** The merge network's is inflated at 4×, where the dot product's
#   test error rises. Part of transfer's needs no fine data: at 1×, the coarse cases alone beat the
#   fine ones alone.
# - **Compare effects with the paper's, and not errors.** Its errors are 9 and more, on data that
#   may be harder than its text describes. It calls them both RMSE and MSE, and {ref}`we read them
#   as MSE <flow-error-units>`.
# - **A baseline with no training is strong here.** Interpolating between the simulations of both
#   fidelities has an MSE of {glue:text}`two_level:.2f`. The paper has no such baseline.
# - **The paper repeats its last two claims on {doc}`a harder flow <../notebooks/harder_flow>`.** We
#   have one budget there, which is too few for a verdict on them. At that budget, coarse data alone
#   beats transfer.
#
# The {doc}`scoreboard` has every claim, and {doc}`budgets` shows how they move with more training.
# {doc}`../notebooks/beyond` has the method that we recommend for your own fields.
