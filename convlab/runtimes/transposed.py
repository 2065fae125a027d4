"""A graph with Transposes at its ends. A real runtime still gets the graph's own file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node

Order = tuple[int, ...]

SUFFIX = " (transposed)"
_KEY = "transposed ends"


@dataclass(frozen=True, eq=False)
class Transposed:
    """With its axes in the given order, an input or output of `inner` is the outer one."""

    inner: Graph
    orders: Mapping[str, Order]


def transposed_ends(graph: Graph) -> Transposed | None:
    found: Transposed | None = graph.metadata.get(_KEY)
    return found


def inverse(order: Order) -> Order:
    return tuple(np.argsort(order).tolist())


def with_transposed_ends(graph: Graph, orders: Mapping[str, Order]) -> Graph:
    """All tensors keep their names. The new inputs and outputs have those with `SUFFIX`."""
    if not orders:
        return graph
    nodes = [node for node in graph.nodes if node.op != "Placeholder" or node.output not in orders]
    for name, order in orders.items():
        outer, perm = name + SUFFIX, f"{name}{SUFFIX}/order"
        if name in graph.inputs:
            held, stated = graph.type(name), graph.node(name).attrs["shape"]
            turned = replace(held, shape=tuple(stated[axis] for axis in order))
            nodes += [placeholder(outer, turned), Node(name, "Transpose", (outer, perm))]
            order = inverse(order)
        else:
            nodes.append(Node(outer, "Transpose", (name, perm)))
        nodes.append(Node(perm, "Const", attrs={"value": np.array(order, "int32")}))
    outputs, inputs = (
        [name + SUFFIX * (name in orders) for name in names]
        for names in (graph.outputs, graph.inputs)
    )
    return Graph(nodes, outputs, inputs, {**graph.metadata, _KEY: Transposed(graph, orders)})
