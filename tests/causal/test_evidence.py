"""Evidence against independent integrals, and whether the stated errors are true."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from bayestrust.causal import Beta
from tests.causal.worlds import (
    correlated_causes,
    draw_from,
    effect_evidence,
    full_grid_evidence,
    star,
)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_quadrature_is_within_its_error_of_the_exact_rule(size):
    rng = np.random.default_rng(size)
    for shapes in [(1, 1), (0.3, 0.5), (4.5, 1), (1, 7.2)] * 2:
        rows = 50 if size == 3 else 200
        truth, signs = rng.choice([1, -1], (2, size)).tolist()
        trials = draw_from(star(truth), rows, rng, **correlated_causes(size, rows, rng))
        found = effect_evidence(trials, signs, prior=Beta(*shapes, shapes[::-1]))
        exact = full_grid_evidence(trials, signs, shapes, shapes[::-1])
        assert abs(found["log_evidence"] - exact) <= found["error"] < 1e-6


def test_three_causes_and_a_million_trials():
    # With one cause at a time, the strengths integrate out one by one given the background.
    n, hits = 250_000, [50_000, 50_100, 150_000, 250_000]
    cells = [
        (*(np.arange(1, 4) == k), e, h if e else n - h) for k, h in enumerate(hits) for e in (0, 1)
    ]
    trials = pd.DataFrame(cells, columns=["c0", "c1", "c2", "e", "n"])

    def density(w0):
        tails = [stats.beta.sf(w0, h + 1, n - h + 1) / (1 - w0) for h in hits[1:]]
        return stats.beta.pdf(w0, hits[0] + 1, n - hits[0] + 1) * np.prod(tails)

    exact = np.log(integrate.quad(density, 0.19, 0.21, epsabs=0, epsrel=1e-10)[0])
    exact += sum(special.betaln(h + 1, n - h + 1) for h in hits)
    found = effect_evidence(trials, [1, 1, 1], count="n")
    assert abs(found["log_evidence"] - exact) <= found["error"] < 1e-6


@pytest.mark.parametrize(("size", "n"), [(2, 2000), (3, 200), (3, 100_000), (6, 2000)])
def test_identical_causes_leave_only_a_ridge(size, n):
    cells = [(1, 1, 0.7 * n), (1, 0, 0.3 * n), (0, 1, 0.2 * n), (0, 0, 0.8 * n)]
    trials = pd.DataFrame(cells, columns=["c", "e", "n"]).round()
    trials = trials.assign(**{f"c{k}": trials["c"] for k in range(size)})
    # Their hazards add up to one Gamma variable.
    nodes, mass = special.roots_legendre(120)
    reach = min(4 / np.sqrt(n), 0.2)
    w0, p = np.ix_(0.2 + reach * nodes, 0.7 + reach * 1.4 * nodes)
    prior = stats.gamma.logpdf(np.log((1 - w0) / (1 - p)), size) - np.log(1 - p)
    fit = n * (0.7 * np.log(p) + 0.3 * np.log(1 - p) + 0.2 * np.log(w0) + 0.8 * np.log(1 - w0))
    exact = special.logsumexp(fit + prior, b=np.outer(mass, mass) * 1.4 * reach**2)
    found = effect_evidence(trials, [1] * size, count="n")
    allowed = 3 if found["method"] == "sampling" else 1
    assert abs(found["log_evidence"] - exact) <= allowed * found["error"] < 0.15


def test_sampling_errors_are_neither_too_small_nor_padded():
    rng, scores = np.random.default_rng(0), []
    for shapes in [(1, 1), (1, 1), (0.5, 0.5), (3, 1)] * 3:
        signs = rng.choice([1, 1, -1], 4).tolist()
        trials = draw_from(star(signs), 24, rng, **correlated_causes(4, 24, rng))
        trials.loc[1, ["c0", "c1", "c2", "c3"]] = True
        exact = full_grid_evidence(trials, signs, shapes)
        for seed in range(8):
            found = effect_evidence(trials, signs, prior=Beta(*shapes), draws=4000, seed=seed)
            assert found["method"] == "sampling"
            scores.append((found["log_evidence"] - exact) / found["error"])
    assert np.mean(np.abs(scores) < 2) >= 0.92
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.15


def test_a_cause_that_never_occurs_changes_nothing():
    trials = draw_from(star([1]), 40, np.random.default_rng(0)).assign(c1=0)
    numbers = ["log_evidence", "error", "method"]
    assert effect_evidence(trials, [1, -1])[numbers].equals(effect_evidence(trials, [1])[numbers])
