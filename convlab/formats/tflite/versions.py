"""The version of an operator: a runtime that is too old for it refuses the file by this number."""

from collections.abc import Sequence
from typing import Any

from convlab.core.tensors import TensorType


def _each(names: str, **versions: int) -> dict[str, dict[str, int]]:
    return dict.fromkeys(names.split(), versions)


# The version that brought each feature: an element type, or a word from `_features`.
_INTRODUCED = {
    **_each(
        "AVERAGE_POOL_2D MAX_POOL_2D TANH LOGISTIC SOFTMAX CONCATENATION PACK MEAN MIRROR_PAD"
        " REDUCE_MAX REDUCE_MIN RELU6 RSQRT LESS GREATER_EQUAL",
        int8=2,
        int16=3,
    ),
    **_each(
        "SPACE_TO_DEPTH DEPTH_TO_SPACE SUM LOG_SOFTMAX LESS_EQUAL GREATER SQUARED_DIFFERENCE"
        " SPLIT_V",
        int8=2,
    ),
    **_each("EXP LOG REDUCE_PROD SQRT FLOOR_MOD", int8=2, int16=2),
    **_each("ARG_MAX ARG_MIN", int8=2, bool=3),
    **_each("MAXIMUM MINIMUM", int8=2, broadcast_5d=3, int16=4),
    **_each("PAD PADV2", int8=2, int16=3, rank_5=4, bool=5),
    **_each("RESIZE_BILINEAR", int8=2, halfPixelCenters=3, int16=4),
    **_each("RESIZE_NEAREST_NEIGHBOR", int8=2, halfPixelCenters=3, alignCorners=3, int16=4),
    **_each("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", int8=2, rank_3=3, int16=4),
    **_each("ABS", int8=2, uint8=2, int16=3, int32=5),
    **_each("ADD", int8=2, int16=3, int64=4),
    **_each("SUB", int8=2, broadcast_5d=3, int64=4, int16=5),
    **_each("MUL", int8=2, enlarging=3, int16=4, int64=5),
    **_each("DIV", broadcast_5d=2),
    **_each("BATCH_MATMUL", int8=2, int16=3, hybrid_asymmetric=4),
    **_each("BROADCAST_TO", always=2, int8=3, int16=3),
    **_each("CAST", uint32=2, int8=3, uint16=4, float16=5, float64=5),
    **_each(
        "CONV_2D", hybrid=2, int8=3, int16=4, hybrid_per_channel=5, grouped=6, quantizedBiasType=8
    ),
    **_each("DEPTHWISE_CONV_2D", dilated=2, int8=3, hybrid=4, int16=5, hybrid_per_channel=6),
    **_each("DEQUANTIZE", int8=2, int16=3, float16=3, per_channel=5),
    **_each("QUANTIZE", int16=2, per_channel=3),
    **_each("EQUAL", int8=2, int16=5),
    **_each("NOT_EQUAL", int8=2, int16=4),
    **_each("FAKE_QUANT", narrowRange=2),
    **_each("FILL", bool=2, int8=3, int16=3),
    **_each("FLOOR_DIV", float32=2, int8=3, int16=3),
    **_each(
        "FULLY_CONNECTED",
        hybrid=3,
        int8=4,
        keepNumDims=5,
        int16=7,
        hybrid_asymmetric=9,
        quantizedBiasType=11,
        hybrid_per_channel=12,
    ),
    **_each("GATHER", int8=2, bool=3, int16=4),
    **_each("LEAKY_RELU", int16=2),
    **_each("RANGE", int64=2),
    **_each("RELU", int8=2, uint8=2, int16=3),
    **_each("REVERSE_V2", bool=2, int8=3),
    **_each("SIGN", int32=2),
    **_each("SLICE", int8=2, int16=4, rank_5=5),
    **_each("SPLIT", int8=2, int32=3, int16=4),
    **_each("STRIDED_SLICE", int8=2, bool=3, rank_5=4, ellipsisMask=6, newAxisMask=6),
    **_each("TILE", int8=3),
    **_each("TRANSPOSE", int8=2, bool=3, rank_5=4, int16=5, rank_6=6),
    **_each(
        "TRANSPOSE_CONV", int8=2, hybrid=2, bias=3, fusedActivationFunction=4, quantizedBiasType=5
    ),
    **_each("UNPACK", int8=2, uint8=2, bool=3, int16=4),
}
_DATA_OPERAND = {"SPLIT": 1, "FILL": 1, "TRANSPOSE_CONV": 2}


def version(name: str, options: Any, inputs: Sequence[TensorType], result: TensorType) -> int:
    features = _features(name, vars(options) if options else {}, inputs, result)
    return max(
        (v for word, v in _INTRODUCED.get(name, {}).items() if features.get(word)), default=1
    )


def _features(
    name: str, fields: dict[str, Any], inputs: Sequence[TensorType], result: TensorType
) -> dict[str, Any]:
    x, other = inputs[_DATA_OPERAND.get(name, 0)], inputs[min(1, len(inputs) - 1)]
    shape, other_shape = x.shape or (), other.shape or ()
    hybrid = x.is_float and other.quant
    scales = [held.quant.scales[0] for held in (x, other, result) if held.quant]
    return fields | {
        "always": True,
        x.dtype: name != "QUANTIZE",
        **({result.dtype: True} if name in ("CAST", "QUANTIZE") else {}),
        f"rank_{len(shape)}": True,
        "bias": len(inputs) == 4,
        "broadcast_5d": shape != other_shape and max(len(shape), len(other_shape)) > 4,
        "dilated": max(fields.get("dilationHFactor", 1), fields.get("dilationWFactor", 1)) > 1,
        "enlarging": len(scales) == 3 and scales[0] * scales[1] >= scales[2],
        "grouped": shape and isinstance(shape[-1], int) and shape[-1:] != other_shape[-1:],
        "hybrid": hybrid,
        "hybrid_asymmetric": hybrid and fields.get("asymmetricQuantizeInputs"),
        "hybrid_per_channel": hybrid and hybrid.axis is not None,
        "per_channel": any(held.quant and held.quant.axis is not None for held in (x, result)),
    }
