"""Training on a few of each case's sites (the flow paper's Section 4.2 and Algorithm 1)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mfop.data.arrays import Array, validate_integer


@dataclass(frozen=True)
class Subsampling:
    """Train on a few spatial points of each case, at every time.

    Parameters
    ----------
    sites : int, default 256
        The number of spatial points for each case.
    redrawn : bool, default False
        Draws new points at each epoch, which is as many points as the subsample holds. Redrawn
        points may repeat; fixed ones do not.
    ratio : float, default 0.1
        The paper's r. Given a guide, this fraction of the points follows its probabilities, and
        the rest is uniform.

    Raises
    ------
    ValueError
        If `sites` is not a positive integer, or `ratio` is not between 0 and 1.

    Examples
    --------
    >>> subsampling = mfop.training.subsampling.Subsampling(sites=16)
    >>> subsampling.choose_sites(128**2, np.random.default_rng(0)).shape
    (16,)
    """

    type_tag = "Subsampling"
    sites: int = 16**2
    redrawn: bool = False
    ratio: float = 0.1

    def __post_init__(self) -> None:
        validate_integer(self.sites, "sites")
        if not 0 <= self.ratio <= 1:
            raise ValueError(f"ratio must lie between 0 and 1, got {self.ratio!r}")

    def choose_sites(
        self,
        site_count: int,
        generator: np.random.Generator,
        guide: Sequence[Array] | None = None,
        case: int = 0,
    ) -> Array:
        """Distinct sites for one case, guided ones first (Algorithm 1, lines 13 and 14).

        The uniform ones are the same with and without a guide, which pairs such runs closely.
        """
        shuffled = generator.permutation(site_count)
        arrival_times = generator.exponential(size=site_count)
        if guide is None:
            return shuffled[: self.sites]
        # The first arrivals of an exponential race are a weighted draw without replacement.
        guided_count = round(min(self.sites, site_count) * self.ratio)
        guided = np.argsort(-guide[case] / arrival_times, kind="stable")[:guided_count]
        return np.concatenate([guided, shuffled[~np.isin(shuffled, guided)]])[: self.sites]
