"""What is stored of ledgers and markets."""

import hashlib
import random

import numpy as np

from bayestrust.core.storage.records import Fields, Record, StoredType, Upgrade, becomes

TYPES = {
    "data.Roster": StoredType("data.roster.Roster", "name labels"),
    "reputation.Book": StoredType(
        "reputation.book.Book", "thresholds clients providers log acquainted inherited"
    ),
    "reputation.Columns": StoredType(
        "reputation.log.Columns", "client provider pair level time moment stamp"
    ),
    "reputation.InheritedWeights": StoredType(
        "reputation.policies.InheritedWeights", "outcomes reporter tenths"
    ),
    "reputation.Ledger": StoredType("reputation.ledger.Ledger", "_book"),
    "reputation.OutcomeLog": StoredType(
        "reputation.log.OutcomeLog", "columns size clock earliest latest"
    ),
    "reputation.Simulation": StoredType(
        "reputation.market.simulate.Simulation", "name policies totals log"
    ),
}


def _ledger_1(fields: Fields) -> Record:
    """Format 1 kept counts and no log. This builds an undated log that has the same counts."""
    weights, clients = fields["_weights"], len(fields["clients"])
    columns, size = _columns_1(fields["_book"], len(fields["_pairs"])), fields["outcomes"]
    log = {"size": size, "clock": "undated", "earliest": 0.0, "latest": size - 1.0}
    inherited = {
        "outcomes": size,
        "reporter": weights["adviser"][:clients] + 1,
        "tenths": weights["tenths"][:clients],
    }
    book = {name: fields[name] for name in ("thresholds", "clients", "providers")} | {
        "log": Record("reputation.OutcomeLog", {"columns": columns, **log}),
        "acquainted": np.column_stack(np.divmod(weights["acquainted"], 2**32)),
        "inherited": Record("reputation.InheritedWeights", inherited),
    }
    return Record("reputation.Ledger", {"_book": Record("reputation.Book", book)})


def _columns_1(book: Fields, pairs: int) -> Record:
    """Each pair's outcomes end where they did in the ledger, and are spread evenly before that.

    Format 1 held a pair as a past and a current run. Each had a likelihood on a grid of chances,
    and a clock that read (outcomes so far + 100) ** 0.1 at its start and its end.
    """
    rng, chances = random.Random(0), np.sin((np.arange(32) + 0.5) * np.pi / 64) ** 2
    past, current = (book["likelihood"][run : 2 * pairs : 2].astype(float) for run in (0, 1))
    density = (past + 0.01) * current
    recent = density @ chances / density.sum(axis=1)
    transitions, counts = book["transitions"][:pairs], book["transitions"][:pairs].sum(axis=(1, 2))
    walks = zip(transitions.tolist(), book["last"].tolist(), recent.tolist(), strict=False)
    level = np.array([level for walk in walks for level in _levels_1(*walk, rng)], np.int8)
    pair = np.repeat(np.arange(pairs, dtype=np.int32), counts)
    ends = np.round(book["clock"][1 : 2 * pairs : 2] ** 10 - 100)
    # Only a pair that has a single run is known to have begun with it.
    began = np.round(book["opened"][1 : 2 * pairs : 2] ** 10 - 100)
    began = np.where(book["clock"][0 : 2 * pairs : 2] > 0, ends / counts, began)
    later = counts.cumsum()[pair] - 1 - np.arange(len(pair))
    time = ends[pair] - later * ((ends - began) / np.maximum(counts - 1, 1))[pair]
    order = np.argsort(time, kind="stable")
    pair, level, time = pair[order], level[order], np.arange(len(pair), dtype=float)
    # Every process that loads the file must give its outcomes the same stamps.
    digest = hashlib.sha256(pair.tobytes() + level.tobytes()).digest()
    stamp = int.from_bytes(digest[:7]) + np.arange(len(pair))
    codes = {name: book[name][pair] for name in ("client", "provider")}
    rest = {"pair": pair, "level": level, "time": time, "moment": time.copy(), "stamp": stamp}
    return Record("reputation.Columns", codes | rest)


def _levels_1(counts: list[list[int]], last: int, recent: float, rng: random.Random) -> list[int]:
    """A sequence with these transitions that ends in `last`, by Hierholzer's algorithm.

    It walks backwards at random, and succeeds with the `recent` chance while the counts allow.
    """
    successes = sum(counts[before][after] for before in range(4) for after in (2, 3))
    overall = (successes + 0.5) / (sum(map(sum, counts)) + 1)
    tilt = [(1 - recent) / (1 - overall)] * 2 + [recent / overall] * 2
    # The first outcome was counted as a transition from its own level.
    surplus = [sum(counts[level]) - sum(row[level] for row in counts) for level in range(4)]
    first = surplus.index(1) if 1 in surplus else last
    counts[first][first] -= 1
    trail, levels = [last], []
    while trail:
        weights = [tilt[before] * counts[before][trail[-1]] for before in range(4)]
        if any(weights):
            (before,) = rng.choices(range(4), weights)
            counts[before][trail[-1]] -= 1
            trail.append(before)
        else:
            levels.append(trail.pop())
    return levels


FORMAT_1: dict[str, Upgrade] = {
    "reputation.Book": dict,
    "reputation.Ledger": _ledger_1,
    "reputation.Roster": becomes("data.Roster"),
    "reputation.Simulation": becomes("reputation.Simulation"),
    "reputation.Weights": dict,
}
