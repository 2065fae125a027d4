"""Normalizing a tensor by statistics of its own: layer norm, instance norm and the L2 norm."""

import numpy as np

from convlab.core.axes import Axes, Immovable, Settings
from convlab.core.builder import Builder
from convlab.core.op import Call, channel_axis
from convlab.core.tensors import Array, TensorType, format_shape
from convlab.ops.along import by_axis_attribute, normalizing, on_images
from convlab.ops.base import channelwise_reads, define, elementwise_reads
from convlab.ops.elementwise import along_channels, joint_type

_OPERANDS = ("input", "scale", "offset")


def _layer_axes(call: Call) -> tuple[int, ...]:
    """Those from `axis` to the last."""
    rank = len(call.shape())
    return tuple(range(call.axis(call["axis"], rank), rank))


def _spatial_axes(call: Call) -> tuple[int, ...]:
    rank = len(call.shape())
    return tuple(axis for axis in range(1, rank) if axis != channel_axis(call.node, rank))


def _require_floats(call: Call) -> None:
    if not call.type().is_float and not call.type().quant:
        raise call.error(f"expected floats, found {call.type()}")


def _layer_norm_type(call: Call) -> TensorType:
    _require_floats(call)
    joint_type(call)
    shape = call.shape()
    _layer_axes(call)
    for index in range(1, len(call.inputs)):
        sizes = call.shape(index)
        pairs = zip(sizes[::-1], shape[::-1])
        if len(sizes) > len(shape) or any(m != 1 and call.differ(m, n) for m, n in pairs):
            raise call.error(
                f"expected its {_OPERANDS[index]} to broadcast to {format_shape(shape)},"
                f" found {format_shape(sizes)}"
            )
    return call.type()


def _instance_norm_type(call: Call) -> TensorType:
    _require_floats(call)
    if len(shape := call.shape()) < 3:
        raise call.error(f"expected batch, spatial axes and channels, found {format_shape(shape)}")
    channels = shape[channel_axis(call.node, len(shape))]
    for index in (1, 2):
        if call.differ(length := call.shape(index, rank=1)[0], channels):
            raise call.error(
                f"expected its {_OPERANDS[index]} for {channels} channels, found {length}"
            )
    return call.type()


def _standardized(
    call: Call, axes: tuple[int, ...], scale: Array, offset: Array | int = 0
) -> Array:
    """(x − mean) / √(variance + ε) · scale + offset"""
    x = call.array()
    wide = np.promote_types(x.dtype, "float32")
    centered = x - x.mean(axes, "float64", keepdims=True).astype(wide)
    variance = np.square(centered).mean(axes, "float64", keepdims=True)
    centered /= np.sqrt(variance + call["epsilon"]).astype(wide)
    return np.asarray(centered * scale + offset, x.dtype)


def _layer_norm(call: Call) -> Array:
    return _standardized(call, _layer_axes(call), *map(call.array, range(1, len(call.inputs))))


def _instance_norm(call: Call) -> Array:
    scale, offset = along_channels(call, 1), along_channels(call, 2)
    return _standardized(call, _spatial_axes(call), scale, offset)


def _standardize(b: Builder, call: Call, axes: tuple[int, ...], scale: str, *offset: str) -> str:
    x, name = call.node.inputs[0], call.node.name
    mean = b.op("Mean", x, axes, keep_dims=True, name=f"{name}/mean")
    centered = b.op("Sub", x, mean, name=f"{name}/centered")
    squares = b.op("Square", centered, name=f"{name}/squares")
    variance = b.op("Mean", squares, axes, keep_dims=True, name=f"{name}/variance")
    root = b.op("Rsqrt", b.add(variance, call["epsilon"], f"{name}/spread"), name=f"{name}/rsqrt")
    y = b.mul(b.mul(centered, root, f"{name}/standardized"), scale, f"{name}/scaled")
    return b.add(y, offset[0], f"{name}/shifted") if offset else y


def _decompose_layer_norm(b: Builder, call: Call) -> str:
    return _standardize(b, call, _layer_axes(call), *call.node.inputs[1:])


def _decompose_instance_norm(b: Builder, call: Call) -> str:
    axes, vectors = _spatial_axes(call), call.node.inputs[1:]
    if 1 not in axes:
        column = [-1, *[1] * len(axes)]
        vectors = tuple(b.op("Reshape", v, column, name=f"{v}/column") for v in vectors)
    return _standardize(b, call, axes, *vectors)


def _relabel_layer_norm(call: Call, axes: Axes) -> Settings:
    own = _layer_axes(call)
    if axes.origins[-len(own) :] != own or any(
        len(call.shape(i)) > len(own) for i in range(1, len(call.inputs))
    ):
        raise Immovable(f"it works along the last axes, {list(own)}, which would not stay the last")
    return Settings(attrs={"axis": -len(own)})


define(
    "LayerNorm",
    _layer_norm_type,
    _layer_norm,
    arity=(2, 3),
    attrs={"axis": -1, "epsilon": 1e-5},
    operands=_OPERANDS,
    **normalizing(_layer_axes, elementwise_reads, "axis"),
    relabel=_relabel_layer_norm,
    decompose=_decompose_layer_norm,
)
define(
    "InstanceNorm",
    _instance_norm_type,
    _instance_norm,
    arity=(3, 3),
    attrs={"epsilon": 1e-5, "data_format": "NHWC"},  # for any rank, as with BiasAdd
    operands=_OPERANDS,
    **normalizing(_spatial_axes, channelwise_reads, "data_format"),
    relabel=on_images,
    decompose=_decompose_instance_norm,
)


def _l2_normalize_type(call: Call) -> TensorType:
    _require_floats(call)
    call.axis(call["axis"], len(call.shape()))
    return call.type()


def _l2_normalize(call: Call) -> Array:
    """x / √max(Σx², ε)"""
    x = call.array()
    total = np.square(x, dtype="float64").sum(call["axis"], keepdims=True)
    return np.asarray(x / np.sqrt(np.maximum(total, call["epsilon"])), x.dtype)


def _decompose_l2_normalize(b: Builder, call: Call) -> str:
    (x,), name = call.node.inputs, call.node.name
    squares = b.op("Square", x, name=f"{name}/squares")
    total = b.op("Sum", squares, [call["axis"]], keep_dims=True, name=f"{name}/sum")
    least = np.array(call["epsilon"], call.type().dtype)
    root = b.op("Rsqrt", b.op("Maximum", total, least, name=f"{name}/floor"), name=f"{name}/rsqrt")
    return b.mul(x, root, f"{name}/scaled")


define(
    "L2Normalize",
    _l2_normalize_type,
    _l2_normalize,
    attrs={"axis": -1, "epsilon": 1e-12},
    bounds=(-1, 1),
    **normalizing(lambda call: [call["axis"] % len(call.shape())], elementwise_reads, "axis"),
    relabel=by_axis_attribute,
    decompose=_decompose_l2_normalize,
)


def _neighbours(call: Call) -> tuple[int, int]:
    """How many channels before and after its own a cell's window takes in."""
    return (call["size"] - 1) // 2, call["size"] // 2


def _local_response_type(call: Call) -> TensorType:
    _require_floats(call)
    if len(call.shape()) < 2 or call["size"] < 1:
        raise call.error(f"expected channels and a size of 1 or more, found {call.type()}")
    return call.type()


def _local_response_norm(call: Call) -> Array:
    """x / (bias + alpha · mean of x² over `size` neighbouring channels)^beta, channels first"""
    x, (before, after) = call.array(), _neighbours(call)
    squares, total = np.square(x, dtype="float64"), np.zeros(x.shape)
    for channel in range(x.shape[1]):
        total[:, channel] = squares[:, max(channel - before, 0) : channel + after + 1].sum(1)
    divisor = (call["bias"] + call["alpha"] / call["size"] * total) ** call["beta"]
    return np.asarray(x / divisor, x.dtype)


def _local_response_reach(call: Call, mask: Array) -> dict[int, Array]:
    (before, after), read = _neighbours(call), np.zeros(mask.shape, bool)
    for channel in range(mask.shape[1]):
        read[:, max(channel - before, 0) : channel + after + 1] |= mask[:, channel, None]
    return {0: read}


def _decompose_local_response_norm(b: Builder, call: Call) -> str:
    (x,), name, size = call.node.inputs, call.node.name, call["size"]

    def on_channels(pair: tuple[int, int]) -> list[tuple[int, int]]:
        return [(0, 0), pair, *[(0, 0)] * (len(call.shape()) - 2)]

    squares = b.op("Square", x, name=f"{name}/squares")
    squares = b.pad(squares, on_channels(_neighbours(call)), f"{name}/pad")
    terms = [
        b.crop(squares, on_channels((at, size - 1 - at)), f"{name}/term") for at in range(size)
    ]
    mean = b.mul(b.op("AddN", *terms, name=f"{name}/sum"), call["alpha"] / size, f"{name}/mean")
    exponent = np.array(-call["beta"], call.type().dtype)
    factor = b.op("Pow", b.add(mean, call["bias"], f"{name}/base"), exponent, name=f"{name}/factor")
    return b.mul(x, factor, f"{name}/scaled")


define(
    "LocalResponseNorm",
    _local_response_type,
    _local_response_norm,
    attrs={"size": 5, "alpha": 1e-4, "beta": 0.75, "bias": 1.0},
    reach=_local_response_reach,
    decompose=_decompose_local_response_norm,
)
