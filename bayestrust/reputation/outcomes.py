"""From what users log, a level's name or a measured value, to the four levels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.data import tables
from bayestrust.data.yes_no import NO, YES

type Thresholds = tuple[float, float, float]

LEVELS = ("VL", "L", "M", "H")
VERY_LOW, LOW, MEDIUM, HIGH = range(4)
FIRST_SUCCESS = MEDIUM  # This level and those above it are successes.

_SPELLINGS = (
    ("vl", "very low", "very_low", "very-low", "failure", *NO),
    ("l", "low"),
    ("m", "medium"),
    ("h", "high", "success", *YES),
)
_CODES = {name: code for code, names in enumerate(_SPELLINGS) for name in names}
_UNKNOWN_NAME = -1
_NOT_A_LEVEL = "is not VL, L, M, H, true or false; measured values need thresholds"


def checked_thresholds(thresholds: Sequence[float] | None) -> Thresholds | None:
    """Three floats that strictly rise or strictly fall, or None."""
    if thresholds is None:
        return None
    try:
        low, medium, high = (
            float(threshold) for threshold in thresholds if not isinstance(threshold, str)
        )
    except (TypeError, ValueError):
        low = medium = high = math.nan
    if not (low < medium < high or low > medium > high):
        raise InputError(
            "thresholds are the three values that just earn L, M and H: rising if more is better, "
            f"such as 0.25, 0.5, 0.75, or falling if less is, such as 5, 1, 0.3; got {thresholds!r}"
        )
    return low, medium, high


def level_of(outcome: Any, thresholds: Thresholds | None) -> int:
    """The level of one outcome: a level's name, true or false, or a measured value."""
    if thresholds is not None and isinstance(outcome, Real) and not isinstance(outcome, bool):
        if not math.isfinite(outcome):
            raise InputError(f"the value {outcome!r} is not a finite number")
        return int(_level_of_value(outcome, thresholds))
    code = _level_of_name(outcome)
    if code == _UNKNOWN_NAME:
        why = _NOT_A_LEVEL if thresholds is None else "is neither a number nor VL, L, M or H"
        raise InputError(f"the outcome {outcome!r} {why}")
    return code


def levels_of(log: pd.DataFrame, thresholds: Thresholds | None) -> np.ndarray:
    """Each row's level: from `value` where there are thresholds, and otherwise from `level`."""
    columns = getattr(log, "columns", ())
    if thresholds is None and "value" in columns and "level" not in columns:
        raise InputError("the log holds measured values: give the thresholds for L, M and H")
    column = "level" if thresholds is None else "value"
    tables.require_columns(log, ["provider", column], "the log")
    if log.empty:
        raise InputError(f"{log.attrs.get('file', 'the log')} has no outcomes")
    if thresholds is not None:
        return _level_of_value(tables.numbers(log, "value", "the log"), thresholds).astype(np.int8)
    positions, names = pd.factorize(log["level"])
    levels = np.array([_level_of_name(name) for name in names], np.int8)[positions]
    if (unknown := levels == _UNKNOWN_NAME).any():
        tables.refuse(log, "level", unknown, "the log", _NOT_A_LEVEL)
    return levels


def _level_of_name(outcome: Any) -> int:
    return _CODES.get(str(outcome).strip().casefold(), _UNKNOWN_NAME)


def _level_of_value(value: Any, thresholds: Thresholds) -> Any:
    """The number of thresholds that a value, or each of an array, has reached."""
    sign = 1 if thresholds[0] < thresholds[2] else -1
    return sum(sign * (value - threshold) >= 0 for threshold in thresholds)
