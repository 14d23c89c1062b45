"""What a simulated market and a recorded one both offer to the policies that play in them."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from bayestrust.core.checks import check_limit

MAX_CLIENTS, MAX_PAIRS, MAX_INTERACTIONS = 5_000, 1_000_000, 10_000_000


class ClientRoles(NamedTuple):
    """Who misreports in one repeat."""

    liars: np.ndarray  # per client: whether it reports the opposite level
    colluders: np.ndarray  # per client: whether it reports H for the promoted provider each round
    promoted: int  # a provider, or NONE


class PotentialOutcomes(NamedTuple):
    """What each provider would give each client in each round, by round, client and provider."""

    levels: np.ndarray  # NONE where the provider is not on offer
    chances: np.ndarray  # the true probability of success


class MarketEnvironment(Protocol):
    """A simulated market, or a recording of a real one."""

    @property
    def rounds(self) -> int: ...
    @property
    def acquainted(self) -> float: ...  # the share of pairs of clients who are acquaintances
    @property
    def client_ids(self) -> list[Any]: ...
    @property
    def provider_ids(self) -> list[Any]: ...
    def roles(self, rng: np.random.Generator) -> ClientRoles: ...
    def outcomes(self, rounds: slice, rng: np.random.Generator) -> PotentialOutcomes: ...


def check_size(rounds: int, clients: int, providers: int) -> None:
    """Refuse a market that is too large to play."""
    for size, limit, what, fewer in (
        (clients, MAX_CLIENTS, "clients", "clients"),
        (clients * providers, MAX_PAIRS, "client-provider pairs", "clients or providers"),
        (clients * rounds, MAX_INTERACTIONS, "interactions in a repeat", "clients or rounds"),
    ):
        check_limit(size, limit, f"the number of {what}", f"use fewer {fewer}")
