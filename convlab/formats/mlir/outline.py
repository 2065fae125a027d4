"""Private functions: for fusable spots, and for ops that a dialect has no word for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.conv import CONV_OPS
from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.formats.composites import Composite, find_composites
from convlab.formats.mlir.calls import OWN_PREFIX
from convlab.formats.mlir.exporter import Exporter, Module, attribute, holes, spelled
from convlab.formats.mlir.syntax import Verbatim
from convlab.formats.mlir.translation import Translation, Unsupported


def standing_for(
    out: Exporter, node: Node, spell_out: Callable[[Translation, Node], Sequence[str]]
) -> list[str]:
    """A call that is marked as this node. Its function has what `spell_out` adds."""
    body, attrs, passed, inputs = Translation(), dict[str, Any](node.attrs), [], []
    body.stem = "t"
    data = range(len(node.inputs))[OPS[node.op].data]
    for index, name in enumerate(node.inputs):
        value, held = out.known(name), out.type(name)
        is_sizes = "int" in held.dtype and not held.quant and not node.op.startswith("_Fused")
        if value is not None and is_sizes and index not in data:
            attrs[f"operand_{index}"] = value
            inputs.append(body.constant(value))
        else:
            passed.append(name)
            inputs += body.place(placeholder(f"arg{index}", held))
    graph = body.build(*spell_out(body, replace(node, inputs=tuple(inputs))))
    types = out.types_of(node)
    function = out.module.add(f"{node.op.strip('_').lower()}_{out.stem}", graph, types)
    operands, name = holes(len(passed)), OWN_PREFIX + node.op
    if out.module.dialect.name == "stablehlo":
        rest = {"composite_attributes": attrs, "decomposition": Verbatim(f"@{function}")}
        return out.custom(
            f'stablehlo.composite "{name}" {operands} {attribute(rest)}', passed, types
        )
    mark = {"composite_attributes": attrs, "name": name}
    return out.custom(f"func.call @{function}({operands}) {attribute(mark)}", passed, types)


def through_floats(out: Exporter, node: Node) -> list[str]:
    """An op on quantized tensors, for a dialect that computes on none."""
    if not any(out.type(name).quant for name in node.inputs) or node.op == "Dequantize":
        raise Unsupported
    if node.op == "Identity" and not node.quant:
        return [*node.inputs]
    types = out.types_of(node)

    def spell_out(body: Translation, node: Node) -> list[str]:
        inputs = [body.op("Dequantize", x) if body.type(x).quant else x for x in node.inputs]
        if node.op.startswith("_Fused") and not body.type(inputs[-1]).is_float:
            inputs[-1] = _real_bias(body, node)
        if node.op == "Quantize":
            results = inputs
        elif node.op.startswith("_Fused") and node.op not in CONV_OPS:
            plain = node.op.removeprefix("_Fused")
            attrs = {key: node.attrs[key] for key in OPS[plain].attrs}
            results = [body.bias_add(body.op(plain, *inputs[:-1], **attrs), inputs[-1])]
        else:
            results = body.ops(node.op, inputs, dict(node.attrs), len(types))
        return [
            body.op("Quantize", y, quant=held.quant) if held.quant else y
            for y, held in zip(results, types)
        ]

    return standing_for(out, node, spell_out)


def _real_bias(body: Translation, node: Node) -> str:
    """An integer bias counts in steps of the input's scale times the weights'."""
    scales = np.ones(1, "float32")
    for quant in (body.type(name).quant for name in node.inputs[:-1]):
        scales = scales * np.array(quant.scales if quant else 1, "float32")
    return body.mul(body.op("Cast", node.inputs[-1], DstT="float32"), scales)


def with_composites(graph: Graph, module: Module) -> Graph:
    """The graph with a call in the place of each fusable spot."""
    spots = {spot.nodes[-1]: spot for spot in find_composites(graph)}
    inside = {node for spot in spots.values() for node in spot.nodes[:-1]}
    nodes = [
        _call(graph, spots[node], module) if node in spots else node
        for node in graph.nodes
        if node not in inside
    ]
    return Graph(nodes, graph.outputs, graph.inputs, graph.metadata)


def _call(graph: Graph, spot: Composite, module: Module) -> Node:
    made, last = {node.output for node in spot.nodes}, spot.nodes[-1]
    inputs = [*dict.fromkeys(x for node in spot.nodes for x in node.inputs if x not in made)]
    types = [graph.type(last.output)]
    body = graph.cut(inputs, [last.output])
    function = module.add(spot.name, body, types, "tf_quant.composite_function")
    text = f"func.call @{function}({holes(len(inputs))})"
    if module.dialect.name == "tf" and not any(graph.type(name).quant for name in inputs):
        attrs = dict.fromkeys(("config", "config_proto", "executor_type"), "")
        attrs["f"] = Verbatim(f"@{function}")
        text = f'"tf.PartitionedCall"({holes(len(inputs))}) {attribute(attrs)}'
    return spelled(text, inputs, last.outputs, types)
