"""What the ratings outside a band say about the honest share inside it.

Where nine honest raters in ten give the top rating, the tenth mostly gives the next one. Fakes
pile up at the end of the scale and leave the other ratings where they were, so a gap opens. How
much a gap proves depends on how many of the data's items polarise honestly, which is learned.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

from bayestrust.core.parallel import blocks

_PROBITS = np.linspace(-3, 3, 21)  # of the share in the band
# The sd of an item's ratings on the probit scale, where that of all ratings is 1; and what the
# data's items are expected to have, counted in items.
_SPREADS = np.array([0.3, 0.45, 0.65, 0.9, 1.25, 1.75, 2.5, 4.0])
_PRIOR_ITEMS = np.array([0.1, 0.3, 2, 6, 2, 0.3, 0.1, 0.1])
_CONCENTRATION = 100.0  # how closely an item's steps follow those of an ordered probit
_LEAST_SHARE = 1e-3  # of a step's usual share, for the slips that even a unanimous audience makes
_LEARNED_ITEMS, _ITERATIONS = 2000, 50
_TABLES_PER_BLOCK = 2048


class ItemShapes(NamedTuple):
    """How honest ratings fall on the steps outside one band, which is at the last steps."""

    usual: np.ndarray  # the share of all ratings at each step outside the band
    spread_shares: np.ndarray  # the share of items that have each of _SPREADS

    @classmethod
    def of(cls, counts: np.ndarray, outside: int) -> ItemShapes:
        """From each item's count at each step, of which the first `outside` are not in the band."""
        usual = counts.sum(axis=0) + 1
        prior = cls((usual / usual.sum())[:outside], _PRIOR_ITEMS / _PRIOR_ITEMS.sum())
        counts = counts[:: len(counts) // _LEARNED_ITEMS + 1]
        place = _place(counts[:, outside:].sum(axis=1), counts[:, :outside].sum(axis=1))
        likelihood = prior._by_spread(counts)[np.arange(len(counts)), place.round().astype(int)]
        likelihood, shares = np.exp(likelihood - likelihood.max(1, keepdims=True)), prior[1]
        for _ in range(_ITERATIONS):
            items = shares * ((1 / (likelihood @ shares)) @ likelihood) + _PRIOR_ITEMS
            shares = items / items.sum()
        return prior._replace(spread_shares=shares)

    def log_probability(self, counts: np.ndarray) -> np.ndarray:
        """Of each row's steps outside the band, for each of _PROBITS, up to a row's constant."""
        found = np.empty((len(counts), len(_PROBITS)))
        for rows in blocks(len(counts), _TABLES_PER_BLOCK):
            terms = self._by_spread(counts[rows])
            highest = terms.max(axis=2)
            found[rows] = highest + np.log(np.exp(terms - highest[..., None]) @ self.spread_shares)
        return found

    def _by_spread(self, counts: np.ndarray) -> np.ndarray:
        """The Dirichlet-multinomial about an ordered probit, as (rows, _PROBITS, _SPREADS)."""
        cutpoints = ndtri(self.usual.cumsum())[:, None, None]
        below = ndtr((cutpoints - cutpoints[-1]) / _SPREADS - _PROBITS[:, None])
        shares = np.diff(below, axis=0, prepend=0) / below[-1]
        shares += _LEAST_SHARE * self.usual[:, None, None]
        total = np.zeros((len(counts), len(_PROBITS), len(_SPREADS)))
        for count, alpha in zip(counts.T, _CONCENTRATION * shares / shares.sum(0), strict=False):
            distinct, row = np.unique(count, return_inverse=True)
            total += (gammaln(distinct[:, None, None] + alpha) - gammaln(alpha))[row]
        return total


class Shapes(NamedTuple):
    """The log probability of each table's steps outside the band, on a grid of shares inside."""

    log_probability: np.ndarray  # (tables, _PROBITS)

    def given(self, table: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        """The log probability, if so many honest ratings lie inside and outside the band."""
        place = _place(inside, outside)
        below = place.astype(np.intp).clip(max=len(_PROBITS) - 2)
        low, high = self.log_probability[table, below], self.log_probability[table, below + 1]
        return low + (place - below) * (high - low)

    def gap(self, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        """How much likelier each table's steps would be, as a log, with fewer in the band."""
        is_lower = np.arange(len(_PROBITS)) <= _place(inside, outside)[:, None]
        best = self.log_probability.max(axis=1, where=is_lower, initial=-np.inf)
        return best - self.given(np.arange(len(inside)), inside, outside)


def _place(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Where the share in the band lies on the grid."""
    probit = ndtri((inside + 0.5) / (inside + outside + 1))
    return np.interp(probit, _PROBITS, np.arange(len(_PROBITS)))
