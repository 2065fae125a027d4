"""LiteRT's operators that are one of convlab's ops under another name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from convlab.core.op import OPS, Call

FUSED_ACTIVATIONS = {"Relu": "RELU", "ReluN1To1": "RELU_N1_TO_1", "Relu6": "RELU6"}
# CONCATENATION has the option too, but LiteRT refuses any value other than none.
TAKE_ACTIVATION = (
    *("ADD", "SUB", "MUL", "DIV", "FULLY_CONNECTED", "TRANSPOSE_CONV"),
    *("AVERAGE_POOL_2D", "MAX_POOL_2D"),
)

# The place of each layer's optional bias among its operands.
BIAS_OPERAND = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D", "FULLY_CONNECTED"), 2),
    "TRANSPOSE_CONV": 3,
}


@dataclass(frozen=True)
class Builtin:
    """The operator has the op's operands and attributes, unless reader and lowering say more."""

    op: str
    options: str = ""  # the schema's table for its attributes, without "Options"
    fixed: Mapping[str, Any] = field(default_factory=dict)  # attributes that the op cannot vary
    sizes: tuple[int, ...] = ()  # operands that LiteRT takes as int32 only
    most_axes: int | None = None


_PLAIN = (
    "ABS ADD_N CEIL COS ELU EQUAL EXP FLOOR FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL HARD_SWISH"
    " LESS LESS_EQUAL LOG LOG_SOFTMAX LOGICAL_AND LOGICAL_NOT LOGICAL_OR MAXIMUM MINIMUM NEG"
    " NOT_EQUAL POW QUANTIZE DEQUANTIZE RANGE RANK RELU RELU6 RELU_N1_TO_1 ROUND RSQRT"
    " SELECT_V2 SIGN SIN SQRT SQUARE SQUARED_DIFFERENCE TANH TILE FILL BROADCAST_TO ZEROS_LIKE"
)
_REDUCTIONS = {
    "MEAN": "Mean",
    "SUM": "Sum",
    "REDUCE_MAX": "Max",
    "REDUCE_MIN": "Min",
    "REDUCE_PROD": "Prod",
    "REDUCE_ANY": "Any",
    "REDUCE_ALL": "All",
}

BUILTINS = {
    **{name: Builtin(name.title().replace("_", "")) for name in _PLAIN.split()},
    **{name: Builtin(op, "Reducer", sizes=(1,)) for name, op in _REDUCTIONS.items()},
    "ADD": Builtin("AddV2", "Add", most_axes=6),
    "SUB": Builtin("Sub", "Sub", most_axes=6),
    "MUL": Builtin("Mul", "Mul", most_axes=6),
    "DIV": Builtin("RealDiv", "Div", most_axes=5),
    "RELU_0_TO_1": Builtin("Relu"),  # followed by ReluN1To1
    "LOGISTIC": Builtin("Sigmoid"),
    "PRELU": Builtin("PRelu", most_axes=4),
    "LEAKY_RELU": Builtin("LeakyRelu", "LeakyRelu"),
    "GELU": Builtin("Gelu", "Gelu"),
    "L2_NORMALIZATION": Builtin("L2Normalize", "L2Norm", {"fused_activation_function": "NONE"}),
    "SOFTMAX": Builtin("Softmax", "Softmax", fixed={"beta": 1.0}),
    "ARG_MAX": Builtin("ArgMax", "ArgMax"),
    "ARG_MIN": Builtin("ArgMin", "ArgMin"),
    "CAST": Builtin("Cast"),
    "SHAPE": Builtin("Shape", "Shape"),
    "RESHAPE": Builtin("Reshape", "Reshape", sizes=(1,)),
    "EXPAND_DIMS": Builtin("ExpandDims"),
    "SQUEEZE": Builtin("Squeeze", "Squeeze"),
    "TRANSPOSE": Builtin("Transpose", sizes=(1,), most_axes=6),
    "REVERSE_V2": Builtin("ReverseV2", sizes=(1,)),
    "CONCATENATION": Builtin("ConcatV2", "Concatenation"),
    "GATHER": Builtin("GatherV2", "Gather"),
    "GATHER_ND": Builtin("GatherNd"),
    "PACK": Builtin("Pack", "Pack"),
    "UNPACK": Builtin("Unpack", "Unpack"),
    "SPLIT": Builtin("Split", "Split", sizes=(0,)),
    "SPLIT_V": Builtin("SplitV", "SplitV", sizes=(2,)),
    "PAD": Builtin("Pad", sizes=(1,), most_axes=5),
    "PADV2": Builtin("PadV2", sizes=(1,), most_axes=5),
    "MIRROR_PAD": Builtin("MirrorPad", "MirrorPad"),
    "SLICE": Builtin("Slice", sizes=(1, 2), most_axes=5),
    "STRIDED_SLICE": Builtin(
        "StridedSlice", "StridedSlice", {"offset": False}, sizes=(1, 2, 3), most_axes=5
    ),
    "SPACE_TO_BATCH_ND": Builtin("SpaceToBatchND", sizes=(1, 2), most_axes=4),
    "BATCH_TO_SPACE_ND": Builtin("BatchToSpaceND", sizes=(1, 2), most_axes=4),
    "SPACE_TO_DEPTH": Builtin("SpaceToDepth", "SpaceToDepth"),
    "DEPTH_TO_SPACE": Builtin("DepthToSpace", "DepthToSpace"),
    "RESIZE_BILINEAR": Builtin("ResizeBilinear", "ResizeBilinear", sizes=(1,)),
    "RESIZE_NEAREST_NEIGHBOR": Builtin(
        "ResizeNearestNeighbor", "ResizeNearestNeighbor", sizes=(1,)
    ),
    "FAKE_QUANT": Builtin("FakeQuantWithMinMaxArgs", "FakeQuant"),
    "BATCH_MATMUL": Builtin("BatchMatMulV2", "BatchMatMul", most_axes=5),
    "FULLY_CONNECTED": Builtin("MatMul", "FullyConnected", fixed={"weights_format": "DEFAULT"}),
    "CONV_2D": Builtin("Conv2D", "Conv2D"),
    "DEPTHWISE_CONV_2D": Builtin("DepthwiseConv2dNative", "DepthwiseConv2D"),
    "CONV_3D": Builtin("Conv3D", "Conv3D"),
    "TRANSPOSE_CONV": Builtin("Conv2DBackpropInput", "TransposeConv", sizes=(0,)),
    "AVERAGE_POOL_2D": Builtin("AvgPool", "Pool2D"),
    "MAX_POOL_2D": Builtin("MaxPool", "Pool2D"),
}
BUILTIN_NAMES = {builtin.op: name for name, builtin in reversed(BUILTINS.items())}


def is_native(call: Call) -> bool:
    """Whether LiteRT has this use of an op that could also be spelled out."""
    if call.node.op != "L2Normalize":
        return call.node.op in BUILTIN_NAMES
    rank = len(call.type().shape or ())
    usual = call["epsilon"] == OPS["L2Normalize"].attrs["epsilon"]
    return usual and call["axis"] in (-1, rank - 1) and rank <= 4
