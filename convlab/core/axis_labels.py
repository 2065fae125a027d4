"""The letters by which an input's free sizes are printed: N×C×H×W, or N×H×W×C."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from convlab.core.node import Node
from convlab.core.op import op_of
from convlab.core.sizes import unknown
from convlab.core.tensors import Tensor

_KEEP_AXES = (
    *("ConcatV2", "EdgePad", "Identity", "MirrorPad", "Pad", "PadV2", "Slice"),
    *("Resize", "ResizeNearest", "ReverseV2", "Split", "SplitV", "Tile"),
)

Axes = list[int | None]  # for each axis of a tensor, that of the input which it comes from


def input_labels(nodes: Sequence[Node]) -> dict[str, str]:
    """A letter for each axis of the inputs with free sizes, from the first op that has a layout."""
    ranks = {
        node.output: len(shape)
        for node in nodes
        if node.op == "Placeholder" and isinstance(shape := node.attrs.get("shape"), tuple)
        if None in shape and len(shape) in (3, 4, 5)
    }
    followed: dict[str, tuple[str, Axes]] = {x: (x, [*range(rank)]) for x, rank in ranks.items()}
    constants = {n.output: n for n in nodes if n.op == "Const" and not n.opaque} if ranks else {}
    labels: dict[str, str] = {}
    for node in nodes:
        if len(labels) == len(ranks):
            break
        data = node.inputs[op_of(node).data] if not node.opaque else ()
        for source, axes in (followed[name] for name in data if name in followed):
            layout = node.attrs.get("data_format")
            if op_of(node).role != "channelwise" and isinstance(layout, str):
                letters = dict(zip(axes, layout)) if len(layout) == len(axes) else {}
                if all(axis in letters for axis in range(ranks[source])):
                    found = "".join(letters[axis] for axis in range(ranks[source]))
                    series = found.replace("H", "T").replace("W", "T")
                    labels.setdefault(source, series if len(found) == 3 else found)
            elif (moved := _axes_after(node, axes, constants)) is not None:
                for name in node.outputs:
                    followed.setdefault(name, (source, moved))
    return labels


def _axes_after(node: Node, axes: Axes, constants: Mapping[str, Node]) -> Axes | None:
    if op_of(node).role in ("elementwise", "channelwise") or node.op in _KEEP_AXES:
        return axes
    if node.op == "StridedSlice":
        return None if node.attrs["new_axis_mask"] or node.attrs["shrink_axis_mask"] else axes
    if node.op not in ("ExpandDims", "Transpose") or node.inputs[1] not in constants:
        return None
    value = constants[node.inputs[1]].attrs["value"]
    count = 1 if node.op == "ExpandDims" else len(axes)
    if getattr(value, "size", 0) != count or value.dtype.kind != "i":
        return None  # inference will say what is wrong with it
    if node.op == "Transpose":
        return [axes[axis % len(axes)] for axis in value.ravel().tolist()]
    at = value.item() % (len(axes) + 1)
    return [*axes[:at], None, *axes[at:]]


def labelled(name: str, tensor: Tensor, letters: str) -> Tensor:
    """An input with other letters for its free sizes, which stay the same sizes."""
    shape = tuple(
        size if isinstance(size, int) else unknown(f"{name}[{axis}]", letters[axis])
        for axis, size in enumerate(tensor.type.shape or ())
    )
    return replace(tensor, type=replace(tensor.type, shape=shape))
