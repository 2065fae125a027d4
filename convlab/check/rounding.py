"""Running a graph in real arithmetic, with its rounding drawn anew or its saturation taken out.

How far a result moves when every rounding is redrawn is the tolerance of that result. That holds
for any op, depth and cancellation, and gives a small element a small tolerance.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, TypeAlias

import numpy as np

from convlab.check.difference import finite, real_values
from convlab.core.execute import run_node
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import role
from convlab.core.tensors import Array, Quantization, Tensor
from convlab.ops.activations import ACTIVATIONS

# The redrawn errors are uniform, and wider than the true ones so that a few draws cover those.
ONE_ROUNDING = 4  # machine epsilons; a true one is half of one
_ONE_SUM = 32  # machine epsilons of each term, for all the roundings of a long sum
_ONE_QUANTIZATION = 1.5  # steps; a true one is half of one
_LEAK = 0.25

# "leaky" ones let a share of their input through, so that nothing saturates.
Activations: TypeAlias = Literal["kept", "leaky", "dropped"]

# Rounding to a grid is "kept" as it is or "redrawn". "unclipped" also lifts the grids' ranges,
# except for a lower end at 0, which is a Relu.
Grids: TypeAlias = Literal["kept", "redrawn", "unclipped"]

_SQUASHING = ("Softmax", "Sigmoid")  # these lose a faint signal beside their constant part
SATURATING = (*ACTIVATIONS, "Tanh", "HardSwish", *_SQUASHING)


def activation(node: Node) -> str | None:
    """The saturating function that a node ends with."""
    last = (node.op, *node.attrs.get("fused_ops", ()))[-1]
    return last if last in SATURATING else None


def quantizes(graph: Graph) -> bool:
    """Whether the graph rounds values that depend on its inputs to a grid."""
    return any(
        (node.quant or node.op.startswith("FakeQuant")) and not graph.tensor(node.output).constant
        for node in graph.nodes
    )


def is_coarse(graph: Graph) -> bool:
    """Whether anything in the graph is rounded more coarsely than to float32."""
    return any(
        node.quant or node.op.startswith("FakeQuant") or graph.type(node.output).dtype == "float16"
        for node in graph.nodes
    )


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


@dataclass
class Simulation:
    """One run on real values."""

    rng: np.random.Generator | None = None  # draws the rounding errors; None adds none
    grids: Grids = "redrawn"
    activations: Activations = "kept"

    @np.errstate(all="ignore")
    def run(self, graph: Graph, feeds: Mapping[str, Array], wanted: Sequence[str]) -> list[Array]:
        nodes = graph.ancestors(wanted, stop=feeds)
        uses = Counter([*wanted, *(name for node in nodes for name in node.inputs)])
        live = {name: real_values(x, graph.type(name).quant) for name, x in feeds.items()}
        for node in nodes:
            results = self._node(graph, node, [live[name] for name in node.inputs])
            live.update((n, y) for n, y in zip(node.outputs, results) if n not in feeds)
            uses.subtract(node.inputs)
            for name in {name for name in node.inputs if not uses[name]}:
                del live[name]
        return [live[name] for name in wanted]

    def _node(self, graph: Graph, node: Node, operands: list[Array]) -> Sequence[Array]:
        results: Sequence[Array]
        if node.op == "Const":
            value = real_values(node.attrs["value"], node.quant)
            return [self._off_grid(value, node.quant) if node.quant else self._rounded(value)]
        if sees_stored(graph, node):
            quants = [graph.type(name).quant for name in node.inputs]
            stored = [Tensor.of(q.quantize(x) if q else x, q) for x, q in zip(operands, quants)]
            results = [real_values(y, node.quant) for y in run_node(node, stored)]
        elif node.op in ("Quantize", "Dequantize"):
            results = operands
        elif node.op.startswith("FakeQuant"):
            results = [self._fake_quantized(node, operands)]
        elif role(node) in ("move", "source"):
            results = _kernel(node, operands)
        else:
            results = list(map(self._rounded, self._arithmetic(graph, node, operands)))
        return [self._quantized(y, node.quant) for y in results] if node.quant else results

    def _arithmetic(self, graph: Graph, node: Node, operands: list[Array]) -> list[Array]:
        quants = [graph.type(name).quant for name in node.inputs]
        if "BiasAdd" in node.attrs.get("fused_ops", ()) and operands[-1].dtype.kind == "i":
            # A bias with no scale of its own is in the units of the products.
            scales = [np.array(quant.scales, "float32") for quant in quants if quant]
            operands[-1] = operands[-1] * math.prod(scales) if scales else operands[-1]
        if self.rng and role(node) in ("conv", "other"):
            at = 2 if "BackpropInput" in node.op else 0
            operands[at] = self._terms(operands[at], quants, at)
        function = activation(node)
        if function is None or self.activations == "kept":
            return _kernel(node, operands)
        x = operands[0]
        if function != node.op:
            unfused = {**node.attrs, "fused_ops": node.attrs["fused_ops"][:-1]}
            (x,) = _kernel(replace(node, attrs=unfused), operands)
        if self.activations == "dropped" or function in _SQUASHING:
            return [x]
        return [(_kernel(Node(node.name, function), [x])[0] + _LEAK * x).astype(x.dtype)]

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
        width = ONE_ROUNDING * float(np.finfo(x.dtype).eps)
        return np.asarray(x * (1 + self._noise(x) * width), x.dtype)

    def _off_grid(self, x: Array, quant: Quantization) -> Array:
        return np.asarray(x + self._steps(x) * quant.parameters(x.ndim)[0], x.dtype)

    def _quantized(self, x: Array, quant: Quantization) -> Array:
        scales, zero_points = quant.parameters(x.ndim)
        low, high = ((end - zero_points) * scales for end in quant.range)
        if self.activations != "kept":
            low, high = -np.inf, np.inf
        elif self.grids == "kept":
            return quant.dequantize(quant.quantize(x))
        elif self.grids == "unclipped":
            low, high = np.where(low == 0, 0, -np.inf), np.inf
        return np.asarray(self._off_grid(np.clip(x, low, high), quant), "float32")

    def _fake_quantized(self, node: Node, operands: list[Array]) -> Array:
        x = operands[0]
        low, high = operands[1:] or (node.attrs["min"], node.attrs["max"])
        step = (high - low) / (2 ** node.attrs["num_bits"] - 1)
        if self.grids != "unclipped" and self.activations == "kept":
            (x,) = _kernel(node, operands)
        return np.asarray(x + self._steps(x) * step, x.dtype)

    def _steps(self, like: Array) -> Array | float:
        return 0.0 if self.grids == "kept" else self._noise(like) * _ONE_QUANTIZATION

    def _noise(self, like: Array) -> Array:
        """Values between −1 and 1."""
        if self.rng is None:
            return np.zeros((), "float32")
        pool, size = _pool(), math.prod(like.shape)
        start = int(self.rng.integers(len(pool)))
        drawn = pool[start : start + size]
        if len(drawn) < size:
            drawn = np.resize(np.roll(pool, -start), size)
        return drawn.reshape(like.shape)


def _kernel(node: Node, operands: Sequence[Array]) -> list[Array]:
    plain = replace(node, quant=None) if node.quant else node
    return list(run_node(plain, [Tensor.of(operand) for operand in operands]))
