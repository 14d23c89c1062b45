"""From what users log, a level's name, a flag or a measured value, to the four levels."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.data.yes_no import NO, YES

# Three values that just earn L, M and H, or one condition for success such as "<=0.5".
type Thresholds = tuple[float, float, float] | str
type GivenThresholds = Sequence[float] | float | str | None

LEVELS = ("VL", "L", "M", "H")
VERY_LOW, LOW, MEDIUM, HIGH = range(4)
FIRST_SUCCESS = MEDIUM  # This level and those above it are successes.
# What stands in place of a level where there is none.
UNKNOWN_NAME, NEGATIVE = -1, -2

FAILURES = ("failure", "failed", "fail", "error", "timeout", "timed out", "timed_out")
_SPELLINGS = (
    ("vl", "very low", "very_low", "very-low", *FAILURES, *NO),
    ("l", "low"),
    ("m", "medium"),
    ("h", "high", "success", "ok", *YES),
)
_CODES = {name: code for code, names in enumerate(_SPELLINGS) for name in names}
_BINARY = {"0": VERY_LOW, "0.0": VERY_LOW, "1": HIGH, "1.0": HIGH}
_COMPARISONS = {"<=": np.less_equal, "<": np.less, ">=": np.greater_equal, ">": np.greater}
_CONDITION = re.compile(r"\s*([<>]=?)?\s*(.*)", re.DOTALL)


def checked_thresholds(thresholds: GivenThresholds) -> Thresholds | None:
    """Three floats that strictly rise or strictly fall, one condition, or None."""
    if thresholds is None:
        return None
    try:
        if isinstance(thresholds, str):
            sign, number = _condition(thresholds)
        elif len(marks := np.atleast_1d(thresholds)) == 1 and marks.dtype.kind in "iuf":
            sign, number = "<=", float(marks[0])
        else:
            low, medium, high = (float(mark) for mark in marks if not isinstance(mark, str))
            if low < medium < high or low > medium > high:
                return low, medium, high
            number = math.nan
        if math.isfinite(number):
            return f"{sign}{number}"
    except (TypeError, ValueError):
        pass
    raise InputError(
        "thresholds are the three values that just earn L, M and H: rising if more is better, such "
        "as 0.25, 0.5, 0.75, or falling if less is, such as 5, 1, 0.3; or one condition for "
        f"success, such as '<=0.5' or '>=4'; got {thresholds!r}"
    )


def level_of(outcome: Any, thresholds: Thresholds | None) -> int:
    """The level of one outcome: a level's name, true or false, or a measured value."""
    if thresholds is None:
        code = level_of_name(outcome)
    elif outcome is None or outcome is pd.NA:
        code = VERY_LOW
    elif isinstance(outcome, Real) and not isinstance(outcome, bool):
        code = int(level_of_value(np.float64(outcome), thresholds))
    else:
        code = level_of_name(outcome, binary=False)
    if code < 0:
        raise InputError(f"the outcome {outcome!r} {why_refused(code, thresholds)}")
    return code


def level_of_name(outcome: Any, *, binary: bool = True) -> int:
    """The level that a word stands for, and with `binary` also 0 or 1; else UNKNOWN_NAME."""
    name = str(outcome).strip().casefold()
    return _CODES.get(name, _BINARY.get(name, UNKNOWN_NAME) if binary else UNKNOWN_NAME)


def level_of_value(value: Any, thresholds: Thresholds) -> Any:
    """The level of a value, or of each of an array. NaN, a call without an answer, is VL."""
    if isinstance(thresholds, str):
        sign, best = _condition(thresholds)
        level, falling = HIGH * _COMPARISONS[sign](value, best), sign[0] == "<"
    else:
        best, falling = thresholds[2], thresholds[2] < thresholds[0]
        level = sum(value <= mark if falling else value >= mark for mark in thresholds)
    # A code for failure such as -1 would pass for the fastest answer of all.
    return np.where(value < 0, NEGATIVE, level) if falling and best > 0 else level


def why_refused(code: int, thresholds: Thresholds | None) -> str:
    if code == NEGATIVE:
        return "is negative, which would be best of all; give a failed call no value"
    if thresholds is None:
        return "is not VL, L, M, H, true, false, 1 or 0; measured values need thresholds"
    return "is neither a number nor VL, L, M or H"


def _condition(text: str) -> tuple[str, float]:
    """A bare number is the most that a success may measure, as with a response time."""
    sign, number = _CONDITION.findall(text)[0]
    return sign or "<=", float(number)
