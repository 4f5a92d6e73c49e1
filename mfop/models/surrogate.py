"""One of the flow paper's networks, together with its scalers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mfop.data.arrays import Array
from mfop.data.bounds import Bounds, compute_coordinate_bounds, compute_input_bounds
from mfop.data.fields import Fields
from mfop.data.frame import Frame, find_constant_channels
from mfop.models.blocks import evaluate_in_blocks
from mfop.models.contract import Model, create_validation
from mfop.models.exporting import Evaluator, Exportable, copy_for_inference
from mfop.nets.operators import Architecture, Operator, OperatorSizes
from mfop.training.callbacks import NO_CALLBACKS, Callbacks
from mfop.training.devices import choose_device, disable_autocast
from mfop.training.loop import Budget
from mfop.training.recipes import Recipe, train_operator
from mfop.training.samplers import FieldSampler
from mfop.training.subsampling import Subsampling

_BLOCK_POINTS = {"cpu": 1 << 13, "cuda": 1 << 20}  # a CPU's block stays in its cache
_VALIDATION_SHAPE = (16, 8, 64)  # cases, times, and points of each case


@dataclass(eq=False, repr=False)
class Surrogate(Exportable, Model):
    """One of the flow paper's networks, with its normalisation.

    `predict` and `export` are as for a `Blend`, without error bars. It holds no cases out, so
    `validation` has its training error.
    """

    type_tag = "Surrogate"
    network: Operator
    frame: Frame
    device: torch.device = field(default_factory=choose_device)
    input_bounds: Bounds | None = None
    coordinate_bounds: Bounds | None = None

    def __post_init__(self) -> None:
        self.network.to(self.device)

    @classmethod
    def untrained(
        cls,
        architecture: Architecture,
        frame: Frame,
        seed: int,
        *,
        device: str | None = None,
        fidelities: int = 1,
    ) -> Self:
        """Create a network with random weights, for `fit` to train.

        Parameters
        ----------
        architecture : Architecture
            The merge network and the layer widths.
        frame : Frame
            The normalisation of inputs, coordinates and values, from `Frame.of([fields])`.
        seed : int
            Draws the initial weights.
        device : str, optional
            A torch device, such as "cpu" or "cuda". By default a GPU, if there is one.
        fidelities : int, default 1
            How many fidelities `fit` may train on at once.

        Returns
        -------
        Surrogate
            The untrained model.

        Raises
        ------
        ValueError
            If the merge or the device is unknown, or the encoding does not suit the coordinates.

        Examples
        --------
        >>> from mfop.data.frame import Frame
        >>> from mfop.flow.setups import PRODUCT
        >>> from mfop.models.surrogate import Surrogate
        >>> fields = mfop.flow.simulate([[1, 2], [2, 3], [3, 1]], 8, snapshots=3)
        >>> Surrogate.untrained(PRODUCT, Frame.of([fields]), seed=0)
        Surrogate(product merge, inputs: 2, channels: 1; no error estimate)
        """
        generator = torch.Generator().manual_seed(seed)
        sizes = get_operator_sizes(frame)
        network = Operator(architecture, sizes, generator, fidelity_count=fidelities)
        return cls(network, frame, choose_device(device), input_names=frame.input_names)

    @property
    def dtype(self) -> torch.dtype:
        """The precision of predictions. Training is in float32 or lower."""
        return getattr(torch, self.frame.value_type)

    def describe(self) -> str:
        merge = self.network.architecture.merge
        return f"{merge} merge, inputs: {self.frame.features}, channels: {self.frame.channels}"

    @disable_autocast()
    def fit(
        self,
        fields: Fields | Sequence[Fields],
        recipe: Recipe,
        budget: Budget,
        *,
        seed: int = 0,
        subsampling: Subsampling | None = None,
        guide: Sequence[Array] | None = None,
        callbacks: Callbacks = NO_CALLBACKS,
    ) -> Self:
        """Train the weights that are not frozen, in place, from their current values.

        Parameters
        ----------
        fields : Fields or sequence of Fields
            The training data. Several fidelities, coarsest first, are learnt at once.
        recipe : Recipe
            The optimiser and the batches.
        budget : Budget
            The number of steps, or the wall time of this call.
        seed : int, default 0
            Draws the batches and the subsample.
        subsampling : Subsampling, optional
            Trains on a few of each case's spatial points. By default all are used.
        guide : sequence of ndarray, optional
            Each case's sampling probabilities, from `mfop.models.guidance.guide`. They apply to
            the subsample of the finest fidelity.
        callbacks : Callbacks, optional
            Hooks that observe training, or make it resumable.

        Returns
        -------
        Surrogate
            This model. `histories[-1]` has the losses, and says whether training diverged.

        Raises
        ------
        ValueError
            If the data does not match the model's sizes, or has more fidelities than it was built
            for.

        Examples
        --------
        >>> from mfop.training.loop import Budget
        >>> from mfop.training.recipes import PAPER_RECIPE
        >>> fields = mfop.flow.simulate([[1, 2], [2, 3], [3, 1]], 8, snapshots=3)
        >>> model = mfop.fit_operator(fields, method="product", steps=1)
        >>> model.fit(fields, PAPER_RECIPE, Budget(steps=3)).histories[-1].steps
        3
        """
        start_time = time.perf_counter()
        fidelities = [fields] if isinstance(fields, Fields) else list(fields)
        names = self.input_names, self.frame.coordinate_names
        fidelities = [
            fidelity.match_names(*names).impute_masked_values() for fidelity in fidelities
        ]
        if len(fidelities) > self.network.fidelity_count:
            raise ValueError(
                f"this network was built for {self.network.fidelity_count} fidelities at once, and "
                f"got {len(fidelities)}; pass fidelities= to `untrained`"
            )
        generator = np.random.default_rng(seed)
        guides = [None] * (len(fidelities) - 1) + [guide]
        samplers = [
            FieldSampler(
                fidelity, self.frame, recipe.batching, generator, self.device, subsampling, weights
            )
            for fidelity, weights in zip(fidelities, guides, strict=True)
        ]
        budget = budget.subtract_seconds(time.perf_counter() - start_time)
        self.histories.append(train_operator(self.network, samplers, recipe, budget, callbacks))
        inputs = np.vstack([fidelity.inputs for fidelity in fidelities])
        self.input_bounds = compute_input_bounds(inputs).merge(self.input_bounds)
        self.input_ranges = self.input_bounds.ranges
        coordinate_bounds = compute_coordinate_bounds(fidelities, self.frame)
        self.coordinate_bounds = coordinate_bounds.merge(self.coordinate_bounds)
        self.frame = replace(self.frame, constants=find_constant_channels(fidelities[-1]))
        self.validation = self._measure_training_error(fidelities[-1])
        return self

    def _measure_training_error(self, fields: Fields) -> dict[str, Any]:
        generator = np.random.default_rng(0)
        case_count, time_count, point_count = _VALIDATION_SHAPE
        cases = generator.permutation(len(fields))[:case_count].tolist()
        time_indices = generator.permutation(len(fields.layout.times))[:time_count]
        predicted: list[Array] = []
        expected: list[Array] = []
        for group in [cases] if fields.layout.shared else np.c_[cases].tolist():
            times, sites = self.frame.normalize_coordinates(fields.layout, group[0])
            site_indices = generator.integers(len(sites), size=point_count // len(time_indices))
            inputs = self.frame.inputs(fields.inputs[group])
            predicted.extend(
                self.predict_normalized(inputs, times[time_indices], sites[site_indices])
            )
            selection = np.ix_(time_indices, site_indices)
            expected.extend(fields.get_case_values(case)[selection] for case in group)
        values: Array = np.stack(expected).astype(float)
        errors = self.frame.restore_constants(np.array(predicted) - values, 0.0)
        rmse = np.sqrt(np.square(errors).mean((0, 1, 2)))
        return create_validation("training cases", rmse, "a constant", values.std((0, 1, 2)))

    @torch.no_grad()
    def predict_normalized(self, inputs: Array, times: Array, sites: Array) -> Array:
        network = self.network
        if self.dtype != torch.float32:
            network = copy_for_inference(network, self.dtype)

        def predict_block(*tensors: Tensor) -> Array:
            scaled = network.evaluate_on_product(*tensors).cpu().numpy()
            return self.frame.values.inverse_transform(scaled).astype(self.frame.value_type)

        return self.evaluate_product(predict_block, inputs, times, sites)

    def build_evaluator(self, times: Array, sites: Array) -> Evaluator:
        network = copy_for_inference(self.network, self.dtype)
        coordinates = self._to_tensor(times).contiguous(), self._to_tensor(sites).contiguous()
        shift = self._to_tensor(self.frame.values.shift)
        scale = self._to_tensor(self.frame.values.scale)

        def evaluate(inputs: Tensor) -> Tensor:
            return network.evaluate_on_product(inputs.to(self.dtype), *coordinates) * scale + shift

        return evaluate

    def evaluate_product(
        self, function: Callable[..., Array], inputs: Array, times: Array, sites: Array
    ) -> Array:
        """Apply `function(inputs, times, sites)` to tensors, in blocks of their product."""
        point_count = _BLOCK_POINTS[self.device.type]
        # A block has many cases, as they share the trunk's evaluation.
        case_count = min(len(inputs), point_count // 128)
        time_count = min(len(times), max(1, point_count // (case_count * min(len(sites), 512))))
        block_shape = (case_count, time_count, point_count // (case_count * time_count))

        def evaluate_block(case_slice: slice, time_slice: slice, site_slice: slice) -> Array:
            arrays = inputs[case_slice], times[time_slice], sites[site_slice]
            return function(*map(self._to_tensor, arrays))

        shape = (len(inputs), len(times), len(sites))
        return evaluate_in_blocks(evaluate_block, shape, block_shape)

    def _to_tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, dtype=self.dtype, device=self.device)


def get_operator_sizes(frame: Frame) -> OperatorSizes:
    return OperatorSizes(
        frame.features, frame.channels, frame.extents, frame.periodic, frame.has_time
    )
