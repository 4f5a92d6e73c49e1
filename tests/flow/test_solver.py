import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mfop.flow import Dataset, datasets, evolve, simulate
from mfop.flow.spectral import Vorticity
from mfop.flow.stepping import take_runge_kutta_step


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def create_grid(ny, nx, length=1.0):
    return np.meshgrid(*(np.arange(n) * length / n for n in (ny, nx)), indexing="ij")


def draw_smooth_noise(seed, shape=(24, 24), size=20.0):
    spectrum = np.fft.fft2(np.random.default_rng(seed).normal(size=shape))
    ky, kx = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in shape), indexing="ij")
    field = np.fft.ifft2(spectrum * np.exp(-(kx**2 + ky**2) / 12)).real
    return size * (field - field.mean()) / field.std()


def solve_velocity_form(var1, var2, n, step, end, viscosity=1e-3):
    """The paper's scheme: explicit advection, a pressure projection and implicit diffusion."""
    y, x = create_grid(n, n)
    ky, kx = np.meshgrid(*[2 * np.pi * np.fft.fftfreq(n, 1 / n)] * 2, indexing="ij")
    k2 = kx**2 + ky**2
    keep = (abs(kx) < 2 / 3 * np.pi * n) & (abs(ky) < 2 / 3 * np.pi * n)
    hat = np.fft.fft2([-np.sin(var1 * np.pi * y), np.sin(var2 * np.pi * x)])
    for _ in range(round(end / step)):
        (u, v), along_x, along_y = np.fft.ifft2(
            [keep * hat * f for f in (1, 1j * kx, 1j * ky)]
        ).real
        change = keep * -np.fft.fft2(u * along_x + v * along_y)
        pressure = (kx * change[0] + ky * change[1]) / np.where(k2 > 0, k2, 1)
        change -= [kx * pressure, ky * pressure]
        hat = (hat + step * change) / (1 + step * viscosity * k2)
    return np.fft.ifft2(1j * kx * hat[1] - 1j * ky * hat[0]).real


@pytest.mark.parametrize(("shape", "length"), [((32, 32), 1.0), ((15, 24), 2 * np.pi)])
def test_taylor_green_vortex_decays_and_drifts_exactly(shape, length):
    y, x = create_grid(*shape, length)
    k, times, (u, v) = 2 * np.pi / length, np.array([0, 0.3, 1.0]), (0.7, -0.2)
    t = times[:, None, None]
    exact = 2 * k * np.sin(k * (x - u * t)) * np.sin(k * (y - v * t)) * np.exp(-2 * 0.01 * k**2 * t)
    assert (
        compute_relative_error(evolve(exact[0], times, 0.01, length, mean_flow=(u, v)), exact)
        < 1e-9
    )


def test_steps_converge_at_fourth_order():
    equation = Vorticity(
        torch.tensor(draw_smooth_noise(0))[None], torch.tensor([[0.3, 0.1]]), 1e-3, 1.0
    )

    def solve(steps):
        state, slope = equation.initial, equation.compute_advection(equation.initial)
        size = torch.full((1, 1, 1), 0.1 / steps, dtype=torch.float64)
        for _ in range(steps):
            state, slope, _ = take_runge_kutta_step(equation, state, slope, size)
        return state.numpy()

    errors = [compute_relative_error(solve(steps), solve(400)) for steps in (16, 32, 64)]
    assert -np.diff(np.log2(errors)) == pytest.approx([4, 4], abs=0.15)


def test_agrees_with_the_papers_velocity_form_and_its_mean_flow():
    # That scheme is first order, so two step sizes are extrapolated to zero.
    coarse, fine = (solve_velocity_form(1.3, 2.6, 32, step, 0.15) for step in (2e-4, 1e-4))
    actual = simulate([[1.3, 2.6]], 32).values[0]
    assert compute_relative_error(actual[30], 2 * fine - coarse) < 2e-4
    without_mean_flow = evolve(actual[0], [0.15])[0]
    assert compute_relative_error(without_mean_flow, fine) > 0.2


def test_default_tolerance_is_within_a_thousandth_of_a_converged_run():
    default, converged = (
        simulate([[1.5, 2.5]], **more).values for more in ({}, {"tolerance": 3e-6})
    )
    assert default.shape == (1, 201, 128, 128)
    assert compute_relative_error(default, converged) < 1e-3


@settings(max_examples=5)
@given(st.integers(0, 1000), st.integers(0, 23), st.integers(0, 23))
def test_inviscid_flow_keeps_its_enstrophy_and_commutes_with_shifts(seed, down, right):
    start = draw_smooth_noise(seed)
    end = evolve(start, [0.2], viscosity=0)[0]
    assert (end**2).sum() == pytest.approx((start**2).sum(), rel=1e-4)
    assert compute_relative_error(end, start) > 0.1
    shifted = evolve(np.roll(start, (down, right), (0, 1)), [0.2], viscosity=0)[0]
    assert compute_relative_error(shifted, np.roll(end, (down, right), (0, 1))) < 1e-8


def test_a_case_does_not_depend_on_its_batch_or_on_the_snapshots():
    cases = np.array([[6.5, 5.5], [1.2, 2.9]])[::-1]
    together = simulate(cases, 32, snapshots=21, tolerance=1e-5).values
    assert (
        compute_relative_error(
            simulate(cases[0], 32, snapshots=21, tolerance=1e-5).values[0], together[0]
        )
        < 1e-5
    )
    assert (
        compute_relative_error(
            simulate(cases[0], 32, snapshots=2, tolerance=1e-5).values[0, 1], together[0, -1]
        )
        < 1e-3
    )


def test_still_fluid_stays_still():
    assert not evolve(np.zeros((8, 8), np.float16), [0, 1, 1, 5]).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate([[1, 2, 3]]), r"shape \(rows, 2\)"),
        (lambda: simulate([[1, np.nan]]), "missing or infinite"),
        (lambda: simulate([[1, 2]], 2.5), "whole number"),
        (lambda: evolve(np.ones(8), [1]), r"\(ny, nx\)"),
        (lambda: evolve(np.ones((8, 8)), [1, 0.5]), "never decreases"),
        (lambda: evolve(np.ones((8, 8)), [1], viscosity=-1), "viscosity"),
        (lambda: evolve(draw_smooth_noise(0) * 1e12, [1]), "check the units"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_data_is_simulated_once_and_memory_mapped(monkeypatch):
    dataset = Dataset(8, 3, snapshots=4)
    first = dataset.load()
    datasets._open_fields.cache_clear()
    monkeypatch.setattr(datasets, "simulate", None)
    again = dataset.load()
    assert isinstance(again.values.base, np.memmap)
    np.testing.assert_array_equal(again.values, first.values)


def test_fidelities_and_splits_share_no_parameters():
    sets = [Dataset(n, 50, split) for n in (64, 128) for split in ("train", "validation", "test")]
    drawn = np.concatenate([dataset.parameters() for dataset in sets])
    assert len(np.unique(drawn)) == drawn.size
    assert 1 <= drawn.min() < drawn.max() <= 3


def test_a_simulation_too_large_for_the_machine_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"13,488\.88 GB of memory"):
        simulate(np.ones((1000, 2)), 4096)
    with pytest.raises(ValueError, match="GB of disk"):
        Dataset(4096, 100_000).load()
