"""Writing a float graph as a GraphDef that stock TensorFlow runs."""

import re
import warnings
from collections.abc import Iterator

from google.protobuf import text_format
from tensorboard.compat.proto.graph_pb2 import GraphDef

from convlab.core.conv import conv_of
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import OPS, UnknownRank
from convlab.core.tensors import differ
from convlab.formats.graphdef.values import DTYPE_CODES, Proto, write_attr, write_shape
from convlab.formats.graphdef.wiring import OUTPUT_MARK, Wiring, split_name, tensor_name
from convlab.formats.legalize import TO_TENSORFLOW, dtype_attrs, legalize
from convlab.ops.backprop import forward
from convlab.support.errors import ConvlabWarning, GraphError

_VERSION = 1205  # TensorFlow 2.10; older runtimes read it too
_DTYPE_ATTRS = ("dtype", "DstT", "out_type", "output_type")


def write(graph: Graph, text: bool = False) -> bytes:
    for node in graph.nodes:
        _check_writable(node)
    graph = legalize(graph, *TO_TENSORFLOW)
    definition = GraphDef.FromString(graph.metadata.get("graphdef", b""))
    if "graphdef" not in graph.metadata:
        definition.versions.producer = _VERSION
    nodes = list(dict.fromkeys([*map(graph.node, graph.inputs), *graph.nodes]))
    names = _tensor_names(graph, nodes)
    for node in nodes:
        target = definition.node.add()
        inputs = [names[tensor] for tensor in node.inputs]
        if node.opaque:
            _write_opaque(target, node, inputs)
        else:
            _write_known(target, graph, node, inputs)
        target.name = names[node.output]
    _mark_outputs(Wiring(definition.node), [names[tensor] for tensor in graph.outputs])
    _warn_of_cpu_gaps(graph)
    if text:
        return text_format.MessageToString(definition).encode()
    return bytes(definition.SerializeToString(deterministic=True))


def _check_writable(node: Node) -> None:
    if node.quant:
        raise GraphError(
            node.name, node.op, "a GraphDef has no quantized tensors; save as .tflite or .mlir"
        )
    if node.opaque and node.opaque.format != "graphdef":
        raise GraphError(
            node.name,
            node.op,
            f"convlab does not know this op, so it can write it as {node.opaque.format} only",
        )


def _tensor_names(graph: Graph, nodes: list[Node]) -> dict[str, str]:
    """Names that TensorFlow accepts. Legal ones stay, and inputs and outputs choose first."""
    legal = {}
    for node in nodes:
        name = re.sub(r"[^A-Za-z0-9_./>-]", "_", node.output.removesuffix(":0"))
        legal[node] = name if re.match(r"[A-Za-z0-9.]", name) else f"n{name}"
    ends = {*graph.inputs, *graph.outputs}
    names, taken = dict[str, str](), set[str]()
    for node in sorted(nodes, key=lambda n: (legal[n] != n.output, n.output not in ends)):
        name, count = legal[node], 0
        while name in taken:
            count += 1
            name = f"{legal[node]}_{count}"
        taken.add(name)
        names |= {tensor: tensor_name(name, index) for index, tensor in enumerate(node.outputs)}
    return names


def _write_opaque(target: Proto, node: Node, inputs: list[str]) -> None:
    assert node.opaque
    original, guards = node.opaque.payload
    target.ParseFromString(original)
    data = len(inputs) - guards
    target.input[:] = [*inputs[:data], *(f"^{name}" for name in inputs[data:])]
    for key in ("_class", OUTPUT_MARK):  # these speak of the graph as it was
        target.attr.pop(key, None)


def _write_known(target: Proto, graph: Graph, node: Node, inputs: list[str]) -> None:
    target.op = node.op
    target.input.extend(inputs)
    attrs, dtypes = dict(node.attrs), dtype_attrs(graph, node)
    amounts = attrs.pop("explicit_paddings", ())
    if attrs.get("padding") == "EXPLICIT":
        if "3D" in node.op or min(amounts) < 0:
            raise GraphError(
                node.name, node.op, f"TensorFlow has no padding {list(amounts)} for it"
            )
        attrs["explicit_paddings"] = amounts
    if node.op == "Const":
        dtypes["dtype"] = graph.type(node.output).dtype
    elif node.op == "Placeholder":
        write_shape(target.attr["shape"].shape, attrs.pop("shape"))
    elif OPS[node.op].arity[1] is None:
        attrs["N"] = len(inputs[OPS[node.op].data])
    dtypes |= {key: attrs.pop(key) for key in _DTYPE_ATTRS if key in attrs}
    for key, dtype in dtypes.items():
        if dtype not in DTYPE_CODES:
            raise GraphError(node.name, node.op, f"TensorFlow has no element type {dtype}")
        target.attr[key].type = DTYPE_CODES[dtype]
    for key, value in attrs.items():
        default = OPS[node.op].attrs.get(key)  # its type decides between 1, 1.0 and True
        write_attr(
            target.attr[key], type(default)(value) if isinstance(default, int | float) else value
        )


def _mark_outputs(wiring: Wiring, outputs: list[str]) -> None:
    if wiring.sinks() != outputs:
        for place, (name, index) in enumerate(map(split_name, outputs)):
            wiring.nodes[name].attr[OUTPUT_MARK].list.i.extend([index, place])


def _cpu_gaps(graph: Graph, node: Node) -> Iterator[str]:
    """What TensorFlow's stock CPU kernels reject or ignore in a node."""
    if "strides" in node.attrs and node.attrs["data_format"].startswith("NC"):
        yield f"{node.op} with channels first"
    if node.op != "Conv2D" and max(node.attrs.get("dilations", [1])) > 1:
        yield f"dilated {node.op}"
    # TensorFlow runs a grouped Conv2D, but fuses it with a BiasAdd into a kernel that does not.
    biased = any(reader.op == "BiasAdd" for reader in graph.consumers(node.output))
    if "Conv" not in node.op or (node.op == "Conv2D" and not biased):
        return
    try:
        call = forward(graph.call(node)) if "Backprop" in node.op else graph.call(node)
    except UnknownRank:
        return
    conv = conv_of(call)
    rank = len(conv.geometry.kernel) + 2
    if conv.depthwise and len(set(conv.geometry.strides)) > 1:
        yield f"{node.op} with unequal strides"
    if differ(call.shape(0, rank)[conv.geometry.channel_axis], call.shape(1, rank)[-2]):
        yield f"grouped {node.op}" + " with a bias, unless oneDNN is on" * (node.op == "Conv2D")


def _warn_of_cpu_gaps(graph: Graph) -> None:
    found: dict[str, list[str]] = {}
    for node in graph.nodes:
        for gap in () if node.opaque else _cpu_gaps(graph, node):
            found.setdefault(gap, []).append(node.name)
    for gap, (first, *others) in found.items():
        nodes = f"{first!r} and {len(others)} more" if others else repr(first)
        remedy = " Save as .tflite, or apply expand-dilation first." if "dilated" in gap else ""
        warnings.warn(
            f"TensorFlow's stock CPU kernels do not run {gap} ({nodes}).{remedy}",
            ConvlabWarning,
            stacklevel=2,
        )
