"""The default method of `fit_operator` for a geometry that moves. Start at fit.py."""

from mfop.models.morphing.model import MorphedBlend

SERIALIZABLE_TYPES = (MorphedBlend,)

__all__ = ["MorphedBlend"]
