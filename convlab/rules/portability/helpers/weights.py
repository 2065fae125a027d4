"""Rearranging weights in the precision in which they are stored."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import Conv
from convlab.core.execute import run
from convlab.core.tensors import Array, format_shape
from convlab.rewrite import Site
from convlab.rules.helpers.nodes import sets_precision

Moves = Callable[[Builder, str], str]


def require_fixed_filter(site: Site, conv: Conv) -> tuple[int, ...]:
    held = site.type(conv.filter)
    if held.static_shape is None or 0 in held.static_shape:
        raise site.refuse("the filter has a fixed shape, with cells", format_shape(held.shape))
    return held.static_shape


def stored_form(site: Site, weights: str) -> tuple[str, Callable[[str], str]]:
    """The constant behind a Dequantize or a Cast, and a function that unpacks another alike."""
    node = site.producer(weights)
    unpacks = node.op in ("Dequantize", "Cast") and sets_precision(site.graph, node)
    if unpacks and site.graph.tensor(weights).constant:
        quant, rank = site.type(node.inputs[0]).quant, len(site.shape(weights))
        if not quant or quant.axis is None or quant.axis >= rank - 2:
            return node.inputs[0], lambda moved: site.copy(node, moved)
    return weights, lambda moved: moved


def with_outputs_moved(site: Site, weights: str, moves: Moves) -> str:
    """Weights after `moves` that pick or repeat output channels, which end up on the last axis.

    No op moves scales like that. So weights with a scale for each channel become a new constant.
    """
    stored, unpack = stored_form(site, weights)
    quant = site.type(stored).quant
    if not quant or quant.axis is None:
        return unpack(moves(site, stored))
    values = site.value(stored)
    demand = "weights with several scales are constants, with one for each output"
    if values is None:
        raise site.refuse(demand, f"{stored} depends on an input")
    numbered = replace(quant, zero_points=tuple(range(1, len(quant.scales) + 1)))
    numbers = _moved(np.broadcast_to(numbered.parameters(values.ndim)[1], values.shape), moves)
    columns = numbers.reshape(-1, numbers.shape[-1])
    picked = np.maximum(columns.max(0), 1)  # 0 marks a cell of padding
    if ((columns != picked) & (columns > 0)).any():
        if stored != weights:
            return moves(site, weights)
        raise site.refuse(demand, f"{stored} is {site.type(stored)}")
    scales, zeros = (np.array(part)[picked - 1] for part in (quant.scales, quant.zero_points))
    axis = numbers.ndim - 1 if len(picked) > 1 else None
    quant = replace(
        quant, scales=tuple(scales.tolist()), zero_points=tuple(zeros.tolist()), axis=axis
    )
    levels = np.where(numbers > 0, _moved(values, moves), zeros).astype(values.dtype)
    return unpack(site.constant(levels, stored, quant))


def _moved(values: Array, moves: Moves) -> Array:
    b = Builder()
    result = moves(b, b.constant(values))
    return run(b.build(result))[result]
