"""Which accounts took part in an attack, given that there was one."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit

from bayestrust.data.dataset import Dataset
from bayestrust.data.search import find_entries
from bayestrust.data.sparse import elements_of, lengths
from bayestrust.posterior.shilling.cohorts import Cohorts, Finding
from bayestrust.posterior.shilling.traits import TRAITS

_MOST_SHARED_ITEMS = 20
_ITERATIONS = 8
_OUTSIDER_ODDS = 0.1  # multiplies the prior odds of a rater who is not in the cohort
_LENGTH_EDGES = 4 ** np.arange(1, 5)


def membership(data: Dataset, cohorts: Cohorts, finding: Finding) -> tuple[np.ndarray, np.ndarray]:
    """The users who rated the item in the attacked band, and the chance that each is a fake.

    The item's raters are a mixture of two classes, within which features are independent. Only a
    rater in the band can be a fake. EM starts from the cohort, and so it also finds the fakes that
    lack its trait, such as those whom a fooled user trusts, and clears honest people who have it.
    """
    audience, way = cohorts.audience, finding.direction
    rows, in_cohort = cohorts.cohort_of(finding)
    user, traits = audience.user[rows], cohorts.traits[way, :, rows]
    in_band, is_untrusted = cohorts.grade[way, rows] >= finding.band, cohorts.is_untrusted[rows]
    features = np.vstack(
        [
            is_untrusted,
            traits,
            lengths(data.by_user, user) >= _LENGTH_EDGES[:, None],
            _shared_opinions(data, user, in_cohort, audience.items[finding.position]),
        ]
    ).astype(float)
    features = features[np.ptp(features, axis=1) > 0]
    fake = in_cohort * finding.fakes / in_cohort.sum()
    # The table has already said how much of the cohort is fake.
    inside = finding.fakes / (in_cohort.sum() + 0.5)
    outside = _OUTSIDER_ODDS * finding.fakes / (in_band.sum() - finding.fakes + 1)
    prior = np.where(in_cohort, logit(inside), np.log(outside))
    for _ in range(_ITERATIONS):
        of_fakes = (features @ fake + 0.5) / (fake.sum() + 1)
        of_honest = (features @ (1 - fake) + 0.5) / ((1 - fake).sum() + 1)
        log_odds = prior + np.log(of_fakes / of_honest) @ features
        log_odds += np.log((1 - of_fakes) / (1 - of_honest)) @ (1 - features)
        if TRAITS[finding.trait] == "any" and finding.probability < 0.5:
            # The features then differ mostly by chance, which must not set the number of fakes.
            log_odds = _with_mean(log_odds, in_cohort, inside)
        fake = in_band * expit(log_odds)
        # Unchecked, the class could wander off to some large group of honest people.
        fake[~in_cohort] *= min(1, finding.fakes / 2 / max(fake[~in_cohort].sum(), 1))
    return user[in_band], fake[in_band]


def _with_mean(log_odds: np.ndarray, among: np.ndarray, mean: float) -> np.ndarray:
    """All the log odds, shifted alike so that the probabilities `among` some have this mean."""
    from scipy.optimize import brentq

    own = log_odds[among]
    bounds = logit(mean) - own.max() - 1, logit(mean) - own.min() + 1
    return log_odds + brentq(lambda shift: expit(own + shift).mean() - mean, *bounds)


def _shared_opinions(data: Dataset, user: np.ndarray, is_in: np.ndarray, item: int) -> np.ndarray:
    """For each other item that most of a cohort rated, who of `user` rated it about as they did."""
    _, element = elements_of(data.by_user, user[is_in])
    others, count = np.unique(data.by_user.column[element], return_counts=True)
    others = others[(2 * count > is_in.sum()) & (others != item)]
    others = others[np.argsort(lengths(data.by_item, others), kind="stable")[:_MOST_SHARED_ITEMS]]
    row = find_entries(data.by_user, np.tile(user, len(others)), others.repeat(len(user)))
    rating = np.where(row >= 0, data.rating[row], np.nan).reshape(len(others), len(user))
    usual = np.nanmean(rating[:, is_in], axis=1, keepdims=True)
    return np.abs(rating - usual) <= (data.scale.high - data.scale.low) / 4
