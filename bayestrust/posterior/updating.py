"""Taking in new ratings: every one through a filter, and then exact draws where much is new."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.display import counted
from bayestrust.data.dataset import Dataset
from bayestrust.ordinal.draws import RatingDraws
from bayestrust.ordinal.online.ensemble_filter import RatingChanges, filter_changes
from bayestrust.ordinal.online.resample import draw_from_prior, resample_entities, select_entities

# A member is redrawn from all its ratings once this share of them came through the filter. That
# bounds the filter's drift, and the cost per new rating, however many updates follow each other.
_FILTERED_SHARE = 1 / 3
_SWEEPS = 2
_FEW_CHANGES = 100


class Drift(NamedTuple):
    """How far a fit has come from the ratings that its chains saw."""

    sampled: int
    changes: int  # ratings added or taken back since
    filtered: tuple[np.ndarray, ...]  # per user and per item: changes since its last exact draw

    @property
    def outgrown(self) -> bool:
        return self.changes > max(self.sampled / 2, _FEW_CHANGES)

    def __str__(self) -> str:
        advice = " What all ratings share may be out of date: run bayestrust.fit(fit.data)."
        return (
            f"Updated, with {counted(self.changes, 'change')} to the {self.sampled:,} ratings that "
            f"the chains saw.{advice if self.outgrown else ''}"
        )


def updated_ratings(
    ratings: RatingDraws, drift: Drift | None, old: Dataset, new: Dataset, seed: int
) -> tuple[RatingDraws, Drift]:
    """Draws that know `new`, whose codes extend those of `old`. `ratings` stays as it is."""
    news, sizes = _news(old, new), (len(new.users), len(new.items))
    before = len(old.users), len(old.items)
    drift = drift or Drift(len(old), 0, tuple(np.zeros(size, np.int32) for size in before))
    if not len(news.sign) and sizes == before:
        return ratings, drift
    rng = np.random.default_rng([seed, len(new), int(news.user.sum()), int(news.item.sum())])
    known, codes = (old.user, old.item), (new.user, new.item)
    members = (
        np.r_[:had, np.full(has - had + 1, -1)] for had, has in zip(before, sizes, strict=True)
    )
    ratings, chosen, left = select_entities(ratings, *members), [], []
    for side, size in enumerate(sizes):
        had, has, waiting = (np.bincount(c[side], minlength=size) for c in (known, codes, news))
        fresh = (had == 0) & ((has > 0) | (np.arange(size) >= before[side]))
        draw_from_prior(ratings, side, np.flatnonzero(fresh), codes, rng)
        waiting[: before[side]] += drift.filtered[side]
        chosen.append(np.flatnonzero((has > 0) & (waiting >= _FILTERED_SHARE * has)))
        waiting[chosen[-1]] = 0
        left.append(waiting.astype(np.int32))
    filter_changes(ratings, news, known)
    for side in (0, 1):
        resample_entities(ratings, side, chosen[side], codes, new.level, _SWEEPS, rng)
    return ratings, Drift(drift.sampled, drift.changes + len(news.sign), tuple(left))


def _news(old: Dataset, new: Dataset) -> RatingChanges:
    """The ratings that only `old` has, and then those that only `new` has."""
    shape = len(new.users), len(new.items), len(new.scale)
    before, after = (np.ravel_multi_index((d.user, d.item, d.level), shape) for d in (old, new))
    # Most updates only append, and then nothing needs sorting.
    shared = min(len(before), len(after))
    same = int(np.argmin(np.r_[before[:shared] == after[:shared], False]))
    gone = np.setdiff1d(before[same:], after[same:], assume_unique=True)
    come = np.sort(np.setdiff1d(after[same:], before[same:], assume_unique=True))
    user, item, level = np.array(np.unravel_index(np.r_[gone, come], shape))
    return RatingChanges(user, item, level, np.repeat([-1, 1], [len(gone), len(come)]))
