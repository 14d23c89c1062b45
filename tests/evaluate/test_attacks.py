import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.evaluate import inject, simulate_attacks

DATA = bt.datasets.simulate(seed=4, users=100)
RATINGS = DATA.ratings
TARGET = RATINGS["item"].value_counts().index[40]


def added(attack, **options):
    attacked = inject(DATA, attack, TARGET, profiles=200, filler=20, **options)
    assert attacked.ratings[: len(DATA)].equals(RATINGS)
    fake = attacked.ratings[len(DATA) :]
    assert not fake["user"].isin(DATA.users.labels).any()
    return fake[fake["item"] == TARGET]["rating"], fake[fake["item"] != TARGET]


@pytest.mark.parametrize(("attack", "informed"), [("random", False), ("average", True)])
def test_only_average_profiles_know_the_item_means(attack, informed):
    target, filler = added(attack)
    assert target.tolist() == [5] * 200
    assert len(filler) == 200 * 20
    means = [table.groupby("item")["rating"].mean() for table in (filler, RATINGS)]
    assert means[0].mean() == pytest.approx(RATINGS["rating"].mean(), abs=0.2)
    assert means[0].corr(means[1]) == pytest.approx(float(informed), abs=0.25)


def test_bandwagon_segment_and_love_hate_profiles():
    praised = added("bandwagon")[1].groupby("item").filter(lambda rows: len(rows) == 200)
    assert set(praised["rating"]) == {5}
    assert RATINGS["item"].value_counts()[praised["item"].unique()].sum() == (
        RATINGS["item"].value_counts()[:5].sum()
    )
    rated = pd.crosstab(RATINGS["user"], RATINGS["item"])
    overlap = (rated[TARGET] @ rated / rated.sum() ** 0.5).drop(TARGET)
    rest = added("segment")[1]
    selected = rest["item"][rest["rating"] == 5].unique()
    # Items may tie for fifth place, so their overlaps are compared and not their ids.
    assert sorted(overlap[selected]) == pytest.approx(sorted(overlap.nlargest(5)))
    assert (rest["rating"] == np.where(rest["item"].isin(selected), 5, 1)).all()
    target, rest = added("love-hate")
    assert (set(target), set(rest["rating"])) == ({1}, {5})


@pytest.mark.parametrize("ids", [[7, 8, 9], ["fake 1", "b", "c"]])
def test_fakes_get_ids_and_links_of_their_own(ids):
    data = bt.Dataset(pd.DataFrame({"user": ids, "item": list("xyz"), "rating": [1, 2, 3]}))
    attacked = inject(data, "random", "x", profiles=4, links=2, ring=3)
    links = attacked.trust
    assert len(attacked.users) == 7
    assert (links["source"].isin(ids).sum(), len(links)) == (2, 2 + 12)
    assert not links["target"].isin(ids).any()


def test_mimicking_fakes_copy_the_picks_and_times_of_real_users():
    data = bt.datasets.simulate(seed=4, users=30, drift=0.3)
    target, real = data.ratings["item"][0], data.ratings

    def profiles(ratings):
        filler = ratings[ratings["item"] != target].groupby("user")
        return {frozenset(zip(own["item"], own["time"], strict=True)) for _, own in filler}

    fake = inject(data, "random", target, profiles=12, mimic="copy").ratings[len(data) :]
    assert len(profiles(fake)) > 5 and profiles(fake) <= profiles(real)
    aimed = fake[fake["item"] == target]
    assert aimed["rating"].tolist() == [5] * 12 and aimed["time"].nunique() > 5


def test_blending_fakes_pick_as_real_users_do_but_resemble_none():
    data = bt.datasets.simulate(seed=4)
    target = data.ratings["item"][0]
    copied, blended = (
        inject(data, "random", target, profiles=60, mimic=mimic).ratings[len(data) :]
        for mimic in ("copy", "blend")
    )
    assert set(blended["item"]) == set(copied["item"])
    real = {frozenset(own) | {target} for _, own in data.ratings.groupby("user")["item"]}
    assert not real & {frozenset(own) for _, own in blended.groupby("user")["item"]}


def test_the_shift_of_an_item_mean_by_hand():
    def item_mean(train):
        return lambda pairs: pairs["item"].map(train.ratings.groupby("item")["rating"].mean())

    report = simulate_attacks(
        DATA, item_mean, attacks="segment", links=0, targets=TARGET, profiles=500
    )
    own = RATINGS["rating"][RATINGS["item"] == TARGET]
    (row,) = report.table.itertuples()
    assert row.shift == pytest.approx((own.sum() + 2500) / (len(own) + 500) - own.mean())
    assert row.hit_after == 1 > row.hit_before


def test_trust_shields_everyone_but_the_fooled(tmp_path):
    report = simulate_attacks(DATA, ["user-cf", "friends-only"], attacks="average", profiles=20)
    shift = report.table.set_index(["model", "links", "users"])["shift"]
    assert shift["friends-only", 0, "others"] == shift["friends-only", 10, "others"] == 0
    assert min(shift["friends-only", 10, "fooled"], shift["user-cf", 0, "others"]) > 0.3
    report.save(tmp_path / "attacks.nc")
    assert repr(bt.load(tmp_path / "attacks.nc")) == repr(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attacks": "sybil"}, "attack must be"),
        ({"targets": ["no such film"]}, "unknown item"),
        ({"targets": []}, "empty"),
        ({"links": 1000}, "users rate"),
        ({"profiles": 3, "ring": 3}, "only 2 others"),
        ({"mimic": "copy", "filler": 5}, "leave filler out"),
        ({"mimic": True}, "mimic must be"),
        ({"profiles": 10**9}, "limit"),
    ],
)
def test_bad_attacks_are_refused(options, message):
    with pytest.raises(bt.InputError, match=message):
        simulate_attacks(DATA, "user-cf", **options)
