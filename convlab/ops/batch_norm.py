"""Batch normalization with stored statistics: (x − mean) · scale / √(variance + ε) + offset."""

import numpy as np

from convlab.core.op import Call, channel_axis
from convlab.core.tensors import Array, TensorType, differ
from convlab.ops.base import define
from convlab.ops.elementwise import along_channels

_OPERANDS = ("scale", "offset", "mean", "variance")


def _batch_norm_type(call: Call) -> TensorType:
    if call["is_training"]:
        raise call.error("expected stored statistics, found is_training")
    shape = call.shape(rank=len(call["data_format"]))
    channels = shape[channel_axis(call.node, len(shape))]
    for index, operand in enumerate(_OPERANDS, 1):
        if differ(length := call.shape(index, rank=1)[0], channels):
            raise call.error(f"expected a {operand} for {channels} channels, found {length}")
    return call.type()


def _batch_norm(call: Call) -> Array:
    scale, offset, mean, variance = (along_channels(call, index) for index in range(1, 5))
    result = call.array() - mean
    result *= scale / np.sqrt(variance + call["epsilon"])
    result += offset
    return np.asarray(result, call.array().dtype)


define(
    "FusedBatchNormV3",
    _batch_norm_type,
    _batch_norm,
    arity=(5, 5),
    attrs={"epsilon": 1e-4, "data_format": "NHWC", "is_training": False},
    role="channelwise",
)
