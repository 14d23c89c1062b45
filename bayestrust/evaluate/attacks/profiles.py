"""Fake profiles of the five classic kinds, added to a copy of a data set."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count, check_limit, check_seed
from bayestrust.core.errors import InputError
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.data.ids import is_one_id
from bayestrust.data.sparse import elements_of

ATTACKS = ("random", "average", "bandwagon", "segment", "love-hate")
MIMICRY = ("copy", "blend")
MAX_FAKE_ROWS = 100_000_000
_SELECTED_ITEMS = 5  # the popular or similar items that a bandwagon or segment profile praises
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
    mimic: str | None = None,
    seed: int = 0,
) -> Dataset:
    """Add a shilling attack to a copy of the data: fake users who push or sink some items.

    Parameters
    ----------
    data : Dataset
        The real ratings and links.
    attack : {"random", "average", "bandwagon", "segment", "love-hate"}
        "random" draws filler ratings from a normal distribution with the mean and standard
        deviation of all ratings, and "average" with those of each item. "bandwagon" is "random"
        with the top rating for the five most rated items too. "segment" gives the filler the
        lowest rating, and the five items most like the targets the top one. All four give the
        targets the top rating. "love-hate" gives them the lowest, and the filler the top.
    targets : id or list of ids
        The items to push or sink.
    profiles : int, optional
        Number of fake users; by default 5% of the users who rate.
    filler : int, optional
        Number of random items that each fake also rates; by default as many as the average user.
    links : int
        Number of real users who are fooled into trusting one fake each.
    ring : int
        Number of other fakes that each fake trusts.
    mimic : {"copy", "blend"}, optional
        With "copy", each fake takes its filler items, and its times, from a random real user. The
        fakes then stand out neither by obscure picks nor by arriving together. With "blend" they
        also shuffle those items among themselves, so that none resembles any one user.
    seed : int
        Seed of the random numbers.

    Returns
    -------
    Dataset
        The data with the fakes. Real users keep their codes and come first.

    Examples
    --------
    >>> import bayestrust as bt
    >>> data = bt.datasets.simulate(users=60)
    >>> attacked = inject(data, "average", data.ratings["item"][0], profiles=10, filler=20, links=3)
    >>> len(attacked) - len(data), len(attacked.links) - len(data.links)
    (210, 3)
    """
    check_data(data)
    check_choice(attack, ATTACKS, "attack")
    if mimic is not None:
        check_choice(mimic, MIMICRY, "mimic")
    if mimic and filler is not None:
        raise InputError("with mimic, each fake's filler is a real user's; leave filler out")
    target, raters = target_codes(data, targets), np.unique(data.user)
    profiles = default_profiles(data) if profiles is None else profiles
    filler = round(len(data) / len(raters)) if filler is None else filler
    check_count(profiles, "profiles")
    for name, count in {"filler": filler, "links": links, "ring": ring}.items():
        check_count(count, name, 0)
    check_seed(seed)
    if links > len(raters):
        raise InputError(f"links is {links:,}, but only {len(raters):,} users rate")
    if ring >= profiles:
        raise InputError(f"ring is {ring:,}, but each fake has only {profiles - 1:,} others")
    size = profiles * (min(filler, len(data.items)) + len(target) + ring)
    check_limit(
        size,
        MAX_FAKE_ROWS,
        "the number of fake ratings and links",
        "use fewer profiles or less filler",
    )
    rng, fakes = np.random.default_rng(seed), _fake_ids(data, profiles)
    fixed = np.r_[target, _selected_items(data, attack, target)]
    picks = (
        _copied_picks(data, fixed, rng.choice(raters, profiles), mimic, rng)
        if mimic
        else _random_picks(data, fixed, (profiles, filler), rng)
    )
    item = picks["item"].to_numpy()
    rating = _fake_ratings(data, attack, item, np.isin(item, fixed), rng)
    ids = {"user": fakes[picks["user"]], "item": data.items.labels[item]}
    attacked = data.extend(picks.assign(**ids, rating=rating))
    if not links and not ring:
        return attacked
    # The fooled users trust the fakes in turn, and each fake trusts the `ring` fakes after it.
    first_fake, member = len(data.users), np.arange(profiles).repeat(ring)
    source = np.r_[fooled_users(data, links, seed), first_fake + member]
    trusted = np.r_[np.arange(links), member + 1 + np.tile(np.arange(ring), profiles)] % profiles
    labels = attacked.users.labels
    return attacked.extend(
        trust=pd.DataFrame({"source": labels[source], "target": labels[first_fake + trusted]})
    )


def default_profiles(data: Dataset) -> int:
    return max(round(_SHARE_OF_RATERS * len(np.unique(data.user))), 1)


def fooled_users(data: Dataset, links: int, seed: int) -> np.ndarray:
    """The codes of the raters who link to a fake. More links fool the same people, and others."""
    return np.random.default_rng([seed, 1]).permutation(np.unique(data.user))[:links]


def target_codes(data: Dataset, targets: Any) -> np.ndarray:
    """The distinct codes of one item or of several."""
    ids = [targets] if is_one_id(targets) else targets
    codes = np.unique([data.items.code(target) for target in ids])
    if not len(codes):
        raise InputError("targets is empty; give at least one item")
    return codes


def _random_picks(
    data: Dataset, fixed: np.ndarray, shape: tuple[int, int], rng: np.random.Generator
) -> pd.DataFrame:
    """Each fake's number and items: the fixed ones, and filler that is drawn evenly."""
    (profiles, filler), pool = shape, np.setdiff1d(data.item, fixed)
    size = min(filler, len(pool))
    item = np.ravel([np.r_[fixed, rng.choice(pool, size, replace=False)] for _ in range(profiles)])
    return pd.DataFrame({"user": np.arange(profiles).repeat(len(fixed) + size), "item": item})


def _copied_picks(
    data: Dataset, fixed: np.ndarray, models: np.ndarray, mimic: str, rng: np.random.Generator
) -> pd.DataFrame:
    """As `_random_picks`, with the filler and the times of these users."""
    by_user = data.by_user
    fake, element = elements_of(by_user, models)
    is_filler = ~np.isin(by_user.column[element], fixed)
    # A fixed item is rated at the time of one of the copied ratings.
    aimed = np.arange(len(models)).repeat(len(fixed))
    moment = rng.integers(by_user.start[models[aimed]], by_user.start[models[aimed] + 1])
    row = by_user.entry[np.r_[moment, element[is_filler]]]
    filler = by_user.column[element[is_filler]]
    item = np.r_[
        np.tile(fixed, len(models)), filler if mimic == "copy" else rng.permutation(filler)
    ]
    time = {} if data.time is None else {"time": data.time[row]}
    picks = pd.DataFrame({"user": np.r_[aimed, fake[is_filler]], "item": item, **time})
    return picks.drop_duplicates(["user", "item"])


def _fake_ratings(
    data: Dataset, attack: str, item: np.ndarray, is_fixed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    scale, filler = data.scale, item[~is_fixed]
    levels = np.r_[scale.low, scale.levels[1:-1], scale.high]
    lowest, highest = levels[0], levels[-1]
    if attack == "average":
        count = np.bincount(data.item).clip(1)
        mean = np.bincount(data.item, data.rating) / count
        sd = np.sqrt(np.bincount(data.item, (data.rating - mean[data.item]) ** 2) / count)
        value = rng.normal(mean[filler], sd[filler])
    elif attack in ("random", "bandwagon"):
        value = rng.normal(data.rating.mean(), data.rating.std(), len(filler))
    else:
        value = np.full(len(filler), lowest if attack == "segment" else highest)
    rating = np.full(len(item), lowest if attack == "love-hate" else highest)
    rating[~is_fixed] = levels[scale.level_of(value)]
    return rating


def _selected_items(data: Dataset, attack: str, target: np.ndarray) -> np.ndarray:
    """The most rated items, or those whose raters overlap most with the targets' (by cosine)."""
    if attack not in ("bandwagon", "segment"):
        return target[:0]
    score = np.bincount(data.item, minlength=len(data.items)).astype(float)
    if attack == "segment":
        fans = np.bincount(data.user, np.isin(data.item, target))
        score = np.bincount(data.item, fans[data.user], len(score)) / np.sqrt(score.clip(1))
    score[target] = 0
    return np.argsort(-score, kind="stable")[: min(_SELECTED_ITEMS, np.count_nonzero(score))]


def _fake_ids(data: Dataset, count: int) -> pd.Index:
    """New user ids, which are numbers if the data's are."""
    labels = data.users.labels
    if labels.dtype.kind == "i" and labels.max() < np.iinfo(np.int64).max - count:
        return pd.Index(labels.max() + 1 + np.arange(count))
    ids = "fake " + pd.Index(np.arange(1, count + 1)).astype("str")
    while (data.users.codes(ids) >= 0).any():
        ids += "'"
    return ids
