"""Eqs. 6 to 8 and 11 on a reach, in all draws at once.

Answers travel up to the user, since a mirror needs the trusted mean. Shares then travel down, so
that someone heard along many paths is one vote.
"""

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import fast_kernel, inline_kernel
from bayestrust.data.search import top_k_threshold
from bayestrust.recommend.neighbourhood import Reach


class Rule(NamedTuple):
    weakest: float  # links of a smaller absolute weight are ignored; above 0
    neighbours: int
    low: float
    high: float


class Ballots(NamedTuple):
    """Per voter, as in `Votes`. A pair's weights sum to |w| over the user's links that count."""

    weight: np.ndarray
    value: np.ndarray
    mirrored: np.ndarray
    links: np.ndarray


class _Sheet(NamedTuple):
    """One pair's work, by node and draw."""

    value: np.ndarray
    trusted_mean: np.ndarray
    total: np.ndarray  # of |w| over the neighbours who count
    least: np.ndarray  # the weight that a trusted neighbour needs
    onward: np.ndarray  # the part of the value that comes from neighbours
    flow: np.ndarray  # the weight that reaches the node


def poll(
    reach: Reach, weights: np.ndarray, own: np.ndarray, onward: np.ndarray, rule: Rule, depth: int
) -> Ballots:
    """`own` is each voter's answer. `onward` (nodes with edges, draws) is 1 - theta."""
    voters, draws = len(own), weights.shape[1]
    ballots = Ballots(
        np.zeros((voters, draws), np.float32),
        np.zeros((voters, draws), np.float32),
        np.zeros(voters, np.float32),
        np.full((voters, depth), -1, np.int32),
    )
    sheet = _Sheet(*np.empty((len(_Sheet._fields), np.diff(reach.first_node).max(), draws)))
    _poll(reach, weights, own, onward, rule, sheet, ballots)
    return ballots


@inline_kernel
def _silent(first_edge: np.ndarray, voter: np.ndarray, node: int) -> bool:
    """No answer in any draw. The sheet holds nothing for such a node."""
    return (voter[node] < 0) & (first_edge[node] == first_edge[node + 1])


@inline_kernel
def _trusted(weight: float, least: float, value: float) -> bool:
    return (weight >= least) & (value == value)


@inline_kernel
def _mirror(mean: float, rating: float, rule: Rule) -> float:
    """Eq. 7."""
    return min(max(2 * mean - rating, rule.low), rule.high)


@fast_kernel
def _poll(
    reach: Reach,
    weights: np.ndarray,
    own: np.ndarray,
    onward: np.ndarray,
    rule: Rule,
    sheet: _Sheet,
    ballots: Ballots,
) -> None:
    first_edge, draws = reach.first_edge, weights.shape[1]
    # The heaviest way into each node and each voter, as (parent, link), and its weight.
    node_way, voter_way = (
        np.empty((len(reach.voter), 2), np.int32),
        np.empty((len(own), 2), np.int32),
    )
    node_best, voter_best = np.zeros(len(reach.voter)), np.zeros(len(own))
    ways = node_way, node_best, voter_way, voter_best
    askers = 0
    for pair in range(len(reach.first_node) - 1):
        root, end = reach.first_node[pair], reach.first_node[pair + 1]
        for node in range(root, end):
            asks = first_edge[node] < first_edge[node + 1]
            if node > root and _silent(first_edge, reach.voter, node):
                continue
            for d in range(draws):
                sheet.onward[node - root, d] = onward[askers, d] if asks else 0.0
                sheet.flow[node - root, d] = 0.0
            askers += asks
        _answers_up(reach, weights, own, rule, sheet, root, end)
        node_way[root, 0] = -1
        _shares_down(reach, weights, own, rule, sheet, root, end, ballots, ways)
    for voter in range(len(own)):
        total = 0.0
        for d in range(draws):
            weight = ballots.weight[voter, d]
            total += weight
            shift = ballots.value[voter, d] / weight if weight > 0 else 0.0
            ballots.value[voter, d] = own[voter] + shift
        if total > 0:
            ballots.mirrored[voter] /= total
            parent, link = voter_way[voter, 0], voter_way[voter, 1]
            while parent >= 0:
                ballots.links[voter, reach.step[parent]] = link
                parent, link = node_way[parent, 0], node_way[parent, 1]


@fast_kernel
def _answers_up(
    reach: Reach,
    weights: np.ndarray,
    own: np.ndarray,
    rule: Rule,
    sheet: _Sheet,
    root: int,
    end: int,
) -> None:
    value, mean, total, least, onward, _ = sheet
    first_edge, links, children, voter = reach.first_edge, reach.link, reach.child, reach.voter
    draws = weights.shape[1]
    for node in range(end - 1, root - 1, -1):
        if _silent(first_edge, voter, node):
            continue
        n, first, last = node - root, first_edge[node], first_edge[node + 1]
        hers = own[voter[node]] if voter[node] >= 0 else np.nan
        for d in range(draws):
            value[n, d] = hers if first == last else 0.0
        if first == last:
            continue
        for d in range(draws):
            total[n, d], least[n, d] = 0.0, rule.weakest
        if last - first > rule.neighbours:
            _limit_neighbours(reach, weights, rule, value, least[n], node, root)
        for edge in range(first, last):  # eq. 6
            if _silent(first_edge, voter, children[edge]):
                continue
            link, child = links[edge], children[edge] - root
            for d in range(draws):
                counts = _trusted(weights[link, d], least[n, d], value[child, d])
                total[n, d] += weights[link, d] if counts else 0.0
                value[n, d] += weights[link, d] * value[child, d] if counts else 0.0
        for d in range(draws):
            mean[n, d] = value[n, d] / total[n, d]
            onward[n, d] = onward[n, d] if total[n, d] > 0 else 0.0
        for edge in range(first, last):  # eq. 8
            link, child = links[edge], children[edge]
            if voter[child] >= 0:
                theirs = own[voter[child]]
                for d in range(draws):
                    distrust = -weights[link, d] if -weights[link, d] >= rule.weakest else 0.0
                    total[n, d] += distrust
                    value[n, d] += distrust * _mirror(mean[n, d], theirs, rule)
        for d in range(draws):  # eq. 11
            asked = value[n, d] / total[n, d]
            mixed = asked if voter[node] < 0 else hers + onward[n, d] * (asked - hers)
            value[n, d] = mixed if onward[n, d] > 0 else hers


@fast_kernel
def _limit_neighbours(
    reach: Reach,
    weights: np.ndarray,
    rule: Rule,
    value: np.ndarray,
    least: np.ndarray,
    node: int,
    root: int,
) -> None:
    """Raise `least` in each draw, so that only the most trusted answers reach it."""
    first, last, draws = reach.first_edge[node], reach.first_edge[node + 1], len(least)
    offers, count = np.empty((draws, last - first)), np.zeros(draws, np.int64)
    for edge in range(first, last):
        link, child = reach.link[edge], reach.child[edge]
        if not _silent(reach.first_edge, reach.voter, child):
            for d in range(draws):
                offers[d, count[d]] = weights[link, d]
                count[d] += _trusted(weights[link, d], rule.weakest, value[child - root, d])
    for d in range(draws):
        least[d] = max(rule.weakest, top_k_threshold(offers[d, : count[d]], rule.neighbours))


@fast_kernel
def _shares_down(
    reach: Reach,
    weights: np.ndarray,
    own: np.ndarray,
    rule: Rule,
    sheet: _Sheet,
    root: int,
    end: int,
    ballots: Ballots,
    ways: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Until `_poll` divides, `ballots.value` holds the weighted shifts that mirrors make."""
    value, mean, total, least, onward, flow = sheet
    first_edge, links, children, voter = reach.first_edge, reach.link, reach.child, reach.voter
    node_way, node_best, voter_way, voter_best = ways
    weight, shift, mirrored, _ = ballots
    draws = weights.shape[1]
    for d in range(draws):
        flow[0, d] = total[0, d] if onward[0, d] > 0 else 1.0
    for node in range(root, end):
        n, v = node - root, voter[node]
        if n > 0 and node_best[node] == 0:
            continue
        if v >= 0:
            kept = 0.0
            for d in range(draws):
                weight[v, d] += flow[n, d] * (1 - onward[n, d])
                kept += flow[n, d] * (1 - onward[n, d])
            if kept > voter_best[v]:
                voter_best[v] = kept
                voter_way[v, 0], voter_way[v, 1] = node_way[node, 0], node_way[node, 1]
        if first_edge[node] == first_edge[node + 1]:
            continue
        for d in range(draws):  # from here on, the flow per unit of link weight
            flow[n, d] = flow[n, d] * onward[n, d] / total[n, d] if onward[n, d] > 0 else 0.0
        for edge in range(first_edge[node], first_edge[node + 1]):
            link, child = links[edge], children[edge]
            if _silent(first_edge, voter, child):
                continue
            passed = flipped = 0.0
            for d in range(draws):
                w = weights[link, d]
                share = flow[n, d] * w if _trusted(w, least[n, d], value[child - root, d]) else 0.0
                flow[child - root, d] += share
                passed += share
                flipped -= flow[n, d] * w if -w >= rule.weakest else 0.0
            if passed > node_best[child]:
                node_best[child], node_way[child, 0], node_way[child, 1] = passed, node, link
            v = voter[child]
            if flipped > 0 and v >= 0:
                for d in range(draws):
                    if -weights[link, d] >= rule.weakest and flow[n, d] > 0:
                        share = -flow[n, d] * weights[link, d]
                        weight[v, d] += share
                        shift[v, d] += share * (_mirror(mean[n, d], own[v], rule) - own[v])
                mirrored[v] += flipped
                if flipped > voter_best[v]:
                    voter_best[v], voter_way[v, 0], voter_way[v, 1] = flipped, node, link
