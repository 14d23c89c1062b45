"""Similar and trusted people together: eqs. 12 to 14 of Gao, Baras and Golbeck (2015)."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bayestrust.recommend.base import Algorithm
from bayestrust.recommend.inputs import Inputs
from bayestrust.recommend.trust_weighted import TrustWeighted
from bayestrust.recommend.user_cf import DistrustFiltered, UserCF, shift_to_user
from bayestrust.recommend.votes import Votes, merge_votes


@dataclass(frozen=True)
class _Hybrid(Algorithm):
    """The settings of an algorithm with a trust-based part and a similarity-based part."""

    depth: int = 2
    _: KW_ONLY
    neighbours: int | None = 40
    sigma: float = 0.0
    similarity: str = "pearson"
    min_common: int = 1

    def __post_init__(self) -> None:
        # Each part checks its own settings.
        self._linked()
        self._similar()

    def _linked(self) -> TrustWeighted:
        return TrustWeighted(self.depth, neighbours=self.neighbours, sigma=self.sigma)

    def _similar(self) -> UserCF:
        return UserCF(**self._similarity_settings())

    def _similarity_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("neighbours", "similarity", "min_common")}


@dataclass(frozen=True, kw_only=True)
class Combinatorial(_Hybrid):
    """A mixture of `DistrustFiltered` and `TrustWeighted` (eqs. 12 and 13 of Gao et al.).

    The first has the share alpha = sum s / (sum s + sum |w|), over the similarities s and the link
    weights w that gave an answer. Where only one of the two has an answer, it counts in full.

    Parameters
    ----------
    depth : int, default 2
        The largest number of links from the user to a rater, at most 10.
    neighbours : int or None, default 40
        How many similar raters count, and how many trusted neighbours; None means all.
    sigma : float, default 0
        Links with |w| below this are ignored. From 0 to 1.
    similarity : {"pearson", "msd"}, default "pearson"
        Pearson's correlation over the common items, or 1 / (1 + mean squared difference).
    min_common : int, default 1
        The number of items that a rater must share with the user.
    eta : float, default 0
        A similar rater to whom the user's link weighs less than this is left out. From -1 to 1.

    References
    ----------
    P. Gao, J. S. Baras and J. Golbeck (2015). Trust-aware Social Recommender System Design.
    ICISSP 2015 Doctoral Consortium.

    Examples
    --------
    The similar users b and c give 3, the trusted b gives 4, and alpha is 2 / 2.5.

    >>> import pandas as pd
    >>> import bayestrust as bt
    >>> ratings = pd.DataFrame(
    ...     {"user": list("aabbbccc"), "item": list("xyxykxyk"), "rating": [1, 5, 1, 5, 4, 1, 5, 2]}
    ... )
    >>> pairs = pd.DataFrame({"user": ["a"], "item": ["k"]})
    >>> links = pd.DataFrame({"source": ["a"], "target": ["b"], "weight": [0.5]})
    >>> data = bt.Dataset(ratings, links, scale=(1, 5))
    >>> bt.recommend.Combinatorial().predict(data, pairs).round(2)
    array([3.2])
    """

    eta: float = 0.0

    def _votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        linked = self._linked()._votes(inputs, user, item)
        similar = self._similar()._votes(inputs, user, item)
        # The two sets of weights sum to sum |w| and sum s, so merging them applies alpha.
        return merge_votes(linked, similar)

    def _similar(self) -> UserCF:
        return DistrustFiltered(eta=self.eta, **self._similarity_settings())


@dataclass(frozen=True)
class Composite(_Hybrid):
    """One weighted mean over trusted, distrusted and similar raters (eq. 14 of Gao et al.).

    The prediction is the user's baseline plus the mean of each rating less its rater's baseline.
    Trusted and mirrored ratings weigh |w|, as in `TrustWeighted`, and the others weigh their
    similarity, as in `UserCF`. A similar rater with a direct link counts by the link alone.

    Parameters
    ----------
    depth : int, default 2
        The largest number of links from the user to a rater, at most 10.
    neighbours : int or None, default 40
        How many similar raters count, and how many trusted neighbours; None means all.
    sigma : float, default 0
        Links with |w| below this are ignored. From 0 to 1.
    similarity : {"pearson", "msd"}, default "pearson"
        Pearson's correlation over the common items, or 1 / (1 + mean squared difference).
    min_common : int, default 1
        The number of items that a rater must share with the user.

    References
    ----------
    P. Gao, J. S. Baras and J. Golbeck (2015). Trust-aware Social Recommender System Design.
    ICISSP 2015 Doctoral Consortium.

    Examples
    --------
    The trusted b gave 4 and weighs 0.5. The similar c gave 2 and weighs 1.

    >>> import pandas as pd
    >>> import bayestrust as bt
    >>> ratings = pd.DataFrame(
    ...     {"user": list("aabbbccc"), "item": list("xyxykxyk"), "rating": [1, 5, 1, 5, 4, 1, 5, 2]}
    ... )
    >>> pairs = pd.DataFrame({"user": ["a"], "item": ["k"]})
    >>> links = pd.DataFrame({"source": ["a"], "target": ["b"], "weight": [0.5]})
    >>> data = bt.Dataset(ratings, links, scale=(1, 5))
    >>> bt.recommend.Composite().predict(data, pairs).round(2)
    array([2.69])
    """

    def _votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        linked = self._linked()._votes(inputs, user, item)
        value = shift_to_user(inputs, linked.value, linked.person, user[linked.pair])
        similar = self._similar()._votes(inputs, user, item)
        similar.weight[inputs.trust(user[similar.pair], similar.person) != 0] = 0
        return merge_votes(linked._replace(value=value), similar)
