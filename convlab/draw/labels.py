"""What a node's box says beside its op and name."""

from collections import Counter

from convlab.core.conv import CONV_OPS
from convlab.core.graph import Graph
from convlab.core.listing import describe_constant, shown_attrs
from convlab.core.node import Node
from convlab.core.tensors import format_shape

_OPERANDS = {
    "SpaceToBatchND": ("input", "block", "paddings"),
    "BatchToSpaceND": ("input", "block", "crops"),
    "BiasAdd": ("input", "bias"),
    "ExpandDims": ("input", "axis"),
    "FusedBatchNormV3": ("input", "scale", "offset", "mean", "variance"),
    "Pad": ("input", "paddings"),
    "Reshape": ("input", "shape"),
    "Slice": ("input", "begin", "size"),
    "StridedSlice": ("input", "begin", "end", "strides"),
    "Transpose": ("input", "order"),
    **dict.fromkeys(CONV_OPS, ("input", "filter", "bias")),
}


def operand_name(node: Node, index: int) -> str:
    names = _OPERANDS.get(node.op, ())
    return names[index] if index < len(names) else f"operand {index}"


def is_folded(graph: Graph, tensor: str) -> bool:
    """Whether the tensor is a constant, and so is written into the boxes of its consumers."""
    return graph.tensor(tensor).constant and tensor not in graph.outputs


def details(graph: Graph, node: Node) -> list[str]:
    """Short phrases for the node's constants and for the attributes worth reading."""
    phrases = []
    for index, name in enumerate(node.inputs):
        if is_folded(graph, name):
            role = operand_name(node, index) if node.op in _OPERANDS else "constant"
            value = describe_constant(graph.tensor(name)).replace(" ", "")
            if value.startswith("<"):  # a lone size would read as a value
                value = value[1:-1] if "×" in value else f"of size {value[1:-1]}"
            phrases.append(f"{role} {value}")
    repeats = Counter(phrases).items()
    phrases = [p if n == 1 else f"{n} {p.replace('constant', 'constants')}" for p, n in repeats]
    if node.op in CONV_OPS and not node.opaque:
        return phrases + _window(graph, node)
    return phrases + [f"{key} {value}" for key, value in shown_attrs(node).items()]


def _window(graph: Graph, node: Node) -> list[str]:
    conv = graph.conv(node)
    geometry, padding = conv.geometry, conv.geometry.padding
    steps = {"dilation": geometry.dilations, "stride": geometry.strides}
    amounts = str([list(pair) for pair in padding]).replace(" ", "")
    phrases = [f"{name} {format_shape(sizes)}" for name, sizes in steps.items() if max(sizes) > 1]
    phrases.append(padding if isinstance(padding, str) else f"padding {amounts}")
    return phrases + [
        word for word in (geometry.channels_first and "NCHW", conv.activation) if word
    ]
