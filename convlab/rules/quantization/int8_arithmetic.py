"""A constant that an integer model adds or multiplies after a convolution folds into it."""

from dataclasses import replace

import numpy as np

from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.conv_result import conv_and_constant
from convlab.rules.quantization.helpers.weights import (
    add_int32_bias,
    require_bias,
    require_weights,
    scaled_weights,
    sum_scales,
)
from convlab.support.text import count


@rule(at=("AddV2", "Sub", "Mul"), kind="lossy")
def fold_int8_arithmetic(site: Site) -> Replacement | None:
    """int8 conv(x, w, b)·m + a ≈ int8 conv(x, w·m, b·m + a), with the scale of the final result

    The factor goes into the weights' scales and the addend into the int32 bias. The convolution's
    own result is no longer rounded or clamped, so bits change; the step's check says by how much.
    """
    node, quant = site.node, site.type(site.node.output).quant
    if quant is None or (operands := conv_and_constant(site)) is None:
        return None
    result, stored, constant_first = operands
    conv, name = result.conv, result.node.name
    given, of_constant = site.type(conv.x).quant, site.type(node.inputs[not constant_first]).quant
    if given is None or of_constant is None or conv.quant is None:
        return None
    constant = result.per_channel(of_constant.dequantize(stored)).astype("float64")
    result.require_fusable()
    factors, addends = np.ones_like(constant), constant
    if node.op == "Mul":
        factors, addends = constant, constant * 0
    elif node.op == "Sub":
        factors, addends = (-factors, constant) if constant_first else (factors, -constant)
    ratio = np.abs(factors).max() * conv.quant.scales[0] / quant.scales[0]
    weights, bias = require_weights(site, result.node), require_bias(site, result.node)
    real_bias = 0 if bias is None else bias * sum_scales(given, weights)
    if (factors != 1).any():
        weights = scaled_weights(site, weights, factors)
        found = f"they run from {weights.levels.min()} to {weights.levels.max()}, for {given.dtype}"
        fits = weights.fit_int8 and given.dtype == "int8"
        site.require(fits, "the new weights are int8 with zero point 0, for an int8 input", found)
        conv = weights.as_filter_of(site, conv, f"{name}/filter")
    site.require(given.dtype != "int16", "the sums have 32 bits", f"the input is {given.dtype}")
    scales = sum_scales(given, weights)
    if given.dtype == "uint8":  # LiteRT wants one scale for the bias there
        scales = scales[:1]
    new_bias = add_int32_bias(site, real_bias * factors + addends, scales, name)
    return site.replace(
        result.rebuilt(replace(conv, bias=new_bias, quant=quant)),
        f"{name} takes in {node.name} and gives {quant}. Results move by up to about"
        f" {count(int(ratio / 2 + 1), 'step')}, and by more where {name} used to saturate.",
    )
