"""The default model's trust term: what linked people thought of the item, beyond the baseline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from bayestrust.data.dataset import Dataset
from bayestrust.data.search import find_entries, linked_raters
from bayestrust.ordinal.draws import RatingDraws
from bayestrust.ordinal.likelihood import Latent
from bayestrust.posterior.shilling import vouched_for
from bayestrust.posterior.signals.protocol import Voice
from bayestrust.posterior.signals.stacking import Signal
from bayestrust.trust.inference.posterior import LinkPosterior

_KINDS = "linked person", "links to you", "linked people's generosity"


class _Heard(NamedTuple):
    """Ratings of the asked items by linked people."""

    pair: np.ndarray
    link: np.ndarray
    row: np.ndarray


@dataclass(frozen=True, eq=False)
class LinkedPeople:
    """Three signals, each a link-weighted mean.

    They are the residuals on the item of the people whom the user links to; the same for people
    who only link to her, and whom somebody trusts; and the effects of both groups, which stand in
    for her own as far as her ratings leave it unknown.
    """

    data: Dataset
    links: LinkPosterior
    weight: np.ndarray  # (links,) posterior means
    weight_square: np.ndarray  # (links,) posterior means of the square
    heeded: np.ndarray  # (links,) whether the link's target hears from its source
    surprise: np.ndarray  # (ratings,) residuals, in noise deviations
    surprise_variance: float  # what a rating leaves unknown about its residual
    generosity: np.ndarray  # (users + 1,)
    circle: np.ndarray  # (users + 1,) the total weight behind `generosity`

    @classmethod
    def of(
        cls, data: Dataset, ratings: RatingDraws, links: LinkPosterior, surprise: np.ndarray
    ) -> LinkedPeople:
        source, target, members = data.links.source, data.links.target, len(data.users) + 1
        weight = links.mean
        heeded = vouched_for(data.links)[source]
        heeded &= find_entries(data.links.outgoing, target, source) < 0
        effect = ratings.users.bias - ratings.users.bias.mean(axis=0)
        unknown = np.minimum(effect.var(axis=1) / (ratings.users.prior_sd[0] ** 2).mean(), 1)
        listener, speaker = np.r_[source, target[heeded]], np.r_[target, source[heeded]]
        both = np.r_[weight, weight[heeded]]
        circle = np.bincount(listener, np.abs(both), members)
        total = np.bincount(listener, both * effect.mean(axis=1)[speaker], members)
        return cls(
            data,
            links,
            weight.astype(f32),
            links.mean_square.astype(f32),
            heeded,
            surprise,
            max(1 - float(np.mean(surprise**2)), 0.0),
            (unknown * total / np.maximum(circle, 1e-9)).astype(f32),
            circle.astype(f32),
        )

    def signals(
        self, user: np.ndarray, item: np.ndarray, latent: Latent, time: np.ndarray | None = None
    ) -> list[Signal]:
        noise, none = _noise(latent), np.zeros((len(user), 1), f32)
        heard = self._hear(user, item, time if self.links.prior.ordered else None)
        generosity = Signal(self.generosity[user, None], self.circle[user, None], none, none)
        return [*(self._pooled(some, noise) for some in heard), generosity]

    def voices(self, user: int, item: int, latent: Latent) -> list[Voice]:
        voices, data = [], self.data
        for signal, (_, links, rows) in enumerate(self._hear(np.array([user]), np.array([item]))):
            weights = self.weight[links]
            offsets = _noise(latent) * weights * self.surprise[rows] / np.abs(weights).sum()
            voices += [
                Voice(signal, _KINDS[signal], who, item, rating, w < 0, [user, who], [link], offset)
                for who, rating, w, link, offset in zip(
                    data.user[rows], data.rating[rows], weights, links, offsets[0], strict=True
                )
            ]
        if self.circle[user] > 0:
            voices.append(Voice(2, _KINDS[2], -1, -1, np.nan, False, [], [], self.generosity[user]))
        return voices

    def _hear(
        self, user: np.ndarray, item: np.ndarray, time: np.ndarray | None = None
    ) -> list[_Heard]:
        data, found = self.data, []
        codes = np.array(user, np.int32), np.array(item, np.int32)
        for incoming, neighbours in enumerate((data.links.outgoing, data.links.incoming)):
            pair, link, row = linked_raters(neighbours, data.by_item, *codes)
            kept = (self.weight[link] != 0) & (self.heeded[link] | (not incoming))
            if time is not None and data.time is not None:
                kept &= data.time[row] <= time[pair]
            found.append(_Heard(pair[kept], link[kept], row[kept]))
        return found

    def _pooled(self, heard: _Heard, noise: np.ndarray) -> Signal:
        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(heard.pair, values, len(noise)).astype(f32)[:, None]

        weight, surprise = self.weight[heard.link], self.surprise[heard.row]
        raters = total(np.abs(weight))
        divisor = np.maximum(raters, f32(1e-9))
        mean = total(weight * surprise) / divisor
        spread = total(np.abs(weight) * surprise**2) / divisor - mean**2
        square = self.weight_square[heard.link] * (surprise**2 + self.surprise_variance)
        doubt = total(square - (weight * surprise) ** 2) / divisor**2
        return Signal(mean * noise, raters, spread.clip(0), doubt.clip(0) * noise**2)


def _noise(latent: Latent) -> np.ndarray:
    return 1 / latent.inverse_sd.mean(axis=1, keepdims=True)
