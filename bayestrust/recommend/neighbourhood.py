"""Who asks whom: the part of the trust graph that leads from a user to answers about an item.

This does not depend on the weights, so it is found once for all draws.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.core.tasks import checkpoint
from bayestrust.data.dataset import Dataset
from bayestrust.data.sparse import Rows

_EDGES_AT_ONCE = 200_000


class Reach(NamedTuple):
    """For each pair, a graph in layers. A node is a person at one step; the first is the user.

    A voter is a person with an answer of her own, at whichever steps she appears.
    """

    first_node: np.ndarray  # per pair, then the end
    person: np.ndarray  # per node
    step: np.ndarray  # per node
    voter: np.ndarray  # per node, or -1
    first_edge: np.ndarray  # per node, then the end
    link: np.ndarray  # per edge
    child: np.ndarray  # per edge
    voter_pair: np.ndarray
    voter_person: np.ndarray
    voter_rating: np.ndarray  # a position in `by_item`; -1 if she only rated like items


class Alike(NamedTuple):
    """The items that resemble each pair's item: pair p has the span `first[p]:last[p]`."""

    first: np.ndarray
    last: np.ndarray
    item: np.ndarray
    similarity: np.ndarray


class _Marks(NamedTuple):
    """A mark counts only for the item or the range at hand, so none is ever wiped."""

    rating: np.ndarray  # per person, 1 + a position in `by_item`
    guesses: np.ndarray  # per person, 1 + the item; negated if she rated nothing like it
    hears: np.ndarray  # per person, 1 + an item that one of her neighbours rated
    node: np.ndarray  # per person, 1 + her latest node
    voter: np.ndarray  # per person, 1 + her latest voter
    alike: np.ndarray  # per item, 1 + a position in `Alike`


class _Graph(NamedTuple):
    outgoing: Rows
    incoming: Rows
    by_item: Rows
    by_user: Rows


def reaches(
    data: Dataset, user: np.ndarray, item: np.ndarray, depth: int, alike: Alike | None = None
) -> Iterator[tuple[int, Reach]]:
    """Yield (first pair, the reach of it and of the next pairs), in pieces of bounded size."""
    graph = _Graph(data.links.outgoing, data.links.incoming, data.by_item, data.by_user)
    if alike is None:
        nothing = np.zeros(len(user), np.int64)
        alike = Alike(nothing, nothing, np.empty(0, np.int32), np.empty(0))
    room = _EDGES_AT_ONCE + depth * len(data.links) + len(user) + 2
    done = 0
    while done < len(user):
        out = Reach(*(np.empty(room, np.int32) for _ in Reach._fields))
        marks = _Marks(*(np.zeros(len(ids), np.int32) for ids in [data.users] * 5 + [data.items]))
        left = user[done:], item[done:], alike.first[done:], alike.last[done:]
        limits = depth, _EDGES_AT_ONCE
        count, nodes, edges, voters = _explore(graph, left, alike.item, limits, marks, out)
        sizes = count + 1, nodes, nodes, nodes, nodes + 1, edges, edges, voters, voters, voters
        yield done, Reach(*(column[:size] for column, size in zip(out, sizes, strict=True)))
        done += count
        checkpoint(0)


@kernel
def _explore(
    graph: _Graph,
    pairs: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    like_items: np.ndarray,
    limits: tuple[int, int],
    marks: _Marks,
    out: Reach,
) -> tuple[int, int, int, int]:
    """Breadth first from each user, without her. Whoever rated the item asks nobody."""
    start, target, entry = graph.outgoing.start, graph.outgoing.column, graph.outgoing.entry
    (user, item, like_first, like_last), (depth, enough) = pairs, limits
    rating_mark, guesses, hears, node_mark, voter_mark, like_mark = marks
    rated_start, rated_item = graph.by_user.start, graph.by_user.column
    pair = nodes = edges = voters = 0
    while pair < len(user) and edges < enough:
        i, k = user[pair], item[pair]
        rated = graph.by_item.start[k], graph.by_item.start[k + 1]
        like = like_first[pair], like_last[pair]
        guessing = like[0] < like[1]
        if pair == 0 or k != item[pair - 1]:
            mark(graph.by_item.column, rated, rating_mark)
            mark(like_items, like, like_mark)
        out.first_node[pair], first_voter = nodes, voters
        out.person[nodes] = i
        layer, nodes = nodes, nodes + 1
        for step in range(depth + 1):
            askers, last = range(layer, nodes), step == depth - 1
            screened = last and not guessing and _screen(graph, out.person[layer:nodes], k, hears)
            layer = nodes
            for node in askers:
                j = out.person[node]
                has_rated = j != i and within(rating_mark[j], rated)
                out.step[node], out.first_edge[node], out.voter[node] = step, edges, -1
                if guessing and abs(guesses[j]) != k + 1:
                    guesses[j] = _any(rated_start, rated_item, j, like_mark, like) * (k + 1)
                if has_rated or guesses[j] == k + 1:
                    if voter_mark[j] <= first_voter:
                        out.voter_pair[voters], out.voter_person[voters] = pair, j
                        out.voter_rating[voters] = rating_mark[j] - 1 if has_rated else -1
                        voters += 1
                        voter_mark[j] = voters
                    out.voter[node] = voter_mark[j] - 1
                if has_rated or step == depth or (screened and hears[j] != k + 1):
                    continue
                for at in range(start[j], start[j + 1]):
                    n = target[at]
                    if (last and not (guessing or within(rating_mark[n], rated))) or n == i:
                        continue
                    if node_mark[n] <= layer:
                        out.person[nodes] = n
                        nodes += 1
                        node_mark[n] = nodes
                    out.link[edges], out.child[edges] = entry[at], node_mark[n] - 1
                    edges += 1
        pair += 1
    out.first_node[pair], out.first_edge[nodes] = nodes, edges
    return pair, nodes, edges, voters


@kernel
def mark(codes: np.ndarray, span: tuple[int, int], marks: np.ndarray) -> None:
    for at in range(span[0], span[1]):
        marks[codes[at]] = at + 1


@inline_kernel
def within(mark: int, span: tuple[int, int]) -> bool:
    return (span[0] < mark) & (mark <= span[1])


@kernel
def _any(
    start: np.ndarray, column: np.ndarray, row: int, marks: np.ndarray, span: tuple[int, int]
) -> int:
    """1 if the row holds a marked column, and otherwise -1."""
    for at in range(start[row], start[row + 1]):
        if within(marks[column[at]], span):
            return 1
    return -1


@kernel
def _screen(graph: _Graph, askers: np.ndarray, item: int, hears: np.ndarray) -> bool:
    """Mark who links to a rater, if that is quicker than trying every asker's links."""
    outgoing, incoming, by_item = graph.outgoing, graph.incoming, graph.by_item
    raters = by_item.column[by_item.start[item] : by_item.start[item + 1]]
    steps_left = 0
    for j in askers:
        steps_left += outgoing.start[j + 1] - outgoing.start[j]
    for j in raters:
        steps_left -= 1 + incoming.start[j + 1] - incoming.start[j]
        if steps_left < 0:
            return False
    for j in raters:
        for at in range(incoming.start[j], incoming.start[j + 1]):
            hears[incoming.column[at]] = item + 1
    return True
