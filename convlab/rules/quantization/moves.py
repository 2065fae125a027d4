"""Rounding treats each element alone, so an op that only moves them can come before or after."""

from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.core.tensors import Quantization
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.nodes import rewired
from convlab.rules.helpers.views import VIEW_OPS
from convlab.rules.quantization.helpers.pairs import dequantized_from, moved_operand
from convlab.support.errors import GraphError

_REORDERING = ("Transpose", *VIEW_OPS)


@rule(at=_REORDERING)
def move_across_pair(site: Site) -> Replacement | None:
    """Transpose(Dequantize(Quantize(w))) = Dequantize(Quantize(Transpose(w)))

    The Transpose can then fold into constant weights, and so can the Reshape of a depthwise filter.
    Scales on axis a end up on the axis j for which perm[j] = a.
    """
    node = site.node
    stored = dequantized_from(site.graph, node.inputs[0])
    if stored is None or (quantize := site.producer(stored)).op != "Quantize":
        return None
    (w,) = quantize.inputs
    if not site.graph.tensor(w).constant and not (
        node.op == "Transpose" and w in site.graph.inputs
    ):
        return None  # an op computes w, and sink-dequantize leaves the Quantize next to it
    quant = site.type(_on_integers(site, node, stored)[0]).quant
    moved = site.op(
        "Quantize", site.copy(node, w), name=quantize.name, quant=quant, **quantize.attrs
    )
    return site.replace(
        site.op("Dequantize", moved, name=node.inputs[0]),
        f"{node.op} now comes first. {_scales_follow(quantize.quant, quant)}",
    )


@rule(at=("Shape", *(name for name, op in OPS.items() if op.role == "move")))
def sink_dequantize(site: Site) -> Replacement | None:
    """move(Dequantize(q)) = Dequantize(move(q))

    A quarter as many bytes are moved. Padding is filled with the zero point, which stands for 0.
    """
    node = site.node
    x = node.inputs[0] if node.op == "Shape" else moved_operand(node)
    stored = x and dequantized_from(site.graph, x)
    if not x or not stored:
        return None
    if node.op == "Shape":
        return site.replace(site.copy(node, stored), f"{stored} has the same shape as {x}.")
    results = _on_integers(site, node, stored)
    follow = _scales_follow(site.type(stored).quant, site.type(results[0]).quant)
    return site.replace(
        {old: site.op("Dequantize", new, name=x) for old, new in zip(node.outputs, results)},
        f"{node.op} moves the stored integers instead. {follow}",
    )


def _on_integers(site: Site, move: Node, stored: str) -> list[str]:
    """Add the move once more, on the stored tensor, and return its results."""
    quant, demand = site.type(stored).quant, "the scales still lie along one axis afterwards"
    if quant and quant.axis is not None and move.op not in _REORDERING:
        raise site.refuse(demand, f"{stored} has {quant}, which {move.op} does not track")
    try:
        return list(rewired(site, move, {moved_operand(move) or "": stored}).values())
    except GraphError as error:
        raise site.refuse(demand, error.problem) from None


def _scales_follow(old: Quantization | None, new: Quantization | None) -> str:
    if old is None or new is None or old.axis is None:
        return "One scale serves all elements."
    return f"The scales of axis {old.axis} are now on axis {new.axis}."
