"""A simulated community that knows its own truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import betainc, ndtri

from bayestrust.core.checks import check_count
from bayestrust.core.compiled import kernel
from bayestrust.core.errors import InputError, LimitError
from bayestrust.data.dataset import Dataset
from bayestrust.data.ids import IdIndex
from bayestrust.data.links import Links
from bayestrust.data.scale import Scale
from bayestrust.data.simulation import names
from bayestrust.data.simulation.truth import (
    History,
    Influence,
    Traits,
    Truth,
    chance_above,
    latent_moments,
)

MAX_ROWS = 200_000_000
_RANK = 4
_LURKERS = 0.06  # the share of users who link to others and rate nothing
_MOST_SEEN = 0.7  # the largest share of the items that one user rates
_SUGGESTED = 0.35  # the share of picks that follow a trusted person, for those who have one
_START, _SECONDS = np.datetime64("2021-01-01", "us"), 4 * 365 * 86_400


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Community(Dataset):
    """A simulated `Dataset`, with the `truth` that it was drawn from."""

    truth: Truth

    @property
    def categories(self) -> pd.Series:
        """The genre of each film."""
        genre = np.array(names.GENRES)[self.truth.category]
        return pd.Series(genre, index=self.items.labels.rename("item"), name="category")


def simulate(
    seed: int = 0,
    *,
    users: int = 300,
    items: int | None = None,
    ratings: int | None = None,
    links: int | None = None,
    scale: Sequence[float] = (1, 5),
    skew: float = 0.7,
    taste: float = 0.6,
    influence: float = 0.7,
    turning: float = 0.0,
    topical: float = 0.0,
) -> Community:
    """People who rate films, declare whom they trust, and are swayed by some of those.

    Sizes that are left out grow with `users`. `scale` is every level, or two ends with whole steps
    between them. `skew` piles ratings at the top (0 is symmetric, 2 extreme), and `taste` is the
    spread of personal taste beside a noise of about 1. `influence` is the share of declared links
    that are real: at 0 the graph has no bearing on what anyone picks or likes. Of the real links,
    a share `turning` had the other sign during the first half of the period, and a share `topical`
    has the other sign in one category.

    >>> data = simulate(seed=0)
    >>> len(data), len(data.users), sorted(set(data.truth.links["kind"]))
    (12000, 300, ['distrust', 'none', 'trust'])
    """
    check_count(seed, "seed", 0)
    items, ratings, links = _sizes(users, items, ratings, links)
    for name, share in {"influence": influence, "turning": turning, "topical": topical}.items():
        _check_range(share, name, 0, 1)
    _check_range(skew, "skew", -4, 4)
    _check_range(taste, "taste", 0, 10)
    marks = _scale(scale)

    rng = np.random.default_rng(seed)
    people = IdIndex("user", names.people(users, rng))
    films = IdIndex("item", names.films(items, rng))
    category = rng.integers(len(names.GENRES), size=items)
    user_traits, item_traits = _traits(users, category, taste, rng)
    activity = rng.lognormal(0, 1, users)
    source, target = _graph(activity, links, rng)
    stated, truly = _link_weights(source, target, influence, turning, topical, rng)
    declared = Links(people, source, target, stated)

    activity[rng.permutation(users)[: int(_LURKERS * users)]] = 0
    counts = _share_out(ratings, activity, _most_seen(items), rng)
    trusted = declared.select(truly.weight > 0)
    user, item, when = _picks(counts, user_traits, item_traits, trusted, rng)
    history = History(user, item, when < 0.5, rng.random(ratings))
    above = history.luck < chance_above(history, declared, truly, category)
    latent, spread = latent_moments(user_traits, item_traits, user, item)
    latent += np.where(above, spread, -spread) * np.abs(rng.standard_normal(ratings))
    cutpoints = _cutpoints(len(marks), skew, taste)

    truth = Truth(
        declared, films, category, user_traits, item_traits, truly, history, cutpoints, marks.levels
    )
    data = object.__new__(Community)
    data.__dict__.update(
        links=declared,
        items=films,
        scale=marks,
        user=user,
        item=item,
        rating=marks.levels[np.searchsorted(cutpoints, latent)],
        time=_START + (when * _SECONDS).astype("timedelta64[s]"),
        repeated=0,
        truth=truth,
    )
    return data


def _sizes(
    users: int, items: int | None, ratings: int | None, links: int | None
) -> tuple[int, int, int]:
    check_count(users, "users", 2)
    items = max(60, round(250 * (users / 300) ** 0.75)) if items is None else items
    check_count(items, "items")
    most_ratings = (users - int(_LURKERS * users)) * _most_seen(items)
    most_links = users * (users - 1) // 2
    ratings = min(40 * users, most_ratings // 2 + 1) if ratings is None else ratings
    links = min(6 * users, most_links // 2 + 1) if links is None else links
    check_count(ratings, "ratings")
    check_count(links, "links", 0)
    if (rows := users + items + ratings + links) > MAX_ROWS:
        raise LimitError(
            f"the community would have {rows:,} users, items, ratings and links, about "
            f"{rows * 120 / 1e9:,.0f} GB, and the limit is {MAX_ROWS:,}; ask for fewer"
        )
    if ratings > most_ratings:
        raise InputError(
            f"{users:,} users give {items:,} items at most {most_ratings:,} ratings; "
            f"got ratings={ratings:,}"
        )
    if links > most_links:
        raise InputError(f"{users:,} users have at most {most_links:,} links; got links={links:,}")
    return items, ratings, links


def _most_seen(items: int) -> int:
    return max(1, int(_MOST_SEEN * items))


def _check_range(value: float, name: str, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low} to {high}; got {value!r}")


def _scale(stated: Sequence[float]) -> Scale:
    scale = Scale.infer(np.empty(0), stated)
    if len(stated) > 2:
        return scale
    if not (scale.high - scale.low).is_integer():
        raise InputError(f"scale {stated!r} has no whole steps between its ends; give every level")
    return Scale.infer(np.empty(0), np.arange(scale.low, scale.high + 0.5).tolist())


def _cutpoints(levels: int, skew: float, taste: float) -> np.ndarray:
    """Cut the latent scores so that the levels' shares follow a Beta density."""
    below = betainc(2 * 1.5**skew, 2 / 1.5**skew, np.arange(1, levels) / levels)
    return 0.3 + np.sqrt(1.6 + taste**2) * ndtri(below)


def _traits(
    users: int, category: np.ndarray, taste: float, rng: np.random.Generator
) -> tuple[Traits, Traits]:
    """Effects, tastes and noise scales. Films of one genre appeal to the same people."""
    items = len(category)
    genre = rng.standard_normal((len(names.GENRES), _RANK))[category]
    appeal = (genre + rng.standard_normal((items, _RANK))) / np.sqrt(2 * _RANK)
    leaning = rng.normal(0, taste, (users, _RANK))
    return (
        Traits(rng.normal(0, 0.5, users), leaning, rng.gamma(8, 1 / 8, users) ** -0.5),
        Traits(rng.normal(0, 0.55, items), appeal, rng.gamma(20, 1 / 20, items) ** -0.5),
    )


def _graph(
    activity: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Active people link more and are linked to more, and many links are returned."""
    users = len(activity)
    outgoing = np.sqrt(activity) * rng.lognormal(0, 0.8, users)
    fame = activity * rng.lognormal(0, 1, users)
    pairs = np.empty(0, np.int64)
    while len(pairs) < count:
        source, target = (
            rng.permutation(np.repeat(np.arange(users), rng.multinomial(count, p / p.sum())))
            for p in (outgoing, fame)
        )
        drawn = np.c_[source * users + target, target * users + source]
        kept = np.c_[source != target, (source != target) & (rng.random(count) < 0.2)]
        pairs = pd.unique(np.r_[pairs, drawn[kept]])
        # Hubs fill up in a dense graph, so each further round is more even.
        outgoing, fame = np.sqrt(outgoing), np.sqrt(fame)
    source, target = np.divmod(np.sort(pairs[:count]), users)
    return source.astype(np.int32), target.astype(np.int32)


def _link_weights(
    source: np.ndarray,
    target: np.ndarray,
    influence: float,
    turning: float,
    topical: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Influence]:
    """What was declared, and what is true. The two directions of a pair share their truth."""
    ends = np.minimum(source, target).astype(np.int64) << 32 | np.maximum(source, target)
    pair, count = pd.factorize(ends)[0], len(source)
    real = rng.random(count)[pair] < influence
    sign = np.where(rng.random(count) < 0.15, -1, 1)[pair]
    strength = 0.3 + 0.7 * rng.beta(2, 2.5, count)[pair]
    turned = real & (rng.random(count)[pair] < turning)
    genre = rng.integers(len(names.GENRES), size=count)[pair]
    exception = np.where(real & (rng.random(count)[pair] < topical), genre, -1)
    felt = np.where(real, strength + 0.1, 0.45) + rng.normal(0, 0.2, count)
    stated = np.where(rng.random(count) < 0.02, -sign, sign) * felt.round(1).clip(0.1, 1)
    return stated, Influence(np.where(real, sign * strength, 0.0), turned, exception)


def _share_out(total: int, weight: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Counts in proportion to `weight` that sum to `total`, none above `most`."""
    counts = np.zeros(len(weight), np.int64)
    while (left := total - counts.sum()) > 0:
        room = np.flatnonzero((counts < most) & (weight > 0))
        counts[room] += rng.multinomial(left, weight[room] / weight[room].sum())
        counts = np.minimum(counts, most)
    return counts


def _picks(
    counts: np.ndarray, users: Traits, items: Traits, trusted: Links, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Who rated what, and when from 0 to 1, oldest first. Better films are more popular."""
    start = np.r_[0, np.cumsum(counts)]
    popularity = rng.lognormal(0.8 * items.effect, 1.2)
    tickets = np.ceil(50 * popularity / popularity.mean()).astype(int)
    urn = np.repeat(np.arange(len(tickets), dtype=np.int32), tickets)
    item, when = np.full(start[-1], -1, np.int32), rng.random(start[-1])
    own = rng.binomial(counts, 1 - _SUGGESTED)
    outgoing = trusted.outgoing
    # Everyone first picks alone, so that the second round has picks to follow.
    alone = np.zeros_like(outgoing.start)
    for upto, link_start in ((own, alone), (counts, outgoing.start)):
        _pick(item, when, start, upto, urn, users, items, link_start, outgoing.column, rng)
    order = np.argsort(when)
    return (
        np.repeat(np.arange(len(counts), dtype=np.int32), counts)[order],
        item[order],
        when[order],
    )


@kernel
def _pick(
    item: np.ndarray,
    when: np.ndarray,
    start: np.ndarray,
    upto: np.ndarray,
    urn: np.ndarray,
    users: Traits,
    items: Traits,
    link_start: np.ndarray,
    target: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill each user's first `upto` rows: after a trusted person, or by popularity and taste."""
    seen_by = np.full(len(items.effect), -1)
    for user in range(len(upto)):
        degree = link_start[user + 1] - link_start[user]
        for row in range(start[user], start[user] + upto[user]):
            if item[row] < 0 and degree:
                other = target[link_start[user] + int(rng.random() * degree)]
                theirs = start[other] + int(rng.random() * (start[other + 1] - start[other]))
                film = item[theirs] if theirs < start[other + 1] else -1
                if film >= 0 and seen_by[film] != user:
                    item[row] = film
                    when[row] = when[theirs] + when[row] * (1 - when[theirs])
            while item[row] < 0:
                film, appeal = urn[int(rng.random() * len(urn))], 0.0
                for axis in range(_RANK):
                    appeal += users.taste[user, axis] * items.taste[film, axis]
                if seen_by[film] != user and rng.random() < 0.03 + 1 / (1 + np.exp(1 - 3 * appeal)):
                    item[row] = film
            seen_by[item[row]] = user
