# %% [markdown]
# # The flame paper in one page
#
# *Hierarchical Multi-Fidelity Learning for Predicting Three-Dimensional Flame Wrinkling and
# Turbulent Burning Velocity*, by {cite:t}`zolfaghari2026`.
#
# The paper predicts turbulent flames at untested conditions, with a network that corrects a fitted
# trend. In some of our tests the trend clearly helps a network that has too little data, but the
# network's gain over the trend is unclear, depends on how long it trains, and in one test is a
# loss. **The paper's measurements are not public, so our flames are synthetic.** We test its
# method, and cannot check its results.

# %% tags=["remove-input"]
from mfop.papers.flame.claims import build_claims
from mfop.plots.flame_diagrams import draw_flame_overview
from mfop.plots.page import glue, show
from mfop.plots.style import use_style
from mfop.plots.tables import describe_claims, format_two_line_table

use_style()
claims = build_claims("flame_geometry") + build_claims("burning_velocity")
claims_by_name = {claim.name: claim for claim in claims}
summary_names = ["flame-hierarchy-regression", "flame-velocity-noise-network"]
glue(**describe_claims(claims_by_name[name] for name in summary_names))
glue(short_effect=str(claims_by_name["flame-intensity-trend"].previous_budget.effect()))
show(
    draw_flame_overview(),
    "flame-idea",
    "A sketch of the method. A regression on the measurements supplies cheap data everywhere, and "
    "networks learn how the measurements differ from it.",
)

# %% [markdown]
# ## The problem
#
# A flame that grows in a stirred vessel has a wrinkled area, a radius and a burning velocity. They
# depend on the fuel, the mixture, the temperature, the pressure and the turbulence. Each
# measurement needs an explosion, and the area also needs three-dimensional laser imaging. So the
# paper has only seven *cases*, or mixtures of methane or hydrogen with air. Each is burnt at a few
# turbulence intensities or pressures.
#
# ## The method
#
# 1. **Fit a trend** to the measurements, in stages: a polynomial for each measured curve, such as
#    area against time, and then its coefficients against the conditions. A dense table of the trend
#    is the *low fidelity*.
# 2. **Train MuFiNNs**, a multi-fidelity neural network. One network learns that table. A linear and
#    a nonlinear network map its output to the measurements, the *high fidelity*.
#
# ## Its claims, and what we found
#
# The paper shows curves that agree with held-out measurements, but no baseline and no error figure.
# For a wholly new case it claims only the shape and the rough size. The four claims below are our
# reading of its arguments, and the baselines are ours: the trend alone, and the same networks with
# no trend.
#
# **Claim 1: the trend guides a network that has few measurements.** Then MuFiNNs should beat the
# network alone. **Claim 2: the networks recover what the trend misses.** Then it should beat the
# trend alone. Each cell has the {ref}`verdict <verdicts>`, and the reduction in error over five
# seeds with its 95% interval. A negative reduction is a loss.

# %% tags=["remove-input"]
descriptions = {
    "flame-intensity": "Area and radius at a new intensity",
    "flame-case": "Area and radius of a new methane case",
    "flame-pressure": "Radius at a new pressure",
    "flame-velocity-interpolation": "Burning velocity between intensities",
    "flame-velocity-mixed": "Burning velocity between and below them",
    "flame-velocity-extrapolation": "Burning velocity above them",
}
table_rows = []
for prefix, description in descriptions.items():
    cells = {"Prediction": f"{description}\n{claims_by_name[f'{prefix}-trend'].conditions}"}
    for baseline in ("network", "trend"):
        claim = claims_by_name[f"{prefix}-{baseline}"]
        cells[f"Beats the {baseline} alone"] = f"{claim.verdict()}\n{claim.effect()}"
    table_rows.append(cells)
format_two_line_table(table_rows)

# %% [markdown]
# With shorter training, 700 steps, MuFiNNs does lower the trend's error in area and radius at a new
# intensity, by {glue:text}`short_effect`. A trend of a better form, which we chose after seeing the
# test curves, does at least as well with no network. At a new pressure, the lead over the network
# alone shrinks with longer training.
#
# **Claim 3: fitting the trend in stages makes it more reliable.** We compare its error on methane
# with that of one regression on the same terms: **{glue:text}`flame_hierarchy_regression`**,
# {glue:text}`flame_hierarchy_regression_effect`.
#
# **Claim 4: it withstands noise where a plain network fails.** We add heavy noise to the burning
# velocities, and the claim that MuFiNNs then beats the network alone
# **{glue:text}`flame_velocity_noise_network`**. With tuned weight decays it does withstand the
# noise, but so does the network alone: both reduce to the same power law.
#
# Our flames are smooth and close to a power law, and real ones may leave the networks more to
# correct. On {doc}`public simulations of hydrogen flames <../notebooks/public_data>`, where our
# trend fits poorly, MuFiNNs beats the trend but loses to the network alone. The paper gives no
# layer sizes or step counts, so those are ours.
#
# ## The chapters
#
# | Chapter | What you learn |
# |---|---|
# | {doc}`../notebooks/flame_geometry` | The trend, the networks and the loss, with their code |
# | {doc}`../notebooks/burning_velocity` | A velocity from a pressure trace, and what noise does |
# | {doc}`../notebooks/public_data` | The same comparisons on data that others made |
#
# For your own measurements, see {doc}`../notebooks/your_table` and {doc}`../notebooks/your_traces`.
