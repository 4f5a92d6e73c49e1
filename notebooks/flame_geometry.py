# %% [markdown]
# # MuFiNNs and flame geometry
#
# Can a simple trend and a few imaged flames predict a flame's area and radius at conditions that
# were never run, as the {doc}`flame paper <../book/flame_paper>` reports? At a new turbulence
# intensity, and after 700 training steps, its network, MuFiNNs, is off by
# {glue:text}`intensity_mufinn:.1%`, against {glue:text}`intensity_trend:.1%` for the trend alone,
# but longer training or a better trend leaves no clear gain. At a new mixture or pressure it does
# not clearly improve on the trend, and an unseen methane case is off by
# {glue:text}`case_mufinn:.0%`. The paper, too, claims only the shape and the rough size of such a
# case.
#
# The paper's measurements are not public. **All data here is synthetic**, so this chapter tests the
# method and not the paper's results.

# %% tags=["parameters", "hide-input"]
profile = "laptop"
seed = 0  # draws the synthetic noise and the initial weights
method = "mufinn"  # what the figures show: mufinn, default, trend, network, mfk or mean

# %% tags=["remove-input"]
import pandas as pd

from mfop.data.names import validate_choice
from mfop.flame import trends
from mfop.nets import mufinn
from mfop.papers.flame import campaign, holdouts
from mfop.papers.flame.claims import GROUPS, build_claims
from mfop.papers.flame.experiments import METHOD_LABELS, load_scores, run_holdout
from mfop.papers.flame.holdouts import GEOMETRY, METHANE_KEYS, PER_CASE, SINGLE_REGRESSION
from mfop.plots import flame, flame_figures
from mfop.plots.flame import ScoreColumn
from mfop.plots.flame_diagrams import draw_mufinn_network
from mfop.plots.page import glue, show, show_source
from mfop.plots.style import use_style
from mfop.plots.tables import create_verdict_table, describe_claims, format_table

use_style()
validate_choice("method", method, METHOD_LABELS)
method_label = METHOD_LABELS[method]
for group, keys in GROUPS["flame_geometry"].items():
    glue(**flame.summarize_records(group, keys))
glue(**flame.summarize_records("all", GEOMETRY))
glue(**flame.summarize_records("methane", METHANE_KEYS))
glue(**flame.summarize_long_records("pressure_long", GROUPS["flame_geometry"]["pressure"]))
glue(coverage=load_scores(GEOMETRY, "default", "coverage").mean())
for name in ("trend", "mufinn"):
    glue(**{f"per_case_{name}": flame.pool_scores(PER_CASE, name)})
    glue(**{f"single_{name}": flame.pool_scores(SINGLE_REGRESSION, name)})
claims = build_claims("flame_geometry")
(intensity_claim,) = [claim for claim in claims if claim.name == "flame-intensity-trend"]
glue(**describe_claims([intensity_claim]))
glue(short_effect=str(intensity_claim.previous_budget.effect()))

# %% [markdown]
# ## The idea
#
# A spark ignites a stirred mixture of fuel and air. The flame grows as a wrinkled ball, and laser
# imaging measures its surface area $A_{3D}$ and the radius $r_{3D}$ of a sphere of equal volume.
# Both depend on five inputs (the paper's Eq. 7),
#
# $$ x = (t, u', \phi, T, P). $$
#
# These are the time since ignition, the turbulence intensity (the RMS velocity fluctuation), the
# equivalence ratio (fuel to air, relative to stoichiometric), and the initial temperature and
# pressure. A *curve* is the measurements over time at one *condition* $(u', \phi, T, P)$, and a
# *case* is a group of curves for one mixture.
#
# Measurements, the *high fidelity*, are too few to train a network on five inputs. So the paper
# fits a simple regression to them, the *trend*, and evaluates it densely to make *low-fidelity*
# data. One network learns the trend, and two small ones learn how the measurements differ from it.
# Away from the measurements, the trend should keep the prediction plausible.

# %% tags=["remove-input"]
show(
    draw_mufinn_network(),
    "mufinn-network",
    "The multi-fidelity neural network, MuFiNNs, after the paper's Fig. 1. Solid arrows are a "
    "prediction, and dashed arrows are used only in training.",
)

# %% [markdown]
# ### The networks and the loss
#
# Write $y$ for the outputs, here $(A_{3D}, r_{3D})$. The classical link between a high and a low
# fidelity is linear, with a scale $\rho$ and an offset $\delta$:
#
# $$ y_{HF} = \rho(x)\, y_{LF} + \delta(x). \tag{1} $$
#
# MuFiNNs allows any function of $x$ and $y_{LF}$ (Eq. 2), and splits it in two:
#
# \begin{equation*}
# \begin{aligned}
# y_{LF} &= \mathcal N_{LF}(x), \\
# y_{MF} &= \mathcal N_L(x, y_{LF}) \\ &\quad + \mathcal N_{NL}(x, y_{LF}).
# \end{aligned} \tag{3, 4}
# \end{equation*}
#
# $y_{MF}$ is the multi-fidelity prediction. $\mathcal N_{LF}$ and $\mathcal N_{NL}$ are multilayer
# perceptrons, and $\mathcal N_L$ is one linear layer with no activation. All three train together,
# on the loss
#
# \begin{equation*}
# \begin{aligned}
# \mathcal L &= \mathrm{MSE}_{LF} + \mathrm{MSE}_{HF} \\
#   &\quad + \lambda_{LF} \textstyle\sum w_{LF}^2 \\ &\quad + \lambda_{NL} \textstyle\sum w_{NL}^2.
# \end{aligned} \tag{5}
# \end{equation*}
#
# $\mathrm{MSE}_{LF}$ is the mean squared error (Eq. 6) of $y_{LF}$ against the table of the trend,
# and $\mathrm{MSE}_{HF}$ is that of $y_{MF}$ against the measurements. $w_{LF}$ and $w_{NL}$ are
# the weights of the two perceptrons, and each $\lambda$ is a weight decay. The linear branch has
# none, so the loss prefers a linear correction wherever one will do.
#
# ### The trend
#
# The trend is *hierarchical*: it is fitted by least squares in two stages. First, each curve of
# area against time gets its own three coefficients $a_i$:
#
# \begin{equation*}
# \begin{aligned} \log A_{3D} &= a_0 + a_1 \log t \\ &\quad + a_2 (\log t)^2. \end{aligned} \tag{8}
# \end{equation*}
#
# Second, each coefficient is regressed on the conditions of the curves:
#
# $$ a_i = a_i^{\mathrm{base}}(u', \phi) + \delta_i(T, P). \tag{10} $$
#
# We take the base as a full quadratic, with the terms $1$, $u'$, $\phi$, $u'^2$, $u'\phi$ and
# $\phi^2$. We give the thermodynamic correction $\delta_i$, which is unrelated to the $\delta$ of
# Eq. 1, the terms $T$ and $\log P$. The radius has coefficients of its own (Eqs. 9 and 11).

# %% tags=["remove-input"]
show(
    flame_figures.plot_trend_stages(holdouts.load_folds("hydrogen interpolation", seed)[0]),
    "flame-trend",
    "The two stages, as in the paper's Fig. 2, for one mixture (synthetic case V). Each parabola "
    "on the left gives one point on the right.",
)

# %% [markdown]
# ## In code
#
# This is the library's network and loss. `MLP(sizes)` is a stack of dense layers whose last is
# linear, and `Linear` is one such layer. Their biases start at zero, and their weights are normal
# with a standard deviation of `gain / sqrt(inputs)`, where `gain` is 1 by default. `LOW_DECAY` is
# $\lambda_{LF} = 10^{-5}$, and `NONLINEAR_DECAY` is $\lambda_{NL} = 10^{-3}$.

# %% tags=["remove-input"]
show_source(mufinn.MuFiNN, mufinn.sum_squared_weights)

# %% [markdown]
# The trend is two stages of `lstsq`. The library's `log_quadratic(x, y)` calls the function below
# with $\log y$ as `values`, the terms of Eq. 8 as `curve_basis`, and those of Eq. 10 as
# `condition_basis`. It returns the trend as a function of $x$, in the units of $y$.

# %% tags=["remove-input"]
show_source(trends.fit_two_stages)

# %% [markdown]
# The next cell runs by itself. It measures a toy flame at five times and five intensities, fits the
# trend, and trains MuFiNNs on the logarithms of both tables.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import numpy as np
import torch

from mfop.flame.trends import log_quadratic
from mfop.nets.mufinn import MuFiNN

t, u = np.meshgrid(np.linspace(0.4, 2, 17), np.linspace(0.2, 2, 19))  # time and intensity u'
x = np.column_stack([t.ravel(), u.ravel()])
area = (t**2 * (0.1 + u * np.tanh(t)) ** 1.5).reshape(-1, 1)  # the toy flame, dimensionless
measured = np.arange(t.size).reshape(t.shape)[[0, 3, 8, 13, 18], ::4].ravel()
trend = log_quadratic(x[measured], area[measured])
high = torch.tensor(x[measured]).log(), torch.tensor(area[measured]).log()  # 25 rows
low = torch.tensor(x).log(), torch.tensor(trend(x)).log()  # 323 rows

network = MuFiNN(2, 1, width=32, generator=torch.Generator().manual_seed(0)).double()
optimiser = torch.optim.Adam(network.parameters(), lr=1e-2)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 500)
for _ in range(500):
    optimiser.zero_grad()
    network.compute_loss(high, low).backward()
    optimiser.step()
    schedule.step()
prediction = network(low[0]).exp().detach().numpy()

figure, axis = plt.subplots(figsize=(5.5, 3))
axis.plot(x[measured[4::5], 1], area[measured[4::5]], "ko", label="Measured")
for label, values in {"Trend": trend(x), "MuFiNNs": prediction}.items():
    axis.plot(u[:, -1], values.reshape(t.shape)[:, -1], label=label)
axis.set(xlabel="Intensity u′", ylabel="Area at the last time")
axis.legend()
plt.show()

# %% tags=["result", "remove-input"]
glue(
    toy_trend=np.delete(np.abs(trend(x) / area - 1), measured).mean(),
    toy_mufinn=np.delete(np.abs(prediction / area - 1), measured).mean(),
)

# %% [markdown]
# At the points that were not measured, the trend is off by {glue:text}`toy_trend:.1%` and MuFiNNs
# by {glue:text}`toy_mufinn:.1%`. This toy favours the correction: it has no noise, and nothing is
# extrapolated.
#
# The experiments below train in float64 with full batches, and add the rest of the recipe:
#
# 1. **Normalisation.** Take the logarithms of $x$ and $y$, and scale each column to zero mean and
#    unit variance: $x$ over both tables together, and $y$ for each fidelity by itself. The high
#    fidelity's mean and standard deviation map a prediction back.
# 2. **Adam** for 70% of the steps. The learning rate warms up to $10^{-2}$ over 5% of them, then
#    decays along a cosine to $10^{-4}$. The gradient's norm is clipped at 1.
# 3. **L-BFGS**, a quasi-Newton method, with a strong Wolfe line search, for the other 30%. Either
#    stage stops early if the mean loss of 50 steps is within 0.1% of that of the 50 before.
#
# {py:func}`mfop.fit_table` does all of that except the logarithms:
# `mfop.fit_table((x, y), low=trend, method="mufinn")`, where `trend` may be
# `mfop.flame.trends.log_quadratic(x, y)` or a model of your own.
#
# (flame-campaign)=
# ## The synthetic data
#
# The paper has seven cases: four of methane over two temperatures and two pressures, two of lean
# hydrogen that differ only in $\phi$, and one of quiescent hydrogen ($u' = 0$) at five pressures.
# Our copy of the paper lacks its Table 1, which lists them, so we chose the values below to fit its
# text. The chemistry solver Cantera gives each mixture's laminar flame speed $S$ and Lewis number
# Le (the ratio of thermal to mass diffusivity), with the reaction mechanism GRI-Mech 3.0 for
# methane and its hydrogen subset for hydrogen.

# %% tags=["remove-input"]
mixtures = pd.DataFrame(campaign.get_mixtures("I", "II", "III", "IV", "V", "VI", "VII"))
mixtures["case"] += ", " + mixtures["fuel"].map({"CH4": "CH₄", "H2": "H₂"})
headings = {"case": "Case", "ratio": "φ", "temperature": "T (K)", "bar": "P (bar)"}
headings |= {"laminar_speed": "S (m/s)", "lewis": "Le"}
format_table(mixtures[list(headings)].rename(columns=headings))

# %% [markdown]
# Cases I to VI each have curves at $u'$ = 0.3, 0.5, 0.75, 1, 1.5 and 2 m/s. Each condition is
# repeated three times and imaged at six times, at radii of 10 to 60 mm. Each repeat's burning rate
# has a random error, with a standard deviation of 1% in quiescent gas and up to 3% in turbulence,
# and each image adds 3% of noise to the area and 1% to the radius. The target is the mean of the
# three repeats. The flame model does not have the form of the paper's trend, so the test is not
# circular.
#
# :::{admonition} The flame model
# :class: dropdown note
#
# Each mixture burns from the centre of an adiabatic vessel of radius 0.193 m, with one zone of
# burnt gas and one of unburnt gas. At the radius $r$, its burning velocity is
#
# $$
# \begin{aligned}
# u &= s\,\big(1 + (r/r_c)^2\big)^{1/8} \\
#   &\quad + 0.52\, u'^{3/4} s^{1/2} (L/\alpha)^{1/4} D, \\
# D &= \sqrt{1 - (1 - e^{-z})/z}, \quad z = t\,u'/L .
# \end{aligned}
# $$
#
# In the first term, $s = S/\sqrt{\mathrm{Le}}$ is the local speed of the flame front, which changes
# as the unburnt gas is compressed. It self-accelerates once cells form at $r_c$, which is
# $2000\,\mathrm{Le}^2$ flame thicknesses: centimetres for lean hydrogen, and far more for methane.
# The second term is the correlation of {cite:t}`zimont2000`, for a thermal diffusivity $\alpha$ and
# an integral length $L$ of 20 mm. $D$ damps it at times below the eddy turnover time. The area is
# $A_{3D} = 4\pi r^2 u/s$. The closures for $s$, $r_c$ and $D$ are plausible choices of ours, and
# are not fitted to any measurement. `python -m mfop.papers.flame.chemistry` recomputes the
# mixtures' properties.
# :::
#
# ## The evidence
#
# Each test holds out whole curves, as the paper's do. Held-out values reach no trend, scaler or
# fit. The paper shows no baseline and reports no error, so we compare:
#
# | Method | What it is |
# |---|---|
# | Training mean | The trivial baseline: the geometric mean of the training values |
# | Trend alone | The low fidelity, with no network |
# | Network alone | The same three networks, with no low-fidelity data |
# | MuFiNNs | Up to 700 steps, like the network alone, unless a table says otherwise |
# | SMT MFK | The SMT library's {term}`co-kriging` {cite:p}`saves2024`, on the same trend |
# | `fit_table` | {doc}`Our default <../book/tables>`, a Gaussian process, on the same trend |
#
# The tables give the mean relative error on the held-out curves, as the mean ± standard deviation
# over five seeds. That error averages area and radius, of which the area has the larger. Each seed
# draws new noise and initial weights. The figures and the *One seed* rows show one run. Where the
# text pools several tests, it gives their geometric mean. *Noise-free flame* is the score of the
# true curve against the noisy targets: no method can be expected to beat it, except on its own
# training data.
#
# ### Methane

# %% tags=["remove-input"]
results = {}
for key in holdouts.TRAINING | GEOMETRY:
    results[key, method] = run_holdout(key, method, profile, seed)
results["methane case II", "default"] = run_holdout("methane case II", "default", profile, seed)
titles = ["Training", "Interpolation", "Extrapolation"]
show(
    flame_figures.plot_methane_areas(
        {title: results[f"methane {title.lower()}", method] for title in titles}
    ),
    "flame-methane",
    f"{method_label} on synthetic methane flames, as in the paper's Fig. 3. Faint dots are single "
    "repeats and circles are their means. Hollow circles and dashed lines are held out.",
)

# %% tags=["result", "remove-input"]
glue(
    live_case=results["methane case II", method].scores["error"],
    live_trend=run_holdout("methane extrapolation", "trend", profile, seed).scores["error"],
    live_default_is_close=results["methane case II", "default"].scores["error"] < 0.3,
)

# %% tags=["remove-input"]
show(
    flame_figures.plot_unseen_case(
        {METHOD_LABELS[name]: results["methane case II", name] for name in (method, "default")}
    ),
    "flame-case-two",
    "Synthetic case II at its weakest and strongest turbulence, predicted from the other three "
    "cases, as in the paper's Fig. 4. Shading is a 90% prediction interval.",
)

# %% tags=["remove-input"]
columns = [
    ScoreColumn("Training data", "methane training"),
    ScoreColumn("u′ = 0.5, 1 held out", "methane interpolation"),
    ScoreColumn("u′ = 2 held out", "methane extrapolation"),
    ScoreColumn("Case II held out", "methane case II"),
]
flame.create_score_table(columns, results)

# %% [markdown]
# Between the measured intensities, MuFiNNs clearly improves on the trend, and a network that never
# sees the trend is close behind. Beyond them the trend's parabola in $u'$ is poor, and MuFiNNs
# keeps most of its error, so its mean error is above that of the network alone. For case II, three
# cases are too few to separate the effects of $\phi$, $T$ and $P$. The paper names a similar limit:
# it has only two temperatures and two pressures. MuFiNNs stays at the trend's error,
# {glue:text}`case_trend:.0%`, while the network alone is off by {glue:text}`case_network:.0%`, and
# varies widely between seeds. MFK is at a disadvantage: it fits raw areas that span two decades,
# while the score is relative. The {ref}`benchmark <table-benchmark>` also runs it on transformed
# data.
#
# ### Radius, wrinkling and hydrogen
#
# As we read the paper, each hydrogen case has its own trend and networks, with the inputs
# $(t, u')$. The wrinkling ratio $A_{3D}/4\pi r_{3D}^2$ is formed from the two predictions, so it
# tests whether their errors agree. In the tables, *between* holds out $u'$ = 0.5 and 1 m/s, and the
# other columns hold out 2 m/s. The hydrogen columns pool the two cases.

# %% tags=["remove-input"]
show(
    flame_figures.plot_wrinkling(
        results["methane extrapolation", method], results["hydrogen extrapolation", method]
    ),
    "flame-wrinkling",
    f"{method_label} on synthetic flames, with the strongest turbulence held out.",
)

# %% tags=["remove-input"]
columns = [
    ScoreColumn("H₂ between", "hydrogen interpolation"),
    ScoreColumn("H₂ beyond", "hydrogen extrapolation"),
    ScoreColumn("H₂ wrinkling", "hydrogen extrapolation", "wrinkling"),
    ScoreColumn("CH₄ wrinkling", "methane extrapolation", "wrinkling"),
]
flame.create_score_table(columns, results)

# %% [markdown]
# ### Does the gain at a new intensity last?
#
# Prediction at a new intensity is the paper's main result, so we test the gain against two changes.
# The first is longer training.

# %% tags=["remove-input"]
intensity_keys = {
    "CH₄ between": "methane interpolation",
    "CH₄ beyond": "methane extrapolation",
    "H₂ between": "hydrogen interpolation",
    "H₂ beyond": "hydrogen extrapolation",
}
flame.create_budget_table(intensity_keys)

# %% [markdown]
# At 700 steps MuFiNNs lowers the trend's error by {glue:text}`short_effect`, with the 95% interval
# in brackets. Most of that comes from methane. At four times the steps the reduction is
# {glue:text}`flame_intensity_trend_effect`, as MuFiNNs gets worse on methane, both between and
# beyond the training intensities. At neither budget does it clearly beat the network alone. The
# paper runs Adam until the loss stops falling and gives no step count, so neither budget is known
# to be its own.
#
# The second is a better trend. Our flames grow with a power of $u'$, and its effect depends on the
# pressure, which Eq. 10 does not allow. So we also fit a quadratic in $\log u'$ to each case by
# itself. We chose this form after seeing the held-out curves, so it is not the paper's baseline,
# and it cannot predict a new case.

# %% tags=["remove-input"]
flame.create_comparison_table(
    list(intensity_keys),
    {
        "The paper's trend": load_scores(intensity_keys.values(), "trend"),
        "MuFiNNs on it": load_scores(intensity_keys.values(), "mufinn"),
        "Trend in log u′, per case": load_scores(PER_CASE, "trend"),
        "MuFiNNs on that": load_scores(PER_CASE, "mufinn"),
    },
)

# %% [markdown]
# This regression is off by {glue:text}`per_case_trend:.1%`, which is less than MuFiNNs on the
# paper's trend. MuFiNNs on top of it is off by {glue:text}`per_case_mufinn:.1%`. So on these flames
# the correction partly repairs a trend of the wrong form, and adds little to a better one.
#
# (flame-hierarchy)=
# ### Does the hierarchy help?
#
# For methane, the paper says that "directly training a single model across all conditions would not
# reliably capture the correct trends", and that fitting in stages makes the regression more stable
# (its Section 3.1). It shows only the hierarchical model, so we supply the single model in two
# forms. One is the network alone. The other isolates the hierarchy: **one regression** fits every
# product of a term of Eq. 8 and a term of Eq. 10 to all the data at once.

# %% tags=["remove-input"]
flame.create_comparison_table(
    ["u′ = 0.5, 1 held out", "u′ = 2 held out", "Case II held out"],
    {
        "Network alone": load_scores(METHANE_KEYS, "network"),
        "Hierarchical trend": load_scores(METHANE_KEYS, "trend"),
        "One regression": load_scores(SINGLE_REGRESSION, "trend"),
        "MuFiNNs on the hierarchical trend": load_scores(METHANE_KEYS, "mufinn"),
        "MuFiNNs on one regression": load_scores(SINGLE_REGRESSION, "mufinn"),
    },
)

# %% [markdown]
# The two stages make no clear difference. Over the three tests, the hierarchical trend is off by
# {glue:text}`methane_trend:.1%` and one regression by {glue:text}`single_trend:.1%`; MuFiNNs on
# them is off by {glue:text}`methane_mufinn:.1%` and {glue:text}`single_mufinn:.1%`. That is to be
# expected, since the two fits would be identical if every curve had the same times. The network
# alone is off by {glue:text}`methane_network:.1%`, but it fails only on the unseen case, and five
# seeds do not settle the pooled comparison. Sparser or less regular data than ours could favour
# either fit.
#
# ### Quiescent hydrogen at five pressures
#
# Here the inputs are $(t, P)$ and the only output is the radius $r$. The paper's trend is a
# straight line with a slope $a$ and an intercept $b$: $r = a(P)\,t + b(P)$.

# %% tags=["remove-input"]
columns = []
for key in GROUPS["flame_geometry"]["pressure"]:
    lower_pressure, upper_pressure = GEOMETRY[key].levels
    columns.append(ScoreColumn(f"{lower_pressure}, {upper_pressure} bar held out", key))
show(
    flame_figures.plot_results(
        {column.heading: results[column.key, method] for column in columns},
        x_label="Time (ms)",
        y_label="Radius (m)",
        level_label="Pressure (bar)",
    ),
    "flame-pressures",
    f"{method_label} on synthetic case VII, with the pressures of the paper's Fig. 5 held out.",
)

# %% tags=["remove-input"]
flame.create_score_table(columns, results)

# %% [markdown]
# Three curves are too few for a network alone, which is off by {glue:text}`pressure_network:.0%`,
# or {glue:text}`pressure_long_network:.0%` after four times the steps, so still longer training may
# narrow the gap further. With the trend, MuFiNNs is off by {glue:text}`pressure_mufinn:.1%`. That
# does not improve on the trend itself ({glue:text}`pressure_trend:.1%`), and it is worse when it
# must extrapolate to 1 bar.
#
# Over all eight tests, the geometric mean of the errors is {glue:text}`all_mufinn:.1%` for MuFiNNs,
# {glue:text}`all_default:.1%` for `fit_table` and {glue:text}`all_mfk:.1%` for MFK. `fit_table`
# needs no chosen scaling, and its 90% prediction intervals cover {glue:text}`coverage:.0%` of the
# held-out values, so here they are wider than they need be. We tuned it on some of this part's
# tests, so the comparison {ref}`favours it <table-benchmark>`.
#
# (flame-geometry-verdicts)=
# ## Verdicts
#
# The paper argues that the trend, the correction and the hierarchy each add something, but gives no
# size for any, so a claim *holds* here if its whole {ref}`interval <verdicts>` is a gain and both
# methods have at most half of the training mean's error. The first six are our reading of its
# abstract, so they must also get the same verdict at 700 and 2,800 steps. Those on a new case are
# inconclusive at 700, and were not run longer. All are for a reimplementation on synthetic data.

# %% tags=["remove-input"]
create_verdict_table(claim for claim in claims if not claim.is_own_question)

# %% [markdown]
# These two questions are ours, and not the paper's:

# %% tags=["remove-input"]
create_verdict_table(claim for claim in claims if claim.is_own_question)

# %% [markdown]
# ## Where we depart from the paper
#
# - The paper fits the base at a reference $(T, P)$, and gives no form for $\delta_i$. Each of our
#   four cases has its own $\phi$ and its own $(T, P)$, so no reference has more than one $\phi$.
#   We fit base and $\delta_i$ together. Four cases cannot fix the five coefficients of $1$, $\phi$,
#   $\phi^2$, $T$ and $\log P$, so we take the solution of least norm, in standardised terms. This
#   constraint has no effect at a new intensity, but it decides the prediction of case II.
# - The paper gives no form for $a(P)$ and $b(P)$. Ours are linear in $\log P$.
# - The low-fidelity table holds the trend at the inputs of every curve, held out or not, and at
#   their midpoints.
# - The paper gives no layer sizes, normalisation, learning rate or $\lambda$, so those above are
#   ours, with a `width` of 32. Logarithms helped both networks in tuning, which used other seeds.
#   MFK and `fit_table` get the raw numbers.
# - Each fidelity is standardised by itself, so that the two may have different units. The
#   correction starts near the identity between these standardised values, which is not
#   $y_{MF} = y_{LF}$ in physical units. One network gives both area and radius.
#
# ## Exercises
#
# These continue from the toy flame's cell.
#
# **1. Fit the trend yourself.** With `np.polyfit`, fit Eq. 8 to each of the five measured curves,
# and then each coefficient as a quadratic in $u'$. Check that you reproduce `trend(x)`.

# %% tags=["solution", "hide-cell"]
times = x[measured[:5], 0]
intensities = x[measured[::5], 1]
log_curves = np.log(area[measured]).reshape(5, 5)  # (intensities, times)
curve_coefficients = np.polyfit(np.log(times), log_curves.T, 2)  # stage 1
weights = np.polyfit(intensities, curve_coefficients.T, 2)  # stage 2
coefficients = np.vander(x[:, 1], 3) @ weights
own_trend = np.exp((np.vander(np.log(x[:, 0]), 3) * coefficients).sum(axis=1))

print(f"The whole trend has {weights.size} parameters.")
assert np.allclose(own_trend, trend(x)[:, 0])

# %% [markdown]
# **2. Write MuFiNNs with `torch.nn` alone.** Build the three networks and Eq. 5 without importing
# mfop, and train them on `high` and `low`. Check that the result beats the trend.

# %% tags=["solution", "hide-cell"]
from torch import nn

torch.manual_seed(0)
low_network = nn.Sequential(
    nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)
)
linear = nn.Linear(3, 1)  # Both corrections read the two inputs and y_LF.
nonlinear = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1))
networks = nn.ModuleList([low_network, linear, nonlinear]).double()


def predict_log_area(inputs):  # Eqs. 3 and 4
    joined = torch.cat([inputs, low_network(inputs)], dim=1)
    return linear(joined) + nonlinear(joined)


def compute_penalty(perceptron):
    return sum(layer.weight.square().sum() for layer in perceptron[::2])


own_optimiser = torch.optim.Adam(networks.parameters(), lr=1e-2)
for _ in range(400):
    loss = (low_network(low[0]) - low[1]).square().mean()  # Eq. 5
    loss += (predict_log_area(high[0]) - high[1]).square().mean()
    loss += 1e-5 * compute_penalty(low_network) + 1e-3 * compute_penalty(nonlinear)
    own_optimiser.zero_grad()
    loss.backward()
    own_optimiser.step()

own_error = np.abs(predict_log_area(low[0]).exp().detach().numpy() / area - 1).mean()
trend_error = np.abs(trend(x) / area - 1).mean()
print(f"Your MuFiNNs is off by {own_error:.1%}, and the trend by {trend_error:.1%}.")
assert own_error < 0.7 * trend_error

# %% [markdown]
# **3. Predict, then check.** The toy flame's area rises with $u'$ at every time. What will the
# trend predict at $u' = 4$, twice the highest measured intensity: too much, or too little? Then fit
# the same trend with $\log u'$ as its input, and compare.

# %% tags=["solution", "hide-cell"]
true_area = 2**2 * (0.1 + 4 * np.tanh(2)) ** 1.5  # at t = 2 and u' = 4
paper_area = trend([[2, 4]]).item()
log_inputs = np.column_stack([x[:, 0], np.log(x[:, 1])])
log_area = log_quadratic(log_inputs[measured], area[measured])([[2, np.log(4)]]).item()

print(f"True: {true_area:.1f}. Quadratic in u': {paper_area:.1f}. In log u': {log_area:.1f}.")
# Far too little. log A is concave in u', so its parabola opens downwards, and turns
# over at the end of the data. MuFiNNs would learn that table, with no measurement
# there to correct it.
assert paper_area < 0.2 * true_area
assert abs(log_area / true_area - 1) < 0.2

# %% [markdown]
# To redraw this chapter's figures with another method or new noise, run
# `mfop run flame_geometry -p method default`, or pass `-p method network` or `-p seed 1`.
