"""Running policies in a simulated market, or on a recording of a real one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayestrust.core.checks import check_choice, check_count, check_limit, check_prob, check_seed
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError
from bayestrust.core.parallel import map_tasks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.reputation.market.environment import MarketEnvironment
from bayestrust.reputation.market.play import (
    EXCESS,
    INTERACTIONS,
    OWN_ONLY,
    POLICIES,
    SUCCESSES,
    InteractionLog,
    play,
)
from bayestrust.reputation.market.replay import RecordedMarket
from bayestrust.reputation.market.spec import Market
from bayestrust.reputation.outcomes import LEVELS, GivenThresholds

_POLICY_NAMES = (*POLICIES, *(name + OWN_ONLY for name in POLICIES if name != "random"))
MAX_ROUNDS = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Result, Saveable):
    """How each policy did in a market: what `simulate` and `replay` return.

    Attributes
    ----------
    name : str
        The market, and the settings that were changed.
    policies : tuple of str
        The policies that were run.
    totals : ndarray
        By policy, repeat and round, three numbers: the interactions, the successes, and the
        expected failures above those of always choosing best.
    log : DataFrame
        Every interaction of the first repeat: its `level`, the level `reported` to the others, the
        true `chance` of success and, under "bayes", the `forecast` made beforehand.
    """

    name: str
    policies: tuple[str, ...]
    totals: np.ndarray
    log: pd.DataFrame

    @property
    def success_rate(self) -> float:
        """The share of interactions that succeeded, under the first policy."""
        return float(self.table["success_rate"].iloc[0])

    @cached_property
    def table(self) -> pd.DataFrame:
        """By policy, the success rate and the `excess` failure rate, with standard errors.

        The excess is over always choosing the best provider on offer. It compares true chances, so
        it is free of the luck of single outcomes.
        """
        sums = self.totals.sum(axis=2)
        success, se = _mean_and_error(sums[..., SUCCESSES] / sums[..., INTERACTIONS])
        excess, excess_se = _mean_and_error(sums[..., EXCESS] / sums[..., INTERACTIONS])
        table = {"success_rate": success, "se": se, "excess": excess, "excess_se": excess_se}
        return pd.DataFrame(table, pd.Index(self.policies, name="policy"))

    def curves(self, prob: float = 0.9, *, cumulative: bool = True) -> pd.DataFrame:
        """Follow each policy's share of successes over the rounds.

        Parameters
        ----------
        prob : float
            Probability of each interval, a Student's t interval for the mean over the repeats.
        cumulative : bool
            Whether a share covers all rounds so far, or that round alone.

        Returns
        -------
        DataFrame
            A row per `policy` and `round`, with the `interactions` so far, and the `mean` share
            with its `lower` and `upper` bounds.

        Examples
        --------
        >>> result = simulate(policy="beta", clients=5, rounds=3, repeats=2)
        >>> result.curves()["interactions"].tolist()
        [5, 10, 15]
        """
        check_prob(prob)
        policies, repeats, rounds, _ = self.totals.shape
        so_far = self.totals.cumsum(axis=2)
        counts = so_far if cumulative else self.totals
        mean, error = _mean_and_error(counts[..., SUCCESSES] / counts[..., INTERACTIONS])
        margin = stdtrit(repeats - 1, (1 + prob) / 2) * error
        return pd.DataFrame(
            {
                "policy": np.repeat(self.policies, rounds),
                "round": np.tile(np.arange(1, rounds + 1), policies),
                "interactions": so_far[:, 0, :, INTERACTIONS].ravel().astype(np.int64),
                "mean": mean.ravel(),
                "lower": (mean - margin).clip(0, 1).ravel(),
                "upper": (mean + margin).clip(0, 1).ravel(),
            }
        )

    def summary(self) -> Summary:
        """Say which policy did best, beside the table of all.

        Returns
        -------
        Summary
            A headline, a table and notes: what printing the result shows.
        """
        best = self.table["success_rate"].idxmax()
        _, repeats, rounds, _ = self.totals.shape
        lead = "does best, with" if len(self.policies) > 1 else "has"
        return Summary(
            f"{self.name}: {best} {lead} {self.table.loc[best, 'success_rate']:.1%} successes.",
            self.table,
            (
                f"Rounds {rounds:,}, repeats {repeats:,}. "
                "The excess is the failure rate above that of always choosing best.",
            ),
        )


def simulate(
    scenario: str | PathLike[str] = "paper",
    *,
    policy: str | Sequence[str] = "bayes",
    repeats: int = 10,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
    **changes: Any,
) -> Simulation:
    """Compare ways of choosing providers in a simulated market.

    In each round the clients act in random order: each chooses a provider, sees the outcome and
    reports it. The default market follows the experiment of [1]_.

    Parameters
    ----------
    scenario : str or path
        A ready-made market, such as "paper", "liars" or "turncoat", or a TOML file.
    policy : str or sequence of str
        "bayes", "model1", "model2" or "beta", as in `Ledger`, or "random". With "-own" added, as in
        "model1-own", clients take no advice.
    repeats : int
        Number of independent runs. Within one, every policy meets the same outcomes.
    seed : int
        Seed of the random numbers.
    n_jobs : int
        Number of cores to use; -1 means all. Results do not depend on it.
    progress : bool
        Whether to show a progress bar during long work.
    **changes
        Settings that replace the scenario's: `clients`, `rounds`, `acquainted`, `liars`,
        `colluders`, `newcomers`, `newcomers_join` and `providers`.

    Returns
    -------
    Simulation
        Each policy's success rate, overall and by round.

    References
    ----------
    .. [1] L. S. Singh and S. I. Singh (2013). Causal Support as Trust and Reputation Mechanism.

    Examples
    --------
    >>> result = simulate(policy=["random", "model2"], liars=0.4, rounds=20, repeats=2)
    >>> result.table["success_rate"].idxmax()
    'model2'
    """
    market = Market.read(scenario, changes)
    changed = "".join(f", {key} {value}" for key, value in changes.items() if key != "providers")
    name = f"Market {Path(scenario).stem}{changed}"
    return _run(market, name, policy, repeats, seed=seed, n_jobs=n_jobs, progress=progress)


def replay(
    log: pd.DataFrame,
    *,
    thresholds: GivenThresholds = None,
    policy: str | Sequence[str] = "bayes",
    repeats: int = 10,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> Simulation:
    """Compare ways of choosing providers on a log of real measurements.

    At each time, every client chooses among the providers that it measured then, and only the
    chosen outcome is revealed. Repeats differ in the order of the clients and in how ties fall.

    Parameters
    ----------
    log : DataFrame
        The columns are `time`, `client`, `provider`, and `level` or, with thresholds, `value`.
    thresholds : three floats, float or str, optional
        What turns a measured value into a level, as in `Ledger`.
    policy : str or sequence of str
        "bayes", "model1", "model2" or "beta", as in `Ledger`, or "random". With "-own" added, as in
        "model1-own", clients take no advice.
    repeats : int
        Number of independent runs. Within one, every policy meets the same outcomes.
    seed : int
        Seed of the random numbers.
    n_jobs : int
        Number of cores to use; -1 means all. Results do not depend on it.
    progress : bool
        Whether to show a progress bar during long work.

    Returns
    -------
    Simulation
        Each policy's success rate, overall and by round.

    Examples
    --------
    >>> rows = [(time, "shop", *seen) for time in range(9) for seen in [("a", "L"), ("b", "H")]]
    >>> log = pd.DataFrame(rows, columns=["time", "client", "provider", "level"])
    >>> replay(log, policy="beta", repeats=1).log["provider"].tolist()[-3:]
    ['b', 'b', 'b']
    """
    market = RecordedMarket.from_log(log, thresholds)
    return _run(market, "Replay", policy, repeats, seed=seed, n_jobs=n_jobs, progress=progress)


def _run(
    market: MarketEnvironment,
    name: str,
    policy: str | Sequence[str],
    repeats: int,
    *,
    seed: int,
    n_jobs: int,
    progress: bool,
) -> Simulation:
    policies = tuple(policy) if isinstance(policy, list | tuple) else (policy,)
    for each in policies:
        check_choice(each, _POLICY_NAMES, "policy")
    if not policies or len(set(policies)) < len(policies):
        raise InputError(f"name at least one policy, and each once; got {policy!r}")
    check_count(repeats, "repeats")
    check_seed(seed)
    rounds = len(policies) * repeats * market.rounds
    check_limit(rounds, MAX_ROUNDS, "the number of rounds in all", "use fewer repeats")
    tasks = [(each, repeat) for each in policies for repeat in range(repeats)]
    label = "Simulating" if progress else None
    played = list(map_tasks(play, tasks, shared=(market, seed), n_jobs=n_jobs, progress=label))
    totals = np.stack([repeat.totals for repeat in played])
    totals = totals.reshape(len(policies), repeats, market.rounds, -1)
    logs = [
        _labelled_log(market, each, repeat.log, repeat.provider_order)
        for (each, _), repeat in zip(tasks, played, strict=True)
        if repeat.log is not None
    ]
    return Simulation(name, policies, totals, pd.concat(logs, ignore_index=True))


def _labelled_log(
    market: MarketEnvironment, policy: str, codes: InteractionLog, provider_order: np.ndarray
) -> pd.DataFrame:
    """A log with ids and names in place of codes."""
    log = pd.DataFrame(codes._asdict())
    listed = pd.Index(market.provider_ids, tupleize_cols=False)[provider_order]
    log.insert(0, "policy", policy)
    return log.assign(
        round=log["round"] + 1,
        client=pd.Index(market.client_ids, tupleize_cols=False)[log["client"]],
        provider=pd.Categorical.from_codes(log["provider"], listed),
        level=pd.Categorical.from_codes(log["level"], LEVELS, ordered=True),
        reported=pd.Categorical.from_codes(log["reported"], LEVELS, ordered=True),
    )


def _mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the repeats, which are the second axis. One repeat has no standard error."""
    mean, repeats = values.mean(axis=1), values.shape[1]
    if repeats == 1:
        return mean, np.full_like(mean, np.nan)
    return mean, values.std(axis=1, ddof=1) / np.sqrt(repeats)
