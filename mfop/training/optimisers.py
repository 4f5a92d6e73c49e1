"""Optimisers as frozen settings, from which `train` creates a stateful `Stepper`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor
from torch.optim.adam import adam

from mfop.data.names import validate_choice
from mfop.training.soap import SoapUpdate


@dataclass(frozen=True)
class Schedule:
    """The learning rate as a fraction of its peak: it rises over `warmup` and ends at `floor`."""

    type_tag = "Schedule"
    decay: Literal["none", "linear", "cosine", "exponential"] = "none"
    warmup: float = 0.0
    floor: float = 0.0
    stairs: int | None = None  # the number of discrete drops; None decays smoothly

    def __post_init__(self) -> None:
        validate_choice("decay", self.decay, ("none", "linear", "cosine", "exponential"))
        if self.decay == "exponential" and self.floor <= 0:
            raise ValueError("an exponential decay needs a floor above zero, at which it ends")

    def __call__(self, progress: float) -> float:
        if progress < self.warmup:
            return max(progress / self.warmup, 0.02)
        decay_progress = (progress - self.warmup) / (1 - self.warmup)
        if self.stairs:
            decay_progress = math.floor(decay_progress * self.stairs) / self.stairs
        if self.decay == "exponential":
            return self.floor**decay_progress
        factors = {
            "none": 1.0,
            "linear": 1 - decay_progress,
            "cosine": (1 + math.cos(math.pi * decay_progress)) / 2,
        }
        return self.floor + (1 - self.floor) * factors[self.decay]


class Stepper:
    """An optimiser's state. A CUDA graph may replay `take_step`, so that does no host-side work."""

    components: list[Any]  # each has a state_dict, which checkpoints hold

    def prepare_step(self, index: int, progress: float) -> None:
        """Set the learning rate, and any other state that changes between steps."""

    def take_step(self, loss: Callable[[], Tensor]) -> Tensor:
        """Update the parameters once, and return the loss from before the update."""
        raise NotImplementedError


@dataclass(frozen=True)
class Adam:
    """The settings of the Adam optimiser, for `train` or a `Recipe`.

    Parameters
    ----------
    rate : float, default 0.001
        The peak learning rate.
    schedule : Schedule, optional
        `Schedule(decay, warmup, floor)`, from this module. The rate rises over the fraction
        `warmup` of the budget, and then falls to the fraction `floor` of its peak by a "linear",
        "cosine" or "exponential" decay. By default it is constant.
    betas : tuple of float, default (0.9, 0.999)
        The decay rates of the gradient's first and second moments.
    clip : float, optional
        The limit on the gradient's norm.
    loss_scaling : bool, default False
        Scales the loss, so that gradients do not underflow in float16.

    Examples
    --------
    >>> from mfop.training.optimisers import Adam, Schedule
    >>> optimiser = Adam(1e-2, Schedule("cosine", warmup=0.1), clip=1.0)
    >>> [optimiser.rate * optimiser.schedule(progress) for progress in (0.05, 0.1, 1.0)]
    [0.005, 0.01, 0.0]
    """

    type_tag = "Adam"
    rate: float = 1e-3
    schedule: Schedule = Schedule()
    betas: tuple[float, float] = (0.9, 0.999)
    clip: float | None = None
    loss_scaling: bool = False

    def warmed_for(self, steps: int | None) -> "Adam":
        """With a longer warm-up, if its fraction of a short run would be too few steps."""
        if not (self.schedule.warmup and steps):
            return self
        warmup = max(self.schedule.warmup, min(15 / steps, 0.4))
        return replace(self, schedule=replace(self.schedule, warmup=warmup))

    def create_stepper(self, parameters: list[Tensor]) -> Stepper:
        return _AdamStepper(self, parameters, parameters)


@dataclass(frozen=True)
class Soap(Adam):
    """The settings of SOAP, which runs Adam in the eigenbases of each weight matrix's gradients.

    Vectors, such as biases, get plain Adam.

    Parameters
    ----------
    rate : float, default 0.003
        The peak learning rate.
    schedule : Schedule, optional
        As for `Adam`. By default the rate warms up over 3% of the budget, and decays linearly.
    betas : tuple of float, default (0.95, 0.99)
        The decay rates of the gradient's first and second moments.
    clip : float, optional
        The limit on the gradient's norm.
    loss_scaling : bool, default False
        Must be False, or `train` raises a `ValueError`. Use bfloat16 for mixed precision.
    refresh : int, default 20
        The steps between updates of the eigenbases.

    Examples
    --------
    >>> from mfop.training.loop import Budget, train
    >>> from mfop.training.optimisers import Soap
    >>> weight = torch.eye(3, requires_grad=True)
    >>> history = train([weight], lambda step: weight.square().sum(), Soap(0.1), Budget(15))
    >>> history.losses[-1] < history.losses[0] / 2
    True
    """

    type_tag = "Soap"
    rate: float = 3e-3
    schedule: Schedule = Schedule("linear", warmup=0.03)
    betas: tuple[float, float] = (0.95, 0.99)
    refresh: int = 20

    def create_stepper(self, parameters: list[Tensor]) -> Stepper:
        return _SoapStepper(self, parameters)


@dataclass(frozen=True)
class Lbfgs:
    """L-BFGS with a strong Wolfe line search, for a loss that is the same at every step.

    Parameters
    ----------
    history : int, default 30
        The number of past updates that estimate the curvature.

    Examples
    --------
    >>> from mfop.training.loop import Budget, train
    >>> from mfop.training.optimisers import Lbfgs
    >>> x = torch.zeros(1, requires_grad=True)
    >>> history = train([x], lambda step: (x - 3).square().sum(), Lbfgs(), Budget(steps=3))
    >>> round(x.item(), 3)
    3.0
    """

    type_tag = "Lbfgs"
    history: int = 30

    def create_stepper(self, parameters: list[Tensor]) -> Stepper:
        return _LbfgsStepper(self, parameters)


Optimiser = Adam | Lbfgs


class _FusedAdam:
    """Torch's functional Adam, as a stateful object.

    `torch.optim.Adam` gives the same updates, but its first use imports torch's compiler. That
    takes over a second, which is as long as a small fit.
    """

    _step_supports_amp_scaling = True  # so GradScaler sets `found_inf` and does not wait for it

    def __init__(self, parameters: list[Tensor], rate: Tensor, betas: tuple[float, float]) -> None:
        self.parameters, self.rate, self.betas = parameters, rate, betas
        self.param_groups = [{"params": parameters}]
        # For each parameter: the first moment, the second moment and the step count.
        self.state = [
            [torch.zeros_like(parameter), torch.zeros_like(parameter), torch.zeros_like(rate)]
            for parameter in parameters
        ]

    @torch.no_grad()
    def step(self) -> None:
        rows = [
            (parameter, parameter.grad, *state)
            for parameter, state in zip(self.parameters, self.state, strict=True)
            if parameter.grad is not None
        ]
        if rows:
            parameters, gradients, means, squares, counts = map(list, zip(*rows, strict=True))
            adam(
                parameters, gradients, means, squares, [], counts,
                fused=True, found_inf=getattr(self, "found_inf", None), amsgrad=False,
                beta1=self.betas[0], beta2=self.betas[1], lr=self.rate, weight_decay=0.0, eps=1e-8,
                maximize=False,
            )  # fmt: skip

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.state}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.state = saved["state"]


class _AdamStepper(Stepper):
    def __init__(
        self, recipe: Adam, parameters: list[Tensor], adam_parameters: list[Tensor]
    ) -> None:
        self.recipe, self.parameters = recipe, parameters
        device = parameters[0].device
        self.rate = torch.tensor(recipe.rate, dtype=torch.float32, device=device)
        self.adam: Any = _FusedAdam(adam_parameters, self.rate, recipe.betas)
        self.scaler = torch.amp.GradScaler(device.type, enabled=recipe.loss_scaling)
        self.components = [self.adam, self.scaler]

    def prepare_step(self, index: int, progress: float) -> None:
        self.rate.fill_(self.recipe.rate * self.recipe.schedule(progress))

    def take_step(self, loss: Callable[[], Tensor]) -> Tensor:
        for parameter in self.parameters:
            parameter.grad = None
        value = loss()
        self.scaler.scale(value).backward(inputs=self.parameters)
        if self.recipe.loss_scaling:
            self.scaler.unscale_(self.adam)
        if self.recipe.clip is not None:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.recipe.clip, foreach=True)
        self.scaler.step(self.adam)
        self.scaler.update()
        return value.detach()


class _SoapStepper(_AdamStepper):
    def __init__(self, recipe: Soap, parameters: list[Tensor]) -> None:
        if recipe.loss_scaling:
            raise ValueError("loss scaling works with Adam only; use bfloat16 with SOAP")
        vectors = [parameter for parameter in parameters if parameter.ndim < 2]
        matrices = [parameter for parameter in parameters if parameter.ndim >= 2]
        super().__init__(recipe, parameters, vectors)
        self.soap = SoapUpdate(matrices, recipe.betas)
        self.step_size = torch.zeros_like(self.rate)
        self.refresh_interval = recipe.refresh
        self.components.append(self.soap)

    def prepare_step(self, index: int, progress: float) -> None:
        super().prepare_step(index, progress)
        first_correction, second_correction = (
            1 - beta ** (index + 1) for beta in self.recipe.betas
        )
        torch.mul(self.rate, second_correction**0.5 / first_correction, out=self.step_size)
        # The first gradients span too few directions to define a basis, so Adam takes those steps.
        if index and index % self.refresh_interval == 0:
            self.soap.refresh_bases(is_first=index == self.refresh_interval)

    def take_step(self, loss: Callable[[], Tensor]) -> Tensor:
        value = super().take_step(loss)
        self.soap.take_step(self.step_size)
        return value


class _LbfgsStepper(Stepper):
    def __init__(self, recipe: Lbfgs, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        self.lbfgs = torch.optim.LBFGS(
            parameters,
            max_iter=1,
            max_eval=25,
            history_size=recipe.history,
            tolerance_grad=0.0,
            tolerance_change=1e-14,
            line_search_fn="strong_wolfe",
        )
        self.components = [self.lbfgs]

    def take_step(self, loss: Callable[[], Tensor]) -> Tensor:
        def evaluate_loss() -> Tensor:
            self.lbfgs.zero_grad()
            value = loss()
            value.backward(inputs=self.parameters)
            return value.detach()

        return self.lbfgs.step(evaluate_loss)
