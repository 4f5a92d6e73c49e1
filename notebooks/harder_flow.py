# %% [markdown]
# # The harder flow
#
# Do transfer and guided sampling still help on a flow with more and smaller vortices
# {cite:p}`yang2025`? Fine-tuning lowers our test error by
# {glue:text}`flow_harder_transfer_tuned_effect`, against 22% in the paper's Table 6, but coarse
# data alone does better still. Guided sampling gains {glue:text}`flow_harder_guided_tuned_effect`.
# Both are from one budget ({glue:text}`flow_harder_transfer_tuned_conditions`), so the verdict on
# transfer is *{glue:text}`flow_harder_transfer_tuned`*. With the paper's recipe it is
# *{glue:text}`flow_harder_transfer`*.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
var1 = 6.4
var2 = 6.5

# %% tags=["hide-input"]
from dataclasses import replace

import mfop
from mfop import study
from mfop.papers.flow.claims import build_claims, build_tuned_claims
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import Setup
from mfop.plots import flow as plots
from mfop.plots.page import glue, show
from mfop.plots.style import create_panels, use_style
from mfop.plots.tables import (
    create_grid_table,
    create_recipe_verdict_table,
    create_results_table,
    describe_claims,
)
from mfop.study.rows import get_row, select_rows

use_style()
flow = Setup.from_profile(profile, harder=True).flow
reference_tables = build_tables("reference")

# %% [markdown]
# ## The data
#
# The paper's Section 7 draws var1 and var2 from $[5, 7]$, and doubles every grid: high fidelity is
# 256², and low fidelity is 32², 64² or 128². Nothing else changes from the
# {doc}`first flow <flow_data>`. `mfop run harder_flow -p var1 6 -p var2 6` draws another case.

# %% tags=["hide-input"]
resolutions = [flow.resolution // factor for factor in (8, 4, 2, 1)]
solutions = [
    mfop.flow.simulate([[var1, var2]], resolution, snapshots=5) for resolution in resolutions
]
show(
    plots.plot_field_grid(
        [solution.values[0, 1:] for solution in solutions],
        [f"t = {t} s" for t in (0.25, 0.5, 0.75, 1.0)],
        [f"{resolution}²" for resolution in resolutions],
    ),
    "harder-resolutions",
    f"The case var = ({var1}, {var2}) on four grids: after the paper's Fig. 15.",
)

# %% [markdown]
# ## The evidence
#
# The methods are those of {doc}`transfer` and {doc}`guided_sampling`, with the {ref}`tuned recipe
# <flow-recipes>` at 1×. The first phase now gets two thirds of the steps, as the paper gives it two
# thirds of the epochs.
#
# These are the paper's Tables 6 and 7 with 300 low-fidelity cases at 128²: the test MSE in 1/s²,
# {ref}`scored as in every flow chapter <flow-scoring>`. *Time derivative* and *Residual* are
# fine-tuning with guided points.

# %% tags=["remove-input"]
guided_keys = ("guided-by-derivative", "guided-by-residual")
low_only_row = get_row(reference_tables["harder-grid"], "low-only/128")
reference_rows = [
    replace(low_only_row, label="Low fidelity only"),
    *reference_tables["harder"],
    *select_rows(reference_tables["harder-guided"], *guided_keys),
    *reference_tables["harder-baselines"],
]
extra_scores = {"Relative L2": "relative_l2", "Training MSE": "training_mse"}
create_results_table(reference_rows, {}, "mse", extra_scores=extra_scores)

# %% tags=["remove-input"]
plotted_rows = select_rows(reference_rows, "low-only/128", "high-only", "fine-tuning", "two-level")
figure, axis = create_panels(height=3.2)
records_by_label = {row.label: study.recorded(row.experiment) for row in plotted_rows}
plots.plot_errors_over_time(axis, records_by_label)
axis.legend()
show(figure, "harder-curves", "Recorded test error over the flow's time: the mean of the seeds.")

# %% [markdown]
# Coarse data helps at least as much here as on the first flow. With this much good coarse data, how
# it is carried over matters little: Lu's two forms do as well as fine-tuning, where the paper finds
# augmentation far worse. Two-level interpolation is again more accurate than these networks, and
# {doc}`fit_operator <beyond>` more accurate still.
#
# The rest of both tables follows, with the paper's figures in brackets and a column for each number
# of coarse cases. With coarser data or at most 100 cases, fine-tuning does beat Lu's forms, as in
# the paper. For fine-tuning, 64² data serves nearly as well as 128², and the number of cases
# matters more. A network that spends its whole budget on 300 cases at 128², and sees no fine case,
# has a lower mean error than any two-phase method. So at this budget the gain comes from the extra
# cases, and the second phase does not repay its steps. The paper's networks trained on coarse data
# alone do far worse, so its coarse data may be further from its fine flow than ours is. Guided
# sampling changes little in any of its four settings.

# %% tags=["remove-input"]
coarse_data_rows = [row for row in reference_tables["harder-grid"] if row.key != "high-only"]
create_grid_table(coarse_data_rows, "mse", "Method, coarse grid")

# %% tags=["remove-input"]
create_grid_table(reference_tables["harder-guided-grid"], "mse", "Coarse grid × cases, fine cases")

# %% [markdown]
# ### A short run
#
# The paper's data sizes fill 13 GB, so the run made while this page was built has
# {glue:text}`high_cases` high-fidelity cases, {glue:text}`low_cases` at half the resolution, and
# {glue:text}`test_cases` to test on. It shows the mechanics only. `-p profile reference` uses the
# paper's sizes, if you have the disk for them.

# %% tags=["hide-input"]
for resolution in (flow.resolution, flow.resolution // 2):
    flow.get_training_set(resolution).load()
test_case = flow.get_held_out_set("test").load()[0]
live_rows = select_rows(build_tables(profile)["harder"], "high-only", "fine-tuning")
live_runs = study.run_rows(live_rows, seed)
models = {row.label: live_runs[row.key].model for row in live_rows}
show(
    plots.plot_predictions(models, test_case, 0.25),
    "harder-fields",
    "A test case at $t = 0.25$ s, from this run's few cases.",
)

# %% tags=["remove-input", "result"]
glue(**{f"live_{key}": run.scores["mse"] for key, run in live_runs.items()})

# %% [markdown]
# ## Verdicts
#
# Each effect is the reduction in test MSE. The abstract claims that both methods stay "superior or
# highly competitive" on this flow, and {ref}`such a claim needs two budgets <verdicts>`. We have
# one, which the table gives. This is a reimplementation on regenerated data; see
# {ref}`what-has-run`.

# %% tags=["remove-input"]
claims = build_claims("harder_flow")
tuned_claims = build_tuned_claims("harder_flow")
create_recipe_verdict_table(claims, tuned_claims)

# %% tags=["remove-input"]
glue(**describe_claims(claims + tuned_claims))
glue(high_cases=flow.high_cases, low_cases=flow.low_cases, test_cases=flow.test_cases)

# %% [markdown]
# ## Where we depart from the paper
#
# - Its two-phase runs have 1,200 epochs here, against 800 for one fidelity. Ours have equal steps.
# - Its lowest error in Table 6 is with coarse data at 64². We test 128², where it is 3% higher, as
#   that is its best setting for guided sampling.
# - Its 14.2% for guided sampling is the best of four settings. The other three run from a 4% loss
#   to a 1% gain. We test the best one.
# - We keep the settings that we chose on the first flow, and 16² spatial points a case.
#
# ## Exercise
#
# Errors here are several times those on the first flow, partly because the vorticity is larger. For
# var = (6, 6) and var = (2, 2), which are steady arrays of vortices, predict the ratio of their
# mean squared vorticities at $t = 0$ and at $t = 1$ s.

# %% tags=["solution", "hide-cell"]
import numpy as np

# With k = π var, the vorticity is k (cos kx + cos ky), so its mean square starts at k².
# Viscosity then multiplies that by exp(−2νk²t).
fields = mfop.flow.simulate([[6, 6], [2, 2]], 32, snapshots=2).values
harder_squares, first_squares = np.square(fields).mean((2, 3))
expected_ratios = 9 * np.exp(-2e-3 * np.pi**2 * (6**2 - 2**2) * np.array([0, 1]))
print(f"Predicted: {expected_ratios.round(1)}. So compare relative errors between the two flows.")
assert np.allclose(harder_squares / first_squares, expected_ratios, rtol=0.02)
