"""The window that a region slides over its input, read from its taps whatever ops it is made of."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from convlab.cells.expressions import Expression, unfold
from convlab.cells.indices import compact, fixed_shape
from convlab.core.geometry import same_padding
from convlab.core.graph import Graph
from convlab.core.reads import Untraceable
from convlab.core.tensors import Array


@dataclass(frozen=True)
class Window:
    """Along one axis of the input. A negative padding is a number of cells left unread.

    There are several `strides` if neighbouring outputs do not lie equally far apart.
    """

    axis: int
    size: int
    kernel: int
    dilation: int
    strides: tuple[int, ...]
    padding: tuple[int, int]

    @property
    def stride_text(self) -> str:
        if len(self.strides) == 1:
            return f"stride {self.strides[0]}"
        return f"uneven steps of {' and '.join(map(str, self.strides))}"

    @property
    def padding_text(self) -> str:
        front, back = self.padding
        if not (front or back):
            return "pads nothing (VALID)"
        if self.padding == same_padding(self.size, self.kernel, self.strides[0], self.dilation):
            return f"pads SAME ({front} in front, {back} at the back)"
        if not (front and back):
            end, amount = ("in front", front) if front else ("at the back", back)
            return f"pads only {end} (by {amount})" if amount > 0 else f"crops {-amount} {end}"
        first, second = ("pads" if amount > 0 else "crops" for amount in self.padding)
        verb = "" if first == second else f"{second} "
        return f"{first} {abs(front)} in front and {verb}{abs(back)} at the back"


def _walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    for operand in expression.operands:
        yield from _walk(operand)


def windows(graph: Graph) -> list[Window] | None:
    """For a graph with one input and at most one convolution, a window for each axis it moves on.

    None if the graph is more than that, or mixes its axes.
    """
    try:
        parts = list(_walk(unfold(graph, graph.outputs[0])))
    except Untraceable:
        return None
    sums = [part for part in parts if part.function == "sum"]
    reads = [part for part in (_walk(sums[0]) if sums else parts) if part.leaf in graph.inputs]
    if len(sums) > 1 or len(reads) != 1:
        return None
    terms, rank = sums[0].terms if sums else (), len(fixed_shape(graph, graph.outputs[0]))
    found = []
    for axis, size in enumerate(fixed_shape(graph, reads[0].leaf)):
        cells = compact(np.array(reads[0].cells[axis], ndmin=len(terms) + rank))
        taps, outputs = cells.shape[: len(terms)], cells.shape[len(terms) :]
        if sum(n > 1 for n in taps) > 1 or (taps[-1:] > (1,)):
            continue  # the channels
        if sum(n > 1 for n in outputs) > 1:
            return None
        if size > 1 or cells.size > 1:
            found.append(_window(axis, size, cells.reshape(max(taps, default=1), -1)))
    return found if all(window.strides[0] > 0 for window in found) else None


def _window(axis: int, size: int, cells: Array) -> Window:
    """`cells` holds the position that each tap of each output reads."""
    strides = tuple(np.unique(np.diff(cells[0])).tolist()) or (1,)
    dilation = int(cells[1, 0] - cells[0, 0]) if len(cells) > 1 else 1
    back = int(cells.max()) - (size - 1)
    unused = -strides[-1] < back < 0  # too few cells for one more stride
    return Window(
        axis, size, len(cells), dilation, strides, (-int(cells.min()), 0 if unused else back)
    )
