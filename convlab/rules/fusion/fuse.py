"""A convolution takes in the bias and the activation that follow it.

A fused convolution computes activation(sums + bias), in that order. So it can take in a bias only
while it has no activation, and only if no other op needs the result as it was.
"""

from dataclasses import replace

from convlab.ops.activations import ACTIVATIONS
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.conv_result import conv_result


@rule(at="BiasAdd")
def fuse_bias(site: Site) -> Replacement | None:
    """BiasAdd(conv(x, w), bias) = FusedConv(x, w, bias)

    The sums are the same, but the result is written to memory once instead of twice. The bias need
    not be a constant.
    """
    value, bias = site.node.inputs
    result = conv_result(site, value)
    if result is None:
        if second := conv_result(site, bias):
            found = f"{second.node.name} is its second operand, the bias"
            demand = "the convolution is the value that BiasAdd adds to"
            raise site.refuse(demand, found, second.node)
        return None
    if result.conv.bias:
        return None  # fold-shift adds two biases up
    result.require_same_channels()
    result.require_fusable()
    if quant := site.type(value).quant:
        site.require(False, "the tensors are not quantized", f"{value} is rounded to {quant}")
    y = result.rebuilt(replace(result.conv, bias=bias))
    return site.replace(y, f"{result.node.name} adds the bias to each of its channels itself.")


@rule(at=ACTIVATIONS)
def fuse_activation(site: Site) -> Replacement | None:
    """activation(conv(x, w, bias)) = FusedConv(x, w, bias, activation)

    For Relu, Relu6, Elu and ReluN1To1. On quantized tensors the activation must be a plain clamp
    that keeps the scale, so that every bit stays.
    """
    (x,), activation = site.node.inputs, site.node.op
    result = conv_result(site, x)
    if result is None:
        return None
    result.require_fusable()
    before, after = site.type(x).quant, site.type(site.node.output).quant
    if before:
        found = f"{activation} goes from {before} to {after}"
        site.require(before == after and activation != "Elu", "no rounding changes", found)
    y = result.rebuilt(replace(result.conv, activation=activation))
    why = f"{result.node.name} applies {activation} to each sum before storing it."
    return site.replace(y, why)
