"""Lesson 9: scattering, and the two convolutions that do the same."""

import numpy as np

from convlab.core.tensors import Array
from convlab.course.exercises.table import Case, Rng, between, digits, exercise


def _signal_and_filter(rng: Rng) -> Case:
    x, w = digits(rng, between(rng, 2, 4)), digits(rng, between(rng, 2, 4))
    return {"x": x, "w": w, "stride": between(rng, 1, 3)}


@exercise(
    _signal_and_filter,
    "Start from zeros that reach to the end of the last copy. Then add each copy in its place.",
)
def scatter(x: Array, w: Array, stride: int) -> Array:
    y = np.zeros((len(x) - 1) * stride + len(w))
    for i, cell in enumerate(x):
        y[i * stride : i * stride + len(w)] += cell * w
    return y


def _window(rng: Rng) -> Case:
    return {"kernel": between(rng, 1, 5), "stride": between(rng, 1, 4)}


@exercise(
    lambda rng: {"x": digits(rng, between(rng, 2, 4)), **_window(rng)},
    "The zeros go between the cells, so none follows the last. Then pad both ends.",
)
def spread_out(x: Array, kernel: int, stride: int) -> Array:
    spread = np.zeros((len(x) - 1) * stride + 1)
    spread[::stride] = x
    return np.pad(spread, kernel - 1)


@exercise(_window, "Phase p takes the weights p, p + stride, and so on. It may have none.")
def terms_by_phase(kernel: int, stride: int) -> Array:
    return np.array([len(range(phase, kernel, stride)) for phase in range(stride)])
