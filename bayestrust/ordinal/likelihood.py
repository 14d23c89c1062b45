"""The ordered-probit likelihood: from latent scores to the levels of the scale, and back."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from bayestrust.core.compiled import fast_kernel, inline_kernel
from bayestrust.ordinal import fastmath
from bayestrust.ordinal.truncated import in_lower_tail, moments_within

# No level is ever impossible: this is about where single precision stops resolving a probability.
_LEAST_PROBABILITY = f32(1e-7)
# About the Fisher information that a level has of its latent mean, if the score itself has 1.
LEVEL_INFORMATION = f32(0.75)


class GivenLevel(NamedTuple):
    """What an observed level says about a latent score. Each array is (pairs, draws)."""

    liking: np.ndarray  # 2 P(the score lay above its mean) - 1
    residual: np.ndarray  # generalised residual: the expected noise, in standard deviations
    probability: np.ndarray  # of the level


class Latent(NamedTuple):
    """Normal latent scores of some pairs, with one column per draw.

    Attributes
    ----------
    mean : ndarray of shape (pairs, draws)
        In single precision, as the others are.
    inverse_sd : ndarray of shape (pairs, draws)
        One over the standard deviation of the noise.
    cutpoints : ndarray of shape (levels - 1, draws)
        Where one level ends and the next begins.
    """

    mean: np.ndarray
    inverse_sd: np.ndarray
    cutpoints: np.ndarray

    def forecast(
        self, values: np.ndarray, level_weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The posterior predictive distribution of the levels.

        Parameters
        ----------
        values : ndarray of shape (levels,)
            What each level stands for.
        level_weights : ndarray of shape (pairs, levels), optional
            Multiplies each level's odds, as a user's response style does.

        Returns
        -------
        probabilities : ndarray of shape (pairs, levels)
            Averaged over the draws.
        expected : ndarray of shape (pairs, draws)
            The expected value in each draw.

        Examples
        --------
        >>> latent = Latent(*f32([[[0]], [[1]], [[0]]]))  # a standard normal, cut at 0
        >>> [part.round(3).tolist() for part in latent.forecast(np.array([1, 5]))]
        [[[0.5, 0.5]], [[3.0]]]
        """
        if level_weights is None:
            level_weights = np.ones((len(self.mean), len(values)), f32)
        # Centred, a scale far from zero loses nothing to single precision.
        middle = float(values[0] + values[-1]) / 2
        probabilities, expected = _forecast(self, (values - middle).astype(f32), level_weights)
        return probabilities, expected.astype(float) + middle

    def given(self, level: np.ndarray) -> GivenLevel:
        """What each pair's observed level says about its latent score.

        Parameters
        ----------
        level : ndarray of int
            The level of each pair, from 0.

        Returns
        -------
        GivenLevel
            The liking, the generalised residual and the probability, in each draw.

        Examples
        --------
        >>> latent = Latent(*f32([[[0]], [[1]], [[0]]]))  # a standard normal, cut at 0
        >>> round(latent.given(np.array([1])).residual.item(), 3)  # sqrt(2 / pi)
        0.798
        """
        return GivenLevel(*_given_level(self, np.array(level, np.uint8)))

    def liking(self, level: np.ndarray) -> np.ndarray:
        """2 P(the score lay above its mean) - 1, given the level.

        Parameters
        ----------
        level : ndarray of int
            The level of each pair, from 0.

        Returns
        -------
        ndarray of shape (pairs, draws)

        Examples
        --------
        >>> latent = Latent(*f32([[[0]], [[1]], [[0]]]))  # a standard normal, cut at 0
        >>> round(latent.liking(np.array([0])).item(), 3)
        -1.0
        """
        return self.given(level).liking

    def log_likelihood(self, level: np.ndarray) -> np.ndarray:
        """The log probability of the level.

        Parameters
        ----------
        level : ndarray of int
            The level of each pair, from 0.

        Returns
        -------
        ndarray of shape (pairs, draws)

        Examples
        --------
        >>> latent = Latent(*f32([[[0]], [[1]], [[0]]]))  # a standard normal, cut at 0
        >>> round(latent.log_likelihood(np.array([0])).item(), 3)
        -0.693
        """
        return np.log(self.given(level).probability)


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
def _level_edges(cutpoints: np.ndarray) -> np.ndarray:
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
    masses, edges = np.empty_like(latent.mean), _level_edges(latent.cutpoints)
    for n in range(len(level)):
        mean, inverse_sd = latent.mean[n], latent.inverse_sd[n]
        floor, ceiling = edges[level[n]], edges[level[n] + 1]
        liking, residual, mass = likings[n], residuals[n], masses[n]
        for s in range(len(mean)):
            sign, low, high = in_lower_tail(
                (floor[s] - mean[s]) * inverse_sd[s], (ceiling[s] - mean[s]) * inverse_sd[s]
            )
            within = moments_within(low, high, fastmath.cdf, fastmath.pdf, fastmath.TINY)
            above_mean = min(max(fastmath.cdf(high) - f32(0.5), f32(0)) / within.mass, f32(1))
            liking[s] = sign * (f32(2) * above_mean - f32(1))
            residual[s] = sign * min(max(within.mean, low), high)
            mass[s] = within.mass
    return likings, residuals, masses
