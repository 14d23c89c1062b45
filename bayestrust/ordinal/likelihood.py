"""From latent scores to the levels of the scale, and back."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from bayestrust.core.compiled import fast_kernel, inline_kernel
from bayestrust.ordinal import fastmath

# No level is ever impossible: this is about where single precision stops resolving a probability.
_LEAST_PROBABILITY = f32(1e-7)


class Latent(NamedTuple):
    """Normal latent scores of some pairs, with one column per draw."""

    mean: np.ndarray  # (pairs, draws) float32
    inverse_sd: np.ndarray  # (pairs, draws) one over the noise's standard deviation
    cutpoints: np.ndarray  # (levels - 1, draws)

    def forecast(
        self, values: np.ndarray, level_weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each level's probability (pairs, levels), and the expected value (pairs, draws).

        `values` is what each level stands for. `habits` (pairs, levels) multiplies the odds.
        """
        level_weights = (
            np.ones((len(self.mean), len(values)), f32) if level_weights is None else level_weights
        )
        # Centred, a scale far from zero loses nothing to single precision.
        middle = float(values[0] + values[-1]) / 2
        probabilities, expected = _forecast(self, (values - middle).astype(f32), level_weights)
        return probabilities, expected.astype(float) + middle

    def given(self, level: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What each pair's level says in each draw: its liking, surprise and probability.

        Liking is 2 P(the score lay above its mean) - 1. Surprise is the score's expected distance
        above its mean, in noise deviations.
        """
        return _given_level(self, np.array(level, np.uint8))

    def liking(self, level: np.ndarray) -> np.ndarray:
        return self.given(level)[0]

    def log_likelihood(self, level: np.ndarray) -> np.ndarray:
        return np.log(self.given(level)[2])


@fast_kernel
def _forecast(
    latent: Latent, values: np.ndarray, level_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    pairs, draws = latent.mean.shape
    probabilities = np.empty((pairs, len(values)))
    expected = np.zeros((pairs, draws), f32)
    masses, total = np.ones((len(values), draws), f32), np.empty(draws, f32)
    below = np.empty(draws, f32)
    for n in range(pairs):
        mean, inverse_sd, expectation = latent.mean[n], latent.inverse_sd[n], expected[n]
        below[:], total[:] = 0, 0
        for k in range(len(values)):
            mass, level_weight = masses[k], level_weights[n, k]
            if k < len(latent.cutpoints):
                cutpoint = latent.cutpoints[k]
                for s in range(draws):
                    mass[s] = fastmath.cdf((cutpoint[s] - mean[s]) * inverse_sd[s])
            else:
                mass[:] = 1
            for s in range(draws):
                cumulative = mass[s]
                mass[s] = level_weight * max(cumulative - below[s], _LEAST_PROBABILITY)
                below[s] = cumulative
                total[s] += mass[s]
        for s in range(draws):
            total[s] = f32(1) / total[s]
        whole = 0.0
        for k in range(len(values)):
            mass, value, summed = masses[k], values[k], f32(0)
            for s in range(draws):
                summed += mass[s] * total[s]
                expectation[s] += mass[s] * total[s] * value
            probabilities[n, k] = summed
            whole += float(summed)
        for k in range(len(values)):
            probabilities[n, k] /= whole
    return probabilities, expected


@inline_kernel
def padded(cutpoints: np.ndarray) -> np.ndarray:
    """Level k of draw s spans edges[k, s] to edges[k + 1, s]."""
    edges = np.full((len(cutpoints) + 2, cutpoints.shape[1]), f32(1e9))
    for s in range(cutpoints.shape[1]):
        edges[0, s] = -1e9
        for k in range(len(cutpoints)):
            edges[k + 1, s] = cutpoints[k, s]
    return edges


@fast_kernel
def _given_level(latent: Latent, level: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    likings, residuals = np.empty_like(latent.mean), np.empty_like(latent.mean)
    masses, edges = np.empty_like(latent.mean), padded(latent.cutpoints)
    for n in range(len(level)):
        mean, inverse_sd = latent.mean[n], latent.inverse_sd[n]
        floor, ceiling = edges[level[n]], edges[level[n] + 1]
        liking, residual, mass = likings[n], residuals[n], masses[n]
        for s in range(len(mean)):
            a, b = (floor[s] - mean[s]) * inverse_sd[s], (ceiling[s] - mean[s]) * inverse_sd[s]
            side = f32(-1) if a + b > 0 else f32(1)
            low, high = min(side * a, side * b), max(side * a, side * b)
            upto = fastmath.cdf(high)
            inside = max(upto - fastmath.cdf(low), fastmath.TINY)
            liking[s] = side * (
                f32(2) * min(max(upto - f32(0.5), f32(0)) / inside, f32(1)) - f32(1)
            )
            residual[s] = side * min(
                max((fastmath.pdf(low) - fastmath.pdf(high)) / inside, low), high
            )
            mass[s] = inside
    return likings, residuals, masses
