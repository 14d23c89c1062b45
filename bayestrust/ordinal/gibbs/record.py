"""Keeping a chain's draws compactly."""

import mmap

import numpy as np
from numpy import float32 as f32

from bayestrust.core.compiled import fast_kernel
from bayestrust.core.parallel import blocks
from bayestrust.ordinal import fastmath
from bayestrust.ordinal.gibbs.state import SideState
from bayestrust.ordinal.priors import BIAS, NOISE


class SideRecord:
    """One chain's draws for one side, with draws along the first axis."""

    def __init__(self, side: SideState, draws: int) -> None:
        dims, entities = side.value.shape
        self.bias = returnable((draws, entities), f32)
        self.packed = [returnable((draws, entities), np.int8) for _ in range(dims)]
        self.step = np.empty((draws, dims), f32)
        self.coefficient = np.empty((draws, *side.coefficient.shape), f32)
        self.prior_sd = np.empty((draws, dims), f32)
        self.noise_shape = np.empty(draws, f32)

    def keep(self, side: SideState, draw: int, walk: np.ndarray | None = None) -> None:
        """`walk` is how far each bias has moved by its last visit."""
        value = side.value
        if walk is not None:
            value = value.copy()
            value[: 1 + side.repeats_bias] += walk
        self.bias[draw] = value[BIAS]
        codes, self.step[draw] = _pack(value, side.precision)
        for packed, row in zip(self.packed, codes, strict=True):
            packed[draw] = row
        self.coefficient[draw], self.prior_sd[draw] = side.coefficient, side.prior_sd
        self.noise_shape[draw] = side.noise_shape[0]


def returnable(shape: tuple[int, int], dtype: type) -> np.ndarray:
    """An array whose memory goes back to the system when it is dropped. malloc would keep it."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size), dtype).reshape(shape)


@fast_kernel
def _pack(value: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round half the log precisions, then each factor, to 255 even steps that span them."""
    codes, steps = np.empty(value.shape, np.int8), np.empty(len(value), f32)
    log_inverse_sd = np.empty_like(precision)
    for entity in range(len(precision)):
        log_inverse_sd[entity] = f32(0.5) * fastmath.log(precision[entity])
    for dim in range(len(value)):
        row, rounded, largest = (
            log_inverse_sd if dim == NOISE else value[dim],
            codes[dim],
            f32(1e-20),
        )
        for entity in range(len(row)):
            largest = max(largest, abs(row[entity]))
        step = steps[dim] = largest / f32(127)
        for entity in range(len(row)):
            rounded[entity] = np.int32(np.rint(row[entity] / step))
    return codes, steps


def transpose_into(target: np.ndarray, source: np.ndarray, chain: int) -> None:
    """Write one chain's (draws, entities) into its columns of (entities, draws)."""
    draws = slice(chain * len(source), (chain + 1) * len(source))
    for entities in blocks(len(target), 1024):
        target[entities, draws] = source[:, entities].T


def draws_last(chains: list[np.ndarray]) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(np.concatenate(chains), 0, -1))
