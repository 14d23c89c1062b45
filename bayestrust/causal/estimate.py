"""One cause in full: whether it acts, and how strongly."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestrust.causal.evidence.curve import Curve, expit
from bayestrust.causal.evidence.one_cause import BACKGROUND, STRENGTH, both_graphs, table_support
from bayestrust.causal.priors import UNIFORM, Prior, SparseStrong, check_prior, prior_label
from bayestrust.causal.support import classical_measures
from bayestrust.causal.tables import is_preventive, one_table
from bayestrust.causal.wording import chance, grade
from bayestrust.core.checks import check_choice, check_count, check_prob
from bayestrust.core.display import Result, Summary
from bayestrust.core.storage.netcdf import Saveable

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

_GRAPHS = ("edge", "no edge", "averaged")


@dataclass(frozen=True, eq=False, repr=False)
class CauseEstimate(Result, Saveable):
    """The posterior of one cause's edge, its strength and the background rate."""

    counts: np.ndarray
    kind: str
    prior: Prior
    prob: float
    support: float
    error: float
    edge_prior: float
    probability: float  # that there is an edge
    strength: Curve  # given the edge
    backgrounds: tuple[Curve, Curve]  # without the edge and with it

    @property
    def table(self) -> pd.DataFrame:
        """Means and central intervals, under each graph and averaged over the two."""
        tails = np.array([1 - self.prob, 1 + self.prob]) / 2
        rows = {}
        for graph in _GRAPHS:
            share = self._edge_share(graph)
            # Without the edge the strength is exactly 0.
            above = tails - (1 - share)
            ends = expit(self.strength.quantile(above / max(share, 1e-300))) * (above > 0)
            rows["strength", graph] = (share * self.strength.mean(), *ends)
        cumulatives = [curve.cumulative() for curve in self.backgrounds]
        grid = np.union1d(cumulatives[0][0], cumulatives[1][0])
        below = np.array([np.interp(grid, *cumulative) for cumulative in cumulatives])
        for graph in _GRAPHS:
            shares = np.array([1 - self._edge_share(graph), self._edge_share(graph)])
            mean = shares @ [curve.mean() for curve in self.backgrounds]
            rows["background", graph] = (mean, *expit(np.interp(tails, shares @ below, grid)))
        table = pd.DataFrame(rows, index=["mean", "lower", "upper"]).T
        return table.rename_axis(["parameter", "graph"])

    @property
    def measures(self) -> pd.Series:
        """Support, delta-P, causal power and chi-square."""
        classical = classical_measures(self.counts, self.kind).iloc[0]
        return pd.Series({"support": self.support, **classical})

    def summary(self) -> Summary:
        side = "for" if self.support > 0 else "against"
        verdict = (
            f"{grade(self.support)} evidence {side}"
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
            f"whose probability is {chance(self.probability)}."
        )
        return Summary(headline, self.table, tuple(notes))

    def to_datatree(self, graph: str = "edge", *, draws: int = 1000, seed: int = 0) -> xr.DataTree:
        """Four chains of independent draws, given the "edge" or "no edge", or "averaged"."""
        import xarray as xr

        check_choice(graph, _GRAPHS, "graph")
        check_count(draws, "draws")
        check_count(seed, "seed", 0)
        rng = np.random.default_rng(seed)
        edge = rng.random((4, draws)) < self._edge_share(graph)
        log_odds = self.strength.quantile(rng.random(edge.sum()))
        strength = np.zeros(edge.shape)
        strength[edge] = expit(log_odds)
        background = expit(self.backgrounds[0].quantile(rng.random(edge.shape)))
        joint = both_graphs(self.counts, is_preventive(self.kind), self.prior)[1]
        background[edge] = joint.draw_backgrounds(log_odds, rng)
        values = {"background": background}
        if graph != "no edge":
            values["strength"] = strength
        if graph == "averaged":
            values["edge"] = edge.astype(np.int8)
        posterior = xr.Dataset(
            {name: (("chain", "draw"), value) for name, value in values.items()},
            coords={"chain": np.arange(4), "draw": np.arange(draws)},
        )
        return xr.DataTree.from_dict({"posterior": posterior})

    def to_pymc(self, graph: str = "edge") -> pm.Model:
        """The model with the "edge" or with "no edge", as PyMC."""
        from bayestrust.causal.pymc.export import table_model

        check_choice(graph, _GRAPHS[:2], "graph")
        return table_model(self.counts, is_preventive(self.kind), self.prior, graph == "edge")

    def _edge_share(self, graph: str) -> float:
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
    """The support of one table, with the posterior of the strength and the background rate.

    The table is given as for `causal_support`. `edge_prior` is the probability of an edge before
    the data. Everything is found by quadrature, so nothing depends on a seed.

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
    without, with_edge = both_graphs(counts, preventive, prior)
    backgrounds = (without.margin(BACKGROUND), with_edge.margin(BACKGROUND))
    strength = with_edge.margin(STRENGTH)
    return CauseEstimate(
        counts, kind, prior, prob, support, error, edge_prior, probability, strength, backgrounds
    )
