# %% [markdown]
# # Tables and pressure traces
#
# ## `fit_table`
#
# ```python
# import numpy as np
#
# import mfop
#
# # Synthetic data: 8 accurate measurements, and 40 cheap ones with the wrong scale and offset
# generator = np.random.default_rng(0)
# x = generator.uniform(size=(8, 1))
# y = 2 * np.sin(6 * x[:, 0]) + 1
# x_low = generator.uniform(size=(40, 1))
# y_low = np.sin(6 * x_low[:, 0])
#
# model = mfop.fit_table((x, y), low=(x_low, y_low), seed=0)
# mean, std = model.predict([[0.25], [0.5]], return_std=True)
# model.save("burning.model")  # mfop.load opens it; the file holds no code
# ```
#
# - **`(x, y)`**: `x` is (rows,) or (rows, inputs), and `y` is (rows,) or (rows, outputs). Three
#   rows or more, in any units and float type. Give repeated measurements as repeated rows.
# - **`low`**: `None`; a table with the same columns, at any points and in any output units; a
#   function of `x`; or a list of those, coarsest first. `mfop.flame.trends` fits the flame paper's
#   three such functions to your rows: `log_quadratic(x, y)` on (t, u′, φ, T, P), of which the last
#   three are optional, `linear_in_time(x, y)` on (t, P), and `linear_in_radius(x, y)` on (r, u′).
# - **`noise_std`**: the known standard deviation of the values in `y`: one number, one for each
#   row, or one for each row and output.
# - **`method`**: `"kriging"` (the default), or `"mufinn"` for the
#   {doc}`flame paper's network <../notebooks/flame_geometry>`, which gives no error bars. It
#   takes complete numeric tables of one or two fidelities, without `noise_std`.
# - **`steps`**: evaluations for each candidate (40), or MuFiNNs' training steps (1,000). One seed
#   and one number of steps give the same model each time.
# - **`seconds`**, in place of `steps`: MuFiNNs trains for this long, and the default cuts its
#   search short to fit.
#
# `x`, `y`, a `low` table and a `low` function's result may be DataFrames. Columns are then matched
# by name, in `predict` too. Rows are matched by position, so a `y` whose index is in another order
# than `x`'s is refused.
#
# `mean ± 1.645 * std` is a 90% band for **one new measurement** like the rows that you gave.
# With `include_noise=False`, `predict` gives the band of the **noise-free value** instead. That
# band still includes an error that a whole curve or batch shares, and it omits any detail that the
# fit mistook for noise.
#
# ### Text, missing outputs, known noise and three fidelities
#
# This synthetic campaign has two fuels, two outputs of which one is sometimes missing, two sensors
# of different precision, and two cheaper models.
#
# ```python
# import pandas as pd
#
#
# def create_runs(count):
#     fuels = ["methane", "hydrogen"] * count
#     return pd.DataFrame({"fuel": fuels, "ratio": generator.random(len(fuels))})
#
#
# def simulate_coarse(runs):
#     speed = np.sin(3 * runs.ratio) * runs.fuel.map({"methane": 1.0, "hydrogen": 4.0})
#     return pd.DataFrame({"speed": speed, "heat": runs.ratio})
#
#
# def simulate_middle(runs):
#     return simulate_coarse(runs).add(0.3 * runs.ratio**2, axis=0)
#
#
# runs, middle_runs, coarse_runs = create_runs(4), create_runs(6), create_runs(12)
# row_stds = np.repeat([0.01, 0.2], [6, 2])
# measured = 1.1 * simulate_middle(runs) + generator.normal(0, row_stds, (2, 8)).T
# measured.loc[[1, 6], "heat"] = np.nan
#
# low = [(coarse_runs, simulate_coarse(coarse_runs)), (middle_runs, simulate_middle(middle_runs))]
# campaign = mfop.fit_table((runs, measured), low=low, noise_std=row_stds)
# ```
#
# - **Several fidelities.** Each is fitted on top of a coarser one. The fit expects that to be the
#   one before it in the list, but skips a level that does not help. The finest needs only three
#   rows, but so few can correct little more than a factor and an offset.
# - **Known noise.** A row counts by its precision, so keep the noisy ones. If the rows scatter more
#   than `noise_std` says, the fit estimates the excess. A new measurement is taken to have the
#   median `noise_std`.
# - **Text columns** are categories that share information: a fuel with two rows takes its shape
#   from the others, as far as the rows show that fuels are alike. `model.categories` lists the
#   labels, up to 50 in all, and `predict` refuses one that no table had. If numbers are labels, as
#   for rigs 1, 2 and 3, give the column pandas' `category` dtype. With text columns, a `low`
#   function receives a DataFrame if `x` is one.
# - **Missing outputs** are NaN, `None` or masked, at any fidelity. Each output is fitted to the
#   rows that have it, and needs three of them. A `low` table or function may lack an output
#   altogether: fill its column with NaN, or leave it out of the DataFrame. Inputs must be complete.
#
# ### What to measure next
#
# ```python
# candidates = create_runs(100)
# plan = campaign.suggest_runs(candidates, run_count=5, fidelity_costs=[1, 5, 50])
# print(candidates.iloc[plan.candidate_index].assign(level=plan.fidelity_level.to_numpy()))
# ```
#
# `suggest_runs` picks the run that removes the most variance from the predictions at all the
# candidates, for its cost. It then picks the next as if that run had been made, so a batch repeats
# a neighbourhood only to average noise. The candidates should cover the region in which you need
# the model.
#
# | Column | Meaning |
# |---|---|
# | `candidate_index` | The position in `candidates`. |
# | `fidelity_level` | 0 is the coarsest. Without `fidelity_costs`, it is always the finest. |
# | `expected_gain` | The share of the present variance that it removes after the runs above. |
#
# The variance is that of the noise-free values, over all outputs in units of their standard
# deviations, and it is scaled up near rows with large leave-one-out errors. The gain is the model's
# own expectation, so fit again after each batch. Of more than 600 candidates, a fixed random sample
# is used. The aim is an accurate model everywhere; this does not search for an optimum.
#
# ### Where there are no rows
#
# - **Outside an input's range**, the band widens: one range beyond the data, it spans several times
#   the output's standard deviation. MuFiNNs has no band, so it refuses inputs more than 0.6 ranges
#   beyond the data, unless `low` has rows there.
# - **A function given as `low`** is tabulated once, at your rows and at up to 600 points that reach
#   half a column's range beyond them. Further out the band widens; for a narrow one, pass a table
#   that covers that region.
# - **A new batch** may have an offset of its own, and the band allows for that. A batch is one of
#   up to 20 curves or, without curves, levels of an input. With three or four, the band is wide.
# - **Another value of a constant input** is refused. The default accepts it if that input varies in
#   a `low` table.
# - **An output whose values all have one sign** keeps that sign: below 1% of the smallest
#   magnitude, the prediction bends smoothly towards zero. The band still contains the unconstrained
#   value. If the output can change sign, subtract its mean before the fit. Fewer than eight values
#   may share a sign by chance, so theirs is not kept if a lower fidelity changes sign.
#
# ### The model's own error estimate
#
# `print(model)` shows `model.validation`: each output's RMSE beside that of a linear fit. The model
# also keeps `input_names` and `input_ranges`.
#
# | Method | Rows on which the error is measured |
# |---|---|
# | `"kriging"` | Each row with its near-duplicates, or each curve, left out in turn; up to 300. |
# | `"mufinn"` | The training rows, so it says nothing of new ones. |
#
# Leave-one-out is computed in closed form: the hyperparameters, and any trend that you fitted to
# these rows, have seen the row that is left out. It is therefore optimistic on few rows. Above
# 1,500 distinct rows, it is that of a fit to 1,500 of them.
# {doc}`../notebooks/your_table` refits for each held-out group.
#
# ### Optimising through `predict`
#
# ```python
# from scipy.optimize import minimize
#
# best = minimize(lambda row: model.predict([row])[0], x[0], bounds=[(0, 1)])
# ```
#
# SciPy's default finite differences work. A fit to noise-free data is nearly singular, so `predict`
# evaluates calls of up to 32 rows in `numpy.longdouble`. For more rows in one call, and where that
# type is only float64 (Windows and Apple silicon), use a step of about 1e-5 of each input's range.
# Where rows form curves, the prediction exactly on a measured curve includes that curve's own
# error, so start an optimiser between the curves.
#
# ### Which inputs matter
#
# ```python
# import numpy as np
#
# import mfop
# from mfop.models.sensitivity import compute_main_effects, compute_sobol_indices
#
# settings = np.random.default_rng(0).uniform(size=(20, 3))
# wear = np.sin(3 * settings[:, 0]) + settings[:, 1]
# wear_model = mfop.fit_table((settings, wear))
# print(compute_sobol_indices(wear_model))  # first_order and total_order for each input
# effects = compute_main_effects(wear_model)  # mean and std at 21 values of each input
# ```
#
# An input's first-order Sobol index is the share of the prediction's variance that it causes alone.
# Its total index adds its interactions, so a total near zero means that the input can be dropped.
# Both come from `scipy.stats.sobol_indices`. Its main effect is the prediction against that input,
# averaged over the others. {doc}`../notebooks/your_table` plots these.
#
# - The inputs are taken as independent, and uniform over `input_ranges` (or your `ranges=`) and
#   over their categories. If inputs vary together in your rows, most of that box has no data.
# - The indices are those of the model's predictions. They have no error bars.
# - A main effect's `std` is the average deviation of the noise-free predictions. That is an upper
#   bound on the deviation of their average, so the band errs on the wide side.
# - The tests compare both with the exact values for the Ishigami function.
#
# ### As a scikit-learn estimator
#
# ```python
# from sklearn.model_selection import cross_val_score
#
# scores = cross_val_score(mfop.TableRegressor(), settings, wear, cv=4)
# ```
#
# {py:class}`mfop.TableRegressor` passes scikit-learn's `check_estimator`. It needs the `sklearn`
# extra, which nothing else in the library imports. `low=` goes to the constructor, `noise_std=` to
# `fit`, and the fitted model is `model_`. It differs from `fit_table` in three ways:
#
# - `y` has no missing values, as scikit-learn's scorers require.
# - An input that was constant in training is ignored with a warning, since a fold can make one so.
# - The earlier steps of a `Pipeline` transform `X` but not `low`. With `low`, leave out scalers,
#   which `fit_table` does not need.
#
# ### How the default works
#
# Each output gets a Gaussian process for each low fidelity, and then a set of candidate processes
# for the finest, which inherit the uncertainty of the level below. A text column becomes one
# indicator column for each label. The candidates cross these choices:
#
# | Choice | Options |
# |---|---|
# | Output | as given, or its logarithm if it has one sign |
# | Inputs | a learned Box–Cox power for each, starting from a plain or a logarithmic scale |
# | Low fidelity | a factor that may vary, one more input, or ignored |
# | Form | noisy, exactly smooth, or exactly linear |
#
# Candidates are weighted by their evidence, and Hamiltonian Monte Carlo draws their
# hyperparameters. The prediction is the median of that mixture. These cases get special care:
#
# - A logarithmic candidate can explode between the rows. Wherever a candidate passes the data by
#   more than twice its range, it loses weight to those that stay nearer.
# - Rows that differ in one column only, such as the frames of one shot, may share an error. They
#   then count as one curve and not as many independent points.
# - A trend that was fitted to these same rows looks better than it is. Its residuals give it away,
#   and the candidates that ignore it then keep about half of the weight.
# - With `noise_std`, the logarithm is linearised about a first fit, so that a noisy row near or
#   below zero neither biases it nor rules it out.
# - A row that is a rounded copy of another counts once.
# - Hyperparameters come from at most 300 rows, and a random sample can miss fine detail. If
#   neighbouring rows have similar residuals, or errors far exceed the band, the search is repeated
#   on clusters of neighbours, from short length scales. Above 300 rows, the band is then widened
#   until it covers 90% of the rows left out.
# - A table of more than 1,500 distinct rows is summarised by 500 inducing points, or by 1,500 if
#   those would lose detail. Every row counts.
#
# ### Limits
#
# - Up to 100 inputs. Outputs are fitted one by one, so time grows with their number.
# - Detail that 1,500 points cannot resolve counts as noise: the band and `validation` include it.
# - Bands are right on average over many problems, and can be far off on one. They know nothing of
#   a bias that all your rows share, or of a growth beyond the data that no row suggests.
# - MuFiNNs standardises its columns and takes no logarithms. It uses up to 10,000 low-fidelity
#   rows.
#
# ### Accuracy beside SMT and BoTorch
#
# `python tests/benchmarks/table.py` runs `fit_table` with its defaults beside three peers:
#
# - SMT's MFK {cite:p}`saves2024` with its defaults, which include ten starts. It is told which
#   tables are noisy.
# - BoTorch's `SingleTaskMultiFidelityGP`, with its defaults on normalised inputs.
# - A linear fit to the high-fidelity rows.
#
# The problems come from 24 synthetic pairs of an accurate and a cheap function, with two to six
# inputs, and four public outputs. We wrote the pairs, and set a random half of them aside, with two
# of the outputs. The figures are for that half, on which nothing was tuned. It has four groups:
#
# - **Exact:** 5 high and 20 low rows for each input, scored on 500 new rows.
# - **Noisy:** 8 high rows for each input, with noise of 5% of the output's standard deviation. The
#   500 scored rows have that noise too.
# - **Grid:** a 4 × 4 grid with that noise, and 30 low rows. One level of an input is held out and
#   scored: an inner one, or the highest.
# - **Public:** 8 rows for each input from SMT's example tables of a wing and an engine, scored on
#   the rest. They have one fidelity, so the peers are SMT's KRG and BoTorch's `SingleTaskGP`.

# %% tags=["remove-input"]
import pandas as pd
from scipy.stats import gmean

from mfop.plots.page import glue
from mfop.plots.tables import format_table
from mfop.study import load_benchmark

figures = load_benchmark("table")
summary = pd.DataFrame(figures["accuracy"]["summary"])
problems = pd.DataFrame(figures["accuracy"]["problems"])
by_group = summary.set_index("group")
glue(**by_group.loc["all"], grid_coverage=by_group.fit_table_coverage["grid"])
ratios = problems.fit_table_error / problems.mfk_error
worst = problems.loc[ratios.idxmax()]
glue(worst=f"{worst.problem} ({worst.group})", worse=(ratios > 1.2).sum())
glue(floor=figures["floor"], seed_count=figures["accuracy"]["seed_count"])
glue(processor=figures["environment"]["processor"])
glue(slowest=max(row["seconds"] for row in figures["timing"]))
titles = {"group": "Group", "mfk_ratio": "Error ÷ MFK's"}
titles |= {"worst_mfk_ratio": "Worst ÷ MFK's", "botorch_ratio": "÷ BoTorch's"}
titles |= {"worst_linear_ratio": "Worst ÷ linear fit's", "fit_table_coverage": "90% band covers"}
titles |= {"mfk_coverage": "MFK's covers", "botorch_coverage": "BoTorch's covers"}
format_table(summary[list(titles)].rename(columns=titles), ".2f")

# %% [markdown]
# The error is the RMSE over the standard deviation of the scored values, and one below
# {glue:text}`floor:g` counts as that. Ratios are geometric means over the problems and
# {glue:text}`seed_count` seeds, so a single problem's ratio is uncertain.
#
# `fit_table` has {glue:text}`mfk_ratio:.2f` times MFK's error overall, but over 1.2 times it on
# {glue:text}`worse` of the {glue:text}`problems:.0f` problems. The worst is {glue:text}`worst`, at
# {glue:text}`worst_mfk_ratio:.1f` times. On the grids its band is too wide, and covers
# {glue:text}`grid_coverage:.1%`: it is widened because three curves say little about their
# shared error, and it allows for an offset at each level, which these grids lack. The functions are
# smooth, and many are positive, which suits its logarithms.
#
# In processor time on one thread of an {glue:text}`processor`, a fit takes
# {glue:text}`fit_table_seconds:.1f` s on average, MFK's {glue:text}`mfk_seconds:.1f` s and
# BoTorch's {glue:text}`botorch_seconds:.1f` s. With 200 low and 20 high rows, the slowest fit takes
# {glue:text}`slowest:.1f` s. Below is the error on every problem.

# %% tags=["remove-input"]
titles = {"group": "Group", "problem": "Problem", "fit_table_error": "fit_table"}
titles |= {"mfk_error": "MFK", "botorch_error": "BoTorch", "linear_error": "Linear fit"}
titles |= {"fit_table_coverage": "Band covers"}
format_table(problems[list(titles)].rename(columns=titles), ".2g")

# %% [markdown]
# ### What suggested runs and known noise gain
#
# The same script starts from each *exact* problem of that half, with one seed. It adds 20
# high-fidelity runs from 500 candidates, either at random or from `suggest_runs` in four batches.
# For the noise, it takes one fidelity with noise of 1% of the output's deviation, and adds as many
# rows with noise of 50%. The runs' errors have no floor.

# %% tags=["remove-input"]
comparisons = {
    "Suggested ÷ random runs, one fidelity": ("design", "suggested", "random"),
    "Suggested ÷ random runs, two fidelities": ("design_with_low", "suggested", "random"),
    "Noisy rows kept, with noise_std ÷ deleted": ("noise", "stated", "deleted"),
    "Noisy rows kept, without noise_std ÷ deleted": ("noise", "unstated", "deleted"),
}
rows = []
for title, (part, numerator, denominator) in comparisons.items():
    ratios = [row[numerator] / row[denominator] for row in figures[part]]
    rows.append(
        {
            "Ratio of errors": title,
            "Geometric mean": gmean(ratios),
            "Best": min(ratios),
            "Worst": max(ratios),
        }
    )
format_table(rows, ".2f")

# %% [markdown]
# Both help on average, and neither on every problem. The choice among fidelities by their costs is
# tested on small examples only, and has no benchmark.
#
# (table-benchmark)=
# ### On the flames, and with the same transforms
#
# `python tests/benchmarks/table_transforms.py` asks how much of the gain over MFK is due to the
# transforms. *Same transforms* hands MFK the warped inputs and output that `fit_table` liked best.
# The groups are the synthetic flame hold-outs, the {doc}`public sets <../notebooks/public_data>`,
# and the two-fidelity functions of mf2 {cite:p}`vanrijn2020`. Half of these problems were used to
# tune `fit_table`, and MFK has two starts here, so this comparison favours `fit_table`.

# %% tags=["remove-input"]
figures = load_benchmark("table_transforms")
summary = pd.DataFrame(figures["summary"])
glue(**figures["large"])
titles = {"group": "Group", "problems": "Problems", "ratio": "Error ÷ MFK's"}
titles |= {"worst_ratio": "Worst", "ratio_to_transformed": "÷ MFK's, same transforms"}
titles |= {"coverage": "Band covers"}
format_table(summary.loc[summary.half == "all", list(titles)].rename(columns=titles), ".2f")

# %% [markdown]
# On the flames, both methods are often near the scatter of the held-out shots. With
# {glue:text}`low_rows:,.0f` low-fidelity rows of mf2's eight-input borehole function, a fit takes
# {glue:text}`seconds:.1f` s and leaves an error of {glue:text}`error:.2%`.

# %% [markdown]
# ## `burning_velocity`
#
# ```python
# time = np.linspace(0, 0.12, 1200)
# pressure = 1e5 * (1 + 7 * np.minimum(time / 0.1, 1) ** 3)  # a synthetic trace, in Pa
# radius, velocity = mfop.flame.burning_velocity(time, pressure, vessel_radius=0.19, gamma=1.4)
# ```
#
# It returns 100 even radii in m, and the mass burning velocity there in m/s.
# {doc}`../notebooks/burning_velocity` gives the equations.
#
# | Argument | Default | Meaning |
# |---|---|---|
# | `time`, `pressure` | | One explosion: seconds, and **absolute** pressure in any unit. |
# | `vessel_radius` | | In m, for a sphere of the vessel's volume. |
# | `gamma` | 1.4 | The fresh gas's ratio of specific heats. |
# | `initial_pressure` | found | From the early samples. A record that starts late needs it. |
# | `peak_pressure` | found | The trace's peak. A trace that saturates or stops early needs it. |
# | `window` | (0.3, 0.8) | In vessel radii. It is cut to the radii that the trace reaches. |
# | `smoothing` | 1 | Scales every filter, from 0 (none) to 5. |
#
# The two quartic Savitzky–Golay filters each span half of the rise. The last smoothing has a width
# of 0.03 to 0.3 vessel radii, which grows with the trace's noise.
#
# ### Traces that do not show $P_0$ or $P_f$
#
# The maximum counts as the peak $P_f$ if it is rounded, if cooling follows it at once, or if a
# noisy record ends just after its corner. Otherwise a `ValueError` names the argument to give:
#
# | Trace | Argument | With it |
# |---|---|---|
# | A plateau, as from a saturated sensor | `peak_pressure` | The plateau's samples are ignored. |
# | Still rising at its last sample | `peak_pressure` | The radii end with the record. |
# | Already rising at its first sample | `initial_pressure` | The radii start with the record. |
#
# An adiabatic simulation does not cool, so its true peak looks like one of the first two rows. It
# is accepted if it has no noise and its rise confirms $P_f$. If it is refused, pass its maximum.
#
# ### Limits
#
# - The tests recover a known velocity within 3% over the whole window, from 3,000 samples of
#   burning with noise of 0.1% of the rise, 12 bits, a spark spike and a cooling tail. Fewer samples
#   need less noise (0.03% at 600), and the smallest radii suffer first.
# - The rise must span 20 samples or more.
# - Bare arrays do not say where their zero is, so a gauge trace is recognised only by a peak of 30
#   times $P_0$ or more. {doc}`../notebooks/your_traces` requires the zero, checks it against the
#   column's name and the filling pressure, and converts the trace.
# - A sensor that saturates gradually looks like a rounded peak, and a noisy record that ends just
#   after its sensor saturates looks like one that ends just after its peak. Neither is detected.
# - The formula is biased, since it takes the burnt share as linear in pressure, and it assumes one
#   central flame and no heat loss. The tests also run five measured traces from a 20 L sphere
#   {cite:p}`porowski2024` when `MFOP_DATA` holds them. They are an example of real input, and not
#   a reference for the velocity.
