"""The BFS subgraph of the trust graph that leads from a user to answers about an item.

It does not depend on the links' weights, so it is found once for all draws.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.core.tasks import checkpoint
from bayestrust.data.dataset import Dataset
from bayestrust.data.sparse import Rows

EDGES_PER_BLOCK = 200_000  # a block of pairs ends once its subgraph has this many edges


class VoterSubgraph(NamedTuple):
    """A layered graph for each (user, item) pair of a block, with the user as its first node.

    A node is a person at one number of steps from the user, so one person can be several nodes.
    A voter is a person with an answer of their own, and is listed once for each pair.
    """

    first_node: np.ndarray  # per pair, then the end
    person: np.ndarray  # per node
    step: np.ndarray  # per node
    voter: np.ndarray  # per node, or -1
    first_edge: np.ndarray  # per node, then the end
    link: np.ndarray  # per edge, an entry of `data.links`
    child: np.ndarray  # per edge, a node
    voter_pair: np.ndarray
    voter_person: np.ndarray
    voter_rating: np.ndarray  # a position in `by_item`; -1 if the voter rated only similar items

    def inner_nodes(self) -> np.ndarray:
        """The nodes that have edges: the people who ask their neighbours."""
        return np.flatnonzero(np.diff(self.first_edge))


class SimilarItems(NamedTuple):
    """The items that resemble each pair's item: pair p has the span `first[p]:last[p]`."""

    first: np.ndarray
    last: np.ndarray
    item: np.ndarray
    similarity: np.ndarray


class _SearchedPairs(NamedTuple):
    user: np.ndarray
    item: np.ndarray
    similar: SimilarItems


class _LinksAndRatings(NamedTuple):
    outgoing: Rows
    incoming: Rows
    by_item: Rows
    by_user: Rows


class _SearchMarks(NamedTuple):
    """A mark holds 1 + a position or a code, and 0 at first.

    It counts only if it points to the item or the span at hand, so marks are never cleared.
    """

    rating: np.ndarray  # per person, a position in `by_item`
    rated_similar: np.ndarray  # per person, the item; negated if they rated nothing similar to it
    links_to_rater: np.ndarray  # per person, an item that one of their neighbours rated
    node: np.ndarray  # per person, their latest node
    voter: np.ndarray  # per person, their latest voter
    similar: np.ndarray  # per item, a position in `SimilarItems`

    @classmethod
    def empty(cls, data: Dataset) -> _SearchMarks:
        sizes = {name: len(data.items if name == "similar" else data.users) for name in cls._fields}
        return cls(**{name: np.zeros(size, np.int32) for name, size in sizes.items()})


def voter_subgraphs(
    data: Dataset,
    user: np.ndarray,
    item: np.ndarray,
    depth: int,
    similar: SimilarItems | None = None,
) -> Iterator[tuple[int, VoterSubgraph]]:
    """Yield the position of a block's first pair and the block's subgraph, until all are done.

    With `similar`, someone who rated only similar items is a voter too.
    """
    graph = _LinksAndRatings(data.links.outgoing, data.links.incoming, data.by_item, data.by_user)
    if similar is None:
        no_span = np.zeros(len(user), np.int64)
        similar = SimilarItems(no_span, no_span, np.empty(0, np.int32), np.empty(0))
    # The pair that fills a block can add every link at every step.
    capacity = EDGES_PER_BLOCK + depth * len(data.links) + len(user) + 2
    done = 0
    while done < len(user):
        spans = similar._replace(first=similar.first[done:], last=similar.last[done:])
        pending = _SearchedPairs(user[done:], item[done:], spans)
        out = VoterSubgraph(*(np.empty(capacity, np.int32) for _ in VoterSubgraph._fields))
        marks = _SearchMarks.empty(data)
        pairs, voters = _search(graph, pending, depth, EDGES_PER_BLOCK, marks, out)
        yield done, _filled_part(out, pairs, voters)
        done += pairs
        checkpoint(0)


def _filled_part(out: VoterSubgraph, pairs: int, voters: int) -> VoterSubgraph:
    nodes = out.first_node[pairs]
    edges = out.first_edge[nodes]
    return VoterSubgraph(
        first_node=out.first_node[: pairs + 1],
        person=out.person[:nodes],
        step=out.step[:nodes],
        voter=out.voter[:nodes],
        first_edge=out.first_edge[: nodes + 1],
        link=out.link[:edges],
        child=out.child[:edges],
        voter_pair=out.voter_pair[:voters],
        voter_person=out.voter_person[:voters],
        voter_rating=out.voter_rating[:voters],
    )


@kernel
def _search(
    graph: _LinksAndRatings,
    pairs: _SearchedPairs,
    depth: int,
    max_edges: int,
    marks: _SearchMarks,
    out: VoterSubgraph,
) -> tuple[int, int]:
    """Search breadth first from each user; return the numbers of pairs and voters filled in.

    No path returns to the user, a path ends at a rater of the item, and the last step is taken
    only to someone who may have an answer.
    """
    start, target, entry = graph.outgoing.start, graph.outgoing.column, graph.outgoing.entry
    rated_start, rated_item = graph.by_user.start, graph.by_user.column
    rating_mark, rated_similar, links_to_rater, node_mark, voter_mark, similar_mark = marks
    pair = nodes = edges = voters = 0
    while pair < len(pairs.user) and edges < max_edges:
        user, item = pairs.user[pair], pairs.item[pair]
        item_mark = item + 1
        ratings = graph.by_item.start[item], graph.by_item.start[item + 1]
        similar = pairs.similar.first[pair], pairs.similar.last[pair]
        has_similar = pairs.similar.first[pair] < pairs.similar.last[pair]
        if pair == 0 or item != pairs.item[pair - 1]:
            mark_span(graph.by_item.column, ratings, rating_mark)
            mark_span(pairs.similar.item, similar, similar_mark)
        out.first_node[pair], first_voter = nodes, voters
        out.person[nodes] = user
        layer_start, nodes = nodes, nodes + 1
        for step in range(depth + 1):
            next_layer = nodes
            only_to_raters = step == depth - 1 and not has_similar
            screened = only_to_raters and _mark_links_to_raters(
                graph, out.person[layer_start:next_layer], item, links_to_rater
            )
            for node in range(layer_start, next_layer):
                person = out.person[node]
                has_rated = person != user and is_marked(rating_mark[person], ratings)
                out.step[node], out.first_edge[node], out.voter[node] = step, edges, -1
                if has_similar and abs(rated_similar[person]) != item_mark:
                    found = _holds_marked(rated_start, rated_item, person, similar_mark, similar)
                    rated_similar[person] = item_mark if found else -item_mark
                if has_rated or rated_similar[person] == item_mark:
                    if voter_mark[person] <= first_voter:  # not yet a voter of this pair
                        out.voter_pair[voters], out.voter_person[voters] = pair, person
                        out.voter_rating[voters] = rating_mark[person] - 1 if has_rated else -1
                        voters += 1
                        voter_mark[person] = voters
                    out.voter[node] = voter_mark[person] - 1
                if has_rated or step == depth or (screened and links_to_rater[person] != item_mark):
                    continue
                for at in range(start[person], start[person + 1]):
                    neighbour = target[at]
                    if only_to_raters and not is_marked(rating_mark[neighbour], ratings):
                        continue
                    if neighbour == user:
                        continue
                    if node_mark[neighbour] <= next_layer:  # not yet in the next layer
                        out.person[nodes] = neighbour
                        nodes += 1
                        node_mark[neighbour] = nodes
                    out.link[edges], out.child[edges] = entry[at], node_mark[neighbour] - 1
                    edges += 1
            layer_start = next_layer
        pair += 1
    out.first_node[pair], out.first_edge[nodes] = nodes, edges
    return pair, voters


@kernel
def mark_span(codes: np.ndarray, span: tuple[int, int], marks: np.ndarray) -> None:
    """Give each code in a span of `codes` the mark 1 + its position."""
    first, last = span
    for at in range(first, last):
        marks[codes[at]] = at + 1


@inline_kernel
def is_marked(mark: int, span: tuple[int, int]) -> bool:
    """Whether `mark_span` left this mark for this span."""
    first, last = span
    return (first < mark) & (mark <= last)


@kernel
def _holds_marked(
    start: np.ndarray, column: np.ndarray, row: int, marks: np.ndarray, span: tuple[int, int]
) -> bool:
    """Whether the row holds a column that is marked for `span`."""
    for at in range(start[row], start[row + 1]):  # noqa: SIM110, since Numba has no any()
        if is_marked(marks[column[at]], span):
            return True
    return False


@kernel
def _mark_links_to_raters(
    graph: _LinksAndRatings, layer: np.ndarray, item: int, links_to_rater: np.ndarray
) -> bool:
    """Mark who links to a rater of the item, unless reading the layer's links is quicker.

    Returns whether the marks were made.
    """
    outgoing, incoming, by_item = graph.outgoing, graph.incoming, graph.by_item
    raters = by_item.column[by_item.start[item] : by_item.start[item + 1]]
    budget = 0
    for person in layer:
        budget += outgoing.start[person + 1] - outgoing.start[person]
    for rater in raters:
        budget -= 1 + incoming.start[rater + 1] - incoming.start[rater]
        if budget < 0:
            return False
    for rater in raters:
        for at in range(incoming.start[rater], incoming.start[rater + 1]):
            links_to_rater[incoming.column[at]] = item + 1
    return True
