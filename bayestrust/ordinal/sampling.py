"""How long the chains run, and how many draws they keep."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayestrust.core.checks import check_count
from bayestrust.core.errors import LimitError
from bayestrust.ordinal.observed import ObservedRatings
from bayestrust.ordinal.priors import Priors

MAX_DRAW_BYTES = 64 * 10**9


@dataclass(frozen=True)
class Sampling:
    """How long to sample: each chain keeps `draws` draws, one in `thin`, after `warmup` sweeps.

    Left as None, `thin` runs from 15 on small data, where sweeps are cheap and shared parameters
    wander far, to 3 on large data. An odd one does better, since successive sweeps swing.
    """

    chains: int = 2
    draws: int = 100
    thin: int | None = None
    warmup: int | None = None

    def __post_init__(self) -> None:
        check_count(self.chains, "chains")
        check_count(self.draws, "draws", minimum=8)
        for name in ("thin", "warmup"):
            if getattr(self, name) is not None:
                check_count(getattr(self, name), name)

    def check_size(self, entities: int, priors: Priors) -> None:
        """`members` counts users and items. Each draw also has tables that any data needs."""
        size = (entities * (priors.rank + 5) + 50_000) * self.chains * self.draws
        if size > MAX_DRAW_BYTES:
            raise LimitError(
                f"the draws would take {size / 1e9:,.0f} GB and the limit is "
                f"{MAX_DRAW_BYTES // 10**9} GB; keep fewer draws and raise thin instead"
            )

    def sized_for(self, observed: ObservedRatings, priors: Priors) -> Sampling:
        self.check_size(observed.user_features.shape[1] + observed.item_features.shape[1], priors)
        ratings = len(observed.level)
        thin = self.thin or (
            3 if ratings > 250_000 else int(np.clip(100_000 // ratings, 5, 15)) | 1
        )
        return replace(self, thin=thin, warmup=self.warmup or max(10 * thin, 50))

    def longer(self) -> Sampling:
        assert self.thin, "call sized_for first"
        return replace(self, thin=2 * self.thin + 1, warmup=20 * self.thin)

    @property
    def sweeps(self) -> int:
        assert self.warmup and self.thin, "call sized_for first"
        return self.warmup + self.draws * self.thin
