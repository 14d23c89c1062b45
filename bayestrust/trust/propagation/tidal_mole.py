"""TidalTrust and MoleTrust, the two baselines that listen along shortest paths only."""

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.data.sparse import Rows


class Search(NamedTuple):
    """What a breadth-first search knows of each person. `level` is all zeros between searches."""

    queue: np.ndarray
    level: np.ndarray  # 1 + the distance from the source
    total: np.ndarray
    weight: np.ndarray
    strength: np.ndarray  # the weakest link of the strongest shortest path
    behind: np.ndarray

    @classmethod
    def empty(cls, people: int) -> "Search":
        queue, level, behind = (np.zeros(people, np.int32) for _ in range(3))
        return cls(queue, level, np.zeros(people), np.zeros(people), np.zeros(people), behind)


@kernel
def mole_trust(
    outgoing: Rows, source: int, depth: int, sigma: float, search: Search
) -> tuple[np.ndarray, np.ndarray]:
    """Everyone within reach, and the mean of the links to her from the level before.

    Each link counts by the trust in the person who gives it, if that reaches sigma.
    """
    start, column, _, value = outgoing
    queue, level, total, weight, _, _ = search
    queue[0], level[source], total[source], weight[source] = source, 1, 1.0, 1.0
    head, size = 0, 1
    while head < size and level[queue[head]] <= depth:
        person = queue[head]
        head += 1
        trust = total[person] / weight[person]
        for at in range(start[person], start[person + 1] if trust >= sigma else 0):
            other = column[at]
            if not level[other]:
                queue[size], level[other] = other, level[person] + 1
                total[other] = weight[other] = 0.0
                size += 1
            if level[other] == level[person] + 1:
                total[other] += trust * value[at]
                weight[other] += trust
    opinions = np.empty(size)
    for at, person in enumerate(queue[:size]):
        opinions[at], level[person] = total[person] / weight[person], 0
    return queue[1:size].copy(), opinions[1:]


@kernel
def flood(outgoing: Rows, source: int, steps: int, sigma: float, search: Search) -> int:
    """Mark the level and path strength of everyone within `steps` trusted links; count them."""
    start, column, _, value = outgoing
    queue, level, strength = search.queue, search.level, search.strength
    queue[0], level[source], strength[source] = source, 1, 1.0
    head, size = 0, 1
    while head < size and level[queue[head]] <= steps:
        person = queue[head]
        head += 1
        for at in range(start[person], start[person + 1]):
            other = column[at]
            if value[at] >= sigma and not level[other]:
                queue[size], level[other], strength[other] = other, level[person] + 1, 0.0
                size += 1
            if value[at] >= sigma and level[other] == level[person] + 1:
                strength[other] = max(strength[other], min(strength[person], value[at]))
    return size


@kernel
def tidal_trust(incoming: Rows, targets: np.ndarray, search: Search) -> np.ndarray:
    """After a flood, carry the nearest links to each target back to the source.

    Each step takes a weighted mean over links at least as strong as the strongest path.
    """
    start, column, _, value = incoming
    _, level, total, weight, strength, behind = search
    opinions = np.full(len(targets), np.nan)
    for number, target in enumerate(targets):
        nearest, threshold = np.iinfo(np.int32).max, 0.0
        for rater in column[start[target] : start[target + 1]]:
            if 0 < level[rater] < nearest:
                nearest, threshold = level[rater], 0.0
            if level[rater] == nearest:
                threshold = max(threshold, strength[rater])
        size = 0
        for at in range(start[target], start[target + 1]):
            rater = column[at]
            if level[rater] == nearest and strength[rater] >= threshold and level[target] != 1:
                behind[size], total[rater], weight[rater] = rater, value[at], 1.0
                size += 1
        head = 0
        while head < size:
            person = behind[head]
            head += 1
            opinions[number] = total[person] / weight[person]  # the source comes last
            total[person] = weight[person] = 0.0
            for at in range(start[person], start[person + 1] if level[person] > 1 else 0):
                other = column[at]
                strong = min(value[at], strength[other]) >= threshold
                if level[other] == level[person] - 1 and strong:
                    if weight[other] == 0:
                        behind[size] = other
                        size += 1
                    total[other] += value[at] * opinions[number]
                    weight[other] += value[at]
    return opinions


def rated_by(outgoing: Rows, people: np.ndarray) -> np.ndarray:
    """Everyone whom one of these people links to."""
    return np.unique(outgoing.column[link_positions(outgoing, people)])


def link_positions(rows: Rows, people: np.ndarray) -> np.ndarray:
    """The positions in `rows` of these people's links."""
    first, counts = rows.start[people], rows.start[people + 1] - rows.start[people]
    return np.arange(counts.sum()) + (first - counts.cumsum() + counts).repeat(counts)


@kernel
def linked(outgoing: Rows, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Whether each pair is a link. It is quickest when a source's pairs stand together."""
    start, column = outgoing.start, outgoing.column
    links, marker = np.zeros(len(source), np.bool_), np.zeros(len(start), np.int32)
    for row in range(len(source)):
        person = source[row]
        if person >= 0 and (row == 0 or person != source[row - 1]):
            for other in column[start[person] : start[person + 1]]:
                marker[other] = person + 1
        links[row] = person >= 0 and marker[target[row]] == person + 1
    return links
