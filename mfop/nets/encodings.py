"""Sinusoidal encodings of coordinates (the flow paper's Eq. 5)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn


class Sinusoids(nn.Module):
    """Keeps the columns `kept`, and appends cos and sin of 2π `coordinates @ frequencies`."""

    frequencies: Tensor
    kept: Tensor

    def __init__(self, frequencies: Tensor, kept: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("frequencies", frequencies.float())
        self.register_buffer("kept", torch.tensor(kept, dtype=torch.long))
        self.width = len(kept) + 2 * frequencies.shape[1]

    def forward(self, coordinates: Tensor) -> Tensor:
        with torch.autocast(coordinates.device.type, enabled=False):  # phases need full precision
            phases = coordinates @ (2 * math.pi * self.frequencies)
        return torch.cat([coordinates.index_select(-1, self.kept), phases.cos(), phases.sin()], -1)


@dataclass(frozen=True)
class Encoding:
    """A positional encoding: it replaces coordinates by sines and cosines of random frequencies.

    Parameters
    ----------
    scope : {"time", "space", "all"}, default "time"
        The coordinates to replace.
    sigma : float, default 10
        The paper's σ: the standard deviation of the frequencies, in cycles across the domain.
    size : int, default 32
        The paper's m: the number of features, which must be even.
    whole : bool, default False
        Rounds the frequencies along periodic coordinates to integers, so that the features have
        the domain's period.

    Examples
    --------
    >>> encoding = mfop.nets.encodings.Encoding("time", sigma=10, size=8)
    >>> layer = encoding.build([1, 1], [False, False], has_time=True, generator=torch.Generator())
    >>> layer(torch.zeros(5, 2)).shape  # (t, x) becomes x and 8 features of t
    torch.Size([5, 9])
    """

    type_tag = "Encoding"
    scope: Literal["time", "space", "all"] = "time"
    sigma: float = 10.0
    size: int = 32
    whole: bool = False

    def build(
        self,
        extents: Sequence[float],
        periodic: Sequence[bool],
        has_time: bool,
        generator: torch.Generator,
    ) -> Sinusoids:
        """The layer for coordinates with these `extents`, time first if there is one."""
        columns = range(len(extents))
        time_count = 1 if has_time else 0
        scopes = {"time": columns[:time_count], "space": columns[time_count:], "all": columns}
        if not scopes.get(self.scope) or self.size < 2 or self.size % 2:
            raise ValueError(
                f"{self} needs an even size, and a scope of 'time', 'space' or 'all' that the "
                "data has coordinates for"
            )
        cycles = torch.zeros(len(extents), self.size // 2)
        for column in scopes[self.scope]:
            frequencies = self.sigma * torch.randn(self.size // 2, generator=generator)
            cycles[column] = frequencies.round() if self.whole and periodic[column] else frequencies
        kept = [column for column in columns if column not in scopes[self.scope]]
        return Sinusoids(cycles / torch.tensor(extents)[:, None], kept)
