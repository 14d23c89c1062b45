"""Non-linear bases of a pair's features, learned by a small neural network."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from scipy.special import expit, logit

from bayestrust.core.tasks import checkpoint

_HIDDEN = 64
_BATCH = 256
_EPOCHS = 12
_STEPS = (60, 4000)
_RATE = 0.006
_DECAY = 0.3
# A feature that hardly varies is not magnified: what is left of it in a graph with a few large
# hubs is the trace of leaving each link out.
_LEAST_SPREAD = 0.1


class Network(NamedTuple):
    """One hidden layer of rectified units. Each output is the logit of one label."""

    centre: np.ndarray  # (features,)
    spread: np.ndarray
    inner: np.ndarray  # (features, hidden)
    inner_bias: np.ndarray
    outer: np.ndarray  # (hidden, labels)
    outer_bias: np.ndarray

    @classmethod
    def learn(
        cls,
        features: np.ndarray,
        labels: np.ndarray,
        importance: np.ndarray,
        rng: np.random.Generator,
    ) -> Network:
        """Minimise the cross-entropy of `labels` in [0, 1], each weighted by its `importance`."""
        count, width = features.shape
        usual = ((labels * importance).sum(axis=0) + 0.5) / (importance.sum(axis=0) + 1)
        centre = features.sum(axis=0, dtype=float).astype(f32) / f32(max(count, 1))
        variance = np.square(features - centre).sum(axis=0) / f32(max(count, 1))
        network = cls(
            centre,
            np.sqrt(variance + f32(_LEAST_SPREAD**2)),
            rng.standard_normal((width, _HIDDEN), f32) / f32(np.sqrt(width)),
            np.zeros(_HIDDEN, f32),
            np.zeros((_HIDDEN, len(usual)), f32),
            logit(usual).astype(f32),
        )
        if count:
            network._train(features, labels, importance, rng)
        return network

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self._forward(features)[2]

    def _forward(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        inputs = (features - self.centre) / self.spread
        hidden = np.maximum(inputs @ self.inner + self.inner_bias, 0)
        return inputs, hidden, hidden @ self.outer + self.outer_bias

    def _train(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        importance: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Adam with weight decay, at a rate that falls to zero."""
        count = len(features)
        steps, batch = int(np.clip(_EPOCHS * count // _BATCH, *_STEPS)), min(_BATCH, count)
        order = np.concatenate([rng.permutation(count) for _ in range(steps * batch // count + 1)])
        moments = [(np.zeros_like(array), np.zeros_like(array)) for array in self[2:]]
        for step, rows in enumerate(order[: steps * batch].reshape(steps, batch), start=1):
            inputs, hidden, logits = self._forward(features[rows])
            error = (expit(logits) - labels[rows]) * importance[rows] / batch
            blame = (error @ self.outer.T) * (hidden > 0)
            gradients = inputs.T @ blame, blame.sum(axis=0), hidden.T @ error, error.sum(axis=0)
            rate = _RATE * (1 - step / (steps + 1))
            unbiased = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            for array, gradient, (mean, square) in zip(self[2:], gradients, moments, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient * gradient - square)
                array -= rate * unbiased * mean / (np.sqrt(square) + 1e-7)
            for array in (self.inner, self.outer):
                array *= 1 - rate * _DECAY
            checkpoint(0)
