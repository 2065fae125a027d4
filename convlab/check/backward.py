"""Backpropagation as a graph. Each op hands the gradient dy of its result on to its operands."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.core.op import op_of, role
from convlab.ops.gradient import Edge, fixed_sizes, reshaped


def backward_graph(
    graph: Graph, model: Graph, outputs: Mapping[str, str], wanted: Mapping[str, str]
) -> Graph:
    """The graph from gradients of `outputs` to those of `wanted`, all of fixed sizes.

    The keys are tensors of `model`, whose names and shapes the gradients get.
    """
    b = Builder(base=graph)
    seeds = {
        name: b.input(fixed_sizes(b, name), graph.type(name).dtype, f"d/{label}")
        for label, name in outputs.items()
    }
    gradients = _backpropagate(graph, b, seeds, list(wanted.values()))
    results = [
        b.op("Identity", reshaped(b, g, model.type(label).static_shape or ()), name=f"d/{label}")
        for label, g in zip(wanted, gradients)
    ]
    needed = b.build(*results).cut([*graph.inputs, *seeds.values()])
    return Graph(needed.nodes, needed.outputs, needed.inputs)  # without the file's metadata


def _backpropagate(
    graph: Graph, b: Builder, seeds: Mapping[str, str], wanted: Sequence[str]
) -> list[str]:
    varying = set(wanted)
    for node in graph.nodes:
        if role(node) != "source" and varying.intersection(node.inputs):
            varying.update(name for name in node.outputs if _is_real(graph, name))
    terms = defaultdict(list, {name: [seed] for name, seed in seeds.items()})
    for node in reversed(graph.nodes):
        operands = [at for at, operand in enumerate(node.inputs) if operand in varying]
        for result, name in enumerate(node.outputs):
            if terms[name] and operands:
                terms[name] = [dy := _total(b, terms[name], name)]
                for at in operands:
                    terms[node.inputs[at]].append(_hand_on(Edge(graph, b, node, at, result), dy))
    return [_total(b, terms[name], name) for name in wanted]


def _hand_on(edge: Edge, dy: str) -> str:
    op = op_of(edge.node)
    if op.gradient is None or edge.node.quant or edge.b.type(edge.x).quant:
        raise edge.lacking()
    dx = op.gradient(edge, dy)
    return edge.unbroadcast(dx, edge.sizes(edge.x)) if op.role == "elementwise" else dx


def _total(b: Builder, terms: list[str], tensor: str) -> str:
    if not terms:
        return b.op("ZerosLike", tensor)
    return b.op("AddN", *terms) if len(terms) > 1 else terms[0]


def _is_real(graph: Graph, tensor: str) -> bool:
    return graph.type(tensor).is_float or graph.type(tensor).quant is not None
