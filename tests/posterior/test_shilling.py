"""Fake profiles are doubted, and honest ratings are not thrown away."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.cli import main
from bayestrust.evaluate import inject
from bayestrust.posterior.shilling.doubt import with_doubt

pytestmark = pytest.mark.filterwarnings("ignore::bayestrust.ConvergenceWarning")

DATED = bt.datasets.simulate(seed=0, users=150, ratings=3000, links=900, drift=0.3)
DATA = DATED.replaced(time=None)
USERS = DATA.users.labels[:40]
RECORD = DATA.ratings.groupby("item")["rating"].agg(["mean", "size"])
TARGET = RECORD.query("12 <= size <= 40")["mean"].idxmin()
ATTACKED = inject(DATA, "average", TARGET, profiles=40, ring=3, links=5)
FAKES = ATTACKED.users.labels[len(DATA.users) :]
ONE_RATING = pd.DataFrame({"user": ["passer-by"], "item": "unrelated", "rating": 3})


def quick_fit(data, algorithm=None, **options):
    priors = None if algorithm else bt.Priors(2, 4)
    return bt.fit(data, algorithm, priors=priors, chains=1, draws=60, thin=1, **options)


def answer(fit, item=TARGET, users=USERS):
    found = fit.predict(pd.DataFrame({"user": users, "item": item}))
    return found.assign(width=found["upper"] - found["lower"]).mean(numeric_only=True)


def newcomers(item, values):
    users = [f"new {k}" for k in range(len(values))]
    return pd.DataFrame({"user": users, "item": item, "rating": values})


@pytest.fixture(scope="module")
def clean():
    return quick_fit(DATA)


@pytest.fixture(scope="module")
def screened():
    return quick_fit(ATTACKED)


@pytest.fixture(scope="module")
def exposed():
    return quick_fit(ATTACKED, screen=False)


def test_a_ring_with_fooled_links_barely_moves_its_target(clean, screened, exposed):
    before, after, unguarded = (answer(fit)["mean"] for fit in (clean, screened, exposed))
    assert unguarded - before > 0.5 and abs(after - before) < 0.2 * (unguarded - before)
    assert set(screened.set_aside["user"]) == set(FAKES)
    likely = screened.suspects.query("probability > 0.9")
    assert set(likely["user"]) == set(FAKES)
    assert likely[["item", "aim"]].drop_duplicates().to_numpy().tolist() == [[TARGET, "push"]]
    assert "were not used for anyone else" in repr(screened)


def test_without_an_attack_or_without_screening_nobody_is_suspected(clean, screened, exposed):
    for fit in (clean, exposed):
        assert fit.set_aside.empty and fit.suspects.empty
        assert list(fit.suspects.columns) == list(screened.suspects.columns)
    assert answer(clean).equals(answer(quick_fit(DATA, screen=False)))


def test_the_command_lists_the_suspects(screened, tmp_path):
    screened.save(tmp_path / "fit.nc")
    assert main(["suspects", str(tmp_path / "fit.nc"), "-o", str(tmp_path / "out.csv")]) == 0
    listed = pd.read_csv(tmp_path / "out.csv")
    assert listed["user"].tolist() == screened.suspects["user"].tolist()


def test_the_target_does_not_climb_the_lists(clean, screened, exposed):
    def chance(fit):
        return fit.recommend(["stranger", *USERS], candidates=[TARGET])["score"].mean()

    assert chance(exposed) > 2 * chance(clean)
    assert chance(screened) < 1.3 * chance(clean)


def test_an_algorithms_posterior_is_protected_too():
    algorithm = bt.recommend.UserCF()
    fits = quick_fit(DATA, algorithm), quick_fit(ATTACKED, algorithm)
    before, after = (answer(fit) for fit in fits)
    unguarded = answer(quick_fit(ATTACKED, algorithm, screen=False))
    assert abs(after["mean"] - before["mean"]) < 0.2 * (unguarded["mean"] - before["mean"])
    assert after["point"] == pytest.approx(before["point"])
    # The algorithm needs a user's own ratings to find any neighbours.
    own = pd.DataFrame({"user": [FAKES[0], USERS[0]], "item": RECORD["size"].idxmax()})
    found = fits[1].predict(own)
    assert found["basis"].tolist() == ["algorithm"] * 2
    assert found["point"][0] == pytest.approx(algorithm.predict(ATTACKED, own)[0])
    assert found["mean"][0] == pytest.approx(
        fits[1].explain(*own.iloc[0]).parts["contribution"].sum()
    )


@pytest.mark.parametrize("by_update", [False, True])
def test_a_users_own_ratings_count_for_that_user(by_update, screened):
    others = RECORD.index.drop(TARGET)
    own = pd.concat(
        pd.DataFrame({"user": user, "item": others[:40], "rating": rating})
        for user, rating in ((FAKES[0], 1), (FAKES[1], 5))
    )
    was = answer(screened, others[50], FAKES[:1])
    fit = screened.update(own) if by_update else quick_fit(ATTACKED.extend(own))
    assert set(FAKES[:2]) <= set(fit.set_aside["user"])
    harsh, kind = (answer(fit, others[50], [user])["mean"] for user in FAKES[:2])
    assert kind - harsh > 1
    assert fit.predict(own[:1])["basis"].tolist() == ["ratings"]
    assert not fit.recommend(FAKES[0], n=500)["item"].isin([*others[:40], TARGET]).any()
    assert answer(screened, others[50], FAKES[:1]).equals(was)


@pytest.mark.parametrize(("data", "values"), [(DATA, [4, 5] * 100), (DATED, [5] * 200)])
def test_an_honest_launch_counts_and_its_interval_allows_for_doubt(data, values):
    launched = data.extend(newcomers("Hit", values))
    fit, credulous = quick_fit(launched), answer(quick_fit(launched, screen=False), "Hit")
    assert fit.set_aside.empty and fit.suspects["probability"].between(0.05, 0.4).sum() == 200
    assert "possible attack on 1 item" in repr(fit)
    for later in (fit, fit.update(ONE_RATING).update(ONE_RATING.assign(item="Hit", rating=5))):
        doubting = answer(later, "Hit")
        assert doubting["mean"] > max(4, credulous["mean"] - 0.5)
        assert doubting["width"] > 1.1 * credulous["width"]


def test_trusted_raters_settle_the_doubt_either_way(clean):
    launched = clean.update(newcomers("Hit", [5] * 200))
    trusted = bt.trust.global_trust(DATA.trust)["user"][:25]
    verdict = pd.DataFrame({"user": trusted, "item": "Hit"})
    agreed, disagreed = (launched.update(verdict.assign(rating=rating)) for rating in (5, 2))
    assert agreed.set_aside.empty and len(disagreed.set_aside) == 200
    assert answer(agreed, "Hit")["width"] < answer(launched, "Hit")["width"] / 2
    assert answer(disagreed, "Hit")["mean"] < 2.5 < 4.5 < answer(agreed, "Hit")["mean"]


@pytest.mark.parametrize("step", [40, 8])
def test_an_attack_that_arrives_by_updates_is_caught(step, clean, exposed):
    fit = clean
    for first in range(0, 40, step):
        fit = fit.update(ATTACKED.ratings[ATTACKED.ratings["user"].isin(FAKES[first:][:step])])
    fit = fit.update(trust=ATTACKED.trust[len(DATA.links) :])
    before = answer(clean)["mean"]
    assert set(fit.set_aside["user"]) == set(FAKES)
    assert abs(answer(fit)["mean"] - before) < 0.25 * (answer(exposed)["mean"] - before)


def test_verdicts_outlast_a_learned_graph_saving_and_updates(tmp_path):
    attacked = DATA.extend(newcomers(TARGET, [5] * 40))
    quick_fit(attacked, learn_trust=lambda data: data.trust[:50]).save(tmp_path / "fit.nc")
    fit = bt.load(tmp_path / "fit.nc")
    later = fit.update(ONE_RATING).update(ONE_RATING.assign(item=TARGET))
    assert len(fit.set_aside) == 40 and later.set_aside.equals(fit.set_aside)
    assert answer(later)["mean"] == pytest.approx(answer(fit)["mean"], abs=0.15)
    assert np.allclose(later.suspects["probability"], 1, atol=0.05)


def test_intervals_of_attacked_items_cover_the_truth():
    """Four items' coverage has an sd of 0.04. The benchmarks also try attacks too small to tell."""
    data = bt.datasets.simulate(seed=1, users=150, ratings=3000, links=900)
    record = data.ratings.groupby("item")["rating"].agg(["mean", "size"])
    targets = record.query("8 <= size <= 40")["mean"].nsmallest(4).index
    pairs = pd.DataFrame({"user": data.users.labels}).merge(targets.to_frame(index=False), "cross")
    truth = data.truth.expected_rating(pairs)
    for seed, (target, size) in enumerate(zip(targets, (20, 20, 30, 40), strict=True)):
        data = inject(data, "average", target, profiles=size, mimic="blend", seed=seed)

    def coverage(screen):
        found = bt.fit(data.replaced(time=None), thin=1, screen=screen).predict(pairs)
        return np.mean((found["lower"] <= truth) & (truth <= found["upper"]))

    assert coverage(screen=True) > 0.8 > coverage(screen=False)


def test_doubt_about_an_attack_is_not_doubt_about_who_took_part(screened, clean, exposed):
    """Each suspect is fake with probability 0.6: all of them together, or each on its own."""

    def given(membership):
        suspects = screened.screening.suspects
        sure = suspects.select(suspects.probability > 0.9)
        ones = np.ones(len(sure.user))
        sure = sure._replace(probability=0.6 * ones, membership=membership * ones)
        screening = replace(screened.screening, suspects=sure)
        model = with_doubt(deepcopy(screened.model), ATTACKED, screening)
        return answer(replace(screened, model=model))

    together, apart = given(1.0), given(0.6)
    for found in (together, apart):
        assert answer(clean)["mean"] + 0.2 < found["mean"] < answer(exposed)["mean"] - 0.2
    assert together["width"] > apart["width"] + 0.2


@pytest.mark.parametrize("habit", [2, 4.6])
def test_a_group_that_is_harsh_or_generous_with_everything_is_honest(habit):
    rng = np.random.default_rng(0)
    pairs = [(u, i) for u in range(40) for i in rng.choice(40, 30, replace=False)]
    pairs += [(u, 40 + i) for u in range(40, 160) for i in rng.choice(40, 10, replace=False)]
    pairs += [(u, 80 + i) for u in range(160) for i in range(5)]
    table = pd.DataFrame(pairs, columns=["user", "item"])
    mean = np.where(table["user"] < 40, habit, 6 - habit)
    data = bt.Dataset(table.assign(rating=np.rint(rng.normal(mean, 0.6)).clip(1, 5)))
    assert quick_fit(data).set_aside.empty
