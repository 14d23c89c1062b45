"""Delimited text as a grid of cells: the separator, comments, the header and line numbers."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayestrust.core.errors import InputError
from bayestrust.data.io.columns import NUMBER, Wanted

HEAD_ROWS = 200
_SPACE = " "
_SEPARATORS = ("\t", "::", ";", ",", "|")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": _SPACE, "\\s+": _SPACE}
# pandas' fast parser takes one character, so a longer separator becomes this one.
_UNIT = "\x1f"
_VALUE = re.compile(f"{NUMBER.pattern}|true|false|yes|no", re.IGNORECASE)
_COMMENT = re.compile(r"[#%]+(\s|$)|%%|```")
# How KONECT, SNAP and Matrix Market say that each line is a link in both directions.
_UNDIRECTED = re.compile(r"%\s*sym\b|#\s*Undirected graph|%%MatrixMarket.* symmetric")


class Grid(NamedTuple):
    """A file's header, if any, and its rows, indexed by their place in the file."""

    names: list[str] | None
    body: pd.DataFrame
    sep: str | None = None
    undirected: bool = False


def parse(text: str, wanted: Wanted, sep: str | None) -> Grid:
    """Split text whose lines end in a line feed."""
    lines = _first_lines(text)
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE)):
        sep, lines[0] = sep or stated[1], "#"
    notes = next((n for n, line in enumerate(lines) if _holds_data(line)), len(lines))
    undirected = any(_UNDIRECTED.match(line) for line in lines[:notes])
    if lines and lines[0].startswith("%%MatrixMarket"):
        notes += 1  # The line that gives the size.
    content = [line for line in lines[notes:] if _holds_data(line)]
    if not content:
        raise InputError("it is empty")
    if sep is not None and (not sep or set(sep) & set('"\r\n')):
        raise InputError(f"{sep!r} cannot be a separator")
    sep = sep and _SEPARATOR_NAMES.get(sep, sep)
    if sep is None or (wanted.second_file and not any(sep in line for line in content)):
        sep = _separator(content, wanted)
    rows = [_split(line, sep) if _holds_data(line) else [] for line in lines]
    rows[:notes] = [[]] * notes
    header = wanted.find_header(rows, usual_width(rows))
    names, start = (None, notes) if header is None else (rows[header], header + 1)
    if header is None:
        names = _commented_header(lines[:notes], sep, wanted, usual_width(rows))
    elif names and _has_row_names(lines[start:], rows[start:], names, sep):
        names = ["", *names]
    width = max(map(len, [names or [""], *rows[start:]]))
    offset = sum(len(line) + 1 for line in _first_lines(text)[:start])
    body = _body(_without_comments(text[offset:], sep, start), sep, width, start)
    return Grid(names, body, sep, undirected)


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """How many cells most rows have, without the empty ones at their end."""
    widths = Counter(max(n for n, cell in enumerate(row) if cell) + 1 for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _first_lines(text: str) -> list[str]:
    """Enough lines to see the layout, past any number of opening comments."""
    lines, wanted = [], HEAD_ROWS
    for match in re.finditer(r"([^\n]*)\n|([^\n]+)", text):
        lines.append(match[1] or match[2] or "")
        wanted -= _holds_data(lines[-1])
        if not wanted:
            break
    return lines


def _holds_data(line: str) -> bool:
    return bool(line.strip()) and not _COMMENT.match(line)


def _split(line: str, sep: str) -> list[str]:
    if sep == _SPACE:
        line = line.replace("\t", _SPACE).strip()
    elif len(sep) > 1:
        line, sep = line.replace(sep, _UNIT), _UNIT
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=sep, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _separator(lines: list[str], wanted: Wanted) -> str:
    """The separator that yields a known header, or else the most rows of equal length."""
    present = [sep for sep in _SEPARATORS if any(sep in line for line in lines)]
    split = {sep: [_split(line, sep) for line in lines] for sep in [*present, _SPACE]}
    for rows in islice(zip(*split.values(), strict=True), 30):
        for sep, row in zip(split, rows, strict=True):
            # A title such as "Rating of each item by user" is no header of a comma table.
            if wanted.is_header(row) and (sep != _SPACE or _fit(split[sep])[0] == len(lines)):
                return sep
    fits = {sep: _fit(rows) for sep, rows in split.items()}
    spaced = fits.pop(_SPACE)
    best = max(fits, key=lambda sep: fits[sep], default=None)
    if best is None or 2 * fits[best][0] < spaced[0]:
        # Where one column is enough, the spaces may be inside names.
        numbers = any(_VALUE.fullmatch(row[-1]) for row in split[_SPACE])
        several = len(wanted.required) > 1 or (numbers and 2 * spaced[0] > len(lines))
        return _SPACE if several or len(wanted.in_order) > 1 else ","
    if spaced[0] == len(lines) and spaced[1] > fits[best][1] and _only_spaces(split[_SPACE], best):
        return _SPACE
    return best


def _fit(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows share the commonest length above one, and that length."""
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, length) for length, count in lengths.items()), default=(0, 0))


def _only_spaces(rows: list[list[str]], rival: str) -> bool:
    """Whether the rival separator is just a decimal comma, or a tab among spaces and numbers."""
    if rival == ",":
        return all(
            n >= 2 and NUMBER.fullmatch(cell)
            for row in rows
            for n, cell in enumerate(row)
            if "," in cell
        )
    return rival == "\t" and all(NUMBER.fullmatch(cell) for row in rows for cell in row)


def _commented_header(notes: list[str], sep: str, wanted: Wanted, width: int) -> list[str] | None:
    """Names in the last opening comment, where SNAP and numpy.savetxt put them."""
    last = next((line for line in reversed(notes) if line.strip()), "").lstrip("#% \t")
    for names in (_split(last, sep), last.split()):
        named = wanted.is_header(names) if wanted.kinds else not wanted.in_order
        if len(names) == width and named and not any(map(NUMBER.fullmatch, names)):
            return names
    return None


def _has_row_names(lines: list[str], rows: list[list[str]], names: list[str], sep: str) -> bool:
    """R's write.table starts each row with its number, and gives that column no name."""
    data = [row for row in rows if row]
    return (
        bool(data)
        and (sep != "," or lines[0].startswith('"'))
        and all(len(row) == len(names) + 1 and row[0].isdigit() and row[-1] for row in data)
        and len({row[0] for row in data}) == len(data)
    )


def _without_comments(text: str, sep: str, start: int) -> str:
    """Blank the comment lines. A row whose first id is #7 is no comment."""
    if not any(mark in text and (text[0] == mark or f"\n{mark}" in text) for mark in "#%`"):
        return text
    quotes, counted = 0, 0

    def blank(match: re.Match[str]) -> str:
        nonlocal quotes, counted
        line = match[0]
        quotes, counted = quotes + text.count('"', counted, match.start()), match.end()
        cells = _split(line, sep)
        if quotes % 2 or not (_COMMENT.match(line) or (len(cells) == 1 and " " in line)):
            quotes += line.count('"')
            return line
        if sep != _SPACE and any(map(NUMBER.fullmatch, cells[1:])):
            number = start + text.count("\n", 0, match.start()) + 1
            raise InputError(
                f"line {number}: {line[:80]!r} may be a comment or a row; "
                "delete the line, or put its first cell in quotes"
            )
        return ""

    return re.sub(r"(?m)^[#%`].*", blank, text)


def _body(text: str, sep: str, width: int, start: int) -> pd.DataFrame:
    if sep == _SPACE:
        text = text.replace("\t", _SPACE)
    elif len(sep.encode()) > 1:
        text, sep = text.replace(sep, _UNIT), _UNIT
    # A first row of full width keeps pandas from taking a longer row's first cell for an index.
    data = f"{sep.join('x' * width)}\n".encode() + text.encode()
    try:
        cells = pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if sep == _SPACE else sep,
            header=None,
            # Ten times as fast as dtype=str, which makes a Python object of every cell.
            dtype=pd.ArrowDtype(pa.large_string()),
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        _first_line_of_each_row(text, sep, width, start)
        raise InputError(f"it cannot be split into rows: {error}") from error
    body = cells.iloc[1:].astype("str")
    if len(cells) == data.count(b"\n") + (not data.endswith(b"\n")):
        return body.set_axis(pd.RangeIndex(start + 1, start + len(cells), name="line"))
    numbers = _first_line_of_each_row(text, sep, width, start)
    return body.set_axis(pd.Index(numbers[: len(body)], name="line"))


def _first_line_of_each_row(text: str, sep: str, width: int, start: int) -> np.ndarray:
    """A slow, strict pass for when rows are not lines. It names the line that is at fault."""
    lines = (line.strip(" ") for line in text.split("\n"))
    if sep == _SPACE:
        lines = (re.sub(" +", " ", line) for line in lines)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)
    numbers = [start + 1]
    try:
        for row in reader:
            if len(row) > width:
                raise InputError(too_many(f"line {numbers[-1]}", row, width))
            numbers.append(start + reader.line_num + 1)
    except csv.Error as error:
        raise InputError(f"line {numbers[-1]}: a quotation mark is not closed ({error})") from error
    return np.array(numbers)


def too_many(where: str, row: Sequence[str], width: int) -> str:
    return (
        f"{where}: {len(row)} cells where {width} are expected: {', '.join(map(repr, row))[:200]}; "
        "a value that holds the separator needs quotes"
    )
