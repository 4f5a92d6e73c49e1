# %% [markdown]
# # On public data
#
# The previous two chapters used data that we made. Do their findings carry over to data that others
# made? Only in part. On indentation, a test that presses a hard tip into a metal, a simulated low
# fidelity brings MuFiNNs' error in the yield stress to {glue:text}`stress_mufinn:.0%`, from
# {glue:text}`stress_network:.0%` for a network alone, but the low fidelity by itself is off by only
# {glue:text}`stress_trend:.0%`. On simulated hydrogen flames our trend is poor, and MuFiNNs beats
# it but loses to the network alone. At an unseen intensity the trend is off by
# {glue:text}`intensity_trend:.0%`, MuFiNNs by {glue:text}`intensity_mufinn:.0%`, the network alone
# by {glue:text}`intensity_network:.0%` and `fit_table` by {glue:text}`intensity_default:.0%`.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
folder = ""  # holds the public files; if empty, the environment variable MFOP_DATA names it
download = False  # fetch the files into `folder` first

# %% tags=["hide-input"]
from dataclasses import replace

import numpy as np
import pooch
from IPython.display import Markdown

import mfop
from mfop.papers.flame import public
from mfop.papers.flame.claims import build_claims
from mfop.papers.flame.experiments import (
    METHOD_LABELS,
    Prediction,
    create_experiment,
    load_scores,
    run_holdout,
)
from mfop.papers.flame.holdouts import PUBLIC
from mfop.plots import flame
from mfop.plots.flame import ScoreColumn
from mfop.plots.page import glue, show
from mfop.plots.style import TRUTH_COLOUR, create_narrow_panels, use_style
from mfop.plots.tables import create_verdict_table
from mfop.study import recorded

use_style()
pooch.get_logger().setLevel("WARNING")
glue(**flame.summarize_records("modulus", ["simulated indents"], "first"))
glue(**flame.summarize_records("stress", ["simulated indents"], "second"))
glue(**flame.summarize_records("alloy", ["measured alloys"], "second"))
glue(**flame.summarize_records("pressure", ["unseen pressure"]))
glue(**flame.summarize_records("intensity", ["unseen intensity"]))
glue(seeds=load_scores(PUBLIC, "default").shape[1])

# %% [markdown]
# ## The data
#
# - **Indentation** {cite:p}`lu2020`. The low fidelity is 97 two-dimensional simulations, and the
#   high fidelity is 14 three-dimensional ones. We hold out each of the 14 in turn, and then use all
#   14 to predict 12 measured indents in two aluminium alloys.
# - **Hydrogen flames** {cite:p}`luyang2022`. There are 16 direct numerical simulations, and the low
#   fidelity is a trend fitted to the training data. We hold out each of four pressures in turn, and
#   then each of four intensities.
#
# An indent records the load $F$ against the depth $h$. Its inputs are the loading curvature $C$ in
# $F = C h^2$, the slope $dF/dh$ as unloading starts, and the fraction of the work that is plastic.
# They predict the material's reduced modulus (the stiffness of the contact) and its yield stress.
# Like the authors, we drop three strongly hardening materials from the low fidelity, and scale the
# measured slopes to the simulations' depth and tip.
#
# For the flames, the turbulence intensity $u'$ and the pressure $P$ predict the turbulent burning
# velocity $s_T$, with both velocities in units of the laminar flame speed $s_L$. The trend is our
# choice: a line in $u'$ whose coefficients are linear in $\log P$.
#
# The files are not part of mfop, and nothing is fetched unless you ask. This command downloads the
# five files from their authors' repositories, at pinned commits, and checks their checksums:
#
# ```console
# $ mfop run public_data -p folder data -p download true
# ```
#
# After that, `-p folder data` is enough, or set `MFOP_DATA` to the directory for the whole book.

# %% tags=["hide-input"]
if download:
    if not folder:
        raise ValueError("Expected a directory to download into; add -p folder data.")
    public.download_data(folder)
data_directory = public.find_data_directory(folder)

live_methods = ["mufinn", "default"]
results = {}
status = "**No data directory was given, so this page shows the recorded scores only.**"
if data_directory is not None:
    status = "The files were found, so the rows marked *One seed* are live."
    absolute_path = str(data_directory.resolve())
    for key in ["unseen pressure", "measured alloys"]:
        for method in live_methods:
            results[key, method] = run_holdout(key, method, profile, seed, absolute_path)
Markdown(status)

# %% [markdown]
# ## Indentation
#
# The methods are those of {doc}`flame_geometry`. Here the low fidelity is a real simulation, so
# *Low fidelity alone* is `fit_table` on its 97 samples. Errors are mean relative errors, as the
# mean ± standard deviation over the recorded seeds ({glue:text}`seeds`). The data is fixed, so
# seeds move only the fits. We tuned `fit_table` on some of this part's tests, so the comparisons
# {ref}`favour it <table-benchmark>`.

# %% tags=["hide-input"]
trend_label = "Low fidelity alone"
columns = [
    ScoreColumn("Modulus", "simulated indents", "first"),
    ScoreColumn("Yield stress", "simulated indents", "second"),
    ScoreColumn("Measured: modulus", "measured alloys", "first"),
    ScoreColumn("Measured: yield stress", "measured alloys", "second"),
]
flame.create_score_table(columns, results, trend_label=trend_label)

# %% tags=["hide-input"]
figure, axes = create_narrow_panels(1, 2, height=2.9, sharey=True)
method_labels = METHOD_LABELS | {"trend": trend_label}
for index, method in enumerate(method_labels):
    record = recorded(create_experiment("simulated indents", method))[0]
    errors_by_output = 100 * np.abs(record.series["errors"]).reshape(-1, 2).T
    for axis, errors in zip(axes, errors_by_output, strict=True):
        offsets = np.linspace(-0.2, 0.2, len(errors))
        axis.plot(errors, index + offsets, "o", color=flame.METHOD_COLOURS[method], ms=3)
        axis.plot([errors.mean()] * 2, [index - 0.35, index + 0.35], color=TRUTH_COLOUR)
for axis, title in zip(axes, ["Modulus", "Yield stress"], strict=True):
    axis.set(xscale="log", xlabel="Error (%)", title=title)
axes[0].set_yticks(range(len(method_labels)), method_labels.values())
axes[0].invert_yaxis()
show(
    figure, "public-indents", "Each of the 14 left-out indents, at the first seed. Bars are means."
)

# %% [markdown]
# For the modulus, the low fidelity alone is off by {glue:text}`modulus_trend:.1%`. With the
# three-dimensional simulations, MuFiNNs is off by {glue:text}`modulus_mufinn:.1%` and `fit_table`
# by {glue:text}`modulus_default:.1%`. For the yield stress the same three errors are
# {glue:text}`stress_trend:.0%`, {glue:text}`stress_mufinn:.0%` and {glue:text}`stress_default:.0%`,
# so what helps MuFiNNs there is the low fidelity, and not the correction. On the measured alloys,
# which no method has seen, `fit_table`'s yield stress is off by {glue:text}`alloy_default:.0%` and
# MuFiNNs' by {glue:text}`alloy_mufinn:.0%`, against {glue:text}`alloy_trend:.0%` for the low
# fidelity alone. Those twelve indents are only two materials, so that is weak evidence. Their
# moduli are so near the training mean that no method beats it.
#
# ## Hydrogen flames

# %% tags=["hide-input"]
columns = [
    ScoreColumn("A pressure held out", "unseen pressure"),
    ScoreColumn("An intensity held out", "unseen intensity"),
]
flame.create_score_table(columns, results)


# %% tags=["hide-input"]
def plot_held_out_predictions(axis, result):
    """Plot each row with the prediction of the fold that holds it out."""
    first_fold = result.folds[0]
    mean = np.empty_like(first_fold.y)
    std = np.empty_like(first_fold.y)
    for fold, prediction in zip(result.folds, result.predictions, strict=True):
        mean[fold.is_held_out] = prediction.mean[fold.is_held_out]
        std[fold.is_held_out] = prediction.std[fold.is_held_out]
    merged_fold = replace(first_fold, is_held_out=np.ones(len(mean), dtype=bool))
    flame.plot_curves(axis, merged_fold, Prediction(mean, std), x_scale=1)


if data_directory is not None:
    figure, axes = create_narrow_panels(1, 2, height=3.2, sharey=True)
    for axis, method in zip(axes, live_methods, strict=True):
        plot_held_out_predictions(axis, results["unseen pressure", method])
        axis.set(title=METHOD_LABELS[method], xlabel="$u'/s_L$", xscale="log")
        axis.set_xticks([2, 5, 10, 20], ["2", "5", "10", "20"])
        axis.minorticks_off()
    max_velocity = results["unseen pressure", "mufinn"].folds[0].y.max()
    axes[0].set(ylabel="$s_T/s_L$", ylim=(0, 1.5 * max_velocity))
    flame.add_legend(figure, "Pressure", synthetic=False)
    show(
        figure,
        "public-hydrogen",
        "Each pressure predicted from the other three. Circles are the simulations compiled by Lu "
        "and Yang, and shading is a 90% prediction interval, which may extend past the axes.",
    )

# %% [markdown]
# The burning velocity bends over at high intensity, which a straight line cannot follow: the trend
# is off by {glue:text}`intensity_trend:.0%` at an unseen intensity. MuFiNNs repairs part of that,
# but it is built on the trend, and the same network without it is off by
# {glue:text}`intensity_network:.0%`. `fit_table` can ignore a poor low fidelity. At an
# unseen pressure it is off by {glue:text}`pressure_default:.0%`, MuFiNNs by
# {glue:text}`pressure_mufinn:.0%` and the network alone by {glue:text}`pressure_network:.0%`.
#
# (public-data-verdicts)=
# ## Verdicts
#
# These are our own questions: the flame paper makes no claim about these sets. The
# {ref}`intervals <verdicts>` cover the initial weights only, and not the sampling error of such
# small data sets. A comparison is inconclusive unless both methods have at most half of the
# training mean's error. The network alone misses that on indentation, so MuFiNNs' large lead there
# is inconclusive.

# %% tags=["hide-input"]
create_verdict_table(build_claims("public_data"))

# %% [markdown]
# ## On your own table
#
# The call is the same for any table. This one is made up, so that it runs without the files: a
# cheap model with the right shape and the wrong scale, and six exact values. It is off by
# {glue:text}`example_error:.1%` at a point far from all six, where the cheap model is off by
# {glue:text}`example_cheap:.0%`.


# %% tags=["result"]
def evaluate_low_fidelity(x):
    return 2 + np.sin(9 * x)


def evaluate_high_fidelity(x):
    return 1.5 * evaluate_low_fidelity(x) + x


x = np.array([0.0, 0.1, 0.2, 0.3, 0.9, 1.0])
model = mfop.fit_table((x, evaluate_high_fidelity(x)), low=evaluate_low_fidelity, seed=seed)
mean, std = model.predict([0.6], return_std=True)
glue(example_value=mean[0])

# %% tags=["hide-input"]
exact = evaluate_high_fidelity(0.6)
glue(example_error=abs(mean[0] / exact - 1))
glue(example_cheap=abs(evaluate_low_fidelity(0.6) / exact - 1))

# %% [markdown]
# {doc}`../book/tables` has the options, the limits, and the full comparison with SMT.
#
# ## Try this
#
# - `-p seed 1` shows how much a network on 12 samples depends on its initial weights.
# - `-p profile paper` allows the networks 14 times the steps.
