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

from bayestrust.core.checks import check_choice, check_count, check_prob
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError, LimitError
from bayestrust.core.parallel import map_tasks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.reputation.book import LEVELS
from bayestrust.reputation.market.play import OWN_ONLY, POLICIES, Repeat, World, play
from bayestrust.reputation.market.replay import Recording
from bayestrust.reputation.market.spec import Market

_NAMES = (*POLICIES, *(name + OWN_ONLY for name in POLICIES[:-1]))
MAX_ROUNDS = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Result, Saveable):
    """How each policy did.

    `log` holds every interaction of the first repeat: its `level`, the level `reported` to the
    others, the true `chance` of success and, under "bayes", the `forecast` made beforehand.
    """

    name: str
    policies: tuple[str, ...]
    totals: np.ndarray  # by policy, repeat and round: interactions, successes, excess failures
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
        success, excess = (_mean_and_error(sums[..., n] / sums[..., 0]) for n in (1, 2))
        columns = ("success_rate", "se", "excess", "excess_se")
        table = dict(zip(columns, (*success, *excess), strict=True))
        return pd.DataFrame(table, pd.Index(self.policies, name="policy"))

    def curves(self, prob: float = 0.9, *, cumulative: bool = True) -> pd.DataFrame:
        """The share of successes up to each round, or in it, with a t interval over the repeats."""
        check_prob(prob)
        policies, repeats, rounds, _ = self.totals.shape
        so_far = self.totals.cumsum(axis=2)
        counts = so_far if cumulative else self.totals
        mean, error = _mean_and_error(counts[..., 1] / counts[..., 0])
        margin = stdtrit(repeats - 1, (1 + prob) / 2) * error
        return pd.DataFrame(
            {
                "policy": np.repeat(self.policies, rounds),
                "round": np.tile(np.arange(1, rounds + 1), policies),
                "interactions": so_far[:, 0, :, 0].ravel().astype(np.int64),
                "mean": mean.ravel(),
                "lower": (mean - margin).clip(0, 1).ravel(),
                "upper": (mean + margin).clip(0, 1).ravel(),
            }
        )

    def summary(self) -> Summary:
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
    """Run one policy or several in a market: a ready-made one by name, or a TOML file.

    The policies are "bayes", "model1", "model2", "beta" and "random". With "-own" added, as in
    "model1-own", clients take no advice. `changes` replace the scenario's settings.

    >>> simulate(policy="model2", liars=0.4, seed=0).success_rate > 0.9
    True
    """
    market = Market.read(scenario, changes)
    changed = "".join(f", {key} {value}" for key, value in changes.items() if key != "providers")
    name = f"Market {Path(scenario).stem}{changed}"
    return _run(market, name, policy, repeats, seed, n_jobs, progress)


def replay(
    log: pd.DataFrame,
    *,
    thresholds: Sequence[float] | None = None,
    policy: str | Sequence[str] = "bayes",
    repeats: int = 10,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> Simulation:
    """Run policies on a log in which clients measured several providers at each `time`.

    At each time every client chooses among the providers that it measured then, and only the
    chosen outcome is revealed. Repeats differ in the order of the clients and in how ties fall.
    """
    return _run(Recording.of(log, thresholds), "Replay", policy, repeats, seed, n_jobs, progress)


def _run(
    world: World,
    name: str,
    policy: str | Sequence[str],
    repeats: int,
    seed: int,
    n_jobs: int,
    progress: bool,
) -> Simulation:
    policies = tuple(policy) if isinstance(policy, list | tuple) else (policy,)
    for each in policies:
        check_choice(each, _NAMES, "policy")
    if not policies or len(set(policies)) < len(policies):
        raise InputError(f"name at least one policy, and each once; got {policy!r}")
    check_count(repeats, "repeats")
    check_count(seed, "seed", 0)
    if (rounds := len(policies) * repeats * world.rounds) > MAX_ROUNDS:
        raise LimitError(
            f"{rounds:,} rounds in all are past the limit of {MAX_ROUNDS:,}; use fewer repeats"
        )
    tasks = [(each, repeat) for each in policies for repeat in range(repeats)]
    label = "Simulating" if progress else None
    played = list(map_tasks(play, tasks, shared=(world, seed), n_jobs=n_jobs, progress=label))
    totals = np.stack([repeat.totals for repeat in played]).reshape(len(policies), repeats, -1, 3)
    logs = [_log(world, *first) for first in zip(policies, played[::repeats], strict=True)]
    return Simulation(name, policies, totals, pd.concat(logs, ignore_index=True))


def _log(world: World, policy: str, repeat: Repeat) -> pd.DataFrame:
    log = pd.DataFrame(repeat.log)
    seated = pd.Index(world.provider_ids, tupleize_cols=False)[repeat.seats]
    log.insert(0, "policy", policy)
    return log.assign(
        round=log["round"] + 1,
        client=pd.Index(world.client_ids, tupleize_cols=False)[log["client"]],
        provider=pd.Categorical.from_codes(log["provider"], seated),
        level=pd.Categorical.from_codes(log["level"], LEVELS, ordered=True),
        reported=pd.Categorical.from_codes(log["reported"], LEVELS, ordered=True),
    )


def _mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the repeats, which are the second axis. One repeat has no standard error."""
    mean, repeats = values.mean(axis=1), values.shape[1]
    if repeats == 1:
        return mean, np.full_like(mean, np.nan)
    return mean, values.std(axis=1, ddof=1) / np.sqrt(repeats)
