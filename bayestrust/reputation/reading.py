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


def read_log(log: Any, thresholds: Thresholds | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The log with its `provider`, and any `client` and `time`, under those names; its levels."""
    log, outcome = tables.as_frame(log), "level" if thresholds is None else "value"
    if isinstance(log, pd.DataFrame):
        # Flags get their exact names first, or "Success" would also be taken for the level.
        found = candidate_columns([*map(str, log.columns)], FLAGS, {})
        log = log.rename(columns={log.columns[places[0]]: flag for flag, places in found.items()})
    optional = {"client": "id", "time": "time", outcome: "number", **FLAGS}
    log = tables.with_fields(log, {"provider": "id"}, _WHAT, optional)
    flags = [flag for flag in FLAGS if flag in log]
    if outcome not in log and candidate_columns([*map(str, log)], {"value": "number"}, {}):
        if not flags:
            raise InputError("the log holds measured values: give the thresholds for L, M and H")
        message = "the log's measured values are not used, as the ledger has no thresholds"
        warnings.warn(message, DataWarning, stacklevel=4)
    if outcome not in log and (thresholds is not None or not flags):
        tables.require_columns(log, [outcome], _WHAT)
    if log.empty:
        raise InputError(f"{log.attrs.get('file', _WHAT)} has no outcomes")
    tables.require_columns(log, ["client"] if "client" in log else [], _WHAT)
    failed = np.zeros(len(log), bool)
    for flag in flags:
        failed |= _failed(log, flag)
    if outcome not in log:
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
