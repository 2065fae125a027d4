"""The version of an operator: a runtime that is too old for it refuses the file by this number."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from convlab.core.tensors import TensorType
from convlab.formats.containers.flatbuffer.carried import Operator, Origin
from convlab.formats.containers.flatbuffer.encoding import listed, text
from convlab.formats.containers.flatbuffer.releases import first_release, release_order
from convlab.formats.containers.flatbuffer.tensors import declared_type
from convlab.support.errors import ConvlabWarning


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
        " SPLIT_V L2_NORMALIZATION",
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
    **_each("GATHER", int8=2, bool=3, int16=4, batchDims=5),
    **_each("GATHER_ND", int16=3, bool=5),
    **_each("GELU", int8=2, uint8=2),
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


class Versions:
    """Chooses the versions for one file, so that a runtime that ran its source runs it too.

    Converters often state less than the table above. What an operator of the source did at its
    stated version therefore costs no more than that version here; only a new feature does.
    """

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._precedents: dict[str, set[tuple[int, frozenset[str]]]] = defaultdict(set)
        for operator in origin.operators.values():
            self._precedents[operator.name].add(self._precedent(operator))
        self._chosen: dict[str, int] = {}  # the highest version of each operator

    def _precedent(self, operator: Operator) -> tuple[int, frozenset[str]]:
        tensors, source = self._origin.subgraph.tensors, operator.source
        inputs, results = (
            [declared_type(tensors[i], text(tensors[i].name)) for i in listed(ends) if i >= 0]
            for ends in (source.inputs, source.outputs)
        )
        return operator.code.version, _used(operator.name, operator.options, inputs, results[0])

    def choose(
        self, name: str, output: str, options: Any, inputs: Sequence[TensorType], result: TensorType
    ) -> int:
        """The version for the operator `name` that computes the tensor `output`."""
        used = _used(name, options, inputs, result)
        if self._origin.had(output, name):
            precedents = {self._precedent(self._origin.operators[output])}
        else:
            precedents = self._precedents.get(name, {(1, frozenset())})
        version = min(
            max([stated, *(_INTRODUCED[name][feature] for feature in used - covered)])
            for stated, covered in precedents
        )
        self._chosen[name] = max(version, self._chosen.get(name, 0))
        return version

    def min_runtime(self, stated: str) -> str:
        """The oldest runtime for the new file, given what the source `stated` for itself."""
        return _latest_release(stated, self._chosen)

    def warn_of_rises(self, stated_runtime: str) -> None:
        """Name the operators that a runtime may refuse although it ran the source."""
        before = {
            name: max(stated for stated, _ in found) for name, found in self._precedents.items()
        }
        enough = release_order(_latest_release(stated_runtime, before))
        for name, version in self._chosen.items():
            release = first_release(name, version)
            if name in before and version > before[name]:
                had = f"version {before[name]}"
            elif before and release_order(release) > enough:
                had = "none, and ran on older releases"
            else:
                continue
            message = (
                f"the result needs version {version} of {name}, which came with TensorFlow Lite"
                f" {release}; the source file had {had}"
            )
            warnings.warn(message, ConvlabWarning, stacklevel=2)


def _latest_release(stated: str, versions: Mapping[str, int]) -> str:
    needed = [first_release(name, version) for name, version in versions.items()]
    return max([stated, *needed], key=release_order)


def _used(
    name: str, options: Any, inputs: Sequence[TensorType], result: TensorType
) -> frozenset[str]:
    """Those of an operator's features that its version depends on."""
    if name not in _INTRODUCED or len(inputs) <= _DATA_OPERAND.get(name, 0):
        return frozenset()
    features = _features(name, vars(options) if options else {}, inputs, result)
    return frozenset(word for word in _INTRODUCED[name] if features.get(word))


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
        "quantizedBiasType": x.dtype == "int16" and fields.get("quantizedBiasType"),
        "per_channel": any(held.quant and held.quant.axis is not None for held in (x, result)),
    }
