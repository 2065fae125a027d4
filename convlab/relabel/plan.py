"""Letting some ops work on other axes: the relabelling ops around them, old and new."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from convlab.core.axes import Axes, Settings
from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.tensors import Shape
from convlab.relabel.cost import Cost, cost_of
from convlab.relabel.nodes import (
    add_relabelled,
    behind,
    data_of,
    joined,
    operand_path,
    path_of,
    relabelled_constant,
    shape_of,
)
from convlab.relabel.paths import Move, Path, literal, shortest

_NO_AXES = Axes(0, ())


class Route(NamedTuple):
    """A tensor, and the path that follows. Of a node that moves, its new result is meant."""

    start: str
    path: Path


class Plan:
    """The nodes in `moved` get their data relabelled by `axes`. The relabelling ops behind them and
    behind the tensors in `roots` are spelled anew, each path as short as it can be and only once.
    """

    def __init__(
        self,
        graph: Graph,
        moved: Mapping[Node, Settings] = {},
        axes: Axes = _NO_AXES,
        roots: Iterable[str] = (),
    ) -> None:
        self.graph, self.axes = graph, axes
        self.moved = {node: moved[node] for node in self._in_order(moved)}
        self._results = {x: s.result or axes for n, s in self.moved.items() for x in n.outputs}
        below = [node for root in (*self._results, *roots) for node in self._tree(root)]
        tensors = [*self._results, *(node.output for node in below)]
        self._shapes = dict(pair for x in tensors for pair in self._shape_readers(x))
        own = {*below, *moved, *self._shapes}
        self._exits = {x: self._route(x) for x in tensors if self._is_needed(x, own)}
        data = [x for node in self.moved for x in data_of(node) if not graph.tensor(x).constant]
        self._operands = {x: self._route(x, operand_path(shape_of(graph, x), axes)) for x in data}
        above = {node for x in data for node in behind(graph, x)[1]} - own
        self._reused = self._existing(own)
        for node in self._in_order(above)[::-1]:
            if not self._is_needed(node.output, own) and node.output not in self._reused.values():
                own.add(node)
        self.removed = self._in_order(own - moved.keys() - self._shapes.keys())
        self.before = Cost.total(map(self._old_cost, self.removed))
        self.after = Cost.total([self._new_cost(), Cost(ops=len(self._shapes))])

    @property
    def gains(self) -> bool:
        return self.after < self.before and self.after.reordered <= self.before.reordered

    @property
    def tensors(self) -> set[str]:
        """Those that the plan reads or replaces, apart from constants."""
        own = (
            x
            for node in (*self.moved, *self.removed, *self._shapes)
            for x in (*data_of(node), *node.outputs)
        )
        starts = (route.start for route in self._operands.values())
        return {
            x for x in (*own, *starts, *self._reused.values()) if not self.graph.tensor(x).constant
        }

    def build(self, b: Builder) -> dict[str, str]:
        """Add the new nodes. For each old tensor that others read, return the new one."""
        made = dict(self._reused)
        names = {route: x for x, route in self._exits.items() if x not in self._results}

        def follow(route: Route) -> str:
            if route not in made:
                start, path = route
                made[route] = start
                if path:
                    name = names.get(route, f"{start}/{path[-1].op.lower()}")
                    made[route] = path[-1].add(b, follow(Route(start, path[:-1])), name)
            return made[route]

        def operand(x: str) -> str:
            if x in self._operands:
                return follow(self._operands[x])
            path = operand_path(shape_of(self.graph, x), self.axes)
            return relabelled_constant(b, self.graph, x, path)

        for node, settings in self.moved.items():
            others = {
                x: follow(self._exits[x])
                for x in node.inputs
                if x in self._exits and x not in data_of(node)
            }
            data = list(map(operand, data_of(node)))
            results = add_relabelled(b, node.renamed(others), settings, data)
            made.update((Route(old, ()), new) for old, new in zip(node.outputs, results))
        new = {x: follow(route) for x, route in self._exits.items()}
        for node, (start, picked) in self._shapes.items():
            new[node.output] = b.op(
                "GatherV2", b.copy(node, follow(start)), picked, 0, name=node.name
            )
        return new

    def _in_order(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=lambda node: (self.graph.position(node.output), node.name))

    def _tree(self, root: str) -> Iterator[Node]:
        """The nodes that relabel this tensor, directly or not."""
        pending = [root]
        while pending:
            tensor = pending.pop()
            for node in self.graph.consumers(tensor):
                if node.inputs[0] == tensor and path_of(self.graph, node) is not None:
                    pending.append(node.output)
                    yield node

    def _is_needed(self, tensor: str, own: set[Node]) -> bool:
        """Whether the tensor is wanted as it is, by any but the data operands of these nodes."""
        return tensor in self.graph.outputs or any(
            node not in own or node.inputs.count(tensor) > data_of(node).count(tensor)
            for node in self.graph.consumers(tensor)
        )

    def _shape_readers(self, tensor: str) -> Iterator[tuple[Node, tuple[Route, list[int]]]]:
        """A Shape needs no cells. It can pick the same sizes from where they are now."""
        for node in self.graph.consumers(tensor):
            if node.op == "Shape" and not node.opaque and (route := self._route(tensor)).path:
                sizes, wanted = self._new_shape(route.start), shape_of(self.graph, tensor)
                if wanted and set(wanted) <= set(sizes):
                    yield node, (Route(route.start, ()), list(map(sizes.index, wanted)))

    def _new_shape(self, tensor: str) -> Shape:
        shape = shape_of(self.graph, tensor)
        return self._results[tensor].applied(shape) if tensor in self._results else shape

    def _route(self, tensor: str, further: Path = ()) -> Route:
        start, nodes = behind(self.graph, tensor)
        shape, path = self._new_shape(start), joined(self.graph, nodes) + further
        if start in self._results:
            path = literal(shape, self._results[start].inverse) + path
        return Route(start, shortest(shape, path))

    def _existing(self, own: set[Node]) -> dict[Route, str]:
        """The operands that the graph has already, since other nodes read them."""
        wanted = set(self._operands.values())
        starts = dict.fromkeys(s for s, _ in self._operands.values() if s not in self._results)
        kept = [n.output for x in starts for n in self._tree(x) if self._is_needed(n.output, own)]
        return {route: x for x in kept if (route := self._route(x)) in wanted and route.path}

    def _old_cost(self, node: Node) -> Cost:
        graph, shape = self.graph, shape_of(self.graph, node.output)
        if node.op == "Identity":
            return Cost()
        ends = [node.output, *(later.output for later in self._tree(node.output))]
        (move, *_) = path_of(graph, node) or (Move(node.op, (), shape),)
        cost = cost_of(graph, move, behind(graph, node.output)[0], ends)
        # A shape that is worked out at run time takes at least one more op.
        return cost._replace(ops=1 + any(not graph.tensor(x).constant for x in node.inputs[1:]))

    def _new_cost(self) -> Cost:
        """Routes that start alike share their ops."""
        ends: dict[Route, list[str]] = {}
        for route in {*self._exits.values(), *self._operands.values()} - self._reused.keys():
            served = [x for x, own in self._exits.items() if own == route] if route.path else []
            for length in range(len(route.path)):
                ends.setdefault(Route(route.start, route.path[: length + 1]), []).extend(served)
        return Cost.total(
            cost_of(self.graph, path[-1], start, to) for (start, path), to in ends.items()
        )
