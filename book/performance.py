# %% [markdown]
# # Performance
#
# The benchmarks in `tests/benchmarks/` save the figures that the book shows, and time any other
# library in the same run. They need the `peers` extra and an idle machine. These are from two cores of an
# {glue:text}`processor` with AVX-512, with torch {glue:text}`torch` and mfop 0.1.0,
# except those for kriging in `fit_operator`, which are of this version on a slower, busy machine.
#
# ## The flow solver
#
# `python tests/benchmarks/solver.py` gives the wall time of one case of 201 snapshots, in a batch.
# Both solvers are within $10^{-3}$ relative L2 of their own converged runs, in every case.

# %% tags=["remove-input"]
from mfop.plots.page import glue
from mfop.plots.tables import format_table
from mfop.study import load_benchmark

solver = load_benchmark("solver")
deeponet = load_benchmark("deeponet")
glue(processor=solver["environment"]["processor"], torch=solver["environment"]["torch"])
glue(exponax=solver["exponax"], deepxde=deeponet["deepxde"]["version"])
headings = {
    "cases": "Cases",
    "ours_seconds": "mfop, s",
    "exponax_seconds": "exponax, s",
    "speedup": "Speed-up",
    "one_case_speedup": "For one case",
    "ours_error": "mfop's error",
    "exponax_error": "exponax's error",
}
table_rows = []
for resolution in ("128", "256"):
    cells = {heading: solver[resolution][name] for name, heading in headings.items()}
    table_rows.append({"Grid": f"{resolution}²", **cells})
format_table(table_rows, ".2g")

# %% [markdown]
# exponax {glue:text}`exponax` gets its cheapest passing order and step, shorter steps at the start
# if they help, and the faster of two ways to use both cores. Its compilation is not counted. It
# cannot carry a mean flow, so it solves the same initial vorticity without one. The 256² cases are
# those of the harder flow.
#
# Our solver needs two complex transforms for each evaluation of the advection term, and does its
# arithmetic only on the modes that survive dealiasing. It takes short steps only while the initial
# vortex sheets are sharp.
#
# ## Training a DeepONet
#
# `python tests/benchmarks/deeponet.py` trains the same dot-product network on 100 cases at 128²,
# with one core for each library and one seed.

# %% tags=["remove-input"]
runs_by_library = {"DeepXDE": [deeponet["deepxde"]], "mfop": deeponet["ours"]}
format_table(
    [
        {"Library": name, "Seconds": run["seconds"], "Steps": run["steps"], "Test MSE": run["mse"]}
        for name, runs in runs_by_library.items()
        for run in runs
    ]
)

# %% [markdown]
# DeepXDE {glue:text}`deepxde` gets normalised data, the same batches, a cosine decay, and the best of
# three learning rates on the validation cases. It uses Adam and we use SOAP;
# {doc}`../notebooks/merge_networks` compares the two. Our times cover the whole `fit_operator`
# call.
#
# On a processor with AVX-512, large dense layers go through oneDNN, and through bfloat16 where the
# processor has instructions for it. Other processors use PyTorch's usual float32 kernels, and will
# be slower.
#
# ## Small, usual and large inputs
#
# `python tests/benchmarks/scaling.py` gives the wall time of each call, and how far it raises the
# memory of the process, its result included. Pages of a memory-mapped file count as they are read,
# though the system can drop them again. `fit_physics: predict` evaluates its network
# in float32, which float32 inputs select; in float64 it takes about twice as long.

# %% tags=["remove-input"]
texts_by_call = {}
for case in load_benchmark("scaling")["cases"]:
    text = f"{case['size']:,}: {case['seconds']:.2g} s, {case['megabytes']:.0f} MB"
    texts_by_call.setdefault((case["name"], case["unit"]), []).append(text)
table_rows = []
for (name, unit), texts in texts_by_call.items():
    cells = dict(zip(("Small", "Usual", "Large"), texts, strict=False))
    table_rows.append({"Call": name, "Size in": unit, **cells})
format_table(table_rows)

# %% [markdown]
# ## Kriging in `fit_operator`
#
# `python tests/benchmarks/operator_parts.py timings` fits kriging alone to a synthetic field with
# four inputs, at the default budget, and predicts ten cases. The figures are processor seconds on
# one thread. The network adds a fixed time for each step, whatever the size of the data;
# {doc}`../notebooks/beyond` has the times of whole fits.

# %% tags=["remove-input"]
call_headings = {
    "fit": "Fit",
    "predict": "Predict",
    "predict_std": "With error bars",
    "save": "Save",
    "load": "Load",
}
table_rows = []
for timing in load_benchmark("operator_parts")["timings"]:
    cells = {heading: timing[name] for name, heading in call_headings.items()}
    table_rows.append({"Cases × values": f"{timing['cases']:,} × {timing['values']:,}", **cells})
format_table(table_rows, ".2g")

# %% [markdown]
# ## The commands
#
# `python tests/benchmarks/commands.py` starts with an empty cache.

# %% tags=["remove-input"]
format_table(
    [
        {"Command": name, "Seconds": round(seconds)}
        for name, seconds in load_benchmark("commands")["seconds"].items()
    ]
)

# %% [markdown]
# ## On a GPU
#
# The data stays on the device, and each training step is replayed as one CUDA graph. `mfop record
# --jobs N` trains N runs together, each on its own stream. We counted steps over 15-second windows
# of sweeps on one NVIDIA H100 with 16 CPU cores and torch 2.11; see also {ref}`what-has-run`.
#
# | Work | Steps a second |
# |---|---|
# | The paper's recipe for the product merge at 16² points per case, one run | 805 |
# | The tuned recipe, 16 runs together | 4,000 to 5,000 in all, in most windows |
#
# At the first rate the paper's 800 epochs take about 100 s, against its 21 minutes on an A6000.
# That is an extrapolation from 75 s, and not a finished run.
#
# ## Elsewhere in the book
#
# | Benchmark | Reported in |
# |---|---|
# | `surrogate.py`, `operator_suite.py`, `operator_parts.py` | {doc}`../notebooks/beyond` |
# | `physics.py` | {doc}`../notebooks/advection`, {doc}`../notebooks/euler` and {doc}`../notebooks/eikonal` |
# | `table.py`, `table_transforms.py` | {doc}`tables` |
