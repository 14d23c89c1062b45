"""One link as a PyMC model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayestrust.trust.inference.categories import Topics
from bayestrust.trust.inference.likelihood import FLOOR, Context
from bayestrust.trust.inference.prior import EXCEPTION, LinkPrior, kind_shares

if TYPE_CHECKING:
    import pymc as pm


def link_model(
    prior: LinkPrior,
    claim: int,
    likings: tuple[np.ndarray, np.ndarray],
    context: Context,
    item: np.ndarray,
    topics: Topics | None,
) -> pm.Model:
    """`likings` are the source's and the target's, by common item and draw of the baseline."""
    import pymc as pm

    mine, theirs = likings
    power, lean, room = (
        part[:, None] if len(part) else neutral
        for part, neutral in zip(context, (1, 0, 1), strict=True)
    )
    agreed, foreseen = room * theirs * (mine + lean) / (1 + mine * lean), room * theirs * lean

    def weight(prefix: str, shares: np.ndarray, shapes: Any, **dims: str) -> Any:
        kind = pm.Categorical(f"{prefix}kind", shares[[0, 2, 1]], **dims)  # distrust, none, trust
        position = pm.Beta(f"{prefix}position", *shapes, **dims)
        return (kind - 1) * (FLOOR + (1 - FLOOR) * position)

    with pm.Model() as model:
        overall = weight("", kind_shares(prior.table)[claim], prior.strength_shapes(claim))
        acting = pm.Deterministic("weight", overall)[None]
        category = np.zeros(len(item), int)
        if topics is not None:
            category = topics.of_item[item]
            model.add_coord("category", topics.names.labels.tolist())
            own = weight("own_", kind_shares(EXCEPTION), (1, 1), dims="category")
            exception = pm.Bernoulli("exception", topics.exceptions, dims="category")
            acting = pm.math.switch(exception, own, overall)
            pm.Deterministic("category_weight", acting, dims="category")
        rho = (acting / (2 - abs(acting)))[category, None]
        log_ratio = power * (pm.math.log1p(rho * agreed) - pm.math.log1p(rho * foreseen))
        member = np.arange(category.max(initial=0) + 1)[:, None] == category
        by_draw = pm.math.dot(member.astype(float), log_ratio) - np.log(mine.shape[1])
        pm.Potential("ratings", pm.math.logsumexp(by_draw, axis=1).sum())
    return model
