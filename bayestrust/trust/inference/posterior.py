"""Each link's posterior over distrust, no edge and trust, and over its strength."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.compiled import fast_kernel, inline_kernel
from bayestrust.core.parallel import blocks
from bayestrust.data.dataset import Dataset
from bayestrust.data.links import Links
from bayestrust.trust.inference.likelihood import (
    CELLS,
    RHO,
    STRENGTHS,
    WEIGHT,
    WIDTH,
    Evidence,
    Sources,
    link_evidence,
)
from bayestrust.trust.inference.prior import (
    NONE,
    LinkPrior,
    claim_of,
    joint,
    learn_prior,
    no_edge_ratio,
)

_BLOCK_VALUES = 4_000_000
_FORCE = np.arctanh(RHO)
# The cells in rising order of weight, with no edge in the middle.
_RISING = np.insert(np.arange(CELLS), STRENGTHS, NONE)
_LOW = np.append(WEIGHT - WIDTH / 2, 0)[_RISING].astype(np.float32)
_SPAN = np.where(_RISING == NONE, 0, WIDTH).astype(np.float32)
# A binary search without branches. Unsigned indices spare the check for negative ones.
_HALVINGS = np.array([16, 8, 4, 2, 1, 1], np.uint64)


class _Rows(NamedTuple):
    """Every distinct posterior: first one per claim, which links without evidence share."""

    table: np.ndarray
    claim: np.ndarray
    relative: np.ndarray
    no_edge: np.ndarray


@dataclass(frozen=True, eq=False)
class LinkPosterior:
    """The posterior of each link, in the order of the links that it was made from."""

    prior: LinkPrior
    claim: np.ndarray
    evidence: Evidence

    def __len__(self) -> int:
        return len(self.claim)

    @property
    def mean(self) -> np.ndarray:
        return self._moments[self._row, 2]

    @property
    def mean_square(self) -> np.ndarray:
        return self._moments[self._row, 4]

    @property
    def p_trust(self) -> np.ndarray:
        return self._moments[self._row, 1]

    @property
    def p_distrust(self) -> np.ndarray:
        return self._moments[self._row, 0]

    @property
    def support(self) -> np.ndarray:
        """The log Bayes factor of an edge of either sign against none."""
        support, claims = np.zeros(len(self)), len(self.prior.table)
        support[self.evidence.link] = np.log(self._moments[claims:, 3]) + self.evidence.log_peak
        return support

    @property
    def common(self) -> np.ndarray:
        """The number of items that count as evidence."""
        common = np.zeros(len(self), np.int64)
        common[self.evidence.link] = self.evidence.common
        return common

    @property
    def force(self) -> np.ndarray:
        """The mean and the mean square of atanh(rho), as (2, links)."""
        return self._moments[self._row, 5:].T

    def interval(self, prob: float) -> tuple[np.ndarray, np.ndarray]:
        """The central interval of each weight."""
        rows = np.arange(len(self._moments), dtype=np.int32)
        ends = np.tile(np.array([1 - prob, 1 + prob], np.float32) / 2, (len(rows), 1))
        _to_quantiles(ends.clip(0, 1 - 2**-24, out=ends), rows, self._rows)
        lower, upper = ends[self._row].T.astype(float)
        return lower, upper

    def draws(self, draws: int, seed: int = 0, links: np.ndarray | None = None) -> np.ndarray:
        """Weights as float32, (links, draws): of all links, or of those at the given positions."""
        row = self._row if links is None else self._row[links]
        rng, weights = np.random.default_rng(seed), np.empty((len(row), draws), np.float32)
        for block in blocks(len(row), max(1, _BLOCK_VALUES // draws)):
            _to_quantiles(rng.random(dtype=np.float32, out=weights[block]), row[block], self._rows)
        return weights

    @cached_property
    def _rows(self) -> _Rows:
        evidence = self.evidence
        claim = self.claim[evidence.link]
        return _Rows(self.prior.table, claim, evidence.relative, no_edge_ratio(evidence))

    @cached_property
    def _row(self) -> np.ndarray:
        row, link = self.claim.astype(np.int32), self.evidence.link
        row[link] = len(self.prior.table) + np.arange(len(link))
        return row

    @cached_property
    def _moments(self) -> np.ndarray:
        return _moments(self._rows)


def link_posterior(
    data: Dataset,
    liking: np.ndarray,
    *,
    prior: LinkPrior | None = None,
    freshness: np.ndarray | None = None,
    n_jobs: int = -1,
) -> LinkPosterior:
    """The posterior of each of `data.links`.

    `liking` is 2 P(the latent score lay above its mean | the rating) - 1, for each rating and each
    draw of a baseline. Without a `prior`, one is learned; where ratings have times, so is whether
    agreement shows only on the items that the target rated first. `freshness` discounts ratings.
    """
    links = data.links

    def evidence_if(ordered: bool) -> Evidence:
        sources = Sources.of(data, liking, ordered, freshness)
        return link_evidence(sources, links.source, links.target, n_jobs)

    if prior is not None:
        return LinkPosterior(prior, claim_of(links.weight), evidence_if(prior.ordered))
    timed = data.time is not None and (data.time != data.time[:1]).any()
    orders = [True, False] if timed else [False]  # a tie means that no source ever rated first
    rivals = (learned(links, evidence_if(ordered), ordered) for ordered in orders)
    return max(rivals, key=lambda rival: rival[0])[1]


def learned(links: Links, evidence: Evidence, ordered: bool) -> tuple[float, LinkPosterior]:
    """How well the best prior explains this evidence, and the posterior under it."""
    claim = claim_of(links.weight)
    count = counted(links, evidence.link, ordered)
    parameters, score = learn_prior(evidence, claim[evidence.link], count)
    return score, LinkPosterior(LinkPrior(parameters, ordered), claim, evidence)


def counted(links: Links, rows: np.ndarray, ordered: bool) -> np.ndarray:
    """Unless time divides their items, a link and its reverse each count as half."""
    if ordered:
        return np.ones(len(rows))
    source, target = links.source[rows], links.target[rows]
    pair = np.minimum(source, target).astype(np.int64) << 32 | np.maximum(source, target)
    return np.where(pd.Index(pair).duplicated(keep=False), 0.5, 1.0)


@inline_kernel
def _posterior(rows: _Rows, row: int, mass: np.ndarray) -> float:
    """Write one posterior into `mass` up to a factor, and return that factor."""
    k = row - len(rows.table)
    if k >= 0:
        return joint(rows.table[rows.claim[k]], rows.relative[k], rows.no_edge[k], mass)
    for cell in range(CELLS + 1):
        mass[cell] = rows.table[row, cell]
    return 1.0


@fast_kernel
def _moments(rows: _Rows) -> np.ndarray:
    """P(distrust), P(trust), mean weight, an edge's relative likelihood, mean square, `force`."""
    claims = len(rows.table)
    moments, mass = np.empty((claims + len(rows.claim), 7)), np.empty(CELLS + 1)
    for row in range(len(moments)):
        total = _posterior(rows, row, mass)
        distrust = trust = weight = square = force = force_square = 0.0
        for cell in range(STRENGTHS):
            distrust += mass[cell]
            trust += mass[CELLS - 1 - cell]
            weight += WEIGHT[cell] * (mass[cell] - mass[CELLS - 1 - cell])
            square += WEIGHT[cell] ** 2 * (mass[cell] + mass[CELLS - 1 - cell])
            force += _FORCE[cell] * (mass[cell] - mass[CELLS - 1 - cell])
            force_square += _FORCE[cell] ** 2 * (mass[cell] + mass[CELLS - 1 - cell])
        moments[row, 4] = square / total
        edge = 1 - rows.table[row if row < claims else rows.claim[row - claims], NONE]
        moments[row, 0], moments[row, 1] = min(distrust / total, 1.0), min(trust / total, 1.0)
        moments[row, 2], moments[row, 3] = weight / total, (distrust + trust) / edge
        moments[row, 5], moments[row, 6] = force / total, force_square / total
    return moments


@fast_kernel
def _to_quantiles(values: np.ndarray, row: np.ndarray, rows: _Rows) -> None:
    """Replace probabilities by the weights at them. The density is flat within a cell."""
    mass, below = np.empty(CELLS + 1), np.zeros(CELLS + 2, np.float32)
    for k in range(len(row)):
        total, running = _posterior(rows, row[k], mass), 0.0
        for cell in range(CELLS):
            running += mass[_RISING[cell]]
            below[cell + 1] = running / total
        below[CELLS + 1] = 1.0
        for draw in range(values.shape[1]):
            chance, place = values[k, draw], np.uint64(0)
            for step in _HALVINGS:
                place += step * np.uint64(below[place + step] <= chance)
            within = (chance - below[place]) / (below[place + np.uint64(1)] - below[place])
            values[k, draw] = _LOW[place] + within * _SPAN[place]
