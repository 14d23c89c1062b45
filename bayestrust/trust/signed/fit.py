"""`fit_links`: from signed, weighted links alone, a posterior for any two people."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count, check_prob
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data.links import Links
from bayestrust.ordinal import Diagnostics, Sampling
from bayestrust.ordinal.diagnostics import MONITORED
from bayestrust.ordinal.intervals import credible_interval, shortest_run
from bayestrust.trust.propagation.propagate import encode_pairs, graph_of
from bayestrust.trust.signed.features import Surroundings
from bayestrust.trust.signed.model import BLOCK, SignedModel
from bayestrust.trust.signed.parts import PARTS, scale_of
from bayestrust.trust.signed.reputation import reputation_draws, reputation_parts

if TYPE_CHECKING:
    import pymc as pm

_BASES = ["links", "new source", "new target", "both new", "same person"]


@dataclass(frozen=True, eq=False, repr=False)
class LinkFit(Result, Saveable):
    """The posterior found by `fit_links`."""

    graph: Links
    model: SignedModel
    diagnostics: Diagnostics
    sampling: Sampling
    seed: int

    def predict(self, pairs: pd.DataFrame, prob: float = 0.9, *, n_jobs: int = -1) -> pd.DataFrame:
        """The link that each source would give each target, if she gave one.

        `p_positive` is the chance that its weight is above 0, and `mean` its expected weight.
        `lower` and `upper` bound the weight itself: the shortest run of levels that holds `prob`,
        stretched to take in the mean. `mass` is what that run really holds. For a pair that is
        already linked, this is what the other links suggest.
        """
        check_prob(prob)
        source, target, basis = self._encode(pairs)
        columns = ["p_positive", "mean", "lower", "upper", "mass"]
        values = np.empty((len(pairs), len(columns)))
        for rows, block in self._forecasts(source, target, float(prob), n_jobs):
            values[rows] = block
        table = pairs[["source", "target"]].assign(**dict(zip(columns, values.T, strict=True)))
        return table.assign(basis=pd.Categorical.from_codes(basis, _BASES))

    def predict_proba(self, pairs: pd.DataFrame, *, n_jobs: int = -1) -> pd.DataFrame:
        """The probability of each weight, with one column per level."""
        source, target, _ = self._encode(pairs)
        levels = pd.Index(self.model.scale.levels, name="weight")
        values = np.empty((len(pairs), len(levels)))
        for rows, block in self._forecasts(source, target, None, n_jobs):
            values[rows] = block
        return pd.DataFrame(values, pairs.index, levels)

    def reputation(
        self, prob: float = 0.9, *, n_jobs: int = -1, progress: bool = True
    ) -> pd.DataFrame:
        """Everyone, best first: the weight to expect from a typical rater, with its interval.

        `received` counts her incoming links. The first call samples models of its own.
        """
        check_prob(prob)
        graph, scale = self.graph, self.model.scale
        if not self._reputations:
            expected = reputation_draws(graph, self.sampling, self.seed, n_jobs, progress)
            watched = expected[:: max(len(expected) // MONITORED, 1)]
            Diagnostics.of(watched, self.sampling.chains).warn_unless_converged(self.sampling)
            self._reputations.append(expected)
        (expected,) = self._reputations
        lower, upper = credible_interval(expected, scale.levels[0], scale.levels[-1], prob)
        columns = {"mean": expected.mean(axis=1, dtype=float), "lower": lower, "upper": upper}
        received = np.diff(graph.incoming.start)
        table = pd.DataFrame({"user": graph.users.labels, **columns, "received": received})
        return table.sort_values("mean", ascending=False, kind="stable", ignore_index=True)

    def to_pymc(self, part: str | None = None, *, reputation: bool = False) -> pm.Model:
        """One ordinal model behind `predict`, or behind `reputation`.

        `part` is "sign", or "positive" or "negative" for the size of such links. The default is
        the sign or, where all links have the same, their size.
        """
        parts = reputation_parts(self.graph) if reputation else self.model.parts
        models = {name: each.model for name, each in parts.items() if each.model is not None}
        part = next(iter(models)) if part is None else part
        check_choice(part, models, "for these links, part")
        return models[part].to_pymc()

    def summary(self) -> Summary:
        graph, scale = self.graph, self.model.scale
        counts = {
            "repeated links were replaced by the later one": graph.repeated,
            "links from a user to themselves were dropped": graph.self_links,
        }
        notes = [f"{count:,} {what}." for what, count in counts.items() if count]
        notes += [
            f"No link is {name}, so no prediction is."
            for name in PARTS
            if name not in self.model.parts
        ]
        return Summary(
            f"A model of {len(graph):,} links among {len(graph.users):,} people, "
            f"{(graph.weight < 0).sum():,} of distrust, on a scale of {scale}",
            notes=(str(self.diagnostics), *notes),
        )

    @cached_property
    def _around(self) -> Surroundings:
        return Surroundings.of(self.graph)

    @cached_property
    def _reputations(self) -> list[np.ndarray]:
        return []

    def _encode(self, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        source, target = encode_pairs(self.graph.users, pairs)
        basis = (source < 0) + 2 * (target < 0)
        # The model knows nothing of links to oneself, and answers as for two strangers.
        same = (source == target) & (source >= 0)
        basis[same], source[same], target[same] = _BASES.index("same person"), -1, -1
        return source, target, basis

    def _forecasts(
        self, source: np.ndarray, target: np.ndarray, prob: float | None, n_jobs: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        order = np.argsort(source, kind="stable")
        parts = [order[part] for part in blocks(len(order), BLOCK)]
        tasks = [(source[rows], target[rows]) for rows in parts]
        shared = (self.model, self._around, prob)
        return zip(parts, map_tasks(_forecast, tasks, shared=shared, n_jobs=n_jobs), strict=True)


def fit_links(
    links: Any,
    *,
    max_weight: float = 1.0,
    chains: int = 2,
    draws: int = 200,
    thin: int = 3,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> LinkFit:
    """Learn what link any person would give any other, from signed, weighted links alone.

    `links` is a table of source, target and weight, a networkx graph or a Dataset. Weights are
    divided by `max_weight`. The model weighs how generous the source is, how trustworthy the
    target, the reverse link, shared neighbours, and what like-minded raters say. Each of `chains`
    keeps `draws` draws, one in `thin` or, for the parts that mix slowly, in a multiple of it.

    >>> source, target = np.nonzero(~np.eye(24, dtype=bool))
    >>> chance = np.where(target < 6, 0.1, 0.9)
    >>> weight = np.where(np.random.default_rng(0).random(len(chance)) < chance, 1, -1)
    >>> fit = fit_links(pd.DataFrame({"source": source, "target": target, "weight": weight}))
    >>> pairs = pd.DataFrame({"source": "newcomer", "target": [2, 20]})
    >>> fit.predict(pairs)["p_positive"].round().tolist()
    [0.0, 1.0]
    """
    check_count(seed, "seed", 0)
    check_count(thin, "thin")
    sampling, graph = Sampling(chains, draws, thin), graph_of(links, max_weight)
    if len(scale_of(graph.weight)) == 1:
        raise InputError(
            f"every link has the weight {graph.weight[0]:g}, so there is nothing to learn from; "
            "fit_links needs signs or strengths, and trust.propagate does not"
        )
    around = Surroundings.of(graph)
    model = SignedModel.fit(graph, around, sampling, seed, n_jobs, progress)
    watched = np.random.default_rng(seed).permutation(len(graph))[:MONITORED]
    expected = model.forecast(around, graph.source[watched], graph.target[watched])[1]
    fit = LinkFit(graph, model, Diagnostics.of(expected, chains), sampling, seed)
    fit.diagnostics.warn_unless_converged(sampling)
    fit.__dict__["_around"] = around
    return fit


def _forecast(
    pairs: tuple[np.ndarray, np.ndarray],
    model: SignedModel,
    around: Surroundings,
    prob: float | None,
) -> np.ndarray:
    """The levels' probabilities or, given `prob`, the columns of `predict`."""
    probabilities, scale = model.forecast(around, *pairs)[0], model.scale
    if prob is None:
        return probabilities
    mean = (probabilities @ scale.levels).clip(scale.levels[0], scale.levels[-1])
    first, last, _ = shortest_run(probabilities, prob)
    first = np.minimum(first, np.searchsorted(scale.ceilings, mean))
    last = np.maximum(last, np.searchsorted(scale.floors, mean, side="right") - 1)
    lower, upper = np.minimum(scale.floors[first], mean), np.maximum(scale.ceilings[last], mean)
    levels = np.arange(len(scale))
    mass = probabilities.sum(axis=1, where=(levels >= first[:, None]) & (levels <= last[:, None]))
    positive = probabilities[:, scale.levels > 0].sum(axis=1)
    return np.column_stack([positive.clip(0, 1), mean, lower, upper, mass.clip(0, 1)])
