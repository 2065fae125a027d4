"""Arithmetic on two quantized tensors, and changing a tensor's quantization."""

from functools import partial

import numpy as np

import convlab.ops.activations
import convlab.ops.arithmetic
import convlab.ops.comparisons
import convlab.ops.conversions
import convlab.ops.joining  # noqa: F401
from convlab.core.op import OPS, Call, Kernel
from convlab.core.tensors import Array, Tensor, round_away
from convlab.ops.base import quantized_kernel
from convlab.ops.integer.fixed_point import rescale, store
from convlab.ops.integer.operands import (
    operand_quant,
    require_8_bits,
    result_quant,
    scale,
    steps,
    tabulated,
)


def _on_common_scale(call: Call, headroom: int) -> tuple[Array, Array, float]:
    """Both operands in steps of one finer scale, and that scale."""
    scales = [scale(operand_quant(call, index)) for index in (0, 1)]
    common = 2 * max(scales)

    def aligned(real: float, x: Array) -> Array:
        return rescale(x << headroom, real).astype("int32")

    a, b = (tabulated(call, partial(aligned, scales[i] / common), i) for i in (0, 1))
    return a, b, common / 2**headroom


def _pairwise(kernel: Kernel) -> Kernel:
    """Where an operand is a short vector, work out each of its entries for every stored value."""

    def looked_up(call: Call) -> Array:
        x, vector = call.array(0), call.array(1)
        if x.itemsize > 1 or vector.shape != x.shape[-1:] or x.size < 2 * 256 * vector.size:
            return np.asarray(kernel(call))
        every = Tensor.of(np.arange(256, dtype="uint8").view(x.dtype), call.type(0).quant)
        column = Tensor.of(vector[:, None], call.type(1).quant)
        table = np.asarray(kernel(Call(call.node, [every, column])))
        return np.asarray(table.take(x.view("uint8") + np.arange(0, table.size, 256)))

    return looked_up


@quantized_kernel("AddV2", "Sub")
@_pairwise
def _add(call: Call) -> Array:
    a, b, fine = _on_common_scale(call, 20 if call.array().itemsize == 1 else 15)
    total, quant = a - b if call.node.op == "Sub" else a + b, result_quant(call)
    return store(rescale(total, fine / scale(quant)), quant)


@quantized_kernel("SquaredDifference")
def _squared_difference(call: Call) -> Array:
    require_8_bits(call)
    (a, b, fine), quant = _on_common_scale(call, 7), result_quant(call)
    return store(rescale(np.square(a - b), fine**2 / scale(quant)), quant)


def _product_steps(call: Call) -> Array:
    real = scale(operand_quant(call, 0)) * scale(operand_quant(call, 1)) / scale(result_quant(call))
    return rescale(steps(call, 0) * steps(call, 1), real)


@quantized_kernel("Mul")
@_pairwise
def _multiply(call: Call) -> Array:
    return store(_product_steps(call), result_quant(call))


@quantized_kernel("PRelu")
def _parametric_relu(call: Call) -> Array:
    x, quant = steps(call), result_quant(call)
    kept = rescale(x, scale(operand_quant(call)) / scale(quant))
    return store(np.where(x >= 0, kept, _product_steps(call)), quant)


@quantized_kernel("Maximum", "Minimum")
def _extreme(call: Call) -> Array:
    """LiteRT compares stored values: converters give all three tensors one quantization."""
    return np.asarray(OPS[call.node.op].run(call))


@quantized_kernel("Quantize")
def _requantize(call: Call) -> Array:
    quant = result_quant(call)
    real = scale(operand_quant(call)) / scale(quant)
    return tabulated(call, lambda x: store(rescale(x, real), quant))


@quantized_kernel("ConcatV2")
def _concatenate(call: Call) -> Array:
    """Parts with another quantization than the result's are converted, in float32."""
    parts, wanted = [], call.node.quant or call.type().quant
    for index in range(len(call.inputs) - 1):
        part = call.array(index)
        if call.type(index).quant != wanted:
            given, quant = operand_quant(call, index), result_quant(call)
            ratio = scale(given) * (1 / np.float32(scale(quant)))
            part = store(round_away(part * ratio + -given.zero_points[0] * ratio), quant)
        parts.append(part)
    return np.concatenate(parts, call.ints(len(parts))[0])
