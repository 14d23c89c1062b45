"""Resistance to injected profiles: surges of ratings from people whom nobody trusts."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph
from scipy.special import bdtrc, betaln

from bayestrust.data.dataset import Dataset
from bayestrust.data.links import Links

_CHANCE = 1e-4  # a count of untrusted raters is a surge if honest items reach it this rarely
_LEAST_CLUMPING = 0.01
_BANDS = 5  # a longer scale is cut into this many bands, each counted as one rating


def vouched_for(links: Links) -> np.ndarray:
    """Whether trust reaches each user from the community's core, its largest trusting cycle.

    So a ring of accounts that only trust each other does not count. In a graph whose core reaches
    under half of those who are trusted at all, any declared trust counts.
    """
    trust, users = links.weight > 0, len(links.users)
    source, target = links.source[trust], links.target[trust]
    trusted = np.bincount(target, minlength=users) > 0
    graph = sparse.csr_array((np.ones(len(source), bool), (source, target)), shape=(users, users))
    component = csgraph.connected_components(graph, connection="strong")[1]
    core = np.flatnonzero(component == np.bincount(component).argmax())
    reached = np.zeros(users, bool)
    reached[csgraph.breadth_first_order(graph, core[0], return_predecessors=False)] = True
    return reached if len(core) > 1 and 2 * reached.sum() >= trusted.sum() else trusted


def surges(data: Dataset, seed: int) -> np.ndarray:
    """The rows of the ratings to set aside.

    Where implausibly many of those who gave an item one rating are trusted by nobody, a random few
    of its untrusted ratings stay, whatever their values: as many as is usual.
    """
    untrusted = ~vouched_for(data.links)[data.user]
    if data.links.learned or untrusted.all() or not untrusted.any():
        return np.empty(0, np.int64)
    band = data.level.astype(np.int64) * _BANDS // max(len(data.scale), _BANDS)
    cell = pd.factorize(data.item.astype(np.int64) * _BANDS + band)[0]
    raters = np.bincount(cell)
    strangers = np.bincount(cell[untrusted], minlength=len(raters))
    share, clumping = _usual(strangers, raters)
    flooded = (strangers > 2) & (bdtrc(strangers - 1, raters, share) < _CHANCE)
    for at in np.flatnonzero(flooded):
        flooded[at] = _tail(strangers[at], raters[at], share, clumping) < _CHANCE
    surged = np.isin(data.item, data.item[flooded[cell]])
    suspects = np.random.default_rng(seed).permutation(np.flatnonzero(untrusted & surged))
    suspects = suspects[np.argsort(data.item[suspects], kind="stable")]
    item = data.item[suspects]
    place = np.arange(len(item)) - np.searchsorted(item, item)
    trusted = np.bincount(data.item[~untrusted], minlength=len(data.items))
    return np.sort(suspects[place >= np.round(share / (1 - share) * (trusted[item] + 1))])


def _usual(strangers: np.ndarray, raters: np.ndarray) -> tuple[float, float]:
    """The share of untrusted raters, and their correlation within a cell.

    Both are averages over cells, which a few flooded ones cannot inflate as they do the ratings.
    """
    shares, several = strangers / raters, raters > 2
    share = float(np.average(shares, weights=np.sqrt(raters)))
    squares = (shares[several] - share) ** 2 * raters[several] / (share * (1 - share))
    excess = ((squares - 1) / (raters[several] - 1)).clip(max=1)
    return share, float(np.clip(excess.sum() / max(len(excess), 1), _LEAST_CLUMPING, 0.5))


def _tail(count: int, total: int, share: float, clumping: float) -> float:
    """The beta-binomial chance of `count` or more, where `clumping` is the trials' correlation."""
    hits, size = np.arange(count, total + 1), 1 / clumping - 1
    a, b, misses = share * size, (1 - share) * size, total - hits
    ways = -np.log(total + 1) - betaln(hits + 1, misses + 1)
    return float(np.exp(ways + betaln(hits + a, misses + b) - betaln(a, b)).sum())
