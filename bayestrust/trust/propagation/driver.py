"""From a query to its table: blocks of it are propagated in parallel, summarised and labelled.

Fixed weights and posterior draws both come through here. They differ in how large a block may be,
and in the columns that summarise a pair's weights.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.compiled import kernel
from bayestrust.core.parallel import map_tasks
from bayestrust.data.ids import UNKNOWN
from bayestrust.data.links import Links
from bayestrust.data.sparse import Rows
from bayestrust.trust.propagation.query import TrustQuery
from bayestrust.trust.propagation.rules import PropagationSettings
from bayestrust.trust.propagation.weights import PropagatedWeights, propagate_weights

# The values of the column `basis`, which says what an answer rests on, and their codes.
_BASIS = ("indirect", "direct", "no path", "unknown person")
_INDIRECT, _DIRECT, _NO_PATH, _UNKNOWN_USER = range(len(_BASIS))

type Columns = dict[str, np.ndarray]


class PropagationJob(NamedTuple):
    """What all the blocks of a query share."""

    links: Links
    weights: np.ndarray  # (links, draws); NaN where a draw has no such link
    settings: PropagationSettings
    summarise: Callable[[PropagatedWeights, PropagationJob], Columns]


def propagate_table(
    job: PropagationJob,
    query: TrustQuery,
    pairs: pd.DataFrame | None,
    row_blocks: list[np.ndarray],
    *,
    n_jobs: int,
    progress: bool,
) -> pd.DataFrame:
    """The columns source and target, those of `job.summarise`, and basis.

    `query` and `pairs` come from `encode_query`, and `row_blocks` divides the query's rows into
    tasks. Asked pairs keep their order and index; other opinions follow the order of the blocks.
    """
    row_blocks = row_blocks or [np.empty(0, int)]  # an empty answer still has its columns
    tasks = [query.select(rows) for rows in row_blocks]
    job.links.outgoing  # noqa: B018 (built once, before the workers share it)
    label = "Propagating trust" if progress else None
    answers = list(map_tasks(_answer_block, tasks, shared=(job,), n_jobs=n_jobs, progress=label))
    columns = answers[0]
    if len(answers) > 1:
        columns = {name: np.concatenate([answer[name] for answer in answers]) for name in columns}
    source, target = columns.pop("source"), columns.pop("target")
    if pairs is None:
        labels = job.links.users.labels
        pairs = pd.DataFrame({"source": labels[source], "target": labels[target]}, copy=False)
    else:
        as_asked = np.argsort(np.concatenate(row_blocks))
        columns = {name: values[as_asked] for name, values in columns.items()}
    basis = pd.Categorical.from_codes(columns.pop("basis"), _BASIS, validate=False)
    return pd.DataFrame({**pairs, **columns, "basis": basis}, copy=False)


def _answer_block(query: TrustQuery, job: PropagationJob) -> Columns:
    found = propagate_weights(job.links, job.weights, query, job.settings)
    basis = _direct_or_indirect(job.links.outgoing, found.source, found.target)
    if query.target is not None:
        basis[(basis == _INDIRECT) & np.isnan(found.weight).all(axis=1)] = _NO_PATH
        basis[(found.source == UNKNOWN) | (found.target == UNKNOWN)] = _UNKNOWN_USER
    summary = job.summarise(found, job)
    return {"source": found.source, "target": found.target, **summary, "basis": basis}


@kernel
def _direct_or_indirect(outgoing: Rows, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each pair's basis by whether it is a link. Quickest when a source's pairs are adjacent."""
    start, column = outgoing.start, outgoing.column
    basis = np.empty(len(source), np.int8)
    # The latest source to link to each user. The spare last entry serves an unknown target.
    linked_from = np.full(len(start), UNKNOWN, np.int32)
    for row in range(len(source)):
        user = source[row]
        if user != UNKNOWN and (row == 0 or user != source[row - 1]):
            for neighbour in column[start[user] : start[user + 1]]:
                linked_from[neighbour] = user
        is_link = user != UNKNOWN and linked_from[target[row]] == user
        basis[row] = _DIRECT if is_link else _INDIRECT
    return basis
