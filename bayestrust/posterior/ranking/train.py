"""The strength of each cause of a pick, at the mode of its posterior."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.posterior.ranking.candidates import CAUSES

_PRIOR_PRECISION = 2.0
_POWERS = 0.05, 5.0  # more evidence never means fewer picks


class Strengths(NamedTuple):
    """log hazard = offset + power * log share + traits @ slopes, with a column per cause.

    Traits are the item's and then the user's, held within `low` and `high`, as met in training.
    """

    offset: np.ndarray
    power: np.ndarray
    slopes: np.ndarray
    low: np.ndarray
    high: np.ndarray
    misfit: float  # the sd of the log hazard that the model does not explain


class Examples(NamedTuple):
    """Rows of one cause on one item. Picked rows share a `pick`; sampled rows have -1."""

    cause: np.ndarray
    pick: np.ndarray
    item: np.ndarray
    raters: np.ndarray  # of the item, among the ratings that were not hidden
    weight: np.ndarray  # of a pick; or the picks at stake times the items that the row stands for
    log_share: np.ndarray
    traits: np.ndarray


class _Likelihood:
    """Picks arrive as a Poisson process whose rate is the sum of the causes' hazards."""

    def __init__(self, rows: Examples) -> None:
        edges = np.searchsorted(rows.cause, np.arange(CAUSES + 1))
        self.spans = [slice(*edges[cause : cause + 2]) for cause in range(CAUSES)]
        self.picked = rows.pick >= 0
        _, first, self.pick = np.unique(
            rows.pick[self.picked], return_index=True, return_inverse=True
        )
        self.pick_weight, self.pick_item = (
            column[self.picked][first] for column in (rows.weight, rows.item)
        )
        self.at_stake = np.where(self.picked, 0, rows.weight)
        columns = np.ones((len(rows.pick), 1)), rows.log_share[:, None], rows.traits
        design = np.concatenate(columns, axis=1, dtype=np.float32)
        self.designs = [design[span] for span in self.spans]
        self.centres = np.array([x.sum(0, float) / max(len(x), 1) for x in self.designs])
        self.centres[:, 0] = 0
        design -= self.centres.astype(np.float32)[rows.cause]

    def hazards(self, theta: np.ndarray) -> np.ndarray:
        logs = [x @ row for x, row in zip(self.designs, theta.astype(np.float32), strict=True)]
        return np.exp(np.concatenate(logs).clip(-80, 20)).astype(float)

    def loss(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log likelihood, and its gradient."""
        hazard = self.hazards(theta)
        total = np.bincount(self.pick, hazard[self.picked], len(self.pick_weight))
        pull = self.at_stake * hazard
        value = pull.sum() - self.pick_weight @ np.log(total)
        pull[self.picked] = -hazard[self.picked] * (self.pick_weight / total)[self.pick]
        pulls = (pull[span].astype(np.float32) for span in self.spans)
        return value, np.array([row @ x for row, x in zip(pulls, self.designs, strict=True)])

    def curvature(self, theta: np.ndarray) -> np.ndarray:
        """A matrix per cause, as if every pick's cause were known."""
        expected = self.at_stake * self.hazards(theta)
        parts = zip(self.designs, self.spans, strict=True)
        return np.array([(x.T * expected[span]) @ x for x, span in parts])


def best_strengths(parts: list[Examples]) -> Strengths:
    rows = _by_cause(parts)
    likelihood = _Likelihood(rows)
    # Before any data, the causes share the picks equally, each in proportion to its evidence.
    prior = np.zeros_like(likelihood.centres)
    prior[:, 0], prior[:, 1] = likelihood.centres[:, 1] - np.log(CAUSES), 1
    theta = _mode(likelihood, prior)
    theta[:, 1] = theta[:, 1].clip(*_POWERS)
    traits = rows.traits if len(rows.pick) else np.zeros((1, rows.traits.shape[1]))
    return Strengths(
        offset=theta[:, 0] - (theta * likelihood.centres).sum(1),
        power=theta[:, 1].copy(),
        slopes=theta[:, 2:].copy(),
        low=traits.min(0).astype(float),
        high=traits.max(0).astype(float),
        misfit=_misfit(likelihood, theta, rows),
    )


def _by_cause(parts: list[Examples]) -> Examples:
    offsets = np.cumsum([0] + [part.pick.max(initial=-1) + 1 for part in parts])
    parts = [
        part._replace(pick=np.where(part.pick < 0, -1, part.pick + offset))
        for part, offset in zip(parts, offsets[:-1], strict=True)
    ]
    rows = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(rows.cause.astype(np.int8), kind="stable")
    return Examples(*(column.take(order, axis=0) for column in rows))


def _mode(likelihood: _Likelihood, prior: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize

    # Whitened by the curvature, the search takes tens of steps and not hundreds.
    curvature = likelihood.curvature(prior) + _PRIOR_PRECISION * np.eye(prior.shape[1])
    whiten = np.linalg.inv(np.linalg.cholesky(curvature))

    def shift(step: np.ndarray) -> np.ndarray:
        return np.einsum("cij,ci->cj", whiten, step.reshape(prior.shape))

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        away = shift(step)
        value, slope = likelihood.loss(prior + away)
        slope = np.einsum("cij,cj->ci", whiten, slope + _PRIOR_PRECISION * away)
        return value + _PRIOR_PRECISION / 2 * (away**2).sum(), slope.ravel()

    options = {"maxiter": 60, "ftol": 1e-6}
    best = minimize(loss, np.zeros(prior.size), jac=True, method="L-BFGS-B", options=options)
    return prior + shift(best.x)


def _misfit(likelihood: _Likelihood, theta: np.ndarray, rows: Examples) -> float:
    """How far items' hidden picks stray from their expected number, beyond the noise of counts.

    The strengths' own error adds about (one cause's parameters / picks) to the variance.
    """
    expected, weight = likelihood.at_stake * likelihood.hazards(theta), likelihood.pick_weight
    total = np.bincount(rows.item, expected)
    error = np.bincount(likelihood.pick_item, weight, len(total)) - total
    noise = weight @ weight + expected @ expected + total[rows.item] @ (expected / rows.raters)
    excess, parameters = (error @ error - noise) / max(total @ total, 1e-9), theta.shape[1]
    return float(np.sqrt(np.clip(excess, 0, 1) + parameters / (parameters + len(weight))))
