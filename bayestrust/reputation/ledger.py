"""A ledger of outcomes: whom to use next, and whose advice to believe."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_prob
from bayestrust.core.compiled import kernel
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError, LimitError
from bayestrust.core.parallel import blocks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data import tables
from bayestrust.data.roster import Roster
from bayestrust.reputation import bayes, singh
from bayestrust.reputation.book import LEVELS, NONE, Book, enter, reading
from bayestrust.reputation.outcomes import Thresholds, checked_thresholds, level_of, levels_of
from bayestrust.reputation.ranking import Ranking

RANKED_BY = ("bayes", "model1", "model2", "beta")
MAX_PAIRS = 5_000_000
_ONLY_CLIENT = "me"
_BLOCK_ROWS = 20_000


@dataclass(eq=False, repr=False, init=False)
class Ledger(Result, Saveable):
    """What clients have seen of providers.

    `log` is as for `extend`. `thresholds` are the measured values that just earn L, M and H,
    falling if less is better. `acquaintances` are pairs of clients who start at full weight with
    each other in Models 1 and 2. `clients` and `providers` hold the ids seen so far.

    >>> ledger = Ledger(thresholds=(5, 1, 0.3))
    >>> for seconds in (0.2, 0.6, 0.1, 0.2):
    ...     ledger.record("shop", "north", seconds)
    ...     ledger.record("shop", "south", 10 * seconds)
    >>> ledger.choose("shop")
    'north'
    """

    thresholds: Thresholds | None
    outcomes: int
    clients: Roster
    providers: Roster
    _pairs: list[int]  # client << 32 | provider
    _book: Book
    _weights: singh.Weights
    _latest: np.ndarray | None  # the last time in the logs so far, in an array of one

    def __init__(
        self,
        log: pd.DataFrame | None = None,
        *,
        thresholds: Sequence[float] | None = None,
        acquaintances: Iterable[tuple[Any, Any]] = (),
    ) -> None:
        self.thresholds = checked_thresholds(thresholds)
        self.outcomes, self._pairs, self._latest = 0, [], None
        self.clients, self.providers = Roster("client", []), Roster("provider", [])
        self._book = Book.empty(0, 0)
        self._weights = singh.Weights.empty(0, self._acquainted(acquaintances))
        self._make_room()
        if log is not None:
            self.extend(log)

    def record(self, client: Any, provider: Any, outcome: Any) -> None:
        """Add the newest outcome: VL, L, M or H, true or false, or a measured value."""
        level = level_of(outcome, self.thresholds)
        with self.clients.unchanged_on_error(), self.providers.unchanged_on_error():
            i, j = self.clients.add(client), self.providers.add(provider)
            pairs = self._rows([i << 32 | j])
        self._enter(pairs, np.array([[i, j, level]]))

    def extend(self, log: pd.DataFrame) -> None:
        """Add outcomes that came after those already here.

        The columns are `client`, `provider`, `level` (or `value`, with thresholds) and `time`.
        Without `time` the rows are oldest first, and without `client` they are all one client's.
        """
        levels = levels_of(log, self.thresholds)
        if "client" not in log.columns:
            if len(self.clients) > 1:
                raise InputError("the log needs a column 'client', as the ledger has several")
            log = log.assign(client=[*self.clients.labels, _ONLY_CLIENT][0])
        tables.require_columns(log, ["client"], "the log")
        time = self._times(log)
        order = np.arange(len(log)) if time is None else np.argsort(time, kind="stable")
        with self.clients.unchanged_on_error(), self.providers.unchanged_on_error():
            clients = self.clients.add_all(log["client"].iloc[order])
            providers = self.providers.add_all(log["provider"].iloc[order])
            positions, keys = pd.factorize(clients << 32 | providers)
            pairs = self._rows(keys.tolist())[positions]
        entries = np.column_stack([clients, providers, levels[order]])
        for block in blocks(len(log), _BLOCK_ROWS):
            self._enter(pairs[block], entries[block])
        if time is not None:
            self._latest = time[order[-1:]]

    def add_providers(self, providers: Iterable[Any]) -> None:
        """Offer providers that nobody has tried, so that they can be chosen."""
        with self.providers.unchanged_on_error():
            for provider in _listed(providers):
                self.providers.add(provider)
        self._make_room()

    def choose(
        self,
        client: Any = None,
        *,
        among: Iterable[Any] | None = None,
        policy: str = "bayes",
        seed: int = 0,
    ) -> Any:
        """The provider that `client` should use next, out of all or of those in `among`."""
        check_choice(policy, RANKED_BY, "policy")
        scores = self._scores(self._asker(client), policy)
        offered = np.arange(len(scores))
        if among is not None:
            offered = np.array([self.providers.code(provider) for provider in _listed(among)])
            if not len(offered):
                raise InputError("among lists no provider")
        best = offered[scores[offered] >= scores[offered].max() - singh.TIE]
        if len(best) > 1:
            best = np.random.default_rng([seed, self.outcomes]).permutation(best)
        return self.providers.labels[best[0]]

    def rank(self, client: Any = None, *, policy: str = "bayes", prob: float = 0.9) -> Ranking:
        """Every provider as `client` should see it, in the order in which `policy` would try them.

        With no `client`, the view is that of the only client, or else that of a newcomer.
        """
        check_choice(policy, RANKED_BY, "policy")
        check_prob(prob)
        i = self._asker(client)
        mine, view = self._mine(i), self._posterior(i)
        lower, upper = bayes.interval(view.density, prob)
        scores = {name: self._scores(i, name) for name in RANKED_BY[1:]}
        used = self._book.tally[: len(self._pairs), 1]
        everyone = np.bincount(self._book.provider[: len(used)], used, len(mine)).astype(np.int64)
        own = np.append(used, 0)[mine]
        bases = np.array(["prior", "own", "advice", "own and advice"])
        table = pd.DataFrame(
            {
                "provider": self.providers.labels,
                "score": view.score if policy == "bayes" else scores[policy],
                "mean": view.mean,
                "lower": lower,
                "upper": upper,
                **scores,
                "outcomes": own,
                "advice": everyone - own,
                "basis": bases[(own > 0) + 2 * (everyone > own)],
            }
        ).sort_values("score", ascending=False, kind="stable", ignore_index=True)
        table.insert(0, "rank", np.arange(1, len(table) + 1))
        asker = client if i == NONE else self.clients.labels[i]
        return Ranking(table, asker, policy, prob)

    def advisers(self, client: Any = None) -> pd.DataFrame:
        """The other clients, the most believable first.

        `p_honest`, `p_inverted` and `p_failing` are the probabilities that an adviser's reports
        match what `client` would see, are its opposite, or are failures whoever the provider is.
        `model1` and `model2` are the weights that those models have learned.
        """
        i, clients = self._asker(client), len(self.clients)
        table = pd.DataFrame(
            self._posterior(i).stances, columns=["p_honest", "p_inverted", "p_failing"]
        )
        table.insert(0, "adviser", self.clients.labels)
        for model in range(2):
            table[f"model{model + 1}"] = singh.weights_of(self._weights, i, clients, model)
        used = self._book.client != NONE
        counts = np.bincount(self._book.client[used], self._book.tally[used, 1], clients)
        table["outcomes"] = counts.astype(np.int64)
        others = table[np.arange(clients) != i]
        return others.sort_values("p_honest", ascending=False, kind="stable", ignore_index=True)

    def transitions(self, client: Any, provider: Any) -> pd.DataFrame:
        """How often each level (row) was followed by each level (column)."""
        pair = self._mine(self.clients.code(client))[self.providers.code(provider)]
        counts = np.zeros((4, 4), int) if pair == NONE else self._book.transitions[pair].astype(int)
        return pd.DataFrame(counts, pd.Index(LEVELS, name="from"), pd.Index(LEVELS, name="to"))

    def summary(self) -> Summary:
        size = (
            f"Ledger: outcomes {self.outcomes:,}, clients {len(self.clients):,}, "
            f"providers {len(self.providers):,}."
        )
        if not len(self.providers):
            return Summary(size)
        headline, table, notes = self.rank().summary()
        return Summary(headline, table, (*notes, size))

    def _asker(self, client: Any) -> int:
        if not len(self.providers):
            raise InputError("the ledger is empty: record an outcome or add providers first")
        if client is None:
            return 0 if len(self.clients) == 1 else NONE
        return self.clients.find(client)

    def _mine(self, client: int) -> np.ndarray:
        """The client's pair with each provider."""
        mine = np.full(len(self.providers), NONE)
        if client != NONE:
            pairs = np.flatnonzero(self._book.client == client)
            mine[self._book.provider[pairs]] = pairs
        return mine

    def _posterior(self, client: int) -> bayes.View:
        book, now = self._book, reading(self.outcomes)
        return bayes.posterior(book, book, self._mine(client), client, len(self.clients), now)

    def _scores(self, client: int, policy: str) -> np.ndarray:
        if policy == "bayes":
            return self._posterior(client).score
        book, mine = self._book, self._mine(client)
        if policy == "beta":
            return singh.pooled_beta(book, book, mine, client)
        model = int(policy == "model2")
        weights = singh.weights_of(self._weights, client, len(self.clients), model)
        return singh.total_trust(book, book, mine, weights, model)

    def _acquainted(self, acquaintances: Iterable[tuple[Any, Any]]) -> np.ndarray:
        if isinstance(acquaintances, pd.DataFrame):
            acquaintances = acquaintances.itertuples(index=False, name=None)
        codes = []
        for pair in acquaintances:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError(f"acquaintances are pairs of clients; got {pair!r}")
            codes.append([self.clients.add(client) for client in pair])
        return singh.acquaintance_keys(*np.array(codes, np.int64).reshape(-1, 2).T)

    def _times(self, log: pd.DataFrame) -> np.ndarray | None:
        time = tables.times(log, "the log")
        if time is not None and self._latest is not None:
            if (time.dtype.kind == "M") != (self._latest.dtype.kind == "M"):
                raise InputError("one log's times are dates and another's are numbers")
            if (early := time < self._latest).any():
                why = f"is before the ledger's last, {self._latest[0]}; load both logs as one"
                tables.refuse(log, "time", early, "the log", why)
        return time

    @cached_property
    def _row_by_key(self) -> dict[int, int]:
        return {key: row for row, key in enumerate(self._pairs)}

    def _rows(self, keys: list[int]) -> np.ndarray:
        """The row of each of these distinct pairs, made if need be."""
        rows = self._row_by_key
        unseen = [key for key in keys if key not in rows]
        if unseen:
            total = len(rows) + len(unseen)
            if total > MAX_PAIRS:
                raise LimitError(
                    f"{total:,} client-provider pairs need about {total * 700 / 1e9:.1f} GB, and a "
                    f"ledger holds {MAX_PAIRS:,}; group the clients, or keep a ledger per service"
                )
            rows.update(zip(unseen, range(len(rows), total), strict=True))
            self._pairs.extend(unseen)
            self._make_room()
        return np.array([rows[key] for key in keys])

    def _make_room(self) -> None:
        """Arrays grow by half at a time, so that the cost per outcome stays level."""
        book, weights = self._book, self._weights
        pairs = _capacity(len(book.client), len(self._pairs))
        providers = _capacity(len(book.newest), len(self.providers))
        clients = _capacity(len(weights.adviser), len(self.clients))
        if pairs > len(book.client):
            self._book = book = _filled(Book.empty(pairs, providers), book)
        if providers > len(book.newest):
            spare = np.full(providers - len(book.newest), NONE, book.newest.dtype)
            self._book = book._replace(newest=np.append(book.newest, spare))
        if clients > len(weights.adviser):
            self._weights = _filled(singh.Weights.empty(clients, weights.acquainted), weights)

    def _enter(self, pairs: np.ndarray, entries: np.ndarray) -> None:
        before, self.outcomes = self.outcomes, self.outcomes + len(pairs)
        _enter_all(self._book, self._weights, pairs, entries, before)


@kernel
def _enter_all(
    book: Book, weights: singh.Weights, pairs: np.ndarray, entries: np.ndarray, outcomes: int
) -> None:
    for n in range(len(pairs)):
        client, provider, level = entries[n, 0], entries[n, 1], entries[n, 2]
        singh.learn_weights(weights, book, client, provider, level)
        enter(book, pairs[n], client, provider, level, outcomes + n)
        singh.refresh_trust(book, pairs[n])


def _listed(providers: Iterable[Any]) -> list[Any]:
    if isinstance(providers, str) or not isinstance(providers, Iterable):
        raise InputError(f"expected a list of providers; got {providers!r}")
    return list(providers)


def _capacity(held: int, needed: int) -> int:
    return held if needed <= held else max(needed, held + held // 2)


def _filled[T: tuple[np.ndarray, ...]](larger: T, smaller: T) -> T:
    for new, old in zip(larger, smaller, strict=True):
        new[: len(old)] = old
    return larger
