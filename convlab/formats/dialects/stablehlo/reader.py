"""StableHLO and its relatives mhlo and chlo: broadcasts, arithmetic and moves."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from convlab.core.builder import Operand
from convlab.core.conv import CONV_OPS, Conv, conv_of
from convlab.formats.dialects.foreign import (
    ForeignOp,
    Reader,
    add_native,
    is_splat,
    read_dequantize,
    read_quantize,
)
from convlab.formats.dialects.stablehlo.products import convolution, dot_general
from convlab.formats.dialects.stablehlo.table import BINARY, CLAMPS, UNARY
from convlab.formats.draft import Draft, Unsupported
from convlab.support.errors import FormatError


def _aligned(draft: Draft, x: str, axes: Sequence[int], rank: int) -> str:
    """`x` with axes of size 1 added so that NumPy's broadcasting puts its own at `axes`."""
    if len(axes) != draft.rank(x) or len(set(axes) & set(range(rank))) != len(axes):
        raise FormatError(f"expected {draft.rank(x)} different axes below {rank}, found {axes}")
    x = draft.transposed(x, np.argsort(axes).tolist())
    first = min(axes, default=rank)
    missing = [axis - first for axis in range(first, rank) if axis not in axes]
    if missing and (shape := draft.type(x).static_shape):
        sizes = iter(shape)
        return draft.reshaped(
            x, [1 if at in missing else next(sizes) for at in range(rank - first)]
        )
    for axis in missing:
        x = draft.expand_dims(x, axis)
    return x


def _broadcast_in_dim(draft: Draft, op: ForeignOp) -> str:
    x, *given = op.operands(2 if op.name == "dynamic_broadcast_in_dim" else 1)
    sizes: Operand
    if op.type.static_shape is not None:
        sizes = np.array(op.type.static_shape, "int64")
    elif given and (source := draft.producers[given[0]]).op == "shape.shape_of":
        sizes = draft.op("Shape", *source.inputs)
    elif given and draft.type(given[0]).dtype != "index":
        sizes = given[0]
    else:
        raise Unsupported("convlab does not follow the arithmetic that gives its shape")
    axes = op.ints("broadcast_dimensions", "dims")
    x = _aligned(draft, x, axes, len(op.type.shape or ()))
    return draft.op("BroadcastTo", x, sizes, quant=op.quant)


def _source(draft: Draft, x: str) -> str:
    """What a tensor is a broadcast of."""
    while (node := draft.producers[x]).op == "BroadcastTo":
        x = node.inputs[0]
    return x


def _scalar(draft: Draft, x: str) -> float | None:
    """The one value that all elements of a constant have."""
    value = draft.known(_source(draft, x))
    plain = value is not None and is_splat(value) and not draft.type(x).quant
    return value.flat[0].item() if plain and value is not None else None


def _binary(kind: str, draft: Draft, op: ForeignOp) -> Sequence[str]:
    """TensorFlow's ops broadcast by themselves, and have names for a bias and for Relu."""
    a, b = op.operands(2)
    if kind == "RealDiv" and not op.type.is_float:
        raise Unsupported("it divides integers")
    if "broadcast_dimensions" in op.attrs:
        axes, rank = op.ints("broadcast_dimensions"), max(draft.rank(a), draft.rank(b))
        a, b = (x if draft.rank(x) == rank else _aligned(draft, x, axes, rank) for x in (a, b))
    if op.name in BINARY.values():  # and not one of chlo's, which broadcast by themselves
        if not draft.type(a).admits(draft.type(b).shape):
            raise FormatError(f"expected one shape, found {draft.type(a)} and {draft.type(b)}")
        for x, other in ((a, b), (b, a)):
            if kind == "Maximum" and _scalar(draft, other) == 0 and op.type.is_float:
                return [draft.relu(x)]
            if kind == "AddV2" and (biased := _bias_add(draft, x, other)):
                return [biased]
        a, b = (a, _source(draft, b)) if _source(draft, b) != b else (_source(draft, a), b)
    return add_native(draft, op, kind, [a, b])


def _bias_add(draft: Draft, x: str, addend: str) -> str | None:
    """A BiasAdd, if the addend is a vector that is broadcast along the channels of `x`."""
    bias, shape = _source(draft, addend), draft.type(x).shape or ()
    sizes = draft.type(bias).static_shape
    if bias == addend or not sizes or len(shape) < 2 or draft.type(x).quant:
        return None
    if sizes == shape[-1:]:
        return draft.bias_add(x, bias)
    if sizes == (shape[1], *[1] * (len(shape) - 2)):
        return draft.bias_add(x, draft.reshaped(bias, sizes[:1]), channels_first=True)
    return None


def _clamp(draft: Draft, op: ForeignOp) -> str:
    low, x, high = op.operands(3)
    for kind, bounds in CLAMPS.items():
        if (_scalar(draft, low), _scalar(draft, high)) == bounds and op.type.is_float:
            return draft.op(kind, x)
    return draft.op("Minimum", draft.op("Maximum", x, _source(draft, low)), _source(draft, high))


def _integer_convolution(draft: Draft, op: ForeignOp) -> str | None:
    """A convolution into int32, a bias and a requantization are one of convlab's ops."""
    (total,) = op.operands(1)
    node, bias = draft.producers[total], None
    if node.op == "AddV2":
        sums, bias = sorted(node.inputs, key=lambda x: draft.producers[x].op not in CONV_OPS)
        node, bias = draft.producers[sums], _source(draft, bias)
    if node.op not in CONV_OPS or not node.quant or node.quant.dtype != "int32":
        return None
    conv, channels = conv_of(draft.call(node)), draft.shape(node.output)[-1]
    counted = [node.output, total, *([bias] if bias else [])]
    if conv.bias or conv.geometry.channels_first or not _in_steps(draft, conv, counted):
        return None
    if bias:
        shape = draft.type(bias).static_shape
        if not shape or shape[-1] != channels or math.prod(shape) != channels:
            return None
        bias = draft.reshaped(bias, shape[-1:])
    return draft.add_conv(replace(conv, bias=bias, quant=op.quant))


def _quantize(draft: Draft, op: ForeignOp) -> str | Sequence[str]:
    if op.quant and (fused := _integer_convolution(draft, op)):
        return fused
    # The specification requantizes through the real values, and rounds ties to even.
    (x,) = op.inputs
    x = draft.op("Dequantize", x) if draft.type(x).quant else x
    return read_quantize(draft, replace(op, inputs=[x], attrs={"ties_to_even": True}))


def _in_steps(draft: Draft, conv: Conv, sums: Sequence[str]) -> bool:
    """Whether these tensors count in steps of the input's scale times the filter's."""
    given, weights, *counted = (draft.type(x).quant for x in (conv.x, conv.filter, *sums))
    if not (given and weights):
        return False
    step = np.multiply(given.scales, weights.scales)
    return all(
        quant and not any(quant.zero_points) and np.allclose(quant.scales, step, 1e-6, 0)
        for quant in counted
    )


def _reshape(draft: Draft, op: ForeignOp) -> str:
    """A reshape that adds or drops one axis of size 1 is read as that."""
    (x,), new = op.operands(1), op.type.static_shape
    if new is None:
        raise Unsupported("the shape of its result is not fixed")
    old = draft.type(x).shape or ()
    short, long = sorted((old, new), key=len)
    if not draft.tensor(x).constant:
        for axis in (*range(1, len(long)), 0):
            if (*short[:axis], 1, *short[axis:]) == long:
                return draft.expand_dims(x, axis) if long is new else draft.squeeze(x, axis)
    return draft.op("Reshape", x, np.array(new, "int64" if max(new, default=0) >> 31 else "int32"))


def _pad(draft: Draft, op: ForeignOp) -> str:
    x, fill = op.operands(2)
    if any(op.ints("interior_padding", "interior")):
        raise Unsupported("it pads between the elements")
    low, high = op.ints("edge_padding_low", "low"), op.ints("edge_padding_high", "high")
    pairs = np.array([*zip(low, high, strict=True)], "int32").reshape(-1, 2)
    added = np.maximum(pairs, 0)
    if added.any() or not pairs.any():
        x = (
            draft.op("Pad", x, added)
            if _scalar(draft, fill) == 0
            else draft.op("PadV2", x, added, fill)
        )
    return draft.crop(x, (added - pairs).tolist()) if (pairs < 0).any() else x


def _slice(draft: Draft, op: ForeignOp) -> str:
    keys = ("start_indices", "limit_indices", "strides")
    bounds = np.array([op.ints(key) for key in keys], "int32")
    return draft.op("StridedSlice", *op.operands(1), *bounds)


def _with_axes(kind: str, keys: Sequence[str], draft: Draft, op: ForeignOp) -> Sequence[str]:
    return add_native(draft, op, kind, [*op.operands(1), np.array(op.ints(*keys), "int32")])


def _batch_norm(draft: Draft, op: ForeignOp) -> Sequence[str]:
    rank, axis = draft.rank(op.operands(5)[0]), op.number("feature_index")
    if rank not in (4, 5) or axis not in (1, rank - 1):
        raise Unsupported("its features are not the channels of an image")
    letters = "DHW"[5 - rank :]
    layout = f"NC{letters}" if axis == 1 else f"N{letters}C"
    return add_native(draft, op, "FusedBatchNormV3", op.inputs, data_format=layout)


def _plain(kind: str, draft: Draft, op: ForeignOp) -> Sequence[str]:
    return add_native(draft, op, kind, op.inputs)


_READERS: dict[str, Reader] = {
    **{name: partial(_plain, kind) for kind, name in UNARY.items()},
    **{name: partial(_binary, kind) for kind, name in BINARY.items()},
    **{f"broadcast_{name}": partial(_binary, kind) for kind, name in BINARY.items()},
    **dict.fromkeys(("broadcast_in_dim", "dynamic_broadcast_in_dim"), _broadcast_in_dim),
    **dict.fromkeys(("dot", "dot_general"), dot_general),
    "batch_norm_inference": _batch_norm,
    "clamp": _clamp,
    "concatenate": lambda draft, op: add_native(
        draft, op, "ConcatV2", [*op.inputs, op.number("dimension", "dim")]
    ),
    "convert": partial(_plain, "Cast"),
    "convolution": convolution,
    "pad": _pad,
    "reshape": _reshape,
    "reverse": partial(_with_axes, "ReverseV2", ("dimensions", "dims")),
    "slice": _slice,
    "transpose": partial(_with_axes, "Transpose", ("permutation", "dims")),
    "uniform_dequantize": read_dequantize,
    "uniform_quantize": _quantize,
}


def read(draft: Draft, op: ForeignOp) -> str | Sequence[str]:
    """Add the op's nodes and return its results."""
    if op.name not in _READERS:
        raise Unsupported
    return _READERS[op.name](draft, op)
