"""The migration of table models from file format 1."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mfop.data.arrays import Array, Scaler
from mfop.models.format1 import select_arrays, select_tensors
from mfop.models.table.kernels import Hyperparameters, InputTerms
from mfop.models.table.mixture import Mixture
from mfop.models.table.model import TableModel
from mfop.models.table.mufinn import MufinnModel
from mfop.models.table.process import Process, Structure
from mfop.models.table.transforms import InputWarp, Link
from mfop.nets.mufinn import MuFiNN


def migrate_table(settings: dict[str, Any], arrays: dict[str, Array]) -> TableModel:
    mixtures = []
    for output, (low_settings, saved_members) in enumerate(settings["outputs"]):
        low = None
        if low_settings is not None:
            low = _migrate_process(low_settings, select_arrays(arrays, f"{output}.low."), None)
        members = [
            _migrate_process(member_settings, select_arrays(arrays, f"{output}.{index}."), low)
            for index, (_, member_settings) in enumerate(saved_members)
        ]
        mixtures.append(Mixture(members, [weight for weight, _ in saved_members]))
    model = TableModel(mixtures, arrays["vary"], settings["flat"])
    # The notebooks your_table and your_traces wrote these; a user's notes may reuse the keys.
    notes = settings.get("notes", {})
    if notes.get("chapter") in ("your_table", "your_traces"):
        model.input_ranges = np.array(notes["limits"])
        model.input_names = tuple(notes.get("inputs", ())) or None
    return model


def migrate_mufinn(settings: dict[str, Any], arrays: dict[str, Array]) -> MufinnModel:
    inputs, outputs = Scaler(*arrays["inputs"]), Scaler(*arrays["outputs"])
    network = MuFiNN(len(inputs.shift), len(outputs.shift), 32, torch.Generator())
    network.load_state_dict(select_tensors(arrays, "net."), assign=True)
    return MufinnModel(network, inputs, outputs, settings["flat"])


def _migrate_process(
    settings: dict[str, Any], arrays: dict[str, Array], low: Process | None
) -> Process:
    link, low_link = (Link(*values) for values in settings["links"])
    low_gain, low_is_input, curve_columns = settings["use"]
    warp = InputWarp(*arrays["ranges"])
    if low_is_input:
        warp = warp.append_standardised_column()
    structure = Structure(link, warp, tuple(curve_columns), None, low_link, low_gain, low_is_input)
    parameters = Hyperparameters.from_vector(arrays["hyper"], len(warp.unit))
    # The file has no flag for the use of the low fidelity, which adds four weights.
    if len(parameters.log_weights) > len(InputTerms._fields) + 2 * len(curve_columns):
        if low is None:
            raise ValueError(
                "This file lacks the low-fidelity process that some of the model's members "
                "use, as mfop 0.1 did not write it. Load the table and fit it again."
            )
        structure = replace(structure, low=low)
    process = Process(structure, parameters, arrays["centres"], arrays["alpha"], arrays["factor"])
    if arrays["shrink"].size:
        process.shrinkage = arrays["shrink"]
    return process
