"""Running one chain, and keeping the draws that prediction needs."""

from __future__ import annotations

import mmap
from dataclasses import dataclass

import numpy as np
from numpy import float32 as f32

from bayestrust.core.compiled import fast_kernel
from bayestrust.core.tasks import checkpoint
from bayestrust.ordinal import fastmath
from bayestrust.ordinal.gibbs.latent import draw_latent, set_means
from bayestrust.ordinal.gibbs.state import SideState, SweepPlan, initial_state
from bayestrust.ordinal.gibbs.sweep import draw_slopes, sweep
from bayestrust.ordinal.observed import ObservedRatings
from bayestrust.ordinal.priors import BIAS, NOISE, Priors
from bayestrust.ordinal.sampling import Sampling


class SideRecord:
    """One chain's draws for one side, with draws along the first axis."""

    def __init__(self, side: SideState, draws: int) -> None:
        dims, entities = side.value.shape
        self.bias = _returnable((draws, entities), f32)
        self.packed = [_returnable((draws, entities), np.int8) for _ in range(dims)]
        self.step = np.empty((draws, dims), f32)
        self.coefficient = np.empty((draws, *side.coefficient.shape), f32)
        self.prior_sd = np.empty((draws, dims), f32)
        self.noise_shape = np.empty(draws, f32)

    def keep(self, side: SideState, draw: int) -> None:
        self.bias[draw] = side.value[BIAS]
        codes, self.step[draw] = _pack(side.value, side.precision)
        for packed, row in zip(self.packed, codes, strict=True):
            packed[draw] = row
        self.coefficient[draw], self.prior_sd[draw] = side.coefficient, side.prior_sd
        self.noise_shape[draw] = side.noise_shape[0]


def _returnable(shape: tuple[int, int], dtype: type) -> np.ndarray:
    """An array whose memory goes back to the system when it is dropped. malloc would keep it."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size), dtype).reshape(shape)


@dataclass
class Chain:
    users: SideRecord
    items: SideRecord
    cutpoints: np.ndarray
    slopes: np.ndarray


@fast_kernel
def _pack(value: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round half the log precisions, then each factor, to 255 even steps that span them."""
    codes, steps = np.empty(value.shape, np.int8), np.empty(len(value), f32)
    log_inverse_sd = np.empty_like(precision)
    for entity in range(len(precision)):
        log_inverse_sd[entity] = f32(0.5) * fastmath.log(precision[entity])
    for dim in range(len(value)):
        row, rounded, largest = (
            log_inverse_sd if dim == NOISE else value[dim],
            codes[dim],
            f32(1e-20),
        )
        for entity in range(len(row)):
            largest = max(largest, abs(row[entity]))
        step = steps[dim] = largest / f32(127)
        for entity in range(len(row)):
            rounded[entity] = np.int32(np.rint(row[entity] / step))
    return codes, steps


def _plan(since_warmup: int, warmup: int) -> SweepPlan:
    """Far from the posterior, over-relaxed draws would swing for long, so they start late."""
    relaxation = -0.8 if since_warmup > 8 - warmup else 0.0
    return SweepPlan(shared=since_warmup < 0 or since_warmup % 2 == 0, relaxation=relaxation)


def run_chain(
    seed: np.random.SeedSequence, observed: ObservedRatings, priors: Priors, sampling: Sampling
) -> Chain:
    assert sampling.warmup and sampling.thin
    rng = np.random.Generator(np.random.SFC64(seed))
    state = initial_state(observed, priors, rng)
    users, items, scores = state.users, state.items, state.scores
    cutpoints, slopes = state.cutpoints, state.slopes
    set_means(scores, users, items)
    draw_latent(scores, cutpoints, rng)
    hyperpriors = priors.hyperpriors
    chain = Chain(
        SideRecord(users, sampling.draws),
        SideRecord(items, sampling.draws),
        np.empty((sampling.draws, len(cutpoints)), f32),
        np.empty((sampling.draws, len(slopes)), f32),
    )
    user_total, item_total = np.zeros(len(users.degree)), np.zeros(len(items.degree))
    centre_total = 0
    for since_warmup in range(-sampling.warmup, sampling.draws * sampling.thin):
        if len(slopes):
            draw_slopes(state, observed.covariates, priors, rng)
        sweep(state, hyperpriors, _plan(since_warmup, sampling.warmup), rng)
        checkpoint(1)
        if since_warmup < 0:
            continue
        user_total += users.expected[BIAS]
        item_total += items.expected[BIAS]
        centre_total += cutpoints.mean()
        draw, phase = divmod(since_warmup, sampling.thin)
        if phase == sampling.thin - 1:
            chain.users.keep(users, draw)
            chain.items.keep(items, draw)
            chain.cutpoints[draw], chain.slopes[draw] = cutpoints, slopes
    # Centre the kept biases on the average of every sweep's conditional mean, which has a
    # fraction of their Monte Carlo error. The cutpoints follow, since only differences count.
    sweeps = sampling.draws * sampling.thin
    for record, total in ((chain.users, user_total), (chain.items, item_total)):
        record.bias += (total / sweeps - record.bias.mean(axis=0)).astype(f32)
    chain.cutpoints += centre_total / sweeps - chain.cutpoints.mean()
    return chain
