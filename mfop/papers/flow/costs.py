"""Measuring time and memory: of a training step, a prediction and a simulation."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from mfop.data.arrays import Array
from mfop.data.frame import Frame
from mfop.flow.datasets import Dataset
from mfop.flow.solver import simulate
from mfop.models.surrogate import Surrogate
from mfop.nets.layers import Linear
from mfop.nets.operators import PAPER_ARCHITECTURES
from mfop.papers.flow.trials import BaselineExperiment, Flow, SingleFidelity, TwoPhase
from mfop.study import Outcome, Record, run
from mfop.training.loop import Budget
from mfop.training.recipes import PAPER_RECIPE
from mfop.training.subsampling import Subsampling


def measure_seconds(function: Callable[[], object], repeat_count: int = 1) -> float:
    """The shortest wall time of `repeat_count` calls of `function`."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def measure_saved_megabytes(function: Callable[[], object]) -> float:
    """The size of the tensors that `function` saves for backward passes."""
    bytes_by_address = {}

    def record_tensor(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        bytes_by_address[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record_tensor, lambda tensor: tensor):
        function()
    return sum(bytes_by_address.values()) / 1e6


@dataclass(frozen=True)
class EpochCost:
    """The cost of an epoch of the product merge with the paper's batches: one case per step.

    It times `steps` steps after a warm-up, and scales that to the flow's number of cases.
    """

    type_tag = "EpochCost"
    flow: Flow
    sites: int
    amp: bool
    device: str
    steps: int

    def run(self, seed: int) -> Outcome:
        fields = self.flow.get_training_set().load()[:2]
        frame = Frame.of([fields], scaled=False)
        model = Surrogate.untrained(PAPER_ARCHITECTURES["product"], frame, seed, device=self.device)
        recipe = replace(PAPER_RECIPE, amp=self.amp)
        subsampling = Subsampling(self.sites)

        def time_training(steps: int) -> float:
            model.fit(fields, recipe, Budget(steps=steps), seed=seed, subsampling=subsampling)
            return model.histories[-1].seconds

        megabytes = measure_saved_megabytes(lambda: time_training(1))
        seconds = time_training(self.steps) / self.steps * self.flow.high_cases
        return Outcome({"megabytes": megabytes, "epoch_seconds": seconds})


@dataclass(frozen=True)
class HalvedEpochCost:
    """The cost of `whole` where a step does not fit in memory: each case takes two half steps."""

    type_tag = "HalvedEpochCost"
    whole: EpochCost

    def run(self, seed: int) -> Outcome:
        half_scores = replace(self.whole, sites=self.whole.sites // 2).run(seed).scores
        return Outcome({**half_scores, "epoch_seconds": 2 * half_scores["epoch_seconds"]})


@dataclass(frozen=True)
class SimulationCost:
    """The seconds that a case of `dataset` takes to simulate, in a batch of all its cases."""

    type_tag = "SimulationCost"
    dataset: Dataset

    def run(self, seed: int) -> Outcome:
        dataset = self.dataset
        seconds = measure_seconds(
            lambda: simulate(dataset.parameters(), dataset.resolution, snapshots=dataset.snapshots)
        )
        return Outcome({"seconds": seconds / dataset.cases})


def measure_total_seconds(
    experiment: SingleFidelity | TwoPhase | BaselineExperiment, record: Record
) -> float:
    """The seconds to simulate an experiment's training cases on this machine, and to train."""
    flow = experiment.flow
    if isinstance(experiment, SingleFidelity):
        case_counts = {experiment.resolution: experiment.cases}
    else:
        case_counts = {flow.resolution: experiment.cases}
    if isinstance(experiment, TwoPhase):
        case_counts[experiment.low.resolution] = experiment.low.cases
    elif isinstance(experiment, BaselineExperiment) and experiment.low is not None:
        case_counts[experiment.low] = flow.low_cases
    simulation_seconds = sum(
        case_count * measure_simulation_seconds(flow, resolution)
        for resolution, case_count in case_counts.items()
    )
    return simulation_seconds + record.training_seconds


def measure_simulation_seconds(flow: Flow, resolution: int) -> float:
    """The time of one case, measured once on a batch that saturates the processor."""
    dataset = flow.get_training_set(resolution)
    batch = replace(dataset, cases=min(dataset.cases, 10 * flow.resolution // resolution))
    return run(SimulationCost(batch)).scores["seconds"]


def measure_prediction_cost(
    model: Surrogate, inputs: Array, axes: dict[str, Array]
) -> dict[str, float]:
    """The time and memory of a prediction, by column heading."""
    return {
        "Seconds": measure_seconds(lambda: model.predict(inputs, axes=axes)),
        "Weights, MB": sum(parameter.nbytes for parameter in model.network.parameters()) / 1e6,
        "Largest layer at work, MB": _measure_layer_megabytes(model, inputs, axes),
    }


def _measure_layer_megabytes(model: Surrogate, inputs: Array, axes: dict[str, Array]) -> float:
    """The largest size of one layer's input plus output, which bounds working memory."""
    byte_counts = []

    def record_size(_: Linear, arguments: tuple[torch.Tensor], output: torch.Tensor) -> None:
        byte_counts.append(arguments[0].nbytes + output.nbytes)

    layers = [module for module in model.network.modules() if isinstance(module, Linear)]
    hooks = [layer.register_forward_hook(record_size) for layer in layers]
    model.predict(inputs, axes=axes | {"t": axes["t"][:16]})
    for hook in hooks:
        hook.remove()
    return max(byte_counts) / 1e6
