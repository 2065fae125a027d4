"""Ops that only relabel axes, as a .tflite should have them."""

import numpy as np

from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.formats.containers.flatbuffer.carried import Origin
from convlab.formats.containers.flatbuffer.encoding import listed
from convlab.formats.dialects.foreign import ForeignOp
from convlab.formats.dialects.legalize import Expansion
from convlab.formats.dialects.litert.table import BUILTIN_NAMES
from convlab.relabel.nodes import axes_of
from convlab.relabel.paths import constant_shape


def as_reshape(origin: Origin) -> Expansion:
    """ExpandDims and Squeeze become RESHAPE, which the converter writes and every delegate takes.

    One that the file had stays, unless its sizes have been fixed since.
    """
    had = {operator.name for operator in origin.operators.values()}

    def expand(b: Builder, graph: Graph, node: Node) -> str | None:
        shape = graph.type(node.output).shape
        if node.op not in ("ExpandDims", "Squeeze") or shape is None:
            return None
        x, sizes = node.inputs[0], constant_shape(shape)
        if origin.had(node.output, BUILTIN_NAMES[node.op]):
            was_free = -1 in listed(origin.tensor(node.output).shapeSignature)
            if sizes is None or -1 in sizes or not was_free:
                return None
        if sizes is not None:
            return b.op("Reshape", x, np.array(sizes, "int32"), name=node.name, quant=node.quant)
        # With several free sizes the converter writes SQUEEZE too, but a file gets no new operator.
        if node.op == "Squeeze" and had and "SQUEEZE" not in had and (axes := axes_of(graph, node)):
            whole = b.op("Shape", x, name=f"{node.name}/shape")
            kept = b.op("GatherV2", whole, axes.kept, 0, name=f"{node.name}/sizes")
            return b.op("Reshape", x, kept, name=node.name)
        return None

    return expand


def transposes(graph: Graph) -> int:
    return sum(n.op == "Transpose" and not graph.tensor(n.output).constant for n in graph.nodes)


def summed_axis(node: Node) -> int | None:
    """Of a lowered dense layer's weights."""
    op = node.opaque.payload if node.opaque else None
    return 1 if isinstance(op, ForeignOp) and op.name == "FULLY_CONNECTED" else None
