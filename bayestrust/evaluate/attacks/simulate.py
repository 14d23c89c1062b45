"""How far fake profiles move each model's predictions and top lists."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count, check_seed
from bayestrust.core.display import Result, Summary, counted
from bayestrust.core.errors import InputError
from bayestrust.core.parallel import map_tasks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.core.tasks import checkpoint
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.data.search import find_entries
from bayestrust.data.sparse import pair_keys
from bayestrust.evaluate.attacks.profiles import (
    ATTACKS,
    default_profiles,
    fooled_users,
    inject,
    target_codes,
)
from bayestrust.evaluate.metrics import clustered_error
from bayestrust.evaluate.models import baseline, named_models
from bayestrust.evaluate.training import pair_table
from bayestrust.evaluate.tuning import tune_and_train
from bayestrust.posterior.ranking.picks import liked_threshold

# By default an attack has up to this many targets, and a pushed one has at least so many ratings.
_TARGETS = 5
_LEAST_RATINGS = 5


@dataclass(frozen=True, eq=False, repr=False)
class AttackReport(Result, Saveable):
    """How far fake profiles moved each model: what `simulate_attacks` returns.

    Attributes
    ----------
    table : DataFrame
        A row per `model`, `attack`, number of `links` and group of `users`: those who were
        "fooled" into linking to a fake, or "others". `shift` is the mean change in the targets'
        predictions, and `se` its standard error over users. `hit_before` and `hit_after` are the
        shares of (user, unrated target) pairs in which the target is in the user's top list.
    targets : DataFrame
        The items that each attack aimed at.
    profiles : int
        The number of fake users.
    n : int
        The length of the top lists.
    """

    table: pd.DataFrame
    targets: pd.DataFrame
    profiles: int
    n: int

    def summary(self) -> Summary:
        """Give the attack that moved each model most, for each group of users.

        Returns
        -------
        Summary
            A headline, a table and notes: what printing the result shows.
        """
        rows = self.table
        worst = rows.loc[
            rows["shift"].abs().groupby([rows["model"], rows["users"]], sort=False).idxmax()
        ]
        return Summary(
            f"The attack that moved each model most, with {counted(self.profiles, 'fake profile')}",
            worst.reset_index(drop=True),
            (
                "shift is the change in the targets' predicted ratings, and hit is how often a "
                f"target is in a top {self.n}. love-hate aims down; the other attacks aim up.",
            ),
        )


class _AttackPlan(NamedTuple):
    """What every scenario needs."""

    models: dict[str, Any]
    targets: dict[str, np.ndarray]  # item codes, by attack
    user: np.ndarray  # with `item`: the codes of the pairs on which the effect is measured
    item: np.ndarray
    options: dict[str, Any]  # of `inject`
    n: int
    seed: int


class _TargetPredictions(NamedTuple):
    """What one model says of each pair of the plan."""

    mean: np.ndarray
    hit: np.ndarray  # whether the item is in the user's top list


def simulate_attacks(
    data: Dataset,
    models: Any = ("default", "user-cf", "trust-weighted"),
    *,
    attacks: str | Sequence[str] = ATTACKS,
    links: int | Sequence[int] = (0, 10),
    targets: Any = None,
    profiles: int | None = None,
    filler: int | None = None,
    ring: int = 0,
    mimic: str | None = None,
    users: int = 200,
    n: int = 10,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> AttackReport:
    """Measure the prediction shift and the hit ratio that shilling attacks achieve on each model.

    Each model is trained on the data, and again with each attack and each number of `links` added.
    Where a model has no prediction, the baseline of the clean data stands in.

    Parameters
    ----------
    data : Dataset
        The real ratings and links.
    models : model, list or dict
        As in `cross_validate`.
    attacks : str or sequence of str
        The kinds of attack, as in `inject`; by default all five.
    links : int or sequence of int
        Each number of real users to try who are fooled into trusting a fake.
    targets : id or list of ids, optional
        The items to push or sink. By default five random items of below-average rating are
        pushed, and the five likeliest to be recommended are sunk.
    profiles : int, optional
        Number of fake users; by default 5% of the users who rate.
    filler : int, optional
        Number of random items that each fake also rates; by default as many as the average user.
    ring : int
        Number of other fakes that each fake trusts.
    mimic : {"copy", "blend"}, optional
        How the fakes take their filler items and their times from real users, as in `inject`.
    users : int
        Number of random users, besides the fooled ones, on whom the effect is measured.
    n : int
        Length of the top lists.
    seed : int
        Seed of the random numbers.
    n_jobs : int
        Number of cores to use; -1 means all. Results do not depend on it.
    progress : bool
        Whether to show a progress bar during long work.

    Returns
    -------
    AttackReport
        The effect of each attack on each model.

    Examples
    --------
    Fakes whom nobody trusts cannot move a model that listens only to friends:

    >>> import bayestrust as bt
    >>> data = bt.datasets.simulate(users=60)
    >>> report = simulate_attacks(data, "friends-only", attacks="random", links=0)
    >>> report.table["shift"].tolist()
    [0.0]
    """
    check_data(data)
    kinds = list(dict.fromkeys([attacks] if isinstance(attacks, str) else attacks))
    counts = list(dict.fromkeys(links if isinstance(links, Iterable) else [links]))
    if not kinds or not counts:
        raise InputError("attacks and links each need at least one value")
    for kind in kinds:
        check_choice(kind, ATTACKS, "attack")
    for count in counts:
        check_count(count, "links", 0)
    check_count(users, "users")
    check_count(n, "n")
    check_seed(seed)
    profiles = default_profiles(data) if profiles is None else profiles
    options: dict[str, Any] = {"profiles": profiles, "filler": filler, "ring": ring}
    options |= {"mimic": mimic, "seed": seed}
    targets_of = {
        kind: _default_targets(data, kind, seed) if targets is None else target_codes(data, targets)
        for kind in kinds
    }
    # A bad option should be refused before any model is trained.
    inject(data, kinds[0], data.items.labels[targets_of[kinds[0]]], links=max(counts), **options)
    # One random order of the raters: the first are fooled, and the `users` after them are not.
    raters = fooled_users(data, max(counts) + users, seed)
    items = np.unique(np.concatenate(list(targets_of.values())))
    user, item = raters.repeat(len(items)), np.tile(items, len(raters))
    unrated = find_entries(data.by_user, user, item) < 0
    if not unrated.any():
        raise InputError("every user has rated the targets, so there is nothing to predict")
    plan = _AttackPlan(
        named_models(models), targets_of, user[unrated], item[unrated], options, n, seed
    )
    scenarios = [(kind, int(count)) for kind in kinds for count in counts]
    before, *after = map_tasks(
        _run_scenario,
        [None, *scenarios],
        shared=(data, plan),
        n_jobs=n_jobs,
        progress="Attacking" if progress else None,
        steps=len(plan.models),
    )
    rows = []
    for name, ((kind, count), predicted) in product(
        plan.models, zip(scenarios, after, strict=True)
    ):
        for group, members in (("others", raters[max(counts) :]), ("fooled", raters[:count])):
            measured = np.isin(plan.user, members) & np.isin(plan.item, targets_of[kind])
            if measured.any():
                case = {"model": name, "attack": kind, "links": count, "users": group}
                rows.append(case | _effect(before[name], predicted[name], measured, plan.user))
    names = [(kind, label) for kind in kinds for label in data.items.labels[targets_of[kind]]]
    return AttackReport(
        pd.DataFrame(rows), pd.DataFrame(names, columns=["attack", "item"]), profiles, n
    )


def _default_targets(data: Dataset, attack: str, seed: int) -> np.ndarray:
    """The best liked items to sink, or random items of below-average rating to push."""
    count = np.bincount(data.item)
    excess = np.bincount(data.item, data.rating - data.rating.mean())
    most = min(_TARGETS, max(np.count_nonzero(count) // 10, 1))
    if attack == "love-hate":
        return np.argsort(-excess, kind="stable")[:most]
    poor = np.flatnonzero((excess < 0) & (count >= _LEAST_RATINGS))
    if not len(poor):
        raise InputError(
            f"no item has {_LEAST_RATINGS} ratings and a mean below average; name the targets"
        )
    return np.random.default_rng(seed).permutation(poor)[:most]


def _run_scenario(
    scenario: tuple[str, int] | None, clean: Dataset, plan: _AttackPlan
) -> dict[str, _TargetPredictions]:
    """Each model's predictions under one (attack, links), or with None on the clean data."""
    data, pairs = clean, pair_table(clean, plan.user, plan.item)
    if scenario is not None:
        attack, links = scenario
        targets = clean.items.labels[plan.targets[attack]]
        data = inject(clean, attack, targets, links=links, **plan.options)
    predicted = {}
    for name, model in plan.models.items():
        mean, hit = _train_and_predict(model, data, pairs, plan)
        predicted[name] = _TargetPredictions(
            np.where(np.isnan(mean), baseline(clean)(pairs), mean), hit
        )
        checkpoint()
    return predicted


def _train_and_predict(
    model: Any, data: Dataset, pairs: pd.DataFrame, plan: _AttackPlan
) -> _TargetPredictions:
    trained, _ = tune_and_train(model, data, "random", plan.seed)
    top = trained.top_lists(np.unique(plan.user), plan.n, liked_threshold(data))
    hit = np.isin(pair_keys(plan.user, plan.item), pair_keys(*top))
    mean, _ = trained.predict(pairs)
    return _TargetPredictions(mean, hit)


def _effect(
    before: _TargetPredictions, after: _TargetPredictions, rows: np.ndarray, user: np.ndarray
) -> dict[str, float]:
    """The prediction shift and the hit ratios, over the pairs in the mask `rows`."""
    shift = (after.mean - before.mean)[rows]
    return {
        "shift": shift.mean(),
        "se": clustered_error((shift - shift.mean()) / len(shift), user[rows]),
        "hit_before": before.hit[rows].mean(),
        "hit_after": after.hit[rows].mean(),
    }
