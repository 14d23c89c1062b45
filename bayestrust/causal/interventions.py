"""Which cells of the observations were set by experiment."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.causal.columns import WHAT, flags
from bayestrust.core.errors import InputError
from bayestrust.data.tables import refuse, require_columns

type Interventions = str | Mapping[Any, Any] | pd.DataFrame | None


def intervention_masks(frame: pd.DataFrame, interventions: Interventions) -> dict[Any, np.ndarray]:
    """For each variable that was ever set, a flag for each row."""
    if interventions is None:
        return {}
    if isinstance(interventions, str):
        return _named_in_column(frame, interventions)
    if not isinstance(interventions, Mapping | pd.DataFrame):
        raise InputError(
            "interventions must be the name of a column that says which variable each row set, or "
            f"a mapping such as {{'drug': True}} or {{'drug': row_mask}}; got {interventions!r}"
        )
    masks = {}
    for name, rows in interventions.items():
        if name not in frame.columns:
            raise InputError(
                f"interventions name {name!r}, which is not a column of the observations"
            )
        if isinstance(rows, bool):
            masks[name] = np.full(len(frame), rows)
            continue
        if columns := _flag_columns(frame, rows):
            require_columns(frame, columns, WHAT)
            masks[name] = np.any([flags(frame, column, WHAT) for column in columns], axis=0)
            continue
        if isinstance(rows, pd.Series) and not rows.index.equals(frame.index):
            raise InputError(
                f"the interventions on {name!r} have another index than the observations"
            )
        if np.shape(rows) not in ((), (len(frame),)):
            raise InputError(
                f"the interventions on {name!r} need True, the names of columns of flags, or "
                f"{len(frame):,} flags, one per row"
            )
        given = pd.DataFrame({name: rows}, index=frame.index)
        require_columns(given, [name], "interventions")
        masks[name] = flags(given, name, "interventions")
    return masks


def intervention_columns(frame: pd.DataFrame, interventions: Interventions) -> list[Hashable]:
    """The columns that describe the interventions, and so are no variables."""
    if isinstance(interventions, Mapping):
        return [name for rows in interventions.values() for name in _flag_columns(frame, rows)]
    return [interventions] if isinstance(interventions, str) else []


def _flag_columns(frame: pd.DataFrame, rows: Any) -> list[str]:
    if isinstance(rows, str):
        return [rows]
    named = isinstance(rows, list | tuple) and all(isinstance(name, str) for name in rows)
    return list(rows) if named and (len(rows) != len(frame) or rows[0] in frame.columns) else []


def _named_in_column(frame: pd.DataFrame, column: str) -> dict[Any, np.ndarray]:
    """Each cell is empty, or names the variables that were set, separated by + ; or a comma."""
    if column not in frame.columns:
        require_columns(frame, [column], WHAT)
    codes, cells = pd.factorize(frame[column])
    known = {str(name): name for name in frame.columns if name != column}
    masks: dict[Any, np.ndarray] = {}
    for code, cell in enumerate(map(str, cells)):
        for part in [cell] if cell in known else map(str.strip, re.split("[+;,]", cell)):
            if part in known:
                masks[known[part]] = masks.get(known[part], False) | (codes == code)
            elif part.lower() not in ("", "none"):
                why = "names no variable; a cell holds the variables that its row set, or nothing"
                refuse(frame, column, codes == code, WHAT, why)
    return masks
