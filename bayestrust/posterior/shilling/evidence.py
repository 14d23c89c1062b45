"""The odds that a cohort of an item's raters holds an attack.

A cohort is the raters with some trait, and a band is the ratings near one end of the scale. They
cut the item's ratings into a table of four counts, which has three explanations:

- ordinary: the cohort is about as large as on other items, and rates much as the rest do;
- a crowd: k more honest people joined the cohort, as at a launch. They may be unanimous, but seldom
  against the rest;
- an attack: k fakes joined the cohort, all of them in the band, and the table without them is
  ordinary.

Each also has to account for the levels of the cohort's other ratings (`shape`).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, expit, gammaln, logit

from bayestrust.data.sparse import ragged_range
from bayestrust.posterior.shilling.shape import Shapes
from bayestrust.posterior.shilling.traits import TRAITS

LEAST_FAKES = 5
_TYPICAL_GROUP = 30  # the median size of an attack or a crowd
_SMALL_ATTACK = 10  # smaller ones are seldom worth making, and their prior falls as k squared
# Beta concentrations: how closely a cohort's rate in the band follows that of the rest.
_ORDINARY_AGREEMENT, _CROWD_AGREEMENT = 30.0, 10.0
_CROWD_VOICES = 6  # a crowd is unanimous as often as so many independent raters are
_LEAST_CONCENTRATION, _MOST_CONCENTRATION = 1.0, 50.0
_MOST_LEANING = 1.5
# People who love two items are generous, so they lean to love a third; and friends agree.
_PRIOR_LEANING = np.array([2.0 * (trait in ("same opinions", "same friends")) for trait in TRAITS])
_LEAST_Z = 2.5


class Tables(NamedTuple):
    """The four counts, for each of several items."""

    cohort_in: np.ndarray  # ratings by the cohort, in the band
    cohort_out: np.ndarray
    rest_in: np.ndarray
    rest_out: np.ndarray

    @property
    def cohort(self) -> np.ndarray:
        return self.cohort_in + self.cohort_out

    @property
    def rest(self) -> np.ndarray:
        return self.rest_in + self.rest_out

    def select(self, which: np.ndarray | tuple[Any, ...]) -> Tables:
        return Tables(*(count[which] for count in self))


class Norms(NamedTuple):
    """What ordinary tables look like, for each kind of table."""

    share_mean: np.ndarray  # with the next: a Beta for the cohort's share of an item's raters
    share_concentration: np.ndarray
    rate_mean: np.ndarray  # with the next: a Beta for the share of the rest that is in the band
    rate_concentration: np.ndarray
    leaning: np.ndarray  # the log odds ratio of being in the band, of the cohort to the rest
    typical_audience: np.ndarray  # the median number of an item's ratings

    @classmethod
    def of(cls, tables: Tables, typical_audience: float) -> Norms:
        """From the tables of `Cohorts`. All items count about equally."""
        a, b, c, d = tables
        total = np.maximum(a + b + c + d, 1)
        # Mantel and Haenszel's estimate, with each item's weight kept under 1.
        concordant = (a / total * d / total).sum(-1) + np.exp(_PRIOR_LEANING)[:, None, None]
        discordant = (b / total * c / total).sum(-1) + 1
        leaning = np.log(concordant / discordant).clip(-_MOST_LEANING, _MOST_LEANING)
        audience = np.full(leaning.shape, typical_audience)
        # The cohort of all raters has no rest, and is compared with the raters of other items.
        c, d = c.copy(), d.copy()
        c[:, 0, 0], d[:, 0, 0] = a[:, 0, 0], b[:, 0, 0]
        return cls(*_fit_beta(a + b, total), *_fit_beta(c, c + d), leaning, audience)

    def select(self, which: np.ndarray | tuple[Any, ...]) -> Norms:
        return Norms(*(value[which] for value in self))


def conflict(tables: Tables, norms: Norms) -> np.ndarray:
    """By how many standard deviations `cohort_in` exceeds what the rest's ratings suggest."""
    return _z(tables.cohort_in, tables.cohort, *_cohort_rate(tables.rest_in, tables.rest, norms))


def stands_out(tables: Tables, norms: Norms) -> np.ndarray:
    """A quick test that spares most tables the full sum: is `cohort_in` far above the expected?"""
    in_conflict = conflict(tables, norms) > _LEAST_Z
    total = tables.cohort + tables.rest
    too_many = _z(tables.cohort, total, norms.share_mean, norms.share_concentration) > _LEAST_Z
    nearly_all = tables.cohort_in >= 0.9 * tables.cohort
    is_big = tables.cohort_in >= _TYPICAL_GROUP / 2
    return (tables.cohort_in >= LEAST_FAKES) & (in_conflict | nearly_all & (too_many | is_big))


def log_likelihoods(tables: Tables, norms: Norms, shapes: Shapes) -> tuple[np.ndarray, ...]:
    """Of each table if it is ordinary, a crowd and an attack; and the expected number of fakes."""
    a, b, c, d = tables
    shape = shapes.given(np.arange(len(a)), a, b)
    ordinary = _log_sizes(a + b, c + d, norms) + _log_rates(tables, norms) + shape

    table, joined = ragged_range(a + b - LEAST_FAKES + 1)
    joined += LEAST_FAKES
    each, its_norms = tables.select(table), norms.select(table)
    sizes = _log_lomax(joined, _TYPICAL_GROUP)
    sizes += _log_sizes(each.cohort - joined, each.rest, its_norms)
    crowd = _log_sums(table, sizes) + _log_crowd_rates(tables) + shape

    fits = joined <= each.cohort_in
    table, fakes, each = table[fits], joined[fits], each.select(fits)
    honest = each._replace(cohort_in=each.cohort_in - fakes)
    terms = sizes[fits] + _log_rates(honest, its_norms.select(fits))
    terms += shapes.given(table, honest.cohort_in, honest.cohort_out)
    terms -= np.log1p((_SMALL_ATTACK / fakes) ** 2)
    attack = _log_sums(table, terms)
    return ordinary, crowd, attack, np.bincount(table, fakes * np.exp(terms - attack[table]))


def _log_sizes(cohort: np.ndarray, rest: np.ndarray, norms: Norms) -> np.ndarray:
    """The probability that an ordinary item has so many raters, and so many in the cohort."""
    total = cohort + rest
    share = _log_beta_binomial(cohort, total, norms.share_mean, norms.share_concentration)
    return _log_lomax(total, norms.typical_audience) + share


def _log_rates(tables: Tables, norms: Norms) -> np.ndarray:
    """The probability that so many of an ordinary cohort, and of the rest, are in the band."""
    rest = _log_beta_binomial(
        tables.rest_in, tables.rest, norms.rate_mean, norms.rate_concentration
    )
    rate = _cohort_rate(tables.rest_in, tables.rest, norms)
    return rest + _log_beta_binomial(tables.cohort_in, tables.cohort, *rate)


def _cohort_rate(
    rest_in: np.ndarray, rest: np.ndarray, norms: Norms
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and concentration of the Beta for an ordinary cohort's rate, given the rest."""
    known = rest + norms.rate_concentration
    rate = (rest_in + norms.rate_mean * norms.rate_concentration) / known
    return expit(logit(rate) + norms.leaning), 1 / (1 / known + 1 / _ORDINARY_AGREEMENT)


def _log_crowd_rates(tables: Tables) -> np.ndarray:
    """As `_log_rates`. An item that draws a crowd is unusual, so its rate has a flat prior."""
    a, b, c, d = tables
    unanimous = betaln(c + 1 + _CROWD_VOICES, d + 1) - betaln(c + 1, d + 1)
    known = c + d + 2
    divided = _log_beta_binomial(a, a + b, (c + 1) / known, 1 / (1 / known + 1 / _CROWD_AGREEMENT))
    divided += np.log1p(-np.exp(unanimous))
    return np.logaddexp(divided, np.where(b == 0, unanimous, -np.inf)) - np.log1p(c + d)


def _log_lomax(count: np.ndarray, median: np.ndarray | float) -> np.ndarray:
    """A distribution of counts from 0, with the heavy tail that audiences have."""
    return np.log(median / (count + median) / (count + median + 1))


def _log_beta_binomial(
    count: np.ndarray, total: np.ndarray, mean: np.ndarray, concentration: np.ndarray
) -> np.ndarray:
    alpha, beta = mean * concentration, (1 - mean) * concentration
    ways = gammaln(total + 1) - gammaln(count + 1) - gammaln(total - count + 1)
    return ways + betaln(count + alpha, total - count + beta) - betaln(alpha, beta)


def _z(
    count: np.ndarray, total: np.ndarray, mean: np.ndarray, concentration: np.ndarray
) -> np.ndarray:
    variance = total * mean * (1 - mean) * (total + concentration) / (1 + concentration)
    return (count - total * mean) / np.sqrt(variance + 1e-9)


def _fit_beta(count: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and concentration of a beta-binomial, by moments over the last axis.

    One made-up item, at a half and with a wide spread, keeps both sane where the items are few.
    """
    several = total > 1
    items, total = several.sum(-1) + 1, np.maximum(total, 2)
    mean = ((several * count / total).sum(-1) + 0.5) / items
    mixed_pairs = (several * count * (total - count) / (total * (total - 1))).sum(-1)
    # A random pair of one item's raters is (in, out) with probability m (1 - m) c / (c + 1).
    ratio = ((mixed_pairs / (mean * (1 - mean)) + 0.5) / items).clip(max=0.999)
    return mean, (ratio / (1 - ratio)).clip(_LEAST_CONCENTRATION, _MOST_CONCENTRATION)


def _log_sums(group: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The log of the sum of the exponentials, within each run of `group`."""
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    highest = np.maximum.reduceat(terms, starts)
    return highest + np.log(np.add.reduceat(np.exp(terms - highest[group]), starts))
