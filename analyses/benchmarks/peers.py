"""The peers: myFM and shrunken biases for ratings, and recent popularity and EASE for lists."""

import os
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.special import ndtr

import bayestrust as bt
from analyses.benchmarks.rating_sets import TITLES, in_file_order

SETS = {name: TITLES[name] for name in ("filmtrust", "ml-100k", "ciaodvd", "epinions")}
_SHRINKAGE = 5  # each bias is shrunk as if by so many more ratings at the mean
_EASE_ITEMS = 4000  # EASE inverts a matrix of items by items, so it takes only the most rated


def undated(name: str) -> bt.Dataset:
    """A named set without its times, on the rows of the random split."""
    return in_file_order(name).replaced(time=None)


def biases(train: bt.Dataset, pairs: pd.DataFrame) -> np.ndarray:
    """The mean plus shrunken user and item biases, by ten rounds of alternating least squares."""

    def shrunken(code: np.ndarray, residual: np.ndarray, size: int) -> np.ndarray:
        # An unknown id has the code -1, which picks the extra 0 at the end.
        counts = np.bincount(code, minlength=size + 1)
        return np.bincount(code, residual, size + 1) / (counts + _SHRINKAGE)

    mean, by_user = train.rating.mean(), np.zeros(len(train.users))
    for _ in range(10):
        by_item = shrunken(train.item, train.rating - mean - by_user[train.user], len(train.items))
        by_user = shrunken(train.user, train.rating - mean - by_item[train.item], len(train.users))
    user, item = train.encode(pairs)
    return (mean + by_user[user] + by_item[item]).clip(train.scale.low, train.scale.high)


def recent_popularity(train: bt.Dataset, half_life: float, liked: float) -> np.ndarray:
    """Each item's liked ratings, which fade by `half_life` days. Numeric times are seconds."""
    day = np.timedelta64(1, "D") if train.time.dtype.kind == "M" else 86_400
    weight = np.exp2((train.time - train.time.max()) / day / half_life)
    return np.bincount(train.item, weight * (train.rating >= liked), len(train.items))


def ease_scores(train: bt.Dataset, users: np.ndarray, penalty: float) -> np.ndarray:
    """EASE on who rated what, a row for each user code. One with no rating to go by gets zeros.

    The weights are B = I - P / diag(P), with P the inverse of X'X + penalty I.
    """
    items = np.argsort(-np.bincount(train.item), kind="stable")[:_EASE_ITEMS]
    shape = len(train.users), len(train.items)
    rated = sparse.csr_array((np.ones(len(train), "f4"), (train.user, train.item)), shape)[:, items]
    gram = (rated.T @ rated).toarray()
    gram[np.diag_indices_from(gram)] += penalty
    inverse = linalg.inv(gram, overwrite_a=True)
    scores = np.zeros((len(users), len(train.items)), "f4")
    scores[:, items] = rated[users].toarray() - rated[users] @ inverse / np.diag(inverse)
    return scores


class MyFM:
    """200 sweeps, with who rated what and whom each user trusts as features.

    With `periods`, a rating's time is a feature too: one of so many periods of equal size.
    """

    def __init__(
        self,
        train: bt.Dataset,
        ordinal: bool = True,
        side_features: bool = True,
        *,
        rank: int = 10,
        periods: int = 0,
    ) -> None:
        import myfm

        self.train, self.ordinal = train, ordinal
        self.starts = (
            np.sort(train.time)[np.arange(periods) * len(train) // periods] if periods else None
        )
        users, items, links = len(train.users), len(train.items), train.links
        by_user, by_item = [sparse.eye(users)], [sparse.eye(items)]
        if side_features:
            by_user.append(_normalised(train.user, train.item, (users, items)))
            by_item.append(_normalised(train.item, train.user, (items, users)))
        if side_features and len(links):
            by_user.append(_normalised(links.source, links.target, (users, users)))
        self.features = sparse.hstack(by_user).tocsr(), sparse.hstack(by_item).tocsr()
        self.model = (myfm.MyFMOrderedProbit if ordinal else myfm.MyFMRegressor)(rank=rank)
        with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):
            self.model.fit(
                self.period(train.time),
                train.level.astype(int) if ordinal else train.rating,
                X_rel=self.blocks(train.user, train.item),
                n_iter=200,
                group_shapes=[periods] * bool(periods) + [p.shape[1] for p in by_user + by_item],
            )

    def period(self, time: np.ndarray | pd.Series | None) -> sparse.csr_matrix | None:
        if self.starts is None:
            return None
        column = np.searchsorted(self.starts[1:], time, side="right")
        return sparse.eye(len(self.starts), format="csr")[column]

    def blocks(self, user: np.ndarray, item: np.ndarray) -> list:
        from myfm import RelationBlock

        return [RelationBlock(user, self.features[0]), RelationBlock(item, self.features[1])]

    def __call__(self, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Means and level probabilities. The Gaussian form's are its normal, cut between levels."""
        blocks, levels = self.blocks(*self.train.encode(pairs)), self.train.scale.levels
        period = self.period(pairs.get("time"))
        if self.ordinal:
            probabilities = self.model.predict_proba(period, blocks)
            return probabilities @ levels, probabilities
        mean = self.model.predict(period, blocks)
        sharpness = np.sqrt(self.model.get_hyper_trace()["alpha"].iloc[100:].mean())
        below = ndtr(((levels[1:] + levels[:-1]) / 2 - mean[:, None]) * sharpness)
        return mean.clip(levels[0], levels[-1]), np.diff(below, prepend=0, append=1)


def _normalised(row: np.ndarray, column: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.bincount(row)[row] ** -0.5, (row, column)), shape=shape)
