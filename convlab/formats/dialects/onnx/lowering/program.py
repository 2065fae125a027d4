"""The ONNX ops written so far, and the order of axes in which each tensor is stored in them.

ONNX's convolutions want the channels first, and a graph may have them anywhere. So a tensor stays
in the order in which it was computed until an op needs another: only then is a Transpose written.
An axis of size 1 that a view adds is not stored either, so that a 1-D convolution is one Conv.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from convlab.core.graph import Graph, fixed_value
from convlab.core.node import Node
from convlab.core.sizes import Size
from convlab.core.tensors import Array, Quantization, Shape
from convlab.formats.dialects.onnx.table import FORMAT, OPERAND_SINCE, OnnxOp, SourceNode
from convlab.formats.draft import Unsupported, moved_scales

Axes: TypeAlias = tuple[int, ...]
Wanted: TypeAlias = Sequence[int | None]  # None is a further axis of size 1
Input: TypeAlias = str | Array


class Stored(NamedTuple):
    """`axes` says which of the tensor's axes each stored one is. None: all, in their own order."""

    name: str
    axes: Axes | None = None


Result: TypeAlias = str | Stored
Lowering: TypeAlias = Callable[["Program", Node], Result | list[Result]]
L = TypeVar("L", bound=Lowering)
LOWERINGS: dict[str, Lowering] = {}
NCHW: Axes = (0, 3, 1, 2)  # how ONNX stores a channels-last image
_SHARED_BYTES = 256  # equal settings up to this size are stored once


def lowers(*ops: str) -> Callable[[L], L]:
    def register(lowering: L) -> L:
        LOWERINGS.update(dict.fromkeys(ops, lowering))
        return lowering

    return register


def int64(values: Any) -> Array:
    return np.array(values, "int64")


class Program:
    """With `lazy`, the graph's own Transposes wait too."""

    def __init__(
        self,
        graph: Graph,
        opset: int,
        lazy: bool,
        sources: Mapping[str, SourceNode],
        taken: Collection[str],
    ) -> None:
        self.graph, self.opset, self.lazy, self.sources = graph, opset, lazy, sources
        self.stem = ""
        self.ops: list[OnnxOp] = []
        self.constants: dict[str, Array] = {}
        self.stands_for: dict[str, str] = {}  # for a result, the tensor whose name it may take
        self._views_of: dict[str, str] = {}  # likewise, if it lacks only axes of size 1
        self.measured: dict[Size, str] = {}  # for a free size, a tensor whose Shape has it
        self.slices: dict[str, tuple[str, dict[int, Any]]] = {}  # of what, with which bounds
        self._stored: dict[str, Stored] = {}
        self._copies: dict[Any, str] = {}
        self._taken = {*taken, *sources, *(name for node in graph.nodes for name in node.outputs)}
        self._forbidden = frozenset(taken)
        self._counts: Counter[str] = Counter()

    def had(self, tensor: str) -> str:
        """The op that computed the tensor in the source file, if any did."""
        return self.sources.get(tensor, SourceNode()).op

    def _name(self, what: str) -> str:
        name = wanted = f"{self.stem}/{what}"
        while name in self._taken:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(name)
        return name

    def constant(self, value: Array, what: str = "const", shared: bool = True) -> str:
        small = shared and value.nbytes <= _SHARED_BYTES
        key = (value.dtype, value.shape, value.tobytes()) if small else object()
        if key not in self._copies:
            self._copies[key] = self._name(what)
            self.constants[self._copies[key]] = value
        return self._copies[key]

    def emit_all(self, op: str, count: int, *inputs: Input, **attrs: Any) -> list[str]:
        names = [x if isinstance(x, str) else self.constant(np.asarray(x)) for x in inputs]
        outputs = [self._name(op.lower()) for _ in range(count)]
        self.ops.append(OnnxOp(FORMAT, op, names, attrs, (), outputs, (), self.opset))
        return outputs

    def emit(self, op: str, *inputs: Input, **attrs: Any) -> str:
        return self.emit_all(op, 1, *inputs, **attrs)[0]

    def once(self, op: str, *inputs: Input, **attrs: Any) -> str:
        """For the ops between the graph's own, which several of those may need alike."""
        key = (op, *(x if isinstance(x, str) else self.constant(x) for x in inputs), repr(attrs))
        if key not in self._copies:
            self._copies[key] = self.emit(op, *inputs, **attrs)
        return self._copies[key]

    def on_axes(self, op: str, x: str, axes: Sequence[int], **attrs: Any) -> str:
        if self.opset >= OPERAND_SINCE[op]:
            return self.once(op, x, int64(axes), **attrs)
        return self.once(op, x, axes=tuple(axes), **attrs)

    def shape(self, tensor: str) -> Shape:
        if (shape := self.graph.type(tensor).shape) is None:
            raise Unsupported(f"the rank of {tensor!r} is unknown")
        return shape

    def plain(self, tensor: str) -> Axes:
        return tuple(range(len(self.shape(tensor))))

    def value(self, tensor: str) -> Array | None:
        return fixed_value(self.graph, tensor)

    def ints(self, tensor: str, what: str) -> list[int]:
        if (value := self.value(tensor)) is None:
            raise Unsupported(f"expected constant {what}, found ones that are computed at run time")
        return [*map(int, value.ravel())]

    def number(self, tensor: str, value: float) -> Array:
        """A scalar in a tensor's element type."""
        return np.array(value, self.graph.type(tensor).dtype)

    def place(self, tensor: str, result: Result) -> None:
        stored = Stored(result) if isinstance(result, str) else result
        if stored.axes is None or stored.axes == self.plain(tensor):
            stored = Stored(stored.name)
            self.stands_for.setdefault(stored.name, tensor)
        elif self.had(tensor) and [*stored.axes] == sorted(stored.axes):
            self._views_of.setdefault(stored.name, tensor)
        self._stored[tensor] = stored

    def layout(self, tensor: str, *needed: int) -> Axes:
        """The order in which the tensor is stored, if that has the `needed` axes."""
        axes = self._stored[tensor].axes if tensor in self._stored else None
        return axes if axes is not None and set(needed) <= set(axes) else self.plain(tensor)

    def as_it_is(self, tensor: str) -> Stored:
        """For an op to which the order of the axes makes no difference."""
        return self._stored.get(tensor) or Stored(self.fetch(tensor))

    def is_at_hand(self, tensor: str, axes: Wanted) -> bool:
        """Whether fetching the tensor in this order takes no further op."""
        free = self.graph.tensor(tensor).constant or (tensor, *axes) in self._copies
        return free or tuple(axes) == self.layout(tensor)

    def fetch(
        self, tensor: str, axes: Wanted | None = None, shape: Sequence[int] | None = None
    ) -> str:
        """The tensor with its axes in this order, and then in this shape.

        Axes that are not named must have size 1.
        """
        if axes is None and tensor in self._stored and self._stored[tensor].axes is None:
            return self._stored[tensor].name
        axes = self.plain(tensor) if axes is None else tuple(axes)
        key = (tensor, *axes) if shape is None else (tensor, axes, tuple(shape))
        if key not in self._copies:
            stem, self.stem = self.stem, tensor
            name = self._weights(tensor, lambda array: _arranged(array, axes, shape))
            if name or (axes == self.plain(tensor) and shape is None):
                self._copies[key] = name or self._moved(tensor, axes)
                self.stands_for.setdefault(self._copies[key], tensor)
            else:
                name = self._moved(tensor, axes)
                self._copies[key] = self.once("Reshape", name, int64(shape)) if shape else name
            self.stem = stem
        return self._copies[key]

    def _moved(self, tensor: str, wanted: Wanted) -> str:
        name, held = self._stored[tensor].name, self.layout(tensor)
        if dropped := [at for at, axis in enumerate(held) if axis not in wanted]:
            name = self.on_axes("Squeeze", name, dropped)
        kept = [axis for axis in held if axis in wanted]
        order = [kept.index(axis) for axis in wanted if axis in kept]
        if order != sorted(order):
            name = self.once("Transpose", name, perm=tuple(order))
        added = [at for at, axis in enumerate(wanted) if axis not in kept]
        return self.on_axes("Unsqueeze", name, added) if added else name

    def _weights(self, tensor: str, move: Callable[[Array], Array]) -> str | None:
        """A constant is moved here and now, inside the ops that say how precisely it is stored."""
        if (value := self.value(tensor)) is not None:
            return self.constant(move(value), "weights", shared=False)
        node, held = self.graph.node(tensor), self.graph.type(tensor)
        if node.opaque or node.op not in ("Cast", "Dequantize", "Quantize", "Identity"):
            return None
        if not self.graph.tensor(tensor).constant or (shape := held.static_shape) is None:
            return None
        quant = held.quant or self.graph.type(node.inputs[0]).quant
        try:
            quant = quant and moved_scales(quant, shape, move)
        except ValueError:
            return None
        if (inner := self._weights(node.inputs[0], move)) is None:
            return None
        self.stands_for.setdefault(inner, node.inputs[0])
        if node.op == "Cast":
            return self.emit("Cast", inner, to=held.dtype)
        return self.linear(node.op, inner, quant) if quant and node.op != "Identity" else inner

    def linear(self, op: str, x: str, quant: Quantization) -> str:
        """A QuantizeLinear or a DequantizeLinear, by the name of convlab's op."""
        if quant.axis is not None and self.opset < 13:
            raise Unsupported(f"opset {self.opset} has no scales for each channel")
        shape = () if quant.axis is None else -1
        scales = np.array(quant.scales, "float32").reshape(shape)
        zeros = np.array(quant.zero_points, quant.dtype).reshape(shape)
        along = {} if quant.axis is None else {"axis": quant.axis}
        return self.emit(f"{op}Linear", x, scales, zeros, **along)

    def common_layout(self, tensors: Sequence[str], rank: int, *needed: int) -> Axes:
        """The order, among those of operands that broadcast to this rank, that takes fewest ops."""
        plain, required = tuple(range(rank)), set(needed)
        for tensor in tensors:
            shape, fixed = self.shape(tensor), self.graph.tensor(tensor).constant
            held = [axis for axis in self.layout(tensor) if not fixed or shape[axis] != 1]
            required |= {axis + rank - len(shape) for axis in held}
        stored = [self.layout(tensor) for tensor in tensors if len(self.shape(tensor)) == rank]

        def cost(axes: Axes) -> int:
            return sum(not self.is_at_hand(x, self.broadcast(x, axes, rank)) for x in tensors)

        return min([plain, *(axes for axes in stored if required <= set(axes))], key=cost)

    def broadcast(self, tensor: str, axes: Axes, rank: int) -> Wanted:
        """How to fetch an operand so that it broadcasts against a result stored in this order."""
        shape = self.shape(tensor)
        if axes == tuple(range(rank)):
            return self.plain(tensor)
        missing = rank - len(shape)
        wanted = [axis - missing if axis >= missing else None for axis in axes]
        while wanted and wanted[0] is None:
            wanted.pop(0)
        return wanted

    def finish(self, roots: Collection[str]) -> tuple[list[OnnxOp], dict[str, Array]]:
        """The ops and constants that the outputs and `roots` need, under the graph's names."""
        names = {name: name for name in self.graph.inputs}
        for name in dict.fromkeys(self.graph.outputs):
            self.stem, result = name, self.fetch(name)
            if names.get(result, name) != name:
                result = self.emit("Identity", result)
            names[result] = name
        needed, ops = {*names, *roots}, []
        for op in reversed(self.ops):
            if needed.intersection(op.outputs):
                needed.update(op.inputs, op.outputs)
                ops.append(op)
        used = {*names.values(), *self._forbidden}
        for result, tensor in (*self.stands_for.items(), *self._views_of.items()):
            if result in needed and result not in names and tensor not in used:
                names[result] = tensor
                used.add(tensor)

        def renamed(given: Sequence[str]) -> list[str]:
            return [names.get(name, name) for name in given]

        ops = [replace(op, inputs=renamed(op.inputs), outputs=renamed(op.outputs)) for op in ops]
        constants = {names.get(n, n): value for n, value in self.constants.items() if n in needed}
        return ops[::-1], constants


def _arranged(array: Array, axes: Wanted, shape: Sequence[int] | None) -> Array:
    named = [axis for axis in axes if axis is not None]
    moved = array.transpose(*named, *(axis for axis in range(array.ndim) if axis not in named))
    return moved.reshape(shape or [1 if axis is None else array.shape[axis] for axis in axes])
