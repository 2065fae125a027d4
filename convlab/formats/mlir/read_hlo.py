"""StableHLO and its relatives mhlo and chlo: broadcasts, arithmetic and moves."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from convlab.core.builder import Operand
from convlab.core.conv import CONV_OPS, Conv
from convlab.formats.mlir.dense import is_splat
from convlab.formats.mlir.hlo_ops import BINARY, CLAMPS, UNARY
from convlab.formats.mlir.importer import Reader, Use, constant, native
from convlab.formats.mlir.read_hlo_products import convolution, dot_general
from convlab.formats.mlir.read_tf import dequantize, quantize
from convlab.formats.mlir.translation import Translation, Unsupported
from convlab.support.errors import FormatError


def _aligned(draft: Translation, x: str, axes: Sequence[int], rank: int) -> str:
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


def _broadcast_in_dim(draft: Translation, use: Use) -> str:
    x, *given = use.operands(2 if "dynamic" in use.name else 1)
    sizes: Operand
    if use.type.static_shape is not None:
        sizes = np.array(use.type.static_shape, "int64")
    elif given and (source := draft.producers[given[0]]).op == "shape.shape_of":
        sizes = draft.op("Shape", *source.inputs)
    elif given and draft.type(given[0]).dtype != "index":
        sizes = given[0]
    else:
        raise Unsupported("convlab does not follow the arithmetic that gives its shape")
    axes = use.ints("broadcast_dimensions", "dims")
    x = _aligned(draft, x, axes, len(use.type.shape or ()))
    return draft.op("BroadcastTo", x, sizes, quant=use.quant)


def _source(draft: Translation, x: str) -> str:
    """What a tensor is a broadcast of."""
    while (node := draft.producers[x]).op == "BroadcastTo":
        x = node.inputs[0]
    return x


def _scalar(draft: Translation, x: str) -> float | None:
    """The one value that all elements of a constant have."""
    value = draft.known(_source(draft, x))
    plain = value is not None and is_splat(value) and not draft.type(x).quant
    return value.flat[0].item() if plain and value is not None else None


def _binary(op: str, draft: Translation, use: Use) -> Sequence[str]:
    """TensorFlow's ops broadcast by themselves, and have names for a bias and for Relu."""
    a, b = use.operands(2)
    if op == "RealDiv" and not use.type.is_float:
        raise Unsupported("it divides integers")
    if "broadcast_dimensions" in use.attrs:
        axes, rank = use.ints("broadcast_dimensions"), max(draft.rank(a), draft.rank(b))
        a, b = (x if draft.rank(x) == rank else _aligned(draft, x, axes, rank) for x in (a, b))
    if "broadcast" not in use.name:
        if not draft.type(a).admits(draft.type(b).shape):
            raise FormatError(f"expected one shape, found {draft.type(a)} and {draft.type(b)}")
        for x, other in ((a, b), (b, a)):
            if op == "Maximum" and _scalar(draft, other) == 0 and use.type.is_float:
                return [draft.relu(x)]
            if op == "AddV2" and (biased := _bias_add(draft, x, other)):
                return [biased]
        a, b = (a, _source(draft, b)) if _source(draft, b) != b else (_source(draft, a), b)
    return native(draft, use, op, [a, b])


def _bias_add(draft: Translation, x: str, addend: str) -> str | None:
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


def _clamp(draft: Translation, use: Use) -> str:
    low, x, high = use.operands(3)
    for op, bounds in CLAMPS.items():
        if (_scalar(draft, low), _scalar(draft, high)) == bounds and use.type.is_float:
            return draft.op(op, x)
    return draft.op("Minimum", draft.op("Maximum", x, _source(draft, low)), _source(draft, high))


def _quantize(draft: Translation, use: Use) -> Sequence[str]:
    """A convolution into int32, a bias and a requantization are one integer convolution."""
    node, bias = draft.producers[use.operands(1)[0]], None
    if node.op == "AddV2":
        node, bias = draft.producers[node.inputs[0]], node.inputs[1]
    if node.op in CONV_OPS and node.quant and node.quant.dtype == "int32" and use.quant:
        conv = draft.conv_of(node)
        sums = [node.output, *use.inputs, *([bias] if bias else [])]
        fits = not bias or draft.type(bias).shape == (draft.shape(node.output)[-1],)
        if (
            fits
            and not (conv.bias or conv.geometry.channels_first)
            and _in_steps(draft, conv, sums)
        ):
            return [draft.add_conv(replace(conv, bias=bias, quant=use.quant))]
    return quantize(draft, use)


def _in_steps(draft: Translation, conv: Conv, sums: Sequence[str]) -> bool:
    """Whether these tensors count in steps of the input's scale times the filter's."""
    given, weights, *counted = (draft.type(x).quant for x in (conv.x, conv.filter, *sums))
    if not (given and weights):
        return False
    step = np.multiply(given.scales, weights.scales)
    return all(
        quant and not any(quant.zero_points) and np.allclose(quant.scales, step, 1e-6, 0)
        for quant in counted
    )


def _reshape(draft: Translation, use: Use) -> str:
    """A reshape that adds or drops one axis of size 1 is read as that."""
    (x,), new = use.operands(1), use.type.static_shape
    if new is None:
        raise Unsupported("the shape of its result is not fixed")
    old = draft.type(x).shape or ()
    short, long = sorted((old, new), key=len)
    if not draft.tensor(x).constant:
        for axis in (*range(1, len(long)), 0):
            if (*short[:axis], 1, *short[axis:]) == long:
                return draft.expand_dims(x, axis) if long is new else draft.squeeze(x, axis)
    return draft.op("Reshape", x, np.array(new, "int64" if max(new, default=0) >> 31 else "int32"))


def _pad(draft: Translation, use: Use) -> str:
    x, fill = use.operands(2)
    if any(use.ints("interior_padding", "interior")):
        raise Unsupported("it pads between the elements")
    low, high = use.ints("edge_padding_low", "low"), use.ints("edge_padding_high", "high")
    pairs = np.array([*zip(low, high, strict=True)], "int32").reshape(-1, 2)
    added = np.maximum(pairs, 0)
    if added.any() or not pairs.any():
        x = (
            draft.op("Pad", x, added)
            if _scalar(draft, fill) == 0
            else draft.op("PadV2", x, added, fill)
        )
    return draft.crop(x, (added - pairs).tolist()) if (pairs < 0).any() else x


def _slice(draft: Translation, use: Use) -> str:
    if use.literals and isinstance(ranges := use.literals[0], str):
        rows = [[*map(int, re.findall(r"\d{1,18}", row)), 1][:3] for row in ranges.split(",")]
        bounds = np.array(rows, "int32").T
    else:
        keys = ("start_indices", "limit_indices", "strides")
        bounds = np.array([use.ints(key) for key in keys], "int32")
    return draft.op("StridedSlice", *use.operands(1), *bounds)


def _with_axes(op: str, keys: Sequence[str], draft: Translation, use: Use) -> Sequence[str]:
    return native(draft, use, op, [*use.operands(1), np.array(use.ints(*keys), "int32")])


def _batch_norm(draft: Translation, use: Use) -> Sequence[str]:
    rank, axis = draft.rank(use.operands(5)[0]), use.number("feature_index")
    if rank not in (4, 5) or axis not in (1, rank - 1):
        raise Unsupported("its features are not the channels of an image")
    letters = "DHW"[5 - rank :]
    layout = f"NC{letters}" if axis == 1 else f"N{letters}C"
    return native(draft, use, "FusedBatchNormV3", use.inputs, data_format=layout)


def _plain(op: str, draft: Translation, use: Use) -> Sequence[str]:
    return native(draft, use, op, use.inputs)


_READERS: dict[str, Reader] = {
    **{name: partial(_plain, op) for op, name in UNARY.items()},
    **{name: partial(_binary, op) for op, name in BINARY.items()},
    **{f"broadcast_{name}": partial(_binary, op) for op, name in BINARY.items()},
    **dict.fromkeys(("broadcast_in_dim", "dynamic_broadcast_in_dim"), _broadcast_in_dim),
    **dict.fromkeys(("dot", "dot_general"), dot_general),
    "batch_norm_inference": _batch_norm,
    "clamp": _clamp,
    "concatenate": lambda draft, use: native(
        draft, use, "ConcatV2", [*use.inputs, use.number("dimension", "dim")]
    ),
    "constant": constant,
    "convert": partial(_plain, "Cast"),
    "convolution": convolution,
    "pad": _pad,
    "reshape": _reshape,
    "reverse": partial(_with_axes, "ReverseV2", ("dimensions", "dims")),
    "slice": _slice,
    "transpose": partial(_with_axes, "Transpose", ("permutation", "dims")),
    "uniform_dequantize": dequantize,
    "uniform_quantize": _quantize,
}


def reader(name: str) -> Reader | None:
    dialect, _, op = name.partition(".")
    return _READERS.get(op) if dialect in ("stablehlo", "mhlo", "chlo") else None
