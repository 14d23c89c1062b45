"""Fake profiles of the five classic kinds, added to a copy of a data set."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count
from bayestrust.core.errors import InputError, LimitError
from bayestrust.data.dataset import Dataset, check_data

ATTACKS = ("random", "average", "bandwagon", "segment", "love-hate")
MAX_FAKE_ROWS = 100_000_000
_SELECTED = 5  # the popular or similar items that a bandwagon or segment profile praises
_SHARE_OF_RATERS = 0.05


def inject(
    data: Dataset,
    attack: str,
    targets: Any,
    *,
    profiles: int | None = None,
    filler: int | None = None,
    links: int = 0,
    ring: int = 0,
    seed: int = 0,
) -> Dataset:
    """The data with fake users who push the `targets`, or for "love-hate", sink them.

    There are `profiles` of them (by default 5% of the raters), each hiding behind `filler` random
    items (as many as the average user rates). `links` real raters are fooled into trusting one
    fake each, and each fake trusts `ring` others. Real users keep their codes and come first.

    >>> import bayestrust as bt
    >>> data = bt.datasets.simulate(seed=0)
    >>> attacked = inject(data, "average", data.ratings["item"][0], profiles=10, filler=20, links=3)
    >>> len(attacked) - len(data), len(attacked.links) - len(data.links)
    (210, 3)
    """
    check_data(data)
    check_choice(attack, ATTACKS, "attack")
    target, raters = target_codes(data, targets), np.unique(data.user)
    profiles = default_profiles(data) if profiles is None else profiles
    filler = round(len(data) / len(raters)) if filler is None else filler
    check_count(profiles, "profiles")
    for name, count in {"filler": filler, "links": links, "ring": ring, "seed": seed}.items():
        check_count(count, name, 0)
    if links > len(raters):
        raise InputError(f"links is {links:,}, but only {len(raters):,} users rate")
    if ring >= profiles:
        raise InputError(f"ring is {ring:,}, but each fake has only {profiles - 1:,} others")
    size = profiles * (min(filler, len(data.items)) + len(target) + ring)
    if size > MAX_FAKE_ROWS:
        raise LimitError(
            f"the attack would add {size:,} ratings and links and the limit is "
            f"{MAX_FAKE_ROWS:,}; use fewer profiles or less filler"
        )
    rng, fakes = np.random.default_rng(seed), _fake_ids(data, profiles)
    item, rating = _profiles(data, attack, target, (profiles, filler), rng)
    ratings = {"user": fakes.repeat(item.shape[1]), "item": data.items.labels[item.ravel()]}
    attacked = data.extend(pd.DataFrame({**ratings, "rating": rating.ravel()}))
    if not links and not ring:
        return attacked
    first, member = len(data.users), np.arange(profiles).repeat(ring)
    source = np.r_[fooled(data, links, seed), first + member]
    praised = np.r_[np.arange(links), member + 1 + np.tile(np.arange(ring), profiles)] % profiles
    labels = attacked.users.labels
    return attacked.extend(
        trust=pd.DataFrame({"source": labels[source], "target": labels[first + praised]})
    )


def default_profiles(data: Dataset) -> int:
    return max(round(_SHARE_OF_RATERS * len(np.unique(data.user))), 1)


def fooled(data: Dataset, links: int, seed: int) -> np.ndarray:
    """The codes of the raters who link to a fake. More links fool the same people, and others."""
    return np.random.default_rng([seed, 1]).permutation(np.unique(data.user))[:links]


def target_codes(data: Dataset, targets: Any) -> np.ndarray:
    many = isinstance(targets, Iterable) and not isinstance(targets, str | tuple)
    codes = np.unique([data.items.code(target) for target in (targets if many else [targets])])
    if not len(codes):
        raise InputError("targets is empty; give at least one item")
    return codes


def _profiles(
    data: Dataset, attack: str, target: np.ndarray, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Items and ratings, with a row per profile."""
    scale, selected = data.scale, _selected(data, attack, target)
    levels = np.r_[scale.low, scale.levels[1:-1], scale.high]
    fixed = np.r_[target, selected]
    pool = np.setdiff1d(data.item, fixed)
    size = min(shape[1], len(pool))
    item = np.array([rng.choice(pool, size, replace=False) for _ in range(shape[0])], int)
    if attack == "average":
        count = np.bincount(data.item).clip(1)
        mean = np.bincount(data.item, data.rating) / count
        spread = np.sqrt(np.bincount(data.item, (data.rating - mean[data.item]) ** 2) / count)
        value = rng.normal(mean[item], spread[item])
    elif attack in ("random", "bandwagon"):
        value = rng.normal(data.rating.mean(), data.rating.std(), item.shape)
    else:
        value = np.full(item.shape, levels[0 if attack == "segment" else -1])
    verdict = np.full((shape[0], len(fixed)), levels[0 if attack == "love-hate" else -1])
    rating = np.hstack([verdict, levels[scale.level_of(value)]])
    return np.hstack([np.tile(fixed, (shape[0], 1)), item]), rating


def _selected(data: Dataset, attack: str, target: np.ndarray) -> np.ndarray:
    """The most rated items, or those whose raters overlap most with the targets' (by cosine)."""
    if attack not in ("bandwagon", "segment"):
        return target[:0]
    score = np.bincount(data.item, minlength=len(data.items)).astype(float)
    if attack == "segment":
        fans = np.bincount(data.user, np.isin(data.item, target))
        score = np.bincount(data.item, fans[data.user], len(score)) / np.sqrt(score.clip(1))
    score[target] = 0
    return np.argsort(-score, kind="stable")[: min(_SELECTED, np.count_nonzero(score))]


def _fake_ids(data: Dataset, count: int) -> pd.Index:
    labels = data.users.labels
    if labels.dtype.kind == "i" and labels.max() < np.iinfo(np.int64).max - count:
        return pd.Index(labels.max() + 1 + np.arange(count))
    ids = "fake " + pd.Index(np.arange(1, count + 1)).astype("str")
    while (data.users.codes(ids) >= 0).any():
        ids += "'"
    return ids
