"""The real values that a quantized tensor can hold, however a graph spells its rounding."""

from typing import NamedTuple

import numpy as np

from convlab.check.diagnosis.outline import copies
from convlab.check.difference import real_values
from convlab.core.execute import constant_value
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import op_of, role
from convlab.core.tensors import Array
from convlab.ops.fake_quant import FAKE_QUANT_OPS, nudge


class Grid(NamedTuple):
    """The arrays broadcast against the tensor."""

    step: Array
    low: Array
    high: Array

    def clipped(self, values: Array) -> Array:
        return np.asarray(np.clip(values, self.low, self.high), values.dtype)

    def rounded(self, values: Array) -> Array:
        return self.clipped(np.rint(values / self.step) * self.step)

    def for_any_layout(self) -> "Grid":
        """One step and range for all channels."""
        return Grid(*map(np.asarray, (self.step.max(), self.low.min(), self.high.max())))


def is_rounding(node: Node) -> bool:
    """Whether a node does nothing but round."""
    return not node.opaque and (node.op == "Quantize" or node.op in FAKE_QUANT_OPS)


def real_constant(graph: Graph, name: str) -> Array:
    """The real value of a tensor that does not vary; empty if only a run can tell it."""
    value = constant_value(graph, name)
    return np.zeros(0) if value is None else real_values(value, graph.type(name).quant)


def grid_made_by(graph: Graph, node: Node) -> Grid | None:
    """The grid that a node rounds its result to."""
    held = graph.type(node.output)
    if held.quant and (node.quant or role(node) != "move"):
        scales, zero_points = held.quant.parameters(len(held.shape or ()))
        low, high = (((end - zero_points) * scales).astype("float32") for end in held.quant.range)
        return Grid(scales, low, high)
    if not is_rounding(node):
        return None
    bounds = [real_constant(graph, name) for name in node.inputs[1:]]
    if not all(bound.size for bound in bounds):
        return None
    low, high = bounds or (node.attrs["min"], node.attrs["max"])
    nudged = nudge(low, high, node.attrs["num_bits"], node.attrs["narrow_range"])
    return Grid(nudged.scale, *nudged.range)


def grid_of(graph: Graph, name: str) -> Grid | None:
    """The grid that a tensor's values lie on, also after they have been copied or dequantized."""
    node = graph.node(name)
    while not (grid := grid_made_by(graph, node)):
        if not (copies(graph, node) or (role(node) == "move" and graph.type(node.output).quant)):
            return None
        node = graph.node(node.inputs[op_of(node).first_data])
    return grid if node.output == name else grid.for_any_layout()
