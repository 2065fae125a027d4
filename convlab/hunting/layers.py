"""Single ops with drawn operands and attributes, from which the families are put together."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import FORWARD, TRANSPOSED_OPS, UNFUSED, Conv
from convlab.core.geometry import Geometry, Padding, span
from convlab.core.op import OPS
from convlab.core.tensors import format_shape
from convlab.hunting.choices import Draw, Family
from convlab.ops.activations import ACTIVATIONS
from convlab.rewrite import Rule
from convlab.support.errors import ConvlabError

Layer: TypeAlias = Callable[[Builder, Draw, str, str], str]

ARITHMETIC = ("AddV2", "Mul", "Sub", "RealDiv", "Maximum", "Minimum")


def sizes(b: Builder, x: str) -> list[int]:
    """The shape of a tensor, with 1 for a free size."""
    return [size if isinstance(size, int) else 1 for size in b.shape(x)]


def image(b: Builder, draw: Draw, rank: int, least: int = 1, dtype: str = "float32") -> str:
    """An input with `rank` spatial axes. Often all sizes are equal, which hides a wrong axis."""
    shape = draw.integers(least, least + 3, 4)[: rank + 1]
    shape = shape[:1] * (rank + 1) if draw.flag(3) else shape
    return b.input((draw.choice([1, 1, 2, None]), *shape), dtype)


def pairs(draw: Draw, count: int, low: int = 0, high: int = 2) -> list[tuple[int, int]]:
    return [(draw.integer(low, high), draw.integer(low, high)) for _ in range(count)]


def window(draw: Draw, shape: Sequence[int], first: bool, plain: bool = False) -> Geometry:
    """A geometry that fits the shape. A `plain` one has no dilation and no explicit padding."""
    lengths = shape[2:] if first else shape[1:-1]
    if len(lengths) not in (2, 3):
        raise ConvlabError(f"cannot slide a window over {format_shape(shape)}")
    padding: Padding = draw.choice(["VALID", "SAME"])
    amounts = [(0, 0)] * len(lengths)
    if not plain and draw.flag(4):
        lowest = -1 if min(lengths) > 2 and draw.flag() else 0
        padding = tuple(amounts := pairs(draw, len(lengths), lowest))
    most_stride, most_dilation = draw.choice([(1, 1), (1, 1), (3, 1), (1, 2), (2, 2)])
    axes = []
    for length, pair in zip(lengths, amounts):
        kernel, stride = draw.integer(1, 3), draw.integer(1, most_stride)
        dilation = 1 if plain else draw.integer(1, most_dilation)
        while padding != "SAME" and span(kernel, dilation) > length + sum(pair):
            kernel -= 1
        axes.append((kernel, stride, dilation))
    kernels, strides, dilations = zip(*axes)
    return Geometry(kernels, strides, dilations, padding, first)


def conv(b: Builder, draw: Draw, x: str, op: str = "", first: bool | None = None) -> str:
    """A convolution of any kind and layout, unless `op` and `first` say which."""
    shape, dtype = sizes(b, x), b.type(x).dtype
    first = draw.flag(4) if first is None else first
    geometry, channels = window(draw, shape, first), shape[1 if first else -1]
    plain = UNFUSED.get(op, op)
    depthwise = plain == "DepthwiseConv2dNative" if op else len(shape) == 4 and draw.flag(3)
    groups = channels if not depthwise and draw.flag(8) else 1
    filters = draw.choice([1, 2, 3, shape[-2]]) * groups
    weights = b.weights((*geometry.kernel, channels // groups, filters), dtype, "filter")
    length = filters * channels if depthwise else filters
    return b.add_conv(_perhaps_fused(b, draw, Conv(x, weights, geometry, depthwise), op, length))


def transposed_conv(b: Builder, draw: Draw, x: str, op: str = "") -> str:
    """A transposed convolution of any kind. Its strides are often equal, as in a decoder."""
    shape, first = sizes(b, x), draw.flag(6)
    rank, channels = len(shape) - 2, shape[1 if first else -1]
    if rank not in (2, 3):
        raise ConvlabError(f"cannot slide a window over {format_shape(shape)}")
    strides = draw.integers(1, 3, 3) if draw.flag(4) else [draw.choice([2, 2, 1, 3])] * 3
    kernel, dilations = draw.integers(1, 4, 3), draw.integers(1, 1 + draw.flag(4), 3)
    padding: Padding = draw.choice(["VALID", "SAME", tuple(pairs(draw, 3, -1, 1)[:rank])])
    steps = tuple(strides[:rank]), tuple(dilations[:rank])
    geometry = Geometry(tuple(kernel[:rank]), *steps, padding, first)
    depthwise = FORWARD[op] == "DepthwiseConv2dNative" if op else rank == 2 and draw.flag(8)
    groups = channels if depthwise or draw.flag(4) else 1
    filters = 1 if depthwise else draw.integer(1, 2)
    last = (channels, 1) if depthwise else (filters, channels)
    conv = Conv(
        x, b.weights((*geometry.kernel, *last), b.type(x).dtype, "filter"), geometry, depthwise
    )
    return b.add_transposed(_perhaps_fused(b, draw, conv, op, filters * groups), groups)


def _perhaps_fused(b: Builder, draw: Draw, conv: Conv, op: str, channels: int) -> Conv:
    if not (op in UNFUSED if op else draw.flag()):
        return conv
    activation = draw.choice(list(ACTIVATIONS)) if draw.flag(3) else None
    biased = not activation or not draw.flag(3)
    bias = b.weights((channels,), b.type(conv.x).dtype, "bias") if biased else None
    return replace(conv, bias=bias, activation=activation)


def operand(b: Builder, draw: Draw, x: str) -> str:
    """A constant, or rarely an input, in any of the shapes that broadcast against `x`."""
    shape, ones = sizes(b, x), [1] * len(b.shape(x))
    axis = draw.choice([1 % len(shape), *range(len(shape))])
    along = [*ones[:axis], shape[axis], *ones[axis + 1 :]]
    widening = [2 if size == 1 else 1 for size in shape[1:]]
    usual = [shape[-1:], [], shape[-1:], [1], [*ones[1:], shape[-1]]]
    chosen = draw.choice([*usual, along, along[axis:], shape[1:], widening, [*ones, shape[-1]]])
    if draw.flag(8):
        return b.input(chosen, b.type(x).dtype, "other")
    return b.weights(chosen, b.type(x).dtype, "constant")


def elementwise(b: Builder, draw: Draw, x: str, op: str) -> str:
    operands = [x, *(operand(b, draw, x) for _ in range(OPS[op].arity[0] - 1))]
    return b.op(op, *(operands[::-1] if draw.flag(3) else operands))


def bias_add(b: Builder, draw: Draw, x: str, op: str = "BiasAdd") -> str:
    return b.bias_add(x, channels_first=draw.flag(3))


def batch_norm(b: Builder, draw: Draw, x: str, op: str = "FusedBatchNormV3") -> str:
    shape, first = sizes(b, x), draw.flag(4)
    channels, letters = shape[1 if first else -1], "DHW"[5 - len(shape) :]
    variance = np.array(draw.integers(1, 3, 3), "float32").repeat(channels)[::3]
    return b.op(
        op,
        *(x, *(b.weights((channels,), name=name) for name in ("scale", "offset", "mean"))),
        variance,
        epsilon=draw.choice([1.0, 0.001]),
        data_format=f"NC{letters}" if first else f"N{letters}C",
    )


def _borders(b: Builder, draw: Draw, x: str) -> list[tuple[int, int]]:
    """Amounts on the spatial axes of one layout or the other, or on every axis."""
    rank = len(b.shape(x))
    spared = draw.choice([(0, rank - 1), (0, rank - 1), (0, 1), (0,), ()])
    amounts = pairs(draw, rank, 0, draw.integer(1, 2))
    return [(0, 0) if axis in spared else pair for axis, pair in enumerate(amounts)]


def pad(b: Builder, draw: Draw, x: str, op: str = "Pad") -> str:
    amounts = np.array(_borders(b, draw, x), "int32")
    if op == "MirrorPad":
        return b.op(op, x, np.minimum(amounts, np.array(sizes(b, x), "int32")[:, None] - 1))
    fill = [np.array(draw.integer(0, 1), b.type(x).dtype)] if op == "PadV2" else []
    return b.op(op, x, amounts, *fill)


def crop(b: Builder, draw: Draw, x: str, op: str = "StridedSlice") -> str:
    shape = sizes(b, x)
    crops = [
        pair if sum(pair) < size else (0, 0) for pair, size in zip(_borders(b, draw, x), shape)
    ]
    fronts = [front for front, _ in crops]
    if op == "Slice":
        lengths = [size - sum(pair) if pair[1] else -1 for pair, size in zip(crops, shape)]
        return b.op(op, x, fronts, lengths)
    if draw.flag(4):
        steps, zeros = [1 + bool(back) for _, back in crops], [0] * len(shape)
        return b.op(op, x, zeros, zeros, steps, end_mask=2 ** len(shape) - 1)
    return b.crop(x, crops)


def transpose(b: Builder, draw: Draw, x: str, op: str = "Transpose") -> str:
    """A change of layout, in either direction, or any other order."""
    axes = list(range(len(b.shape(x))))
    if len(axes) > 2 and not draw.flag(3):
        return b.transpose(x, draw.choice([[0, *axes[2:], 1], [0, axes[-1], *axes[1:-1]]]))
    return b.transpose(x, [axes.pop(draw.integer(0, len(axes) - 1)) for _ in tuple(axes)])


def pool(b: Builder, draw: Draw, x: str, op: str = "MaxPool") -> str:
    geometry = window(draw, sizes(b, x), draw.flag(), plain=True)
    attrs: dict[str, Any] = geometry.to_attrs() | {"ksize": geometry.all_axes(geometry.kernel, 1)}
    op = next(  # the same pooling, for as many axes as there are
        name
        for name, other in OPS.items()
        if other.run is OPS[op].run and _spatial_rank(name) == len(geometry.kernel)
    )
    return b.op(op, x, **{key: attrs[key] for key in OPS[op].attrs})


def reduction(b: Builder, draw: Draw, x: str, op: str = "Mean") -> str:
    axes = draw.choice([[1], [1, 2], [2, 3], [-1], [-2, 0]])
    return b.op(op, x, axes, keep_dims=draw.flag())


def reshaping(b: Builder, draw: Draw, x: str, op: str) -> str:
    shape = sizes(b, x)
    axis = draw.integer(1, len(shape))
    if op == "Reshape":
        unit = [*shape[1:axis], 1, *shape[axis:]]
        return b.op(op, x, [-1, *draw.choice([shape[1:], shape[:0:-1], unit, shape[-1:]])])
    x = b.expand_dims(x, axis)
    if op == "ExpandDims":
        return x
    return b.squeeze(x, draw.choice([at for at, size in enumerate(b.shape(x)) if size == 1]))


def concat(b: Builder, draw: Draw, x: str, op: str = "ConcatV2") -> str:
    return b.op(op, x, b.op("Neg", x), draw.choice([-1, 1, 2]))


_BY_NAME: dict[str, Layer] = {
    **dict.fromkeys(["Identity", "Softmax", "LogSoftmax"], elementwise),
    **dict.fromkeys(["Pad", "PadV2", "MirrorPad"], pad),
    **dict.fromkeys(["StridedSlice", "Slice"], crop),
    **dict.fromkeys(["Mean", "Sum", "Max", "Min", "Prod"], reduction),
    **dict.fromkeys(["Reshape", "ExpandDims", "Squeeze"], reshaping),
    "BiasAdd": bias_add,
    "FusedBatchNormV3": batch_norm,
    "Transpose": transpose,
    "ConcatV2": concat,
}


def _layers() -> dict[str, Layer]:
    """How to draw each op that can be. Most need no more than their definition says."""
    layers: dict[str, Layer] = {}
    for name, op in OPS.items():
        if op.role == "elementwise" and not op.converts and name != "SelectV2":  # it mixes types
            layers[name] = elementwise
        elif op.role == "conv":
            layers[name] = transposed_conv if name in TRANSPOSED_OPS else conv
        elif "ksize" in op.attrs:
            layers[name] = pool
    return layers | _BY_NAME


def _spatial_rank(op: str) -> int:
    """That of the op's default layout, or 2 if it has none."""
    return len(OPS[op].attrs.get("data_format", "NHWC")) - 2


# A short menu, so that each op comes up often. A counterexample shrinks toward its start.
_COMMON = (
    *("Relu", "Neg", "Abs", "Relu6", "Tanh", "Sigmoid", "Identity", *ARITHMETIC, "BiasAdd"),
    *("Conv2D", "Pad", "StridedSlice", "Transpose", "Reshape", "MaxPool", "AvgPool"),
)


def layer(b: Builder, draw: Draw, x: str, ops: Sequence[str]) -> str:
    """One of these ops, applied to `x`."""
    op = draw.op(ops)
    if not b.shape(x):
        raise ConvlabError(f"cannot draw a {op} of a scalar")
    return _layers()[op](b, draw, x, op)


def with_leak(draw: Draw, tensors: Sequence[str]) -> list[str]:
    """The last tensor as an output, and now and then one of the others too."""
    leaked = [draw.choice(tensors[:-1])] if tensors[:-1] and draw.flag(6) else []
    return list(dict.fromkeys([tensors[-1], *leaked]))


def stacks_for(rule: Rule) -> Family:
    """A few ops, often those that the rule's source names, then one at which it is tried."""
    known = _layers()
    last = [op for op in rule.at if op in known] or _COMMON
    words = set(re.findall(r"\w+", rule.source))
    named = [op for op in known if op in words] or last

    def stacks(b: Builder, draw: Draw) -> list[str]:
        tensors = [image(b, draw, min(map(_spatial_rank, last)))]
        for _ in range(draw.choice([0, 1, 1, 1, 2])):
            tensors.append(layer(b, draw, tensors[-1], _COMMON if draw.flag() else named))
        return with_leak(draw, [*tensors[1:], layer(b, draw, tensors[-1], last)])

    return Family("stacks", stacks)
