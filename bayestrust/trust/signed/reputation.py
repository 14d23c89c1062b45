"""Each person's reputation: the weight that she can expect from a typical rater."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.data.links import Links
from bayestrust.ordinal import Priors, Sampling
from bayestrust.trust.signed.parts import (
    Design,
    Part,
    build_parts,
    expected_weight,
    rows_of,
    sample_parts,
)

_SIZE = Priors(rank=0, features=0)
# Signs cannot tell a person's noise from her level, so there everyone's noise is held the same.
_PRIORS = {"sign": replace(_SIZE, noise_shape=1e5), "positive": _SIZE, "negative": _SIZE}
_PANEL = 32
_PEOPLE_PER_TASK = 128


def reputation_parts(links: Links) -> dict[str, Part]:
    """Links as ratings: how generous the source is, plus how trustworthy the target is."""
    design = _design(links.source, links.target, len(links.users))
    return build_parts(links.weight, lambda name: design, _PRIORS)


def reputation_draws(
    links: Links, sampling: Sampling, seed: int, n_jobs: int, progress: bool
) -> np.ndarray:
    """Everyone's expected weight, as (people, draws)."""
    parts = sample_parts(reputation_parts(links), sampling, seed, n_jobs, progress)
    panels = {
        name: _panel(part, links.source[rows_of(name, links.weight)])
        for name, part in parts.items()
    }
    people = len(links.users)
    tasks, shared = blocks(people, _PEOPLE_PER_TASK), (parts, panels, people)
    return np.concatenate([*map_tasks(_from_panels, tasks, shared=shared, n_jobs=n_jobs)])


def _panel(part: Part, sources: np.ndarray) -> np.ndarray:
    """Raters at even quantiles of generosity, each counted once per link that she gave."""
    if part.draws is None:
        return sources[:1]
    generosity = part.draws.users.bias.mean(axis=1)[sources]
    quantiles = ((np.arange(_PANEL) + 0.5) / _PANEL * len(sources)).astype(int)
    return sources[np.argsort(generosity, kind="stable")[quantiles]]


def _from_panels(
    block: slice, parts: dict[str, Part], panels: dict[str, np.ndarray], people: int
) -> np.ndarray:
    target, means = np.arange(block.start, block.stop), {}
    for name, panel in panels.items():
        design = _design(panel.repeat(len(target)), np.tile(target, len(panel)), people)
        expected = parts[name].forecast(design)[1]
        means[name] = expected.reshape(len(panel), len(target), -1).mean(axis=0)
    return expected_weight(means).astype(np.float32)


def _design(source: np.ndarray, target: np.ndarray, people: int) -> Design:
    return Design(source, target, np.empty((len(source), 0)), (people, people))
