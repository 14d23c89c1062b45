"""Drawing missing cells given the parameters, for many draws of the parameters at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayestrust.causal.limits import MAX_GAPS
from bayestrust.causal.mechanisms.base import Mechanism
from bayestrust.causal.observations import Observations
from bayestrust.core.checks import check_limit
from bayestrust.core.parallel import blocks
from bayestrust.core.tasks import checkpoint

_CONTINUOUS_CANDIDATES = 12
_BLOCK_CELLS = 400_000


class GapModel(NamedTuple):
    """The families that missing cells take part in."""

    mechanisms: Sequence[Mechanism]  # parents before children
    latent: np.ndarray  # (rows, variables): the cells to draw
    active: np.ndarray  # (rows, mechanisms): whether the family's factor has one of those cells

    @classmethod
    def of(
        cls, mechanisms: Sequence[Mechanism], data: Observations, latent: np.ndarray
    ) -> GapModel:
        active = [active_rows(data, latent, one.members) for one in mechanisms]
        return cls(mechanisms, latent, np.column_stack(active))


def active_rows(data: Observations, latent: np.ndarray, members: Sequence[int]) -> np.ndarray:
    """Where a family, whose child is the last member, is scored and has a latent cell."""
    child = members[-1]
    scored = ~data.intervened[:, child] & (latent[:, child] | ~data.missing[:, child])
    return scored & latent[:, list(members)].any(axis=1)


def check_gaps(data: Observations, latent: np.ndarray) -> None:
    what = "the number of missing and hidden cells to sum out"
    check_limit(data.counts @ latent.sum(axis=1), MAX_GAPS, what, "use a sample of the rows")


def fill(
    model: GapModel,
    thetas: Sequence[np.ndarray],
    values: dict[int, np.ndarray],
    rows: np.ndarray,
    rng: np.random.Generator,
    *,
    first: bool,
) -> np.ndarray:
    """Draw the latent cells of these rows, one variable at a time, into `values`.

    The `first` time, a cell is drawn given the cells before it, and the result is each draw's log
    importance weight: an unbiased estimate of the rows' factors with their gaps summed out. Later
    calls are Gibbs sweeps.
    """
    log_weights = np.zeros(len(thetas[0]))
    size = _BLOCK_CELLS // (len(log_weights) * _CONTINUOUS_CANDIDATES) + 1
    for own, mechanism in enumerate(model.mechanisms):
        chosen = rows[model.latent[rows, mechanism.child]]
        for block in blocks(len(chosen), size):
            checkpoint(0)
            candidates, logs = _candidates(
                mechanism, thetas[own], values, chosen[block], rng, first
            )
            _weigh_by_children(model, thetas, values, (own, chosen[block], first), candidates, logs)
            top = logs.max(axis=1, keepdims=True)
            below = np.exp(logs - top).cumsum(axis=1)
            picks = (below < rng.random(top.shape) * below[:, -1:]).sum(axis=1, keepdims=True)
            values[mechanism.child][:, chosen[block]] = np.take_along_axis(candidates, picks, 1)[
                :, 0
            ]
            log_weights += (top + np.log(below[:, -1:])).sum(axis=(1, 2))
    return log_weights


def _candidates(
    mechanism: Mechanism,
    theta: np.ndarray,
    values: dict[int, np.ndarray],
    rows: np.ndarray,
    rng: np.random.Generator,
    first: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Values by (draw, candidate, row), and their log weights given the parents.

    They are all the levels, or draws of a continuous value that in a sweep include the current one.
    """
    predicted = mechanism.predict(theta, {k: values[k][..., rows] for k in mechanism.parents})
    if levels := mechanism.data.levels[mechanism.child]:
        shape = (len(theta), len(levels), len(rows))
        logs = np.log(np.maximum(predicted, 1e-300)).swapaxes(1, 2) + np.zeros(shape)
        return np.broadcast_to(np.arange(len(levels), dtype=float)[:, None], shape), logs
    noise = rng.standard_normal((len(theta), _CONTINUOUS_CANDIDATES, len(rows)))
    candidates = predicted[:, None, :, 0] + predicted[:, None, :, 1] * noise
    if not first:
        candidates[:, 0] = values[mechanism.child][:, rows]
    return candidates, np.full(noise.shape, -np.log(_CONTINUOUS_CANDIDATES))


def _weigh_by_children(
    model: GapModel,
    thetas: Sequence[np.ndarray],
    values: dict[int, np.ndarray],
    cells: tuple[int, np.ndarray, bool],
    candidates: np.ndarray,
    logs: np.ndarray,
) -> None:
    """Add to `logs` the factor of each child whose family has no cell that is still to be drawn."""
    own, rows, first = cells
    variable, (draws, n_candidates, _) = model.mechanisms[own].child, logs.shape
    to_come = {one.child for one in model.mechanisms[own + 1 :]} if first else set()
    for number, child in enumerate(model.mechanisms):
        if variable not in child.parents:
            continue
        waiting = model.latent[np.ix_(rows, np.array([*to_come & set(child.members)], np.intp))]
        ready = np.flatnonzero(model.active[rows, number] & ~waiting.any(axis=1))
        if len(ready):
            tiled = np.tile(rows[ready], n_candidates)
            family = {k: values[k][..., tiled] for k in child.members if k != variable}
            family[variable] = candidates[..., ready].reshape(draws, -1)
            factor = child.log_likelihood(thetas[number], family)
            logs[..., ready] += factor.reshape(draws, n_candidates, -1)
