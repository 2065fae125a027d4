"""Runs of a tensor's channels, and the weights of the convolutions that read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlab.cells.domain import Domain
from convlab.cells.trails import Masked, operands
from convlab.core.node import Node
from convlab.core.reads import Untraceable
from convlab.core.tensors import Array, Quantization
from convlab.rewrite import Site
from convlab.rules.helpers.nodes import plain_weights


class Run(NamedTuple):
    """The channels of `x` from `start` to below `stop`."""

    x: str
    start: int
    stop: int


def channel_run(site: Site, tensor: str, axis: int) -> Run | None:
    """The tensor as a run of another's channels, if a Split or a slice picks just those."""
    node, shape, domain = site.producer(tensor), site.type(tensor).shape, Domain()
    if node.op not in ("Split", "SplitV", "Slice", "StridedSlice") or node.opaque or not shape:
        return None
    cells = tuple(map(domain.index, shape))
    try:
        (read,) = operands(site.graph, Masked(tensor, cells), domain)
    except Untraceable:
        return None
    whole, width = site.type(read.tensor), shape[axis]
    if len(read.cells) != len(cells) or whole.quant != site.type(tensor).quant:
        return None
    shifts = [source - cell for source, cell in zip(read.cells, cells)]
    start = shifts.pop(axis)
    others = [
        [n for at, n in enumerate(sizes) if at != axis] for sizes in (shape, whole.shape or ())
    ]
    if any(shift != 0 for shift in shifts) or others[0] != others[1]:
        return None
    if isinstance(start, int) and isinstance(width, int):
        return Run(read.tensor, start, start + width)
    return None


def joined_weights(site: Site, nodes: Sequence[Node]) -> tuple[str, str | None]:
    """One filter and one bias for convolutions that are alike, side by side."""
    convs, name = list(map(site.conv_parts, nodes)), site.node.name
    filters, axis = (
        [conv.filter for conv in convs],
        len(convs[0].geometry.kernel) + (not convs[0].depthwise),
    )
    if quantized := bool(site.type(convs[0].x).quant):
        weights = _joined_integers(site, filters, axis, f"{name}/filter")
    else:
        for node in nodes:
            plain_weights(site, node)
        weights = site.op("ConcatV2", *filters, axis, name=f"{name}/filter")
    if not (given := [conv.bias for conv in convs if conv.bias]):
        return weights, None
    zeros = np.zeros_like(_constant(site, given[0]))
    if quantized:  # the bias is in steps of the sums, whatever scale it declares
        values = [_constant(site, conv.bias) if conv.bias else zeros for conv in convs]
        return weights, site.constant(np.concatenate(values), f"{name}/bias")
    biases = (conv.bias or site.constant(zeros, "zeros") for conv in convs)
    return weights, site.op("ConcatV2", *biases, 0, name=f"{name}/bias")


def _constant(site: Site, tensor: str) -> Array:
    if (value := site.value(tensor)) is None:
        raise site.refuse("the weights are constants", f"{tensor} depends on an input")
    return value


def _joined_integers(site: Site, filters: Sequence[str], axis: int, name: str) -> str:
    """Each filter keeps its scale, so the whole has one for each. Only int8 can have that."""
    values, scales = [_constant(site, weights) for weights in filters], list[float]()
    for weights, value in zip(filters, values):
        quant = site.type(weights).quant
        if (
            not quant
            or quant.dtype != "int8"
            or any(quant.zero_points)
            or quant.axis not in (None, axis)
        ):
            demand = "quantized filters are int8 with zero point 0, and scales by output channel"
            raise site.refuse(demand, f"{weights} is {site.type(weights)}")
        scales += np.resize(quant.scales, value.shape[axis]).tolist()
    whole = Quantization("int8", tuple(scales), (0,) * len(scales), axis)
    return site.constant(np.concatenate(values, axis), name, whole)
