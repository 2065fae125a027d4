"""Running a graph in real arithmetic, with its rounding drawn anew.

How far a result moves when every rounding is redrawn is the tolerance of that result. That holds
for any op, depth and cancellation, and gives a small element a small tolerance.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np

from convlab.check.difference import finite, real_values
from convlab.core.execute import is_embedded, run_node
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import Call, op_of, role
from convlab.core.tensors import Array, Quantization, Tensor
from convlab.ops.activations import CLAMPS
from convlab.ops.fake_quant import FAKE_QUANT_OPS
from convlab.runtimes import run_foreign
from convlab.support.errors import NoKernel

# The redrawn errors are uniform, and wider than the true ones so that a few draws cover those.
ONE_ROUNDING = 4  # machine epsilons; a true one is half of one
_ONE_SUM = 32  # machine epsilons of each term, for all the roundings of a long sum
_ONE_FIT = ONE_ROUNDING * float(np.finfo("float32").eps)
_ONE_PLACE = 2 * _ONE_FIT  # of a place's distance from the edge; a scale and a product are rounded
_ONE_QUANTIZATION = 1.5  # steps; a true one is half of one
_ONE_KERNEL = 2.5 / 256  # of a type's range, by which an integer kernel may miss the real result

# Rounding to a grid is "kept" as it is or "redrawn". "unclipped" also lifts the grids' ranges,
# except for a lower end at 0, which is a Relu.
Grids: TypeAlias = Literal["kept", "redrawn", "unclipped"]


def _rounds_to_grid(node: Node) -> bool:
    return bool(node.quant) or (node.op in FAKE_QUANT_OPS and not node.opaque)


def quantizes(graph: Graph) -> bool:
    """Whether the graph rounds values that depend on its inputs to a grid."""
    return any(_rounds_to_grid(n) and not graph.tensor(n.output).constant for n in graph.nodes)


def precision(graph: Graph) -> set[object]:
    """All that is rounded more coarsely than to float32: the types of weights, and the grids."""
    found: set[object] = set()
    for node in graph.ancestors(graph.outputs):
        tensor = graph.tensor(node.output)
        if _rounds_to_grid(node) and not tensor.constant:
            found.add(node.quant or node.op)
        elif _rounds_to_grid(node) or tensor.type.dtype == "float16":
            found.add((tensor.type.dtype, tensor.constant))
    return found - {("int32", True), ("int64", True)}  # a bias is as fine as a float


def is_coarse(graph: Graph) -> bool:
    return bool(precision(graph))


def sees_stored(graph: Graph, node: Node) -> bool:
    """Whether a node turns a quantized tensor into plain integers, or plain integers into one."""
    if role(node) not in ("elementwise", "channelwise"):
        return False
    ends = graph.type(node.inputs[0]), graph.type(node.output)
    return any(end.quant for end in ends) and any(
        "int" in end.dtype and not end.quant for end in ends
    )


@cache
def _pool() -> Array:
    # Drawing afresh would take longer than the convolutions. The length is prime, to fit no shape.
    return np.random.default_rng(0).uniform(-1, 1, 131_071).astype("float32")


@cache
def _roundings(dtype: np.dtype[Any]) -> Array:
    """The pool as factors by which one rounding is off."""
    return 1 + _pool() * (ONE_ROUNDING * float(np.finfo(dtype).eps))


def _drawn(pool: Array, like: Array, rng: np.random.Generator) -> Array:
    size, start = math.prod(like.shape), int(rng.integers(len(pool)))
    drawn = pool[start : start + size]
    if len(drawn) < size:
        rounds, rest = divmod(size - len(drawn), len(pool))
        drawn = np.concatenate([drawn, *[pool] * rounds, pool[:rest]])
    return drawn.reshape(like.shape)


@dataclass
class Simulation:
    """One run on real values."""

    rng: np.random.Generator | None = None  # draws the rounding errors; None adds none
    grids: Grids = "redrawn"
    # A real runtime may take a curve such as the sigmoid from a fit, whose error is absolute.
    fitted_curves: bool = False

    @np.errstate(all="ignore")
    def run(self, graph: Graph, feeds: Mapping[str, Array], wanted: Sequence[str]) -> list[Array]:
        nodes = graph.ancestors(wanted, stop=feeds)
        uses = Counter([*wanted, *(name for node in nodes for name in node.inputs)])
        live = {name: real_values(x, graph.type(name).quant) for name, x in feeds.items()}
        for node in nodes:
            if is_embedded(graph, node):
                continue
            results = self._node(graph, node, [live.get(name) for name in node.inputs])
            live.update((n, y) for n, y in zip(node.outputs, results) if n not in feeds)
            for name in node.inputs:
                uses[name] -= 1
                if not uses[name]:
                    live.pop(name, None)
        return [live[name] for name in wanted]

    def _node(self, graph: Graph, node: Node, operands: list[Any]) -> Sequence[Array]:
        results: Sequence[Array]
        if node.opaque:
            return self._foreign(graph, node, operands)
        if node.op == "Const":
            value = real_values(node.attrs["value"], node.quant)
            return [self._off_grid(value, node.quant) if node.quant else self._rounded(value)]
        if sees_stored(graph, node):
            results = _stored_kernel(graph, node, operands)
        elif node.op in ("Quantize", "Dequantize"):
            results = operands
        elif node.op in FAKE_QUANT_OPS:
            results = [self._fake_quantized(node, operands)]
        elif role(node) in ("move", "source"):
            results = _kernel(node, operands)
        else:
            results = list(map(self._rounded, self._arithmetic(graph, node, [*operands])))
            if self.fitted_curves and op_of(node).saturates and node.op not in CLAMPS:
                results = [y + self._noise(y).astype(y.dtype) * _ONE_FIT for y in results]
        results = [self._quantized(y, node.quant) for y in results] if node.quant else results
        return _near_kernel(graph, node, operands, results) if self.grids == "kept" else results

    def _foreign(self, graph: Graph, node: Node, operands: list[Array | None]) -> list[Array]:
        """An op that only its own runtime knows, taken to round like a long sum."""
        quants = [graph.type(name).quant for name in node.inputs]
        stored = [
            x if x is None else quant.quantize(x) if quant else self._terms(x, [None], 0)
            for x, quant in zip(operands, quants)
        ]
        results = zip(run_foreign(graph, node, stored), (graph.type(y).quant for y in node.outputs))
        return [self._quantized(q.dequantize(y), q) if q else self._rounded(y) for y, q in results]

    def _arithmetic(self, graph: Graph, node: Node, operands: list[Array]) -> list[Array]:
        quants = [graph.type(name).quant for name in node.inputs]
        if "BiasAdd" in node.attrs.get("fused_ops", ()) and operands[-1].dtype.kind == "i":
            # A bias with no scale of its own is in the units of the products.
            scales = [np.array(quant.scales, "float32") for quant in quants if quant]
            operands[-1] = operands[-1] * math.prod(scales) if scales else operands[-1]
        if self.rng and (axes_of := op_of(node).interpolates):
            axes = axes_of(Call(node, [Tensor.of(operand) for operand in operands]))
            operands[0] = self._misplaced(operands[0], axes)
        if self.rng and role(node) in ("conv", "other"):
            at = op_of(node).first_data
            operands[at] = self._terms(operands[at], quants, at)
        return _kernel(node, operands)

    def _misplaced(self, x: Array, axes: Sequence[int]) -> Array:
        """Cells read at rounded places are off by that rounding times the steeper slope there."""
        if x.dtype.kind != "f" or not x.size:
            return x
        spread = np.zeros(x.shape, "float32")
        for axis in axes:
            rows = np.moveaxis(finite(x), axis, -1)
            slopes = np.abs(np.diff(rows, prepend=rows[..., :1], append=rows[..., -1:]))
            places = np.arange(1, x.shape[axis] + 1, dtype="float32") * _ONE_PLACE
            spread += np.moveaxis(np.maximum(slopes[..., 1:], slopes[..., :-1]) * places, -1, axis)
        return np.asarray(x + self._noise(x) * spread, x.dtype)

    def _terms(self, x: Array, quants: Sequence[Quantization | None], at: int) -> Array:
        """The operand of a sum, off by the errors that the sum's terms gather."""
        if self.rng is None or x.dtype.kind != "f":
            return x
        if quants[at] is None and any(quants):  # a dynamic-range op quantizes its input as it runs
            step = np.abs(finite(x)).max(initial=0) / 127
            x = x + self._noise(x) * (_ONE_QUANTIZATION * step)
        drift = self.rng.uniform(-0.5, 0.5)  # errors of terms of one sign do not cancel
        width = _ONE_SUM * min(float(np.finfo(x.dtype).eps), 2.0**-16)
        return np.asarray(x + x * ((self._noise(x) + drift) * width), x.dtype)

    def _rounded(self, x: Array) -> Array:
        if self.rng is None or x.dtype.kind != "f":
            return x
        return np.asarray(x * _drawn(_roundings(x.dtype), x, self.rng), x.dtype)

    def _off_grid(self, x: Array, quant: Quantization) -> Array:
        return np.asarray(x + self._steps(x) * quant.parameters(x.ndim)[0], x.dtype)

    def _quantized(self, x: Array, quant: Quantization) -> Array:
        scales, zero_points = quant.parameters(x.ndim)
        low, high = ((end - zero_points) * scales for end in quant.range)
        if self.grids == "kept":
            return quant.dequantize(quant.quantize(x))
        if self.grids == "unclipped":
            low, high = np.where(low == 0, 0, -np.inf), np.inf
        return np.asarray(self._off_grid(np.clip(x, low, high), quant), "float32")

    def _fake_quantized(self, node: Node, operands: list[Array]) -> Array:
        x = operands[0]
        low, high = operands[1:] or (node.attrs["min"], node.attrs["max"])
        step = (high - low) / (2 ** node.attrs["num_bits"] - 1)
        if self.grids != "unclipped":
            (x,) = _kernel(node, operands)
        return np.asarray(x + self._steps(x) * step, x.dtype)

    def _steps(self, like: Array) -> Array | float:
        return 0.0 if self.grids == "kept" else self._noise(like) * _ONE_QUANTIZATION

    def _noise(self, like: Array) -> Array:
        """Values between −1 and 1."""
        if self.rng is None:
            return np.zeros((), "float32")
        return _drawn(_pool(), like, self.rng)


def _stored_kernel(graph: Graph, node: Node, operands: Sequence[Array]) -> list[Array]:
    """The node's own kernel, from real values to real values."""
    quants = [graph.type(name).quant for name in node.inputs]
    stored = [Tensor.of(q.quantize(x) if q else x, q) for x, q in zip(operands, quants)]
    results = zip(run_node(node, stored), node.outputs)
    return [real_values(y, graph.type(name).quant) for y, name in results]


def _near_kernel(
    graph: Graph, node: Node, operands: Sequence[Array], results: Sequence[Array]
) -> Sequence[Array]:
    """The results, but the integer kernel's where that is further off than rounding explains.

    A MaxPool ignores its result's scale, for one. Such a fault must not pass for a movement.
    """
    quant = graph.type(node.output).quant
    if quant is None or not any(graph.type(name).quant for name in node.inputs):
        return results
    try:
        actual = _stored_kernel(graph, node, operands)
    except NoKernel:
        return results
    steps = _ONE_KERNEL * 256.0 ** np.dtype(quant.dtype).itemsize
    return [
        np.where(np.abs(y - own) > steps * quant.parameters(y.ndim)[0], own, y)
        for y, own in zip(results, actual)
    ]


def _kernel(node: Node, operands: Sequence[Array]) -> list[Array]:
    plain = replace(node, quant=None) if node.quant else node
    return list(run_node(plain, [Tensor.of(operand) for operand in operands]))
