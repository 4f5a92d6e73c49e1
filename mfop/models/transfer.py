"""Ways to carry a low-fidelity network over to high-fidelity data (the flow paper's Section 5)."""

import copy
from dataclasses import replace
from typing import Literal, get_args

import torch

from mfop.data.names import validate_choice
from mfop.models.surrogate import Surrogate
from mfop.nets.layers import Linear
from mfop.nets.operators import Operator

Transfer = Literal["fine-tuning", "full-tuning", "linear-probing", "augmentation", "residual"]
TRANSFERS: tuple[Transfer, ...] = get_args(Transfer)


def transferred(low: Surrogate, method: Transfer, seed: int = 0) -> Surrogate:
    """Prepare a low-fidelity model for training on high-fidelity data.

    Parameters
    ----------
    low : Surrogate
        The model that was trained on the low fidelity. It is not changed.
    method : str
        What trains next:

        - "fine-tuning": only the merge network.
        - "full-tuning": everything.
        - "linear-probing": only the last layer.
        - "augmentation": a second network, whose trunk also reads the first one's output.
        - "residual": the same, with the first one's output added to the result.
    seed : int, default 0
        Draws the second network's initial weights.

    Returns
    -------
    Surrogate
        A new model, ready to `fit`.

    Raises
    ------
    ValueError
        If `method` is unknown, or it trains a merge network and `low` has only a dot product.

    Examples
    --------
    >>> fields = mfop.flow.simulate([[1, 2], [2, 3], [3, 1]], 8, snapshots=3)
    >>> model = mfop.fit_operator(fields, method="product", steps=1)
    >>> probe = mfop.models.transfer.transferred(model, "linear-probing")
    >>> sum(weight.numel() for weight in probe.network.parameters() if weight.requires_grad)
    17
    """
    validate_choice("method", method, TRANSFERS)
    network = copy.deepcopy(low.network).requires_grad_(False)
    match method:
        case "fine-tuning":
            for layer in _get_merge_layers(network, method):
                layer.requires_grad_(True)
        case "full-tuning":
            network.requires_grad_(True)
        case "linear-probing":
            _get_merge_layers(network, method)[-1].requires_grad_(True)
        case "augmentation" | "residual":  # a new network, which holds the frozen one as `low`
            generator = torch.Generator().manual_seed(seed + 1)
            residual = method == "residual"
            network = Operator(
                network.architecture, network.sizes, generator, low=network, residual=residual
            )
    return replace(low, network=network, validation=None, notes={})


def _get_merge_layers(network: Operator, method: Transfer) -> list[Linear]:
    merge = network.network.get_submodule("merge")
    layers = [module for module in merge.modules() if isinstance(module, Linear)]
    if not layers:
        raise ValueError(f"{method} trains the merge network, and a dot product has none")
    return layers
