"""Which tensors need a range before their ops can run on int8, and the scale that a range gives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from convlab.core.execute import constant_value
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import op_of, role
from convlab.core.tensors import Array, Quantization
from convlab.ops.activations import CLAMPS
from convlab.ops.fake_quant import nudge
from convlab.rules.quantization.fake_quant import signed_quantization
from convlab.rules.quantization.helpers.pairs import (
    Tail,
    dequantized_from,
    is_plain_int8,
    moved_operand,
    tail_of,
)
from convlab.rules.quantization.helpers.weights import (
    data_and_bias,
    has_output_axis,
    quantized_weights,
    summed_axes,
)
from convlab.rules.quantization.int8_layers import PRODUCT_OPS
from convlab.rules.quantization.int8_ops import INT8_OPS, dictated_quantization, float_operands

Range = tuple[float, float]

_BIAS_ROOM = 2**30  # half of int32 is left for the sums


@dataclass
class Needs:
    """Tensors, in execution order, with the op whose result each is; weights, with their layer."""

    graph: Graph
    tensors: dict[str, Node | None] = field(default_factory=dict)
    weights: dict[str, tuple[Node, Tail]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        graph = self.graph
        for node, is_layer, tail in _integer_ops(graph):
            if node.op in CLAMPS and self._stays_float(self._origin(node.inputs[0])):
                continue  # rounding just to clamp would gain nothing
            for operand in (
                node.inputs[op_of(node).data] if is_layer else float_operands(graph, node)
            ):
                if self._given(origin := self._origin(operand)) is None:
                    self.tensors.setdefault(origin, None)
            if not (tail.quantize and is_plain_int8(tail.quantize.quant)):
                self.tensors[tail.last.output] = node
            if is_layer and not ((had := quantized_weights(graph, node)) and had.fit_int8):
                self.weights.setdefault(node.inputs[1], (node, tail))

    def _origin(self, tensor: str) -> str:
        """Moves keep their operand's range."""
        while tensor not in self.tensors and not self.graph.tensor(tensor).constant:
            moved = moved_operand(self.graph.node(tensor))
            if moved is None or not self.graph.type(moved).is_float:
                break
            tensor = moved
        return tensor

    def _stays_float(self, tensor: str) -> bool:
        return not (tensor in self.tensors or tensor in self.graph.inputs or self._given(tensor))

    def _given(self, tensor: str) -> Quantization | None:
        stored = dequantized_from(self.graph, tensor)
        quant = self.graph.type(stored).quant if stored else None
        return quant if is_plain_int8(quant) else None

    def quantizations(self, ranges: Mapping[str, Range]) -> dict[str, Quantization]:
        """For the tensors, from their measured ranges, and for the weights."""
        chosen: dict[str, Quantization] = {}

        def of_input(node: Node) -> Quantization | None:
            origin = self._origin(node.inputs[op_of(node).first_data])
            return chosen.get(origin) or self._given(origin)

        for tensor, node in self.tensors.items():
            dictated = node and dictated_quantization(node.op, of_input(node))
            chosen[tensor] = dictated or _asymmetric(*ranges[self._joined(tensor)])
        for tensor, (layer, tail) in self.weights.items():
            _, fused = data_and_bias(self.graph, layer)
            bias = constant_value(self.graph, fused) if fused else tail.bias
            given, values = of_input(layer), constant_value(self.graph, tensor)
            assert given is not None and values is not None
            least = 0 if bias is None else np.abs(bias) / given.scales[0] / _BIAS_ROOM
            chosen[tensor] = _symmetric(values, summed_axes(self.graph, layer), least)
        return chosen

    def _joined(self, tensor: str) -> str:
        """The parts of a concatenation take the range of the whole, and so are rounded once."""
        readers = self.graph.consumers(tensor)
        joins = (
            len(readers) == 1 and readers[0].op == "ConcatV2" and tensor not in self.graph.outputs
        )
        if joins and readers[0].output in self.tensors:
            return self._joined(readers[0].output)
        return tensor


def _integer_ops(graph: Graph) -> Iterator[tuple[Node, bool, Tail]]:
    """The float ops that LiteRT has on int8, each with what it takes in of the ops after it."""
    taken_in: set[str] = set()
    for node in graph.nodes:
        result = graph.tensor(node.output)
        if node.opaque or result.constant or result.type.dtype != "float32":
            continue
        is_layer = _is_layer(graph, node)
        if (is_layer or node.op in INT8_OPS) and node.name not in taken_in:
            tail = tail_of(graph, node, takes_bias=is_layer and not data_and_bias(graph, node)[1])
            taken_in.update(n.name for n in graph.ancestors([tail.end.output], node.inputs))
            yield node, is_layer, tail


def _is_layer(graph: Graph, node: Node) -> bool:
    if role(node) == "conv":
        conv = graph.conv(node)
        fits = len(conv.geometry.kernel) == 2 and conv.activation in (None, *CLAMPS)
        fits = fits and has_output_axis(graph, node)
    else:
        flipped = node.attrs.get("transpose_a") or node.attrs.get("adj_x")
        fits = node.op in PRODUCT_OPS and not flipped
        fits = fits and len(graph.type(node.inputs[1]).shape or ()) == 2
    fits = fits and 0 not in (graph.type(node.inputs[1]).shape or ())
    if not fits:
        return False
    parameters = node.inputs[1], data_and_bias(graph, node)[1]
    return all(graph.tensor(name).constant for name in parameters if name)


def _asymmetric(low: float, high: float) -> Quantization:
    """256 levels over the range, widened to hold 0. Any scale serves a tensor that is all 0."""
    low, high = min(low, 0), max(high, 0)
    return signed_quantization(nudge(low, high if high - low > 1e-30 else 1))


def _symmetric(weights: Array, summed: tuple[int, ...], least: Array | float) -> Quantization:
    """Levels from −127 to 127, for the weights with their outputs on one last axis if several."""
    scales = np.abs(weights).max(summed).ravel() / 127
    scales = np.where(scales > 1e-30, scales, scales.max() if scales.max() > 1e-30 else 1 / 127)
    scales = np.maximum(scales, least).astype("float32")
    axis = min(set(range(weights.ndim)) - set(summed)) if len(scales) > 1 else None
    return Quantization("int8", tuple(scales.tolist()), (0,) * len(scales), axis, (-127, 127))
