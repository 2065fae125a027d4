"""Batch normalization with stored statistics: (x − mean) · scale / √(variance + ε) + offset."""

import numpy as np

from convlab.core.op import Call, channel_axis
from convlab.core.tensors import Array, TensorType
from convlab.ops.along import on_images
from convlab.ops.base import define
from convlab.ops.elementwise import along_channels
from convlab.ops.gradient import Edge

_OPERANDS = ("scale", "offset", "mean", "variance")


def _batch_norm_type(call: Call) -> TensorType:
    if call["is_training"]:
        raise call.error("expected stored statistics, found is_training")
    shape = call.shape(rank=len(call["data_format"]))
    channels = shape[channel_axis(call.node, len(shape))]
    for index, operand in enumerate(_OPERANDS, 1):
        if call.differ(length := call.shape(index, rank=1)[0], channels):
            raise call.error(f"expected a {operand} for {channels} channels, found {length}")
    return call.type()


def _batch_norm(call: Call) -> Array:
    scale, offset, mean, variance = (along_channels(call, index) for index in range(1, 5))
    result = call.array() - mean
    result *= scale / np.sqrt(variance + call["epsilon"])
    result += offset
    return np.asarray(result, call.array().dtype)


def _batch_norm_gradient(e: Edge, dy: str) -> str:
    x, *vectors = e.node.inputs
    scale, _, mean, variance = (e.reshape(vector, e.channel_shape) for vector in vectors)
    spread = e.apply("AddV2", variance, e.node.attrs["epsilon"])
    root, centered = e.apply("Rsqrt", spread), e.apply("Sub", x, mean)
    factors: list[list[str | float]] = [
        [scale, root],
        [centered, root],
        [],
        [scale, root, -1],
        [centered, scale, root, root, root, -0.5],
    ]
    slope = e.times(dy, *factors[e.operand])
    return e.sum_by_channel(slope) if e.operand else slope


define(
    "FusedBatchNormV3",
    _batch_norm_type,
    _batch_norm,
    gradient=_batch_norm_gradient,
    arity=(5, 5),
    attrs={"epsilon": 1e-4, "data_format": "NHWC", "is_training": False},
    role="channelwise",
    relabel=on_images,
    operands=("input", *_OPERANDS),
)
