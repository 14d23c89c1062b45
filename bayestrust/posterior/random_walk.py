"""Random trust propagation with its coins really tossed (eqs. 9 and 10 of Gao et al. 2015)."""

from dataclasses import dataclass

import numpy as np

from bayestrust.core.checks import check_count
from bayestrust.recommend.random_propagation import RandomPropagation, WalkSteps


@dataclass(frozen=True, kw_only=True)
class RandomWalk(RandomPropagation):
    """At each person and step, stop at her own like items with probability theta, or go on.

    Every draw is another walk, and `predict` is the first. Unless a mirror is clipped to the
    scale, the walks average to `RandomPropagation`.
    """

    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(self.seed, "seed", minimum=0)

    def _stops(self, askers: WalkSteps, draws: int) -> np.ndarray:
        # A coin depends on its place alone, so a pair gets the same walks in any batch.
        state = np.random.SeedSequence(self.seed).generate_state(1, np.uint64)
        for codes in (askers.user, askers.item, askers.person, askers.step):
            state = _scramble(state + codes.astype(np.uint64))
        coins = _scramble(state[:, None] + np.arange(draws, dtype=np.uint64)) / 2.0**64
        return coins < askers.theta[:, None]


def _scramble(state: np.ndarray) -> np.ndarray:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    state = state * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state ^ state >> np.uint64(31)
