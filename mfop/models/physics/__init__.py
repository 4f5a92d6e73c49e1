"""`fit_physics`: a solution operator, trained on the equation's residual. Start at `fit.py`."""

from mfop.models.physics.domain import InputSupport
from mfop.models.physics.fit import UnsolvedEquationError, UnsolvedEquationWarning, fit_physics
from mfop.models.physics.migration import migrate_physics_model
from mfop.models.physics.model import PhysicsModel
from mfop.models.physics.operator import Normalization, PhysicalOperator
from mfop.models.physics.recipe import NetworkLayout, PhysicsRecipe

SERIALIZABLE_TYPES = (PhysicsModel, PhysicalOperator, Normalization, NetworkLayout, InputSupport)
FORMAT_1_MIGRATIONS = {"physics": migrate_physics_model}

__all__ = [
    "NetworkLayout",
    "PhysicsModel",
    "PhysicsRecipe",
    "UnsolvedEquationError",
    "UnsolvedEquationWarning",
    "fit_physics",
]
