"""What a target may not take of an op that it has, and the rules that help."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from convlab.core.conv import TRANSPOSED_OPS
from convlab.core.graph import Graph, fixed_value
from convlab.core.node import Node
from convlab.core.op import has_channels_first, op_of, role
from convlab.core.respelling import group_count
from convlab.core.tensors import format_shape

Test: TypeAlias = Callable[[Graph, Node], object]

WITHOUT_TRANSPOSE = ("transposed-as-depth-to-space", "transposed-as-convolution")


@dataclass(frozen=True)
class Limit:
    """`test` says what a node has that breaks the limit, if anything. The best remedy is first."""

    name: str
    test: Test = field(repr=False)
    remedies: tuple[str, ...] = ()


LIMITS: dict[str, Limit] = {}  # those that a user's target can name


def _named(name: str, *remedies: str) -> Callable[[Test], Test]:
    return lambda test: LIMITS.setdefault(name, Limit(name, test, remedies)).test


def _dilations(graph: Graph, node: Node) -> tuple[int, ...]:
    return graph.conv(node).geometry.dilations if role(node) == "conv" else (1,)


@_named("no dilation", "expand-dilation", "fill-dilation")
def _dilated(graph: Graph, node: Node) -> object:
    dilations = _dilations(graph, node)
    return max(dilations) > 1 and f"dilation {format_shape(dilations)}"


@_named("equal dilations", "equalize-dilations")
def _unequally_dilated(graph: Graph, node: Node) -> object:
    dilations = _dilations(graph, node)
    return len(set(dilations)) > 1 and f"dilations {format_shape(dilations)}"


@_named("equal strides")
def _unequally_strided(graph: Graph, node: Node) -> object:
    strides = graph.conv(node).geometry.strides if role(node) == "conv" else ()
    return len(set(strides)) > 1 and f"strides {format_shape(strides)}"


@_named("no groups", "split-groups")
def _grouped(graph: Graph, node: Node) -> object:
    if role(node) != "conv" or graph.conv(node).depthwise:
        return None
    return (groups := group_count(graph, node) or 1) > 1 and f"{groups} groups"


@_named("no transposed convolution", *WITHOUT_TRANSPOSE)
def _transposed(graph: Graph, node: Node) -> object:
    return node.op in TRANSPOSED_OPS and "a transposed convolution"


@_named("channels last", "to-nhwc")
def _channels_first(graph: Graph, node: Node) -> object:
    return has_channels_first(node) and f"the layout {node.attrs['data_format']}"


@_named("constant parameters")
def _computed_parameters(graph: Graph, node: Node) -> object:
    """Weights, paddings, sizes and the like."""
    if role(node) == "elementwise":
        return None
    data = node.inputs[op_of(node).data]
    computed = [x for x in node.inputs if x not in data and not graph.tensor(x).constant]
    unknown = [x for x in computed if fixed_value(graph, x) is None]
    return unknown and f"{unknown[0]} as an operand, which is computed at run time"


@_named("float32 weights", "widen-weights")
def _packed_weights(graph: Graph, node: Node) -> object:
    """For ops that compute in floats. Unpacking 8 bits with one scale is an op like any other."""
    if graph.type(node.output).dtype != "float32" or node.op in ("Dequantize", "Cast"):
        return None
    for name in (name for name in node.inputs if graph.tensor(name).constant):
        if graph.type(name).quant:
            return "dynamic-range weights"
        for held in (graph.type(stored.output) for stored in graph.ancestors([name])):
            if held.dtype == "float16":
                return "float16 weights"
            if held.quant and held.quant.axis is not None:
                return "weights that are dequantized channel by channel"
    return None
