"""Which ops to move a relabelling through: all that hang together, up to those that cannot."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from convlab.core.axes import Axes, Immovable, Settings
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import has_channels_first, op_of, role
from convlab.relabel.nodes import axes_of, behind, data_of, joined, path_of, settings_for, shape_of
from convlab.relabel.paths import MOST_AXES, Regrouping, end_orders
from convlab.relabel.plan import Plan


class Options(NamedTuple):
    plans: list[Plan]  # the one that gains most comes first
    obstacles: dict[Node, str]  # ops that can move at other times, each with why it cannot now


def options_at(graph: Graph, node: Node) -> Options:
    """The ways to be rid of a relabelling op: through the ops after it, or those in front."""
    plans, obstacles = [], dict[Node, str]()
    for tensor, axes in _ends(graph, node):
        region = _region(graph, tensor, axes, obstacles)
        if _changes_format_alone(graph, region):
            region = _region(graph, tensor, axes, obstacles, keep_formats=True)
        if region:
            plans.append(Plan(graph, region, axes))
        if len(inner := _between_relabellings(graph, region)) not in (0, len(region)):
            plans.append(Plan(graph, inner, axes))
    plans.sort(key=lambda p: (not p.gains, [new - old for old, new in zip(p.before, p.after)]))
    return Options(plans, obstacles)


def _ends(graph: Graph, node: Node) -> Iterator[tuple[str, Axes]]:
    """Both ends of the relabelling that ends in this node, each with the axes of the other."""
    root, nodes = behind(graph, node.output)
    steps: list[Axes] = []
    start = node.output
    for earlier in nodes[::-1]:
        if (axes := axes_of(graph, earlier)) is None:
            break
        steps.insert(0, axes)
        start = earlier.inputs[0]
    if steps:
        whole = reduce(Axes.then, steps)
        yield from ((node.output, whole.inverse), (start, whole))
    elif nodes:
        whole = Regrouping.of(shape_of(graph, node.inputs[0]), shape_of(graph, node.output))
        yield from ((node.output, whole.inverse), (node.inputs[0], whole))
    if len(steps) < len(nodes):  # a Transpose can also pass a Reshape that regroups other axes
        orders = end_orders(shape_of(graph, root), joined(graph, nodes))
        for tensor, order in zip((root, node.output), orders):
            if order and order.kept != sorted(order.kept):
                yield tensor, order


def _region(
    graph: Graph, tensor: str, axes: Axes, obstacles: dict[Node, str], keep_formats: bool = False
) -> dict[Node, Settings]:
    region: dict[Node, Settings] = {}
    pending, seen = [tensor], {tensor}
    while pending:
        tensor = pending.pop()
        readers = [node for node in graph.consumers(tensor) if tensor in data_of(node)]
        for node in (graph.node(tensor), *readers):
            if node in region or not op_of(node).relabel or node.op == "Identity":
                continue
            try:
                if isinstance(axes, Regrouping) and role(node) not in (
                    "elementwise",
                    "channelwise",
                ):
                    raise Immovable("only an elementwise op can work on axes that are regrouped")
                settings = settings_for(graph, node, axes)
                if len(axes.origins) > max(axes.rank, MOST_AXES):
                    raise Immovable(f"not every runtime has it for {len(axes.origins)} axes")
                if keep_formats and _new_format(node, settings):
                    raise Immovable("no convolution beside it has the other data format")
            except Immovable as reason:
                obstacles[node] = str(reason)
                continue
            if settings.result and tensor in node.outputs:
                continue  # these are the axes of its result, and not those of its data
            region[node] = settings
            for name in (*data_of(node), *(() if settings.result else node.outputs)):
                is_whole = len(shape_of(graph, name)) == axes.rank
                if is_whole and name not in seen and not graph.tensor(name).constant:
                    seen.add(name)
                    pending.append(name)
    return region


def _new_format(node: Node, settings: Settings) -> str:
    """NC or N…C, if the node would get the other data format."""
    old, new = (attrs.get("data_format", "") for attrs in (node.attrs, settings.attrs))
    return "" if new in ("", old) else "NC" if new.startswith("NC") else "N…C"


def _changes_format_alone(graph: Graph, region: Mapping[Node, Settings]) -> bool:
    """Whether a pool or the like would take a data format that no convolution near it has.

    A runtime that is not known to take that format might have to transpose it back.
    """
    wanted = {_new_format(node, settings) for node, settings in region.items()} - {""}
    for node in region if wanted else ():
        for other in _neighbours(graph, node):
            if op_of(other).multiply_adds and "data_format" in other.attrs:
                wanted -= {"NC" if has_channels_first(other) else "N…C"}
    return bool(wanted)


def _neighbours(graph: Graph, node: Node) -> Iterator[Node]:
    """The nearest nodes on both sides, behind any that only relabel."""
    yield from (graph.node(behind(graph, name)[0]) for name in data_of(node))
    pending = list(node.outputs)
    while pending:
        for reader in graph.consumers(pending.pop()):
            yield reader
            pending += reader.outputs * (path_of(graph, reader) is not None)


def _between_relabellings(graph: Graph, region: Mapping[Node, Settings]) -> dict[Node, Settings]:
    """The nodes on a way from one relabelling op to another, without the branches that leave it."""

    def reached(nodes: Sequence[Node], sides: Mapping[Node, Sequence[Node]]) -> set[Node]:
        found: set[Node] = set()
        for node in nodes:
            if any(n in found or path_of(graph, n) is not None for n in sides[node]):
                found.add(node)
        return found

    nodes = sorted(region, key=lambda node: graph.position(node.output))
    earlier = {node: list(map(graph.node, data_of(node))) for node in nodes}
    later = {node: [n for x in node.outputs for n in graph.consumers(x)] for node in nodes}
    return {node: region[node] for node in reached(nodes, earlier) & reached(nodes[::-1], later)}
