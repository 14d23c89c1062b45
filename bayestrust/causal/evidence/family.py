"""The evidence of a noisy-OR variable given its parents, by the most exact method that applies."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import betaln

from bayestrust.causal.evidence.exact import table_uniform_support
from bayestrust.causal.evidence.gauss import gauss_evidence
from bayestrust.causal.evidence.importance import sampled_evidence
from bayestrust.causal.evidence.laplace import find_modes
from bayestrust.causal.evidence.noisy_or import FamilyCounts, MarginalLikelihood
from bayestrust.causal.evidence.one_cause import BACKGROUND, STRENGTH, JointDensity
from bayestrust.causal.priors import UNIFORM, Prior, check_causes, prior_mixture

type Seeder = Callable[..., np.random.Generator]  # from the arrays of a family

MAX_QUADRATURE_CAUSES = 3


def family_evidence(
    family: FamilyCounts, prior: Prior, draws: int, rng_for: Seeder, only_prevented: bool
) -> MarginalLikelihood:
    """ln P(variable | parents). `only_prevented` is as for `prior_mixture`."""
    check_causes(prior, len(family.preventive) - 1)
    if len(family.successes) == 0:
        return MarginalLikelihood(0.0, 0.0, "exact")
    if len(family.preventive) > 2:
        # The strength of a cause that never occurred integrates to 1.
        seen = family.present.any(axis=0)
        present = np.ascontiguousarray(family.present[:, seen])
        family = family._replace(present=present, preventive=family.preventive[seen])
    if len(family.preventive) <= 2:
        found = _up_to_one_cause(family, prior, only_prevented)
    else:
        found = _several_causes(family, prior, draws, rng_for)
    error = found.error + family.rounding_error()
    return MarginalLikelihood(float(found.log_evidence), float(error), found.method)


def _up_to_one_cause(
    family: FamilyCounts, prior: Prior, only_prevented: bool
) -> MarginalLikelihood:
    outcomes = np.column_stack([family.successes, family.failures])
    cause = family.present[:, -1]
    counts = np.array([cause @ outcomes, ~cause @ outcomes])
    has_cause, preventive = len(family.preventive) == 2, bool(family.preventive.any())
    mixture = prior_mixture(prior, family.preventive[1:], only_prevented)
    if prior == UNIFORM or not (has_cause or mixture.tilt.any()):
        # Without the cause the model is beta-Bernoulli; the support is what the cause adds.
        shapes = mixture.beta_shapes()
        a, b = shapes.a[BACKGROUND], shapes.b[BACKGROUND]
        successes, failures = counts.sum(axis=0)
        log_evidence = betaln(a + successes, b + failures) - betaln(a, b)
        if has_cause:
            log_evidence += table_uniform_support(counts, preventive)
        # Each log-gamma is up to twenty times its argument, and so is its rounding.
        return MarginalLikelihood(log_evidence, 1e-10 + 2e-14 * (a + b + counts.sum()), "exact")
    joint = JointDensity.from_table(counts, preventive, mixture)
    marginal = joint.marginal(STRENGTH if has_cause else BACKGROUND)
    return MarginalLikelihood(marginal.log_integral, marginal.error, "quadrature")


def _several_causes(
    family: FamilyCounts, prior: Prior, draws: int, rng_for: Seeder
) -> MarginalLikelihood:
    mixture = prior_mixture(prior, family.preventive[1:])
    (log_scale,), shapes = mixture.log_scale, mixture.beta_shapes()
    modes = find_modes(family, shapes)
    found = None
    if len(family.preventive) - 1 <= MAX_QUADRATURE_CAUSES:
        found = gauss_evidence(family, shapes, modes)
    if found is None:
        found = sampled_evidence(family, shapes, modes, draws, rng_for(*family))
    return found._replace(log_evidence=found.log_evidence + log_scale)
