"""The XNNPACK delegate, which LiteRT uses by default. What it does not take runs in slower kernels.

The table follows the delegate's README, tflite/delegates/xnnpack/README.md, with what later
releases have added. tests/oracle holds it to the operators that LiteRT really hands over.
"""

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.tensors import format_shape
from convlab.targets.limits import Limit
from convlab.targets.target import Target, op_table

_MOST_JOINED, _MOST_SPLIT = 5, 4

_OPS = {
    "float32 int8 uint8": """
        Conv2D DepthwiseConv2dNative Conv2DBackpropInput MatMul MaxPool Mean Sum Max Min
        AddV2 BiasAdd Sub Mul LeakyRelu Sigmoid Tanh ResizeBilinear
        Reshape ExpandDims Squeeze Transpose ConcatV2 Split Pad Slice StridedSlice
        SpaceToDepth DepthToSpace""",
    "float32 int8": "Elu",
    "float32": """
        AvgPool BatchMatMulV2 Softmax Relu Relu6 ReluN1To1 PRelu HardSwish Gelu
        Abs Ceil Floor Round Neg Cos Sin Exp Log Sqrt Rsqrt Square
        RealDiv Maximum Minimum SquaredDifference
        FusedBatchNormV3 LayerNorm InstanceNorm ClipByValue Reciprocal Softplus Softsign Log1p
        HardSigmoid Mish Swish SoftmaxAlong""",
    "int8 uint8": "Quantize Dequantize",
}
_PARAMETRIZED = """
    Conv2D DepthwiseConv2dNative Conv2DBackpropInput Mean Sum Max Min ResizeBilinear Reshape
    Transpose Pad Slice
"""


def _skipping_pool(graph: Graph, node: Node) -> object:
    window, strides = node.attrs["ksize"], node.attrs["strides"]
    skips = any(stride > size for size, stride in zip(window, strides))
    return skips and f"strides {format_shape(strides)} beyond its window {format_shape(window)}"


def _fancy_slice(graph: Graph, node: Node) -> object:
    rank, steps = len(graph.type(node.inputs[0]).shape or ()), graph.known(node.inputs[3])
    if any(node.attrs[f"{mask}_mask"] for mask in ("ellipsis", "new_axis", "shrink_axis")):
        return "axes dropped or added"
    return (steps is None or steps.tolist() != [1] * rank) and "steps other than 1 on each axis"


def _computed_slope(graph: Graph, node: Node) -> object:
    return not graph.tensor(node.inputs[1]).constant and "a slope that is computed at run time"


def _unlike_scales(graph: Graph, node: Node) -> object:
    result, *operands = (graph.type(name).quant for name in (node.output, *node.inputs))
    ratios = (quant.scales[0] / result.scales[0] for quant in operands if quant and result)
    unlike = any(not 1 / 1024 <= ratio < 256 for ratio in ratios)
    return unlike and "an operand whose scale is too far from the result's"


def _most_parts(most: int) -> Limit:
    def test(graph: Graph, node: Node) -> object:
        parts = max(len(node.inputs) - 1, len(node.outputs))
        return parts > most and f"{parts} parts"

    return Limit(f"up to {most} parts", test)


def _unsaid_reshape(graph: Graph, node: Node) -> object:
    """convlab writes these as RESHAPE where a constant shape will do, unless a file had them."""
    shape = graph.type(node.output).shape or ()
    free = sum(not isinstance(size, int) for size in shape)
    origin = graph.metadata.get("tflite")
    own = origin and any(origin.had(node.output, name) for name in ("EXPAND_DIMS", "SQUEEZE"))
    return (free > 1 or own) and "no RESHAPE in its place"


_AS_RESHAPE = Limit("only as RESHAPE", _unsaid_reshape, ("view-as-reshape",))
_LIKE_SCALES = Limit("scales from 1/1024 to below 256 times the result's", _unlike_scales)

XNNPACK = Target(
    "xnnpack",
    op_table(_OPS),
    "LiteRT's default delegate. What it lacks runs in LiteRT's own kernels.",
    {
        **dict.fromkeys(_PARAMETRIZED.split(), "constant parameters"),
        **dict.fromkeys(("MaxPool", "AvgPool"), Limit("no gaps between windows", _skipping_pool)),
        **dict.fromkeys(("ExpandDims", "Squeeze"), _AS_RESHAPE),
        **dict.fromkeys(("AddV2", "BiasAdd", "Sub"), _LIKE_SCALES),
        "StridedSlice": ["constant parameters", Limit("plain bounds", _fancy_slice)],
        "PRelu": Limit("a constant slope", _computed_slope),
        "ConcatV2": _most_parts(_MOST_JOINED),
        "Split": _most_parts(_MOST_SPLIT),
    },
    ".tflite",
)
