"""Priors over a variable's background rate and the strengths of its causes, and over tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayestrust.core.checks import check_range
from bayestrust.core.errors import InputError

_MIN_SHAPE, _MAX_SHAPE = (0.1, 1e6)
_MAX_TILT = 200.0

type Signs = Sequence[bool] | np.ndarray  # for each cause, whether it prevents


class BetaShapes(NamedTuple):
    """The parameters of an independent Beta(a, b) prior on each weight, the background first."""

    a: np.ndarray
    b: np.ndarray


class PriorMixture(NamedTuple):
    """The form that every prior takes for integration: a sum of products over the weights.

    The density is the sum over components of exp(log_scale) times, for each weight w (the
    background first), w^(a - 1) (1 - w)^(b - 1) exp(tilt w).
    """

    log_scale: np.ndarray  # (components,)
    a: np.ndarray  # (components, weights)
    b: np.ndarray
    tilt: np.ndarray

    def beta_shapes(self) -> BetaShapes:
        """The Beta part of the density, which all components share."""
        return BetaShapes(self.a[0], self.b[0])


@dataclass(frozen=True)
class Uniform:
    """The prior under which every strength and every background rate is equally likely.

    References
    ----------
    T. L. Griffiths and J. B. Tenenbaum (2005). Structure and strength in causal induction.
    *Cognitive Psychology* 51, 334-384.

    Examples
    --------
    >>> import bayestrust as bt
    >>> round(bt.causal_support([[6, 2], [4, 4]], prior=Uniform()), 3)
    0.374
    """


@dataclass(frozen=True)
class Beta:
    """Independent Beta priors on the strength of every edge and on every background rate.

    Parameters
    ----------
    a, b : float
        The shapes of each strength's prior, from 0.1 to a million.
    background : pair of float
        The shapes of each background rate's prior.

    Examples
    --------
    If a cause would be strong, a small difference is evidence against it:

    >>> import bayestrust as bt
    >>> bt.causal_support([[6, 2], [4, 4]], prior=Beta(8, 1)) < 0
    True
    """

    a: float
    b: float
    background: tuple[float, float] = (1, 1)

    def __post_init__(self) -> None:
        if np.shape(self.background) != (2,):
            raise InputError(f"background must be a pair such as (1, 9); got {self.background!r}")
        object.__setattr__(self, "background", tuple(self.background))
        for value in (self.a, self.b, *self.background):
            check_range(value, "each shape of a Beta prior", _MIN_SHAPE, _MAX_SHAPE)


@dataclass(frozen=True)
class SparseStrong:
    """The sparse-and-strong prior, which expects few causes, and strong ones.

    It is defined for variables with at most one cause.

    Parameters
    ----------
    alpha : float
        How much it favours either the cause or the background acting alone, from 0 to 200.
    beta : float
        How much it favours a cause that always works, from 0 to 200. The authors use 20 to judge
        whether there is an edge, and 0 to estimate its strength.

    References
    ----------
    H. Lu, A. L. Yuille, M. Liljeholm, P. W. Cheng and K. J. Holyoak (2008). Bayesian generic
    priors for causal learning. *Psychological Review* 115, 955-984.

    Examples
    --------
    >>> import bayestrust as bt
    >>> perfect = [[8, 0], [0, 8]]
    >>> bt.causal_support(perfect, prior=SparseStrong()) > bt.causal_support(perfect)
    True
    """

    alpha: float = 5
    beta: float = 20

    def __post_init__(self) -> None:
        check_range(self.alpha, "alpha", 0, _MAX_TILT)
        check_range(self.beta, "beta", 0, _MAX_TILT)


@dataclass(frozen=True)
class Dirichlet:
    """The prior on a table of probabilities, as imagined trials spread over its cells.

    Markov equivalent graphs get equal evidence under it.

    Parameters
    ----------
    sample_size : float
        The number of imagined trials, from 0.01 to 10,000.
    skew : float
        From 0 to 1. A cell's share follows the product of its levels' frequencies in the data,
        raised to this power. With 0 all cells are alike, which is the BDeu score.

    References
    ----------
    D. Heckerman, D. Geiger and D. M. Chickering (1995). Learning Bayesian networks: the
    combination of knowledge and statistical data. *Machine Learning* 20, 197-243.

    Examples
    --------
    >>> Dirichlet(10)
    Dirichlet(sample_size=10, skew=0)
    """

    sample_size: float
    skew: float = 0

    def __post_init__(self) -> None:
        check_range(self.sample_size, "sample_size", 0.01, 10_000)
        check_range(self.skew, "skew", 0, 1)


type Prior = Uniform | Beta | SparseStrong

UNIFORM = Uniform()
WEAK_TABLE = Dirichlet(2)  # gives a binary variable without parents the uniform prior


def check_prior(prior: object) -> None:
    if not isinstance(prior, Uniform | Beta | SparseStrong):
        raise InputError(
            f"prior must be bt.causal.Uniform(), Beta(a, b) or SparseStrong(); got {prior!r}"
        )


def check_table_prior(prior: object) -> None:
    if not isinstance(prior, Dirichlet):
        raise InputError(f"table_prior must be such as bt.causal.Dirichlet(10); got {prior!r}")


def check_causes(prior: Prior, n_causes: int) -> None:
    """Refuse a prior that is not defined for a variable with so many causes."""
    if isinstance(prior, SparseStrong) and n_causes > 1:
        raise InputError(
            "the sparse-and-strong prior is defined for variables with at most one cause; "
            "with more, use a Beta prior such as Beta(4, 1)"
        )


def prior_mixture(
    prior: Prior, preventive: Signs, only_prevented: bool = False, backgrounds: int = 1
) -> PriorMixture:
    """The prior's density over the weights of one variable, whose causes have these signs.

    `only_prevented` says that every edge that a rival graph proposes into the variable is
    preventive. The sparse-and-strong prior then expects a high background rate without the edge.
    """
    from scipy.special import betaln  # not at the top: uniform support needs no SciPy

    check_causes(prior, len(preventive))
    if isinstance(prior, SparseStrong):
        return _sparse_strong_mixture(prior, preventive, only_prevented)
    beta = prior if isinstance(prior, Beta) else Beta(1, 1)
    pairs = [beta.background] * backgrounds + [(beta.a, beta.b)] * len(preventive)
    a, b = (np.array([shapes], float) for shapes in zip(*pairs, strict=True))
    log_scale = -sum(betaln(a, b).ravel().tolist())
    return PriorMixture(np.array([log_scale]), a, b, tilt=np.zeros_like(a))


def parse_prior(text: str) -> Prior:
    """A prior as a file or a command line spells it.

    >>> parse_prior("beta(4, 1)"), parse_prior("sparse-strong")
    (Beta(a=4.0, b=1.0, background=(1, 1)), SparseStrong(alpha=5, beta=20))
    """
    name, _, inside = str(text).lower().replace(" ", "").removesuffix(")").partition("(")
    try:
        values = [float(part) for part in inside.split(",")] if inside else []
    except ValueError:
        name, values = "", []
    match name, values:
        case "uniform", []:
            return UNIFORM
        case "beta", [a, b]:
            return Beta(a, b)
        case "beta", [a, b, background_a, background_b]:
            return Beta(a, b, (background_a, background_b))
        case "sparse-strong", [] | [_, _]:
            return SparseStrong(*values)
    raise InputError(
        f"{text!r} is not a prior; write uniform, beta(A, B), "
        "beta(A, B, BACKGROUND_A, BACKGROUND_B), sparse-strong or sparse-strong(ALPHA, BETA)"
    )


def prior_label(prior: Prior) -> str:
    """The shortest spelling that `parse_prior` reads back."""
    match prior:
        case Beta(a, b, (1, 1)):
            return f"beta({a:g}, {b:g})"
        case Beta(a, b, (background_a, background_b)):
            return f"beta({a:g}, {b:g}, {background_a:g}, {background_b:g})"
        case SparseStrong(alpha, beta):
            return f"sparse-strong({alpha:g}, {beta:g})"
    return "uniform"


def _sparse_strong_mixture(
    prior: SparseStrong, preventive: Signs, only_prevented: bool
) -> PriorMixture:
    alpha, beta = prior.alpha, prior.beta
    # Each row has the coefficients of the background and the strength in one exponential term of
    # the published density.
    if len(preventive) == 0:
        terms = [[alpha]] if only_prevented else [[-alpha], [alpha]]
    elif preventive[0]:
        terms = [[alpha, beta + alpha], [alpha, beta - alpha]]
    else:
        terms = [[-alpha, beta + alpha], [alpha, beta - alpha]]
    tilt = np.array(terms, float)
    constants = np.zeros(len(tilt))
    if len(preventive) == 0 or preventive[0]:
        # Apart from a common factor, one term holds 1 - w where the other holds w.
        constants[tilt[:, -1].argmax()] = -alpha
    log_integrals = np.vectorize(_log_mean_exp)(tilt).sum(axis=1)
    log_scale = constants - np.logaddexp.reduce(constants + log_integrals)
    return PriorMixture(log_scale, a=np.ones_like(tilt), b=np.ones_like(tilt), tilt=tilt)


def _log_mean_exp(tilt: float) -> float:
    """ln of the integral of exp(tilt w) over [0, 1]."""
    return math.log(math.expm1(tilt) / tilt) if tilt else 0.0
