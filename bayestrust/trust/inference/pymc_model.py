"""One link as a PyMC model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayestrust.data.dataset import Dataset
from bayestrust.trust.inference.categories import CategoryLikelihood
from bayestrust.trust.inference.common_items import LinkBlock
from bayestrust.trust.inference.likelihood import ItemAdjustments, LikelihoodInputs, counted_items
from bayestrust.trust.inference.posterior import LinkPosterior
from bayestrust.trust.inference.prior import KIND_DISTRUST, KIND_NONE, KIND_TRUST, kind_probs

if TYPE_CHECKING:
    import pymc as pm

# In this order, the variable `kind` is the sign of the weight plus 1.
_KINDS_BY_SIGN = [KIND_DISTRUST, KIND_NONE, KIND_TRUST]


def link_model(
    link: int,
    data: Dataset,
    inputs: LikelihoodInputs,
    posterior: LinkPosterior,
    categories: CategoryLikelihood | None,
) -> pm.Model:
    """The model of `data.links[link]`, with a continuous strength in place of the grid."""
    import pymc as pm

    prior, declared_bin = posterior.prior, posterior.declared_bin[link]
    rows = np.array([link], np.int32)
    common = counted_items(
        LinkBlock(rows, data.links.source[rows], data.links.target[rows]), inputs
    )

    # The terms of `ItemAdjustments`' formula, by common item and draw of the baseline.
    m_source, m_target = inputs.liking[common.source_row], inputs.liking[common.target_row]
    adjustments = ItemAdjustments.of(common, inputs)
    power = _column_or(adjustments.power, 1)
    cavity = _column_or(adjustments.cavity_liking, 0)
    attenuated = _column_or(adjustments.attenuation, 1) * m_target
    agreement = attenuated * (m_source + cavity) / (1 + m_source * cavity)
    expected = attenuated * cavity

    def signed_weight(prefix: str, table: np.ndarray, shapes: Any, **dims: str) -> Any:
        kind = pm.Categorical(f"{prefix}kind", kind_probs(table)[_KINDS_BY_SIGN], **dims)
        position = pm.Beta(f"{prefix}position", *shapes, **dims)
        return (kind - 1) * (prior.grid.floor + (1 - prior.grid.floor) * position)

    with pm.Model() as model:
        overall = signed_weight("", prior.table[declared_bin], prior.strength_shapes(declared_bin))
        # Without categories, all items are in one, which has the overall weight.
        weight = pm.Deterministic("weight", overall)[None]
        category = np.zeros(len(common.source_row), int)
        if categories is not None:
            category = categories.items.of_item[data.item[common.source_row]]
            model.add_coord("category", categories.items.names.labels.tolist())
            own = signed_weight("own_", prior.exception_table, (1, 1), dims="category")
            exception = pm.Bernoulli("exception", categories.exception_prob, dims="category")
            weight = pm.math.switch(exception, own, overall)
            pm.Deterministic("category_weight", weight, dims="category")
        rho = (weight / (2 - abs(weight)))[category, None]
        log_ratio = power * (pm.math.log1p(rho * agreement) - pm.math.log1p(rho * expected))
        # Each category's product over its items is averaged over the draws.
        in_category = np.arange(category.max(initial=0) + 1)[:, None] == category
        by_draw = pm.math.dot(in_category.astype(float), log_ratio) - np.log(m_source.shape[1])
        pm.Potential("ratings", pm.math.logsumexp(by_draw, axis=1).sum())
    return model


def _column_or(values: np.ndarray, neutral: int) -> Any:
    return values[:, None] if len(values) else neutral
