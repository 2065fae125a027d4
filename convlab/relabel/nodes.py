"""Reading nodes as relabellings, and building other ops on relabelled operands."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from convlab.core.axes import Axes, Immovable, Settings
from convlab.core.builder import Builder
from convlab.core.graph import Graph, fixed_value
from convlab.core.node import Node
from convlab.core.op import op_of, role
from convlab.core.sizes import product
from convlab.core.tensors import Shape
from convlab.relabel.paths import Move, Path, literal, reshaping, shortest

RELABELLING_OPS = ("Reshape", "ExpandDims", "Squeeze", "Transpose")


def axes_of(
    graph: Graph, node: Node, rank: int | None = None, keep: Sequence[int] = ()
) -> Axes | None:
    """What the node does to axes, if that is all it does. `rank` stands in for an undeclared one.

    A Reshape of sizes 1 can be read in several ways; the one chosen spares the axes in `keep`.
    """
    if node.op not in (*RELABELLING_OPS, "Identity") or node.opaque or node.quant:
        return None
    old, new = graph.type(node.inputs[0]).shape, graph.type(node.output).shape
    rank = rank if old is None else len(old)
    if rank is None:
        return None
    origins: list[int | None] = list(range(rank))
    if node.op in ("ExpandDims", "Transpose"):
        if (given := fixed_value(graph, node.inputs[1])) is None:
            return None
        if node.op == "Transpose":
            return Axes.ordered([axis % rank for axis in given.ravel().tolist()])
        origins.insert(given.item() % (rank + 1), None)
    elif node.op == "Squeeze" and node.attrs["squeeze_dims"]:
        dropped = {axis % rank for axis in node.attrs["squeeze_dims"]}
        origins = [axis for axis in range(rank) if axis not in dropped]
    elif node.op != "Identity":
        return None if old is None or new is None else Axes.between(old, new, keep)
    return Axes(rank, tuple(origins))


def shape_of(graph: Graph, tensor: str) -> Shape:
    return graph.type(tensor).shape or ()


def path_of(graph: Graph, node: Node) -> Path | None:
    """The node as a path, if it only relabels data, in a way that is the same at every size."""
    if node.op not in (*RELABELLING_OPS, "Identity") or node.opaque or node.quant:
        return None
    x = graph.tensor(node.inputs[0])
    old, new = x.type.shape, graph.type(node.output).shape
    if old is None or new is None or 0 in old or x.constant or x.value is not None:
        return None
    if product(old) != product(new) or (x.type.quant and x.type.quant.axis is not None):
        return None
    if node.op != "Transpose":
        return reshaping(old, new)
    axes = axes_of(graph, node)
    return (Move("Transpose", tuple(axes.kept), new),) if axes else None


def behind(graph: Graph, tensor: str) -> tuple[str, list[Node]]:
    """The tensor of which this one is a relabelling, and the nodes that lead from there."""
    nodes: list[Node] = []
    while path_of(graph, node := graph.node(tensor)) is not None:
        nodes.append(node)
        tensor = node.inputs[0]
    return tensor, nodes[::-1]


def joined(graph: Graph, nodes: Sequence[Node]) -> Path:
    return tuple(move for node in nodes for move in path_of(graph, node) or ())


def data_operands(node: Node) -> range:
    """The positions of the operands whose axes are those of the result."""
    positions = range(len(node.inputs))
    return positions if role(node) == "elementwise" else positions[op_of(node).data]


def data_of(node: Node) -> list[str]:
    return [node.inputs[at] for at in data_operands(node)]


def settings_for(graph: Graph, node: Node, axes: Axes) -> Settings:
    """How the node works on data that is relabelled in this way. Raises Immovable if it cannot."""
    relabel, data = op_of(node).relabel, data_of(node)
    if relabel is None:
        raise Immovable("it needs its axes as they are")
    for name in (*data, *node.outputs):
        held = graph.type(name)
        if held.shape is None or 0 in held.shape:
            raise Immovable(f"{name} is {held}")
        if held.quant and held.quant.axis is not None:
            raise Immovable(f"{name} has a scale for each channel")
    if (rank := max(len(shape_of(graph, name)) for name in data)) != axes.rank:
        raise Immovable(f"its operands broadcast to rank {rank}, not {axes.rank}")
    if not rank or not axes.origins:
        raise Immovable("a scalar has no axes")
    settings = relabel(graph.call(node), axes)
    for names, how in ((data, axes), (node.outputs, settings.result or axes)):
        for name in names:
            how.applied(_widened(shape_of(graph, name), how.rank))
    return settings


def _widened(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def operand_path(shape: Shape, axes: Axes) -> Path:
    """The path that relabels an operand. One of lower rank is left to broadcasting if it can be."""
    if len(shape) == axes.rank:
        return literal(shape, axes)
    wide = _widened(shape, axes.rank)
    path = (*(reshaping(shape, wide) or ()), *literal(wide, axes))
    new = end = axes.applied(wide)
    while end[:1] == (1,) and end != shape:
        end = end[1:]
    return (*path, *(reshaping(new, end) or ()))


def relabelled_constant(b: Builder, graph: Graph, name: str, path: Path) -> str:
    """Stored values are rearranged here and now, behind any op that only converts them."""
    node, held = graph.node(name), graph.type(name)
    if not (path := shortest(shape_of(graph, name), path)):
        return name
    if not (held.quant and held.quant.axis is not None) and not node.opaque:
        if op_of(node).converts and len(node.inputs) == 1:
            return b.copy(node, relabelled_constant(b, graph, node.inputs[0], path))
        if node.op == "Const":
            value = node.attrs["value"]
            for op, setting, shape in path:
                value = value.transpose(setting) if op == "Transpose" else value.reshape(shape)
            return b.constant(value.copy(), name, held.quant)
    for move in path:
        name = move.add(b, name)
    return name


def add_relabelled(
    b: Builder, node: Node, settings: Settings, data: Sequence[str]
) -> tuple[str, ...]:
    """Add the node with these settings, on this data; return its results."""
    inputs = dict(enumerate(node.inputs)) | dict(zip(data_operands(node), data))
    for at, value in settings.operands.items():
        inputs[at] = b.constant(np.array(value, b.type(inputs[at]).dtype), inputs[at])
    b.copy(replace(node, attrs={**node.attrs, **settings.attrs}), *inputs.values())
    return b.added[-1].outputs
