"""The model of the link that one user would give another: ordered probits on MLP scores."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayestrust.data.links import Links
from bayestrust.data.scale import Scale
from bayestrust.ordinal import Priors, Sampling
from bayestrust.trust.signed.cross_fitting import cross_fit_scores
from bayestrust.trust.signed.features import EdgeFeatures
from bayestrust.trust.signed.mlp import MLP
from bayestrust.trust.signed.submodels import (
    PARTS,
    OrdinalSubmodel,
    SubmodelInputs,
    WeightPrediction,
    build_submodels,
    expected_weight,
    sample_submodels,
)

# Biases are held at 0, since users' levels come in through the features. A free bias would let a
# link be read back from its difference from the user's statistics without that link.
_PRIORS = dict.fromkeys(PARTS, Priors(rank=0, features=0, effect=1e-6, feature=1e-6))
_REVERSE_CUTS = (0, 0.15, 0.25, 0.45, 0.75)


@dataclass(frozen=True, eq=False)
class SignedModel:
    """The MLPs, and the submodels that take their scores as covariates."""

    mlps: list[MLP]
    submodels: dict[str, OrdinalSubmodel]
    reverse_cuts: tuple[float, ...]  # the weights that divide reverse links into classes
    max_degree: int  # of the edge features that the MLPs learned from

    @classmethod
    def fit(
        cls,
        links: Links,
        features: EdgeFeatures,
        sampling: Sampling,
        *,
        seed: int,
        n_jobs: int,
        progress: bool,
    ) -> SignedModel:
        links = links.select(links.outgoing.entry)  # by source, for the speed of the features
        mlps, scores = cross_fit_scores(
            links, features, seed=seed, n_jobs=n_jobs, progress=progress
        )
        model = cls(mlps, {}, _REVERSE_CUTS, features.max_degree)
        inputs = model._inputs(features, links.source, links.target, scores)
        submodels = build_submodels(links.weight, inputs, _PRIORS)
        sampled = sample_submodels(submodels, sampling, seed=seed, n_jobs=n_jobs, progress=progress)
        return replace(model, submodels=sampled)

    @property
    def scale(self) -> Scale:
        """The levels of both signs, rising."""
        scales = [self.submodels[sign].scale for sign in self._signs]
        fields = ((scale.levels, scale.floors, scale.ceilings) for scale in scales)
        return Scale(*map(np.concatenate, zip(*fields, strict=True)))

    def predict(
        self, features: EdgeFeatures, source: np.ndarray, target: np.ndarray
    ) -> WeightPrediction:
        """The distribution of each pair's weight over `scale`, from the MLPs' mean scores."""
        matrix = features.matrix(source, target)
        scores = np.mean([mlp.logits(matrix) for mlp in self.mlps], axis=0)
        inputs = self._inputs(features, source, target, scores)
        by_part = {part: model.predict(inputs[part]) for part, model in self.submodels.items()}
        # The levels of the sign's submodel are the signs that occur, in the same order.
        p_sign = dict(zip(self._signs, by_part["sign"].probabilities.T, strict=True))
        return WeightPrediction(
            np.hstack([p[:, None] * by_part[sign].probabilities for sign, p in p_sign.items()]),
            expected_weight({part: found.expected for part, found in by_part.items()}),
        )

    @property
    def _signs(self) -> list[str]:
        return [sign for sign in ("negative", "positive") if sign in self.submodels]

    def _inputs(
        self, features: EdgeFeatures, source: np.ndarray, target: np.ndarray, scores: np.ndarray
    ) -> dict[str, SubmodelInputs]:
        """Each part's covariates, and the two groups that scale its noise.

        One group is a user: a sign is as predictable as its target, and a size as its source.
        The other is the class of the reverse link, where 0 means that there is none.
        """
        reverse, n_classes = features.reverse_weight(source, target), len(self.reverse_cuts) + 2
        reverse_class = np.where(
            np.isnan(reverse), 0, np.searchsorted(self.reverse_cuts, reverse) + 1
        )
        class_at_least = reverse_class[:, None] >= np.arange(1, n_classes)
        inputs = {}
        for part, score in zip(PARTS, scores.T, strict=True):
            if part == "sign":
                # Trust is almost never returned with distrust, so nothing would bound the slopes
                # of the classes here.
                user, covariates = target, score[:, None]
            else:
                user, covariates = source, np.column_stack([score, class_at_least])
            inputs[part] = SubmodelInputs(
                user, reverse_class, covariates, features.n_users, n_classes
            )
        return inputs
