"""The window that a region slides over its input, read from its taps whatever ops it is made of."""

from dataclasses import dataclass

import numpy as np

from convlab.cells.indices import all_cells, compact, fixed_shape
from convlab.cells.reads import direct_reads, window_lengths
from convlab.core.conv import TRANSPOSED_OPS
from convlab.core.geometry import same_padding, span
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import OPS, op_of
from convlab.core.reads import Cells, Place, Untraceable
from convlab.core.tensors import Array

FILLING_PADS = ("PadV2", "MirrorPad", "EdgePad")  # they place the data as Pad does


@dataclass(frozen=True)
class Window:
    """Along one axis of the input. A negative padding is a number of cells left unread.

    There are several `strides` if neighbouring outputs do not lie equally far apart. The
    padding of a `transposed` convolution is what it crops from its result.
    """

    axis: int
    size: int
    kernel: int
    dilation: int
    strides: tuple[int, ...]
    padding: tuple[int, int]
    transposed: bool = False

    @property
    def stride_text(self) -> str:
        if len(self.strides) == 1:
            return f"stride {self.strides[0]}"
        return f"uneven steps of {' and '.join(map(str, self.strides))}"

    @property
    def padding_text(self) -> str:
        front, back = self.padding
        if self.transposed:
            return f"crops {front} in front and {back} at the back of its transposed convolution"
        if not (front or back):
            return "pads nothing (VALID)"
        if self.padding == same_padding(self.size, self.kernel, self.strides[0], self.dilation):
            return f"pads SAME ({front} in front, {back} at the back)"
        if front > 0 and not back and self.strides[-1] > 1:  # it may state some, and stop short
            return f"pads {front} in front and reads no padding at the back"
        if not (front and back):
            end, amount = ("in front", front) if front else ("at the back", back)
            return f"pads only {end} (by {amount})" if amount > 0 else f"crops {-amount} {end}"
        first, second = ("pads" if amount > 0 else "crops" for amount in self.padding)
        verb = "" if first == second else f"{second} "
        return f"{first} {abs(front)} in front and {verb}{abs(back)} at the back"


def is_transposed_convolution(node: Node) -> bool:
    return node.op in TRANSPOSED_OPS and not node.opaque


def windows(graph: Graph) -> dict[int, Window] | None:
    """For one path with at most one convolution or pool, the window on each axis of its input.

    None if the graph is more than that, or mixes its axes.
    """
    try:
        return _followed(graph)
    except Untraceable:
        return None


def _followed(graph: Graph) -> dict[int, Window]:
    name, taps = graph.outputs[0], 0
    cells = all_cells(fixed_shape(graph, name))
    rank = len(cells)
    while (node := graph.node(name)).op != "Placeholder":
        window = window_lengths(graph, node)
        data = [at for at, read in enumerate(node.inputs) if not graph.tensor(read).constant]
        if len({node.inputs[at] for at in data}) != 1 or (window and taps):
            raise Untraceable(f"{node.name!r} is not on one path through one window")
        if is_transposed_convolution(node) and not taps:
            return _transposed(graph, node, _along_axes(graph, name, cells, 0, rank))
        cells = _read_by(graph, name, cells, rank + taps, data[0])
        name, taps = node.inputs[data[0]], taps or len(window)
    return _along_axes(graph, name, cells, taps, rank)


def _read_by(graph: Graph, name: str, cells: Cells, rank: int, operand: int) -> Cells:
    """The cells of an operand that these read. Padding lies outside it, whatever fills that."""
    node, window = graph.node(name), window_lengths(graph, graph.node(name))
    formula = OPS["Pad"].reads if node.op in FILLING_PADS else window and op_of(node).reads
    if not formula:
        sources = direct_reads(graph, name, cells, rank)
        return next(source.cells for source in sources if source.tensor == node.inputs[operand])
    taps = all_cells((*window, *[1] * rank))[: len(window)]
    reads = formula(graph.call(node), Place(cells, fixed_shape(graph, name), taps))
    return next(read.cells for read in reads if read.operand == operand)


def _along_axes(graph: Graph, name: str, cells: Cells, taps: int, rank: int) -> dict[int, Window]:
    """The index arrays have `taps` axes for the window, and then the `rank` axes of the output."""
    found = {}
    for axis, size in enumerate(fixed_shape(graph, name)):
        read = compact(np.array(cells[axis], ndmin=taps + rank))
        moving = [sum(n > 1 for n in lengths) for lengths in (read.shape[:taps], read.shape[taps:])]
        if max(moving) > 1 or not read.size:
            raise Untraceable("the axes are mixed")
        found[axis] = _window(axis, size, read.reshape(max(read.shape[:taps], default=1), -1))
        if taps and not moving[0] and found[axis].strides == (0, 1):
            del found[axis]  # the channels of a depthwise convolution, each read by several outputs
        elif found[axis].strides[0] < 1:
            raise Untraceable("cells are reversed or repeated")
    return found


def _window(axis: int, size: int, cells: Array) -> Window:
    """`cells` holds the position that each tap of each output reads."""
    strides = tuple(np.unique(np.diff(cells[0])).tolist()) or (1,)
    dilation = int(cells[1, 0] - cells[0, 0]) if len(cells) > 1 else 1
    back = int(cells.max()) - (size - 1)
    unused = -strides[-1] < back < 0  # too few cells for one more stride
    return Window(
        axis, size, len(cells), dilation, strides, (-int(cells.min()), 0 if unused else back)
    )


def _transposed(graph: Graph, node: Node, kept: dict[int, Window]) -> dict[int, Window]:
    """`kept` tells which cells of the transposed convolution's result reach the output."""
    geometry = graph.conv(node).geometry
    shape, sizes = fixed_shape(graph, node.output), fixed_shape(graph, node.inputs[2])
    if sizes != fixed_shape(graph, graph.inputs[0]):
        raise Untraceable("its input is rearranged")
    found = {}
    steps = zip(geometry.kernel, geometry.dilations, geometry.strides, geometry.pads(shape))
    for axis, (kernel, dilation, stride, (front, _)) in zip(geometry.axes, steps):
        back = (sizes[axis] - 1) * stride + span(kernel, dilation) - front - shape[axis]
        crops = front - kept[axis].padding[0], back - kept[axis].padding[1]
        found[axis] = Window(axis, sizes[axis], kernel, dilation, (stride,), crops, True)
    return found
