"""What an op consists of, and the table of all ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from convlab.core.axes import Axes, Settings
from convlab.core.node import Node
from convlab.core.reads import Place, Read
from convlab.core.sizes import Size, unknown
from convlab.core.tensors import (
    Array,
    Quantization,
    Shape,
    Tensor,
    TensorType,
    differ,
    format_shape,
)
from convlab.support.errors import GraphError


class UnknownRank(Exception):
    """Raised through a shape rule that needs a rank which nothing declares."""


@dataclass(slots=True)
class Call:
    """A node with its inputs. A shape rule sees the known values only; a kernel sees them all."""

    node: Node
    inputs: Sequence[Tensor]
    demands: list[Size] | None = None  # collects what only a run can check: sizes of 0 or more

    def __getitem__(self, attribute: str) -> Any:
        return self.node.attrs[attribute]

    def error(self, problem: str) -> GraphError:
        return GraphError(self.node.name, self.node.op, problem)

    def negative(self, size: Size) -> bool:
        """Whether a size that must be 0 or more is certainly not."""
        if self.demands is not None:
            self.demands.append(size)
        return isinstance(size, int) and size < 0

    def differ(self, a: Size, b: Size) -> bool:
        """Whether two sizes that must be equal are certainly not."""
        if self.demands is not None:
            self.demands += [a - b, b - a]
        return differ(a, b)

    def demand_broadcast(self, a: Size, b: Size) -> None:
        """Note that two sizes must be equal, or one of them 1."""
        if self.demands is not None:
            self.differ((a - 1) * (b - 1) * (a - b), 0)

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
Relabel: TypeAlias = Callable[[Call, Axes], Settings]
REQUIRED: Any = object()


class Summary(NamedTuple):
    """Of an op such as a mean, whose cells depend on which cells their windows hold, and on no
    more of where those lie. The attributes in `placing` only say which cells they are.
    """

    window: Callable[[Call], Shape]
    reads: Callable[[Call, Place], Sequence[Read]]
    placing: tuple[str, ...]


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

    # Operands
    operands: tuple[str, ...] = ()  # their names, for diagrams
    weights: int | None = None  # which one multiplies the data, in a sum of products
    unfused: str | None = None  # for an op with a bias or an activation fused in, the op without

    # Cells. A move without `reads` is followed by running its kernel on numbered cells.
    reads: Callable[[Call, Place], Sequence[Read]] | None = None
    window: Callable[[Call], Shape] = lambda call: ()  # the axes that one cell sums or pools over
    # For an op that has no such formula, or one with guards: from a mask of result cells to a mask
    # of all that they read, by operand. Each need only broadcast against its operand.
    reach: Callable[[Call, Array], Mapping[int, Array]] | None = None
    summary: Summary | None = None
    relabel: Relabel | None = None  # how it does the same on relabelled axes; may raise Immovable

    # Values. `thresholds` are those of the first operand at which the op changes branch or goes
    # flat. Where another operand is one, it is left out unless the call holds its value.
    thresholds: Callable[[Call], Sequence[float | Array]] = lambda call: ()
    bounds: tuple[float, float] = (-math.inf, math.inf)  # no result lies outside
    saturates: bool = False  # an activation that goes flat, and so hides what came before it
    # The axes along which it reads between cells, at places that it computes in float32.
    interpolates: Callable[[Call], Sequence[int]] | None = None
    commutative: bool = False
    converts: bool = False  # it only rounds, or changes the type
    sign: str | None = None  # what equations write between its operands

    # The gradient of one operand, from a `convlab.ops.gradient.Edge` and that of the result.
    gradient: Callable[[Any, str], str] | None = None

    # For a format that lacks the op: adds simpler ones to a Builder, and returns their result.
    decompose: Callable[[Any, Call], str] | None = None

    # LiteRT. An op between int8 layers stays in int8 if `int8_result` says how its result is
    # quantized: in a fixed way, as its operand is, or in any way wanted.
    arithmetic: Callable[[Call], int] = lambda call: 0  # for each element, beside multiply-adds
    int8_result: Quantization | Literal["kept", "any"] | None = None

    @property
    def first_data(self) -> int:
        return self.data.start or 0

    @np.errstate(all="ignore")
    def keeps_zeros(self, call: Call) -> bool:
        """Whether this is a function of one element with f(0) = 0, as its kernel shows."""
        if self.role != "elementwise" or len(call.inputs) != 1:
            return False
        given = call.type()
        kernel = self.quantized if given.quant else self.run
        if kernel is None:
            return False
        if any(len(set(q.zero_points)) > 1 for q in (given.quant, call.node.quant) if q):
            return False  # a Pad fills all channels with the first one's zero point
        try:
            zero = np.zeros([1] * len(given.shape or ()), given.dtype)
            operand = Tensor.of(given.quant.quantize(zero) if given.quant else zero, given.quant)
            on_zero = Call(call.node, [operand])
            result, held = np.asarray(kernel(on_zero)), self.infer(on_zero)
        except (GraphError, TypeError, ValueError):  # there is no kernel for this type
            return False
        quant = call.node.quant or (held.quant if isinstance(held, TensorType) else None)
        return not (quant.dequantize(result) if quant else result).any()


OPS: dict[str, Op] = {}


def _unknown(call: Call) -> NoReturn:
    raise call.error("convlab carries this op along but cannot run it")


_OPAQUE = Op("", _unknown, _unknown)


def op_of(node: Node) -> Op:
    """What is known about a node's op. Of one that is only carried along, that is nothing."""
    return _OPAQUE if node.opaque else OPS[node.op]


def role(node: Node) -> Role:
    return op_of(node).role


def has_channels_first(node: Node) -> bool:
    return str(node.attrs.get("data_format")).startswith("NC")


def channel_axis(node: Node, rank: int) -> int:
    return 1 if has_channels_first(node) else rank - 1
