"""`fit_operator` on input functions, beside a dilated CNN and neuraloperator's FNO at equal time.

    OMP_NUM_THREADS=1 python tests/benchmarks/grid_inputs.py PROBLEM [fit_operator | cnn | fno ...]

Needs the `peers` extra; `darcy_16` also needs MFOP_DATA. `fit_operator` was designed on validation
cases of `darcy_16` and `lognormal_darcy`, and never on `vorticity`. Each peer's settings are chosen
on validation cases. Every method then trains on all training cases, and is scored on test cases.
"""

import contextlib
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from torch import nn

import mfop
from mfop.study import load_benchmark, save_benchmark

SECONDS = 30
TUNING_SECONDS = 8


class Setting(NamedTuple):
    width: int
    rate: float
    transposes: bool = False  # augments with the transposed grid


CANDIDATES = {
    "cnn": [Setting(16, 1e-2), Setting(32, 5e-3), Setting(24, 1e-2, True), Setting(24, 3e-3)],
    "fno": [Setting(16, 1e-2), Setting(32, 5e-3), Setting(24, 1e-2, True), Setting(16, 3e-2)],
}


def draw_gaussian_fields(count, size, decay, generator):
    """Periodic fields of unit variance, whose amplitudes fall as the wavenumber to the `decay`."""
    wavenumbers = np.fft.fftfreq(size, 1 / size)
    spectrum = (wavenumbers[:, None] ** 2 + wavenumbers**2 + 4) ** (-decay / 2)
    spectrum[0, 0] = 0
    noise = np.fft.fft2(generator.normal(size=(count, size, size)))
    fields = np.fft.ifft2(noise * spectrum).real
    return fields / fields.std()


def solve_darcy(permeability):
    """-div(permeability grad p) = 1 on the unit square, with p = 0 on its boundary."""
    size = len(permeability)
    difference = sparse.eye(size + 1, size) - sparse.eye(size + 1, size, -1)
    padded = np.pad(permeability, 1, mode="edge")
    gradients = sparse.kron(difference, sparse.eye(size)), sparse.kron(sparse.eye(size), difference)
    faces = padded[1:, 1:-1] * padded[:-1, 1:-1], padded[1:-1, 1:] * padded[1:-1, :-1]
    matrix = sum(
        gradient.T @ sparse.diags(np.sqrt(face).ravel()) @ gradient
        for gradient, face in zip(gradients, faces, strict=True)
    )
    return spsolve(matrix.tocsc(), np.full(size**2, size**-2.0)).reshape(size, size)


def load_problem(name):
    """The training and the test cases."""
    generator = np.random.default_rng(0)
    periodic = {}
    if name == "darcy_16":
        data = np.load(Path(os.environ["MFOP_DATA"]) / "darcy_16" / "cases.npz")
        inputs = np.concatenate([data["train_inputs"], data["test_inputs"]])
        values = np.concatenate([data["train_values"], data["test_values"]])
    elif name == "lognormal_darcy":
        inputs = np.exp(draw_gaussian_fields(250, 32, 2.5, generator))
        values = np.stack(list(map(solve_darcy, inputs)))
    else:
        inputs = draw_gaussian_fields(350, 32, 3.0, generator).astype(np.float32)
        values = np.stack([mfop.flow.evolve(case, [2.0], tolerance=1e-3)[0] for case in inputs])
        periodic = {"y": 1.0, "x": 1.0}
    axis = np.arange(inputs.shape[1]) / inputs.shape[1]
    fields = mfop.Fields(
        inputs, values.astype(np.float32), axes={"y": axis, "x": axis}, periodic=periodic
    )
    return fields[:-50], fields[-50:]


class DilatedCnn(nn.Module):
    """Eight convolutions with residual connections, on the input and its coordinates."""

    def __init__(self, width, is_periodic):
        super().__init__()
        mode = "circular" if is_periodic else "zeros"
        self.lift = nn.Conv2d(3, width, 3, padding=1, padding_mode=mode)
        self.layers = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation, padding_mode=mode)
            for dilation in (1, 2, 4, 8, 4, 2, 1)
        )
        self.output = nn.Conv2d(width, 1, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, inputs):
        axis = torch.linspace(-1, 1, inputs.shape[-1])
        grid = torch.stack(torch.meshgrid(axis, axis, indexing="ij")).expand(
            len(inputs), -1, -1, -1
        )
        hidden = self.lift(torch.cat([inputs, grid], 1))
        for layer in self.layers:
            hidden = hidden + layer(nn.functional.gelu(hidden))
        return self.output(hidden)


def predict_peer(method, setting, training, test, seconds):
    """Train with AdamW on the relative L2 error, with a warm-up and a linear decay."""
    torch.manual_seed(0)
    if method == "fno":
        from neuralop.models import FNO

        network = FNO((12, 12), in_channels=1, out_channels=1, hidden_channels=setting.width)
    else:
        network = DilatedCnn(setting.width, bool(training.periodic))
    inputs = np.vstack([training.inputs, test.inputs]).reshape(-1, 1, *training.input_shape)
    inputs = torch.tensor(np.log(inputs) if inputs.min() > 0 else inputs).float()
    inputs = (inputs - inputs[: len(training)].mean()) / inputs[: len(training)].std()
    values = torch.tensor(training.values)[:, None]
    scale, shift = torch.std_mean(values)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=1e-2)
    batch_size = max(4, 4096 // values[0].numel())
    start_time = time.perf_counter()
    while (progress := (time.perf_counter() - start_time) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = setting.rate * min(0.02 + 20 * progress, 1 - progress)
        batch = torch.randint(len(training), (batch_size,))
        images, expected = inputs[batch], values[batch]
        if setting.transposes and batch[0] % 2:
            images, expected = images.mT, expected.mT
        errors = network(images) * scale + shift - expected
        optimiser.zero_grad()
        (errors.flatten(1).norm(dim=1) / expected.flatten(1).norm(dim=1)).mean().backward()
        optimiser.step()
    with torch.no_grad():
        return (network(inputs[len(training) :]) * scale + shift)[:, 0].numpy()


def compute_error(predicted, test):
    return 100 * mfop.data.scores.field_errors(predicted, test)["relative_l2"]


def tune_peer(method, training):
    """The candidate with the least error on the last 15% of the training cases."""
    split = round(0.85 * len(training))
    cases = training[:split], training[split:]
    errors = {}
    for setting in CANDIDATES[method]:
        predicted = predict_peer(method, setting, *cases, TUNING_SECONDS)
        errors[setting] = np.nan_to_num(compute_error(predicted, cases[1]), nan=np.inf)
    print(method, errors, flush=True)
    return min(errors, key=errors.get)


def score_method(method, training, test):
    if method in CANDIDATES:
        setting = tune_peer(method, training)
        predicted = predict_peer(method, setting, training, test, SECONDS)
        return {"error": compute_error(predicted, test), "setting": setting._asdict()}
    start_time = time.process_time()
    model = mfop.fit_operator(training, seconds=SECONDS)
    seconds = time.process_time() - start_time
    predicted, std = model.predict(test.inputs, axes=test.axes, return_std=True)
    return {
        "error": compute_error(predicted, test),
        "coverage": 100 * float(np.mean(np.abs(predicted - test.values) <= 1.96 * std)),
        "symmetry_count": len(model.symmetries),
        "core_seconds": seconds,
    }


if __name__ == "__main__":
    problem, *methods = sys.argv[1:]
    training, test = load_problem(problem)
    scores = {}
    with contextlib.suppress(FileNotFoundError):
        scores = load_benchmark(f"grid_inputs_{problem}")
    scores |= {"cases": len(training), "seconds": SECONDS}
    for method in methods or ["fit_operator", *CANDIDATES]:
        scores[method] = score_method(method, training, test)
        print(problem, method, scores[method], flush=True)
        save_benchmark(f"grid_inputs_{problem}", scores)
