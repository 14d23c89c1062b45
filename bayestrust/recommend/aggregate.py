"""Neighbour aggregation on a BFS subgraph: eqs. 6 to 8 and 11 of Gao, Baras and Golbeck (2015).

Each pair takes two passes, over all draws at once. Answers travel up from the leaves to the user,
because mirroring a distrusted rating needs the trusted mean. Weights then travel down, so that a
voter who is reached along many paths gets one vote.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import fast_kernel, inline_kernel
from bayestrust.data.search import top_k_threshold
from bayestrust.recommend.neighbourhood import VoterSubgraph
from bayestrust.recommend.votes import Votes


class NeighbourRule(NamedTuple):
    """Which neighbours count, and the ends of the scale, to which mirrored ratings are clipped."""

    min_weight: float  # links of a smaller absolute weight are ignored; above 0
    max_neighbours: int
    low: float
    high: float


class NeighbourAggregation(NamedTuple):
    """What is to be aggregated, for one block of pairs."""

    subgraph: VoterSubgraph
    weights: np.ndarray  # (links, draws)
    own_answer: np.ndarray  # per voter
    continuation: np.ndarray  # (inner nodes, draws): 1 - theta of eq. 11
    rule: NeighbourRule


class _NodeState(NamedTuple):
    """Working space for one pair. Each array is (nodes, draws), with the user in row 0."""

    answer: np.ndarray  # NaN where the node has none
    trusted_mean: np.ndarray  # m of eq. 6
    total_weight: np.ndarray  # the sum of |w| over the neighbours who count
    threshold: np.ndarray  # the weight that a trusted neighbour needs in order to count
    continuation: np.ndarray  # the part of the answer that comes from neighbours
    flow: np.ndarray  # the weight that reaches the node from the user


class _VoterTotals(NamedTuple):
    """Sums over all the paths to each voter."""

    weight: np.ndarray  # (voters, draws)
    shift: np.ndarray  # (voters, draws): weight * (mirrored answer - own answer)
    mirrored_weight: np.ndarray  # per voter, summed over the draws too


class _HeaviestEdges(NamedTuple):
    """The edge that carries the most weight into each node, or into each voter."""

    weight: np.ndarray  # summed over the draws
    parent: np.ndarray  # a node; -1 for the user, into whom no edge leads
    link: np.ndarray

    @classmethod
    def empty(cls, size: int) -> _HeaviestEdges:
        return cls(np.zeros(size), np.empty(size, np.int32), np.empty(size, np.int32))


def aggregate_neighbours(
    task: NeighbourAggregation, pair: np.ndarray, item: np.ndarray, depth: int
) -> Votes:
    """A vote for each voter, labelled with the given `pair` and `item`.

    A pair's weights add up to the sum of |w| over the user's links that count.
    """
    subgraph, voters, draws = task.subgraph, len(task.own_answer), task.weights.shape[1]
    most_nodes = np.diff(subgraph.first_node).max()
    state = _NodeState(*np.empty((len(_NodeState._fields), most_nodes, draws)))
    weight, value = np.zeros((voters, draws), np.float32), np.zeros((voters, draws), np.float32)
    links = np.full((voters, depth), -1, np.int32)
    votes = Votes.single(pair, subgraph.voter_person, item, weight, value, links=links)
    # The totals are summed in the votes' own arrays, where `_finish_votes` normalises them.
    totals = _VoterTotals(votes.weight, shift=votes.value, mirrored_weight=votes.mirrored)
    into_node, into_voter = _HeaviestEdges.empty(len(subgraph.voter)), _HeaviestEdges.empty(voters)
    _aggregate_pairs(task, state, totals, into_node, into_voter)
    _finish_votes(task, into_node, into_voter, votes)
    return votes


@inline_kernel
def _is_dead_end(first_edge: np.ndarray, voter: np.ndarray, node: int) -> bool:
    """Whether a node has neither an own answer nor edges. Its state is never filled in."""
    return (voter[node] < 0) & (first_edge[node] == first_edge[node + 1])


@inline_kernel
def _counts_as_trusted(weight: float, threshold: float, answer: float) -> bool:
    return (weight >= threshold) & (answer == answer)  # the second test is for NaN


@inline_kernel
def _mirror(trusted_mean: float, rating: float, rule: NeighbourRule) -> float:
    """Eq. 7: a distrusted rating r counts as 2 m - r, within the scale."""
    return min(max(2 * trusted_mean - rating, rule.low), rule.high)


@fast_kernel
def _aggregate_pairs(
    task: NeighbourAggregation,
    state: _NodeState,
    totals: _VoterTotals,
    into_node: _HeaviestEdges,
    into_voter: _HeaviestEdges,
) -> None:
    """Both passes, for each pair in turn."""
    first_node, first_edge = task.subgraph.first_node, task.subgraph.first_edge
    voter, continuation, draws = task.subgraph.voter, task.continuation, task.weights.shape[1]
    inner_nodes = 0
    for pair in range(len(first_node) - 1):
        root, end = first_node[pair], first_node[pair + 1]
        for node in range(root, end):
            is_inner = first_edge[node] < first_edge[node + 1]
            if node > root and _is_dead_end(first_edge, voter, node):
                continue
            for d in range(draws):
                state.continuation[node - root, d] = (
                    continuation[inner_nodes, d] if is_inner else 0.0
                )
                state.flow[node - root, d] = 0.0
            inner_nodes += is_inner
        _pass_answers_up(task, state, root, end)
        into_node.parent[root] = -1
        _pass_weights_down(task, state, pair, totals, into_node, into_voter)


@fast_kernel
def _pass_answers_up(task: NeighbourAggregation, state: _NodeState, root: int, end: int) -> None:
    """Eq. 11 for each node, leaves first: theta * own answer + (1 - theta) * eq. 8."""
    subgraph, weights, own_answer, _, rule = task
    answer, trusted_mean, total_weight, threshold, continuation, _ = state
    first_edge, voter, draws = subgraph.first_edge, subgraph.voter, weights.shape[1]
    links, children = subgraph.link, subgraph.child
    for node in range(end - 1, root - 1, -1):
        if _is_dead_end(first_edge, voter, node):
            continue
        n, first, last = node - root, first_edge[node], first_edge[node + 1]
        own = own_answer[voter[node]] if voter[node] >= 0 else np.nan
        for d in range(draws):  # an inner node's `answer` is a weighted sum until the last loop
            answer[n, d] = own if first == last else 0.0
        if first == last:
            continue
        for d in range(draws):
            total_weight[n, d], threshold[n, d] = 0.0, rule.min_weight
        if last - first > rule.max_neighbours:
            _raise_threshold(task, answer, threshold[n], node, root)
        for edge in range(first, last):  # eq. 6: the mean of the trusted answers
            if _is_dead_end(first_edge, voter, children[edge]):
                continue
            link, child = links[edge], children[edge] - root
            for d in range(draws):
                counts = _counts_as_trusted(weights[link, d], threshold[n, d], answer[child, d])
                total_weight[n, d] += weights[link, d] if counts else 0.0
                answer[n, d] += weights[link, d] * answer[child, d] if counts else 0.0
        for d in range(draws):
            trusted_mean[n, d] = answer[n, d] / total_weight[n, d]
            continuation[n, d] = continuation[n, d] if total_weight[n, d] > 0 else 0.0
        for edge in range(first, last):  # eq. 8: add the distrusted voters' mirrored answers
            link, child = links[edge], children[edge]
            if voter[child] >= 0:
                theirs = own_answer[voter[child]]
                for d in range(draws):
                    distrust = -weights[link, d] if -weights[link, d] >= rule.min_weight else 0.0
                    total_weight[n, d] += distrust
                    answer[n, d] += distrust * _mirror(trusted_mean[n, d], theirs, rule)
        for d in range(draws):  # eq. 11
            neighbours = answer[n, d] / total_weight[n, d]
            mixed = neighbours if voter[node] < 0 else own + continuation[n, d] * (neighbours - own)
            answer[n, d] = mixed if continuation[n, d] > 0 else own


@fast_kernel
def _raise_threshold(
    task: NeighbourAggregation, answer: np.ndarray, threshold: np.ndarray, node: int, root: int
) -> None:
    """Set a node's threshold per draw so that its `max_neighbours` most trusted answers pass."""
    subgraph, weights, rule, draws = task.subgraph, task.weights, task.rule, len(threshold)
    first, last = subgraph.first_edge[node], subgraph.first_edge[node + 1]
    trust, count = np.empty((draws, last - first)), np.zeros(draws, np.int64)
    for edge in range(first, last):
        link, child = subgraph.link[edge], subgraph.child[edge]
        if not _is_dead_end(subgraph.first_edge, subgraph.voter, child):
            for d in range(draws):
                weight = weights[link, d]
                trust[d, count[d]] = weight
                count[d] += _counts_as_trusted(weight, rule.min_weight, answer[child - root, d])
    for d in range(draws):
        least_kept = top_k_threshold(trust[d, : count[d]], rule.max_neighbours)
        threshold[d] = max(rule.min_weight, least_kept)


@fast_kernel
def _pass_weights_down(
    task: NeighbourAggregation,
    state: _NodeState,
    pair: int,
    totals: _VoterTotals,
    into_node: _HeaviestEdges,
    into_voter: _HeaviestEdges,
) -> None:
    """Each voter's weight in eq. 11: a node keeps theta of its flow and splits the rest by |w|."""
    subgraph, weights, own_answer, _, rule = task
    answer, trusted_mean, total_weight, threshold, continuation, flow = state
    voter_weight, shift, mirrored_weight = totals
    first_edge, voter, draws = subgraph.first_edge, subgraph.voter, weights.shape[1]
    links, children = subgraph.link, subgraph.child
    root, end = subgraph.first_node[pair], subgraph.first_node[pair + 1]
    for d in range(draws):
        flow[0, d] = total_weight[0, d] if continuation[0, d] > 0 else 1.0
    for node in range(root, end):
        n, v = node - root, voter[node]
        if n > 0 and into_node.weight[node] == 0:
            continue
        if v >= 0:
            kept = 0.0
            for d in range(draws):
                voter_weight[v, d] += flow[n, d] * (1 - continuation[n, d])
                kept += flow[n, d] * (1 - continuation[n, d])
            if kept > into_voter.weight[v]:
                into_voter.weight[v] = kept
                into_voter.parent[v] = into_node.parent[node]
                into_voter.link[v] = into_node.link[node]
        if first_edge[node] == first_edge[node + 1]:
            continue
        for d in range(draws):  # from here on, the node's flow is per unit of link weight
            goes_on = continuation[n, d] > 0
            flow[n, d] = flow[n, d] * continuation[n, d] / total_weight[n, d] if goes_on else 0.0
        for edge in range(first_edge[node], first_edge[node + 1]):
            link, child = links[edge], children[edge]
            if _is_dead_end(first_edge, voter, child):
                continue
            trusted = distrusted = 0.0  # the edge's flow of each kind, summed over the draws
            for d in range(draws):
                w = weights[link, d]
                counts = _counts_as_trusted(w, threshold[n, d], answer[child - root, d])
                share = flow[n, d] * w if counts else 0.0
                flow[child - root, d] += share
                trusted += share
                distrusted -= flow[n, d] * w if -w >= rule.min_weight else 0.0
            if trusted > into_node.weight[child]:
                into_node.weight[child] = trusted
                into_node.parent[child], into_node.link[child] = node, link
            v = voter[child]
            if distrusted > 0 and v >= 0:  # distrust stops at the child's own answer
                for d in range(draws):
                    if -weights[link, d] >= rule.min_weight and flow[n, d] > 0:
                        share, own = -flow[n, d] * weights[link, d], own_answer[v]
                        voter_weight[v, d] += share
                        shift[v, d] += share * (_mirror(trusted_mean[n, d], own, rule) - own)
                mirrored_weight[v] += distrusted
                if distrusted > into_voter.weight[v]:
                    into_voter.weight[v] = distrusted
                    into_voter.parent[v], into_voter.link[v] = node, link


@fast_kernel
def _finish_votes(
    task: NeighbourAggregation, into_node: _HeaviestEdges, into_voter: _HeaviestEdges, votes: Votes
) -> None:
    """Turn the `_VoterTotals` in `votes` into means, and trace each voter's heaviest path."""
    own_answer, step = task.own_answer, task.subgraph.step
    for voter in range(len(own_answer)):
        total = 0.0
        for d in range(votes.weight.shape[1]):
            weight = votes.weight[voter, d]
            total += weight
            shift = votes.value[voter, d] / weight if weight > 0 else 0.0
            votes.value[voter, d] = own_answer[voter] + shift
        if total > 0:
            votes.mirrored[voter] /= total
            parent, link = into_voter.parent[voter], into_voter.link[voter]
            while parent >= 0:
                votes.links[voter, step[parent]] = link
                parent, link = into_node.parent[parent], into_node.link[parent]
