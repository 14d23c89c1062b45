"""Judging a link given the source's other links, where time says who could sway whom.

Judged alone, a link looks weaker than it is when others pull on the same ratings, and looks real
when the target merely agrees with someone whom the source does trust.
"""

import numpy as np

from bayestrust.core.parallel import map_tasks
from bayestrust.data.links import Links
from bayestrust.trust.inference.likelihood import (
    Crowd,
    Evidence,
    Sources,
    common_items,
    pair_blocks,
    weigh,
)
from bayestrust.trust.inference.posterior import LinkPosterior, learned

_ROUNDS = 4
_STEP = 0.7  # with full steps, two links that explain the same ratings would yield in turn


def explain_away(
    links: Links, sources: Sources, posterior: LinkPosterior, n_jobs: int
) -> tuple[LinkPosterior, Sources]:
    """Refine `posterior`, and return with it the sources of its evidence."""
    tasks = pair_blocks(sources.by_user, links.source, links.target)
    overlaps = list(map_tasks(common_items, tasks, shared=(sources,), n_jobs=n_jobs))
    liking, moments = sources.liking.mean(axis=1), posterior.force
    for _ in range(_ROUNDS):
        moments = moments + _STEP * (posterior.force - moments)
        crowd = Crowd(liking, moments, np.zeros_like(liking), np.zeros_like(liking))
        for overlap in overlaps:
            for total, part in zip((crowd.pull, crowd.doubt), crowd.own(overlap), strict=True):
                np.add.at(total, overlap.source_row, part.astype(total.dtype))
        sources = sources._replace(crowd=crowd)
        evidence = Evidence.joined(map_tasks(weigh, overlaps, shared=(sources,), n_jobs=n_jobs))
        posterior = learned(links, evidence, ordered=True)[1]
    return posterior, sources
