"""Binary observations, checked and reduced to their distinct rows."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayestrust.causal.evidence.noisy_or import FamilyCounts
from bayestrust.causal.limits import MAX_COUNT
from bayestrust.core.errors import InputError, LimitError
from bayestrust.data.tables import numbers, refuse, require_columns
from bayestrust.data.yes_no import NO, YES

type Interventions = str | Mapping[Any, Any] | pd.DataFrame | None
type Parents = tuple[tuple[int, bool], ...]  # each parent's position, and whether it prevents

_WHAT = "observations"
_MEANINGS = {
    **dict.fromkeys((*YES, "1", "present"), True),
    **dict.fromkeys((*NO, "0", "absent"), False),
}


class TrialRows(NamedTuple):
    """The observations row by row, as they were given."""

    values: np.ndarray  # (rows, variables) bool
    intervened: np.ndarray  # the same shape: whether the value was set by intervention
    counts: np.ndarray  # (rows,) how many trials each stands for


@dataclass(frozen=True, eq=False)
class BinaryObservations:
    """The distinct rows of the observations, each with its number of trials."""

    variables: tuple[Hashable, ...]
    values: np.ndarray  # (distinct rows, variables) bool
    intervened: np.ndarray  # the same shape: set by intervention
    counts: np.ndarray  # (distinct rows,) trials

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        variables: Sequence[Hashable],
        interventions: Interventions = None,
        count: Hashable = None,
    ) -> BinaryObservations:
        values, intervened, counts = read_rows(frame, variables, interventions, count)
        rows, codes = distinct_rows(np.hstack([values, intervened]) if intervened.any() else values)
        totals = np.bincount(codes, counts)
        rows = rows[totals > 0]
        return cls(tuple(variables), values[rows], intervened[rows], totals[totals > 0])

    def family(self, child: int, parents: Parents) -> FamilyCounts:
        """The child's counts by its parents' values, from the rows that did not intervene on it."""
        observed = ~self.intervened[:, child]
        causes = self.values[:, [position for position, _ in parents]][observed]
        for (position, _), always in zip(parents, causes.all(axis=0), strict=True):
            if always and observed.any():
                raise InputError(
                    f"{self.variables[position]!r} is present in every row that observes "
                    f"{self.variables[child]!r}, so it duplicates the background cause, which "
                    "every variable already has; leave that edge out"
                )
        rows, codes = distinct_rows(causes)
        outcome, counts = self.values[observed, child], self.counts[observed]
        return FamilyCounts(
            np.ascontiguousarray(np.column_stack([np.ones(len(rows), bool), causes[rows]])),
            np.array([False, *(preventive for _, preventive in parents)]),
            np.bincount(codes, counts * outcome),
            np.bincount(codes, counts * ~outcome),
        )


def read_rows(
    frame: pd.DataFrame, variables: Sequence[Any], interventions: Interventions, count: Any
) -> TrialRows:
    """Check the observations, and read them as arrays."""
    require_frame(frame)
    require_columns(frame, variables, _WHAT)
    values = np.array([_binary(frame, name, _WHAT) for name in variables]).T
    counts = np.ones(len(frame))
    if count is not None:
        if count in variables:
            raise InputError(f"{count!r} cannot be both a variable and the count")
        require_columns(frame, [count], _WHAT)
        counts = numbers(frame, count, _WHAT)
        if (bad := (counts < 0) | (counts != np.floor(counts))).any():
            refuse(frame, count, bad, _WHAT, "is not a whole number, 0 or more")
        if counts.sum() > 4 * MAX_COUNT:
            raise LimitError(
                f"{counts.sum():g} trials are past the limit of {4 * MAX_COUNT:,.0f}; use a sample"
            )
    if counts.sum() == 0:
        raise InputError("the observations hold no trials")
    intervened = np.zeros_like(values)
    for name, mask in _intervention_masks(frame, interventions).items():
        if name not in frame.columns:
            raise InputError(
                f"interventions name {name!r}, which is not a column of the observations"
            )
        if name in variables:
            intervened[:, variables.index(name)] = mask
    return TrialRows(values, intervened, counts)


def require_frame(frame: Any) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"observations must be a DataFrame of 0/1 columns; got {type(frame).__name__}"
        )


def in_column_order(frame: pd.DataFrame, names: Collection[Hashable]) -> list[Hashable]:
    return [column for column in dict.fromkeys(frame.columns) if column in names]


def distinct_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where one copy of each distinct boolean row is, in sorted order; and every row's code."""
    codes = np.zeros(len(matrix), np.int64)
    # Columns are packed as bits, and renumbered every 30 so that the codes cannot overflow.
    for start in range(0, matrix.shape[1], 30):
        for column in matrix.T[start : start + 30]:
            codes <<= 1
            codes |= column
        codes = pd.factorize(codes, sort=True)[0]
    rows = np.empty(codes.max(initial=-1) + 1, np.int64)
    rows[codes] = np.arange(len(codes))
    return rows, codes


def parse_binary(value: Any) -> bool | None:
    """What a value or a label means, or None if it is not binary."""
    if isinstance(value, str):
        return _MEANINGS.get(value.strip().lower())
    return {0: False, 1: True}.get(value)


def _binary(frame: pd.DataFrame, name: Any, what: str) -> np.ndarray:
    column = frame[name]
    if column.dtype.kind in "biuf":
        values = column.to_numpy()
        ones, bad = values == 1, (values != 1) & (values != 0)
    else:
        codes, labels = pd.factorize(column)
        meanings = [parse_binary(label) for label in labels]
        ones = np.array([meaning is True for meaning in meanings], bool)[codes]
        bad = np.array([meaning is None for meaning in meanings], bool)[codes]
    if bad.any():
        refuse(frame, name, bad, what, "is not binary (0/1, True/False or yes/no)")
    return ones


def _intervention_masks(frame: pd.DataFrame, interventions: Interventions) -> dict[Any, np.ndarray]:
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
        if isinstance(rows, pd.Series) and not rows.index.equals(frame.index):
            raise InputError(
                f"the interventions on {name!r} have another index than the observations"
            )
        if np.shape(rows) not in ((), (len(frame),)):
            raise InputError(
                f"the interventions on {name!r} need True, or {len(frame):,} flags, one per row"
            )
        flags = pd.DataFrame({name: rows}, index=frame.index)
        require_columns(flags, [name], "interventions")
        masks[name] = _binary(flags, name, "interventions")
    return masks


def _named_in_column(frame: pd.DataFrame, column: str) -> dict[Any, np.ndarray]:
    """Each cell is empty, or names the variables that were set, separated by + ; or a comma."""
    if column not in frame.columns:
        require_columns(frame, [column], _WHAT)
    codes, cells = pd.factorize(frame[column])
    known = {str(name): name for name in frame.columns if name != column}
    masks: dict[Any, np.ndarray] = {}
    for code, cell in enumerate(map(str, cells)):
        for part in [cell] if cell in known else map(str.strip, re.split("[+;,]", cell)):
            if part in known:
                masks[known[part]] = masks.get(known[part], False) | (codes == code)
            elif part.lower() not in ("", "none"):
                why = "names no variable; a cell holds the variables that its row set, or nothing"
                refuse(frame, column, codes == code, _WHAT, why)
    return masks
