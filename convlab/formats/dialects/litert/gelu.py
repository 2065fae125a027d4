"""LiteRT has no error function, but it has GELU, which is what networks use one for."""

import math

from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.formats.draft import Draft

_DEPTH = 3  # as many multiplications as a framework spells one of GELU's products with

_TINY = 1e-30  # keeps a quotient from being 0 / 0


def gather_gelu(b: Builder, graph: Graph, node: Node) -> str | None:
    """x · (1 + erf(x / √2)) / 2 or x · erfc(−x / √2) / 2, in any order, as one Gelu."""
    if node.op not in ("Mul", "RealDiv") or graph.type(node.output).dtype != "float32":
        return None
    half, factors = _product(graph, node.output)
    for x, gate in (factors, factors[::-1]) if len(factors) == 2 and _is(half, 0.5) else ():
        sign, argument = _gate_argument(graph, graph.node(gate))
        slope, inner = _product(graph, argument) if argument else (0, [])
        if inner == [x] and _is(sign * slope, math.sqrt(0.5)):
            return b.op("Gelu", x, name=node.name) if b.type(x) == b.type(node.output) else None
    return None


def _is(value: float | None, wanted: float) -> bool:
    return value is not None and math.isclose(value, wanted, rel_tol=2e-7)


def _number(graph: Graph, tensor: str) -> float | None:
    value = graph.known(tensor)
    return float(value.item()) if value is not None and value.size == 1 else None


def _product(graph: Graph, tensor: str, depth: int = _DEPTH) -> tuple[float, list[str]]:
    """A tensor as a number times other tensors."""
    node, number = graph.node(tensor), _number(graph, tensor)
    if number is not None:
        return number, []
    if depth and node.op in ("Mul", "RealDiv", "Neg") and not node.opaque:
        first, factors = _product(graph, node.inputs[0], depth - 1)
        if node.op == "Neg":
            return -first, factors
        second, more = _product(graph, node.inputs[1], depth - 1)
        if node.op == "Mul":
            return first * second, factors + more
        if second and not more:
            return first / second, factors
    return 1, [tensor]


def _gate_argument(graph: Graph, node: Node) -> tuple[int, str | None]:
    """For 1 + erf(y), 1 and y. For erfc(y), which is 1 + erf(−y), −1 and y."""
    if node.op == "Erfc":
        return -1, node.inputs[0]
    for curve, one in (node.inputs, node.inputs[::-1]) if node.op == "AddV2" else ():
        if graph.node(curve).op == "Erf" and _number(graph, one) == 1:
            return 1, graph.node(curve).inputs[0]
    return 1, None


def spell_error_function(draft: Draft, node: Node) -> str:
    """GELU(z) / z is (1 + erf(z / √2)) / 2. Beyond ±20 that is constant, and near 0 it is 1/2."""
    z = draft.mul(node.inputs[0], math.sqrt(2) * (1 if node.op == "Erf" else -1))
    z = draft.op("Maximum", draft.op("Minimum", z, 20.0), -20.0)
    square = draft.mul(z, z)
    below = draft.op("Maximum", square, _TINY)
    added = draft.op("Sub", below, square)
    above = draft.add(draft.mul(draft.op("Gelu", z), z), draft.mul(added, 0.5))
    doubled = draft.mul(draft.op("RealDiv", above, below), 2, node.name)
    return draft.add(doubled, -1, node.name) if node.op == "Erf" else doubled
