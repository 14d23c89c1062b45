"""What two people's ratings of the same items say about a link between them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from bayestrust.core.compiled import fast_kernel, inline_kernel, kernel
from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.data.sparse import Rows, group_rows
from bayestrust.ordinal import fastmath

# A link's weight is 0, or lies in one of these cells, from strong distrust to strong trust.
FLOOR, STRENGTHS = 0.3, 16
CELLS, WIDTH = 2 * STRENGTHS, (1 - FLOOR) / STRENGTHS
_STRENGTH = FLOOR + WIDTH * (np.arange(STRENGTHS) + 0.5)
WEIGHT = np.r_[-_STRENGTH[::-1], _STRENGTH]
RHO = WEIGHT / (2 - np.abs(WEIGHT))

_BLOCK_RATINGS = 2_000_000
_SAFE_RUN = 128  # this many factors can neither overflow nor underflow


class Overlap(NamedTuple):
    """Pair `link[k]` has its common items in `start[k]:start[k + 1]`, as rows of the ratings."""

    link: np.ndarray
    start: np.ndarray
    source_row: np.ndarray
    target_row: np.ndarray


class Evidence(NamedTuple):
    """For the links that have common items: P(data | weight) / P(data | no edge) in each cell.

    That ratio is `relative * exp(log_peak)`.
    """

    link: np.ndarray
    common: np.ndarray
    relative: np.ndarray  # float32, (links, CELLS)
    log_peak: np.ndarray

    @classmethod
    def from_logs(cls, link: np.ndarray, common: np.ndarray, logs: np.ndarray) -> Evidence:
        """From log likelihoods, up to a constant per row, of each cell and last of no edge."""
        peak = logs[:, :CELLS].max(axis=1)
        relative = np.exp(logs[:, :CELLS] - peak[:, None]).astype(np.float32)
        return cls(link, common, relative, (peak - logs[:, CELLS]).astype(float))

    @classmethod
    def joined(cls, parts: Iterable[Evidence]) -> Evidence:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Crowd(NamedTuple):
    """How hard the links pull on each rating, in half log odds that it exceeds its mean."""

    liking: np.ndarray  # of each rating, averaged over draws
    moments: np.ndarray  # (2, links): the mean and the mean square of each link's signed force
    pull: np.ndarray  # on each rating, the mean and
    doubt: np.ndarray  # the variance of the sum over all links

    def own(self, overlap: Overlap) -> tuple[np.ndarray, np.ndarray]:
        """Each common item's part in `pull` and in `doubt`."""
        force, square = self.moments[:, overlap.link].repeat(np.diff(overlap.start), axis=1)
        pull = force * self.liking[overlap.target_row]
        return pull, square - pull**2


class Context(NamedTuple):
    """What alters each common item's factor. An empty array alters nothing."""

    power: np.ndarray
    lean: np.ndarray  # the source's expected liking, given her other links
    room: np.ndarray  # the share of a link's effect that survives the doubt about those


class Sources(NamedTuple):
    """The ratings as evidence. With `time`, an item counts unless the source rated it first."""

    by_user: Rows
    items: int
    liking: np.ndarray  # float32, (ratings, draws)
    time: np.ndarray | None
    freshness: np.ndarray | None  # the power to which each rating's evidence is raised
    crowd: Crowd | None

    @classmethod
    def of(
        cls,
        data: Dataset,
        liking: np.ndarray,
        ordered: bool,
        freshness: np.ndarray | None = None,
        crowd: Crowd | None = None,
    ) -> Sources:
        if liking.ndim != 2 or len(liking) != len(data):
            raise ValueError(f"liking has the shape {liking.shape}, for {len(data)} ratings")
        liking = np.ascontiguousarray(liking, np.float32)
        time = data.time if ordered else None
        return cls(data.by_user, len(data.items), liking, time, freshness, crowd)


class PairBlock(NamedTuple):
    """Pairs of users, grouped by the one with more ratings."""

    link: np.ndarray
    source: np.ndarray
    target: np.ndarray


def link_evidence(
    sources: Sources, source: np.ndarray, target: np.ndarray, n_jobs: int = -1
) -> Evidence:
    tasks = pair_blocks(sources.by_user, source, target)
    return Evidence.joined(map_tasks(_block_evidence, tasks, shared=(sources,), n_jobs=n_jobs))


def pair_blocks(by_user: Rows, source: np.ndarray, target: np.ndarray) -> list[PairBlock]:
    """Blocks of about equal work. A pair costs the shorter of its two lists of ratings."""
    count, link = np.diff(by_user.start), np.arange(len(source))
    busier = np.where(count[source] >= count[target], source, target)
    link = group_rows(busier, link, link, (len(count), len(link))).entry
    work = np.cumsum(np.minimum(count[source], count[target])[link])
    cuts = np.flatnonzero(np.diff(work // _BLOCK_RATINGS)) + 1
    return [PairBlock(part, source[part], target[part]) for part in np.split(link, cuts)]


def common_items(block: PairBlock, sources: Sources) -> Overlap:
    link, source_row, target_row = _intersect(block, sources.by_user, sources.items)
    if sources.time is not None:
        kept = sources.time[target_row] <= sources.time[source_row]
        link, source_row, target_row = link[kept], source_row[kept], target_row[kept]
    first = np.flatnonzero(np.diff(link, prepend=-1))
    return Overlap(link[first], np.append(first, len(link)), source_row, target_row)


def context(overlap: Overlap, sources: Sources) -> Context:
    power = lean = room = np.empty(0, np.float32)
    if (fresh := sources.freshness) is not None:
        # An item is as fresh as the later of its two ratings.
        power = np.maximum(fresh[overlap.source_row], fresh[overlap.target_row])
    if (crowd := sources.crowd) is not None:
        pull, doubt = crowd.own(overlap)
        # The mean of tanh over a normal spread is close to a flatter tanh of the mean.
        room = (1 + np.pi / 2 * (crowd.doubt[overlap.source_row] - doubt).clip(0)) ** -0.5
        lean = np.tanh(room * (crowd.pull[overlap.source_row] - pull)).clip(-0.99, 0.99)
    return Context(*(part.astype(np.float32, copy=False) for part in (power, lean, room)))


def weigh(overlap: Overlap, sources: Sources) -> Evidence:
    ratios = _ratios(overlap, sources.liking, context(overlap, sources))
    return Evidence(overlap.link, np.diff(overlap.start), *ratios)


def _block_evidence(block: PairBlock, sources: Sources) -> Evidence:
    return weigh(common_items(block, sources), sources)


@kernel
def _intersect(
    block: PairBlock, by_user: Rows, items: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lay out the busier user's ratings by item, once, and look the other's items up there."""
    start, item, entry = by_user.start, by_user.column, by_user.entry
    room = 0
    for k in range(len(block.link)):
        source, target = block.source[k], block.target[k]
        room += min(start[source + 1] - start[source], start[target + 1] - start[target])
    link, rows = np.empty(room, np.int32), np.empty((2, room), np.int32)
    place = np.full(items, -1, np.int32)
    found, laid_out = 0, -1
    for k in range(len(block.link)):
        source, target = block.source[k], block.target[k]
        side = int(start[source + 1] - start[source] < start[target + 1] - start[target])
        busier, other = (target, source) if side else (source, target)
        first, last = start[busier], start[busier + 1]
        if busier != laid_out:
            laid_out = busier
            for at in range(first, last):
                place[item[at]] = at
        for at in range(start[other], start[other + 1]):
            if first <= place[item[at]] < last:
                link[found] = block.link[k]
                rows[side, found], rows[1 - side, found] = entry[place[item[at]]], entry[at]
                found += 1
    return link[:found], rows[0, :found], rows[1, :found]


@fast_kernel
def _ratios(
    overlap: Overlap, liking: np.ndarray, context: Context
) -> tuple[np.ndarray, np.ndarray]:
    """The mean over draws of the product over common items of (1 + rho m_source m_target)."""
    links, draws = len(overlap.link), liking.shape[1]
    relative, log_peak = np.empty((links, CELLS), np.float32), np.empty(links)
    (_, _, source_row, target_row), (power, lean, room) = overlap, context
    product, total = np.empty(CELLS), np.empty(CELLS)
    for k in range(links):
        first, last = overlap.start[k], overlap.start[k + 1]
        total[:], log_total = 0.0, 0.0
        for draw in range(draws):
            product[:], log_product = 1.0, 0.0
            for at in range(first, last):
                mine, theirs = liking[source_row[at], draw], liking[target_row[at], draw]
                agreed, foreseen = mine * theirs, f32(0)
                if len(lean):
                    agreed, foreseen = _given_others(mine, room[at] * theirs, lean[at])
                if len(power):
                    for cell in range(CELLS):
                        factor = f32((1 + RHO[cell] * agreed) / (1 + RHO[cell] * foreseen))
                        product[cell] *= fastmath.exp(power[at] * fastmath.log(factor))
                elif foreseen:
                    for cell in range(CELLS):
                        product[cell] *= (1 + RHO[cell] * agreed) / (1 + RHO[cell] * foreseen)
                else:
                    for cell in range(CELLS):
                        product[cell] *= 1 + RHO[cell] * agreed
                if (at - first) % _SAFE_RUN == _SAFE_RUN - 1:
                    log_product += _rescale(product)
            old, new = 1.0, 1.0
            if draw == 0:
                log_total = log_product
            elif log_product != log_total:
                larger = max(log_total, log_product)
                old, new = np.exp(log_total - larger), np.exp(log_product - larger)
                log_total = larger
            for cell in range(CELLS):
                total[cell] = old * total[cell] + new * product[cell]
        log_peak[k] = log_total + _rescale(total) - np.log(draws)
        for cell in range(CELLS):
            relative[k, cell] = total[cell]
    return relative, log_peak


@inline_kernel
def _given_others(mine: f32, theirs: f32, lean: f32) -> tuple[f32, f32]:
    """The agreement once the other links sharpen the source's liking, and what they foresaw."""
    return theirs * (mine + lean) / (f32(1) + mine * lean), theirs * lean


@inline_kernel
def _rescale(values: np.ndarray) -> float:
    """Divide by the largest value, and return its logarithm."""
    peak = values[0]
    for cell in range(CELLS):
        peak = max(peak, values[cell])
    for cell in range(CELLS):
        values[cell] /= peak
    return np.log(peak)
