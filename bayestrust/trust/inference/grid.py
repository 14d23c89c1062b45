"""The grid of weights over which each link's likelihood and posterior are tabulated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# A table over the grid has one column for each cell, from the strongest distrust to the strongest
# trust, and may have a last column for no edge. The kernels are compiled for these sizes.
STRENGTHS = 16  # cells of each sign
CELLS = 2 * STRENGTHS
NO_EDGE = CELLS


@dataclass(frozen=True)
class WeightGrid:
    """A weight is 0, or its size lies in one of `strengths` equal cells from `floor` to 1."""

    floor: float
    strengths: int

    @property
    def width(self) -> float:
        return (1 - self.floor) / self.strengths

    @property
    def weight(self) -> np.ndarray:
        """The signed weight w at the middle of each cell."""
        strength = self.floor + self.width * (np.arange(self.strengths) + 0.5)
        return np.r_[-strength[::-1], strength]

    @property
    def rho(self) -> np.ndarray:
        """The correlation w / (2 - |w|) that a noisy-OR link gives two users' likings."""
        return self.weight / (2 - np.abs(self.weight))


# New likelihoods are computed on this grid. A saved result is read with the grid that it holds.
GRID = WeightGrid(floor=0.3, strengths=STRENGTHS)
