"""Runs of a tensor's channels, and the weights of the convolutions that read them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convlab.cells.domain import Domain
from convlab.cells.trails import Masked, operands
from convlab.core.node import Node
from convlab.core.reads import Untraceable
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
    fixed = isinstance(start, int) and isinstance(width, int)
    return Run(read.tensor, start, start + width) if fixed else None  # type: ignore[arg-type]


def joined_weights(site: Site, nodes: Sequence[Node]) -> tuple[str, str | None]:
    """One filter and one bias for convolutions that are alike, side by side."""
    convs, name = list(map(site.conv_parts, nodes)), site.node.name
    axis = -2 if convs[0].depthwise else -1
    if site.type(convs[0].x).quant:
        weights = _joined_integers(site, [conv.filter for conv in convs], axis, f"{name}/filter")
    else:
        for node in nodes:
            plain_weights(site, node)
        weights = site.op("ConcatV2", *(conv.filter for conv in convs), axis, name=f"{name}/filter")
    given = [conv.bias for conv in convs if conv.bias]
    if not given:
        return weights, None
    held = site.type(given[0])
    if site.type(convs[0].x).quant:  # the bias is in steps of the sums, whatever it declares
        values = [
            site.value(conv.bias) if conv.bias else np.zeros(held.static_shape or (), held.dtype)
            for conv in convs
        ]
        if any(value is None for value in values):
            raise site.refuse("the weights are constants", "a bias depends on an input")
        return weights, site.constant(np.concatenate(values), f"{name}/bias")
    zeros = np.zeros(held.static_shape or (), held.dtype)
    return weights, site.op(
        "ConcatV2", *(conv.bias or zeros for conv in convs), 0, name=f"{name}/bias"
    )


def _joined_integers(site: Site, filters: Sequence[str], axis: int, name: str) -> str:
    """Each filter keeps its scale, so the whole has one for each."""
    values, scales, quants = [], list[float](), [site.type(w).quant for w in filters]
    for weights, quant in zip(filters, quants):
        if (value := site.value(weights)) is None:
            raise site.refuse("the weights are constants", f"{weights} depends on an input")
        if not quant or any(quant.zero_points) or quant.axis not in (None, value.ndim + axis):
            demand = "quantized filters have zero point 0, and scales by output channel"
            raise site.refuse(demand, f"{weights} is {site.type(weights)}")
        values.append(value)
        scales += np.resize(quant.scales, value.shape[axis]).tolist()
    assert quant
    quant = replace(
        quant, scales=tuple(scales), zero_points=(0,) * len(scales), axis=value.ndim + axis
    )
    return site.constant(np.concatenate(values, axis), name, quant)
