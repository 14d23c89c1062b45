"""Finding the row that holds a table's column names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from bayestrust.data.columns import ColumnRequest
from bayestrust.data.spare_columns import NUMBER, SIGN_WORDS


def find_header(rows: Sequence[Sequence[str]], request: ColumnRequest) -> int | None:
    """Which of a table's first rows holds the names, if any. Rows above it are a title."""
    # For a trust file, header= was meant for the ratings, so the file's own cells come first.
    if request.header is False and not request.is_trust_file:
        return None
    width = usual_width(rows)
    for number, row in enumerate(rows):
        if request.is_header(row):
            return number
        if _is_data(row, width):
            break
    # No row names every required field, but the first full row may still be a header.
    first = _first_full_row(rows, width)
    if first is None or (request.header and not request.is_trust_file):
        return first
    if request.header is False or any(NUMBER.fullmatch(cell) for cell in rows[first]):
        return None
    if request.header or request.by_name or not request.kinds:
        return first
    # The word trust may head a column, or be its first cell.
    has_signs = all(len(row) > 2 and row[2].lower() in SIGN_WORDS for row in rows[first:] if row)
    return first if request.candidates(rows[first]) and not has_signs else None


def filled_width(row: Sequence[str]) -> int:
    """How many cells a row has, without the empty ones at its end."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0)


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """How many cells most rows have."""
    widths = Counter(filled_width(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _is_data(row: Sequence[str], width: int) -> bool:
    """A full row whose third cell is a number, as a rating or a weight is, cannot be a title."""
    return sum(map(bool, row)) == width and len(row) > 2 and bool(NUMBER.fullmatch(row[2]))


def _first_full_row(rows: Sequence[Sequence[str]], width: int) -> int | None:
    """The first row that spans the table, past any block of notes that an empty row ends."""
    full = [n for n, row in enumerate(rows) if sum(map(bool, row[1:])) >= width - 1 and any(row)]
    numeric = next((n for n in full if all(map(NUMBER.fullmatch, rows[n][:width]))), 0)
    below_gap = [n for n in full if 0 < n < numeric and not any(rows[n - 1])]
    return below_gap[-1] if below_gap else next(iter(full), None)
