"""Lesson 8: levels, integer sums and blocks."""

import numpy as np

from convlab.core.tensors import Array
from convlab.course.exercises.interleaving import image_in_blocks
from convlab.course.exercises.table import Case, Rng, between, exercise, pair, signed


def _reals(rng: Rng) -> Case:
    scale = float(rng.choice([0.1, 0.25, 0.5]))
    steps = rng.integers(-170, 170, 6) + rng.choice([-0.4, 0.0, 0.4], 6)  # never a tie
    return {"x": steps * scale, "scale": scale, "zero_point": between(rng, -40, 40)}


@exercise(
    _reals,
    "Solve `real = scale * (level - zero_point)` for the level. Clamp before any cast to int8,"
    " which would wrap around.",
)
def to_levels(x: Array, scale: float, zero_point: int) -> Array:
    return np.asarray(np.clip(np.round(x / scale) + zero_point, -128, 127), "int8")


def _int8_layer(rng: Rng) -> Case:
    return {
        "levels": rng.integers(-128, 128, between(rng, 3, 5)).astype("int8"),
        "zero_point": int(rng.choice([-128, -10, 7, 40])),
        "w": signed(rng, 2).astype("int8"),
        "padding": pair(rng, 1),
    }


@exercise(
    _int8_layer,
    "Widen to int32 first, or the arithmetic wraps around. Subtract the zero point before you pad"
    " with zeros.",
)
def int32_sums(levels: Array, zero_point: int, w: Array, padding: tuple[int, int]) -> Array:
    steps = np.pad(levels.astype("int32") - zero_point, padding)
    return np.correlate(steps, w.astype("int32"))


@exercise(
    image_in_blocks,
    "Split each axis in two with `reshape`: which block, and where in the block. Then bring the"
    " two axes of the second kind to the end.",
)
def space_to_depth(x: Array, block: int) -> Array:
    rows, columns = x.shape[0] // block, x.shape[1] // block
    blocks = x.reshape(rows, block, columns, block).transpose(0, 2, 1, 3)
    return blocks.reshape(rows, columns, block * block)
