"""Two parts that have the same ops, but give them other tensors or cells."""

import math
from collections.abc import Iterator

import numpy as np

from convlab.check.diagnosis.anatomy import Anatomy
from convlab.check.diagnosis.outline import copies, data_inputs
from convlab.check.diagnosis.probes import Probe, probes, sizes
from convlab.core.execute import stream
from convlab.core.node import Node
from convlab.core.op import op_of, role
from convlab.core.tensors import Array, format_shape

_SAME, _SAME_IF_ROUNDED = 1e-4, 0.02  # distances; the second is for rounded weights


def kind(node: Node) -> str:
    """Layers with weights can be spelled by several ops."""
    return "the convolution" if role(node) == "conv" else op_of(node).unfused or node.op


def flattening(a: Anatomy, b: Anatomy, rows: int) -> Array | None:
    """If two layers read the same `rows` cells in another order: where the second has the first's.

    That is so wherever a dense layer follows convolutions of unlike layouts.
    """
    starts = b.part.stretch.starts
    if len(starts) != 1 or role(a.head) != "other" or role(b.head) != "other":
        return None
    shape = b.graph.type(starts[0].b).static_shape or ()
    numbered = {starts[0]: np.arange(math.prod(shape)).reshape(shape)}
    ours, theirs = (
        s.part.run(s.part.feeds(numbered, 1), data_inputs(s.graph, s.head)[0]).ravel()[:rows]
        for s in (a, b)
    )
    same_cells = all(np.array_equal(np.sort(read), np.arange(rows)) for read in (ours, theirs))
    if not same_cells or np.array_equal(ours, theirs):
        return None
    return np.argsort(theirs).take(ours.astype(int))


def rewired(a: Anatomy, b: Anatomy) -> Iterator[str]:
    """The last op of the second that reads what no op of its kind reads in the first."""
    ours, theirs = _sketched(a, b)
    computing = [[node for node in side.nodes if role(node) != "move"] for side in (a, b)]
    within = _SAME_IF_ROUNDED if a.part.rounded_up() or b.part.rounded_up() else _SAME

    def same(x: str, y: str) -> bool:
        return any(ours[x][0].distance(layout) < within for layout in theirs[y])

    found = ""
    for node in computing[1]:
        if any(same(name, node.output) for name in ours):
            continue
        operand = data_inputs(b.graph, node)[0]
        readers = [
            other
            for other in computing[0]
            if any(same(name, operand) for name in data_inputs(a.graph, other))
        ]
        alike = [other for other in computing[0] if kind(other) == kind(node)]
        if not alike or any(other in alike for other in readers):
            continue
        if readers:
            yield f"the second gives {kind(node)} what the first gives {kind(readers[0])}"
            return
        own = data_inputs(a.graph, alike[0])[0]
        if len(alike) == 1 and ours[own][0].sizes not in {p.sizes for p in theirs[operand]}:
            found = (
                f"{kind(node)} reads other cells: {_source(a, own)} in the first,"
                f" but {_source(b, operand)} in the second"
            )
    yield from filter(None, [found])


def _sketched(a: Anatomy, b: Anatomy) -> tuple[dict[str, list[Probe]], ...]:
    """All tensors of both, from the same made-up values."""
    rng, starts = np.random.default_rng(0), {}
    for twins in b.part.stretch.starts:
        held = b.graph.type(twins.b)
        starts[twins] = rng.standard_normal(held.static_shape or ()) * held.is_float
    found: list[dict[str, list[Probe]]] = []
    for side in (a, b):
        wanted = {layouts[0].sizes for sketched in found for layouts in sketched.values()}
        values = stream(side.graph, side.part.feeds(starts, 1), [side.end])
        found.append({n: probes(x, wanted) for n, x in values if n in side.outline.layer})
    return tuple(found)


def _source(side: Anatomy, name: str) -> str:
    """A tensor's shape, and the last op that picked or regrouped cells on the way to it."""
    graph = side.graph

    def cells(tensor: str) -> list[int]:
        return sorted(sizes(graph.type(tensor).static_shape or ()))

    moves = [
        node.op
        for node in graph.ancestors([name])
        if node.output in side.outline.layer
        and copies(graph, node)
        and cells(node.output) != cells(data_inputs(graph, node)[0])
    ]
    return format_shape(graph.type(name).shape) + (f" after {moves[-1]}" if moves else "")
