"""The one reader of users' files. See docs/reference/files.md."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from bayestrust.core.errors import DataWarning, InputError
from bayestrust.data.columns import LINK_FIELDS, RATING_FIELDS
from bayestrust.data.dataset import Dataset
from bayestrust.data.io import cells, dates
from bayestrust.data.io.formats import open_table
from bayestrust.data.io.raw import RowError
from bayestrust.data.io.request import ColumnRequest, Columns
from bayestrust.data.io.selection import select_columns
from bayestrust.data.links import link_weights

type File = str | PathLike[str]

_OPTIONAL_RATING_FIELDS = {"time": "time"}
_OPTIONAL_LINK_FIELDS = {"weight": "number", "time": "time"}


class FileLayout(TypedDict, total=False):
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
    **layout: Unpack[FileLayout],
) -> Dataset:
    """Read a file of ratings, and the links between their users.

    Columns are found by their usual names or, without a header, in the order user, item, rating,
    time. Where a file leaves something open, the error says which option settles it.

    Parameters
    ----------
    ratings : str or path
        Delimited text, Parquet, Excel or JSON, perhaps compressed. A sheet or an archived file is
        named as if in a folder: "book.xlsx/March", "set.zip/ratings.txt".
    trust : str, path, DataFrame or networkx graph, optional
        The links: source, target, and optionally weight and time.
    scale : sequence of float, optional
        The scale's two ends, or every level. By default it is read off the ratings.
    max_weight : float
        Link weights are divided by this, and must then lie in [-1, 1].
    columns : dict or list, optional
        The column of each field by name, `{"user": "who"}`, or the field of each column in
        order, `["user", "item", "-", "rating"]`. "-" skips a column or an optional field.
    trust_columns : dict or list, optional
        The same for the file of links.
    **layout
        `sep` (the separator, or "tab" or "space"), `decimal` ("." or ","), `header` (whether the
        first row holds names) and `date_format` (such as "%d/%m/%Y") are detected unless given.
        `encoding` is "utf-8" unless given, and is never guessed.

    Returns
    -------
    Dataset
        The ratings and links under one id index.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "ratings.csv")
    ...     _ = path.write_text("Stars;userId;Film\\n4,5;007;Up\\n2;7;Up\\n")
    ...     read(path).ratings
      user item  rating
    0  007   Up     4.5
    1    7   Up     2.0
    """
    table = _read(
        ratings,
        ColumnRequest(RATING_FIELDS, _OPTIONAL_RATING_FIELDS, columns, layout.get("header")),
        layout,
    )
    user_columns = [(table, "user")]
    if isinstance(trust, str | PathLike):
        request = ColumnRequest(
            LINK_FIELDS,
            _OPTIONAL_LINK_FIELDS,
            trust_columns,
            layout.get("header"),
            is_trust_file=True,
        )
        trust = _read(trust, request, layout)
        user_columns += [(trust, "source"), (trust, "target")]
    _unify_id_types(user_columns)
    _unify_id_types([(table, "item")])
    return Dataset(table, trust, scale=scale, max_weight=max_weight)


def read_links(
    path: File, *, max_weight: float = 1.0, columns: Columns = None, **layout: Unpack[FileLayout]
) -> pd.DataFrame:
    """Read a file of links, without ratings.

    Parameters
    ----------
    path : str or path
        Any file that `read` takes, or a graph file such as GraphML. An undirected edge is two
        links. Without a header, the order is source, target, weight, time.
    max_weight : float
        Weights are divided by this, and must then lie in [-1, 1].
    columns : dict or list, optional
        The column of each field by name, or the field of each column in order, as for `read`.
    **layout
        `sep`, `decimal`, `header`, `date_format` and `encoding`, as for `read`.

    Returns
    -------
    DataFrame
        `source`, `target`, `weight` (1 where the file has none) and, if the file has it, `time`.
        The index is each row's line.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "links.csv")
    ...     _ = path.write_text("from,to,rating\\nann,bob,8\\nbob,cy,-5\\n")
    ...     read_links(path, max_weight=10)
         source target  weight
    line
    2       ann    bob     0.8
    3       bob     cy    -0.5
    """
    table = read_table(path, LINK_FIELDS, _OPTIONAL_LINK_FIELDS, columns=columns, **layout)
    if table.empty:
        raise InputError(f"{path} holds no links")
    table["weight"] = link_weights(table, max_weight)
    return table[[field for field in LINK_FIELDS | _OPTIONAL_LINK_FIELDS if field in table]]


def read_table(
    path: File,
    required: Mapping[str, str] | None = None,
    optional: Mapping[str, str] | None = None,
    *,
    columns: Columns = None,
    **layout: Unpack[FileLayout],
) -> pd.DataFrame:
    """Read some fields, or every column, of any table.

    With no fields, each column keeps its own name. It is read as numbers where it holds nothing
    else, with NaN for an empty cell, and otherwise as text.

    Parameters
    ----------
    path : str or path
        Any file that `read` takes.
    required : dict, optional
        The fields that the file must have, and the kind of each: "id", "number" or "time".
    optional : dict, optional
        The same for fields that it may lack.
    columns : dict or list, optional
        The column of each field by name, or the field of each column in order, as for `read`.
    **layout
        `sep`, `decimal`, `header`, `date_format` and `encoding`, as for `read`.

    Returns
    -------
    DataFrame
        One column for each field that was found. The index is each row's line.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "log.csv")
    ...     _ = path.write_text("Vendor,note,paid\\nacme,late,yes\\nbolt,,no\\n")
    ...     read_table(path, {"provider": "id", "paid": "number"})
         provider  paid
    line
    2        acme   1.0
    3        bolt   0.0
    """
    request = ColumnRequest(required or {}, optional or {}, columns, layout.get("header"))
    table = _read(path, request, layout)
    ids = [field for field in table if request.kinds.get(field) == "id"]
    ends = [field for field in ids if field in LINK_FIELDS]
    # Source and target name the same users, so they share a type. Other ids stand alone.
    for fields in [ends, *([field] for field in ids if field not in ends)]:
        _unify_id_types([(table, field) for field in fields])
    return table.astype({field: "str" for field in ids if table[field].dtype.kind != "i"})


def _read(path: File, request: ColumnRequest, layout: FileLayout) -> pd.DataFrame:
    """The requested columns of a file, converted, and indexed by their place in it."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"expected a file's path, and got a {type(path).__name__}")
    if unknown := layout.keys() - FileLayout.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}")
    if (decimal := layout.get("decimal")) not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ','; got {decimal!r}")
    with _naming_errors(path):
        raw = open_table(
            Path(path).expanduser(),
            request,
            sep=layout.get("sep"),
            decimal=decimal,
            encoding=layout.get("encoding", "utf-8"),
        )
        table = select_columns(raw, request)
    # From here on, errors take the file's name and the line from the table.
    table.attrs["file"] = str(path)
    for field in list(table):
        table[field] = _converted(table, field, request.kinds.get(field), raw.sep, layout)
    if raw.undirected and request.required == LINK_FIELDS:
        table = _both_ways(table)
    return table


def _both_ways(links: pd.DataFrame) -> pd.DataFrame:
    """Each link and its reverse."""
    if {links[end].dtype.kind for end in LINK_FIELDS} != {"i"}:
        links = links.astype(dict.fromkeys(LINK_FIELDS, "str"))
    reverse = links.rename(columns={"source": "target", "target": "source"})
    return pd.concat([links, reverse[links["source"] != links["target"]]])


@contextmanager
def _naming_errors(path: File) -> Iterator[None]:
    """Put the file's name before every error."""
    try:
        yield
    except RowError as error:
        raise InputError(f"{path}, {error}") from error.__cause__
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error


def _converted(
    table: pd.DataFrame, field: str, kind: str | None, sep: str | None, layout: FileLayout
) -> Any:
    """One column of cells as the kind of value that its field holds."""
    decimal = layout.get("decimal")
    if table[field].dtype == object:
        nested = ~table[field].map(pd.api.types.is_hashable).to_numpy(bool)
        cells.refuse_cells(table, field, nested, "is not a single value")
    if kind == "id":
        return cells.ids(table, field, formulas_guarded=sep is not None)
    if kind == "number":
        return cells.numbers(table, field, decimal, sep)
    if kind == "time":
        return dates.times(table, field, layout.get("date_format"), decimal, sep)
    # A column of no stated kind: dates stay, numbers become numbers, and the rest is text.
    if table[field].dtype.kind == "M":
        return table[field]
    values, is_text = cells.as_numbers(table, field, decimal, sep)
    if is_text.any():
        text = table[field].astype("str").str.strip()
        return text.mask(text == "")
    whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
    return values.astype("int64") if whole else values


def _unify_id_types(columns: list[tuple[pd.DataFrame, str]]) -> None:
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
