"""Opinions from ratings, against slow and obvious versions."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.trust import rating_opinions
from bayestrust.trust.opinions import from_ratings


def fused(first, second):
    (b1, d1, u1), (b2, d2, u2) = first, second
    return np.array([b1 * u2 + b2 * u1, d1 * u2 + d2 * u1, u1 * u2]) / (u1 + u2 - u1 * u2)


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(0)
    matrix = pd.DataFrame(rng.integers(1, 6, (9, 20))).mask(rng.random((9, 20)) < 0.4)
    table = matrix.rename_axis(index="user", columns="item").stack().dropna()
    return matrix, bt.Dataset(table.rename("rating").reset_index())


def test_direct_opinions_match_a_plain_computation(ratings):
    matrix, data = ratings
    found = {
        name: rating_opinions(data, min_common=7, uncertainty=name).links
        for name in ("count", "error", "beta")
    }
    shared = matrix.notna().astype(int) @ matrix.notna().T
    assert len(found["count"]) == (shared.to_numpy()[~np.eye(9, dtype=bool)] >= 7).sum() > 20
    for row, (source, target) in enumerate(found["count"][["source", "target"]].to_numpy()):
        x, y = matrix.loc[[source, target]].dropna(axis=1).to_numpy()
        n, errors = len(x), []
        for item in range(n):
            mine, theirs = np.delete(x, item), np.delete(y, item)
            sign = np.sign(np.cov(mine, theirs)[0, 1].round(9))
            errors.append(np.clip(mine.mean() + sign * (y[item] - theirs.mean()), 1, 5) - x[item])
        sides = np.sign((x - x.mean()) * (y - y.mean()))
        assert found["count"].weight[row] == pytest.approx(
            np.corrcoef(x, y)[0, 1] * n / (n + 1), abs=1e-8
        )
        assert found["error"].uncertainty[row] == pytest.approx(np.abs(errors).mean() / 5)
        assert found["beta"].weight[row] == pytest.approx(sides.sum() / (n + 2))


def test_indirect_trust_composes_every_two_hop_path_and_not_the_direct_one(ratings):
    network = rating_opinions(ratings[1], min_common=7, shape="sine")
    columns = ["belief", "disbelief", "uncertainty"]
    direct = network.links.set_index(["source", "target"])[columns].T.to_dict("list")
    pairs = pd.DataFrame(list(np.ndindex(10, 10)), columns=["source", "target"])
    pairs = pairs.sample(frac=1, random_state=0)
    found = network.indirect(pairs)
    assert found[["source", "target"]].equals(pairs)
    for row in found.itertuples():
        paths = [
            direct[row.source, j][0] * np.array(direct[j, row.target][:2])
            for j in range(9)
            if (row.source, j) in direct and (j, row.target) in direct and row.source != row.target
        ]
        b, d, u = reduce(fused, [(b, d, 1 - b - d) for b, d in paths], (0, 0, 1))
        assert (row.paths, row.belief, row.uncertainty) == pytest.approx((len(paths), b, u))
        recovered = 2 / np.pi * np.arcsin((b - d) / (b + d)) if paths else np.nan
        assert row.similarity == pytest.approx(recovered, nan_ok=True)


def test_opinions_serve_as_a_graph_and_survive_saving(ratings, tmp_path):
    network = rating_opinions(ratings[1], min_common=7)
    assert ratings[1].with_trust(network).trust.weight.equals(network.links.weight)
    network.save(tmp_path / "opinions.nc")
    assert (
        bt.load(tmp_path / "opinions.nc")
        .indirect(network.links)
        .equals(network.indirect(network.links))
    )
    nobody = rating_opinions(ratings[1], min_common=99)
    assert nobody.links.empty
    assert (nobody.indirect(network.links).uncertainty == 1).all()


def test_too_many_opinions_are_refused(ratings, monkeypatch):
    pairs = len(rating_opinions(ratings[1], min_common=2).links)
    monkeypatch.setattr(from_ratings, "MAX_DIRECT_OPINIONS", 10)
    with pytest.raises(bt.LimitError, match=rf"about {pairs} pairs.*min_common"):
        rating_opinions(ratings[1], min_common=2)


def test_no_pairs_give_an_empty_table(ratings):
    network = rating_opinions(ratings[1], min_common=7)
    found = network.indirect(network.links[:0])
    assert found.empty and found.dtypes.equals(network.indirect(network.links).dtypes)
