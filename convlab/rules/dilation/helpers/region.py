"""The inside of a pair where it is no single chain."""

from collections.abc import Iterable

from convlab.core.node import Node
from convlab.rewrite import Site
from convlab.rules.dilation.helpers.inner_op import LIFTABLE_OPS, phased_inputs


def find_region(site: Site, entry: Node) -> tuple[list[Node], list[Node]]:
    """All that is connected to `entry` by tensors of phases, in order; and its BatchToSpaceNDs."""
    inside: dict[str, Node] = {}
    exits: dict[str, Node] = {}
    pending = [entry]
    while pending:
        node = pending.pop()
        if node.name in inside:
            continue
        inside[node.name] = node
        if node.op in LIFTABLE_OPS:
            pending += map(site.producer, phased_inputs(site, node))
        elif node.op != "SpaceToBatchND":
            continue  # it cannot leave the pair, so what lies beyond makes no difference
        for reader in (reader for name in node.outputs for reader in site.graph.consumers(name)):
            if reader.op == "BatchToSpaceND":
                exits[reader.name] = reader
            else:
                pending.append(reader)
    ordered = sorted(inside.values(), key=lambda node: site.graph.position(node.output))
    return ordered, list(exits.values())


def branches_join(site: Site, nodes: Iterable[Node]) -> bool:
    return any(len(set(phased_inputs(site, node))) > 1 for node in nodes)
