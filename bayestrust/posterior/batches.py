"""Answers for many pairs or users, computed in parallel and handed over in blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.posterior.predictor import Predictor
from bayestrust.posterior.ranking import top_n
from bayestrust.posterior.ranking.ranker import Ranker
from bayestrust.recommend.base import Algorithm

BLOCK_ROWS = 100_000

type Columns = dict[str, np.ndarray]
type Pairs = tuple[np.ndarray, np.ndarray]


def over_pairs(
    function: Callable[..., Columns],
    pairs: Pairs,
    predictor: Predictor,
    settings: tuple[Any, ...],
    n_jobs: int,
    progress: bool = False,
) -> Iterator[tuple[slice, Columns]]:
    """`function(pairs, predictor, *settings)`, in the pairs' own order. Never yields nothing."""
    user, item = pairs
    spans = _or_empty(blocks(len(user), BLOCK_ROWS))
    # One user's pairs share her neighbours and her draws, so they go to one task.
    orders = [np.argsort(user[span], kind="stable").astype(np.int32) for span in spans]
    tasks = [
        (user[span][order[rows]], item[span][order[rows]])
        for span, order in zip(spans, orders, strict=True)
        for rows in _or_empty(predictor.blocks(len(order)))
    ]
    label = "Predicting" if progress else None
    parts = map_tasks(function, tasks, shared=(predictor, *settings), n_jobs=n_jobs, progress=label)
    for span, order in zip(spans, orders, strict=True):
        columns = _joined(islice(parts, len(predictor.blocks(len(order))) or 1))
        for values in columns.values():
            values[order] = values.copy()
        yield span, columns
    next(parts, None)  # lets the workers go


def over_users(
    users: np.ndarray,
    data: Dataset,
    predictor: Predictor,
    algorithm: Algorithm | None,
    picks: Ranker | None,
    request: top_n.Request,
    n_jobs: int,
    progress: bool,
) -> Iterator[Columns]:
    """Whole lists, in which `place` is a position in `users`. Never yields nothing."""
    spans = _or_empty(blocks(len(users), 1 if picks is None else max(1, 1280 // request.n)))
    lists = map_tasks(
        _lists,
        [users[span] for span in spans],
        shared=(data, predictor, algorithm, picks, request),
        n_jobs=n_jobs,
        progress="Recommending" if progress else None,
    )
    held, rows = [], 0
    for found, span in zip(lists, spans, strict=True):
        held.append(found | {"place": found["place"] + span.start})
        rows += len(found["place"])
        if rows >= BLOCK_ROWS or span.stop == len(users):
            yield _joined(held)
            held, rows = [], 0


def predictions(
    pairs: Pairs, predictor: Predictor, algorithm: Algorithm | None, prob: float
) -> Columns:
    return predictor.columns(*pairs, prob) | _point(pairs, predictor.data, algorithm)


def probabilities(pairs: Pairs, predictor: Predictor, values: np.ndarray | None) -> Columns:
    """Each level's probability; or with `values`, one per level, their mean."""
    found = predictor.outlook(*pairs).forecast(predictor.data.scale.levels)[0]
    return {"probability": found if values is None else (found * values).sum(axis=1)}


def _lists(
    users: np.ndarray,
    data: Dataset,
    predictor: Predictor,
    algorithm: Algorithm | None,
    picks: Ranker | None,
    request: top_n.Request,
) -> Columns:
    found = top_n.top_lists(users, data, predictor, picks, request)
    return found | _point((users[found["place"]], found["item"]), predictor.data, algorithm)


def _point(pairs: Pairs, data: Dataset, algorithm: Algorithm | None) -> Columns:
    if algorithm is None:
        return {}
    (user, item), point = pairs, np.full(len(pairs[0]), np.nan)
    known = (user >= 0) & (item >= 0)
    ids = {"user": data.users.labels[user[known]], "item": data.items.labels[item[known]]}
    point[known] = algorithm.predict(data, pd.DataFrame(ids), n_jobs=1)
    return {"point": point}


def _or_empty(spans: list[slice]) -> list[slice]:
    return spans or [slice(0, 0)]


def _joined(parts: Iterable[Columns]) -> Columns:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
