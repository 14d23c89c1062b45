"""Keeping what is derived from a data set, so that it is computed once."""

import threading
from collections.abc import Callable
from functools import wraps
from weakref import WeakKeyDictionary


def per_dataset[Data, T](derive: Callable[[Data], T]) -> Callable[[Data], T]:
    """Keep a result for as long as its data set lives. The result must not hold the data set."""
    kept: WeakKeyDictionary[Data, T] = WeakKeyDictionary()
    deriving = threading.Lock()

    @wraps(derive)
    def cached(data: Data) -> T:
        with deriving:
            if data not in kept:
                kept[data] = derive(data)
            return kept[data]

    return cached
