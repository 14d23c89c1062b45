"""Checks on the tables that users hand over, with errors that name the row.

Throughout, `what` is the table's name in an error, such as "ratings".
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.data.columns import candidate_columns, single_columns


def with_fields(table: Any, kinds: Mapping[str, str], what: str) -> pd.DataFrame:
    """`table` with a checked column for each field, under the field's own name.

    A field that has no column of exactly its name is looked for as in a file, so `userId` serves
    as `user`. All other columns keep their names.
    """
    if isinstance(table, pd.DataFrame) and not set(kinds) <= set(table.columns):
        names = [str(name) for name in table.columns]
        exact = {field: field for field in kinds if field in names}
        chosen = single_columns(
            names,
            candidate_columns(names, kinds, exact),
            lambda field, _: f"in {what}, name the right column {field!r}",
        )
        # Before any renaming, so that the error for an absent field lists the user's own names.
        require_columns(table, [field for field in kinds if field not in chosen], what)
        fields = {position: field for field, position in chosen.items()}
        table = table.set_axis([fields.get(n, name) for n, name in enumerate(names)], axis=1)
    require_columns(table, list(kinds), what)
    return table


def require_columns(table: Any, columns: Sequence[str], what: str) -> None:
    """Raise unless `table` is a DataFrame with each column once, and no empty cell in them."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"{what} must be a DataFrame with the columns {', '.join(columns)}; "
            f"got {type(table).__name__}"
        )
    for column in columns:
        count = list(table.columns).count(column)
        if count != 1:
            raise InputError(
                f"{what} needs one column {column!r} and has {count or 'none'}; "
                f"its columns are {', '.join(map(repr, table.columns))}"
            )
        require_present(table, column, table[column].isna().to_numpy(), what)


def require_present(table: pd.DataFrame, column: str, missing: np.ndarray, what: str) -> None:
    """Raise for the first row marked `missing`, if there is one."""
    if missing.any():
        raise InputError(f"{place(table, int(missing.argmax()), what)}: {column} is missing")


def place(table: pd.DataFrame, position: int, what: str) -> str:
    """Where a row is. A table read from a file has `attrs["file"]`, and lines as its index."""
    label = table.index[position]
    if "file" in table.attrs:
        return f"{table.attrs['file']}, {table.index.name or 'row'} {label}"
    return f"{what}, row {label}"


def refuse(table: pd.DataFrame, column: str, bad: np.ndarray, what: str, why: str) -> NoReturn:
    """Raise for the first row marked `bad`."""
    first, count = int(np.argmax(bad)), int(np.sum(bad))
    value = table[column].iloc[first : first + 1].tolist()[0]
    others = f" ({count - 1:,} more like it)" if count > 1 else ""
    raise InputError(f"{place(table, first, what)}: {column} {value!r} {why}{others}")


def numbers(table: pd.DataFrame, column: str, what: str) -> np.ndarray:
    """A column as finite floats."""
    values = pd.to_numeric(table[column], errors="coerce").to_numpy(float, na_value=np.nan)
    if table[column].dtype.kind in "Mm":
        values = np.full(len(table), np.nan)
    if not np.isfinite(values).all():
        refuse(table, column, ~np.isfinite(values), what, "is not a finite number")
    return values


def times(table: pd.DataFrame, what: str) -> np.ndarray | None:
    """The `time` column, if any, as numbers or as datetime64 in UTC."""
    if "time" not in table.columns:
        return None
    require_columns(table, ["time"], what)
    column = table["time"]
    if pd.api.types.is_numeric_dtype(column):
        values = numbers(table, "time", what)
        return column.to_numpy(np.int64) if pd.api.types.is_integer_dtype(column) else values
    parsed = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce", cache=False)
    if parsed.isna().any():
        why = "is not a date such as 2024-03-31; convert the column with pandas.to_datetime"
        refuse(table, "time", parsed.isna().to_numpy(), what, why)
    return parsed.dt.tz_localize(None).to_numpy("datetime64[us]")
