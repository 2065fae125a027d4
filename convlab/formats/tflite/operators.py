"""A lowered graph as a list of operators, with biases and activations fused into them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.formats.tflite.builtins import ACTIVATION_CODES, BUILTIN_NAMES, BUILTINS
from convlab.formats.tflite.carried import Operator, Origin
from convlab.support.errors import FormatError

# CONCATENATION has the option too, but LiteRT refuses any value other than none.
_TAKE_ACTIVATION = ("ADD", "SUB", "MUL", "DIV", "FULLY_CONNECTED", "TRANSPOSE_CONV")
_POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D")
_INPUTS_BEFORE_BIAS = {"FULLY_CONNECTED": 2, "TRANSPOSE_CONV": 3}


@dataclass(eq=False)
class Step:
    operator: Operator
    inputs: list[str]
    outputs: tuple[str, ...]
    fields: dict[str, Any] = field(default_factory=dict)  # of its options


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
    inputs = list(node.inputs)
    if node.opaque and isinstance(node.opaque.payload, Operator):
        return Step(node.opaque.payload, inputs, node.outputs, dict(node.attrs))
    if node.opaque or node.op in ("Const", "Placeholder"):
        return None
    name = BUILTIN_NAMES[node.op]
    fields = BUILTINS[name].to_fields(node.attrs)
    if name in ("CONCATENATION", "GATHER"):
        axis = graph.known(inputs.pop())
        if axis is None or axis.dtype == object:
            raise FormatError(f"node {node.name!r}: LiteRT's {name} needs a constant axis")
        fields["axis"] = axis.item()
    elif name == "PACK":
        fields["valuesCount"] = len(inputs)
    elif name == "RESHAPE" and graph.node(inputs[1]).op == "Const":
        fields["newShape"] = graph.node(inputs[1]).attrs["value"].ravel().tolist()
    elif name == "CAST" and not origin.had(node.output, name):
        dtypes = graph.type(inputs[0]).dtype, node.attrs["DstT"]
        name = "DEQUANTIZE" if dtypes == ("float16", "float32") else name
    return Step(Operator(name), inputs, node.outputs, fields)


def _fused(graph: Graph, first: Step, second: Step) -> Step | None:
    """One operator for two, of which the second alone reads the result of the first."""
    name, then = first.operator.name, second.operator.name
    between, result = graph.type(first.outputs[0]), graph.type(second.outputs[0])
    if first.fields.get("fusedActivationFunction"):
        return None
    if name == "RESHAPE" and then == "FULLY_CONNECTED" and not second.fields["keepNumDims"]:
        if graph.type(first.inputs[0]).quant != between.quant:
            return None
        return Step(
            second.operator, [first.inputs[0], *second.inputs[1:]], second.outputs, second.fields
        )
    if (between.dtype, between.quant) != (result.dtype, result.quant):
        return None
    if (name, then) == ("RELU", "RELU_N1_TO_1"):
        return Step(Operator("RELU_0_TO_1"), first.inputs, second.outputs)
    code = ACTIVATION_CODES.get(BUILTINS[then].op)
    if code and name in _TAKE_ACTIVATION + _POOLS:
        fields = first.fields | {"fusedActivationFunction": code}
        return Step(first.operator, first.inputs, second.outputs, fields)
    if then == "ADD" and len(first.inputs) == _INPUTS_BEFORE_BIAS.get(name) and result.is_float:
        bias = second.inputs[1]
        if graph.type(bias).shape == (graph.type(first.inputs[1]).shape or ())[:1]:
            return Step(first.operator, [*first.inputs, bias], second.outputs, first.fields)
    return None
