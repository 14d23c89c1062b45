import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.trust.inference import discover, pair_search
from tests.trust.inference.planted import planted_pairs, shuffled

METHODS = ["support", "opinions"]


@pytest.fixture(autouse=True)
def few_decoys(monkeypatch):
    monkeypatch.setattr(discover, "_DECOY_STEPS", 10_000_000)


def test_q_values_by_hand():
    # Thresholds 9, 5 and 1 keep 2, 3 and 4 scores, against 0, 1 and 5 of four decoys' scores.
    found = discover.q_values(np.array([5.0, 9, 1, 9]), np.array([6.0, 1, 2, 3, 4]), decoys=4)
    assert found.tolist() == pytest.approx([3 / 12, 2 / 8, 7 / 16, 2 / 8])


@pytest.mark.parametrize("method", METHODS)
def test_planted_links_are_found_with_few_false_ones(method):
    false_share, coverage = [], []
    for seed in range(4):
        data, weight = planted_pairs(seed, links=200, common=100)
        result = bt.trust.discover_trust(data, seed, method=method, fdr=0.1)
        links = data.with_trust(result).trust
        paired = abs(links["source"] - links["target"]) == 200
        true = np.where(paired, weight[links["source"] % 200], 0)
        assert (true != 0).sum() > np.count_nonzero(weight)  # over half, in both directions
        assert (true * links["weight"] >= 0).all()
        assert result.links["q_value"].max() <= 0.1 + 1e-9
        false_share.append(np.mean(true == 0))
        coverage.append(np.mean((result.links["lower"] <= true) & (true <= result.links["upper"])))
    # One run's standard deviations are 0.033 and 0.045, so each bound is 3 standard errors away.
    assert np.mean(false_share) < 0.15 and np.mean(coverage) > 0.8


@pytest.mark.parametrize("method", METHODS)
def test_shuffled_ratings_seldom_give_any_link(method):
    data = bt.datasets.simulate(skew=1.5, taste=2.5)
    counts = [
        len(bt.trust.discover_trust(shuffled(data, within, seed), seed, method=method).links)
        for seed, within in enumerate([None, "user", "item"] * 3)
    ]
    # Each run may find something with probability 0.05, so three of nine is under 1 in 100.
    assert np.count_nonzero(counts) < 3 and max(counts) < 20
    assert len(bt.trust.discover_trust(data, method=method).links) >= 40


def test_each_user_keeps_only_the_best_neighbours(tmp_path):
    data = bt.datasets.simulate(taste=2)
    many, few = (bt.trust.discover_trust(data, neighbours=n, method="opinions") for n in (40, 2))
    assert many.links["source"].value_counts().max() > 2 == few.links["source"].value_counts().max()
    links = few.links
    np.testing.assert_allclose(links["uncertainty"], 1 / (links["common"] + 1))
    np.testing.assert_allclose(links["weight"], links["similarity"] * (1 - links["uncertainty"]))
    # A score is the correlation's z, so each user's best two are also the best of the forty.
    every = many.links.assign(z=many.links["similarity"].abs() * np.sqrt(many.links["common"] - 1))
    every["rank"] = every.groupby("source")["z"].rank(ascending=False)
    assert links.merge(every, on=["source", "target"])["rank"].max() == 2
    few.save(tmp_path / "found.nc")
    pd.testing.assert_frame_equal(bt.load(tmp_path / "found.nc").links, few.links)


def test_blocks_and_workers_do_not_change_the_links(monkeypatch):
    data = bt.datasets.simulate(users=100, taste=2)
    whole = bt.trust.discover_trust(data, n_jobs=1).links
    monkeypatch.setattr(pair_search, "_BLOCK_STEPS", 50_000)
    pd.testing.assert_frame_equal(bt.trust.discover_trust(data, n_jobs=2).links, whole)
    assert len(whole) > 10


def test_users_with_two_ratings_each_are_never_compared():
    user = np.arange(20_000).repeat(2)
    ratings = pd.DataFrame({"user": user, "item": np.arange(len(user)) % 2, "rating": user % 5})
    result = bt.trust.discover_trust(bt.Dataset(ratings))
    assert result.links.empty and "among 0 pairs" in repr(result)
    assert result.propagate(0).table.empty


def test_too_much_work_is_refused(monkeypatch):
    monkeypatch.setattr(pair_search, "MAX_STEPS", 1000)
    with pytest.raises(bt.LimitError, match="raise min_common"):
        bt.trust.discover_trust(bt.datasets.simulate())
