"""Judging each link given the source's other links, by mean-field message passing.

Judged alone, a link looks weaker than it is when other links act on the same ratings, and looks
real when the target merely agrees with someone whom the source does trust. Telling these apart
needs the order of the ratings in time.
"""

from bayestrust.core.parallel import map_tasks
from bayestrust.data.links import Links
from bayestrust.trust.inference.common_items import link_blocks
from bayestrust.trust.inference.likelihood import (
    LikelihoodInputs,
    LinkLikelihood,
    counted_items,
    likelihood_of_items,
)
from bayestrust.trust.inference.messages import MeanFieldMessages
from bayestrust.trust.inference.posterior import LinkPosterior, empirical_bayes

_ITERATIONS = 4
# Damping: with full steps, two links that explain the same ratings would give way in turn.
_STEP = 0.7


def explain_away(
    links: Links, inputs: LikelihoodInputs, posterior: LinkPosterior, n_jobs: int
) -> tuple[LinkPosterior, LikelihoodInputs]:
    """Refine `posterior`. The inputs come back with the messages behind its likelihood."""
    tasks = link_blocks(inputs.by_user, links.source, links.target)
    blocks = list(map_tasks(counted_items, tasks, shared=(inputs,), n_jobs=n_jobs))
    mean_liking = inputs.liking.mean(axis=1)
    mean, mean_square = posterior.coupling_mean, posterior.coupling_mean_square
    for _ in range(_ITERATIONS):
        mean = mean + _STEP * (posterior.coupling_mean - mean)
        mean_square = mean_square + _STEP * (posterior.coupling_mean_square - mean_square)
        messages = MeanFieldMessages.summed(mean_liking, mean, mean_square, blocks)
        inputs = inputs._replace(messages=messages)
        parts = map_tasks(likelihood_of_items, blocks, shared=(inputs,), n_jobs=n_jobs)
        posterior = empirical_bayes(
            links, LinkLikelihood.concatenate(parts), ordered=True
        ).posterior
    return posterior, inputs
