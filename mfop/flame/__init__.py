"""Expanding flames: the burning velocity from a pressure trace, and low-fidelity trend models."""

from mfop.flame import trends
from mfop.flame.pressure import burning_velocity

__all__ = ["burning_velocity", "trends"]
