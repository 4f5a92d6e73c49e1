# %% [markdown]
# # Beyond the papers
#
# Is any surrogate of this flow worth using, when two-level interpolation beats a minute's training
# of the paper's networks, and the solver outruns them? `fit_operator` is: after
# {glue:text}`fit_minutes:.1f` minutes on two cores its test MSE is {glue:text}`ours:.2f`, against
# {glue:text}`interpolation:.2f` for two-level interpolation. It then gives a whole field in
# {glue:text}`field_ms:.0f` ms, {glue:text}`speedup:.1f` times as fast as exponax solves one. A
# corrected coarse solver is slower, but reaches {glue:text}`corrected_mse:.2f` with no training.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
case = 0

# %% tags=["hide-input"]
from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from mfop import study
from mfop.models.baselines import Baseline
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.problems import PROBLEMS
from mfop.papers.flow.setups import Setup
from mfop.plots import flow as plots
from mfop.plots.page import glue, show
from mfop.plots.style import (
    BASELINE_COLOUR,
    COLOURS,
    MAGNITUDE_COLOUR_MAP,
    SIGNED_COLOUR_MAP,
    TRUTH_COLOUR,
    create_panels,
    use_style,
)
from mfop.plots.tables import compute_mean_score, create_results_table, format_table
from mfop.study.rows import get_row, select_rows

use_style()
flow = Setup.from_profile(profile).flow
tables = build_tables(profile)
reference_tables = build_tables("reference")
benchmark = study.load_benchmark("surrogate")

# %% [markdown]
# ## The method
#
# Two kinds of model fail in opposite places. *Kriging across cases* predicts a field as a weighted
# sum of known ones. It is nearly exact while the field varies smoothly with the inputs $\mu$, and
# it smears anything sharp that moves. A network can move a sharp feature, and is never nearly
# exact. `fit_operator` fits both, and gives each a share $w(t)$ of each channel, on cases that it
# holds out:
#
# $$
# \hat u(\mu, t, \mathbf{x}) = w(t) \sum_i k_i(\mu)\, u_i(t, \mathbf{x})
# + \bigl(1 - w(t)\bigr)\, N(\mu, t, \mathbf{x}).
# $$
#
# 1. **Kriging** sums over the cases of all fidelities. Each fidelity is a multiple of the one below
#    plus a field of its own. It learns the distance between inputs, a power or logarithm of each,
#    the inputs in which the field is linear, and how the field's size varies. Up to four kernels
#    are averaged, by their errors when each case is left out in turn. The network does not train
#    on times at which kriging hardly errs, nor at all if a short trial shows that it cannot help.
# 2. **The network's branch** reads $\mu$, the time and the fidelity. It runs once for a snapshot,
#    and not once for a point. All fidelities train together.
# 3. **Its trunk** reads only the domain's longest waves, $\cos$ and $\sin$ of
#    $\mathbf{k}_j \cdot \mathbf{x} + \varphi_j$, and the branch sets the phases $\varphi_j$. To
#    move a structure, it has only to turn a phase. Five layers sharpen the waves, each
#    as $h \leftarrow \mathrm{silu}(s \odot W h + b)$ with $s$ and $b$ from the branch. They
#    are 64 wide, or 128 for as much data as the harder flow has.
# 4. **Patches.** On a fine grid one pass gives up to 16 neighbouring values. A linear filter,
#    fitted after training, smooths the seams between patches.
# 5. **Knots.** The network runs at as few times as explain the others, and one matrix product
#    gives them all. That may add 2% to the error.
#
# A tenth of the fine cases is held out for 85% of the steps, and joins the training for the rest.
# Nothing in the method knows the equation, and it calls no solver.
#
# ```python
# import numpy as np
#
# import mfop
#
# inputs = np.random.default_rng(0).uniform(1, 3, (60, 2))
# high = mfop.flow.simulate(inputs[:20], resolution=32, snapshots=11)
# low = mfop.flow.simulate(inputs, resolution=16, snapshots=11)
#
# model = mfop.fit_operator(high, low=low, seconds=30)
# model.validation  # its error on the held-out cases, and interpolation's
# mean, std = model.predict([[1.5, 2.5]], axes=high.axes, return_std=True)
# ```
#
# ## The live run
#
# This is a short fit to 300 cases at 64² and 100 at 128². The model states its own held-out error.

# %%
high = flow.get_training_set().load()
low = flow.get_training_set(flow.resolution // 2).load()
live_rows = select_rows(tables["beyond"], "flow/fit", "flow/two-level")
live_runs = {row.key: study.run(row.experiment, seed) for row in live_rows}
model = live_runs["flow/fit"].model
model

# %% tags=["hide-input"]
test_case = flow.get_held_out_set("test").load()[case]
models = {"Two-level interpolation": Baseline(high, low), "fit_operator": model}
show(
    plots.plot_predictions(models, test_case, 0.5),
    "beyond-fields",
    "A test case at $t = 0.5$ s, from this run.",
)

# %% [markdown]
# ## Errors
#
# Test MSE on 50 unseen cases, with default settings in the reference column but for the last row.
# `fit_operator` is scored at every point, and interpolation on {ref}`the usual sample
# <flow-scoring>`. The {doc}`harder flow <harder_flow>` has 300 cases at 128² and 100 at 256².
#
# The reference runs that train a network, and the timed field, are of a version without kriging's
# search for structure and without the seam filter. The network trains in the same way, and one
# short run of the flow had a lower error with those two parts. Your own run may therefore be
# somewhat more accurate than the reference column, and slower.

# %% tags=["hide-input", "result"]
glue(live_interpolation=live_runs["flow/two-level"].scores["mse"])
extra_scores = {"Relative L2": "relative_l2"}
create_results_table(reference_tables["beyond"], live_runs, "mse", extra_scores=extra_scores)

# %% [markdown]
# We designed the network on the first flow's validation cases, and the rest of the method on five
# small problems that are not in this book. The harder flow's validation cases settled the size of
# a patch, the wider network, and how much of kriging is worth storing.
#
# ## From the paper's network to ours
#
# Each row adds to the one above. The paper's best method has 6,000 steps, and the others have
# 3,000, at a similar cost a step. The last two rows take something away from the whole.

# %% tags=["hide-input"]
fine_tuning_row = replace(
    get_row(reference_tables["transfer"], "fine-tuning"),
    label="The paper's product merge, fine-tuned",
    paper=None,
)
create_results_table([fine_tuning_row, *reference_tables["beyond-ablation"]], {}, "mse")

# %% [markdown]
# The first step is the largest, and changes several things at once: time moves to the branch, the
# trunk reads waves, and it sees all sites of both fidelities. Letting the branch turn the phases
# adds little beyond the spread between seeds, as its scales and shifts can move a wave too. Patches
# give each step 16 times the labels. Kriging alone is worse than the network, yet the two together
# beat both, because it takes over the sharp first snapshots. SOAP matters as much as any of these.
#
# ## Error against the time of a prediction
#
# `python tests/benchmarks/surrogate.py` times one whole field of 201 × 128² values, on two cores.

# %% tags=["hide-input"]
speeds = benchmark["speeds"]
methods = speeds["methods"] | {"FNO": benchmark["fno"]}

# By the methods' names in the benchmark's file.
baseline_style = {"color": BASELINE_COLOUR}
solver_style = {"color": COLOURS[2], "marker": "s"}
marker_styles = {
    "fit_operator": {"color": COLOURS[1], "marker": "*", "markersize": 13},
    "Nearest case": baseline_style,
    "Interpolation": baseline_style,
    "Two-level interpolation": baseline_style,
    "Coarse solver": solver_style,
    "Coarse solver, corrected": solver_style,
}
default_style = {"color": COLOURS[0], "marker": "o", "markersize": 7, "linestyle": "none"}
left_labelled = ("Coarse solver", "Product merge, fine-tuned", "FNO", "Two-level interpolation")

figure, axis = create_panels(height=4.0)
text_style = {"textcoords": "offset points", "va": "center", "fontsize": 8.5}
for name, measurement in methods.items():
    position = (measurement["seconds"], measurement["mse"])
    axis.plot(*position, **(default_style | marker_styles.get(name, {})))
    if name in left_labelled:
        axis.annotate(name, position, (-8, 0), ha="right", **text_style)
    else:
        axis.annotate(name, position, (8, 0), ha="left", **text_style)
axis.axvline(speeds["exponax_seconds"], color=TRUTH_COLOUR, linestyle=":", linewidth=1, zorder=0)
axis.text(speeds["exponax_seconds"], 10, " exponax solves it", va="top", fontsize=8.5)
axis.set(xscale="log", yscale="log", xlim=(None, 15), ylim=(0.08, 11))
axis.set(xlabel="seconds for one field", ylabel="test MSE (1/s²)")
show(figure, "beyond-speed", "Every method's error and time; down and to the left is better.")

# %% tags=["remove-input"]
flow_fit = benchmark["fits"]["Flow"]
fit_records = study.recorded(get_row(reference_tables["beyond"], "flow/fit").experiment)
corrected_solver = methods["Coarse solver, corrected"]
field_seconds = methods["fit_operator"]["seconds"]
break_even_count = flow_fit["fit_seconds"] / (corrected_solver["seconds"] - field_seconds)
glue(
    fit_minutes=flow_fit["fit_seconds"] / 60,
    ours=compute_mean_score(fit_records, "mse"),
    interpolation=flow_fit["alternative_mse"],
    field_ms=1000 * field_seconds,
    speedup=speeds["exponax_seconds"] / field_seconds,
    batch_speedup=speeds["exponax_batch_seconds"] / speeds["batch_seconds"],
    corrected_mse=corrected_solver["mse"],
    corrected_ms=1000 * corrected_solver["seconds"],
    repaid=round(break_even_count, -2),
    fno_version=benchmark["fno"]["version"],
)

# %% [markdown]
# **If you can run the coarse solver, do that first.** Run it at the inputs of the fine cases too,
# and interpolate the difference. That needs no training, and here gives an MSE of
# {glue:text}`corrected_mse:.2f` in {glue:text}`corrected_ms:.0f` ms. Against that, `fit_operator`
# repays its training only after about {glue:text}`repaid:,.0f` fields made one at a time, and after
# more in batches. On this small flow the fine solver is itself faster than the corrected coarse
# one, so use `fit_operator` only for very many fields, or when no solver is at hand.
#
# Ten fields at a time are {glue:text}`batch_speedup:.1f` times as fast as exponax's ten.
# neuraloperator {glue:text}`fno_version`'s FNO reads the starting vorticity, the inputs and the
# time. It trains on both fidelities for as long as `fit_operator`, at the best of two widths and
# two rates, and is scored on every tenth time. It is built for a GPU and for far longer training.
# The paper's networks have their reference budgets.
#
# ## Two problems that we did not tune on
#
# Both are synthetic, and their fidelities share no case.
#
# | | Equation | Inputs | Coarse | Fine |
# |---|---|---|---|---|
# | Burgers | $u_t + u u_x = \nu u_{xx}$ between walls | two amplitudes, and $\nu$ from 0.003 to 0.01 | 150 cases, 32 cells | 30 cases, 256 cells |
# | Darcy | $-\nabla \cdot (k \nabla p) = 1$, steady | a Gaussian field $\log k$ at 256 sensors | 500 cases, 16² | 100 cases, 64² |

# %%
problem_runs = study.run_rows(tables["beyond-problems"], seed)

# %% tags=["hide-input"]
figure, (burgers_axis, *darcy_axes) = create_panels(1, 3, height=2.7, width_ratios=(1.5, 1, 1))
case_fraction = get_row(tables["beyond-problems"], "Burgers/fit").experiment.share

burgers_case = PROBLEMS["Burgers"].simulate_split("test", case_fraction)[case]
burgers_model = problem_runs["Burgers/fit"].model
mean, std = burgers_model.predict(burgers_case.inputs, axes=burgers_case.axes, return_std=True)
x = burgers_case.axes["x"]
burgers_axis.plot(x, burgers_case.values[0, ::25].T, color=TRUTH_COLOUR, linewidth=2.2)
for profile_mean, profile_std in zip(mean[0, ::25], std[0, ::25], strict=True):
    lower_bound = profile_mean - 1.96 * profile_std
    upper_bound = profile_mean + 1.96 * profile_std
    burgers_axis.plot(x, profile_mean, color=COLOURS[1], linewidth=1)
    burgers_axis.fill_between(x, lower_bound, upper_bound, color=COLOURS[1], alpha=0.3)
burgers_axis.set(xlabel="x", ylabel="u", title="Burgers at t = 0, 0.5 and 1")

darcy_case = PROBLEMS["Darcy"].simulate_split("test", case_fraction)[case]
darcy_model = problem_runs["Darcy/fit"].model
error = darcy_model.predict(darcy_case.inputs, axes=darcy_case.axes) - darcy_case.values
max_error = np.abs(error).max()
image_style = {"origin": "lower", "extent": (0, 1, 0, 1)}
images = {
    "Darcy pressure": darcy_axes[0].imshow(
        darcy_case.values[0], MAGNITUDE_COLOUR_MAP, **image_style
    ),
    "Error": darcy_axes[1].imshow(
        error[0], SIGNED_COLOUR_MAP, clim=(-max_error, max_error), **image_style
    ),
}
for title, image in images.items():
    figure.colorbar(image, shrink=0.7)
    image.axes.set(title=title, xlabel="x", ylabel="y", xticks=(0, 1), yticks=(0, 1))
show(
    figure,
    "beyond-problems",
    "A test case of each, from this run, without units. On the left the solution is black, and the "
    "prediction and its 95% band are orange.",
)

# %% tags=["hide-input", "result"]
glue(**{f"other_{name}": problem_runs[f"{name}/two-level"].scores["mse"] for name in PROBLEMS})
problem_rows = reference_tables["beyond-problems"]
create_results_table(problem_rows, problem_runs, "mse", extra_scores=extra_scores)

# %% [markdown]
# The benchmark gives DeepXDE's DeepONet the time that `fit_operator` takes. It first tries three
# rates and two sizes, with and without the coarse cases, and keeps the best on held-out ones.

# %% tags=["hide-input"]
format_table(
    [
        {
            "Problem": name,
            "fit_operator's seconds": measurement["seconds"],
            "DeepXDE's seconds": measurement["deepxde_seconds"],
            "DeepXDE's MSE": measurement["deepxde_mse"],
            "Ours ÷ DeepXDE's": measurement["mse"] / measurement["deepxde_mse"],
        }
        for name, measurement in benchmark["problems"].items()
    ]
)

# %% [markdown]
# ## Against an engineer's usual methods
#
# `python tests/benchmarks/operator_suite.py` compares the default fit with thin-plate interpolation
# and with proper orthogonal decomposition (POD) plus scikit-learn's Gaussian process. Those run with
# two kernels, two weightings of the modes, one and two fidelities, and logarithms of the inputs that
# span a decade. The *peer* is the variant with the lowest test error, which favours it. An error is
# the relative L2 error, averaged over channels and test cases, from one seed.
#
# `elastic_block` is from SISSA mathLab's Smithers, and `darcy_16` from neuraloperator, both under
# the MIT licence. The other problems are synthetic, and `operator_problems.py` defines them. We
# fixed the two halves first, and tuned the method on the first only.

# %% tags=["hide-input"]
suite = study.load_benchmark("operator_suite")["problems"]
ratios = {"tuning": [], "evaluation": []}
table_rows = []
for name, result in suite.items():
    ratio = result["error"] / result["peer_error"]
    ratios[result["half"]].append(ratio)
    table_rows.append(
        {
            "Problem": name,
            "Half": result["half"],
            "Fine + coarse cases": " + ".join(map(str, result["cases"])),
            "Inputs": result["inputs"],
            "Error": f"{100 * result['error']:.2g}%",
            "Peer's": f"{100 * result['peer_error']:.2g}%",
            "Ratio": f"{ratio:.2f}",
            "95% band covers": f"{result['coverage']:.1%}",
            "Network trained": "yes" if result["has_network"] else "no",
            "Core-seconds": round(result["seconds"]),
        }
    )
format_table(sorted(table_rows, key=lambda row: row["Half"] != "tuning"))

# %% tags=["remove-input"]
parts = study.load_benchmark("operator_parts")
glue(
    tuning_ratio=geometric_mean(ratios["tuning"]),
    evaluation_ratio=geometric_mean(ratios["evaluation"]),
    worst_ratio=max(ratios["tuning"] + ratios["evaluation"]),
    min_coverage=min(result["coverage"] for result in suite.values()),
    max_coverage=max(result["coverage"] for result in suite.values()),
    suggestion_ratio=geometric_mean(
        result["suggested_error"] / result["random_error"]
        for result in parts["suggestions"].values()
    ),
)

# %% [markdown]
# The geometric mean of the ratios is {glue:text}`tuning_ratio:.2f` on the tuning half, and
# {glue:text}`evaluation_ratio:.2f` on the other. The worst is {glue:text}`worst_ratio:.2f`: the
# gain comes from structure in the inputs or from features that move, and resonant `acoustics` has
# little of either. `darcy_16` is given as a vector here, without its grid.
# The 95% band covers from {glue:text}`min_coverage:.1%` to
# {glue:text}`max_coverage:.1%` of the values. Both extremes are in fits with a network, whose band
# is calibrated on a few held-out cases. The times are from one thread of a busy machine.
#
# ### What each part of kriging adds
#
# `python tests/benchmarks/operator_parts.py` fits kriging alone to the tuning half, without one part
# at a time. Each entry is the error over that with all parts, so above one the part helps.
# The Matérn term and the separate kernels for each channel gain nothing here. They are meant for
# responses with kinks, and for channels that depend on different inputs.

# %% tags=["hide-input"]
full_errors = parts["ablation"]["Nothing"]
table_rows = []
for label, errors in parts["ablation"].items():
    factors = {name: error / full_errors[name] for name, error in errors.items()}
    if label != "Nothing":
        table_rows.append({"Without": label, "Mean": geometric_mean(factors.values()), **factors})
format_table(table_rows, ".2f")

# %% [markdown]
# ### Choosing the next runs
#
# The same benchmark starts kriging from half of a problem's cases, and spends the cost of the other
# half in two batches from `suggest_runs`, or on random runs (the mean of three draws). A run costs
# its number of nodes. Suggested runs leave {glue:text}`suggestion_ratio:.2f` times the error of
# random ones, as a geometric mean, though they are not better on every problem.

# %% tags=["hide-input"]
format_table(
    [
        {
            "Problem": name,
            "Error after suggested runs": f"{100 * result['suggested_error']:.2g}%",
            "After random runs": f"{100 * result['random_error']:.2g}%",
        }
        for name, result in parts["suggestions"].items()
    ]
)

# %% [markdown]
# ## How far to trust its own report
#
# The error bars follow the difference between a prediction and those at the four nearest training
# cases, which is large where a front moves and far from the data. They are scaled on the held-out
# cases so that ±1.96 deviations should cover 95% of values. Where kriging is the whole model, its
# own variance scales them too, and every case is left out in turn to calibrate them. These are means
# over the reference runs:

# %% tags=["hide-input"]
fit_rows = select_rows(reference_tables["beyond"], "flow/fit", "scarce/fit", "harder/fit")
fit_rows += select_rows(problem_rows, "Burgers/fit", "Darcy/fit")
table_rows = []
for row in fit_rows:
    records = study.recorded(row.experiment)
    coverages = [f"{record.scores['coverage']:.1%}" for record in records]
    table_rows.append(
        {
            "Problem": row.cell.row_heading,
            "Held-out MSE": compute_mean_score(records, "held_out_mse"),
            "Test MSE": compute_mean_score(records, "mse"),
            "Mean half-width": compute_mean_score(records, "band"),
            "Test values covered": ", ".join(coverages),
        }
    )
format_table(table_rows)

# %% [markdown]
# The held-out error rests on three to ten cases, and a few hard cases make up most of a test error.
# On Burgers' equation it is up to 15 times too low. Read it to see whether the fit beat
# interpolation, and not as a forecast. Coverage is over all values of
# all cases: within one unusual case it can be much lower.
#
# ## Things to try
#
# - `mfop run beyond -p profile reference` fits with the default 20,000 steps.
# - `-p case 3` draws other test cases.
# - {doc}`your_fields` does all this on your own files.
