"""Housekeeping, all in one step so that it does not bury the interesting ones."""

from convlab.core.execute import run_node
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import role
from convlab.core.tensors import Tensor
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.nodes import sets_precision

_SMALL_BYTES = 1 << 16


@rule()
def tidy(site: Site) -> Replacement | None:
    """op(constants) = a constant; Identity(x) = x; what no output needs is dropped

    Weights that are quantized or stored as float16 stay so, and unknown ops are never dropped.
    """
    graph = site.graph
    needed = graph.ancestors([*graph.outputs, *(n.output for n in graph.nodes if n.opaque)])
    dead = [node for node in set(graph.nodes) - set(needed) if node.op != "Placeholder"]
    constants = _fold_constants(graph, needed)
    folded = [node for node in needed if node.output in constants and node.op != "Const"]
    new: dict[str, str] = {}
    for name in (name for node in folded for name in node.outputs):
        if name in graph.outputs or any(n.output not in constants for n in graph.consumers(name)):
            value = constants[name].value
            new[name] = site.op("Const", name=name, quant=graph.type(name).quant, value=value)
    skipped = _skip_identities(site, [n for n in needed if n.output not in constants], new)
    counts = {
        "constant op{} folded": len(folded),
        "Identity op{} skipped": skipped,
        "unused node{} dropped": len(dead),
    }
    done = [f"{n} {what.format('s' * (n > 1))}" for what, n in counts.items() if n]
    return site.replace(new, f"{', '.join(done)}.", discard=dead) if done else None


def _fold_constants(graph: Graph, nodes: list[Node]) -> dict[str, Tensor]:
    constants: dict[str, Tensor] = {}
    for node in nodes:
        if node.opaque or node.op == "Placeholder" or sets_precision(graph, node):
            continue
        if node.op == "Const":
            constants[node.output] = graph.tensor(node.output)
            continue
        operands = [constants[name] for name in node.inputs if name in constants]
        types = [graph.type(name) for name in node.outputs]
        if len(operands) < len(node.inputs) or any(held.static_shape is None for held in types):
            continue
        room = max(_SMALL_BYTES, 2 * sum(operand.type.least_bytes for operand in operands))
        quantized = any(operand.type.quant for operand in operands) and role(node) != "move"
        if quantized or sum(held.least_bytes for held in types) > room:
            continue  # a broadcast written out would only make the file larger
        constants.update(zip(node.outputs, map(Tensor, types, run_node(node, operands))))
    return constants


def _skip_identities(site: Site, nodes: list[Node], new: dict[str, str]) -> int:
    """Enter in `new` what stands for each Identity, and count them.

    An Identity that names an output hands the name to its producer, if that has none to keep.
    """
    graph = site.graph
    origins: dict[str, str] = {}
    named: set[str] = set()
    for node in nodes:
        if node.op == "Identity" and not node.quant and not node.opaque:
            origin = origins.get(node.inputs[0], node.inputs[0])
            if node.output in graph.outputs:
                producer = graph.node(origin)
                fixed = origin in named or origin in graph.outputs or origin in graph.inputs
                if fixed or producer.opaque or producer.op == "Const" or len(producer.outputs) > 1:
                    continue
                named.add(origin)
            origins[node.output] = origin
    for node in nodes:
        if node.output in origins:
            new[node.output] = new.get(origins[node.output], origins[node.output])
        elif node.output in named:
            new[node.output] = site.copy(node, *(new.get(name, name) for name in node.inputs))
    return len(origins)
