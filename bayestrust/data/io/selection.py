"""Taking the requested columns from a raw table, and refusing a choice that looks wrong."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.data.io import cells
from bayestrust.data.io.raw import NUMBER, RawTable, RowError, too_many_cells
from bayestrust.data.io.request import ColumnRequest

# Unix time passed this in 1973, and no rating or weight comes near it.
_EARLIEST_TIMESTAMP = 1e8
_SAVED_INDEX = re.compile(r"|Unnamed: \d+|index|level_0|id|row|#", re.IGNORECASE)
_DISTRUST_WORDS = r"(?i)distrust|foe|enemy|block|negative|-$"


def select_columns(raw: RawTable, request: ColumnRequest) -> pd.DataFrame:
    """The requested columns under their fields' names. An empty optional column is left out."""
    names, body = _trimmed(raw)
    if names is None and body.empty:
        raise InputError("it is empty")
    first = [str(cell) for cell in body.iloc[0]] if len(body) else names or []
    chosen = request.choose(names, first)
    if names is None:
        _check_unnamed(body, chosen, request, first)
    elif not request.in_order:
        chosen = _settle_other_columns(names, body, chosen, request)
    kept = {
        field: body[n]
        for field, n in chosen.items()
        # The first cell usually shows that a column is not empty, at no cost.
        if field not in request.optional or _any_cell(body[n].head(1)) or _any_cell(body[n])
    }
    return pd.DataFrame(kept, copy=False)


def _settle_other_columns(
    names: list[str], body: pd.DataFrame, chosen: dict[str, int], request: ColumnRequest
) -> dict[str, int]:
    """Deal with the columns that no field asked for: saved indexes, weights and signs."""
    indexes = [n for n, name in enumerate(names) if _is_saved_index(name, body[n])]
    if not request.kinds:
        unused = [n for n, name in enumerate(names) if not name and _blank(body[n]).all()]
        return {field: n for field, n in chosen.items() if n not in indexes + unused}
    if "weight" in chosen:
        # Beside a weight, a column of signs says which links are distrust.
        others = [n for n in range(len(names)) if n != chosen["weight"]]
        signs = [n for n in others if names[n].lower() == "sign"]
        return {**chosen, "sign": signs[-1]} if signs else chosen
    if "weight" in request.optional and "weight" not in request.by_name:
        spare = [n for n in body if n not in (*chosen.values(), *indexes)]
        _check_no_weights_missed({names[n]: body[n] for n in spare}, request)
    return chosen


def _trimmed(raw: RawTable) -> tuple[list[str] | None, pd.DataFrame]:
    """The names and the body, without empty rows, repeated headers and empty last columns."""
    names, body = raw.names, raw.body
    if body.shape[1]:
        # Only the few rows with an empty first cell need a closer look.
        suspects = body[_blank(body[0])]
        empty = np.logical_and.reduce([_blank(suspects[n]) for n in body])
        body = body.drop(index=suspects.index[empty]) if empty.any() else body
    if names and raw.sep and (same := body[0] == names[0]).any():
        repeats = (body[same].iloc[:, : len(names)] == names).all(axis=1)
        body = body.drop(index=repeats.index[repeats])
    width = body.shape[1]
    n_named = max((n + 1 for n, name in enumerate(names or ()) if name), default=0)
    while width > n_named and _blank(body[width - 1]).all():
        width -= 1
    for n in range(n_named, width) if names and raw.sep else ():
        # Under an empty heading, words are someone's notes, but digits are half of a number.
        spilled = ~_blank(body[n]) if n >= len(names or ()) else body[n].str.isdigit().to_numpy()
        if spilled.any():
            row = body.iloc[spilled.argmax(), :width]
            raise too_many_cells(row.name, list(row), n_named)
    names = names and [*names, *[""] * width][:width]
    return names, body.iloc[:, :width]


def _blank(column: pd.Series) -> np.ndarray:
    if column.dtype == "str":
        return (column.isna() | (column == "") | column.str.isspace()).to_numpy()
    return column.isna().to_numpy()


def _any_cell(column: pd.Series) -> bool:
    return not _blank(column).all()


def _is_saved_index(name: str, column: pd.Series) -> bool:
    """Whether this column holds the row numbers that pandas or R saved with the table."""
    if not _SAVED_INDEX.fullmatch(name):
        return False
    head = column.head(1000).astype("str").str.strip()
    return bool(head.str.isdigit().all()) and head.is_unique


def _check_no_weights_missed(spare: dict[str, pd.Series], request: ColumnRequest) -> None:
    """Refuse links whose weights may be in a spare column: distrust would be read as trust."""
    for name, column in spare.items():
        text = cells.by_distinct(column)[0].loc[lambda text: text != ""]
        numeric = text.str.fullmatch(f"(?i){NUMBER.pattern}|true|false").all()
        if len(text) and (numeric or text.str.match(_DISTRUST_WORDS).any()):
            raise InputError(
                f"its column {name!r} may hold the weights, from -1 to 1; say so with "
                f"{request.remedy(f'weight={name}')}, or give weight=- if it has none"
            )


def _check_unnamed(
    body: pd.DataFrame, chosen: dict[str, int], request: ColumnRequest, first: list[str]
) -> None:
    """Refuse a table without a header where its cells speak against the assumed order."""
    if request.header is None and _looks_like_names(body, chosen):
        raise RowError(
            f"{body.index.name} {body.index[0]}",
            f"{', '.join(map(repr, first))} may be a header "
            f"or a row; if a header, give header=True (--header) and "
            f"{request.remedy(','.join(chosen))}, and otherwise header=False (--no-header)",
        )
    if request.in_order:
        return
    for field, n in chosen.items():
        values = pd.to_numeric(body[n].head(1000), errors="coerce").dropna()
        if request.kinds[field] == "id" or body[n].dtype.kind == "M" or not len(values):
            continue
        are_timestamps = (values >= _EARLIEST_TIMESTAMP).mean() > 0.5
        if are_timestamps != (request.kinds[field] == "time"):
            raise InputError(
                request.no_header_message(first, f", and column {n + 1} is an unlikely {field}")
            )


def _looks_like_names(body: pd.DataFrame, chosen: dict[str, int]) -> bool:
    """Whether the first row has only words, and words unlike the cells below them."""
    if len(body) < 2 or any(NUMBER.fullmatch(str(cell).strip()) for cell in body.iloc[0]):
        return False
    text = body[list(chosen.values())].astype("str")
    first, rest = text.iloc[0], text.iloc[1:]
    # A word above a column of numbers is a name.
    if any(rest[n].head(1000).str.strip().str.fullmatch(NUMBER.pattern).all() for n in rest):
        return True
    # Otherwise it is one if it never comes again, although the cells below it often do.
    if any(rest[n].isin(first).any() for n in rest):
        return False
    return len(rest) >= 20 and all(rest[n].duplicated().mean() > 0.5 for n in rest)
