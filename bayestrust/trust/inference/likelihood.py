"""The likelihood of a link's weight, from the two users' ratings of the same items.

A rating's liking is m = 2 P(its latent score lay above its mean) - 1. Against no edge, a weight
with the correlation rho has the likelihood ratio

    product over common items of (1 + rho m_source m_target),

averaged over posterior draws of the baseline that gives m.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from bayestrust.core.compiled import fast_kernel, inline_kernel
from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.data.sparse import Rows
from bayestrust.ordinal import fastmath
from bayestrust.trust.inference.common_items import (
    CommonItems,
    LinkBlock,
    find_common_items,
    link_blocks,
)
from bayestrust.trust.inference.grid import CELLS, GRID, NO_EDGE
from bayestrust.trust.inference.messages import MeanFieldMessages

_RHO = GRID.rho
_RESCALE_EVERY = 128  # this many factors can neither overflow nor underflow


class LinkLikelihood(NamedTuple):
    """P(ratings | weight) / P(ratings | no edge) for each cell, as `relative * exp(log_peak)`.

    There is one row for each link that has common items.
    """

    link: np.ndarray
    common: np.ndarray  # the number of common items
    relative: np.ndarray  # float32, (rows, CELLS), with 1 as the largest of each row
    log_peak: np.ndarray

    @classmethod
    def from_logs(cls, link: np.ndarray, common: np.ndarray, logs: np.ndarray) -> LinkLikelihood:
        """From the log likelihoods of each cell and of no edge, up to a constant for each row."""
        peak = logs[:, :CELLS].max(axis=1)
        relative = np.exp(logs[:, :CELLS] - peak[:, None]).astype(np.float32)
        return cls(link, common, relative, (peak - logs[:, NO_EDGE]).astype(float))

    @classmethod
    def concatenate(cls, parts: Iterable[LinkLikelihood]) -> LinkLikelihood:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def no_edge(self) -> np.ndarray:
        """The likelihood of no edge on the scale of `relative`, kept within a float's range."""
        return np.exp(-self.log_peak.clip(-600, 600))

    def with_no_edge(self) -> np.ndarray:
        """`relative`, with no edge as its last column."""
        return np.c_[self.relative, self.no_edge()]


class LikelihoodInputs(NamedTuple):
    """All that the likelihood needs to know of the ratings."""

    by_user: Rows
    n_items: int
    liking: np.ndarray  # float32, (ratings, draws)
    time: np.ndarray | None  # if given, an item that the source rated first does not count
    time_decay: np.ndarray | None  # 2 ** (-age / half-life) of each rating
    messages: MeanFieldMessages | None  # if given, a link is judged given the source's others

    @classmethod
    def of(
        cls,
        data: Dataset,
        liking: np.ndarray,
        *,
        ordered: bool,
        time_decay: np.ndarray | None = None,
        messages: MeanFieldMessages | None = None,
    ) -> LikelihoodInputs:
        if liking.ndim != 2 or len(liking) != len(data):
            raise ValueError(f"liking has the shape {liking.shape}, for {len(data)} ratings")
        liking = np.ascontiguousarray(liking, np.float32)
        time = data.time if ordered else None
        return cls(data.by_user, len(data.items), liking, time, time_decay, messages)


class ItemAdjustments(NamedTuple):
    """What alters each common item's factor in the likelihood. An empty array alters nothing.

    With the cavity liking c and the attenuation k of `MeanFieldMessages.cavity`, the factor is

        ((1 + k rho m_target (m_source + c) / (1 + m_source c)) / (1 + k rho m_target c)) ** power.
    """

    power: np.ndarray
    cavity_liking: np.ndarray
    attenuation: np.ndarray

    @classmethod
    def of(cls, common: CommonItems, inputs: LikelihoodInputs) -> ItemAdjustments:
        power = cavity_liking = attenuation = np.empty(0, np.float32)
        if (decay := inputs.time_decay) is not None:
            # An item is as recent as the later of its two ratings.
            power = np.maximum(decay[common.source_row], decay[common.target_row])
        if inputs.messages is not None:
            cavity_liking, attenuation = inputs.messages.cavity(common)
        return cls(*(part.astype(f32, copy=False) for part in (power, cavity_liking, attenuation)))


def link_likelihood(
    inputs: LikelihoodInputs, source: np.ndarray, target: np.ndarray, n_jobs: int = -1
) -> LinkLikelihood:
    """The likelihood of the link from each `source` to its `target`."""
    tasks = link_blocks(inputs.by_user, source, target)
    parts = map_tasks(_block_likelihood, tasks, shared=(inputs,), n_jobs=n_jobs)
    return LinkLikelihood.concatenate(parts)


def counted_items(block: LinkBlock, inputs: LikelihoodInputs) -> CommonItems:
    """The common items that enter the likelihood of each link."""
    return find_common_items(block, inputs.by_user, inputs.n_items, inputs.time)


def likelihood_of_items(common: CommonItems, inputs: LikelihoodInputs) -> LinkLikelihood:
    """The likelihood of links whose common items are already found."""
    ratios = _likelihood_ratios(common, inputs.liking, ItemAdjustments.of(common, inputs))
    return LinkLikelihood(common.link, common.sizes, *ratios)


def _block_likelihood(block: LinkBlock, inputs: LikelihoodInputs) -> LinkLikelihood:
    return likelihood_of_items(counted_items(block, inputs), inputs)


@fast_kernel
def _likelihood_ratios(
    common: CommonItems, liking: np.ndarray, adjustments: ItemAdjustments
) -> tuple[np.ndarray, np.ndarray]:
    """The mean over draws of the product over common items of (1 + rho m_source m_target)."""
    links, draws = len(common.link), liking.shape[1]
    relative, log_peak = np.empty((links, CELLS), np.float32), np.empty(links)
    source_row, target_row = common.source_row, common.target_row
    power, cavity_liking, attenuation = adjustments
    # Each of these two stands for itself times the exponential of its log scale.
    product, total = np.empty(CELLS), np.empty(CELLS)
    for k in range(links):
        first, last = common.start[k], common.start[k + 1]
        total[:], total_log_scale = 0.0, 0.0
        for draw in range(draws):
            product[:], product_log_scale = 1.0, 0.0
            for at in range(first, last):
                m_source, m_target = liking[source_row[at], draw], liking[target_row[at], draw]
                agreement, expected = m_source * m_target, f32(0)
                if len(cavity_liking):
                    agreement, expected = _agreement_given_other_links(
                        m_source, attenuation[at] * m_target, cavity_liking[at]
                    )
                if len(power):
                    for cell in range(CELLS):
                        factor = f32((1 + _RHO[cell] * agreement) / (1 + _RHO[cell] * expected))
                        product[cell] *= fastmath.exp(power[at] * fastmath.log(factor))
                elif expected:
                    for cell in range(CELLS):
                        product[cell] *= (1 + _RHO[cell] * agreement) / (1 + _RHO[cell] * expected)
                else:
                    for cell in range(CELLS):
                        product[cell] *= 1 + _RHO[cell] * agreement
                if (at - first) % _RESCALE_EVERY == _RESCALE_EVERY - 1:
                    product_log_scale += _rescale(product)
            # Add this draw's product to the total, on the larger of their two scales.
            of_total, of_product = 1.0, 1.0
            if draw == 0:
                total_log_scale = product_log_scale
            elif product_log_scale != total_log_scale:
                larger = max(total_log_scale, product_log_scale)
                of_total = np.exp(total_log_scale - larger)
                of_product = np.exp(product_log_scale - larger)
                total_log_scale = larger
            for cell in range(CELLS):
                total[cell] = of_total * total[cell] + of_product * product[cell]
        log_peak[k] = total_log_scale + _rescale(total) - np.log(draws)
        for cell in range(CELLS):
            relative[k, cell] = total[cell]
    return relative, log_peak


@inline_kernel
def _agreement_given_other_links(m_source: f32, m_target: f32, cavity: f32) -> tuple[f32, f32]:
    """The expected product of the two likings after seeing the source's rating, and before."""
    return m_target * (m_source + cavity) / (f32(1) + m_source * cavity), m_target * cavity


@inline_kernel
def _rescale(values: np.ndarray) -> float:
    """Divide by the largest value, and return its logarithm."""
    peak = values[0]
    for cell in range(CELLS):
        peak = max(peak, values[cell])
    for cell in range(CELLS):
        values[cell] /= peak
    return np.log(peak)
