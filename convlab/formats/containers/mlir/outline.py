"""Private functions: for fusable spots, and for ops that a dialect has no word for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.formats.composites import Composite, find_composites
from convlab.formats.containers.mlir.attributes import write_attribute
from convlab.formats.containers.mlir.calls import OWN_PREFIX
from convlab.formats.containers.mlir.carried import holes, spelled
from convlab.formats.containers.mlir.exporter import Module
from convlab.formats.containers.mlir.syntax import Verbatim
from convlab.formats.dialects.legalize import FUSED_CONVS, FUSED_PRODUCTS
from convlab.formats.dialects.stablehlo.blocks import BLOCK_OPS, is_decomposable
from convlab.formats.draft import Draft, Unsupported

_WITH_BIAS = (*FUSED_CONVS, *FUSED_PRODUCTS)


def _standing_for(
    module: Module, draft: Draft, node: Node, spell_out: Callable[[Draft, Node], Sequence[str]]
) -> list[str]:
    """A call that is marked as this node. Its function has what `spell_out` adds."""
    body, attrs, passed, inputs = Draft(stem="t"), dict[str, Any](node.attrs), [], []
    for key in ("ties_to_even", "round_first"):  # such a Quantize reads floats, and is not here
        attrs.pop(key, None)
    data = range(len(node.inputs))[OPS[node.op].data]
    for index, name in enumerate(node.inputs):
        value, held = draft.known(name), draft.type(name)
        is_sizes = "int" in held.dtype and not held.quant and node.op not in _WITH_BIAS
        if value is not None and is_sizes and index not in data:
            attrs[f"operand_{index}"] = value
            inputs.append(body.constant(value))
        else:
            passed.append(name)
            inputs += body.add_node(placeholder(f"arg{index}", held))
    graph = body.build(*spell_out(body, replace(node, inputs=tuple(inputs))))
    types = draft.result_types(node)
    function = module.add(f"{node.op.strip('_').lower()}_{draft.stem}", graph, types)
    operands, name = holes(len(passed)), OWN_PREFIX + node.op
    if module.dialect.name == "stablehlo":
        rest = {"composite_attributes": attrs, "decomposition": Verbatim(f"@{function}")}
        text = f'stablehlo.composite "{name}" {operands} {write_attribute(rest)}'
    else:
        mark = {"composite_attributes": attrs, "name": name}
        text = f"func.call @{function}({operands}) {write_attribute(mark)}"
    return list(draft.append(spelled(text, passed, node.outputs, types)))


def as_composite(module: Module, draft: Draft, node: Node) -> list[str]:
    """A block op, for StableHLO, which has only pads, reshapes and transposes."""
    if not is_decomposable(draft, node):
        raise Unsupported
    return _standing_for(module, draft, node, BLOCK_OPS[node.op])


def through_floats(module: Module, draft: Draft, node: Node) -> list[str]:
    """An op on quantized tensors, for a dialect that computes on none."""
    if not any(draft.type(name).quant for name in node.inputs) or node.op == "Dequantize":
        raise Unsupported
    if node.op == "Identity" and not node.quant:
        return [*node.inputs]
    types = draft.result_types(node)

    def spell_out(body: Draft, node: Node) -> list[str]:
        inputs = [body.op("Dequantize", x) if body.type(x).quant else x for x in node.inputs]
        if node.op in _WITH_BIAS and not body.type(inputs[-1]).is_float:
            inputs[-1] = _real_bias(body, node)
        if node.op == "Quantize":
            results = inputs
        elif node.op in FUSED_PRODUCTS:
            plain = FUSED_PRODUCTS[node.op]
            attrs = {key: node.attrs[key] for key in OPS[plain].attrs}
            results = [body.bias_add(body.op(plain, *inputs[:-1], **attrs), inputs[-1])]
        else:
            results = list(body.append(replace(node, inputs=tuple(inputs), quant=None)))
        return [
            body.op("Quantize", y, quant=held.quant) if held.quant else y
            for y, held in zip(results, types)
        ]

    return _standing_for(module, draft, node, spell_out)


def _real_bias(body: Draft, node: Node) -> str:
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
        text = f'"tf.PartitionedCall"({holes(len(inputs))}) {write_attribute(attrs)}'
    return spelled(text, inputs, last.outputs, types)
