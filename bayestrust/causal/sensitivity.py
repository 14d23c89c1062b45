"""Does the conclusion depend on the prior?"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.causal.comparison import ERRORS_TO_RANK, Comparison
from bayestrust.causal.estimate import CauseEstimate, estimate_cause
from bayestrust.causal.evidence.curve import expit
from bayestrust.causal.evidence.one_cause import table_support
from bayestrust.causal.priors import UNIFORM, Beta, Prior, SparseStrong, check_prior, prior_label
from bayestrust.causal.tables import is_preventive
from bayestrust.causal.wording import grade
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError
from bayestrust.core.storage.netcdf import Saveable

# Weak, middling and strong causes; all-or-nothing weights; rare and common backgrounds.
_BETAS = (
    Beta(1, 4), Beta(2, 2), Beta(4, 1), Beta(0.5, 0.5, (0.5, 0.5)),
    Beta(1, 1, (1, 4)), Beta(1, 1, (4, 1)),
)  # fmt: skip
_COLUMNS = ["log_bayes_factor", "error", "probability", "rival", "holds"]


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result, Saveable):
    """By prior: the leader's log Bayes factor over its best rival, and whether it stays ahead."""

    leader: Hashable  # under the first prior, which is that of the analysis
    table: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def survives(self) -> bool:
        """Whether the same hypothesis leads under every prior."""
        return bool(self.table["holds"].all())

    def summary(self) -> Summary:
        low, high = self.table["log_bayes_factor"].agg(["min", "max"])
        held, priors = int(self.table["holds"].sum()), len(self.table)
        span = f"log Bayes factor from {low:.2f} to {high:.2f}"
        verdict = "survives" if self.survives else "depends on the prior"
        if self.survives and low > 0:
            span += f" ({grade(low)} evidence at the least)"
        headline = (
            f"The conclusion {verdict}: '{self.leader}' leads under {held} of {priors} priors, "
            f"with a {span}."
        )
        return Summary(headline, self.table, self.notes)


def prior_sensitivity(
    result: Any, priors: Sequence[Prior] | None = None, *, n_jobs: int = -1
) -> Sensitivity:
    """Repeat an analysis under its own prior and a range of others.

    `result` comes from `estimate_cause` or `compare_graphs`; a table stands for its generative
    `estimate_cause`. By default the range is uniform, six Beta priors and, where no variable has
    two causes, sparse-and-strong.

    >>> prior_sensitivity([[36, 4], [8, 32]]).survives, prior_sensitivity([[6, 2], [4, 4]]).survives
    (True, False)
    """
    if not isinstance(result, Comparison | CauseEstimate):
        result = estimate_cause(result)
    if priors is None:
        several = isinstance(result, Comparison) and any(
            len(parents) > 1 for _, parents in result.keys
        )
        priors = (UNIFORM, *_BETAS) if several else (UNIFORM, *_BETAS, SparseStrong())
    if not isinstance(priors, Sequence) or isinstance(priors, str) or not priors:
        raise InputError(f"priors must be a list such as [Beta(1, 4), Beta(4, 1)]; got {priors!r}")
    for prior in priors:
        check_prior(prior)
    priors = list(dict.fromkeys([result.prior, *priors]))
    notes: tuple[str, ...] = ()
    if isinstance(result, CauseEstimate):
        leader, rows = _of_one_cause(result, priors)
    else:
        leader, rows = _of_graphs(result, priors, n_jobs)
        if len(result.evidence) > len(result.keys):
            notes = ("PyMC models kept their own priors.",)
    index = pd.Index([prior_label(prior) for prior in priors], name="prior")
    return Sensitivity(leader, pd.DataFrame(rows, index=index, columns=_COLUMNS), notes)


def _of_one_cause(result: CauseEstimate, priors: list[Prior]) -> tuple[Hashable, list[Any]]:
    side = 1 if result.probability > 0.5 else -1
    leader, rival = ("edge", "no edge")[::side]
    prior_odds = math.log(result.edge_prior / (1 - result.edge_prior))
    rows = []
    for prior in priors:
        support, error = table_support(result.counts, is_preventive(result.kind), prior)
        odds = side * (support + prior_odds)
        probability = float(expit(np.asarray(odds)))
        rows.append((side * support, error, probability, rival, odds > ERRORS_TO_RANK * error))
    return leader, rows


def _of_graphs(result: Comparison, priors: list[Prior], n_jobs: int) -> tuple[Hashable, list[Any]]:
    if len(result.terms) < 2:
        raise InputError("prior sensitivity needs a comparison of at least two hypotheses")
    leader, rows = result.ranking[0], []
    for prior in priors:
        again = result if prior == result.prior else result.with_prior(prior, n_jobs=n_jobs)
        rival = next(name for name in again.ranking if name != leader)
        probability = again.table["probability"][leader]
        rows.append(
            (*again.bayes_factor(leader, rival), probability, rival, again.outranks(leader, rival))
        )
    return leader, rows
