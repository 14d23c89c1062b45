"""Checks of arguments. Each raises an error that names the argument and what it may be."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from bayestrust.core.errors import InputError, LimitError


def check_range(
    value: object,
    name: str,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    above_low: bool = False,
) -> float:
    """Return `value` as a float, if it is a finite number from `low` to `high`.

    With `above_low`, `low` itself is refused.
    """
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if math.isfinite(number) and low <= number <= high and not (above_low and number == low):
        return number
    bounds = [f"{'above' if above_low else 'at least'} {low:g}"] if low > -math.inf else []
    bounds += [f"at most {high:g}"] if high < math.inf else []
    wanted = f"a number that is {' and '.join(bounds)}" if bounds else "a finite number"
    raise InputError(f"{name} must be {wanted}; got {value!r}")


def check_prob(prob: float, name: str = "prob") -> None:
    if not isinstance(prob, Real) or not 0 < float(prob) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, such as 0.9; got {prob!r}")


def check_count(value: int, name: str, minimum: int = 1) -> None:
    if not _is_whole(value) or value < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}; got {value!r}")


def check_seed(seed: int) -> None:
    check_count(seed, "seed", minimum=0)


def check_n_jobs(n_jobs: int) -> None:
    if not _is_whole(n_jobs) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of workers, or -1 for all cores; got {n_jobs!r}")


def check_choice(value: object, choices: Collection[str], name: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_limit(size: float, limit: float, what: str, remedy: str) -> None:
    """Refuse a job that is past a stated limit.

    >>> check_limit(12_000, 10_000, "the number of settings", "try a coarse grid first")
    Traceback (most recent call last):
    bayestrust.core.errors.LimitError: the number of settings is 12,000 and the limit is 10,000; ...
    """
    if size > limit:
        raise LimitError(f"{what} is {size:,.0f} and the limit is {limit:,.0f}; {remedy}")


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
