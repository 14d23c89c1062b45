"""Indirect opinions: the consensus of all discounted two-hop paths between two users."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.data.links import Links
from bayestrust.data.sparse import Rows
from bayestrust.trust.opinions.formulas import discounted, evidence_counts
from bayestrust.trust.opinions.opinion import Opinion

_PAIRS_PER_TASK = 50_000
_NO_LINK = -1.0  # in place of a belief

# The columns of `OpinionGraph.incoming_opinion`. A path reads all three, so they lie side by side.
_BELIEF, _DISBELIEF, _UNCERTAINTY = range(3)

_discounted, _evidence_counts = inline_kernel(discounted), inline_kernel(evidence_counts)


class OpinionGraph(NamedTuple):
    """Direct opinions, in the order in which the first and the second hop read them."""

    outgoing: Rows
    outgoing_belief: np.ndarray
    incoming: Rows
    incoming_opinion: np.ndarray

    @classmethod
    def of(cls, links: Links, opinion: Opinion) -> OpinionGraph:
        outgoing, incoming = links.outgoing, links.incoming
        parts = np.column_stack([opinion.belief, opinion.disbelief, opinion.uncertainty])
        return cls(outgoing, opinion.belief[outgoing.entry], incoming, parts[incoming.entry])


class PathEvidence(NamedTuple):
    """For each pair, the evidence summed over its two-hop paths, and their number."""

    agreements: np.ndarray
    disagreements: np.ndarray
    paths: np.ndarray


def two_hop_evidence(
    graph: OpinionGraph, source: np.ndarray, target: np.ndarray, n_jobs: int
) -> PathEvidence:
    """An unknown user, whose code is -1, has no paths."""
    order = np.argsort(source, kind="stable")
    rows = [order[block] for block in blocks(len(order), _PAIRS_PER_TASK)]
    tasks = [(source[part], target[part]) for part in rows]
    found = PathEvidence(np.empty(len(order)), np.empty(len(order)), np.empty(len(order), np.int64))
    results = map_tasks(_sum_over_paths, tasks, shared=(graph,), n_jobs=n_jobs)
    for part, result in zip(rows, results, strict=True):
        for column, values in zip(found, result, strict=True):
            column[part] = values
    return found


@kernel
def _sum_over_paths(pairs: tuple[np.ndarray, np.ndarray], graph: OpinionGraph) -> PathEvidence:
    """Figure 4 of Pitsilis and Marshall (2008): discount each path, and add up the evidence."""
    sources, targets = pairs
    outgoing, outgoing_belief, incoming, second_hop = graph
    size = len(sources)
    found = PathEvidence(np.zeros(size), np.zeros(size), np.zeros(size, np.int64))
    # One source's belief in each user. Pairs come sorted by source, so it seldom changes.
    belief_in, indexed = np.full(len(outgoing.start), _NO_LINK), -1
    for pair, source in enumerate(sources):
        target = targets[pair]
        if source < 0 or target < 0 or source == target:
            continue
        if source != indexed:
            if indexed >= 0:
                old = slice(outgoing.start[indexed], outgoing.start[indexed + 1])
                belief_in[outgoing.column[old]] = _NO_LINK
            new = slice(outgoing.start[source], outgoing.start[source + 1])
            belief_in[outgoing.column[new]], indexed = outgoing_belief[new], source
        agreements, disagreements, paths = 0.0, 0.0, 0
        for at in range(incoming.start[target], incoming.start[target + 1]):
            trust = belief_in[incoming.column[at]]
            if trust >= 0:
                b, d, u = _discounted(
                    trust,
                    second_hop[at, _BELIEF],
                    second_hop[at, _DISBELIEF],
                    second_hop[at, _UNCERTAINTY],
                )
                r, s = _evidence_counts(b, d, u)
                agreements, disagreements, paths = agreements + r, disagreements + s, paths + 1
        found.agreements[pair], found.disagreements[pair] = agreements, disagreements
        found.paths[pair] = paths
    return found
