"""DepthToSpace and SpaceToDepth with the channels first.

With `channel_major`, as in PyTorch, the cells of one block are neighbouring channels. Without it,
as in TensorFlow, the channels of one cell are.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.builder import Builder
from convlab.core.node import Node
from convlab.core.op import OPS, REQUIRED, Call
from convlab.core.reads import Place, Read, ravel, unravel
from convlab.core.tensors import Array, Tensor, TensorType
from convlab.ops.base import define, undone_by

_CHANNELS_LAST = {"PixelShuffle": "DepthToSpace", "PixelUnshuffle": "SpaceToDepth"}
_TO_LAST, _TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def _shuffled_type(call: Call) -> TensorType:
    shape, op = call.shape(rank=4), _CHANNELS_LAST[call.node.op]
    attrs = {"block_size": call["block_size"], "data_format": "NHWC"}
    operand = Tensor(call.like([shape[axis] for axis in _TO_LAST]))
    result = OPS[op].infer(Call(Node(call.node.name, call.node.op, (), attrs), [operand]))
    assert isinstance(result, TensorType) and result.shape
    return replace(result, shape=tuple(result.shape[axis] for axis in _TO_FIRST))


def _depth_digits(call: Call, channel: Any, row: Any, column: Any) -> list[Any]:
    return [channel, row, column] if call["channel_major"] else [row, column, channel]


def _shuffle(call: Call) -> Array:
    (n, depth, h, w), b = call.array().shape, call["block_size"]
    split = call.array().reshape(n, *_depth_digits(call, depth // b**2, b, b), h, w)
    order = (0, 1, 4, 2, 5, 3) if call["channel_major"] else (0, 3, 4, 1, 5, 2)
    return split.transpose(order).reshape(n, depth // b**2, h * b, w * b)


def _unshuffle(call: Call) -> Array:
    (n, c, h, w), b = call.array().shape, call["block_size"]
    split = call.array().reshape(n, c, h // b, b, w // b, b)
    moved = split.transpose(0, *_depth_digits(call, 1, 3, 5), 2, 4)
    return moved.reshape(n, c * b * b, h // b, w // b)


def _shuffle_reads(call: Call, at: Place) -> list[Read]:
    (n, c, h, w), b = at.cells, call["block_size"]
    depth = ravel(_depth_digits(call, c, h % b, w % b), _depth_digits(call, at.shape[1], b, b))
    return [Read(0, (n, depth, h // b, w // b))]


def _unshuffle_reads(call: Call, at: Place) -> list[Read]:
    (n, depth, h, w), b = at.cells, call["block_size"]
    digits = unravel(depth, _depth_digits(call, call.shape(rank=4)[1], b, b))
    c, row, column = digits if call["channel_major"] else (digits[2], *digits[:2])
    return [Read(0, (n, c, h * b + row, w * b + column))]


def _decompose(b: Builder, call: Call) -> str:
    """TensorFlow's op, with the channels put in its order on the side that has the more of them."""
    name, block, spreads = call.node.name, call["block_size"], call.node.op == "PixelShuffle"

    def reordered(deep: str) -> str:
        if not call["channel_major"] or (depth := b.shape(deep)[3]) == block**2:
            return deep
        if not isinstance(depth, int):
            raise call.error("this format needs it spelled out, for which channels must be fixed")
        order = np.arange(depth, dtype="int32").reshape(-1, block**2).T.ravel()
        order = order if spreads else order.argsort().astype("int32")
        return b.op("GatherV2", deep, order, 3, name=f"{name}/channels")

    x = b.transpose(call.node.inputs[0], _TO_LAST, f"{name}/channels_last")
    op = _CHANNELS_LAST[call.node.op]
    y = b.op(op, reordered(x) if spreads else x, block_size=block, name=f"{name}/blocks")
    return b.transpose(y if spreads else reordered(y), _TO_FIRST, f"{name}/channels_first")


_SHARED: dict[str, Any] = {
    "attrs": {"block_size": REQUIRED, "channel_major": True},
    "role": "move",
    "decompose": _decompose,
}
define(
    "PixelShuffle",
    _shuffled_type,
    _shuffle,
    undone_by("PixelUnshuffle"),
    reads=_shuffle_reads,
    **_SHARED,
)
define(
    "PixelUnshuffle",
    _shuffled_type,
    _unshuffle,
    undone_by("PixelShuffle"),
    reads=_unshuffle_reads,
    **_SHARED,
)
