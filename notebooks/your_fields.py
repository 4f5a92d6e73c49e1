# %% [markdown]
# # Your fields
#
# Can a few fine simulations and many coarse ones stand in for your solver? This page reads them,
# scores `fit_operator` on held-out cases beside the usual methods, then fits every case and saves
# the model and its predictions.
#
# ```bash
# mfop run your_fields -p high fine.nc -p low coarse.nc -p inputs "reynolds,angle" \
#     -p values "u,v" -p predict new.csv
# ```
#
# NetCDF
# : The inputs lie along one dimension of cases, and the values along that and the axes, in any
#   order and direction. `t` or `time` is time, and a dimension `component` holds a vector.
#   Values on nodes take their positions from `x(node)`, `y(node)` and `z(node)`, or from the
#   variables that the attribute `coordinates` names. Fill values, NaN and unwritten values are
#   {ref}`masked <masked-values>`. An input with two or more dimensions beside the cases is a
#   {ref}`function on a grid <grid-inputs>`, and any other inputs become its further channels.
#
# `.npz`
# : The same, with one array for each axis. Where two lengths are equal, name the dimensions:
#   `-p dims case,t,y,x`. An array `points`, shaped (points, dim), is a mesh.
#
# VTK
# : One file a case: `.vtu`, `.vtp`, `.vti`, `.vtr`, `.vts`, a parallel form such as `.pvtu`, `.vtk`
#   or `.pvd`. Pass a CSV or Excel sheet with the inputs and a column `file`, whose paths start from
#   the sheet's directory. Point data and cell data are read on any cell type, and a cell's position
#   is the mean of its points. Hidden and ghost cells are left out, and get NaN in the predictions.
#   A `.pvd` gives the time axis; all cases need the same times, and a mesh must not move in
#   time. The {ref}`geometry may differ <moving-geometry>` between cases, as in {doc}`shape_design`.
#
# The two fidelities need not share cases, grid or format. `predict` is a sheet with the inputs'
# columns; where each case has its own mesh, it also needs a column `file`. Where the inputs are
# functions, it is a NetCDF or `.npz` file with those variables.
#
# This report is on {glue:text}`fields_source`.

# %% tags=["parameters"]
profile = "laptop"
seed = 0
high = ""  # a .npz or NetCDF file, or a sheet of VTK files. Empty: a synthetic example
low = ""
inputs = "inputs"  # names between commas; a matrix "inputs" has the columns inputs[0], ...
values = "values"
dims = ""  # the dimensions of a .npz file's values, in order
periodic = ""  # axes and their periods, as in "x:1,y:6.2832"
hold_out_by = ""  # an input whose levels are held out whole. Empty: single cases
steps = 0  # of each of the two fits. 0: the default of fit_operator
predict = ""  # a sheet of new cases. Empty: the high-fidelity cases
model = ""  # a saved model.mfop, to predict on the grid or mesh of `high` without fitting
initial_model = ""  # a saved model.mfop, whose training the saved fit continues
candidates = ""  # cases that you could simulate next, in the form of `predict`
run_count = 1  # how many of the candidates to suggest
fidelity_costs = ""  # of a low- and a high-fidelity run, as in "1,20". Empty: high fidelity only
results = ""  # a new directory for the result files

# %% tags=["hide-input"]
from IPython.display import display

from mfop.plots.page import glue, show
from mfop.plots.style import use_style
from mfop.plots.tables import format_table
from mfop.reports.display import display_errors, display_results, plot_test_case
from mfop.reports.fields import FieldsParameters, FieldsReport
from mfop.reports.report import FLAG_COLUMN

use_style()
report = FieldsReport(FieldsParameters.from_namespace(globals()))
glue(fields_source=report.source)

# %% [markdown]
# ## The data
#
# Check these ranges first: they are what was read. The run stops if the two fidelities declare
# other units, or if their inputs, coordinates or values are too far apart to share them.

# %% tags=["hide-input"]
ranges = report.read_data()
print(f"High fidelity: {report.high}\nLow fidelity: {report.low}")
format_table(ranges, ".5g")

# %% [markdown]
# ## Held-out errors
#
# A fifth of the high-fidelity cases is held out, along with any low-fidelity case at the same
# inputs, and nothing in this fit or its baselines sees them. With so few cases the errors are
# rough: `-p seed 1` holds out others. The baselines are thin-plate interpolation over the inputs;
# proper orthogonal decomposition (POD) with a Gaussian process; and the nearest case. They
# interpolate between meshes without morphing them. If one wins, give the fit more `steps`.

# %% tags=["hide-input", "result"]
report.evaluate_methods()
glue(fields_interpolation_error=report.errors["RMS error"].iloc[1])
display_errors(report)

# %% tags=["hide-input"]
if not report.is_loaded:
    show(
        plot_test_case(report),
        "your-fields-case",
        "The worst held-out case of `fit_operator`, at its worst time and channel.",
    )

# %% [markdown]
# ## The model and its predictions
#
# The saved model is fitted to every case. Predictions have the format, the grid or mesh and the
# order of axes of `high`, and `predictions.csv` lists their cases in order. Both flag a case whose
# inputs or coordinates lie beyond those of the high-fidelity training data. At coordinates so
# far beyond both fidelities that `predict` refuses them, the values are NaN.

# %% tags=["hide-input", "result"]
predictions = report.write_results()
glue(fields_flagged=(predictions[FLAG_COLUMN] != "").sum())
display_results(report, predictions)

# %% [markdown]
# ## The next simulations
#
# With `-p candidates FILE`, `suggested_runs.csv` lists the `run_count` candidates that would remove
# the most uncertainty for their cost. `candidate_index` counts from 0, and `fidelity_level` 0 is
# the coarsest. Simulate them, add them to your files, and continue from the saved model:
#
# ```bash
# mfop run your_fields -p high fine.nc -p low coarse.nc -p inputs "reynolds,angle" \
#     -p values "u,v" -p initial_model DIRECTORY/model.mfop
# ```
#
# The held-out errors above never use `initial_model`, which may have trained on those cases.

# %% tags=["hide-input"]
if report.suggested_runs is not None:
    display(format_table(report.suggested_runs, ".4g"))

# %% [markdown]
# ## Use the model again
#
# ```bash
# mfop run your_fields -p model DIRECTORY/model.mfop -p high fine.nc -p predict more.csv
# ```
#
# In Python, an xarray Dataset or DataArray becomes `Fields` in one call, with time first and the
# other axes by name. {doc}`The page on operators <../book/operators>` has the rest.
#
# ```python
# import numpy as np
# import xarray as xr
#
# import mfop
# from mfop.data.grids import from_xarray
#
# # A synthetic Dataset; xr.open_dataset("fine.nc") reads yours
# dataset = xr.Dataset({"rate": ("case", np.linspace(1, 2, 12))}, {"x": np.linspace(0, 1, 50)})
# dataset["u"] = np.exp(-dataset["rate"] * dataset["x"])
#
# high = from_xarray(dataset, inputs=["rate"], values=["u"])
# model = mfop.fit_operator(high, seconds=10)  # or mfop.load("DIRECTORY/model.mfop")
# model.predict([[1.5]], axes=high.axes)
# ```
