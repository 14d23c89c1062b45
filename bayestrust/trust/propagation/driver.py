"""Propagation on users' codes, for one set of link weights or for many draws of them."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count
from bayestrust.core.errors import InputError, LimitError
from bayestrust.core.tasks import checkpoint
from bayestrust.data.links import Links
from bayestrust.trust.propagation import gao, tidal_mole
from bayestrust.trust.propagation.gao import Tally, Views, Walk, Window

RULES = ("gao", "average", "discounted", "tidal", "mole")
MAX_DEPTH = 6
SOURCES_PER_CALL = 128
_SLACK = 1e-7  # so that rounding, in single precision too, never decides a tie with a threshold
_LANES = 32
_BUFFER = 2**22


class Settings(NamedTuple):
    """A rule with its thresholds, in the form that the kernels take."""

    depth: int
    rule: int
    sigma: float
    tau: float
    floor: float = -np.inf

    @classmethod
    def checked(cls, depth: int, rule: str, sigma: float, tau: float) -> Settings:
        check_count(depth, "depth")
        check_choice(rule, RULES, "rule")
        if depth > MAX_DEPTH:
            raise LimitError(
                f"depth is {depth} and the limit is {MAX_DEPTH}; in a social graph, "
                "depth=3 or 4 already reaches most people"
            )
        if not isinstance(sigma, Real) or not 0 < sigma <= 1:
            raise InputError(f"sigma must be above 0 and at most 1; got {sigma!r}")
        if not isinstance(tau, Real) or not 0 <= tau <= 1:
            raise InputError(f"tau must lie from 0 to 1; got {tau!r}")
        keep = 1 - _SLACK
        return cls(int(depth), RULES.index(rule), float(sigma) * keep, float(tau) * keep)

    def walk(self, links: Links, weights: np.ndarray, first: int = 0, lanes: int = 1) -> Walk:
        return Walk(links.outgoing, weights, first, (0,) * lanes, *self[1:])


class Query(NamedTuple):
    """Who asks about whom: the pairs of `source` and `target`, or each source about everyone."""

    source: np.ndarray
    target: np.ndarray | None

    @classmethod
    def everyone(cls, source: np.ndarray) -> Query:
        """The sources must be distinct."""
        return cls(np.asarray(source, np.int32), None)

    @classmethod
    def pairs(cls, source: np.ndarray, target: np.ndarray) -> Query:
        """Pairs may repeat, and may hold the code of an unknown person."""
        return cls(np.asarray(source, np.int32), np.asarray(target, np.int32))


class Reached(NamedTuple):
    """Opinions, with one column of `weight` per draw, and NaN where there is none."""

    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray


def spread(links: Links, weights: np.ndarray, query: Query, settings: Settings) -> Reached:
    """Propagate each column of `weights`, in which NaN marks a link that the draw lacks.

    Pairs come back as asked. Otherwise there is a row for each opinion held in some draw.
    """
    draws = weights.shape[1]
    lanes = _LANES if draws >= _LANES and settings.rule < gao.TIDAL else 1
    firsts = [min(first, draws - lanes) for first in range(0, draws, lanes)]
    groups = _Groups.of(query)
    answer = _aggregated if settings.rule < gao.TIDAL else _along_shortest_paths
    runs = (
        joined(list(answer(links, settings.walk(links, weights, first, lanes), groups, settings)))
        if len(groups.sources)
        else Reached(groups.wanted, groups.wanted, np.empty((0, lanes)))
        for first in firsts
    )
    if query.target is None and len(firsts) == 1:
        return next(runs)
    found = [(pair_keys(run.source, run.target), run.weight) for run in runs]
    if query.target is None:
        keys = pd.unique(np.concatenate([keys for keys, _ in found]))
        query = Query.pairs(keys >> 32, keys & 0xFFFFFFFF)
    assert query.target is not None
    asked, weight = (
        pair_keys(query.source, query.target),
        np.full((len(query.source), draws), np.nan),
    )
    for first, (keys, values) in zip(firsts, found, strict=True):
        rows = pd.Index(keys).get_indexer(asked)
        weight[rows >= 0, first : first + lanes] = values[rows[rows >= 0]]
    return Reached(query.source, query.target, weight)


def trusted_path(
    links: Links, weights: np.ndarray, source: np.ndarray, target: np.ndarray, settings: Settings
) -> np.ndarray:
    """For each pair and draw, whether at most `depth` links, all reaching sigma, join them."""
    only_trust = settings._replace(rule=gao.AVERAGE, tau=0.0, floor=settings.sigma)
    return ~np.isnan(spread(links, weights, Query.pairs(source, target), only_trust).weight)


def pair_keys(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """One int64 per pair of codes. It is negative where either is unknown."""
    return source.astype(np.int64) << 32 | target.astype(np.int64)


def joined(parts: list[Reached]) -> Reached:
    return parts[0] if len(parts) == 1 else Reached(*map(np.concatenate, zip(*parts, strict=True)))


class _Groups(NamedTuple):
    """Source number n asks about `wanted[bounds[n]:bounds[n + 1]]`, or about everyone."""

    sources: np.ndarray
    bounds: np.ndarray
    wanted: np.ndarray
    everyone: bool

    @classmethod
    def of(cls, query: Query) -> _Groups:
        source, target = query
        if target is None:
            bounds = np.zeros(len(source) + 1, np.int64)
            return cls(source.astype(np.int64), bounds, np.empty(0, np.int32), True)
        keys = np.unique(pair_keys(source, target)[(source >= 0) & (target >= 0)])
        sources, starts = np.unique(keys >> 32, return_index=True)
        wanted = (keys & 0xFFFFFFFF).astype(np.int32)
        return cls(sources, np.r_[starts, len(keys)], wanted, False)


def _aggregated(links: Links, walk: Walk, groups: _Groups, settings: Settings) -> Iterator[Reached]:
    people, lanes = len(links.users), len(walk.lanes)
    rows = min(max(_BUFFER // lanes, 2 * people), people * (people + 1))
    layers = np.empty((settings.depth, people), np.int32)
    space = (layers, Views.empty(people, rows, lanes), Views.empty(people, rows, lanes))
    tally, answers = Tally.empty(people, lanes), Views.empty(SOURCES_PER_CALL, rows, lanes)
    ignored = np.zeros(people, bool) if groups.everyone else np.ones(people, bool)
    work = [(0, len(groups.sources), 0, people)]  # ranges of sources, and of targets
    while work:
        checkpoint(0)
        first, last, low, high = work.pop()
        sources = groups.sources[first : min(last, first + SOURCES_PER_CALL)]
        asked = (sources, groups.bounds[first:], groups.wanted, Window(low, high, ignored))
        done = gao.aggregate_sources(walk, *asked, *space, tally, answers)
        if first + max(done, 1) < last:
            work.append((first + max(done, 1), last, low, high))
        if done:
            source = sources[:done].astype(np.int32).repeat(np.diff(answers.end[:done], prepend=0))
            target, value = answers.target[: len(source)], answers.value[: len(source)]
            yield Reached(source, target.astype(np.int32), value.copy())
        else:
            # One source's neighbourhood outgrew the buffers: take her targets in quarters.
            step = -((low - high) // 4)
            work += [(first, first + 1, at, min(at + step, high)) for at in range(low, high, step)]


def _along_shortest_paths(
    links: Links, walk: Walk, groups: _Groups, settings: Settings
) -> Iterator[Reached]:
    if not np.shares_memory(walk.weights, links.weight):
        weight = walk.weights[:, walk.first]
        links = Links(links.users, links.source, links.target, weight).select(~np.isnan(weight))
    outgoing, search = links.outgoing, tidal_mole.Search.empty(len(links.users))
    for number, source in enumerate(groups.sources):
        checkpoint(0)
        if settings.rule == gao.MOLE:
            target, value = tidal_mole.mole_trust(
                outgoing, source, settings.depth, walk.sigma, search
            )
        else:
            size = tidal_mole.flood(outgoing, source, settings.depth - 1, walk.sigma, search)
            near = search.queue[:size]
            target = groups.wanted[groups.bounds[number] : groups.bounds[number + 1]]
            target = tidal_mole.rated_by(outgoing, near) if groups.everyone else target
            value = tidal_mole.tidal_trust(links.incoming, target, search)
            search.level[near] = 0
        held = np.abs(value) >= walk.tau
        faint = np.flatnonzero(np.abs(value) < walk.tau)
        linked = outgoing.column[outgoing.start[source] : outgoing.start[source + 1]]
        held[faint] = np.isin(target[faint], linked) if len(faint) else False
        if settings.rule == gao.MOLE and not groups.everyone:
            wanted = groups.wanted[groups.bounds[number] : groups.bounds[number + 1]]
            held &= np.isin(target, wanted)
        yield Reached(np.full(held.sum(), source, np.int32), target[held], value[held, None])
