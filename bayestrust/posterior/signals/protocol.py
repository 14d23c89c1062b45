"""The two sources of signals share this protocol: linked people, and a deterministic algorithm."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from bayestrust.data.dataset import Dataset
from bayestrust.ordinal.likelihood import Latent
from bayestrust.posterior.signals.stacking import Signal
from bayestrust.trust.inference.posterior import LinkPosterior


class Voice(NamedTuple):
    """One part of one signal's offset, for one pair."""

    signal: int
    kind: str
    person: int  # -1 where it names nobody
    item: int  # -1 where it rests on no one item
    rating: float
    mirrored: bool
    path: list[int]  # user codes, from the asking user to the person
    links: list[int]  # the links along the path
    offset: np.ndarray  # per draw, or one for all; a signal's voices add up to its offset


class Adviser(Protocol):
    @property
    def data(self) -> Dataset: ...

    @property
    def links(self) -> LinkPosterior: ...

    def signals(
        self, user: np.ndarray, item: np.ndarray, latent: Latent, time: np.ndarray | None = None
    ) -> list[Signal]:
        """With `time`, each pair may hear only of ratings that were given by then."""

    def voices(self, user: int, item: int, latent: Latent) -> list[Voice]: ...
