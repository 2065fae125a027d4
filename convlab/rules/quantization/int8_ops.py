"""The ops between the layers run on int8 too, so that no tensor has to return to floats."""

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import channel_axis
from convlab.core.tensors import Quantization
from convlab.ops import OPS
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.quantization.helpers.pairs import (
    dequantized_from,
    int8_operand,
    is_plain_int8,
    tail_of,
)

INT8_OPS = tuple(name for name, op in OPS.items() if op.int8_result)


def float_operands(graph: Graph, node: Node) -> list[str]:
    return [name for name in node.inputs if graph.type(name).is_float]


def dictated_quantization(op: str, operand: Quantization | None) -> Quantization | None:
    """That of the op's result, if LiteRT's kernel leaves no choice."""
    result = OPS[op].int8_result if op in OPS else None
    if isinstance(result, Quantization):
        return result
    return operand if result == "kept" else None


@rule(at=INT8_OPS, kind="lossy")
def int8_op(site: Site) -> Replacement | None:
    """Quantize(op(Dequantize(a), Dequantize(b))) ≈ op(a, b) on int8

    The kernel rescales in fixed point. Where it dictates another scale for its result than the one
    wanted, as a pool or a Sigmoid does, a Quantize from int8 to int8 follows.
    """
    node, graph = site.node, site.graph
    operands = float_operands(graph, node)
    if graph.tensor(node.output).constant or not any(dequantized_from(graph, x) for x in operands):
        return None
    stored = {x: _as_constant(site, int8_operand(site, x)) for x in dict.fromkeys(operands)}
    tail = tail_of(graph, node)
    wanted = tail.result_quantization(site)
    op, attrs, inputs = node.op, node.attrs, [stored.get(name, name) for name in node.inputs]
    if op == "BiasAdd":
        rank = len(site.shape(node.output))
        if trailing := rank - 1 - channel_axis(node, rank):
            inputs[1] = site.op("Reshape", inputs[1], [-1, *[1] * trailing])
        op, attrs = "AddV2", {}
    if op == "ConcatV2":
        inputs[OPS[op].data] = [_requantized(site, x, wanted) for x in inputs[OPS[op].data]]
    quant = dictated_quantization(op, site.type(inputs[0]).quant) or wanted
    y = site.op(op, *inputs, name=node.name, quant=None if op == "ConcatV2" else quant, **attrs)
    y = _requantized(site, y, wanted)
    y = site.op(tail.activation, y, name=tail.last.name) if tail.activation else y
    given = " and ".join(f"{site.type(x).quant}" for x in stored.values())
    return site.replace(tail.standing_in(site, y), f"{op} goes from {given} to {wanted}.")


@rule(at="Quantize", kind="lossy")
def requantize(site: Site) -> Replacement | None:
    """Quantize(Dequantize(q)) = q if the scale and zero point stay, and ≈ Quantize(q) on int8"""
    stored, wanted = dequantized_from(site.graph, site.node.inputs[0]), site.node.quant
    if stored is None or wanted is None or site.graph.tensor(stored).constant:
        return None
    given = site.type(stored).quant
    if given == wanted:
        return site.replace(stored, f"Both have {wanted}, so {stored} is the result already.")
    found = f"{site.type(stored)} and {site.type(site.node.output)}"
    site.require(
        is_plain_int8(given) and is_plain_int8(wanted), "both are int8 with one scale", found
    )
    y = site.op("Quantize", stored, name=site.node.name, quant=wanted)
    return site.replace(y, f"The integers are rescaled from {given} to {wanted}.")


def _as_constant(site: Site, stored: str) -> str:
    value = site.value(stored)
    return stored if value is None else site.constant(value, stored, site.type(stored).quant)


def _requantized(site: Site, x: str, quant: Quantization) -> str:
    if site.type(x).quant == quant:
        return x
    return site.op("Quantize", x, name=f"{x}/requantize", quant=quant)
