"""Opening each kind of file as a raw table."""

from __future__ import annotations

import io
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from bayestrust.core.errors import InputError, import_extra
from bayestrust.data.io import delimited
from bayestrust.data.io.archives import unpacked
from bayestrust.data.io.graphs import GRAPH_SUFFIXES, edge_table, parse_graph
from bayestrust.data.io.header import find_header
from bayestrust.data.io.raw import RawTable, RowError, decoded, from_frame, unless_damaged
from bayestrust.data.io.request import ColumnRequest

# networkx's write_edgelist ends each line with a dict: a b {'weight': 1}
_NETWORKX_EDGE_LIST = re.compile(r"(#.*\n)*\S+ \S+ \{('.*)?\}(\n|$)")
_EXCEL_HEAD_ROWS = 50
_EXCEL_SUFFIXES = (".xlsx", ".xlsm")
_UNREAD = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "save it as .xlsx or .csv"),
    **dict.fromkeys((".pkl", ".pickle", ".gpickle"), "a pickle can run code; save it as .parquet"),
    ".nc": "it looks like a saved fit, and a table is needed here",
}


def open_table(
    path: Path,
    request: ColumnRequest,
    *,
    sep: str | None,
    decimal: str | None,
    encoding: str,
) -> RawTable:
    """The file's name says which kind it is. Any other name means delimited text."""
    if path.suffix.lower() in (".parquet", ".pq") and path.exists():
        return _parquet(path)
    in_workbook = path.parent.suffix.lower() in _EXCEL_SUFFIXES and not path.parent.is_dir()
    data, suffix = unpacked(path.parent if in_workbook else path)
    if suffix in _UNREAD:
        raise InputError(f"{suffix} files are not read: {_UNREAD[suffix]}")
    if suffix in (".parquet", ".pq"):
        return _parquet(io.BytesIO(data))
    if suffix in _EXCEL_SUFFIXES:
        return _excel(data, request, path.name if in_workbook else None, decimal)
    if suffix in GRAPH_SUFFIXES:
        return parse_graph(data, suffix, encoding)
    text = decoded(data, encoding)
    del data  # A large file need not be in memory twice.
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _json(text)
    if _NETWORKX_EDGE_LIST.match(text):
        return parse_graph(text.encode(), ".edgelist", "utf-8")
    return delimited.parse(text, request, sep)


def _parquet(source: Path | io.BytesIO) -> RawTable:
    with unless_damaged("Parquet file"):
        table = pd.read_parquet(source)
    if any(name is not None for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    return from_frame(table)


def _excel(data: bytes, request: ColumnRequest, sheet: str | None, decimal: str | None) -> RawTable:
    """The named sheet, or else the only one that has cells or the required columns."""
    import_extra("openpyxl", "excel")

    def text(cell: Any) -> str:
        if isinstance(cell, float):
            return "" if pd.isna(cell) else repr(cell).replace(".", decimal or ".")
        return str(cell)

    def cells(name: Any, rows: int | None) -> pd.DataFrame:
        table = pd.read_excel(
            book, name, header=None, dtype=object, na_filter=False, nrows=rows
        ).map(text)
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name=f"sheet {name!r}, row"))

    with (
        unless_damaged("Excel workbook"),
        pd.ExcelFile(io.BytesIO(data), engine="openpyxl") as book,
    ):
        heads = {
            name: [
                [cell.strip() for cell in row] for row in cells(name, _EXCEL_HEAD_ROWS).to_numpy()
            ]
            for name in book.sheet_names
        }
        found = [name for name, rows in heads.items() if (name == sheet if sheet else rows)]
        if len(found) > 1:
            found = [name for name in found if any(map(request.is_header, heads[name]))]
        if not any(heads.values()):
            raise InputError("it is empty")
        if len(found) != 1:
            listed = ", ".join(map(repr, heads))
            raise InputError(f"its sheets are {listed}; name one after it, as in BOOK.xlsx/SHEET")
        body, rows = cells(found[0], None).astype("str"), heads[found[0]]
    # A table need not start in column A.
    left = min((n for row in rows for n, cell in enumerate(row) if cell), default=0)
    rows, body = [row[left:] for row in rows], body.iloc[:, left:]
    body = body.set_axis(range(body.shape[1]), axis=1)
    header = find_header(rows, request)
    return (
        RawTable(None, body) if header is None else RawTable(rows[header], body.iloc[header + 1 :])
    )


def _json(text: str) -> RawTable:
    """An array of records, one record per line, or networkx's node-link form."""
    if not text.strip():
        raise InputError("it is empty")
    decode, space = json.JSONDecoder().raw_decode, re.compile(r"\s*")
    documents, end = [], 0
    try:
        while (end := space.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            document, end = decode(text, end)
            documents.append(document)
    except json.JSONDecodeError as error:
        raise RowError(f"line {error.lineno}", f"not valid JSON ({error.msg})") from error
    first = documents[0]
    if isinstance(first, dict) and "nodes" in first and {"edges", "links"} & first.keys():
        import networkx as nx

        with unless_damaged("node-link graph"):
            edges = "edges" if "edges" in first else "links"
            return edge_table(nx.node_link_graph(first, directed=True, edges=edges))
    records: Any = first if isinstance(first, list) and len(documents) == 1 else documents
    if len(documents) == 1 and isinstance(first, dict):
        # pandas writes a table as {column: {row: value}}.
        records = first if all(isinstance(v, dict | list) for v in first.values()) else records
    with unless_damaged("JSON table"):
        return from_frame(pd.DataFrame(records, dtype=object), "record")
