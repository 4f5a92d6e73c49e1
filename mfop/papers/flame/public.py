"""Two public data sets, read from a local directory, and downloaded only on request.

Indentation: Lu, Dao, Kumar, Ramamurty, Karniadakis and Suresh, PNAS 117 (2020) 7052; Apache-2.0.
Hydrogen simulations: compiled by Lu and Yang, Acta Mech. Sin. 38 (2022) 121504; MIT.
"""

import json
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mfop.data.arrays import Array
from mfop.data.io.sheets import read_columns

BASE_URLS = {
    "indentation": "https://raw.githubusercontent.com/lululxvi/deep-learning-for-indentation/"
    "0b4b97f156dc923d92667a0ccd043d5821530292/data/",
    "turbulent_burning_velocity": "https://raw.githubusercontent.com/YYgroup/STmodel/"
    "dc1282cd1b540258e02f6400bb0f38f43374f6ce/data/cases/",
}
CHECKSUMS = {
    "indentation": {
        "FEM_70deg.csv": "620d3f4b09fdb876dd935c8361344317551b204f0a57e785dc56100d82e007ad",
        "Berkovich.csv": "90f13f154cfd7934b45a60ae5d05447ea33def9e342f2cf4b771824a20e5bf61",
        "Al6061.csv": "86e9e4e96bb88e010c6608f8e6673605c28773bf2eafcbbaacd8a76c4ec819d5",
        "Al7075.csv": "2e317b4b102d186b28591cd710273e363f31b989554e4790af9f20df3195378f",
    },
    "turbulent_burning_velocity": {
        "Lu_2020.json": "3bd931796605c6c07d44d96d99855a356276c6fc493ceb8431bbea6ae9dc6efc"
    },
}
_INDENT_INPUTS = ["C (GPa)", "dP/dh (N/m)", "Wp/Wt"]
_SPECIMEN_POISSON_RATIO = 0.3
_INDENTER_POISSON_RATIO = 0.07
_INDENTER_MODULUS = 1100  # GPa
_SIMULATED_DEPTH = 0.2  # µm


class Samples(NamedTuple):
    """Inputs `x` as (rows, features), and targets `y` as (rows, outputs)."""

    x: Array
    y: Array


def find_data_directory(directory: str | Path | None = None) -> Path | None:
    """`directory`, or else MFOP_DATA, if it has every file. None if neither is set."""
    directory = directory or os.environ.get("MFOP_DATA")
    if not directory:
        return None
    root = Path(directory).expanduser()
    missing_paths = []
    for dataset, checksums in CHECKSUMS.items():
        for filename in checksums:
            if not (root / dataset / filename).is_file():
                missing_paths.append(f"{dataset}/{filename}")
    if missing_paths:
        raise ValueError(
            f"expected the public data in {root}, but it lacks {', '.join(missing_paths)}; "
            "download it with mfop.papers.flame.public.download_data(directory)"
        )
    return root


def download_data(directory: str | Path) -> Path:
    """Download the five files into `directory`, and verify the SHA-256 of each."""
    import pooch  # imported lazily, because the import can warn in a notebook

    root = Path(directory).expanduser()
    for dataset, checksums in CHECKSUMS.items():
        for filename, checksum in checksums.items():
            url = BASE_URLS[dataset] + filename
            pooch.retrieve(url, checksum, fname=filename, path=root / dataset)
    return root


def read_simulated_indents(path: Path) -> Samples:
    """Inputs (C, dP/dh, Wp/Wt) and targets (E*, yield stress) in GPa, with the authors' filter."""
    table = read_columns(path, [*_INDENT_INPUTS, "E (GPa)", "sy (GPa)", "n"])
    young_modulus, yield_stress, hardening_exponent = table[:, 3:].T
    specimen_compliance = (1 - _SPECIMEN_POISSON_RATIO**2) / young_modulus
    indenter_compliance = (1 - _INDENTER_POISSON_RATIO**2) / _INDENTER_MODULUS
    reduced_modulus = 1 / (specimen_compliance + indenter_compliance)
    targets = np.column_stack([reduced_modulus, yield_stress])
    is_excluded = (hardening_exponent > 0.3) & (yield_stress / reduced_modulus >= 0.03)
    return Samples(table[~is_excluded, :3], targets[~is_excluded])


def read_measured_indents(path: Path) -> Samples:
    """As `read_simulated_indents`, with dP/dh scaled to the simulations' depth and tip shape."""
    table = read_columns(path, [*_INDENT_INPUTS, "E* (GPa)", "sy (GPa)", "hm (um)"])
    depth = table[:, 5]
    table[:, 1] *= _SIMULATED_DEPTH / depth * 1.128 / 1.167  # the ratio of the tips' shape factors
    return Samples(table[:, :3], table[:, 3:5])


def read_hydrogen_simulations(path: Path) -> Samples:
    """Inputs (u'/s_L, pressure in the case's name) and the target s_T/s_L, sorted by pressure."""
    try:
        rows = []
        for case_name, simulations in json.loads(path.read_bytes())["cases"].items():
            pressure = case_name.split("_")[1].removeprefix("p-")
            for simulation in simulations:
                rows.append([simulation["ur"], pressure, simulation["sr"]])
        table = np.asarray_chkfinite(rows, dtype=float)
        table = table[np.lexsort(table.T[:2])]
        return Samples(table[:, :2], table[:, 2:])
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(
            f"expected {path} as published, with numbers ur and sr under cases, got {error!r}; "
            "download it again"
        ) from error
