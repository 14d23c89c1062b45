"""Cross-validation of any list of models, in one call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count, check_prob
from bayestrust.core.display import Result, Summary, counted
from bayestrust.core.errors import InputError
from bayestrust.core.parallel import map_tasks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.core.tasks import checkpoint
from bayestrust.data.dataset import Dataset
from bayestrust.data.search import find_entries
from bayestrust.evaluate import metrics
from bayestrust.evaluate.models import Trained, named
from bayestrust.evaluate.splits import Split, split
from bayestrust.evaluate.tuning import tuned
from bayestrust.ordinal.intervals import shortest_run
from bayestrust.posterior.result import Fit

_NOMINAL = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_FOLDS_OF = {"random": "random fold", "time": "later period", "users": "fold"}


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Result, Saveable):
    """What `cross_validate` returns.

    `table` has a row per model, group of users and metric, with its value and standard error, and
    its paired difference from the first model. `calibration` sets the mass that rating intervals
    claimed beside their coverage, `tuning` has the inner loss of every setting of each Grid, and
    `predictions` has each model's mean for every test rating.
    """

    table: pd.DataFrame
    calibration: pd.DataFrame
    tuning: pd.DataFrame
    predictions: pd.DataFrame
    by: str
    folds: int
    notes: tuple[str, ...]

    def wide(self, users: str = "all", column: str = "value") -> pd.DataFrame:
        """One column of `table`, with a row per model and a column per metric."""
        check_choice(users, metrics.GROUPS, "users")
        check_choice(column, list(self.table.columns[3:]), "column")
        rows = self.table[self.table["users"] == users]
        table = rows.pivot_table(column, "model", "metric", dropna=False, sort=False)
        return table.rename_axis(columns=None)

    def summary(self) -> Summary:
        table = self.wide()
        table.insert(2, "cold_rmse", self.wide("cold")["rmse"])
        headline = (
            f"{counted(len(table), 'model')} on {counted(len(self.predictions), 'held-out rating')}"
            f", in {counted(self.folds, _FOLDS_OF[self.by])}"
            f"{' of whole users' if self.by == 'users' else ''}"
        )
        return Summary(headline, table, (*self._differences(), *self.notes))

    def _differences(self) -> list[str]:
        rows = self.table.query("users == 'all' and metric == 'rmse'").dropna(subset="diff_se")
        first = self.table["model"].iloc[0]
        told = [
            f"{row.model} {row.diff:+.4f} ± {row.diff_se:.4f}"
            for row in rows.itertuples()
            if row.model != first
        ]
        return [f"RMSE less that of {first}, where both answer: {'; '.join(told)}."] * bool(told)


class _Request(NamedTuple):
    by: str
    prob: float
    n: int
    liked: float
    list_users: int | None
    seed: int


class _Scored(NamedTuple):
    """One model on one fold."""

    mean: np.ndarray
    ratings: pd.DataFrame
    lists: pd.DataFrame | None
    calibration: pd.DataFrame | None
    tuning: pd.DataFrame | None


def cross_validate(
    data: Dataset,
    models: Any = ("default", "baseline"),
    *,
    by: str = "random",
    folds: int = 5,
    max_folds: int | None = None,
    prob: float = 0.9,
    n: int = 10,
    liked: float | None = None,
    list_users: int | None = 200,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> CrossValidation:
    """Score models on ratings that they have not seen: at "random", by "time" or by "users".

    `models` is a list, or a dict that names them. Each is one of:

    - "default", "baseline", or a configuration such as "user-cf" or "user-cf+posterior";
    - a deterministic algorithm, or `WithPosterior(algorithm)`;
    - a function of the training Dataset that returns a Fit, an algorithm, or a function from a
      table of pairs to means or to (means, probabilities);
    - a `Grid` of any of those, tuned on inner splits of each training set.

    Only `max_folds` of the folds are run: the first, or by time the latest. Top-`n` lists are
    scored for `list_users` users a fold (None is all, 0 is none); relevant are their test ratings
    of `liked` or more.

    >>> import bayestrust as bt
    >>> result = cross_validate(bt.datasets.simulate(seed=0), ["baseline", "friends-only"])
    >>> (result.wide()["reach"] == 1).to_dict()
    {'baseline': True, 'friends-only': False}
    """
    parts, rivals = split(data, by, folds, seed), named(models)
    check_prob(prob)
    check_count(n, "n")
    if list_users is not None:
        check_count(list_users, "list_users", 0)
    if max_folds is not None:
        check_count(max_folds, "max_folds")
        parts = parts[-max_folds:] if by == "time" else parts[:max_folds]
    request = _Request(by, prob, n, metrics.liked_from(data.scale, liked), list_users, seed)
    results = map_tasks(
        _run_fold,
        [(part.rows, part.start) for part in parts],
        shared=(data, rivals, request),
        n_jobs=n_jobs,
        progress="Cross-validating" if progress else None,
        steps=len(rivals),
    )
    by_model = dict(zip(rivals, zip(*results, strict=True), strict=True))
    return CrossValidation(
        _table(by_model),
        _calibration(by_model),
        _tuning(by_model),
        _predictions(parts, by_model),
        by,
        len(parts),
        _notes(parts, by_model, request),
    )


def _run_fold(
    held: tuple[np.ndarray, Any], data: Dataset, models: dict[str, Any], request: _Request
) -> list[_Scored]:
    """One model at a time, so that a worker never holds more than one fit."""
    fold, results = Split(data, *held), []
    users = np.unique(data.user[metrics.relevant_rows(fold, request.liked)])
    users = np.sort(np.random.default_rng(request.seed).permutation(users)[: request.list_users])
    for name, model in models.items():
        try:
            results.append(
                _score(*tuned(model, fold.train, request.by, request.seed), fold, users, request)
            )
        except InputError as error:
            raise type(error)(f"model {name!r}: {error}") from error
        checkpoint()
    return results


def _score(
    model: Trained, tuning: pd.DataFrame | None, fold: Split, users: np.ndarray, request: _Request
) -> _Scored:
    _check_unseen(model, fold)
    mean, probabilities = model.forecast(fold.test)
    ratings = metrics.score_ratings(fold, mean, probabilities, request.prob)
    lists = None
    if len(users):
        top, ids = model.lists(users, request.n, request.liked), fold.data.users.labels[users]
        lists = metrics.score_lists(fold, top, request.n, request.liked, ids)
    curve = None if probabilities is None else _coverage_counts(fold, probabilities)
    return _Scored(mean, ratings, lists, curve, tuning)


def _check_unseen(model: Trained, fold: Split) -> None:
    if isinstance(model.source, Fit):
        user, item = model.source.data.encode(fold.test)
        if (find_entries(model.source.data.by_user, user[user >= 0], item[user >= 0]) >= 0).any():
            raise InputError("its Fit has seen test ratings; fit the Dataset that it is given")


def _coverage_counts(fold: Split, probabilities: Any) -> pd.DataFrame:
    level = fold.train.scale.level_of(fold.data.rating[fold.rows])
    cold, chances = (
        fold.cold_users[fold.data.user[fold.rows]],
        np.array(probabilities, float, order="C"),
    )
    rows = []
    for prob in _NOMINAL:
        first, last, mass = shortest_run(chances, prob)
        held = (first <= level) & (level <= last)
        for users, kept in zip(metrics.GROUPS, (np.ones_like(cold), cold), strict=True):
            rows.append((users, prob, mass[kept].sum(), held[kept].sum(), kept.sum()))
    return pd.DataFrame(rows, columns=["users", "prob", "mass", "coverage", "n"])


def _table(by_model: dict[str, tuple[_Scored, ...]]) -> pd.DataFrame:
    tables: dict[str, pd.DataFrame] = {}
    reference: list[pd.DataFrame] = []
    for name, folds in by_model.items():
        kinds = [fold.ratings for fold in folds], [f.lists for f in folds if f.lists is not None]
        joined = [pd.concat(kind) for kind in kinds if kind]
        reference = reference or joined
        table = pd.concat(map(metrics.summarise, joined, reference))
        tables[name] = table.sort_index(level="users", sort_remaining=False)
    return pd.concat(tables, names=["model"]).reset_index()


def _calibration(by_model: dict[str, tuple[_Scored, ...]]) -> pd.DataFrame:
    parts = [
        fold.calibration.assign(model=name)
        for name, folds in by_model.items()
        for fold in folds
        if fold.calibration is not None
    ]
    if not parts:
        return pd.DataFrame(columns=["model", "users", "prob", "mass", "coverage", "n"])
    table = pd.concat(parts).groupby(["model", "users", "prob"], sort=False).sum().query("n > 0")
    table = table.assign(mass=table["mass"] / table["n"], coverage=table["coverage"] / table["n"])
    return table.reset_index()


def _tuning(by_model: dict[str, tuple[_Scored, ...]]) -> pd.DataFrame:
    columns = ["model", "fold", "settings", "metric", "value", "chosen"]
    parts = [
        fold.tuning.assign(model=name, fold=number)[columns]
        for name, folds in by_model.items()
        for number, fold in enumerate(folds)
        if fold.tuning is not None
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)


def _predictions(parts: list[Split], by_model: dict[str, tuple[_Scored, ...]]) -> pd.DataFrame:
    """Indexed by what was held out, so that a model's name can clash with no column."""
    held = pd.concat(part.test.assign(fold=number) for number, part in enumerate(parts))
    means = {name: np.concatenate([f.mean for f in folds]) for name, folds in by_model.items()}
    return pd.DataFrame(means, pd.MultiIndex.from_frame(held[["fold", "user", "item", "rating"]]))


def _notes(
    parts: list[Split], by_model: dict[str, tuple[_Scored, ...]], request: _Request
) -> tuple[str, ...]:
    data, notes = parts[0].data, []
    results = [fold for folds in by_model.values() for fold in folds]
    if not all(fold.ratings["reach"].all() for fold in results):
        notes.append("reach is the share of pairs answered; RMSE and MAE are of those alone.")
    if any(fold.calibration is not None for fold in results):
        notes.append(
            f"{request.prob:.0%} rating intervals are honest where coverage is close to mass."
        )
    if request.list_users != 0:
        scored = sum(len(f.lists) for f in next(iter(by_model.values())) if f.lists is not None)
        skipped = sum(
            len(np.setdiff1d(data.user[p.rows], data.user[metrics.relevant_rows(p, request.liked)]))
            for p in parts
        )
        notes.append(
            f"Recall and NDCG are of {counted(scored, f'top-{request.n} list')}. Test users "
            f"with no held-out rating of {request.liked:g} or more, skipped: {skipped:,}."
        )
    for name, rows in _tuning(by_model).query("chosen == True").groupby("model", sort=False):
        choices = rows["settings"].value_counts()
        told = (f"{settings} in {counted(count, 'fold')}" for settings, count in choices.items())
        notes.append(f"{name} chose {'; '.join(told)}.")
    if request.by == "time" and len(data.links) and data.links.time is None:
        notes.append("The links have no times, so all were used, though some may have come later.")
    return tuple(notes)
