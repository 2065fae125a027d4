"""Ops that work along some axes, such as the channels, and do the same all along the others."""

from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.ops.slicing import strided_index
from convlab.rewrite import Site

_REDUCTIONS = [op.name for op in OPS.values() if "keep_dims" in op.attrs]
_AXIS_OPERAND = {"Split": 0, "SplitV": 2, **dict.fromkeys(_REDUCTIONS, 1)}

_SOFTMAXES = ("Softmax", "LogSoftmax", "SoftmaxAlong", "LogSoftmaxAlong")

AXIS_OPS = (*_SOFTMAXES, "Slice", "StridedSlice", *_AXIS_OPERAND)


def axes_along(site: Site, node: Node, rank: int) -> set[int] | None:
    """The axes that the node works along, if it keeps the rank and fits any size of the others."""
    if node.op not in AXIS_OPS or node.opaque or not node.attrs.get("keep_dims", True):
        return None
    (x,) = node.inputs[OPS[node.op].data]
    if any(site.value(name) is None for name in node.inputs if name != x):
        return None
    call = site.graph.call(node)
    if node.op in _AXIS_OPERAND:
        return {axis % rank for axis in call.ints(_AXIS_OPERAND[node.op])}
    if node.op == "Slice":
        return {axis for axis, cut in enumerate(zip(call.ints(1), call.ints(2))) if cut != (0, -1)}
    if node.op != "StridedSlice":
        return {node.attrs.get("axis", -1) % rank}
    if site.type(x).shape is None:
        return None
    index = strided_index(call)
    if not all(isinstance(entry, slice) for entry in index):
        return None
    return {
        axis
        for axis, entry in enumerate(index)
        if entry.start or entry.stop is not None or entry.step not in (None, 1)
    }
