"""Opening each kind of file as a grid of cells."""

from __future__ import annotations

import bz2
import gzip
import io
import json
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

import pandas as pd
import pyarrow as pa

from bayestrust.core.errors import InputError, import_extra
from bayestrust.data.io import delimited
from bayestrust.data.io.columns import Wanted
from bayestrust.data.io.delimited import Grid

_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".tgz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read(),
}
_EXCEL_SUFFIXES = (".xlsx", ".xlsm")
_GRAPH_SUFFIXES = (".graphml", ".gexf", ".gml", ".net", ".pajek", ".adjlist")
_UNREAD = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "save it as .xlsx or .csv"),
    **dict.fromkeys((".pkl", ".pickle", ".gpickle"), "a pickle can run code; save it as .parquet"),
    ".nc": "it looks like a saved fit, and a table is needed here",
}
_NOT_DATA = re.compile(r"(.*/)?(readme[^/]*|licen[cs]e[^/]*|meta\.[^/]*|\.[^/]+)", re.IGNORECASE)


def open_grid(
    path: Path,
    wanted: Wanted,
    *,
    sep: str | None,
    decimal: str | None,
    encoding: str,
) -> Grid:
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
        return _excel(data, wanted, path.name if in_workbook else None, decimal)
    if suffix in _GRAPH_SUFFIXES:
        return _graph(data, suffix, encoding)
    text = _decoded(data, encoding)
    del data
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _json(text)
    if re.match(r"(#.*\n)*\S+ \S+ \{('.*)?\}(\n|$)", text):
        return _graph(text.encode(), ".edgelist", "utf-8")
    return delimited.parse(text, wanted, sep)


def unpacked(path: Path) -> tuple[bytes, str]:
    """The bytes inside any compression or archive, and their suffix.

    One of several files in an archive is named as if that were a folder: data.zip/ratings.txt.
    """
    outer = next((part for part in (path, *path.parents) if part.exists()), path)
    if outer.is_dir() or not outer.exists():
        raise InputError("it is a folder" if outer == path else "there is no such file")
    member = None if outer == path else path.relative_to(outer).as_posix()
    data, name = outer.read_bytes(), PurePath(outer.name.lower())
    with _damaged("archive"):
        if name.suffix in _DECOMPRESS:
            data, name = _DECOMPRESS[name.suffix](data), PurePath(name.stem)
        if name.suffix == ".zip":
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                member = _member([n for n in archive.namelist() if not n.endswith("/")], member)
                return archive.read(member), PurePath(member).suffix.lower()
        # Tar is told by its content, since some publishers call it .txt.
        if data[257:263] in (b"ustar\0", b"ustar ") and b"\0" in data[:257]:
            with tarfile.open(fileobj=io.BytesIO(data)) as tar:
                member = _member([entry.name for entry in tar if entry.isfile()], member)
                content: Any = tar.extractfile(member)
                return content.read(), PurePath(member).suffix.lower()
    if member is not None:
        raise InputError("there is no such file")
    return data, name.suffix


def _member(names: list[str], asked: str | None) -> str:
    if asked is None:
        found = [name for name in names if not _NOT_DATA.fullmatch(name)]
    else:
        found = [name for name in names if name == asked]
        found = found or [name for name in names if name.endswith(f"/{asked}")]
    if len(found) != 1:
        raise InputError(
            f"the archive holds {', '.join(names[:20]) or 'nothing'}; "
            "name one of them after it, as in ARCHIVE/NAME"
        )
    return found[0]


@contextmanager
def _damaged(kind: str) -> Iterator[None]:
    """Each library has its own errors for a file that it cannot parse."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise InputError(f"it is not a readable {kind} ({error})") from error


def _decoded(data: bytes, encoding: str) -> str:
    remedy = "name the file's encoding with encoding= (--encoding), such as cp1252 or utf-16"
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise InputError(f"unknown encoding {encoding!r}") from error
    except UnicodeDecodeError as error:
        line, bad = data.count(b"\n", 0, error.start) + 1, data[error.start : error.end]
        raise InputError(f"line {line}: {bad!r} is not {encoding} text; {remedy}") from error
    if "\r" in text:
        # Python's csv module on Windows, without newline="", ends lines with two returns.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(f"line {line}: a NUL character is not text; remove it, or {remedy}")
    return text


def _typed(table: pd.DataFrame, unit: str = "row") -> Grid:
    """A table that already has names and types."""
    names = [str(name) for name in table.columns]
    body = table.set_axis(range(len(names)), axis=1)
    body = body.set_axis(pd.RangeIndex(1, len(body) + 1, name=unit))
    return Grid(None if names == [str(n) for n in range(len(names))] else names, body)


def _parquet(source: Path | io.BytesIO) -> Grid:
    with _damaged("Parquet file"):
        table = pd.read_parquet(source)
    if any(name is not None for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    return _typed(table)


def _excel(data: bytes, wanted: Wanted, sheet: str | None, decimal: str | None) -> Grid:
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

    with _damaged("Excel workbook"), pd.ExcelFile(io.BytesIO(data), engine="openpyxl") as book:
        heads = {
            name: [[cell.strip() for cell in row] for row in cells(name, 50).to_numpy()]
            for name in book.sheet_names
        }
        found = [name for name, rows in heads.items() if (name == sheet if sheet else rows)]
        if len(found) > 1:
            found = [name for name in found if any(map(wanted.is_header, heads[name]))]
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
    header = wanted.find_header(rows, delimited.usual_width(rows))
    return Grid(None, body) if header is None else Grid(rows[header], body.iloc[header + 1 :])


def _json(text: str) -> Grid:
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
        raise InputError(f"line {error.lineno}: not valid JSON ({error.msg})") from error
    first = documents[0]
    if isinstance(first, dict) and "nodes" in first and {"edges", "links"} & first.keys():
        import networkx as nx

        with _damaged("node-link graph"):
            edges = "edges" if "edges" in first else "links"
            return _edges(nx.node_link_graph(first, directed=True, edges=edges))
    records: Any = first if isinstance(first, list) and len(documents) == 1 else documents
    if len(documents) == 1 and isinstance(first, dict):
        # pandas writes a table as {column: {row: value}}.
        records = first if all(isinstance(v, dict | list) for v in first.values()) else records
    with _damaged("JSON table"):
        return _typed(pd.DataFrame(records, dtype=object), "record")


def _graph(data: bytes, suffix: str, encoding: str) -> Grid:
    import networkx as nx

    with _damaged(f"{suffix[1:]} graph"):
        # XML names its own encoding.
        if suffix == ".graphml":
            return _edges(nx.read_graphml(io.BytesIO(data)))
        if suffix == ".gexf":
            return _edges(nx.read_gexf(io.BytesIO(data)))
        lines = [line for line in _decoded(data, encoding).split("\n") if line.strip()]
        if suffix == ".gml":
            graph = nx.parse_gml(lines, label=None)
            labels = {node: label or node for node, label in graph.nodes(data="label")}
            if len(set(labels.values())) < len(labels):
                raise InputError("two nodes have the same label")
            return _edges(nx.relabel_nodes(graph, labels))
        if suffix in (".net", ".pajek"):
            return _edges(nx.parse_pajek(lines))
        # networkx would cut an id such as p#1 short, so it is given no comments.
        lines = [line for line in lines if not line.startswith("#")]
        parse = nx.parse_adjlist if suffix == ".adjlist" else nx.parse_edgelist
        return _edges(parse(lines, comments="\0", create_using=nx.MultiDiGraph))


def _edges(graph: Any) -> Grid:
    """As in networkx, an edge without a weight weighs 1."""
    defaults = graph.graph.get("edge_default", {})
    records = [
        {**defaults, **attributes, "source": source, "target": target}
        for source, target, attributes in graph.edges(data=True)
    ]
    table = pd.DataFrame(records or {"source": [], "target": []}, dtype=object)
    table = table.drop(columns=["id", "networkx_key"], errors="ignore").fillna({"weight": 1})
    return _typed(table, "edge")._replace(undirected=not graph.is_directed())
