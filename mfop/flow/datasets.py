"""The flow paper's data sets: simulated once, cached, and memory-mapped."""

import math
import threading
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from mfop.data.arrays import Array
from mfop.data.cache import (
    acquire_write_lock,
    compute_digest,
    compute_source_digest,
    get_cache_directory,
)
from mfop.data.fields import Fields
from mfop.data.files import check_free_resources, replace_atomically
from mfop.flow.solver import SNAPSHOTS, create_fields, simulate

_SPLITS = ("train", "validation", "test")
_SOURCES = tuple(
    Path(__file__).with_name(f"{name}.py")
    for name in ("spectral", "stepping", "solver", "datasets")
)
_open_lock = threading.Lock()


@dataclass(frozen=True)
class Dataset:
    """A repeatable set of the flow paper's simulations, with random parameters.

    Each split and resolution draws its own parameters, so fidelities share no case. A smaller set
    is the start of a larger one.

    Parameters
    ----------
    resolution : int
        The number of grid points along each side.
    cases : int
        The number of simulations.
    split : {"train", "validation", "test"}, default "train"
        Selects an independent stream of parameters.
    span : tuple of int, default (1, 3)
        The interval on which var1 and var2 are uniform. The paper's Section 7 uses (5, 7).
    snapshots : int, default 201
        The number of evenly spaced times from 0 to 1 s.

    Examples
    --------
    >>> mfop.flow.Dataset(resolution=32, cases=10, split="test").parameters().shape
    (10, 2)
    """

    type_tag = "Dataset"
    resolution: int
    cases: int
    split: Literal["train", "validation", "test"] = "train"
    span: tuple[int, int] = (1, 3)
    snapshots: int = SNAPSHOTS

    def parameters(self) -> Array:
        generator = np.random.default_rng([_SPLITS.index(self.split), self.resolution, *self.span])
        return generator.uniform(*self.span, size=(self.cases, 2))

    def load(self) -> Fields:
        """Read the simulations from the cache, and run them first if they are not there.

        Returns
        -------
        Fields
            The vorticity over t, y and x, as a read-only memory map.

        Raises
        ------
        ValueError
            If a size is out of range, or the cache's disk has too little space.

        Examples
        --------
        >>> mfop.flow.Dataset(resolution=8, cases=2, snapshots=3).load().values.shape
        (2, 3, 8, 8)
        """
        directory = get_cache_directory("flow", compute_source_digest(*_SOURCES))
        path = directory / f"{compute_digest(asdict(self))}.npy"
        with acquire_write_lock(path):
            if not path.exists():
                self._write_simulations(path)
        with _open_lock:  # opening checks every value, which threads need do only once
            return _open_fields(self, path)

    def _write_simulations(self, path: Path) -> None:
        shape = (self.cases, self.snapshots, self.resolution, self.resolution)
        check_free_resources(
            str(self), memory_bytes=0, disk_bytes=4 * math.prod(shape), output_directory=path.parent
        )
        with replace_atomically(path) as temporary:
            out = np.lib.format.open_memmap(temporary, "w+", np.float32, shape)
            simulate(self.parameters(), self.resolution, snapshots=self.snapshots, out=out)
            del out  # unmapped before the file is moved


@lru_cache(maxsize=32)
def _open_fields(dataset: Dataset, path: Path) -> Fields:
    return create_fields(dataset.parameters(), np.load(path, mmap_mode="r"))
