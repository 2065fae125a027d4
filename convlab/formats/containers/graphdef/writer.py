"""Writing a float graph as a GraphDef that stock TensorFlow runs."""

import re

from google.protobuf import text_format
from tensorboard.compat.proto.graph_pb2 import GraphDef

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.formats.containers.graphdef.values import DTYPE_CODES, Proto, write_attr, write_shape
from convlab.formats.containers.graphdef.wiring import OUTPUT_MARK, Wiring, split_name, tensor_name
from convlab.formats.dialects.tensorflow import lowering
from convlab.formats.dialects.tensorflow.table import typed_operands
from convlab.support.errors import GraphError

_VERSION = 1205  # TensorFlow 2.10; older runtimes read it too
_DTYPE_ATTRS = ("dtype", "DstT", "out_type", "output_type")


def write(graph: Graph, text: bool = False) -> bytes:
    for node in graph.nodes:
        _check_writable(node)
    graph = lowering.prepare(graph, runnable=True)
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
    lowering.warn_of_cpu_gaps(graph)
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
    if not lowering.takes_padding(node):
        amounts = list(node.attrs["explicit_paddings"])
        raise GraphError(node.name, node.op, f"TensorFlow has no padding {amounts} for it")
    op = lowering.lower(node)
    target.op, attrs = op.name, dict(op.attrs)
    target.input.extend(inputs)
    if attrs.get("padding") != "EXPLICIT":  # older runtimes do not know the attribute
        attrs.pop("explicit_paddings", None)
    dtypes = {key: graph.type(op.inputs[at]).dtype for key, at in typed_operands(op.name).items()}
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
        write_attr(target.attr[key], value)


def _mark_outputs(wiring: Wiring, outputs: list[str]) -> None:
    if wiring.sinks() != outputs:
        for place, (name, index) in enumerate(map(split_name, outputs)):
            wiring.nodes[name].attr[OUTPUT_MARK].list.i.extend([index, place])
