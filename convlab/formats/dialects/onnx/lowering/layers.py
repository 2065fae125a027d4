"""Writing convolutions, pools, matrix products, normalizations and resizing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.conv import FORWARD, Conv
from convlab.core.geometry import Geometry, Pairs
from convlab.core.node import Node
from convlab.core.op import channel_axis
from convlab.core.sizes import Size
from convlab.core.tensors import Shape
from convlab.formats.dialects.onnx.lowering.arithmetic import (
    activation,
    elementwise,
    private_producer,
)
from convlab.formats.dialects.onnx.lowering.program import (
    NCHW,
    Axes,
    Program,
    Result,
    Stored,
    int64,
    lowers,
)
from convlab.formats.dialects.onnx.lowering.sizes import entries, size_of, sizes, vector
from convlab.formats.dialects.onnx.table import RESIZE_ATTRS, overhang
from convlab.formats.draft import Unsupported
from convlab.ops.interpolation import IMAGE_GRIDS, nearest_call, picked_cells
from convlab.ops.pooling import pool_geometry
from convlab.ops.resize import nearest_cells

Pads = Sequence[tuple[Size, Size]]
Attrs = dict[str, Any]


def _shape(p: Program, tensor: str, geometry: Geometry) -> Shape:
    return p.graph.call(Node("", "", (tensor,))).shape(rank=len(geometry.kernel) + 2)


def _sliding_axes(p: Program, x: str, y: str, geometry: Geometry) -> list[int]:
    """Which of the spatial axes to write: not one that is only there to make a series an image."""
    spatial = range(len(geometry.kernel))
    if p.graph.type(x).shape is None:
        return [*spatial]
    held, pads = p.layout(x), geometry.pads(p.shape(x))
    idle = [
        at
        for at, axis in enumerate(geometry.axes)
        if axis not in held and (geometry.kernel[at], pads[at], p.shape(y)[axis]) == (1, (0, 0), 1)
    ]
    return [at for at in spatial if at not in idle] or [*spatial]


def _channels_first(p: Program, x: str, geometry: Geometry, kept: list[int]) -> Stored:
    axes = (0, geometry.channel_axis, *(geometry.axes[at] for at in kept))
    if p.graph.type(x).shape is not None:
        return Stored(p.fetch(x, axes), axes)
    name = p.fetch(x)
    return Stored(name if geometry.channels_first else p.once("Transpose", name, perm=axes), axes)


def _window(geometry: Geometry, pads: Pads, kept: list[int]) -> Attrs:
    steps = {"kernel_shape": geometry.kernel, "strides": geometry.strides}
    steps |= {"dilations": geometry.dilations} if max(geometry.dilations) > 1 else {}
    attrs: Attrs = {key: tuple(given[at] for at in kept) for key, given in steps.items()}
    flat = tuple(pads[at][side] for side in (0, 1) for at in kept)
    if all(isinstance(amount, int) for amount in flat):
        return attrs | {"pads": flat}
    return attrs | {"auto_pad": "SAME_UPPER"}


def _spreading(p: Program, conv: Conv, x: str, y: str, kept: list[int]) -> tuple[str, Attrs]:
    """ConvTranspose crops `pads` from the cells that its input reaches. Zeros reach further."""
    geometry = conv.geometry
    before, after = _shape(p, conv.x, geometry), _shape(p, y, geometry)
    pads, extra, zeros = [], [], []
    steps = zip(geometry.axes, geometry.strides, geometry.spans, geometry.pads(after))
    for axis, stride, reach, (front, back) in steps:
        cut = (before[axis] - 1) * stride + reach - front - after[axis]
        if not isinstance(front, int) or not isinstance(cut, int):
            raise Unsupported("the sizes of its result do not follow from those of its input")
        zeros.append((max(-(front // stride), 0), max(-cut // stride, 0)))
        front, cut = front + zeros[-1][0] * stride, cut + zeros[-1][1] * stride
        more = back - cut if isinstance(back, int) and 0 <= back - cut < stride else 0
        pads.append((front, max(cut + more, 0)))
        extra.append(pads[-1][1] - cut)
    if any(map(any, zeros)):
        amounts = [[0, 0, *(zeros[at][side] for at in kept)] for side in (0, 1)]
        x = p.emit("Pad", x, int64(amounts).ravel())
    return x, _window(geometry, pads, kept) | {"output_padding": tuple(extra[at] for at in kept)}


def _convolve(p: Program, conv: Conv, y: str) -> Stored:
    geometry, rank = conv.geometry, len(conv.geometry.kernel)
    kept = _sliding_axes(p, conv.x, y, geometry)
    x = _channels_first(p, conv.x, geometry, kept)
    *_, reads, writes = p.shape(conv.filter)
    wide = _shape(p, y if conv.transposed else conv.x, geometry)
    channels = wide[geometry.channel_axis]
    if not isinstance(reads, int) or not isinstance(writes, int):
        raise Unsupported("its filter has a free number of channels")
    if conv.depthwise:
        merged = None if writes == 1 else [reads * writes, 1, *(geometry.kernel[at] for at in kept)]
        filters, groups = p.fetch(conv.filter, (rank, rank + 1, *kept), merged), reads
    else:
        filters = p.fetch(conv.filter, (rank + 1, rank, *kept))
        groups = channels // reads if isinstance(channels, int) else 1
    if conv.transposed:
        op, (name, attrs) = "ConvTranspose", _spreading(p, conv, x.name, y, kept)
    else:
        op, name, attrs = "Conv", x.name, _window(geometry, geometry.pads(wide), kept)
    bias = [p.fetch(conv.bias)] if conv.bias else []
    name = p.emit(op, name, filters, *bias, group=groups, **attrs)
    if p.had(y) == op:  # its name stays with it, and does not go to an activation that it took in
        p.stands_for[name] = p.sources[y].tensor
    return Stored(activation(p, conv.activation, name, y) if conv.activation else name, x.axes)


@lowers(*FORWARD)
def _convolution(p: Program, node: Node) -> Result:
    return _convolve(p, p.graph.conv(node), node.output)


def _counted_padding(p: Program, node: Node, geometry: Geometry) -> tuple[str, Pairs, bool] | None:
    """If a Pad in front can be an AveragePool's: its input, its amounts, and `ceil_mode`."""
    pad = private_producer(p, node.inputs[0], "Pad")
    if not pad or (amounts := p.value(pad.inputs[1])) is None:
        return None
    pads = tuple((int(front), int(back)) for front, back in amounts[geometry.axes])
    own = geometry.pads(_shape(p, pad.output, geometry))
    steps = zip(pads, geometry.strides, geometry.spans)
    rounding = [(0, overhang(back, stride, reach)) for (_, back), stride, reach in steps]
    fits = all(max(pair) < k for pair, k in zip(pads, geometry.kernel))
    rounds = any(map(any, own))
    if not fits or amounts[[0, geometry.channel_axis]].any() or (rounds and own != rounding):
        return None
    return pad.inputs[0], pads, rounds


def _rounded_up(geometry: Geometry) -> Pairs | None:
    """The padding with `ceil_mode`, if it is else as wide as the kernel, which runtimes refuse."""
    pads = geometry.padding
    if isinstance(pads, str) or all(back < k for (_, back), k in zip(pads, geometry.kernel)):
        return None
    found = []
    for (front, back), k, stride, reach in zip(
        pads, geometry.kernel, geometry.strides, geometry.spans
    ):
        found += [(front, n) for n in range(k) if n + overhang(n, stride, reach) == back][:1]
    return tuple(found) if len(found) == len(pads) else None


@lowers(*(f"{kind}Pool{rank}" for kind in ("Max", "Avg") for rank in ("", "3D", "ND")))
def _pool(p: Program, node: Node) -> Result:
    x, geometry = node.inputs[0], pool_geometry(p.graph.call(node))
    op = "MaxPool" if node.op in ("MaxPool", "MaxPool3D", "MaxPoolND") else "AveragePool"
    attrs = {}
    if op == "AveragePool" and (counted := _counted_padding(p, node, geometry)):
        x, geometry = counted[0], replace(geometry, padding=counted[1])
        attrs = {"count_include_pad": 1, "ceil_mode": int(counted[2])}
    elif pads := _rounded_up(geometry):
        geometry, attrs = replace(geometry, padding=pads), {"ceil_mode": 1}
    kept = _sliding_axes(p, x, node.output, geometry)
    stored = _channels_first(p, x, geometry, kept)
    window = _window(geometry, geometry.pads(_shape(p, x, geometry)), kept)
    return Stored(p.emit(op, stored.name, **window, **attrs), stored.axes)


def _factor(p: Program, tensor: str, flipped: bool) -> str:
    if not flipped:
        return p.fetch(tensor)
    *stack, rows, columns = p.plain(tensor)
    return p.fetch(tensor, (*stack, columns, rows))


def _gemm(p: Program, product: Node, *addend: str) -> str:
    flips = {"transA": product.attrs["transpose_a"], "transB": product.attrs["transpose_b"]}
    factors = map(p.fetch, product.inputs)
    return p.emit("Gemm", *factors, *addend, **{key: 1 for key, flip in flips.items() if flip})


@lowers("MatMul", "BatchMatMulV2")
def _matmul(p: Program, node: Node) -> Result:
    flags = ("transpose_a", "transpose_b") if node.op == "MatMul" else ("adj_x", "adj_y")
    flips = [bool(node.attrs[flag]) for flag in flags]
    if node.op == "MatMul" and any(flips) and p.graph.type(node.output).is_float:
        return _gemm(p, node)
    return p.emit("MatMul", *(_factor(p, x, flip) for x, flip in zip(node.inputs, flips)))


@lowers("AddV2")
def _add(p: Program, node: Node) -> Result:
    product, held = private_producer(p, node.inputs[0], "MatMul"), p.graph.type(node.output)
    if product and held.is_float and held == p.graph.type(product.output):
        return _gemm(p, product, p.fetch(node.inputs[1]))
    return elementwise(p, node)


@lowers("BiasAdd")
def _bias_add(p: Program, node: Node) -> Result:
    x, bias = node.inputs
    if (product := private_producer(p, x, "MatMul")) and p.graph.type(x).is_float:
        return _gemm(p, product, p.fetch(bias))
    if p.graph.type(x).shape is None and channel_axis(node, 0) != 1:
        return p.emit("Add", p.fetch(x), p.fetch(bias))
    axis = channel_axis(node, len(p.shape(x)))
    if source := private_producer(p, x, *FORWARD):
        conv = p.graph.conv(source)
        if not conv.bias and not conv.activation and conv.geometry.channel_axis == axis:
            return _convolve(p, replace(conv, bias=bias), node.output)
    held = p.layout(x, axis)
    column = p.fetch(bias, (0, *[None] * (len(held) - 1 - held.index(axis))))
    return Stored(p.emit("Add", p.fetch(x, held), column), held)


def _by_channel(p: Program, node: Node, least_rank: int) -> Axes:
    x = node.inputs[0]
    axis = channel_axis(node, len(p.shape(x)))
    held = p.layout(x) if len({0, axis, *p.layout(x)}) >= least_rank else p.plain(x)
    return (0, axis, *(other for other in held if other not in (0, axis)))


@lowers("FusedBatchNormV3", "InstanceNorm")
def _channel_norm(p: Program, node: Node) -> Result:
    op = "InstanceNormalization" if node.op == "InstanceNorm" else "BatchNormalization"
    (x, *vectors), axes = node.inputs, _by_channel(p, node, 2 + (node.op == "InstanceNorm"))
    epsilon = float(node.attrs["epsilon"])
    return Stored(p.emit(op, p.fetch(x, axes), *map(p.fetch, vectors), epsilon=epsilon), axes)


@lowers("LayerNorm")
def _layer_norm(p: Program, node: Node) -> Result:
    attrs = {"axis": node.attrs["axis"], "epsilon": float(node.attrs["epsilon"])}
    return p.emit("LayerNormalization", *map(p.fetch, node.inputs), **attrs)


@lowers("L2Normalize")
def _l2_normalize(p: Program, node: Node) -> Result:
    return p.emit("LpNormalization", p.fetch(node.inputs[0]), axis=node.attrs["axis"], p=2)


@lowers("LocalResponseNorm")
def _local_response(p: Program, node: Node) -> Result:
    attrs = {key: float(node.attrs[key]) for key in ("alpha", "beta", "bias")}
    return p.emit("LRN", p.fetch(node.inputs[0]), size=node.attrs["size"], **attrs)


@lowers("Einsum")
def _einsum(p: Program, node: Node) -> Result:
    return p.emit("Einsum", *map(p.fetch, node.inputs), equation=node.attrs["equation"])


def _resized(p: Program, x: str, scales: Sequence[float], size: str, attrs: Attrs) -> str:
    """Before opset 13, operands that do not apply are empty tensors."""
    nothing = np.zeros(0, "float32") if p.opset < 13 else ""
    if scales:
        return p.emit("Resize", x, nothing, np.array(scales, "float32"), **attrs)
    return p.emit("Resize", x, nothing, nothing, size, **attrs)


@lowers("Resize", "ResizeNearest")
def _resize(p: Program, node: Node) -> Result:
    given = {RESIZE_ATTRS[key]: value for key, value in node.attrs.items() if key != "scales"}
    attrs = {key: value for key, value in given.items() if value is not False}
    size = sizes(p, node.inputs[1]) if node.inputs[1:] else ""
    return _resized(p, p.fetch(node.inputs[0]), node.attrs["scales"], size, attrs)


@lowers("ResizeBilinear", "ResizeNearestNeighbor")
def _resize_image(p: Program, node: Node) -> Result:
    (x, size), grid = node.inputs, dict(node.attrs)
    how, rounding = next((how, way) for how, (given, way) in IMAGE_GRIDS.items() if given == grid)
    name, attrs = p.fetch(x, NCHW), {"coordinate_transformation_mode": how}
    if node.op == "ResizeBilinear":
        attrs["mode"] = "linear"
        name = name if p.graph.type(x).dtype == "float32" else p.emit("Cast", name, to="float32")
    else:
        attrs["nearest_mode"] = rounding
        pairs = zip(p.shape(x)[1:3], p.shape(node.output)[1:3])
        fixed = [(a, b) for a, b in pairs if isinstance(a, int) and isinstance(b, int)]
        cells = [nearest_cells(*pair, **grid) for pair in fixed]
        theirs = [nearest_call((a,), (b,), coordinates=how, rounding=rounding) for a, b in fixed]
        alike = all(np.array_equal(c, picked_cells(call, 0)) for c, call in zip(cells, theirs))
        if len(fixed) == 2 and not alike:  # the two round a position differently in float32
            for axis, picked in enumerate(cells, 2):
                name = p.emit("Gather", name, picked, axis=axis)
            return Stored(name, NCHW)
    wanted = vector(p, [size_of(p, x, 0), size_of(p, x, 3), *entries(p, size)])
    return Stored(_resized(p, name, (), wanted, attrs), NCHW)
