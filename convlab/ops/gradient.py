"""What an op's gradient is written with. It adds nodes that take dy, the result's gradient."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from convlab.core.builder import Builder
from convlab.core.execute import constant_value
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import Call, channel_axis
from convlab.core.tensors import Array
from convlab.support.errors import ConvlabError, GraphError


def int32(values: npt.ArrayLike) -> Array:
    return np.array(values, "int32")


def fixed_sizes(b: Builder, tensor: str) -> list[int]:
    shape = b.type(tensor).static_shape
    if shape is None:
        raise ConvlabError(
            f"gradients need fixed sizes, but {tensor!r} is {b.type(tensor)};"
            " fix them with `shapes`"
        )
    return list(shape)


def reshaped(b: Builder, tensor: str, shape: Sequence[int]) -> str:
    same = fixed_sizes(b, tensor) == list(shape)
    return tensor if same else b.op("Reshape", tensor, int32(shape))


@dataclass
class Edge:
    """The way from one operand x of a node to one of its results y. `b` builds on `graph`."""

    graph: Graph
    b: Builder
    node: Node
    operand: int
    result: int

    @property
    def x(self) -> str:
        return self.node.inputs[self.operand]

    @property
    def y(self) -> str:
        return self.node.outputs[self.result]

    @property
    def other(self) -> str:
        """The other one of two operands."""
        return self.node.inputs[1 - self.operand]

    def lacking(self) -> GraphError:
        return GraphError(self.node.name, self.node.op, "convlab has no gradient for this op")

    def sizes(self, tensor: str) -> list[int]:
        return fixed_sizes(self.b, tensor)

    def setting(self, operand: int) -> Array:
        """The value of an operand such as paddings, which must not depend on an input."""
        value = constant_value(self.graph, self.node.inputs[operand])
        if value is None:
            raise self.lacking()
        return value

    @property
    def call(self) -> Call:
        return self.graph.call(self.node)

    def apply(self, op: str, *operands: str | float) -> str:
        """Add an op. Numbers become constants of the result's element type."""
        dtype = self.b.type(self.y).dtype
        return self.b.op(op, *(o if isinstance(o, str) else np.array(o, dtype) for o in operands))

    def times(self, dy: str, *factors: str | float) -> str:
        for factor in factors:
            dy = self.apply("Mul", dy, factor)
        return dy

    def where(self, test: str, a: str, b: str | float, dy: str, otherwise: str | float = 0) -> str:
        return self.apply("SelectV2", self.apply(test, a, b), dy, otherwise)

    def reshape(self, tensor: str, shape: Sequence[int]) -> str:
        return reshaped(self.b, tensor, shape)

    def unbroadcast(self, dy: str, shape: Sequence[int]) -> str:
        """What was repeated from `shape` on the way forward is summed on the way back."""
        full = self.sizes(dy)
        padded = [1] * (len(full) - len(shape)) + list(shape)
        axes = [axis for axis, size in enumerate(full) if padded[axis] != size]
        summed = self.b.op("Sum", dy, int32(axes)) if axes else dy
        return self.reshape(summed, self.sizes(self.x))

    @property
    def channel_shape(self) -> list[int]:
        """The shape in which a vector broadcasts along the result's channels."""
        shape = self.sizes(self.y)
        axis = channel_axis(self.node, len(shape))
        return [shape[axis], *[1] * (len(shape) - 1 - axis)]

    def sum_by_channel(self, dy: str) -> str:
        """The gradient of a bias."""
        return self.unbroadcast(dy, self.channel_shape)


# That of an elementwise op is dy times the slope; the caller undoes the broadcasting.
Gradient: TypeAlias = Callable[[Edge, str], str]
