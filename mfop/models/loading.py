"""`mfop.load`, which knows every type that a model file may hold."""

import os
from collections.abc import Callable
from typing import Any

from mfop.data.arrays import Array, Scaler
from mfop.data.bounds import Bounds
from mfop.data.frame import Frame
from mfop.data.layout import Layout
from mfop.data.masks import Mask
from mfop.models import blend, convolution, format1, morphing, physics, table
from mfop.models.serialization import Decoder, read_model_file
from mfop.models.surrogate import Surrogate
from mfop.nets.encodings import Encoding
from mfop.nets.operators import Architecture, Operator, OperatorSizes

_SERIALIZABLE_TYPES = (
    *(Scaler, Frame, Layout, Bounds, Mask),
    *(Encoding, Architecture, OperatorSizes, Operator, Surrogate),
    *blend.SERIALIZABLE_TYPES,
    *convolution.SERIALIZABLE_TYPES,
    *morphing.SERIALIZABLE_TYPES,
    *physics.SERIALIZABLE_TYPES,
    *table.SERIALIZABLE_TYPES,
)
_FORMAT_1_MIGRATIONS: dict[str, Callable[[dict[str, Any], dict[str, Array]], Any]] = {
    "operator": format1.migrate_surrogate,
    **blend.FORMAT_1_MIGRATIONS,
    **physics.FORMAT_1_MIGRATIONS,
    **table.FORMAT_1_MIGRATIONS,
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` wrote, in this or an earlier version. Nothing in it is executed.

    Parameters
    ----------
    path : str or path-like
        The model's file.

    Returns
    -------
    Model
        A model of the class that was saved, which predicts the same values.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or needs a later version of mfop.
    OSError
        If the file cannot be read.

    Examples
    --------
    >>> model = mfop.fit_table(([0, 1, 2, 3], [0, 1, 4, 9]), method="mufinn", steps=5)
    >>> model.save("model.mfop")
    >>> np.array_equal(mfop.load("model.mfop").predict([1.5]), model.predict([1.5]))
    True
    """
    file = read_model_file(path)
    if file.version > 1:
        return Decoder(file.arrays, _SERIALIZABLE_TYPES).decode(file.settings)
    if file.kind not in _FORMAT_1_MIGRATIONS:
        raise ValueError(f"{path} is damaged: it names the unknown kind of model {file.kind!r}")
    model = _FORMAT_1_MIGRATIONS[file.kind](file.settings, file.arrays)
    model.notes = file.settings.get("notes", {})
    return model
