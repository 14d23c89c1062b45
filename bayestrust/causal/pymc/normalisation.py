"""Making sure that PyMC models score the same data, on the same footing.

A Binomial likelihood counts every order of its trials, and so exceeds the Bernoulli likelihood of
the same trials by a binomial coefficient. Evidence here is always that of the trials as they came.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError

if TYPE_CHECKING:
    import pymc as pm

_GROUPED = "The Binomial counts of '{}' were scored as single trials, and checked by their totals."


class Likelihood(NamedTuple):
    """One observed variable of a model."""

    name: str
    values: np.ndarray
    trials: np.ndarray | None  # behind each value, for a Bernoulli or Binomial likelihood
    discrete: bool

    @property
    def grouped(self) -> bool:
        return self.trials is not None and bool((self.trials != 1).any())

    @property
    def totals(self) -> tuple[int, int]:
        """Successes and trials."""
        return int(self.values.sum()), int(np.sum(0 if self.trials is None else self.trials))

    @property
    def log_orderings(self) -> float:
        from scipy.special import gammaln

        if self.trials is None:
            return 0.0
        misses = self.trials - self.values
        return float(
            np.sum(gammaln(self.trials + 1) - gammaln(self.values + 1) - gammaln(misses + 1))
        )


def pymc_name(column: Hashable) -> str:
    """A column's name as a PyMC variable, which may not hold a slash nor end in a colon."""
    return str(column).replace("/", "_").strip(":")


def scored_columns(name: Any, model: pm.Model, frame: pd.DataFrame) -> dict[Any, Likelihood]:
    """The column that each of a model's observed variables is named after."""
    columns = {pymc_name(column): column for column in frame.columns}
    scored = {}
    for likelihood in _likelihoods(name, model):
        where = f"model {name!r}, observed variable {likelihood.name!r}"
        if likelihood.name not in columns:
            raise InputError(
                f"{where}: name it after the column that it scores, one of {list(columns)}"
            )
        if likelihood.trials is None:
            raise InputError(f"{where}: only a Bernoulli or Binomial likelihood can rival a graph")
        scored[columns[likelihood.name]] = likelihood
    return scored


def check_against_rows(
    name: Any,
    scored: Mapping[Any, Likelihood],
    variables: Sequence[Hashable],
    values: np.ndarray,
    forced: np.ndarray,
    counts: np.ndarray,
) -> list[str]:
    """Refuse a model that saw other data than the graphs did; say what was done to the rest."""
    grouped = False
    for column, likelihood in scored.items():
        k = variables.index(column)
        outcome, weights = values[~forced[:, k], k], counts[~forced[:, k]]
        totals = (int(weights @ outcome), int(weights.sum()))
        where = f"model {name!r} and the observations differ on {column!r}"
        if likelihood.totals != totals:
            raise InputError(
                f"{where}: it has {_in_words(likelihood)}, and the rows that did not set it have "
                f"{totals[0]:,} successes in {totals[1]:,} trials"
            )
        grouped |= likelihood.grouped
        if not likelihood.grouped:
            unequal = likelihood.values != np.repeat(outcome, weights.astype(int))
            if unequal.any():
                raise InputError(
                    f"{where}, first at trial {unequal.argmax()}; keep the rows in order"
                )
    remarks = [_GROUPED.format(name)] if grouped else []
    if rest := [str(column) for column in variables if column not in scored]:
        remarks.append(f"'{name}' leaves out {', '.join(rest)}: scored as having no causes.")
    return remarks


def common_footing(models: Mapping[Any, pm.Model]) -> tuple[dict[Any, float], tuple[str, ...]]:
    """What to take off each model's log evidence to put them on one footing, and remarks."""
    seen = {name: _likelihoods(name, model) for name, model in models.items()}
    by_trial = all(one.trials is not None for parts in seen.values() for one in parts)
    names = list(seen)
    # Every pair, since agreeing in totals with a third model does not make two agree.
    for position, name in enumerate(names):
        for other in names[:position]:
            _check_same_data(other, seen[other], name, seen[name], by_trial)
    if not by_trial:
        return dict.fromkeys(models, 0.0), ()
    offsets = {name: sum(one.log_orderings for one in parts) for name, parts in seen.items()}
    grouped = [str(name) for name, parts in seen.items() if any(one.grouped for one in parts)]
    return offsets, (_GROUPED.format("', '".join(grouped)),) if grouped else ()


def _check_same_data(
    name: Any, ours: list[Likelihood], other: Any, theirs: list[Likelihood], by_trial: bool
) -> None:
    both = f"models {name!r} and {other!r}"
    names = [[one.name for one in parts] for parts in (ours, theirs)]
    if max(len(ours), len(theirs)) > 1 and names[0] != names[1]:
        raise InputError(f"{both} observe different variables: {names[0]} and {names[1]}")
    for first, second in zip(ours, theirs, strict=True):
        if first.discrete != second.discrete:
            raise InputError(
                f"{both} differ on {first.name!r}: a probability cannot rival a density"
            )
        if by_trial and not np.array_equal(first.trials, second.trials):  # type: ignore[arg-type]
            same = first.totals == second.totals
        else:
            same = np.array_equal(first.values, second.values)
        if not same:
            raise InputError(
                f"{both} observe different data, or the same in another order: "
                f"{_in_words(first)} against {_in_words(second)}"
            )


def _likelihoods(name: Any, model: pm.Model) -> list[Likelihood]:
    from pymc.pytensorf import extract_obs_data
    from pytensor.graph.traversal import ancestors

    if model.potentials:
        raise InputError(
            f"model {name!r} has the Potential {model.potentials[0].name!r}, whose normalising "
            "constant is unknown; write its priors and likelihood as distributions"
        )
    if not model.observed_RVs:
        raise InputError(f"model {name!r} observes nothing")
    found = []
    for variable in model.observed_RVs:
        values = np.asarray(extract_obs_data(model.rvs_to_values[variable]))
        operation, trials = variable.owner.op, None
        if operation.name == "bernoulli":
            trials = np.ones(values.size)
        elif operation.name in ("binomial", "beta_binomial"):
            size = operation.dist_params(variable.owner)[0]
            if set(ancestors([size])).isdisjoint(model.basic_RVs):
                trials = np.broadcast_to(size.eval(mode="FAST_COMPILE"), values.shape).ravel()
        own_name = model.name_of(variable.name)
        found.append(Likelihood(own_name, values.ravel(), trials, "int" in variable.dtype))
    return sorted(found, key=lambda likelihood: likelihood.name)


def _in_words(likelihood: Likelihood) -> str:
    if likelihood.trials is None:
        return f"{len(likelihood.values):,} values that sum to {likelihood.values.sum():g}"
    return "{:,} successes in {:,} trials".format(*likelihood.totals)
