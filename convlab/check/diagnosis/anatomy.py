"""A layer taken apart into what a person would set: its head, weights, bias and activation.

These are measured by running pieces of it, so it does not matter which ops spell them.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from convlab.cells.indices import fixed_shape
from convlab.cells.windows import is_transposed_convolution
from convlab.check.diagnosis.outline import (
    Outline,
    copies,
    data_inputs,
    has_weights,
    is_pointwise,
    sole_reader,
    varies,
)
from convlab.check.diagnosis.parts import Part
from convlab.core.node import Node
from convlab.core.op import op_of, role
from convlab.core.tensors import Array

Constants = dict[str, Array]  # values that stand in for some of a part's own

_LOUD = 100  # beyond the thresholds of activations


class Anatomy:
    """The layer that gives a part's end, or another of its results."""

    def __init__(self, part: Part, end: str | None = None) -> None:
        self.part, self.graph, self.end = part, part.graph, end or part.end
        self.outline = Outline(self.graph, [self.end])
        self.nodes = [
            node
            for node in self.graph.ancestors([self.end])
            if varies(self.graph, node.output) and node.op not in ("Placeholder", "Identity")
        ]
        self.heads = [node for node in self.nodes if self.outline.layer[node.output].head is node]
        self.head = self.outline.layer[self.end].head  # a Placeholder if there is only a tail

    def with_weights(self) -> list["Anatomy"]:
        """Each layer up to this one that has weights."""
        ends = {self.outline.layer[name].head: name for name in self.outline.results}
        return [Anatomy(self.part, end) for head, end in ends.items() if has_weights(head)]

    @property
    def kind(self) -> str:
        return (op_of(self.head).unfused or self.head.op) if self.heads else "no layer"

    def _after(self, name: str) -> list[Node]:
        """The nodes from a tensor to the end."""
        earlier = {node.name for node in self.graph.ancestors([name])}
        return [node for node in self.nodes if node.name not in earlier]

    @cached_property
    def linear_end(self) -> str:
        """The last tensor that is the head's result, times a scale, plus a bias."""
        name = self.head.output
        while name != self.end and (reader := sole_reader(self.graph, name)):
            if not self._is_affine(reader, name):
                break
            name = reader.output
        return name

    def _is_affine(self, node: Node, operand: str) -> bool:
        if copies(self.graph, node):
            return True
        floats = self.graph.type(operand).is_float and self.graph.type(node.output).is_float
        if not (floats and is_pointwise(node) and data_inputs(self.graph, node) == [operand]):
            return False
        low, middle, high = (
            self._by_channel(node.output, {operand: self._filled(operand, x)})
            for x in (-_LOUD, 1, _LOUD + 2)
        )
        return bool(np.abs(low + high - 2 * middle).max() <= 1e-3 * np.abs(high - low).max())

    def _filled(self, name: str, value: float) -> Array:
        held = np.array(value, self.graph.type(name).dtype)
        return np.broadcast_to(held, fixed_shape(self.graph, name))

    def _by_channel(self, name: str, feeds: dict[str, Array]) -> Array:
        """The values in a tensor's middle cell."""
        cells = np.moveaxis(
            np.atleast_1d(self.part.run(feeds, name)), self.outline.channel_axis[name], -1
        )
        return np.array(cells[tuple(size // 2 for size in cells.shape[:-1])], "float64")

    @property
    def channels(self) -> int:
        shape = fixed_shape(self.graph, self.linear_end) or (1,)
        return shape[self.outline.channel_axis[self.linear_end]]

    def scale(self, constants: Constants) -> Array:
        """For each channel, what the head's result is multiplied by."""
        at_zero, loud = (
            self._by_channel(self.linear_end, constants | {name: self._filled(name, x)})
            for name, x in ((self.head.output, 0), (self.head.output, _LOUD))
        )
        return np.asarray((loud - at_zero) / _LOUD)

    def bias(self, constants: Constants) -> Array:
        """For each channel, what is added."""
        fused = op_of(self.head).unfused
        silent = data_inputs(self.graph, self.head) if fused else [self.head.output]
        zeros = {name: self._filled(name, 0) for name in silent}
        return self._by_channel(self.linear_end, constants | zeros)

    @property
    def activation(self) -> list[Node]:
        return [node for node in self._after(self.linear_end) if role(node) != "move"]

    def activated(self, x: float) -> float:
        """What the activation makes of a value, on average over the channels."""
        feeds = {self.linear_end: self._filled(self.linear_end, x)}
        return float(self._by_channel(self.end, feeds).mean())

    @property
    def weights_name(self) -> str | None:
        """The head's constant weights, or the table that it looks rows up in."""
        op, constants = op_of(self.head), [n for n in self.head.inputs if not varies(self.graph, n)]
        at = op.first_data if op.role == "move" else op.weights
        return (
            self.head.inputs[at] if at is not None and self.head.inputs[at] in constants else None
        )

    def weights(self, constants: Constants) -> Array:
        """With the input channels on the last axis but one, and the output channels on the last."""
        head, weights = self.head, self.part.run(constants, self.weights_name).astype("float64")
        if (
            role(head) == "conv"
            and self.graph.conv(head).depthwise
            and not is_transposed_convolution(head)
        ):
            return weights.reshape(*weights.shape[:-2], 1, -1)
        turned = head.attrs.get("transpose_b") or head.attrs.get("adj_y")
        return (
            weights.swapaxes(-1, -2)
            if turned or is_transposed_convolution(head)
            else np.atleast_2d(weights)
        )

    def operands(self) -> Iterator[int]:
        """For each operand of the head that varies, the number of the start that it comes from."""
        starts = [twins.names[self.part.side] for twins in self.part.stretch.starts]
        for name in data_inputs(self.graph, self.head):
            yield starts.index(self.outline.layer[name].head.output)
