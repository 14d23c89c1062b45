"""A blocked Gibbs sampler over directed acyclic graphs (after Goudie and Mukherjee 2016).

A step takes a few variables, and draws all their parents at once from the exact conditional given
the rest of the graph. It works on graphs, not on orders, so no graph is favoured for having many.

With the block's own parents removed, mark each variable by the members that it descends from. A
set of parents has the union of its members' marks. The new graph is acyclic just when the marks,
read as edges between the block's members, are.
"""

from __future__ import annotations

import math
from functools import cache
from itertools import combinations, permutations, product

import numpy as np

from bayestrust.causal.structure.pool import SetLists
from bayestrust.core.compiled import inline_kernel, kernel

_BLOCK = 4
_NEGLIGIBLE = 10.0  # nats below the best set of the same marks
_ANY_VARIABLE = 0.1  # the share of a block's members that are picked without regard to the others


@cache
def block_graphs(n_variables: int) -> np.ndarray:
    """Every acyclic graph on a block, as each member's mask of parents."""
    size, found = min(_BLOCK, n_variables), set()
    for order in permutations(range(size)):
        pairs = list(combinations(order, 2))
        for present in product((0, 1), repeat=len(pairs)):
            masks = [0] * size
            for (source, target), edge in zip(pairs, present, strict=True):
                masks[target] |= edge << source
            found.add(tuple(masks))
    return np.array(sorted(found), np.uint8)


@kernel
def advance(
    lists: SetLists,
    blocks: tuple[np.ndarray, np.ndarray],
    graph: np.ndarray,
    powers: np.ndarray,
    draws: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """One step for each of `powers`, to which the posterior is raised. `graph` is changed in place.

    It holds each variable's set. `blocks` has each variable's likely neighbours, along which a
    block grows, and the `block_graphs`. `draws` is filled with the graph at equal intervals.
    """
    partners, options = blocks
    n, size = len(graph), options.shape[1]
    block, marks, stack = np.empty(size, np.int64), np.empty(n + 1, np.int64), np.empty(n, np.int64)
    tops, sums = np.empty((size, 1 << size)), np.empty((size, 1 << size))
    limits = np.empty(1 << size)
    picks, logs = np.empty((size, 1 << size), np.int64), np.empty(len(options))
    between = len(powers) // len(draws)
    for step, power in enumerate(powers):
        _choose_block(partners, block, marks, rng)
        _mark_descendants(graph, marks, stack)
        for i in range(size):
            _sum_by_marks(lists, block[i], marks, power, (tops[i], sums[i], picks[i], limits), rng)
        best = -np.inf
        for g in range(len(logs)):
            value = 0.0
            for i in range(size):
                value += tops[i, options[g, i]]
                if value == -np.inf:
                    break
            logs[g], best = value, max(best, value)
        total, chosen = 0.0, 0
        for g in range(len(logs)):
            if logs[g] > best - _NEGLIGIBLE:
                weight = math.exp(logs[g] - best)
                total += weight
                chosen = g if rng.random() * total < weight else chosen
        for i in range(size):
            pick = picks[i, options[chosen, i]]
            for place in range(graph.shape[1]):
                graph[block[i], place] = lists.sets[pick, place]
        if (step + 1) % between == 0:
            for v in range(n):
                for place in range(graph.shape[1]):
                    draws[step // between, v, place] = graph[v, place]


@inline_kernel
def _choose_block(
    partners: np.ndarray, block: np.ndarray, marks: np.ndarray, rng: np.random.Generator
) -> None:
    """Gives each member its own bit as its mark, and all other variables -1."""
    n, count = len(partners), 0
    for v in range(n):
        marks[v] = -1
    marks[n] = 0  # of the padding
    while count < len(block):
        if count == 0 or rng.random() < _ANY_VARIABLE:
            v = int(rng.random() * n)
        else:
            v = partners[block[int(rng.random() * count)], int(rng.random() * partners.shape[1])]
        if marks[v] < 0:
            block[count], marks[v] = v, 1 << count
            count += 1


@inline_kernel
def _mark_descendants(graph: np.ndarray, marks: np.ndarray, stack: np.ndarray) -> None:
    for start in range(len(graph)):
        stack[0], depth = start, int(marks[start] < 0)
        while depth > 0:
            v, mark = stack[depth - 1], 0
            for place in range(graph.shape[1]):
                parent = graph[v, place]
                if parent < 0:
                    break
                mark |= marks[parent]
                if mark < 0:
                    stack[depth] = parent
                    break
            marks[v] = mark
            depth += 1 if mark < 0 else -1


@inline_kernel
def _sum_by_marks(
    lists: SetLists,
    v: int,
    marks: np.ndarray,
    power: float,
    out: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> None:
    """For each mark, the log of the total weight of v's sets that have it, and a draw from them.

    A draw made at total weight W stands until the total passes W / uniform, its `limit`.
    """
    tops, sums, picks, limits = out
    sets, scores, weights, own = lists.sets, lists.scores, lists.weights, marks[v]
    best, reach = np.full(len(tops), -1), _NEGLIGIBLE / power
    floor = -np.inf
    for s in range(lists.starts[v], lists.starts[v + 1]):
        if scores[s] < floor:
            break
        mark = 0
        for place in range(sets.shape[1]):
            mark |= marks[sets[s, place]]
        if mark & own:
            continue
        top = best[mark]
        if top < 0:
            best[mark], sums[mark], picks[mark], limits[mark] = s, 1.0, s, 1 / rng.random()
            if mark == 0:  # a set without a mark fits any graph on the block
                floor = scores[s] - reach
        elif scores[s] > scores[top] - reach:
            if power == 1 and weights[s] <= weights[top]:
                sums[mark] += weights[s] / weights[top]
            else:
                sums[mark] += math.exp(power * (scores[s] - scores[top]))
            if sums[mark] > limits[mark]:
                picks[mark], limits[mark] = s, sums[mark] / rng.random()
    for mark in range(len(tops)):
        found = best[mark] >= 0
        tops[mark] = power * scores[best[mark]] + math.log(sums[mark]) if found else -np.inf
