"""The priors of the rating model, and the order of its latent dimensions."""

from dataclasses import dataclass, fields
from typing import NamedTuple

from bayestrust.core.checks import check_count, check_limit, check_range

MAX_RANK = 200
AMPLITUDE_WIDTH = 1.0  # of the amplitude's log-normal prior, whose median is 1
# Each user and item has a bias, and then latent factors. A user's first factor is the sensitivity
# to an item's bias, so an item's first factor repeats its bias.
BIAS, SENSITIVITY = 0, 1
# Stored draws keep the bias apart, so their packed rows have the noise in its place.
NOISE = BIAS


class LogNormal(NamedTuple):
    median: float
    width: float  # the standard deviation of the log


class Hyperpriors(NamedTuple):
    """The priors, in the form that kernels take."""

    bias: LogNormal
    factor: LogNormal
    noise_shape: LogNormal
    feature: float
    cutpoint: float
    slope: float


@dataclass(frozen=True)
class Priors:
    """Priors of the rating model, in units of the standard deviation of a typical rating's noise.

    Parameters
    ----------
    rank : int, default 11
        The number of latent factors. A user's first is the sensitivity to an item's bias. With 0
        the model has biases only.
    features : int, default 40
        The number of principal components of who rated what, which set the prior means.
    effect : float, default 0.5
        The median of the log-normal prior on the sd of the users' biases, and of the items'.
    taste : float, default 0.3
        The same for each latent factor.
    noise_shape : float, default 6
        The median of the log-normal prior on the Gamma shape of the noise precisions.
    feature : float, default 0.033
        The prior sd of a feature's coefficient.
    cutpoint : float, default 4
        The prior sd of a cutpoint.
    slope : float, default 1
        The prior sd of a covariate's slope.

    Examples
    --------
    >>> Priors(rank=0).rank  # biases only
    0
    """

    rank: int = 11
    features: int = 40
    effect: float = 0.5
    taste: float = 0.3
    noise_shape: float = 6.0
    feature: float = 0.033
    cutpoint: float = 4.0
    slope: float = 1.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int:
                check_count(value, field.name, minimum=0)
                check_limit(value, MAX_RANK, field.name, "use fewer")
            else:
                check_range(value, field.name, 0, above_low=True)

    @classmethod
    def with_tastes(cls, tastes: int) -> "Priors":
        """The default priors for the argument `tastes` of other calls.

        Parameters
        ----------
        tastes : int
            The number of latent factors beside the sensitivity. With 0 the model has biases only.

        Returns
        -------
        Priors

        Examples
        --------
        >>> Priors.with_tastes(5).rank, Priors.with_tastes(0).rank
        (6, 0)
        """
        return cls(rank=tastes + 1) if tastes else cls(rank=0, features=0)

    @property
    def hyperpriors(self) -> Hyperpriors:
        """The priors in the form that kernels take."""
        # Factors grow and shrink together, through the amplitude. Free to switch on and off one by
        # one, weak ones would mix slowly.
        return Hyperpriors(
            LogNormal(float(self.effect), 1.0),
            LogNormal(float(self.taste), 0.35),
            LogNormal(float(self.noise_shape), 0.5),
            float(self.feature),
            float(self.cutpoint),
            float(self.slope),
        )
