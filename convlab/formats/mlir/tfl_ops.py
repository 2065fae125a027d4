"""The tfl dialect's vocabulary, for reading and for writing."""

import re

_RENAMED = {
    "AddV2": "add",
    "FakeQuantWithMinMaxArgs": "fake_quant",
    "RealDiv": "div",
    "Sigmoid": "logistic",
    "PRelu": "prelu",
    "ReluN1To1": "relu_n1_to_1",
    "PadV2": "padv2",
    "BatchMatMulV2": "batch_matmul",
    "Max": "reduce_max",
    "Min": "reduce_min",
    "Prod": "reduce_prod",
    "Any": "reduce_any",
    "All": "reduce_all",
}
_ALIKE = (
    "Abs AddN ArgMax ArgMin BatchToSpaceND BroadcastTo Cast Ceil Cos DepthToSpace Dequantize Elu"
    " Equal Exp ExpandDims Fill Floor FloorDiv FloorMod Greater GreaterEqual HardSwish LeakyRelu"
    " Less LessEqual Log LogSoftmax LogicalAnd LogicalNot LogicalOr Maximum Mean Minimum Mul Neg"
    " NotEqual Pack Pad Pow Quantize Range Rank Relu Relu6 Reshape ResizeBilinear"
    " ResizeNearestNeighbor ReverseV2 Round Rsqrt SelectV2 Shape Sign Sin Slice Softmax"
    " SpaceToBatchND SpaceToDepth Split SplitV Sqrt Square SquaredDifference Squeeze StridedSlice"
    " Sub Sum Tanh Tile Transpose Unpack ZerosLike"
)

# The ops that have the same operands and attributes on both sides.
TFL_NAMES = {
    op: f"tfl.{_RENAMED.get(op) or re.sub('(?<=[a-z])(?=[A-Z])', '_', op).lower()}"
    for op in (*_RENAMED, *_ALIKE.split())
}
POOLS = {"MaxPool": "tfl.max_pool_2d", "AvgPool": "tfl.average_pool_2d"}
FUSED_ACTIVATIONS = {"Relu": "RELU", "Relu6": "RELU6", "ReluN1To1": "RELU_N1_TO_1"}

# tfl.conv_2d keeps its filter as OHWI, and tfl.transpose_conv that of the forward op as IHWO.
TO_OHWI = (3, 0, 1, 2)
TO_IHWO = (2, 0, 1, 3)
