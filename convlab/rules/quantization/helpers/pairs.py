"""Quantize and Dequantize pairs, and the float ops that stand between two of them."""

from dataclasses import dataclass

from convlab.core.execute import constant_value
from convlab.core.graph import Graph, sole_reader
from convlab.core.node import Node
from convlab.core.op import channel_axis, has_channels_first, op_of, role
from convlab.core.tensors import Array, Quantization
from convlab.ops.activations import CLAMPS
from convlab.rewrite import Site
from convlab.rules.helpers.views import VIEW_OPS


def add_pair(site: Site, x: str, quant: Quantization, name: str) -> str:
    stored = site.op("Quantize", x, name=f"{name}/quantize", quant=quant)
    return site.op("Dequantize", stored, name=f"{name}/dequantize")


def is_plain_int8(quant: Quantization | None) -> bool:
    """Whether LiteRT's int8 ops take this for an activation: int8, with one scale."""
    return quant is not None and quant.dtype == "int8" and quant.axis is None


def dequantized_from(graph: Graph, tensor: str) -> str | None:
    node = graph.node(tensor)
    return node.inputs[0] if node.op == "Dequantize" and not node.opaque else None


def moved_operand(node: Node) -> str | None:
    """The tensor that a node only rearranges, or pads with zeros."""
    data = node.inputs[op_of(node).data] if role(node) == "move" else ()
    return data[0] if len(data) == 1 else None


def int8_operand(site: Site, tensor: str) -> str:
    """Demand that a float operand is a dequantized int8 tensor, and return that one."""
    stored = dequantized_from(site.graph, tensor)
    demand = "each operand is dequantized from int8 with one scale"
    if stored is None:
        producer = site.producer(tensor)
        raise site.refuse(demand, f"{tensor} comes from {producer.op}", producer)
    held = site.type(stored)
    site.require(is_plain_int8(held.quant), demand, f"{stored} is {held}", site.producer(stored))
    return stored


@dataclass
class Tail:
    """What follows an op without a fork, and can be one integer op with it.

    `last` is the last node that computes anything; `moves` keep the channels on the last axis.
    """

    last: Node
    end: Node
    moves: list[Node]
    bias: Array | None = None
    activation: str | None = None
    quantize: Node | None = None

    def result_quantization(self, site: Site) -> Quantization:
        """Demand that the tail ends in a Quantize to int8."""
        demand = "the result is quantized to int8 with one scale, and not used as floats"
        if self.quantize is None or self.quantize.quant is None:
            found = site.leak(self.end) or f"no Quantize follows {self.end.name}"
            raise site.refuse(demand, found, self.end)
        quant = self.quantize.quant
        site.require(is_plain_int8(quant), demand, f"{quant.dtype} with {quant}", self.quantize)
        return quant

    def standing_in(self, site: Site, y: str) -> dict[str, str]:
        """The replacement in which `y`, moved as the floats were, stands for the Quantize."""
        for move in self.moves:
            y = site.copy(move, y)
        return {self.end.output: y}


def tail_of(graph: Graph, node: Node, takes_bias: bool = False) -> Tail:
    fused = node.attrs.get("fused_ops", ())
    tail = Tail(node, node, [])
    may_clamp = node.op not in CLAMPS and set(fused) <= {"BiasAdd"}
    may_add = takes_bias and not fused and not has_channels_first(node)
    while tail.quantize is None and (following := sole_reader(graph, tail.end.output)):
        if following.op == "Quantize":
            tail.quantize = following
        elif following.op in CLAMPS and may_clamp:
            tail.last, tail.activation, may_add, may_clamp = following, following.op, False, False
        elif may_add and (bias := _bias(graph, following)) is not None:
            tail.last, tail.bias, may_add = following, bias, False
        elif following.op in (*VIEW_OPS, "BatchToSpaceND") and _keeps_channels(graph, following):
            tail.moves.append(following)
        else:
            break
        tail.end = following
    return tail


def _keeps_channels(graph: Graph, move: Node) -> bool:
    old, new = graph.type(move.inputs[0]).shape, graph.type(move.output).shape
    if not old or not new or old[-1] != new[-1]:
        return False
    return move.op in VIEW_OPS or graph.type(move.inputs[1]).static_shape != (len(old) - 1,)


def _bias(graph: Graph, node: Node) -> Array | None:
    """The constant that the node adds, if it has one entry for each index of the last axis."""
    shape = graph.type(node.inputs[0]).shape
    if node.op not in ("BiasAdd", "AddV2") or not shape:
        return None
    value = constant_value(graph, node.inputs[1])
    if value is None or not 0 < value.ndim <= len(shape):
        return None
    along_last = channel_axis(node, len(shape)) == len(shape) - 1
    return value.ravel() if along_last and value.size == value.shape[-1] == shape[-1] else None
