"""Which of these causes matter? Every set of parents of one effect, weighed together.

A thousand sets are each integrated in full. Beyond that, every set gets a Laplace approximation,
and those that carry the posterior are integrated in full, along with a random sample of the rest.
The sample corrects the approximations (a difference estimator) and tells how wrong they are.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.causal.evidence.importance import check_draws
from bayestrust.causal.evidence.noisy_or import laplace_by_signs
from bayestrust.causal.evidence.scoring import parents_label, score_families
from bayestrust.causal.graphs import MAX_PARENTS
from bayestrust.causal.observations import Interventions, Observations, Parents, require_frame
from bayestrust.causal.priors import UNIFORM, Prior, check_prior
from bayestrust.causal.wording import chance
from bayestrust.core.checks import check_choice, check_count, check_prob
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError, LimitError
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.core.tasks import checkpoint

MAX_SETS = 600_000
MAX_WORK = 3e8  # patterns of causes, summed over the sets
_MAX_CELLS = 20_000_000  # sets times candidates
_IN_FULL = 1024
_SIGNS = {"either": (1, -1), "generative": (1,), "preventive": (-1,)}


@dataclass(frozen=True, eq=False, repr=False)
class CauseSearch(Result, Saveable):
    """`table` has each candidate's probability of being a cause; `sets` the leading sets."""

    effect: Hashable
    table: pd.DataFrame
    sets: pd.DataFrame
    weighed: int

    def summary(self) -> Summary:
        table = self.table.sort_values("probability", ascending=False, kind="stable")
        likely = ", ".join(map(str, table.index[table["probability"] > 0.5]))
        headline = (
            f"Likely causes of {self.effect}: {likely}."
            if likely
            else f"No single candidate is a likely cause of {self.effect}."
        )
        best = self.sets.iloc[0]
        note = (
            f"Of {self.weighed:,} sets of causes the most probable ({chance(best['probability'])}) "
            f"is: {best['causes']}."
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
    """The probability that each candidate is a direct cause of `effect`, given all the others.

    `causes` are by default all other columns. `kind` is "generative", "preventive" or "either",
    for all of them or by name. Each is a cause with probability `edge_prior` before the data, and
    `max_causes` leaves out larger sets. The rest is as for `compare_graphs`.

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
    check_count(seed, "seed", 0)
    if max_causes is not None:
        check_count(max_causes, "max_causes")
    names = _candidates(observations, effect, causes, interventions, count)
    options = _allowed_signs(names, kind)
    data = Observations.of(observations, [*names, effect], interventions, count)
    patterns = len(data.family(len(names), tuple((k, False) for k in range(len(names)))).hits)
    largest = min(max_causes or len(names), len(names))
    _check_size(options, largest, patterns)
    prior.mixture([False] * largest)  # refuses a prior that has no form for so many causes

    subsets = [s for size in range(largest + 1) for s in combinations(range(len(names)), size)]
    by_subset = [_signings(subset, options) for subset in subsets]
    signs = np.vstack(by_subset)
    odds = np.log([edge_prior / (1 - edge_prior) / len(allowed) for allowed in options])
    log_priors = (signs != 0) @ odds
    guesses, inclusion = np.zeros(len(signs)), np.ones(len(signs))
    if len(signs) > _IN_FULL:
        tasks = [by_subset[block] for block in blocks(len(by_subset), 8)]
        label = "Screening sets of causes" if progress else None
        rough = map_tasks(_approximate, tasks, shared=(data, prior), n_jobs=n_jobs, progress=label)
        guesses = np.concatenate(list(rough)) + log_priors
        inclusion = _inclusion(guesses)
    chosen = np.flatnonzero(np.random.default_rng(seed).random(len(signs)) < inclusion)
    keys = [(len(names), _parents(row)) for row in signs[chosen]]
    found = score_families(data, keys, prior, draws, seed, n_jobs, progress)
    log_evidence, errors = np.array([evidence[:2] for evidence in found]).T

    scores = log_evidence + log_priors[chosen]
    shares, variances, log_total = _shares(
        signs, guesses, chosen, inclusion[chosen], scores, errors
    )
    generative, preventive = (np.clip(shares @ (signs == sign), 0, 1) for sign in (1, -1))
    probability = np.minimum(generative + preventive, 1)
    error = np.sqrt(variances @ ((signs[chosen] != 0) - probability) ** 2) + 1e-6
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


def _check_size(options: list[tuple[int, ...]], largest: int, patterns: int) -> None:
    sets = np.zeros(min(largest, MAX_PARENTS) + 1)  # by size
    sets[0] = 1
    for allowed in options:
        sets[1:] += len(allowed) * sets[:-1]
    # Each set visits its own patterns, after a far cheaper pass over those of all candidates.
    work = np.cumsum(sets * (np.minimum(2.0 ** np.arange(len(sets)), patterns) + patterns / 100))
    most = min(MAX_SETS, _MAX_CELLS // len(options))
    fits = (np.cumsum(sets) <= most) & (work <= MAX_WORK)
    if not fits[-1]:
        cap = f", or set max_causes to {fits.sum() - 1}" if fits[1] else ""
        raise LimitError(
            f"{len(options)} candidates make {sets.sum():.3g} sets of causes with {work[-1]:.3g} "
            f"patterns in all, and the limits are {most:,} and {MAX_WORK:.0e}; name fewer "
            f"causes or give their kind{cap}"
        )


def _signings(subset: tuple[int, ...], options: list[tuple[int, ...]]) -> np.ndarray:
    """One row for each way to sign these causes: 1, -1, and 0 for those left out."""
    ways = list(product(*(options[k] for k in subset)))
    rows = np.zeros((len(ways), len(options)), np.int8)
    rows[:, list(subset)] = ways
    return rows


def _parents(signs: np.ndarray) -> Parents:
    return tuple((int(k), bool(signs[k] < 0)) for k in np.flatnonzero(signs))


def _approximate(subsets: list[np.ndarray], data: Observations, prior: Prior) -> np.ndarray:
    found = []
    for signs in subsets:
        family = data.family(signs.shape[1], _parents(signs[0]))
        log_scale, shapes = prior.mixture(family.preventive[1:])
        preventive = np.column_stack([np.zeros(len(signs), bool), signs[:, signs[0] != 0] < 0])
        for block in blocks(len(signs), 64):
            checkpoint(0)
            rows = np.ascontiguousarray(preventive[block])
            found.append(log_scale[0] + laplace_by_signs(family, shapes[0], rows))
    return np.concatenate(found)


def _inclusion(guesses: np.ndarray) -> np.ndarray:
    """Each set's chance to be integrated in full: in proportion to its mass, up to certainty."""
    shares = np.exp(guesses - np.logaddexp.reduce(guesses))
    boost = 1e9  # so that sets with under a billionth of the mass are seldom visited
    while (chances := np.minimum(boost * shares, 1)).sum() > _IN_FULL:
        boost /= 1.25
    return chances


def _shares(
    signs: np.ndarray,
    guesses: np.ndarray,
    chosen: np.ndarray,
    inclusion: np.ndarray,
    scores: np.ndarray,
    errors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Every set's estimated share, the variance that each chosen one adds, and the log total."""
    exact, shares = np.exp(scores - scores.max()), np.zeros(len(signs))
    if len(chosen) < len(signs):
        # Laplace's method errs by about the same factor wherever a cause appears with one sign.
        features = np.hstack([signs == 1, signs == -1, np.ones((len(signs), 1), bool)])
        known = features[chosen].astype(float)
        normal = known.T @ known + np.eye(known.shape[1]) / 10
        bias = np.linalg.solve(normal, known.T @ (scores - guesses[chosen]))
        shares = np.exp(guesses + features @ bias - scores.max())
    misses = (exact - shares[chosen]) / inclusion
    shares[chosen] += misses
    total = shares.sum()
    variances = (1 - inclusion) * misses**2 + (exact * errors) ** 2 / inclusion
    return shares / total, variances / total**2, math.log(total) + scores.max()
