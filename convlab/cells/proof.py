"""Proving that two tensors are the same expression of the same input and weight elements.

No value of an input is ever looked at, so what agrees here agrees for all of them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from convlab.cells.expressions import Expression, TooLarge, affordable, both, unfold
from convlab.cells.indices import compact, fixed_shape, gather
from convlab.core.graph import Graph
from convlab.core.op import role
from convlab.core.reads import Untraceable

_COMMUTATIVE = ("AddV2", "Mul", "Maximum", "Minimum")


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
            ours, theirs = (_functions(g, names) for g, names in zip((self.a, self.b), zip(*pairs)))
            return ours == theirs and all(self._same_tensor(*pair) for pair in pairs)
        except TooLarge:
            self.obstacle = "it is too large to compare the taps"
        except Untraceable as error:
            self.obstacle = str(error)
        return False

    def _same_tensor(self, ours: str, theirs: str) -> bool:
        shape = fixed_shape(self.a, ours)
        if self.a.type(ours) != self.b.type(theirs):
            return False
        return 0 in shape or self._equal(unfold(self.a, ours), unfold(self.b, theirs))

    def _equal(self, p: Expression, q: Expression) -> bool:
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

    def _pairwise(self, ours: Sequence[Expression], theirs: Sequence[Expression]) -> bool:
        return all(map(self._equal, ours, theirs))

    def _equal_leaves(self, p: Expression, q: Expression) -> bool:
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
        if np.array_equal(x, y) and all(_agree(*pair, p.inside) for pair in zip(p.cells, q.cells)):
            return True
        affordable(*p.cells, *q.cells)
        return _agree(compact(gather(x, p.cells)), compact(gather(y, q.cells)), p.inside)

    def _equal_sums(self, p: Expression, q: Expression) -> bool:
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

    def _listed(self, total: Expression, graph: Graph) -> Any:
        """For each cell, the sorted numbers of the (input, weight) pairs that it sums."""
        if any(operand.function != "leaf" for operand in total.operands):
            return None
        inside = both(*(operand.inside for operand in total.operands))
        full = np.broadcast_to(0, (*total.terms, *[1] * total.rank))
        shape = affordable(inside, full, *(c for leaf in total.operands for c in leaf.cells))
        numbers = np.zeros((), "int64")
        for leaf in total.operands:
            for cell, size in zip(leaf.cells, fixed_shape(graph, leaf.leaf)):
                numbers = numbers * size + cell
        listed = np.broadcast_to(np.where(inside, numbers, -1), shape)
        return np.sort(listed.reshape(-1, *shape[len(total.terms) :]), axis=0)


def _functions(graph: Graph, tensors: Sequence[str]) -> set[str]:
    """The kinds of arithmetic behind some tensors. Where those differ, unfolding is wasted."""
    ops = {
        op
        for node in graph.ancestors(tensors)
        if role(node) in ("conv", "elementwise", "channelwise")
        and not graph.tensor(node.output).constant
        and graph.known(node.output) is None
        for op in (node.attrs.get("fused_ops", ()) if role(node) == "conv" else [node.op])
    }
    return {"AddV2" if op == "BiasAdd" else op for op in ops}


def _agree(a: Any, b: Any, where: Any) -> bool:
    affordable(a, b)
    unequal = np.not_equal(a, b)
    return not unequal.any() or not np.any(both(compact(unequal), where))
