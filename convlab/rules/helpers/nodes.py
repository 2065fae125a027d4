"""Small things that rules of all subjects ask of nodes and do with them."""

from collections.abc import Mapping

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import op_of
from convlab.rewrite import Site


def is_used(graph: Graph, tensor: str) -> bool:
    return bool(graph.consumers(tensor)) or tensor in graph.outputs


def sets_precision(graph: Graph, node: Node) -> bool:
    """Whether the node sets, or undoes, the precision in which a constant is stored."""
    if node.op == "Cast":
        return "float16" in (graph.type(node.inputs[0]).dtype, node.attrs.get("DstT"))
    return op_of(node).converts


def rewired(site: Site, node: Node, new: Mapping[str, str]) -> dict[str, str]:
    """Add a copy of `node` that reads the new tensors for the old. Map its outputs likewise."""
    site.copy(node, *(new.get(name, name) for name in node.inputs))
    return dict(zip(node.outputs, site.added[-1].outputs))


def require_none(site: Site, demand: str, problems: Mapping[Node, str]) -> None:
    """One condition on many nodes. Each has the reason why it fails the demand, or ""."""
    failing = {node: problem for node, problem in problems.items() if problem}
    site.require(not failing, demand, "; ".join(failing.values()), *failing)
