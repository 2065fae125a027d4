"""What an op consists of, and the table of all ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from convlab.core.node import Node
from convlab.core.sizes import Size, unknown
from convlab.core.tensors import Array, Shape, Tensor, TensorType, format_shape
from convlab.support.errors import GraphError


class UnknownRank(Exception):
    """Raised through a shape rule that needs a rank which nothing declares."""


@dataclass(slots=True)
class Call:
    """A node with its inputs. A shape rule sees the known values only; a kernel sees them all."""

    node: Node
    inputs: Sequence[Tensor]

    def __getitem__(self, attribute: str) -> Any:
        return self.node.attrs[attribute]

    def error(self, problem: str) -> GraphError:
        return GraphError(self.node.name, self.node.op, problem)

    def type(self, index: int = 0) -> TensorType:
        return self.inputs[index].type

    def shape(self, index: int = 0, rank: int | None = None) -> Shape:
        """The shape of an input, which must have `rank` if that is given."""
        shape = self.inputs[index].type.shape
        if shape is None:
            if rank is None:
                raise UnknownRank
            return tuple(unknown(f"{self.node.inputs[index]}[{axis}]") for axis in range(rank))
        if rank is not None and len(shape) != rank:
            raise self.error(
                f"expected rank {rank} for {self.node.inputs[index]!r}, found {format_shape(shape)}"
            )
        return shape

    def array(self, index: int = 0) -> Array:
        value = self.inputs[index].value
        if value is None:
            raise UnknownRank
        return value

    def sizes(self, index: int) -> list[Size]:
        """An integer operand, flattened; entries that only a run can tell are free sizes."""
        tensor = self.inputs[index]
        if "int" not in tensor.type.dtype:
            raise self.error(
                f"expected integers for {self.node.inputs[index]!r}, found {tensor.type}"
            )
        if tensor.type.least_bytes > 1024:
            raise self.error(
                f"expected a few sizes for {self.node.inputs[index]!r}, found {tensor.type}"
            )
        if tensor.value is not None:
            return list(tensor.value.ravel().tolist())
        if tensor.type.static_shape is None:
            raise UnknownRank
        count = math.prod(tensor.type.static_shape)
        return [unknown(f"{self.node.inputs[index]}<{entry}>") for entry in range(count)]

    def ints(self, index: int) -> list[int]:
        """An operand such as an axis, without which not even the result's rank is known."""
        sizes = self.sizes(index)
        fixed = [size for size in sizes if isinstance(size, int)]
        if len(fixed) != len(sizes):
            raise UnknownRank
        return fixed

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise self.error(f"expected an axis from {-rank} to {rank - 1}, found {axis}")
        return axis % rank

    def fresh(self, axis: int) -> Size:
        """A size of the result that only a run can tell."""
        return unknown(f"{self.node.output}[{axis}]")

    def like(self, shape: Sequence[Size], index: int = 0) -> TensorType:
        """An input's type with another shape."""
        source = self.type(index)
        return TensorType(source.dtype, tuple(shape), source.quant)


ShapeRule: TypeAlias = Callable[[Call], TensorType | Sequence[TensorType]]
Kernel: TypeAlias = Callable[[Call], Array | Sequence[Array]]
Role: TypeAlias = Literal["source", "move", "elementwise", "channelwise", "conv", "other"]
REQUIRED: Any = object()


@dataclass
class Op:
    """Everything that convlab knows about one op.

    Rules, taps and proofs reason by `role`. A "move" copies elements of its `data` inputs, or pads
    with zeros. An "elementwise" op broadcasts its inputs. A "channelwise" op is elementwise in its
    first input; the others are scalars or have an entry for each channel.
    """

    name: str
    infer: ShapeRule
    run: Kernel
    arity: tuple[int, int | None] = (1, 1)  # fewest and most inputs
    attrs: Mapping[str, Any] = field(default_factory=dict)  # defaults, or REQUIRED
    role: Role = "other"
    data: slice = field(default_factory=lambda: slice(0, 1))
    on_sizes: Kernel | None = None  # the op on object arrays of sizes, for shape arithmetic
    quantized: Kernel | None = None  # the op on quantized tensors; a move needs none
    multiply_adds: Callable[[Call, TensorType], Size] | None = None


OPS: dict[str, Op] = {}


def role(node: Node) -> Role:
    return "other" if node.opaque else OPS[node.op].role


def channel_axis(node: Node, rank: int) -> int:
    return 1 if node.attrs.get("data_format", "NHWC").startswith("NC") else rank - 1
