"""The algebra of opinions, against closed forms."""

import numpy as np
import pytest
from scipy import stats

import bayestrust as bt
from bayestrust.trust import Opinion


def parts(opinion):
    return np.array([opinion.belief, opinion.disbelief, opinion.uncertainty])


def fused(first, second):
    (b1, d1, u1), (b2, d2, u2) = first, second
    return np.array([b1 * u2 + b2 * u1, d1 * u2 + d2 * u1, u1 * u2]) / (u1 + u2 - u1 * u2)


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
    [
        ("linear", 0.5),
        ("sine", 0.5**0.5),
        ("arcsine", 1 / 3),
        ("root", 0.5 ** (1 / 3)),
        ("power", 0.125),
    ],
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
    (lambda: Opinion.from_similarity(0.5, 0.1, "power", 0.5), "k must be .* at least 1"),
    (lambda: Opinion(0, 0, [1, 1]).consensus(Opinion(0, 0, [1, 1, 1])), "matching shapes"),
])  # fmt: skip
def test_bad_opinions_are_refused(make, words):
    with pytest.raises(bt.InputError, match=words):
        make()
