"""A family's evidence: the mean over the mechanisms that its edges and its columns allow."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bayestrust.causal.columns import is_yes_no
from bayestrust.causal.evidence.noisy_or import MarginalLikelihood
from bayestrust.causal.limits import MAX_TABLE_CELLS
from bayestrust.causal.mechanisms.base import Mechanism, Scoring
from bayestrust.causal.mechanisms.gates import GateForms, NoisyGate, roughest
from bayestrust.causal.mechanisms.linear import LinearGaussian
from bayestrust.causal.mechanisms.logistic import Logistic
from bayestrust.causal.mechanisms.table import DirichletTable
from bayestrust.causal.observations import FamilyKey, FamilyRows, Observations, Parents, positions
from bayestrust.causal.priors import UNIFORM, WEAK_TABLE, check_causes
from bayestrust.core.errors import InputError, LimitError
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.tasks import checkpoint

type Candidate = Mechanism | GateForms

MECHANISM_SETS = ("all", "basic")
_MAX_GATE_FORMS = 128  # six unsigned causes, or three beside signed ones
_MAX_STRATA = 64
_MAX_LOGISTIC_WEIGHTS = {"all": 200, "basic": 24}
_PER_TASK = 16


class FamilyScore(NamedTuple):
    """A family's evidence, and that of each mechanism behind it."""

    evidence: MarginalLikelihood
    by_mechanism: list[MarginalLikelihood]
    by_form: list[np.ndarray]  # for each mechanism, the log evidence of each of its forms


def candidates(data: Observations, key: FamilyKey, scoring: Scoring) -> list[Candidate]:
    """The mechanisms of a family, which are equally likely beforehand.

    A family with gaps has only the first, whose parameters are carried through the sum over them.
    """
    child, parents = key[0], positions(key[1])
    signs = [sign for _, sign in key[1]]
    if any(signs):
        found = _gates(data, key, scoring)
    elif not data.levels[child]:
        found = _regressions(data, child, parents, scoring)
    else:
        found = _for_labels(data, child, parents, scoring)
    return found[:1] if data.has_gaps[[child, *parents]].any() else found


def score_family(data: Observations, key: FamilyKey, scoring: Scoring) -> FamilyScore:
    return score_candidates(candidates(data, key, scoring), data.rows(key[0], positions(key[1])))


def score_candidates(mechanisms: list[Candidate], rows: FamilyRows) -> FamilyScore:
    parts, by_form = [], []
    for mechanism in mechanisms:
        if len(rows.counts) == 0:
            part = MarginalLikelihood(0.0, 0.0, "exact")
            forms = np.zeros(len(mechanism.preventive) if isinstance(mechanism, GateForms) else 1)
        elif isinstance(mechanism, GateForms):
            part, forms = mechanism.evidences(rows)
        else:
            part = mechanism.evidence(rows)
            forms = np.array([part.log_evidence])
        parts.append(part)
        by_form.append(forms)
    if len(parts) == 1:
        return FamilyScore(parts[0], parts, by_form)
    values = np.array([part.log_evidence for part in parts])
    total = float(np.logaddexp.reduce(values))
    shares = np.exp(values - total)
    error = float(shares @ [part.error for part in parts])
    method = roughest({p.method for p, share in zip(parts, shares, strict=True) if share > 1e-9})
    mean = MarginalLikelihood(total - math.log(len(parts)), error, method)
    return FamilyScore(mean, parts, by_form)


def weighted_mechanisms(
    mechanisms: list[Candidate], score: FamilyScore
) -> tuple[list[Mechanism], np.ndarray]:
    """Every form of every mechanism, and its log posterior probability."""
    forms: list[Mechanism] = []
    for one, values in zip(mechanisms, score.by_form, strict=True):
        forms += [one[k] for k in range(len(values))] if isinstance(one, GateForms) else [one]
    logs = np.concatenate([values - math.log(len(values)) for values in score.by_form])
    return forms, logs - np.logaddexp.reduce(logs)


def score_families(
    data: Observations, keys: Sequence[FamilyKey], scoring: Scoring, *, n_jobs: int, progress: bool
) -> list[FamilyScore]:
    """The score of each family, in the order of `keys`."""
    # Threads would cost more than a few families of up to one cause do.
    n_costly = sum(len(parents) > 1 for _, parents in keys)
    size = 1 if 1 < n_costly <= len(keys) < 4 * _PER_TASK else _PER_TASK
    results = map_tasks(
        _score_block,
        [keys[block] for block in blocks(len(keys), size)],
        shared=(data, scoring),
        n_jobs=n_jobs,
        progress="Weighing graphs" if progress and n_costly > _PER_TASK else None,
    )
    return [score for block in results for score in block]


def only_prevented_variables(keys: Iterable[FamilyKey]) -> tuple[int, ...]:
    """The variables into which edges are proposed, all of them preventive."""
    kinds = {(child, sign < 0) for child, parents in keys for _, sign in parents}
    return tuple(sorted(child for child, _ in kinds if (child, False) not in kinds))


def parents_label(parents: Parents, variables: Sequence[Hashable]) -> str:
    names = [f"{variables[k]}{' (preventive)' if sign < 0 else ''}" for k, sign in parents]
    return ", ".join(names) or "(none)"


def check_signed_edge(data: Observations, source: int, target: int) -> None:
    """A sign says what the presence of one thing does to another, so both must be yes or no."""
    names = data.variables
    for end in (source, target):
        if not is_yes_no(levels := data.levels[end]):
            holds = (
                f"has the levels {', '.join(map(repr, levels[:5]))}" if levels else "is continuous"
            )
            raise InputError(
                f"the edge {names[source]!r} -> {names[target]!r} has a sign, but {names[end]!r} "
                f"{holds} and is not binary (0/1, True/False or yes/no); leave the sign out"
            )
    causes = data.values[~data.intervened[:, target], source]
    if len(causes) and (causes == 1).all():
        raise InputError(
            f"{names[source]!r} is present in every row that observes {names[target]!r}, so it "
            "duplicates the background cause, which every variable already has; leave that edge out"
        )


def _score_block(
    keys: Sequence[FamilyKey], data: Observations, scoring: Scoring
) -> list[FamilyScore]:
    found = []
    for key in keys:
        checkpoint(0)
        found.append(score_family(data, key, scoring))
    return found


def _gates(data: Observations, key: FamilyKey, scoring: Scoring) -> list[Candidate]:
    """Signed causes act on a background, which may depend on the unsigned parents in any way."""
    child, parents = key[0], positions(key[1])
    signs = [sign for _, sign in key[1]]
    check_causes(scoring.prior, len(parents))
    free = tuple(k for k, sign in key[1] if not sign)
    preventive = tuple(sign < 0 for sign in signs if sign)
    gate = NoisyGate(data, child, parents, scoring, preventive, (False,) * len(preventive), free)
    if gate.n_backgrounds > _MAX_STRATA:
        raise LimitError(
            f"the unsigned causes of {data.variables[child]!r} have {gate.n_backgrounds:,} "
            f"configurations, and beside signed causes the limit is {_MAX_STRATA}; give all of its "
            "edges a sign, or none"
        )
    found: list[Candidate] = [
        gate if scoring.draws else GateForms.of(gate, [s for s in signs if s])
    ]
    if free and _all_binary(data, free) and 4 ** len(free) <= _MAX_GATE_FORMS:
        found.append(GateForms.of(_plain_gate(data, child, parents, scoring), signs))
    return found


def _regressions(
    data: Observations, child: int, parents: tuple[int, ...], scoring: Scoring
) -> list[Candidate]:
    labelled = tuple(k for k in parents if data.levels[k])
    strata = [labelled, (), *([parents] if scoring.mechanisms == "all" else [])]
    found = [LinearGaussian(data, child, parents, scoring, one) for one in dict.fromkeys(strata)]
    return [one for one in found if one.n_configurations(one.strata) <= _MAX_STRATA]


def _for_labels(
    data: Observations, child: int, parents: tuple[int, ...], scoring: Scoring
) -> list[Candidate]:
    every, binary = scoring.mechanisms == "all", _all_binary(data, (child, *parents))
    table = DirichletTable(data, child, parents, scoring)
    if every and binary and not parents:
        # Causal support's own null hypothesis. Under the uniform prior it is also a table.
        if scoring.prior == UNIFORM:
            return [DirichletTable(data, child, (), scoring._replace(table_prior=WEAK_TABLE))]
        return [_plain_gate(data, child, (), scoring)]
    found: list[Candidate] = [table] if math.prod(table.shape) <= MAX_TABLE_CELLS else []
    logistic = Logistic(data, child, parents, scoring)
    if 0 < logistic.n_parameters <= _MAX_LOGISTIC_WEIGHTS[scoring.mechanisms]:
        if not all(data.levels[k] for k in parents):
            found.insert(0, logistic)
        elif every and len(parents) > 1:
            found.append(logistic)
    if every and binary and 2 ** (len(parents) + 1) <= _MAX_GATE_FORMS:
        check_causes(scoring.prior, len(parents))
        found.append(GateForms.of(_plain_gate(data, child, parents, scoring), [0] * len(parents)))
    if not found:
        raise LimitError(
            f"{data.variables[child]!r} and its {len(parents)} causes make a table of "
            f"{math.prod(table.shape):,} cells and the limit is {MAX_TABLE_CELLS:,}; leave out "
            "causes, or merge levels"
        )
    return found


def _plain_gate(
    data: Observations, child: int, parents: tuple[int, ...], scoring: Scoring
) -> NoisyGate:
    return NoisyGate(data, child, parents, scoring, *[(False,) * len(parents)] * 2)


def _all_binary(data: Observations, variables: Iterable[int]) -> bool:
    return all(len(data.levels[k]) == 2 for k in variables)
