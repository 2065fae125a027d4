"""Lesson 1: windows, padding and the receptive field."""

import numpy as np

from convlab.core.tensors import Array
from convlab.course.exercises.table import Case, Rng, between, digits, exercise, signed


def _signal_and_filter(rng: Rng) -> Case:
    kernel, stride, dilation = between(rng, 2, 3), between(rng, 1, 3), between(rng, 1, 3)
    x = digits(rng, (kernel - 1) * dilation + between(rng, 2, 6))
    return {"x": x, "w": signed(rng, kernel), "stride": stride, "dilation": dilation}


@exercise(
    _signal_and_filter,
    "A window that starts at `s` is the slice `x[s : s + span : dilation]`."
    " The last one that fits starts at `len(x) - span`.",
)
def conv1d(x: Array, w: Array, stride: int, dilation: int) -> Array:
    span = (len(w) - 1) * dilation + 1
    starts = range(0, len(x) - span + 1, stride)
    return np.array([x[start : start + span : dilation] @ w for start in starts])


@exercise(
    lambda rng: {"kernel": between(rng, 1, 6), "dilation": between(rng, 1, 5)},
    "Without padding the output is `span - 1` cells shorter than the input."
    " Share that out, and try a kernel of 2.",
)
def same_padding(kernel: int, dilation: int) -> tuple[int, int]:
    total = (kernel - 1) * dilation
    return total // 2, total - total // 2


def _stack(rng: Rng) -> Case:
    layers = range(between(rng, 1, 4))
    kernels = [between(rng, 2, 5) for _ in layers]
    return {"kernels": kernels, "dilations": [between(rng, 1, 8) for _ in layers]}


@exercise(_stack, "Start from one cell. By how many cells does each layer widen it?")
def field_width(kernels: list[int], dilations: list[int]) -> int:
    return 1 + sum((kernel - 1) * dilation for kernel, dilation in zip(kernels, dilations))
