"""The protocol that every algorithm follows, a user's own included."""

from __future__ import annotations

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_count
from bayestrust.core.errors import InputError
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.tasks import checkpoint
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.data.search import find_entries
from bayestrust.recommend.inputs import Inputs
from bayestrust.recommend.votes import NOBODY, Estimate, Votes

_CELLS = 4_000_000  # votes times draws that are held at once
_TASK_PAIRS = 4096


class Contributions(NamedTuple):
    """The ratings behind one estimate, the largest share first.

    In each draw that has an answer the shares sum to 1, and `share * value` sums to the estimate.
    """

    person: np.ndarray  # user codes; -1 for a plain value that names nobody
    item: np.ndarray  # item codes
    rating: np.ndarray  # as it was given
    mirrored: np.ndarray  # whether most of its share came through distrust
    path: list[np.ndarray]  # user codes, from the asking user to the person
    links: list[np.ndarray]  # link entries along the path; none for someone merely similar
    share: np.ndarray  # (rows, draws)
    value: np.ndarray  # (rows, draws): the rating as it counts


class Algorithm:
    """A deterministic recommender. To write your own, define `vote`.

    >>> class ItemMean(Algorithm):
    ...     def vote(self, inputs, user, item):
    ...         people, ratings = inputs.ratings_of(item)
    ...         return people, people != user, ratings
    >>> ratings = pd.DataFrame({"user": [1, 2, 3], "item": list("xxy"), "rating": [2, 5, 1]})
    >>> ItemMean().predict(Dataset(ratings), pd.DataFrame({"user": 3, "item": ["x", "new"]}))
    array([3.5, nan])
    """

    def vote(self, inputs: Inputs, user: int, item: int) -> Any:
        """The votes on one pair of codes, as `(people, weights, values)`.

        Weights and values have a row per person, and may have a column per draw. Or return a
        plain value, one value per draw, or None for a pair that is out of reach.
        """
        raise NotImplementedError(f"{type(self).__name__} must define vote(inputs, user, item)")

    def votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        """The votes on many pairs. The built-in algorithms replace this, not `vote`."""
        parts = []
        for pair, (who, what) in enumerate(zip(user.tolist(), item.tolist(), strict=True)):
            answer = self.vote(inputs, who, what)
            try:
                parts.append(_as_votes(answer, inputs, pair, what))
            except (TypeError, ValueError) as error:
                labels = inputs.data.users.labels[who], inputs.data.items.labels[what]
                place = "{}.vote for user {} and item {}".format(type(self).__name__, *labels)
                raise InputError(f"{place}: {error}") from error
        return Votes.chain(parts)

    def predict(
        self, data: Dataset, pairs: pd.DataFrame, *, n_jobs: int = -1, progress: bool = False
    ) -> np.ndarray:
        """Each pair's predicted rating, kept within the scale; NaN where out of reach."""
        check_data(data)
        user, item = data.encode(pairs)
        known = np.flatnonzero((user >= 0) & (item >= 0))
        known = known[self._order(user[known], item[known])]
        rows = [known[block] for block in blocks(len(known), _TASK_PAIRS)]
        values = map_tasks(
            _plain_values,
            [(user[some], item[some]) for some in rows],
            shared=(self, Inputs.plain(data)),
            n_jobs=n_jobs,
            progress="Predicting" if progress else None,
        )
        predicted = np.full(len(user), np.nan)
        for some, value in zip(rows, values, strict=True):
            predicted[some] = value
        return predicted.clip(data.scale.low, data.scale.high)

    def estimate(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Estimate:
        """The estimate for pairs of known codes, in every draw."""
        user, item = _known_codes(inputs.data, user, item)
        whole = Estimate(*np.empty((3, len(user), inputs.draws), np.float32))
        if not len(user):
            return whole
        order = self._order(user, item)
        cells = np.cumsum(self._votes_expected(inputs.data, item[order])) * inputs.draws
        for rows in np.split(order, np.flatnonzero(np.diff(cells // _CELLS)) + 1):
            part = self.votes(inputs, user[rows], item[rows]).tally(len(rows))
            for column, values in zip(whole, part, strict=True):
                column[rows] = values
            checkpoint(0)
        return whole

    def contributions(self, inputs: Inputs, user: int, item: int) -> Contributions:
        """What each rating adds to the estimate for one pair of known codes."""
        data = inputs.data
        votes = self._itemised(inputs, *_known_codes(data, [user], [item]))
        total = votes.weight.sum(0, dtype=float)
        share = votes.weight / np.where(total > 0, total, 1)
        used = np.argsort(-share.sum(1), kind="stable")[: share.any(1).sum()]
        votes = votes.take(used)
        entry = find_entries(data.by_item, votes.item, votes.person)
        rating = np.full(len(used), np.nan)
        rating[entry >= 0] = data.rating[entry[entry >= 0]]
        links = [row[row >= 0] for row in votes.links]
        ends = [[] if person in (user, NOBODY) else [person] for person in votes.person]
        paths = [
            np.array([user, *data.links.target[steps[:-1]], *end], np.int32)
            for steps, end in zip(links, ends, strict=True)
        ]
        mirrored = votes.mirrored > 0.5
        return Contributions(
            votes.person, votes.item, rating, mirrored, paths, links, share[used], votes.value
        )

    def _itemised(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        """The votes on one pair, with a row for each rating."""
        return self.votes(inputs, user, item)

    def _order(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """Put the pairs that share work side by side."""
        return np.argsort(user, kind="stable")

    def _votes_expected(self, data: Dataset, item: np.ndarray) -> np.ndarray:
        return 1 + data.by_item.start[item + 1] - data.by_item.start[item]


def check_range(value: float, name: str, low: float = 0.0) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= 1:
        raise InputError(f"{name} must be a number from {low:g} to 1; got {value!r}")


def check_neighbours(value: int | None, name: str) -> None:
    if value is not None:
        check_count(value, name)


def as_limit(value: int | None) -> int:
    """A neighbour limit for a kernel, where None is no limit."""
    return 2**31 if value is None else min(int(value), 2**31)


def _plain_values(
    pairs: tuple[np.ndarray, np.ndarray], algorithm: Algorithm, inputs: Inputs
) -> np.ndarray:
    return algorithm.estimate(inputs, *pairs).value[:, 0]


def _known_codes(data: Dataset, user: Any, item: Any) -> tuple[np.ndarray, np.ndarray]:
    user, item = np.asarray(user), np.asarray(item)
    if user.ndim != 1 or user.shape != item.shape:
        raise InputError(f"user and item must be equally long; got {user.shape} and {item.shape}")
    for codes, index in ((user, data.users), (item, data.items)):
        if len(codes) and (
            codes.dtype.kind not in "iu" or codes.min() < 0 or codes.max() >= len(index)
        ):
            raise InputError(f"{index.name} must hold codes from 0 to {len(index) - 1}, not ids")
    return user.astype(np.int32), item.astype(np.int32)


def _as_votes(answer: Any, inputs: Inputs, pair: int, item: int) -> Votes:
    """Check what a user's own `vote` returned. A NaN value is an abstention."""
    if isinstance(answer, tuple):
        people, weights, values = answer
        person = np.array(people, np.int32, ndmin=1)
        if ((person < 0) | (person >= len(inputs.data.users))).any():
            raise ValueError("people must be user codes, as inputs.ratings_of gives them")
    else:
        person, weights = np.array([NOBODY], np.int32), 1.0
        values = np.reshape(np.nan if answer is None else answer, (1, -1))
    weight, value = np.empty((2, len(person), inputs.draws), np.float32)
    for table, given in ((weight, np.asarray(weights)), (value, np.asarray(values))):
        table[:] = given[:, None] if given.ndim == 1 else given
    if not ((weight >= 0) & (weight < np.inf)).all() or np.isinf(value).any():
        raise ValueError("weights must be 0 or more, and weights and values finite")
    abstains = np.isnan(value)
    weight[abstains] = value[abstains] = 0
    pairs, items = (np.full(len(person), code, np.int32) for code in (pair, item))
    return Votes.single(pairs, person, items, weight, value)
