"""The default method of `fit_operator`: a network plus kriging across cases. Start at fit.py."""

from mfop.models.blend.embedding import Embedding
from mfop.models.blend.kernel import (
    CaseFactors,
    CaseKernel,
    ChannelKriging,
    KrigingMember,
    KrigingTerm,
)
from mfop.models.blend.migration import migrate_blend
from mfop.models.blend.model import Blend
from mfop.models.blend.network import (
    ModulatedNetwork,
    NetworkCheckpoint,
    NetworkGrid,
    NetworkTerm,
    SeamFilter,
)
from mfop.models.blend.uncertainty import ErrorBars, KernelEnsemble

SERIALIZABLE_TYPES = (
    *(Blend, ErrorBars, KernelEnsemble, Embedding),
    *(KrigingTerm, ChannelKriging, KrigingMember, CaseKernel, CaseFactors),
    *(NetworkTerm, NetworkGrid, SeamFilter, NetworkCheckpoint, ModulatedNetwork),
)
FORMAT_1_MIGRATIONS = {"blend": migrate_blend}

__all__ = ["Blend"]
