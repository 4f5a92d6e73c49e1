# %% [markdown]
# # Input functions, masks and moving meshes
#
# Three kinds of data need more than the {doc}`plain form of Fields <operators>`. `fit_operator`
# recognises each with its default settings, and its model has the same `predict`, `validation`,
# `save`, `export` and `suggest_runs`. The benchmarks here ran on one thread of an
# {glue:text}`field_data_processor`, with one seed.
#
# (grid-inputs)=
# ## A function on a grid as the input
#
# Give `inputs` the shape `(cases, ny, nx)`, with one to three axes and an optional last dimension
# of channels. `predict` and the exported program take that same shape.
#
# ```python
# import numpy as np
# from scipy.ndimage import gaussian_filter
#
# import mfop
#
# generator = np.random.default_rng(0)
# axes = {"y": np.linspace(0, 1, 16), "x": np.linspace(0, 1, 16)}
# sources = generator.normal(size=(100, 16, 16))
# responses = gaussian_filter(np.abs(sources), (0, 1, 1))
# model = mfop.fit_operator(mfop.Fields(sources, responses, axes=axes), steps=200)
# mean, std = model.predict(generator.normal(size=(3, 16, 16)), axes=axes, return_std=True)
# ```
#
# The result is a `GridOperator`. It has two terms, and held-out cases decide the share of each:
#
# - **A kernel regression** on the whole function. It is exact for a linear operator once the cases
#   span the inputs, and then no network is trained. It also decides whether a positive channel is
#   better read as its logarithm, and it is the baseline in `validation`.
# - **A U-Net**: convolutions on the grid and on ever coarser copies of it, as in multigrid. After
#   15% of its 1,500 default steps it tests which reflections, rotations and periodic shifts the
#   held-out cases obey. It then trains on those copies too, and averages its predictions over the
#   reflections and rotations.
#
# | The values lie | The network |
# |---|---|
# | On axes with the input grid's lengths, in the same order | Gives them cell by cell, and wraps around a `periodic` axis. |
# | On another grid or a mesh with as many space dimensions | Interpolates its features there. The input grid is taken to span their bounding box, in the orientation that fits the data. |
# | Anywhere else, such as on a boundary or at a probe | Gives the coefficients of 48 POD modes from its coarse features. |
#
# A time axis may be added to each. Times and channels together are compressed to 48 modes.

# %% tags=["remove-input"]
from mfop.plots.page import glue
from mfop.plots.tables import format_table
from mfop.study import load_benchmark

problems = {
    "darcy_16": "Darcy, 16², public",
    "vorticity": "Vorticity, 32², synthetic, unseen",
}
rows = []
for name, title in problems.items():
    scores = load_benchmark(f"grid_inputs_{name}")
    errors = {"mfop, %": "fit_operator", "CNN, %": "cnn", "FNO, %": "fno"}
    cells = {heading: scores[method]["error"] for heading, method in errors.items()}
    coverage = scores["fit_operator"]["coverage"]
    rows.append({"Problem": title, "Cases": scores["cases"], **cells, "In 95% band, %": coverage})
glue(field_data_processor=scores["environment"]["processor"], grid_seconds=scores["seconds"])
format_table(rows, ".3g")

# %% [markdown]
# These are mean relative L2 errors on 50 test cases, after {glue:text}`grid_seconds` seconds for
# each method, from `python tests/benchmarks/grid_inputs.py PROBLEM`. The peers are a dilated CNN and
# neuraloperator's Fourier neural operator (FNO). Each has the best of four settings on validation
# cases of that problem, found in shorter runs, and that search is not counted in its time. Our design
# was chosen on validation cases of the Darcy set and of a synthetic Darcy problem. The public set is that of
# [neuraloperator](https://github.com/neuraloperator/neuraloperator) (MIT licence).
#
# **Limits.**
#
# - Every fidelity, and every prediction, needs its inputs on one grid, with none masked. Fill them,
#   and add the mask as a channel.
# - A last dimension of under eight entries counts as channels, unless it matches the values' grid.
#   Write a function of one coordinate as `(cases, nx, 1)`.
# - The network never trains on the held-out cases: a tenth, and at most 50. The regression uses at
#   most 1,500 cases. All values are held in memory, on the finest fidelity's grid.
# - With a mesh for each case, or with one of the paper's methods, the inputs are a flat vector.
#
# (masked-values)=
# ## Masked values
#
# Pass a NumPy masked array for solid regions, land and missing samples. `from_xarray` and the
# NetCDF and `.npz` readers mask NaN and fill values themselves. The numbers under a mask are never
# read, and `validation` and `field_errors` omit those entries.
#
# ```python
# rates = np.linspace(1, 3, 12)
# y, x = np.meshgrid(*axes.values(), indexing="ij")
# depths = np.exp(-rates[:, None, None] * (x + y))
# is_masked = (x + y > 1.5) | (generator.random(depths.shape) < 0.1)  # land, and gaps
# fields = mfop.Fields(rates, np.ma.array(depths, mask=is_masked), axes=axes)
# predicted = mfop.fit_operator(fields, steps=10).predict([2.0], axes=axes)  # masked on land only
# ```
#
# | An entry is masked | In training | In a prediction |
# |---|---|---|
# | In every case | It continues its neighbours. | It is masked, with NaN beneath, as is any point whose nearest node it is. An exported program gives NaN. |
# | In some cases | It is imputed, by a regression of that case on the most similar ones. | It has a value. For a solid that moves, apply that case's mask yourself. |
# | On a case's own mesh | It continues its neighbours. | It has a value. |
#
# A case that is masked everywhere is refused, as is a time or a channel that no case has. Between
# the last node and a mask, a prediction is only first-order accurate. Imputation reads the cases
# that the fit later holds out, so `validation` is slightly optimistic if much is missing.
#
# (moving-geometry)=
# ## A geometry that moves
#
# At a fixed point, a field changes abruptly when a boundary passes. At a point that moves with the
# boundary, it changes smoothly. So when each case has its own mesh, `fit_operator` tries this:
#
# 1. **Register.** If the cases deform one mesh, nodes with the same index correspond. Otherwise it
#    finds the boundary loops of each plane mesh from its nodes, and matches holes, corners and arc
#    lengths. A thin-plate spline carries that motion to the nodes of one reference mesh.
# 2. **Learn the motion** of those nodes from the inputs, by kriging. If the geometry is fixed, or
#    the error is over a quarter of the motion, it fits a plain `Blend` instead.
# 3. **Learn the field** on the moving nodes, from all fidelities.
#
# The result is a `MorphedBlend`. `predict` takes any points of a new geometry, and `predict_mesh`
# needs none: {doc}`../notebooks/shape_design` optimises with it. `validation` and the error bars
# include the interpolation between meshes, and `"geometry_rmse"` is the error of the nodes.

# %% tags=["remove-input"]
rows = []
for name, title in {"plate": "Hole", "notch": "Notch, unseen"}.items():
    benchmark = load_benchmark(f"moving_geometry_{name}")
    for design, scores in benchmark["designs"].items():
        for index, channel in enumerate(benchmark["channels"]):
            rows.append(
                {
                    "Problem": f"{title}, {design}",
                    "Channel": channel,
                    "mfop, %": scores["error"][index],
                    "By hand, %": scores["peer_error"][index],
                    "In 95% band, %": scores["coverage"][index],
                }
            )
format_table(rows, ".3g")

# %% [markdown]
# These are mean relative L2 errors on 20 new meshes of a synthetic plate, solved with scikit-fem,
# from `python tests/benchmarks/moving_geometry.py PROBLEM`. `fit_operator` has `seconds=30`. One fidelity has 40 fine cases, and two
# have 12 fine and 60 coarse ones. The method by hand gets the exact geometry, morphs by it, and fits
# a Gaussian process to each of 12 POD modes of each channel. It is scored with the better of linear
# and cubic interpolation. Part of every error is the solver's own change from mesh to mesh.
# Our design was chosen on other cases of the hole.
#
# **Limits.**
#
# - The inputs must determine the geometry, and all cases need the same holes and corners.
# - Meshes that were made anew are registered in two dimensions only, from values at nodes. A hole
#   must be about three elements wide. `print(model)` shows whether registration took place.
# - Detail that only some cases' meshes resolve is lost on the reference mesh.
# - A point outside the geometry gets an extrapolated value, whose error bar grows with the distance.
# - The exported program compares every point with every node, so give it few of either.
