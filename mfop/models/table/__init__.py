"""`fit_table`: multi-fidelity regression on a table, with error bars. Start reading at `fit`."""

from mfop.models.table.bands import BandCorrection
from mfop.models.table.fit import fit_table
from mfop.models.table.kernels import Hyperparameters
from mfop.models.table.migration import migrate_mufinn, migrate_table
from mfop.models.table.mixture import Mixture
from mfop.models.table.model import TableModel
from mfop.models.table.mufinn import MufinnModel
from mfop.models.table.process import Process, Structure
from mfop.models.table.transforms import InputWarp, Link
from mfop.nets.mufinn import MuFiNN

SERIALIZABLE_TYPES = (
    *(TableModel, Mixture, BandCorrection, Process, Structure, Hyperparameters, InputWarp, Link),
    *(MufinnModel, MuFiNN),
)
FORMAT_1_MIGRATIONS = {"table": migrate_table, "mufinn": migrate_mufinn}

__all__ = ["TableModel", "fit_table"]
