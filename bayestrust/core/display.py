"""How results show themselves, and how users' text stays text."""

from __future__ import annotations

import html
import re
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SHOWN_ROWS = 12


def printable(value: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], str(value))


def counted(count: SupportsIndex, noun: str) -> str:
    """A count with its noun: "1 link", or "1,200 links"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_cell(value: object) -> str:
    if isinstance(value, float) or type(value).__name__ == "float32":
        number = float(value)  # type: ignore[arg-type]
        return f"{number:.2g}" if 0 < abs(number) < 0.001 else f"{number:.3f}"
    return printable(value)


class Summary(NamedTuple):
    """The answer in a sentence, the table behind it, and what the reader must also know."""

    headline: str
    table: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()


class Result:
    """Gives a text and an HTML display to anything with a `summary()`.

    Dataclasses that inherit from it pass `repr=False`.
    """

    def summary(self) -> Summary:
        """What the display shows.

        Returns
        -------
        Summary
            The answer in a sentence, the table behind it, and notes.
        """
        raise NotImplementedError

    def __repr__(self) -> str:
        headline, table, notes = self._shown()
        body = [] if table is None else [table.to_string(index=False)]
        return "\n".join([headline, *body, *notes])

    def _repr_html_(self) -> str:
        headline, table, notes = self._shown()
        body = "" if table is None else table.to_html(index=False, border=0, escape=True)
        lines = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
        # The classes keep MathJax from typesetting an id such as $x$.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{html.escape(headline)}</strong></p>{body}{lines}</div>"
        )

    def _shown(self) -> Summary:
        headline, table, notes = self.summary()
        if table is not None and len(table) > _SHOWN_ROWS:
            notes = (f"({_SHOWN_ROWS} of {len(table):,} rows)", *notes)
        shown = None if table is None or table.empty else as_text(table.head(_SHOWN_ROWS))
        return Summary(printable(headline), shown, tuple(map(printable, notes)))


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Every cell and heading as printable text. A named index becomes the first columns."""
    if any(name is not None for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    return table.astype(object).map(format_cell).rename(columns=printable)
