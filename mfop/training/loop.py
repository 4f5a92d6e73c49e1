"""The training loop that every method uses."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from tqdm import tqdm

from mfop.data.arrays import validate_integer, validate_positive_number
from mfop.data.files import replace_atomically
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.devices import GraphedStep, use_thread_stream
from mfop.training.optimisers import Optimiser, Stepper

_GPU_READ_INTERVAL = 40  # steps between reads of the loss, each of which waits for the GPU
_DIVERGENCE_FACTOR = 1e4  # between a run's first losses and its last


@dataclass(frozen=True)
class Budget:
    """When to stop training. Give either `steps` or `seconds`.

    Parameters
    ----------
    steps : int, optional
        The number of steps, which makes a run repeatable.
    seconds : float, optional
        The wall time.
    plateau : tuple of (int, float), optional
        `(window, tolerance)`: also stop once the mean loss of `window` steps differs from that of
        the previous window by less than the fraction `tolerance`.

    Raises
    ------
    ValueError
        If both or neither of `steps` and `seconds` are given, or the one given is not positive.

    Examples
    --------
    >>> mfop.training.loop.Budget(steps=1000, plateau=(50, 1e-3)).scale_by(0.5)
    Budget(steps=500, seconds=None, plateau=(50, 0.001))
    """

    steps: int | None = None
    seconds: float | None = None
    plateau: tuple[int, float] | None = None

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.seconds is None):
            raise ValueError("give either steps or seconds, and not both")
        if self.steps is not None:
            validate_integer(self.steps, "steps")
        else:
            validate_positive_number(self.seconds, "seconds")

    def compute_progress(self, steps: int, seconds: float) -> float:
        """The fraction of the budget that is spent."""
        return seconds / self.seconds if self.seconds else steps / (self.steps or 1)

    def scale_by(self, factor: float) -> "Budget":
        if self.seconds:
            return replace(self, seconds=self.seconds * factor)
        return replace(self, steps=max(1, round((self.steps or 1) * factor)))

    def subtract_seconds(self, seconds: float) -> "Budget":
        """The remainder after `seconds` of other work. A budget of steps is unchanged."""
        return replace(self, seconds=max(self.seconds - seconds, 1e-3)) if self.seconds else self

    def has_plateaued(self, losses: list[float]) -> bool:
        window, tolerance = self.plateau or (0, 0.0)
        if not window or len(losses) < 2 * window:
            return False
        previous_mean = fmean(losses[-2 * window : -window])
        return abs(previous_mean - fmean(losses[-window:])) <= tolerance * abs(previous_mean)


@dataclass
class Step:
    """The argument of a loss function. `counter` is `index` on the device, for a CUDA graph."""

    index: int
    progress: float
    counter: Tensor


@dataclass
class History:
    """The loss before every step, the wall time, and whether the run diverged."""

    losses: list[float] = field(default_factory=list)
    seconds: float = 0.0
    diverged: bool = False

    @property
    def steps(self) -> int:
        return len(self.losses)


def train(
    parameters: Iterable[Tensor],
    loss: Callable[[Step], Tensor],
    optimiser: Optimiser,
    budget: Budget,
    *,
    replay: bool = False,
    prepare_step: Callable[[Step], None] | None = None,
    callbacks: Callbacks = NO_CALLBACKS,
) -> History:
    """Minimise `loss(step)` over `parameters`, in place, until the budget is spent.

    Parameters
    ----------
    parameters : iterable of Tensor
        The tensors to update. Those that require no gradient are skipped.
    loss : callable
        Returns a scalar tensor. Its argument has the step's `index`, the same as the tensor
        `counter`, and `progress`, the fraction of the budget that is spent.
    optimiser : Adam, Soap or Lbfgs
        The optimiser's settings.
    budget : Budget
        When to stop.
    replay : bool, default False
        Promises that the loss has fixed shapes and reads `step.counter` only, so that a GPU may
        run it as a CUDA graph.
    prepare_step : callable, optional
        Runs on the host before every step, with the same argument as `loss`. It may refill the
        tensors that `loss` reads.
    callbacks : Callbacks, optional
        Hooks that observe training, or make it resumable.

    Returns
    -------
    History
        The `losses` before every step, the wall `seconds`, and whether the run `diverged`. A loss
        that is not finite ends the run, and raises no error.

    Examples
    --------
    >>> from mfop.training.loop import Budget, train
    >>> from mfop.training.optimisers import Adam
    >>> x = torch.zeros(1, requires_grad=True)
    >>> history = train([x], lambda step: (x - 3).square().sum(), Adam(0.2), Budget(steps=100))
    >>> history.steps, round(x.item(), 1)
    (100, 3.0)
    """
    start_time = time.perf_counter()
    trainable = [parameter for parameter in parameters if parameter.requires_grad]
    device = trainable[0].device
    checkpoint = callbacks.get_checkpoint_path() if callbacks.get_checkpoint_path else None
    read_interval = _GPU_READ_INTERVAL if device.type == "cuda" and not callbacks.on_progress else 1
    bar = tqdm(total=100, disable=None, leave=False, delay=2, bar_format="{l_bar}{bar}{postfix}")
    with bar, use_thread_stream(device), torch.enable_grad():
        stepper = optimiser.create_stepper(trainable)
        history = _load_checkpoint(checkpoint, trainable, stepper)
        start_time -= history.seconds
        checkpoint_seconds = history.seconds
        step = Step(history.steps, 0.0, torch.tensor([history.steps], device=device))
        loss_buffer = torch.zeros(read_interval, dtype=torch.float64, device=device)

        def take_step() -> None:
            value = stepper.take_step(lambda: loss(step))
            loss_buffer.index_copy_(0, step.counter % read_interval, value.double().reshape(1))
            step.counter += 1

        run_step = GraphedStep(take_step) if replay and device.type == "cuda" else take_step
        step.progress = budget.compute_progress(history.steps, history.seconds)
        while step.progress < 1 and not budget.has_plateaued(history.losses):
            stepper.prepare_step(step.index, step.progress)
            if prepare_step:
                prepare_step(step)
            run_step()
            step.index += 1
            history.seconds = time.perf_counter() - start_time
            step.progress = budget.compute_progress(step.index, history.seconds)
            if step.index % read_interval and step.progress < 1:
                continue
            offset = history.steps % read_interval
            new_losses = loss_buffer.tolist()[offset : offset + step.index - history.steps]
            history.losses += new_losses
            if callbacks.on_progress:
                callbacks.on_progress(history.losses)
            if not all(map(math.isfinite, new_losses)):
                break
            bar.postfix = f"loss {new_losses[-1]:.3g}"
            bar.update(min(100 * step.progress, 100) - bar.n)
            if checkpoint and history.seconds - checkpoint_seconds > callbacks.checkpoint_interval:
                _save_checkpoint(checkpoint, trainable, stepper, history)
                checkpoint_seconds = history.seconds
        if isinstance(run_step, GraphedStep):
            run_step.close()
        history.seconds = time.perf_counter() - start_time
        history.diverged = _has_diverged(history.losses, trainable)
        if checkpoint and checkpoint_seconds and not history.diverged:
            _save_checkpoint(checkpoint, trainable, stepper, history)
    for parameter in trainable:
        parameter.grad = None
    return history


def _has_diverged(losses: list[float], parameters: list[Tensor]) -> bool:
    if not all(map(math.isfinite, losses)):
        return True
    if abs(losses[-1]) > _DIVERGENCE_FACTOR * max(map(abs, losses[:5])):
        return True
    return not all(parameter.isfinite().all() for parameter in parameters)


def _save_checkpoint(
    path: Path, parameters: list[Tensor], stepper: Stepper, history: History
) -> None:
    state = {
        "parameters": [parameter.detach() for parameter in parameters],
        "optimiser": [component.state_dict() for component in stepper.components],
        "history": vars(history),
    }
    with replace_atomically(path) as temporary:
        torch.save(state, temporary)


@torch.no_grad()
def _load_checkpoint(path: Path | None, parameters: list[Tensor], stepper: Stepper) -> History:
    if path is None or not path.exists():
        return History()
    state = torch.load(path, map_location=parameters[0].device, weights_only=True)
    for parameter, saved in zip(parameters, state["parameters"], strict=True):
        parameter.copy_(saved)
    for component, saved in zip(stepper.components, state["optimiser"], strict=True):
        component.load_state_dict(saved)
    return History(**state["history"])
