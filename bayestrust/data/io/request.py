"""The columns that a caller wants from a file, and what the user said about them."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bayestrust.core.errors import InputError
from bayestrust.data.columns import SKIP, candidate_columns, single_columns

type Columns = Mapping[str, str | None] | Sequence[str | None] | None


@dataclass(frozen=True)
class ColumnRequest:
    """The fields to read, and the user's `columns=` and `header=`.

    `required` and `optional` give each field's kind: "id", "number" or "time". With no fields at
    all, every column is wanted under its own name.
    """

    required: Mapping[str, str]
    optional: Mapping[str, str]
    columns: Columns = None
    header: bool | None = None
    # A trust file shares the ratings' options, which then only settle what it leaves open.
    is_trust_file: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.columns, str):
            raise InputError(f"{self.option} must be a list or a dict; got {self.columns!r}")
        given = [field for field in self.columns or () if field not in SKIP]
        for field in given:
            if self.kinds and field not in self.kinds:
                raise InputError(
                    f"{self.option} names {field!r}, and the fields are {', '.join(self.kinds)}"
                )
            if given.count(field) > 1:
                raise InputError(f"{self.option} names {field!r} twice")
        if self.in_order and (absent := [f for f in self.required if f not in given]):
            raise InputError(f"{self.option} lacks {', '.join(absent)}")

    @property
    def option(self) -> str:
        """The name of the argument that `columns` came from."""
        return "trust_columns" if self.is_trust_file else "columns"

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of every field, the required ones first."""
        return {**self.required, **self.optional}

    @property
    def by_name(self) -> Mapping[str, str | None]:
        """The column that the user named for each field, if `columns` is a dict."""
        return self.columns if isinstance(self.columns, Mapping) else {}

    @property
    def in_order(self) -> Sequence[str | None]:
        """The field that the user gave for each column, if `columns` is a list."""
        return () if isinstance(self.columns, Mapping) else self.columns or ()

    def remedy(self, example: str) -> str:
        """The argument and the command-line flag that settle the columns, for an error."""
        return f"{self.option}= (--{self.option.replace('_', '-')} {example})"

    def candidates(self, names: Sequence[str]) -> dict[str, list[int]]:
        """For each field that has any, the columns whose names fit it best."""
        return candidate_columns(names, self.kinds, self.by_name)

    def is_header(self, row: Sequence[str]) -> bool:
        """Whether this row names every required field."""
        return bool(self.required) and self.candidates(row).keys() >= self.required.keys()

    def choose(self, names: Sequence[str] | None, first_row: Sequence[str]) -> dict[str, int]:
        """The position of each field, given the header, if any, and the first row of data."""
        seen = ", ".join(map(repr, first_row if names is None else names))[:300]
        if self.in_order:
            if len(self.in_order) != len(first_row):
                raise InputError(
                    f"{self.option} lists {len(self.in_order)} columns and there are "
                    f"{len(first_row)}: {seen}; write - for each one to skip"
                )
            return {str(f): n for n, f in enumerate(self.in_order) if f not in SKIP}
        if names is not None:
            return self._choose_by_name(names, seen)
        if (
            self.by_name
            or not self.kinds
            or not len(self.required) <= len(first_row) <= len(self.kinds)
        ):
            raise InputError(self.no_header_message(first_row))
        return {field: n for n, field in enumerate(self.kinds) if n < len(first_row)}

    def no_header_message(self, first_row: Sequence[str], why: str = "") -> str:
        """The error for a file without a header whose columns cannot be taken in order."""
        seen = f"{len(first_row)} column{'s' * (len(first_row) != 1)} and no header"
        seen += f", starting {', '.join(map(repr, first_row))[:300]}{why}"
        if len(first_row) < len(self.required):
            return f"it has {seen}, and needs {', '.join(self.required)}; sep= (--sep) splits them"
        example = [*(self.required or "ab"), *"-" * len(first_row)][: len(first_row)]
        return f"it has {seen}; name them in order with {self.remedy(','.join(example))}"

    def _choose_by_name(self, names: Sequence[str], seen: str) -> dict[str, int]:
        found = self.candidates(names)
        for field in [*self.required, *(f for f, name in self.by_name.items() if name not in SKIP)]:
            if field not in found:
                raise InputError(
                    f"it has no column {self.by_name.get(field) or field!r} among {seen}; "
                    f"say which holds the {field} with {self.remedy(f'{field}=NAME')}"
                )
        chosen = single_columns(
            names, found, lambda field, name: f"choose with {self.remedy(f'{field}={name}')}"
        )
        if self.kinds:
            return {field: chosen[field] for field in self.kinds if field in chosen}
        return self._every_column(names, chosen)

    def _every_column(self, names: Sequence[str], renamed: dict[str, int]) -> dict[str, int]:
        """All columns but the skipped ones, under their own names unless the user gave others."""
        fields = {n: field for field, n in renamed.items()}
        chosen: dict[str, int] = {}
        for n, name in enumerate(names):
            field = fields.get(n, unicodedata.normalize("NFC", name) or f"column {n + 1}")
            if n not in fields and name in self.by_name and self.by_name[name] in SKIP:
                continue
            if chosen.setdefault(field, n) != n:
                raise InputError(f"it has two columns named {field!r}")
        return chosen
