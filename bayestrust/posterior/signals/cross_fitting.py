"""Calibration out of sample: fit briefly without some ratings, and see what predicts them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayestrust.data.dataset import Dataset
from bayestrust.data.links import Links
from bayestrust.ordinal import Latent, Priors, RatingModel, Sampling
from bayestrust.posterior.response_style import UserHabits, best_median
from bayestrust.posterior.signals.stacking import Calibration, Response, Signal, shuffled_normals
from bayestrust.posterior.stages import Stages
from bayestrust.recommend.base import Algorithm

_FOLDS = 5
_ENOUGH_ROWS = 10_000
_BRIEF = Sampling(chains=1, draws=16, thin=1, warmup=30)
# Normal priors on the logs of each response's fields, and on the log of the noise.
_RESPONSE_CENTRE, _RESPONSE_WIDTH = np.log([0.5, 1.0, 0.3, 0.05]), np.array([1.0, 0.7, 0.7, 1.0])
_NOISE_WIDTH = 0.05
_STEP = 0.02

type Learner = Callable[[Dataset], Any]


class HeldOut(NamedTuple):
    """What a fit that had not seen some ratings said about them."""

    level: np.ndarray
    latent: Latent
    probabilities: np.ndarray
    habits: UserHabits
    signals: list[Signal]
    unmodelled: float  # the share of an algorithm's baseline's noise that is really taste


def held_out_rows(count: int, algorithm: Algorithm | None, seed: int) -> list[np.ndarray]:
    """Two folds of five, and more on small data. An algorithm is slower, so it gets fewer rows."""
    folds = int(np.clip(_ENOUGH_ROWS * _FOLDS // count, 2, _FOLDS))
    most = 6 * _ENOUGH_ROWS if algorithm is None else _ENOUGH_ROWS
    parts = np.array_split(np.random.default_rng(seed).permutation(count), _FOLDS)
    return [np.sort(part[:most]) for part in parts[:folds] if 0 < len(part) < count]


def with_learned_trust(data: Dataset, learn_trust: Learner) -> Dataset:
    """Finding no link at all is a fair result here."""
    links = Links.of(learn_trust(data), data.users)
    return data.with_trust(links if len(links) else None)


def rehearse(
    rows: np.ndarray,
    data: Dataset,
    algorithm: Algorithm | None,
    priors: Priors,
    seed: int,
    learn_trust: Learner | None = None,
) -> HeldOut:
    rest = data.without(rows)
    if learn_trust is not None:
        rest = with_learned_trust(rest, learn_trust)
    seed += int(rows[0]) + 1
    ratings = RatingModel.of(rest, priors, seed=seed).sample(_BRIEF, seed=seed)
    stages = Stages.on(ratings, rest, algorithm, seed)
    user, item = data.user[rows], data.item[rows]
    latent = ratings.latent(user, item)
    time = None if data.time is None else data.time[rows]
    signals = [_averaged(signal) for signal in stages.adviser.signals(user, item, latent, time)]
    unmodelled = 0.0
    if algorithm is not None and not priors.rank:
        richer = RatingModel.of(
            rest, replace(priors, rank=Priors.rank, features=Priors.features), seed=seed
        )
        with_tastes = richer.sample(replace(_BRIEF, warmup=60), seed=seed).latent(user, item)
        unmodelled = max(1 - _noise_share(with_tastes) / _noise_share(latent), 0.0)
    probabilities = latent.forecast(data.scale.levels)[0]
    habits = stages.habits.of_users(user)
    return HeldOut(data.level[rows], latent, probabilities, habits, signals, unmodelled)


def _noise_share(latent: Latent) -> float:
    """The share of the latent scores' variance that is noise. Medians tame its heavy tail."""
    noise = float(np.median(latent.inverse_sd)) ** -2
    return noise / (noise + float(latent.mean.var(axis=0).mean()))


def _averaged(signal: Signal) -> Signal:
    """One value per pair. Draws without an output count as no evidence, not as an offset of 0."""
    reached = np.maximum((signal.raters > 0).sum(axis=1), 1)
    offset, spread = signal.offset.sum(axis=1) / reached, signal.spread.sum(axis=1) / reached
    return Signal(offset, signal.raters.mean(axis=1), spread, signal.doubt[:, 0])


def calibrate(folds: list[HeldOut], heuristic: bool, draws: int, seed: int) -> Calibration:
    """The responses that best predict the held-out levels, with draws of their gains."""
    count = len(folds[0].signals)
    centre = np.r_[np.tile(_RESPONSE_CENTRE, count), 0]
    width = np.r_[np.tile(_RESPONSE_WIDTH, count), _NOISE_WIDTH]

    best, precision = _maximise(folds, centre, width)
    # A brief run misjudges the noise a little, so only what the signals change about it is kept.
    silent = _maximise([fold._replace(signals=[]) for fold in folds], centre[-1:], width[-1:])[0]
    responses = _responses(best)
    # Given the other fields: a gain and its `half` trade off, so its own margin is too wide.
    widths = np.diag(precision)[:-1:4, None] ** -0.5
    gains = np.exp(widths * shuffled_normals(count, draws, np.random.default_rng(seed)))
    gains *= np.exp(best[:-1:4, None]) / gains.mean(axis=1, keepdims=True)
    signals = [
        Signal(*map(np.concatenate, zip(*parts, strict=True)))
        for parts in zip(*(fold.signals for fold in folds), strict=True)
    ]
    revealable = [
        heuristic * response.gain**2 * _signal_variance(response, signal)
        for response, signal in zip(responses, signals, strict=True)
    ]
    return Calibration(
        responses,
        gains.astype(np.float32),
        np.array(revealable, np.float32),
        float(np.mean([fold.unmodelled for fold in folds])),
        float(best[-1] - silent[0]),
        best_median([(fold.habits, fold.probabilities, fold.level) for fold in folds]),
        seed,
    )


def _responses(logs: np.ndarray) -> tuple[Response, ...]:
    return tuple(Response(*row) for row in np.exp(logs[:-1]).reshape(-1, 4).tolist())


def _signal_variance(response: Response, signal: Signal) -> float:
    """The variance of the offset that unlimited evidence would give."""
    reached = max(int((signal.raters > 0).sum()), 1)
    return float((response.reliability(signal) * signal.offset**2).sum() / reached)


def _log_scores(held: HeldOut, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each held-out level's log probability, and its gradient as (parameters, rows)."""
    shift, log_noise = np.zeros(len(held.level)), np.full(len(held.level), logs[-1])
    by_shift, by_noise = np.zeros((2, len(logs), len(shift)))
    by_noise[-1] = 1
    for k, (response, signal) in enumerate(zip(_responses(logs), held.signals, strict=True)):
        reliability = response.reliability(signal)
        shift += (move := response.gain * reliability * signal.offset)
        log_noise -= (calm := response.calming * reliability)
        discord = response.discord * signal.spread
        falls = (reliability - 1) * np.array([np.ones(len(shift)), discord / (1 + discord)])
        by_shift[4 * k], by_shift[4 * k + 1 : 4 * k + 3] = move, move * falls
        by_noise[4 * k + 3], by_noise[4 * k + 1 : 4 * k + 3] = -calm, -calm * falls
    mean = held.latent.mean + shift[:, None].astype(np.float32)
    inverse_sd = held.latent.inverse_sd * np.exp(-log_noise[:, None]).astype(np.float32)
    (_, surprise, masses), calmer, noisier = (
        Latent(mean, inverse_sd * np.float32(np.exp(step)), held.latent.cutpoints).given(held.level)
        for step in (0, _STEP, -_STEP)
    )
    # The floor keeps a wild rating, which so few draws misjudge, from dominating.
    mass = masses.mean(axis=1, dtype=float) + 1e-4
    by_shift *= (masses * surprise * inverse_sd).mean(axis=1) / mass
    by_noise *= (noisier[2] - calmer[2]).mean(axis=1) / (2 * _STEP * mass)
    return np.log(mass), by_shift + by_noise


def _maximise(
    folds: list[HeldOut], centre: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fisher scoring under a normal prior: the mode, and the precision there."""
    point, step, value = centre, np.zeros_like(centre), -np.inf
    precision = np.diag(width**-2)
    for _ in range(50):
        parts = zip(*(_log_scores(fold, point + step) for fold in folds), strict=True)
        scores, gradients = map(np.hstack, parts)
        trial = scores.sum() - (((point + step - centre) / width) ** 2).sum() / 2
        if trial < value:
            step = step / 2
            continue
        point, value, gained = point + step, trial, trial - value
        precision = np.einsum("in,jn", gradients, gradients) + np.diag(width**-2)
        step = np.linalg.solve(precision, gradients.sum(axis=1) - (point - centre) / width**2)
        step /= max(1, np.abs(step).max())
        if gained < 0.1:
            break
    return point, precision
