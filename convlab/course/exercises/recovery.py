"""Lesson 3: from a dilated convolution to its chain, and back."""

from typing import Any

import numpy as np

from convlab.core.builder import Builder
from convlab.core.execute import run
from convlab.course.exercises.table import Answer, Case, Pair, Rng, between, exercise, pair


def _wanted_conv(rng: Rng) -> Case:
    return {"length": between(rng, 5, 9), "rate": between(rng, 2, 4), "padding": pair(rng, 2)}


def _chain_output(answer: Answer, case: Case) -> dict[str, Any]:
    """Many amounts are right, so it is the chain's output that is compared."""
    paddings, crops = answer(*case.values())
    b, length, rate = Builder(), case["length"], case["rate"]
    y = b.space_to_batch(b.input((1, length, 1)), rate, [paddings])
    y = b.batch_to_space(b.conv(y, [[[10]], [[1]]]), rate, [crops])
    x = np.arange(1, length + 1).reshape(1, -1, 1)
    return {"the chain's output": run(b.build(y), {"x": x})[y].ravel()}


@exercise(
    _wanted_conv,
    "`-n % rate` more cells make `n` a multiple of the rate."
    " Add them at the back, and crop as many.",
    _chain_output,
)
def chain_amounts(length: int, rate: int, padding: Pair) -> tuple[Pair, Pair]:
    front, back = padding
    fill = -(front + length + back) % rate
    return (front, back + fill), (0, fill)


def _padded_inside(rng: Rng) -> Case:
    block, inner_pad, beyond = between(rng, 2, 4), pair(rng, 2), pair(rng, 2)
    crops = tuple(block * zeros + more for zeros, more in zip(inner_pad, beyond))
    paddings = tuple(more + between(rng, 1, 4) for more in beyond)
    return {"block": block, "paddings": paddings, "inner_pad": inner_pad, "crops": crops}


@exercise(
    _padded_inside,
    "Each zero of the inner Pad becomes `block` zeros of the output, and uses up that much of the"
    " crop. Only the rest of the crop comes off the padding.",
)
def recovered_padding(block: int, paddings: Pair, inner_pad: Pair, crops: Pair) -> Pair:
    front, back = (p - (c - block * q) for p, q, c in zip(paddings, inner_pad, crops))
    return front, back


@exercise(
    lambda rng: {
        "block": between(rng, 2, 4),
        "dilation": between(rng, 1, 3),
        "padding": between(rng, 0, 3),
    },
    "One step in a phase is `block` steps in the input. That holds between taps, and in the zeros.",
)
def seen_from_outside(block: int, dilation: int, padding: int) -> Pair:
    return block * dilation, block * padding
