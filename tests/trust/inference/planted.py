"""Pairs of people with a planted link, made without the package's own simulator."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

import bayestrust as bt

EVEN = (0.2, 0.2, 0.2, 0.2, 0.2)
SKEWED = (0.03, 0.04, 0.08, 0.2, 0.65)


def planted_pairs(
    seed=0,
    *,
    links=600,
    common=60,
    kinds=(1 / 3, 1 / 3, 1 / 3),
    strength=(6, 2),
    levels=EVEN,
    noise=1,
    hops=1,
):
    """A data set in which every link is declared as trust, and the true weights.

    `kinds` are the true shares of distrust, nothing and trust; `strength` is a Beta over [0.3, 1].
    User k links to user k + `links`, and so on for `hops` steps; such a chain rates `common` of
    twice as many items. A source's liking is a noisy-OR of the target's liking (or, under
    distrust, disliking) and a background.
    """
    rng = np.random.default_rng(seed)
    sign = rng.choice([-1, 0, 1], (hops, links, 1), p=kinds)
    power = abs(sign) * (0.3 + 0.7 * rng.beta(*strength, sign.shape))
    likes = rng.random((hops + 1, links, common)) < 0.5
    for hop in reversed(range(hops)):
        caused = (likes[hop + 1] == (sign[hop] > 0)) & (rng.random((links, common)) < power[hop])
        likes[hop] = caused | (rng.random((links, common)) < (1 - power[hop]) / (2 - power[hop]))

    users = (hops + 1) * links
    items = rng.permuted(np.tile(np.arange(2 * common), (links, 1)), axis=1)[:, :common]
    item, user = np.tile(items.ravel(), hops + 1), np.arange(users).repeat(common)
    noise_term = np.where(likes.ravel(), 1, -1) * abs(rng.normal(0, noise, len(user)))
    score = rng.normal(0, 0.5, users)[user] + rng.normal(0, 0.6, 2 * common)[item] + noise_term
    rating = 1 + np.searchsorted(score.std() * ndtri(np.cumsum(levels)[:-1]), score)
    trust = pd.DataFrame({"source": np.arange(users - links), "target": np.arange(links, users)})
    ratings = pd.DataFrame({"user": user, "item": item, "rating": rating})
    return bt.Dataset(ratings, trust), (sign * power).ravel()


def judge(links, weight):
    """How well a table of link posteriors describes the true weights."""
    chance = np.c_[
        links["p_distrust"], 1 - links["p_distrust"] - links["p_trust"], links["p_trust"]
    ]
    truth = np.eye(3)[np.sign(weight).astype(int) + 1]
    gap = np.bincount((chance.ravel() * 5).astype(int), (truth - chance).ravel())
    return {
        "correct": truth[np.arange(len(truth)), chance.argmax(axis=1)].mean(),
        "calibration": abs(gap).sum() / chance.size,
        "coverage": ((links["lower"] <= weight) & (weight <= links["upper"])).mean(),
        "rmse": np.sqrt(np.mean((links["mean"] - weight) ** 2)),
    }


def shuffled(data, within, seed):
    """The same ratings, dealt out anew within each "user" or "item", or (None) among all."""
    group = np.zeros(len(data)) if within is None else getattr(data, within)
    order, rating = np.random.default_rng(seed).random(len(data)), np.empty(len(data))
    rating[np.argsort(group, kind="stable")] = data.rating[np.lexsort((order, group))]
    return bt.Dataset(data.ratings.assign(rating=rating))
