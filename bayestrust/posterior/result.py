"""A fitted recommender, on the user's own ids."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, is_dataclass, replace
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count, check_prob
from bayestrust.core.display import Result, Summary, counted
from bayestrust.core.errors import DataWarning, InputError, LimitError
from bayestrust.core.storage.atomic import writable
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data import tables
from bayestrust.data.dataset import Dataset
from bayestrust.data.ids import id_list
from bayestrust.ordinal import Diagnostics, RatingModel
from bayestrust.posterior import batches, export
from bayestrust.posterior.explain import Explanation, explain
from bayestrust.posterior.predictor import BASES, Predictor
from bayestrust.posterior.ranking import top_n
from bayestrust.posterior.ranking.ranker import Ranker
from bayestrust.posterior.shilling import surges
from bayestrust.posterior.stages import Stages
from bayestrust.posterior.updating import Drift, updated_ratings
from bayestrust.recommend.base import Algorithm

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

MAX_LIST_ROWS = 100_000_000
_EXPORTED_RATINGS = 300


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result, Saveable):
    """What `bayestrust.fit` returns. No method changes its answers.

    `pairs` is a DataFrame with the columns user and item, and results keep its rows and index.
    An id that the fit does not know gets the answer for a stranger, and `basis` says so.
    """

    data: Dataset
    algorithm: Algorithm | None
    predictor: Predictor
    diagnostics: Diagnostics
    screened: np.ndarray | None  # the rows of `data` that were set aside; None without screening
    drift: Drift | None = None  # what `update` took in since the chains ran
    # Learned when first needed: from the fit's own data, or from the earlier data named here.
    picks: Ranker | Dataset | None = None

    @property
    def users(self) -> pd.Index:
        """Everyone who has a rating or a link."""
        return self.data.users.labels

    @property
    def items(self) -> pd.Index:
        return self.data.items.labels

    def predict(self, pairs: pd.DataFrame, prob: float = 0.9, *, n_jobs: int = -1) -> pd.DataFrame:
        """The expected rating with its credible interval, and the interval of the rating itself.

        `lower` and `upper` bound the expected rating. `rating_lower` to `rating_upper` is the
        shortest run of levels that holds `prob`, and `rating_mass` what it really holds. `basis`
        says what the row rests on. With an algorithm, `point` is its plain value.
        """
        return pd.concat(self.predict_blocks(pairs, prob, n_jobs=n_jobs))

    def predict_blocks(
        self, pairs: pd.DataFrame, prob: float = 0.9, *, n_jobs: int = -1, progress: bool = False
    ) -> Iterator[pd.DataFrame]:
        """The rows of `predict`, in blocks that are computed as they are read."""
        check_prob(prob)
        codes, settings = self.data.encode(pairs), (self.algorithm, float(prob))
        parts = batches.over_pairs(
            batches.predictions, codes, self.predictor, settings, n_jobs, progress
        )
        ids = pairs[["user", "item"]]
        return (_table(ids.iloc[rows], columns) for rows, columns in parts)

    def predict_proba(self, pairs: pd.DataFrame, *, n_jobs: int = -1) -> pd.DataFrame:
        """The probability of each level of the scale, one column per level."""
        found = self._probabilities(pairs, None, n_jobs)
        return pd.DataFrame(found, pairs.index, pd.Index(self.data.scale.levels, name="rating"))

    def prob_at_least(self, pairs: pd.DataFrame, rating: float, *, n_jobs: int = -1) -> pd.Series:
        """The probability that each pair's rating is `rating` or more."""
        share = self.data.scale.share_at_least(self._on_scale(rating, "rating"))
        found = self._probabilities(pairs, share, n_jobs)
        return pd.Series(found.clip(0, 1), pairs.index, name="probability")

    def prob_prefers(self, user: Any, item: Any, other: Any) -> float:
        """The probability that the user's expected rating of `item` exceeds that of `other`."""
        outlook = export.joint_outlook(self.predictor, _pairs_of(user, item, other))[1]
        first, second = outlook.forecast(self.data.scale.levels)[1]
        # One imagined draw on each side: a few hundred draws cannot show certainty.
        return float((np.sign(first - second).sum() / (len(first) + 2) + 1) / 2)

    def recommend(
        self,
        users: Any,
        n: int = 10,
        *,
        by: str = "chance",
        candidates: Iterable[Any] | None = None,
        exclude: Iterable[Any] | None = None,
        liked: float | None = None,
        prob: float = 0.9,
        seed: int = 0,
        n_jobs: int = -1,
        progress: bool = False,
    ) -> pd.DataFrame:
        """The best `n` unseen items for one user or a list of users.

        By "chance", the score is the probability that the item is her next pick and that she rates
        it `liked` or more (by default, the top 30% of the scale). Otherwise it is the expected
        rating: its "mean", its "lower" bound for safe bets, or a posterior "draw" for exploration,
        which `seed` chooses.
        """
        ids, request = id_list(users), self._request(n, by, candidates, exclude, liked, prob, seed)
        if (rows := len(ids) * request.n) > MAX_LIST_ROWS:
            raise LimitError(
                f"{rows:,} rows would take about {rows * 250 / 1e9:,.0f} GB, and the limit is "
                f"{MAX_LIST_ROWS:,}; lower n, or read them from recommend_blocks"
            )
        return pd.concat(self._lists(ids, request, n_jobs, progress), ignore_index=True)

    def recommend_blocks(
        self, users: Any, n: int = 10, *, n_jobs: int = -1, progress: bool = False, **options: Any
    ) -> Iterator[pd.DataFrame]:
        """The rows of `recommend`, in blocks of whole lists that are computed as they are read."""
        return self._lists(id_list(users), self._request(n, **options), n_jobs, progress)

    def explain(self, user: Any, item: Any, prob: float = 0.9) -> Explanation:
        """The baseline, and each person's or item's contribution to one prediction."""
        return explain(self.predictor, self.predict(_pairs_of(user, item), prob), prob)

    def update(
        self,
        ratings: pd.DataFrame | None = None,
        trust: Any = None,
        *,
        max_weight: float = 1.0,
        n_jobs: int = -1,
    ) -> Fit:
        """A new fit that also knows these ratings and links, and any new users and items in them.

        A repeated pair replaces the earlier one. What was learned from everyone together, such as
        the cutpoints and how far links are to be believed, stays as it was.
        """
        if ratings is None and trust is None:
            raise InputError("update needs ratings, trust or both")
        data = self.data.extend(ratings, trust, max_weight=max_weight)
        old, seed = self.predictor, self.predictor.calibration.seed
        screened = None if self.screened is None else surges(data, seed)
        used = data.without(screened)
        draws, drift = updated_ratings(old.stages.ratings, self.drift, old.data, used, seed)
        if drift.outgrown and not (self.drift and self.drift.outgrown):
            warnings.warn(str(drift), DataWarning, stacklevel=2)
        # A fit without a graph has learned nothing about links that a first graph should inherit.
        prior, picks = None, None
        if len(self.data.links) or not len(data.links):
            prior, picks = old.stages.adviser.links.prior, self.picks or old.data
        predictor = replace(old, stages=Stages.on(draws, used, self.algorithm, seed, prior, n_jobs))
        return Fit(data, self.algorithm, predictor, self.diagnostics, screened, drift, picks)

    def to_datatree(self, pairs: pd.DataFrame | None = None) -> xr.DataTree:
        """Joint draws of the pairs' expected ratings, for ArviZ; by default, 300 rated pairs.

        If `pairs` holds ratings that the fit used, the tree has the log likelihood that LOO needs.
        """
        if pairs is None:
            used, rng = self.predictor.data, np.random.default_rng(self.predictor.calibration.seed)
            rows = rng.choice(len(used), min(_EXPORTED_RATINGS, len(used)), replace=False)
            pairs = used.select(np.sort(rows)).ratings
        return export.datatree(self.predictor, pairs)

    def to_pymc(self) -> pm.Model:
        """The rating model on this data, to inspect, extend or sample.

        Its users and items are numbered as in `users` and `items`, with a stranger at the end.
        """
        priors, seed = self.predictor.stages.ratings.priors, self.predictor.calibration.seed
        return RatingModel.of(self.predictor.data, priors, seed=seed).to_pymc()

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file, which `bayestrust.load` restores and ArviZ opens."""
        writable(path)
        self._picks(-1)
        super().save(path)

    @property
    def set_aside(self) -> pd.DataFrame:
        """The ratings that screening kept out of the fit."""
        rows = np.empty(0, int) if self.screened is None else self.screened
        return self.data.select(rows).ratings

    def summary(self) -> Summary:
        sampling, aside = self.predictor.stages.ratings.sampling, self.set_aside
        described, own = self.data.summary(), self.algorithm
        model = repr(own) if is_dataclass(own) else type(own).__name__
        notes = [
            *described.notes,
            f"{counted(sampling.chains, 'chain')} of {sampling.draws} draws. {self.diagnostics}",
            *([] if self.drift is None else [str(self.drift)]),
        ]
        if len(aside):
            notes.append(
                f"{counted(len(aside), 'rating')} of {counted(aside['item'].nunique(), 'item')} "
                "came in surges from people whom nobody trusts, and were not used: see .set_aside, "
                "or pass screen=False (--no-screen)."
            )
        headline = (
            f"{'The default model' if own is None else model}, fitted to {described.headline}"
        )
        return Summary(headline, notes=tuple(notes))

    def _picks(self, n_jobs: int) -> Ranker:
        if isinstance(self.picks, Ranker):
            return self.picks
        data, seed = self.picks or self.predictor.data, self.predictor.calibration.seed
        object.__setattr__(self, "picks", learned := Ranker.fit(data, seed, n_jobs))
        return learned

    def _probabilities(
        self, pairs: pd.DataFrame, values: np.ndarray | None, n_jobs: int
    ) -> np.ndarray:
        codes = self.data.encode(pairs)
        parts = batches.over_pairs(batches.probabilities, codes, self.predictor, (values,), n_jobs)
        return np.concatenate([columns["probability"] for _, columns in parts])

    def _request(
        self,
        n: int,
        by: str = "chance",
        candidates: Any = None,
        exclude: Any = None,
        liked: float | None = None,
        prob: float = 0.9,
        seed: int = 0,
    ) -> top_n.Request:
        check_count(n, "n")
        check_count(seed, "seed", 0)
        check_choice(by, top_n.RANKINGS, "by")
        check_prob(prob)
        if liked is not None and by != "chance":
            raise InputError(f"liked applies to lists by 'chance', not by {by!r}")
        scale, allowed = self.data.scale, self._allowed(candidates, exclude)
        liked = 0.3 * scale.low + 0.7 * scale.high if liked is None else liked
        longest = max(min(int(n), int(allowed.sum())), 1)
        return top_n.Request(
            longest, by, allowed, self._on_scale(liked, "liked"), float(prob), int(seed)
        )

    def _lists(
        self, ids: pd.Series, request: top_n.Request, n_jobs: int, progress: bool
    ) -> Iterator[pd.DataFrame]:
        def labelled(columns: batches.Columns) -> pd.DataFrame:
            user, item = ids.array[columns.pop("place")], self.items[columns.pop("item")]
            table = pd.DataFrame({"user": user, "rank": columns.pop("rank"), "item": item})
            return _table(table, columns)

        codes = self.data.users.codes(ids)
        picks = self._picks(n_jobs) if request.by == "chance" else None
        model = self.data, self.predictor, self.algorithm, picks
        return map(labelled, batches.over_users(codes, *model, request, n_jobs, progress))

    def _on_scale(self, rating: float, name: str) -> float:
        scale = self.data.scale
        if not isinstance(rating, Real) or not scale.low <= float(rating) <= scale.high:
            raise InputError(f"{name} must lie on the scale of {scale}; got {rating!r}")
        return float(rating)

    def _allowed(self, candidates: Any, exclude: Any) -> np.ndarray:
        items = self.data.items
        allowed = np.full(len(items), candidates is None)
        if candidates is not None:
            table = id_list(candidates).to_frame("item")
            codes = items.codes(table["item"])
            if (codes < 0).any():
                tables.refuse(table, "item", codes < 0, "candidates", "is not in the data")
            allowed[codes] = True
        if exclude is not None:
            codes = items.codes(id_list(exclude))
            allowed[codes[codes >= 0]] = False
        return allowed


def _pairs_of(user: Any, *items: Any) -> pd.DataFrame:
    for id in (user, *items):
        if pd.api.types.is_list_like(id) and not isinstance(id, tuple):
            raise InputError(f"give one id for each of user and item; got a {type(id).__name__}")
    return pd.DataFrame({"user": id_list([user] * len(items)), "item": id_list(list(items))})


def _table(ids: pd.DataFrame, columns: batches.Columns) -> pd.DataFrame:
    basis = pd.array(BASES, "str").take(columns["basis"])
    return pd.concat([ids, pd.DataFrame(columns | {"basis": basis}, ids.index)], axis=1)
