"""Random trust propagation with its coins really tossed (eqs. 9 and 10 of Gao et al. 2015)."""

from dataclasses import dataclass

import numpy as np

from bayestrust.core.checks import check_seed
from bayestrust.recommend.random_propagation import RandomPropagation, WalkSteps


@dataclass(frozen=True, kw_only=True)
class RandomWalk(RandomPropagation):
    """Random trust propagation as a random walk (eqs. 9 and 10 of Gao et al.).

    At each person the walk stops with probability theta, and takes that person's ratings of similar
    items. Otherwise it goes on to the person's neighbours. Every posterior draw is another walk,
    and `predict` gives the first. Unless a mirrored rating is clipped to the scale, the walks
    average to `RandomPropagation`.

    Parameters
    ----------
    depth, neighbours, sigma, gamma, min_common
        As in `bayestrust.recommend.RandomPropagation`.
    seed : int, default 0
        Seed of the random numbers.

    References
    ----------
    Gao, Baras and Golbeck (2015), Trust-aware social recommender system design.

    Examples
    --------
    User a either stops at a 2 for the similar item x, or goes on to b, who gave k a 5.

    >>> import pandas as pd
    >>> import bayestrust as bt
    >>> ratings = pd.DataFrame({"user": [*"abbb"], "item": [*"xxyk"], "rating": [2, 5, 1, 5]})
    >>> data = bt.Dataset(ratings, pd.DataFrame({"source": ["a"], "target": ["b"]}), scale=(1, 5))
    >>> pair = pd.DataFrame({"user": ["a"], "item": ["k"]})
    >>> sorted({RandomWalk(seed=seed).predict(data, pair).round(6).item() for seed in range(20)})
    [2.0, 5.0]
    """

    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_seed(self.seed)

    def _stops(self, steps: WalkSteps, draws: int) -> np.ndarray:
        # A coin is a hash of its pair, person and step, so a pair gets the same walks in any batch.
        state = np.random.SeedSequence(self.seed).generate_state(1, np.uint64)
        for codes in (steps.user, steps.item, steps.person, steps.step):
            state = _scramble(state + codes.astype(np.uint64))
        coins = _scramble(state[:, None] + np.arange(draws, dtype=np.uint64)) / 2.0**64
        return coins < steps.theta[:, None]


def _scramble(state: np.ndarray) -> np.ndarray:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    state = state * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state ^ state >> np.uint64(31)
