"""Telling honest groups, which have a habit or a taste of their own, from attackers."""

import numpy as np

from bayestrust.data.dataset import Dataset
from bayestrust.data.sparse import elements_of, lengths
from bayestrust.posterior.shilling.cohorts import Cohorts, Finding
from bayestrust.posterior.shilling.traits import FAR, grades

# A habit shows in so many ratings, if they lie this share of the way to the target's.
_LEAST_OTHER_RATINGS, _HABIT_SHARE = 10, 0.6
# A taste shows if it explains this share of all ratings' variance, by so many standard errors.
_TASTE_SHARE, _TASTE_Z = 0.1, 3
_UNANIMOUS = 0.9
_MOST_AIMS = 0.2  # of the catalogue; opinions of more of it are a taste
_FEW_AIMS = 10  # an attack may have so many targets and disguises, however small the catalogue


def rates_all_alike(data: Dataset, cohorts: Cohorts, finding: Finding) -> bool:
    """Whether the cohort gives most of its other items about what it gives this one.

    Such people are harsh or generous, and aim at nothing. Their own biases account for that.
    """
    rows, in_cohort = cohorts.cohort_of(finding)
    user, level = cohorts.audience.user[rows][in_cohort], cohorts.audience.level[rows][in_cohort]
    others = lengths(data.by_user, user) - 1
    if np.median(others) < _LEAST_OTHER_RATINGS:
        return False
    _, element = elements_of(data.by_user, user)
    elsewhere = (data.level[data.by_user.entry[element]].sum() - level.sum()) / others.sum()
    usual, here = data.level.mean(), level.mean()
    return bool((elsewhere - usual) * (here - usual) > _HABIT_SHARE * (here - usual) ** 2)


def share_a_taste(data: Dataset, users: np.ndarray) -> bool:
    """Whether these users agree with each other, and not with the rest, on many other items.

    Such people are a camp. The filler of fakes is flat, or follows what the rest think.
    """
    member, element = elements_of(data.by_user, users)
    level = data.level[data.by_user.entry[element]].astype(np.intp)
    items, item, count = np.unique(data.by_user.column[element], False, True, True)
    # An item that most of them rated, all at one end of the scale, may be a target or a disguise.
    at_ends = [np.bincount(item, of_way[level] > FAR) for of_way in grades(len(data.scale))]
    is_aim = (2 * count > len(users)) & (np.maximum(*at_ends) >= _UNANIMOUS * count)
    is_aim &= is_aim.sum() <= max(_MOST_AIMS * len(data.items), _FEW_AIMS)
    if (kept := ~is_aim & (count > 1)).sum() < _TASTE_Z**2:
        return False
    total, squares = (np.bincount(item, level**power)[kept] for power in (1.0, 2.0))
    items, count = items[kept], count[kept]
    position, element = elements_of(data.by_item, items)
    of_rest = np.bincount(position, data.level[data.by_item.entry[element]]) - total
    rest = lengths(data.by_item, items) - count
    own, usual = total / count, np.where(rest > 0, of_rest / rest.clip(1), data.level.mean())
    # Each item's squared gap from a line through the rest's means, less the noise in it.
    usual = usual - usual.mean()
    line = own.mean() + usual * np.clip(own @ usual / (usual @ usual + 1e-9), 0, 1)
    noise = (squares - total**2 / count) / (count - 1) / count
    gap, least = (own - line) ** 2 - noise, _TASTE_SHARE * data.level.var()
    # A small catalogue has too few items for their mean to be sure, but each item is then clear.
    is_clear = (count > _TASTE_Z**2) & (gap > np.maximum(least, _TASTE_Z**2 * noise))
    is_sure = gap.mean() > _TASTE_Z * gap.std() / np.sqrt(len(gap))
    if gap.mean() <= least or not (is_sure or is_clear.sum() > _MOST_AIMS * len(data.items)):
        return False
    # A few honest people among fakes have tastes too, so the typical member must share this one.
    rows = kept[item]
    item, level = (kept.cumsum() - 1)[item[rows]], level[rows]
    of_others = (total[item] - level) / (count[item] - 1)
    shared = _median_covariance(member[rows], level - line[item], of_others - line[item])
    return bool(shared > least / 2)


def _median_covariance(group: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """The median over the groups that have two rows or more."""
    count, *totals = (np.bincount(group, x) for x in (None, first, second, first * second))
    count, *totals = (x[count > 1] for x in (count, *totals))
    covariance = (totals[2] - totals[0] * totals[1] / count) / (count - 1)
    return float(np.median(covariance)) if len(count) else 0.0
