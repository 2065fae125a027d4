"""Proving that two tensors are the same expression of the same input and weight elements.

Each tensor is unfolded, for all its cells at once, into reads, sums of products and elementwise
functions. No value of an input is ever looked at, so agreement holds for all of them.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from convlab.graph import Graph
from convlab.node import Node
from convlab.ops import role
from convlab.verify.cells import (
    Cells,
    Read,
    Untraceable,
    all_cells,
    compact,
    fixed_shape,
    gather,
)
from convlab.verify.moves import mixed_axes
from convlab.verify.reads import (
    direct_reads,
    window_lengths,
    window_reads,
)

_MOST_CELLS = 1 << 22  # in one index array
_MOST_EXPRESSIONS = 200
_MOST_AXES = 24
_COMMUTATIVE = ("AddV2", "Mul", "Maximum", "Minimum")


class TooLarge(Untraceable):
    """A proof would take too long."""


@dataclass(frozen=True)
class _Expression:
    """A function of operands, or a leaf that reads `cells`. It is 0 wherever `inside` is false.

    A "sum" adds its two operands' products over `terms`, which are axes in front of the others.
    A "join" takes each cell from the one operand that is inside there.
    """

    function: Any
    inside: Any
    operands: tuple["_Expression", ...] = ()
    leaf: str = ""
    cells: Cells = ()
    terms: tuple[int, ...] = ()
    rank: int = 0  # of the cells that a sum is taken for


def _affordable(*arrays: Any) -> tuple[int, ...]:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    if math.prod(shape) > _MOST_CELLS:
        raise TooLarge
    return shape


def _both(a: Any, b: Any) -> Any:
    if a is True or b is True:
        return b if a is True else a
    _affordable(a, b)
    return compact(a & b)


@dataclass
class _Unfolding:
    graph: Graph
    budget: int = _MOST_EXPRESSIONS

    def of(self, read: Read, outer: Any, rank: int) -> _Expression:
        self.budget -= 1
        if self.budget < 0 or rank > _MOST_AXES:
            raise TooLarge
        node, inside = self.graph.node(read.tensor), _both(outer, read.inside)
        if node.op in ("Placeholder", "Const"):
            return _Expression("leaf", inside, leaf=read.tensor, cells=read.cells)
        self._check_cost(node, read.cells)
        if role(node) == "conv":
            return self._convolution(node, read.cells, inside, rank)
        reads = direct_reads(self.graph, node, read.tensor, read.cells)
        operands = tuple(self.of(source, inside, rank) for source in reads)
        quants = [self.graph.type(name).quant for name in (read.tensor, *(r.tensor for r in reads))]
        if role(node) == "move":
            if len({q and replace(q, axis=None) for q in quants}) > 1:
                raise Untraceable(f"{node.name} requantizes")
            return operands[0] if len(operands) == 1 else _Expression("join", inside, operands)
        # Which scale applies to a cell is one more thing that it reads.
        scales = tuple(
            _Expression("leaf", inside, cells=(cells[quant.axis],))
            for quant, cells in zip(quants, [read.cells, *(source.cells for source in reads)])
            if quant and quant.axis is not None
        )
        op = "AddV2" if node.op == "BiasAdd" and not any(quants) else node.op
        attrs = {key: value for key, value in node.attrs.items() if key != "data_format"}
        grids = [quant and replace(quant, axis=None) for quant in quants if any(quants)]
        return _Expression((op, attrs, grids), inside, operands + scales)

    def _check_cost(self, node: Node, cells: Cells) -> None:
        """Refuse before a move or window would build an index array that is too large."""
        if role(node) == "conv":
            longest = max(map(np.size, cells)) * max(self.graph.conv(node).geometry.kernel)
            if longest > _MOST_CELLS:
                raise TooLarge
        elif role(node) == "move":
            _affordable(*(cells[axis] for axis in mixed_axes(self.graph, node)))

    def _convolution(self, node: Node, cells: Cells, inside: Any, rank: int) -> _Expression:
        conv = self.graph.conv(node)
        x, weights = window_reads(self.graph, node, cells, rank)
        terms = window_lengths(self.graph, node)
        operands = tuple(self.of(read, inside, rank + len(terms)) for read in (x, weights))
        result = _Expression("sum", inside, operands, terms=terms, rank=rank)
        added: tuple[_Expression, ...] = (result,)
        if conv.bias:
            bias = self.of(Read(conv.bias, (cells[conv.geometry.channel_axis],)), inside, rank)
            added = (result, bias)
        quants = [self.graph.type(name).quant for name in (node.output, conv.x, conv.filter)]
        if any(quants):  # one rounding follows the bias and the activation, so they do not unfold
            grids = [quant and replace(quant, axis=None) for quant in quants]
            if quants[1] is None:
                raise Untraceable(f"{node.name} quantizes its input by the range of the data")
            return _Expression(("requantize", conv.activation, grids), inside, added)
        if conv.bias:
            result = _Expression(("AddV2", {}, []), inside, added)
        return (
            _Expression((conv.activation, {}, []), inside, (result,)) if conv.activation else result
        )


@dataclass
class Proof:
    """Compares tensors of two graphs of fixed shapes.

    `same` maps inputs and constants of `b` to those of `a` that they are; a constant in it stands
    for any weights. Other constants are equal where their values are.
    """

    a: Graph
    b: Graph
    same: Mapping[str, str]
    any_weights: bool = True  # whether no constant's values were needed
    obstacle: str = field(default="", init=False)  # why the last call of `holds` was false

    def holds(self, pairs: Collection[tuple[str, str]]) -> bool:
        try:
            self.obstacle = "the two sides are not the same sums of the same elements"
            return all(self._same_tensor(*pair) for pair in pairs)
        except TooLarge:
            self.obstacle = "it is too large to compare the taps"
        except Untraceable as error:
            self.obstacle = str(error)
        return False

    def _same_tensor(self, ours: str, theirs: str) -> bool:
        shape = fixed_shape(self.a, ours)
        if self.a.type(ours) != self.b.type(theirs):
            return False
        if max(shape, default=0) > _MOST_CELLS:
            raise TooLarge
        left, right = (
            _Unfolding(graph).of(Read(name, all_cells(shape)), True, len(shape))
            for graph, name in ((self.a, ours), (self.b, theirs))
        )
        return 0 in shape or self._equal(left, right)

    def _equal(self, p: _Expression, q: _Expression) -> bool:
        if p.function != q.function or len(p.operands) != len(q.operands):
            return False
        if p.function == "sum":
            return self._equal_sums(p, q)
        if not _agree(p.inside, q.inside, True):
            return False
        if p.function == "leaf":
            return self._equal_leaves(p, q)
        return self._pairwise(p.operands, q.operands) or (
            p.function[0] in _COMMUTATIVE
            and not p.function[2]
            and self._pairwise(p.operands, q.operands[::-1])
        )

    def _pairwise(self, ours: Sequence[_Expression], theirs: Sequence[_Expression]) -> bool:
        return all(map(self._equal, ours, theirs))

    def _equal_leaves(self, p: _Expression, q: _Expression) -> bool:
        if not (p.leaf and q.leaf) or self.same.get(q.leaf) == p.leaf:
            return (
                bool(p.leaf) == bool(q.leaf)
                and len(p.cells) == len(q.cells)
                and all(_agree(ours, theirs, p.inside) for ours, theirs in zip(p.cells, q.cells))
            )
        ours, theirs = self.a.node(p.leaf), self.b.node(q.leaf)
        both_free = q.leaf in self.same and p.leaf in self.same.values()
        if both_free or {ours.op, theirs.op} != {"Const"}:
            return False
        x, y = ours.attrs["value"], theirs.attrs["value"]
        if x.dtype != y.dtype or not (x.size and y.size):
            return False
        self.any_weights = False
        if x.shape == y.shape and all(_agree(*pair, p.inside) for pair in zip(p.cells, q.cells)):
            if x is y or np.array_equal(x, y):
                return True
        _affordable(*p.cells, *q.cells)
        return _agree(compact(gather(x, p.cells)), compact(gather(y, q.cells)), p.inside)

    def _equal_sums(self, p: _Expression, q: _Expression) -> bool:
        if p.terms == q.terms and self._pairwise(p.operands, q.operands):
            return True
        ours, theirs = self._listed(p, self.a), self._listed(q, self.b)
        if ours is None or theirs is None:
            return False
        if [self.same.get(leaf.leaf) for leaf in q.operands] != [leaf.leaf for leaf in p.operands]:
            return False
        # Sorted, so each list ends with its terms and starts with -1 for each that is padding.
        count = min(len(ours), len(theirs))
        surplus = (ours[: len(ours) - count] < 0).all() and (
            theirs[: len(theirs) - count] < 0
        ).all()
        return bool(surplus) and _agree(ours[-count:], theirs[-count:], True)

    def _listed(self, total: _Expression, graph: Graph) -> Any:
        """For each cell, the sorted numbers of the (input, weight) pairs that it sums."""
        if any(operand.function != "leaf" for operand in total.operands):
            return None
        inside = _both(*(operand.inside for operand in total.operands))
        full = np.broadcast_to(0, (*total.terms, *[1] * total.rank))
        shape = _affordable(inside, full, *(c for leaf in total.operands for c in leaf.cells))
        numbers = np.zeros((), "int64")
        for leaf in total.operands:
            for cell, size in zip(leaf.cells, fixed_shape(graph, leaf.leaf)):
                numbers = numbers * size + cell
        listed = np.broadcast_to(np.where(inside, numbers, -1), shape)
        return np.sort(listed.reshape(-1, *shape[len(total.terms) :]), axis=0)


def _agree(a: Any, b: Any, where: Any) -> bool:
    _affordable(a, b)
    unequal = np.not_equal(a, b)
    return not unequal.any() or not np.any(_both(compact(unequal), where))
