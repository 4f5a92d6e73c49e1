# %% [markdown]
# # Verdicts and budgets
#
# Would the flow paper's claims fare better with more training? With our tuned recipe, its claim on
# transfer does: the gain from coarse data grows to {glue:text}`budget_transfer` at sixteen times
# our reference budget, against the paper's 43.7%. Its best case for guided sampling does not: it
# gains {glue:text}`largest_guided:.0%` or less at every budget, against the paper's 20.7%. The gain
# from encoding time is unclear in long runs. Nothing on this page uses the paper's own recipe.
#
# ## The budgets
#
# *1×* is the reference budget of every flow chapter: 6,000 steps of 2,048 points with the
# {ref}`tuned recipe <flow-recipes>`. *¼×* has a quarter of the steps. *4×* has twice the steps and
# twice the points in each, *16×* four times both, and *64×* eight times both. Each run is separate,
# and decays its learning rate over its own steps. The paper's 16² runs see 335 times the points of
# 1×, with plain Adam.
#
# A two-phase run is compared in two ways:
#
# - At *equal compute*, its phases share the steps of one single-fidelity run.
# - At *equal epochs*, as in the paper, each phase has half the epochs of that run. With 300 coarse
#   cases and 100 fine ones, that is twice the steps in all.
#
# *Dot product* and *Product merge* train on all spatial points, and the other methods on 16² fixed
# points per case. *No encoding* is the product merge on those points. *PE(t)* adds encoded time,
# and is the baseline for transfer: the 100 fine cases alone. *Coarse data only* is the control: the
# same network and steps, on the 300 coarse cases alone.
#
# The control has three seeds, up to {glue:text}`control_budget`. The other methods have five up to
# 16×, where they are recorded, and one at 64×. Their 4× runs were made on a GPU and the longer ones
# on a CPU, both in bfloat16.
#
# ## Are the networks still learning?

# %% tags=["remove-input"]
from mfop import study
from mfop.papers.flow.budgets import BUDGET_LABELS, METHOD_LABELS, build_budget_rows
from mfop.papers.flow.claims import TRANSIENT_SECONDS, build_ladder_claims, exclude_transient
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import Setup
from mfop.plots.flow import plot_errors_over_time, plot_score_trend
from mfop.plots.page import glue, show
from mfop.plots.style import BASELINE_COLOUR, create_panels, use_style
from mfop.plots.tables import (
    compute_mean_score,
    format_claimed_effect,
    format_mean_and_std,
    format_table,
    format_two_line_table,
    format_verdict,
)
from mfop.study.rows import get_row

use_style()
setup = Setup.from_profile("reference")
rows_by_factor = {factor: build_budget_rows(setup, factor) for factor in BUDGET_LABELS}

plotted_methods = ("product", "encoded", "fine-tuning", "guided-60")
score_labels = {"mse": "test", "validation_mse": "validation", "training_mse": "training"}
figure, axes = create_panels(1, len(plotted_methods), height=2.9, sharex=True, sharey=True)
for axis, method in zip(axes, plotted_methods, strict=True):
    factors = [factor for factor, rows in rows_by_factor.items() if method in rows]
    method_rows = [rows_by_factor[factor][method] for factor in factors]
    for score, label in score_labels.items():
        plot_score_trend(axis, method_rows, factors, score, label)
    axis.set(title=METHOD_LABELS[method], xscale="log", yscale="log", xlabel="budget (×)")
for axis in axes:
    axis.set_xticks(
        list(BUDGET_LABELS), [label.removesuffix("×") for label in BUDGET_LABELS.values()]
    )
    axis.set_yticks([0.25, 0.5, 1, 2, 4, 8, 16], ["0.25", "0.5", "1", "2", "4", "8", "16"])
    axis.minorticks_off()
axes[0].set_ylabel("MSE (1/s²)")
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
caption = "Recorded errors over the budget. Small dots are single seeds, as is each point at 64×."
show(figure, "budget-errors", caption)

# %% [markdown]
# Each cell below has the test MSE, and the training MSE beneath it. The training error is at *all*
# points of the training cases, so it includes those that a subsampled network never saw. The last
# column is how much the last increase of the budget lowers the validation error, with its 95%
# interval. A method has levelled off once that is near zero.


# %% tags=["remove-input"]
def load_records(method, factor):
    return study.recorded(rows_by_factor[factor][method].experiment)


def create_error_table(*factors, methods=None):
    """`methods`, or all that ran at each of `factors`, on the seeds of the last factor."""
    last_rows = rows_by_factor[factors[-1]]
    table_rows = []
    for method in methods or last_rows:
        if not all(load_records(method, factor) for factor in factors):
            continue
        cells = {"Method": METHOD_LABELS[method]}
        for factor in factors:
            records = load_records(method, factor)[: last_rows[method].seeds]
            test_error = format_mean_and_std(records, "mse")
            training_error = compute_mean_score(records, "training_mse")
            cells[BUDGET_LABELS[factor]] = f"{test_error}\n{training_error:.3g}"
        previous_records = load_records(method, factors[-2])
        last_records = load_records(method, factors[-1])
        effect = study.Effect.between(previous_records, last_records, "validation_mse")
        cells["Validation error falls by"] = str(effect).replace(" (", "\n(")
        table_rows.append(cells)
    return format_two_line_table(table_rows)


create_error_table(0.25, 1, 4)

# %% [markdown]
# The control, beside the two methods that it is compared with:

# %% tags=["remove-input"]
control_factors = [factor for factor in (0.25, 1, 4, 16) if load_records("low-only", factor)]
glue(control_budget=BUDGET_LABELS[control_factors[-1]])
create_error_table(*control_factors, methods=("encoded", "low-only", "fine-tuning"))

# %% [markdown]
# By 4×, only the dot product and Lu's augmentation at equal epochs have levelled off. At 16×:

# %% tags=["remove-input"]
create_error_table(4, 16)

# %% [markdown]
# Lu's augmentation has now levelled off too. The rest still gain, most of all those that
# fine-tune. They carry the claims on scarce data, so they go on to 64× with their baseline. Both
# columns here are the first seed alone:

# %% tags=["remove-input"]
create_error_table(16, 64)

# %% [markdown]
# In this seed, the baseline's test error has stopped falling, though its validation error has not,
# and it has begun to overfit its fixed points. Its huge training error is real: it predicts a
# narrow spike between those points, which two of the sampled values fall on. A sampled error can
# miss such a spike, so look at whole fields too.
#
# The methods that fine-tune gain much less than from 4× to 16×, but **they have not levelled off.**
# Still longer runs would probably widen their lead over the fine cases alone.
#
# At ¼× steps are scarcer than data, and its verdicts say little about the paper. Validation errors
# are lower than test errors throughout, because the 20 validation cases happen to be easier.
#
# ## The claims at each budget
#
# Each cell has the verdict of that budget alone, with the tuned recipe, and beneath it our
# reduction in test MSE with its 95% interval. The {doc}`scoreboard` takes the largest budget, and
# for a claim of the paper's abstract {ref}`requires the same verdict <verdicts>` at the one before.


# %% tags=["remove-input"]
claims_by_factor = {factor: build_ladder_claims(factor) for factor in BUDGET_LABELS}


def create_ladder_table(*factors):
    """The claims that are tested at the first of `factors`."""
    table_rows = []
    for key, claim in claims_by_factor[factors[0]].items():
        if not claim.effect().pairs:
            continue
        cells = {"Claim": f"{claim.statement}\n{claim.name}", "Paper": format_claimed_effect(claim)}
        for factor in factors:
            text = "not recorded"
            budget_claim = claims_by_factor[factor].get(key)
            if budget_claim is not None and budget_claim.effect().pairs:
                assessment = budget_claim.assess_single_budget()
                text = format_verdict(assessment, str(budget_claim.effect()))
            cells[BUDGET_LABELS[factor]] = text
        table_rows.append(cells)
    return format_two_line_table(table_rows)


create_ladder_table(0.25, 1, 4)

# %% [markdown]
# At 16×:

# %% tags=["remove-input"]
create_ladder_table(16)

# %% tags=["remove-input"]
two_level_row = get_row(build_tables("reference")["baselines"], "two-level")
two_level_records = study.recorded(two_level_row.experiment)
glue(
    budget_transfer=str(claims_by_factor[16]["flow-transfer"].effect()),
    budget_equal_epochs=str(claims_by_factor[1]["flow-transfer-equal-epochs"].effect()),
    budget_equal_compute=str(claims_by_factor[1]["flow-transfer"].effect()),
    longest_transfer=claims_by_factor[64]["flow-transfer"].effect().value,
    longest_guided=claims_by_factor[64]["flow-guided"].effect().value,
    largest_guided=max(
        claims["flow-guided"].effect().value for claims in claims_by_factor.values()
    ),
    budget_interpolation=compute_mean_score(two_level_records, "mse"),
)

# %% [markdown]
# One seed gives no verdict at 64×. There transfer gains {glue:text}`longest_transfer:.1%`, and
# guided sampling {glue:text}`longest_guided:.1%`.
#
# - **The gain from coarse data survives equal compute, and grows with the budget.** Equal epochs
#   raise it further: at 1× they give {glue:text}`budget_equal_epochs`, and equal compute gives
#   {glue:text}`budget_equal_compute`.
# - **Part of that gain needs no fine data.** At ¼× and 1×, the coarse cases alone beat the fine
#   ones alone. Above {glue:text}`control_budget` that control is not recorded, so we cannot say how
#   much the second phase adds there.
# - **The lead over Lu's augmentation is inflated at 16×.** Our version of that method gets worse on
#   the test cases from 4× on, and ends behind the fine cases alone. The next section shows where.
# - **The merge network's lead grows.** Part of that at 4× is the dot product's test error, which
#   rises and scatters, perhaps because we tuned its learning rate for 1×.
# - **The gain from encoding time is no longer clear at 16×.** It still helps through most of the
#   flow, but loses almost as much at the start.
# - **16² fixed points cost more, the longer a network trains,** and so do 40 fewer cases.
# - **By 4×, fine-tuning passes two-level interpolation,** whose test MSE is
#   {glue:text}`budget_interpolation:.2f`. {doc}`../notebooks/beyond` gets further in less time.
#
# (flow-start)=
# ## Much of the error is in the first tenth of a second
#
# The flow {doc}`starts with thin sheets of vorticity <../notebooks/flow_data>`, which few of a
# case's 16² points fall on, and which a coarse grid gets wrong. Every network errs most there.

# %% tags=["remove-input"]
figure, axis = create_panels(height=3.2)
records_by_label = {
    METHOD_LABELS[method]: load_records(method, 16)
    for method in ("encoded", "fine-tuning", "augmentation")
}
plot_errors_over_time(axis, records_by_label | {two_level_row.label: two_level_records})
axis.axvspan(0, TRANSIENT_SECONDS, color=BASELINE_COLOUR, alpha=0.15, linewidth=0)
axis.legend()
show(figure, "budget-over-time", "Test error over the flow's time at 16×: the mean of the seeds.")

# %% [markdown]
# These are the same effects at 16× without the shaded start, from every fifth snapshot. We chose
# this cut after seeing the curves, so it explains the verdicts above and does not replace them.

# %% tags=["remove-input"]
table_rows = []
for claim in claims_by_factor[16].values():
    if not claim.effect().pairs:
        continue
    baseline_records = [exclude_transient(record) for record in study.recorded(claim.baseline)]
    method_records = [exclude_transient(record) for record in study.recorded(claim.method)]
    table_rows.append(
        {
            "Claim": claim.statement,
            "All times": claim.effect(),
            "From 0.1 s on": study.Effect.between(baseline_records, method_records, "mse"),
        }
    )
format_table(table_rows)

# %% [markdown]
# The gain from coarse data lasts through the whole second. The lead over Lu's augmentation mostly
# does not: that method keeps a large error at the start, also at a {ref}`higher learning rate
# <transfer-rates>`, and overtakes fine-tuning in the last third. Encoding time, whose gain the
# start hides, clearly helps after it. Interpolation is at its best where the networks are at their
# worst. So judge a method at the times that you need.
#
# ## What else could explain a difference from the paper
#
# - **The data.** Ours is made from its Section 3, but its errors are several times ours at 1×, so
#   its networks are in another regime. There the choice of points may matter more, and their number
#   less.
# - **The recipe.** It states no normalisation and no learning rate schedule, and takes one case a
#   step. That may favour methods that steady the training, such as a frozen, pretrained branch and
#   trunk.
# - **Selection.** Several of its headline figures are the best cell of a table, picked by test
#   error. Such a figure tends to shrink on new seeds.
#
# `mfop record flow/budgets-grid --rows 64× --seeds 5` adds the other seeds at 64×, each run about
# fifty minutes of one core. `mfop record flow/budgets-grid --profile paper` records these methods
# under the paper's own protocol. Once both sides of a claim have three such seeds in
# `book/results`, they give its verdict with the paper's recipe, on every page.
