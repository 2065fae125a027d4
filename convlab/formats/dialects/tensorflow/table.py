"""convlab's ops have TensorFlow's names. Here are the exceptions, and what else a file states."""

from convlab.formats.dialects.foreign import IMPLIED_BY_RESULTS
from convlab.ops import OPS
from convlab.ops.fake_quant import FAKE_QUANT_OPS

PASS_THROUGH = (
    *("CheckNumerics", "EnsureShape", "IdentityN", "PlaceholderWithDefault", "PreventGradient"),
    *("ReadVariableOp", "Snapshot", "StopGradient"),
)
_ALIASES = {
    **dict.fromkeys(PASS_THROUGH, "Identity"),
    "Add": "AddV2",
    "BatchMatMul": "BatchMatMulV2",
    "BatchMatMulV3": "BatchMatMulV2",
    "BatchToSpace": "BatchToSpaceND",
    "BiasAddV1": "BiasAdd",
    "Concat": "ConcatV2",
    "Div": "RealDiv",
    "FusedBatchNorm": "FusedBatchNormV3",
    "FusedBatchNormV2": "FusedBatchNormV3",
    "Gather": "GatherV2",
    "Inv": "Reciprocal",
    "PlaceholderV2": "Placeholder",
    "SpaceToBatch": "SpaceToBatchND",
}
# Attributes that have no effect on a result, or that the operands and results imply.
IGNORED_ATTRS = frozenset(
    [
        *IMPLIED_BY_RESULTS,
        *("dtype", "N", "num_args", "num_host_args", "use_cudnn_on_gpu", "validate_indices"),
        *("grad_a", "grad_b", "grad_x", "grad_y", "exponential_avg_factor", "is_filter_const"),
        *("epsilon", "leakyrelu_alpha"),  # of fused ops that are not translated
    ]
)
# Attributes that convlab has with one value only.
FIXED_ATTRS = {
    "Truncate": False,
    "incompatible_shape_error": True,
    "filter_format": "HWIO",
    "is_training": False,
    "batch_dims": 0,
    "bad_indices_policy": "",
}
# convlab's ops of these names work on quantized types, and TensorFlow's on ranges.
_NAMESAKES = ("Quantize", "Dequantize")
# TensorFlow has no other op that can be spelled out, so in its files those are custom ops.
_ONLY_OURS = tuple(
    name for name, op in OPS.items() if op.decompose and name not in ("Einsum", "TruncateDiv")
)


def native_name(name: str) -> str | None:
    """convlab's op for one of TensorFlow's, if it has one."""
    native = _ALIASES.get(name, name)
    return native if native in OPS and native not in _NAMESAKES + _ONLY_OURS else None


_UNTYPED = (
    *("Const", "Placeholder", "LogicalAnd", "LogicalNot", "LogicalOr"),
    *FAKE_QUANT_OPS,
)
_OWN_TYPE_NAMES = {
    **{op: dict[str, int]() for op in _UNTYPED},
    **{op: {"Tidx": 1} for op in ("All", "Any")},
    "Cast": {"SrcT": 0},
    "GatherNd": {"Tparams": 0, "Tindices": 1},
    "GatherV2": {"Tparams": 0, "Tindices": 1, "Taxis": 2},
    "Range": {"Tidx": 0},
    "SelectV2": {"T": 1},
}
_BESIDE_T = {
    **{op: {"Tidx": 1} for op in ("ArgMax", "ArgMin", "Max", "Mean", "Min", "Prod", "Sum")},
    **{op: {"Tidx": 1} for op in ("BroadcastTo", "ReverseV2")},
    **{op: {"Tpaddings": 1} for op in ("Pad", "PadV2", "MirrorPad")},
    **{op: {"Index": 1} for op in ("Slice", "StridedSlice")},
    "BatchToSpaceND": {"Tblock_shape": 1, "Tcrops": 2},
    "ConcatV2": {"Tidx": -1},
    "Conv3DBackpropInputV2": {"Tshape": 0},
    "ExpandDims": {"Tdim": 1},
    "Fill": {"index_type": 0},
    "FusedBatchNormV3": {"U": 1},
    "Reshape": {"Tshape": 1},
    "SpaceToBatchND": {"Tblock_shape": 1, "Tpaddings": 2},
    "SplitV": {"Tlen": 1},
    "Tile": {"Tmultiples": 1},
    "Transpose": {"Tperm": 1},
    "UnsortedSegmentSum": {"Tindices": 1, "Tnumsegments": 2},
}


def typed_operands(op: str) -> dict[str, int]:
    """The attributes in which TensorFlow repeats an operand's element type, with that operand."""
    return _OWN_TYPE_NAMES.get(op, {"T": OPS[op].data.start or 0} | _BESIDE_T.get(op, {}))
