"""Putting nodes into execution order."""

from collections.abc import Sequence

from convlab.core.node import Node
from convlab.support.errors import GraphError


def execution_order(nodes: Sequence[Node]) -> list[Node]:
    """Each node after its producers, and otherwise in the order given. Uses no recursion."""
    producers: dict[str, Node] = {}
    for node in nodes:
        for output in node.outputs:
            if output in producers:
                raise GraphError(node.name, node.op, f"the tensor name {output!r} is used twice")
            producers[output] = node
    done: dict[Node, None] = {}
    for start in nodes:
        path = {start: iter(start.inputs)}  # a dict, to see in one step whether a node is on it
        while path:
            node = next(reversed(path))
            name = next(path[node], None)
            if name is None:
                done[path.popitem()[0]] = None
            elif name not in producers:
                raise GraphError(node.name, node.op, f"no node produces its input {name!r}")
            elif producers[name] in path:
                raise GraphError(node.name, node.op, f"the graph has a cycle through {name!r}")
            elif producers[name] not in done:
                path[producers[name]] = iter(producers[name].inputs)
    return list(done)
