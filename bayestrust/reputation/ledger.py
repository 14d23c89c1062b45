"""A ledger of outcomes: whom to use next, and whose advice to believe."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_limit, check_prob, check_seed
from bayestrust.core.compiled import kernel
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError
from bayestrust.core.parallel import blocks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data import tables
from bayestrust.data.roster import Roster
from bayestrust.data.sparse import pair_keys
from bayestrust.reputation import singh
from bayestrust.reputation.bayes.posterior import ClientPosterior, client_posterior
from bayestrust.reputation.grid import CHANCES, central_interval
from bayestrust.reputation.outcomes import (
    LEVELS,
    Thresholds,
    checked_thresholds,
    level_of,
    levels_of,
)
from bayestrust.reputation.ranking import Ranking
from bayestrust.reputation.statistics import (
    MODEL1,
    MODEL2,
    NONE,
    OUTCOMES,
    ChangeModel,
    PairStatistics,
    add_outcome,
    time_after,
)

_POLICIES = ("bayes", "model1", "model2", "beta")
_MODELS = {"model1": MODEL1, "model2": MODEL2}
MAX_PAIRS = 5_000_000
_ONLY_CLIENT = "me"
_BLOCK_ROWS = 20_000
_BYTES_PER_PAIR = 700
# Columns of a block of outcomes that is ready to be added.
_PAIR, _CLIENT, _PROVIDER, _LEVEL = range(4)


@dataclass(eq=False, repr=False, init=False)
class Ledger(Result, Saveable):
    """The outcomes that clients have had with providers, and whom each should use next.

    An outcome has one of the levels VL, L, M and H, of which M and H are successes. The policy
    "bayes" scores a provider by an upper confidence bound under a Bayesian change-point model, in
    which other clients may misreport. "model1" and "model2" score it by total trust [1]_, and
    "beta" by the Beta reputation of everyone's outcomes pooled.

    Parameters
    ----------
    log : DataFrame, optional
        The first outcomes, as for `extend`.
    thresholds : sequence of three floats, optional
        The measured values that just earn L, M and H. They fall if less is better.
    acquaintances : iterable of pairs of ids
        Clients who start at full weight with each other in Models 1 and 2.

    Attributes
    ----------
    outcomes : int
        The number of outcomes so far.
    clients, providers : iterable of ids
        The ids seen so far.

    References
    ----------
    .. [1] L. S. Singh and S. I. Singh (2013). Causal Support as Trust and Reputation Mechanism.

    Examples
    --------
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
    _pair_keys: list[int]  # the key of (client, provider) for each row of the statistics
    _statistics: PairStatistics
    _chances: np.ndarray  # the grid on which the likelihoods in the statistics are held
    _weights: singh.ReporterWeights
    _last_time: np.ndarray | None  # the last time in the logs so far, in an array of one

    def __init__(
        self,
        log: pd.DataFrame | None = None,
        *,
        thresholds: Sequence[float] | None = None,
        acquaintances: Iterable[tuple[Any, Any]] = (),
    ) -> None:
        self.thresholds = checked_thresholds(thresholds)
        self.outcomes, self._pair_keys, self._last_time = 0, [], None
        self.clients, self.providers = Roster("client", []), Roster("provider", [])
        self._statistics, self._chances = PairStatistics.empty(0, 0, ChangeModel()), CHANCES
        self._weights = singh.ReporterWeights.empty(0, self._acquaintance_keys(acquaintances))
        self._make_room()
        if log is not None:
            self.extend(log)

    def record(self, client: Any, provider: Any, outcome: Any) -> None:
        """Add one outcome, as the newest.

        Parameters
        ----------
        client, provider : id
            Who used whom.
        outcome : str, bool or float
            A level, true or false (H or VL), or a measured value if the ledger has thresholds.

        Examples
        --------
        >>> ledger = Ledger()
        >>> ledger.record("shop", "north", "H")
        >>> ledger.outcomes, list(ledger.providers)
        (1, ['north'])
        """
        level = level_of(outcome, self.thresholds)
        with self.clients.unchanged_on_error(), self.providers.unchanged_on_error():
            codes = self.clients.add(client), self.providers.add(provider)
            (pair,) = self._rows([int(pair_keys(*codes))])
        self._add(np.array([[pair, *codes, level]]))

    def extend(self, log: pd.DataFrame) -> None:
        """Add outcomes that came after those already here.

        Parameters
        ----------
        log : DataFrame
            The columns are `client`, `provider`, `level` (or `value`, with thresholds) and `time`.
            Without `time` the rows are oldest first. Without `client` they are all one client's.

        Examples
        --------
        >>> ledger = Ledger()
        >>> ledger.extend(pd.DataFrame({"provider": ["north", "south"], "level": ["L", "H"]}))
        >>> ledger.choose()
        'south'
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
            positions, keys = pd.factorize(pair_keys(clients, providers))
            pairs = np.array(self._rows(keys.tolist()))[positions]
        entries = np.column_stack([pairs, clients, providers, levels[order]])
        for block in blocks(len(log), _BLOCK_ROWS):
            self._add(entries[block])
        if time is not None:
            self._last_time = time[order[-1:]]

    def add_providers(self, providers: Iterable[Any]) -> None:
        """Offer providers that nobody has tried, so that they can be chosen.

        Parameters
        ----------
        providers : iterable of ids
            Those that the ledger has already are ignored.

        Examples
        --------
        >>> ledger = Ledger(pd.DataFrame({"provider": "north", "level": ["VL", "VL"]}))
        >>> ledger.add_providers(["east"])
        >>> ledger.choose()
        'east'
        """
        with self.providers.unchanged_on_error():
            for provider in _provider_list(providers):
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
        """Choose the provider that a client should use next.

        Parameters
        ----------
        client : id, optional
            Whose view to take. By default that of the only client, or if there are several, that
            of a newcomer. An id that the ledger has not seen is a newcomer too.
        among : iterable of ids, optional
            The providers on offer; by default all.
        policy : {"bayes", "model1", "model2", "beta"}
            What scores the providers; see `Ledger`.
        seed : int
            Seed of the random numbers. They break ties.

        Returns
        -------
        id
            The provider with the highest score.

        Examples
        --------
        >>> ledger = Ledger(pd.DataFrame({"provider": ["a", "b", "c"], "level": ["H", "H", "L"]}))
        >>> ledger.choose(among=["b", "c"])
        'b'
        """
        check_choice(policy, _POLICIES, "policy")
        check_seed(seed)
        scores = self._scores(self._client_code(client), policy)
        offered = np.arange(len(scores))
        if among is not None:
            offered = np.array(
                [self.providers.code(provider) for provider in _provider_list(among)]
            )
            if not len(offered):
                raise InputError("among lists no provider")
        best = offered[scores[offered] >= scores[offered].max() - singh.TIE]
        if len(best) > 1:
            best = np.random.default_rng([seed, self.outcomes]).permutation(best)
        return self.providers.labels[best[0]]

    def rank(self, client: Any = None, *, policy: str = "bayes", prob: float = 0.9) -> Ranking:
        """List every provider, in the order in which a client should try them.

        Parameters
        ----------
        client : id, optional
            Whose view to take. By default that of the only client, or if there are several, that
            of a newcomer. An id that the ledger has not seen is a newcomer too.
        policy : {"bayes", "model1", "model2", "beta"}
            What scores the providers; see `Ledger`.
        prob : float
            Probability of each interval for the chance of success.

        Returns
        -------
        Ranking
            Its `table` has each provider's score, and its chance of success with an interval.

        Examples
        --------
        >>> ledger = Ledger(pd.DataFrame({"provider": ["a", "b", "b"], "level": ["L", "H", "H"]}))
        >>> ledger.rank().table[["provider", "beta", "outcomes"]].round(2)
          provider  beta  outcomes
        0        b  0.75         2
        1        a  0.33         1
        """
        check_choice(policy, _POLICIES, "policy")
        check_prob(prob)
        code = self._client_code(client)
        posterior = self._posterior(code)
        lower, upper = central_interval(posterior.density, prob)
        scores = {name: self._scores(code, name) for name in _POLICIES if name != "bayes"}
        own = np.append(self._outcomes_by_pair(), 0)[self._own_pairs(code)]  # NONE picks the 0
        advice = self._outcomes_by(self._statistics.provider, len(self.providers)) - own
        basis = np.where(
            advice, np.where(own, "own and advice", "advice"), np.where(own, "own", "prior")
        )
        table = pd.DataFrame(
            {
                "provider": self.providers.labels,
                "score": posterior.score if policy == "bayes" else scores[policy],
                "mean": posterior.mean,
                "lower": lower,
                "upper": upper,
                **scores,
                "outcomes": own,
                "advice": advice,
                "basis": basis,
            }
        ).sort_values("score", ascending=False, kind="stable", ignore_index=True)
        table.insert(0, "rank", np.arange(1, len(table) + 1))
        return Ranking(table, client if code == NONE else self.clients.labels[code], policy, prob)

    def advisers(self, client: Any = None) -> pd.DataFrame:
        """List the other clients, the most believable first.

        Parameters
        ----------
        client : id, optional
            Whose view to take. By default that of the only client, or if there are several, that
            of a newcomer. An id that the ledger has not seen is a newcomer too.

        Returns
        -------
        DataFrame
            A row per `adviser`, with its number of `outcomes`. `p_honest`, `p_inverted` and
            `p_failing` are the probabilities that its reports match what `client` would see, are
            the opposite, or are failures whoever the provider is. `model1` and `model2` are the
            weights that those models have learned.

        Examples
        --------
        >>> log = pd.DataFrame({"client": ["liar", "me", "friend"], "level": ["VL", "H", "H"]})
        >>> Ledger(log.assign(provider="north")).advisers("me")["adviser"].tolist()
        ['friend', 'liar']
        """
        code, clients = self._client_code(client), len(self.clients)
        table = pd.DataFrame(
            self._posterior(code).reporter_types, columns=["p_honest", "p_inverted", "p_failing"]
        )
        table.insert(0, "adviser", self.clients.labels)
        for name, model in _MODELS.items():
            table[name] = singh.weights_of(self._weights, code, clients, model)
        table["outcomes"] = self._outcomes_by(self._statistics.client, clients)
        others = table[np.arange(clients) != code]
        return others.sort_values("p_honest", ascending=False, kind="stable", ignore_index=True)

    def transitions(self, client: Any, provider: Any) -> pd.DataFrame:
        """Count how often each level followed each other, between a client and a provider.

        Parameters
        ----------
        client, provider : id
            Both must be in the ledger.

        Returns
        -------
        DataFrame
            Counts from a level (row) to the next (column). The first outcome follows itself.

        Examples
        --------
        >>> log = pd.DataFrame({"client": "shop", "provider": "north", "level": ["H", "H", "L"]})
        >>> Ledger(log).transitions("shop", "north").loc["H"].to_dict()
        {'VL': 0, 'L': 1, 'M': 0, 'H': 2}
        """
        pair = self._own_pairs(self.clients.code(client))[self.providers.code(provider)]
        counts = np.zeros((len(LEVELS), len(LEVELS)), int)
        if pair != NONE:
            counts += self._statistics.transitions[pair]
        return pd.DataFrame(counts, pd.Index(LEVELS, name="from"), pd.Index(LEVELS, name="to"))

    def summary(self) -> Summary:
        """Give the ledger's size, and the ranking that `rank` gives by default.

        Returns
        -------
        Summary
            A headline, a table and notes: what printing the result shows.
        """
        size = (
            f"Ledger: outcomes {self.outcomes:,}, clients {len(self.clients):,}, "
            f"providers {len(self.providers):,}."
        )
        if not len(self.providers):
            return Summary(size)
        headline, table, notes = self.rank().summary()
        return Summary(headline, table, (*notes, size))

    def _client_code(self, client: Any) -> int:
        """The code of the client whose view is asked for, or NONE for a newcomer."""
        if not len(self.providers):
            raise InputError("the ledger is empty: record an outcome or add providers first")
        self._check_layout()
        if client is None:
            return 0 if len(self.clients) == 1 else NONE
        return self.clients.find(client)

    def _own_pairs(self, client: int) -> np.ndarray:
        """The client's pair with each provider, or NONE where they have not met."""
        own_pairs = np.full(len(self.providers), NONE)
        if client != NONE:
            pairs = np.flatnonzero(self._statistics.client == client)
            own_pairs[self._statistics.provider[pairs]] = pairs
        return own_pairs

    def _outcomes_by_pair(self) -> np.ndarray:
        return self._statistics.counts[: len(self._pair_keys), OUTCOMES]

    def _outcomes_by(self, owner: np.ndarray, owners: int) -> np.ndarray:
        """The outcomes of each client or provider, given which one each pair belongs to."""
        counts = self._outcomes_by_pair()
        return np.bincount(owner[: len(counts)], counts, owners).astype(np.int64)

    def _posterior(self, client: int) -> ClientPosterior:
        # A ledger has one account of each outcome, so what was observed is what was reported.
        statistics, own_pairs = self._statistics, self._own_pairs(client)
        now = time_after(statistics.change_model, self.outcomes)
        return client_posterior(statistics, statistics, own_pairs, client, len(self.clients), now)

    def _scores(self, client: int, policy: str) -> np.ndarray:
        if policy == "bayes":
            return self._posterior(client).score
        statistics, own_pairs = self._statistics, self._own_pairs(client)
        if policy == "beta":
            return singh.pooled_beta(statistics, statistics, own_pairs, client)
        model = _MODELS[policy]
        weights = singh.weights_of(self._weights, client, len(self.clients), model)
        return singh.total_trust(statistics, statistics, own_pairs, weights, model)

    def _acquaintance_keys(self, acquaintances: Iterable[tuple[Any, Any]]) -> np.ndarray:
        if isinstance(acquaintances, pd.DataFrame):
            acquaintances = acquaintances.itertuples(index=False, name=None)
        codes = []
        for pair in acquaintances:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError(f"acquaintances are pairs of clients; got {pair!r}")
            codes.append([self.clients.add(client) for client in pair])
        return singh.acquaintance_keys(*np.array(codes, np.int64).reshape(-1, 2).T)

    def _times(self, log: pd.DataFrame) -> np.ndarray | None:
        """The log's times, if any, which must not be before those of an earlier log."""
        time = tables.times(log, "the log")
        if time is not None and self._last_time is not None:
            if (time.dtype.kind == "M") != (self._last_time.dtype.kind == "M"):
                raise InputError("one log's times are dates and another's are numbers")
            if (early := time < self._last_time).any():
                why = f"is before the ledger's last, {self._last_time[0]}; load both logs as one"
                tables.refuse(log, "time", early, "the log", why)
        return time

    def _check_layout(self) -> None:
        """The kernels are compiled for one grid and number of slots, and would misread others."""
        if self._chances is CHANCES:
            return
        if (
            not np.array_equal(self._chances, CHANCES)
            or self._weights.reporter.shape[1] != singh.SLOTS
        ):
            raise InputError(
                "this ledger was saved with another grid of chances or number of weights; load it "
                "with the version that wrote it, or build it again from its log"
            )
        self._chances = CHANCES

    @cached_property
    def _row_by_key(self) -> dict[int, int]:
        return {key: row for row, key in enumerate(self._pair_keys)}

    def _rows(self, keys: list[int]) -> list[int]:
        """The row of each of these distinct pairs in the statistics, added if it is new."""
        self._check_layout()
        rows = self._row_by_key
        if unseen := [key for key in keys if key not in rows]:
            total = len(rows) + len(unseen)
            remedy = (
                f"they would need about {total * _BYTES_PER_PAIR / 1e9:.1f} GB, so group the "
                "clients, or keep a ledger per service"
            )
            check_limit(total, MAX_PAIRS, "the number of client-provider pairs", remedy)
            rows.update(zip(unseen, range(len(rows), total), strict=True))
            self._pair_keys.extend(unseen)
            self._make_room()
        return [rows[key] for key in keys]

    def _make_room(self) -> None:
        self._statistics = self._statistics.with_room(len(self._pair_keys), len(self.providers))
        self._weights = self._weights.with_room(len(self.clients))

    def _add(self, entries: np.ndarray) -> None:
        before, self.outcomes = self.outcomes, self.outcomes + len(entries)
        _add_outcomes(self._statistics, self._weights, entries, before)


@kernel
def _add_outcomes(
    statistics: PairStatistics, weights: singh.ReporterWeights, entries: np.ndarray, outcomes: int
) -> None:
    """Add each row of `entries` in turn, after `outcomes` earlier ones."""
    for row in range(len(entries)):
        pair, level = entries[row, _PAIR], entries[row, _LEVEL]
        client, provider = entries[row, _CLIENT], entries[row, _PROVIDER]
        singh.update_weights(weights, statistics, client, provider, level)
        add_outcome(statistics, pair, client, provider, level, outcomes + row)
        singh.refresh_trust(statistics, pair)


def _provider_list(providers: Iterable[Any]) -> list[Any]:
    if isinstance(providers, str) or not isinstance(providers, Iterable):
        raise InputError(f"expected a list of providers; got {providers!r}")
    return list(providers)
