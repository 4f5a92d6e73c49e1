"""The migration of a `PhysicsModel` from file format 1."""

from typing import Any

import torch

from mfop.data.arrays import Array
from mfop.models.format1 import select_arrays, select_tensors
from mfop.models.physics.domain import validate_domain
from mfop.models.physics.model import PhysicsModel
from mfop.models.physics.operator import Normalization, PhysicalOperator
from mfop.models.physics.recipe import NetworkLayout


def migrate_physics_model(settings: dict[str, Any], arrays: dict[str, Array]) -> PhysicsModel:
    widths = {name: tuple(settings["layout"][name]) for name in ("branch", "trunk", "head")}
    normalization = Normalization(
        input_mean=torch.from_numpy(arrays["input_mean"]),
        input_modes=torch.from_numpy(arrays["input_modes"]).T.contiguous(),
        point_centre=torch.from_numpy(arrays["centre"]),
        point_factor=torch.from_numpy(arrays["stretch"]),
        value_offset=torch.from_numpy(arrays["offset"]),
        value_scale=torch.from_numpy(arrays["spread"]),
    )
    operator = PhysicalOperator(NetworkLayout(settings["layout"]["kind"], **widths), normalization)
    operator.load_state_dict(select_tensors(arrays, "net."))
    domain = validate_domain(settings["domain"])
    return PhysicsModel(operator, domain, select_arrays(arrays, "loss."), settings["equation"])
