"""Delimited text as a raw table: the separator, comments, the header and line numbers."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayestrust.core.errors import InputError
from bayestrust.data.io.header import find_header, usual_width
from bayestrust.data.io.raw import NUMBER, RawTable, RowError, too_many_cells
from bayestrust.data.io.request import ColumnRequest
from bayestrust.data.yes_no import NO, YES

# How many lines of data the layout is read from, and among how many a header picks the separator.
_HEAD_ROWS = 200
_MAX_HEADER_LINE = 30
_SPACE = " "
_SEPARATORS = ("\t", "::", ";", ",", "|")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": _SPACE, "\\s+": _SPACE}
# pandas' fast parser takes one character, so a longer separator becomes this one.
_UNIT_SEPARATOR = "\x1f"
# A number, or a word for yes or no. A single letter is left out: it may be someone's initial.
_VALUE = re.compile(
    "|".join([NUMBER.pattern, *(word for word in YES + NO if len(word) > 1)]), re.IGNORECASE
)
_COMMENT = re.compile(r"[#%]+(\s|$)|%%|```")
# How KONECT, SNAP and Matrix Market say that each line is a link in both directions.
_UNDIRECTED = re.compile(r"%\s*sym\b|#\s*Undirected graph|%%MatrixMarket.* symmetric")


class _Agreement(NamedTuple):
    """How evenly a separator splits the first lines. Larger is better, field by field."""

    rows: int  # how many rows have the commonest width above one
    width: int


def parse(text: str, request: ColumnRequest, sep: str | None) -> RawTable:
    """Split text whose lines end in a line feed. The layout is read off its first lines."""
    lines = _first_lines(text)
    line_lengths = [len(line) + 1 for line in lines]
    # Excel states the separator in a first line such as sep=;
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE)):
        sep, lines[0] = sep or stated[1], "#"
    n_comments = next((n for n, line in enumerate(lines) if _holds_data(line)), len(lines))
    undirected = any(_UNDIRECTED.match(line) for line in lines[:n_comments])
    if lines and lines[0].startswith("%%MatrixMarket"):
        n_comments += 1  # The line that gives the size.
    content = [line for line in lines[n_comments:] if _holds_data(line)]
    if not content:
        raise InputError("it is empty")
    sep = _separator(content, request, sep)

    rows = [_split(line, sep) if _holds_data(line) else [] for line in lines]
    rows[:n_comments] = [[]] * n_comments
    # `start` is the number of lines above the body.
    if (header := find_header(rows, request)) is None:
        start = n_comments
        names = _commented_header(lines[:start], sep, request, usual_width(rows))
    else:
        start, names = header + 1, rows[header]
        if names and _has_row_names(lines[start:], rows[start:], names, sep):
            names = ["", *names]
    width = max(map(len, [names or [""], *rows[start:]]))
    body_text = _without_comments(text[sum(line_lengths[:start]) :], sep, start)
    return RawTable(names, split_rows(body_text, sep, width, start), sep, undirected)


def _first_lines(text: str) -> list[str]:
    """Enough lines to see the layout, past any number of opening comments."""
    lines, remaining = [], _HEAD_ROWS
    for match in re.finditer(r"([^\n]*)\n|([^\n]+)", text):
        lines.append(match[1] or match[2] or "")
        remaining -= _holds_data(lines[-1])
        if not remaining:
            break
    return lines


def _holds_data(line: str) -> bool:
    return bool(line.strip()) and not _COMMENT.match(line)


def _split(line: str, sep: str) -> list[str]:
    """One line's cells, without the spaces around them."""
    if sep == _SPACE:
        line = line.replace("\t", _SPACE).strip()
    elif len(sep) > 1:
        line, sep = line.replace(sep, _UNIT_SEPARATOR), _UNIT_SEPARATOR
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=sep, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _separator(lines: list[str], request: ColumnRequest, stated: str | None) -> str:
    """The stated separator, unless there is none or it was meant for the ratings only."""
    if stated is None:
        return _detected_separator(lines, request)
    if not stated or set(stated) & set('"\r\n'):
        raise InputError(f"{stated!r} cannot be a separator")
    sep = _SEPARATOR_NAMES.get(stated, stated)
    if request.is_trust_file and not any(sep in line for line in lines):
        return _detected_separator(lines, request)
    return sep


def _detected_separator(lines: list[str], request: ColumnRequest) -> str:
    """The separator that yields a known header, or else the most rows of equal width."""
    present = [sep for sep in _SEPARATORS if any(sep in line for line in lines)]
    split = {sep: [_split(line, sep) for line in lines] for sep in [*present, _SPACE]}
    by_spaces = _agreement(split[_SPACE])
    spaces_fit_all = by_spaces.rows == len(lines)
    for readings in islice(zip(*split.values(), strict=True), _MAX_HEADER_LINE):
        for sep, row in zip(split, readings, strict=True):
            # A title such as "Rating of each item by user" is no header of a comma table.
            if request.is_header(row) and (sep != _SPACE or spaces_fit_all):
                return sep
    agreement = {sep: _agreement(split[sep]) for sep in present}
    best = max(agreement, key=lambda sep: agreement[sep], default=None)
    if best is None or 2 * agreement[best].rows < by_spaces.rows:
        # Where one column is enough, the spaces may be inside names.
        ends_in_value = any(_VALUE.fullmatch(row[-1]) for row in split[_SPACE])
        looks_split = ends_in_value and 2 * by_spaces.rows > len(lines)
        needs_split = len(request.required) > 1 or len(request.in_order) > 1
        return _SPACE if needs_split or looks_split else ","
    spaces_give_more = by_spaces.width > agreement[best].width
    if spaces_fit_all and spaces_give_more and _only_spaces(split[_SPACE], best):
        return _SPACE
    return best


def _agreement(rows: list[list[str]]) -> _Agreement:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    found = (_Agreement(count, width) for width, count in widths.items())
    return max(found, default=_Agreement(0, 0))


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


def _commented_header(
    comments: list[str], sep: str, request: ColumnRequest, width: int
) -> list[str] | None:
    """Names in the last opening comment, where SNAP and numpy.savetxt put them."""
    last = next((line for line in reversed(comments) if line.strip()), "").lstrip("#% \t")
    for names in (_split(last, sep), last.split()):
        named = request.is_header(names) if request.kinds else not request.in_order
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
    # After an odd number of quotation marks, a line is inside a cell and is no comment.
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
            raise RowError(
                f"line {number}",
                f"{line[:80]!r} may be a comment or a row; "
                "delete the line, or put its first cell in quotes",
            )
        return ""

    return re.sub(r"(?m)^[#%`].*", blank, text)


def split_rows(text: str, sep: str, width: int, start: int) -> pd.DataFrame:
    """Rows of `width` text cells, indexed by line. `start` lines of the file precede `text`."""
    if sep == _SPACE:
        text = text.replace("\t", _SPACE)
    elif len(sep.encode()) > 1:
        text, sep = text.replace(sep, _UNIT_SEPARATOR), _UNIT_SEPARATOR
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
        _first_line_of_each_row(text, sep, width, start)  # Raises, if it finds the line.
        raise InputError(f"it cannot be split into rows: {error}") from error
    body = cells.iloc[1:].astype("str")
    n_lines = data.count(b"\n") + (not data.endswith(b"\n"))
    if len(cells) == n_lines:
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
                raise too_many_cells(numbers[-1], row, width)
            numbers.append(start + reader.line_num + 1)
    except csv.Error as error:
        problem = f"a quotation mark is not closed ({error})"
        raise RowError(f"line {numbers[-1]}", problem) from error
    return np.array(numbers)
