"""Constant factors and addends in front of a convolution fold into its weights and bias.

Each tap multiplies one input channel by one weight, so Σ (x·m + a)·w = Σ x·(m·w) + Σ a·w. The last
sum is the same for every output cell, and so is a bias, only if every tap reads a real cell: a tap
on the padding reads 0, and not a. The two sides round differently as floats.
"""

from dataclasses import replace

import numpy as np

from convlab.core.conv import CONV_OPS
from convlab.core.node import Node
from convlab.core.op import channel_axis
from convlab.core.tensors import Array, format_shape
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.fusion.fold_affine import format_values
from convlab.rules.helpers.margins import conv_margins
from convlab.rules.helpers.nodes import plain_weights
from convlab.rules.helpers.views import behind_views, repeat_views

# An addend that centres data far from 0 must come first: large sums would cancel, and lose digits.
_MOST_SHIFT = 1024


@rule(at=CONV_OPS)
def fold_forward(site: Site) -> Replacement | None:
    """conv(x·m + a, w) + b = conv(x, m·w) + (b + Σ a·w), if no tap reads padding or a = 0

    For batch norm, BiasAdd, and arithmetic with a scalar or a constant for each channel.
    """
    conv = site.conv_parts(site.node)
    node, views = behind_views(site.graph, conv.x)
    with np.errstate(all="ignore"):
        if (affine := _affine(site, node)) is None:
            return None
    x, factor, addend = affine
    held, axis = site.type(conv.x), conv.geometry.channel_axis
    site.require(held.is_float, "the tensors are floats", f"{node.name} gives {held}", node)
    weights, bias = plain_weights(site, site.node)
    channels = site.shape(conv.x)[axis]
    if not isinstance(channels, int):
        raise site.refuse("the channel count is fixed", f"it is {channels}")
    sizes = list(
        np.broadcast_shapes(factor.shape, addend.shape, [1] * len(site.shape(node.output)))
    )
    for view in views:
        sizes = view.forward(sizes, 1)
    found = f"{node.name} has one of {format_shape(sizes)} for {format_shape(held.shape)}"
    fits = site.type(x).shape == site.type(node.output).shape and np.prod(sizes) == sizes[axis]
    site.require(fits, "the constant is a scalar, or varies along the channels only", found, node)
    padding = conv_margins(site, conv).on(conv.geometry.axes)
    pads = not padding.is_fixed or not padding.added.is_zero
    found = (
        f"{site.node.name} pads by {padding}, and {node.name} adds {format_values(addend.ravel())}"
    )
    site.require(not (pads and addend.any()), "no tap reads padding, or nothing is added", found)
    site.require_private(node, *(view.node for view in views))

    # The filter has a row for each channel of a group, and a column for each filter of every group.
    rows, columns = weights.shape[-2:]

    def at_weights(values: Array) -> Array:
        by_group = np.resize(values, channels).reshape(-1, rows).T
        return by_group.repeat(columns // by_group.shape[1], axis=1)

    with np.errstate(all="ignore"):
        terms = (weights * at_weights(addend)).reshape(
            -1, rows * columns if conv.depthwise else columns
        )
        shift, size = terms.sum(0), np.abs(terms).sum(0).max(initial=0)
        weights = (weights * at_weights(factor)).astype(held.dtype)
        shift = (shift + (0 if bias is None else bias)).astype(held.dtype)
    finite = np.isfinite(weights).all() and np.isfinite(shift).all()
    site.require(finite, "the new weights are finite", "" if finite else "some are infinite or NaN")
    site.require(not size > _MOST_SHIFT, "Σ |a·w| is at most 1,024", f"it is {size:.3g}", node)
    conv = replace(conv, x=repeat_views(site, views, x))
    changes = []
    if (factor != 1).any():
        conv = replace(conv, filter=site.constant(weights, f"{site.node.name}/filter"))
        changes.append(f"its weights are multiplied by {format_values(factor.ravel())} by channel")
    if addend.any():
        conv = replace(conv, bias=site.constant(shift, f"{site.node.name}/bias"))
        changes.append(f"its bias becomes {format_values(shift)}")
    why = f"{site.node.name} takes in {node.name}: {' and '.join(changes) or 'it changes nothing'}."
    return site.replace(site.add_conv(conv, site.node.name), why)


def _affine(site: Site, node: Node) -> tuple[str, Array, Array] | None:
    """The node as x·m + a, with constants that broadcast against its result."""
    varying = [name for name in node.inputs if not site.graph.tensor(name).constant]
    kinds = ("Mul", "RealDiv", "AddV2", "Sub", "BiasAdd", "FusedBatchNormV3")
    if node.op not in kinds or node.opaque or len(varying) != 1:
        return None
    (x,), one, zero = varying, np.ones(()), np.zeros(())
    if site.type(x).shape is None or (
        x != node.inputs[0] and node.op not in ("Mul", "AddV2", "Sub")
    ):
        return None
    c, *others = (np.asarray(site.value(name), "float64") for name in node.inputs if name != x)
    if "data_format" in node.attrs:
        rank = len(site.shape(x))
        c, *others = (
            v.reshape(-1, *[1] * (rank - 1 - channel_axis(node, rank))) for v in (c, *others)
        )
    if node.op == "FusedBatchNormV3":
        offset, mean, variance = others
        factor = c / np.sqrt(variance + node.attrs["epsilon"])
        return x, factor, offset - mean * factor
    if node.op == "Sub":
        return (x, one, -c) if x == node.inputs[0] else (x, -one, c)
    return {"Mul": (x, c, zero), "RealDiv": (x, 1 / c, zero)}.get(node.op, (x, one, c))
