"""Backpropagation as a graph. Each op hands the gradient dy of its result on to its operands."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from convlab.core.builder import Builder, Operand
from convlab.core.execute import constant_value, run_node
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import OPS, channel_axis, role
from convlab.core.tensors import Array, Tensor
from convlab.ops.conv import BACKPROP_OPS
from convlab.ops.reductions import reduced_axes
from convlab.support.errors import ConvlabError, GraphError


class Tape(Builder):
    """A graph of fixed sizes, extended by the nodes of its backward pass."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self._nodes = list(graph.nodes)
        self._tensors = {name: graph.tensor(name) for node in graph.nodes for name in node.outputs}

    def sizes(self, tensor: str) -> list[int]:
        shape = self.type(tensor).static_shape
        if shape is None:
            raise ConvlabError(
                f"gradients need fixed sizes, but {tensor!r} is {self.type(tensor)};"
                " fix them with `shapes`"
            )
        return list(shape)

    def reshape(self, tensor: str, shape: Sequence[int]) -> str:
        same = self.sizes(tensor) == list(shape)
        return tensor if same else self.op("Reshape", tensor, _ints(shape))

    def backpropagate(self, seeds: Mapping[str, str], wanted: Sequence[str]) -> list[str]:
        """The gradients of the tensors `wanted`, given a tensor of gradients for each output."""
        varying = set(wanted)
        for node in self.graph.nodes:
            if role(node) != "source" and varying.intersection(node.inputs):
                varying.update(name for name in node.outputs if _is_real(self.graph, name))
        terms = defaultdict(list, {name: [seed] for name, seed in seeds.items()})
        for node in reversed(self.graph.nodes):
            for result, name in enumerate(node.outputs):
                operands = [at for at, operand in enumerate(node.inputs) if operand in varying]
                if terms[name] and operands:
                    terms[name] = [dy := self._total(terms[name], name)]
                    for at in operands:
                        terms[node.inputs[at]].append(_Edge(self, node, at, result).gradient(dy))
        return [self._total(terms[name], name) for name in wanted]

    def _total(self, terms: list[str], tensor: str) -> str:
        if not terms:
            return self.op("ZerosLike", tensor)
        return self.op("AddN", *terms) if len(terms) > 1 else terms[0]


def _is_real(graph: Graph, tensor: str) -> bool:
    return graph.type(tensor).is_float or graph.type(tensor).quant is not None


def _ints(values: Sequence[int] | Sequence[Sequence[int]]) -> Array:
    return np.array(values, "int32")


@dataclass
class _Edge:
    """The way from one operand of a node to one of its results."""

    tape: Tape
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
        return self.node.inputs[1 - self.operand]

    def gradient(self, dy: str) -> str:
        kind = "" if self.node.quant or self.tape.type(self.x).quant else role(self.node)
        op = self.node.op
        if kind == "conv":
            return self._convolution(dy)
        if kind == "move":
            return self._move(dy)
        if kind == "elementwise" and op in _SLOPES:
            return self._unbroadcast(_SLOPES[op](self, dy), self.tape.sizes(self.x))
        if kind and op in _OTHERS:
            return _OTHERS[op](self, dy)
        raise self._lacking()

    def _lacking(self) -> GraphError:
        return GraphError(self.node.name, self.node.op, "convlab has no gradient for this op")

    def apply(self, op: str, *operands: str | float) -> str:
        dtype = self.tape.type(self.y).dtype
        return self.tape.op(
            op, *(o if isinstance(o, str) else np.array(o, dtype) for o in operands)
        )

    def where(self, test: str, a: str, b: str | float, dy: str, otherwise: str | float = 0) -> str:
        return self.apply("SelectV2", self.apply(test, a, b), dy, otherwise)

    def _unbroadcast(self, dy: str, shape: Sequence[int]) -> str:
        """What was repeated on the way forward is summed on the way back."""
        full = self.tape.sizes(dy)
        padded = [1] * (len(full) - len(shape)) + list(shape)
        axes = [axis for axis, size in enumerate(full) if padded[axis] != size]
        summed = self.tape.op("Sum", dy, _ints(axes)) if axes else dy
        return self.tape.reshape(summed, self.tape.sizes(self.x))

    def _channel_shape(self) -> list[int]:
        shape = self.tape.sizes(self.y)
        axis = channel_axis(self.node, len(shape))
        return [shape[axis], *[1] * (len(shape) - 1 - axis)]

    def bias(self, dy: str) -> str:
        return self._unbroadcast(dy, self._channel_shape()) if self.operand else dy

    def batch_norm(self, dy: str) -> str:
        x, *vectors = self.node.inputs
        scale, _, mean, variance = (self.tape.reshape(v, self._channel_shape()) for v in vectors)
        spread = self.apply("AddV2", variance, self.node.attrs["epsilon"])
        root, centered = self.apply("Rsqrt", spread), self.apply("Sub", x, mean)
        factors: list[list[str | float]] = [
            [scale, root],
            [centered, root],
            [],
            [scale, root, -1],
            [centered, scale, root, root, root, -0.5],
        ]
        return self.bias(self.times(dy, *factors[self.operand]))

    def times(self, dy: str, *factors: str | float) -> str:
        for factor in factors:
            dy = self.apply("Mul", dy, factor)
        return dy

    def _convolution(self, dy: str) -> str:
        conv = self.tape.graph.conv(self.node)
        dy = _SLOPES[conv.activation](self, dy) if conv.activation else dy
        if self.operand == 2:
            return self.bias(dy)
        operands: list[Operand] = [conv.x, conv.filter]
        operands[self.operand] = _ints(self.tape.sizes(self.x))
        op = BACKPROP_OPS[conv.op.removeprefix("_Fused")][self.operand]
        return self.tape.op(op, *operands, dy, **conv.geometry.to_attrs())

    def transposed_convolution(self, dy: str) -> str:
        if self.operand == 3:
            return self.bias(dy)
        _, weights, x = self.node.inputs[:3]
        op, (_, for_filter) = next(
            e for e in BACKPROP_OPS.items() if self.node.op.endswith(e[1][0])
        )
        if self.operand == 2:
            return self.tape.op(op, dy, weights, **self.node.attrs)
        return self.tape.op(for_filter, dy, _ints(self.tape.sizes(weights)), x, **self.node.attrs)

    def matrix_product(self, dy: str) -> str:
        """For y = a · b they are dy · bᵀ and aᵀ · dy, transposed if the operand is."""
        flips = [self.node.attrs["transpose_a"], self.node.attrs["transpose_b"]]
        factors = [(dy, False), (self.other, not flips[1 - self.operand])]
        factors = factors[::-1] if self.operand else factors
        if flips[self.operand]:
            factors = [(name, not flip) for name, flip in reversed(factors)]
        (a, flip_a), (b, flip_b) = factors
        return self.tape.op("MatMul", a, b, transpose_a=flip_a, transpose_b=flip_b)

    def softmax(self, dy: str) -> str:
        mean = self.tape.op("Sum", self.times(dy, self.y), -1, keep_dims=True)
        return self.times(self.apply("Sub", dy, mean), self.y)

    def reduction(self, dy: str) -> str:
        shape, axes = self.tape.sizes(self.x), reduced_axes(self.tape.graph.call(self.node))
        kept = self.tape.reshape(dy, [1 if axis in axes else n for axis, n in enumerate(shape)])
        if self.node.op == "Mean":
            kept = self.apply("RealDiv", kept, math.prod(shape[axis] for axis in axes))
        return self.tape.op("BroadcastTo", kept, _ints(shape))

    def _move(self, dy: str) -> str:
        """A move is undone by the opposite move."""
        tape, op, shape = self.tape, self.node.op, self.tape.sizes(self.x)
        if op in ("Identity", "Reshape", "ExpandDims", "Squeeze"):
            return tape.reshape(dy, shape)
        if op in _OPPOSITES:
            return tape.op(_OPPOSITES[op], dy, *self.node.inputs[1:], **self.node.attrs)
        if op == "Transpose":
            return tape.op(op, dy, _ints(np.argsort(self._setting(1) % len(shape)).tolist()))
        if op == "Pad":
            return tape.crop(dy, self._setting(1).tolist())
        segments = tape.op("UnsortedSegmentSum", dy, self._sources(), math.prod(shape))
        return tape.reshape(segments, shape)

    def _setting(self, operand: int) -> Array:
        value = constant_value(self.tape.graph, self.node.inputs[operand])
        if value is None:
            raise self._lacking()
        return value

    def _sources(self) -> Array:
        """For each cell of the result, the cell of the operand that it copies, or −1."""
        data = range(len(self.node.inputs))[OPS[self.node.op].data]
        operands = [
            np.zeros(self.tape.sizes(name), "int32") if at in data else self._setting(at)
            for at, name in enumerate(self.node.inputs)
        ]
        numbered = operands[self.operand]
        numbered.flat[:] = np.arange(1, numbered.size + 1)
        return np.asarray(run_node(self.node, list(map(Tensor.of, operands)))[self.result] - 1)


def _between(low: float, high: float) -> Callable[[_Edge, str], str]:
    return lambda e, dy: e.where("Less", e.y, high, e.where("Greater", e.y, low, dy))


def _quotient(e: _Edge, dy: str) -> str:
    return e.apply("RealDiv", e.times(dy, e.y, -1) if e.operand else dy, e.node.inputs[1])


_OPPOSITES = {
    "SpaceToBatchND": "BatchToSpaceND",
    "BatchToSpaceND": "SpaceToBatchND",
    "SpaceToDepth": "DepthToSpace",
    "DepthToSpace": "SpaceToDepth",
    "ReverseV2": "ReverseV2",
}
# dy times the slope. What can be fused is in terms of the result y, since it has no input to read.
_SLOPES: dict[str, Callable[[_Edge, str], str]] = {
    "Relu": lambda e, dy: e.where("Greater", e.y, 0, dy),
    "Relu6": _between(0, 6),
    "ReluN1To1": _between(-1, 1),
    "Elu": lambda e, dy: e.where("Greater", e.y, 0, dy, e.times(dy, e.apply("AddV2", e.y, 1))),
    "LeakyRelu": lambda e, dy: e.where("Greater", e.x, 0, dy, e.times(dy, e.node.attrs["alpha"])),
    "Sigmoid": lambda e, dy: e.times(dy, e.y, e.apply("Sub", 1, e.y)),
    "Tanh": lambda e, dy: e.times(dy, e.apply("Sub", 1, e.apply("Square", e.y))),
    "Rsqrt": lambda e, dy: e.times(dy, e.y, e.y, e.y, -0.5),
    "Neg": lambda e, dy: e.apply("Neg", dy),
    "Cast": lambda e, dy: e.tape.op("Cast", dy, DstT=e.tape.type(e.x).dtype),
    "AddN": lambda _, dy: dy,
    "AddV2": lambda _, dy: dy,
    "Sub": lambda e, dy: e.apply("Neg", dy) if e.operand else dy,
    "Mul": lambda e, dy: e.times(dy, e.other),
    "RealDiv": _quotient,
    # A tie goes to the first operand.
    "Maximum": lambda e, dy: e.where(("GreaterEqual", "Greater")[e.operand], e.x, e.other, dy),
    "Minimum": lambda e, dy: e.where(("LessEqual", "Less")[e.operand], e.x, e.other, dy),
}
_OTHERS: dict[str, Callable[[_Edge, str], str]] = {
    "BiasAdd": _Edge.bias,
    "FusedBatchNormV3": _Edge.batch_norm,
    "MatMul": _Edge.matrix_product,
    "Mean": _Edge.reduction,
    "Softmax": _Edge.softmax,
    "Sum": _Edge.reduction,
    "_FusedConv2DBackpropInput": _Edge.transposed_convolution,
    **{for_input: _Edge.transposed_convolution for for_input, _ in BACKPROP_OPS.values()},
}
