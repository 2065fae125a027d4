"""A graph under construction, with the steps that reading and writing MLIR have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.builder import Operand
from convlab.core.conv import Conv, conv_of
from convlab.core.inference import complete, infer
from convlab.core.node import Node
from convlab.core.op import Call
from convlab.core.tensors import Array, Quantization, Tensor
from convlab.formats.draft import Draft
from convlab.support.errors import GraphError


class Unsupported(Exception):
    """This use of an op has no counterpart on the other side. The message says why."""


class Translation(Draft):
    """One op at a time is translated into several. Those are named after it: its `stem`."""

    def __init__(self) -> None:
        super().__init__(())
        self.stem = ""
        self.producers: dict[str, Node] = {}
        self.labels = self._final  # the names that tensors get in the end

    def reserve(self, name: str) -> str:
        unique = self._unique(name)
        self._reserved.add(unique)
        return unique

    def producer(self, tensor: str) -> Node:
        return self.producers[tensor]

    def append(self, node: Node) -> tuple[str, ...]:
        name = "weights" if node.op == "Const" else node.op.lower()
        return tuple(self.ops(node.op, node.inputs, dict(node.attrs), quant=node.quant, name=name))

    def op(
        self,
        op: str,
        *inputs: Operand,
        name: str | None = None,
        quant: Quantization | None = None,
        **attrs: Any,
    ) -> str:
        return self.ops(op, inputs, attrs, quant=quant, name=name)[0]

    def ops(
        self,
        op: str,
        inputs: Sequence[Operand],
        attrs: dict[str, Any],
        count: int = 1,
        quant: Quantization | None = None,
        name: str | None = None,
    ) -> list[str]:
        """Add an op that may have several results."""
        operands = tuple(x if isinstance(x, str) else self.constant(x) for x in inputs)
        outputs = self.fresh(name if name and "/" not in name else op.lower(), count)
        return self.place(complete(Node(outputs[0], op, operands, attrs, outputs, quant)))

    def fresh(self, name: str, count: int = 1) -> tuple[str, ...]:
        first = self.reserve(f"{self.stem}/{name}")
        return (first, *(self.reserve(f"{first}:{index}") for index in range(1, count)))

    def place(self, node: Node) -> list[str]:
        self._tensors.update(zip(node.outputs, self.results(node)))
        self.producers.update(dict.fromkeys(node.outputs, node))
        self._nodes.append(node)
        return list(node.outputs)

    def results(self, node: Node) -> list[Tensor]:
        return infer(node, self.call(node).inputs)

    def call(self, node: Node) -> Call:
        return Call(node, [self._tensors[name] for name in node.inputs])

    def conv_of(self, node: Node) -> Conv:
        return conv_of(self.call(node))

    def known(self, tensor: str) -> Array | None:
        """The value of a constant, or of sizes none of which is free."""
        value = self._tensors[tensor].value
        return None if value is None or value.dtype == object else value

    def static_shape(self, tensor: str) -> tuple[int, ...]:
        shape = self.type(tensor).static_shape
        if shape is None:
            raise Unsupported(f"expected fixed sizes, found {self.type(tensor)}")
        return shape

    def rank(self, tensor: str) -> int:
        shape = self.type(tensor).shape
        if shape is None:
            raise Unsupported("an operand's rank is unknown")
        return len(shape)

    def needed(self, tensors: Iterable[str]) -> list[Node]:
        """The nodes that these tensors depend on, in the order in which they were added."""
        wanted, kept = set(tensors), []
        for node in reversed(self._nodes):
            if wanted.intersection(node.outputs):
                wanted.update(node.inputs)
                kept.append(node)
        return kept[::-1]

    def transposed(self, x: str, order: Sequence[int]) -> str:
        return x if list(order) == sorted(order) else self.rearranged(x, "Transpose", order)

    def reshaped(self, x: str, shape: Sequence[int]) -> str:
        return x if self.type(x).shape == tuple(shape) else self.rearranged(x, "Reshape", shape)

    def flipped(self, x: str, axes: Sequence[int]) -> str:
        if self.producers[x].op != "Const":
            return self.op("ReverseV2", x, np.array(axes, "int32"))
        value = np.flip(self.producers[x].attrs["value"], tuple(axes))
        return self.constant(value, "weights", self.type(x).quant)

    def depthwise(self, conv: Conv) -> Conv:
        """A convolution with a group for each channel, whose filter has all outputs on one axis."""
        *_, writes = self.static_shape(conv.filter)
        kernel, shape = conv.geometry.kernel, self.type(conv.x).shape or ()
        channels = shape[conv.geometry.channel_axis] if len(shape) == 4 else None
        if not isinstance(channels, int):
            raise Unsupported("the number of its input's channels is not fixed")
        if not channels or writes % channels:
            problem = f"its filter has {writes} outputs, no multiple of the {channels} channels"
            raise GraphError(self.stem, conv.op, problem)
        try:
            weights = self.reshaped(conv.filter, (*kernel, channels, writes // channels))
        except (GraphError, ValueError):  # a scale for each output fits no one axis of HWCM
            return replace(conv, filter=self.reshaped(conv.filter, (*kernel, 1, writes)))
        return replace(conv, filter=weights, depthwise=True)
