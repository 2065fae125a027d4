"""A graph under translation, in either direction."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from convlab.core.builder import Builder
from convlab.core.inference import complete, infer
from convlab.core.node import Node
from convlab.core.tensors import Array, Quantization, Tensor

Move = Literal["Transpose", "Reshape"]

# The ways in which files wrap their weights. Each commutes with moving the elements.
_WRAPPERS = ("Cast", "Dequantize", "Quantize", "FakeQuantWithMinMaxArgs")


class Draft(Builder):
    """Nodes get provisional names. `finish` drops what is unused and hands out the final ones."""

    def __init__(self, reserved: Iterable[str]) -> None:
        super().__init__()
        self._reserved = set(reserved)
        self._final: dict[str, str] = {}
        self._sources: dict[str, str] = {}  # for a rearranged copy, what it is a copy of
        self._producers: dict[str, Node] = {}
        self._rearranged: dict[tuple[str, Move, tuple[int, ...]], str] = {}

    def _taken(self, name: str) -> bool:
        return name in self._reserved or super()._taken(name)

    def tensor(self, name: str) -> Tensor:
        return self._tensor(name)

    def producer(self, tensor: str) -> Node:
        if tensor not in self._producers:
            for node in reversed(self._nodes):
                if node.output in self._producers:
                    break
                self._producers.update(dict.fromkeys(node.outputs, node))
        return self._producers[tensor]

    def fixed_shape(self, tensor: str, rank: int) -> tuple[int, ...]:
        shape = self.type(tensor).static_shape
        if shape is None or len(shape) != rank:
            raise ValueError(f"expected weights of {rank} fixed sizes, found {self.type(tensor)}")
        return shape

    def append(self, node: Node) -> tuple[str, ...]:
        """Add a node under provisional names, which are returned."""
        outputs = []
        for name in node.outputs:
            outputs.append(self._unique(f"{name}/"))
            self._reserved.add(outputs[-1])
        node = complete(replace(node, name=outputs[0], outputs=tuple(outputs)))
        self._tensors.update(zip(outputs, infer(node, [self._tensor(n) for n in node.inputs])))
        self._nodes.append(node)
        return node.outputs

    def as_int32(self, sizes: str) -> str:
        tensor = self.tensor(sizes)
        if tensor.type.dtype == "int32":
            return sizes
        if tensor.value is None or tensor.value.dtype == object:
            return self.op("Cast", sizes, name=f"{sizes}int32", DstT="int32")
        narrow = np.iinfo("int32")  # slices use huge bounds for "to the end"
        return self.constant(tensor.value.clip(narrow.min, narrow.max).astype("int32"), sizes)

    def claim(self, tensor: str, name: str) -> bool:
        """Give a tensor one of the reserved names, unless it has another already."""
        return self._final.setdefault(tensor, name) == name

    def rearranged(self, weights: str, move: Move, operand: Sequence[int]) -> str:
        """Weights in another layout. Constants are moved here and now, inside their wrappers."""
        key = (weights, move, tuple(operand))
        if key not in self._rearranged:
            self._rearranged[key] = self._rearrange(*key)
        return self._rearranged[key]

    def _rearrange(self, weights: str, move: Move, operand: tuple[int, ...]) -> str:
        chain = [self.producer(weights)]
        while chain[-1].op in _WRAPPERS:
            chain.append(self.producer(chain[-1].inputs[0]))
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
            quant = node.quant
            if quant and quant.axis is not None:
                numbered = replace(quant, zero_points=tuple(range(len(quant.scales))))
                indices = np.broadcast_to(numbered.parameters(value.ndim)[1], value.shape)
                quant = _following(quant, moved(indices))
            attrs = node.attrs if inputs else {"value": stored}
            inputs = self.append(replace(node, inputs=inputs, attrs=attrs, quant=quant))
            self._sources[inputs[0]] = node.output
        return inputs[0]

    def _undoes(self, node: Node, move: Move, operand: tuple[int, ...]) -> bool:
        if node.op != move:
            return False
        if move == "Reshape":
            return self.type(node.inputs[0]).shape == operand
        order = self.tensor(node.inputs[1]).value
        return order is not None and order.tolist() == np.argsort(operand).tolist()

    def finish(self, roots: Iterable[str]) -> list[Node]:
        """The nodes that `roots` need. A copy takes the place and the name of its source."""
        needed, places = set(roots), dict[str, int]()
        for position, node in enumerate(self._nodes):
            places[node.output] = places.get(self._sources.get(node.output, ""), position)
        kept = []
        for node in reversed(self._nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs, node.outputs)
                kept.append(node)
        names = {tensor: name for tensor, name in self._final.items() if tensor in needed}
        spare = {tensor: name for tensor, name in self._final.items() if tensor not in needed}
        for copy, source in self._sources.items():
            if copy in needed and source in spare:
                names[copy] = spare.pop(source)
        for tensor in [name for node in kept for name in node.outputs if name not in names]:
            names[tensor] = self._unique(tensor.rstrip("/")) if tensor[-1] == "/" else tensor
            self._reserved.add(names[tensor])
        kept.reverse()
        kept.sort(key=lambda node: places[node.output])
        return [node.renamed(names) for node in kept]


def _following(quant: Quantization, indices: Array) -> Quantization:
    """Per-channel parameters after a move, given which of them each element now has."""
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
