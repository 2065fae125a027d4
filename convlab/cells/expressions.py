"""A tensor unfolded, for all its cells at once, into reads, sums of products and functions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convlab.cells.indices import Source, all_cells, compact, fixed_shape
from convlab.cells.reads import direct_reads, window_lengths
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import op_of, role
from convlab.core.reads import Cells, Untraceable
from convlab.ops.reshaping import regrouped_axes, same_order_reads

_MOST_CELLS = 1 << 22  # in one index array
_MOST_EXPRESSIONS = 200
_MOST_AXES = 24


class TooLarge(Untraceable):
    """A proof would take too long."""


@dataclass(frozen=True)
class Expression:
    """A function of operands, or a leaf that reads `cells`. It is 0 wherever `inside` is false.

    A "sum" adds its two operands' products over `terms`, which are axes in front of the others.
    A "join" takes each cell from the one operand that is inside there.
    """

    function: Any
    inside: Any
    operands: tuple["Expression", ...] = ()
    leaf: str = ""  # or, for a sum, its convolution
    cells: Cells = ()
    terms: tuple[int, ...] = ()
    rank: int = 0  # of the cells that a sum is taken for


def affordable(*arrays: Any) -> tuple[int, ...]:
    shape = np.broadcast(*arrays).shape
    if math.prod(shape) > _MOST_CELLS:
        raise TooLarge
    return shape


def both(a: Any, b: Any) -> Any:
    if a is True or b is True:
        return b if a is True else a
    affordable(a, b)
    return compact(a & b)


def unfold(graph: Graph, tensor: str) -> Expression:
    """The expression for all cells of a tensor. Raises Untraceable if there is none."""
    shape = fixed_shape(graph, tensor)
    if max(shape, default=0) > _MOST_CELLS:
        raise TooLarge
    return _Unfolding(graph).of(Source(tensor, all_cells(shape)), True, len(shape))


def _mixed_axes(graph: Graph, node: Node) -> list[Sequence[int]]:
    """Groups of axes of a move's result whose index arrays `direct_reads` may multiply out."""
    shape, formula = fixed_shape(graph, node.output), op_of(node).reads
    if node.op in ("SpaceToBatchND", "BatchToSpaceND"):
        return [range(fixed_shape(graph, node.inputs[1])[0] + 1)]
    if formula is same_order_reads:
        return [new for _, new in regrouped_axes(fixed_shape(graph, node.inputs[0]), shape)]
    mixes = formula is None or node.op in ("SpaceToDepth", "DepthToSpace")
    return [range(len(shape))] if mixes else []


@dataclass
class _Unfolding:
    graph: Graph
    budget: int = _MOST_EXPRESSIONS

    def of(self, read: Source, outer: Any, rank: int) -> Expression:
        self.budget -= 1
        if self.budget < 0 or rank > _MOST_AXES:
            raise TooLarge
        node, inside = self.graph.node(read.tensor), both(outer, read.inside)
        if node.op in ("Placeholder", "Const"):
            return Expression("leaf", inside, leaf=read.tensor, cells=read.cells)
        self._check_cost(node, read.cells)
        if role(node) == "conv":
            return self._convolution(node, read.cells, inside, rank)
        if role(node) == "other":
            raise Untraceable(f"{node.op} is neither data movement, convolution nor elementwise")
        reads = direct_reads(self.graph, read.tensor, read.cells, rank)
        operands = tuple(self.of(source, inside, rank) for source in reads)
        quants = [self.graph.type(name).quant for name in (read.tensor, *(r.tensor for r in reads))]
        if role(node) == "move":
            if len({q and replace(q, axis=None) for q in quants}) > 1:
                raise Untraceable(f"{node.name} requantizes")
            return operands[0] if len(operands) == 1 else Expression("join", inside, operands)
        # Which scale applies to a cell is one more thing that it reads.
        scales = tuple(
            Expression("leaf", inside, cells=(cells[quant.axis],))
            for quant, cells in zip(quants, [read.cells, *(source.cells for source in reads)])
            if quant and quant.axis is not None
        )
        op = "AddV2" if node.op == "BiasAdd" and not any(quants) else node.op
        attrs = {key: value for key, value in node.attrs.items() if key != "data_format"}
        grids = [quant and replace(quant, axis=None) for quant in quants if any(quants)]
        return Expression((op, attrs, grids), inside, operands + scales)

    def _check_cost(self, node: Node, cells: Cells) -> None:
        """Refuse before a move or window would build an index array that is too large."""
        if role(node) == "conv":
            longest = max(map(np.size, cells)) * max(self.graph.conv(node).geometry.kernel)
            if longest > _MOST_CELLS:
                raise TooLarge
        elif role(node) == "move":
            for axes in _mixed_axes(self.graph, node):
                affordable(0, *(cells[axis] for axis in axes))

    def _convolution(self, node: Node, cells: Cells, inside: Any, rank: int) -> Expression:
        conv = self.graph.conv(node)
        x, weights, *bias = direct_reads(self.graph, node.output, cells, rank)
        terms = window_lengths(self.graph, node)
        operands = tuple(self.of(read, inside, rank + len(terms)) for read in (x, weights))
        result = Expression("sum", inside, operands, node.output, terms=terms, rank=rank)
        added = (result, *(self.of(read, inside, rank) for read in bias))
        quants = [self.graph.type(name).quant for name in (node.output, conv.x, conv.filter)]
        if any(quants):  # one rounding follows the bias and the activation, so they do not unfold
            grids = [quant and replace(quant, axis=None) for quant in quants]
            if (
                quants[1] is None
            ):  # it quantizes by the range of all its data, and so equals no other
                return Expression(object(), inside, added)
            return Expression(("requantize", conv.activation, grids), inside, added)
        if conv.bias:
            result = Expression(("AddV2", {}, []), inside, added)
        return (
            Expression((conv.activation, {}, []), inside, (result,)) if conv.activation else result
        )
