"""Noisy-OR and noisy-AND-NOT as a mechanism, and the signs that an unsigned edge may take."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import expit, log_expit, logsumexp

from bayestrust.causal.evidence.family import family_evidence
from bayestrust.causal.evidence.importance import sampled_evidence, weighted_hazards
from bayestrust.causal.evidence.laplace import find_modes, laplace_by_forms
from bayestrust.causal.evidence.noisy_or import FamilyCounts, MarginalLikelihood
from bayestrust.causal.mechanisms.base import Mechanism, resample
from bayestrust.causal.observations import FamilyRows, Values, distinct_rows
from bayestrust.causal.priors import PriorMixture, prior_mixture

_MAX_INTEGRATED_FORMS = 16
_NEGLIGIBLE_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class NoisyGate(Mechanism):
    """Its parameters are the log odds of the weights: the backgrounds, and then the causes."""

    preventive: tuple[bool, ...] = ()  # by cause
    inverted: tuple[bool, ...] = ()  # by cause: it acts at its first level, not at its second
    strata: tuple[int, ...] = ()  # parents that are no causes: each configuration has a background

    kind = "noisy-OR"

    @property
    def name(self) -> str:
        """With the level at which each cause acts."""
        acts = [
            f"{self.data.variables[k]}={self.data.levels[k][not inverted]} "
            + ("prevents" if prevents else "produces")
            for k, prevents, inverted in zip(
                self.causes, self.preventive, self.inverted, strict=True
            )
        ]
        kind = "noisy-AND-NOT" if all(self.preventive) else self.kind
        if self.strata:
            kind += f" on a table of {', '.join(str(self.data.variables[k]) for k in self.strata)}"
        return f"{kind}: {', '.join(acts)}" if acts else "background rate"

    @property
    def causes(self) -> tuple[int, ...]:
        return tuple(k for k in self.parents if k not in self.strata)

    @property
    def n_backgrounds(self) -> int:
        return self.n_configurations(self.strata)

    @property
    def n_parameters(self) -> int:
        return self.n_backgrounds + len(self.causes)

    @cached_property
    def prevents(self) -> np.ndarray:
        """By weight."""
        return np.array([False] * self.n_backgrounds + list(self.preventive))

    @cached_property
    def mixture(self) -> PriorMixture:
        prevented = self.child in self.scoring.only_prevented
        return prior_mixture(self.scoring.prior, self.preventive, prevented, self.n_backgrounds)

    def present(self, values: Values) -> np.ndarray:
        """Which weights act in each row."""
        stratum = self.data.configurations(self.strata, values)
        acting = [values[k] != flip for k, flip in zip(self.causes, self.inverted, strict=True)]
        backgrounds = (stratum == k for k in range(self.n_backgrounds))
        return np.stack(np.broadcast_arrays(*backgrounds, *acting), axis=-1)

    def counts(self, rows: FamilyRows) -> FamilyCounts:
        present = np.broadcast_to(self.present(rows.values), (len(rows.counts), self.n_parameters))
        first, codes = distinct_rows(present.T, len(present))
        outcome = rows.values[self.child]
        tallies = (
            np.bincount(codes, rows.counts * x).astype(float) for x in (outcome, 1 - outcome)
        )
        return FamilyCounts(np.ascontiguousarray(present[first]), self.prevents, *tallies)

    def evidence(self, rows: FamilyRows) -> MarginalLikelihood:
        family, scoring = self.counts(rows), self.scoring
        if not self.strata:
            prevented = self.child in scoring.only_prevented
            return family_evidence(family, scoring.prior, scoring.draws, scoring.rng, prevented)
        shapes = self.mixture.beta_shapes()
        modes = find_modes(family, shapes)
        found = sampled_evidence(family, shapes, modes, scoring.draws, scoring.rng(*family))
        return found._replace(log_evidence=found.log_evidence + self.mixture.log_scale[0])

    def draw(self, rows: FamilyRows, n: int, rng: np.random.Generator) -> np.ndarray:
        shapes = self.mixture.beta_shapes()
        hazards, log_ratios = weighted_hazards(self.counts(rows), shapes, 8 * n + 500, rng)
        theta = (hazards + np.log(-np.expm1(-np.maximum(hazards, 1e-300)))).T
        return theta[resample(log_ratios + self._log_tilt(theta), n, rng)]

    def predict(self, theta: np.ndarray, values: Values) -> np.ndarray:
        present, log_complement = self.present(values).astype(float), log_expit(-theta)
        no_cause, no_preventer = (
            (present @ (log_complement * side)[..., None])[..., 0]
            for side in (~self.prevents, self.prevents)
        )
        chance = -np.expm1(no_cause) * np.exp(no_preventer)
        return np.stack([1 - chance, chance], axis=-1)

    def log_prior(self, theta: np.ndarray) -> np.ndarray:
        a, b = self.mixture.beta_shapes()
        return log_expit(theta) @ a + log_expit(-theta) @ b + self._log_tilt(theta)

    def _log_tilt(self, theta: np.ndarray) -> np.ndarray:
        return logsumexp(self.mixture.log_scale + expit(theta) @ self.mixture.tilt.T, axis=1)


@dataclass(frozen=True, eq=False)
class GateForms:
    """Equally likely gates on the same causes, which differ in their signs and acting levels."""

    gate: NoisyGate  # with no cause inverted
    preventive: np.ndarray  # (forms, causes) bool
    inverted: np.ndarray

    @classmethod
    def of(cls, gate: NoisyGate, signs: list[int]) -> GateForms:
        """With no sign given, all causes produce or all prevent: recoding maps these to each other.

        Beside signed causes, each unsigned one takes either sign.
        """
        levels = list(product(*([False] if sign else [False, True] for sign in signs)))
        kinds = list(product(*([sign < 0] if sign else [False, True] for sign in signs)))
        if signs and not any(signs):
            kinds = [kinds[0], kinds[-1]]
        forms = np.array(list(product(kinds, levels)), bool)
        return cls(gate, forms[:, 0], forms[:, 1])

    def __getitem__(self, form: int) -> NoisyGate:
        preventive, inverted = self.preventive[form].tolist(), self.inverted[form].tolist()
        return replace(self.gate, preventive=tuple(preventive), inverted=tuple(inverted))

    def evidences(self, rows: FamilyRows) -> tuple[MarginalLikelihood, np.ndarray]:
        """The mean evidence, and each form's log evidence.

        Laplace's method picks the forms that matter. These are integrated in full, and their mean
        correction is applied to the rest.
        """
        n_forms, draws = len(self.preventive), self.gate.scoring.draws
        if len(self.gate.causes) <= 1 and not self.gate.strata:
            values, chosen = np.zeros(n_forms), np.arange(n_forms)
        else:
            values = self._laplace(rows)
            if not draws:
                mean = float(np.logaddexp.reduce(values)) - math.log(n_forms)
                return MarginalLikelihood(mean, 0.0, "Laplace"), values
            chosen = np.argsort(-values, kind="stable")[:_MAX_INTEGRATED_FORMS]
            chosen = chosen[values[chosen] > values.max() + math.log(_NEGLIGIBLE_SHARE)]
        shares = np.exp(values - np.logaddexp.reduce(values))
        found = [self._sharing(form, shares[form]).evidence(rows) for form in chosen.tolist()]
        corrections = np.array([one.log_evidence for one in found]) - values[chosen]
        exact = values[chosen] + corrections
        values += corrections.mean()
        values[chosen] = exact
        total = float(np.logaddexp.reduce(values))
        shares = np.exp(values - total)
        rest = max(1 - shares[chosen].sum(), 0.0)
        error = shares[chosen] @ [one.error for one in found] + rest * max(corrections.std(), 0.1)
        methods = {one.method for one in found} | ({"sampling"} if rest > 1e-5 else set())
        return MarginalLikelihood(
            total - math.log(n_forms), float(error), roughest(methods)
        ), values

    def _sharing(self, form: int, share: float) -> NoisyGate:
        """The form, with its share of the draws."""
        scoring = self.gate.scoring
        draws = max(round(scoring.draws * share), min(scoring.draws, 1000))
        return replace(self[form], scoring=scoring._replace(draws=draws))

    def _laplace(self, rows: FamilyRows) -> np.ndarray:
        mixture, backgrounds = self.gate.mixture, ((0, 0), (self.gate.n_backgrounds, 0))
        preventive, inverted = (np.pad(x, backgrounds) for x in (self.preventive, self.inverted))
        found = laplace_by_forms(
            self.gate.counts(rows), mixture.beta_shapes(), preventive, inverted
        )
        return found + mixture.log_scale[0]


def roughest(methods: set[str]) -> str:
    """The method to name for a sum of terms that were found by several."""
    return max(methods, key=["exact", "quadrature", "sampling", "Laplace"].index)
