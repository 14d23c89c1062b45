"""The kernel of Gao's propagation: first aggregate, then propagate.

From a source, layer d holds the people whom d trusted links lead to. The deepest layer knows
only its own links. Each layer above forms its opinions from those of the layer below, up to the
source. Draws of the link weights ride along in lanes, so that they share one walk of the graph.
"""

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.data.sparse import Rows

GAO, AVERAGE, DISCOUNTED, TIDAL, MOLE = range(5)
FULL = -1


class Walk(NamedTuple):
    """The graph, the draws in hand, and the rule."""

    outgoing: Rows
    weights: np.ndarray  # (links, draws); NaN where a draw has no such link
    first: int  # the draw in lane 0
    lanes: tuple[int, ...]  # only its length counts, which Numba treats as a constant
    rule: int
    sigma: float
    tau: float
    floor: float  # a link that weighs less is no opinion


class Views(NamedTuple):
    """The opinions of one layer: person p's are the rows `begin[p]:end[p]`."""

    begin: np.ndarray
    end: np.ndarray
    target: np.ndarray
    value: np.ndarray  # (rows, lanes)

    @classmethod
    def empty(cls, people: int, rows: int, lanes: int) -> "Views":
        begin, end = np.zeros(people, np.int64), np.zeros(people, np.int64)
        return cls(begin, end, np.empty(rows, np.uint32), np.empty((rows, lanes)))


class Tally(NamedTuple):
    """Running sums of what one person hears. It is all zeros between people."""

    slot: np.ndarray  # of each target, from 1
    target: np.ndarray  # of each slot
    link: np.ndarray  # of each slot whose target she links to
    sums: np.ndarray  # (slots, 3 * lanes): of w * opinion, of w, and of 1

    @classmethod
    def empty(cls, people: int, lanes: int) -> "Tally":
        slot, target = np.zeros(people, np.uint32), np.zeros(people + 1, np.uint32)
        return cls(slot, target, np.zeros(people + 1, np.int32), np.zeros((people + 1, 3 * lanes)))


class Window(NamedTuple):
    """The targets to follow: codes from `low` up to `high` that are not `ignored`."""

    low: int
    high: int
    ignored: np.ndarray


@kernel
def divisor(rule: int, weight: float, advisers: float) -> float:
    """What the weighted sum of advice is divided by: eq. 2 for one adviser, eq. 3 for more."""
    counted = (rule == DISCOUNTED) | ((rule == GAO) & (advisers == 1))
    return advisers if counted else weight


@inline_kernel
def _ever_trusted(weights: np.ndarray, link: int, first: int, lanes: int, sigma: float) -> bool:
    trusted = False
    for lane in range(lanes):
        trusted |= weights[link, first + lane] >= sigma
    return trusted


@kernel
def find_layers(walk: Walk, source: int, people: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Fill row d of `people` with layer d, and return the layers' sizes."""
    start, column, entry, _ = walk.outgoing
    weights, first, sigma, lanes = walk.weights, walk.first, walk.sigma, len(walk.lanes)
    sizes = np.zeros(len(people), np.int64)
    people[0, 0], sizes[0] = source, 1
    for layer in range(1, len(people)):
        size = 0
        for person in people[layer - 1, : sizes[layer - 1]]:
            for at in range(start[person], start[person + 1]):
                other = column[at]
                if seen[other] or other == source:
                    continue
                if _ever_trusted(weights, entry[at], first, lanes, sigma):
                    seen[other], people[layer, size] = 1, other
                    size += 1
        for person in people[layer, :size]:
            seen[person] = 0
        sizes[layer] = size
    return sizes


@kernel
def own_views(walk: Walk, source: int, layer: np.ndarray, window: Window, views: Views) -> int:
    """With one step left, a person's opinions are her links. Returns the rows used, or FULL."""
    start, column, entry, _ = walk.outgoing
    weights, first, floor, lanes = walk.weights, walk.first, walk.floor, len(walk.lanes)
    begin, end, target, value = views
    low, high, ignored = window
    row = 0
    for person in layer:
        if row + start[person + 1] - start[person] > len(target):
            return FULL
        begin[person] = row
        for at in range(np.uint64(start[person]), np.uint64(start[person + 1])):
            other = np.uint32(column[at])
            if low <= other < high and other != source and not ignored[other]:
                here, link = np.uint64(row), np.uint32(entry[at])
                target[here] = other
                for lane in range(lanes):
                    weight = weights[link, np.uint64(first + lane)]
                    value[here, np.uint64(lane)] = weight if weight >= floor else np.nan
                row += 1
        end[person] = row
    return row


@kernel
def advised_views(
    walk: Walk,
    source: int,
    layer: np.ndarray,
    window: Window,
    below: Views,
    views: Views,
    tally: Tally,
) -> int:
    """Eqs. 2 and 3: a direct link wins; otherwise the trusted neighbours' opinions combine.

    Returns the rows used, or FULL.
    """
    start, column, entry, _ = walk.outgoing
    weights, first, lanes = walk.weights, walk.first, len(walk.lanes)
    rule, sigma, tau, floor = walk.rule, walk.sigma, walk.tau, walk.floor
    slot, targets, link_of, sums = tally
    low, high, ignored = window
    heard_begin, heard_end, heard_target, heard_value = below
    begin, end, target, value = views
    trust, row = np.empty(lanes), 0
    for person in layer:
        # The people she links to take the first slots.
        linked = 0
        for at in range(start[person], start[person + 1]):
            other = column[at]
            if low <= other < high and other != source and not ignored[other]:
                linked += 1
                slot[other], targets[linked], link_of[linked] = linked, other, entry[at]

        used = np.uint32(linked)
        for at in range(start[person], start[person + 1]):
            adviser = column[at]
            if adviser == source or not _ever_trusted(weights, entry[at], first, lanes, sigma):
                continue
            for lane in range(lanes):
                trust[lane] = weights[entry[at], first + lane]
            for heard in range(np.uint64(heard_begin[adviser]), np.uint64(heard_end[adviser])):
                about = heard_target[heard]
                unseen = np.uint32(slot[about] == 0)
                used = np.uint32(used + unseen)
                place = np.uint32(slot[about] + unseen * used)
                slot[about], targets[place] = place, about
                for lane in range(lanes):
                    weight, opinion = trust[lane], heard_value[heard, lane]
                    counts = (weight >= sigma) & (opinion == opinion)
                    sums[place, lane] += weight * opinion if counts else 0.0
                    sums[place, lanes + lane] += weight if counts else 0.0
                    sums[place, 2 * lanes + lane] += 1.0 if counts else 0.0

        if row + used > len(target):
            slot[:], sums[: used + 1] = 0, 0.0
            return FULL
        begin[person] = row
        for filled in range(np.uint64(1), np.uint64(used + 1)):
            here, held = np.uint64(row), 0
            for lane in range(lanes):
                weight, advisers = sums[filled, lanes + lane], sums[filled, 2 * lanes + lane]
                opinion = sums[filled, lane] / divisor(rule, weight, advisers)
                value[here, lane] = opinion if abs(opinion) >= tau else np.nan
                held += abs(opinion) >= tau
            if np.int64(filled) <= linked:
                for lane in range(lanes):
                    direct = weights[link_of[filled], first + lane]
                    if direct >= floor:
                        value[here, lane] = direct
                        held += 1
            for lane in range(3 * lanes):
                sums[filled, lane] = 0.0
            target[here], slot[targets[filled]] = targets[filled], 0
            row += held > 0
        end[person] = row
    return row


@kernel
def aggregate_sources(
    walk: Walk,
    sources: np.ndarray,
    bounds: np.ndarray,
    wanted: np.ndarray,
    window: Window,
    people: np.ndarray,
    below: Views,
    above: Views,
    tally: Tally,
    answers: Views,
) -> int:
    """Answer sources until a buffer fills, and return how many were answered.

    Source number n asks about `wanted[bounds[n]:bounds[n + 1]]`, besides those not ignored.
    """
    row = 0
    for number, source in enumerate(sources):
        asked = wanted[bounds[number] : bounds[number + 1]]
        for other in asked:
            window.ignored[other] = False
        sizes = find_layers(walk, source, people, tally.slot)
        rows = own_views(walk, source, people[-1, : sizes[-1]], window, below)
        for layer in range(len(people) - 2, -1, -1):
            if rows != FULL:
                members = people[layer, : sizes[layer]]
                rows = advised_views(walk, source, members, window, below, above, tally)
                below, above = above, below
        for other in asked:
            window.ignored[other] = True
        if rows == FULL or row + rows > len(answers.target):
            return number
        for at in range(rows):
            answers.target[row + at] = below.target[at]
            for lane in range(len(walk.lanes)):
                answers.value[row + at, lane] = below.value[at, lane]
        row += rows
        answers.end[number] = row
    return len(sources)
