"""Moves that trade spatial blocks for batch entries or channels."""

import math

from convlab.core.op import REQUIRED, Call
from convlab.core.reads import Place, Read, ravel, unravel
from convlab.core.sizes import Size, divide_exactly
from convlab.core.tensors import Array, TensorType, format_shape
from convlab.ops.base import define, undone_by
from convlab.ops.padding import amounts, padded, real_zero

PAIR_OPS = ("SpaceToBatchND", "BatchToSpaceND")


def _block(call: Call) -> list[int]:
    block = call.ints(1)
    if not block or min(block) < 1:
        raise call.error(f"expected block sizes of 1 or more, found {block}")
    if len(call.shape()) <= len(block):
        raise call.error(f"a block of {len(block)} axes does not fit {format_shape(call.shape())}")
    return block


def _divided(call: Call, size: Size, divisor: int, what: str) -> Size:
    if isinstance(size, int) and size % divisor:
        raise call.error(f"{what} is {size}, which is not a multiple of {divisor}")
    return divide_exactly(size, divisor)


def _space_to_batch_type(call: Call) -> TensorType:
    block, shape = _block(call), list(call.shape())
    for axis, (b, (front, back)) in enumerate(zip(block, amounts(call, 2, len(block))), 1):
        what = f"on axis {axis}, size {shape[axis]} + paddings {front} + {back}"
        shape[axis] = _divided(call, front + shape[axis] + back, b, what)
    return call.like([shape[0] * math.prod(block), *shape[1:]])


def _space_to_batch(call: Call) -> Array:
    block, x = _block(call), call.array()
    count, rest = len(block), x.shape[len(block) + 1 :]
    x = padded(x, [(0, 0), *amounts(call, 2), *[(0, 0)] * len(rest)], real_zero(call))
    coarse = [size // b for size, b in zip(x.shape[1:], block)]
    split = x.reshape(len(x), *(n for pair in zip(coarse, block) for n in pair), *rest)
    phases, cells = range(2, 2 * count + 1, 2), range(1, 2 * count, 2)
    phases_first = split.transpose(*phases, 0, *cells, *range(2 * count + 1, split.ndim))
    return phases_first.reshape(len(x) * math.prod(block), *coarse, *rest)


def _space_to_batch_reads(call: Call, at: Place) -> list[Read]:
    """Batch entry (phase, n) holds the cells i · block + phase − padding of entry n."""
    block, paddings = _block(call), amounts(call, 2)
    *phases, batch = unravel(at.cells[0], [*block, call.shape()[0]])
    spatial = zip(at.cells[1:], block, phases, paddings)
    fine = [cell * size + phase - front for cell, size, phase, (front, _) in spatial]
    cells = (batch, *fine, *at.cells[len(block) + 1 :])
    return [Read(0, cells, may_leave=tuple(range(1, len(block) + 1)))]


define(
    "SpaceToBatchND",
    _space_to_batch_type,
    _space_to_batch,
    gradient=undone_by("BatchToSpaceND"),
    arity=(3, 3),
    role="move",
    operands=("input", "block", "paddings"),
    reads=_space_to_batch_reads,
)


def _batch_to_space_type(call: Call) -> TensorType:
    block, shape = _block(call), list(call.shape())
    for axis, (b, (front, back)) in enumerate(zip(block, amounts(call, 2, len(block))), 1):
        size = shape[axis] * b - front - back
        if isinstance(size, int) and size < 0:
            raise call.error(
                f"on axis {axis}, crops {front} + {back} exceed the {shape[axis] * b} cells there"
            )
        shape[axis] = size
    return call.like([_divided(call, shape[0], math.prod(block), "the batch"), *shape[1:]])


def _batch_to_space(call: Call) -> Array:
    block, x = _block(call), call.array()
    count, batch = len(block), len(x) // math.prod(block)
    split = x.reshape(*block, batch, *x.shape[1:])
    woven = [axis for phase in range(count) for axis in (count + 1 + phase, phase)]
    fine = [size * b for size, b in zip(x.shape[1:], block)]
    whole = split.transpose(count, *woven, *range(2 * count + 1, split.ndim))
    kept = [slice(front, size - back) for size, (front, back) in zip(fine, amounts(call, 2))]
    return whole.reshape(batch, *fine, *x.shape[count + 1 :])[(slice(None), *kept)]


def _batch_to_space_reads(call: Call, at: Place) -> list[Read]:
    """Cell i is cell (i + crop) // block of the phase (i + crop) % block."""
    block = _block(call)
    uncropped = [cell + front for cell, (front, _) in zip(at.cells[1:], amounts(call, 2))]
    coarse = [cell // size for cell, size in zip(uncropped, block)]
    phases = [0 if size == 1 else cell % size for cell, size in zip(uncropped, block)]
    batch = ravel([*phases, at.cells[0]], [*block, at.shape[0]])
    return [Read(0, (batch, *coarse, *at.cells[len(block) + 1 :]))]


define(
    "BatchToSpaceND",
    _batch_to_space_type,
    _batch_to_space,
    gradient=undone_by("SpaceToBatchND"),
    arity=(3, 3),
    role="move",
    operands=("input", "block", "crops"),
    reads=_batch_to_space_reads,
)

_DEPTH_ATTRS = {"block_size": REQUIRED, "data_format": "NHWC"}


def _depth_block(call: Call) -> int:
    if call["data_format"] != "NHWC" or call["block_size"] < 1:
        raise call.error(f"expected NHWC and a positive block, found {dict(call.node.attrs)}")
    return int(call["block_size"])


def _space_to_depth_type(call: Call) -> TensorType:
    (n, h, w, c), b = call.shape(rank=4), _depth_block(call)
    return call.like(
        [n, _divided(call, h, b, "the height"), _divided(call, w, b, "the width"), c * b * b]
    )


def _space_to_depth(call: Call) -> Array:
    (n, h, w, c), b = call.array().shape, _depth_block(call)
    split = call.array().reshape(n, h // b, b, w // b, b, c)
    return split.swapaxes(2, 3).reshape(n, h // b, w // b, b * b * c)


def _space_to_depth_reads(call: Call, at: Place) -> list[Read]:
    (n, h, w, c), b = at.cells, _depth_block(call)
    row, column, channel = unravel(c, [b, b, call.shape(rank=4)[3]])
    return [Read(0, (n, h * b + row, w * b + column, channel))]


define(
    "SpaceToDepth",
    _space_to_depth_type,
    _space_to_depth,
    gradient=undone_by("DepthToSpace"),
    attrs=_DEPTH_ATTRS,
    role="move",
    reads=_space_to_depth_reads,
)


def _depth_to_space_type(call: Call) -> TensorType:
    (n, h, w, c), b = call.shape(rank=4), _depth_block(call)
    return call.like([n, h * b, w * b, _divided(call, c, b * b, "the channel count")])


def _depth_to_space(call: Call) -> Array:
    (n, h, w, c), b = call.array().shape, _depth_block(call)
    split = call.array().reshape(n, h, w, b, b, c // (b * b))
    return split.swapaxes(2, 3).reshape(n, h * b, w * b, c // (b * b))


def _depth_to_space_reads(call: Call, at: Place) -> list[Read]:
    (n, h, w, c), b = at.cells, _depth_block(call)
    return [Read(0, (n, h // b, w // b, ravel([h % b, w % b, c], [b, b, at.shape[3]])))]


define(
    "DepthToSpace",
    _depth_to_space_type,
    _depth_to_space,
    gradient=undone_by("SpaceToDepth"),
    attrs=_DEPTH_ATTRS,
    role="move",
    reads=_depth_to_space_reads,
)
