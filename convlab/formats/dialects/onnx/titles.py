"""A graph that was read from ONNX, in ONNX's own words."""

from convlab.core.graph import Graph, sole_reader
from convlab.core.node import Node
from convlab.core.op import role
from convlab.formats.dialects.onnx.table import ELEMENTWISE, FORMAT, REDUCTIONS, SourceNode

_SAME_AS = {
    "AveragePool": "AvgPool AvgPool3D AvgPoolND",
    "BatchNormalization": "FusedBatchNormV3",
    "Add": "BiasAdd",
    "Clip": "ClipByValue Relu6 ReluN1To1",
    "Concat": "ConcatV2",
    "ConstantOfShape": "Fill",
    "DepthToSpace": "PixelShuffle",
    "DequantizeLinear": "Dequantize",
    "Div": "RealDiv FloorDiv TruncateDiv",
    "Expand": "BroadcastTo",
    "Gather": "GatherV2",
    "GatherND": "GatherNd",
    "InstanceNormalization": "InstanceNorm",
    "LayerNormalization": "LayerNorm",
    "LogSoftmax": "LogSoftmaxAlong",
    "LRN": "LocalResponseNorm",
    "MatMul": "BatchMatMulV2",
    "Max": "Maximum",
    "MaxPool": "MaxPool3D MaxPoolND",
    "Min": "Minimum",
    "Pad": "EdgePad MirrorPad PadV2",
    "QuantizeLinear": "Quantize",
    "Resize": "ResizeNearest",
    "Slice": "StridedSlice",
    "Softmax": "SoftmaxAlong",
    "SpaceToDepth": "PixelUnshuffle",
    "Split": "SplitV",
    "Unsqueeze": "ExpandDims",
}
_TITLES = {ours: theirs for theirs, ours in (ELEMENTWISE | REDUCTIONS).items()} | {
    ours: theirs for theirs, names in _SAME_AS.items() for ours in names.split()
}
_ONE_OF_SEVERAL = {"GlobalAveragePool": "Mean", "GlobalMaxPool": "Max", "Flatten": "Reshape"}


def source_node(graph: Graph, tensor: str) -> SourceNode:
    """The ONNX node that computed the tensor; its fields are empty if none did."""
    found = graph.metadata[FORMAT].nodes.get(tensor) if FORMAT in graph.metadata else None
    return found or SourceNode()


def op_title(graph: Graph, node: Node) -> str:
    """The op's name, which is ONNX's if the graph comes from there."""
    if FORMAT not in graph.metadata or node.opaque:
        return node.op
    if role(node) == "conv":
        return "ConvTranspose" if graph.conv(node).transposed else "Conv"
    was = source_node(graph, node.output).op
    return was if _ONE_OF_SEVERAL.get(was) == node.op else _TITLES.get(node.op, node.op)


def series_views(graph: Graph, node: Node) -> tuple[Node, Node] | None:
    """The ExpandDims and the Squeeze with which a convolution is one 1-D Conv of ONNX."""
    if FORMAT not in graph.metadata or role(node) != "conv":
        return None
    conv = graph.conv(node)
    before, after = graph.node(conv.x), sole_reader(graph, node.output)
    if not after or (before.op, after.op, conv.geometry.kernel[0]) != ("ExpandDims", "Squeeze", 1):
        return None
    added, axis = graph.known(before.inputs[1]), conv.geometry.axes[0]
    same_axis = added is not None and (added.item(),) == (axis,) == after.attrs["squeeze_dims"]
    inside = {node, *size_arithmetic(graph, node)}
    private = inside.issuperset(graph.consumers(conv.x)) and conv.x not in graph.outputs
    own = source_node(graph, conv.x).op == "Unsqueeze"  # the file has the views too
    return (before, after) if same_axis and private and not own else None


def size_arithmetic(graph: Graph, node: Node) -> list[Node]:
    """The nodes that only work out the sizes of a ConvTranspose's result, as ONNX does itself."""
    if FORMAT not in graph.metadata or role(node) != "conv" or not graph.conv(node).sizes:
        return []
    conv = graph.conv(node)
    nodes, tensor = [], conv.sizes or ""
    for op in ("AddV2", "Mul", "Shape"):
        if graph.node(tensor).op != op or source_node(graph, tensor).op:
            return []
        nodes.append(graph.node(tensor))
        tensor = nodes[-1].inputs[0]
    private = all(len(graph.consumers(each.output)) == 1 for each in nodes)
    return nodes if private and tensor == conv.x else []
