"""What the rest of a signed graph says about a pair, whose own link is always left out.

A link therefore has the same features in training as it would have had as a question.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.compiled import kernel
from bayestrust.data.links import Links
from bayestrust.data.sparse import Rows
from bayestrust.trust.propagation.driver import pair_keys

# Paths run through at most this many links of any one person, which bounds the cost of hubs.
MOST_FOLLOWED = 256

# What is summed over a person's links. "Partner" is the person at the other end.
_COUNTS = (
    "positive", "negative", "positive unreturned", "negative unreturned", "negative for positive",
    "negative for negative", "positive with reputable", "negative with reputable",
    "positive with disreputable", "negative with disreputable",
)  # fmt: skip
_MEANS = ("weight", "negative share", "surprise", "partner's activity")
_SIZES = ("positive size", "size surprise", "negative size")
_TRIADS, _ALIKE, _ADVICE = 16, 6, 5


class Record(NamedTuple):
    """Each link's part in the record of its source, or of its target, and each person's total."""

    parts: np.ndarray  # (links + 1, quantities); the last row, of zeros, is for no link
    totals: np.ndarray  # (people + 1, quantities); the last row is a stranger's

    def without(self, person: np.ndarray, link: np.ndarray) -> np.ndarray:
        """Log counts and shrunken means over each person's links but one."""
        sums = self.totals[person] - self.parts[np.where(person < 0, -1, link)]
        counts, means, sizes = np.split(sums, np.cumsum([len(_COUNTS), len(_MEANS)]), axis=1)
        links = counts[:, :2].sum(axis=1, keepdims=True)
        shrunken = [means / (links + 1), sizes / (counts[:, [0, 0, 1]] + 1)]
        return np.hstack([np.log1p(counts), links < 0.5, *shrunken], dtype=np.float32)


class Surroundings(NamedTuple):
    """A graph, arranged for describing pairs."""

    keys: pd.Index
    weight: np.ndarray  # with NaN at the end, for no link
    given: Record
    received: Record
    outgoing: Rows
    incoming: Rows
    few_outgoing: Rows
    few_incoming: Rows

    @classmethod
    def of(cls, links: Links) -> Surroundings:
        keys, weight = pd.Index(pair_keys(links.source, links.target)), np.r_[links.weight, np.nan]
        returned = weight[keys.get_indexer(pair_keys(links.target, links.source))]
        return cls(
            keys,
            weight,
            _record(links, returned, links.source, links.target),
            _record(links, returned, links.target, links.source),
            links.outgoing,
            links.incoming,
            _thinned(links, links.source).outgoing,
            _thinned(links, links.target).incoming,
        )

    @property
    def people(self) -> int:
        return len(self.outgoing.start) - 1

    def reverse(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The weight of each link target -> source, or NaN."""
        return self.weight[self.keys.get_indexer(pair_keys(target, source))]

    def describe(
        self, source: np.ndarray, target: np.ndarray, strangers: np.ndarray | None = None
    ) -> np.ndarray:
        """One row of features per pair of codes. Quickest when a source's pairs stand together.

        `strangers` (2, pairs) marks the sources and targets to describe as if they were unknown.
        """
        own = self.keys.get_indexer(pair_keys(source, target))
        back = self.keys.get_indexer(pair_keys(target, source))
        if strangers is not None:
            source, target = np.where(strangers, np.int32(-1), [source, target])
        reverse = self.reverse(source, target)
        liked, disliked = np.where(reverse > 0, reverse, 0), np.where(reverse <= 0, reverse, 0)
        graph = (self.outgoing, self.incoming, self.few_outgoing, self.few_incoming)
        counts, advice = _paths(*graph, source, target)
        columns = [
            np.column_stack([reverse > 0, reverse <= 0, liked, np.sqrt(liked), disliked]),
            self.given.without(source, own),
            self.received.without(target, own),
            # The reverse link is left out of these, as its parts depend on the pair's own link.
            self.received.without(source, back),
            self.given.without(target, back),
            np.log1p(counts),
            advice[:, :, 0] / (advice[:, :, 1] + 0.3),
            np.log1p(advice[:, :, 1]),
        ]
        return np.hstack(columns, dtype=np.float32)


def _record(links: Links, returned: np.ndarray, owner: np.ndarray, partner: np.ndarray) -> Record:
    """No part depends on another link of the same owner and direction, so one can be taken out."""
    people, weight = len(links.users), links.weight
    positive, negative, size = weight > 0, weight <= 0, np.sqrt(np.abs(weight))

    def partners(values: np.ndarray) -> np.ndarray:
        return np.bincount(partner, values, people)[partner] - values

    def partner_received(values: np.ndarray) -> np.ndarray:
        if partner is links.target:
            return partners(values)
        return np.bincount(links.target, values, people)[partner]

    praise, blame = partner_received(positive), partner_received(negative)
    repute = (praise + 0.5) / (praise + 3 * blame + 2)
    positives, negatives = partners(positive), partners(negative)
    usual_size = (partners(positive * size) + 0.8) / (positives + 2)
    quantities = [
        positive,
        negative,
        positive & np.isnan(returned),
        negative & np.isnan(returned),
        negative & (returned > 0),
        negative & (returned <= 0),
        *(2 * sign * share**2 for share in (repute, 1 - repute) for sign in (positive, negative)),
        weight,
        negative,
        negative - (negatives + 0.1) / (positives + negatives + 1),
        np.log1p(positives + negatives),
        positive * (size - 0.4),
        positive * (size - usual_size),
        negative * (size - 0.8),
    ]
    parts = np.zeros((len(links) + 1, len(quantities)), np.float32)
    totals = np.empty((people + 1, len(quantities)))
    for number, quantity in enumerate(quantities):
        parts[:-1, number] = quantity
        totals[:, number] = np.bincount(owner, parts[:-1, number], people + 1)
    return Record(parts, totals)


def _thinned(links: Links, owner: np.ndarray) -> Links:
    """At most MOST_FOLLOWED links of each owner, chosen without regard to their weights."""
    order = np.random.default_rng(0).permutation(len(links))
    rank = pd.Series(order).groupby(owner[order]).cumcount().to_numpy()
    return links.select(np.sort(order[rank < MOST_FOLLOWED]))


@kernel
def _mark(rows: Rows, person: np.int64, marks: np.ndarray, present: bool) -> None:
    for at in range(rows.start[person], rows.start[person + 1]):
        marks[rows.column[at]] = rows.value[at] if present else np.nan


@kernel
def _compare(rows: Rows, others: Rows, person: np.int64, alike: np.ndarray, present: bool) -> None:
    """Set a person beside everyone with whom she shares a partner.

    The columns count the partners whom both like, both dislike, and disagree on, and then sum the
    products of their weights.
    """
    start, column, _, value = others
    for at in range(rows.start[person], rows.start[person + 1]):
        partner, mine = rows.column[at], rows.value[at]
        for met in range(start[partner], start[partner + 1]):
            other, theirs = column[met], value[met]
            if present:
                alike[other, _kind(mine, theirs)] += 1
                alike[other, 3] += mine * theirs
            else:
                alike[other, 0] = alike[other, 1] = alike[other, 2] = alike[other, 3] = 0.0


@kernel
def _kind(mine: float, theirs: float) -> int:
    return 2 if (mine > 0) != (theirs > 0) else int(mine <= 0)


@kernel
def _paths(
    outgoing: Rows,
    incoming: Rows,
    few_outgoing: Rows,
    few_incoming: Rows,
    sources: np.ndarray,
    targets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Counts of short paths between each pair, and advice as (weighted sum, sum of weights)."""
    people, start = len(outgoing.start) - 1, outgoing.start
    counts = np.zeros((len(sources), _TRIADS + _ALIKE))
    advice = np.zeros((len(sources), _ADVICE, 2))
    ties, alike, marked = np.full((2, people), np.nan), np.zeros((people, 4)), np.int64(-1)
    for pair in range(len(sources)):
        source, target = np.int64(sources[pair]), targets[pair]
        if source < 0 or target < 0:
            continue
        if source != marked:
            for person, present in ((marked, False), (source, True)):
                if person >= 0:
                    _mark(outgoing, person, ties[0], present)
                    _mark(incoming, person, ties[1], present)
                    _compare(outgoing, few_incoming, person, alike, present)
            marked = source
        own = ties[0, target]
        for direction, rows in enumerate((few_incoming, few_outgoing)):
            for at in range(rows.start[target], rows.start[target + 1]):
                other, theirs = rows.column[at], rows.value[at]
                if other == source:
                    continue
                dislikes = int(theirs <= 0)
                # The 16 signed triads, and what the source's friends say or hear.
                for way in range(2):
                    tie = ties[way, other]
                    if tie == tie:
                        counts[pair, 8 * direction + 4 * way + 2 * int(tie <= 0) + dislikes] += 1
                    if tie > 0:
                        kind = 2 if direction else way
                        advice[pair, kind, 0] += tie * theirs
                        advice[pair, kind, 1] += tie
                if direction:
                    continue
                # What is said by those who rate others as the source does, this target aside.
                shared = _kind(own, theirs) if own == own else -1
                liked, disliked = alike[other, 0] - (shared == 0), alike[other, 1] - (shared == 1)
                disputed = alike[other, 2] - (shared == 2)
                product = alike[other, 3] - (own * theirs if own == own else 0.0)
                common, links = liked + disliked + disputed, start[other + 1] - start[other]
                counts[pair, _TRIADS + dislikes] += 3 * liked / (links + 2)
                counts[pair, _TRIADS + 2 + dislikes] += 3 * disliked / (disliked + disputed + 2)
                counts[pair, _TRIADS + 4 + dislikes] += 3 * disputed / (common + 2)
                by_weights = max(product, 0.0) / np.sqrt(links)
                by_signs = (liked + 3 * disliked) ** 2 / ((common + links + 2) * (1 + disputed))
                for kind, likeness in ((3, by_weights), (4, by_signs)):
                    advice[pair, kind, 0] += likeness * theirs
                    advice[pair, kind, 1] += likeness
    return counts, advice
