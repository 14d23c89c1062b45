import numpy as np
import pytest
from scipy import special, stats

from bayestrust.ordinal import Diagnostics, Latent, fastmath
from bayestrust.ordinal.gibbs.latent import draw_latent
from bayestrust.ordinal.gibbs.state import LatentScores
from bayestrust.ordinal.intervals import credible_interval, shortest_run
from bayestrust.ordinal.truncated import truncated_moments

f32 = np.float32


def test_the_polynomials_match_scipy():
    x = np.linspace(-12, 5, 400).astype(f32)
    exact = special.ndtr(x.astype(float))
    np.testing.assert_allclose([fastmath.cdf(v) for v in x], exact, rtol=3e-5)
    low = x < 2
    np.testing.assert_allclose([fastmath.quantile(f32(p)) for p in exact[low]], x[low], atol=5e-5)
    np.testing.assert_allclose([fastmath.exp(v) for v in 6 * x], np.exp(6.0 * x), rtol=2e-5)
    np.testing.assert_allclose([fastmath.log(v) for v in np.exp(x)], x, atol=3e-6)


@pytest.mark.parametrize(("level", "mean"), [(0, 0.0), (1, 0.3), (2, -4.0), (1, 5.0), (0, -3.0)])
def test_latent_scores_are_truncated_normal(level, mean):
    count, edges = 5000, np.array([-np.inf, -0.5, 1.0, np.inf])
    scores = LatentScores(
        np.full(count, level, np.uint8), *(np.full(count, value, f32) for value in (mean, 0, 4))
    )
    draw_latent(scores, edges[1:3].copy(), np.random.default_rng(0))
    exact = stats.truncnorm(*(edges[level : level + 2] - mean) * 2, loc=mean, scale=0.5)
    assert stats.kstest(scores.latent, exact.cdf).pvalue > 0.001
    np.testing.assert_allclose(scores.latent - scores.residual, mean, atol=1e-5)


def random_latent(rng):
    cutpoints = np.sort(rng.normal(0, 1.5, (4, 30)), axis=0)
    parts = rng.normal(0, 1, (20, 30)), rng.uniform(0.5, 1.5, (20, 30)), cutpoints
    latent = Latent(*(part.astype(f32) for part in parts))
    edges = np.vstack([np.full(30, -np.inf), latent.cutpoints, np.full(30, np.inf)])
    return latent, (edges[:, None] - latent.mean) * latent.inverse_sd


def test_forecast_matches_the_plain_formula():
    rng = np.random.default_rng(0)
    (latent, edges), values = random_latent(rng), np.array([1000, 1001, 1003, 1004, 1009.0])
    level_weights = rng.uniform(0.5, 2, (20, 5)).astype(f32)
    mass = np.diff(special.ndtr(edges), axis=0) * level_weights.T[:, :, None]
    mass /= mass.sum(axis=0)
    probabilities, expected = latent.forecast(values, level_weights)
    np.testing.assert_allclose(probabilities, mass.mean(axis=2).T, atol=1e-5)
    np.testing.assert_allclose(expected, np.tensordot(values, mass, 1), atol=1e-4)


def test_what_a_level_says_matches_the_truncated_normal():
    latent, edges = random_latent(np.random.default_rng(1))
    level = np.arange(20) % 5
    low, high = edges[level, np.arange(20)], edges[level + 1, np.arange(20)]
    liking, residual, mass = latent.given(level)
    np.testing.assert_allclose(mass, special.ndtr(high) - special.ndtr(low), atol=1e-5)
    np.testing.assert_allclose(residual, stats.truncnorm.mean(low, high), atol=5e-3)
    np.testing.assert_allclose(liking, 2 * stats.truncnorm.sf(0, low, high) - 1, atol=5e-3)


def test_truncated_moments_match_scipy_far_into_both_tails():
    low = np.linspace(-12, 11, 47)
    high = low + np.resize([0.01, 1, 30], 47)
    found = truncated_moments(low, high)
    mass = np.where(
        low > 0, special.ndtr(-low) - special.ndtr(-high), special.ndtr(high) - special.ndtr(low)
    )
    np.testing.assert_allclose(found.mass, mass, rtol=1e-9)
    np.testing.assert_allclose(found.mean, stats.truncnorm.mean(low, high), atol=1e-9)
    np.testing.assert_allclose(found.variance, stats.truncnorm.var(low, high), atol=1e-8)


def test_the_shortest_run_matches_a_search_of_all_runs():
    probabilities = np.random.default_rng(0).dirichlet(np.full(7, 0.6), 300)
    for prob in (0.3, 0.9):
        for row, *found in zip(probabilities, *shortest_run(probabilities, prob), strict=True):
            runs = [(a, b, row[a : b + 1].sum()) for a in range(7) for b in range(a, 7)]
            best = min((r for r in runs if r[2] >= prob), key=lambda r: (r[1] - r[0], -r[2]))
            assert found == pytest.approx(best)


@pytest.mark.parametrize(("shapes", "prob"), [((5, 5), 0.9), ((20, 1.5), 0.9), ((3, 8), 0.5)])
def test_an_interval_from_few_draws_covers_a_new_one(shapes, prob):
    draws = 1 + 4 * np.random.default_rng(0).beta(*shapes, (20_000, 41))
    lower, upper = credible_interval(draws[:, 1:], 1, 5, prob)
    assert np.mean((lower < draws[:, 0]) & (draws[:, 0] < upper)) == pytest.approx(prob, abs=0.012)


def test_diagnostics_match_arviz():
    from arviz_stats.base import array_stats
    from scipy.signal import lfilter

    rng = np.random.default_rng(0)
    chains = lfilter([1], [1, -0.5], rng.normal(size=(40, 2, 200)))
    chains[:10, 0] += 1
    chains[10:20, 0] *= 3
    found = Diagnostics.of(chains.reshape(40, -1), 2)
    np.testing.assert_allclose(found.rhat, array_stats.rhat(chains), atol=3e-3)  # ties differ
    np.testing.assert_allclose(found.ess, array_stats.ess(chains, method="bulk"), rtol=0.06)
    assert not found.converged
    assert Diagnostics.of(rng.normal(size=(300, 200)), 2).converged
