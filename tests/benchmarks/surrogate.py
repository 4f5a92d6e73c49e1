"""fit_operator's defaults against their targets and every alternative, on all cores.

    python tests/benchmarks/surrogate.py [fits] [speeds] [fno] [problems]

The parts that are run replace their saved figures. `fits` are seed 0 of `flow/beyond`, and come
from the cache if this source has made them.
"""

import math
import sys
import time
from contextlib import suppress
from itertools import product

import numpy as np
import torch

import mfop
from mfop import study
from mfop.data.frame import Frame
from mfop.data.resampling import resample_values
from mfop.data.scores import field_errors
from mfop.data.stencils import compute_axis_stencil
from mfop.flow.solver import compute_initial_state
from mfop.models.baselines import Baseline, compute_case_weights, compute_level_weights
from mfop.models.surrogate import Surrogate
from mfop.nets.operators import PAPER_ARCHITECTURES, Architecture
from mfop.papers.flow.costs import measure_seconds
from mfop.papers.flow.experiments import build_tables
from mfop.papers.flow.problems import PROBLEMS
from mfop.papers.flow.trials import Flow
from mfop.plots.tables import compute_mean_score

FLOW = Flow()
ROWS = {
    f"{name}/{row.key}": row for name, rows in build_tables("reference").items() for row in rows
}


def get_recorded_mse(name):
    return compute_mean_score(study.recorded(ROWS[name].experiment), "mse")


def run_fit(key):
    return study.run(ROWS[f"beyond/{key}/fit"].experiment)


def measure_fits():
    figures = {}
    labels = {"flow": "Flow", "scarce": "Flow, 20 fine cases", "harder": "Harder flow"}
    for key, name in labels.items():
        best = study.run(ROWS[f"beyond/{key}/two-level"].experiment).scores["mse"]
        if key == "harder":
            best = min(best, get_recorded_mse("harder/fine-tuning"))
        figures[name] = run_fit(key).scores | {"alternative_mse": best}
    return figures


def measure_speeds():
    """The wall time of one whole field by each method, and its test error."""
    import jax
    import solver

    high, low, test = (
        FLOW.get_training_set().load(),
        FLOW.get_training_set(64).load(),
        FLOW.get_held_out_set("test").load(),
    )
    model, single_input = run_fit("flow").model, test.inputs[:1]
    indices, weights = compute_axis_stencil(low.axes["x"], high.axes["x"], 1.0)
    cubic = torch.zeros(128, 64).scatter_(1, torch.tensor(indices), torch.tensor(weights).float())
    scaler = Frame.of([low, high]).inputs

    def upsample(coarse):
        return (cubic @ torch.as_tensor(coarse) @ cubic.T).numpy()

    def sum_cases(weights, values):
        return np.tensordot(weights.astype("f4"), values, 1)

    def interpolate_two_levels(inputs):
        weights = compute_level_weights(
            "interpolation", *map(scaler, (inputs, high.inputs, low.inputs))
        )
        return sum_cases(weights[0], high.values) + upsample(sum_cases(weights[1], low.values))

    def solve_coarse(inputs):
        return upsample(mfop.flow.simulate(inputs, 64).values)

    residuals = high.values - solve_coarse(high.inputs)

    def solve_with_correction(inputs):
        weights = compute_case_weights("interpolation", scaler(high.inputs), scaler(inputs))
        return solve_coarse(inputs) + sum_cases(weights, residuals)

    def interpolate(inputs):
        return sum_cases(
            compute_case_weights("interpolation", scaler(high.inputs), scaler(inputs)), high.values
        )

    calls = {
        "fit_operator": lambda inputs: model.predict(inputs, axes=high.axes),
        "Interpolation": interpolate,
        "Two-level interpolation": interpolate_two_levels,
        "Coarse solver": solve_coarse,
        "Coarse solver, corrected": solve_with_correction,
    }
    methods = {
        name: {
            "seconds": measure_seconds(lambda call=call: call(single_input), 10),
            "mse": field_errors(call(test.inputs), test)["mse"],
        }
        for name, call in calls.items()
    }
    methods["Nearest case"] = {
        "seconds": measure_seconds(lambda: np.array(high.values[7]), 10),
        "mse": get_recorded_mse("baselines/nearest"),
    }
    for name, row in (
        ("DeepONet", "merge/dot"),
        ("Product merge", "merge/product"),
        ("Product merge, fine-tuned", "transfer/fine-tuning"),
    ):
        experiment = getattr(ROWS[row].experiment, "low", ROWS[row].experiment)
        network = Surrogate.untrained(experiment.architecture, Frame.of([high]), 0)
        seconds = measure_seconds(
            lambda network=network: network.predict(single_input, axes=high.axes)
        )
        methods[name] = {"seconds": seconds, "mse": get_recorded_mse(row)}

    setting = study.load_benchmark("solver")["128"]["exponax_order_and_substeps"]
    solve = jax.jit(solver.peer(128, *setting))
    initial_states = jax.numpy.asarray(compute_initial_state(test.inputs[:10], 128)[0].numpy())
    batch_seconds = measure_seconds(lambda: solver.in_threads(solve, initial_states), 3)
    figures = {
        "methods": methods,
        "exponax_seconds": measure_seconds(lambda: np.asarray(solve(initial_states[0])), 5),
        "exponax_batch_seconds": batch_seconds / 10,
        "batch_seconds": measure_seconds(lambda: calls["fit_operator"](test.inputs[:10]), 5) / 10,
    }
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    figures["core_seconds"] = measure_seconds(lambda: calls["fit_operator"](single_input), 10)
    torch.set_num_threads(threads)
    return figures


def measure_fno():
    """neuraloperator's FNO, from the starting vorticity, the inputs and the time to a snapshot.

    It trains on both fidelities for as long as fit_operator did, at the size and rate that do best
    on the validation cases in short trials. Its error is on every tenth time of each case.
    """
    import neuralop

    data = [FLOW.get_training_set(64).load(), FLOW.get_training_set().load()]

    def build_features(fields, cases, times):
        start = torch.tensor(fields.values[cases, 0])[:, None].div(7).asinh()
        flag = np.full(len(cases), start.shape[-1] / 128)
        scalars = np.column_stack([(fields.inputs[cases] - 2) * 1.7, times / 100 - 1, flag])
        planes = torch.tensor(scalars).float()[..., None, None].expand(-1, -1, *start.shape[2:])
        return torch.cat([start, planes], 1)

    def train_network(width, rate, seconds):
        torch.manual_seed(0)
        network = neuralop.models.FNO(
            n_modes=(16, 16), in_channels=5, out_channels=1, hidden_channels=width
        )
        optimiser, generator = (
            torch.optim.Adam(network.parameters(), rate),
            np.random.default_rng(0),
        )
        started = time.perf_counter()
        while (progress := (time.perf_counter() - started) / seconds) < 1:
            optimiser.param_groups[0]["lr"] = rate * min(progress * 30 + 0.05, 1 - progress)
            fields, size = (data[1], 2) if generator.random() < 0.25 else (data[0], 8)
            cases, times = generator.integers([len(fields), 201], size=(size, 2)).T
            expected = torch.tensor(fields.values[cases, times]) / 7
            optimiser.zero_grad()
            (
                network(build_features(fields, cases, times))[:, 0] - expected
            ).square().mean().backward()
            optimiser.step()
        return network

    @torch.no_grad()
    def predict_snapshots(network, fields, case, times):
        parts = np.array_split(times, math.ceil(len(times) / 4))
        return (
            7
            * torch.cat([network(build_features(fields, np.full(len(t), case), t)) for t in parts])[
                :, 0
            ]
        )

    def compute_mse(network, fields, stride):
        snapshots = [(case, np.arange(case % stride, 201, stride)) for case in range(len(fields))]
        squares = [
            (predict_snapshots(network, fields, case, times).numpy() - fields.values[case, times])
            ** 2
            for case, times in snapshots
        ]
        return float(np.concatenate(squares).mean())

    validation, test = (FLOW.get_held_out_set(split).load() for split in ("validation", "test"))
    trials = {
        setting: compute_mse(train_network(*setting, 8), validation, 67)
        for setting in product((16, 32), (3e-3, 1e-2))
    }
    best, seconds = min(trials, key=trials.get), run_fit("flow").scores["fit_seconds"]
    network = train_network(*best, seconds)
    return {
        "mse": compute_mse(network, test, 10),
        "seconds": measure_seconds(lambda: predict_snapshots(network, test, 0, np.arange(201)), 2),
        "fit_seconds": seconds,
        "width_and_rate": best,
        "version": neuralop.__version__,
    }


def measure_deepxde(low, high, test, seconds):
    """DeepXDE's error after `seconds`. A tenth of `high` selects its settings."""
    import deepxde_peer

    frame = Frame.of([low, high])
    times, sites = frame.normalize_coordinates(high.layout)
    points = np.hstack([times.repeat(len(sites), 0), np.tile(sites, (len(times), 1))]).astype("f4")
    coarse = resample_values(low, frame, times, sites)

    def build_branch_inputs(fields, flag):
        rows = np.pad(frame.inputs(fields.inputs), [(0, 0), (0, 1)], constant_values=flag)
        return rows.astype("f4")

    def compute_mse(fine, evaluation, uses_low, layers, rate, steps):
        rows = build_branch_inputs(fine, 0)
        values = fine.values.reshape(len(fine), -1)
        if uses_low:
            rows = np.vstack([rows, build_branch_inputs(low, 1)])
            values = np.vstack([values, coarse.reshape(len(low), -1)])
        labels = frame.values(values)
        model, elapsed_seconds = deepxde_peer.train_deeponet(
            rows, points, labels.astype("f4"), layers, rate, steps
        )
        predicted = frame.values.inverse_transform(
            model.predict((build_branch_inputs(evaluation, 0), points))
        )
        errors = field_errors(predicted.reshape(evaluation.values.shape), evaluation)
        return errors["mse"], elapsed_seconds

    networks = (PAPER_ARCHITECTURES["dot"], Architecture("dot", (128,) * 3, (128,) * 4))
    held_out_count = len(high) // 10
    trials = {
        setting: compute_mse(high[held_out_count:], high[:held_out_count], *setting, 300)
        for setting in product((False, True), networks, deepxde_peer.LEARNING_RATES)
    }
    best = min(trials, key=trials.get)
    steps = round(300 * seconds / trials[best][1])
    mse, elapsed_seconds = compute_mse(high, test, *best, steps)
    return {"deepxde_mse": mse, "deepxde_seconds": elapsed_seconds, "deepxde_uses_low": best[0]}


def measure_problems():
    figures = {}
    for name, problem in PROBLEMS.items():
        low, high, test = problem.simulate_splits()
        started = time.perf_counter()
        model = mfop.fit_operator(high, low=low)
        seconds = time.perf_counter() - started
        model_mse, baseline_mse = (
            field_errors(predictor.predict(test.inputs, axes=test.axes), test)["mse"]
            for predictor in (model, Baseline(high, low))
        )
        figures[name] = {"mse": model_mse, "seconds": seconds, "interpolation_mse": baseline_mse}
        figures[name] |= measure_deepxde(low, high, test, seconds)
    return figures


def print_report(figures):
    speed, lines = figures["speeds"], []
    for (label, line), target in zip(figures["fits"].items(), (0.2, 0.4, None), strict=True):
        best, name = line["alternative_mse"], f"{label}: MSE after {line['fit_seconds']:.0f} s"
        lines.append((name, best, target or best / 2, line["mse"]))
    for name, peer_seconds, seconds in (
        ("One field, s", speed["exponax_seconds"], speed["methods"]["fit_operator"]["seconds"]),
        ("A field in a batch, s", speed["exponax_batch_seconds"], speed["batch_seconds"]),
    ):
        lines.append((name, peer_seconds, peer_seconds / 4, seconds))
    for name, line in figures["problems"].items():
        best = min(line["interpolation_mse"], line["deepxde_mse"])
        lines.append((f"{name}: MSE after {line['seconds']:.0f} s", best, best / 2, line["mse"]))
    print(f"{'':40}{'Alternative':>12}{'Target':>12}{'Measured':>12}")
    for line in lines:
        print("{:40}{:12.3g}{:12.3g}{:12.3g}".format(*line))


if __name__ == "__main__":
    parts = {
        "fits": measure_fits,
        "speeds": measure_speeds,
        "fno": measure_fno,
        "problems": measure_problems,
    }
    figures = {}
    with suppress(FileNotFoundError):
        figures = study.load_benchmark("surrogate")
    for name in sys.argv[1:] or parts:
        figures[name] = parts[name]()
        print(name, figures[name], flush=True)
        study.save_benchmark("surrogate", figures)
    if set(parts) <= set(figures):
        print_report(figures)
