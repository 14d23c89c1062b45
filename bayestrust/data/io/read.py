"""The one reader of users' files. See docs/data.md."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from bayestrust.core.errors import DataWarning, InputError
from bayestrust.data.dataset import Dataset
from bayestrust.data.io import cells, dates
from bayestrust.data.io.columns import NUMBER, Columns, Wanted
from bayestrust.data.io.delimited import Grid, too_many
from bayestrust.data.io.formats import open_grid
from bayestrust.data.links import link_weights

type File = str | PathLike[str]

_RATINGS = {"user": "id", "item": "id", "rating": "number"}, {"time": "time"}
_LINKS = {"source": "id", "target": "id"}, {"weight": "number", "time": "time"}
# Unix time passed this in 1973, and no rating or weight comes near it.
_EARLIEST_TIMESTAMP = 1e8
_SAVED_INDEX = re.compile(r"|Unnamed: \d+|index|level_0|id|row|#", re.IGNORECASE)
_AGAINST = r"(?i)distrust|foe|enemy|block|negative|-$"


class Layout(TypedDict, total=False):
    """What to say when a file does not show it. None leaves it to be seen."""

    sep: str | None
    decimal: str | None
    header: bool | None
    date_format: str | None
    encoding: str


def read(
    ratings: File,
    trust: Any = None,
    *,
    scale: Sequence[float] | None = None,
    max_weight: float = 1.0,
    columns: Columns = None,
    trust_columns: Columns = None,
    **layout: Unpack[Layout],
) -> Dataset:
    """Read a file of ratings, and `trust`: a file of links, a DataFrame or a networkx graph.

    Columns are found by their usual names or, without a header, in the order user, item, rating,
    time. `columns` overrides that by name, `{"user": "who"}`, or in order, with "-" to skip one:
    `["user", "item", "-", "rating"]`. `sep`, `decimal`, `header`, `date_format` and `encoding`
    settle what a file leaves open; the error says when one is needed. A sheet or an archived file
    is named as if in a folder: "book.xlsx/March", "set.zip/ratings.txt".

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "ratings.csv")
    ...     _ = path.write_text("Stars;userId;Film\\n4,5;007;Up\\n2;7;Up\\n")
    ...     read(path).ratings
      user item  rating
    0  007   Up     4.5
    1    7   Up     2.0
    """
    table = _read(ratings, Wanted(*_RATINGS, columns, layout.get("header")), layout)
    people = [(table, "user")]
    if isinstance(trust, str | PathLike):
        wanted = Wanted(*_LINKS, trust_columns, layout.get("header"), second_file=True)
        trust = _read(trust, wanted, layout)
        people += [(trust, "source"), (trust, "target")]
    _one_kind_of_id(people)
    _one_kind_of_id([(table, "item")])
    return Dataset(table, trust, scale=scale, max_weight=max_weight)


def read_links(
    path: File, *, max_weight: float = 1.0, columns: Columns = None, **layout: Unpack[Layout]
) -> pd.DataFrame:
    """Read links as source, target, weight and perhaps time. The options are those of `read`.

    Weights are divided by `max_weight`, and are 1 where the file has none.
    """
    table = read_table(path, *_LINKS, columns=columns, **layout)
    if table.empty:
        raise InputError(f"{path} holds no links")
    table["weight"] = link_weights(table, max_weight)
    return table[[field for field in (*_LINKS[0], *_LINKS[1]) if field in table]]


def read_table(
    path: File,
    required: Mapping[str, str] | None = None,
    optional: Mapping[str, str] | None = None,
    *,
    columns: Columns = None,
    **layout: Unpack[Layout],
) -> pd.DataFrame:
    """Read the named fields, each an "id", a "number" or a "time". The options are those of `read`.

    With no fields, every column is kept under its own name: as numbers where it holds nothing
    else, with NaN for an empty cell, and otherwise as text. The index is each row's line.
    """
    wanted = Wanted(required or {}, optional or {}, columns, layout.get("header"))
    table = _read(path, wanted, layout)
    ids = [field for field in table if wanted.kinds.get(field) == "id"]
    ends = [field for field in ids if field in _LINKS[0]]
    for fields in [ends, *([field] for field in ids if field not in ends)]:
        _one_kind_of_id([(table, field) for field in fields])
    return table.astype({field: "str" for field in ids if table[field].dtype.kind != "i"})


def _read(path: File, wanted: Wanted, layout: Layout) -> pd.DataFrame:
    if not isinstance(path, str | PathLike):
        raise InputError(f"expected a file's path, and got a {type(path).__name__}")
    if unknown := layout.keys() - Layout.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}")
    if (decimal := layout.get("decimal")) not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ','; got {decimal!r}")
    with _naming(path):
        grid = open_grid(
            Path(path).expanduser(),
            wanted,
            sep=layout.get("sep"),
            decimal=decimal,
            encoding=layout.get("encoding", "utf-8"),
        )
        table = _chosen_columns(_trimmed(grid), wanted)
        table.attrs["file"] = str(path)
        for field in list(table):
            table[field] = _converted(table, field, wanted.kinds.get(field), grid.sep, layout)
    if grid.undirected and wanted.required == _LINKS[0]:
        table = _both_ways(table)
    return table


def _both_ways(links: pd.DataFrame) -> pd.DataFrame:
    if {links[end].dtype.kind for end in _LINKS[0]} != {"i"}:
        links = links.astype(dict.fromkeys(_LINKS[0], "str"))
    reverse = links.rename(columns={"source": "target", "target": "source"})
    return pd.concat([links, reverse[links["source"] != links["target"]]])


@contextmanager
def _naming(path: File) -> Iterator[None]:
    """Put the file's name before every error."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{path}, "):
            raise
        joint = "," if re.match(r"line \d|(sheet .*, )?row \d", str(error)) else ":"
        raise InputError(f"{path}{joint} {error}") from error.__cause__
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error


def _converted(
    table: pd.DataFrame, field: str, kind: str | None, sep: str | None, layout: Layout
) -> Any:
    decimal = layout.get("decimal")
    if table[field].dtype == object:
        nested = ~table[field].map(pd.api.types.is_hashable).to_numpy(bool)
        cells.refuse_cells(table, field, nested, "is not a single value")
    if kind == "id":
        return cells.ids(table, field, guarded=sep is not None)
    if kind == "number":
        return cells.numbers(table, field, decimal, sep)
    if kind == "time":
        return dates.times(table, field, layout.get("date_format"), decimal, sep)
    if table[field].dtype.kind == "M":
        return table[field]
    values, wrong = cells.as_numbers(table, field, decimal, sep)
    if wrong.any():
        text = table[field].astype("str").str.strip()
        return text.mask(text == "")
    whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
    return values.astype("int64") if whole else values


def _blank(column: pd.Series) -> np.ndarray:
    if column.dtype == "str":
        return (column.isna() | (column == "") | column.str.isspace()).to_numpy()
    return column.isna().to_numpy()


def _trimmed(grid: Grid) -> Grid:
    """Without empty rows, repeats of the header, and empty columns at the end."""
    names, body = grid.names, grid.body
    if body.shape[1]:
        maybe = body[_blank(body[0])]
        empty = np.logical_and.reduce([_blank(maybe[n]) for n in body])
        body = body.drop(index=maybe.index[empty]) if empty.any() else body
    if names and grid.sep and (same := body[0] == names[0]).any():
        repeats = (body[same].iloc[:, : len(names)] == names).all(axis=1)
        body = body.drop(index=repeats.index[repeats])
    width = body.shape[1]
    named = max((n + 1 for n, name in enumerate(names or ()) if name), default=0)
    while width > named and _blank(body[width - 1]).all():
        width -= 1
    for n in range(named, width) if names and grid.sep else ():
        # Under an empty heading, words are someone's notes, but digits are half of a number.
        spilled = ~_blank(body[n]) if n >= len(names or ()) else body[n].str.isdigit().to_numpy()
        if spilled.any():
            row = body.iloc[spilled.argmax(), :width]
            raise InputError(too_many(f"line {row.name}", list(row), named))
    names = names and [*names, *[""] * width][:width]
    return grid._replace(names=names, body=body.iloc[:, :width])


def _chosen_columns(grid: Grid, wanted: Wanted) -> pd.DataFrame:
    names, body = grid.names, grid.body
    if names is None and body.empty:
        raise InputError("it is empty")
    first = [str(cell) for cell in body.iloc[0]] if len(body) else names or []
    chosen = wanted.choose(names, first)
    if names is None:
        _check_unnamed(body, chosen, wanted, first)
    elif not wanted.in_order:
        indexes = [n for n, name in enumerate(names) if _is_saved_index(name, body[n])]
        if not wanted.kinds:
            unused = [n for n, name in enumerate(names) if not name and _blank(body[n]).all()]
            chosen = {f: n for f, n in chosen.items() if n not in indexes + unused}
        elif "weight" in wanted.optional and "weight" not in {*chosen, *wanted.named}:
            spare = [n for n in body if n not in (*chosen.values(), *indexes)]
            _check_no_weights_missed({names[n]: body[n] for n in spare}, wanted)
        elif "weight" in chosen:
            # Beside a weight, a column of signs says which links are distrust.
            for n, name in enumerate(names):
                if name.lower() == "sign" and n != chosen["weight"]:
                    chosen["sign"] = n
    kept = {
        field: body[n]
        for field, n in chosen.items()
        if field not in wanted.optional or _any_cell(body[n].head(1)) or _any_cell(body[n])
    }
    return pd.DataFrame(kept, copy=False)


def _any_cell(column: pd.Series) -> bool:
    return not _blank(column).all()


def _is_saved_index(name: str, column: pd.Series) -> bool:
    if not _SAVED_INDEX.fullmatch(name):
        return False
    head = column.head(1000).astype("str").str.strip()
    return bool(head.str.isdigit().all()) and head.is_unique


def _check_no_weights_missed(spare: dict[str, pd.Series], wanted: Wanted) -> None:
    """Read without its weights, distrust would turn into trust."""
    for name, column in spare.items():
        text = cells.by_distinct(column)[0].loc[lambda text: text != ""]
        numeric = text.str.fullmatch(f"(?i){NUMBER.pattern}|true|false").all()
        if len(text) and (numeric or text.str.match(_AGAINST).any()):
            raise InputError(
                f"its column {name!r} may hold the weights, from -1 to 1; say so with "
                f"{wanted.remedy(f'weight={name}')}, or give weight=- if it has none"
            )


def _check_unnamed(
    body: pd.DataFrame, chosen: dict[str, int], wanted: Wanted, first: list[str]
) -> None:
    """Refuse a table without a header where its cells speak against the assumed order."""
    if wanted.header is None and _looks_like_names(body, chosen):
        raise InputError(
            f"{body.index.name} {body.index[0]}: {', '.join(map(repr, first))} may be a header "
            f"or a row; if a header, give header=True (--header) and "
            f"{wanted.remedy(','.join(chosen))}, and otherwise header=False (--no-header)"
        )
    if wanted.in_order:
        return
    for field, n in chosen.items():
        values = pd.to_numeric(body[n].head(1000), errors="coerce").dropna()
        if wanted.kinds[field] == "id" or body[n].dtype.kind == "M" or not len(values):
            continue
        stamps = (values >= _EARLIEST_TIMESTAMP).mean() > 0.5
        if stamps != (wanted.kinds[field] == "time"):
            raise InputError(wanted.unnamed(first, f", and column {n + 1} is an unlikely {field}"))


def _looks_like_names(body: pd.DataFrame, chosen: dict[str, int]) -> bool:
    """Whether the first row has only words, and words unlike the cells below them."""
    if len(body) < 2 or any(NUMBER.fullmatch(str(cell).strip()) for cell in body.iloc[0]):
        return False
    text = body[list(chosen.values())].astype("str")
    first, rest = text.iloc[0], text.iloc[1:]
    if any(rest[n].head(1000).str.strip().str.fullmatch(NUMBER.pattern).all() for n in rest):
        return True
    if any(rest[n].isin(first).any() for n in rest):
        return False
    return len(rest) >= 20 and all(rest[n].duplicated().mean() > 0.5 for n in rest)


def _one_kind_of_id(columns: list[tuple[pd.DataFrame, str]]) -> None:
    """Make columns that name the same things all text, unless all are numbers."""
    if all(table[field].dtype.kind == "i" for table, field in columns):
        return
    names = []
    for table, field in columns:
        column = table[field].astype("category")
        table[field] = column.cat.rename_categories(column.cat.categories.astype("str"))
        names.append(table[field].cat.categories)
    if twins := cells.near_twins(names[0].append(names[1:]).unique()):
        files = " and ".join(dict.fromkeys(table.attrs["file"] for table, _ in columns))
        message = f"{files}: {twins[0]!r} and {twins[1]!r} differ, so they count as two ids"
        warnings.warn(message, DataWarning, stacklevel=3)
