"""The evidence of many graphs, computed once for each variable and set of parents."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from bayestrust.causal.evidence.family import family_evidence
from bayestrust.causal.evidence.noisy_or import MarginalLikelihood
from bayestrust.causal.observations import BinaryObservations, Parents
from bayestrust.causal.priors import Prior
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.tasks import checkpoint

type FamilyKey = tuple[int, Parents]  # a variable's position, and its parents

_PER_TASK = 16


def score_families(
    observations: BinaryObservations,
    keys: Sequence[FamilyKey],
    prior: Prior,
    *,
    draws: int,
    seed: int,
    n_jobs: int,
    progress: bool,
) -> list[MarginalLikelihood]:
    """The evidence of each family, in the order of `keys`."""
    # Threads would cost more than a few families of up to one cause do.
    n_costly = sum(len(parents) > 1 for _, parents in keys)
    size = 1 if 1 < n_costly <= len(keys) < 4 * _PER_TASK else _PER_TASK
    results = map_tasks(
        _score,
        [keys[block] for block in blocks(len(keys), size)],
        shared=(observations, prior, draws, seed, only_prevented_variables(keys)),
        n_jobs=n_jobs,
        progress="Weighing graphs" if progress and n_costly > _PER_TASK else None,
    )
    return [evidence for block in results for evidence in block]


def only_prevented_variables(keys: Iterable[FamilyKey]) -> set[int]:
    """The variables for which some preventive edge is proposed, and no generative one."""
    signs = {(child, preventive) for child, parents in keys for _, preventive in parents}
    return {child for child, _ in signs if (child, False) not in signs}


def parents_label(parents: Parents, variables: Sequence[Hashable]) -> str:
    names = [f"{variables[k]}{' (preventive)' if preventive else ''}" for k, preventive in parents]
    return ", ".join(names) or "(none)"


def _score(
    keys: Sequence[FamilyKey],
    observations: BinaryObservations,
    prior: Prior,
    draws: int,
    seed: int,
    only_prevented: set[int],
) -> list[MarginalLikelihood]:
    found = []
    for child, parents in keys:
        checkpoint(0)
        family = observations.family(child, parents)
        found.append(family_evidence(family, prior, draws, seed, child in only_prevented))
    return found
