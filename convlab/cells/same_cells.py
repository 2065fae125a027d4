"""Whether a cell of one graph is the same expression as a cell of another, wherever it lies."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from convlab.cells.domain import Domain
from convlab.cells.reads import window_lengths
from convlab.cells.term_orders import factors, orders
from convlab.cells.trails import (
    Masked,
    Trail,
    operands,
    shape_of,
    summary_window,
    trails,
    without_axis,
)
from convlab.core.axes import Axes
from convlab.core.execute import constant_value
from convlab.core.graph import Graph
from convlab.core.op import op_of, role
from convlab.core.reads import Untraceable, ravel
from convlab.core.sizes import Size
from convlab.core.tensors import Array

_MOST_STEPS, _STEPS_PER_PART = 100, 10  # a join at the start has more for each of its parts


@dataclass
class SameCells:
    """`equal` proves whole tensors equal, and is not asked about the pair that is `at_issue`."""

    a: Graph
    b: Graph
    equal: Callable[[str, str, Axes | None], bool]
    at_issue: tuple[str, str]
    read_weights: bool = False  # whether the values of constants were needed
    steps: int = 0
    most_steps: int = _MOST_STEPS

    def same(self, p: Masked, q: Masked, domain: Domain) -> bool:
        """Whether the stored values are the same all over the domain, and mean the same."""
        self.steps += 1
        if self.steps > self.most_steps:
            raise Untraceable("it is too large to compare the taps")
        if not self._same_scale(p, q, domain):
            return False
        ours, theirs = trails(self.a, p, domain), trails(self.b, q, domain)
        if len(ours) == len(theirs) == 1:
            return self._along(ours[0], theirs[0], domain)
        if self.steps == 1:
            self.most_steps += _STEPS_PER_PART * max(len(ours), len(theirs))
        if len(ours) == len(theirs) and all(
            u[-1].guards == v[-1].guards for u, v in zip(ours, theirs)
        ):
            parts = ((u, v, domain.where(u[-1].guards)) for u, v in zip(ours, theirs))
            return all(part.is_empty() or self._along(u, v, part) for u, v, part in parts)
        ends = [[trail[-1] for trail in side] for side in (ours, theirs)]
        overlaps = ((u, v, domain.where(u[-1].guards + v[-1].guards)) for u in ours for v in theirs)
        return _same_padding(ends[0], ends[1], domain) and all(
            both.is_empty() or self._along(u, v, both) for u, v, both in overlaps
        )

    def _same_scale(self, p: Masked, q: Masked, domain: Domain) -> bool:
        x, y = self.a.type(p.tensor), self.b.type(q.tensor)
        if (x.dtype, without_axis(x.quant)) != (y.dtype, without_axis(y.quant)):
            return False
        ours, theirs = (
            at.cells[held.quant.axis] if held.quant and held.quant.axis is not None else 0
            for at, held in ((p, x), (q, y))
        )
        return domain.where(p.guards + q.guards).equal(ours, theirs)

    def _along(self, ours: Trail, theirs: Trail, domain: Domain) -> bool:
        """Look for equal tensors on the two trails, or else at the arithmetic at their ends."""
        p, q = ours[-1], theirs[-1]
        for u, v in ((u, v) for u in ours for v in theirs):
            if (u.tensor, v.tensor) != self.at_issue and self._in_step(u, v, domain):
                if self.equal(u.tensor, v.tensor, None):
                    return True
                if u is p and v is q:
                    return self._same_numbers(p, q, domain)
        return (
            self._same_numbers(p, q, domain)
            or self._same_relabelled(p, q, domain)
            or self._same_arithmetic(p, q, domain)
            or self._same_without_zero_bias(p, q, domain)
        )

    def _same_without_zero_bias(self, p: Masked, q: Masked, domain: Domain) -> bool:
        """In a .tflite file every convolution has a bias, so one that needs none has zeros."""
        x, y = _before_zero_bias(self.a, p), _before_zero_bias(self.b, q)
        same = (x is not p or y is not q) and self.same(x, y, domain)
        self.read_weights |= same
        return same

    def _same_relabelled(self, p: Masked, q: Masked, domain: Domain) -> bool:
        """Whether these are the same cells of tensors that are equal but for their axes.

        That is proved once for the whole tensors, so a run of ops costs no more than its parts.
        """
        if (p.tensor, q.tensor) == self.at_issue or self.a.tensor(p.tensor).constant:
            return False
        if _function(self.a, p.tensor) != _function(self.b, q.tensor):
            return False
        inside, origins = domain.where(p.guards), list[int | None]()
        ours, theirs = shape_of(self.a, p.tensor), shape_of(self.b, q.tensor)
        left = [axis for axis, size in enumerate(ours) if size != 1]
        for size, cell in zip(theirs, q.cells):
            fits = (a for a in left if ours[a] == size and inside.equal(p.cells[a], cell))
            origins.append(origin := next(fits, None))
            if origin is not None:
                left.remove(origin)
            elif size != 1:
                return False
        axes = Axes(len(ours), tuple(origins))
        if left or (ours == theirs and axes.kept == sorted(axes.kept)):
            return False
        return _same_padding([p], [q], domain) and self.equal(p.tensor, q.tensor, axes)

    def _in_step(self, p: Masked, q: Masked, domain: Domain) -> bool:
        """Whether these are the same cells of tensors of one shape."""
        return (
            shape_of(self.a, p.tensor) == shape_of(self.b, q.tensor)
            and all(map(domain.where(p.guards).equal, p.cells, q.cells))
            and _same_padding([p], [q], domain)
        )

    def _same_numbers(self, p: Masked, q: Masked, domain: Domain) -> bool:
        """Whether both are constants, with the same bits in every cell that is read."""
        if not (self.a.tensor(p.tensor).constant and self.b.tensor(q.tensor).constant):
            return False
        x, y = (np.asarray(constant_value(g, at.tensor)) for g, at in ((self.a, p), (self.b, q)))
        flat = domain.where(p.guards).listed([ravel(p.cells, x.shape), ravel(q.cells, y.shape)])
        if flat is None or not (x.size and y.size and _same_padding([p], [q], domain)):
            return False
        self.read_weights = True
        return _taken(x, flat[0]) == _taken(y, flat[1])

    def _same_arithmetic(self, p: Masked, q: Masked, domain: Domain) -> bool:
        function = _function(self.a, p.tensor)
        if function != _function(self.b, q.tensor) or not self._same_scale(p, q, domain):
            return False
        node = self.a.node(p.tensor)
        # Zeros padded around a result are as good as zeros in the operand, if the op keeps them.
        masks: Sequence[tuple[Size, ...]] = p.guards, q.guards
        if _same_padding([p], [q], domain):
            domain, masks = domain.where(p.guards + q.guards), ((), ())
        elif not _keeps_zeros(self.a, p.tensor):
            return False
        if role(node) == "conv":
            return self._same_sums(p, q, masks, domain)
        if op_of(node).summary:
            return self._same_summaries(p, q, domain)
        ours, theirs = (
            [read._replace(guards=mask) for read in operands(graph, at, domain)]
            for graph, at, mask in zip((self.a, self.b), (p, q), masks)
        )
        swaps = op_of(node).commutative and not self.a.type(node.inputs[0]).quant
        return any(
            all(self.same(x, y, domain) for x, y in zip(ours, order))
            for order in ([theirs, theirs[::-1]] if swaps else [theirs])
        )

    def _same_summaries(self, p: Masked, q: Masked, domain: Domain) -> bool:
        """Two pools, reductions or norms, whose windows must hold the same cells in some order."""
        ours, theirs = summary_window(self.a, p.tensor), summary_window(self.b, q.tensor)
        taps = [domain.index(length) for length in ours]
        reads = operands(self.a, p, domain, taps)
        moving = [(tap, length) for tap, length in zip(taps, ours) if length != 1]
        for order in itertools.permutations(moving):
            if [length for _, length in order] == [length for length in theirs if length != 1]:
                left = (tap for tap, _ in order)
                others = operands(self.b, q, domain, [0 if n == 1 else next(left) for n in theirs])
                # A cell outside the operand is left out, which is not the same as a zero.
                if len(reads) == len(others) and all(
                    _same_padding([x], [y], domain)
                    and self.same(
                        x._replace(guards=()), y._replace(guards=()), domain.where(x.guards)
                    )
                    for x, y in zip(reads, others)
                ):
                    return True
        return False

    def _same_sums(
        self, p: Masked, q: Masked, masks: Sequence[tuple[Size, ...]], domain: Domain
    ) -> bool:
        """Two convolutions, term by term."""
        taps = [domain.index(length) for length in window_lengths(self.b, self.b.node(q.tensor))]
        x_b, w_b, *bias_b = factors(self.b, q, domain, taps)
        for order, terms in orders(self.a, p, self.b, q, taps, domain):
            x_a, w_a, *_ = factors(self.a, p, terms, order)
            x_a, x_b_masked = (
                x._replace(guards=mask + x.guards) for x, mask in zip((x_a, x_b), masks)
            )
            # A cell whose weights are all padding still has its bias, in the weights' scale.
            _, w_anywhere, *bias_a = factors(self.a, p, domain, order)
            if (
                self.same(x_a, x_b_masked, terms)
                and self.same(w_a, w_b, terms.where(masks[0] + masks[1]))
                and all(
                    self.same(u, v, domain) and self._same_scale(w_anywhere, w_b, domain)
                    for u, v in zip(bias_a, bias_b)
                )
            ):
                return True
        return False


def _before_zero_bias(graph: Graph, at: Masked) -> Masked:
    """Only on a sum, as elsewhere adding 0.0 would lose the sign of a −0.0."""
    node = graph.node(at.tensor)
    if node.op != "BiasAdd" or node.opaque or role(graph.node(node.inputs[0])) != "conv":
        return at
    if not all(graph.type(name).is_float for name in (*node.inputs, at.tensor)):
        return at
    bias = constant_value(graph, node.inputs[1])
    return at if bias is None or bias.any() else at._replace(tensor=node.inputs[0])


def _taken(values: Array, flat: Array) -> bytes:
    return values.take(flat, mode="clip").tobytes()


def _same_padding(ours: Sequence[Masked], theirs: Sequence[Masked], domain: Domain) -> bool:
    """Whether a cell that passes the guards of one of ours does so for one of theirs, and back."""
    return all(
        domain.where(one.guards).lies_within([other.guards for other in others])
        for side, others in ((ours, theirs), (theirs, ours))
        for one in side
    )


def _keeps_zeros(graph: Graph, tensor: str) -> bool:
    node = graph.node(tensor)
    if role(node) == "conv":
        return graph.type(tensor).is_float and not op_of(node).unfused
    return op_of(node).keeps_zeros(graph.call(node))


def _function(graph: Graph, tensor: str) -> object:
    """All that decides a cell's value, apart from the cells that it reads and their scales."""
    node, call = graph.node(tensor), graph.call(graph.node(tensor))
    quants = [operand.type.quant for operand in call.inputs]
    if role(node) == "conv":
        conv = graph.conv(node)
        quantized = graph.type(conv.x).quant
        if quants[1] and not quantized:
            raise Untraceable(f"{node.name!r} quantizes by the range of all its data")
        channels = shape_of(graph, tensor if conv.transposed else conv.x)[
            conv.geometry.channel_axis
        ]
        free = None if isinstance(channels, int) else (channels, shape_of(graph, conv.filter)[-2:])
        return "sum", bool(conv.bias), conv.activation, quantized and conv.depthwise, free
    if summary := op_of(node).summary:
        return node.op, repr(
            sorted(item for item in node.attrs.items() if item[0] not in summary.placing)
        )
    if role(node) not in ("elementwise", "channelwise"):
        return object()
    op = "AddV2" if node.op == "BiasAdd" and not any(quants) else node.op
    settings = sorted(item for item in node.attrs.items() if item[0] != "data_format")
    return op, len(node.inputs), repr(settings)
