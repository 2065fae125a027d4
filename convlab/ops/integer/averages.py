"""Pools, reductions and resizing of quantized tensors."""

import math

import numpy as np

from convlab.core.op import OPS, Call
from convlab.core.tensors import Array
from convlab.ops.base import quantized_kernel
from convlab.ops.integer.fixed_point import (
    multiply_by_quantized_multiplier,
    quantize_multiplier,
    rounding_shift,
    store,
)
from convlab.ops.integer.operands import operand_quant, result_quant, scale
from convlab.ops.pooling import pool_geometry, window_sums
from convlab.ops.reductions import reduced_axes
from convlab.ops.resize import positions

_FRACTION_BITS = 10  # of a position between two cells

for _name in ("MaxPool", "Max", "Min"):
    quantized_kernel(_name)(OPS[_name].run)  # quantizing keeps the order


@quantized_kernel("AvgPool")
def _average_pool(call: Call) -> Array:
    """The mean of the stored values, with ties away from zero."""
    sums, counts = window_sums(call.array().astype("int32"), pool_geometry(call))
    return np.asarray(np.sign(sums) * ((np.abs(sums) + counts // 2) // counts), call.array().dtype)


@quantized_kernel("Mean", "Sum")
def _reduce(call: Call) -> Array:
    x, axes, given, quant = (
        call.array(),
        reduced_axes(call),
        operand_quant(call),
        result_quant(call),
    )
    count = math.prod(x.shape[axis] for axis in axes)
    sums = x.sum(axes, "int64", keepdims=call["keep_dims"]) - given.zero_points[0] * count
    multiplier, shift = quantize_multiplier(scale(given) / scale(quant))
    if call.node.op == "Mean" and count:
        places = min(count.bit_length() - 1, 32, 31 + int(shift))
        multiplier, shift = (multiplier << places) // count, shift - places
    return store(multiply_by_quantized_multiplier(sums, multiplier, shift), quant)


def _neighbours(call: Call, axis: int) -> tuple[Array, Array, Array]:
    """For each cell of the result, the two that it lies between and how far from the first."""
    old, new = call.array().shape[axis], call.ints(1)[axis - 1]
    if call.type().dtype == "uint8":
        at = positions(call, axis) - np.float32(0.5 * call["half_pixel_centers"])
        near, far, one = np.floor(at).astype(int), np.ceil(at).astype(int), 1
    else:
        corner, one = call["align_corners"] and new > 1, 1 << _FRACTION_BITS
        step = (one * (old - corner) + (new - corner) // 2) // (new - corner)
        at = np.arange(new) * step + (step // 2 - one // 2) * call["half_pixel_centers"]
        near, far = at // one, -(-at // one)
    near, far = near.clip(0, old - 1), far.clip(0, old - 1)
    return near, far, (at - (near * one).astype(at.dtype)).reshape(-1, *[1] * (3 - axis))


@quantized_kernel("ResizeBilinear")
def _resize_bilinear(call: Call) -> Array:
    """Signed types are interpolated in fixed point, and uint8 in float32."""
    x = call.array()
    (top, bottom, down), (left, right, across) = _neighbours(call, 1), _neighbours(call, 2)
    if x.dtype == "uint8":
        corners = (
            x[:, rows][:, :, columns] * vertical * horizontal
            for columns, horizontal in ((left, 1 - across), (right, across))
            for rows, vertical in ((top, 1 - down), (bottom, down))
        )
        return np.asarray(sum(corners) + np.float32(0.5)).astype(x.dtype)
    one = 1 << _FRACTION_BITS
    rows = x[:, :, left] * (one - across) + x[:, :, right] * across
    blend = rows[:, top] * (one - down) + rows[:, bottom] * down
    return rounding_shift(blend, 2 * _FRACTION_BITS).astype(x.dtype)
