"""StableHLO and its relatives mhlo and chlo: broadcasts, arithmetic and moves."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from convlab.core.builder import Operand
from convlab.core.conv import CONV_OPS, Conv, conv_of
from convlab.core.tensors import NUMERIC_DTYPES
from convlab.formats.dialects.foreign import (
    ForeignOp,
    Reader,
    add_native,
    read_dequantize,
    read_quantize,
)
from convlab.formats.dialects.stablehlo.broadcasts import broadcast_source, scalar_value
from convlab.formats.dialects.stablehlo.products import convolution, dot_general
from convlab.formats.dialects.stablehlo.reductions import mean, reduce, reduce_window
from convlab.formats.dialects.stablehlo.table import BINARY, CLAMPS, COMPARISONS, LOGIC, UNARY
from convlab.formats.draft import Draft, Unsupported
from convlab.support.errors import FormatError
from convlab.support.limits import limits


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
        if kind == "RealDiv" and (averaged := mean(draft, a, b)):
            return [averaged]
        for x, other in ((a, b), (b, a)):
            if kind == "Maximum" and scalar_value(draft, other) == 0 and op.type.is_float:
                return [draft.relu(x)]
            if kind == "AddV2" and (biased := _bias_add(draft, x, other)):
                return [biased]
        a, b = (
            (a, broadcast_source(draft, b))
            if broadcast_source(draft, b) != b
            else (broadcast_source(draft, a), b)
        )
    return add_native(draft, op, kind, [a, b])


def _bias_add(draft: Draft, x: str, addend: str) -> str | None:
    """A BiasAdd, if the addend is a vector that is broadcast along the channels of `x`."""
    bias, shape = broadcast_source(draft, addend), draft.type(x).shape or ()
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
        if (scalar_value(draft, low), scalar_value(draft, high)) == bounds and op.type.is_float:
            return draft.op(kind, x)
    return draft.op(
        "Minimum",
        draft.op("Maximum", x, broadcast_source(draft, low)),
        broadcast_source(draft, high),
    )


def _integer_convolution(draft: Draft, op: ForeignOp) -> str | None:
    """A convolution into int32, a bias and a requantization are one of convlab's ops."""
    (total,) = op.operands(1)
    node, bias = draft.producers[total], None
    if node.op == "AddV2":
        sums, bias = sorted(node.inputs, key=lambda x: draft.producers[x].op not in CONV_OPS)
        node, bias = draft.producers[sums], broadcast_source(draft, bias)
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
            if scalar_value(draft, fill) == 0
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


def _compare(draft: Draft, op: ForeignOp) -> Sequence[str]:
    kinds = {direction: kind for kind, direction in COMPARISONS.items()}
    if op.get("compare_type", default="") == "TOTALORDER":
        raise Unsupported("it orders NaNs and signed zeros")
    a, b = (draft.op("Dequantize", x) if draft.type(x).quant else x for x in op.operands(2))
    return add_native(draft, op, kinds[op.get("comparison_direction")], [a, b])


def _logic(kind: str, draft: Draft, op: ForeignOp) -> Sequence[str]:
    if op.type.dtype != "bool":
        raise Unsupported("it works on the bits of integers")
    return _plain(kind, draft, op)


def _exp_minus_one(draft: Draft, op: ForeignOp) -> str:
    """Elu is exact for the small values, which subtracting 1 would lose."""
    (x,) = op.operands(1)
    if not op.type.is_float:
        raise Unsupported
    below = draft.op("Elu", draft.op("Neg", draft.op("Abs", x)))  # exp(−|x|) − 1
    above = draft.mul(draft.op("Neg", below), draft.op("Exp", x))
    positive = draft.op("Greater", x, np.zeros((), op.type.dtype))
    return draft.op("SelectV2", positive, above, below)


def _iota(draft: Draft, op: ForeignOp) -> str:
    shape, axis = op.type.static_shape, op.number("iota_dimension", "dim")
    if shape is None or op.type.dtype not in NUMERIC_DTYPES or op.quant:
        raise Unsupported
    limits.enforce("nodes", shape[axis], "the numbers that it counts")
    numbers = draft.constant(np.arange(shape[axis]).astype(op.type.dtype))
    return draft.op("BroadcastTo", _aligned(draft, numbers, [axis], len(shape)), np.array(shape))


def _gather(draft: Draft, op: ForeignOp) -> str:
    """The form that picks along one axis. An index outside it is moved to the nearest end."""
    x, indices = op.operands(2)
    shape, rows = draft.static_shape(x), draft.static_shape(indices)[:-1]
    axis = next(iter(op.ints("start_index_map")), 0)
    wanted = {
        "start_index_map": [axis],
        "collapsed_slice_dims": [axis],
        "index_vector_dim": [len(rows)],
        "offset_dims": [*range(axis), *range(axis + len(rows), len(shape) + len(rows) - 1)],
        "slice_sizes": [*shape[:axis], 1, *shape[axis + 1 :]],
        "operand_batching_dims": [],
    }
    if any(op.ints(key) != value for key, value in wanted.items()):
        raise Unsupported("convlab has the gather of whole slices along one axis")
    first, last = np.array([0, shape[axis] - 1], "int64")
    indices = draft.op("Cast", draft.reshaped(indices, rows), DstT="int64")
    indices = draft.op("Minimum", draft.op("Maximum", indices, first), last)
    return draft.op("GatherV2", x, indices, axis)


_READERS: dict[str, Reader] = {
    **{name: partial(_plain, kind) for kind, name in UNARY.items()},
    **{name: partial(_binary, kind) for kind, name in BINARY.items()},
    **{f"broadcast_{name}": partial(_binary, kind) for kind, name in BINARY.items()},
    **{name: partial(_logic, kind) for kind, name in LOGIC.items()},
    **{kind.lower(): partial(_plain, kind) for kind in ("Erf", "Erfc", "Square")},  # chlo's
    **dict.fromkeys(("broadcast_in_dim", "dynamic_broadcast_in_dim"), _broadcast_in_dim),
    **dict.fromkeys(("dot", "dot_general"), dot_general),
    "batch_norm_inference": _batch_norm,
    "clamp": _clamp,
    "compare": _compare,
    "concatenate": lambda draft, op: add_native(
        draft, op, "ConcatV2", [*op.inputs, op.number("dimension", "dim")]
    ),
    "convert": partial(_plain, "Cast"),
    "convolution": convolution,
    "exponential_minus_one": _exp_minus_one,
    "gather": _gather,
    "iota": _iota,
    "pad": _pad,
    "reduce": reduce,
    "reduce_window": reduce_window,
    "reshape": _reshape,
    "reverse": partial(_with_axes, "ReverseV2", ("dimensions", "dims")),
    "select": partial(_plain, "SelectV2"),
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
