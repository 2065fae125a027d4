"""A float layer between a Dequantize and a Quantize is an integer layer in disguise.

With x = sx·(qx − zx) and w = sw·qw, the scales leave the sum: Σ x·w = sx·sw · Σ (qx − zx)·qw.
Only the bias, which becomes a whole number of sx·sw, and the final rounding differ from floats.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convlab.core.conv import CONV_OPS, TRANSPOSED_OPS
from convlab.core.tensors import Quantization
from convlab.ops.activations import CLAMPS
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.quantization.helpers.pairs import Tail, int8_operand, tail_of
from convlab.rules.quantization.helpers.weights import (
    Weights,
    add_int32_bias,
    data_and_bias,
    has_output_axis,
    require_bias,
    require_weights,
    sum_scales,
)

_FUSED = {"MatMul": "_FusedMatMul", "BatchMatMulV2": "_FusedBatchMatMulV2"}
PRODUCT_OPS = (*_FUSED, *_FUSED.values())


class _Layer(NamedTuple):
    x: str
    weights: Weights
    bias: str
    tail: Tail
    quant: Quantization
    why: str


@rule(at=(*CONV_OPS, *TRANSPOSED_OPS), kind="lossy")
def int8_conv(site: Site) -> Replacement | None:
    """Quantize(activation(conv(Dequantize(x), Dequantize(w)) + b)) ≈ one int8 convolution

    The activation must be a clamp, which then only narrows the range of the stored result.
    """
    node = site.node
    if not site.type(node.output).is_float:
        return None
    conv = site.conv_parts(node)
    found = f"{node.name} is a {node.op}"
    site.require(
        len(conv.geometry.kernel) == 2, "it is not 3-D, which LiteRT has in floats only", found
    )
    found = f"it is {conv.activation}" if conv.activation else ""
    site.require(conv.activation in (None, *CLAMPS), "a fused activation is a clamp", found)
    if not has_output_axis(site.graph, node):
        raise site.refuse("a transposed convolution has no groups", f"{node.name} has some")
    layer = _integer_parts(site)
    activation = conv.activation or layer.tail.activation
    conv = replace(conv, x=layer.x, bias=layer.bias, activation=activation, quant=layer.quant)
    y = site.add_conv(layer.weights.as_filter_of(site, conv, f"{node.name}/filter"), node.name)
    return site.replace(layer.tail.standing_in(site, y), layer.why)


@rule(at=PRODUCT_OPS, kind="lossy")
def int8_matmul(site: Site) -> Replacement | None:
    """Quantize(activation(Dequantize(x) · Dequantize(w) + b)) ≈ one int8 dense layer"""
    node = site.node
    shape = site.type(node.inputs[1]).shape
    if not site.type(node.output).is_float or shape is None or len(shape) != 2:
        return None
    flipped = node.attrs.get("transpose_a") or node.attrs.get("adj_x")
    site.require(not flipped, "the input is not transposed")
    layer = _integer_parts(site)
    weights = layer.weights.add_to(site, f"{node.name}/weights")
    op = _FUSED.get(node.op, node.op)
    y = site.op(op, layer.x, weights, layer.bias, name=node.name, quant=layer.quant, **node.attrs)
    y = site.op(layer.tail.activation, y) if layer.tail.activation else y
    return site.replace(layer.tail.standing_in(site, y), layer.why)


def _integer_parts(site: Site) -> _Layer:
    node = site.node
    data, biased = data_and_bias(site.graph, node)
    x, weights = int8_operand(site, data), require_weights(site, node)
    found = f"they run from {weights.levels.min()} to {weights.levels.max()}"
    site.require(weights.fit_int8, "the weights less their zero point fit int8", found)
    tail = tail_of(site.graph, node, takes_bias=not biased)
    quant = tail.result_quantization(site)
    given = site.type(x).quant
    scales = sum_scales(given, weights)
    real = next((b for b in (require_bias(site, node), tail.bias) if b is not None), scales * 0)
    bias = add_int32_bias(site, np.asarray(real), scales, node.name)
    assert given is not None
    why = (
        f"In channel 0 the int32 sum counts in steps of {given.scales[0]:.4g} ×"
        f" {weights.scales.flat[0]:.4g} = {scales[0]:.4g}, so the bias {real[0]:.4g} is"
        f" {real[0] / scales[0]:.0f}. The sum is multiplied by {scales[0] / quant.scales[0]:.4g}"
        f" to give the result, with {quant}."
    )
    return _Layer(x, weights, bias, tail, quant, why)
