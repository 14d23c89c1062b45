"""The simulated community, against the model that it is said to follow."""

import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.data.simulation.model import p_positive_noise

simulate = bt.datasets.simulate


def noise_signs(data):
    truth = data.truth
    chance = p_positive_noise(truth.history, truth.declared, truth.true_links, truth.category)
    return data.ratings.assign(sign=np.where(truth.history.uniform < chance, 1, -1))


def test_a_community_is_a_valid_dataset_of_the_asked_size():
    data = simulate(3, users=1500, items=700, ratings=9000, links=4000, scale=(-2, 2))
    rebuilt = bt.Dataset(data.ratings, data.trust)
    assert (len(rebuilt), len(rebuilt.links)) == (9000, 4000)
    assert data.users.labels.is_unique and data.items.labels.is_unique
    assert rebuilt.scale.levels.tolist() == [-2, -1, 0, 1, 2]
    assert data.ratings["time"].is_monotonic_increasing
    assert set(data.trust["source"]) - set(data.ratings["user"])
    assert set(data.categories.index) >= set(data.ratings["item"])


def test_the_seed_fixes_the_community():
    pd.testing.assert_frame_equal(simulate(1).ratings, simulate(1).ratings)
    assert not simulate(1).ratings.equals(simulate(2).ratings)


@pytest.mark.parametrize("changes", [{}, {"drift": 0.6, "trends": 0.7, "newcomers": 0.5}])
def test_true_probabilities_are_calibrated_for_the_ratings_given(changes):
    data = simulate(users=1000, turning=0.3, topical=0.3, **changes)
    chance = data.truth.probabilities(data.ratings).ravel()
    happened = np.eye(5)[data.level].ravel()
    table = pd.DataFrame({"error": happened - chance, "variance": chance * (1 - chance)})
    bins = table.groupby((chance * 10).astype(int)).sum()
    assert (bins["error"].abs() < 4 * np.sqrt(bins["variance"])).all()


def test_one_earlier_rater_influences_by_the_link_model():
    data = simulate(users=600, items=400, ratings=100_000, links=300)
    rated, links = noise_signs(data), data.truth.links
    links = links[~links["source"].duplicated(keep=False)]
    both = links.merge(rated, left_on="source", right_on="user").merge(
        rated, left_on=["target", "item"], right_on=["user", "item"]
    )
    both = both[both["time_y"] < both["time_x"]]
    rho = both["weight"] / (2 - both["weight"].abs())
    line, covariance = np.polyfit(rho, both["sign_x"] * both["sign_y"], 1, cov=True)
    error = np.sqrt(np.diag(covariance))  # of the slope and the intercept
    assert (np.abs(line - [1, 0]) < 4 * error).all() and (error < 0.04).all()


def test_unrated_pairs_are_influenced_by_everyone_linked_who_rated():
    data = simulate()
    truth, rated = data.truth, noise_signs(data)
    linked = truth.links.merge(rated, left_on="target", right_on="user")
    rho = linked["weight"] / (2 - linked["weight"].abs()) * linked["sign"]
    odds = ((1 + rho) / (1 - rho)).groupby([linked["source"], linked["item"]]).prod()
    odds = odds.drop(pd.MultiIndex.from_frame(rated[["user", "item"]]), errors="ignore").iloc[::50]
    pairs = odds.index.to_frame(index=False, name=["user", "item"])
    user, item = data.encode(pairs)
    people, films = truth.user_traits, truth.item_traits
    mean = (
        people.effect[user]
        + films.effect[item]
        + (people.factors[user] * films.factors[item]).sum(1)
    )
    rng, shape = np.random.default_rng(0), (4000, len(pairs))
    sign = np.where(rng.random(shape) < (odds / (1 + odds)).to_numpy(), 1, -1)
    latent = mean + sign * np.abs(
        rng.normal(0, people.noise_scale[user] * films.noise_scale[item], shape)
    )
    sampled = truth.levels[np.searchsorted(truth.cutpoints, latent)]
    # The last term allows for pairs whose rarer levels are drawn once or never.
    bound = 5 * sampled.std(axis=0) / np.sqrt(len(sampled)) + 5 / len(sampled)
    assert (np.abs(truth.expected_rating(pairs) - sampled.mean(axis=0)) < bound).all()


def test_choices_follow_trusted_people_only_under_influence():
    def follows(data):
        seen = data.ratings.merge(data.trust.query("weight > 0"), left_on="user", right_on="source")
        both = seen.merge(data.ratings, left_on=["target", "item"], right_on=["user", "item"])
        return (both["time_y"] < both["time_x"]).mean()

    none = simulate(users=2000, influence=0)
    assert (none.truth.links["kind"] == "none").all()
    # Over seeds, the shares are 0.500 and 0.533, each with a standard deviation of 0.002.
    assert follows(none) == pytest.approx(0.5, abs=0.01)
    assert follows(simulate(users=2000)) > 0.52


def test_declared_weights_are_informative_but_imperfect():
    data = simulate()
    assert 0.4 < np.corrcoef(data.trust["weight"], data.truth.links["weight"])[0, 1] < 0.9


def test_skew_piles_ratings_at_the_top():
    top = [(simulate(skew=skew).rating == 5).mean() for skew in (0, 2)]
    assert top[0] < 0.2 and top[1] > 0.6


def test_drift_changes_the_ratings_alone_and_has_the_asked_size():
    still, moving = simulate(), simulate(drift=0.4)
    assert still.ratings.drop(columns="rating").equals(moving.ratings.drop(columns="rating"))
    assert 0.2 < (still.rating != moving.rating).mean() < 0.6
    paths = moving.truth.drift.users.at(np.arange(300)[:, None], np.linspace(0, 1, 200))
    assert np.sqrt(np.mean(paths**2)) == pytest.approx(0.4, rel=0.05)


def test_the_truth_follows_the_time_that_is_asked_about():
    data = simulate(drift=0.5)
    truth, rated, end = data.truth, data.ratings, pd.Timestamp("2024-12-31")
    pairs = rated[["user", "item"]]
    np.testing.assert_array_equal(truth.expected_rating(pairs), truth.expected_rating(rated))
    unrated = pairs.assign(item=pairs["item"].iloc[0])
    unrated = unrated[~unrated["user"].isin(pairs["user"][pairs["item"] == pairs["item"].iloc[0]])]
    now, later = (truth.expected_rating(unrated.assign(time=t)) for t in (end, "2026-01-01"))
    np.testing.assert_array_equal(truth.expected_rating(unrated), now)
    assert np.abs(later - now).mean() > 0.1
    errors = [data.rating - truth.expected_rating(p) for p in (rated, rated.assign(time=end))]
    assert errors[0].std() < 0.92 * errors[1].std()
    with pytest.raises(bt.InputError, match="must hold dates"):
        truth.expected_rating(rated.assign(time=3))


def test_a_linked_rater_counts_from_the_moment_of_the_rating():
    data = simulate(users=100, links=40)
    links = data.truth.links.query("kind != 'none'")
    seen = links.merge(noise_signs(data), left_on="target", right_on="user")
    pairs = seen.assign(user=seen["source"])
    second = pd.Timedelta(seconds=1)
    before, at, after = (
        data.truth.expected_rating(pairs.assign(time=pairs["time"] + step * second))
        for step in (-1, 0, 1)
    )
    np.testing.assert_array_equal(before, at)
    assert len(pairs) > 100
    np.testing.assert_array_equal(np.sign(after - at), np.sign(seen["weight"]) * seen["sign"])


@pytest.mark.parametrize("half_life", [20, 60])
def test_new_releases_fade_at_the_asked_rate(half_life):
    data = simulate(users=1000, trends=0.6, half_life=half_life, influence=0)
    release = data.ratings["item"].map(data.truth.releases)
    age = (data.ratings["time"] - release).dt.days
    assert (data.truth.releases > "2021-01-01").mean() == pytest.approx(0.6, abs=0.01)
    assert age.min() == 0
    lives = age[(release > "2021-01-01") & (release < "2024-01-01")] // half_life
    lasting = 0.05 * half_life / 1460
    ratio = (0.95 / 4 + lasting) / (0.95 / 2 + lasting)
    assert (lives == 1).sum() / (lives == 0).sum() == pytest.approx(ratio, abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_rated_before_its_user_and_item_are_there(seed):
    data = simulate(seed, users=10, items=10, ratings=70, trends=1, half_life=1, newcomers=0.8)
    rated, truth = data.ratings, data.truth
    assert len(bt.Dataset(rated)) == 70 and (truth.arrivals > "2021-01-01").sum() == 8
    assert (rated["time"] >= rated["user"].map(truth.arrivals)).all()
    assert (rated["time"] >= rated["item"].map(truth.releases)).all()
    assert rated["time"].max() <= pd.Timestamp("2024-12-31")


def test_a_changing_community_survives_saving(tmp_path):
    data = simulate(users=20, drift=0.5, trends=0.5, newcomers=0.5)
    data.save(tmp_path / "community.nc")
    truth, later = bt.load(tmp_path / "community.nc").truth, data.ratings.assign(time="2025-06-01")
    np.testing.assert_array_equal(truth.expected_rating(later), data.truth.expected_rating(later))
    pd.testing.assert_series_equal(truth.releases, data.truth.releases)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"users": 1}, "users must"),
        ({"users": 10, "links": 80}, "at most 45 links"),
        ({"users": 10, "items": 10, "ratings": 99}, "at most 70 ratings"),
        ({"influence": 2}, "influence must"),
        ({"drift": -1}, "drift must"),
        ({"trends": 1.5}, "trends must"),
        ({"newcomers": 30}, "newcomers must"),
        ({"half_life": 0}, "half_life must"),
        ({"scale": (0.5, 4)}, "give every level"),
        ({"users": 10**9}, "the limit is"),
    ],
)
def test_impossible_communities_are_refused(options, message):
    with pytest.raises(bt.InputError, match=message):
        simulate(**options)
