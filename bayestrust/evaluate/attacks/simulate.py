"""How far fake profiles move each model's predictions and top lists."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count
from bayestrust.core.display import Result, Summary, counted
from bayestrust.core.errors import InputError
from bayestrust.core.parallel import map_tasks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.core.tasks import checkpoint
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.data.search import find_entries
from bayestrust.evaluate.attacks.profiles import (
    ATTACKS,
    default_profiles,
    fooled,
    inject,
    target_codes,
)
from bayestrust.evaluate.metrics import clustered_error, liked_from
from bayestrust.evaluate.models import Trained, baseline, named, pairs_of
from bayestrust.evaluate.tuning import tuned

_TARGETS = 5
_LEAST_RATINGS = 5


@dataclass(frozen=True, eq=False, repr=False)
class AttackReport(Result, Saveable):
    """What `simulate_attacks` returns.

    `table` has a row per model, attack, number of links and group of users: "others", or those who
    were "fooled" into linking to a fake. `shift` is the mean change in the targets' predictions,
    with its standard error over users. `hit_before` and `hit_after` are the shares of (user,
    unseen target) pairs with the target in her top list. `targets` names each attack's items.
    """

    table: pd.DataFrame
    targets: pd.DataFrame
    profiles: int
    n: int

    def summary(self) -> Summary:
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


class _Plan(NamedTuple):
    models: dict[str, Any]
    targets: dict[str, np.ndarray]  # item codes, by attack
    user: np.ndarray  # the pairs that are watched
    item: np.ndarray
    options: dict[str, Any]
    n: int
    seed: int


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
    users: int = 200,
    n: int = 10,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> AttackReport:
    """Train each model on the data, and again with each attack and number of `links` added.

    `models` are as in `cross_validate`, and the attacks as in `inject`. By default five random
    items of below-average rating are pushed, and the five likeliest to be recommended are sunk.
    The effect is measured on the fooled users and on `users` random others. Where a plain
    algorithm has no answer, the clean data's baseline stands in.

    >>> import bayestrust as bt
    >>> report = simulate_attacks(bt.datasets.simulate(seed=0), "friends-only", attacks="random")
    >>> report.table.query("links == 0")["shift"].tolist()
    [0.0]
    """
    check_data(data)
    kinds = list(dict.fromkeys([attacks] if isinstance(attacks, str) else attacks))
    counts = list(dict.fromkeys(links if isinstance(links, Sequence | np.ndarray) else [links]))
    if not kinds or not counts:
        raise InputError("attacks and links each need at least one value")
    for kind in kinds:
        check_choice(kind, ATTACKS, "attack")
    for count in counts:
        check_count(count, "links", 0)
    check_count(users, "users")
    check_count(n, "n")
    check_count(seed, "seed", 0)
    profiles = default_profiles(data) if profiles is None else profiles
    options: dict[str, Any] = {"profiles": profiles, "filler": filler, "ring": ring, "seed": seed}
    aimed = {
        kind: _usual_targets(data, kind, seed) if targets is None else target_codes(data, targets)
        for kind in kinds
    }
    # A bad option should be refused before any model is trained.
    inject(data, kinds[0], data.items.labels[aimed[kinds[0]]], links=max(counts), **options)
    people = fooled(data, max(counts) + users, seed)
    items = np.unique(np.concatenate(list(aimed.values())))
    user, item = people.repeat(len(items)), np.tile(items, len(people))
    unseen = find_entries(data.by_user, user, item) < 0
    if not unseen.any():
        raise InputError("every user has rated the targets, so there is nothing to predict")
    plan = _Plan(named(models), aimed, user[unseen], item[unseen], options, n, seed)
    scenarios = [(kind, int(count)) for kind in kinds for count in counts]
    before, *after = map_tasks(
        _observe,
        [None, *scenarios],
        shared=(data, plan),
        n_jobs=n_jobs,
        progress="Attacking" if progress else None,
        steps=len(plan.models),
    )
    rows = [
        {"model": name, "attack": kind, "links": count, "users": group}
        | _effect(before[name], seen[name], watched, plan.user)
        for name in plan.models
        for (kind, count), seen in zip(scenarios, after, strict=True)
        for group, members in (("others", people[max(counts) :]), ("fooled", people[:count]))
        if (watched := np.isin(plan.user, members) & np.isin(plan.item, aimed[kind])).any()
    ]
    names = [(kind, label) for kind in kinds for label in data.items.labels[aimed[kind]]]
    return AttackReport(
        pd.DataFrame(rows), pd.DataFrame(names, columns=["attack", "item"]), profiles, n
    )


def _usual_targets(data: Dataset, attack: str, seed: int) -> np.ndarray:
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


def _observe(
    scenario: tuple[str, int] | None, clean: Dataset, plan: _Plan
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each model's prediction for each watched pair, and whether it is in the user's top list."""
    data, pairs = clean, pairs_of(clean, plan.user, plan.item)
    if scenario is not None:
        attack, links = scenario
        targets = clean.items.labels[plan.targets[attack]]
        data = inject(clean, attack, targets, links=links, **plan.options)
    seen = {}
    for name, model in plan.models.items():
        mean, hit = _watch(tuned(model, data, "random", plan.seed)[0], pairs, plan)
        seen[name] = np.where(np.isnan(mean), baseline(clean)(pairs), mean), hit
        checkpoint()
    return seen


def _watch(model: Trained, pairs: pd.DataFrame, plan: _Plan) -> tuple[np.ndarray, np.ndarray]:
    top = model.lists(np.unique(plan.user), plan.n, liked_from(model.data.scale, None))
    listed = pd.MultiIndex.from_arrays(model.data.encode(top))
    hit = pd.MultiIndex.from_arrays([plan.user, plan.item]).isin(listed)
    return model.forecast(pairs)[0], hit


def _effect(
    before: tuple[np.ndarray, ...],
    after: tuple[np.ndarray, ...],
    rows: np.ndarray,
    user: np.ndarray,
) -> dict[str, float]:
    shift = (after[0] - before[0])[rows]
    return {
        "shift": shift.mean(),
        "se": clustered_error((shift - shift.mean()) / len(shift), user[rows]),
        "hit_before": before[1][rows].mean(),
        "hit_after": after[1][rows].mean(),
    }
