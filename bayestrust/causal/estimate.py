"""One cause in full: whether it acts, and how strongly."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayestrust.causal.evidence.marginal import MarginalDensity
from bayestrust.causal.evidence.one_cause import (
    BACKGROUND,
    STRENGTH,
    joint_densities,
    table_support,
)
from bayestrust.causal.priors import UNIFORM, Prior, SparseStrong, check_prior, prior_label
from bayestrust.causal.support import classical_measures
from bayestrust.causal.tables import is_preventive, one_table
from bayestrust.causal.wording import evidence_grade, format_probability
from bayestrust.core.checks import check_choice, check_count, check_prob, check_seed
from bayestrust.core.display import Result, Summary
from bayestrust.core.storage.netcdf import Saveable

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

_GRAPHS = ("edge", "no edge", "averaged")
_CHAINS = 4  # of independent draws, so that ArviZ can compute its diagnostics


@dataclass(frozen=True, eq=False, repr=False)
class CauseEstimate(Result, Saveable):
    """The posterior of one cause's edge, its strength and the background rate.

    Attributes
    ----------
    support : float
        The log Bayes factor for the edge.
    error : float
        A bound on the numerical error of `support`.
    probability : float
        The posterior probability that there is an edge.
    strength : MarginalDensity
        The posterior of the strength, given the edge.
    background_without_edge, background_with_edge : MarginalDensity
        The posterior of the background rate under each graph.
    counts : ndarray
        The table, ``[[a, b], [c, d]]``.
    kind, prior, edge_prior, prob
        As given to `estimate_cause`.
    """

    counts: np.ndarray
    kind: str
    prior: Prior
    prob: float
    support: float
    error: float
    edge_prior: float
    probability: float
    strength: MarginalDensity
    background_without_edge: MarginalDensity
    background_with_edge: MarginalDensity

    @property
    def table(self) -> pd.DataFrame:
        """Means and central intervals, under each graph and averaged over the two."""
        tails = np.array([1 - self.prob, 1 + self.prob]) / 2
        rows = {}
        for graph in _GRAPHS:
            p_edge = self._edge_probability(graph)
            # Without the edge the strength is exactly 0, so that much mass lies at 0.
            above_zero = tails - (1 - p_edge)
            ends = expit(self.strength.quantile(above_zero / max(p_edge, 1e-300))) * (
                above_zero > 0
            )
            rows["strength", graph] = (p_edge * self.strength.mean(), *ends)
        backgrounds = (self.background_without_edge, self.background_with_edge)
        cdfs = [background.cdf() for background in backgrounds]
        grid = np.union1d(*(log_odds for log_odds, _ in cdfs))
        below = np.array([np.interp(grid, *cdf) for cdf in cdfs])
        for graph in _GRAPHS:
            p_edge = self._edge_probability(graph)
            mixing = np.array([1 - p_edge, p_edge])
            mean = mixing @ [background.mean() for background in backgrounds]
            rows["background", graph] = (mean, *expit(np.interp(tails, mixing @ below, grid)))
        table = pd.DataFrame(rows, index=["mean", "lower", "upper"]).T
        return table.rename_axis(["parameter", "graph"])

    @property
    def measures(self) -> pd.Series:
        """Support, delta-P, causal power and chi-square."""
        classical = classical_measures(self.counts, self.kind).iloc[0]
        return pd.Series({"support": self.support, **classical})

    def summary(self) -> Summary:
        """The support in words, the table of estimates, and the classical measures.

        Returns
        -------
        Summary
            What printing the result shows.
        """
        side = "for" if self.support > 0 else "against"
        verdict = (
            f"{evidence_grade(self.support)} evidence {side}"
            if abs(self.support) > 1e-6
            else "no evidence on"
        )
        _, delta, power, chi_square = (
            "undefined" if np.isnan(value) else f"{value:.3f}" for value in self.measures
        )
        notes = [
            f"Intervals hold {self.prob * 100:g}%. Prior: {prior_label(self.prior)}.",
            f"Delta-P {delta}, causal power {power}, chi-square {chi_square}.",
        ]
        if isinstance(self.prior, SparseStrong) and self.prior.beta:
            notes.append("This prior is meant for the edge; for its strength set beta to 0.")
        if not self.counts.sum(axis=1).all():
            missing = "absent" if self.counts[0].any() else "present"
            notes.append(f"No trial has the cause {missing}, so the answer rests on the prior.")
        headline = (
            f"Support {self.support:.3f}: {verdict} a {self.kind} edge, "
            f"whose probability is {format_probability(self.probability)}."
        )
        return Summary(headline, self.table, tuple(notes))

    def to_datatree(self, graph: str = "edge", *, draws: int = 1000, seed: int = 0) -> xr.DataTree:
        """Independent draws from the posterior, for ArviZ.

        Parameters
        ----------
        graph : {"edge", "no edge", "averaged"}
            The graph to condition on, or the average over the two.
        draws : int
            Number of posterior draws in each of the four chains.
        seed : int
            Seed of the random numbers.

        Returns
        -------
        xarray.DataTree
            Its `posterior` has `background`; `strength`, unless there is no edge; and the indicator
            `edge`, if the graphs are averaged.

        Examples
        --------
        >>> posterior = estimate_cause([[36, 4], [8, 32]]).to_datatree().posterior
        >>> round(float(posterior["background"].mean()), 1)
        0.2
        """
        import xarray as xr

        check_choice(graph, _GRAPHS, "graph")
        check_count(draws, "draws")
        check_seed(seed)
        rng = np.random.default_rng(seed)
        edge = rng.random((_CHAINS, draws)) < self._edge_probability(graph)
        log_odds = self.strength.quantile(rng.random(edge.sum()))
        strength = np.zeros(edge.shape)
        strength[edge] = expit(log_odds)
        background = expit(self.background_without_edge.quantile(rng.random(edge.shape)))
        _, joint = joint_densities(self.counts, is_preventive(self.kind), self.prior)
        background[edge] = joint.draw_backgrounds(log_odds, rng)
        values = {"background": background}
        if graph != "no edge":
            values["strength"] = strength
        if graph == "averaged":
            values["edge"] = edge.astype(np.int8)
        posterior = xr.Dataset(
            {name: (("chain", "draw"), value) for name, value in values.items()},
            coords={"chain": np.arange(_CHAINS), "draw": np.arange(draws)},
        )
        return xr.DataTree.from_dict({"posterior": posterior})

    def to_pymc(self, graph: str = "edge") -> pm.Model:
        """One of the two graphs as a PyMC model of the same table.

        Parameters
        ----------
        graph : {"edge", "no edge"}
            Which of them.

        Returns
        -------
        pymc.Model
            The weights, and a Binomial likelihood named "effect".

        Examples
        --------
        >>> estimate_cause([[6, 2], [4, 4]]).to_pymc().free_RVs
        [background, strength]
        """
        from bayestrust.causal.pymc.export import table_model

        check_choice(graph, ("edge", "no edge"), "graph")
        return table_model(self.counts, is_preventive(self.kind), self.prior, graph == "edge")

    def _edge_probability(self, graph: str) -> float:
        return {"edge": 1.0, "no edge": 0.0, "averaged": self.probability}[graph]


def estimate_cause(
    table: Any,
    kind: str = "generative",
    *,
    prior: Prior = UNIFORM,
    edge_prior: float = 0.5,
    prob: float = 0.9,
    cause: Hashable = None,
    effect: Hashable = None,
) -> CauseEstimate:
    """The causal support of one table, with the posterior of the strength and background rate.

    Everything is found by quadrature, so nothing depends on a seed.

    Parameters
    ----------
    table : array_like or DataFrame
        Counts ``[[a, b], [c, d]]``, with rows for the cause present and absent and columns for the
        effect present and absent. It may also be a crosstab, which is read by its labels, or a
        DataFrame with one row for each trial.
    kind : {"generative", "preventive"}
        Whether the cause would produce the effect (noisy-OR) or prevent it (noisy-AND-NOT).
    prior : Uniform, Beta or SparseStrong
        Prior on the background rates and the strengths of the causes.
    edge_prior : float
        Prior probability that there is an edge.
    prob : float
        Probability of each interval, which is equal-tailed.
    cause, effect : hashable, optional
        The two columns, if `table` is a DataFrame of trials. By default "cause" and "effect".

    Returns
    -------
    CauseEstimate
        The support, the probability of the edge, and a `table` of means and intervals.

    References
    ----------
    T. L. Griffiths and J. B. Tenenbaum (2005). Structure and strength in causal induction.
    *Cognitive Psychology* 51, 334-384.

    Examples
    --------
    >>> result = estimate_cause([[36, 4], [8, 32]])
    >>> result.table.loc["strength", "edge"].round(2).to_dict()
    {'mean': 0.85, 'lower': 0.73, 'upper': 0.94}
    """
    preventive = is_preventive(kind)
    check_prior(prior)
    check_prob(edge_prior, "edge_prior")
    check_prob(prob)
    counts = one_table(table, cause, effect)
    support, error = table_support(counts, preventive, prior)
    probability = float(expit(support + np.log(edge_prior / (1 - edge_prior))))
    without, with_edge = joint_densities(counts, preventive, prior)
    return CauseEstimate(
        counts=counts,
        kind=kind,
        prior=prior,
        prob=prob,
        support=support,
        error=error,
        edge_prior=edge_prior,
        probability=probability,
        strength=with_edge.marginal(STRENGTH),
        background_without_edge=without.marginal(BACKGROUND),
        background_with_edge=with_edge.marginal(BACKGROUND),
    )
