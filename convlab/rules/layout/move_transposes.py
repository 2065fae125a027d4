"""Moving transposes, one op at a time, until they cancel, or stand at the graph's ends.

An op does the same to a transposed tensor if all that it holds for each axis is permuted alike.
A transpose that a convolution or pool needs moves toward the inputs, and any other toward the
outputs. So the two directions never undo each other.
"""

from convlab.core.axes import Axes
from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.core.tensors import format_shape
from convlab.relabel.nodes import data_of
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.layout.data_format import LAYOUT_OPS
from convlab.rules.layout.helpers.permutations import in_order, order_of, transposed

_MOVABLE = (
    *(
        name
        for name, op in OPS.items()
        if op.relabel and not {"data_format", "num_split"} & {*op.attrs}
    ),
    *("Squeeze", "ExpandDims"),
)


@rule(at=_MOVABLE)
def sink_transpose(site: Site) -> Replacement | None:
    """op(transpose(x, p), transpose(y, p)) = transpose(op(x, y), p)

    Constants, paddings and axes are permuted to match. An input of the graph is transposed.
    """
    node, graph = site.node, site.graph
    varying = _varying(site, node)
    orders = {name: order for name in varying if (order := order_of(site, site.producer(name)))}
    if not orders or (node.op == "Identity" and node.output in graph.outputs):
        return None
    # An input of the graph may take a new transpose if that clears one out of the inside.
    inner = [name for name in orders if site.producer(name).inputs[0] not in graph.inputs]
    order = orders[(inner or list(orders))[0]]
    odd = [n for n in varying if orders.get(n) != order and not (inner and n in graph.inputs)]
    found = "; ".join(f"{name} by {orders.get(name, 'nothing')}" for name in varying)
    site.require(not odd, "all operands are transposed alike", found, *map(site.producer, varying))
    _require_rank(site, node, len(order))
    _require_unneeded(site, node)
    y, back = in_order(site, node, Axes.ordered(order).inverse.kept)
    why = f"{node.name} ({node.op}) runs before the transpose by {order}"
    return site.replace(transposed(site, y, back), f"{why}{f', now {back}' * (back != order)}.")


@rule(at="Transpose")
def raise_transpose(site: Site) -> Replacement | None:
    """transpose(op(x), p) = op(transpose(x, p))"""
    node, order = site.producer(site.node.inputs[0]), order_of(site, site.node)
    if order is None or not _keeps_axes(site, node):
        return None
    varying = _varying(site, node)
    if not varying or not _layout_op_after(site, site.node):
        return None
    found = f"{node.name} reads {' and '.join(varying)}"
    site.require(len(varying) == 1, "one operand depends on the input", found, node)
    _require_rank(site, node, len(order))
    _require_unneeded(site, node)
    y, back = in_order(site, node, order)
    # Other readers of the op get the old order back.
    new = {site.node.output: y, node.output: site.transpose(y, back)}
    return site.replace(new, f"{node.name} ({node.op}) runs after the transpose by {order}.")


def _varying(site: Site, node: Node) -> list[str]:
    return [n for n in dict.fromkeys(data_of(node)) if not site.graph.tensor(n).constant]


def _keeps_axes(site: Site, node: Node) -> bool:
    """Whether a transpose can pass the op as it is, since the op does not sum up or drop axes."""
    if node.op not in _MOVABLE or node.opaque or OPS[node.op].summary:
        return False
    ranks = [len(site.type(name).shape or ()) for name in (node.output, *data_of(node))]
    return ranks[0] == max(ranks[1:])


def _require_rank(site: Site, node: Node, rank: int) -> None:
    for name in data_of(node):
        shape = site.type(name).shape
        if (
            shape is None
            or len(shape) > rank
            or (len(shape) < rank and name in site.graph and site.producer(name).op == "Transpose")
        ):
            found = f"{name} is {format_shape(shape)}"
            raise site.refuse(f"the operands broadcast within rank {rank}", found, node)


def _require_unneeded(site: Site, node: Node) -> None:
    needy = _layout_op_after(site, node)
    found = f"{needy.name} reads {node.name} as {needy.attrs['data_format']}" if needy else ""
    site.require(not needy, "no later op needs the present layout", found, needy or node)


def _layout_op_after(site: Site, start: Node) -> Node | None:
    """An op with a data format that the node's result reaches with no transpose in between."""
    pending, seen = [start], {start}
    while pending:
        tensor = pending.pop().output
        for reader in site.graph.consumers(tensor):
            if reader.op in LAYOUT_OPS and len(site.type(tensor).shape or ()) > 2:
                return reader
            if _keeps_axes(site, reader) and reader not in seen:
                seen.add(reader)
                pending.append(reader)
    return None
