"""Graphs from elsewhere, saved as .tflite and judged by LiteRT."""

import math

import numpy as np
import pytest

import convlab as cl
from convlab.core.builder import Builder
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.core.graph import Graph
from convlab.core.node import Node, Opaque
from convlab.core.op import OPS
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Quantization, TensorType
from convlab.formats.containers.flatbuffer import read, write
from convlab.support.errors import FormatError
from tests.litert import (
    XNNPACK,
    assert_same,
    interpreter,
    litert_outputs,
    operator_names,
    operator_versions,
    saved_and_checked,
    unpacked,
)
from tests.op_cases import draw_cases

IMAGE = (None, 9, 8, 4)
RNG = np.random.default_rng(0)
MATRIX, VECTOR = RNG.standard_normal((4, 4), "float32"), RNG.uniform(1, 2, 4).astype("float32")
WINDOW = {"ksize": (1, 3, 2, 1), "strides": (1, 2, 1, 1)}


def built(layer, shape=IMAGE, **details):
    b = Builder()
    return b.build(layer(b, b.input(shape, **details)))


def checked(graph, tolerance=1e-5):
    """The names of the file's operators, once it has run right with and without XNNPACK."""
    data, feeds = saved_and_checked(graph, tolerance=tolerance), sample_inputs(graph).values()
    assert_same(litert_outputs(data, feeds, XNNPACK), litert_outputs(data, feeds), tolerance)
    return " ".join(operator_names(data))


@pytest.mark.parametrize("seed", range(60))
def test_any_convolution(seed):
    rng, b = np.random.default_rng(seed), Builder(seed)
    rank, first = int(rng.integers(2, 4)), bool(rng.integers(2))
    kernel, strides, dilations = (tuple(rng.integers(1, 4, rank).tolist()) for _ in range(3))
    explicit = tuple(map(tuple, rng.integers(-2, 4, (rank, 2)).tolist()))
    geometry = Geometry(kernel, strides, dilations, ["SAME", "VALID", explicit][seed % 3], first)
    depthwise, reads = [(False, 4), (False, 2), (False, 1), (True, 4)][
        rng.integers(4) * (rank == 2)
    ]
    sizes = (None if seed % 2 else 13,) * rank
    x = b.input((None, 4, *sizes) if first else (None, *sizes, 4))
    weights, bias = b.weights((*kernel, reads, 2 if depthwise else 8)), b.weights((8,))
    activation = [None, "Relu", "Relu6", "ReluN1To1", "Elu"][seed % 5]
    b.add_conv(Conv(x, weights, geometry, depthwise, bias if seed % 7 else None, activation))
    checked(b.build())


def transposed(b, x, sizes=(2, 18, 16, 4), **attrs):
    attrs = {"strides": (1, 2, 2, 1), "padding": "SAME", **attrs}
    return b.op("Conv2DBackpropInput", sizes, b.weights((3, 3, 4, 4)), x, **attrs)


def rows(b, x):
    return b.op("Mean", x, [1, 2])


SPELLED = {
    "CONV_2D": lambda b, x: b.conv(x, padding=[(1, 1), (1, 1)]),
    "PAD CONV_2D": lambda b, x: b.conv(x, padding="causal", dilation=2),
    "PAD STRIDED_SLICE CONV_2D": lambda b, x: b.conv(x, padding=[(-1, 2), (0, -1)]),
    "DEPTHWISE_CONV_2D": lambda b, x: b.conv(x, filters=8, groups=4),
    "TRANSPOSE CONV_2D TRANSPOSE": lambda b, x: b.conv(x, filters=2, channels_first=True),
    "ADD": lambda b, x: b.relu(b.bias_add(x, channels_first=True)),
    "MUL ADD": lambda b, x: b.op("FusedBatchNormV3", x, VECTOR, -VECTOR, VECTOR / 3, VECTOR),
    "MEAN FULLY_CONNECTED": lambda b, x: b.relu(b.bias_add(b.op("MatMul", rows(b, x), MATRIX))),
    "FULLY_CONNECTED": lambda b, x: b.bias_add(b.op("BatchMatMulV2", x, MATRIX)),
    "BATCH_MATMUL": lambda b, x: b.op("BatchMatMulV2", x, x, adj_y=True),
    "TRANSPOSE_CONV": lambda b, x: b.relu(b.bias_add(transposed(b, x))),
    "AVERAGE_POOL_2D": lambda b, x: b.op("Relu6", b.op("AvgPool", x, padding="SAME", **WINDOW)),
    "PADV2 MAX_POOL_2D": lambda b, x: b.op(
        "MaxPool", x, padding="EXPLICIT", explicit_paddings=(0, 0, 2, 0, 0, 1, 0, 0), **WINDOW
    ),
    "CONCATENATION RELU": lambda b, x: b.relu(b.op("ConcatV2", x, x, -1)),
    "FAKE_QUANT": lambda b, x: b.op("FakeQuantWithMinMaxVars", x, -1.0, 2.0, num_bits=5),
    "MUL": lambda b, x: b.mul(b.op("Identity", x), b.op("Rsqrt", b.op("AddV2", VECTOR, 1.0))),
    "RELU": lambda b, x: b.op("Identity", b.relu(x)),
    "RESHAPE": lambda b, x: b.op("Identity", x),
    "SHAPE RESHAPE": lambda b, x: b.op("Identity", b.input((None, None))),
    "SPACE_TO_BATCH_ND": lambda b, x: b.space_to_batch(x, (2, 3), [(1, 0), (0, 1)]),
}


@pytest.mark.parametrize("operators", SPELLED)
def test_spelling(operators):
    assert checked(built(SPELLED[operators])) == operators


def wide(*values):
    return np.array(values, "int64")


OTHERS = [
    lambda b, x: b.op("FakeQuantWithMinMaxArgs", x, min=-1.0, max=1.5, narrow_range=True),
    lambda b, x: b.op("FakeQuantWithMinMaxVarsPerChannel", x, -VECTOR, 2 * VECTOR),
    lambda b, x: b.conv(x, b.op("FakeQuantWithMinMaxArgs", b.weights((3, 3, 4, 2)))),
    lambda b, x: b.conv(x, b.op("Reshape", b.op("Mean", x, [0, 1]), [2, 2, 4, 2])),
    lambda b, x: b.conv(x, b.op("Reshape", b.op("Mean", x, [0, 1]), [2, 2, 4, 2]), depthwise=True),
    lambda b, x: b.op("MatMul", rows(b, x), rows(b, x), transpose_a=True),
    lambda b, x: b.op(
        "MatMul", MATRIX, b.op("Mean", x, [0, 1]), transpose_a=True, transpose_b=True
    ),
    lambda b, x: b.add(b.op("MatMul", rows(b, x), MATRIX), MATRIX[:2]),
    lambda b, x: transposed(b, x, sizes=(18, 16)),
    lambda b, x: transposed(
        b, b.transpose(x, (0, 3, 1, 2)), (2, 4, 18, 16), strides=(1, 1, 2, 2), data_format="NCHW"
    ),
    lambda b, x: b.op("MaxPool", x, ksize=(1, 1, 2, 2), strides=(1, 1, 2, 2), data_format="NCHW"),
    lambda b, x: b.batch_to_space(b.space_to_batch(x, (3,), [(1, 2)]), (3,), [(0, 1)]),
    lambda b, x: b.op("Reshape", x, wide(-1, 8)),
    lambda b, x: b.op("Reshape", x, b.op("Shape", x, out_type="int64")),
    lambda b, x: b.op("StridedSlice", x, wide(0, 1), wide(2**40, -1), wide(1, 2)),
    lambda b, x: b.op(
        "StridedSlice",
        x,
        [0, 0, 1],
        [0, 0, 2],
        [1, 1, 1],
        new_axis_mask=1,
        ellipsis_mask=2,
        shrink_axis_mask=4,
    ),
    lambda b, x: b.op("Slice", x, [0, 1, 2, 0], [-1, 3, -1, 2]),
    lambda b, x: b.op("MirrorPad", x, [[0, 0], [1, 2], [2, 0], [0, 0]], mode="SYMMETRIC"),
    lambda b, x: b.op("GatherV2", x, [3, 0, 0], -1),
    lambda b, x: b.op("ReverseV2", x, [1]),
    lambda b, x: b.op("Tile", x, [1, 2, 1, 3]),
    lambda b, x: b.op("Pack", x, x, axis=-2),
    lambda b, x: b.op("Fill", b.op("Shape", x), 2.5),
    lambda b, x: b.op("BroadcastTo", VECTOR, b.op("Shape", x)),
    lambda b, x: b.op("Range", 0, b.op("Size", x), b.op("Rank", x)),
    lambda b, x: b.op("DepthToSpace", x, block_size=2),
    lambda b, x: b.op("ResizeBilinear", b.op("Cast", x, DstT="int32"), [5, 13], align_corners=True),
    lambda b, x: b.op("ResizeNearestNeighbor", x, [5, 13], half_pixel_centers=True),
    lambda b, x: b.op("ArgMax", x, 3),
    lambda b, x: b.op("Any", b.op("Less", x, 0.0), [3], keep_dims=True),
    lambda b, x: b.op("SelectV2", b.op("Greater", x, 0.0), x, VECTOR),
    lambda b, x: b.op("ClipByValue", x, -0.5, 0.7),
    lambda b, x: b.op("AddN", x, x, VECTOR),
]


@pytest.mark.parametrize("layer", OTHERS)
def test_other_ops(layer):
    checked(built(layer))


@pytest.mark.parametrize(
    "op",
    [
        name
        for name, op in OPS.items()
        if op.role == "elementwise" and op.arity in ((1, 1), (2, 2))
        if not name.startswith(("Logical", "Cast", "Quantize", "Dequantize", "Widen"))
    ],
)
def test_every_elementwise_op(op):
    others = [VECTOR] * (OPS[op].arity[0] - 1)
    positive = op in ("Log", "Sqrt", "Rsqrt", "Log1p", "Pow", "Reciprocal")
    checked(built(lambda b, x: b.op(op, b.op("Exp", x) if positive else x, *others)), 1e-4)


@pytest.mark.parametrize("op", [*(name for name in OPS if OPS[name].decompose), "GatherNd"])
@pytest.mark.parametrize("free", [False, True])
def test_ops_that_may_be_spelled_out(op, free):
    batch_only = op in ("Resize", "ResizeNearest", "PixelShuffle", "PixelUnshuffle")
    for case in draw_cases(op, 40 if op == "Einsum" else 8):
        if free and batch_only:  # and not even that, where an operand states the batch
            graph, feeds = case.build(lambda s, c=case: s if c.operands[1:] else [None, *s[1:]])
        else:
            graph, feeds = case.build(lambda shape: [None] * len(shape) if free else shape)
        if all(graph.type(name).shape for name in graph.inputs):  # LiteRT reads () as any rank
            case.check(*litert_outputs(write(graph), feeds.values()), case.want)
        for dialect in ("tf", "tfl", "stablehlo") if not free else ():
            back = cl.from_mlir(cl.to_mlir(graph, dialect))
            case.check(*cl.run(back, dict(zip(back.inputs, feeds.values()))).values(), case.want)


def erf_gate(b, x, factor):
    return b.add(b.op("Erf", b.op("RealDiv", x, factor)), 1)


@pytest.mark.parametrize(
    ("layer", "is_gelu"),
    [
        (lambda b, x: b.mul(b.mul(x, erf_gate(b, x, 2**0.5)), 0.5), True),
        (lambda b, x: b.mul(b.mul(x, 0.5), b.op("Erfc", b.mul(b.op("Neg", x), 0.5**0.5))), True),
        (lambda b, x: b.mul(b.mul(x, erf_gate(b, x, 1.4)), 0.5), False),
        (lambda b, x: b.mul(b.mul(x, erf_gate(b, x, 2**0.5)), 0.6), False),
        (lambda b, x: b.mul(b.mul(x, erf_gate(b, b.relu(x), 2**0.5)), 0.5), False),
        (lambda b, x: b.mul(b.mul(x, 0.5), b.op("Erfc", b.mul(x, 0.5**0.5))), False),
    ],
)
def test_gelu_that_is_spelled_out_becomes_one_operator(layer, is_gelu):
    assert (checked(built(layer)) == "GELU") == is_gelu


@pytest.mark.parametrize("op", ["Erf", "Erfc"])
def test_the_error_function_at_its_ends(op):
    x = np.float32([-np.inf, -30, -3, -1e-3, -1e-42, 0, 1e-30, 0.5, 4, 1e38, np.inf])
    (y,) = litert_outputs(write(built(lambda b, x: b.op(op, x), x.shape)), [x])
    np.testing.assert_allclose(y, [*map(getattr(math, op.lower()), x)], atol=2e-7)


def test_ops_with_several_results():
    b = Builder()
    x, axis = b.input(IMAGE), b.constant(3)
    nodes = [
        Node("a", "Split", (axis, x), {"num_split": 2}, ("a", "b")),
        Node("c", "SplitV", (x, b.constant([1, -1]), axis), {"num_split": 2}, ("c", "d")),
        Node("e", "Unpack", ("a",), {"num": 2, "axis": 3}, ("e", "f")),
    ]
    assert checked(Graph([*b.build().nodes, *nodes], ["f", "d", "b"])) == "SPLIT SPLIT_V UNPACK"


def test_inputs_and_outputs_keep_their_names_and_order():
    b = Builder()
    x, unused = b.input((2, 4), name="zebra"), b.input((None,), "int32", name="unused")
    total = b.add(x, VECTOR, name="sum:0")
    outputs = [b.relu(total), x, total, b.op("Identity", total), b.constant(MATRIX)]
    graph = b.build(*outputs)
    assert checked(graph) == "ADD RELU RESHAPE"
    signatures = interpreter(write(graph)).get_signature_list()
    assert signatures == {"serving_default": {"inputs": [unused, x], "outputs": sorted(outputs)}}


def test_a_graph_without_operators():
    assert checked(built(lambda b, x: x)) == ""


def test_a_recovered_chain_can_be_resized():
    def chain(b, x):
        phases = b.space_to_batch(b.pad(x, [(4, 0)]), 2)
        return b.batch_to_space(b.conv(phases, filters=3), 2)

    graph = built(chain, (None, None, 4))
    data = write(cl.optimize(graph).graph)
    assert "SPACE_TO_BATCH_ND" not in operator_names(data)
    for shape in ((1, 6, 4), (3, 40, 4)):
        x = RNG.standard_normal(shape, "float32")
        assert_same(litert_outputs(data, [x], XNNPACK), cl.run(graph, {"x": x}).values())


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(("depthwise", "reads"), [(False, 4), (False, 2), (True, 4)])
def test_dynamic_range_weights_stay_int8_in_a_dilated_convolution(per_channel, depthwise, reads):
    scales = tuple((VECTOR / 128).tolist()) if per_channel else (1 / 128,)
    quant = Quantization("int8", scales, (0,) * len(scales), 3 if per_channel else None)
    values = RNG.integers(-127, 128, (3, 3, reads, 4), "int8")
    graph = built(
        lambda b, x: b.conv(
            x, b.constant(values, quant=quant), dilation=(3, 2), padding="SAME", depthwise=depthwise
        )
    )
    checked(graph, tolerance=0.03)  # LiteRT rounds the input to 8 bits
    weights = [n.attrs["value"] for n in read(write(graph)).nodes if n.op == "Const"]
    assert [w.dtype for w in weights if w.ndim == 4] == ["int8"]


def test_half_precision_weights_stay_so():
    half = RNG.standard_normal((3, 2, 4, 5)).astype("float16")
    graph = built(lambda b, x: b.conv(x, b.op("Cast", half, DstT="float32")))
    assert checked(graph) == "DEQUANTIZE CONV_2D"
    assert half.transpose(3, 0, 1, 2).tobytes() in write(graph)


def test_equal_buffers_are_shared_and_all_are_aligned():
    b = Builder()
    x, weights = b.input(IMAGE), RNG.standard_normal((1, 1, 4, 3), "float32")
    data = write(b.build(b.conv(x, weights), b.conv(x, weights.copy()), b.add(x, 1), b.mul(x, 2)))
    buffers = [buffer.data for buffer in unpacked(data).buffers[1:]]
    start = np.frombuffer(data, "uint8").ctypes.data
    assert sorted(map(len, buffers)) == [4, 4, 12, 48]
    assert {(buffer.ctypes.data - start) % 16 for buffer in buffers} == {0}


def test_operator_versions():
    def versions(*details):
        return operator_versions(write(built(*details)))

    assert versions(lambda b, x: b.conv(x, depthwise=True)) == [("DEPTHWISE_CONV_2D", 1)]
    assert versions(lambda b, x: b.conv(x, depthwise=True, dilation=2)) == [
        ("DEPTHWISE_CONV_2D", 2)
    ]
    assert versions(lambda b, x: b.conv(x, groups=2, filters=2)) == [("CONV_2D", 6)]
    assert versions(lambda b, x: b.conv(x, padding=[(-1, 1)] * 3), (1, 5, 5, 5, 1)) == [
        ("PAD", 4),
        ("STRIDED_SLICE", 4),
        ("CONV_3D", 1),
    ]


def test_a_cut_graph():
    graph = built(lambda b, x: b.relu(b.op("Tanh", b.conv(x, name="middle"), name="end")))
    assert checked(read(write(graph)).cut(["middle"], ["end"])) == "TANH"


def skewed(b, x):
    weights = b.constant(np.ones((1, 1, 4, 1), "int8"), quant=Quantization("int8", (1.0,), (3,)))
    return b.op("Conv2D", x, weights, quant=b.type(x).quant)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (built(lambda b, x: b.space_to_batch(x, 2), (1, 4, 4, 4, 1)), "up to 4 axes"),
        (built(lambda b, x: b.space_to_batch(x, (2,)), (1, 4)), "one or two axes"),
        (built(lambda b, x: b.conv(x, groups=2, filters=2), (1, 4, 4, 4, 4)), "no groups"),
        (built(lambda b, x: b.op("UnsortedSegmentSum", x, [0], 1)), "no such operator"),
        (built(lambda b, x: b.conv(x), dtype="float64"), "cannot compute float64"),
        (built(lambda b, x: b.relu(x), dtype="float64"), "computes in float32"),
        (built(skewed, quant=Quantization("int8", (1.0,), (0,))), "with zero point 0"),
        (Graph([Node("x", "Placeholder")], ["x"]), "rank of input 'x'"),
        (
            Graph([Node("y", "Odd", opaque=Opaque("graphdef", (TensorType("float32", ()),)))], "y"),
            r"node 'y' \(Odd\) cannot be written",
        ),
    ],
)
def test_what_litert_lacks_is_refused(graph, message):
    with pytest.raises(FormatError, match=message):
        write(graph)


@pytest.mark.parametrize("multiplier", [1, 3])
@pytest.mark.parametrize("quant", [cl.Quantization("int8", (0.1,), (0,)), None])
def test_a_single_scale_may_be_along_any_axis(multiplier, quant):
    b = cl.Builder()
    values = np.arange(1, multiplier + 1, dtype="int8").reshape(1, 1, 1, -1)
    weights = b.constant(values, "w", cl.Quantization("int8", (0.25,), (0,), 2))
    x = b.input((1, 5, 5, 1))
    x = b.op("Quantize", x, quant=quant) if quant else x
    y = b.op("DepthwiseConv2dNative", x, weights, strides=(1,) * 4, padding="VALID", quant=quant)
    saved_and_checked(b.build(y))
