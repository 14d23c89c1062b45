"""Checks that PyMC models score the same data, with their likelihoods normalised alike.

A Binomial likelihood counts every order of its trials, and so exceeds the Bernoulli likelihood of
the same trials by a binomial coefficient. Evidence here is always that of the trials as they came.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaln, gammaln

from bayestrust.causal.observations import Observations
from bayestrust.core.errors import InputError

if TYPE_CHECKING:
    import pymc as pm

_BINOMIAL_NOTE = (
    "The Binomial counts of '{}' were scored as single trials, and checked by their totals."
)


class ObservedVariable(NamedTuple):
    """One observed variable of a model."""

    name: str
    values: np.ndarray
    trials: np.ndarray | None  # behind each value, for a Bernoulli or Binomial likelihood
    discrete: bool
    kind: str  # the distribution's name

    @property
    def grouped(self) -> bool:
        return self.trials is not None and bool((self.trials != 1).any())

    @property
    def totals(self) -> tuple[int, int]:
        """Successes and trials."""
        return int(self.values.sum()), int(np.sum(0 if self.trials is None else self.trials))

    @property
    def log_binomial_coefficient(self) -> float:
        """The sum of the log binomial coefficients."""
        if self.trials is None:
            return 0.0
        failures = self.trials - self.values
        return float(
            np.sum(gammaln(self.trials + 1) - gammaln(self.values + 1) - gammaln(failures + 1))
        )


def pymc_name(column: Hashable) -> str:
    """A column's name as a PyMC variable, which may not hold a slash nor end in a colon."""
    return str(column).replace("/", "_").strip(":")


def scored_columns(name: Any, model: pm.Model, frame: pd.DataFrame) -> dict[Any, ObservedVariable]:
    """The column that each of a model's observed variables is named after."""
    columns = {pymc_name(column): column for column in frame.columns}
    scored = {}
    for likelihood in _observed_variables(name, model):
        where = f"model {name!r}, observed variable {likelihood.name!r}"
        if likelihood.name not in columns:
            raise InputError(
                f"{where}: name it after the column that it scores, one of {list(columns)}"
            )
        scored[columns[likelihood.name]] = likelihood
    return scored


def check_against_rows(
    name: Any, scored: Mapping[Any, ObservedVariable], data: Observations
) -> list[str]:
    """Refuse a model that saw other data than the graphs did. Returns notes on how it is scored."""
    for column, likelihood in scored.items():
        k, where = (
            data.position(column),
            f"model {name!r} and the observations differ on {column!r}",
        )
        if data.has_gaps[k]:
            raise InputError(f"{where}, which has gaps; a PyMC rival needs the whole column")
        if likelihood.discrete != bool(data.levels[k]):
            raise InputError(f"{where}: a probability cannot rival a density; see continuous=")
        scored_rows = ~data.intervened[data.order, k]
        outcome, weights = data.values[data.order[scored_rows], k], data.repeats[scored_rows]
        totals = (int(weights @ outcome), int(weights.sum()))
        if len(data.levels[k]) == 2 and likelihood.trials is None:
            if likelihood.kind != "categorical":
                raise InputError(
                    f"{where}: only a Bernoulli or Binomial likelihood fits two levels"
                )
        elif len(data.levels[k]) == 2 and likelihood.totals != totals:
            raise InputError(
                f"{where}: it has {_in_words(likelihood)}, and the rows that did not set it have "
                f"{totals[0]:,} successes in {totals[1]:,} trials"
            )
        if len(data.levels[k]) != 2 and likelihood.grouped:
            raise InputError(f"{where}: a Binomial count needs a binary column; use Categorical")
        if not likelihood.grouped:
            _check_values(where, likelihood.values, data, k, outcome, weights)
    notes = [_BINOMIAL_NOTE.format(name)] if any(one.grouped for one in scored.values()) else []
    seen = [
        column for column, hidden in zip(data.variables, data.hidden, strict=True) if not hidden
    ]
    if rest := [str(column) for column in seen if column not in scored]:
        notes.append(f"'{name}' leaves out {', '.join(rest)}: scored as having no causes.")
    return notes


def _check_values(
    where: str,
    theirs: np.ndarray,
    data: Observations,
    k: int,
    ours: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Labels are observed as their numbers from 0, and measurements in their own units."""
    if len(theirs) != weights.sum():
        raise InputError(f"{where}: it has {len(theirs):,} values for {weights.sum():,.0f} trials")
    scores = (theirs - data.centres[k]) / data.scales[k]
    if (unequal := np.abs(scores - np.repeat(ours, weights.astype(int))) > 1e-6).any():
        coding = f", with {list(data.levels[k])} numbered from 0" if data.levels[k] else ""
        raise InputError(
            f"{where}, first at trial {unequal.argmax()}; keep the rows in order{coding}"
        )


def saturated_evidence(models: Mapping[Any, pm.Model]) -> float | None:
    """For binary trials, the log evidence of a uniform rate behind each count.

    Single trials share one rate. Of the models' groupings, the one that does best is taken.
    """
    found = []
    for name, model in models.items():
        total = 0.0
        for one in _observed_variables(name, model):
            if one.trials is None:
                return None
            successes, trials = (one.values, one.trials) if one.grouped else one.totals
            total += np.sum(betaln(successes + 1, trials - successes + 1))
        found.append(float(total))
    return max(found)


def normalising_offsets(models: Mapping[Any, pm.Model]) -> tuple[dict[Any, float], tuple[str, ...]]:
    """What to subtract from each model's log evidence to normalise them alike; and notes."""
    seen = {name: _observed_variables(name, model) for name, model in models.items()}
    by_trial = all(one.trials is not None for parts in seen.values() for one in parts)
    names = list(seen)
    # Every pair, since agreeing in totals with a third model does not make two agree.
    for position, name in enumerate(names):
        for other in names[:position]:
            _check_same_data(other, seen[other], name, seen[name], by_trial)
    if not by_trial:
        return dict.fromkeys(models, 0.0), ()
    offsets = {
        name: sum(one.log_binomial_coefficient for one in parts) for name, parts in seen.items()
    }
    grouped = [str(name) for name, parts in seen.items() if any(one.grouped for one in parts)]
    return offsets, (_BINOMIAL_NOTE.format("', '".join(grouped)),) if grouped else ()


def _check_same_data(
    name: Any,
    ours: list[ObservedVariable],
    other: Any,
    theirs: list[ObservedVariable],
    by_trial: bool,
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


def _observed_variables(name: Any, model: pm.Model) -> list[ObservedVariable]:
    from pymc.pytensorf import extract_obs_data
    from pytensor.graph.traversal import ancestors

    if model.potentials:
        raise InputError(
            f"model {name!r} has the Potential {model.potentials[0].name!r}, whose normalising "
            "constant is unknown; write its priors and likelihood as distributions"
        )
    for variable, transform in model.rvs_to_transforms.items():
        if any(t.name == "ordered" for t in getattr(transform, "transform_list", [transform]) if t):
            raise InputError(
                f"model {name!r} orders {variable.name!r} by a transform, which cuts its prior by "
                "an unknown constant; sort it in the model, or add up positive steps"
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
        found.append(
            ObservedVariable(
                own_name, values.ravel(), trials, "int" in variable.dtype, operation.name
            )
        )
    return sorted(found, key=lambda likelihood: likelihood.name)


def _in_words(likelihood: ObservedVariable) -> str:
    if likelihood.trials is None:
        return f"{len(likelihood.values):,} values that sum to {likelihood.values.sum():g}"
    return "{:,} successes in {:,} trials".format(*likelihood.totals)
