"""`Fit`: a fitted recommender, which takes and gives the caller's own ids."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, is_dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_limit, check_prob
from bayestrust.core.display import Result, Summary, counted
from bayestrust.core.errors import DataWarning, InputError
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data.dataset import Dataset
from bayestrust.data.ids import id_list, is_one_id
from bayestrust.data.sparse import pair_keys
from bayestrust.ordinal import Diagnostics, RatingDraws, RatingModel
from bayestrust.posterior import batches, export
from bayestrust.posterior.explain import Explanation, explain
from bayestrust.posterior.model import PredictiveModel
from bayestrust.posterior.options import FitOptions
from bayestrust.posterior.ranking.ranker import Ranker
from bayestrust.posterior.ranking.top_n import ListMaker, ListRequest, check_on_scale
from bayestrust.posterior.shilling import detect_shilling
from bayestrust.posterior.updating import UpdateState, update_draws
from bayestrust.recommend.base import Algorithm
from bayestrust.trust.inference.posterior import LinkPosterior

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

MAX_LIST_ROWS = 100_000_000
_BYTES_PER_LIST_ROW = 250


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result, Saveable):
    """A fitted recommender, as `bayestrust.fit` returns it. No method changes its answers.

    An id that the fit does not know is answered as a newcomer, and the column `basis` says so.

    Attributes
    ----------
    data : Dataset
        All ratings and links, with those that screening set aside.
    options : FitOptions
        The algorithm, the priors, the length of the chains and the seed.
    draws : RatingDraws
        The posterior of the rating model.
    links : LinkPosterior
        The posterior of the weight of each link of `data`.
    ranker : Ranker
        The model of which item a user picks next.
    diagnostics : Diagnostics
        Whether the chains converged.
    model : PredictiveModel
        The draws and links, with the signals and response styles that rest on them.
    screened_rows : ndarray or None
        The rows of `data` that were set aside. None without screening.
    updates : UpdateState or None
        What `update` has taken in since the chains ran.
    ranker_or_data : Ranker or Dataset
        The ranker or, until it is first needed, the data that it will be learned from.
    """

    data: Dataset
    options: FitOptions
    model: PredictiveModel
    diagnostics: Diagnostics
    screened_rows: np.ndarray | None
    updates: UpdateState | None
    ranker_or_data: Ranker | Dataset

    @property
    def algorithm(self) -> Algorithm | None:
        """The deterministic algorithm, or None for the default model."""
        return self.options.algorithm

    @property
    def draws(self) -> RatingDraws:
        """The posterior of the rating model."""
        return self.model.draws

    @property
    def links(self) -> LinkPosterior:
        """The posterior of the weight of each link of `data`."""
        return self.model.links

    @property
    def ranker(self) -> Ranker:
        """The model of which item a user picks next. It is learned at first use, and then kept.

        `save` stores it only if it has been learned. Learned after loading, it is the same.
        """
        return self._learn_ranker(n_jobs=-1)

    @property
    def users(self) -> pd.Index:
        """Everyone who has a rating or a link."""
        return self.data.users.labels

    @property
    def items(self) -> pd.Index:
        """Every item of the data."""
        return self.data.items.labels

    @property
    def set_aside(self) -> pd.DataFrame:
        """The ratings that screening kept out of the fit."""
        rows = np.empty(0, int) if self.screened_rows is None else self.screened_rows
        return self.data.select(rows).ratings

    def predict(self, pairs: pd.DataFrame, prob: float = 0.9, *, n_jobs: int = -1) -> pd.DataFrame:
        """The expected rating with its credible interval, and the interval of the rating itself.

        Parameters
        ----------
        pairs : DataFrame
            With the columns user and item, and perhaps time. Without one, the answer is as of the
            latest rating.
        prob : float, default 0.9
            Probability of each interval.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.

        Returns
        -------
        DataFrame
            With the rows and index of `pairs`. `lower` and `upper` bound `mean`, the expected
            rating. `rating_lower` to `rating_upper` is the shortest run of levels that holds
            `prob`, and `rating_mass` is what it really holds. `basis` says what the row rests on.
            With an algorithm, `point` is its plain value.

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> found = fit.predict(pd.DataFrame({"user": ["new"], "item": fit.items[0]}))
        >>> found["basis"][0], bool(found["lower"][0] < found["mean"][0] < found["upper"][0])
        ('unknown user', True)
        """
        return pd.concat(self.predict_blocks(pairs, prob, n_jobs=n_jobs))

    def predict_blocks(
        self, pairs: pd.DataFrame, prob: float = 0.9, *, n_jobs: int = -1, progress: bool = False
    ) -> Iterator[pd.DataFrame]:
        """The rows of `predict`, in blocks that are computed as they are read.

        Parameters
        ----------
        pairs : DataFrame
            With the columns user and item, and perhaps time. Without one, the answer is as of the
            latest rating.
        prob : float, default 0.9
            Probability of each interval.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.
        progress : bool, default False
            Whether to show a progress bar during long work.

        Returns
        -------
        iterator of DataFrame

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> [len(block) for block in fit.predict_blocks(fit.data.ratings.head(50))]
        [50]
        """
        check_prob(prob)
        return batches.prediction_blocks(
            self.model, self.model.pair_table(pairs), float(prob), n_jobs=n_jobs, progress=progress
        )

    def predict_proba(self, pairs: pd.DataFrame, *, n_jobs: int = -1) -> pd.DataFrame:
        """The posterior predictive probability of each level of the scale.

        Parameters
        ----------
        pairs : DataFrame
            With the columns user and item, and perhaps time. Without one, the answer is as of the
            latest rating.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.

        Returns
        -------
        DataFrame
            With the index of `pairs`, and one column per level.

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> found = fit.predict_proba(fit.data.ratings.head(2))
        >>> found.shape, found.sum(axis=1).round(6).tolist()
        ((2, 5), [1.0, 1.0])
        """
        pairs = self.model.pair_table(pairs)
        found = batches.level_probabilities(self.model, pairs, None, n_jobs=n_jobs)
        return pd.DataFrame(found, pairs.index, pd.Index(self.data.scale.levels, name="rating"))

    def prob_at_least(self, pairs: pd.DataFrame, rating: float, *, n_jobs: int = -1) -> pd.Series:
        """The probability that each pair's rating is `rating` or more.

        Parameters
        ----------
        pairs : DataFrame
            With the columns user and item, and perhaps time. Without one, the answer is as of the
            latest rating.
        rating : float
            Any value between the ends of the scale.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.

        Returns
        -------
        Series
            With the index of `pairs`.

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> fit.prob_at_least(fit.data.ratings.head(2), 1).round(6).tolist()  # the lowest level
        [1.0, 1.0]
        """
        scale = self.data.scale
        share = scale.share_at_least(check_on_scale(rating, "rating", scale))
        pairs = self.model.pair_table(pairs)
        found = batches.level_probabilities(self.model, pairs, share, n_jobs=n_jobs)
        return pd.Series(found.clip(0, 1), pairs.index, name="probability")

    def prob_prefers(self, user: Any, item: Any, other: Any) -> float:
        """The probability that the user's expected rating of `item` exceeds that of `other`.

        Parameters
        ----------
        user, item, other : id
            One user and two items.

        Returns
        -------
        float

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> totals = fit.data.ratings.eval("rating = rating - 3").groupby("item")["rating"].sum()
        >>> fit.prob_prefers("new", totals.idxmax(), totals.idxmin()) > 0.5
        True
        """
        _, predictive = export.joint_predictive(self.model, _pairs_of(user, item, other))
        first, second = predictive.expected(self.data.scale.levels)
        # One pseudo-draw is added on each side: a few hundred draws cannot show certainty.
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
        """The best unseen items for one user or many.

        Parameters
        ----------
        users : id or list of ids
            Whom to make lists for.
        n : int, default 10
            The length of each list.
        by : {"chance", "mean", "lower", "draw"}, default "chance"
            The score. "chance" is the probability that the item is the user's next pick and is
            rated `liked` or more. The others are the expected rating: its mean, its lower bound
            (for safe bets), or one posterior draw (Thompson sampling, for exploration).
        candidates : list of ids, optional
            Offer only these items.
        exclude : list of ids, optional
            Never offer these items.
        liked : float, optional
            The least rating that counts as liked. By default, the top 30% of the scale counts.
        prob : float, default 0.9
            Probability of each interval.
        seed : int, default 0
            Seed of the random numbers. It chooses the draw of `by="draw"`.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.
        progress : bool, default False
            Whether to show a progress bar during long work.

        Returns
        -------
        DataFrame
            `user`, `rank`, `item`, `score` with its interval, and the columns of `predict`.

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> top = fit.recommend(["new", "newer"], n=2, by="mean")
        >>> top[["user", "rank"]].to_numpy().tolist()
        [['new', 1], ['new', 2], ['newer', 1], ['newer', 2]]
        """
        ids = id_list(users)
        request = ListRequest.of(
            self.data,
            n,
            by=by,
            candidates=candidates,
            exclude=exclude,
            liked=liked,
            prob=prob,
            seed=seed,
        )
        rows = len(ids) * request.n
        check_limit(
            rows,
            MAX_LIST_ROWS,
            "the number of rows",
            f"they would take about {rows * _BYTES_PER_LIST_ROW / 1e9:,.0f} GB, so lower n, or "
            "read them from recommend_blocks",
        )
        return pd.concat(self._list_blocks(ids, request, n_jobs, progress), ignore_index=True)

    def recommend_blocks(
        self, users: Any, n: int = 10, *, n_jobs: int = -1, progress: bool = False, **options: Any
    ) -> Iterator[pd.DataFrame]:
        """The rows of `recommend`, in blocks of whole lists that are computed as they are read.

        Parameters
        ----------
        users : id or list of ids
            Whom to make lists for.
        n : int, default 10
            The length of each list.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.
        progress : bool, default False
            Whether to show a progress bar during long work.
        **options
            The other arguments of `recommend`.

        Returns
        -------
        iterator of DataFrame

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> [len(block) for block in fit.recommend_blocks(fit.users[:5], n=2, by="mean")]
        [10]
        """
        ids, request = id_list(users), ListRequest.of(self.data, n, **options)
        return self._list_blocks(ids, request, n_jobs, progress)

    def explain(self, user: Any, item: Any, prob: float = 0.9) -> Explanation:
        """The baseline, and each person's or item's contribution to one prediction.

        Parameters
        ----------
        user, item : id
            The pair.
        prob : float, default 0.9
            Probability of each interval.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> fit.explain("new", fit.items[0]).parts["part"].tolist()
        ['baseline', 'user', 'item', 'taste', 'habit']
        """
        return explain(self.model, self.predict(_pairs_of(user, item), prob), prob)

    def update(
        self,
        ratings: pd.DataFrame | None = None,
        trust: Any = None,
        *,
        max_weight: float = 1.0,
        n_jobs: int = -1,
    ) -> Fit:
        """A new fit that also knows these ratings and links, and any new users and items in them.

        The draws are moved by an ensemble filter, and resampled where much is new. What was learned
        from everyone together, such as the cutpoints and the stacking weights, stays as it was.

        Parameters
        ----------
        ratings : DataFrame, optional
            With the columns user, item and rating, and perhaps time, which moves the clock on. A
            repeated pair replaces the earlier one.
        trust : DataFrame or networkx graph, optional
            New or changed links.
        max_weight : float, default 1
            The weight in `trust` that means full trust.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.

        Returns
        -------
        Fit

        Warns
        -----
        DataWarning
            Once the changes outnumber half of the ratings that the chains saw.

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> rated = pd.DataFrame({"user": "new", "item": fit.items[:3], "rating": 5})
        >>> fit.predict(rated)["basis"][0], fit.update(rated).predict(rated)["basis"][0]
        ('unknown user', 'ratings')
        """
        if ratings is None and trust is None:
            raise InputError("update needs ratings, trust or both")
        data, options = self.data.extend(ratings, trust, max_weight=max_weight), self.options
        screened_rows = self._screen(data) if options.screen else None
        used = data.without(screened_rows)
        draws, updates = update_draws(self.draws, self.updates, self.model.data, used, options.seed)
        if updates.needs_refit and not (self.updates and self.updates.needs_refit):
            warnings.warn(str(updates), DataWarning, stacklevel=2)
        # A fit without a graph has learned nothing about links that a first graph should inherit.
        is_first_graph = len(data.links) > 0 and len(self.data.links) == 0
        link_prior = None if is_first_graph else self.links.prior
        model = PredictiveModel.of(
            used, draws, options, self.model.stacking, link_prior=link_prior, n_jobs=n_jobs
        )
        return replace(
            self,
            data=data,
            model=model,
            screened_rows=screened_rows,
            updates=updates,
            ranker_or_data=used if is_first_graph else self.ranker_or_data,
        )

    def to_datatree(self, pairs: pd.DataFrame | None = None) -> xr.DataTree:
        """Joint draws of the pairs' expected ratings and ratings, for ArviZ.

        Parameters
        ----------
        pairs : DataFrame, optional
            With the columns user and item, and perhaps rating and time. By default, 300 of the
            ratings.

        Returns
        -------
        xarray.DataTree
            If `pairs` holds ratings that the fit used, it has the log likelihood that LOO needs.

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> fit.to_datatree(fit.data.ratings.head(3)).posterior["expected_rating"].shape
        (2, 100, 3)
        """
        return export.datatree(self.model, pairs)

    def to_pymc(self) -> pm.Model:
        """The rating model on this data, to inspect, extend or sample.

        Returns
        -------
        pymc.Model
            Users and items are numbered as in `users` and `items`, with the cold-start row last.

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> fit.to_pymc().observed_RVs
        [level]
        """
        options = self.options
        return RatingModel.of(self.model.data, options.priors, seed=options.seed).to_pymc()

    def summary(self) -> Summary:
        """What the display shows.

        Returns
        -------
        Summary
            The model and the data, with notes on convergence, updates and screening.
        """
        sampling, of_data, aside = self.options.sampling, self.data.summary(), self.set_aside
        notes = [
            *of_data.notes,
            _model_size(self.draws),
            f"{counted(sampling.chains, 'chain')} of {sampling.draws} draws. {self.diagnostics}",
        ]
        if self.updates is not None:
            notes.append(str(self.updates))
        if len(aside):
            notes.append(
                f"{counted(len(aside), 'rating')} of {counted(aside['item'].nunique(), 'item')} "
                "came in surges from people whom nobody trusts, and were not used: see .set_aside, "
                "or pass screen=False (--no-screen)."
            )
        headline = f"{_model_name(self.algorithm)}, fitted to {of_data.headline}"
        return Summary(headline, notes=tuple(notes))

    def _screen(self, data: Dataset) -> np.ndarray:
        """The rows to set aside of data that extends the fit's."""
        if not (self.options.learned_trust or data.links.learned):
            return detect_shilling(data, self.options.seed)
        # A graph that was learned from ratings vouches for nobody, so the earlier verdicts stand.
        aside = self.data.select(np.asarray(self.screened_rows, int))
        keys = pair_keys(data.user, data.item)
        return np.flatnonzero(np.isin(keys, pair_keys(aside.user, aside.item)))

    def _learn_ranker(self, n_jobs: int) -> Ranker:
        if isinstance(held := self.ranker_or_data, Ranker):
            return held
        ranker = Ranker.fit(held, self.options.seed, n_jobs)
        object.__setattr__(self, "ranker_or_data", ranker)
        return ranker

    def _list_blocks(
        self, ids: pd.Series, request: ListRequest, n_jobs: int, progress: bool
    ) -> Iterator[pd.DataFrame]:
        ranker = self._learn_ranker(n_jobs) if request.by == "chance" else None
        maker = ListMaker(self.data, self.model, ranker, request)
        return batches.list_blocks(maker, ids, n_jobs=n_jobs, progress=progress)


def _model_name(algorithm: Algorithm | None) -> str:
    if algorithm is None:
        return "The default model"
    return repr(algorithm) if is_dataclass(algorithm) else type(algorithm).__name__


def _model_size(draws: RatingDraws) -> str:
    priors = draws.priors
    drift = "fixed in time" if draws.drift is None else "that drift in time"
    return f"Rank {priors.rank}, {priors.features} implicit features, and biases {drift}."


def _pairs_of(user: Any, *items: Any) -> pd.DataFrame:
    for id in (user, *items):
        if not is_one_id(id):
            raise InputError(f"give one id for each of user and item; got a {type(id).__name__}")
    return pd.DataFrame({"user": id_list([user] * len(items)), "item": id_list(list(items))})
