"""TFLite Micro with its reference kernels.

The ops are those of its Python interpreter's resolver, python_ops_resolver.cc, and the types and
limits those of the kernels in tensorflow/lite/micro/kernels. The tests hold both to it.
"""

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.sizes import evaluate, unknowns
from convlab.targets.limits import Limit
from convlab.targets.target import ANY, Target, op_table

_MOST_JOINED, _MOST_SLICED_AXES = 10, 4

_OPS = {
    ANY: "Reshape Squeeze Shape BroadcastTo ReverseV2 Fill",
    "float32 int8 int16 int32": """
        AddV2 BiasAdd Sub Mul Maximum Minimum ConcatV2 Pack Unpack Pad PadV2 Slice Split SplitV
        StridedSlice""",
    "float32 int8 int16": """
        Conv2D DepthwiseConv2dNative Conv2DBackpropInput MatMul BatchMatMulV2 AvgPool MaxPool Mean
        Sum Abs Relu Relu6 LeakyRelu Sigmoid Tanh Softmax ExpandDims Transpose
        ResizeNearestNeighbor""",
    "float32 int8 int32 bool": "Equal NotEqual",
    "float32 int8 int32": """
        RealDiv SquaredDifference Greater GreaterEqual Less LessEqual""",
    "float32 int8": """
        ArgMax ArgMin Max Min Elu HardSwish PRelu Rsqrt LogSoftmax L2Normalize SelectV2 GatherV2
        GatherNd MirrorPad ResizeBilinear SpaceToBatchND BatchToSpaceND SpaceToDepth
        DepthToSpace""",
    "float32 int32": "AddN Cast",
    "float32": """
        Ceil Floor Round Neg Cos Sin Exp Log Sqrt Square FloorDiv FloorMod ZerosLike
        FusedBatchNormV3 LayerNorm InstanceNorm ClipByValue Reciprocal Softplus Softsign Selu Log1p
        DivNoNan OnesLike HardSigmoid Mish Swish SoftmaxAlong LogSoftmaxAlong PixelShuffle
        PixelUnshuffle TruncateDiv""",
    "int8 uint8 int16": "Quantize Dequantize",
    "bool": "LogicalAnd LogicalOr LogicalNot All",
}
# It has these too, but convlab only carries them along, and so cannot tell whether they run.
_CARRIED = """
    ASSIGN_VARIABLE BROADCAST_ARGS CALL_ONCE CUMSUM IF L2_POOL_2D READ_VARIABLE SVDF
    UNIDIRECTIONAL_SEQUENCE_LSTM VAR_HANDLE WHILE
"""


def _free_sizes(graph: Graph, node: Node) -> object:
    held = graph.type(node.output)
    fixed = held.shape is not None and all(isinstance(size, int) for size in held.shape[1:])
    return not fixed and f"free sizes beyond the batch, as in {held}; give it a shape"


def _understated(graph: Graph, node: Node) -> object:
    """A file states each free size as 1, and the runtime goes by that."""
    batches = [(graph.type(x).shape or (1,))[0] for x in graph.inputs]
    ones = dict.fromkeys(unknowns(*batches), 1)
    sizes = (size for y in node.outputs for size in graph.type(y).shape or ())
    free = (size for size in sizes if unknowns(size) and unknowns(size) <= ones.keys())
    wrong = any(evaluate(size // 1, ones) != 1 for size in free)
    return wrong and "a multiple of the free batch as a size; give the input a shape"


def _padded_integers(graph: Graph, node: Node) -> object:
    """The kernel pads with the stored value 0, and not with the zero point."""
    quant, paddings = graph.type(node.output).quant, graph.known(node.inputs[2])
    wrong = quant and any(quant.zero_points) and (paddings is None or paddings.any())
    return wrong and "paddings and a zero point, of which it computes wrong values"


def _fancy_slice(graph: Graph, node: Node) -> object:
    rank = len(graph.type(node.inputs[0]).shape or ())
    plain = not (node.attrs["ellipsis_mask"] or node.attrs["new_axis_mask"])
    if rank > _MOST_SLICED_AXES:
        return f"{rank} axes"
    return not (plain and graph.type(node.inputs[1]).shape == (rank,)) and "axes left out or added"


_NARROW_RESULT = Limit(
    "no int64 result",
    lambda graph, node: graph.type(node.output).dtype == "int64" and "int64 results",
)
_SIGNED_FROM_FLOATS = Limit(
    "no uint8 from floats",
    lambda graph, node: (
        graph.type(node.inputs[0]).is_float
        and graph.type(node.output).dtype == "uint8"
        and "a float input and a uint8 result"
    ),
)
_ONE_SCALE = Limit(
    "one scale",
    lambda graph, node: (
        any((q := graph.type(x).quant) and len(q.scales) > 1 for x in (*node.inputs, node.output))
        and "a scale for each channel"
    ),
)
_NARROW_INDICES = Limit(
    "no int64 indices",
    lambda graph, node: graph.type(node.inputs[1]).dtype == "int64" and "int64 indices",
)
_FEW_PARTS = Limit(
    f"up to {_MOST_JOINED} parts",
    lambda graph, node: len(node.inputs) - 1 > _MOST_JOINED and f"{len(node.inputs) - 1} parts",
)

MICRO = Target(
    "micro",
    op_table(_OPS) | dict.fromkeys(_CARRIED.split(), (ANY,)),
    "TFLite Micro, with its reference kernels.",
    {
        ANY: ["float32 weights", Limit("free sizes that are 1 at batch 1", _understated)],
        "Placeholder": Limit("fixed sizes", _free_sizes),
        "SpaceToBatchND": Limit("no paddings with a zero point", _padded_integers),
        "StridedSlice": Limit(f"bounds for each of up to {_MOST_SLICED_AXES} axes", _fancy_slice),
        "ConcatV2": _FEW_PARTS,
        "Quantize": [_SIGNED_FROM_FLOATS, _ONE_SCALE],
        "Dequantize": _ONE_SCALE,
        **dict.fromkeys(("GatherV2", "GatherNd"), _NARROW_INDICES),
        **dict.fromkeys(("ArgMax", "ArgMin", "Cast"), _NARROW_RESULT),
    },
    ".tflite",
)
