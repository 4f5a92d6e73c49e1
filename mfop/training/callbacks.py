"""Hooks through which a caller observes `train`, or makes it resumable."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Callbacks:
    """Optional hooks for every call of `train` in one fit.

    Parameters
    ----------
    on_progress : callable, optional
        Receives the list of losses so far after each step. It may raise to end training.
    get_checkpoint_path : callable, optional
        Returns the checkpoint file of the next call of `train`. Training resumes from it exactly,
        if the loss draws its batch from the step's index alone.
    checkpoint_interval : float, default 20
        The seconds between checkpoints.

    Examples
    --------
    >>> from mfop.training.callbacks import Callbacks
    >>> from mfop.training.loop import Budget, train
    >>> from mfop.training.optimisers import Adam
    >>> x = torch.ones(1, requires_grad=True)
    >>> callbacks = Callbacks(on_progress=lambda losses: print(f"{losses[-1]:.1f}"))
    >>> history = train([x], lambda step: x.sum(), Adam(0.1), Budget(2), callbacks=callbacks)
    1.0
    0.9
    """

    on_progress: Callable[[list[float]], None] | None = None
    get_checkpoint_path: Callable[[], Path] | None = None
    checkpoint_interval: float = 20.0


NO_CALLBACKS = Callbacks()
