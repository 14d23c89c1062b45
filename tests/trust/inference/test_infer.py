from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import bayestrust as bt
from tests.trust.inference.planted import SKEWED, judge, planted_pairs

DENSE = {"users": 400, "items": 400, "ratings": 70_000, "links": 350, "taste": 0}


@pytest.fixture(scope="module")
def community():
    return bt.datasets.simulate(users=120)


@pytest.fixture(scope="module")
def inferred(community):
    return bt.infer_trust(community)


def test_planted_links_are_classified_with_calibrated_probabilities_and_intervals():
    data, weight = planted_pairs(seed=1)
    score = judge(bt.infer_trust(data).links, weight)
    assert score["correct"] > 0.93 and score["calibration"] < 0.02 and score["coverage"] > 0.88


def test_probabilities_stay_calibrated_where_evidence_is_weak():
    data, weight = planted_pairs(2, links=2500, common=15, kinds=(0.1, 0.5, 0.4), strength=(2, 2))
    score = judge(bt.infer_trust(data).links, weight)
    assert score["correct"] < 0.8 and score["calibration"] < 0.04 and score["coverage"] > 0.88


@pytest.mark.parametrize("noise", [1, 0.5])
def test_independent_users_with_skewed_ratings_get_no_trust(noise):
    data, _ = planted_pairs(3, kinds=(0, 1, 0), levels=SKEWED, noise=noise)
    links = bt.infer_trust(data).links
    assert links["p_trust"].mean() < 0.05 and (links["p_trust"] > 0.5).mean() < 0.01


def test_a_link_without_evidence_stays_at_its_prior(inferred):
    silent = inferred.links.query("common == 0")
    columns = ["p_trust", "p_distrust", "mean"]
    assert len(silent) > 20 and (silent["support"] == 0).all()
    np.testing.assert_allclose(silent[columns], inferred.prior.loc[silent["declared"], columns])
    # What faint trust means is learned from few links, and may come out just below 0.
    firm = silent.query("declared >= 0.5 or declared < 0")
    assert len(firm) > 10 and (firm["mean"] * firm["declared"] > 0).all()


def test_order_in_time_is_used_only_where_it_matters():
    assert bt.infer_trust(bt.datasets.simulate(**DENSE)).posterior.prior.ordered
    data, weight = planted_pairs(links=200)
    times = np.random.default_rng(0).random(len(data))
    timed = bt.infer_trust(bt.Dataset(data.ratings.assign(time=times), data.trust))
    assert not timed.posterior.prior.ordered and judge(timed.links, weight)["correct"] > 0.9


def test_intervals_hold_where_several_links_pull_on_one_rating():
    data = bt.datasets.simulate(users=300, items=300, ratings=40_000, taste=0)
    score = judge(bt.infer_trust(data).links, data.truth.links["weight"])
    assert score["coverage"] > 0.87 and score["calibration"] < 0.03


def test_a_friend_in_common_is_explained_away_once_times_are_known():
    """Users 300 to 599 sway 0 to 299 and, before them, 600 to 899, whom 0 to 299 also link to."""
    rng, shape = np.random.default_rng(0), (300, 80)
    leader = rng.choice([-1, 1], shape)
    follower, bystander = np.where(rng.random((2, *shape)) < 0.78, leader, -leader)
    score = np.r_[follower, leader, bystander].ravel() * abs(rng.normal(size=3 * leader.size))
    user, item = np.divmod(np.arange(len(score)), 80)
    ratings = pd.DataFrame({"user": user, "item": item, "rating": (4 * score).round().clip(-8, 8)})
    trust = pd.DataFrame({"source": np.arange(600) % 300, "target": np.arange(300, 900)})
    timed = ratings.assign(time=np.array([3, 1, 2])[user // 300])
    alone, together = (
        bt.infer_trust(bt.Dataset(each, trust)).links["p_trust"] for each in (ratings, timed)
    )
    assert alone[300:].mean() > 0.9
    assert together[:300].mean() > 0.9 and together[300:].mean() < 0.4


def test_tastes_in_the_baseline_stop_shared_taste_from_counting():
    data = bt.datasets.simulate(**DENSE | {"taste": 1.5, "influence": 0})
    edges = [
        (bt.infer_trust(data, tastes=tastes).links["mean"].abs() > 0.25).mean() for tastes in (0, 6)
    ]
    # With tastes the share averages 0.02, and over 350 links its standard deviation is 0.01.
    assert edges[0] > 0.25 and edges[1] < 0.06


def test_a_half_life_recovers_links_that_turned():
    data = bt.datasets.simulate(**DENSE, turning=0.4)
    truth = data.truth.links.query("turned")
    plain, fading = (
        judge(bt.infer_trust(data, half_life=span).links.loc[truth.index], truth["weight"])
        for span in (None, "180D")
    )
    assert fading["correct"] > max(plain["correct"] + 0.1, 0.8)


def test_a_half_life_is_the_same_in_days_and_in_numbers(community):
    days = (community.time - community.time.min()) / np.timedelta64(1, "D")
    dated, counted = (
        bt.infer_trust(
            bt.Dataset(community.ratings.assign(time=time), community.trust), half_life=h
        )
        for time, h in [(community.time, pd.Timedelta(days=300)), (days, 300)]
    )
    pd.testing.assert_frame_equal(dated.links, counted.links, atol=1e-3)


def test_categories_beat_both_ignoring_them_and_splitting_by_them():
    data = bt.datasets.simulate(**DENSE, topical=0.6)
    truth, result = data.truth.links, bt.infer_trust(data, categories=data.categories)
    weight = np.where(truth["exception"] == "drama", -truth["weight"], truth["weight"])
    alone = data.select((data.categories == "drama").to_numpy()[data.item])
    pooled, ignored, split = (
        judge(each.links, weight)
        for each in (result.in_category("drama"), bt.infer_trust(data), bt.infer_trust(alone))
    )
    assert pooled["rmse"] < min(ignored["rmse"], split["rmse"]) and pooled["coverage"] > 0.85
    assert "in drama" in repr(result.in_category("drama"))


def test_categories_that_do_not_matter_change_little():
    data = bt.datasets.simulate(**DENSE)
    result = bt.infer_trust(data, categories=data.categories.to_dict())
    assert result.categories.exception_prob < 0.04
    difference = result.in_category("comedy").links["mean"] - bt.infer_trust(data).links["mean"]
    assert difference.abs().mean() < 0.02


@pytest.mark.parametrize("topical", [False, True])
def test_the_pymc_model_has_the_same_posterior(community, topical):
    one_genre = pd.Series("any", community.items.labels) if topical else None
    result = bt.infer_trust(community, half_life="900D", categories=one_genre)
    # Where the kind is all but certain, a wrong likelihood would give the same answer.
    row = result.links.query("0.2 < p_trust < 0.8")["common"].idxmax()
    model = result.to_pymc(*result.links.loc[row, ["source", "target"]])
    logp, start = model.compile_logp(jacobian=False, mode="FAST_COMPILE"), model.initial_point()
    position = (np.arange(40) + 0.5) / 40
    weight = np.outer([-1, 0, 1], 0.3 + 0.7 * position)

    def grid(prefix, **fixed):
        def at(kind, odds):
            values = {f"{prefix}kind": kind, f"{prefix}position_logodds__": odds, **fixed}
            return logp(start | {k: np.full_like(start[k], v) for k, v in values.items()})

        return np.array(
            [[at(kind, o) for o in np.log(position / (1 - position))] for kind in range(3)]
        )

    def chances(logs):
        return np.exp(logs - logsumexp(logs))

    if topical:
        # Each branch is integrated over its own weight; the other weight only has its prior.
        usual, own = grid("", exception=0), grid("own_", exception=1)
        unused = grid("own_", exception=0), grid("", exception=1)
        now = [logp(start | {"exception": np.array([value])}) for value in (0, 1)]
        branches = [
            logs + logsumexp(u) - n for logs, u, n in zip((usual, own), unused, now, strict=True)
        ]
        mass, link = (
            chances(np.array(branches)).sum(axis=0),
            result.in_category("any").links.loc[row],
        )
    else:
        mass, link = chances(grid("")), result.links.loc[row]
    distrust, _, trust = mass.sum(axis=1)
    expected = [distrust, trust, (mass * weight).sum()]
    assert link[["p_distrust", "p_trust", "mean"]].tolist() == pytest.approx(expected, abs=0.01)


def test_draws_go_to_arviz(inferred):
    links = inferred.links.iloc[[5, 2, 5]]
    weight = inferred.to_datatree(links, draws=8000).posterior["weight"]
    assert weight.sizes == {"chain": 4, "draw": 2000, "link": 3}
    assert weight["target"].values.tolist() == links["target"].tolist()
    np.testing.assert_allclose(weight.mean(["chain", "draw"]), links["mean"], atol=0.02)
    np.testing.assert_array_equal(weight[..., 0], weight[..., 2])


def test_the_result_is_a_trust_graph(community, inferred):
    for graph in (inferred, inferred.links, inferred.to_networkx()):
        links = community.with_trust(graph).trust.merge(inferred.links)
        assert len(links) == len(community.links)
        np.testing.assert_allclose(links["weight"], links["mean"])


def test_the_seed_fixes_the_result_and_saving_keeps_it(community, tmp_path):
    first, second = (
        bt.infer_trust(community, 4, categories=community.categories, n_jobs=jobs)
        for jobs in (1, 2)
    )
    second.save(tmp_path / "trust.nc")
    restored = bt.load(tmp_path / "trust.nc")
    for one, other in [
        (first, second),
        (first.in_category("drama"), restored.in_category("drama")),
    ]:
        pd.testing.assert_frame_equal(one.links, other.links, check_exact=True)
    assert not bt.infer_trust(community, 5, categories=community.categories).links.equals(
        first.links
    )


def test_a_saved_result_is_read_with_the_grid_that_it_holds(inferred, tmp_path):
    def with_grid(**changes):
        prior = inferred.posterior.prior
        prior = replace(prior, grid=replace(prior.grid, **changes))
        return replace(inferred, posterior=replace(inferred.posterior, prior=prior))

    with_grid(floor=0.65).save(tmp_path / "trust.nc")
    # From a floor of 0.3 to one of 0.65, a strength s becomes (1 + s) / 2.
    before, after = inferred.links, bt.load(tmp_path / "trust.nc").links
    sign = before["p_trust"] - before["p_distrust"]
    np.testing.assert_allclose(after["mean"], (sign + before["mean"]) / 2, atol=1e-9)
    np.testing.assert_allclose(
        after["upper"], (np.sign(before["upper"]) + before["upper"]) / 2, atol=1e-6
    )
    with pytest.raises(bt.InputError, match="8 cells of each sign"):
        with_grid(strengths=8).summary()


def test_three_ratings_and_one_link_of_distrust():
    ratings = pd.DataFrame({"user": ["a", "c", "c"], "item": ["x", "y", "z"], "rating": [1, 5, 4]})
    data = bt.Dataset(ratings, pd.DataFrame({"source": ["a"], "target": ["c"], "weight": [-1]}))
    result = bt.infer_trust(data, categories={"x": 1, "y": 1, "z": 2})
    assert result.links["p_distrust"][0] > 0.8 and result.in_category(2).links["mean"][0] < -0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"half_life": 180}, "a duration such as"),
        ({"half_life": "180"}, "a duration such as"),
        ({"half_life": "soon"}, "a duration such as"),
        ({"half_life": "-3D"}, "a duration such as"),
        ({"categories": {"The Last Letter": "drama"}}, "has no category"),
        ({"categories": ["drama"]}, "a dict, a Series"),
        ({"draws": 10**7}, "the limit is"),
        ({"prob": 90}, "prob must"),
        ({"seed": -1}, "seed must"),
        ({"n_jobs": 0}, "n_jobs must"),
    ],
)
def test_bad_options_are_refused(community, options, message):
    with pytest.raises(bt.InputError, match=message):
        bt.infer_trust(community, **options)


def test_missing_parts_are_named(community, inferred):
    twice = pd.concat([community.categories, community.categories[:1] + " too"])
    refused = {
        "has no links": lambda: bt.infer_trust(community.with_trust(None)),
        "must be a Dataset": lambda: bt.infer_trust(community.ratings),
        "needs a time column": lambda: bt.infer_trust(planted_pairs(links=5)[0], half_life=3),
        "several categories": lambda: bt.infer_trust(community, categories=twice),
        "no categories were given": lambda: inferred.in_category("drama"),
        "has no link from 'nobody'": lambda: inferred.to_pymc("nobody", "else"),
        "has no link from": lambda: inferred.to_pymc(inferred.links["source"][0], "nobody"),
    }
    for message, call in refused.items():
        with pytest.raises(bt.InputError, match=message):
            call()
