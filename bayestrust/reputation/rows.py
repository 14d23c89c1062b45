"""Outcomes as the kernels read them, and the tables in which the policies keep what they learn."""

from typing import Any, NamedTuple

import numpy as np

NONE = -1  # no client, pair or level

# An outcome. `pair` numbers the pairs of client and provider.
ROW = np.dtype(
    [("time", "f8"), ("client", "i4"), ("provider", "i4"), ("pair", "i4"), ("level", "i4")]
)
OWNERS = ("client", "provider", "pair")


class StateLayout(NamedTuple):
    """A policy's state: a named tuple of tables, whose records start as zeros.

    A table has a record for each client, provider or pair, or else a single one. An outcome changes
    only its own records, so copies of those can undo it.
    """

    state: type
    tables: tuple[tuple[str | None, Any], ...]  # each table's owner, and its dtype

    def zeros(self, sizes: dict[str, int]) -> Any:
        return self.state(
            *(np.zeros(sizes[owner] if owner else 1, dtype) for owner, dtype in self.tables)
        )

    def with_room(self, state: Any, sizes: dict[str, int]) -> Any:
        return self.state(
            *(
                with_room(table, sizes[owner]) if owner else table
                for table, (owner, _) in zip(state, self.tables, strict=True)
            )
        )

    def places(self, rows: np.ndarray) -> list[Any]:
        """For each table, the records that these rows change."""
        return [rows[owner] if owner else [0] for owner, _ in self.tables]


def with_room(array: np.ndarray, size: int) -> np.ndarray:
    """The array, or a copy with zeros added. It grows by half, at a constant amortised cost."""
    if size <= len(array):
        return array
    larger = np.zeros((max(size, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def sizes_of(rows: np.ndarray) -> dict[str, int]:
    """The numbers of clients, providers and pairs that tables need for these rows."""
    return {owner: int(rows[owner].max(initial=NONE)) + 1 for owner in OWNERS}
