"""Following all cells of a tensor back through data movement, with symbols for their indices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from convlab.cells.domain import Domain
from convlab.cells.reads import numbered_by_kernel, with_settings
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import UnknownRank, op_of, role
from convlab.core.reads import Place, Untraceable, unravel
from convlab.core.sizes import Size, product
from convlab.core.tensors import Quantization, Shape

_MOST_TRAILS = 64


class Masked(NamedTuple):
    """Cells of a tensor where every guard is 0 or more, and zeros elsewhere."""

    tensor: str
    cells: tuple[Size, ...]
    guards: tuple[Size, ...] = ()


Trail: TypeAlias = Sequence[Masked]  # the same values, as each move on the way back holds them


def shape_of(graph: Graph, tensor: str) -> Shape:
    shape = graph.type(tensor).shape
    if shape is None:
        raise Untraceable(f"the rank of {tensor!r} is unknown")
    return shape


def without_axis(quant: Quantization | None) -> Quantization | None:
    return quant and replace(quant, axis=None)


def summary_window(graph: Graph, tensor: str) -> Shape:
    node = graph.node(tensor)
    summary = op_of(node).summary
    assert summary
    try:
        return summary.window(graph.call(node))
    except UnknownRank:
        raise Untraceable(f"the axes of {node.name!r} are known only at run time") from None


def operands(graph: Graph, at: Masked, domain: Domain, taps: Sequence[Size] = ()) -> list[Masked]:
    """What the cells read in their node's operands, each under the guards of that read alone."""
    node, shape = graph.node(at.tensor), shape_of(graph, at.tensor)
    formula, domain = (op_of(node).summary or op_of(node)).reads, domain.where(at.guards)
    if formula is None:
        return list(_by_table(graph, at, domain))
    place = Place(at.cells, shape, tuple(taps), node.outputs.index(at.tensor))
    found = []
    for read in formula(with_settings(graph, node), place):
        name = node.inputs[read.operand]
        sizes, cells = shape_of(graph, name), tuple(map(domain.simplified, read.cells))
        ends = (
            end for axis in read.may_leave for end in (cells[axis], sizes[axis] - 1 - cells[axis])
        )
        guards = (*ends, *map(domain.simplified, read.guards))
        found.append(Masked(name, cells, tuple(one for one in guards if not _is_met(one))))
    return found


def _is_met(guard: Size) -> bool:
    return isinstance(guard, int) and guard >= 0


def _by_table(graph: Graph, at: Masked, domain: Domain) -> Iterator[Masked]:
    """For a move without a formula, its kernel shows where each cell comes from."""
    numbers, starts = numbered_by_kernel(graph, at.tensor)
    number = domain.lookup(numbers, at.cells)
    for name, start in starts:
        shape, flat = shape_of(graph, name), number - start
        yield Masked(name, unravel(flat, shape), (flat, product(shape) - 1 - flat))


def trails(graph: Graph, start: Masked, domain: Domain) -> list[Trail]:
    """The ways back to the nearest arithmetic: one, or one for each part of what is joined.

    No cell passes the last guards of two of them. A cell that passes none is padding.
    """
    done: list[Trail] = []
    pending = [[start]]
    while pending:
        *_, last = trail = pending.pop()
        sources = _moved_from(graph, last, domain)
        pending += [[*trail, read._replace(guards=last.guards + read.guards)] for read in sources]
        done += [] if sources else [trail]
        if len(done) + len(pending) > _MOST_TRAILS:
            raise Untraceable(f"{start.tensor!r} is joined from too many parts")
    return done


def _moved_from(graph: Graph, at: Masked, domain: Domain) -> list[Masked]:
    node = graph.node(at.tensor)
    if role(node) != "move" or _requantizes(graph, node):
        return []
    try:
        return operands(graph, at, domain)
    except Untraceable:
        return []


def _requantizes(graph: Graph, node: Node) -> bool:
    data = node.inputs[op_of(node).data]
    return len({without_axis(graph.type(name).quant) for name in (*data, *node.outputs)}) > 1
