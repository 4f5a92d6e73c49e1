# %% [markdown]
# # The multi-step paper in one page
#
# *Multi-Step Physics-Informed Deep Operator Neural Network for Directly Solving Partial
# Differential Equations* ({cite:year}`multistep2024`).
#
# ## The problem
#
# A physics-informed DeepONet (PIDeepONet) learns to solve a whole family of differential equations
# from the equation alone, with no simulations to learn from. Its output is one dot product, of a
# *branch* network that reads the input and a *trunk* network that reads the point. The paper finds
# PIDeepONet least accurate where the solution is steep, or jumps.
#
# ## The method
#
# The paper's network, MulSPIDeepONet, passes that dot product through a *transition network*, and
# takes a second dot product with the same trunk. The loss and the training do not change.

# %% tags=["remove-input"]
from mfop.papers.equations.claims import build_claims, build_overall_claim
from mfop.papers.equations.comparisons import PROBLEMS
from mfop.plots.page import glue, show
from mfop.plots.physics_budgets import plot_budget_overview
from mfop.plots.physics_diagrams import draw_multistep_overview
from mfop.plots.style import use_style
from mfop.plots.tables import create_verdict_table

use_style()
overall_claim = build_overall_claim()
glue(verdict=overall_claim.verdict(), conditions=overall_claim.conditions)
show(draw_multistep_overview(), "multistep-overview", "The orange boxes are the paper's addition.")

# %% [markdown]
# ## What it claims
#
# At a similar number of parameters, it is "approximately 2–3×" as accurate as PIDeepONet, above all
# where the solution is steep. Averaged over two or three test inputs, the paper's errors fall by
# 70% in the steep region of advection, and by 75% at the jump of the Euler equations. For the
# eikonal equation they fall by 36%, which is less than 2×. The paper reports no spread over seeds.
#
# ## What we found
#
# Over all three problems, our verdict is *{glue:text}`verdict`* ({glue:text}`conditions`). We
# rebuilt both networks from the text, and score them on 100 unseen inputs, with the same seeds for
# both. The table gives the share by which the second step cuts the error, with the budget of each
# comparison. {ref}`The rules <verdicts>` turn that into a verdict.

# %% tags=["remove-input"]
claims = [claim for problem in PROBLEMS for claim in build_claims(problem)]
create_verdict_table([*claims, overall_claim])

# %% tags=["remove-input"]
show(
    plot_budget_overview(),
    "multistep-budgets",
    "The recorded runs, in each problem's own measure of error. The mean solution ignores the "
    "input, and a network near it has learnt too little to be ranked. The star is our own "
    "method, which also trains differently.",
)

# %% [markdown]
# These runs neither confirm nor refute the paper. On advection and Euler, neither network halves
# the mean solution's error. On the eikonal equation PIDeepONet does, and the multi-step network,
# which is far worse there, does not. At equal time, PIDeepONet has the lower error on all three.
#
# We have not run the paper's own protocol to the end. Every verdict comes from
# {ref}`our CPU recipe <multistep-protocol>`, with far fewer steps, far smaller batches, and
# normalised inputs and outputs.
#
# ## Where to go next
#
# - {doc}`../notebooks/multistep` explains the network and its loss, and trains it in plain torch.
# - {doc}`../notebooks/advection`, {doc}`../notebooks/euler` and {doc}`../notebooks/eikonal` each
#   take one of the paper's problems, with the evidence and our departures from the paper.
# - {doc}`../notebooks/own_equation` applies `mfop.fit_physics` to a new equation. Its default
#   network is ours: a second step that reads 48 dot products, in place of one.
