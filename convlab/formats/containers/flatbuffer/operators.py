"""A lowered graph as a list of operators, with biases and activations fused into them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.formats.containers.flatbuffer.carried import Operator, Origin
from convlab.formats.dialects.foreign import ForeignOp
from convlab.formats.dialects.litert.lowering import as_operator
from convlab.formats.dialects.litert.table import (
    BIAS_OPERAND,
    BUILTINS,
    FUSED_ACTIVATIONS,
    TAKE_ACTIVATION,
)
from convlab.formats.draft import Unsupported
from convlab.support.errors import FormatError


@dataclass(eq=False)
class Step:
    operator: Operator
    inputs: list[str]
    outputs: tuple[str, ...]
    attrs: dict[str, Any] = field(default_factory=dict)


def operators(graph: Graph, origin: Origin) -> list[Step]:
    """Tensors that the file had are kept, so that reading and writing changes no operator."""
    steps = [step for node in graph.nodes if (step := _step(graph, node, origin))]
    uses = Counter([*(name for step in steps for name in step.inputs), *graph.outputs])
    fusable: dict[str, Step] = {}
    kept: dict[Step, None] = {}
    for step in steps:
        before = fusable.get(step.inputs[0]) if step.inputs else None
        if before and not step.operator.source and (fused := _fused(graph, before, step)):
            del kept[before]
            step = fused
        kept[step] = None
        name = step.outputs[0]
        if uses[name] == 1 and name not in origin.indices and not step.operator.source:
            fusable[name] = step
    return list(kept)


def _step(graph: Graph, node: Node, origin: Origin) -> Step | None:
    payload = node.opaque.payload if node.opaque else None
    if isinstance(payload, Operator):
        return Step(payload, list(node.inputs), node.outputs)
    if isinstance(payload, ForeignOp):
        return Step(Operator(payload.name), list(node.inputs), node.outputs, dict(payload.attrs))
    if node.opaque or node.op in ("Const", "Placeholder"):
        return None
    try:
        op = as_operator(graph, node)
    except Unsupported as reason:
        raise FormatError(f"node {node.name!r}: {reason}") from None
    name, attrs = op.name, dict(op.attrs)
    if name == "RESHAPE" and (sizes := graph.node(op.inputs[1])).op == "Const":
        attrs["new_shape"] = sizes.attrs["value"].ravel().tolist()  # for the earliest runtimes
    elif name == "CAST" and not origin.had(node.output, name):
        dtypes = graph.type(op.inputs[0]).dtype, op.type.dtype
        name = "DEQUANTIZE" if dtypes == ("float16", "float32") else name
    return Step(Operator(name), list(op.inputs), node.outputs, attrs)


def _fused(graph: Graph, first: Step, second: Step) -> Step | None:
    """One operator for two, of which the second alone reads the result of the first."""
    name, then = first.operator.name, second.operator.name
    between, result = graph.type(first.outputs[0]), graph.type(second.outputs[0])
    if first.attrs.get("fused_activation_function", "NONE") != "NONE":
        return None
    if name == "RESHAPE" and then == "FULLY_CONNECTED" and not second.attrs["keep_num_dims"]:
        if graph.type(first.inputs[0]).quant != between.quant:
            return None
        return Step(
            second.operator, [first.inputs[0], *second.inputs[1:]], second.outputs, second.attrs
        )
    if (between.dtype, between.quant) != (result.dtype, result.quant):
        return None
    if (name, then) == ("RELU", "RELU_N1_TO_1"):
        return Step(Operator("RELU_0_TO_1"), first.inputs, second.outputs)
    activation = FUSED_ACTIVATIONS.get(BUILTINS[then].op)
    if activation and name in TAKE_ACTIVATION:
        attrs = first.attrs | {"fused_activation_function": activation}
        return Step(first.operator, first.inputs, second.outputs, attrs)
    if then == "ADD" and len(first.inputs) == BIAS_OPERAND.get(name) and result.is_float:
        bias = second.inputs[1]
        if graph.type(bias).shape == (graph.type(first.inputs[1]).shape or ())[:1]:
            return Step(first.operator, [*first.inputs, bias], second.outputs, first.attrs)
    return None
