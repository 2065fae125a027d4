"""Small things that rules of all subjects ask of nodes and do with them."""

from collections.abc import Mapping

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import op_of
from convlab.core.tensors import Array
from convlab.rewrite import Site


def is_used(graph: Graph, tensor: str) -> bool:
    return bool(graph.consumers(tensor)) or tensor in graph.outputs


def sets_precision(graph: Graph, node: Node) -> bool:
    """Whether the node sets, or undoes, the precision in which a constant is stored."""
    if node.op == "Cast":
        return "float16" in (graph.type(node.inputs[0]).dtype, node.attrs.get("DstT"))
    return op_of(node).converts


def plain_weights(site: Site, node: Node) -> tuple[Array, Array | None]:
    """Demand that a convolution's filter and bias are constants in full precision; return them."""
    conv = site.conv_parts(node)
    weights, bias = site.value(conv.filter), site.value(conv.bias) if conv.bias else None
    if weights is None or (conv.bias and bias is None):
        raise site.refuse(
            "the weights are constants", f"those of {node.name} depend on an input", node
        )
    stored = site.graph.ancestors([conv.filter])
    narrow = [part for part in stored if part.quant or sets_precision(site.graph, part)]
    found = f"{narrow[0].name} fixes its precision" if narrow else ""
    site.require(not narrow, "the filter is not quantized or stored as float16", found, node)
    return weights, bias


def rewired(site: Site, node: Node, new: Mapping[str, str]) -> dict[str, str]:
    """Add a copy of `node` that reads the new tensors for the old. Map its outputs likewise."""
    site.copy(node, *(new.get(name, name) for name in node.inputs))
    return dict(zip(node.outputs, site.added[-1].outputs))


def require_none(site: Site, demand: str, problems: Mapping[Node, str]) -> None:
    """One condition on many nodes. Each has the reason why it fails the demand, or ""."""
    failing = {node: problem for node, problem in problems.items() if problem}
    site.require(not failing, demand, "; ".join(failing.values()), *failing)
