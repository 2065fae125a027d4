"""Single Transposes, and one op at a time on transposed operands."""

from convlab.core.axes import Axes, Immovable
from convlab.core.node import Node
from convlab.relabel.nodes import (
    add_relabelled,
    axes_of,
    data_of,
    operand_path,
    relabelled_constant,
    settings_for,
)
from convlab.relabel.paths import literal, shortest
from convlab.rewrite import Site


def order_of(site: Site, node: Node) -> list[int] | None:
    """The order of a Transpose, if that is a constant and moving cells is all that it does."""
    if node.op != "Transpose" or node.quant or (order := site.value(node.inputs[1])) is None:
        return None
    return [axis % order.size for axis in order.ravel().tolist()]


def require_one_scale(site: Site, node: Node) -> None:
    quant = node.quant
    if quant and quant.axis is not None:
        raise site.refuse("the result has one scale", f"{node.name} has {quant}", node)


def transposed(site: Site, x: str, order: list[int]) -> str:
    """transpose(x, order), with no new Transpose where an existing tensor will do."""
    if x in site.graph:
        if inner := order_of(site, site.producer(x)):
            x, order = site.producer(x).inputs[0], Axes.ordered(order).forward(inner, 0)
        for reader in site.graph.consumers(x):
            if order_of(site, reader) == order and reader is not site.node:
                return reader.output
    return x if order == sorted(order) else site.transpose(x, order)


def in_order(site: Site, node: Node, order: list[int]) -> tuple[str, list[int]]:
    """Add the op with its operands transposed by `order`. Return its result, and the order that
    takes this back to the result of `node`.
    """
    require_one_scale(site, node)
    axes = Axes.ordered(order)
    try:
        if node.op in ("Squeeze", "ExpandDims"):
            return _view_in_order(site, node, axes)
        settings = settings_for(site.graph, node, axes)
    except Immovable as reason:
        raise site.refuse("the op can work on other axes", str(reason), node) from None
    operands = {name: _operand(site, name, axes) for name in data_of(node)}
    (y,) = add_relabelled(site, node, settings, [operands[name] for name in data_of(node)])
    return y, (settings.result or axes).inverse.kept


def _operand(site: Site, x: str, axes: Axes) -> str:
    path = operand_path(site.shape(x), axes)
    if site.graph.tensor(x).constant:
        return relabelled_constant(site, site.graph, x, path)
    if len(site.shape(x)) == axes.rank:
        return transposed(site, x, axes.kept)
    for move in shortest(site.shape(x), path):
        x = move.add(site, x)
    return x


def _view_in_order(site: Site, node: Node, axes: Axes) -> tuple[str, list[int]]:
    """Axes are dropped where they now are. A new one goes in front of the one that follows it."""
    if (view := axes_of(site.graph, node)) is None:
        raise Immovable(f"the axes of {node.name} depend on an input")
    whole = axes.inverse.then(view)
    origins: list[int | None] = [*sorted(whole.kept)]
    for at in whole.added:
        following = whole.origins[at + 1 :]
        origins.insert(origins.index(following[0]) if following else len(origins), None)
    y = transposed(site, node.inputs[0], axes.kept)
    for move in literal(site.shape(y), Axes(axes.rank, tuple(origins))):
        y = move.add(site, y, node.name)
    return y, list(map(origins.index, whole.origins))
