"""A factor after a convolution folds into the scales of quantized weights, with no new rounding."""

from dataclasses import replace

import numpy as np

from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.conv_result import conv_and_constant
from convlab.rules.quantization.helpers.weights import (
    quantized_weights,
    require_bias,
    scaled_weights,
)


@rule(at="Mul")
def fold_into_scales(site: Site) -> Replacement | None:
    """(conv(x, s·q) + b)·m = conv(x, (s·|m|)·(sign(m)·q)) + b·m, for weights with scale s

    One scale becomes one for each channel. Scales must be positive, so a negative factor mirrors
    the channel's integers, and a factor of 0 clears them.
    """
    if (operands := conv_and_constant(site)) is None:
        return None
    result, constant, _ = operands
    weights = quantized_weights(site.graph, result.node)
    if weights is None or not site.type(result.tensor).is_float:
        return None  # fold-scale and fold-int8-arithmetic deal with these
    factors = result.per_channel(constant).astype("float64")
    result.require_fusable()
    name, bias = result.node.name, require_bias(site, result.node)
    conv = scaled_weights(site, weights, factors).as_filter_of(site, result.conv, f"{name}/filter")
    conv = replace(conv, filter=site.op("Dequantize", conv.filter, name=f"{name}/dequantize"))
    if bias is not None:
        conv = replace(
            conv, bias=site.constant((bias * factors).astype(bias.dtype), f"{name}/bias")
        )
    return site.replace(
        result.rebuilt(conv),
        f"Each filter's scale is multiplied by |m|, from {np.abs(factors).min():.3g} to"
        f" {np.abs(factors).max():.3g}. Filters mirrored for m < 0: {(factors < 0).sum()};"
        f" cleared for m = 0: {(factors == 0).sum()}.",
    )
