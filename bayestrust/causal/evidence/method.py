"""The evidence of one variable given its parents, by the most exact method that applies."""

from __future__ import annotations

import zlib

import numpy as np

from bayestrust.causal.evidence.exact import uniform_support
from bayestrust.causal.evidence.grid import grid_evidence
from bayestrust.causal.evidence.importance import sampled_evidence
from bayestrust.causal.evidence.noisy_or import Evidence, Family, find_peaks
from bayestrust.causal.evidence.one_cause import BACKGROUND, STRENGTH, Joint
from bayestrust.causal.priors import UNIFORM, Prior, log_beta

MAX_QUADRATURE_CAUSES = 3


def family_evidence(
    family: Family, prior: Prior, draws: int, seed: int, prevented: bool = False
) -> Evidence:
    """`prevented` says that every edge proposed into this variable is preventive."""
    prior.mixture(family.preventive[1:])  # refuses a prior that has no form for these causes
    if len(family.hits) == 0:
        return Evidence(0.0, 0.0, "exact")
    if len(family.preventive) > 2:
        # The strength of a cause that never occurred integrates to 1.
        seen = family.present.any(axis=0)
        present = np.ascontiguousarray(family.present[:, seen])
        family = family._replace(present=present, preventive=family.preventive[seen])
    if len(family.preventive) <= 2:
        found = _up_to_one_cause(family, prior, prevented)
    else:
        found = _several_causes(family, prior, draws, seed)
    return Evidence(float(found.log_evidence), float(found.error + family.rounding()), found.method)


def _up_to_one_cause(family: Family, prior: Prior, prevented: bool) -> Evidence:
    outcomes = np.column_stack([family.hits, family.misses])
    cause = family.present[:, -1]
    counts = np.array([cause @ outcomes, ~cause @ outcomes])
    signs = family.preventive[1:]
    mixture, preventive = prior.mixture(signs, prevented), bool(signs.any())
    if prior == UNIFORM or not (len(signs) or mixture.shapes[..., 2].any()):
        shapes = mixture.shapes[0, BACKGROUND, :2]
        value = log_beta(*(shapes + counts.sum(axis=0))) - log_beta(*shapes)
        if len(signs):
            value += uniform_support(*(counts[:, ::-1] if preventive else counts).ravel())
        # Each log-gamma is up to twenty times its argument, and so is its rounding.
        return Evidence(value, 1e-10 + 2e-14 * (shapes.sum() + counts.sum()), "exact")
    curve = Joint.of(counts, preventive, mixture).margin(STRENGTH if len(signs) else BACKGROUND)
    return Evidence(curve.log_integral, curve.error, "quadrature")


def _several_causes(family: Family, prior: Prior, draws: int, seed: int) -> Evidence:
    (log_scale,), (shapes,) = prior.mixture(family.preventive[1:])
    peaks = find_peaks(family, shapes)
    found = None
    if len(family.preventive) - 1 <= MAX_QUADRATURE_CAUSES:
        found = grid_evidence(family, shapes, peaks)
    if found is None:
        # Seeded by content, so the answer does not depend on what else is being compared.
        content = zlib.crc32(b"".join(part.tobytes() for part in family))
        found = sampled_evidence(
            family, shapes, peaks, draws, np.random.default_rng([seed, content])
        )
    return found._replace(log_evidence=found.log_evidence + log_scale)
