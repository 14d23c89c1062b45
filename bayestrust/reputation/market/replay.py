"""A log of measurements, arranged as a market to be played again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.data import IdIndex, tables
from bayestrust.data.sparse import pair_keys
from bayestrust.reputation.market.environment import ClientRoles, PotentialOutcomes, check_size
from bayestrust.reputation.outcomes import FIRST_SUCCESS, GivenThresholds, checked_thresholds
from bayestrust.reputation.reading import read_log
from bayestrust.reputation.rows import NONE


@dataclass(frozen=True, eq=False)
class RecordedMarket:
    """Each distinct time is a round. Everyone is truthful, and nobody is acquainted."""

    rounds: int
    client_ids: list[Any]
    provider_ids: list[Any]
    # Per measurement, in rising order of rounds:
    round: np.ndarray
    client: np.ndarray
    provider: np.ndarray
    level: np.ndarray
    acquainted: float = 0.0

    @classmethod
    def from_log(cls, log: pd.DataFrame, thresholds: GivenThresholds) -> RecordedMarket:
        log, levels = read_log(log, checked_thresholds(thresholds))
        tables.require_columns(log, ["client", "time"], "the log")
        rounds, times = pd.factorize(tables.field_times(log, "the log"), sort=True)
        order = np.argsort(rounds, kind="stable")
        clients, client = IdIndex.empty("client").extend(log["client"].iloc[order])
        providers, provider = IdIndex.empty("provider").extend(log["provider"].iloc[order])
        check_size(len(times), len(clients), len(providers))
        rounds, levels = rounds[order], levels[order]
        turn, turns = pd.factorize(pair_keys(rounds, client))
        if (again := pd.Index(pair_keys(turn, provider)).duplicated()).any():
            why = "was already measured by that client at that time"
            tables.refuse(log.iloc[order], "provider", again, "the log", why)
        if len(log) == len(turns):
            raise InputError(
                "no client measured two providers at one time, so there is no choice to replay; "
                "round the times to the period of the measurements"
            )
        ids = clients.labels.tolist(), providers.labels.tolist()
        return cls(len(times), *ids, round=rounds, client=client, provider=provider, level=levels)

    def roles(self, rng: np.random.Generator) -> ClientRoles:
        nobody = np.zeros(len(self.client_ids), bool)
        return ClientRoles(nobody, nobody, NONE)

    def outcomes(self, rounds: slice, rng: np.random.Generator) -> PotentialOutcomes:
        """The true chances are unknown, so each outcome stands in for its own."""
        rows = slice(*np.searchsorted(self.round, [rounds.start, rounds.stop]))
        shape = (rounds.stop - rounds.start, len(self.client_ids), len(self.provider_ids))
        levels = np.full(shape, NONE, np.int8)
        when = self.round[rows] - rounds.start
        levels[when, self.client[rows], self.provider[rows]] = self.level[rows]
        return PotentialOutcomes(levels, (levels >= FIRST_SUCCESS).astype(float))
