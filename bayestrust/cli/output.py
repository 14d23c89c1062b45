"""Printing and writing results, in which users' text stays text."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from bayestrust.core.display import Result, as_text, printable
from bayestrust.core.errors import InputError
from bayestrust.core.storage.atomic import replacing

if TYPE_CHECKING:
    import pandas as pd

_SUFFIXES = {".csv": "csv", ".json": "json", ".parquet": "parquet", ".pq": "parquet"}
_PICTURES = (".png", ".svg", ".pdf")
_BLOCK_ROWS = 100_000
_TABLE_ROWS = 1_000


def emit(
    result: pd.DataFrame | Result | Iterable[pd.DataFrame],
    format: str | None = None,
    path: Path | None = None,
    *,
    table: pd.DataFrame | None = None,
    rows_shown: int = _TABLE_ROWS,
) -> None:
    """Print a result, or write it to `path` whole or not at all.

    Blocks of rows are written as they come. Of a `Result`, the table (or `table` in its place) is
    the output; beside CSV, JSON and Parquet its headline and notes go to standard error.
    """
    import pandas as pd

    format = chosen_format(format, path)
    headline, notes = "", tuple[str, ...]()
    if isinstance(result, Result):
        headline, own, notes = result.summary()
        result = table if table is not None else own if own is not None else pd.DataFrame()
    frames = _blocks([result] if isinstance(result, pd.DataFrame) else result)
    if format == "table":
        lines = [printable(headline), *_table_lines(frames, rows_shown), *map(printable, notes)]
        text = "".join(f"{line}\n" for line in lines if line)
        if path is None:
            sys.stdout.write(text)
        else:
            with replacing(path) as file:
                file.write(text.encode())
        return
    write = {"csv": _write_csv, "json": _write_json, "parquet": _write_parquet}[format]
    if path is not None:
        with replacing(path) as file:
            write(frames, file)
    else:
        sys.stdout.flush()
        write(map(_harmless, frames) if sys.stdout.isatty() else frames, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    for line in filter(None, (headline, *notes)):
        print(printable(line), file=sys.stderr)


def chosen_format(format: str | None, path: Path | None) -> str:
    """The format that was asked for, or that the file's name implies."""
    if path is None:
        if format == "parquet":
            raise InputError("--format parquet needs --output FILE")
        return format or "table"
    implied = _SUFFIXES.get(Path(path).suffix.lower())
    if format and implied and format != implied:
        raise InputError(f"--format {format} does not fit the name {path}")
    if not (chosen := format or implied):
        raise InputError(f"end {path} in .csv, .json or .parquet, or give --format")
    return chosen


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in _PICTURES:
        raise InputError(f"end {path} in one of {', '.join(_PICTURES)}")


def draw(path: Path, plot: Callable[..., Any], *arguments: Any) -> None:
    """Write `plot(*arguments)` to a file, with no window."""
    from matplotlib import pyplot as plt

    plt.switch_backend("agg")
    plot(*arguments)
    with replacing(path) as picture:
        plt.savefig(picture, format=path.suffix[1:].lower(), dpi=150)
    plt.close()


def _blocks(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Small blocks, with a named index as their first columns."""
    for frame in frames:
        if any(name is not None for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        for start in range(0, max(len(frame), 1), _BLOCK_ROWS):
            yield frame.iloc[start : start + _BLOCK_ROWS].rename(columns=str)


def _table_lines(frames: Iterator[pd.DataFrame], limit: int) -> list[str]:
    import pandas as pd
    from rich.cells import cell_len

    heads, total = [], 0
    for frame in frames:
        if total < limit:
            heads.append(frame.head(limit - total))
        total += len(frame)
    if not heads or heads[0].columns.empty:
        return []
    table = pd.concat(heads, ignore_index=True)
    columns = []
    for (name, cells), dtype in zip(as_text(table).items(), table.dtypes, strict=True):
        width = max(map(cell_len, [name, *cells]))
        padded = [(cell, " " * (width - cell_len(cell))) for cell in [name, *cells]]
        columns.append([pad + cell if dtype.kind in "iuf" else cell + pad for cell, pad in padded])
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    if total > limit:
        lines.append(f"({limit:,} of {total:,} rows; --format csv or --output gives them all)")
    return lines


def _write_csv(frames: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    import pandas as pd

    for number, frame in enumerate(frames):
        if number == 0:
            file.write(_csv_rows(pd.DataFrame([list(frame.columns)], dtype="str")))
        file.write(_csv_rows(frame))


def _csv_rows(frame: pd.DataFrame) -> bytes:
    import pyarrow as pa
    from pyarrow import csv

    from bayestrust.data.io.cells import guard_formulas

    frame = _with_text(frame, guard_formulas, kinds="OUMm")
    # Arrow quotes all text or none. Other separators and comment marks need quotes too.
    text = (column for _, column in frame.items() if column.dtype == "str")
    quote = any(column.str.contains('[",;|\t\r\n]|::|^[#%`]', na=False).any() for column in text)
    table = pa.table({str(n): pa.array(column) for n, (_, column) in enumerate(frame.items())})
    sink = pa.BufferOutputStream()
    style = "needed" if quote else "none"
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False, quoting_style=style))
    return sink.getvalue().to_pybytes()


def _write_json(frames: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    """One array of records. JSON has no NaN or infinity, so those are null."""
    import numpy as np

    before = "[\n"
    for frame in frames:
        known = frame.notna() & ~frame.isin([np.inf, -np.inf])
        records = frame.astype(object).where(known, None).to_dict("records")
        if records:
            rows = ",\n".join(json.dumps(row, default=_json_value) for row in records)
            file.write(f"{before}{rows}".encode())
            before = ",\n"
    file.write(b"[]\n" if before == "[\n" else b"\n]\n")


def _json_value(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _write_parquet(frames: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    import pandas as pd
    import pyarrow as pa
    from pyarrow import parquet

    # A column has one type, so ids of mixed types are written as text.
    tables = (
        pa.Table.from_pandas(_with_text(frame, lambda text: text), preserve_index=False)
        for frame in frames
    )
    first = next(tables, None)
    first = pa.Table.from_pandas(pd.DataFrame()) if first is None else first
    with closing(parquet.ParquetWriter(file, first.schema)) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _harmless(frame: pd.DataFrame) -> pd.DataFrame:
    """For a terminal, which would obey control characters."""
    frame = _with_text(frame, lambda text: text.map(printable, na_action="ignore"))
    return frame.rename(columns=printable)


def _with_text(frame: pd.DataFrame, change: Any, kinds: str = "OU") -> pd.DataFrame:
    """Apply `change` to each column of text, categories or mixed values, as text."""
    frame = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in kinds:
            frame.isetitem(position, change(frame.iloc[:, position].astype("str")))
    return frame
