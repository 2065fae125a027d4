"""Reading convolutions, pools, matrix products, normalizations and resizing."""

from dataclasses import replace

import numpy as np

from convlab.core.conv import Conv
from convlab.core.geometry import Geometry, as_image
from convlab.core.op import OPS
from convlab.core.sizes import Size, unknown
from convlab.core.tensors import differ
from convlab.formats.dialects.onnx.reader.operands import (
    axis_of,
    constant,
    entries,
    like,
    operand,
    reads,
    settled,
    sizes_of,
    vector_of,
    weights,
)
from convlab.formats.dialects.onnx.table import LEAST_SQUARED_NORM, RESIZE_ATTRS, OnnxOp, overhang
from convlab.formats.draft import Draft, Unsupported
from convlab.ops.interpolation import COORDINATES
from convlab.ops.pooling import add_pool
from convlab.support.errors import FormatError


def _per_axis(op: OnnxOp, key: str, count: int, least: int) -> tuple[int, ...]:
    values = op.ints(key, default=(least,) * count)
    if len(values) != count or min(values) < least:
        raise FormatError(f"expected {count} {key} of {least} or more, found {values}")
    return tuple(values)


def _window(draft: Draft, op: OnnxOp, kernel: tuple[int, ...]) -> Geometry:
    """With the amounts in `pads`, whatever `auto_pad` says."""
    rank, held = len(kernel), draft.type(op.inputs[0])
    if not kernel or min(kernel) < 1 or len(held.shape or [0] * (rank + 2)) != rank + 2:
        raise FormatError(f"a kernel of {list(kernel)} does not fit {held}")
    if op.attrs["auto_pad"] not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise FormatError(f"the attribute 'auto_pad' cannot be {op.attrs['auto_pad']!r:.80}")
    strides, dilations = (_per_axis(op, key, rank, 1) for key in ("strides", "dilations"))
    pads = (
        (0,) * 2 * rank if op.attrs["auto_pad"] == "VALID" else _per_axis(op, "pads", 2 * rank, 0)
    )
    return Geometry(kernel, strides, dilations, tuple(zip(pads, pads[rank:])), channels_first=True)


def _fixed(pairs: list[tuple[Size, Size]]) -> list[tuple[int, int]]:
    fixed = [(a, b) for a, b in pairs if isinstance(a, int) and isinstance(b, int)]
    if len(fixed) < len(pairs):
        raise Unsupported("its padding depends on a free size")
    return fixed


def _any_shape(window: Geometry) -> list[Size]:
    return [unknown(str(axis)) for axis in range(len(window.kernel) + 2)]


def _with_pads(window: Geometry, pairs: list[tuple[int, int]]) -> Geometry:
    """Called SAME only if it is that at every size, so that other sizes still mean the same."""
    return replace(window, padding=window.name_padding(pairs, _any_shape(window)))


def _sliding(draft: Draft, op: OnnxOp, kernel: tuple[int, ...]) -> Geometry:
    window = _window(draft, op, kernel)
    shape = draft.type(op.inputs[0]).shape or _any_shape(window)
    if op.attrs["auto_pad"] == "SAME_UPPER":
        return replace(window, padding="SAME")
    if op.attrs["auto_pad"] == "SAME_LOWER":
        return _with_pads(window, _fixed([pair[::-1] for pair in window.same_pads(shape)]))
    return _with_pads(window, window.pads(shape))


def _spreading(draft: Draft, op: OnnxOp, kernel: tuple[int, ...]) -> Geometry:
    """Of a ConvTranspose. Its padding is what is cropped; `output_padding` crops that much less."""
    window, mode = _window(draft, op, kernel), op.attrs["auto_pad"]
    draft.rank(op.inputs[0])
    shape, extra = draft.shape(op.inputs[0]), _per_axis(op, "output_padding", len(kernel), 0)
    pads = window.pads(shape)
    if "output_shape" in op.attrs or mode.startswith("SAME"):
        spread = [size * stride for size, stride in zip(shape[2:], window.strides)]
        wanted = op.ints("output_shape")[-len(kernel) :] if "output_shape" in op.attrs else spread
        steps = zip(spread, window.strides, window.spans, extra, wanted, strict=True)
        totals = [size - stride + reach + more - goal for size, stride, reach, more, goal in steps]
        pads = []
        for total, _ in _fixed([(total, 0) for total in totals]):
            front = max(total // 2 if mode == "SAME_UPPER" else total - total // 2, 0)
            pads.append((front, total - front))
    return replace(window, padding=tuple((f, b - more) for (f, b), more in zip(pads, extra)))


@reads("Conv", "ConvTranspose")
def _convolution(draft: Draft, op: OnnxOp) -> str:
    """One convolution with its bias. As in TensorFlow, a 1-D one is 2-D between two views."""
    x, given, groups = op.inputs[0], weights(draft, op.inputs[1]), op.number("group")
    shape, transposed = draft.static_shape(given), op.name == "ConvTranspose"
    geometry = (_spreading if transposed else _sliding)(draft, op, shape[2:])
    if len(shape) > 5:
        raise Unsupported("it has more than three spatial axes")
    if op.ints("kernel_shape", default=shape[2:]) != list(shape[2:]):
        raise FormatError(f"expected weights for {op.ints('kernel_shape')}, found {list(shape)}")
    channels = (draft.type(x).shape or _any_shape(geometry))[1]
    if groups < 1 or differ(channels, shape[0] if transposed else shape[1] * groups):
        raise FormatError(
            f"{groups} groups and weights of {list(shape)} do not fit {draft.type(x)}"
        )
    depthwise = groups > 1 and shape[1] == 1 and len(shape) < 5 and not transposed
    if groups > 1 and not depthwise and not transposed and not isinstance(channels, int):
        raise Unsupported("it has groups, and the number of its channels is unknown")
    if series := len(shape) == 3:
        x, geometry = draft.expand_dims(x, 2), as_image(geometry)
        given = draft.reshaped(given, (*shape[:2], 1, shape[2]))
    filters = draft.transposed(given, (*geometry.axes, 1, 0))
    conv = Conv(x, filters, geometry, bias=operand(op, 2) or None)
    if transposed:
        y = draft.add_transposed(conv, groups)
    else:
        y = draft.add_conv(draft.depthwise(conv, groups) if depthwise else conv)
    return draft.squeeze(y, 2) if series else y


@reads("MaxPool", "AveragePool")
def _pool(draft: Draft, op: OnnxOp) -> str:
    (x,), geometry = op.inputs, _sliding(draft, op, tuple(op.ints("kernel_shape")))
    shape = draft.type(x).shape or _any_shape(geometry)
    pads, counted = geometry.pads(shape), op.attrs.get("count_include_pad")
    rounds_up = op.attrs.get("ceil_mode") and not op.attrs["auto_pad"].startswith("SAME")
    extra = [
        overhang(back, stride, reach) if rounds_up else 0
        for (_, back), stride, reach in zip(pads, geometry.strides, geometry.spans)
    ]
    if counted and geometry.padding != "VALID":
        x = draft.pad(x, geometry.all_axes(_fixed(pads), (0, 0)))
        geometry = _with_pads(geometry, [(0, more) for more in extra])
    elif any(extra):
        geometry = _with_pads(geometry, [(f, b + more) for (f, b), more in zip(pads, extra)])
    return add_pool(draft, "MaxPool" if op.name == "MaxPool" else "AvgPool", x, geometry)


@reads("Gemm")
def _gemm(draft: Draft, op: OnnxOp) -> str:
    a, b, c = op.inputs[0], weights(draft, op.inputs[1]), operand(op, 2)
    flips = bool(op.attrs["transA"]), bool(op.attrs["transB"])
    rank = draft.rank(a) if op.opset >= 29 else 2
    if rank == 1:
        y = draft.squeeze(draft.op("MatMul", draft.expand_dims(a, 0), b, transpose_b=flips[1]), 0)
    elif rank == 2:
        y = draft.op("MatMul", a, b, transpose_a=flips[0], transpose_b=flips[1])
    else:
        y = draft.op("BatchMatMulV2", a, b, adj_x=flips[0], adj_y=flips[1])
    if not draft.type(y).is_float and (op.attrs["alpha"], op.attrs["beta"]) != (1, 1):
        raise Unsupported("it scales integers")
    y = y if op.attrs["alpha"] == 1 else draft.mul(y, op.attrs["alpha"])
    if not c or not op.attrs["beta"]:
        return y
    c = c if op.attrs["beta"] == 1 else draft.mul(c, op.attrs["beta"])
    is_bias = rank == 2 and draft.type(c).shape == draft.shape(y)[1:]
    return draft.bias_add(y, c) if is_bias else draft.add(y, c)


@reads("MatMul")
def _matmul(draft: Draft, op: OnnxOp) -> str:
    a, b = op.inputs[0], weights(draft, op.inputs[1])
    ranks = draft.rank(a), draft.rank(b)
    a = draft.expand_dims(a, 0) if ranks[0] == 1 else a
    b = draft.expand_dims(b, 1) if ranks[1] == 1 else b
    y = draft.op("MatMul" if max(ranks) <= 2 else "BatchMatMulV2", a, b)
    added = [axis for axis, rank in zip((-2, -1), ranks) if rank == 1]
    return draft.op("Squeeze", y, squeeze_dims=added) if added else y


@reads("Einsum")
def _einsum(draft: Draft, op: OnnxOp) -> str:
    return draft.op("Einsum", *op.inputs, equation=op.attrs["equation"])


def _require_one_type(draft: Draft, op: OnnxOp) -> None:
    if len({draft.type(name).dtype for name in op.inputs if name}) > 1:
        raise Unsupported("its operands differ in element type")


@reads("BatchNormalization")
def _batch_norm(draft: Draft, op: OnnxOp) -> str:
    if op.attrs.get("training_mode") or not op.attrs.get("spatial", 1):
        raise Unsupported("it does not use stored statistics for each channel")
    _require_one_type(draft, op)
    (x, *statistics), rank = op.inputs, draft.rank(op.inputs[0])
    if not 2 <= rank <= 5:
        raise Unsupported(f"convlab has it for ranks 2 to 5, found {rank}")
    added = range(2, 6 - rank)
    for axis in added:
        x = draft.expand_dims(x, axis)
    attrs = {"epsilon": op.attrs["epsilon"], "data_format": "NCDHW" if rank == 5 else "NCHW"}
    y = draft.op("FusedBatchNormV3", x, *statistics, **attrs)
    return draft.op("Squeeze", y, squeeze_dims=tuple(added)) if added else y


@reads("InstanceNormalization")
def _instance_norm(draft: Draft, op: OnnxOp) -> str:
    return draft.op("InstanceNorm", *op.inputs, epsilon=op.attrs["epsilon"], data_format="NCHW")


@reads("LayerNormalization")
def _layer_norm(draft: Draft, op: OnnxOp) -> list[str]:
    x, epsilon = op.inputs[0], op.attrs["epsilon"]
    y = draft.op("LayerNorm", *filter(None, op.inputs), axis=op.attrs["axis"], epsilon=epsilon)
    if not any(op.outputs[1:]) or draft.type(x).dtype != "float32":
        return [y]
    axes = [*range(axis_of(draft, x, op.attrs["axis"]), draft.rank(x))]
    mean = draft.op("Mean", x, axes, keep_dims=True)
    variance = draft.op("Mean", draft.op("SquaredDifference", x, mean), axes, keep_dims=True)
    return [y, mean, draft.op("Rsqrt", draft.add(variance, epsilon))]


@reads("GroupNormalization")
def _group_norm(draft: Draft, op: OnnxOp) -> str:
    """An instance norm of the groups. Before opset 21, scale and bias are those of the groups."""
    (x, *affine), groups = op.inputs, op.number("num_groups")
    sizes = sizes_of(draft, x)
    if not isinstance(sizes[1], int) or not 0 < groups <= sizes[1]:
        raise Unsupported(f"it has {groups} groups for {draft.type(x)}")
    plain = [np.full(groups, like(draft, x, number)) for number in (1, 0)]
    y = draft.op("Reshape", x, vector_of(draft, [sizes[0], groups, -1]))
    attrs = {"epsilon": op.attrs["epsilon"], "data_format": "NCHW"}
    y = draft.op("InstanceNorm", y, *(affine if op.opset < 21 else plain), **attrs)
    y = draft.op("Reshape", y, vector_of(draft, sizes))
    if op.opset < 21:
        return y
    scale, bias = (draft.reshaped(name, (-1, *[1] * (len(sizes) - 2))) for name in affine)
    return draft.add(draft.mul(y, scale), bias)


@reads("LpNormalization")
def _lp_norm(draft: Draft, op: OnnxOp) -> str:
    if op.attrs["p"] != 2:
        raise Unsupported("convlab has it for p = 2 only")
    return draft.op("L2Normalize", *op.inputs, axis=op.attrs["axis"], epsilon=LEAST_SQUARED_NORM)


@reads("LRN")
def _local_response(draft: Draft, op: OnnxOp) -> str:
    return draft.op("LocalResponseNorm", *op.inputs, **op.attrs)


@reads("Resize", "Upsample")
def _resize(draft: Draft, op: OnnxOp) -> str:
    x, given = op.inputs[0], dict(op.attrs)
    scales, sizes = (operand(op, 2), operand(op, 3)) if op.opset >= 11 else (operand(op, 1), "")
    if op.opset < 11:
        given |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    name = "ResizeNearest" if given["mode"] == "nearest" else "Resize"
    attrs = {key: given.get(RESIZE_ATTRS.get(key, ""), was) for key, was in OPS[name].attrs.items()}
    if attrs["coordinates"] not in COORDINATES or (name == "Resize" and not draft.type(x).is_float):
        raise Unsupported("it crops, or interpolates integers")
    axes = [axis_of(draft, x, axis) for axis in op.ints("axes", default=(*range(draft.rank(x)),))]
    if sizes and draft.type(sizes).shape != (0,):
        if given.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            raise Unsupported("it keeps the aspect ratio")
        sizes = settled(draft, sizes)
        if axes != [*range(draft.rank(x))]:
            wanted = dict(enumerate(sizes_of(draft, x)))
            wanted.update(zip(axes, entries(draft, sizes), strict=True))
            sizes = vector_of(draft, [*wanted.values()])
        return draft.op(name, x, sizes, **attrs)
    factors = np.ones(draft.rank(x), "float32")
    factors[axes] = constant(draft, scales, "scales") if scales else op.get("scales")
    if op.opset < 11 and name == "ResizeNearest" and factors.min() < 1:
        raise Unsupported("this opset does not say how it rounds when it shrinks")
    attrs["scales"] = factors.tolist()
    return draft.op(name, x, **attrs)
