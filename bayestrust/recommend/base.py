"""The protocol that every algorithm follows, a user's own included."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.tasks import checkpoint
from bayestrust.data.columns import PAIR_FIELDS
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.data.search import find_entries
from bayestrust.data.tables import with_fields
from bayestrust.recommend.inputs import Inputs
from bayestrust.recommend.votes import NOBODY, Estimate, Votes

CELLS_PER_BLOCK = 4_000_000  # votes times draws that are held at once
_PAIRS_PER_TASK = 4096


class Contributions(NamedTuple):
    """The ratings behind one estimate, one row each, with the largest share first.

    In each draw that has an answer the shares sum to 1, and `share * value` sums to the estimate.

    Attributes
    ----------
    person : numpy.ndarray
        The rater's user code; -1 for a plain value that names nobody.
    item : numpy.ndarray
        The code of the rated item, which may be one similar to the item asked about.
    rating : numpy.ndarray
        The rating as it was given.
    mirrored : numpy.ndarray
        Whether most of the rating's share came through distrust.
    path : list of numpy.ndarray
        The user codes along the heaviest path from the asking user to the rater.
    links : list of numpy.ndarray
        The positions in `data.links` of that path's links; empty for a rater who is only similar.
    share : numpy.ndarray
        The rating's part of the total weight, of shape (rows, draws).
    value : numpy.ndarray
        The rating as it counts, mirrored or shifted by baselines, of shape (rows, draws).
    """

    person: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    mirrored: np.ndarray
    path: list[np.ndarray]
    links: list[np.ndarray]
    share: np.ndarray
    value: np.ndarray


class Algorithm:
    """A deterministic recommender, whose estimate is a weighted mean of votes.

    To write your own, subclass it and define `vote`. `bayestrust.fit` gives any algorithm a
    posterior.

    Examples
    --------
    >>> import pandas as pd
    >>> import bayestrust as bt
    >>> class ItemMean(bt.recommend.Algorithm):
    ...     def vote(self, inputs, user, item):
    ...         people, ratings = inputs.ratings_of(item)
    ...         return people, people != user, ratings
    >>> ratings = pd.DataFrame({"user": [1, 2, 3], "item": list("xxy"), "rating": [2, 5, 1]})
    >>> ItemMean().predict(bt.Dataset(ratings), pd.DataFrame({"user": 3, "item": ["x", "new"]}))
    array([3.5, nan])
    """

    def vote(self, inputs: Inputs, user: int, item: int) -> Any:
        """Give the votes on one pair. This is the method that your own algorithm defines.

        A subclass of a built-in algorithm may define it too, and call `super().vote`.

        Parameters
        ----------
        inputs : Inputs
            The data, with draws of its link weights and baselines.
        user, item : int
            Codes in `inputs.data`, not ids.

        Returns
        -------
        tuple, float, numpy.ndarray or None
            `(people, weights, values)`, where weights and values have a row per person and may
            have a column per draw. Weights are 0 or more, and a NaN value abstains. Or else a
            plain value, one value per draw, or None for a pair without an answer.

        Examples
        --------
        >>> import pandas as pd
        >>> import bayestrust as bt
        >>> ratings = pd.DataFrame({"user": ["b", "c"], "item": "film", "rating": [5, 2]})
        >>> links = pd.DataFrame({"source": "a", "target": ["b", "c"], "weight": [0.75, 0.25]})
        >>> data = bt.Dataset(ratings, links, scale=(1, 5))
        >>> class Friends(bt.recommend.Algorithm):
        ...     def vote(self, inputs, user, item):
        ...         people, ratings = inputs.ratings_of(item)
        ...         return people, inputs.trust(user, people).clip(0), ratings
        >>> Friends().predict(data, pd.DataFrame({"user": ["a"], "item": ["film"]}))
        array([4.25])
        """
        votes = self._votes(inputs, *_known_codes(inputs.data, [user], [item]))
        return votes.person, votes.weight, votes.value

    def predict(
        self, data: Dataset, pairs: pd.DataFrame, *, n_jobs: int = -1, progress: bool = False
    ) -> np.ndarray:
        """Predict ratings from the declared link weights, without a posterior.

        The user's own rating of the item is never a vote, but similarities and baselines have
        seen it, so score an algorithm on held-out ratings.

        Parameters
        ----------
        data : Dataset
            The ratings and links to predict from.
        pairs : table
            The ids to predict for, in the columns `user` and `item`.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.
        progress : bool, default False
            Whether to show a progress bar during long work.

        Returns
        -------
        numpy.ndarray
            One rating per row of `pairs`, clipped to the scale. It is NaN for an unknown id and
            where the algorithm has no answer.

        Examples
        --------
        >>> import pandas as pd
        >>> import bayestrust as bt
        >>> ratings = pd.DataFrame({"user": ["b", "c"], "item": "film", "rating": [5, 2]})
        >>> links = pd.DataFrame({"source": "a", "target": ["b", "c"], "weight": [0.75, 0.25]})
        >>> data = bt.Dataset(ratings, links, scale=(1, 5))
        >>> pairs = pd.DataFrame({"user": ["a", "unknown"], "item": "film"})
        >>> bt.recommend.TrustWeighted().predict(data, pairs)
        array([4.25, nan])
        """
        check_data(data)
        user, item = data.encode(with_fields(pairs, PAIR_FIELDS, "pairs"))
        known = np.flatnonzero((user >= 0) & (item >= 0))
        known = known[self._pair_order(user[known], item[known])]
        rows = [known[block] for block in blocks(len(known), _PAIRS_PER_TASK)]
        values = map_tasks(
            _predict_block,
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
        """Estimate pairs of codes in every draw, with the amount of evidence behind each.

        Parameters
        ----------
        inputs : Inputs
            The data, with draws of its link weights and baselines.
        user, item : array_like of int
            Equally long lists of codes in `inputs.data`, not ids.

        Returns
        -------
        Estimate
            The unclipped value, the effective number of raters and their variance.

        Examples
        --------
        >>> import pandas as pd
        >>> import bayestrust as bt
        >>> ratings = pd.DataFrame({"user": ["b", "c"], "item": "film", "rating": [5, 2]})
        >>> links = pd.DataFrame({"source": "a", "target": ["b", "c"], "weight": [0.75, 0.25]})
        >>> data = bt.Dataset(ratings, links, scale=(1, 5))
        >>> inputs = bt.recommend.Inputs.plain(data)
        >>> user, item = data.users.code("a"), data.items.code("film")
        >>> estimate = bt.recommend.TrustWeighted().estimate(inputs, [user], [item])
        >>> estimate.value.item(), round(estimate.raters.item(), 3)
        (4.25, 1.6)
        """
        user, item = _known_codes(inputs.data, user, item)
        whole = Estimate(*np.empty((3, len(user), inputs.draws), np.float32))
        if not len(user):
            return whole
        order = self._pair_order(user, item)
        cells = np.cumsum(self._cells_expected(inputs, item[order]))
        votes_of = self._votes_one_by_one if self._has_own_vote() else self._votes
        for rows in np.split(order, np.flatnonzero(np.diff(cells // CELLS_PER_BLOCK)) + 1):
            part = votes_of(inputs, user[rows], item[rows]).average(len(rows))
            for column, values in zip(whole, part, strict=True):
                column[rows] = values
            checkpoint(0)
        return whole

    def contributions(self, inputs: Inputs, user: int, item: int) -> Contributions:
        """List what each rating adds to the estimate for one pair.

        Parameters
        ----------
        inputs : Inputs
            The data, with draws of its link weights and baselines.
        user, item : int
            Codes in `inputs.data`, not ids.

        Returns
        -------
        Contributions
            A row for each rating that counts in some draw.

        Examples
        --------
        >>> import pandas as pd
        >>> import bayestrust as bt
        >>> ratings = pd.DataFrame({"user": ["b", "c"], "item": "film", "rating": [5, 2]})
        >>> links = pd.DataFrame({"source": "a", "target": ["b", "c"], "weight": [0.75, 0.25]})
        >>> data = bt.Dataset(ratings, links, scale=(1, 5))
        >>> inputs = bt.recommend.Inputs.plain(data)
        >>> user, item = data.users.code("a"), data.items.code("film")
        >>> rows = bt.recommend.TrustWeighted().contributions(inputs, user, item)
        >>> data.users.labels[rows.person].tolist(), rows.share.tolist()
        (['b', 'c'], [[0.75], [0.25]])
        """
        data = inputs.data
        votes_of = self._votes_one_by_one if self._has_own_vote() else self._votes_per_rating
        votes = votes_of(inputs, *_known_codes(data, [user], [item]))
        total = votes.weight.sum(0, dtype=float)
        share = votes.weight / np.where(total > 0, total, 1)
        used = np.argsort(-share.sum(1), kind="stable")[: share.any(1).sum()]
        votes = votes.take(used)
        entry = find_entries(data.by_item, votes.item, votes.person)
        rating = np.full(len(used), np.nan)
        rating[entry >= 0] = data.rating[entry[entry >= 0]]
        links = [row[row >= 0] for row in votes.links]
        paths = [_path(data, user, *way) for way in zip(links, votes.person, strict=True)]
        return Contributions(
            person=votes.person,
            item=votes.item,
            rating=rating,
            mirrored=votes.mirrored > 0.5,
            path=paths,
            links=links,
            share=share[used],
            value=votes.value,
        )

    def _has_own_vote(self) -> bool:
        return type(self).vote is not Algorithm.vote

    def _votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        """The votes on many pairs. The built-in algorithms override this instead of `vote`."""
        raise NotImplementedError(f"{type(self).__name__} must define vote(inputs, user, item)")

    def _votes_one_by_one(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        """The votes on many pairs, from a user's own `vote`."""
        parts = []
        for pair, (one_user, one_item) in enumerate(zip(user.tolist(), item.tolist(), strict=True)):
            answer = self.vote(inputs, one_user, one_item)
            try:
                parts.append(_as_votes(answer, inputs, pair, one_item))
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"{type(self).__name__}.vote for user {inputs.data.users.labels[one_user]} "
                    f"and item {inputs.data.items.labels[one_item]}: {error}"
                ) from error
        return Votes.concatenate(parts)

    def _votes_per_rating(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        """The votes on one pair, with a row for each rating."""
        return self._votes(inputs, user, item)

    def _pair_order(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """An order that puts pairs that share work side by side."""
        return np.argsort(user, kind="stable")

    def _cells_expected(self, inputs: Inputs, item: np.ndarray) -> np.ndarray:
        """A guess at the numbers that each pair needs held, which sets the size of a block."""
        start = inputs.data.by_item.start
        return (1 + start[item + 1] - start[item]) * inputs.draws


def _path(data: Dataset, user: int, links: np.ndarray, person: int) -> np.ndarray:
    """The user codes from `user` along `links` to `person`, who may be linked by none."""
    end = [] if person in (user, NOBODY) else [person]
    return np.array([user, *data.links.target[links[:-1]], *end], np.int32)


def _predict_block(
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
