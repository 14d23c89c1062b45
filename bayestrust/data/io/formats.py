"""Opening each kind of file as a raw table, with the library that owns its format."""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from bayestrust.core.errors import InputError, import_extra
from bayestrust.data import tables
from bayestrust.data.columns import ColumnRequest, listed
from bayestrust.data.io import delimited, graphs
from bayestrust.data.io.archives import check_expansion, unpacked
from bayestrust.data.io.header import find_header
from bayestrust.data.io.raw import RawTable, RowError, as_utf8, from_frame, unless_damaged

_PARQUET, _EXCEL = (".parquet", ".pq"), (".xlsx", ".xlsm")
_EXCEL_HEAD_ROWS = 50
_NOT_READ = {
    "xls xlsb ods numbers": "save it as .xlsx or .csv",
    "pkl pickle gpickle": "a pickle can run code; save it as .parquet",
    "nc": "it looks like a saved fit, and a table is needed here",
    "npz npy mat": "load the matrix with NumPy or SciPy, and save it with scipy.io.mmwrite",
    "dot gv dl gdf sif tgf xgmml graph6 g6 leda vna": "export the graph as .graphml, or as .csv",
    "rds rdata rda sav dta sas7bdat arff h5 hdf5 db sqlite sql feather arrow avro orc xml html htm "
    "yaml yml pdf docx": "export the table as .csv or .parquet",
    "7z rar lz4": "unpack it first",
}


def open_table(path: Path, request: ColumnRequest, layout: Any) -> RawTable:
    """The file's name says which kind it is. Any other name means delimited text."""
    if path.suffix.lower() in _PARQUET and path.is_dir():
        return _parquet(path, sum(part.stat().st_size for part in path.rglob("*")))
    in_workbook = path.parent.suffix.lower() in _EXCEL and not path.parent.is_dir()
    data, suffix = unpacked(path.parent if in_workbook else path)
    for suffixes, remedy in _NOT_READ.items():
        if suffix[1:] in suffixes.split():
            raise InputError(f"{suffix} files are not read: {remedy}")
    if suffix in _PARQUET:
        return _parquet(io.BytesIO(data), len(data))
    if suffix in _EXCEL:
        return _excel(data, request, path.name if in_workbook else None, layout.get("decimal"))
    if suffix not in (".graphml", ".gexf"):  # XML names its own encoding.
        data = as_utf8(data, layout.get("encoding", "utf-8"))
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _json(data.decode())
    return graphs.parse(data, suffix, request) or delimited.parse(data, request, layout.get("sep"))


def _parquet(source: Path | io.BytesIO, size: int) -> RawTable:
    from pyarrow import parquet

    with unless_damaged("Parquet file"):
        parts = parquet.ParquetDataset(source)
        files = [part.metadata for part in parts.fragments]
        groups = [file.row_group(n) for file in files for n in range(file.num_row_groups)]
        full = sum(group.total_byte_size + group.num_rows * group.num_columns for group in groups)
        check_expansion(full, size, "load it with pandas.read_parquet, and pass the table")
        # As categories, a long text that many rows repeat is held once.
        text = [field.name for field in parts.schema if "string" in str(field.type)]
        table = parquet.read_table(source, read_dictionary=text).to_pandas(
            date_as_object=False, integer_object_nulls=True
        )
    return from_frame(table.reset_index(drop=not any(table.index.names), allow_duplicates=True))


def _excel(data: bytes, request: ColumnRequest, sheet: str | None, decimal: str | None) -> RawTable:
    """The named sheet, or else the only one that has cells or the required columns."""
    openpyxl = import_extra("openpyxl", "excel")

    def text(cell: Any) -> str:
        if isinstance(cell, float):
            return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", decimal or ".")
        return "" if cell in openpyxl.cell.cell.ERROR_CODES else str(cell).strip()

    def cells(rows: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
        """Only the columns that hold something, so that a stray cell far away costs little."""
        records, seen, values = [], 0, 0
        for row in rows:
            records.append({n: text(cell) for n, cell in enumerate(row) if cell is not None})
            tables.check_cells(seen := seen + len(row) + 1, values := values + len(records[-1]))
        table = tables.from_records(records).sort_index(axis=1).astype("str").fillna("")
        return table.set_axis(range(table.shape[1]), axis=1)

    with unless_damaged("Excel workbook"):
        full = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        check_expansion(full, len(data), "save the sheet as .csv")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        heads = {}
        for page in book.worksheets:
            page.reset_dimensions()  # Otherwise every row is as wide as the widest.
            heads[page.title] = cells(islice(page.values, _EXCEL_HEAD_ROWS)).to_numpy().tolist()
        found = [name for name in heads if (name == sheet if sheet else any(heads[name]))]
        if not found and not sheet:
            raise InputError("it is empty")
        if len(found) > 1:
            found = [name for name in found if any(map(request.is_header, heads[name]))]
        if len(found) != 1:
            sheets = listed(list(heads))
            raise InputError(f"its sheets are {sheets}; name one after it, as in BOOK.xlsx/SHEET")
        body = from_frame(cells(book[found[0]].values), f"sheet {found[0]!r}, row").body
    rows = body.head(_EXCEL_HEAD_ROWS).to_numpy().tolist()
    header = find_header(rows, request)
    return RawTable(None, body) if header is None else RawTable(rows[header], body[header + 1 :])


def _json(text: str) -> RawTable:
    """An array of records, one record per line, or networkx's node-link form."""
    decode, space = json.JSONDecoder().raw_decode, re.compile(r"\s*")
    documents, end = [], 0
    with unless_damaged("JSON table"):
        try:
            while (end := space.match(text, end).end()) < len(text):  # type: ignore[union-attr]
                document, end = decode(text, end)
                documents.append(document)
        except json.JSONDecodeError as error:
            raise RowError(f"line {error.lineno}: not valid JSON ({error.msg})") from error
        records = only = documents[0] if len(documents) == 1 else documents
        if isinstance(only, dict):
            if "nodes" in only and {"edges", "links"} & only.keys():
                return graphs.node_link(only)
            # pandas writes a table as {column: {row: value}}.
            records = only if all(isinstance(v, dict | list) for v in only.values()) else documents
        return from_frame(tables.from_records(records), "record")
