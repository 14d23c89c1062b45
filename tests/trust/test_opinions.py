from functools import reduce

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayestrust as bt
from bayestrust.trust import Opinion, rating_opinions
from bayestrust.trust.opinions import from_ratings
from bayestrust.trust.opinions.opinion import SHAPES


def parts(opinion):
    return np.array([opinion.belief, opinion.disbelief, opinion.uncertainty])


def fused(first, second):
    (b1, d1, u1), (b2, d2, u2) = first, second
    return np.array([b1 * u2 + b2 * u1, d1 * u2 + d2 * u1, u1 * u2]) / (u1 + u2 - u1 * u2)


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(0)
    matrix = pd.DataFrame(rng.integers(1, 6, (9, 20))).mask(rng.random((9, 20)) < 0.4)
    table = matrix.rename_axis(index="user", columns="item").stack().dropna()
    return matrix, bt.Dataset(table.rename("rating").reset_index())


def test_reference_values():
    three = Opinion(0.1, 0.3, 0.6).consensus(Opinion(0.4, 0.2, 0.4), Opinion(0.7, 0.1, 0.2))
    assert parts(three) == pytest.approx([0.651, 0.209, 0.140], abs=5e-4)
    serial = Opinion(0.2, 0.4, 0.4).discount(Opinion(0.45, 0.35, 0.2))
    assert parts(serial) == pytest.approx([0.09, 0.07, 0.84])
    assert parts(Opinion.from_evidence(2, 1)) == pytest.approx([0.4, 0.2, 0.4])


def test_consensus_follows_the_formula_and_its_limits():
    first, second = np.random.default_rng(0).dirichlet([1, 1, 1], (2, 50)).transpose(0, 2, 1)
    assert parts(Opinion(*first).consensus(Opinion(*second))) == pytest.approx(fused(first, second))
    assert parts(Opinion(*first).consensus(Opinion(0, 0, 1))) == pytest.approx(first)
    certain = Opinion(1, 0, 0).consensus(Opinion(0.5, 0.5, 0), Opinion(0, 0.9, 0.1))
    assert parts(certain).tolist() == [pytest.approx(0.75), pytest.approx(0.25), 0]
    assert Opinion(0, 0, 1, 0.2).consensus(Opinion(0, 0, 1, 0.6)).base_rate == pytest.approx(0.4)


def test_an_opinion_is_a_beta_distribution():
    r, s = np.array([0, 2, 30.5]), np.array([0, 1, 7])
    opinion, beta = Opinion.from_evidence(r, s, 0.3), stats.beta(r + 0.6, s + 1.4)
    assert np.array(opinion.to_beta()) == pytest.approx(np.array(beta.args))
    assert opinion.expectation == pytest.approx(beta.mean())
    assert np.array(opinion.interval(0.8)) == pytest.approx(np.array(beta.interval(0.8)))
    assert parts(Opinion.from_beta(*beta.args, 0.3)[1:]) == pytest.approx(parts(opinion)[:, 1:])
    assert Opinion(0.7, 0.3, 0).interval() == (0.7, 0.7)


@pytest.mark.parametrize(
    ("shape", "value"),
    list(zip(SHAPES, [0.5, 0.5**0.5, 1 / 3, 0.5 ** (1 / 3), 0.125], strict=True)),
)
def test_shapes_and_their_inverses(shape, value):
    assert Opinion.from_similarity(-0.5, 0.2, shape).belief == pytest.approx(0.8 * (1 - value) / 2)
    similarity = np.linspace(-1, 1, 21)
    back = Opinion.from_similarity(similarity, 0.3, shape).to_similarity(shape)
    assert back == pytest.approx(similarity, abs=1e-5)
    assert np.isnan(Opinion(0, 0, 1).to_similarity(shape))


@pytest.mark.parametrize(("make", "words"), [
    (lambda: Opinion(0.5, 0.5, 0.5), "must be 1; got 1.5"),
    (lambda: Opinion([0.5, -0.1], 0.5, 0), r"belief .* -0.1 at position \[1\]"),
    (lambda: Opinion([1, 1], [0, 0, 0], 0), "matching shapes"),
    (lambda: Opinion.from_evidence(np.nan, 1), "agreements"),
    (lambda: Opinion.from_beta(0.5, 2), "alpha"),
    (lambda: Opinion.from_similarity(0.5, 0.1, "cubic"), "'linear'"),
])  # fmt: skip
def test_bad_opinions_are_refused(make, words):
    with pytest.raises(bt.InputError, match=words):
        make()


def test_direct_opinions_match_a_plain_computation(ratings):
    matrix, data = ratings
    found = {
        name: rating_opinions(data, min_common=7, uncertainty=name).links
        for name in from_ratings.UNCERTAINTIES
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
    monkeypatch.setattr(from_ratings, "MAX_DIRECT_OPINIONS", 10)
    with pytest.raises(bt.LimitError, match=r"about 72 pairs.*min_common"):
        rating_opinions(ratings[1], min_common=2)
