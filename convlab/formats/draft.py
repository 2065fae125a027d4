"""A graph under translation, in either direction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from convlab.core.builder import Builder, Operand
from convlab.core.conv import Conv
from convlab.core.inference import complete, infer
from convlab.core.node import Node
from convlab.core.op import Call
from convlab.core.tensors import Array, Quantization, Tensor, TensorType
from convlab.support.errors import GraphError

Move = Literal["Transpose", "Reshape"]

# The ways in which files wrap their weights. Each commutes with moving the elements.
_WRAPPERS = ("Cast", "Dequantize", "Quantize", "FakeQuantWithMinMaxArgs")


class Unsupported(Exception):
    """This use of an op has no counterpart on the other side. The message, if any, says why."""


class Draft(Builder):
    """Nodes get provisional names, and `claim` says which they are to have in the end.

    While there is a `stem`, new nodes are named stem/op. With a `lowering`, each new op is handed
    to that, which adds opaque nodes in its place; `producers` still tells what those mean.
    """

    def __init__(
        self,
        reserved: Iterable[str] = (),
        stem: str | None = None,
        lowering: Callable[[Draft, Node], Sequence[str]] | None = None,
    ) -> None:
        super().__init__()
        self.stem, self._lowering = stem, lowering
        self.reserved = set(reserved)
        self.final_names: dict[str, str] = {}
        self.producers: dict[str, Node] = {}
        self._sources: dict[str, str] = {}  # for a rearranged copy, what it is a copy of
        self._rearranged: dict[tuple[str, Move, tuple[int, ...]], str] = {}

    def _taken(self, name: str) -> bool:
        return name in self.reserved or super()._taken(name)

    def reserve(self, name: str) -> str:
        unique = self._unique(name)
        self.reserved.add(unique)
        return unique

    def fresh(self, name: str, count: int = 1) -> tuple[str, ...]:
        """Names under the stem for the results of one node."""
        first = self.reserve(f"{self.stem}/{name}")
        return (first, *(self.reserve(f"{first}:{index}") for index in range(1, count)))

    def claim(self, tensor: str, name: str) -> bool:
        """Give a tensor one of the reserved names, unless it has another already."""
        return self.final_names.setdefault(tensor, name) == name

    def op(
        self,
        op: str,
        *inputs: Operand,
        name: str | None = None,
        quant: Quantization | None = None,
        **attrs: Any,
    ) -> str:
        if self.stem is None:
            return super().op(op, *inputs, name=name, quant=quant, **attrs)
        operands = tuple(x if isinstance(x, str) else self.constant(x) for x in inputs)
        (output,) = self.fresh(name if name and "/" not in name else op.lower())
        return self.add_node(Node(output, op, operands, attrs, quant=quant))[0]

    def append(self, node: Node) -> tuple[str, ...]:
        """Add a node under provisional names, which are returned."""
        if self.stem is None:
            outputs = tuple(self.reserve(f"{name}/") for name in node.outputs)
        else:
            name = "weights" if node.op == "Const" else node.op.rpartition(".")[2].lower()
            outputs = self.fresh(name, len(node.outputs))
        return self.add_node(replace(node, name=outputs[0], outputs=outputs))

    def add_node(self, node: Node) -> tuple[str, ...]:
        if self._lowering is None or node.opaque or node.op in ("Const", "Placeholder"):
            outputs = super().add_node(node)
            self.producers.update(dict.fromkeys(outputs, self.added[-1]))
            return outputs
        node, start = complete(node), len(self.added)
        outputs = tuple(self._lowering(self, node))
        lowered = {name for new in self.added[start:] if new.opaque for name in new.outputs}
        for name, tensor in zip(outputs, infer(node, self.call(node).inputs)):
            if name in lowered:
                self._tensors[name], self.producers[name] = tensor, node
        return outputs

    def declare(self, tensor: str, held: TensorType) -> None:
        """State a type that says more than the inferred one."""
        source = self.producers[tensor]
        if source.op not in ("Const", "Placeholder"):
            self._tensors[tensor] = Tensor(held)
        if source.op == "Quantize":  # both sides must state the same shape
            self.declare(source.inputs[0], replace(self.type(source.inputs[0]), shape=held.shape))

    def tensor(self, name: str) -> Tensor:
        return self._tensor(name)

    def call(self, node: Node) -> Call:
        return Call(node, [self._tensor(name) for name in node.inputs])

    def result_types(self, node: Node) -> list[TensorType]:
        return [tensor.type for tensor in infer(node, self.call(node).inputs)]

    def known(self, tensor: str) -> Array | None:
        """The value of a constant, or of sizes none of which is free."""
        value = self._tensor(tensor).value
        return None if value is None or value.dtype == object else value

    def static_shape(self, tensor: str, rank: int | None = None) -> tuple[int, ...]:
        held = self.type(tensor)
        if held.static_shape is None:
            raise Unsupported(f"expected fixed sizes, found {held}")
        if rank not in (None, len(held.static_shape)):
            raise GraphError(tensor, "", f"expected weights of rank {rank}, found {held}")
        return held.static_shape

    def rank(self, tensor: str) -> int:
        shape = self.type(tensor).shape
        if shape is None:
            raise Unsupported("an operand's rank is unknown")
        return len(shape)

    def as_int32(self, sizes: str) -> str:
        tensor = self.tensor(sizes)
        if tensor.type.dtype == "int32":
            return sizes
        if tensor.value is None or tensor.value.dtype == object:
            return self.op("Cast", sizes, name=f"{sizes}int32", DstT="int32")
        narrow = np.iinfo("int32")  # slices use huge bounds for "to the end"
        return self.constant(tensor.value.clip(narrow.min, narrow.max).astype("int32"), sizes)

    def transposed(self, x: str, order: Sequence[int]) -> str:
        return x if list(order) == sorted(order) else self.rearranged(x, "Transpose", order)

    def reshaped(self, x: str, shape: Sequence[int]) -> str:
        return x if self.type(x).shape == tuple(shape) else self.rearranged(x, "Reshape", shape)

    def flipped(self, x: str, axes: Sequence[int]) -> str:
        if self.producers[x].op != "Const":
            return self.op("ReverseV2", x, np.array(axes, "int32"))
        value = np.flip(self.producers[x].attrs["value"], tuple(axes))
        return self.constant(value, "weights", self.type(x).quant)

    def restated(self, constant: str, quant: Quantization) -> str:
        """A copy of a constant with this quantization."""
        (copy,) = self.append(replace(self.producers[constant], quant=quant))
        self._sources[copy] = constant
        return copy

    def depthwise(self, conv: Conv, channels: int) -> Conv:
        """A convolution with a group for each channel, whose filter has all outputs on one axis."""
        kernel, writes = conv.geometry.kernel, self.static_shape(conv.filter)[-1]
        if not channels or writes % channels:
            problem = f"its filter has {writes} outputs, no multiple of the {channels} channels"
            raise GraphError(conv.filter, conv.op, problem)
        try:
            weights = self.reshaped(conv.filter, (*kernel, channels, writes // channels))
        except (GraphError, ValueError):  # a scale for each output fits no one axis of HWCM
            return replace(conv, filter=self.reshaped(conv.filter, (*kernel, 1, writes)))
        return replace(conv, filter=weights, depthwise=True)

    def rearranged(self, weights: str, move: Move, operand: Sequence[int]) -> str:
        """Weights in another layout. Constants are moved here and now, inside their wrappers."""
        key = (weights, move, tuple(operand))
        if key not in self._rearranged:
            self._rearranged[key] = self._rearrange(*key)
        return self._rearranged[key]

    def _rearrange(self, weights: str, move: Move, operand: tuple[int, ...]) -> str:
        chain = [self.producers[weights]]
        while chain[-1].op in _WRAPPERS:
            chain.append(self.producers[chain[-1].inputs[0]])
        if chain[-1].op != "Const":
            if self._undoes(chain[0], move, operand):
                return chain[0].inputs[0]
            return self.op(move, weights, np.array(operand, "int32"), name=f"{weights}layout")

        def moved(array: Array) -> Array:
            return array.transpose(operand) if move == "Transpose" else array.reshape(operand)

        value, inputs = chain[-1].attrs["value"], tuple[str, ...]()
        stored = np.ascontiguousarray(moved(value))
        stored.flags.writeable = False
        for node in reversed(chain):
            quant = node.quant and moved_scales(node.quant, value.shape, moved)
            attrs = node.attrs if inputs else {"value": stored}
            inputs = self.append(replace(node, inputs=inputs, attrs=attrs, quant=quant))
            self._sources[inputs[0]] = self._sources.get(node.output, node.output)
        return inputs[0]

    def _undoes(self, node: Node, move: Move, operand: tuple[int, ...]) -> bool:
        if node.op != move:
            return False
        if move == "Reshape":
            return self.type(node.inputs[0]).shape == operand
        order = self.tensor(node.inputs[1]).value
        return order is not None and order.tolist() == np.argsort(operand).tolist()

    def needed(self, tensors: Iterable[str]) -> list[Node]:
        """The nodes that these tensors depend on, in the order in which they were added."""
        wanted, kept = set(tensors), []
        for node in reversed(self._nodes):
            if wanted.intersection(node.outputs):
                wanted.update(node.inputs)
                kept.append(node)
        return kept[::-1]

    def finish(self, roots: Iterable[str]) -> list[Node]:
        """The nodes that `roots` need. A copy takes the place and the name of its source."""
        places: dict[str, int] = {}
        for position, node in enumerate(self._nodes):
            places[node.output] = places.get(self._sources.get(node.output, ""), position)
        kept = self.needed(roots)
        needed = {name for node in kept for name in node.outputs}
        names = {tensor: name for tensor, name in self.final_names.items() if tensor in needed}
        spare = {tensor: name for tensor, name in self.final_names.items() if tensor not in needed}
        for copy, source in self._sources.items():
            if copy in needed and source in spare:
                names[copy] = spare.pop(source)
        for tensor in [name for node in kept[::-1] for name in node.outputs if name not in names]:
            names[tensor] = self.reserve(tensor.rstrip("/")) if tensor[-1] == "/" else tensor
        kept.sort(key=lambda node: places[node.output])
        return [node.renamed(names) for node in kept]


def moved_scales(
    quant: Quantization, shape: Sequence[int], move: Callable[[Array], Array]
) -> Quantization:
    """The quantization of a tensor of this shape, once its elements have been moved."""
    if quant.axis is None:
        return quant
    numbered = replace(quant, zero_points=tuple(range(len(quant.scales))))
    indices = move(np.broadcast_to(numbered.parameters(len(shape))[1], shape))
    edges = {
        axis: np.moveaxis(indices, axis, -1)[(0,) * (indices.ndim - 1)]
        for axis in range(indices.ndim)
    }
    axes = [axis for axis, edge in edges.items() if edge.any()]
    if axes[1:]:
        raise ValueError(f"the scales of axis {quant.axis} would vary along axes {axes}")
    picked = edges[axes[0]].tolist() if axes else [0]
    return replace(
        quant,
        scales=tuple(quant.scales[index] for index in picked),
        zero_points=tuple(quant.zero_points[index] for index in picked),
        axis=axes[0] if axes else None,
    )
