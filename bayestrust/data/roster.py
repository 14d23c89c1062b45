"""Ids that arrive one at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.data.ids import UNKNOWN, IdIndex, match_key, plain_id


@dataclass(eq=False)
class Roster:
    """Ids in order of first appearance, matched as in `IdIndex`, but added in place one by one."""

    name: str
    labels: list[Any]

    def __len__(self) -> int:
        return len(self.labels)

    def __contains__(self, id: Any) -> bool:
        return self.find(id) != UNKNOWN

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)

    def find(self, id: Any) -> int:
        """The code of an id, or `UNKNOWN`."""
        return self._codes.get(match_key(self._checked(id)), UNKNOWN)

    def code(self, id: Any) -> int:
        """The code of an id that must be known."""
        if (code := self.find(id)) == UNKNOWN:
            raise InputError(f"unknown {self.name} {id!r}")
        return code

    def add(self, id: Any) -> int:
        """The code of an id, which is added if it is new."""
        label = self._checked(id)
        code = self._codes.setdefault(match_key(label), len(self.labels))
        if code == len(self.labels):
            self.labels.append(label)
        return code

    def add_all(self, ids: pd.Series) -> np.ndarray:
        """The code of each id, adding those that are new."""
        index, positions = IdIndex.empty(self.name).extend(ids)
        return np.array([self.add(id) for id in index.labels.tolist()], np.int64)[positions]

    def truncate(self, size: int) -> None:
        """Remove all ids but the first `size`, even one that an interrupted `add` left half in."""
        del self.labels[size:]
        while len(self._codes) > size:
            self._codes.popitem()

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {match_key(label): code for code, label in enumerate(self.labels)}

    def _checked(self, id: Any) -> Any:
        if type(id) is str or type(id) is int:  # The usual ids need none of the slower checks.
            return id
        if not pd.api.types.is_hashable(id):
            raise InputError(f"expected one {self.name} id; got {id!r}")
        if pd.isna(id):
            raise InputError(f"the {self.name} id is missing")
        return plain_id(id)
