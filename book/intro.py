# %% [markdown]
# # Learning physics from little data
#
# Three papers propose neural networks that learn a physical field from few expensive examples, or
# from none. This book teaches each method, reimplements it, and tests the paper's claims on
# regenerated data. Its library, `mfop`, applies these methods, and stronger ones, to your own data.
#
# In the tables, a percentage is the reduction in test error, so a negative one is a loss. Each of
# our {ref}`verdicts <verdicts>` names its training recipe and budget, and applies only to those.

# %% tags=["remove-input"]
from mfop.papers.equations import claims as equations
from mfop.papers.equations.comparisons import PROBLEMS
from mfop.papers.flame import claims as flame
from mfop.papers.flow import claims as flow
from mfop.plots.flame_diagrams import draw_flame_overview
from mfop.plots.flow_diagrams import draw_flow_overview
from mfop.plots.page import glue, show
from mfop.plots.physics_diagrams import draw_multistep_overview
from mfop.plots.style import use_style
from mfop.plots.tables import create_summary_table

use_style()
claims = [equations.build_overall_claim()]
for chapter in flow.CHAPTERS:
    claims += flow.build_claims(chapter) + flow.build_tuned_claims(chapter)
for problem in PROBLEMS:
    claims += equations.build_claims(problem)
for chapter in flame.GROUPS:
    claims += flame.build_claims(chapter)

# %% [markdown]
# ## Flow from two fidelities
#
# **The claim.** {cite:t}`yang2025` predict an unsteady flow with a {term}`DeepONet`. They report
# that it improves with a small network in place of its dot product, and with pretraining on cheap,
# coarse simulations, which can then guide where to sample the fine ones.

# %% tags=["remove-input"]
show(
    draw_flow_overview(),
    "front-flow",
    "From a case's two parameters and a point, with its time encoded as γ(t), the network predicts "
    "the vorticity ω. Orange marks the paper's main additions.",
)

# %% [markdown]
# **What held.** With the paper's recipe, its speed-ups hold over a few steps on a CPU, but our runs
# are too short to judge accuracy. With our tuned recipe, the merge network and pretraining hold,
# but subsampling costs accuracy, and guided sampling gains little. The 1× budget is 6,000 steps of
# 2,048 points.

# %% tags=["remove-input"]
labels_by_name = {
    "flow-merge": "A merge network beats the dot product",
    "flow-subsampling": "16² points per case are as good as all",
    "flow-encoding": "Positional encoding of time helps",
    "flow-transfer": "Pretraining on coarse data helps",
    "flow-guided": "Guided sampling beats uniform",
}
glue(reference_merge_effect=flow.build_ladder_claims(1)["flow-merge"].effect().value)
suffixes_by_heading = {"With its recipe": "", "With our tuned recipe": "-tuned"}
create_summary_table(claims, labels_by_name, suffixes_by_heading)

# %% [markdown]
# The merge network's lead is {glue:text}`reference_merge_effect:.0%` at 1×. It is inflated at 4×,
# where the dot product's error rises. Pretraining is compared with fine data alone. Coarse data
# alone beats that too at 1×, and is not recorded at larger budgets.
#
# Start with {doc}`flow_paper`. For your own fields, use {doc}`fit_operator <operators>`, unless
# you can run a coarse solver for each new case and correct it.
#
# ## Operators from equations
#
# **The claim.** A {term}`physics-informed` DeepONet learns from an equation alone. The multi-step
# paper ({cite:year}`multistep2024`) feeds its output through a second step, and reports two to
# three times the accuracy.

# %% tags=["remove-input"]
show(
    draw_multistep_overview(),
    "front-multistep",
    "A physics-informed DeepONet, and below it the multi-step network. Its transition network "
    "turns the first dot product into new coefficients for the trunk.",
)

# %% [markdown]
# **What held.** Nothing is decided. Our runs with Adam are short, and on no problem do both
# networks halve the error of a baseline that ignores its input.

# %% tags=["remove-input"]
labels_by_name = {
    "multistep-advection-equal-steps": "The second step helps on advection",
    "multistep-euler-equal-steps": "It helps on the Euler equations",
    "multistep-eikonal-equal-steps": "It helps on the eikonal equation",
    "multistep-overall": "It at least halves the error over all three",
}
create_summary_table(claims, labels_by_name, {"Our verdict": ""})

# %% [markdown]
# Start with {doc}`multistep_paper`. For your own equation, use {doc}`fit_physics <physics>`.
#
# ## Flames from few experiments
#
# **The claim.** {cite:t}`zolfaghari2026` fit a simple formula, the *trend*, to a few flame
# experiments, and train networks ({term}`MuFiNNs`) to correct it. They report that this predicts
# untested conditions, but give no error figures.

# %% tags=["remove-input"]
show(draw_flame_overview(), "front-flame", "A sketch of the method's three stages.")

# %% [markdown]
# **What held.** On synthetic flames, MuFiNNs clearly beats a network alone in two tests, but not
# in the others. At the largest budgets that we recorded, it does not clearly beat its own trend,
# and in one test it clearly loses to it.

# %% tags=["remove-input"]
labels_by_name = {
    "flame-pressure-network": "It beats a network alone at a new pressure",
    "flame-velocity-extrapolation-network": "It does so in extrapolating the burning velocity",
    "flame-intensity-network": "It does so for area and radius at a new intensity",
    "flame-velocity-noise-network": "It does so under heavy noise",
    "flame-intensity-trend": "It beats its trend for area and radius at a new intensity",
}
create_summary_table(claims, labels_by_name, {"Our verdict": ""})

# %% [markdown]
# Start with {doc}`flame_paper`. For your own small table, use {doc}`fit_table <tables>`,
# which gives error bars.
#
# ## Where to go next
#
# | You want to | Read |
# |---|---|
# | Learn the ideas in five minutes | {doc}`primer`, and the {doc}`glossary` |
# | See every claim, with its interval | {doc}`scoreboard` |
# | Model your own data | {doc}`choosing` |
# | Find a paper's table, figure or equation | {doc}`map` |
# | Rerun the book, or check our records | {doc}`runs` |
#
# ## Limits
#
# - We found no public code or data for the papers, so we compare our relative gains with theirs,
#   and not our errors. The flame data is synthetic: it tests the method, and not the measurements.
# - A verdict can {doc}`change with the budget <budgets>`; see {ref}`what-has-run`.
