"""The verdicts on a data set: who is suspected of attacking which item, and how strongly."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.errors import DataWarning
from bayestrust.data.dataset import Dataset
from bayestrust.data.links import Links
from bayestrust.data.repeats import latest_rows
from bayestrust.data.search import find_entries
from bayestrust.data.sparse import entries_of, lengths
from bayestrust.posterior.shilling.camps import rates_all_alike, share_a_taste
from bayestrust.posterior.shilling.cohorts import Cohorts
from bayestrust.posterior.shilling.evidence import LEAST_FAKES, Norms
from bayestrust.posterior.shilling.members import membership
from bayestrust.posterior.shilling.scan import scan
from bayestrust.posterior.shilling.shape import ItemShapes
from bayestrust.posterior.shilling.traits import TRAITS, ItemRaters, Yardsticks
from bayestrust.trust.propagation.rings import NO_RING
from bayestrust.trust.propagation.standing import Standing, credibility

SET_ASIDE = 0.5  # from this probability on, an account's ratings are kept out of the chains
NEGLIGIBLE = 0.03  # a probability within this of 0 or 1 is taken as certain
_LEAST_CREDIBILITY = 0.1
_STALE_LINKS = 0.01  # trust is found again once this share of the links is new or changed
_MOST_ROUNDS = 4
_VOTES_OF_A_TASTE = 2  # against one for each finding that shows none
_NOBODY = np.empty(0, np.int32)


class Suspects(NamedTuple):
    """A row for each rating that may be aimed at its item."""

    item: np.ndarray
    user: np.ndarray
    probability: np.ndarray  # by the evidence of this item alone
    membership: np.ndarray  # the probability, given that the item is under attack
    direction: np.ndarray
    trait: np.ndarray  # with the next: the cohort that showed the attack most clearly
    only_untrusted: np.ndarray

    @classmethod
    def concatenate(cls, parts: list[Suspects]) -> Suspects:
        none = cls(_NOBODY, _NOBODY, np.empty(0), np.empty(0), _NOBODY, _NOBODY, _NOBODY)
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def select(self, rows: np.ndarray) -> Suspects:
        return Suspects(*(column[rows] for column in self))


@dataclass(frozen=True, eq=False)
class Screening:
    """The suspects, and what was learned about ordinary items in order to find them."""

    yardsticks: Yardsticks
    norms: Norms
    item_shapes: tuple[ItemShapes, ...]
    trusted: np.ndarray  # the codes of the trusted users
    link_rows: int  # how many links, old versions too, had been given when they were found
    suspects: Suspects

    @classmethod
    def of(cls, data: Dataset) -> Screening:
        yardsticks, trusted = Yardsticks.of(data), trusted_users(data.links)
        counts = np.bincount(data.item)
        cohorts = _cohorts(data, np.flatnonzero(counts >= LEAST_FAKES), yardsticks, trusted)
        norms = Norms.of(cohorts.tables, np.median(counts[counts > 0]))
        learned = yardsticks, norms, cohorts.item_shapes(), trusted, _link_rows(data.links)
        blank = cls(*learned, Suspects.concatenate([]))
        found = blank._with_findings(data, cohorts)
        aside, raters = len(found.set_aside_users), np.count_nonzero(np.bincount(data.user))
        if 2 * aside > raters:
            warnings.warn(
                f"{aside:,} of the {raters:,} raters look fake, and count for nobody else. Honest "
                "camps that disagree can look so too: see .suspects, or pass screen=False "
                "(--no-screen)",
                DataWarning,
                stacklevel=3,
            )
        return found

    def revised(self, data: Dataset, items: np.ndarray, *, new_links: bool) -> Screening:
        """Judge these items again, and with `new_links` those whose raters' trust has changed."""
        screening, link_rows = self, _link_rows(data.links)
        if new_links and link_rows > (1 + _STALE_LINKS) * self.link_rows:
            if not len(self.trusted):
                return self.of(data)  # The norms know nothing of trust yet.
            screening = replace(self, trusted=trusted_users(data.links), link_rows=link_rows)
            changed = np.setxor1d(screening.trusted, self.trusted)
            items = np.union1d(items, data.item[entries_of(data.by_user, changed)])
        if not len(items := items[lengths(data.by_item, items) >= LEAST_FAKES]):
            return screening
        if (is_stale := np.isin(self.suspects.item, items)).any():
            screening = replace(screening, suspects=self.suspects.select(~is_stale))
        cohorts = _cohorts(data, items, self.yardsticks, screening.trusted)
        return screening._with_findings(data, cohorts)

    @cached_property
    def accounts(self) -> pd.Series:
        """The probability that each suspected account is fake, by its code.

        It is the highest over the items. The same people on several items are not independent
        evidence: fans of a series would otherwise add up to an attack.
        """
        return self._verdicts["probability"]

    @cached_property
    def memberships(self) -> pd.Series:
        """The same, given the attack of which each account is most suspected."""
        return self._verdicts["membership"]

    @cached_property
    def _verdicts(self) -> pd.DataFrame:
        table = pd.DataFrame(self.suspects._asdict()).sort_values("probability", kind="stable")
        return table.groupby("user").last()

    @cached_property
    def set_aside_users(self) -> np.ndarray:
        return self.accounts.index.to_numpy()[self.accounts.to_numpy() >= SET_ASIDE]

    @cached_property
    def doubted_items(self) -> np.ndarray:
        """The items with a suspect who may well be honest, or so many that one probably is."""
        honest = 1 - self.accounts.loc[self.suspects.user].to_numpy()
        items, of_item = np.unique(self.suspects.item, return_inverse=True)
        return items[np.bincount(of_item, np.where(honest > NEGLIGIBLE, 1, honest)) > 0.5]

    def set_aside_rows(self, data: Dataset) -> np.ndarray:
        """The ratings that do not count for other people. The chains keep at least two."""
        rows = np.sort(entries_of(data.by_user, self.set_aside_users))
        return rows[: len(data) - 2]

    def _with_findings(self, data: Dataset, cohorts: Cohorts) -> Screening:
        """Add the suspects of these items, from the largest attack down.

        One attack can hide another, and the filler of a large one can look like a small one. In
        both cases the item is scanned again, without the accounts that have been set aside.
        """
        parts: list[Suspects] = []
        attack_size, camp_votes = np.zeros((2, len(data.users)), np.int32)
        _note_attacks(self.suspects, attack_size)
        for _ in range(_MOST_ROUNDS):
            again = []
            for finding in scan(
                cohorts, self.norms, self.item_shapes, len(self.trusted) > 0, NEGLIGIBLE
            ):
                item = cohorts.audience.items[finding.position]
                rows, in_cohort = cohorts.cohort_of(finding)
                if rates_all_alike(data, cohorts, finding):
                    continue
                if attack_size[cohorts.audience.user[rows][in_cohort]].max() >= 2 * finding.fakes:
                    again.append(item)
                    continue
                user, share = membership(data, cohorts, finding)
                is_camp = share_a_taste(data, members := user[share >= SET_ASIDE])
                camp_votes[members] += _VOTES_OF_A_TASTE if is_camp else -1
                if is_camp:
                    continue
                how = finding.direction, finding.trait, finding.only_untrusted
                probability = finding.probability * share
                found = Suspects(*np.broadcast_arrays(item, user, probability, share, *how))
                parts.append(found.select(probability >= NEGLIGIBLE))
                _note_attacks(found, attack_size)
                if probability.max() >= SET_ASIDE:
                    again.append(item)
            if not again:
                break
            without = np.flatnonzero(attack_size)
            cohorts = _cohorts(data, np.sort(again), self.yardsticks, self.trusted, without)
        # A camp is found on many items, and its taste need not be clear on each of them.
        parts = [
            part for part in parts if part.membership @ (0.5 - (camp_votes[part.user] > 0)) > 0
        ]
        if not parts:
            return self
        # A later round knows more, so its word on a rating stands.
        suspects = Suspects.concatenate([self.suspects, *parts])
        return replace(
            self, suspects=suspects.select(latest_rows(suspects.item, suspects.user, None))
        )


def _note_attacks(suspects: Suspects, attack_size: np.ndarray) -> None:
    """Raise each probable fake's entry to the number of probable fakes on the same item."""
    likely = suspects.select(suspects.probability >= SET_ASIDE)
    _, attack, sizes = np.unique(likely.item, return_inverse=True, return_counts=True)
    np.maximum.at(attack_size, likely.user, sizes[attack].astype(np.int32))


def suspect_table(screening: Screening | None, data: Dataset) -> pd.DataFrame:
    """The table of `Fit.suspects`, most probable first."""
    found = Suspects.concatenate([]) if screening is None else screening.suspects
    probability = found.probability if screening is None else screening.accounts.loc[found.user]
    signs = [sign for trait in TRAITS for sign in (trait, f"untrusted, {trait}")]
    signs[:2] = "nothing else", "untrusted"
    table = data.select(find_entries(data.by_user, found.user, found.item)).ratings.assign(
        probability=np.asarray(probability),
        aim=pd.Index(["push", "sink"])[found.direction],
        sign=pd.Index(signs)[2 * found.trait + found.only_untrusted],
    )
    return table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)


def trusted_users(links: Links) -> np.ndarray:
    """The codes of the seeds, and of those whom global trust reaches by two links or more.

    One link is what a fake gets by fooling one user. A learned graph vouches for nobody.
    """
    if links.learned or not len(links):
        return _NOBODY
    standing = Standing.of(links)
    counts = (credibility(links, standing) >= _LEAST_CREDIBILITY) & (standing.ring == NO_RING)
    vouches = (standing.score[links.source] > 0) & (links.weight > 0)
    counts &= np.bincount(links.target[vouches], minlength=len(counts)) >= 2
    counts[standing.seeds] = True
    return np.flatnonzero(counts).astype(np.int32)


def _link_rows(links: Links) -> int:
    return len(links) + links.repeated


def _cohorts(
    data: Dataset,
    items: np.ndarray,
    yardsticks: Yardsticks,
    trusted: np.ndarray,
    without: np.ndarray = _NOBODY,
) -> Cohorts:
    audience = ItemRaters.of(data, items, yardsticks, without)
    is_untrusted = ~np.isin(audience.user, trusted, kind="table")
    return Cohorts.of(data, audience, is_untrusted, yardsticks)
