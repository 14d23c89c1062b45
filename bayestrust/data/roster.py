"""Ids that arrive one at a time."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.data.ids import UNKNOWN, IdIndex


def _key(label: Any) -> str:
    return unicodedata.normalize("NFC", str(label))


@dataclass(eq=False)
class Roster:
    """Like `IdIndex`, where 7, 7.0 and "7" are one id, but growing in place at a constant cost."""

    name: str
    labels: list[Any]

    def __len__(self) -> int:
        return len(self.labels)

    def __contains__(self, id: Any) -> bool:
        return self.find(id) != UNKNOWN

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)

    def find(self, id: Any) -> int:
        return self._codes.get(_key(self._plain(id)), UNKNOWN)

    def code(self, id: Any) -> int:
        if (code := self.find(id)) == UNKNOWN:
            raise InputError(f"unknown {self.name} {id!r}")
        return code

    def add(self, id: Any) -> int:
        label = self._plain(id)
        code = self._codes.setdefault(_key(label), len(self.labels))
        if code == len(self.labels):
            self.labels.append(label)
        return code

    def add_all(self, ids: pd.Series) -> np.ndarray:
        index, positions = IdIndex.empty(self.name).extend(ids)
        return np.array([self.add(id) for id in index.labels.tolist()], np.int64)[positions]

    @contextmanager
    def unchanged_on_error(self) -> Iterator[None]:
        size = len(self)
        try:
            yield
        except InputError:
            while len(self) > size:
                del self._codes[str(self.labels.pop())]
            raise

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {str(label): code for code, label in enumerate(self.labels)}

    def _plain(self, id: Any) -> Any:
        if type(id) is str or type(id) is int:
            return id
        if not pd.api.types.is_hashable(id):
            raise InputError(f"expected one {self.name} id; got {id!r}")
        if pd.isna(id):
            raise InputError(f"the {self.name} id is missing")
        id = id.item() if isinstance(id, np.generic) else id
        return int(id) if isinstance(id, float) and id.is_integer() else id
