# %% [markdown]
# # From VTU files to a design
#
# A plate needs a hole of a given area. Where should it be, and what shape, for the lowest stress?
# A model of {glue:text}`design_case_count` finite-element runs answers in seconds: its design has a
# peak stress of {glue:text}`design_stress:.2f` in a new simulation, against
# {glue:text}`design_initial_stress:.2f` for the round hole that the search starts from.

# %% tags=["parameters"]
profile = "laptop"
seed = 0

# %% tags=["hide-input"]
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import qmc

from mfop.plots.page import glue, show
from mfop.plots.style import MAGNITUDE_COLOUR_MAP, create_panels, use_style
from mfop.reports import plate
from mfop.study import select_by_profile

use_style()
case_count = select_by_profile(profile, smoke=12, laptop=24, reference=40, paper=40)
spacing = select_by_profile(profile, smoke=0.05, laptop=0.05, reference=0.03, paper=0.03)
steps = select_by_profile(profile, smoke=2, laptop=100, reference=3000, paper=3000)

# %% [markdown]
# ## The simulations
#
# The data are synthetic. A 2 by 1 plate is clamped on its left edge. Its right edge is pulled with
# a unit stress, and its long edges with half of that. The elliptical hole has the area of a circle
# of radius 0.16. The design variables are its height `y` and its `aspect` ratio, width over height.
#
# This cell stands in for your solver. It meshes each case anew, so no two files share their nodes,
# and it writes what a parameter study usually leaves: one VTU file a case, and a sheet of them.

# %%
bounds = {"y": (0.42, 0.58), "aspect": (0.8, 3.0)}
generator = np.random.default_rng(seed)


def simulate_design(y, aspect):
    ellipse = (1.1, y, 0.16 * aspect**0.5, 0.16 / aspect**0.5)
    mesh = plate.create_mesh(ellipse, spacing, generator)
    return mesh, plate.solve_plate(mesh, transverse_load=0.5)[:, 2]


temporary_directory = tempfile.TemporaryDirectory()
directory = Path(temporary_directory.name)
samples = qmc.LatinHypercube(len(bounds), rng=generator).random(case_count)
sheet = pd.DataFrame(qmc.scale(samples, *np.transpose([*bounds.values()])), columns=[*bounds])
sheet["file"] = [f"case-{index}.vtu" for index in sheet.index]
for case in sheet.itertuples():
    plate.write_case(directory / case.file, *simulate_design(case.y, case.aspect))
sheet.to_csv(directory / "cases.csv", index=False)
sheet.head(3).round(3)

# %% [markdown]
# ## The model
#
# `fit_operator` sees that the meshes' boundaries move with the inputs. It
# {ref}`registers <moving-geometry>` them to one reference mesh, and learns both the motion of that
# mesh's nodes and the stress on them.

# %%
import mfop
from mfop.data.io.cases import read_cases

fields = read_cases(directory / "cases.csv", inputs=["y", "aspect"], values=["stress"]).fields
model = mfop.fit_operator(fields, steps=steps, seed=seed)
print(model)

# %% [markdown]
# ## The search
#
# A new design has no mesh yet, so `predict_mesh` returns the moved nodes along with their values.
# The largest stress has a kink wherever it jumps from one node to another, which stalls a gradient
# method. The usual remedy is a smooth maximum of the stresses $\sigma_i$ at the nodes $i$,
#
# $$J = \frac{1}{\beta} \log \sum_i e^{\beta \sigma_i},$$
#
# which tends to the maximum as the sharpness $\beta$ grows.

# %%
from scipy.optimize import minimize
from scipy.special import logsumexp


def compute_peak_stress(design, sharpness=30):
    _, stress = model.predict_mesh([design])
    return logsumexp(sharpness * stress) / sharpness


initial_design = [0.45, 1.0]
result = minimize(compute_peak_stress, initial_design, bounds=[*bounds.values()])
print(f"y = {result.x[0]:.3f}, aspect = {result.x[1]:.2f}, after {result.nfev} predictions")

# %% [markdown]
# ## The check
#
# An optimiser seeks out a model's errors as well as its optimum, so always simulate the result.

# %% tags=["hide-input", "result"]
temporary_directory.cleanup()
initial_mesh, initial_stress = simulate_design(*initial_design)
final_mesh, final_stress = simulate_design(*result.x)
(predicted_stress,) = model.predict([result.x], points=final_mesh.p.T)[..., 0]
glue(design_case_count=case_count, design_initial_stress=initial_stress.max())

# %% tags=["hide-input"]
glue(
    design_stress=final_stress.max(),
    design_predicted_stress=predicted_stress.max(),
    design_aspect=result.x[1],
    design_best_sample=min(values.max() for values in fields.values),
)
panels = {
    "Start, simulated": (initial_mesh, initial_stress),
    "Optimum, predicted": (final_mesh, predicted_stress),
    "Optimum, simulated": (final_mesh, final_stress),
}
figure, axes = create_panels(1, 3, height=1.7, sharey=True)
for axis, (title, (mesh, stress)) in zip(axes, panels.items(), strict=True):
    style = {"cmap": MAGNITUDE_COLOUR_MAP, "vmin": 0, "vmax": initial_stress.max()}
    image = axis.tripcolor(*mesh.p, mesh.t.T, stress, shading="gouraud", **style)
    axis.set(title=f"{title}: {stress.max():.2f}", aspect="equal", xlabel="x")
axes[0].set_ylabel("y")
figure.colorbar(image, ax=axes, label="Stress", shrink=0.8)
show(figure, "shape-design", "The von Mises stress and its peak, in units of the load.")

# %% [markdown]
# The model expected a peak of {glue:text}`design_predicted_stress:.2f`, and the solver gives
# {glue:text}`design_stress:.2f`. The best training case had {glue:text}`design_best_sample:.2f`.
# These meshes are coarse, so a peak changes by a few percent from one mesh to the next, and smaller
# differences mean nothing. Theory gives a second check. In an infinite plate the best ellipse has
# the ratio of the two loads, 2, and here the search found {glue:text}`design_aspect:.1f`.
#
# If the two peaks disagree, add the new run to the sheet, fit again, and repeat the search.
# {doc}`your_fields` scores a model of your own files against the usual methods first.
