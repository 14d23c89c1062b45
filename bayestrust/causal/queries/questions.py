"""The questions that a comparison and a learned graph both answer."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.causal.observations import Observations
from bayestrust.causal.queries.draws import NetworkDraws
from bayestrust.causal.queries.inference import CausalQuery, answer
from bayestrust.causal.queries.strengths import edge_strengths, typical_contrast
from bayestrust.core.checks import check_count, check_limit, check_prob, check_seed
from bayestrust.core.display import printable
from bayestrust.core.errors import ConvergenceWarning, DataWarning, InputError

_MAX_DRAWS = 100_000
_FEW_POINTS = 100
_FEW_DRAWS = 20  # an edge that is in fewer has no interval worth giving


class CausalQuestions:
    """Answers averaged over graphs, mechanisms and parameters."""

    def _network(self, draws: int, rng: np.random.Generator) -> NetworkDraws:
        raise NotImplementedError

    def _doubts(self) -> list[str]:
        """Why an answer should not be trusted."""
        raise NotImplementedError

    @property
    def levels(self) -> dict[Any, tuple[Any, ...]]:
        """Each variable's levels, in order. A continuous variable has none."""
        data = self._network(1, np.random.default_rng(0)).data
        return dict(zip(data.variables, data.levels, strict=True))

    def query(
        self,
        variable: Hashable,
        *,
        given: Mapping[Any, Any] | None = None,
        do: Mapping[Any, Any] | None = None,
        prob: float = 0.9,
        draws: int = 2000,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The distribution of a variable, when some others are seen and some are set.

        Parameters
        ----------
        variable : hashable
            The variable to ask about.
        given : mapping, optional
            Values that are seen, after any intervention. They also tell of their own causes.
        do : mapping, optional
            Values that are set by intervention, which cuts the edges into them.
        prob : float
            Probability of each interval.
        draws : int
            Number of draws of the graph and its parameters.
        seed : int
            Seed of the random numbers.

        Returns
        -------
        DataFrame
            A row for each level: its `value`, and the `mean`, `lower` and `upper` of its
            probability. A continuous variable has one row, "mean", for its expected value.

        Examples
        --------
        >>> import bayestrust as bt
        >>> rows = pd.DataFrame({"drug": [1, 1, 0, 0], "ill": [1, 0, 1, 0], "n": [20, 80, 60, 40]})
        >>> result = bt.compare_graphs(rows, {"none": [], "acts": [("drug", "ill")]}, count="n")
        >>> result.query("ill", do={"drug": 1})[["value", "mean"]].round(1)
           value  mean
        0      0   0.8
        1      1   0.2
        """
        network = self._checked_network(prob, draws, seed)
        data = network.data
        question = _question(data, variable, do, given)
        values = _answers(network, question, seed) + data.centres[question.target]
        return intervals(values, prob, value=_value_labels(data, question.target))

    def effect(
        self,
        cause: Hashable,
        outcome: Hashable,
        *,
        values: Sequence[Any] | None = None,
        given: Mapping[Any, Any] | None = None,
        prob: float = 0.9,
        draws: int = 2000,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The total effect of setting one variable on another, along all paths.

        Parameters
        ----------
        cause, outcome : hashable
            The variable that is set, and the one that is watched.
        values : sequence, optional
            The baseline, and then the values to set against it. By default all the cause's levels
            in order, or its lower and upper quartiles if it is continuous.
        given : mapping, optional
            Values that pick out a group, such as ``{"age": "old"}``.
        prob : float
            Probability of each interval.
        draws : int
            Number of draws of the graph and its parameters.
        seed : int
            Seed of the random numbers.

        Returns
        -------
        DataFrame
            For a move of the cause from `baseline` to `treatment`: the `mean`, `lower` and `upper`
            of the change in the probability of the outcome's `value`, or in its mean. A binary
            outcome has a row for its second level only.

        Examples
        --------
        >>> import bayestrust as bt
        >>> rows = pd.DataFrame({"drug": [1, 1, 0, 0], "ill": [1, 0, 1, 0], "n": [20, 80, 60, 40]})
        >>> result = bt.compare_graphs(rows, {"none": [], "acts": [("drug", "ill")]}, count="n")
        >>> result.effect("drug", "ill").round(1)
           baseline  treatment  value  mean  lower  upper
        0         0          1      1  -0.4   -0.5   -0.3
        """
        network = self._checked_network(prob, draws, seed)
        data, source = network.data, network.data.position(cause)
        if values is None:
            values = [data.label(source, code) for code in typical_contrast(data, source)]
        if not isinstance(values, list | tuple | np.ndarray) or len(values) < 2:
            raise InputError(f"values must be a baseline and at least one other; got {values!r}")
        questions = [_question(data, outcome, {cause: one}, given) for one in values]
        baseline, *others = (_answers(network, question, seed) for question in questions)
        labels = _value_labels(data, questions[0].target)
        shown = slice(int(len(labels) == 2), None)
        changes = np.hstack([(other - baseline)[:, shown] for other in others])
        changes[np.abs(changes) < 1e-13] = 0  # where no path leads from the cause
        return intervals(
            changes,
            prob,
            baseline=[values[0]] * changes.shape[1],
            treatment=[one for one in values[1:] for _ in labels[shown]],
            value=labels[shown] * len(others),
        )

    def strengths(self, *, prob: float = 0.9, draws: int = 2000, seed: int = 0) -> pd.DataFrame:
        """The direct strength of each edge, given that it is there.

        Parameters
        ----------
        prob : float
            Probability of each interval.
        draws : int
            Number of draws of the graph and its parameters.
        seed : int
            Seed of the random numbers.

        Returns
        -------
        DataFrame
            `source`, `target`, `sign`, `measure`, `mean`, `lower` and `upper`, for the edges that
            at least 20 draws have. A signed edge's measure is its causal "power". The others are
            changes in the target's mean, or in the probability of its second level, averaged over
            the rows: the "difference" between the source's two levels, the "slope" between its
            quartiles, or, with more than two levels at either end, the largest "range".

        Examples
        --------
        >>> import bayestrust as bt
        >>> rows = pd.DataFrame({"drug": [1, 1, 0, 0], "ill": [1, 0, 1, 0], "n": [20, 80, 60, 40]})
        >>> result = bt.compare_graphs(rows, {"cures": [("drug", "ill", -1)]}, count="n")
        >>> result.strengths()[["source", "target", "measure", "mean"]].round(1)
          source target measure  mean
        0   drug    ill   power   0.7
        """
        network = self._checked_network(prob, draws, seed)
        names = network.data.variables
        rows = [
            (names[source], names[target], sign, measure, *_interval(values, prob))
            for source, target, sign, measure, values in edge_strengths(network, _FEW_DRAWS)
        ]
        columns = ["source", "target", "sign", "measure", "mean", "lower", "upper"]
        return pd.DataFrame(rows, columns=columns)

    def _checked_network(self, prob: float, draws: int, seed: int) -> NetworkDraws:
        check_prob(prob)
        check_count(draws, "draws", 100)
        check_limit(draws, _MAX_DRAWS, "the number of draws", "use fewer")
        check_seed(seed)
        network = self._network(draws, np.random.default_rng(seed))
        for doubt in self._doubts():
            warnings.warn(printable(doubt), DataWarning, stacklevel=3)
        return network


def intervals(samples: np.ndarray, prob: float, /, **labels: Any) -> pd.DataFrame:
    """A row for each column of `samples`."""
    summary = dict(zip(("mean", "lower", "upper"), _interval(samples, prob), strict=True))
    return pd.DataFrame(labels | summary)


def coded(data: Observations, values: Any, what: str) -> dict[int, float]:
    """A user's mapping from variables to values, as these are held."""
    if not isinstance(values, Mapping | pd.Series | None):
        raise InputError(
            f"{what} must map variables to values, as in {{'drug': 1}}; got {values!r}"
        )
    pairs = [] if values is None else [(data.position(k), value) for k, value in values.items()]
    return {k: data.code(k, value) for k, value in pairs}


def _interval(samples: np.ndarray, prob: float) -> tuple[Any, ...]:
    return samples.mean(axis=0), *np.quantile(samples, [(1 - prob) / 2, (1 + prob) / 2], axis=0)


def _question(data: Observations, variable: Hashable, do: Any, given: Any) -> CausalQuery:
    question = CausalQuery(
        data.position(variable), coded(data, do, "do"), coded(data, given, "given")
    )
    named = [question.target, *question.do, *question.given]
    for k in named:
        if named.count(k) > 1:
            raise InputError(f"{data.variables[k]!r} can be only one of: asked about, set, given")
    return question


def _answers(network: NetworkDraws, question: CausalQuery, seed: int) -> np.ndarray:
    """In the variable's own units, but not moved to its centre."""
    values, points = answer(network, question, seed)
    if points < _FEW_POINTS:
        warnings.warn(
            f"the given values are so unlikely that the answer rests on {points:.0f} simulated "
            "cases, and may be far off; give fewer values",
            ConvergenceWarning,
            stacklevel=3,
        )
    return values * network.data.scales[question.target]


def _value_labels(data: Observations, variable: int) -> list[Any]:
    return list(data.levels[variable]) or ["mean"]
