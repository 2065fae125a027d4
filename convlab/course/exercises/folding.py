"""Lesson 4: constants that disappear into a filter and a bias."""

from typing import Any

import numpy as np

from convlab.core.tensors import Array
from convlab.course.exercises.table import Answer, Case, Rng, between, digits, exercise, signed


def _filter(rng: Rng) -> Array:
    return signed(rng, 2, between(rng, 2, 3), between(rng, 2, 3))


def _normalised(rng: Rng) -> Case:
    w = _filter(rng)
    vectors = {name: signed(rng, w.shape[2]) for name in ("bias", "scale", "offset", "mean")}
    epsilon = float(rng.choice([0.25, 0.5, 1]))
    variance = rng.choice([1.0, 4.0, 16.0], w.shape[2]) - epsilon  # so that the root is whole
    return {"w": w, **vectors, "variance": variance, "epsilon": epsilon}


def _filter_and_bias(answer: Answer, case: Case) -> dict[str, Any]:
    w, bias = answer(*case.values())
    return {"the new filter": w, "the new bias": bias}


@exercise(
    _normalised,
    "Put `conv(x, w) + bias` for `y` in the formula, and collect what multiplies the convolution"
    " and what is added to it. The old bias is scaled too.",
    _filter_and_bias,
)
def fold_norm(
    w: Array, bias: Array, scale: Array, offset: Array, mean: Array, variance: Array, epsilon: float
) -> tuple[Array, Array]:
    factor = scale / np.sqrt(variance + epsilon)
    return w * factor, (bias - mean) * factor + offset


def _scaled_input(rng: Rng) -> Case:
    w = _filter(rng)
    return {"w": w, "factor": digits(rng, w.shape[1])}


@exercise(
    _scaled_input,
    "NumPy lines a vector up with the last axis, which is the output channel."
    " This one belongs on the axis before it.",
)
def fold_input_scale(w: Array, factor: Array) -> Array:
    return w * factor[:, None]


def _shifted_input(rng: Rng) -> Case:
    w = _filter(rng)
    return {"w": w, "bias": signed(rng, w.shape[2]), "shift": digits(rng, w.shape[1])}


@exercise(
    _shifted_input,
    "`conv(x + shift) = conv(x) + conv(shift)`, and every window of the second term holds the same"
    " values. With padding the windows at the edges would not, and the rewrite would be wrong.",
)
def fold_input_shift(w: Array, bias: Array, shift: Array) -> Array:
    return np.asarray(bias + (w * shift[:, None]).sum(axis=(0, 1)))
