"""A market's specification, and the outcomes that its providers would give."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from os import PathLike
from typing import Any

import numpy as np
from scipy.special import betaincc

from bayestrust.core.checks import check_choice, check_count, check_range
from bayestrust.core.errors import InputError
from bayestrust.core.specs import read_spec
from bayestrust.reputation.market.environment import ClientRoles, PotentialOutcomes, check_size
from bayestrust.reputation.outcomes import FIRST_SUCCESS, HIGH
from bayestrust.reputation.rows import NONE

# The Beta distribution of the error in [0, 1] that each type of provider makes.
_ERROR_SHAPES = {"honest": (1, 6), "neutral": (3, 4), "random": (1, 1), "dishonest": (6, 1)}
_SHARES = ("acquainted", "liars", "colluders", "newcomers")


@dataclass(frozen=True)
class ProviderGroup:
    """`count` providers of one type, on offer from the round `joins`.

    With `turns`, they are dishonest in every second stretch of that many rounds. Colluders praise
    the one that is `promoted`.
    """

    type: str
    count: int = 1
    turns: int = 0
    joins: int = 1
    promoted: bool = False

    def __post_init__(self) -> None:
        check_choice(self.type, _ERROR_SHAPES, "a provider's type")
        check_count(self.count, "count")
        check_count(self.turns, "turns", 0)
        check_count(self.joins, "joins")
        if not isinstance(self.promoted, bool):
            raise InputError(f"promoted must be true or false; got {self.promoted!r}")


@dataclass(frozen=True)
class Market:
    """Clients who each use one provider a round.

    `acquainted` is the share of pairs of clients who start at full weight in Models 1 and 2.
    `liars`, `colluders` and `newcomers` are shares of the clients: those who report the opposite
    level, who praise the promoted provider, and who arrive in the round `newcomers_join`.
    """

    providers: tuple[ProviderGroup, ...]
    clients: int = 50
    rounds: int = 100
    acquainted: float = 0.2
    liars: float = 0.0
    colluders: float = 0.0
    newcomers: float = 0.0
    newcomers_join: int = 51

    def __post_init__(self) -> None:
        for name in ("clients", "rounds", "newcomers_join"):
            check_count(getattr(self, name), name)
        for name in _SHARES:
            check_range(getattr(self, name), f"the share {name}", 0, 1)
        if self.liars + self.colluders > 1:
            raise InputError("liars and colluders are different clients: their shares exceed 1")
        if not any(group.joins == 1 for group in self.providers):
            raise InputError("at least one provider must be there from round 1")
        if self._clients_in(self.newcomers) == self.clients:
            raise InputError("at least one client must be there from round 1: lower newcomers")
        if self.newcomers and self.newcomers_join > self.rounds:
            raise InputError(f"newcomers_join is {self.newcomers_join}, after the last round")
        if self.colluders and sum(group.count for group in self.providers if group.promoted) != 1:
            raise InputError("colluders need exactly one provider with promoted = true")
        check_size(self.rounds, self.clients, sum(group.count for group in self.providers))

    @classmethod
    def read(cls, scenario: str | PathLike[str], changes: Mapping[str, Any]) -> Market:
        """A ready-made market or a TOML file, with some of its settings replaced."""
        spec = {**read_spec(scenario, "markets"), **changes}
        try:
            groups = spec.get("providers")
            if not isinstance(groups, list) or not all(isinstance(g, Mapping) for g in groups):
                raise InputError("providers must be a list of tables, each with a type")
            providers = tuple(
                ProviderGroup(**_checked_settings(ProviderGroup, {"type": None, **g}))
                for g in groups
            )
            return cls(**_checked_settings(cls, {**spec, "providers": providers}))
        except InputError as error:
            raise type(error)(f"market {scenario}: {error}") from None

    @property
    def client_ids(self) -> list[Any]:
        return list(range(1, self.clients + 1))

    @property
    def provider_ids(self) -> list[Any]:
        return [f"{group.type}-{number}" for number, group in enumerate(self._group_of_each, 1)]

    def roles(self, rng: np.random.Generator) -> ClientRoles:
        """Draw who lies and who colludes. Nobody does both."""
        place = rng.permutation(self.clients)
        promoted = [number for number, group in enumerate(self._group_of_each) if group.promoted]
        liars = place < self._clients_in(self.liars)
        colluders = (place >= self.clients - self._clients_in(self.colluders)) & ~liars
        return ClientRoles(liars, colluders, promoted[0] if promoted else NONE)

    def outcomes(self, rounds: slice, rng: np.random.Generator) -> PotentialOutcomes:
        """Draw the level that each provider would give each client in these rounds."""
        groups = self._group_of_each
        index = np.arange(rounds.start, rounds.stop)[:, None]
        stretch = np.array([group.turns or self.rounds for group in groups])
        turned = (index // stretch % 2 == 1)[..., None]
        usual = np.array([_level_cdf(group.type) for group in groups])
        cdf = np.where(turned, _level_cdf("dishonest"), usual)[:, None]
        draws = rng.random((len(index), self.clients, len(groups)))
        levels = np.sum([draws >= cdf[..., level] for level in range(HIGH)], axis=0, dtype=np.int8)
        offered = index + 1 >= np.array([group.joins for group in groups])
        founder = np.arange(self.clients) < self.clients - self._clients_in(self.newcomers)
        present = founder | (index + 1 >= self.newcomers_join)
        levels[~(present[:, :, None] & offered[:, None])] = NONE
        chances = np.broadcast_to(1 - cdf[..., FIRST_SUCCESS - 1], levels.shape)
        return PotentialOutcomes(levels, chances)

    @property
    def _group_of_each(self) -> list[ProviderGroup]:
        """The group of each single provider."""
        return [group for group in self.providers for _ in range(group.count)]

    def _clients_in(self, share: float) -> int:
        return round(share * self.clients)


@cache
def _level_cdf(provider_type: str) -> np.ndarray:
    """P(level <= VL, L and M). The four quarters of the error's range give H, M, L and VL."""
    return betaincc(*_ERROR_SHAPES[provider_type], [0.75, 0.5, 0.25])


def _checked_settings(kind: type, given: dict[str, Any]) -> dict[str, Any]:
    """`given`, if all of its keys are fields of the dataclass `kind`."""
    names = [field.name for field in fields(kind)]
    for key in given:
        if key not in names:
            raise InputError(f"unknown setting {key!r}; the settings are {', '.join(names)}")
    return given
