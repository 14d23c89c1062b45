"""The simulator's rating model: ordered-probit matrix factorisation with social influence.

A rating's latent score is the user's bias + the item's bias + the product of their latent factors
+ noise. The noise has a half-normal size. Its sign depends on how linked users rated the item.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.data.links import Links
from bayestrust.data.sparse import Rows, group_rows


class EntityParameters(NamedTuple):
    """One row per user, or per item."""

    effect: np.ndarray  # the bias
    factors: np.ndarray
    noise_scale: np.ndarray  # a user's times an item's is the noise's standard deviation


class TrueLinks(NamedTuple):
    """One row per declared link. `turned` and `exception` each reverse the weight's sign."""

    weight: np.ndarray  # 0 where the link has no influence
    turned: np.ndarray  # reversed during the first half of the period
    exception: np.ndarray  # reversed in this category, or -1


class RatingHistory(NamedTuple):
    """Ratings, oldest first, with what is needed to replay the signs of their noise."""

    user: np.ndarray
    item: np.ndarray
    early: np.ndarray  # in the first half of the period
    # The noise is positive where this uniform draw lies below `p_positive_noise`.
    # NaN marks a query: a pair that was not rated, and so influences nobody.
    uniform: np.ndarray


def latent_moments(
    users: EntityParameters, items: EntityParameters, user: np.ndarray, item: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's latent score without its noise, and the standard deviation of that noise."""
    mean = users.effect[user] + items.effect[item]
    for of_user, of_item in zip(users.factors.T, items.factors.T, strict=True):
        mean += of_user[user] * of_item[item]
    return mean, users.noise_scale[user] * items.noise_scale[item]


def p_positive_noise(
    history: RatingHistory, declared: Links, true_links: TrueLinks, category: np.ndarray
) -> np.ndarray:
    """Each rating's probability of positive noise, given linked users' earlier ratings of the item.

    Every such link multiplies the odds by (1 + rho s) / (1 - rho s), where s is the sign of the
    linked user's noise and rho = w / (2 - |w|). With one link, that is the link model exactly.
    """
    n_ratings = len(history.item)
    # With positions as the columns, each item's ratings stay oldest first.
    by_item = group_rows(
        history.item, np.arange(n_ratings), history.uniform, (len(category), n_ratings)
    )
    real = np.flatnonzero(true_links.weight)
    outgoing = declared.select(real).outgoing
    links = TrueLinks(*(column[real[outgoing.entry]] for column in true_links))
    # log((1 + rho) / (1 - rho))
    log_odds_ratio = 2 * np.arctanh(links.weight / (2 - np.abs(links.weight)))
    probability = np.empty(n_ratings)
    probability[by_item.entry] = _replay(
        RatingHistory(*(column[by_item.entry] for column in history)),
        by_item.start,
        outgoing._replace(value=log_odds_ratio),
        links,
        category,
    )
    return probability


@kernel
def _replay(
    history: RatingHistory,
    item_start: np.ndarray,
    log_odds_ratios: Rows,
    links: TrueLinks,
    category: np.ndarray,
) -> np.ndarray:
    """logit P(noise > 0) = sum over links of s log((1 + rho) / (1 - rho)), rating by rating.

    `history` is sorted by item, and `links` is in the order of `log_odds_ratios`.
    """
    link_start, target = log_odds_ratios.start, log_odds_ratios.column
    probability = np.empty(len(history.user))
    noise_sign = np.zeros(len(link_start), np.int8)  # of each user on this item; 0 if not yet rated
    for item in range(len(category)):
        for row in range(item_start[item], item_start[item + 1]):
            user, log_odds = history.user[row], 0.0
            for link in range(link_start[user], link_start[user + 1]):
                if noise_sign[target[link]]:
                    turned = links.turned[link] and history.early[row]
                    direction = -1 if turned != (links.exception[link] == category[item]) else 1
                    log_odds += direction * noise_sign[target[link]] * log_odds_ratios.value[link]
            probability[row] = 1 / (1 + np.exp(-log_odds))
            if not np.isnan(history.uniform[row]):
                noise_sign[user] = 1 if history.uniform[row] < probability[row] else -1
        for row in range(item_start[item], item_start[item + 1]):
            noise_sign[history.user[row]] = 0
    return probability
