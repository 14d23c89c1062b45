"""A log of measurements, arranged as a market to be played again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.data import IdIndex, tables
from bayestrust.reputation.book import FIRST_SUCCESS, NONE
from bayestrust.reputation.market.play import Cast, check_size
from bayestrust.reputation.outcomes import checked_thresholds, levels_of


@dataclass(frozen=True, eq=False)
class Recording:
    """Each distinct time is a round. Everyone is truthful, and nobody is acquainted."""

    rounds: int
    client_ids: list[Any]
    provider_ids: list[Any]
    entries: np.ndarray  # rows of round, client, provider and level; the rounds rise

    @classmethod
    def of(cls, log: pd.DataFrame, thresholds: Sequence[float] | None) -> Recording:
        levels = levels_of(log, checked_thresholds(thresholds))
        tables.require_columns(log, ["client", "time"], "the log")
        rounds, times = pd.factorize(tables.times(log, "the log"), sort=True)
        order = np.argsort(rounds, kind="stable")
        clients, who = IdIndex.empty("client").extend(log["client"].iloc[order])
        providers, whom = IdIndex.empty("provider").extend(log["provider"].iloc[order])
        check_size(len(times), len(clients), len(providers))
        entries = np.stack([rounds[order], who, whom, levels[order]])
        cells = (entries[0] * len(clients) + who) * len(providers) + whom
        if (again := pd.Index(cells).duplicated()).any():
            why = "was already measured by that client at that time"
            tables.refuse(log.iloc[order], "provider", again, "the log", why)
        if len(log) == len(np.unique(cells // len(providers))):
            raise InputError(
                "no client measured two providers at one time, so there is no choice to replay; "
                "round the times to the period of the measurements"
            )
        return cls(len(times), clients.labels.tolist(), providers.labels.tolist(), entries)

    def cast(self, rng: np.random.Generator) -> Cast:
        nobody = np.zeros(len(self.client_ids), bool)
        return Cast(nobody, nobody, NONE, 0.0)

    def outcomes(self, rounds: slice, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The true chances are unknown, so each outcome stands in for its own."""
        first, last = np.searchsorted(self.entries[0], [rounds.start, rounds.stop])
        when, who, whom, level = self.entries[:, first:last]
        shape = (rounds.stop - rounds.start, len(self.client_ids), len(self.provider_ids))
        levels = np.full(shape, NONE, np.int8)
        levels[when - rounds.start, who, whom] = level
        return levels, (levels >= FIRST_SUCCESS).astype(float)
