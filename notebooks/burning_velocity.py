# %% [markdown]
# # Burning velocity from a pressure trace
#
# How well does the {doc}`flame paper <../book/flame_paper>` turn a noisy pressure trace into a
# burning velocity, and predict that velocity at another turbulence intensity? The signal processing
# recovers a known velocity within {glue:text}`recovered:.1%`, but in our simulated vessel the
# formula under it reads up to {glue:text}`most_bias:.0%` too high. Against those biased velocities,
# MuFiNNs predicts unseen intensities with a mean error of {glue:text}`all_mufinn:.1%`, and its
# straight-line trend alone with {glue:text}`all_trend:.1%`. On very noisy data, MuFiNNs needs a
# weight decay so strong that only a power law is left.
#
# **All traces here are synthetic**, from {ref}`our flame model <flame-campaign>`.

# %% tags=["parameters", "hide-input"]
profile = "laptop"
seed = 0
case = "V"  # the case that the figures show: II, III, V or VI
smoothing = 1.0  # scales the filters in the two figures of traces

# %% tags=["remove-input"]
from IPython.display import display

from mfop.data.names import validate_choice
from mfop.flame import trends
from mfop.flame.pressure import compute_flame_radius, compute_velocity
from mfop.papers.flame import campaign, holdouts
from mfop.papers.flame.claims import GROUPS, build_claims
from mfop.papers.flame.experiments import METHOD_LABELS, load_scores, run_holdout
from mfop.papers.flame.holdouts import HEAVY_NOISE, VELOCITY, format_noise_key, format_velocity_key
from mfop.plots import flame, flame_figures
from mfop.plots.flame import ScoreColumn
from mfop.plots.flame_diagrams import draw_vessel
from mfop.plots.page import glue, show, show_source
from mfop.plots.style import use_style
from mfop.plots.tables import create_verdict_table

use_style()
validate_choice("case", case, campaign.TRACED_CASES)
keys_by_group = GROUPS["burning_velocity"]
glue(**flame.summarize_records("all", VELOCITY))
glue(**flame.summarize_records("beyond", keys_by_group["extrapolation"]))
glue(coverage=load_scores(VELOCITY, "default", "coverage").mean())
glue(**flame.summarize_records("heavy", HEAVY_NOISE))
glue(**flame.summarize_long_records("heavy_long", HEAVY_NOISE))
claims = build_claims("burning_velocity")

# %% [markdown]
# ## The idea
#
# The *mass burning velocity* $u_{tm}$ is the speed at which a turbulent flame consumes unburnt gas.
# It can be measured without imaging. In a closed vessel, the pressure says how much gas has burnt,
# and its slope says how fast the gas is burning. The paper turns each trace into a curve of
# $u_{tm}$ against the flame's radius, and trains {doc}`MuFiNNs <flame_geometry>` on the curves of a
# few turbulence intensities $u'$.

# %% tags=["remove-input"]
show(
    draw_vessel(),
    "velocity-vessel",
    "A flame in a closed vessel compresses the unburnt gas around it. The pressure alone gives its "
    "radius and its burning velocity.",
)

# %% [markdown]
# A spherical vessel of radius $R_0$ starts at the absolute pressure $P_0$, and reaches the peak
# $P_f$ when all its gas has burnt. The paper states its Eqs. 12 and 13 without a derivation. They
# follow from two assumptions on the pressure $P$. The burnt mass fraction $m$ is linear in
# pressure, and the unburnt gas, with the ratio of specific heats $\gamma_u$, is compressed
# isentropically from the density $\rho_0$ to $\rho_u$:
#
# $$
# m = \frac{P - P_0}{P_f - P_0}, \qquad
# \frac{\rho_0}{\rho_u} = \Big(\frac{P_0}{P}\Big)^{1/\gamma_u}.
# $$
#
# The unburnt gas then fills the fraction $(1 - m)\,\rho_0/\rho_u$ of the vessel. The rest is a
# sphere of burnt gas, with the radius
#
# $$ r_m = R_0 \sqrt[3]{1 - \frac{\rho_0}{\rho_u}(1 - m)}. \tag{13} $$
#
# Gas crosses that sphere at the rate $4\pi r_m^2 \rho_u u_{tm}$, which must equal the vessel's
# mass $\frac43 \pi R_0^3 \rho_0$ times $dm/dt$. So
#
# $$
# u_{tm} = \frac{\rho_0}{\rho_u}\, \frac{R_0^3}{3 r_m^2}\, \frac{dP/dt}{P_f - P_0}. \tag{12}
# $$
#
# At $r_m = 0.3 R_0$ the pressure has made under 1% of its rise, and Eq. 12 divides its slope by
# $r_m^2$. So noise does most harm at small radii, and the trace must be filtered.
#
# MuFiNNs then has the inputs $x = (r, u')$, where $r$ is $r_m$, and the output $u_{tm}$. Its trend
# is a straight line for each intensity, with a slope $\alpha$ and an intercept $\beta$ that we take
# as quadratic in $u'$:
#
# $$ u_{tm} \approx \alpha(u')\, r + \beta(u'). $$
#
# ## In code
#
# These are the library's Eqs. 13 and 12, and the trend. The networks, the loss and `fit_two_stages`
# are in {doc}`flame_geometry`.

# %% tags=["remove-input"]
show_source(compute_flame_radius, compute_velocity, trends.linear_in_radius)

# %% [markdown]
# {py:func}`mfop.flame.burning_velocity` adds the signal processing:
#
# 1. Cut the trace at its peak, remove the spark's spike, and estimate $P_0$ from the first samples.
# 2. Apply a Savitzky–Golay filter (a moving polynomial fit) twice, and downsample.
# 3. Call `compute_velocity`, and keep the radii from 0.3 to 0.8 $R_0$.
# 4. Smooth $u_{tm}(r)$, and return it at 100 radii.
#
# The next cell runs by itself. It makes five noisy traces from a known velocity, by solving Eq. 12
# for the time. It recovers their velocities, and predicts the middle one from the other four.

# %% tags=["standalone"]
import matplotlib.pyplot as plt
import numpy as np

import mfop

rng = np.random.default_rng(0)
pressure = 1 + 6 * np.linspace(0.001, 1, 3000) ** 3  # P0 = 1 bar, Pf = 7 bar, R0 = 0.2 m
radius = 0.2 * np.cbrt(1 - pressure ** (-1 / 1.4) * (7 - pressure) / 6)  # Eq. 13
curves = {}
for intensity in (0.5, 1, 2, 3, 4):
    true_velocity = (0.3 + intensity**0.75) * (radius / 0.1) ** 0.3
    slope = true_velocity * pressure ** (1 / 1.4) * 3 * radius**2 * 6 / 0.2**3  # Eq. 12
    time = np.cumsum(np.gradient(pressure) / slope)
    samples = np.linspace(-0.2, 1, 4000) * time[-1]
    trace = np.interp(samples, time, pressure) + rng.normal(0, 0.003, 4000)
    r, u = mfop.flame.burning_velocity(samples, trace, vessel_radius=0.2, peak_pressure=7)
    curves[intensity] = np.column_stack([r, np.full(100, intensity), u])[::11]

training = np.vstack([curve for intensity, curve in curves.items() if intensity != 2])
x, y = training[:, :2], training[:, 2]
trend = mfop.flame.trends.linear_in_radius(x, y)
model = mfop.fit_table((x, y), low=trend, method="mufinn", steps=300)

figure, axis = plt.subplots(figsize=(5.5, 3))
for intensity, curve in curves.items():
    (line,) = axis.plot(curve[:, 0], model.predict(curve[:, :2]), label=f"u′ = {intensity}")
    axis.plot(curve[:, 0], curve[:, 2], "x" if intensity == 2 else "o", color=line.get_color())
axis.set(xlabel="Radius (m)", ylabel="Burning velocity (m/s)")
axis.legend(loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)
plt.show()

# %% tags=["result", "remove-input"]
toy_errors = np.abs(model.predict(curves[2][:, :2]) / curves[2][:, 2] - 1)
glue(toy_velocity=curves[2][-1, 2], toy_is_close=toy_errors.mean() < 0.05)

# %% [markdown]
# The markers come from the traces, and the lines are MuFiNNs. It never saw the crosses.
#
# ## The evidence
#
# ### The signal processing
#
# To test the signal processing alone, we need a trace that obeys Eq. 12. Our simulated vessel does
# so when its burnt and unburnt gases have the same $\gamma$. We record it as a transducer would,
# with a spark spike, noise of 0.05% of the rise, 14-bit resolution and cooling after the peak.

# %% tags=["remove-input"]
(mixture,) = campaign.get_mixtures(case)
noise_rng = np.random.default_rng(seed)
# With this expansion ratio, the burnt gas has the same gamma as the unburnt gas.
expansion = 1 + (mixture.peak_bar / mixture.bar - 1) / mixture.gamma
ideal = campaign.measure_explosion(mixture._replace(expansion=expansion), 2.0, noise_rng, smoothing)
show(
    flame_figures.plot_signal_processing(ideal, mixture.gamma),
    "velocity-pipeline",
    f"A synthetic trace that obeys Eq. 12: case {case}, u′ = 2 m/s.",
)

# %% tags=["result", "remove-input"]
glue(recovered=np.abs(ideal.velocity / ideal.true_velocity - 1).max())

# %% [markdown]
# ### The bias of Eq. 12
#
# Real burnt gas has a lower $\gamma$ than unburnt gas, so the burnt mass fraction is not linear in
# pressure. With each gas's own $\gamma$, the same processing reads {glue:text}`least_bias:.0%` to
# {glue:text}`most_bias:.0%` too high at its smallest radius ({numref}`velocity-cases`). That is the
# formula's bias, and no filter removes it. The targets below carry it. The paper uses the same
# formula, but we cannot measure its bias in the paper's vessel.

# %% tags=["remove-input"]
explosions_by_case = {}
for mixture in campaign.get_mixtures(*campaign.TRACED_CASES):
    explosions_by_case[mixture.case] = [
        campaign.measure_explosion(mixture, intensity, noise_rng, smoothing)
        for intensity in campaign.TRACED_INTENSITIES
    ]
show(
    flame_figures.plot_explosions(explosions_by_case),
    "velocity-cases",
    "Synthetic traces and their burning velocities, for two cases of methane (II, III) and two of "
    "hydrogen (V, VI). Dotted lines are the true velocities.",
)

# %% tags=["remove-input", "result"]
biases = [
    explosion.velocity[0] / explosion.true_velocity[0] - 1
    for explosions in explosions_by_case.values()
    for explosion in explosions
]
glue(least_bias=min(biases), most_bias=max(biases))

# %% [markdown]
# ### Predicting another intensity
#
# Each of four cases has curves at $u'$ = 0.5, 1, 1.5, 2, 3 and 4 m/s, and its own models. The
# target is the mean of three repeats at eight radii. The networks, their training and the baselines
# are those of {doc}`flame_geometry`, with up to 700 steps unless a table says otherwise.

# %% tags=["remove-input"]
columns = [
    ScoreColumn("u′ = 1, 2 held out", format_velocity_key(case, "interpolation")),
    ScoreColumn("u′ = 0.5, 2 held out", format_velocity_key(case, "mixed")),
    ScoreColumn("u′ = 4 held out", format_velocity_key(case, "extrapolation")),
]
results = {}
results_by_title = {}
for method in ("mufinn", "default"):
    for column in columns:
        results[column.key, method] = run_holdout(column.key, method, profile, seed)
        results_by_title[f"{METHOD_LABELS[method]}\n{column.heading}"] = results[column.key, method]
show(
    flame_figures.plot_results(
        results_by_title,
        x_label="Radius (mm)",
        y_label=flame_figures.VELOCITY_LABEL,
        level_label=flame_figures.INTENSITY_LABEL,
    ),
    "velocity-hold-outs",
    f"Synthetic case {case}, with the three tests of the paper's Fig. 6. Hollow circles and dashed "
    "lines are held out, faint dots are single repeats, and shading is a 90% prediction interval.",
)

# %% tags=["result", "remove-input"]
mixed_key = format_velocity_key(case, "mixed")
glue(live_mufinn=results[mixed_key, "mufinn"].scores["error"])
glue(live_default_is_close=results[mixed_key, "default"].scores["error"] < 0.1)

# %% [markdown]
# The table gives the mean relative error on the held-out curves, as the mean ± standard deviation
# over five seeds. The paper reports no error figures.

# %% tags=["remove-input"]
flame.create_score_table(columns, results)

# %% [markdown]
# These curves are nearly straight, so the trend leaves little to correct, and much of the error is
# the scatter of the held-out repeats themselves. Over all twelve tests (three for each case), the
# geometric mean of the errors is {glue:text}`all_trend:.1%` for the trend,
# {glue:text}`all_mufinn:.1%` for MuFiNNs, {glue:text}`all_network:.1%` for the network alone,
# {glue:text}`all_mfk:.1%` for MFK and {glue:text}`all_default:.1%` for `fit_table`, which we
# {ref}`tuned on some flame tests <table-benchmark>`. The trend matters most above the training
# intensities: there MuFiNNs is off by {glue:text}`beyond_mufinn:.1%`, and the network alone by
# {glue:text}`beyond_network:.1%`. With $u'$ = 0.5 and 2 m/s held out, the correction does harm:
# MuFiNNs is worse than its own trend in every case but III. `fit_table`'s 90% prediction intervals
# cover {glue:text}`coverage:.0%` of the held-out values. These are the scores of all four cases:

# %% tags=["remove-input"]
for group, column in zip(holdouts.VELOCITY_LEVELS, columns, strict=True):
    group_columns = [
        ScoreColumn(f"Case {name}", format_velocity_key(name, group))
        for name in campaign.TRACED_CASES
    ]
    display(flame.create_score_table(group_columns, live_results={}).set_caption(column.heading))

# %% [markdown]
# (flame-noise)=
# ### Noisy training data
#
# The paper's abstract says that MuFiNNs stays effective on noisy data, "where conventional
# data-driven approaches often fail". Its evidence is Fig. 6c: the highest intensity is held out,
# and the data scatters most at small radii. It does not vary the noise, or show a method that
# fails.
#
# We keep that test, and multiply each training target by $e^{\sigma \epsilon\, r_{\min}/r}$, with
# an independent standard normal $\epsilon$. So $\sigma$ is the relative noise at the smallest
# radius $r_{\min}$. The trend is fitted to the noisy data too, and the held-out curve gets no added
# noise. At first, no method's settings change with $\sigma$.

# %% tags=["remove-input"]
heavy_noise = holdouts.NOISE_LEVELS[-1]
noisy_result = run_holdout(format_noise_key(case, heavy_noise), "mufinn", profile, seed)
show(
    flame_figures.plot_noise_study(noisy_result, f"MuFiNNs: case {case}, σ = {heavy_noise:.0%}"),
    "velocity-noise",
    "Synthetic curves with added noise and u′ = 4 m/s held out. Left: one seed. Right: the error "
    "on the held-out curve, as the geometric mean over the cases.",
)

# %% [markdown]
# With the weight decays of the other experiments, MuFiNNs fits the noise. At $\sigma$ = 30% it is
# off by {glue:text}`heavy_mufinn:.0%`, which is near the training mean's
# {glue:text}`heavy_mean:.0%`. The network alone is off by {glue:text}`heavy_network:.0%`, the trend
# by {glue:text}`heavy_trend:.0%` and `fit_table` by {glue:text}`heavy_default:.0%`
# ({numref}`velocity-noise`). With added noise MFK returns the trend, so their lines coincide.
#
# That is unfair to MuFiNNs, as the paper chooses its layer sizes for each task. We keep the sizes,
# and limit the networks by their weight decays instead. At $\sigma$ = 30% we search, for each
# network, over one factor that multiplies both $\lambda$ of Eq. 5. The search trains on $u' \le 2$
# m/s and scores on the noisy curve at 3 m/s, for four cases and two seeds. It never sees the test
# curve. These are its validation errors:

# %% tags=["remove-input"]
flame.create_decay_table()

# %% [markdown]
# Both networks do best with a decay so strong that only the linear branch is left. On logarithms,
# that is a power law $u_{tm} = c\, r^k u'^n$ with fitted constants $c$, $k$ and $n$, and the trend
# no longer enters it. With each network's best factor (*tuned*), the test errors at $\sigma$ = 30%
# are the same, {glue:text}`heavy_long_mufinn:.1%` over the four cases:

# %% tags=["remove-input"]
flame.create_budget_table(
    {f"Case {name}": format_noise_key(name, heavy_noise) for name in campaign.TRACED_CASES}
)

# %% [markdown]
# So a tuned MuFiNNs does withstand the noise, but through regularisation and not through its low
# fidelity. Two limits apply. Our synthetic flames are close to a power law. And our noise is
# independent from point to point, where the paper smooths its targets, which leaves errors that are
# correlated along a curve.
#
# (burning-velocity-verdicts)=
# ## Verdicts
#
# Each pools the four cases, and *holds* if its whole {ref}`interval <verdicts>` is a gain and both
# methods have at most half of the training mean's error. It must also get the same verdict at 700
# and 2,800 steps. Those on interpolation are inconclusive at 700, and were not run longer. Heavy
# noise is $\sigma$ = 30%. All are for a reimplementation on synthetic data.

# %% tags=["remove-input"]
create_verdict_table(claim for claim in claims if not claim.is_own_question)

# %% [markdown]
# This question is ours, and not the paper's:

# %% tags=["remove-input"]
create_verdict_table(claim for claim in claims if claim.is_own_question)

# %% [markdown]
# ## Where we depart from the paper
#
# - The paper gives no filter widths or window. Ours follow the length of the rise, so that no
#   sampling rate needs its own settings; {doc}`../book/tables` lists them and the limits.
# - It says only that $\alpha$ and $\beta$ are smooth in $u'$. Its low fidelity is a dense grid, and
#   ours is the trend at the inputs of every curve, held out or not, and at their midpoints.
# - We cut at the peak before filtering, since a filter rings around that corner.
# - The last smoothing is a local parabola, as Savitzky and Golay's is, but it is weighted and
#   widened where noise is large.
#
# ## Exercises
#
# These continue from the cell with five traces. Its variables `time`, `pressure`, `samples`,
# `trace` and `true_velocity` are those of the last one, $u' = 4$. It has $P_0$ = 1 bar, $P_f$ = 7
# bar, $R_0$ = 0.2 m and $\gamma_u$ = 1.4.
#
# **1. Write Eqs. 12 and 13.** Apply them to the exact `time` and `pressure`, and check that you
# recover `true_velocity`. Then apply them to the noisy `trace`, with no filter. At which radii is
# the error largest?


# %% tags=["solution", "hide-cell"]
def evaluate_equations(time, pressure, initial=1.0, peak=7.0):
    burnt_fraction = (pressure - initial) / (peak - initial)
    density_ratio = (initial / pressure) ** (1 / 1.4)
    flame_radius = 0.2 * np.cbrt(1 - density_ratio * (1 - burnt_fraction))
    burning_rate = np.gradient(burnt_fraction, time)
    return flame_radius, density_ratio * 0.2**3 * burning_rate / (3 * flame_radius**2)


is_in_window = (radius > 0.06) & (radius < 0.16)
_, exact = evaluate_equations(time, pressure)
assert np.allclose(exact[is_in_window], true_velocity[is_in_window], rtol=0.01)

noisy_radius, noisy = evaluate_equations(samples, trace)
errors = np.abs(noisy / np.interp(noisy_radius, radius, true_velocity) - 1)
small_error = errors[(noisy_radius > 0.06) & (noisy_radius < 0.08)].mean()
large_error = errors[(noisy_radius > 0.14) & (noisy_radius < 0.16)].mean()
print(f"Unfiltered error: {small_error:.0%} near 70 mm, and {large_error:.0%} near 150 mm.")
# The noise in dP/dt is the same everywhere, but a small flame raises the pressure slowly.
assert small_error > 3 * large_error

# %% [markdown]
# **2. Predict, then check.** Suppose that $P_0$ is overestimated by 0.006 bar, which is 0.1% of the
# rise. Does $u_{tm}$ come out too high or too low? Is its error also about 0.1%, at radii of 60 and
# 160 mm?

# %% tags=["solution", "hide-cell"]
_, biased = evaluate_equations(time, pressure, initial=1.006)
errors = (biased / true_velocity - 1)[is_in_window]
print(f"Error: {errors[0]:+.1%} at 60 mm, and {errors[-1]:+.1%} at 160 mm.")
# Too high, and by far more. At 60 mm the pressure has risen by only about 0.03 bar,
# so the offset hides a fifth of the burnt mass. The radius comes out too small, and
# Eq. 12 divides by its square.
assert errors[0] > 0.05 and abs(errors[-1]) < 0.03

# %% [markdown]
# **3. Predict, then check.** Train a `MuFiNN` on $\log x$ and $\log y$ with both weight decays set
# to 100. What function is left, and does the trend still matter? Compare with `np.linalg.lstsq`.

# %% tags=["solution", "hide-cell"]
import torch

from mfop.nets.mufinn import MuFiNN

log_x = torch.tensor(np.log(x) - np.log(x).mean(axis=0))
log_y = torch.tensor(np.log(y))[:, None]
log_trend = torch.tensor(np.log(trend(x)))[:, None]
network = MuFiNN(2, 1, width=32, generator=torch.Generator().manual_seed(0)).double()
optimiser = torch.optim.Adam(network.parameters(), lr=2e-2)
for _ in range(400):
    optimiser.zero_grad()
    loss = network.compute_loss((log_x, log_y), (log_x, log_trend), 100, 100)
    loss.backward()
    optimiser.step()

basis = np.column_stack([np.ones(len(x)), log_x.numpy()])
coefficients = np.linalg.lstsq(basis, np.log(y))[0]
difference = np.abs(network(log_x).detach().numpy()[:, 0] - basis @ coefficients).max()
print(f"u = c r^{coefficients[1]:.2f} u'^{coefficients[2]:.2f}, within {difference:.2%}")
# The decay takes both perceptrons' weights to zero, so each outputs a constant. Only
# the linear branch still depends on x. On logarithms that is the least-squares power
# law, whatever the trend.
assert difference < 0.01

# %% [markdown]
# To see where noise enters first, run `mfop run burning_velocity -p smoothing 0.3`. To draw the
# figures for methane, pass `-p case II`.
