"""Permutations of axes, and how an op is spelled when those of its operands are permuted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.ops.reductions import reduced_axes
from convlab.rewrite import Site
from convlab.rules.helpers.views import view_of

T = TypeVar("T")

REDUCTIONS = ("Mean", "Sum", "Prod", "Max", "Min")
# For each op, how many operands after the first have an entry for each axis.
_PER_AXIS = {"Pad": 1, "PadV2": 1, "MirrorPad": 1, "Tile": 1, "Slice": 2, "StridedSlice": 3}
RANK_KEEPING = (
    *(op.name for op in OPS.values() if op.role == "elementwise"),
    *("Identity", "FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "ConcatV2", *_PER_AXIS),
)


def permuted(values: Sequence[T], order: Sequence[int]) -> list[T]:
    return [values[axis] for axis in order]


def inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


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
    """transpose(x, order), with no new Transpose where a constant or an existing tensor will do.

    An `x` of lower rank first gets the leading axes that broadcasting would give it.
    """
    if x in site.graph:
        if (inner := order_of(site, site.producer(x))) and len(inner) == len(order):
            x, order = site.producer(x).inputs[0], permuted(inner, order)
        for reader in site.graph.consumers(x):
            if order_of(site, reader) == order and reader is not site.node:
                return reader.output
    if order == sorted(order) or site.type(x).shape == ():
        return x
    missing = len(order) - len(site.type(x).shape or order)
    if x in site.graph and site.producer(x).op == "Const" and not site.type(x).quant:
        value = site.producer(x).attrs["value"]
        return site.constant(value[(None,) * missing].transpose(order), x)
    for _ in range(missing):
        x = site.expand_dims(x, 0)
    return site.transpose(x, order)


def data_inputs(node: Node) -> Sequence[str]:
    """The operands whose axes are those of the result."""
    return node.inputs[:1] if node.op == "PadV2" else node.inputs[OPS[node.op].data]


def in_order(site: Site, node: Node, order: list[int]) -> tuple[str, list[int]]:
    """Add the op with its operands transposed by `order`. Return its result, and the order that
    takes this back to the result of `node`.
    """
    require_one_scale(site, node)
    back, call = inverse(order), site.graph.call(node)
    data = data_inputs(node)
    others = list(node.inputs[len(data) :])
    if node.op in _PER_AXIS:
        node = _with_masks_in(site, node, order)
        for index, name in enumerate(others[: _PER_AXIS[node.op]]):
            others[index] = site.constant(_amounts(site, name)[order], name)
    elif node.op == "ConcatV2":
        others = [site.constant(back[_amounts(site, others[0]).item()], others[0])]
    elif node.op in REDUCTIONS:
        _amounts(site, others[0])
        axes = sorted(back[axis] for axis in reduced_axes(call))
        others = [site.constant(np.array(axes, "int32"), others[0])]
        back = back if call["keep_dims"] else _ranked([a for a in back if a not in axes])
    elif node.op in ("Squeeze", "ExpandDims"):
        view = view_of(site.graph, node)
        if view is None:
            raise site.refuse("the axes and amounts are constants", f"not those of {node.name}")
        if node.op == "Squeeze":
            dropped = sorted(set(back) - set(view.forward(back, 0)))
            node = replace(node, attrs={"squeeze_dims": dropped})
            back = _ranked(view.forward(back, 0))
        else:  # the new axis goes in front of the one that follows it
            at = view.origins.index(None)
            place = back[at] if at < len(back) else len(back)
            others = [site.constant(place, others[0])]
            back = view.forward([axis + (axis >= place) for axis in back], place)
    operands = {name: transposed(site, name, order) for name in data}
    return site.copy(node, *(operands[name] for name in data), *others), back


def _ranked(axes: Sequence[int]) -> list[int]:
    """The same order, renumbered after some axes are gone."""
    return [sorted(axes).index(axis) for axis in axes]


def _amounts(site: Site, tensor: str) -> np.ndarray:
    value = site.value(tensor)
    if value is None:
        raise site.refuse("the axes and amounts are constants", f"{tensor} depends on an input")
    return value


def _with_masks_in(site: Site, node: Node, order: list[int]) -> Node:
    if node.op != "StridedSlice":
        return node
    special = [
        mask for mask in ("ellipsis", "new_axis", "shrink_axis") if node.attrs[f"{mask}_mask"]
    ]
    if special or site.type(node.inputs[1]).shape != (len(order),):
        found = f"{node.name} has {f'a mask for {special[0]}' if special else 'fewer'}"
        raise site.refuse("the slice has one range for each axis", found, node)
    masks = {
        name: sum((mask >> old & 1) << new for new, old in enumerate(order))
        for name, mask in node.attrs.items()
    }
    return replace(node, attrs=masks)
