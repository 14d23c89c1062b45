"""`fit_links`: from signed, weighted links alone, a posterior for any two users."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count, check_prob, check_seed
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data.ids import UNKNOWN
from bayestrust.data.links import Links
from bayestrust.ordinal import Diagnostics, Sampling
from bayestrust.ordinal.diagnostics import MONITORED
from bayestrust.ordinal.intervals import credible_interval, shortest_run
from bayestrust.trust.propagation.query import encode_pairs, graph_of
from bayestrust.trust.signed.cross_fitting import PAIRS_PER_BLOCK
from bayestrust.trust.signed.features import EdgeFeatures
from bayestrust.trust.signed.model import SignedModel
from bayestrust.trust.signed.reputation import LinkReputationModel
from bayestrust.trust.signed.submodels import PARTS, scale_of

if TYPE_CHECKING:
    import pymc as pm

_BASIS = ("links", "new source", "new target", "both new", "same person")
_PREDICTION_COLUMNS = ("p_positive", "mean", "lower", "upper", "mass")


@dataclass(frozen=True, eq=False, repr=False)
class LinkFit(Result, Saveable):
    """The posterior found by `fit_links`.

    Attributes
    ----------
    graph : Links
        The links that were fitted. The PyMC models number users as `graph.users.labels` does.
    model : SignedModel
        The MLPs and the sampled submodels behind `predict`.
    reputation_model : LinkReputationModel
        The priors and the number of raters behind `reputation`.
    diagnostics : Diagnostics
        How well the chains agree on the expected weights of a sample of the links.
    sampling : Sampling
        The number and length of the chains.
    seed : int
        The seed of the fit, which `reputation` uses too.
    """

    graph: Links
    model: SignedModel
    reputation_model: LinkReputationModel
    diagnostics: Diagnostics
    sampling: Sampling
    seed: int

    def predict(self, pairs: pd.DataFrame, prob: float = 0.9, *, n_jobs: int = -1) -> pd.DataFrame:
        """The link that each source would give each target, if a link were given.

        For a pair that is already linked, this is what the other links suggest.

        Parameters
        ----------
        pairs : DataFrame
            The columns source and target. Users who are not in the graph are allowed.
        prob : float, default 0.9
            Probability of each interval.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.

        Returns
        -------
        DataFrame
            One row per pair. `p_positive` is the probability that the weight is above 0, and
            `mean` is the expected weight. `lower` and `upper` bound the weight itself: they span
            the shortest run of levels that holds `prob`, stretched to take in the mean. `mass` is
            the probability that this run really holds. `basis` is "links", or says who is new.

        Examples
        --------
        Users 0 and 1 are mostly distrusted, and the others mostly trusted.

        >>> links = pd.DataFrame(np.argwhere(np.eye(12) == 0), columns=["source", "target"])
        >>> usual = np.where(links["target"] < 2, -1, 1)
        >>> fit = fit_links(links.assign(weight=np.where(links.index % 7, usual, -usual)))
        >>> found = fit.predict(pd.DataFrame({"source": [5, "ada"], "target": [0, 7]}))
        >>> found[["p_positive", "basis"]].round()
           p_positive       basis
        0         0.0       links
        1         1.0  new source
        """
        check_prob(prob)
        source, target, basis = self._encode(pairs)
        values = self._predict_blocks(source, target, float(prob), n_jobs)
        columns = dict(zip(_PREDICTION_COLUMNS, values.T, strict=True))
        return pairs[["source", "target"]].assign(**columns, basis=basis)

    def predict_proba(self, pairs: pd.DataFrame, *, n_jobs: int = -1) -> pd.DataFrame:
        """The posterior predictive probability of each weight.

        Parameters
        ----------
        pairs : DataFrame
            The columns source and target. Users who are not in the graph are allowed.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.

        Returns
        -------
        DataFrame
            One row per pair, and one column per level of the weights.

        Examples
        --------
        Users 0 and 1 are mostly distrusted, and the others mostly trusted.

        >>> links = pd.DataFrame(np.argwhere(np.eye(12) == 0), columns=["source", "target"])
        >>> usual = np.where(links["target"] < 2, -1, 1)
        >>> fit = fit_links(links.assign(weight=np.where(links.index % 7, usual, -usual)))
        >>> pairs = pd.DataFrame({"source": 5, "target": [0, 7]})
        >>> fit.predict_proba(pairs).idxmax(axis=1).tolist()
        [-1.0, 1.0]
        """
        source, target, _ = self._encode(pairs)
        levels = pd.Index(self.model.scale.levels, name="weight")
        return pd.DataFrame(self._predict_blocks(source, target, None, n_jobs), pairs.index, levels)

    def reputation(
        self, prob: float = 0.9, *, n_jobs: int = -1, progress: bool = True
    ) -> pd.DataFrame:
        """Everyone's reputation: the weight to expect from a typical rater.

        It comes from ordered-probit models with a bias for each source and each target, which
        the first call samples.

        Parameters
        ----------
        prob : float, default 0.9
            Probability of each interval.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.
        progress : bool, default True
            Whether to show a progress bar during long work.

        Returns
        -------
        DataFrame
            One row per `user`, best first: the posterior `mean`, its credible interval from
            `lower` to `upper`, and the number of links `received`.

        Examples
        --------
        Users 0 and 1 are mostly distrusted, and the others mostly trusted.

        >>> links = pd.DataFrame(np.argwhere(np.eye(12) == 0), columns=["source", "target"])
        >>> usual = np.where(links["target"] < 2, -1, 1)
        >>> fit = fit_links(links.assign(weight=np.where(links.index % 7, usual, -usual)))
        >>> sorted(fit.reputation().query("mean < 0")["user"])
        [0, 1]
        """
        check_prob(prob)
        graph, scale, cache = self.graph, self.model.scale, vars(self)
        if (draws := cache.get("_reputation_draws")) is None:
            draws = self.reputation_model.sample(
                graph, self.sampling, seed=self.seed, n_jobs=n_jobs, progress=progress
            )
            monitored = draws[:: max(len(draws) // MONITORED, 1)]
            Diagnostics.of(monitored, self.sampling.chains).warn_unless_converged(self.sampling)
            cache["_reputation_draws"] = draws
        lower, upper = credible_interval(draws, scale.levels[0], scale.levels[-1], prob)
        columns = {"mean": draws.mean(axis=1, dtype=float), "lower": lower, "upper": upper}
        received = np.diff(graph.incoming.start)
        table = pd.DataFrame({"user": graph.users.labels, **columns, "received": received})
        return table.sort_values("mean", ascending=False, kind="stable", ignore_index=True)

    def to_pymc(self, part: str | None = None, *, reputation: bool = False) -> pm.Model:
        """One of the ordered-probit submodels, as a PyMC model.

        Parameters
        ----------
        part : {"sign", "positive", "negative"}, optional
            The model of the sign, or of the size of the links of one sign. The default is the
            sign or, where all links have the same sign, their size.
        reputation : bool, default False
            Whether to give the submodel behind `reputation`, and not that behind `predict`.

        Returns
        -------
        pymc.Model
            The submodel, with its links observed.

        Examples
        --------
        Users 0 and 1 are mostly distrusted, and the others mostly trusted.

        >>> links = pd.DataFrame(np.argwhere(np.eye(12) == 0), columns=["source", "target"])
        >>> usual = np.where(links["target"] < 2, -1, 1)
        >>> fit = fit_links(links.assign(weight=np.where(links.index % 7, usual, -usual)))
        >>> fit.to_pymc("sign").observed_RVs
        [level]
        """
        submodels = (
            self.reputation_model.submodels(self.graph) if reputation else self.model.submodels
        )
        models = {name: each.model for name, each in submodels.items() if each.model is not None}
        part = next(iter(models)) if part is None else part
        check_choice(part, models, "for these links, part")
        return models[part].to_pymc()

    def summary(self) -> Summary:
        """What the result prints.

        Returns
        -------
        Summary
            The size of the graph, its scale, the diagnostics, and notes on dropped links.
        """
        graph, scale = self.graph, self.model.scale
        counts = {
            "repeated links were replaced by the later one": graph.repeated,
            "links from a user to themselves were dropped": graph.self_links,
        }
        notes = [f"{count:,} {what}." for what, count in counts.items() if count]
        notes += [
            f"No link is {name}, so no prediction is."
            for name in PARTS
            if name not in self.model.submodels
        ]
        return Summary(
            f"A model of {len(graph):,} links among {len(graph.users):,} people, "
            f"{(graph.weight < 0).sum():,} of distrust, on a scale of {scale}",
            notes=(str(self.diagnostics), *notes),
        )

    @cached_property
    def _features(self) -> EdgeFeatures:
        return EdgeFeatures.of(self.graph, self.model.max_degree)

    def _encode(self, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, pd.Categorical]:
        """The codes of the sources and the targets, and the column `basis`."""
        source, target = encode_pairs(self.graph.users, pairs)
        new_source, new_target = source == UNKNOWN, target == UNKNOWN
        same = (source == target) & ~new_source
        cases = {
            "both new": new_source & new_target,
            "new source": new_source,
            "new target": new_target,
            "same person": same,
        }
        codes = [_BASIS.index(name) for name in cases]
        basis = np.select(list(cases.values()), codes, _BASIS.index("links"))
        # The model knows nothing of links to oneself, and answers as for two new users.
        source[same] = target[same] = UNKNOWN
        return source, target, pd.Categorical.from_codes(basis, _BASIS)

    def _predict_blocks(
        self, source: np.ndarray, target: np.ndarray, prob: float | None, n_jobs: int
    ) -> np.ndarray:
        """`_predict_block` for all the pairs, in parallel."""
        by_source = np.argsort(source, kind="stable")
        row_blocks = [by_source[block] for block in blocks(len(source), PAIRS_PER_BLOCK)]
        tasks = [(source[rows], target[rows]) for rows in row_blocks]
        shared = (self.model, self._features, prob)
        results = map_tasks(_predict_block, tasks, shared=shared, n_jobs=n_jobs)
        width = len(self.model.scale if prob is None else _PREDICTION_COLUMNS)
        values = np.empty((len(source), width))
        for rows, result in zip(row_blocks, results, strict=True):
            values[rows] = result
        return values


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
    """Learn what link any user would give any other, from signed, weighted links alone.

    A pair's edge features are the reverse link, statistics of the links that the two users gave
    and received, signed triads, and the links of raters who are like the source. Cross-fitted
    MLPs turn them into scores. These are the covariates of a Bayesian two-part model,
    P(sign) P(size | sign), in which each part is an ordered probit.

    Parameters
    ----------
    links : DataFrame, networkx graph or Dataset
        A table has the columns source, target and weight. The weights must not all be equal.
    max_weight : float, default 1
        The weights are divided by this, and must then lie in [-1, 1].
    chains : int, default 2
        The number of independent chains.
    draws : int, default 200
        Number of posterior draws that each chain keeps.
    thin : int, default 3
        One sweep in this many is kept or, in the parts that mix slowly, one in a multiple of it.
    seed : int, default 0
        Seed of the random numbers.
    n_jobs : int, default -1
        Number of cores to use; -1 means all. Results do not depend on it.
    progress : bool, default True
        Whether to show a progress bar during long work.

    Returns
    -------
    LinkFit
        The posterior, which predicts links and ranks users by reputation.

    References
    ----------
    J. Leskovec, D. Huttenlocher and J. Kleinberg (2010). Predicting Positive and Negative Links
    in Online Social Networks. WWW 2010. The source of the triad features.

    Examples
    --------
    >>> source, target = np.nonzero(~np.eye(24, dtype=bool))
    >>> chance = np.where(target < 6, 0.1, 0.9)
    >>> weight = np.where(np.random.default_rng(0).random(len(chance)) < chance, 1, -1)
    >>> fit = fit_links(pd.DataFrame({"source": source, "target": target, "weight": weight}))
    >>> pairs = pd.DataFrame({"source": "newcomer", "target": [2, 20]})
    >>> fit.predict(pairs)["p_positive"].round().tolist()
    [0.0, 1.0]
    """
    check_seed(seed)
    check_count(thin, "thin")
    sampling, graph = Sampling(chains, draws, thin), graph_of(links, max_weight)
    if len(scale_of(graph.weight)) == 1:
        raise InputError(
            f"every link has the weight {graph.weight[0]:g}, so there is nothing to learn from; "
            "fit_links needs signs or strengths, and trust.propagate does not"
        )
    features = EdgeFeatures.of(graph)
    model = SignedModel.fit(graph, features, sampling, seed=seed, n_jobs=n_jobs, progress=progress)
    monitored = np.random.default_rng(seed).permutation(len(graph))[:MONITORED]
    expected = model.predict(features, graph.source[monitored], graph.target[monitored]).expected
    diagnostics = Diagnostics.of(expected, chains)
    diagnostics.warn_unless_converged(sampling)
    fit = LinkFit(graph, model, LinkReputationModel(), diagnostics, sampling, seed)
    vars(fit)["_features"] = features  # fills the cached property
    return fit


def _predict_block(
    pairs: tuple[np.ndarray, np.ndarray],
    model: SignedModel,
    features: EdgeFeatures,
    prob: float | None,
) -> np.ndarray:
    """The levels' probabilities or, given `prob`, the _PREDICTION_COLUMNS."""
    probabilities, scale = model.predict(features, *pairs).probabilities, model.scale
    if prob is None:
        return probabilities
    mean = (probabilities @ scale.levels).clip(scale.levels[0], scale.levels[-1])
    first, last, _ = shortest_run(probabilities, prob)
    # Stretch the run of levels to take in the mean.
    first = np.minimum(first, np.searchsorted(scale.ceilings, mean))
    last = np.maximum(last, np.searchsorted(scale.floors, mean, side="right") - 1)
    lower, upper = np.minimum(scale.floors[first], mean), np.maximum(scale.ceilings[last], mean)
    levels = np.arange(len(scale))
    mass = probabilities.sum(axis=1, where=(levels >= first[:, None]) & (levels <= last[:, None]))
    positive = probabilities[:, scale.levels > 0].sum(axis=1)
    return np.column_stack([positive.clip(0, 1), mean, lower, upper, mass.clip(0, 1)])
