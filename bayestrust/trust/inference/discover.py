"""A sparse trust network from ratings alone, with the share of chance links controlled."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count, check_prob
from bayestrust.core.display import Summary
from bayestrust.core.errors import LimitError
from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.data.links import Links
from bayestrust.data.similarity import PEARSON, Similarities, compare_with_all
from bayestrust.data.sparse import Rows
from bayestrust.ordinal import RatingDraws
from bayestrust.trust.inference.infer import InferredTrust, check_inputs
from bayestrust.trust.inference.likelihood import CELLS, Sources, link_evidence
from bayestrust.trust.inference.liking import fit_baseline, likings
from bayestrust.trust.inference.posterior import link_posterior
from bayestrust.trust.inference.prior import NO_CLAIM, LinkPrior, learn_prior
from bayestrust.trust.opinions.opinion import Opinion
from bayestrust.trust.propagation.driver import pair_keys

METHODS = ("support", "opinions")
MAX_MEETINGS = 50_000_000_000
_BLOCK_MEETINGS = 2_000_000
_DECOY_MEETINGS = 200_000_000  # small data can afford many decoys, and needs them
_LEAST_Z = 2.0  # a pair whose correlation is fewer standard errors from 0 is not scored
_SAMPLED_PAIRS, _MOST_SAMPLED = 20_000, 500_000
_DRAWS = 16


@dataclass(frozen=True, eq=False, repr=False)
class DiscoveredTrust(InferredTrust):
    """Links found in the ratings. `q_value` is the least `fdr` at which a link would be kept."""

    columns: dict[str, np.ndarray] = field(default_factory=dict)
    compared: int = 0
    fdr: float = 0.05

    def summary(self) -> Summary:
        links = self.links
        return Summary(
            f"{len(links):,} links found among {self.compared:,} pairs compared, "
            f"{(links['mean'] < 0).sum():,} of distrust; at most {100 * self.fdr:g}% are expected "
            "to be chance",
            links.sort_values("support", ascending=False, kind="stable"),
            (f"lower and upper bound the weight with probability {self.prob:g}.",),
        )

    def _last_columns(self) -> dict[str, np.ndarray]:
        return self.columns


class _Round(NamedTuple):
    """The likings of the real ratings or of one decoy, in each order that the search needs."""

    sources: Sources
    by_user: Rows
    by_item: Rows

    @classmethod
    def of(cls, data: Dataset, liking: np.ndarray) -> _Round:
        by_user, by_item = (
            rows._replace(value=liking[rows.entry].astype(float))
            for rows in (data.by_user, data.by_item)
        )
        return cls(Sources.of(data, liking[:, None], ordered=False), by_user, by_item)


class _Search(NamedTuple):
    rounds: list[_Round]
    method: str
    min_common: int
    neighbours: int


class _Found(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    score: np.ndarray
    similarity: np.ndarray
    common: np.ndarray


class _Sample(NamedTuple):
    """Some of the compared pairs, and how many pairs each stands for."""

    source: np.ndarray
    target: np.ndarray
    pairs: np.ndarray


def discover_trust(
    data: Dataset,
    seed: int = 0,
    *,
    method: str = "support",
    fdr: float = 0.05,
    min_common: int = 10,
    neighbours: int = 40,
    prob: float = 0.9,
    n_jobs: int = -1,
    progress: bool = True,
) -> DiscoveredTrust:
    """Find the people who agree, or disagree, more than a baseline and chance explain.

    Every pair with `min_common` common items is scored: by causal "support", or for "opinions" by
    the correlation of their likings, which then becomes a subjective-logic opinion. Each user
    keeps at most `neighbours` links. The same search runs on decoy ratings, drawn from the
    baseline, and the threshold is set so that the expected share of chance links is at most
    `fdr`. Declared links and times are not used.

    >>> from bayestrust.data.community import simulate
    >>> found = discover_trust(simulate(users=100, taste=2)).links
    >>> len(found) > 10, bool(found["q_value"].max() < 0.051)
    (True, True)
    """
    check_inputs(data, seed, prob)
    check_choice(method, METHODS, "method")
    check_prob(fdr, "fdr")
    check_count(min_common, "min_common", 5)
    check_count(neighbours, "neighbours")
    active = data.select(np.bincount(data.user)[data.user] >= min_common)
    blocks, meetings = _user_blocks(active)
    decoys = int(
        np.clip(_DECOY_MEETINGS // (meetings + 20 * len(active) + 1), 2, 2 / max(fdr, 0.01))
    )
    baseline = fit_baseline(data, 0, _DRAWS, seed, n_jobs, progress)
    rng = np.random.default_rng([seed, 1])
    likes = _real_and_decoys(baseline, active, decoys, rng)
    rounds = [_Round.of(active, row) for row in likes]

    search = _Search(rounds, method, min_common, neighbours)
    tasks = [(number, users) for number in range(len(rounds)) for users in blocks]
    label = "Comparing users" if progress and meetings > _DECOY_MEETINGS else None
    parts = list(map_tasks(_screen, tasks, shared=(search,), n_jobs=n_jobs, progress=label))
    best, samples, compared = zip(*parts[: len(blocks)], strict=True)
    found = _Found(*map(np.concatenate, zip(*best, strict=True)))
    chance = np.concatenate([decoy.score for decoy, _, _ in parts[len(blocks) :]])
    q_value = q_values(found.score, chance, decoys)
    kept = q_value <= fdr * (1 + 1e-9)
    found = _Found(*(column[kept] for column in found))

    links = Links(data.users, found.source, found.target, np.zeros(kept.sum()))
    linked = data.with_trust(links if len(links) else None)
    liking = likings(baseline, data)
    sample = _Sample(*map(np.concatenate, zip(*samples, strict=True)))
    prior = _prior_of_any_pair(sample, Sources.of(linked, liking, ordered=False), n_jobs)
    posterior = link_posterior(linked, liking, prior=prior, n_jobs=n_jobs)
    columns = {"q_value": q_value[kept], **(_opinions(found) if method == "opinions" else {})}
    return DiscoveredTrust(
        linked, posterior, liking, prob, columns=columns, compared=sum(compared) // 2, fdr=fdr
    )


def q_values(scores: np.ndarray, decoy_scores: np.ndarray, decoys: int) -> np.ndarray:
    """For each score, the least estimated share of chance among all that pass a lower threshold.

    One pair, which is two links, is added to the decoys' count: without it the best pair would
    pass half the time in ratings that hold nothing.
    """
    rising, place = np.unique(scores, return_inverse=True)
    real = np.cumsum(np.bincount(place)[::-1])[::-1]
    chance = len(decoy_scores) - np.searchsorted(np.sort(decoy_scores), rising)
    return np.minimum.accumulate((2 + chance) / (decoys * real)).clip(max=1)[place]


def _user_blocks(data: Dataset) -> tuple[list[np.ndarray], int]:
    """Blocks of about equal work, and its total: each rating meets every rating of its item."""
    work = np.cumsum(np.bincount(data.user, np.bincount(data.item)[data.item]))
    meetings = int(work[-1]) if len(work) else 0
    if meetings > MAX_MEETINGS:
        raise LimitError(
            f"comparing all users takes {meetings:,} steps and the limit is {MAX_MEETINGS:,}; "
            "raise min_common, or leave out the most rated items"
        )
    cuts = np.flatnonzero(np.diff(work // _BLOCK_MEETINGS)) + 1
    return np.split(np.arange(len(work), dtype=np.int32), cuts), meetings


def _real_and_decoys(
    baseline: RatingDraws, data: Dataset, decoys: int, rng: np.random.Generator
) -> np.ndarray:
    """Likings under one draw of the baseline.

    Where people are independent, real ratings and ratings replicated from that draw have the same
    distribution given it, which an average over draws would spoil.
    """
    liking = np.empty((1 + decoys, len(data)), np.float32)
    for rows, latent in baseline.thinned(1).in_blocks(data.user, data.item):
        mean, inverse_sd, cutpoints = (part[:, 0] for part in latent)
        liking[0, rows] = latent.liking(data.level[rows])[:, 0]
        for decoy in liking[1:]:
            level = np.searchsorted(cutpoints, rng.normal(mean, 1 / inverse_sd))
            decoy[rows] = latent.liking(level)[:, 0]
    return liking


def _screen(task: tuple[int, np.ndarray], search: _Search) -> tuple[_Found, _Sample | None, int]:
    """Each user's best pairs in one round, a sample of the real pairs, and the number compared."""
    sources, by_user, by_item = search.rounds[task[0]]
    pairs = compare_with_all(by_user, by_item, task[1], PEARSON, search.min_common)
    z = np.abs(pairs.value) * np.sqrt(pairs.common - 1)
    found = _Found(pairs.first, pairs.second, z, pairs.value, pairs.common)
    found = _Found(*(column[z >= _LEAST_Z] for column in found))
    if search.method == "support":
        evidence = link_evidence(sources, found.source, found.target, n_jobs=1)
        edge = LinkPrior().table[NO_CLAIM, :CELLS]
        found.score[evidence.link] = np.log(evidence.relative @ edge) + evidence.log_peak
    order = np.lexsort((-found.score, found.source))
    rank = np.arange(len(order)) - np.searchsorted(found.source, found.source[order])
    best = _Found(*(column[order[rank < search.neighbours]] for column in found))
    return best, None if task[0] else _sample(pairs, z, len(by_user.start)), len(z)


def _sample(pairs: Similarities, z: np.ndarray, users: int) -> _Sample:
    """Striking pairs say most about the prior, so they are the likeliest to be taken."""
    chance = np.minimum(np.exp(np.minimum(z**2 / 2 - 6, 0)) + _SAMPLED_PAIRS / users**2, 1)
    luck = pd.util.hash_array(pair_keys(pairs.first, pairs.second)) / 2.0**64
    taken = (pairs.first < pairs.second) & (luck < chance)
    return _Sample(pairs.first[taken], pairs.second[taken], 1 / chance[taken])


def _prior_of_any_pair(sample: _Sample, sources: Sources, n_jobs: int) -> LinkPrior:
    """Learned from all pairs, not only the chosen ones, it undoes the luck of being chosen."""
    step = len(sample.pairs) // _MOST_SAMPLED + 1
    source, target, pairs = (column[::step] for column in sample)
    evidence = link_evidence(sources, source, target, n_jobs)
    claim = np.full(len(evidence.link), NO_CLAIM, np.uint8)
    return LinkPrior(learn_prior(evidence, claim, step * pairs[evidence.link])[0])


def _opinions(found: _Found) -> dict[str, np.ndarray]:
    opinion = Opinion.from_similarity(found.similarity, 1 / (found.common + 1))
    names = ("belief", "disbelief", "uncertainty", "weight")
    return {"similarity": found.similarity, **{name: getattr(opinion, name) for name in names}}
