"""Proving that tensors of two graphs are equal for all inputs, at all sizes.

Two tensors are equal if they are the same op of equal operands. Failing that, one cell with
symbols for its indices is followed back in both graphs: it must be the same function, or the same
sum of products, of equal cells. No input's value is looked at, and no free size is given one.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from convlab.cells.demands import demands, free_sizes
from convlab.cells.domain import Domain
from convlab.cells.same_cells import SameCells
from convlab.cells.trails import Masked, shape_of
from convlab.cells.unfusing import unfused
from convlab.core.axes import Axes
from convlab.core.execute import constant_value
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.sizes import unknowns
from convlab.support.errors import ConvlabError

Pair: TypeAlias = tuple[str, str]
_Claim: TypeAlias = tuple[str, str, Axes | None]  # with the axes of the second, if not the first's

_MOST_NESTED = 20  # pairs that wait for each other on Python's stack
_ATTEMPTS_PER_NODE = 8


class _FirstProve(Exception):
    """Unwinds the stack, so that a model of any depth can be proved."""


class _GivingUp(Exception):
    pass


class Proof:
    """`own_a` and `own_b` are the nodes that only one graph has; the others are the same in both.

    Those may read tensors that differ in name, provided that `holds` is given these as pairs.
    """

    def __init__(self, a: Graph, b: Graph, own_a: Iterable[Node], own_b: Iterable[Node]) -> None:
        (self.a, self._own_a), (self.b, self._own_b) = unfused(a, own_a), unfused(b, own_b)
        own = (*self._own_a, *self._own_b)
        self._changed = {name for node in own for name in node.outputs}
        # A demand without a free size is one that is never met, and anything would follow from it.
        self._facts = frozenset(filter(unknowns, demands(self.a, self._own_a)))
        self._settled: dict[_Claim, bool] = {}
        self._copies: dict[Node, Node] = {}  # of `b`, each with the same op of equal operands
        self._nested, self._attempts = 0, _ATTEMPTS_PER_NODE * (len(own) + 20)
        self.any_weights = True  # whether no constant's values were needed
        self.obstacle = "the two sides are not the same sums of the same elements"

    def holds(self, pairs: Collection[Pair]) -> bool:
        """Whether each pair is equal at all sizes at which `a` runs and has no empty tensor."""
        try:
            return (
                all(self._prove(pair) for pair in pairs)
                and all(self._prove(pair) and self._is_copy(*pair) for pair in self._namesakes())
                and self._accepts_the_same_sizes()
            )
        except _GivingUp:
            self.obstacle = "it is too large to compare the taps"
            return False

    def _namesakes(self) -> list[Pair]:
        """Tensors with a size that only a run can tell, and that is called the same in both.

        Such a size is named after its tensor, so it is the same size only if the nodes are.
        """
        ours, theirs = _new_sizes(self.a, self._own_a), _new_sizes(self.b, self._own_b)
        return [(ours[key], theirs[key]) for key in ours if key in theirs]

    def _is_copy(self, ours: str, theirs: str) -> bool:
        return self._copies.get(self.b.node(theirs)) is self.a.node(ours)

    def _accepts_the_same_sizes(self) -> bool:
        new = demands(self.b, (node for node in self._own_b if node not in self._copies))
        if all(map(Domain(self._facts).implies, new - self._facts)):
            return True
        self.obstacle = "the second may not run at all sizes that the first does"
        return False

    def _prove(self, pair: Pair) -> bool:
        waiting: list[_Claim] = [(*pair, None)]
        while True:
            try:
                self._nested = 0
                equal = self.equal(*waiting[-1])
            except _FirstProve as deeper:
                waiting.append(deeper.args)
                continue
            waiting.pop()
            if not waiting:
                return equal

    def equal(self, ours: str, theirs: str, axes: Axes | None = None) -> bool:
        """Whether two whole tensors are equal, in their types too; with `axes`, once relabelled."""
        if ours == theirs and ours not in self._changed and not axes:
            return True
        if (claim := (ours, theirs, axes)) not in self._settled:
            if self._nested == _MOST_NESTED:
                raise _FirstProve(*claim)
            if not self._attempts:
                raise _GivingUp
            self._nested, self._attempts = self._nested + 1, self._attempts - 1
            self._settled[claim] = self._relabelled(*claim) if axes else self._attempt(ours, theirs)
            self._nested -= 1
        return self._settled[claim]

    def _relabelled(self, ours: str, theirs: str, axes: Axes | None) -> bool:
        try:
            return self._same_taps(ours, theirs, axes)
        except ConvlabError as error:
            self.obstacle = str(error)
            return False

    def _attempt(self, ours: str, theirs: str) -> bool:
        x, y = self.a.tensor(ours), self.b.tensor(theirs)
        if (x.type.dtype, x.type.quant) != (y.type.dtype, y.type.quant):
            return False
        inner = _behind_identity(self.a, ours), _behind_identity(self.b, theirs)
        if inner != (ours, theirs):
            return self.equal(*inner)
        if x.value is not None and y.value is not None:
            self.any_weights &= x.value is y.value or not (x.type.is_float or x.type.quant)
            return _same_value(x.value, y.value)
        if not x.type.admits(y.type.shape):
            return False
        try:
            return (
                self._same_op(ours, theirs)
                or self._same_constant(ours, theirs)
                or self._same_taps(ours, theirs)
            )
        except ConvlabError as error:  # its cells cannot be followed, or a constant cannot be run
            self.obstacle = str(error)
            return False

    def _same_op(self, ours: str, theirs: str) -> bool:
        x, y = self.a.node(ours), self.b.node(theirs)
        outlines = [
            (n.op, n.quant, len(n.inputs), len(n.outputs), n.outputs.index(name), bool(n.opaque))
            for n, name in ((x, ours), (y, theirs))
        ]
        if x.op == "Placeholder" or outlines[0] != outlines[1] or not same_settings(x, y):
            return False
        if not all(map(self.equal, x.inputs, y.inputs)):
            return False
        # An unknown op may be random or have a state, so two of them are never equal to one.
        if x.opaque and any((p is x) != (q is y) for q, p in self._copies.items() if q.opaque):
            return False
        self._copies[y] = x
        return True

    def _same_constant(self, ours: str, theirs: str) -> bool:
        if not (self.a.tensor(ours).constant and self.b.tensor(theirs).constant):
            return False
        same = _same_value(constant_value(self.a, ours), constant_value(self.b, theirs))
        self.any_weights &= not same
        return same

    def _same_taps(self, ours: str, theirs: str, axes: Axes | None = None) -> bool:
        domain, shape = Domain(self._facts), shape_of(self.a, ours)
        axes = axes or Axes.ordered(range(len(shape)))
        if not all(map(domain.equal, axes.forward(shape, 1), shape_of(self.b, theirs))):
            self.obstacle = "the two sides are not shown to have the same shape"
            return False
        cells = tuple(map(domain.index, shape))
        p, q = Masked(ours, cells), Masked(theirs, tuple(axes.forward(cells, 0)))
        walk = SameCells(self.a, self.b, self.equal, (ours, theirs))
        same = 0 in shape or walk.same(p, q, domain)
        self.any_weights &= not (same and walk.read_weights)
        return same


def same_settings(x: Node, y: Node) -> bool:
    """Whether two nodes of one op are set up alike, down to the bodies of unknown ops."""
    if x.opaque and y.opaque:
        ours, theirs = (
            (op.format, op.payload if op.settings is None else op.settings)
            for op in (x.opaque, y.opaque)
        )
        if ours != theirs:
            return False
    return x.attrs.keys() == y.attrs.keys() and all(
        _same_value(value, y.attrs[key]) for key, value in x.attrs.items()
    )


def _same_value(x: Any, y: Any) -> bool:
    """Bit for bit, since 0.0 and −0.0 are not the same divisor."""
    if x is y:
        return True
    if not (isinstance(x, np.ndarray) and isinstance(y, np.ndarray)):
        return repr(x) == repr(y)
    if object in (x.dtype, y.dtype):
        return bool(x.tolist() == y.tolist())
    return (x.dtype, x.shape) == (y.dtype, y.shape) and x.tobytes() == y.tobytes()


def _behind_identity(graph: Graph, name: str) -> str:
    node = graph.node(name)
    return node.inputs[0] if node.op == "Identity" and not (node.quant or node.opaque) else name


def _new_sizes(graph: Graph, nodes: Sequence[Node]) -> dict[str, str]:
    """The unknowns that first appear in one of these nodes' results, each with that result."""

    def keys(tensors: Sequence[str]) -> set[str]:
        return unknowns(*free_sizes(graph, tensors))

    return {
        key: name
        for node in nodes
        for name in node.outputs
        if node.op != "Placeholder" and free_sizes(graph, [name])
        for key in keys([name]) - keys(node.inputs)
    }
