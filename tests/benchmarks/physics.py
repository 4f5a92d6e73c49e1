"""`fit_physics` against its targets, and beside DeepXDE: python tests/benchmarks/physics.py

By default it takes eleven minutes on two idle cores: DeepXDE has one core for its ten minutes, and
our runs share the other, so each gets two fifths of its target's time on half of its cores.
`--full` gives every run its whole time and all cores, in turn, and takes 36 minutes. `--scale`
shrinks every time, to try the script; such a run saves nothing.
"""

import argparse
import math
import os
import time
from types import SimpleNamespace

import numpy as np
import torch
from joblib import Parallel, delayed, parallel_config

import mfop
from mfop.equations import Advection, Eikonal, Euler, interpolate
from mfop.papers.equations.comparisons import build_problem_recipe
from mfop.papers.equations.scores import score_model, solve_box_scheme
from mfop.study import save_benchmark


def measure_fit(equation, seconds, **options):
    start_time = time.perf_counter()
    model = mfop.fit_physics(equation, seconds=seconds, seed=0, **options)
    elapsed = time.perf_counter() - start_time
    cost = {"seconds": elapsed, "steps": model.histories[0].steps, "cores": torch.get_num_threads()}
    return cost | score_model(model, equation)


class SpeedSpace:
    """Our advection speeds, as a DeepXDE function space. Its branch gets them centred."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def random(self, size):
        return Advection().sample(size, self.rng)

    def eval_batch(self, speeds, x):
        return (interpolate(torch.tensor(speeds), torch.tensor(x.T).double()) - 2).float().numpy()


def measure_deepxde(
    seconds,
    width=64,
    depth=6,
    learning_rate=2e-3,
    condition_weight=10,
    function_count=16,
    point_count=128,
):
    """DeepXDE's fastest mode, zero coordinate shift, tuned as our own method is.

    Inputs are scaled, functions and points are resampled, the learning rate decays, and the
    conditions are batched in the residual, as DeepXDE would otherwise loop over the functions.
    The settings are the best of a few short trials on inputs other than the test set.
    """
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde

    dde.config.set_random_seed(0)
    start_time = time.perf_counter()

    def compute_residuals(shift, s, speed):
        derivatives = dde.zcs.LazyGrad(shift, s)
        x, t = torch.as_tensor(data.train_x[1]).T
        is_boundary = (x == 0) | (t == 0)
        boundary_values = torch.sin(torch.pi * (x + t / 2))[is_boundary]
        return [
            derivatives.compute((0, 1)) + (speed + 2) * derivatives.compute((1, 0)),
            s[:, is_boundary] - boundary_values,
        ]

    class Resampler(dde.callbacks.Callback):
        def on_epoch_end(self):
            if self.model.train_state.step % 20 == 0:
                problem.resample_train_points()
                data.train_x = None
            self.model.stop_training = time.perf_counter() - start_time > seconds

    domain = dde.geometry.GeometryXTime(dde.geometry.Interval(0, 1), dde.geometry.TimeDomain(0, 1))
    counts = {
        "num_domain": point_count,
        "num_boundary": point_count // 2,
        "num_initial": point_count // 4,
    }
    problem = dde.data.TimePDE(domain, compute_residuals, [], train_distribution="pseudo", **counts)
    sensors = np.linspace(0, 1, 100)[:, None]
    data = dde.zcs.PDEOperatorCartesianProd(
        problem,
        SpeedSpace(),
        sensors,
        20 * function_count,
        function_variables=[0],
        batch_size=function_count,
    )
    hidden = [width] * depth
    network = dde.nn.DeepONetCartesianProd([100, *hidden], [2, *hidden], "tanh", "Glorot normal")
    network.apply_feature_transform(lambda points: 4 * points - 2)
    model = dde.zcs.Model(data, network)
    decay = ("lambda", lambda _: max(1 - (time.perf_counter() - start_time) / seconds, 0))
    model.compile(
        "adam", lr=learning_rate, decay=decay, loss_weights=[1, condition_weight], verbose=0
    )
    model.train(iterations=10**8, display_every=10**8, callbacks=[Resampler()], verbose=0)
    elapsed = time.perf_counter() - start_time

    def predict(inputs, points):
        return model.predict(((inputs - 2).astype("float32"), points.astype("float32")))

    scores = score_model(SimpleNamespace(predict=predict), Advection())
    return {
        "seconds": elapsed,
        "steps": model.train_state.step,
        "version": dde.__version__,
        **scores,
    }


def find_shortest_run(target_error):
    """The shortest of a doubling series of complete runs that reaches `target_error`."""
    for seconds in (1, 2, 4, 8, 16):
        result = measure_fit(Advection(), seconds)
        if result["relative_l2"] <= target_error:
            break
    return result


def build_target_rows(results):
    """One row for each target that `results` has the measurements for."""
    rows = []

    def format_cores(run):
        return "one core" if run["cores"] == 1 else f"{run['cores']} cores"

    def add_row(problem, measure, published, target, measured, is_met):
        cells = problem, measure, published, target, measured, "met" if is_met else "missed"
        names = "Problem", "Measure", "Best published", "Target", "Measured", "Result"
        rows.append(dict(zip(names, cells, strict=True)))

    for name, published, target, minutes in [
        ("advection", "0.95%, after 300,000 GPU steps", 3e-3, 10),
        ("eikonal", "0.281%, after 11 GPU-minutes", 3e-4, 5),
    ]:
        if run := results.get(name):
            error, goal = run["relative_l2"], f"{100 * target:g}% in {minutes} minutes"
            measured = f"{100 * error:.3g}% in {run['seconds']:.0f} s on {format_cores(run)}"
            add_row(name, "Mean relative L2", published, goal, measured, error <= target)
    if run := results.get("euler"):
        error, quantity = run["worst_steep_mae"], "Density MAE within 0.05 of the jump, worst a"
        measured = f"{error:.3g} in {run['seconds']:.0f} s on {format_cores(run)}"
        add_row("euler", quantity, "none comparable", "0.04 in 5 minutes", measured, error <= 0.04)
        if multistep := results.get("euler_multistep"):
            ratio, quantity = error / multistep["worst_steep_mae"], "That, over MulSPIDeepONet's"
            measured = (
                f"{ratio:.2g} of {multistep['worst_steep_mae']:.3g} ({multistep['seconds']:.0f} s)"
            )
            add_row("euler", quantity, "–", "a third", measured, ratio <= 1 / 3)
    if run := results.get("catch_up"):
        peer = results["deepxde"]
        speedup = math.nan
        if run["relative_l2"] <= peer["relative_l2"]:
            speedup = peer["seconds"] / run["seconds"]
        measured = (
            f"{speedup:.0f}× sooner: {run['relative_l2']:.2%} in {run['seconds']:.1f} s, against "
            f"{peer['relative_l2']:.2%} in {peer['seconds']:.0f} s"
        )
        add_row("advection", "Time to DeepXDE's error", "–", "10× sooner", measured, speedup >= 10)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every time")
    parser.add_argument("--full", action="store_true", help="whole times, on all cores")
    options = parser.parse_args()
    minute = 60 * options.scale * (1 if options.full else 0.4)
    multistep = build_problem_recipe("euler", "multistep", "reference")
    jobs = {
        "deepxde": delayed(measure_deepxde)(600 * options.scale),
        "advection": delayed(measure_fit)(Advection(), 10 * minute),
        "eikonal": delayed(measure_fit)(Eikonal(), 5 * minute),
        "euler": delayed(measure_fit)(Euler(), 5 * minute),
        "euler_multistep": delayed(measure_fit)(Euler(), 5 * minute, method=multistep),
    }
    with parallel_config("loky", inner_max_num_threads=1):
        outputs = Parallel(1 if options.full else 2, batch_size=1)(jobs.values())
    results = dict(zip(jobs, outputs, strict=True))
    if not options.full:
        torch.set_num_threads(1)
    results["catch_up"] = find_shortest_run(results["deepxde"]["relative_l2"])
    results["finite_difference"] = score_model(
        SimpleNamespace(predict=solve_box_scheme), Advection()
    )
    if options.scale == 1:
        save_benchmark("physics", {**results, "targets": build_target_rows(results)})
    rows = build_target_rows(results)
    for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print("|", " | ".join(cells), "|")
    scheme_error = results["finite_difference"]["relative_l2"]
    print(f"A 100×100 finite-difference solution of advection has an error of {scheme_error:.2%}.")


if __name__ == "__main__":
    main()
