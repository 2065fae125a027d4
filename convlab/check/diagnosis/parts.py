"""One graph's nodes in a stretch, as a graph of their own that rounds to no grid.

Two such parts that are given the same values differ only by their constants and their ops. So
clipping and the noise of earlier layers neither hide a fault nor pass for one.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from convlab.check.diagnosis.alignment import Twins
from convlab.check.diagnosis.grids import Grid, grid_made_by, grid_of, is_rounding, real_constant
from convlab.check.diagnosis.outline import has_weights, is_pointwise, varies
from convlab.check.diagnosis.stretches import Stretch
from convlab.core.execute import stream
from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node
from convlab.core.op import role
from convlab.core.tensors import Array, TensorType
from convlab.support.errors import GraphError

FLOAT_ROUNDING = 1e-6  # relative; it stands for all the roundings of a long sum of float32


class Part:
    """`graph` keeps the names of `whole`. Raises GraphError if the nodes have no real meaning."""

    def __init__(self, whole: Graph, stretch: Stretch, side: int) -> None:
        self.whole, self.stretch, self.side = whole, stretch, side
        self.end = stretch.end.names[side]
        self.grids: dict[str, Grid] = {}  # of the tensors that `whole` rounds here
        self._rounding: dict[str, Array] = {}  # how far each constant may be from its true value
        self._nodes: dict[str, Node] = {}
        for start in stretch.starts:
            name, held = start.names[side], whole.type(start.names[side])
            real = TensorType("float32" if held.quant else held.dtype, held.shape)
            self._nodes[name] = placeholder(name, real)
        for node in stretch.nodes[side]:
            self._add(node)
        self.graph = Graph(dict.fromkeys(self._nodes.values()), [self.end])
        self.end_grid = grid_of(whole, self.end)

    def _add(self, node: Node) -> None:
        whole = self.whole
        for name in node.inputs:
            if not varies(whole, name) and name not in self._nodes:
                self._add_constant(name)
        quantized = [bool(whole.type(name).quant) for name in (*node.inputs[:1], node.output)]
        plain_integers = not (quantized[-1] or whole.type(node.output).is_float)
        if node.opaque or (is_pointwise(node) and quantized[0] and plain_integers):
            raise GraphError(node.name, node.op, "it cannot be run on real values")
        if grid := grid_made_by(whole, node):
            self.grids[node.output] = grid
        if is_rounding(node) or node.op == "Dequantize":
            node = Node(node.name, "Identity", node.inputs[:1], outputs=node.outputs)
        if has_weights(node) and quantized[0]:
            self._scale_bias(node)
        # A node's other outputs may be starts, and then have their own placeholders.
        outputs = [f"{name}/unused" if name in self._nodes else name for name in node.outputs]
        node = replace(node, name=outputs[0], outputs=tuple(outputs), quant=None)
        if role(node) == "conv" and (conv := whole.conv(node)).activation:
            linear, name = replace(conv, activation=None), f"{node.name}/linear"
            self._nodes[name] = Node(name, linear.op, linear.inputs, linear.attrs)
            node = Node(node.name, conv.activation, (name,))
        self._nodes |= dict.fromkeys(node.outputs, node)

    def _add_constant(self, name: str) -> None:
        """Weights keep the ops that unpack them, so that their rounding can be drawn anew."""
        node = self.whole.node(name)
        grid, is_size = grid_made_by(self.whole, node), not self.whole.tensor(name).constant
        if not (node.op == "Const" or grid or is_size):
            self._add(node)
            return
        value = real_constant(self.whole, name)
        self._nodes[name] = Node(name, "Const", attrs={"value": value})
        if grid:
            self._rounding[name] = grid.step / 2
        elif value.dtype == "float16":
            self._rounding[name] = np.spacing(np.abs(value)) / 2

    def _scale_bias(self, node: Node) -> None:
        """An integer bias with no scale of its own is in the units of the products."""
        name, held = node.inputs[-1], self.whole.type(node.inputs[-1])
        if not (held.is_float or held.quant or varies(self.whole, name)):
            quants = [self.whole.type(operand).quant for operand in node.inputs]
            step = np.asarray(math.prod(np.array(quant.scales) for quant in quants if quant))
            value = (real_constant(self.whole, name) * step).astype("float32")
            self._nodes[name] = Node(name, "Const", attrs={"value": value})
            self._rounding[name] = step / 2

    @property
    def precision(self) -> float:
        """The relative error of its float arithmetic."""
        types = [
            self.graph.type(node.output)
            for node in self.graph.nodes
            if varies(self.graph, node.output)
        ]
        return max([FLOAT_ROUNDING, *(float(np.finfo(t.dtype).eps) for t in types if t.is_float)])

    def feeds(self, values: Mapping[Twins, Array], side: int) -> dict[str, Array]:
        """The values that one side starts from, in this part's names and layout."""
        feeds = {}
        for twins, value in values.items():
            name = twins.names[self.side]
            held = self.graph.type(name)
            shape = held.static_shape or value.shape
            if side != self.side and math.prod(shape) == value.size:
                value = twins.as_second(value, shape) if self.side else twins.as_first(value, shape)
            if value.shape != shape:
                raise GraphError(name, "Placeholder", "its twin has another shape")
            feeds[name] = value.astype(held.dtype, copy=False)
        return feeds

    def run(self, feeds: Mapping[str, Array], name: str | None = None) -> Array:
        """The end, or another tensor. Any tensor can be fed."""
        wanted = name or self.end
        return next(x for found, x in stream(self.graph, feeds, [wanted]) if found == wanted)

    @np.errstate(over="ignore")
    def redrawn(self, feeds: Mapping[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Feeds in which each constant, and each float, has been rounded in a random direction."""
        constants = {n.output: n.attrs["value"] for n in self.graph.nodes if n.op == "Const"}
        moved = {}
        for name, value in {**constants, **feeds}.items():
            if value.dtype.kind == "f":
                signs = rng.integers(0, 2, value.shape, "int8") * np.int8(2) - np.int8(1)
                error = self._rounding.get(name, 0) + FLOAT_ROUNDING * np.abs(value)
                other = np.asarray(value + signs * np.nan_to_num(error, posinf=0), value.dtype)
                value = np.where(np.isinf(other), value, other)
            moved[name] = value
        return moved

    def rounded_up(self) -> dict[str, Array]:
        """Feeds in which each rounded constant is one step higher."""
        values = {name: self.graph.node(name).attrs["value"] for name in self._rounding}
        return {name: (x + 2 * self._rounding[name]).astype(x.dtype) for name, x in values.items()}
