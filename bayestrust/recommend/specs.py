"""Algorithms from TOML: a ready-made configuration, or the user's own file."""

from dataclasses import fields
from os import PathLike
from typing import Any

from bayestrust.core.checks import check_choice
from bayestrust.core.errors import InputError
from bayestrust.core.specs import read_spec
from bayestrust.recommend.base import Algorithm
from bayestrust.recommend.hybrid import Combinatorial, Composite
from bayestrust.recommend.random_propagation import RandomPropagation
from bayestrust.recommend.trust_weighted import TrustWeighted
from bayestrust.recommend.user_cf import DistrustFiltered, UserCF

_ALGORITHMS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        UserCF,
        DistrustFiltered,
        TrustWeighted,
        RandomPropagation,
        Combinatorial,
        Composite,
    )
}


def from_spec(source: str | PathLike[str]) -> Algorithm:
    """Build an algorithm from a ready-made configuration or a TOML file.

    Parameters
    ----------
    source : str or path-like
        A ready-made name, such as "trust-weighted", or the path of a TOML file. In the file,
        `algorithm` names the class and the other keys are its settings, with "all" for no limit.

    Returns
    -------
    Algorithm
        The configured algorithm.

    Examples
    --------
    >>> import bayestrust as bt
    >>> bt.recommend.from_spec("trust-weighted")
    TrustWeighted(depth=2, neighbours=40, sigma=0.0)
    """
    settings = read_spec(source, "recommenders")
    try:
        name = settings.pop("algorithm", None)
        check_choice(name, _ALGORITHMS, "algorithm")
        known = [field.name for field in fields(_ALGORITHMS[name])]
        for key in settings:
            check_choice(key, known, f"a setting of {name}")
        return _ALGORITHMS[name](**{k: None if v == "all" else v for k, v in settings.items()})
    except InputError as error:
        raise type(error)(f"{source}: {error}") from error
