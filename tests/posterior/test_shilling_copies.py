"""Fakes that copy a real user's choice of items, and honest people who share a choice."""

import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.evaluate import inject
from bayestrust.posterior.shilling.copies import originals
from bayestrust.posterior.shilling.screening import Screening, suspect_table

BARE = bt.datasets.simulate(seed=3, users=400, items=1000, ratings=10000).replaced(time=None)
BARE = BARE.with_trust(None)
RECORD = BARE.ratings.groupby("item")["rating"].agg(["mean", "size"])
TARGET = RECORD.query("10 <= size <= 30")["mean"].idxmin()


def plain_originals(data, user):
    """The shortest of the accounts that match, if one to four do."""
    profiles = [set(data.item[data.user == each]) for each in range(len(data.users))]
    audience, own = np.bincount(data.item), profiles[user]
    rarest, matches = sorted(own, key=lambda item: (audience[item], item))[:12], []
    for other, theirs in enumerate(profiles):
        shared = [item for item in rarest if item in theirs]
        chance = np.minimum(audience[shared] * len(theirs) / len(data), 1).prod()
        if (
            other != user
            and len(own) > 3
            and len(own) - 1 <= len(theirs) <= 1.5 * len(own)
            and len(shared) >= len(rarest) - 1
            and chance < 1 / (100 * len(profiles))
        ):
            matches.append(other)
    shortest = min((len(profiles[other]) for other in matches), default=0)
    return [other for other in matches if len(profiles[other]) == shortest and len(matches) <= 4]


@pytest.mark.parametrize("seed", range(3))
def test_originals_agree_with_a_comparison_of_all_pairs(seed):
    small = bt.datasets.simulate(seed=seed, users=60, items=300, ratings=900)
    data = inject(small, "average", small.ratings["item"][0], profiles=50, mimic="copy", seed=seed)
    found = originals(data, np.arange(len(data.users)))
    assert (found >= 0).sum() > 30
    for user, original in enumerate(found):
        assert original in (plain_originals(data, user) or [-1])


@pytest.mark.parametrize("fakes", [12, 40])
def test_copies_are_set_aside_without_links_or_times_and_their_originals_are_not(fakes):
    attacked = inject(BARE, "average", TARGET, profiles=fakes, mimic="copy")
    screening = Screening.of(attacked)
    is_fake = screening.set_aside_users >= len(BARE.users)
    assert is_fake.sum() >= 0.75 * fakes and is_fake.all()
    assert suspect_table(screening, attacked)["sign"][0] == "copied profile"


def test_newcomers_who_fill_in_one_questionnaire_copy_nobody():
    rng, asked = np.random.default_rng(0), RECORD.query("size <= 5").index[:10]
    answers = pd.DataFrame({"user": range(60)}).merge(asked.to_frame(index=False), "cross")
    answers["rating"] = rng.integers(1, 6, len(answers))
    launch = pd.DataFrame({"user": range(30), "item": "Hit", "rating": 5})
    rows = pd.concat([answers, launch]).assign(user=lambda t: "new " + t["user"].astype(str))
    data = BARE.extend(rows)
    assert (originals(data, np.arange(len(BARE.users), len(data.users))) == -1).all()
    assert not len(Screening.of(data).set_aside_users)


@pytest.mark.filterwarnings("ignore::bayestrust.ConvergenceWarning")
def test_intervals_cover_the_truth_under_copies_without_a_graph():
    """Four items' coverage has an sd of 0.04."""
    real = bt.datasets.simulate(seed=3, users=400, items=1000, ratings=10000)
    targets, data = RECORD.query("10 <= size <= 30")["mean"].nsmallest(4).index, BARE
    pairs = pd.DataFrame({"user": real.users.labels}).merge(targets.to_frame(index=False), "cross")
    truth = real.truth.expected_rating(pairs)
    for seed, target in enumerate(targets):
        data = inject(data, "average", target, profiles=30, mimic="copy", seed=seed)

    def coverage(screen):
        found = bt.fit(data, thin=1, screen=screen).predict(pairs)
        return np.mean((found["lower"] <= truth) & (truth <= found["upper"]))

    assert coverage(screen=True) > 0.8 > coverage(screen=False)
