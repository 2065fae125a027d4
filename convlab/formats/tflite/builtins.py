"""LiteRT's operators that are one of convlab's ops under another name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from convlab.formats.tflite.container import schema
from convlab.formats.tflite.tensors import DTYPES

ACTIVATIONS = {1: "Relu", 2: "ReluN1To1", 3: "Relu6"}
ACTIVATION_CODES = {name: code for code, name in ACTIVATIONS.items()}
PADDINGS = {0: "SAME", 1: "VALID"}
PADDING_CODES = {name: code for code, name in PADDINGS.items()}

# Option fields whose numbers stand for words.
_WORDS = {"outType": DTYPES, "outputType": DTYPES, "mode": {0: "REFLECT", 1: "SYMMETRIC"}}


@dataclass(frozen=True)
class Builtin:
    op: str
    options: str = ""  # the schema's table for them, without "Options"
    fields: Mapping[str, str] = field(default_factory=dict)  # attribute: field of the options
    fixed: Mapping[str, Any] = field(default_factory=dict)  # fields that the op cannot vary
    sizes: tuple[int, ...] = ()  # operands that LiteRT takes as int32 only
    most_axes: int | None = None

    def default_options(self) -> Any:
        return getattr(schema, f"{self.options}OptionsT")() if self.options else None

    def to_attrs(self, options: Any) -> dict[str, Any]:
        for name, value in self.fixed.items():
            if getattr(options, name) != value:
                raise ValueError(f"expected {name} {value}, found {getattr(options, name)}")
        values = {name: getattr(options, name) for name in self.fields.values()}
        values |= {name: () for name, value in values.items() if value is None}  # an absent vector
        return {
            attribute: _WORDS[name][values[name]] if name in _WORDS else values[name]
            for attribute, name in self.fields.items()
        }

    def to_fields(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        values = {name: attrs[attribute] for attribute, name in self.fields.items()}
        for name in values.keys() & _WORDS.keys():
            values[name] = {word: code for code, word in _WORDS[name].items()}[values[name]]
        return values | dict(self.fixed)


def _same(*attributes: str) -> dict[str, str]:
    """Attributes whose fields differ in spelling only, as keep_dims and keepDims do."""
    return {name: name[0] + name.title().replace("_", "")[1:] for name in attributes}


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
_RESIZING = _same("align_corners", "half_pixel_centers")
_MASKS = _same("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")

BUILTINS = {
    **{name: Builtin(name.title().replace("_", "")) for name in _PLAIN.split()},
    **{
        name: Builtin(op, "Reducer", _same("keep_dims"), sizes=(1,))
        for name, op in _REDUCTIONS.items()
    },
    "ADD": Builtin("AddV2", "Add", most_axes=6),
    "SUB": Builtin("Sub", "Sub", most_axes=6),
    "MUL": Builtin("Mul", "Mul", most_axes=6),
    "DIV": Builtin("RealDiv", "Div", most_axes=5),
    "RELU_0_TO_1": Builtin("Relu"),  # followed by ReluN1To1
    "LOGISTIC": Builtin("Sigmoid"),
    "PRELU": Builtin("PRelu", most_axes=4),
    "LEAKY_RELU": Builtin("LeakyRelu", "LeakyRelu", _same("alpha")),
    "SOFTMAX": Builtin("Softmax", "Softmax", fixed={"beta": 1.0}),
    "ARG_MAX": Builtin("ArgMax", "ArgMax", _same("output_type")),
    "ARG_MIN": Builtin("ArgMin", "ArgMin", _same("output_type")),
    "CAST": Builtin("Cast"),
    "SHAPE": Builtin("Shape", "Shape", _same("out_type")),
    "RESHAPE": Builtin("Reshape", "Reshape", sizes=(1,)),
    "EXPAND_DIMS": Builtin("ExpandDims"),
    "SQUEEZE": Builtin("Squeeze", "Squeeze", _same("squeeze_dims")),
    "TRANSPOSE": Builtin("Transpose", sizes=(1,), most_axes=6),
    "REVERSE_V2": Builtin("ReverseV2", sizes=(1,)),
    "CONCATENATION": Builtin("ConcatV2", "Concatenation"),
    "GATHER": Builtin("GatherV2", "Gather", _same("batch_dims")),
    "PACK": Builtin("Pack", "Pack", _same("axis")),
    "UNPACK": Builtin("Unpack", "Unpack", _same("axis", "num")),
    "SPLIT": Builtin("Split", "Split", {"num_split": "numSplits"}, sizes=(0,)),
    "SPLIT_V": Builtin("SplitV", "SplitV", {"num_split": "numSplits"}, sizes=(2,)),
    "PAD": Builtin("Pad", sizes=(1,), most_axes=5),
    "PADV2": Builtin("PadV2", sizes=(1,), most_axes=5),
    "MIRROR_PAD": Builtin("MirrorPad", "MirrorPad", _same("mode")),
    "SLICE": Builtin("Slice", sizes=(1, 2), most_axes=5),
    "STRIDED_SLICE": Builtin(
        "StridedSlice", "StridedSlice", _MASKS, {"offset": False}, sizes=(1, 2, 3), most_axes=5
    ),
    "SPACE_TO_BATCH_ND": Builtin("SpaceToBatchND", sizes=(1, 2), most_axes=4),
    "BATCH_TO_SPACE_ND": Builtin("BatchToSpaceND", sizes=(1, 2), most_axes=4),
    "SPACE_TO_DEPTH": Builtin("SpaceToDepth", "SpaceToDepth", _same("block_size")),
    "DEPTH_TO_SPACE": Builtin("DepthToSpace", "DepthToSpace", _same("block_size")),
    "RESIZE_BILINEAR": Builtin("ResizeBilinear", "ResizeBilinear", _RESIZING, sizes=(1,)),
    "RESIZE_NEAREST_NEIGHBOR": Builtin(
        "ResizeNearestNeighbor", "ResizeNearestNeighbor", _RESIZING, sizes=(1,)
    ),
    "FAKE_QUANT": Builtin(
        "FakeQuantWithMinMaxArgs", "FakeQuant", _same("min", "max", "num_bits", "narrow_range")
    ),
    "BATCH_MATMUL": Builtin("BatchMatMulV2", "BatchMatMul", _same("adj_x", "adj_y"), most_axes=5),
    "FULLY_CONNECTED": Builtin("MatMul", "FullyConnected", fixed={"weightsFormat": 0}),
    "CONV_2D": Builtin("Conv2D", "Conv2D"),
    "DEPTHWISE_CONV_2D": Builtin("DepthwiseConv2dNative", "DepthwiseConv2D"),
    "CONV_3D": Builtin("Conv3D", "Conv3D"),
    "TRANSPOSE_CONV": Builtin("Conv2DBackpropInput", "TransposeConv", sizes=(0,)),
    "AVERAGE_POOL_2D": Builtin("AvgPool", "Pool2D"),
    "MAX_POOL_2D": Builtin("MaxPool", "Pool2D"),
}
BUILTIN_NAMES = {builtin.op: name for name, builtin in reversed(BUILTINS.items())}
