"""Lesson 10: layouts, paddings and labels across frameworks."""

import numpy as np

from convlab.core.tensors import Array
from convlab.course.exercises.table import Case, Pair, Rng, between, distinct, exercise


@exercise(
    lambda rng: {"w": distinct(rng, *(between(rng, 1, 2) for _ in range(3)), 2)},
    "`w.transpose` takes, for each new axis in turn, the number of the old one.",
)
def to_keras_filter(w: Array) -> Array:
    return w.transpose(2, 3, 1, 0)


def _strided_axis(rng: Rng) -> Case:
    return {
        "length": between(rng, 4, 9),
        "kernel": between(rng, 1, 5),
        "stride": between(rng, 1, 3),
    }


@exercise(
    _strided_axis,
    "Find where the last window ends, and how far that is past the input, if at all."
    " The back gets the odd zero.",
)
def strided_same(length: int, kernel: int, stride: int) -> Pair:
    last_start = (length - 1) // stride * stride
    total = max(last_start + kernel - length, 0)
    return total // 2, total - total // 2


def _scores(rng: Rng) -> Case:
    shape = between(rng, 2, 5), 3
    return {"ours": distinct(rng, *shape), "theirs": distinct(rng, *shape)}


@exercise(_scores, "A model chooses the class with the largest score in the row.")
def label_agreement(ours: Array, theirs: Array) -> float:
    return float(np.mean(ours.argmax(1) == theirs.argmax(1)))
