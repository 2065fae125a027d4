"""Constant factors and addends after a convolution fold into its weights and bias.

Each output channel is a sum over its own filter, so a factor m for that channel can go inside:
(conv(x, w) + b)·m + a = conv(x, w·m) + (b·m + a). The two sides are equal as real numbers and
round differently as floats.
"""

from dataclasses import replace

import numpy as np

from convlab.core.tensors import Array
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.conv_result import ConvResult, conv_and_constant
from convlab.rules.helpers.nodes import sets_precision


@rule(at=("Mul", "RealDiv"))
def fold_scale(site: Site) -> Replacement | None:
    """(conv(x, w) + b)·m = conv(x, w·m) + b·m, and likewise for a division by m"""
    if (operands := conv_and_constant(site)) is None:
        return None
    result, constant, constant_first = operands
    factor = result.per_channel(constant).astype("float64")
    if site.node.op == "RealDiv":
        found = f"{result.node.name} is the {'divisor' if constant_first else 'dividend'}"
        site.require(not constant_first, "the constant is the divisor", found)
        with np.errstate(divide="ignore"):
            factor = 1 / factor
    why = f"Each filter and its bias are multiplied by {format_values(factor)}."
    return fold_affine(result, factor, None, why)


@rule(at=("AddV2", "Sub", "BiasAdd"))
def fold_shift(site: Site) -> Replacement | None:
    """(conv(x, w) + b) + a = conv(x, w) + (b + a)

    For Sub the order matters: a − (conv(x, w) + b) = conv(x, −w) + (a − b).
    """
    if (operands := conv_and_constant(site)) is None:
        return None
    result, constant, constant_first = operands
    conv, subtracts = result.conv, site.node.op == "Sub"
    if site.node.op == "BiasAdd":
        if constant_first or not conv.bias:
            return None  # fuse-bias deals with these
        result.require_same_channels()
        addend = np.resize(constant, site.graph.type(conv.bias).static_shape or len(constant))
    elif not result.is_bare or (subtracts and constant_first):
        addend = result.per_channel(constant)
    else:
        return None  # add-to-bias deals with this
    addend = addend.astype("float64")
    if subtracts and constant_first:
        why = f"Filters and bias are negated, and {format_values(addend)} is added to the bias."
        return fold_affine(result, np.full(len(addend), -1.0), addend, why)
    addend = -addend if subtracts else addend
    why = f"{format_values(addend)} is added to the bias of {result.node.name}."
    return fold_affine(result, None, addend, why)


def fold_affine(
    result: ConvResult, factor: Array | None, addend: Array | None, why: str
) -> Replacement:
    site, conv, held = result.site, result.conv, result.site.type(result.tensor)
    found = f"{result.node.name} gives {held}"
    found += ", so folding would change the rounding" if held.quant else ""
    site.require(held.is_float, "the tensors are floats", found, result.node)
    result.require_fusable()
    weights = bias = None
    with np.errstate(all="ignore"):
        if factor is not None:
            old = _constant(result, conv.filter, "filter")
            stored = site.graph.ancestors([conv.filter])
            narrow = [node for node in stored if node.quant or sets_precision(site.graph, node)]
            found = f"{narrow[0].name} fixes its precision" if narrow else ""
            demand = "the filter is not quantized or stored as float16"
            site.require(not narrow, demand, found, result.node)
            site.stop_if_refused()
            weights = (old * result.along_filter(factor)).astype(held.dtype)
        if conv.bias or addend is not None:
            old = _constant(result, conv.bias, "bias") if conv.bias else np.zeros(1)
            site.stop_if_refused()
            bias = old * (1 if factor is None else factor) + (0 if addend is None else addend)
            bias = bias.astype(held.dtype)
    finite = all(np.isfinite(values).all() for values in (weights, bias) if values is not None)
    site.require(finite, "the new weights are finite", "" if finite else "some are infinite or NaN")
    # New constants, since another convolution may share the old ones.
    if weights is not None:
        conv = replace(conv, filter=site.constant(weights, f"{result.node.name}/filter"))
    if bias is not None:
        conv = replace(conv, bias=site.constant(bias, f"{result.node.name}/bias"))
    return site.replace(result.rebuilt(conv), why)


def _constant(result: ConvResult, tensor: str, what: str) -> Array:
    value = result.site.value(tensor)
    if value is None:
        found = f"the {what}, {tensor}, depends on an input"
        raise result.site.refuse("the weights that change are constants", found, result.node)
    return value


def format_values(values: Array) -> str:
    shown = ", ".join(f"{value:.3g}" for value in values[:4])
    return f"[{shown}{', …' if len(values) > 4 else ''}]"
