"""What a node's box says beside its op and name."""

from collections import Counter

from convlab.core.graph import Graph
from convlab.core.listing import describe_constant, shown_attrs
from convlab.core.node import Node
from convlab.core.op import op_of, role
from convlab.core.tensors import format_shape
from convlab.formats.dialects.onnx.titles import op_title


def operand_name(node: Node, index: int) -> str:
    names = op_of(node).operands
    return names[index] if index < len(names) else f"operand {index}"


def op_label(graph: Graph, node: Node) -> str:
    return "Input" if node.op == "Placeholder" else op_title(graph, node)


def is_folded(graph: Graph, tensor: str) -> bool:
    """Whether the tensor is a constant, and so is written into the boxes of its consumers."""
    return graph.tensor(tensor).constant and tensor not in graph.outputs


def details(graph: Graph, node: Node, series: bool = False) -> list[str]:
    """Short phrases for the node's constants and for the attributes worth reading.

    Of a convolution that stands for a 1-D one, a `series`, the first spatial axis is left out.
    """
    phrases = []
    for index, name in enumerate(node.inputs):
        if is_folded(graph, name):
            what = operand_name(node, index) if op_of(node).operands else "constant"
            value = describe_constant(graph.tensor(name)).replace(" ", "")
            if value.startswith("<"):  # a lone size would read as a value
                value = value[1:-1] if "×" in value else f"of size {value[1:-1]}"
            is_filter = series and index == op_of(node).weights
            phrases.append(f"{what} {value.removeprefix('1×') if is_filter else value}")
    repeats = Counter(phrases).items()
    phrases = [p if n == 1 else f"{n} {p.replace('constant', 'constants')}" for p, n in repeats]
    if role(node) == "conv":
        return phrases + _window(graph, node, series)
    return phrases + [f"{key} {value}" for key, value in shown_attrs(node).items()]


def _window(graph: Graph, node: Node, series: bool) -> list[str]:
    conv = graph.conv(node)
    geometry, padding = conv.geometry, conv.geometry.padding
    steps = {"dilation": geometry.dilations[series:], "stride": geometry.strides[series:]}
    amounts = str([list(pair) for pair in padding[series:]]).replace(" ", "")
    phrases = [f"{name} {format_shape(sizes)}" for name, sizes in steps.items() if max(sizes) > 1]
    phrases.append(padding if isinstance(padding, str) else f"padding {amounts}")
    return phrases + [
        word
        for word in (geometry.channels_first and not series and "NCHW", conv.activation)
        if word
    ]
