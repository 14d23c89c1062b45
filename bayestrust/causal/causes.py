"""Which candidates are causes of one effect? Bayesian model averaging over its sets of parents."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.causal.evidence.importance import check_draws
from bayestrust.causal.evidence.scoring import parents_label, score_families
from bayestrust.causal.limits import MAX_PARENTS
from bayestrust.causal.observations import BinaryObservations, Interventions, require_frame
from bayestrust.causal.priors import UNIFORM, Prior, check_causes, check_prior
from bayestrust.causal.screening import as_parents, screen_sets, set_posterior
from bayestrust.causal.wording import format_probability
from bayestrust.core.checks import check_choice, check_count, check_prob, check_seed
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError, LimitError
from bayestrust.core.storage.netcdf import Saveable

MAX_SETS = 600_000
MAX_WORK = 3e8  # patterns of causes, summed over the sets
_MAX_CELLS = 20_000_000  # sets times candidates
_SIGNS = {"either": (1, -1), "generative": (1,), "preventive": (-1,)}


@dataclass(frozen=True, eq=False, repr=False)
class CauseSearch(Result, Saveable):
    """The posterior over which candidates are direct causes of one effect.

    Attributes
    ----------
    effect : hashable
        The variable that was explained.
    table : DataFrame
        By candidate: its `probability` of being a cause, the parts of that which are
        `p_generative` and `p_preventive`, and the numerical `error`.
    sets : DataFrame
        The sets of causes that were integrated in full, most probable first.
    n_sets : int
        How many sets of causes were considered.
    """

    effect: Hashable
    table: pd.DataFrame
    sets: pd.DataFrame
    n_sets: int

    def summary(self) -> Summary:
        """The likely causes, each candidate's probability, and the most probable set.

        Returns
        -------
        Summary
            What printing the result shows.
        """
        table = self.table.sort_values("probability", ascending=False, kind="stable")
        likely = ", ".join(map(str, table.index[table["probability"] > 0.5]))
        headline = (
            f"Likely causes of {self.effect}: {likely}."
            if likely
            else f"No single candidate is a likely cause of {self.effect}."
        )
        best = self.sets.iloc[0]
        note = (
            f"Of {self.n_sets:,} sets of causes the most probable "
            f"({format_probability(best['probability'])}) is: {best['causes']}."
        )
        return Summary(headline, table, (note,))


def find_causes(
    observations: pd.DataFrame,
    effect: Hashable,
    causes: Sequence[Hashable] | None = None,
    *,
    kind: str | Mapping[Any, str] = "either",
    prior: Prior = UNIFORM,
    edge_prior: float = 0.5,
    max_causes: int | None = None,
    interventions: Interventions = None,
    count: Hashable = None,
    draws: int = 4000,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> CauseSearch:
    """The probability that each candidate is a direct cause of an effect, given all the others.

    It is Bayesian model averaging over every signed set of parents, under a noisy-OR likelihood.
    Up to 1,024 sets are each integrated in full. More are first screened by Laplace's method.

    Parameters
    ----------
    observations : DataFrame
        One row for each trial, and a binary column (0/1, True/False or yes/no) for each variable.
    effect : hashable
        The column to explain.
    causes : sequence of hashable, optional
        The candidates. By default all other columns.
    kind : {"either", "generative", "preventive"} or mapping
        What a cause may do: for all candidates, or by name.
    prior : Uniform, Beta or SparseStrong
        Prior on the background rates and the strengths of the causes.
    edge_prior : float
        Prior probability that each candidate is a cause.
    max_causes : int, optional
        Sets of more causes than this are left out.
    interventions : str, mapping or DataFrame, optional
        Which values were set by intervention, and so say nothing about their own causes. Either
        the name of a column that says which variables each row set, or a mapping from a variable
        to True (every row) or to one flag for each row.
    count : hashable, optional
        A column that says how many trials each row stands for.
    draws : int
        Number of importance sampling draws for each set of more than three causes, at least 1,000.
    seed : int
        Seed of the random numbers.
    n_jobs : int
        Number of cores to use; -1 means all. Results do not depend on it.
    progress : bool
        Whether to show a progress bar during long work.

    Returns
    -------
    CauseSearch
        The probability of each candidate, and of the leading sets.

    Examples
    --------
    >>> rows = [(1, 1, 1, 60), (1, 1, 0, 20), (1, 0, 1, 15), (1, 0, 0, 5),
    ...         (0, 1, 1, 2), (0, 1, 0, 18), (0, 0, 1, 8), (0, 0, 0, 72)]
    >>> trials = pd.DataFrame(rows, columns=["smoking", "coffee", "cough", "n"])
    >>> find_causes(trials, "cough", count="n").table["probability"].round(1).to_dict()
    {'smoking': 1.0, 'coffee': 0.1}
    """
    require_frame(observations)
    check_prior(prior)
    check_prob(edge_prior, "edge_prior")
    check_draws(draws)
    check_seed(seed)
    if max_causes is not None:
        check_count(max_causes, "max_causes")
    names = _candidates(observations, effect, causes, interventions, count)
    allowed_signs = _allowed_signs(names, kind)
    data = BinaryObservations.from_frame(observations, [*names, effect], interventions, count)
    child = len(names)
    patterns = len(data.family(child, tuple((k, False) for k in range(len(names)))).successes)
    largest = min(max_causes or len(names), len(names))
    _check_size(allowed_signs, largest, patterns)
    check_causes(prior, largest)

    subsets = [s for size in range(largest + 1) for s in combinations(range(len(names)), size)]
    by_subset = [_sign_rows(subset, allowed_signs) for subset in subsets]
    signs = np.vstack(by_subset)
    log_odds = np.log([edge_prior / (1 - edge_prior) / len(allowed) for allowed in allowed_signs])
    log_priors = (signs != 0) @ log_odds
    screening = screen_sets(by_subset, log_priors, data, prior, n_jobs=n_jobs, progress=progress)
    sampled = np.flatnonzero(np.random.default_rng(seed).random(len(signs)) < screening.inclusion)
    keys = [(child, as_parents(row)) for row in signs[sampled]]
    found = score_families(
        data, keys, prior, draws=draws, seed=seed, n_jobs=n_jobs, progress=progress
    )
    log_evidence, errors = np.array([(one.log_evidence, one.error) for one in found]).T

    scores = log_evidence + log_priors[sampled]
    posterior, variances, log_total = set_posterior(signs, screening, sampled, scores, errors)
    generative, preventive = (np.clip(posterior @ (signs == sign), 0, 1) for sign in (1, -1))
    probability = np.minimum(generative + preventive, 1)
    error = np.sqrt(variances @ ((signs[sampled] != 0) - probability) ** 2) + 1e-6
    table = pd.DataFrame(
        {
            "probability": probability,
            "p_generative": generative,
            "p_preventive": preventive,
            "error": error,
        },
        index=pd.Index(names, name="cause", tupleize_cols=False),
    )
    sets = pd.DataFrame(
        {
            "causes": [parents_label(parents, names) for _, parents in keys],
            "log_evidence": log_evidence,
            "error": errors,
            "probability": np.exp(np.minimum(scores - log_total, 0)),
        }
    )
    return CauseSearch(
        effect, table, sets.iloc[np.argsort(-scores)].reset_index(drop=True), len(signs)
    )


def _candidates(
    frame: pd.DataFrame,
    effect: Hashable,
    causes: Any,
    interventions: Interventions,
    count: Hashable,
) -> list[Hashable]:
    if causes is None:
        taken = (effect, count, interventions if isinstance(interventions, str) else None)
        causes = [column for column in frame.columns if column not in taken]
    names = [causes] if isinstance(causes, str) else list(causes)
    if not names or len({*names, effect}) <= len(names):
        raise InputError(f"causes must be distinct columns other than the effect; got {names}")
    return names


def _allowed_signs(names: list[Hashable], kind: str | Mapping[Any, str]) -> list[tuple[int, ...]]:
    kinds = kind if isinstance(kind, Mapping) else dict.fromkeys(names, kind)
    for name, value in kinds.items():
        if name not in names:
            raise InputError(f"kind names {name!r}, which is not among the causes {names}")
        check_choice(value, _SIGNS, "kind")
    return [_SIGNS[kinds.get(name, "either")] for name in names]


def _check_size(allowed_signs: list[tuple[int, ...]], largest: int, patterns: int) -> None:
    """Refuse a search past the limits, and say which `max_causes` would be within them."""
    sets = np.zeros(min(largest, MAX_PARENTS) + 1)  # by size
    sets[0] = 1
    for allowed in allowed_signs:
        sets[1:] += len(allowed) * sets[:-1]
    # Each set visits its own patterns, after a far cheaper pass over those of all candidates.
    work = np.cumsum(sets * (np.minimum(2.0 ** np.arange(len(sets)), patterns) + patterns / 100))
    most = min(MAX_SETS, _MAX_CELLS // len(allowed_signs))
    fits = (np.cumsum(sets) <= most) & (work <= MAX_WORK)
    if not fits[-1]:
        cap = f", or set max_causes to {fits.sum() - 1}" if fits[1] else ""
        raise LimitError(
            f"{len(allowed_signs)} candidates make {sets.sum():.3g} sets of causes with "
            f"{work[-1]:.3g} patterns in all, and the limits are {most:,} and {MAX_WORK:.0e}; "
            f"name fewer causes or give their kind{cap}"
        )


def _sign_rows(subset: tuple[int, ...], allowed_signs: list[tuple[int, ...]]) -> np.ndarray:
    """One row for each way to sign these causes: 1, -1, and 0 for those left out."""
    ways = list(product(*(allowed_signs[k] for k in subset)))
    rows = np.zeros((len(ways), len(allowed_signs)), np.int8)
    rows[:, list(subset)] = ways
    return rows
