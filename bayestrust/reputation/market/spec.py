"""A market's specification, and the outcomes that its providers would give."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
from scipy.special import betaincc

from bayestrust.core.checks import check_choice, check_count
from bayestrust.core.errors import InputError
from bayestrust.core.specs import read_spec
from bayestrust.reputation.book import FIRST_SUCCESS, NONE
from bayestrust.reputation.market.play import Cast, check_size

# The Beta distribution of the error in [0, 1] that each type of provider makes.
ERRORS = {"honest": (1, 6), "neutral": (3, 4), "random": (1, 1), "dishonest": (6, 1)}
_SHARES = ("acquainted", "liars", "colluders", "newcomers")


@dataclass(frozen=True)
class Providers:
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
        check_choice(self.type, ERRORS, "a provider's type")
        check_count(self.count, "count")
        check_count(self.turns, "turns", 0)
        check_count(self.joins, "joins")
        if not isinstance(self.promoted, bool):
            raise InputError(f"promoted must be true or false; got {self.promoted!r}")


@dataclass(frozen=True)
class Market:
    """Clients who each use one provider a round. docs/reputation.md describes the fields."""

    providers: tuple[Providers, ...]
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
            share = getattr(self, name)
            if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) <= 1:
                raise InputError(f"{name} must be a share from 0 to 1; got {share!r}")
        if self.liars + self.colluders > 1:
            raise InputError("liars and colluders are different clients: their shares exceed 1")
        if not any(group.joins == 1 for group in self.providers):
            raise InputError("at least one provider must be there from round 1")
        if self._count(self.newcomers) == self.clients:
            raise InputError("at least one client must be there from round 1: lower newcomers")
        if self.newcomers and self.newcomers_join > self.rounds:
            raise InputError(f"newcomers_join is {self.newcomers_join}, after the last round")
        if self.colluders and sum(group.count for group in self.providers if group.promoted) != 1:
            raise InputError("colluders need exactly one provider with promoted = true")
        check_size(self.rounds, self.clients, sum(group.count for group in self.providers))

    @classmethod
    def read(cls, scenario: str | PathLike[str], changes: Mapping[str, Any]) -> Market:
        spec = {**read_spec(scenario, "markets"), **changes}
        try:
            groups = spec.get("providers")
            if not isinstance(groups, list) or not all(isinstance(g, Mapping) for g in groups):
                raise InputError("providers must be a list of tables, each with a type")
            providers = tuple(Providers(**_known(Providers, {"type": None, **g})) for g in groups)
            return cls(**_known(cls, {**spec, "providers": providers}))
        except InputError as error:
            raise type(error)(f"market {scenario}: {error}") from None

    @property
    def client_ids(self) -> list[Any]:
        return list(range(1, self.clients + 1))

    @property
    def provider_ids(self) -> list[Any]:
        return [f"{group.type}-{number}" for number, group in enumerate(self._each, 1)]

    def cast(self, rng: np.random.Generator) -> Cast:
        place = rng.permutation(self.clients)
        promoted = [number for number, group in enumerate(self._each) if group.promoted]
        liars = place < self._count(self.liars)
        colluders = (place >= self.clients - self._count(self.colluders)) & ~liars
        return Cast(liars, colluders, [*promoted, NONE][0], self.acquainted)

    def outcomes(self, rounds: slice, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """By round, client and provider: the level it would give, and its chance of success."""
        each = self._each
        index = np.arange(rounds.start, rounds.stop)[:, None]
        turns = np.array([group.turns or self.rounds for group in each])
        turned = (index // turns % 2 == 1)[..., None]
        shapes = np.array([ERRORS[group.type] for group in each] + [ERRORS["dishonest"]])
        # The error's quarters are H, M, L and VL, so these are P(level <= VL, L, M).
        below = betaincc(shapes[:, :1], shapes[:, 1:], [0.75, 0.5, 0.25])
        below = np.where(turned, below[-1], below[:-1])[:, None]
        draws = rng.random((len(index), self.clients, len(each)))
        levels = np.sum([draws >= below[..., level] for level in range(3)], axis=0, dtype=np.int8)
        offered = index + 1 >= np.array([group.joins for group in each])
        settled = np.arange(self.clients) < self.clients - self._count(self.newcomers)
        present = settled | (index + 1 >= self.newcomers_join)
        levels[~(present[:, :, None] & offered[:, None])] = NONE
        return levels, np.broadcast_to(1 - below[..., FIRST_SUCCESS - 1], levels.shape)

    @property
    def _each(self) -> list[Providers]:
        return [group for group in self.providers for _ in range(group.count)]

    def _count(self, share: float) -> int:
        return round(share * self.clients)


def _known(kind: type, given: dict[str, Any]) -> dict[str, Any]:
    names = [field.name for field in fields(kind)]
    for key in given:
        if key not in names:
            raise InputError(f"unknown setting {key!r}; the settings are {', '.join(names)}")
    return given
