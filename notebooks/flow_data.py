# %% [markdown]
# # Flow data
#
# What data does the flow paper {cite:p}`yang2025` learn from, and how good is its error of 17? It
# is decaying two-dimensional flow with two parameters, which we simulate again in
# {glue:text}`high_seconds:.2g` seconds a case. We read the paper's "RMSE" as a mean *squared* error
# (MSE), and on that scale plain interpolation between the training cases scores
# {glue:text}`interpolation:.2g`.

# %% tags=["parameters"]
profile = "laptop"
var1 = 3.0
var2 = 1.0

# %% tags=["hide-input"]
import numpy as np

from mfop import study
from mfop.papers.flow.costs import measure_simulation_seconds
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.setups import Setup
from mfop.plots import flow as plots
from mfop.plots.page import glue, show
from mfop.plots.style import use_style
from mfop.plots.tables import compute_mean_score, create_results_table, format_table

use_style()
flow = Setup.from_profile(profile).flow

# %% [markdown]
# ## The flow
#
# The fluid fills a periodic unit square, and nothing drives it after $t = 0$. Its vorticity
# $\omega$ obeys
#
# $$
# \frac{\partial \omega}{\partial t} + \mathbf{v} \cdot \nabla \omega = \nu \nabla^2 \omega,
# $$
#
# where $\mathbf{v} = (v_x, v_y)$ is the velocity, $\omega = \partial_x v_y - \partial_y v_x$ its
# local rotation, and $\nu = 10^{-3}$ m²/s the viscosity. It starts from the paper's Eq. 6:
#
# $$
# \begin{aligned}
# v_x &= -\sin(\mathrm{var}_1 \pi y), \\
# v_y &= \sin(\mathrm{var}_2 \pi x).
# \end{aligned}
# $$
#
# A *case* is one simulation, with $\mathrm{var}_1$ and $\mathrm{var}_2$ drawn uniformly from
# $[1, 3]$. The task is to predict its $\omega(t, y, x)$ at 201 times up to 1 s from those two
# parameters. One call solves any number of cases, and returns them as
# {doc}`Fields <../book/operators>`.

# %%
import mfop

examples = mfop.flow.simulate([[1.2, 1.9], [1.5, 2.7], [2.4, 1.3], [2.9, 2.6]], 128, snapshots=11)
examples

# %% tags=["hide-input"]
titles = [f"var = ({inputs[0]}, {inputs[1]})" for inputs in examples.inputs]
show(
    plots.plot_field_grid([examples.values[:, 5]], titles),
    "flow-examples",
    "Four cases at $t = 0.5$ s: after the paper's Fig. 5.",
)

# %% [markdown]
# Unless a parameter is a whole number, the starting velocity jumps at the edge of the square. The
# jump is a thin sheet of vorticity, whose height grows with the grid and which winds into the
# filaments of {numref}`flow-examples`. Unless both parameters are even, the velocity also has a
# mean, which carries the whole pattern along. The paper mentions neither, and both make the fields
# hard to learn.
#
# The networks of the next chapters take three tensors, which come from `Fields` like this:

# %%
import torch

u = torch.tensor(examples.inputs).float()
points = torch.cartesian_prod(*(torch.tensor(examples.axes[name]).float() for name in "tyx"))
values = torch.tensor(examples.values).flatten(1)  # values[i, k] is case u[i] at points[k]
u.shape, points.shape, values.shape

# %% [markdown]
# ## Fidelities
#
# High fidelity is a 128² grid, with 100 training and 50 test cases. We add 20 validation cases,
# on which every setting in these chapters was chosen. Low fidelity is the same solver at 16², 32²
# or 64², with 300 cases each. Every set draws its own parameters, so no low-fidelity case has a
# high-fidelity twin. `mfop run flow_data -p var1 2.5 -p var2 1.5` draws {numref}`flow-resolutions`
# for another case.

# %% tags=["hide-input"]
resolutions = [flow.resolution // factor for factor in (8, 4, 2, 1)]
solutions = [mfop.flow.simulate([[var1, var2]], resolution) for resolution in resolutions]
time_indices = [50, 100, 150, 200]
show(
    plots.plot_field_grid(
        [solution.values[0, time_indices] for solution in solutions],
        [f"t = {index / 200} s" for index in time_indices],
        [f"{resolution}²" for resolution in resolutions],
    ),
    "flow-resolutions",
    f"One case, var = ({var1}, {var2}), on four grids: after the paper's Fig. 6.",
)

# %% tags=["hide-input"]
animated_fields = {
    f"{resolution}²": mfop.flow.simulate([[1.5, 2.7]], resolution, snapshots=26).values[0]
    for resolution in resolutions[1:]
}
show(
    plots.animate_fields(animated_fields, np.linspace(0, 1, 26)),
    "flow-movie",
    "The case var = (1.5, 2.7), whose start jumps at the edges. A coarse grid cannot hold the "
    "sheets, and keeps them as ripples.",
)

# %% [markdown]
# The table gives each fidelity's cost in this run, and its error: the coarse solution of five
# validation cases against the fine one, at the grid points that they share.

# %% tags=["hide-input", "result"]
fine = flow.get_held_out_set("validation").load()[:5]
mse_by_resolution = {}
table_rows = []
for resolution, paper_seconds in zip(resolutions, (90, 100, 140, 360), strict=True):
    coarse = mfop.flow.simulate(fine.inputs, resolution, snapshots=flow.snapshots)
    stride = flow.resolution // resolution
    if stride > 1:
        difference = coarse.values - fine.values[:, :, ::stride, ::stride]
        mse_by_resolution[resolution] = np.mean(np.square(difference), dtype=float)
    table_rows.append(
        {
            "Grid": f"{resolution}²",
            "Paper, s a case": paper_seconds,
            "This run, s a case": measure_simulation_seconds(flow, resolution),
            "MB a case": coarse.values[0].nbytes / 1e6,
            "MSE against the finest": mse_by_resolution.get(resolution),
        }
    )
glue(coarse_error=mse_by_resolution[flow.resolution // 2])
format_table(table_rows)

# %% [markdown]
# The paper's 360 s come from a time step of $2.5 \times 10^{-5}$ s with a semi-implicit scheme.
# Ours integrates diffusion and the mean flow exactly, takes fourth-order steps for the rest, and
# sizes them by an error estimate. The tests check it against the Taylor–Green vortex and against
# the paper's own scheme, and {doc}`../book/performance` times it beside exponax, a spectral solver
# in JAX.
# (flow-error-units)=
# ## What the error figures mean
#
# The paper says that all its errors are the root mean squared error (RMSE) of its Eq. 7. But it
# calls the same numbers, which are 9 and more, "MSE" from its Section 4.2 on. Predicting zero
# everywhere has an MSE of {glue:text}`zero:.3g` on our test cases, which is an RMSE of
# {glue:text}`zero_root:.2g`. Read as roots, the paper's best models would be worse than no model on
# such data. So we read its figures as MSE, in 1/s², and give the {term}`relative L2 error` beside
# ours. If they are roots after all, its effects are larger than those that we test: its 50.4% would
# be 75% of the MSE, and its 43.7% would be 68%.
#
# A network should also beat predictions that need no training:

# %% tags=["hide-input"]
for resolution in (flow.resolution, flow.resolution // 2):
    flow.get_training_set(resolution).load()  # simulated once, then memory-mapped from the cache
flow.get_held_out_set("test").load()
live_runs = study.run_rows(build_tables(profile)["baselines"])

# %% tags=["remove-input", "result"]
glue(**{f"live_{index}": run.scores["mse"] for index, run in enumerate(live_runs.values())})
reference_rows = build_tables("reference")["baselines"]
create_results_table(reference_rows, live_runs, "mse", extra_scores={"Relative L2": "relative_l2"})

# %% tags=["remove-input"]
mse_by_key = {
    row.key: compute_mean_score(study.recorded(row.experiment), "mse") for row in reference_rows
}
glue(
    zero=mse_by_key["zero"],
    zero_root=mse_by_key["zero"] ** 0.5,
    nearest=mse_by_key["nearest"],
    interpolation=mse_by_key["interpolation"],
    two_level=mse_by_key["two-level"],
    high_seconds=measure_simulation_seconds(flow, flow.resolution),
)

# %% [markdown]
# *Mean case* ignores the parameters, and returns the mean of the training cases. It is the trivial
# baseline, whose error a network must halve before {ref}`a verdict <verdicts>` can rest on it.
# *Nearest case* returns the training case with the closest parameters. *Interpolation* is a
# thin-plate spline over (var1, var2) through the 100 high-fidelity cases. *Two-level interpolation*
# does that for the 300 cases at 64², and adds a spline through its residuals on the high-fidelity
# ones.
#
# The paper's best network scores 9.0 on its data, and copying the nearest case scores
# {glue:text}`nearest:.2g` on ours. Its data is not public and may be harder than what its Section 3
# describes, so the chapters that follow compare *effects*, the fractions by which a method lowers
# the error, with the paper's, and compare methods only with each other.
#
# (flow-recipes)=
# ## How the flow chapters train
#
# A *recipe* is a choice of optimiser, normalisation and batches. We train with two:
#
# | | The paper's | Tuned |
# |---|---|---|
# | Optimiser | Adam | SOAP {cite:p}`soap`, a preconditioned Adam |
# | Learning rate | 0.001, which we keep constant | 0.01, with a warm-up and a linear decay |
# | Normalisation | none is stated | parameters and values standardised; coordinates in $[-1, 1]$ |
# | Batch | one case, at every time | 2,048 points: 128 draws of a case, with 16 points each |
#
# The *paper's protocol* is its recipe at its full length: 800 epochs, which is 80,000 steps for 100
# cases, in mixed precision on a GPU. A table has a column for it only where it is recorded; see
# {ref}`what-has-run`. The tuned recipe's *budget* is a multiple of 6,000 steps, which take a few
# minutes of one CPU core. That is *1×*, or the *reference* budget, and *16×* trains on sixteen
# times the points. Its settings are in `mfop.training.recipes`.
#
# (flow-scoring)=
# ## How they score a run
#
# - **Test error** is the MSE on one fixed 1% sample of the 50 test cases, with equally many points
#   from each time. Test cases only score; nothing is chosen on them. The vortex sheets give
#   {ref}`the first snapshots <flow-start>` much of a network's error.
# - **Training error** is the MSE on a 0.1% sample of the training cases, over the whole grid.
#   **Validation error** is that on a 0.25% sample of the validation cases.
# - A **record** is the committed result of one run. Tables give the mean ± standard deviation of
#   the records' seeds, and a dash where there is no record. An effect uses only the seeds that both
#   sides have, so it can differ from the ratio of two such means. **Reference** is the tuned recipe
#   at 1×, and **This run** is one seed at the {doc}`profile <../book/runs>` that built the page.
# - **Verdicts** follow {ref}`the book's rules <verdicts>`. They judge a reimplementation on
#   regenerated data, first with the paper's recipe and then with our tuned one.
#
# ## Where we depart from the paper
#
# - We solve for vorticity and carry the mean flow separately; the paper seems to solve for
#   velocity.
# - It does not say how it applies the two-thirds rule, which zeroes the highest third of the
#   Fourier modes to prevent aliasing. We mask what enters the advection term and what leaves it, so
#   the highest modes only diffuse.
# - We sample the starting velocity on the grid without filtering it.
# - It gives an "initial" learning rate and no schedule, so we keep the rate constant. We read its
#   "minibatch size of 1" as one case, at every time.
#
# ## Exercises
#
# **1.** At var = (2, 2) the start is a steady array of vortices, which only fades. From the
# equation, predict the fraction of its vorticity that is left at $t = 1$ s. Check the solver.

# %% tags=["solution", "hide-cell"]
# The vorticity is 2π(cos 2πx + cos 2πy). It is constant along streamlines, so v · ∇ω = 0.
# Its Laplacian is −4π²ω, so it decays as exp(−4π²νt).
start, end = mfop.flow.simulate([[2, 2]], 32, snapshots=2).values[0]
expected_fraction = np.exp(-4 * np.pi**2 * 1e-3)
print(f"Predicted: {expected_fraction:.4f}. Simulated: {end.max() / start.max():.4f}.")
assert np.allclose(end, expected_fraction * start, atol=1e-2)

# %% [markdown]
# **2.** At var = (1.5, 2.5) the starting velocity jumps at the edges. By what factor does the
# largest starting vorticity grow from a 32² grid to a 64² one? What does that mean for a network
# that learns from the coarse grid, and is tested on the fine one?

# %% tags=["solution", "hide-cell"]
starts = [mfop.flow.simulate([[1.5, 2.5]], size, snapshots=2).values[0, 0] for size in (32, 64)]
coarse_peak, fine_peak = (np.abs(start).max() for start in starts)
print(f"From {coarse_peak:.0f} to {fine_peak:.0f}: a jump over one cell has a slope of 1 / cell.")
print("The fidelities never agree at the start, so only fine data can teach it.")
assert 1.6 < fine_peak / coarse_peak < 2.6
