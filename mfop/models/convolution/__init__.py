"""The default method of `fit_operator` for a function on a grid as input. Start at fit.py."""

from mfop.models.convolution.model import GridOperator
from mfop.models.convolution.network import GridNetwork
from mfop.models.convolution.readout import Readout
from mfop.models.convolution.regression import InputScaler, Kernel, KernelRegression
from mfop.models.convolution.symmetries import Symmetry

SERIALIZABLE_TYPES = (
    *(GridOperator, GridNetwork, Readout, Symmetry),
    *(InputScaler, Kernel, KernelRegression),
)

__all__ = ["GridOperator"]
