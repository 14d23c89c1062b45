"""Shilling detection: items with implausibly many like ratings from users whom nobody trusts."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph
from scipy.special import bdtrc

from bayestrust.data.dataset import Dataset
from bayestrust.data.links import Links

_SIGNIFICANCE = 1e-4  # a count of untrusted raters is an attack if honest items reach it so rarely
_LEAST_ATTACKERS = 3
_LEAST_CORRELATION, _MOST_CORRELATION = 0.01, 0.5
_BANDS = 5  # a longer scale is cut into this many bands, each counted as one rating


def reachable_from_core(links: Links) -> np.ndarray:
    """Whether trust reaches each user from the largest strongly connected component.

    That core is the set of trusted seeds, so a ring of accounts that only trust each other does not
    count. If it reaches under half of the users who are trusted at all, any declared trust counts.
    """
    is_trust, users = links.weight > 0, len(links.users)
    source, target = links.source[is_trust], links.target[is_trust]
    trusted = np.bincount(target, minlength=users) > 0
    graph = sparse.csr_array((np.ones(len(source), bool), (source, target)), shape=(users, users))
    _, component = csgraph.connected_components(graph, connection="strong")
    core = np.flatnonzero(component == np.bincount(component).argmax())
    reached = np.zeros(users, bool)
    reached[csgraph.breadth_first_order(graph, core[0], return_predecessors=False)] = True
    return reached if len(core) > 1 and 2 * reached.sum() >= trusted.sum() else trusted


def detect_shilling(data: Dataset, seed: int) -> np.ndarray:
    """The rows of the ratings to set aside.

    A cell holds the ratings of one item in one band of the scale. An item is under attack if one of
    its cells has implausibly many untrusted raters. A random few of its untrusted ratings then
    stay, whatever their values: as many as is usual beside its trusted ones.
    """
    untrusted = ~reachable_from_core(data.links)[data.user]
    if data.links.learned or untrusted.all() or not untrusted.any():
        return np.empty(0, np.int64)
    band = data.level.astype(np.int64) * _BANDS // max(len(data.scale), _BANDS)
    cell, _ = pd.factorize(data.item.astype(np.int64) * _BANDS + band)
    raters = np.bincount(cell)
    untrusted_raters = np.bincount(cell[untrusted], minlength=len(raters))
    share, correlation = _fit_beta_binomial(untrusted_raters, raters)
    attacked_cell = _is_implausible(untrusted_raters, raters, share, correlation)
    on_attacked_item = np.isin(data.item, data.item[attacked_cell[cell]])

    suspects = np.random.default_rng(seed).permutation(np.flatnonzero(untrusted & on_attacked_item))
    suspects = suspects[np.argsort(data.item[suspects], kind="stable")]
    item = data.item[suspects]
    position_in_item = np.arange(len(item)) - np.searchsorted(item, item)
    trusted_raters = np.bincount(data.item[~untrusted], minlength=len(data.items))
    usual_count = np.round(share / (1 - share) * (trusted_raters[item] + 1))
    return np.sort(suspects[position_in_item >= usual_count])


def _fit_beta_binomial(untrusted: np.ndarray, raters: np.ndarray) -> tuple[float, float]:
    """The share of untrusted raters and their correlation within a cell, by moments.

    Both are averages over cells. A few attacked cells could inflate an average over ratings.
    """
    shares, several = untrusted / raters, raters > 2
    share = float(np.average(shares, weights=np.sqrt(raters)))
    z_squared = (shares[several] - share) ** 2 * raters[several] / (share * (1 - share))
    correlations = ((z_squared - 1) / (raters[several] - 1)).clip(max=1)
    mean = correlations.sum() / max(len(correlations), 1)
    return share, float(np.clip(mean, _LEAST_CORRELATION, _MOST_CORRELATION))


def _is_implausible(
    untrusted: np.ndarray, raters: np.ndarray, share: float, correlation: float
) -> np.ndarray:
    """Whether each count lies in the far tail of both the binomial and the beta-binomial."""
    found = (untrusted >= _LEAST_ATTACKERS) & (bdtrc(untrusted - 1, raters, share) < _SIGNIFICANCE)
    if found.any():
        from scipy.stats import betabinom  # slow to import, and most data never comes here

        concentration = 1 / correlation - 1
        a, b = share * concentration, (1 - share) * concentration
        found[found] = betabinom.sf(untrusted[found] - 1, raters[found], a, b) < _SIGNIFICANCE
    return found
