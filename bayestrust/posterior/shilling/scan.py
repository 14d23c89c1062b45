"""The probability that each item is under attack, summed over all the ways it could be."""

from __future__ import annotations

import numpy as np

from bayestrust.posterior.shilling.cohorts import BANDS, Cohorts, Finding
from bayestrust.posterior.shilling.evidence import (
    LEAST_FAKES,
    Norms,
    conflict,
    log_likelihoods,
    stands_out,
)
from bayestrust.posterior.shilling.shape import ItemShapes
from bayestrust.posterior.shilling.traits import (
    TRAITS,
    best_of_each,
)

ATTACK_RATE = 1e-3  # the prior odds that an item has had one
# The same for a crowd with each trait. Honest people hardly ever copy a profile.
_CROWD_RATE = np.array([5e-6 if trait == "copied profile" else 5e-3 for trait in TRAITS])
# How attacks divide between the bands, and between all accounts and untrusted ones.
_BAND_PRIOR = np.array([0.5, 0.5])
_UNTRUSTED_PRIOR = 0.8
_TRACELESS = 0.25  # the odds that fakes share no trait, but for a lack of trust
# Nobody knows those rates. Needless doubt costs only width, so it is raised at rates this many
# times higher. Its odds level off under 1, and so never set an account aside.
_WARINESS, _MOST_WARY_ODDS = 10.0, 0.95
_LEAST_WARY_Z, _LEAST_GAP = 1.5, 2.0  # a table under both is spared the full sum
_LEAST_DOUBTED_SHARE = 0.01  # of an item's ratings; fewer fakes would not show in an interval
_MOST_LOG_ODDS = 200.0


def scan(
    cohorts: Cohorts, norms: Norms, honest: tuple[ItemShapes, ...], has_trust: bool, least: float
) -> list[Finding]:
    """The items whose probability of an attack is at least `least`, the largest attack first."""
    prior = _cohort_prior(has_trust, cohorts.audience.day is not None)[..., None] * _BAND_PRIOR
    # The wary prior adds as many attacks again that leave no trace, even where nobody is trusted.
    traceless, wary_prior = (0, int(has_trust), 0), prior.copy()
    wary_prior[traceless] += 1
    for_all_items = Norms(*(value[..., None] for value in norms))
    is_due = stands_out(cohorts.tables, for_all_items) & (prior > 0)[..., None]
    is_due[:, *traceless] |= _has_spike(cohorts, for_all_items, honest, traceless)
    way, trait, trust, band, position = found = np.nonzero(is_due)
    if not len(position):
        return []
    ordinary, crowd, attack, fakes = log_likelihoods(
        cohorts.tables.select(found), norms.select(found[:-1]), cohorts.shapes(found, honest)
    )

    def odds(share: np.ndarray, wariness: float) -> np.ndarray:
        if_honest = np.logaddexp(ordinary, np.log(wariness * _CROWD_RATE[trait]) + crowd)
        factor = np.exp((attack - if_honest).clip(max=_MOST_LOG_ODDS))
        return wariness * ATTACK_RATE * share[trait, trust, band] / 2 * factor

    side, sides = 2 * position + way, 2 * len(cohorts.audience.items)
    plain, wary = odds(prior, 1), odds(wary_prior, _WARINESS)
    total, wary_total = np.bincount(side, plain, sides), np.bincount(side, wary, sides)
    wary_total /= 1 + wary_total / _MOST_WARY_ODDS
    likeliest = best_of_each(side, np.where((total > wary_total)[side], plain, wary), sides)
    probability = 1 - 1 / (1 + np.maximum(total, wary_total))
    expected_fakes = np.where(probability >= least, probability * fakes[likeliest], 0)
    raters = cohorts.tables.cohort[0, 0, 0, 0].repeat(2)
    expected_fakes[(total < 1) & (expected_fakes < _LEAST_DOUBTED_SHARE * raters)] = 0
    # Beside many fakes, the honest few look like an attack the other way. The larger side is taken.
    chosen = 2 * np.arange(sides // 2) + expected_fakes.reshape(-1, 2).argmax(axis=1)
    chosen = chosen[expected_fakes[chosen] > 0]
    chosen = chosen[np.argsort(-expected_fakes[chosen], kind="stable")]
    return [
        Finding(position[k], p, way[k], trait[k], trust[k], BANDS[band[k]], fakes[k])
        for k, p in zip(likeliest[chosen], probability[chosen], strict=True)
    ]


def _has_spike(
    cohorts: Cohorts, norms: Norms, honest: tuple[ItemShapes, ...], kind: tuple[int, int, int]
) -> np.ndarray:
    """Whether a cohort is often in the band, or has a gap below it, as (directions, items)."""
    tables, its_norms = cohorts.tables.select(np.s_[:, *kind]), norms.select(np.s_[:, *kind])
    has_spike = conflict(tables, its_norms) > _LEAST_WARY_Z
    is_large = tables.cohort_in >= LEAST_FAKES
    way, position = rest = np.nonzero(is_large & ~has_spike)
    shapes = cohorts.shapes(np.broadcast_arrays(way, *kind, position), honest)
    has_spike[rest] = shapes.gap(tables.cohort_in[rest], tables.cohort_out[rest]) > _LEAST_GAP
    return has_spike & is_large


def _cohort_prior(has_trust: bool, has_times: bool) -> np.ndarray:
    """The share of attacks in each cohort that the data can show, as (traits, trust)."""
    can_be_seen = [has_times or "burst" not in trait for trait in TRAITS]
    prior = np.outer(can_be_seen, [1 - _UNTRUSTED_PRIOR, _UNTRUSTED_PRIOR * has_trust])
    # A ring that trust does not reach is among the untrusted already.
    prior[TRAITS.index("same friends")] = has_trust, 0
    prior[0, 0] = 0
    prior[0, 1] += has_trust * _TRACELESS * prior.sum()
    return prior / prior.sum()
