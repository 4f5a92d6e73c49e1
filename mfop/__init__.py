"""Multi-fidelity and physics-informed operator learning.

The library is imported on first attribute access, so that `mfop --help` does not import torch.
"""

from importlib import import_module

__version__ = "0.2.0"
__all__ = [
    "Equation",
    "Fields",
    "equations",
    "fit_operator",
    "fit_physics",
    "fit_table",
    "flame",
    "flow",
    "load",
]

_DEFINING_MODULES = {
    "Equation": "mfop.training.equation",
    "Fields": "mfop.data.fields",
    "fit_operator": "mfop.models.operator",
    "fit_physics": "mfop.models.physics.fit",
    "fit_table": "mfop.models.table.fit",
    "load": "mfop.models.loading",
}
_LIBRARY_PACKAGES = ("data", "nets", "training", "models", "flow", "equations", "flame")
# Documented modules that none of the above imports.
_STANDALONE_MODULES = ("data.scores", "flow.setups", "models.guidance", "models.sensitivity")
_LAZY_NAMES = (*_DEFINING_MODULES, *_LIBRARY_PACKAGES, "study")

# Not imported from `typing`: under `python -m mfop`, the working directory is still on sys.path.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mfop import equations, flame, flow
    from mfop.data.fields import Fields
    from mfop.models.loading import load
    from mfop.models.operator import fit_operator
    from mfop.models.physics.fit import fit_physics
    from mfop.models.regressor import TableRegressor as TableRegressor
    from mfop.models.table.fit import fit_table
    from mfop.training.equation import Equation
else:
    # Hidden from type checkers, which would otherwise accept any misspelt attribute.
    def __getattr__(name: str) -> object:
        if name == "TableRegressor":  # Not in __all__ or dir(), because scikit-learn is optional.
            return import_module("mfop.models.regressor").TableRegressor
        if name not in _LAZY_NAMES:
            raise AttributeError(f"module 'mfop' has no attribute {name!r}")
        _import_library()
        if name in _DEFINING_MODULES:
            return globals()[name]
        return import_module(f"mfop.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_NAMES})


def _import_library() -> None:
    """Import the whole library, so that nested paths such as `mfop.models.blend` resolve too."""
    for relative_name in (*_LIBRARY_PACKAGES, *_STANDALONE_MODULES):
        import_module(f"mfop.{relative_name}")
    for name, module_name in _DEFINING_MODULES.items():
        globals().setdefault(name, getattr(import_module(module_name), name))
