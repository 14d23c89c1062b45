"""The raters of some items, counted by trait, by trust and by how extreme their ratings are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayestrust.data.dataset import Dataset
from bayestrust.posterior.shilling.evidence import (
    Tables,
)
from bayestrust.posterior.shilling.shape import ItemShapes, Shapes
from bayestrust.posterior.shilling.traits import (
    EXTREME,
    NEAR,
    TRAITS,
    ItemRaters,
    Yardsticks,
    grades,
    steps,
)

BANDS = EXTREME, NEAR


class Cohorts(NamedTuple):
    """An audience, cut in every way. The tables' axes are direction, trait, trust, band and item.

    Along the axis of trust, 0 is every rater with the trait, and 1 only the untrusted ones.
    """

    audience: ItemRaters
    is_untrusted: np.ndarray  # (ratings,)
    grade: np.ndarray  # (directions, ratings)
    traits: np.ndarray  # (directions, traits, ratings)
    counts: np.ndarray  # of each cohort's ratings: direction, trait, trust, step and item
    tables: Tables

    @classmethod
    def of(
        cls, data: Dataset, audience: ItemRaters, is_untrusted: np.ndarray, yardsticks: Yardsticks
    ) -> Cohorts:
        grade_of = grades(len(data.scale))
        grade = grade_of[:, audience.level]
        traits = np.array([audience.traits(data, of_way, yardsticks) for of_way in grade_of])
        step = steps(len(data.scale))
        items, size = len(audience.items), step.max() + 1
        counts = np.empty((2, len(TRAITS), 2, size, items), np.int32)
        cells = (is_untrusted * size + step[:, audience.level]) * items + audience.position
        for way, cell in enumerate(cells):
            for trait, has_it in enumerate(traits[way]):
                counts[way, trait].flat = np.bincount(cell[has_it], minlength=2 * size * items)
        counts[:, :, 0] += counts[:, :, 1]
        inside = np.stack([counts[..., first:, :].sum(3) for first in _first_steps(size)], axis=3)
        outside = counts.sum(axis=3, keepdims=True) - inside
        tables = Tables(inside, outside, inside[:, :1, :1] - inside, outside[:, :1, :1] - outside)
        return cls(audience, is_untrusted, grade, traits, counts, tables)

    def cohort_of(self, finding: Finding) -> tuple[slice, np.ndarray]:
        """The ratings of a finding's item, and which of them are in its cohort and its band."""
        rows = slice(*np.searchsorted(self.audience.position, finding.position + np.arange(2)))
        in_band = self.grade[finding.direction, rows] >= finding.band
        has_trait = self.traits[finding.direction, finding.trait, rows]
        return rows, in_band & has_trait & (self.is_untrusted[rows] >= finding.only_untrusted)

    def item_shapes(self) -> tuple[ItemShapes, ...]:
        """What these items show of honest shapes, for each direction and then each band."""
        firsts = _first_steps(self.counts.shape[3])
        return tuple(
            ItemShapes.of(way.T, first) for way in self.counts[:, 0, 0] for first in firsts
        )

    def shapes(self, which: Sequence[np.ndarray], honest: tuple[ItemShapes, ...]) -> Shapes:
        """The shapes of some tables, given by their places on the five axes."""
        way, trait, trust, band, position = which
        counts, kind = self.counts[way, trait, trust, :, position], way * len(BANDS) + band
        parts = [each.log_probability(counts[kind == k]) for k, each in enumerate(honest)]
        return Shapes(np.concatenate(parts)[np.argsort(np.argsort(kind, kind="stable"))])


def _first_steps(size: int) -> np.ndarray:
    """The step at which each band begins."""
    return np.searchsorted(grades(size)[0], BANDS)


class Finding(NamedTuple):
    """The likeliest form of an attack on one item."""

    position: int  # of the item in the audience
    probability: float  # of any attack in this direction
    direction: int
    trait: int
    only_untrusted: int
    band: int  # the least grade that the fakes give
    fakes: float
