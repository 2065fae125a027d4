"""StableHLO's convolution and dot_general, whose dimension numbers allow any order of axes."""

import math
from dataclasses import replace

import numpy as np

from convlab.core.conv import Conv
from convlab.core.geometry import Geometry, span
from convlab.core.tensors import Shape
from convlab.formats.dialects.foreign import ForeignOp, integers
from convlab.formats.draft import Draft, Unsupported
from convlab.ops.conv import BACKPROP_OPS
from convlab.support.errors import FormatError


def _window(op: ForeignOp, count: int) -> dict[str, list[int]]:
    """Each of the window's attributes, with an entry for each spatial axis."""
    window = {}
    for key in ("window_strides", "padding", "lhs_dilation", "rhs_dilation", "window_reversal"):
        neutral = {"padding": [0, 0], "window_reversal": [0]}.get(key, [1]) * count
        window[key] = op.ints(key, default=()) or neutral
        if len(window[key]) != len(neutral) or (neutral[0] and min(window[key]) < 1):
            raise FormatError(f"expected a {key} such as {neutral}, found {window[key]}")
    return window


def _promoted(draft: Draft, op: ForeignOp) -> list[str]:
    """The operands in the result's element type, in which the products are summed."""
    return [
        x
        if draft.type(x).quant or draft.type(x).dtype == op.type.dtype
        else draft.op("Cast", x, DstT=op.type.dtype)
        for x in op.operands(2)
    ]


def convolution(draft: Draft, op: ForeignOp) -> str:
    # For input, filter and output: which of their axes those of NHWC, HWIO and NHWC are.
    x_order, w_order, y_order = op.get("axis_orders")
    count, (x, weights) = len(x_order) - 2, _promoted(draft, op)
    if not 1 <= count <= 3 or op.number("batch_group_count", default=1) != 1:
        raise Unsupported("convlab has convolutions over 1 to 3 axes, without groups of the batch")
    if (ranks := [draft.rank(x), draft.rank(weights)]) != [count + 2] * 2:
        raise FormatError(f"expected operands of rank {count + 2}, found {ranks[0]} and {ranks[1]}")
    window = _window(op, count)
    channels_first = x_order == y_order == [0, *range(2, count + 2), 1]
    if not channels_first:
        x = draft.transposed(x, x_order)
    weights = draft.transposed(weights, w_order)
    *kernel, reads, writes = draft.static_shape(weights)
    if any(window["window_reversal"]):
        weights = draft.flipped(weights, np.flatnonzero(window["window_reversal"]).tolist())
    pads, unit = [*zip(window["padding"][::2], window["padding"][1::2])], (1,) * (count == 1)
    geometry = Geometry(
        (*unit, *kernel),
        (*unit, *window["window_strides"]),
        (*unit, *window["rhs_dilation"]),
        ((0, 0),) * len(unit) + tuple(pads),
        channels_first,
    )
    if unit:
        x = draft.expand_dims(x, geometry.axes[0])
        weights = draft.reshaped(weights, (1, *kernel, reads, writes))
    groups = op.number("feature_group_count", default=1)
    channels = draft.shape(x)[geometry.channel_axis]
    if isinstance(channels, int) and channels != groups * reads:
        raise FormatError(f"{groups} groups of {reads} channels do not make the input's {channels}")
    conv = Conv(x, weights, geometry, quant=op.quant)
    if max(window["lhs_dilation"]) > 1:
        y = _transposed_conv(draft, conv, (*unit, *window["lhs_dilation"]), groups)
    else:
        conv = replace(conv, geometry=_named(geometry, draft.shape(x)))
        depthwise = groups > 1 and reads == 1 and count < 3 and channels == groups
        y = draft.add_conv(draft.depthwise(conv, groups) if depthwise else conv)
    y = draft.squeeze(y, geometry.axes[0]) if unit else y
    return y if channels_first else draft.transposed(y, np.argsort(y_order).tolist())


def _named(geometry: Geometry, shape: Shape) -> Geometry:
    return replace(geometry, padding=geometry.name_padding(geometry.pads(shape), shape))


def _transposed_conv(draft: Draft, conv: Conv, spread: tuple[int, ...], groups: int) -> str:
    """Spreading the input out is the gradient of a strided convolution with the flipped filter."""
    given = conv.geometry
    if groups != 1 or max(given.strides) > 1:
        raise Unsupported("it has an lhs_dilation together with groups or strides")
    shape, count = list(draft.shape(conv.x)), len(given.kernel)
    reaches = [*map(span, given.kernel, given.dilations)]
    pads = given.pads(shape)
    for axis, step, reach, pair in zip(given.axes, spread, reaches, pads):
        shape[axis] = (shape[axis] - 1) * step + sum(pair) - reach + 2
    shape[given.channel_axis] = draft.static_shape(conv.filter)[-1]
    if not all(isinstance(size, int) for size in shape):
        raise Unsupported("it has an lhs_dilation and an input with free sizes")
    undone = tuple((reach - 1 - low, reach - 1 - high) for reach, (low, high) in zip(reaches, pads))
    forward = _named(replace(given, strides=spread, padding=undone), tuple(shape))
    flipped = draft.flipped(conv.filter, range(count))
    weights = draft.transposed(flipped, [*range(count), count + 1, count])
    gradient, _ = BACKPROP_OPS[conv.op]
    sizes = np.array(shape, "int32")
    return draft.op(gradient, sizes, weights, conv.x, quant=conv.quant, **forward.to_attrs())


def _dot_axes(op: ForeignOp, kind: str) -> list[list[int]]:
    """The batching or the contracting axes of both operands."""
    return [integers(axes, kind) for axes in op.get(f"{kind}_dims", default=((), ()))]


def dot_general(draft: Draft, op: ForeignOp) -> str:
    a, b = _promoted(draft, op)
    batch, summed = _dot_axes(op, "batching"), _dot_axes(op, "contracting")
    if op.name == "dot":
        summed = [[draft.rank(a) - 1], [0]]
    free = [
        [axis for axis in range(draft.rank(x)) if axis not in batch[side] + summed[side]]
        for side, x in enumerate((a, b))
    ]
    a = draft.transposed(a, batch[0] + free[0] + summed[0])
    b = draft.transposed(b, batch[1] + summed[1] + free[1])
    matmul = "BatchMatMulV2" if draft.rank(a) > 2 or batch[0] else "MatMul"
    if len(summed[0]) == len(free[1]) == 1 and (len(free[0]) == 1 or (free[0] and not batch[0])):
        return draft.op(matmul, a, b, quant=op.quant)
    # Any other product is one of matrices once its axes are merged.
    left, right, start = draft.static_shape(a), draft.static_shape(b), len(batch[0])
    stack, rows = left[:start], left[start : start + len(free[0])]
    columns, inner = right[start + len(summed[1]) :], math.prod(left[start + len(rows) :])
    a = draft.reshaped(a, (*stack, math.prod(rows), inner))
    b = draft.reshaped(b, (*stack, inner, math.prod(columns)))
    product = draft.op("BatchMatMulV2", a, b, quant=op.quant)
    return draft.reshaped(product, (*stack, *rows, *columns))
