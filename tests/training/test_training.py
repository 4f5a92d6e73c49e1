import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mfop.nets.layers import MLP
from mfop.training.callbacks import Callbacks
from mfop.training.loop import Budget, train
from mfop.training.optimisers import Adam, Lbfgs, Schedule, Soap
from mfop.training.samplers import draw_random_integers


def create_least_squares_problem():
    """An ill-conditioned problem with a known solution."""
    generator = torch.Generator().manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(12, 12, generator=generator)).Q
    rows = torch.randn(200, 12, generator=generator) * torch.logspace(0, -2, 12) @ mixing
    solution, weight = (
        torch.randn(12, 5, generator=generator),
        torch.zeros(12, 5, requires_grad=True),
    )
    return weight, solution, lambda step: (rows @ (weight - solution)).square().mean()


def test_soap_and_lbfgs_solve_what_adam_cannot():
    errors = []
    for optimiser in (Adam(0.1, Schedule("linear")), Soap(0.1), Lbfgs()):
        weight, solution, compute_loss = create_least_squares_problem()
        train([weight], compute_loss, optimiser, Budget(steps=300))
        errors.append(((weight - solution).norm() / solution.norm()).item())
    assert max(errors[1:]) < 0.01 < errors[0]


def test_soap_is_adam_until_its_first_basis():
    histories = []
    for optimiser in (Soap(0.1), Adam(0.1, Soap().schedule, Soap().betas)):
        weight, _, compute_loss = create_least_squares_problem()
        histories.append(
            train([weight], compute_loss, optimiser, Budget(steps=Soap().refresh)).losses
        )
    assert histories[0] == pytest.approx(histories[1], rel=1e-3)


@pytest.mark.parametrize("optimiser", [Adam(1e-2, Schedule("cosine", 0.1)), Soap(refresh=7)])
def test_an_interrupted_run_resumes_bit_for_bit(optimiser, tmp_path):
    def run_training(directory, interrupted_step=None):
        network, calls = MLP([1, 8, 8, 1], torch.Generator().manual_seed(0)), []

        def compute_loss(step):
            if step.index == interrupted_step:
                raise KeyboardInterrupt
            calls.append(step.index)
            x = draw_random_integers(torch.arange(16)[:, None] * 10**15, step.counter) / 2**47
            return (network(x) - (6 * x).sin()).square().mean()

        callbacks = Callbacks(get_checkpoint_path=lambda: directory / "c.pt", checkpoint_interval=0)
        return train(
            network.parameters(), compute_loss, optimiser, Budget(steps=40), callbacks=callbacks
        ).losses, calls

    with pytest.raises(KeyboardInterrupt):
        run_training(tmp_path, interrupted_step=25)
    resumed, calls = run_training(tmp_path)
    assert calls == list(range(25, 40))
    assert resumed == run_training(tmp_path / "fresh")[0]


def test_divergence_stops_the_run_and_is_reported():
    weight = torch.ones(1, requires_grad=True)
    history = train([weight], lambda step: weight.log().sum(), Adam(0.3), Budget(steps=100))
    assert history.diverged and history.steps < 10


def test_a_plateau_stops_the_run():
    weight = torch.ones(1, requires_grad=True)
    history = train(
        [weight],
        lambda step: 1 + weight.square().sum(),
        Adam(0.1),
        Budget(steps=5000, plateau=(20, 1e-4)),
    )
    assert history.steps < 300 and not history.diverged
    assert history.losses[-1] == pytest.approx(1, abs=1e-3)


@given(
    st.sampled_from(["linear", "cosine", "exponential"]), st.floats(0, 0.5), st.floats(0.01, 0.5)
)
def test_a_schedule_peaks_after_its_warmup_and_falls_to_its_floor(decay, warmup, floor):
    factors = [Schedule(decay, warmup, floor)(progress) for progress in np.linspace(warmup, 1, 9)]
    assert factors == sorted(factors, reverse=True)
    assert (factors[0], factors[-1]) == pytest.approx((1, floor))


def test_draws_are_uniform_and_unrelated_between_steps():
    numbers = draw_random_integers(torch.tensor(12345), torch.arange(64_000)).numpy()
    pairs = np.bincount(numbers[:-1] % 8 * 8 + numbers[1:] % 8)
    assert ((pairs - 1000) ** 2 / 1000).sum() < 110  # χ² with 63 degrees of freedom


def test_adam_is_torchs_adam_with_and_without_loss_scaling():
    weight, _, compute_loss = create_least_squares_problem()
    reference, expected = torch.optim.Adam([weight], 0.1), []
    for _ in range(20):
        reference.zero_grad()
        expected.append(compute_loss(None).item())
        compute_loss(None).backward()
        reference.step()
    for scaling in (False, True):
        weight, _, compute_loss = create_least_squares_problem()
        history = train([weight], compute_loss, Adam(0.1, loss_scaling=scaling), Budget(steps=20))
        assert history.losses == pytest.approx(expected, rel=1e-4)
