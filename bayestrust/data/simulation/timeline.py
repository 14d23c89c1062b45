"""What changes with time in a simulated community: biases drift, users arrive and items fade.

Time runs from 0 at the start of the simulated period to 1 at its end.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel

_LAST_ARRIVAL = 0.99
_LASTING_SHARE = 0.05  # of a new release's attention, which does not fade


class Paths(NamedTuple):
    """How biases drift, one row each: a steady trend, plus one sudden step, plus a wave.

    None of the three is a random walk, so a model that assumes one is tested outside its form.
    """

    slope: np.ndarray
    step: np.ndarray
    step_time: np.ndarray
    amplitude: np.ndarray
    cycles: np.ndarray  # of the wave, within the period
    phase: np.ndarray

    def at(self, row: np.ndarray | int, time: np.ndarray) -> np.ndarray:
        """The drift of these rows at these times."""
        wave = np.sin(2 * np.pi * (self.cycles[row] * time + self.phase[row]))
        return (
            self.slope[row] * (time - 0.5)
            + self.step[row] * np.where(time < self.step_time[row], -0.5, 0.5)
            + self.amplitude[row] * wave
        )


class Drift(NamedTuple):
    """The paths of the overall level, which has one row, and of the users' and items' biases."""

    overall: Paths
    users: Paths
    items: Paths


class Lifetimes(NamedTuple):
    """When each user and item is there. Those that always were have the time 0."""

    arrival: np.ndarray  # per user
    release: np.ndarray  # per item
    decay: float  # the rate at which the attention to a new release fades


def draw_drift(users: int, items: int, size: float, rng: np.random.Generator) -> Drift:
    """Paths whose root mean square over the period is about `size`."""
    return Drift(*(_draw_paths(count, size, rng) for count in (1, users, items)))


def _draw_paths(count: int, size: float, rng: np.random.Generator) -> Paths:
    shares = rng.standard_normal((3, count))
    slope, step, amplitude = size * shares / np.linalg.norm(shares, axis=0)
    # The factors give each of the three shapes a mean square of 1.
    return Paths(
        slope=np.sqrt(12) * slope,
        step=2 * step,
        step_time=rng.random(count),
        amplitude=np.sqrt(2) * amplitude,
        cycles=rng.uniform(1, 3, count),
        phase=rng.random(count),
    )


def drift_at(
    drift: Drift | None, period: np.ndarray, user: np.ndarray, item: np.ndarray, date: np.ndarray
) -> np.ndarray | float:
    """What drift adds to the latent score of each pair. `period` holds the first and last date."""
    if drift is None:
        return 0.0
    time = (date - period[0]) / (period[1] - period[0])
    return drift.overall.at(0, time) + drift.users.at(user, time) + drift.items.at(item, time)


def draw_starts(count: int, late_share: float, rng: np.random.Generator) -> np.ndarray:
    """Times of arrival or release: spread evenly for a share of the rows, and 0 for the rest."""
    is_late = rng.permutation(count) < round(late_share * count)
    return np.where(is_late, _LAST_ARRIVAL * (1 - rng.random(count)), 0.0)


@inline_kernel
def attention(lifetimes: Lifetimes, item: int, since: float) -> tuple[float, float]:
    """The fading and the lasting attention that an item gets from `since` to the end.

    An item that was always there gets it at the rate 1. A new release gets none before its
    release, and then 0.05 + 0.95 d exp(-d age), where d is the decay.
    """
    release = lifetimes.release[item]
    if release == 0:
        return 0.0, 1 - since
    since, decay = max(since, release), lifetimes.decay
    fading = np.exp(-decay * (since - release)) - np.exp(-decay * (1 - release))
    return (1 - _LASTING_SHARE) * fading, _LASTING_SHARE * (1 - since)


@inline_kernel
def pick_time(lifetimes: Lifetimes, item: int, since: float, uniform: float) -> float:
    """Turn a uniform draw into a time after `since`, with a density that follows `attention`."""
    fading, lasting = attention(lifetimes, item, since)
    since = max(since, lifetimes.release[item])
    if fading == 0:
        return since + uniform * (1 - since)
    place = uniform * (fading + lasting)
    if place >= fading:
        return since + (place - fading) / lasting * (1 - since)
    # The inverse CDF of an exponential distribution that is cut off at the end of the period.
    decay = lifetimes.decay
    return since - np.log1p(place / fading * np.expm1(-decay * (1 - since))) / decay
