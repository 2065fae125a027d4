"""Lesson 2: SpaceToBatchND and BatchToSpaceND in NumPy."""

import numpy as np

from convlab.core.tensors import Array
from convlab.course.exercises.table import Case, Rng, between, distinct, exercise, pair


def _padded_signal(rng: Rng) -> Case:
    block, length, front = between(rng, 2, 4), between(rng, 4, 9), between(rng, 0, 3)
    paddings = front, -(length + front) % block
    return {"x": distinct(rng, length), "block": block, "paddings": paddings}


@exercise(
    _padded_signal,
    "Pad first, with `np.pad`. Then phase `p` is the slice `[p::block]`.",
)
def deal(x: Array, block: int, paddings: tuple[int, int]) -> Array:
    padded = np.pad(x, paddings)
    return np.array([padded[phase::block] for phase in range(block)])


@exercise(
    lambda rng: {
        "phases": distinct(rng, between(rng, 2, 4), between(rng, 3, 4)),
        "crops": pair(rng, 2),
    },
    "Read `phases` column by column. Then mind a crop of 0: the slice `[:-0]` is empty.",
)
def interleave(phases: Array, crops: tuple[int, int]) -> Array:
    merged = phases.T.reshape(-1)
    return merged[crops[0] : len(merged) - crops[1]]


def image_in_blocks(rng: Rng) -> Case:
    block = between(rng, 2, 3)
    return {
        "x": distinct(rng, between(rng, 1, 3) * block, between(rng, 2, 3) * block),
        "block": block,
    }


@exercise(
    image_in_blocks,
    "A phase is `x[row::block, column::block]`. The column's offset counts faster than the row's.",
)
def deal_image(x: Array, block: int) -> Array:
    offsets = range(block)
    return np.array([x[row::block, column::block] for row in offsets for column in offsets])
