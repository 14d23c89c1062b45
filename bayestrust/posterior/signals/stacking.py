"""How an adviser's output moves the baseline: as a noisy observation of the latent preference."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from scipy.special import ndtri

from bayestrust.ordinal.likelihood import Latent

_PATTERNS = 4093


class Signal(NamedTuple):
    """One adviser's view of some pairs. Each array has a column per draw, or just one."""

    offset: np.ndarray  # its output less the baseline, on the latent scale
    raters: np.ndarray  # how much evidence lies behind it; 0 where it has no output
    spread: np.ndarray  # how much that evidence disagrees
    doubt: np.ndarray  # the part of the offset's variance that its columns do not show


class Response(NamedTuple):
    """How far one kind of signal is to be believed."""

    gain: float  # the share of the offset that a fully reliable signal adds
    half: float  # the number of agreeing raters that makes it half reliable
    discord: float  # how fast disagreement raises that number
    calming: float  # the fall in the log of the noise when it is fully reliable

    def reliability(self, signal: Signal) -> np.ndarray:
        return signal.raters / (signal.raters + self.half * (1 + self.discord * signal.spread))


@dataclass(frozen=True, eq=False)
class Calibration:
    """What was learned from held-out ratings: see `bayestrust.posterior.signals.cross_fitting`."""

    responses: tuple[Response, ...]
    gains: np.ndarray  # (signals, draws) draws of each gain
    revealable: np.ndarray  # (signals,) the variance that unlimited evidence would explain
    unmodelled: float  # the share of the baseline's noise that is really personal taste
    log_noise: float
    habit_strength: float
    seed: int

    def weights(self, signals: list[Signal]) -> list[np.ndarray]:
        """What each signal's offset is multiplied by, as (pairs, draws)."""
        parts = zip(self.responses, self.gains, signals, strict=True)
        return [gain * response.reliability(signal) for response, gain, signal in parts]

    def apply(
        self, latent: Latent, signals: list[Signal], user: np.ndarray, item: np.ndarray
    ) -> Latent:
        """The baseline's latent scores, moved by the signals."""
        mean, inverse_sd = latent.mean, latent.inverse_sd * f32(np.exp(-self.log_noise))
        if not (self.unmodelled or self.revealable.any() or any(s.raters.any() for s in signals)):
            return Latent(mean, inverse_sd, latent.cutpoints)
        # The variance of the expected rating that the draws do not show: what is open before the
        # signals speak, less what they reveal, plus their own doubt.
        unsure = np.maximum(f32(self.unmodelled) / inverse_sd**2, self.revealable.sum())
        for signal, response, weight, revealable in zip(
            signals, self.responses, self.weights(signals), self.revealable, strict=True
        ):
            mean = mean + weight * signal.offset
            reliability = response.reliability(signal).mean(axis=1, keepdims=True)
            inverse_sd *= np.exp(response.calming * reliability)
            unsure += (response.gain * reliability) ** 2 * signal.doubt - revealable * reliability
        # It moves out of the noise, so the probabilities of the levels stay as calibrated.
        share = (unsure * inverse_sd**2).clip(0, f32(0.9))
        pattern = (user.astype(np.int64) * 389 + item) % _PATTERNS
        unknown = np.sqrt(share) / inverse_sd * self._normals[pattern]
        mean += unknown - unknown.mean(axis=1, keepdims=True)
        return Latent(mean, inverse_sd / np.sqrt(1 - share), latent.cutpoints)

    @cached_property
    def _normals(self) -> np.ndarray:
        """Shuffles of evenly spaced normal quantiles. A pair always gets the same one."""
        return shuffled_normals(_PATTERNS, self.gains.shape[1], np.random.default_rng(self.seed))


def shuffled_normals(rows: int, draws: int, rng: np.random.Generator) -> np.ndarray:
    quantiles = ndtri((np.arange(draws) + 0.5) / draws)
    return rng.permuted(np.tile(quantiles / quantiles.std(), (rows, 1)), axis=1).astype(f32)
