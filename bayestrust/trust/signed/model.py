"""The model of the link that one person would give another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.tasks import checkpoint
from bayestrust.data.links import Links
from bayestrust.data.scale import Scale
from bayestrust.ordinal import Priors, Sampling
from bayestrust.trust.propagation.driver import pair_keys
from bayestrust.trust.signed.features import Surroundings
from bayestrust.trust.signed.mlp import Network
from bayestrust.trust.signed.parts import (
    PARTS,
    Design,
    Part,
    build_parts,
    expected_weight,
    rows_of,
    sample_parts,
)

BLOCK = 4096
_FOLDS = 5
_MOST_TRAINED = 250_000
_NEWCOMER_SHARE, _NEWCOMER_LINKS = 0.04, 200  # either is enough to learn from
# People's levels come in through the features. Free effects beside them would let a link be read
# back from the difference between a person's effect and her record without that link.
_PRIORS = dict.fromkeys(PARTS, Priors(rank=0, features=0, effect=1e-6, feature=1e-6))
# How much each part's label counts in training the bases. Sizes vary less than signs do.
_IMPORTANCE = np.array([1, 5, 1], np.float32)
# The reverse link is absent, or falls in one of the ranges that these weights divide.
_REVERSE_CUTS = np.array([0, 0.15, 0.25, 0.45, 0.75])
_REVERSE_CLASSES = len(_REVERSE_CUTS) + 2


class Pairs(NamedTuple):
    """What the ordinal models need to know of some pairs."""

    source: np.ndarray
    target: np.ndarray
    reverse: np.ndarray
    scores: np.ndarray  # (pairs, parts): the learned bases
    people: int

    def design(self, part: str) -> Design:
        """The two groups that scale a pair's noise, and its covariates.

        One is the class of the reverse link. The other is a person: a sign is as predictable as
        its target, and a size as its source.
        """
        echo = np.where(np.isnan(self.reverse), 0, np.searchsorted(_REVERSE_CUTS, self.reverse) + 1)
        at_least = echo[:, None] >= np.arange(1, _REVERSE_CLASSES)
        # Returned trust is almost never negative, so for signs its slopes would wander unchecked.
        steps = at_least[:, :0] if part == "sign" else at_least
        covariates = np.column_stack([self.scores[:, PARTS.index(part)], steps])
        person = self.target if part == "sign" else self.source
        return Design(person, echo, covariates, (self.people, _REVERSE_CLASSES))


@dataclass(frozen=True, eq=False)
class SignedModel:
    """P(weight) = P(sign) P(size | sign)."""

    networks: list[Network]
    parts: dict[str, Part]

    @classmethod
    def fit(
        cls,
        links: Links,
        around: Surroundings,
        sampling: Sampling,
        seed: int,
        n_jobs: int,
        progress: bool,
    ) -> SignedModel:
        links = links.select(links.outgoing.entry)
        networks, pairs = cross_fitted(links, around, seed, n_jobs, progress)
        parts = build_parts(links.weight, pairs.design, _PRIORS)
        return cls(networks, sample_parts(parts, sampling, seed, n_jobs, progress))

    @property
    def scale(self) -> Scale:
        """The levels of both signs, rising."""
        sides = [self.parts[name].scale for name in PARTS[:0:-1] if name in self.parts]
        fields = ((side.levels, side.floors, side.ceilings) for side in sides)
        return Scale(*map(np.concatenate, zip(*fields, strict=True)))

    def forecast(
        self, around: Surroundings, source: np.ndarray, target: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each level's probability (pairs, levels), and the expected weight (pairs, draws)."""
        features = around.describe(source, target)
        scores = np.mean([network(features) for network in self.networks], axis=0)
        pairs = Pairs(source, target, around.reverse(source, target), scores, around.people)
        levels, means = {}, {}
        for name, part in self.parts.items():
            levels[name], means[name] = part.forecast(pairs.design(name))
        signs = {"negative": levels["sign"][:, :1], "positive": levels["sign"][:, -1:]}
        sides = [chance * levels[name] for name, chance in signs.items() if name in levels]
        return np.hstack(sides), expected_weight(means)


def cross_fitted(
    links: Links, around: Surroundings, seed: int, n_jobs: int, progress: bool
) -> tuple[list[Network], Pairs]:
    """Learn one network per fold, and score each link by the one that knows nothing of it.

    Leaving a link out of its own features is not enough. It would still stand in its neighbours'
    features, from which a network can work it out. So each network learns from a graph that lacks
    its whole fold.
    """
    source, target = links.source, links.target
    # A link shares a fold with its reverse, so that those graphs are as reciprocal as the whole.
    couple = pd.factorize(pair_keys(np.minimum(source, target), np.maximum(source, target)))[0]
    fold = np.random.default_rng(seed).permutation(couple.max() + 1)[couple] % _FOLDS
    results = map_tasks(
        _learn_fold,
        range(_FOLDS),
        shared=(links, fold, around, seed),
        n_jobs=n_jobs,
        progress="Learning the bases" if progress else None,
    )
    networks, scores = [], np.empty((len(links), len(PARTS)), np.float32)
    for number, (network, held_out) in enumerate(results):
        networks.append(network)
        scores[fold == number] = held_out
    return networks, Pairs(source, target, around.reverse(source, target), scores, around.people)


def _learn_fold(
    number: int, links: Links, fold: np.ndarray, around: Surroundings, seed: int
) -> tuple[Network, np.ndarray]:
    rng, rest = np.random.default_rng([seed, number]), links.select(fold != number)
    shown = rest.select(np.sort(rng.permutation(len(rest))[:_MOST_TRAINED]))
    strangers = _strangers(shown, rest, rng)
    features = np.concatenate([*_described(shown, Surroundings.of(rest), strangers)])
    size = np.abs(shown.weight)
    labels = np.column_stack([shown.weight > 0, size, size]).astype(np.float32)
    importance = np.column_stack([rows_of(name, shown.weight) for name in PARTS]) * _IMPORTANCE
    network = Network.learn(features, labels, importance, rng)
    held_out = _described(links.select(fold == number), around)
    return network, np.concatenate([network(block) for block in held_out])


def _strangers(shown: Links, graph: Links, rng: np.random.Generator) -> np.ndarray:
    """Where few links join newcomers, pass some people off as such, so that the case is learned."""
    links = np.bincount(np.r_[graph.source, graph.target], minlength=len(graph.users))
    new = (links[np.stack([shown.source, shown.target])] == 1).sum(axis=1, keepdims=True) / max(
        len(shown), 1
    )
    lacking = min(_NEWCOMER_SHARE, _NEWCOMER_LINKS / max(len(shown), 1)) - new
    alone = rng.random((2, len(shown))) < lacking
    return alone | (rng.random(len(shown)) < lacking.min() / 2)


def _described(
    links: Links, around: Surroundings, strangers: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    for rows in blocks(max(len(links), 1), BLOCK):
        checkpoint(0)
        unknown = None if strangers is None else strangers[:, rows]
        yield around.describe(links.source[rows], links.target[rows], unknown)
