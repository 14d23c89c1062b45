"""Finding the columns of a user's log, and reading its outcomes and times."""

from __future__ import annotations

import warnings
from datetime import date, datetime
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.errors import DataWarning, InputError
from bayestrust.data import tables
from bayestrust.data.columns import candidate_columns
from bayestrust.reputation.outcomes import (
    FAILURES,
    FIRST_SUCCESS,
    HIGH,
    UNKNOWN_NAME,
    VERY_LOW,
    Thresholds,
    level_of_name,
    level_of_value,
    why_refused,
)

# Columns that say whether a call went through, and columns that say whether it did not.
SUCCESS_FLAGS = ("success", "succeeded", "successful", "is_success", "ok", "status", "status_code")
FAILURE_FLAGS = ("failed", "failure", "error", "is_error", "timeout", "timed_out")
FLAGS = dict.fromkeys((*SUCCESS_FLAGS, *FAILURE_FLAGS), "number")
_WHAT = "the log"
_DATE = r"\s*\d{4}-\d\d-\d\d"


def read_log(log: Any, thresholds: Thresholds | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The log with its `provider`, and any `client` and `time`, under those names; its levels."""
    if not isinstance(log, pd.DataFrame):
        log = tables.with_fields(log, {"provider": "id"}, _WHAT)
    if isinstance(log.index, pd.DatetimeIndex) and "time" not in _found(log, {"time": "time"}):
        log = log.assign(time=log.index)
    flags = _found(log, FLAGS)
    outcome = "level" if thresholds is None else "value"
    kinds = {"provider": "id", "client": "id", "time": "time", outcome: "number"}
    columns = _found(log, kinds, taken=set(flags.values()))
    if thresholds is None and "level" not in columns and _found(log, {"value": "number"}):
        if not flags:
            raise InputError("the log holds measured values: give the thresholds for L, M and H")
        _warn("the log's measured values are not used, as the ledger has no thresholds")
    needed = ["provider", outcome] if thresholds is not None or not flags else ["provider"]
    tables.require_columns(log, [field for field in needed if field not in columns], _WHAT)
    if log.empty:
        raise InputError(f"{log.attrs.get('file', _WHAT)} has no outcomes")
    if "time" not in columns:
        _warn_of_unused_times(log, set(columns.values()))
    log = log.iloc[:, [*columns.values(), *flags.values()]].set_axis([*columns, *flags], axis=1)
    tables.require_columns(log, [name for name in ("provider", "client") if name in log], _WHAT)
    failed = np.zeros(len(log), bool)
    for flag in flags:
        failed |= _failed(log, flag)
    if outcome not in columns:
        return log, np.where(failed, VERY_LOW, HIGH).astype(np.int8)
    if thresholds is None:
        tables.require_present(log, "level", _blank(log["level"]) & ~failed, _WHAT)
        levels = _by_name(log["level"], binary=True)
    else:
        levels = _measured(log["value"], thresholds, vouched=bool({*flags} & {*SUCCESS_FLAGS}))
    levels[failed] = VERY_LOW
    if (worst := levels.min()) < 0:
        tables.refuse(log, outcome, levels == worst, _WHAT, why_refused(worst, thresholds))
    return log, levels


def time_of(time: Any, name: str = "time") -> np.ndarray:
    """One time, as `tables.times` gives a column of them."""
    if isinstance(time, Real) and not isinstance(time, bool) and np.isfinite(float(time)):
        return np.array([float(time)])
    parsed = time
    if isinstance(time, str | date | np.datetime64) and not isinstance(time, datetime):
        parsed = pd.to_datetime(time, format="ISO8601", errors="coerce")
    if not isinstance(parsed, datetime) or parsed is pd.NaT:
        raise InputError(f"{name} must be a number, or a date such as 2024-03-31; got {time!r}")
    return np.array([pd.Timestamp(parsed).to_datetime64()])


def _found(log: pd.DataFrame, kinds: dict[str, str], taken: Any = ()) -> dict[str, int]:
    """The position of each field's column, for those that the log has."""
    names = ["" if place in taken else str(name) for place, name in enumerate(log.columns)]
    found = candidate_columns(names, kinds, {field: field for field in kinds if field in names})
    for field, places in found.items():
        if len(places) > 1:
            rivals = " and ".join(repr(names[place]) for place in places)
            raise InputError(f"{rivals} could each be the {field}; name the right one {field!r}")
    return {field: places[0] for field, places in found.items()}


def _measured(column: pd.Series, thresholds: Thresholds, *, vouched: bool) -> np.ndarray:
    """A blank is a call without an answer, unless a flag has `vouched` for the call."""
    if column.dtype.kind in "mMb":
        why = "holds no numbers; for durations, use .dt.total_seconds()"
        raise InputError(f"the log's column of measured values {why}")
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    levels, blank = level_of_value(values, thresholds).astype(np.int8), _blank(column)
    if (words := np.isnan(values) & ~blank).any():
        levels[words] = _by_name(column[words], binary=False)
    levels[blank] = FIRST_SUCCESS if vouched else VERY_LOW
    return levels


def _by_name(column: pd.Series, *, binary: bool) -> np.ndarray:
    places, names = pd.factorize(column, use_na_sentinel=False)
    return np.array([level_of_name(name, binary=binary) for name in names], np.int8)[places]


def _blank(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.isna().to_numpy()
    return (column.isna() | column.isin([""])).to_numpy()


def _failed(log: pd.DataFrame, flag: str) -> np.ndarray:
    """Whether each call failed, by one flag: yes or no, a word for failure, or an HTTP status."""
    column, blank = log[flag], _blank(log[flag])
    levels = _by_name(column, binary=not flag.startswith("status"))
    if flag in FAILURE_FLAGS:
        numeric = pd.to_numeric(column, errors="coerce").notna().to_numpy()
        unknown = (levels == UNKNOWN_NAME) & numeric
        # Any other text there is an error's message.
        worded = column.astype(str).str.strip().str.casefold().isin(FAILURES).to_numpy()
        failed = ~blank & ((levels != VERY_LOW) | worded)
    else:
        tables.require_present(log, flag, blank, _WHAT)
        if flag.startswith("status"):
            status = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
            levels[(status >= 100) & (status < 400)] = HIGH
            levels[(status >= 400) & (status < 600)] = VERY_LOW
        unknown, failed = levels == UNKNOWN_NAME, levels < FIRST_SUCCESS
    if unknown.any():
        why = "does not say whether the call failed; if the column is no such flag, leave it out"
        tables.refuse(log, flag, unknown, _WHAT, why)
    return failed


def _warn_of_unused_times(log: pd.DataFrame, used: set[int]) -> None:
    for place, (name, column) in enumerate(log.head(20).items()):
        named = str(name).casefold().endswith(("_at", "stamp", "date", "epoch"))
        if place not in used and (named or column.astype(str).str.match(_DATE).all()):
            _warn(
                f"the log's column {name!r} is not used, and its rows are taken as oldest first; "
                "if it holds the times, name it 'time'"
            )


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=4)
