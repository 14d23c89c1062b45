"""A small multilayer perceptron, which turns a pair's edge features into scores."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from scipy.special import expit, logit

from bayestrust.core.tasks import checkpoint

_HIDDEN_UNITS = 64
_BATCH_SIZE = 256
_EPOCHS = 12
_MIN_STEPS, _MAX_STEPS = 60, 4000
_LEARNING_RATE = 0.006
_WEIGHT_DECAY = 0.3
# Adam's moving averages move by these shares, 1 - beta1 and 1 - beta2, in each step.
_MEAN_RATE, _SQUARE_RATE = 0.1, 0.01
_EPSILON = 1e-7
# Standardising must not magnify a feature that hardly varies. In a graph with a few large hubs,
# its only variation is that of leaving each link out, which would give the link away.
_MIN_SD = 0.1


class _Activations(NamedTuple):
    inputs: np.ndarray
    hidden: np.ndarray
    logits: np.ndarray


class MLP(NamedTuple):
    """Standardised inputs, one hidden layer of ReLUs, and one logit for each label."""

    input_mean: np.ndarray  # (features,)
    input_sd: np.ndarray
    hidden_weights: np.ndarray  # (features, hidden units)
    hidden_bias: np.ndarray
    output_weights: np.ndarray  # (hidden units, labels)
    output_bias: np.ndarray

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        labels: np.ndarray,
        loss_weights: np.ndarray,
        rng: np.random.Generator,
    ) -> MLP:
        """Minimise the cross-entropy of `labels` in [0, 1], each weighted by `loss_weights`."""
        count, width = features.shape
        base_rate = ((labels * loss_weights).sum(axis=0) + 0.5) / (loss_weights.sum(axis=0) + 1)
        mean = features.sum(axis=0, dtype=float).astype(f32) / f32(max(count, 1))
        variance = np.square(features - mean).sum(axis=0) / f32(max(count, 1))
        mlp = cls(
            input_mean=mean,
            input_sd=np.sqrt(variance + f32(_MIN_SD**2)),
            hidden_weights=rng.standard_normal((width, _HIDDEN_UNITS), f32) / f32(np.sqrt(width)),
            hidden_bias=np.zeros(_HIDDEN_UNITS, f32),
            output_weights=np.zeros((_HIDDEN_UNITS, len(base_rate)), f32),
            output_bias=logit(base_rate).astype(f32),
        )
        if count:
            mlp._train(features, labels, loss_weights, rng)
        return mlp

    def logits(self, features: np.ndarray) -> np.ndarray:
        """The outputs, as (rows, labels)."""
        return self._forward(features).logits

    def _forward(self, features: np.ndarray) -> _Activations:
        inputs = (features - self.input_mean) / self.input_sd
        hidden = np.maximum(inputs @ self.hidden_weights + self.hidden_bias, 0)
        return _Activations(inputs, hidden, hidden @ self.output_weights + self.output_bias)

    def _parameters(self) -> tuple[np.ndarray, ...]:
        return self.hidden_weights, self.hidden_bias, self.output_weights, self.output_bias

    def _gradients(
        self, features: np.ndarray, labels: np.ndarray, loss_weights: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The gradient of a batch's mean loss for each of `_parameters`, by backpropagation."""
        inputs, hidden, logits = self._forward(features)
        d_logits = (expit(logits) - labels) * loss_weights / len(features)
        d_hidden = (d_logits @ self.output_weights.T) * (hidden > 0)
        return inputs.T @ d_hidden, d_hidden.sum(axis=0), hidden.T @ d_logits, d_logits.sum(axis=0)

    def _train(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        loss_weights: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Adam with decoupled weight decay, in place, at a rate that falls linearly to zero."""
        count = len(features)
        steps = int(np.clip(_EPOCHS * count // _BATCH_SIZE, _MIN_STEPS, _MAX_STEPS))
        batch = min(_BATCH_SIZE, count)
        order = np.concatenate([rng.permutation(count) for _ in range(steps * batch // count + 1)])
        parameters = self._parameters()
        moments = [(np.zeros_like(array), np.zeros_like(array)) for array in parameters]
        for step, rows in enumerate(order[: steps * batch].reshape(steps, batch), start=1):
            gradients = self._gradients(features[rows], labels[rows], loss_weights[rows])
            rate = _LEARNING_RATE * (1 - step / (steps + 1))
            correction = (1 - (1 - _SQUARE_RATE) ** step) ** 0.5 / (1 - (1 - _MEAN_RATE) ** step)
            for array, gradient, (mean, square) in zip(parameters, gradients, moments, strict=True):
                mean += _MEAN_RATE * (gradient - mean)
                square += _SQUARE_RATE * (gradient * gradient - square)
                array -= rate * correction * mean / (np.sqrt(square) + _EPSILON)
            for array in (self.hidden_weights, self.output_weights):
                array *= 1 - rate * _WEIGHT_DECAY
            checkpoint(0)
