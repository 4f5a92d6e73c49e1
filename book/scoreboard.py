# %% [markdown]
# # Scoreboard
#
# Every claim of the three papers, judged on our committed run records. An *effect* is the fraction
# by which a method lowers the test error, or the time, so a negative one is a loss.
# {ref}`Fixed rules <verdicts>` turn its 95% interval into a verdict. Each verdict names its
# {term}`recipe` and {term}`budget`, and each claim has a stable name that you can cite.
#
# These are reimplementations on regenerated data; see {ref}`what-has-run`. The counts are of the
# papers' claims alone. {ref}`Our own questions <own-questions>` come last.

# %% tags=["remove-input"]
from collections import Counter
from itertools import chain

from mfop.papers.equations import claims as equations
from mfop.papers.equations.comparisons import PROBLEMS
from mfop.papers.flame import claims as flame
from mfop.papers.flow import claims as flow
from mfop.plots.page import show
from mfop.plots.style import use_style
from mfop.plots.tables import create_recipe_verdict_table, create_verdict_table, format_table
from mfop.plots.verdicts import plot_effects

flow_claims = {chapter: flow.build_claims(chapter) for chapter in flow.CHAPTERS}
tuned_claims = {chapter: flow.build_tuned_claims(chapter) for chapter in flow.CHAPTERS}
time_claims = flow.build_time_claims()
equation_claims = [claim for problem in PROBLEMS for claim in equations.build_claims(problem)]
equation_claims.append(equations.build_overall_claim())
flame_claims = {}
flame_questions = []
for chapter in flame.GROUPS:
    chapter_claims = flame.build_claims(chapter)
    flame_claims[chapter] = [claim for claim in chapter_claims if not claim.is_own_question]
    flame_questions += [claim for claim in chapter_claims if claim.is_own_question]


def count_verdicts(*claim_lists):
    return Counter(claim.verdict() for claim in chain(*claim_lists))


def create_flow_table(chapter):
    return create_recipe_verdict_table(flow_claims[chapter], tuned_claims[chapter])


counts_by_heading = {
    "Flow, its recipe": count_verdicts(*flow_claims.values(), time_claims),
    "Flow, our tuned recipe": count_verdicts(*tuned_claims.values()),
    "Multi-step": count_verdicts(equation_claims),
    "Flame": count_verdicts(*flame_claims.values()),
}
# These four come first, even if no claim has them.
standard_verdicts = ["holds", "holds, but smaller", "does not hold", "inconclusive"]
table_rows = []
for verdict in dict.fromkeys(chain(standard_verdicts, *counts_by_heading.values())):
    verdict_counts = {heading: counts[verdict] for heading, counts in counts_by_heading.items()}
    table_rows.append({"Verdict": verdict, **verdict_counts})
format_table(table_rows)

# %% tags=["remove-input"]
labels_by_name = {
    "flow-merge": "Flow: merge network",
    "flow-subsampling": "Flow: 16² points suffice",
    "flow-encoding": "Flow: encoding time",
    "flow-transfer": "Flow: pretraining",
    "flow-guided": "Flow: guided sampling",
    "multistep-advection-equal-steps": "Advection: multi-step",
    "flame-intensity-trend": "Flames: new intensity",
    "flame-pressure-trend": "Flames: new pressure",
}
claim_lists = [*flow_claims.values(), *tuned_claims.values(), *flame_claims.values()]
claims = list(chain(*claim_lists, equation_claims))
labelled_claims = [
    (label, claim)
    for name, label in labels_by_name.items()
    for claim in claims
    if claim.name in (name, f"{name}-tuned")
]

use_style()
show(
    plot_effects(labelled_claims),
    "headlines",
    "The main claims, with each recipe that is recorded for them. The flow's 1× budget is 6,000 "
    "steps of 2,048 points. For 16² points the paper's mark is the 5% loss that we allow. Flames "
    "compare MuFiNNs with its own trend, on synthetic data; that paper gives no figure.",
)

# %% [markdown]
# ## The flow paper
#
# {cite:t}`yang2025`. The paper's effects are computed from the errors and times in its tables.
# We {ref}`read its errors as mean squared errors <flow-error-units>`, although it calls them RMSE.
# The verdict with its own recipe is the one on the paper. That with
# {ref}`our tuned recipe <flow-recipes>` says what to expect of the method when it is trained our
# way. {doc}`budgets` has the smaller budgets, and the comparison at equal epochs.
#
# **{doc}`../notebooks/merge_networks`**

# %% tags=["remove-input"]
create_flow_table("merge_networks")

# %% [markdown]
# **{doc}`../notebooks/subsampling`**

# %% tags=["remove-input"]
create_flow_table("subsampling")

# %% tags=["remove-input"]
create_verdict_table(time_claims)

# %% [markdown]
# **{doc}`../notebooks/positional_encoding`**

# %% tags=["remove-input"]
create_flow_table("positional_encoding")

# %% [markdown]
# **{doc}`../notebooks/transfer`**

# %% tags=["remove-input"]
create_flow_table("transfer")

# %% [markdown]
# **{doc}`../notebooks/guided_sampling`**

# %% tags=["remove-input"]
create_flow_table("guided_sampling")

# %% [markdown]
# **{doc}`../notebooks/harder_flow`**

# %% tags=["remove-input"]
create_flow_table("harder_flow")

# %% [markdown]
# ## The multi-step paper
#
# This paper ({cite:year}`multistep2024`) gives a figure for each of
# {doc}`advection <../notebooks/advection>`, {doc}`Euler <../notebooks/euler>` and
# {doc}`the eikonal equation <../notebooks/eikonal>`, and claims two to three times the accuracy
# over all of them. We judge the lower end of that.

# %% tags=["remove-input"]
create_verdict_table(equation_claims)

# %% [markdown]
# ## The flame paper
#
# {cite:t}`zolfaghari2026` report no error figures, and their measurements are not public. A claim
# holds here if its whole interval is a gain on synthetic flames, and it meets
# {ref}`the rules <verdicts>` on trivial baselines and budgets.
#
# **{doc}`../notebooks/flame_geometry`**

# %% tags=["remove-input"]
create_verdict_table(flame_claims["flame_geometry"])

# %% [markdown]
# **{doc}`../notebooks/burning_velocity`**

# %% tags=["remove-input"]
create_verdict_table(flame_claims["burning_velocity"])

# %% [markdown]
# (own-questions)=
# ## Our own questions
#
# The papers do not make these comparisons, so a verdict here is not one on a paper. *Paper* is its
# figure for the nearest claim that it does make.
#
# **The flow's network size and encoding, and the multi-step network under other conditions**

# %% tags=["remove-input"]
create_verdict_table(
    chain(flow.build_own_questions(), *map(equations.build_own_questions, PROBLEMS))
)

# %% [markdown]
# **MuFiNNs on {doc}`other trends <../notebooks/flame_geometry>`, under heavy noise, and on
# {doc}`public data <../notebooks/public_data>`**

# %% tags=["remove-input"]
create_verdict_table(flame_questions)
