"""Similar and trusted people together: eqs. 12 to 14 of Gao, Baras and Golbeck (2015)."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bayestrust.recommend.base import Algorithm
from bayestrust.recommend.inputs import Inputs
from bayestrust.recommend.trust_weighted import TrustWeighted
from bayestrust.recommend.user_cf import DistrustFiltered, UserCF, rebased
from bayestrust.recommend.votes import Votes, pool


@dataclass(frozen=True)
class _Hybrid(Algorithm):
    depth: int = 2
    _: KW_ONLY
    neighbours: int | None = 40
    sigma: float = 0.0
    similarity: str = "pearson"
    min_common: int = 1

    def __post_init__(self) -> None:
        self._linked(), self._similar()  # each part checks its own settings

    def _linked(self) -> TrustWeighted:
        return TrustWeighted(self.depth, neighbours=self.neighbours, sigma=self.sigma)

    def _similar(self) -> UserCF:
        return UserCF(**self._similarity_settings())

    def _similarity_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("neighbours", "similarity", "min_common")}


@dataclass(frozen=True, kw_only=True)
class Combinatorial(_Hybrid):
    """alpha * `DistrustFiltered` + (1 - alpha) * `TrustWeighted` (eqs. 12 and 13).

    alpha = sum s / (sum s + sum |w|), over the similar users and the links that gave an answer.
    """

    eta: float = 0.0

    def votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        # The two sets of weights sum to sum |w| and sum s, so pooling them applies alpha.
        return pool(*(part.votes(inputs, user, item) for part in (self._linked(), self._similar())))

    def _similar(self) -> UserCF:
        return DistrustFiltered(eta=self.eta, **self._similarity_settings())


@dataclass(frozen=True)
class Composite(_Hybrid):
    """One weighted mean of r - b over trusted, mirrored and similar ratings, plus b_ik (eq. 14).

    Someone who is both similar and linked counts by the link.
    """

    def votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        linked = self._linked().votes(inputs, user, item)
        value = rebased(inputs, linked.value, linked.person, user[linked.pair])
        similar = self._similar().votes(inputs, user, item)
        similar.weight[inputs.trust(user[similar.pair], similar.person) != 0] = 0
        return pool(linked._replace(value=value), similar)
