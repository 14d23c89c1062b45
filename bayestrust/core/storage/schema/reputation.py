"""What is stored of ledgers and markets."""

import numpy as np

from bayestrust.core.storage.records import Fields, Record, StoredType, Upgrade, becomes

TYPES = {
    "data.Roster": StoredType("data.roster.Roster", "name labels"),
    "reputation.ChangeModel": StoredType(
        "reputation.statistics.ChangeModel", "time_power time_offset split_below consistent_above"
    ),
    "reputation.Ledger": StoredType(
        "reputation.ledger.Ledger",
        "thresholds outcomes clients providers _pair_keys _statistics _chances _weights _last_time",
    ),
    "reputation.PairStatistics": StoredType(
        "reputation.statistics.PairStatistics",
        "client provider last_level transitions counts trust likelihood end_time start_time "
        "consistent neighbours newest change_model",
    ),
    "reputation.ReporterWeights": StoredType(
        "reputation.singh.ReporterWeights", "reporter tenths acquainted"
    ),
    "reputation.Simulation": StoredType(
        "reputation.market.simulate.Simulation", "name policies totals log"
    ),
}


def _statistics_1(fields: Fields) -> Record:
    """Format 1 did not store the constants with which it accumulated likelihoods."""
    constants = {
        "time_power": 0.1,
        "time_offset": 100.0,
        "split_below": 0.2,
        "consistent_above": 0.85,
    }
    renamed = becomes(
        "reputation.PairStatistics",
        last_level="last",
        counts="tally",
        end_time="clock",
        start_time="opened",
        consistent="firm",
        neighbours="chain",
    )
    return renamed(fields | {"change_model": Record("reputation.ChangeModel", constants)})


def _ledger_1(fields: Fields) -> Record:
    """Format 1 did not store its grid: 32 cells of equal mass under Jeffreys' prior."""
    chances = (np.sin((np.arange(32) + 0.5) * np.pi / 64) ** 2).astype(np.float32)
    renamed = becomes(
        "reputation.Ledger", _pair_keys="_pairs", _statistics="_book", _last_time="_latest"
    )
    return renamed(fields | {"_chances": chances})


FORMAT_1: dict[str, Upgrade] = {
    "reputation.Book": _statistics_1,
    "reputation.Ledger": _ledger_1,
    "reputation.Roster": becomes("data.Roster"),
    "reputation.Simulation": becomes("reputation.Simulation"),
    "reputation.Weights": becomes("reputation.ReporterWeights", reporter="adviser"),
}
