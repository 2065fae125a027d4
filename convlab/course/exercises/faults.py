"""Lesson 5: where the converter's guess goes wrong, and by how much."""

import numpy as np

from convlab.core.tensors import Array
from convlab.course.exercises.table import Case, Pair, Rng, between, digits, exercise, pair, signed


def _causal_output(rng: Rng) -> Case:
    x, w = digits(rng, between(rng, 6, 8)), signed(rng, between(rng, 2, 4))
    return {"x": x, "w": w, "rate": between(rng, 2, 3)}


@exercise(
    _causal_output,
    "The converted model pads as SAME does, whatever the chain said. Pad `x` like that, and slide"
    " the dilated window over it.",
)
def converted_output(x: Array, w: Array, rate: int) -> Array:
    total = (len(w) - 1) * rate
    padded = np.pad(x, (total // 2, total - total // 2))
    starts = range(len(padded) - total)
    return np.array([padded[start : start + total + 1 : rate] @ w for start in starts])


def _any_chain(rng: Rng) -> Case:
    kernel, rate, crops = between(rng, 2, 4), between(rng, 2, 3), pair(rng, 2)
    total = (kernel - 1) * rate
    same = total // 2, total - total // 2
    nets = [
        same,
        same,
        same,
        (0, 0),
        (0, 0),
        (total, 0),
        same[::-1],
        (1, -1),
        (-1, 1),
        pair(rng, 3),
    ]
    net = nets[between(rng, 0, len(nets) - 1)]
    crops = max(crops[0], -net[0]), max(crops[1], -net[1])
    paddings = net[0] + crops[0], net[1] + crops[1]
    return {"kernel": kernel, "rate": rate, "paddings": paddings, "crops": crops}


@exercise(
    _any_chain,
    "The true padding is paddings minus crops, on each side. The guess is right if that is (0, 0),"
    " or is what SAME pads. The right total is not enough.",
)
def guess_is_right(kernel: int, rate: int, paddings: Pair, crops: Pair) -> bool:
    total = (kernel - 1) * rate
    true_padding = paddings[0] - crops[0], paddings[1] - crops[1]
    return true_padding in [(0, 0), (total // 2, total - total // 2)]
