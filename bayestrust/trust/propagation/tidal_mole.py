"""TidalTrust (Golbeck) and MoleTrust (Massa and Avesani), which follow shortest paths only.

A link is *trusted* if its weight reaches sigma.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.data.sparse import Rows


class BreadthFirstState(NamedTuple):
    """The working memory of searches from one source after another."""

    queue: np.ndarray  # the users reached, in order of distance
    level: np.ndarray  # 1 + the distance from the source; all zeros between searches
    weighted_sum: np.ndarray  # the numerator of each user's weighted mean
    weight_sum: np.ndarray  # and its denominator
    strength: np.ndarray  # the weakest link of the strongest shortest path to each user
    backward_queue: np.ndarray  # of TidalTrust's pass from a target back to the source

    @classmethod
    def empty(cls, n_users: int) -> BreadthFirstState:
        queue, level, backward_queue = (np.zeros(n_users, np.int32) for _ in range(3))
        weighted_sum, weight_sum, strength = (np.zeros(n_users) for _ in range(3))
        return cls(queue, level, weighted_sum, weight_sum, strength, backward_queue)

    def reset(self, n_reached: int) -> None:
        """Undo a `search_trusted` that reached so many users."""
        self.level[self.queue[:n_reached]] = 0


@kernel
def mole_trust(
    outgoing: Rows, source: int, depth: int, sigma: float, state: BreadthFirstState
) -> tuple[np.ndarray, np.ndarray]:
    """t_k = sum(t_j w_jk) / sum(t_j), over the j one level nearer whose t_j reaches sigma.

    The source has t = 1. Returns the other users within `depth` links, and the trust t in each.
    """
    start, column, _, value = outgoing
    queue, level, weighted_sum, weight_sum, _, _ = state
    queue[0], level[source], weighted_sum[source], weight_sum[source] = source, 1, 1.0, 1.0
    head, size = 0, 1
    while head < size and level[queue[head]] <= depth:
        user = queue[head]
        head += 1
        trust = weighted_sum[user] / weight_sum[user]
        if trust < sigma:
            continue
        for at in range(start[user], start[user + 1]):
            neighbour = column[at]
            if not level[neighbour]:
                queue[size], level[neighbour] = neighbour, level[user] + 1
                weighted_sum[neighbour] = weight_sum[neighbour] = 0.0
                size += 1
            if level[neighbour] == level[user] + 1:
                weighted_sum[neighbour] += trust * value[at]
                weight_sum[neighbour] += trust
    opinions = np.empty(size)
    for at, user in enumerate(queue[:size]):
        opinions[at], level[user] = weighted_sum[user] / weight_sum[user], 0
    return queue[1:size].copy(), opinions[1:]


@kernel
def search_trusted(
    outgoing: Rows, source: int, steps: int, sigma: float, state: BreadthFirstState
) -> int:
    """Mark the level and strength of each user within `steps` trusted links, and count them."""
    start, column, _, value = outgoing
    queue, level, strength = state.queue, state.level, state.strength
    queue[0], level[source], strength[source] = source, 1, 1.0
    head, size = 0, 1
    while head < size and level[queue[head]] <= steps:
        user = queue[head]
        head += 1
        for at in range(start[user], start[user + 1]):
            neighbour = column[at]
            if value[at] >= sigma and not level[neighbour]:
                queue[size], level[neighbour], strength[neighbour] = neighbour, level[user] + 1, 0.0
                size += 1
            if value[at] >= sigma and level[neighbour] == level[user] + 1:
                strength[neighbour] = max(strength[neighbour], min(strength[user], value[at]))
    return size


@kernel
def tidal_trust(incoming: Rows, targets: np.ndarray, state: BreadthFirstState) -> np.ndarray:
    """t_ik = sum(w_ij t_jk) / sum(w_ij), over the strongest of the shortest paths to target k.

    `state` holds a `search_trusted` from the source. Returns NaN for a target out of reach.
    """
    start, column, _, value = incoming
    _, level, weighted_sum, weight_sum, strength, queue = state
    opinions = np.full(len(targets), np.nan)
    for number, target in enumerate(targets):
        if level[target] == 1:  # the source itself
            continue

        # 1. Of those who link to the target, find the nearest level and its greatest strength.
        nearest, threshold = np.iinfo(np.int32).max, 0.0
        for rater in column[start[target] : start[target + 1]]:
            if 0 < level[rater] < nearest:
                nearest, threshold = level[rater], 0.0
            if level[rater] == nearest:
                threshold = max(threshold, strength[rater])

        # 2. The opinions of the raters with that level and strength are their own links.
        size = 0
        for at in range(start[target], start[target + 1]):
            rater = column[at]
            if level[rater] == nearest and strength[rater] >= threshold:
                queue[size], weighted_sum[rater], weight_sum[rater] = rater, value[at], 1.0
                size += 1

        # 3. Opinions pass back level by level, so the last one computed is the source's.
        head = 0
        while head < size:
            user = queue[head]
            head += 1
            opinion = opinions[number] = weighted_sum[user] / weight_sum[user]
            weighted_sum[user] = weight_sum[user] = 0.0
            if level[user] == 1:
                continue
            for at in range(start[user], start[user + 1]):
                previous = column[at]
                strong = min(value[at], strength[previous]) >= threshold
                if level[previous] == level[user] - 1 and strong:
                    if weight_sum[previous] == 0:
                        queue[size] = previous
                        size += 1
                    weighted_sum[previous] += value[at] * opinion
                    weight_sum[previous] += value[at]
    return opinions
