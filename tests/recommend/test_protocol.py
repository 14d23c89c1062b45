import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust import recommend as rec
from bayestrust.core.specs import spec_names


@pytest.fixture(scope="module")
def data():
    return bt.datasets.simulate(seed=0, users=120)


def answering(answer):
    class Mine(rec.Algorithm):
        def vote(self, inputs, user, item):
            return answer

    return Mine()


class Friends(rec.Algorithm):
    def vote(self, inputs, user, item):
        people, ratings = inputs.ratings_of(item)
        return people, inputs.trust(user, people).clip(0), ratings


def drawn(data, draws=4):
    weights = np.random.default_rng(0).random((len(data.links), draws))
    return rec.Inputs(data, weights, *(np.zeros((len(i), draws)) for i in (data.users, data.items)))


def test_a_users_own_votes_match_the_built_in_ones(data):
    inputs, pairs, built_in = (
        drawn(data),
        (data.user[-200:], data.item[-200:]),
        rec.TrustWeighted(1),
    )
    mine = Friends().estimate(inputs, *pairs)
    np.testing.assert_allclose(mine, built_in.estimate(inputs, *pairs), atol=1e-5)
    user, item = (codes[mine.raters[:, 0].argmax()] for codes in pairs)
    rows, expected = (a.contributions(inputs, user, item) for a in (Friends(), built_in))
    assert len(rows.person) > 1 and rows.rating.tolist() == expected.rating.tolist()
    np.testing.assert_allclose(rows.share, expected.share, atol=1e-6)


@pytest.mark.parametrize("answer", [3.5, None, math.nan, np.array([1, 2, math.nan, 4])])
def test_a_plain_value_is_one_vote(data, answer):
    expected = np.broadcast_to(np.array(answer, float), 4)
    estimate = answering(answer).estimate(drawn(data), [0], [0])
    np.testing.assert_array_equal(estimate.value[0], expected)
    np.testing.assert_array_equal(estimate.raters[0], np.isfinite(expected))
    rows = answering(answer).contributions(drawn(data), 0, 0)
    np.testing.assert_array_equal((rows.share * rows.value).sum(0), np.nan_to_num(expected))


@pytest.mark.parametrize(
    "answer", [([0], [-1], [3]), ([10**6], [1], [3]), ([0, 1], [1, 1, 1], 3), "high", math.inf]
)
def test_a_bad_vote_names_its_pair(data, answer):
    with pytest.raises(bt.InputError, match=r"Mine\.vote for user \w+"):
        answering(answer).predict(data, data.ratings[:1])


def test_predict_keeps_rows_and_marks_unknown_ids(data):
    known = data.ratings[["user", "item"]]
    pairs = pd.concat([known, known[:1].assign(user="?"), known[:1].assign(item="?"), known[::-1]])
    values = rec.Composite().predict(data, pairs, n_jobs=2)
    np.testing.assert_array_equal(values, values[::-1])
    np.testing.assert_array_equal(values, rec.Composite().predict(data, pairs, n_jobs=1))
    assert np.isnan(values[len(known) : len(known) + 2]).all() and np.isfinite(values).mean() > 0.9
    assert np.nanmin(values) >= 1 and np.nanmax(values) == 5
    assert rec.Composite().predict(data, pairs[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda d: rec.TrustWeighted(0), "depth"),
        (lambda d: rec.Composite(11), "limit is 10"),
        (lambda d: rec.Combinatorial(eta=2), "eta"),
        (lambda d: rec.UserCF(similarity="cosine"), "similarity"),
        (lambda d: rec.UserCF(neighbours=0.5), "neighbours"),
        (lambda d: rec.DistrustFiltered(weighted="no"), "weighted"),
        (lambda d: rec.RandomPropagation(gamma=math.nan), "gamma"),
        (lambda d: rec.UserCF().predict(d.ratings, d.ratings), "Dataset"),
        (lambda d: rec.UserCF().predict(d, d.trust), "column 'user'"),
        (lambda d: rec.UserCF().estimate(drawn(d), [-1], [0]), "codes from 0"),
        (lambda d: rec.Inputs(d, np.ones((3, 1)), [], []), "weights must be"),
    ],
)
def test_mistakes_are_named(data, mistake, message):
    with pytest.raises(bt.InputError, match=message):
        mistake(data)


@pytest.mark.parametrize("name", spec_names("recommenders"))
def test_each_ready_made_configuration_follows_the_ratings(data, name):
    held = np.arange(len(data)) % 5 == 0
    value = rec.from_spec(name).predict(data.select(~held), data.select(held).ratings)
    reached = np.isfinite(value)
    assert np.corrcoef(value[reached], data.rating[held][reached])[0, 1] > 0.2


def test_a_users_specification(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('algorithm = "Composite"\ndepth = 3\nneighbours = "all"')
    assert rec.from_spec(path) == rec.Composite(3, neighbours=None)
    for text, message in [("depth = 1", "algorithm"), ('algorithm = "UserCF"\ndepth = 1', "depth")]:
        path.write_text(text)
        with pytest.raises(bt.InputError, match=rf"mine\.toml.*{message}"):
            rec.from_spec(path)


def test_every_algorithm_runs_on_epinions(real_data):
    data = real_data("epinions")
    pairs = data.ratings.sample(200, random_state=0)
    for name in spec_names("recommenders"):
        assert np.isfinite(rec.from_spec(name).predict(data, pairs)).mean() > 0.15


@pytest.mark.parametrize("built_in", [rec.TrustWeighted, rec.RandomPropagation, rec.Composite])
def test_a_subclass_of_a_built_in_algorithm_may_change_its_votes(data, built_in):
    class Kinder(built_in):
        def vote(self, inputs, user, item):
            people, weights, values = super().vote(inputs, user, item)
            return people, weights, values + 1

    inputs, pairs = drawn(data), (data.user[-50:], data.item[-50:])
    plain = built_in().estimate(inputs, *pairs)
    np.testing.assert_allclose(Kinder().estimate(inputs, *pairs).value, plain.value + 1, atol=1e-5)
    best = plain.raters[:, 0].argmax()
    rows = Kinder().contributions(inputs, *(codes[best] for codes in pairs))
    assert (rows.share * rows.value).sum(0) == pytest.approx(plain.value[best] + 1, abs=1e-5)


def test_one_busy_user_does_not_cost_memory_for_each_pair_of_their_items():
    count = 12_000
    ratings = pd.DataFrame({"user": 0, "item": range(count), "rating": np.arange(count) % 5 + 1})
    data = bt.Dataset(ratings, pd.DataFrame({"source": [1], "target": [0]}))
    pairs = ratings[:2000].assign(user=1)
    rec.RandomPropagation().predict(data, pairs[:1])
    tracemalloc.start()
    predicted = rec.RandomPropagation().predict(data, pairs, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted.tolist() == pairs["rating"].tolist()
    assert peak < 8 * len(pairs) * count
