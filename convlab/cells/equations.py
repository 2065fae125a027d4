"""The arithmetic behind one cell, written out with its numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from convlab.cells.indices import fixed_shape
from convlab.cells.reads import window_lengths
from convlab.cells.trace import Visit, flat_reads, trace
from convlab.core.execute import constant_value
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import op_of, role
from convlab.core.reads import ravel, unravel
from convlab.core.tensors import Array, Index, Quantization
from convlab.support.text import factor, number

_MOST_EQUATIONS = 24
_MOST_TERMS_SHOWN = 32
_MOST_OPERANDS = 10_000  # a pool may span a whole image


class Cell(NamedTuple):
    tensor: str
    at: Index

    def __str__(self) -> str:
        return f"{self.tensor}[{', '.join(map(str, self.at))}]" if self.at else self.tensor


@dataclass(frozen=True)
class Operand:
    """A stored value, and the cell that moves copied it from or the node that padded it in."""

    value: float
    origin: Cell | None
    padded_by: str | None = None

    def __str__(self) -> str:
        return str(self.origin or "pad")


@dataclass(frozen=True)
class Term:
    """One product of a convolution. `tap` is the weight's index in the filter as it is read."""

    x: Operand
    weight: Operand
    tap: Index


@dataclass(frozen=True)
class Equation:
    """How one node computes one cell: `lines` go from names to numbers to the result.

    A convolution has `terms`, and perhaps a bias and an activation. Its `total` is the sum with
    the bias; if it is quantized, that is the int32 accumulator.
    """

    cell: Cell
    op: str
    value: float
    lines: tuple[str, ...]
    operands: tuple[Operand, ...] = ()
    terms: tuple[Term, ...] = ()
    bias: float | None = None
    activation: str | None = None
    total: float | None = None

    def __str__(self) -> str:
        return "\n  ".join([f"{self.cell} {self.lines[0]}", *self.lines[1:]])


def _abridged(parts: Sequence[str]) -> Sequence[str]:
    if len(parts) <= _MOST_TERMS_SHOWN:
        return parts
    half = _MOST_TERMS_SHOWN // 2
    return [*parts[:half], f"… {len(parts) - 2 * half:,} more …", *parts[-half:]]


def _sum(parts: Sequence[str]) -> str:
    return " + ".join(_abridged(parts)) or "0"


def equations(graph: Graph, cell: Cell, values: Mapping[str, Array]) -> tuple[Equation, ...]:
    """The cell's equation, then those of its operands as far as the nearest convolutions."""
    writer, written, pending = _Writer(graph, values), dict[Cell, Equation](), [cell]
    while pending and len(written) < _MOST_EQUATIONS:
        if (current := pending.pop(0)) not in written:
            written[current] = writer.equation(current)
            origins = [operand.origin for operand in written[current].operands]
            pending += [origin for origin in origins if origin and writer.is_computed(origin)]
    return tuple(written.values())


@dataclass
class _Writer:
    graph: Graph
    values: Mapping[str, Array]

    def is_computed(self, cell: Cell) -> bool:
        op = op_of(self.graph.node(cell.tensor))
        return bool(op.reads) and op.role != "move" and not self.graph.tensor(cell.tensor).constant

    def array(self, tensor: str) -> Array:
        known = self.values.get(tensor)
        return np.asarray(constant_value(self.graph, tensor) if known is None else known)

    def operands(self, tensor: str, flat: Array, reader: str) -> list[Operand]:
        """Cells of a tensor, traced back through moves. Position -1 is the reader's own padding."""
        graph, quant = self.graph, self.graph.type(tensor).quant
        walk = trace(graph, {tensor: flat[flat >= 0]}, lambda t: role(graph.node(t)) != "move")
        visits = {visit.tensor: visit for visit in walk}
        padding = Operand(quant.zero_points[0] if quant else 0, None, reader)
        stored = self.array(tensor).flat[np.maximum(flat, 0)].tolist()
        return [
            padding if at < 0 else Operand(value, *self._origin(visits, tensor, at))
            for at, value in zip(flat.tolist(), stored)
        ]

    def _origin(
        self, visits: Mapping[str, Visit], tensor: str, at: int
    ) -> tuple[Cell | None, str | None]:
        """The cell that moves copied this one from, or else the node that padded it in."""
        while (visit := visits[tensor]).sources:
            row = visit.flat.searchsorted(at)
            copied = [(name, read.item(row)) for name, read in visit.sources if read[row] >= 0]
            if not copied:
                return None, self.graph.node(tensor).name
            ((tensor, at),) = copied
        return Cell(tensor, _index(at, fixed_shape(self.graph, tensor))), None

    def equation(self, cell: Cell) -> Equation:
        node, value = self.graph.node(cell.tensor), self.array(cell.tensor)[cell.at].item()
        flat = np.array([ravel(cell.at, fixed_shape(self.graph, cell.tensor))])
        if role(node) == "conv":
            return self._convolution(node, cell, flat, value)
        if role(node) == "move":
            operands = self.operands(cell.tensor, flat, node.name)
            padder = operands[0].padded_by
            lines = [f"= padding from {padder}" if padder else f"= {operands[0]}"]
        elif op_of(node).reads and math.prod(window_lengths(self.graph, node)) <= _MOST_OPERANDS:
            reads = flat_reads(self.graph, cell.tensor, flat)
            operands = [
                operand
                for name, read in reads
                for operand in self.operands(name, read[read >= 0], node.name)
            ]
            numbers = [factor(operand.value) for operand in operands]
            lines = [f"= {_applied(node, parts)}" for parts in (list(map(str, operands)), numbers)]
        else:
            operands, lines = [], []
        lines.append(f"= {number(value)}")
        return Equation(cell, node.op, value, tuple(lines), tuple(operands))

    def _convolution(self, node: Node, cell: Cell, flat: Array, value: float) -> Equation:
        conv = self.graph.conv(node)
        reads = flat_reads(self.graph, cell.tensor, flat)
        made = reads[1][1][0] >= 0  # a transposed convolution uses some weights for each cell
        reads[:2] = [(name, read[:, made]) for name, read in reads[:2]]
        xs, weights, *bias = (self.operands(name, read[0], node.name) for name, read in reads)
        shape = fixed_shape(self.graph, conv.filter)
        terms = tuple(map(Term, xs, weights, (_index(at, shape) for at in reads[1][1][0])))
        added = [operand for (operand,) in bias]
        names = _sum([f"{term.x}·{term.weight}" for term in terms] + list(map(str, added)))
        quants = [self.graph.type(name).quant for name in (conv.x, conv.filter, cell.tensor)]
        offset = added[0].value if added else None
        channel = cell.at[conv.geometry.channel_axis]
        tap = terms[0].tap if terms else tuple(min(channel, size - 1) for size in shape)
        grids = [
            _grid(quant, at) if quant else None
            for quant, at in zip(quants, (cell.at, tap, cell.at))
        ]
        if grids[0] and grids[1]:
            total, lines = _in_integers(terms, offset, grids[0], grids[1])
            lines = [f"from {names}", *lines, _requantized(total, grids, conv.activation)]
        else:
            scale, zero = grids[1] or (1, 0)  # dynamic-range weights show as the reals they mean
            pairs = [(term.x.value, scale * (term.weight.value - zero)) for term in terms]
            total = sum(x * weight for x, weight in pairs) + (offset or 0)
            numbers = [f"{factor(x)}·{factor(weight)}" for x, weight in pairs]
            lines = [names, _sum(numbers + [factor(operand.value) for operand in added])]
            if conv.activation:
                lines = [f"{conv.activation}({line})" for line in (*lines, number(total))]
            lines = [f"= {line}" for line in lines]
        lines.append(f"= {number(value)}")
        return Equation(
            cell, node.op, value, tuple(lines), (), terms, offset, conv.activation, total
        )


def _index(flat: int, shape: Sequence[int]) -> Index:
    return unravel(int(flat), shape)


def _applied(node: Node, operands: Sequence[str]) -> str:
    if (sign := op_of(node).sign) and not node.quant:
        return f" {sign} ".join(operands)
    return f"{node.op}({', '.join(operand.strip('()') for operand in _abridged(operands))})"


def _grid(quant: Quantization, index: Index) -> tuple[float, int]:
    """The scale and the zero point of one cell."""
    at = 0 if quant.axis is None else index[quant.axis]
    return quant.scales[at], quant.zero_points[at]


def _in_integers(
    terms: Sequence[Term], bias: float | None, x: tuple[float, int], weight: tuple[float, int]
) -> tuple[float, list[str]]:
    """The int32 accumulator: Σ x·w − zero point · Σ w + bias. Padding holds the zero point."""
    weights = [term.weight.value - weight[1] for term in terms]
    products = sum(term.x.value * w for term, w in zip(terms, weights))
    offset = -x[1] * sum(weights)
    total = products + offset + (bias or 0)
    shown = _sum([f"{factor(term.x.value)}·{factor(w)}" for term, w in zip(terms, weights)])
    parts = [products, offset, *([] if bias is None else [bias])]
    return total, [
        *([f"each weight less its zero point {weight[1]}"] if weight[1] else []),
        f"products: {shown} = {number(products)}",
        f"zero-point offset: −{factor(x[1])}·{factor(sum(weights))} = {number(offset)}",
        f"accumulator{'' if bias is None else ' with bias'}: {_sum(list(map(factor, parts)))}"
        f" = {number(total)}",
    ]


def _requantized(
    total: float, grids: Sequence[tuple[float, int] | None], activation: str | None
) -> str:
    (x, _), (weight, _), (result, zero_point) = (grid or (1.0, 0) for grid in grids)
    multiplier = x * weight / result
    return (
        f"requantized: {factor(total)}·{multiplier:.6g} + {factor(zero_point)}"
        f" = {number(total * multiplier + zero_point)}, rounded and clamped"
        f"{f' by {activation}' if activation else ''}"
    )
