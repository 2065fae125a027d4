"""How far apart the input cells of one output can lie, and graphs cut down to about that size."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from convlab.core.geometry import Geometry, span
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import channel_axis, op_of, role
from convlab.ops.pooling import pool_geometry
from convlab.support.errors import GraphError

_BORDER_OPS = (
    "Pad",
    "PadV2",
    "MirrorPad",
    "EdgePad",
    "Slice",
    "StridedSlice",
    "SplitV",
    "GatherV2",
)
_TO_THE_END = 1 << 24  # slices say "all the rest" with bounds like this and larger
_WORTH_SHRINKING = 80_000  # bytes of an input


class Reach(NamedTuple):
    """Upper bounds, in cells of the inputs and for all spatial axes together.

    Over `cells` every tap, pad and crop meets data, as those on the batch axis do over `batch`.
    Borders repeat when a size grows by `period`.
    """

    cells: float = 1
    batch: int = 1
    period: int = 1
    jump: float = 1  # between neighbouring cells of a tensor


def reach(graph: Graph, nodes: Iterable[Node]) -> Reach:
    """The greatest reach of any of these nodes, from the tensors that they start from."""
    behind: dict[str, Reach] = {}
    for node in sorted(nodes, key=lambda node: graph.position(node.output)):
        if not graph.tensor(node.output).constant and graph.known(node.output) is None:
            before = widest(behind[name] for name in node.inputs if name in behind)
            behind |= dict.fromkeys(node.outputs, _through(graph, node, before))
    return widest(behind.values())


def widest(reaches: Iterable[Reach]) -> Reach:
    cells, batches, periods, jumps = zip(*(list(reaches) or [Reach()]))
    return Reach(max(cells), max(batches), math.lcm(*periods), max(jumps))


def _through(graph: Graph, node: Node, before: Reach) -> Reach:
    cells, batch, period, jump = before
    steps: tuple[int, ...] = ()
    if geometry := _geometry(graph, node):
        cells += jump * max(map(span, geometry.kernel, geometry.dilations)) - jump
        steps = geometry.strides
    elif node.opaque:
        pass
    elif node.op in _BORDER_OPS:
        first, *others = _amounts(graph, node)
        cells, batch = cells + jump * max(others, default=first), batch + first
        if node.op == "StridedSlice":
            steps = tuple(step or 1 for step in _integers(graph, node.inputs[3]).tolist())
    elif node.op in ("SpaceToBatchND", "BatchToSpaceND"):
        block, borders = (_integers(graph, name) for name in node.inputs[1:])
        if node.op == "SpaceToBatchND":
            steps = tuple(block.tolist())
        else:
            jump = max(jump / block.max(initial=1), 1)
        cells += jump * borders.max(initial=0)
    elif node.op in ("SpaceToDepth", "PixelUnshuffle"):
        steps = (node.attrs["block_size"],)
    longest = max(steps, default=1)
    period = math.lcm(period, math.ceil(jump) * math.lcm(*steps))
    return Reach(cells + jump * (longest - 1), batch, period, jump * longest)


def _geometry(graph: Graph, node: Node) -> Geometry | None:
    if role(node) == "conv":
        return graph.conv(node).geometry
    return pool_geometry(graph.call(node)) if "ksize" in op_of(node).attrs else None


def _integers(graph: Graph, name: str) -> np.ndarray:
    """The magnitudes in an operand such as paddings, with 0 for those that are not fixed."""
    known = graph.known(name)
    if known is None or graph.type(name).is_float:
        return np.zeros(0, int)
    sizes = [abs(n) if isinstance(n, int) else 0 for n in known.ravel().tolist()]
    return np.array([n * (n < _TO_THE_END) for n in sizes], int).reshape(known.shape)


def _amounts(graph: Graph, node: Node) -> list[int]:
    """For each axis, how many cells a pad or a slice names on it."""
    rank = len(graph.type(node.inputs[0]).shape or (1,))
    total = np.zeros(rank, int)
    for amounts in (_integers(graph, name) for name in node.inputs[1:3]):
        by_axis = amounts.shape[:1] == (rank,) and node.op not in ("SplitV", "GatherV2")
        total += amounts.reshape(rank, -1).sum(1) if by_axis else amounts.max(initial=0)
    return list(map(int, total))


def shrunk(a: Graph, b: Graph) -> tuple[Graph, Graph] | None:
    """Two large graphs on fewer spatial cells, if their ops treat every size alike.

    Sizes drop by whole periods and stay above the reach, so the borders are as they were.
    """
    types = {name: graph.type(name) for graph in (a, b) for name in graph.inputs}
    if all(held.least_bytes <= _WORTH_SHRINKING for held in types.values()):
        return None
    nodes = [n for g in (a, b) for n in g.nodes if n.inputs and not g.tensor(n.output).constant]
    layouts = {channel_axis(node, 0) for node in nodes if "data_format" in node.attrs}
    if len(layouts) > 1 or any(role(n) in ("other", "source") or not op_of(n).reads for n in nodes):
        return None
    cells, _, period, _ = widest(reach(graph, graph.nodes) for graph in (a, b))
    smaller = {name: list(held.static_shape or ()) for name, held in types.items()}
    for shape in smaller.values():
        for axis in range(2, len(shape)) if layouts == {1} else range(1, len(shape) - 1):
            shape[axis] -= max(shape[axis] - math.ceil(cells) - 2, 0) // period * period
    try:
        small_a, small_b = (
            g.with_shapes({name: smaller[name] for name in g.inputs}) for g in (a, b)
        )
    except GraphError:
        return None
    return small_a, small_b
