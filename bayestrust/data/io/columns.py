"""Finding a table's header, and the column that holds each field."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bayestrust.core.errors import InputError

type Columns = Mapping[str, str | None] | Sequence[str | None] | None

# Other names of each field. Case, punctuation and an ending "id" or "name" make no difference.
ALIASES = {
    "user": "uid customer member person reviewer rater viewer reader account visitor",
    "item": "iid movie film product book song track artist game title asin isbn business anime",
    "rating": "ratings rate stars star starrating score overall grade value vote "
    "movierating bookrating userrating itemrating",
    "time": "timestamp date datetime ts when createdat ratedat unixtime unixreviewtime reviewdate",
    "client": "caller consumer buyer customer requester user agent",
    "provider": "service server supplier vendor seller api backend",
    "level": "outcome result grade quality success",
    "value": "outcome result measurement latency responsetime rt duration seconds score",
    "source": "from src fromnode fromuser sourcenode sourceuser truster trustor follower rater "
    "sender user user1 usera node1 u",
    "target": "to dst dest destination tonode touser targetnode targetuser trustee trusted "
    "trusteduser followee followed following ratee receiver friend user2 userb node2 v",
    "weight": "sign trust trustvalue trustscore value strength rating score mean w",
}
SKIP = (None, "-", "")
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Wanted:
    """The fields to read, each an "id", a "number" or a "time", and what the user said of them."""

    required: Mapping[str, str]
    optional: Mapping[str, str]
    columns: Columns = None
    header: bool | None = None
    # A trust file shares the ratings' options, which then only settle what it leaves open.
    second_file: bool = False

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
        return "trust_columns" if self.second_file else "columns"

    @property
    def kinds(self) -> dict[str, str]:
        return {**self.required, **self.optional}

    @property
    def named(self) -> Mapping[str, str | None]:
        return self.columns if isinstance(self.columns, Mapping) else {}

    @property
    def in_order(self) -> Sequence[str | None]:
        return () if isinstance(self.columns, Mapping) else self.columns or ()

    def remedy(self, example: str) -> str:
        return f"{self.option}= (--{self.option.replace('_', '-')} {example})"

    def matches(self, names: Sequence[str]) -> dict[str, list[int]]:
        """For each field that has any, the columns whose names fit it best."""
        keys, found = [_key(name) for name in names], {}
        for field, given in self.named.items():
            if given not in SKIP:
                exact = [n for n, name in enumerate(names) if name == given]
                found[field] = exact or [n for n, k in enumerate(keys) if k == _key(str(given))]
        taken = {n for places in found.values() for n in places}
        for field, kind in self.kinds.items():
            if field not in self.named:
                ranks = (
                    [n for n, key in enumerate(keys) if key in rank and n not in taken]
                    for rank in _ranked_names(field, kind)
                )
                found[field] = next(filter(None, ranks), [])
        return {field: places for field, places in found.items() if places}

    def is_header(self, row: Sequence[str]) -> bool:
        """Whether this row names every required field."""
        return bool(self.required) and self.matches(row).keys() >= self.required.keys()

    def find_header(self, rows: Sequence[Sequence[str]], width: int) -> int | None:
        """Which of a table's first rows holds the names. Rows above it are a title."""
        if self.header is False and not self.second_file:
            return None
        for number, row in enumerate(rows):
            if self.is_header(row):
                return number
            if self._is_data(row, width):
                break
        first = _first_full_row(rows, width)
        if first is None or (self.header and not self.second_file):
            return first
        if self.header is False or any(NUMBER.fullmatch(cell) for cell in rows[first]):
            return None
        if self.header:
            return first
        if self.in_order and self.kinds:
            return first if self.matches(rows[first]) else None
        return first if self.named or not self.kinds or self.matches(rows[first]) else None

    def _is_data(self, row: Sequence[str], width: int) -> bool:
        """A full row with a number past its second cell is no title."""
        return sum(map(bool, row)) == width and any(NUMBER.fullmatch(cell) for cell in row[2:3])

    def choose(self, names: Sequence[str] | None, first: Sequence[str]) -> dict[str, int]:
        """The position of each field, given the header, if any, and the first row of data."""
        seen = ", ".join(map(repr, first if names is None else names))[:300]
        if self.in_order:
            if len(self.in_order) != len(first):
                raise InputError(
                    f"{self.option} lists {len(self.in_order)} columns and there are "
                    f"{len(first)}: {seen}; write - for each one to skip"
                )
            return {str(f): n for n, f in enumerate(self.in_order) if f not in SKIP}
        if names is not None:
            return self._by_name(names, seen)
        if self.named or not self.kinds or not len(self.required) <= len(first) <= len(self.kinds):
            raise InputError(self.unnamed(first))
        return {field: n for n, field in enumerate(self.kinds) if n < len(first)}

    def unnamed(self, first: Sequence[str], why: str = "") -> str:
        seen = f"{len(first)} column{'s' * (len(first) != 1)} and no header"
        seen += f", starting {', '.join(map(repr, first))[:300]}{why}"
        if len(first) < len(self.required):
            return f"it has {seen}, and needs {', '.join(self.required)}; sep= (--sep) splits them"
        example = [*(self.required or "ab"), *"-" * len(first)][: len(first)]
        return f"it has {seen}; name them in order with {self.remedy(','.join(example))}"

    def _by_name(self, names: Sequence[str], seen: str) -> dict[str, int]:
        found = self.matches(names)
        for field in [*self.required, *(f for f, name in self.named.items() if name not in SKIP)]:
            if field not in found:
                raise InputError(
                    f"it has no column {self.named.get(field) or field!r} among {seen}; "
                    f"say which holds the {field} with {self.remedy(f'{field}=NAME')}"
                )
        for field, places in found.items():
            if len(places) > 1:
                rivals = " and ".join(f"{names[n]!r} (column {n + 1})" for n in places)
                raise InputError(
                    f"{rivals} could each be the {field}; "
                    f"choose with {self.remedy(f'{field}={names[places[0]]}')}"
                )
        chosen = {field: places[0] for field, places in found.items()}
        if len(set(chosen.values())) < len(chosen):
            raise InputError(f"one column would serve two fields; name each with {self.option}=")
        if self.kinds:
            return {field: chosen[field] for field in self.kinds if field in chosen}
        return self._every_column(names, chosen)

    def _every_column(self, names: Sequence[str], renamed: dict[str, int]) -> dict[str, int]:
        fields = {n: field for field, n in renamed.items()}
        chosen: dict[str, int] = {}
        for n, name in enumerate(names):
            field = fields.get(n, unicodedata.normalize("NFC", name) or f"column {n + 1}")
            if n not in fields and name in self.named and self.named[name] in SKIP:
                continue
            if chosen.setdefault(field, n) != n:
                raise InputError(f"it has two columns named {field!r}")
        return chosen


def _key(name: str) -> str:
    # RecBole writes a type after each name, as in user_id:token.
    name = re.sub(r":(token|float)$", "", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"[\W_]+", "", name) or name


def _ranked_names(field: str, kind: str) -> list[set[str]]:
    """Names from the surest to the least sure, so that movieId is preferred to title."""
    own, aliases = _key(field), set(ALIASES.get(field, "").split())
    if kind != "id":
        return [{own}, aliases]
    numbered, worded = ({name + end for name in {own, *aliases}} for end in ("id", "name"))
    return [{own}, {own + "id"}, numbered, aliases, worded]


def _first_full_row(rows: Sequence[Sequence[str]], width: int) -> int | None:
    """The first row that spans the table, past any block of notes that an empty row ends."""
    full = [n for n, row in enumerate(rows) if sum(map(bool, row[1:])) >= width - 1 and any(row)]
    numeric = next((n for n in full if all(map(NUMBER.fullmatch, rows[n][:width]))), 0)
    below_gap = [n for n in full if 0 < n < numeric and not any(rows[n - 1])]
    return below_gap[-1] if below_gap else next(iter(full), None)
