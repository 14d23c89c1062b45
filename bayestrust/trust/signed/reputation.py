"""Each user's reputation: the weight to expect from a typical rater.

Links are treated as ratings. In each submodel the latent score is the source's bias plus the
target's, so blame from a source who blames everyone counts for little.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.data.links import Links
from bayestrust.ordinal import Priors, Sampling
from bayestrust.trust.signed.submodels import (
    PARTS,
    OrdinalSubmodel,
    SubmodelInputs,
    build_submodels,
    expected_weight,
    in_part,
    sample_submodels,
)

_USERS_PER_TASK = 128
# Signs cannot tell a user's noise from that user's bias, so there all have the same noise.
_SIGN_PRIORS = Priors(rank=0, features=0, noise_shape=1e5)
_SIZE_PRIORS = Priors(rank=0, features=0)


@dataclass(frozen=True)
class LinkReputationModel:
    """What defines reputations. A fit stores it, since they are sampled only when asked for."""

    sign_priors: Priors = _SIGN_PRIORS
    size_priors: Priors = _SIZE_PRIORS
    panel_size: int = 32  # the number of sources whose mean is the typical rater

    def submodels(self, links: Links) -> dict[str, OrdinalSubmodel]:
        """The submodels, not yet sampled."""
        inputs = dict.fromkeys(PARTS, _as_ratings(links.source, links.target, len(links.users)))
        priors = {part: self.sign_priors if part == "sign" else self.size_priors for part in PARTS}
        return build_submodels(links.weight, inputs, priors)

    def sample(
        self, links: Links, sampling: Sampling, *, seed: int, n_jobs: int, progress: bool
    ) -> np.ndarray:
        """Everyone's reputation, as (users, draws)."""
        submodels = sample_submodels(
            self.submodels(links), sampling, seed=seed, n_jobs=n_jobs, progress=progress
        )
        panels = {
            part: self._panel(submodel, links.source[in_part(part, links.weight)])
            for part, submodel in submodels.items()
        }
        n_users = len(links.users)
        tasks, shared = blocks(n_users, _USERS_PER_TASK), (submodels, panels, n_users)
        return np.concatenate([*map_tasks(_panel_mean, tasks, shared=shared, n_jobs=n_jobs)])

    def _panel(self, submodel: OrdinalSubmodel, sources: np.ndarray) -> np.ndarray:
        """Sources at even quantiles of their bias, each counted once for every link given."""
        if submodel.draws is None:
            return sources[:1]
        bias = submodel.draws.users.bias.mean(axis=1)[sources]
        ranks = ((np.arange(self.panel_size) + 0.5) / self.panel_size * len(sources)).astype(int)
        return sources[np.argsort(bias, kind="stable")[ranks]]


def _panel_mean(
    block: slice, submodels: dict[str, OrdinalSubmodel], panels: dict[str, np.ndarray], n_users: int
) -> np.ndarray:
    """The expected weight (targets, draws), with each part averaged over its panel of sources."""
    target, means = np.arange(block.start, block.stop), {}
    for part, panel in panels.items():
        inputs = _as_ratings(panel.repeat(len(target)), np.tile(target, len(panel)), n_users)
        expected = submodels[part].predict(inputs).expected
        means[part] = expected.reshape(len(panel), len(target), -1).mean(axis=0)
    return expected_weight(means).astype(np.float32)


def _as_ratings(source: np.ndarray, target: np.ndarray, n_users: int) -> SubmodelInputs:
    return SubmodelInputs(source, target, np.empty((len(source), 0)), n_users, n_users)
