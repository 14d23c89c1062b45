"""The evidence that each cause of a pick holds about each item, for one user.

Work per user is bounded: a long row is thinned evenly, and only the weightiest people are heard.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.data.dataset import Dataset
from bayestrust.data.search import top_k_threshold
from bayestrust.posterior.ranking.features import Web

CAUSES = 8
# TRUSTING trust the user. TRUSTED_NEXT are trusted by those she trusts, ALONGSIDE by TRUSTING.
POPULARITY, LIKE_ITEMS, LIKE_PEOPLE, TRUSTED, TRUSTING, TRUSTED_NEXT, ALONGSIDE = range(7)
AGREEMENT = 7
USER_TRAITS = 3 + CAUSES

_FAINT = 0.1  # a cause with less evidence than this has not made up its mind
_ROW = 300  # entries read from any one row
_HEARD = 100  # similar people, or directly linked ones
_HEARD_AT_TWO_LINKS = 1000


class Tally(NamedTuple):
    """Sums over people or items, all 0 between uses. -inf shuts one out."""

    total: np.ndarray
    touched: np.ndarray
    scores: np.ndarray

    @classmethod
    def blank(cls, size: int) -> Tally:
        return cls(np.zeros(size, np.float32), np.empty(size + 1, np.int32), np.empty(size))


class Evidence(NamedTuple):
    """Cause c spans `start[c]:start[c + 1]`. Popularity, which touches all items, is left empty.

    The user's traits are logarithms: of her picks, the trust that she gives and gets, each
    cause's total evidence, and last her unseen items' share of all picks.
    """

    start: np.ndarray
    item: np.ndarray
    share: np.ndarray  # of the cause's evidence on her unseen items
    traits: np.ndarray
    people: Tally
    items: Tally
    roots: np.ndarray  # per item, 0 between uses

    @classmethod
    def blank(cls, data: Dataset) -> Evidence:
        room = CAUSES * len(data.items)
        return cls(
            np.zeros(CAUSES + 1, np.int64),
            np.empty(room, np.int32),
            np.empty(room, np.float32),
            np.zeros(USER_TRAITS),
            Tally.blank(len(data.users)),
            Tally.blank(len(data.items)),
            np.zeros(len(data.items), np.float32),
        )


@kernel
def gather(web: Web, user: int, found: Evidence) -> None:
    """Fill `found` for one user, who is -1 if unknown. Afterwards call `shut_out` with 0."""
    items = found.items
    found.start[:], found.traits[:] = 0, 0.0
    if user < 0:
        return
    shut_out(web, user, found, -np.inf)
    seen = web.by_user.column[web.by_user.start[user] : web.by_user.start[user + 1]]
    for cause in range(1, CAUSES):
        if cause == LIKE_ITEMS:
            count = _like_items(web, seen, items)
        elif cause == AGREEMENT:
            count = _agreement(found)
        else:
            count = _their_items(web, user, cause, found.people, items)
        total, first = 0.0, found.start[cause]
        for k in items.touched[:count]:
            total += items.total[k]
        for n, k in enumerate(items.touched[:count]):
            found.item[first + n], found.share[first + n] = k, items.total[k] / (total + _FAINT)
            items.total[k] = 0
        found.start[cause + 1], found.traits[2 + cause] = first + count, np.log1p(total / _FAINT)
    unseen = 1.0
    for k in seen:
        unseen -= np.exp(web.traits[k, 0])
    found.traits[0] = np.log1p(len(seen))
    found.traits[1], found.traits[2] = np.log(web.gives[user]), np.log(web.gets[user])
    found.traits[-1] = np.log(max(unseen, 1e-9))


@kernel
def shut_out(web: Web, user: int, found: Evidence, mark: float) -> None:
    """Mark the user, whomever she distrusts, and the items that she has seen."""
    if user < 0:
        return
    found.people.total[user] = mark
    for at in range(web.outgoing.start[user], web.outgoing.start[user + 1]):
        if web.outgoing.value[at] < 0:
            found.people.total[web.outgoing.column[at]] = mark
    for at in range(web.by_user.start[user], web.by_user.start[user + 1]):
        found.items.total[web.by_user.column[at]] = mark


@inline_kernel
def add(total: np.ndarray, touched: np.ndarray, count: int, key: int, weight: float) -> int:
    """Add to one sum of a tally, and return the new count of touched sums."""
    at = np.uint32(key)  # unsigned, which spares the test for a negative index
    touched[np.uint32(count)] = key
    count += total[at] == 0
    total[at] += max(np.float32(weight), np.float32(1e-20))
    return count


@kernel
def keep_best(tally: Tally, count: int, limit: int) -> int:
    """Wipe all but the `limit` largest sums, and return how many are left."""
    if count <= limit:
        return count
    total, touched, scores = tally
    for n in range(count):
        scores[n] = total[touched[n]]
    least, ties, kept = top_k_threshold(scores[:count], limit), limit, 0
    for n in range(count):
        ties -= scores[n] > least
    for n in range(count):
        if scores[n] > least or (scores[n] == least and ties > 0):
            ties -= scores[n] == least
            touched[kept] = touched[n]
            kept += 1
        else:
            total[touched[n]] = 0
    return kept


@kernel
def _like_items(web: Web, seen: np.ndarray, items: Tally) -> int:
    pull, count = np.zeros(len(web.head), np.float32), 0
    for k in seen:
        if web.rank[k] < len(pull):
            row = web.leads_to[web.rank[k]]
            for n in range(len(pull)):
                pull[n] += row[n]
    for n in range(len(pull)):
        if pull[n] > 1e-6:
            count = add(items.total, items.touched, count, web.head[n], pull[n])
    return count


@kernel
def _agreement(found: Evidence) -> int:
    """The geometric mean of two causes' shares, summed over each pair of the causes before."""
    total, touched, roots, count = found.items.total, found.items.touched, found.roots, 0
    named = found.item[: found.start[AGREEMENT]]
    for at, k in enumerate(named):
        root = np.sqrt(found.share[at])
        if roots[k] > 0:
            count = add(total, touched, count, k, roots[k] * root)
        roots[k] += root
    for k in named:
        roots[k] = 0
    return count


@kernel
def _their_items(web: Web, user: int, cause: int, people: Tally, items: Tally) -> int:
    """Weigh the people behind one cause, and add up what they picked."""
    if cause == LIKE_PEOPLE:
        met = _like_people(web, user, people)
    else:
        met = _linked_people(web, user, cause, people)
    far = cause >= TRUSTED_NEXT
    rows, count = web.known_by_user if far else web.by_user, 0
    for j in people.touched[: keep_best(people, met, _HEARD_AT_TWO_LINKS if far else _HEARD)]:
        weight = people.total[j] * web.voice[j]
        count = _spread(rows.start, rows.column, j, weight, items.total, items.touched, count)
        people.total[j] = 0
    return count


@kernel
def _like_people(web: Web, user: int, people: Tally) -> int:
    """The squared cosine between two people's picks."""
    first, last, raters = web.by_user.start[user], web.by_user.start[user + 1], web.by_item
    total, touched, count = people.total, people.touched, 0
    stride = _stride(last - first, _HEARD)
    for k in web.by_user.column[first:last:stride]:
        count = _spread(raters.start, raters.column, k, float(stride), total, touched, count)
    for j in touched[:count]:
        total[j] = (total[j] * web.voice[j] * web.voice[user]) ** 2
    return count


@kernel
def _linked_people(web: Web, user: int, cause: int, people: Tally) -> int:
    """A link says less, the more links its far end has. Only positive links are followed."""
    forward, direct = cause in (TRUSTED, TRUSTED_NEXT), cause < TRUSTED_NEXT
    rows, degree = (web.outgoing, web.gets) if forward else (web.incoming, web.gives)
    first, last, onward = rows.start[user], rows.start[user + 1], web.outgoing
    total, touched, count = people.total, people.touched, 0
    stride = _stride(last - first, 20 * _ROW if direct else _HEARD)
    for at in range(first, last, stride):
        j, trust = rows.column[at], rows.value[at] * stride
        if trust <= 0 or total[j] < 0:
            continue
        if direct:
            count = add(total, touched, count, j, trust / np.sqrt(degree[j]))
            continue
        step = _stride(onward.start[j + 1] - onward.start[j], _ROW)
        trust *= step * web.gives[j] ** -0.6
        for link in range(onward.start[j], onward.start[j + 1], step):
            if onward.value[link] > 0:
                count = add(total, touched, count, onward.column[link], trust * onward.value[link])
    return count


@inline_kernel
def _stride(length: int, most: int) -> int:
    return 1 if length <= most else (length + most - 1) // most


@kernel
def _spread(
    start: np.ndarray,
    column: np.ndarray,
    row: int,
    weight: float,
    total: np.ndarray,
    touched: np.ndarray,
    count: int,
) -> int:
    """Add `weight` to each column of a row."""
    stride = _stride(start[row + 1] - start[row], _ROW)
    for key in column[start[row] + row % stride : start[row + 1] : stride]:
        count = add(total, touched, count, key, weight * stride)
    return count
