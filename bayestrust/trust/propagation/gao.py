"""The kernels of the rule of Gao, Baras and Golbeck (2015): first aggregate, then propagate.

A link is *trusted* if its weight reaches sigma. Layer d of a source holds the users to whom d
trusted links lead, without passing through the source again; a user may be in several layers.
The opinions of the deepest layer are its own links. Each layer above combines the opinions of
the layer below, up to layer 0, which is the source.

Several draws of the link weights share one traversal of the graph, each in its own *lane* of the
innermost loops. NaN stands for "no link" or "no opinion" in a lane. Indices in those loops are
cast to unsigned integers, which spares Numba's test for negative ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.data.sparse import Rows
from bayestrust.trust.propagation.query import TargetsBySource
from bayestrust.trust.propagation.rules import DISCOUNTED, GAO, PropagationSettings

BUFFER_FULL = -1
# The sums over user i's trusted neighbours j who hold an opinion of k: of w_ij w_jk, w_ij and 1.
_PRODUCT_SUM, _WEIGHT_SUM, _COUNT = _SUMS = (0, 1, 2)


class DrawBatch(NamedTuple):
    """A graph under some consecutive draws of its weights, and the rule to apply to them."""

    outgoing: Rows
    weights: np.ndarray  # (links, draws); NaN where a draw has no such link
    first_draw: int  # the draw in lane 0
    lanes: tuple[int, ...]  # only its length counts, which Numba treats as a constant
    settings: PropagationSettings

    @classmethod
    def of(
        cls,
        outgoing: Rows,
        weights: np.ndarray,
        settings: PropagationSettings,
        draws: range = range(1),
    ) -> DrawBatch:
        return cls(outgoing, weights, draws.start, (0,) * len(draws), settings)


class SourceLayer(NamedTuple):
    """The users of one layer, and the source whose layer it is."""

    source: int
    users: np.ndarray


class TargetFilter(NamedTuple):
    """The targets of the opinions to compute: codes from `low` up to `high`, unless `ignored`."""

    low: int
    high: int
    ignored: np.ndarray


class OpinionRows(NamedTuple):
    """Some users' opinions: those of user i are the rows `begin[i]:end[i]`."""

    begin: np.ndarray
    end: np.ndarray
    target: np.ndarray
    value: np.ndarray  # (rows, lanes)

    @classmethod
    def empty(cls, n_users: int, rows: int, lanes: int) -> OpinionRows:
        begin, end = np.zeros(n_users, np.int64), np.zeros(n_users, np.int64)
        return cls(begin, end, np.empty(rows, np.uint32), np.empty((rows, lanes)))


class OpinionAccumulator(NamedTuple):
    """A sparse accumulator of one user's sums, with a slot for each target met so far.

    `slot` and `sums` are all zeros between users.
    """

    slot: np.ndarray  # of each target, from 1; 0 if it has none
    target: np.ndarray  # of each slot
    link: np.ndarray  # the user's own link to the slot's target, if there is one
    sums: np.ndarray  # (slots, sums * lanes): all the lanes of one sum, then those of the next

    @classmethod
    def empty(cls, n_users: int, lanes: int) -> OpinionAccumulator:
        slots = n_users + 1
        return cls(
            np.zeros(n_users, np.uint32),
            np.zeros(slots, np.uint32),
            np.zeros(slots, np.int32),
            np.zeros((slots, len(_SUMS) * lanes)),
        )


class LayerBuffers(NamedTuple):
    """The working memory of `propagate_sources`."""

    layers: np.ndarray  # (depth, users)
    below: OpinionRows
    above: OpinionRows
    accumulator: OpinionAccumulator

    @classmethod
    def empty(cls, n_users: int, depth: int, rows: int, lanes: int) -> LayerBuffers:
        return cls(
            np.empty((depth, n_users), np.int32),
            OpinionRows.empty(n_users, rows, lanes),
            OpinionRows.empty(n_users, rows, lanes),
            OpinionAccumulator.empty(n_users, lanes),
        )


@kernel
def divisor(rule: int, weight_sum: float, count: float) -> float:
    """What sum(w_ij w_jk) is divided by: 1 for one neighbour (eq. 2), else sum(w_ij) (eq. 3).

    The rule "average" always takes sum(w_ij), and "discounted" the number of neighbours.
    """
    by_count = (rule == DISCOUNTED) | ((rule == GAO) & (count == 1))
    return count if by_count else weight_sum


@inline_kernel
def _trusted_in_any_lane(
    weights: np.ndarray, link: int, first_draw: int, lanes: int, sigma: float
) -> bool:
    trusted = False
    for lane in range(lanes):
        trusted |= weights[link, first_draw + lane] >= sigma
    return trusted


@kernel
def find_layers(batch: DrawBatch, source: int, layers: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Fill row d of `layers` with layer d, and return their sizes. `seen` starts and ends at 0."""
    start, column, entry, _ = batch.outgoing
    weights, first_draw, lanes = batch.weights, batch.first_draw, len(batch.lanes)
    sigma = batch.settings.sigma
    sizes = np.zeros(len(layers), np.int64)
    layers[0, 0], sizes[0] = source, 1
    for depth in range(1, len(layers)):
        size = 0
        for user in layers[depth - 1, : sizes[depth - 1]]:
            for at in range(start[user], start[user + 1]):
                neighbour = column[at]
                if seen[neighbour] or neighbour == source:
                    continue
                if _trusted_in_any_lane(weights, entry[at], first_draw, lanes, sigma):
                    seen[neighbour], layers[depth, size] = 1, neighbour
                    size += 1
        for user in layers[depth, :size]:
            seen[user] = 0
        sizes[depth] = size
    return sizes


@kernel
def direct_opinions(
    batch: DrawBatch, layer: SourceLayer, targets: TargetFilter, out: OpinionRows
) -> int:
    """In the deepest layer, opinions are links. Returns the rows written, or BUFFER_FULL."""
    start, column, entry, _ = batch.outgoing
    weights, first_draw, lanes = batch.weights, batch.first_draw, len(batch.lanes)
    min_direct, source = batch.settings.min_direct, layer.source
    begin, end, out_target, out_value = out
    low, high, ignored = targets
    rows = 0
    for user in layer.users:
        if rows + start[user + 1] - start[user] > len(out_target):
            return BUFFER_FULL
        begin[user] = rows
        for at in range(np.uint64(start[user]), np.uint64(start[user + 1])):
            target = np.uint32(column[at])
            if low <= target < high and target != source and not ignored[target]:
                row, link = np.uint64(rows), np.uint32(entry[at])
                out_target[row] = target
                for lane in range(lanes):
                    weight = weights[link, np.uint64(first_draw + lane)]
                    out_value[row, np.uint64(lane)] = weight if weight >= min_direct else np.nan
                rows += 1
        end[user] = rows
    return rows


@kernel
def combined_opinions(
    batch: DrawBatch,
    layer: SourceLayer,
    targets: TargetFilter,
    below: OpinionRows,
    out: OpinionRows,
    accumulator: OpinionAccumulator,
) -> int:
    """Eqs. 2 and 3: w_ik is i's link to k if there is one, else sum(w_ij w_jk) / `divisor`.

    The w_jk are the opinions `below`. Returns the rows written, or BUFFER_FULL.
    """
    start, column, entry, _ = batch.outgoing
    weights, first_draw, lanes = batch.weights, batch.first_draw, len(batch.lanes)
    _, rule, sigma, tau, min_direct = batch.settings
    slot_of, target_of, link_of, sums = accumulator
    low, high, ignored = targets
    below_begin, below_end, below_target, below_value = below
    begin, end, out_target, out_value = out
    source, trust, rows = layer.source, np.empty(lanes), 0
    for user in layer.users:
        # 1. The targets of the user's own links take the first slots.
        n_direct = 0
        for at in range(start[user], start[user + 1]):
            linked = column[at]
            if low <= linked < high and linked != source and not ignored[linked]:
                n_direct += 1
                slot_of[linked], target_of[n_direct] = n_direct, linked
                link_of[n_direct] = entry[at]

        # 2. Each trusted neighbour's opinions are added to their targets' sums.
        n_slots = np.uint32(n_direct)
        for at in range(start[user], start[user + 1]):
            neighbour = column[at]
            if neighbour == source:
                continue
            if not _trusted_in_any_lane(weights, entry[at], first_draw, lanes, sigma):
                continue
            for lane in range(lanes):
                trust[lane] = weights[entry[at], first_draw + lane]
            for read in range(np.uint64(below_begin[neighbour]), np.uint64(below_end[neighbour])):
                # A new target takes the next slot, without a branch that cannot be predicted.
                target = below_target[read]
                is_new = np.uint32(slot_of[target] == 0)
                n_slots = np.uint32(n_slots + is_new)
                slot = np.uint32(slot_of[target] + is_new * n_slots)
                slot_of[target], target_of[slot] = slot, target
                for lane in range(lanes):
                    weight, opinion = trust[lane], below_value[read, lane]
                    counts = (weight >= sigma) & (not np.isnan(opinion))
                    sums[slot, _PRODUCT_SUM * lanes + lane] += weight * opinion if counts else 0.0
                    sums[slot, _WEIGHT_SUM * lanes + lane] += weight if counts else 0.0
                    sums[slot, _COUNT * lanes + lane] += 1.0 if counts else 0.0

        # 3. Each slot is emptied into a row, which is kept if some lane holds an opinion.
        if rows + n_slots > len(out_target):
            slot_of[:], sums[: n_slots + 1] = 0, 0.0
            return BUFFER_FULL
        begin[user] = rows
        for filled in range(np.uint64(1), np.uint64(n_slots + 1)):
            row, n_held = np.uint64(rows), 0
            for lane in range(lanes):
                product_sum = sums[filled, _PRODUCT_SUM * lanes + lane]
                weight_sum = sums[filled, _WEIGHT_SUM * lanes + lane]
                count = sums[filled, _COUNT * lanes + lane]
                opinion = product_sum / divisor(rule, weight_sum, count)  # NaN if count is 0
                out_value[row, lane] = opinion if abs(opinion) >= tau else np.nan
                n_held += abs(opinion) >= tau
            if np.int64(filled) <= n_direct:
                for lane in range(lanes):
                    direct = weights[link_of[filled], first_draw + lane]
                    if direct >= min_direct:
                        out_value[row, lane] = direct
                        n_held += 1
            for lane in range(len(_SUMS) * lanes):
                sums[filled, lane] = 0.0
            out_target[row], slot_of[target_of[filled]] = target_of[filled], 0
            rows += n_held > 0
        end[user] = rows
    return rows


@kernel
def propagate_sources(
    batch: DrawBatch,
    asked: TargetsBySource,
    targets: TargetFilter,
    buffers: LayerBuffers,
    out: OpinionRows,
) -> int:
    """Run the recursion for one source after another until a buffer fills; count those done.

    A source's own targets in `asked` are followed besides those that pass the filter. The rows
    of source number n in `out` end at `out.end[n]`, and begin where the previous source's end.
    """
    layers, below, above, accumulator = buffers
    written = 0
    for number, source in enumerate(asked.sources):
        own_targets = asked.targets[asked.start[number] : asked.start[number + 1]]
        for target in own_targets:
            targets.ignored[target] = False
        sizes = find_layers(batch, source, layers, accumulator.slot)
        rows = direct_opinions(batch, SourceLayer(source, layers[-1, : sizes[-1]]), targets, below)
        for depth in range(len(layers) - 2, -1, -1):
            if rows != BUFFER_FULL:
                layer = SourceLayer(source, layers[depth, : sizes[depth]])
                rows = combined_opinions(batch, layer, targets, below, above, accumulator)
                below, above = above, below
        for target in own_targets:
            targets.ignored[target] = True
        if rows == BUFFER_FULL or written + rows > len(out.target):
            return number
        for row in range(rows):
            out.target[written + row] = below.target[row]
            for lane in range(len(batch.lanes)):
                out.value[written + row, lane] = below.value[row, lane]
        written += rows
        out.end[number] = written
    return len(asked.sources)
