"""Files that convlab did not write: they read right, and come out of the writer whole."""

import io
import zipfile

import numpy as np
import pytest

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.containers.flatbuffer import read, write
from convlab.support.errors import ConvlabWarning
from tests.litert import (
    File,
    assert_same,
    interpreter,
    litert_outputs,
    operator_names,
    table,
    unpacked,
)

RNG = np.random.default_rng(0)
STRIDES = {"strideH": 1, "strideW": 1}


def floats(*shape):
    return RNG.standard_normal(shape, "float32")


def round_trip(data, runs=True):
    """The graph, once the file, its copy and (if it `runs`) the graph have agreed."""
    graph = read(data)
    copy, feeds = write(graph), sample_inputs(graph)
    wanted = litert_outputs(data, feeds.values())
    assert operator_names(copy) == operator_names(data)
    assert_same(litert_outputs(copy, feeds.values()), wanted, tolerance=0)
    if runs:
        assert_same(cl.run(graph, feeds).values(), wanted)
    return graph


def ops(graph):
    return [node.op for node in graph.nodes if node.op not in ("Const", "Placeholder")]


def convolved(f, x, weights, **options):
    options = table("Conv2DOptions", **(STRIDES | options))
    return f.op("CONV_2D", [x, weights, f.constant(floats(2))], f.tensor([]), options)


def test_a_convolution_has_tensorflows_layout():
    f, weights = File(), floats(2, 3, 1, 4)
    x = f.input([1, 9, 8, 4], shapeSignature=[-1, -1, 8, 4])
    options = {"strideW": 2, "dilationHFactor": 3, "fusedActivationFunction": 3}
    graph = round_trip(f.finish(convolved(f, x, f.constant(weights, name="w"), **options)))
    conv = graph.conv(graph.nodes[-1])
    assert (conv.geometry.strides, conv.geometry.dilations) == ((1, 2), (3, 1))
    assert (conv.filter, conv.activation) == ("w", "Relu6")
    assert np.array_equal(graph.known("w"), weights.transpose(1, 2, 3, 0))
    assert str(graph.type(graph.outputs[0])) == "float32 N×H×4×2"
    assert interpreter(write(graph)).get_input_details()[0]["shape"].tolist() == [1, 9, 8, 4]


def test_a_filter_that_is_also_data_or_is_computed():
    f = File()
    x, weights = f.input([1, 5, 5, 3]), f.constant(floats(2, 2, 2, 3))
    scaled = f.op("MUL", [weights, f.input([3])], f.tensor([2, 2, 2, 3]))
    graph = round_trip(f.finish(convolved(f, x, weights), convolved(f, x, scaled), weights))
    assert ops(graph) == ["Mul", "_FusedConv2D", "Transpose", "_FusedConv2D"]


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_a_filter_behind_dequantize(dtype):
    f, stored = File(), (floats(2, 3, 3, 3) * 30).astype(dtype)
    weights = f.constant(stored, scales=[0.5, 0.25] if dtype == "int8" else None, name="stored")
    wide = f.op("DEQUANTIZE", [weights], f.tensor([2, 3, 3, 3]))
    x = f.op("TANH", [f.input([1, 5, 5, 3])], f.tensor([]))
    graph = round_trip(f.finish(convolved(f, x, wide)))
    assert (graph.type("stored").dtype, graph.type("stored").shape) == (dtype, (3, 3, 3, 2))


def test_a_depthwise_filter_with_a_multiplier_and_a_scale_for_each_output():
    f, scales = File(), RNG.uniform(0.002, 0.01, 6).astype("float32")
    x = f.input([1, 6, 6, 3], "int8", [0.5], 3)
    weights = f.constant(RNG.integers(-127, 128, (1, 2, 2, 6), "int8"), scales=scales, axis=3)
    bias = f.constant(np.arange(6, dtype="int32"), scales=scales / 2)
    options = table("DepthwiseConv2DOptions", depthMultiplier=2, **STRIDES)
    y = f.op("DEPTHWISE_CONV_2D", [x, weights, bias], f.tensor([], "int8", [1.0]), options)
    graph = round_trip(f.finish(y))
    assert graph.type(graph.nodes[-1].inputs[1]).shape == (2, 2, 1, 6)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("biased", [False, True])
def test_fully_connected_on_more_than_two_axes(keep, biased):
    f = File()
    x = f.input([1, 3, 4], shapeSignature=[-1, 3, 4])
    operands = [
        x,
        f.constant(floats(5, 4 if keep else 12)),
        f.constant(floats(5)) if biased else -1,
    ]
    options = table("FullyConnectedOptions", keepNumDims=keep, fusedActivationFunction=1)
    round_trip(f.finish(f.op("FULLY_CONNECTED", operands, f.tensor([]), options)))


def test_fused_and_separate_activations_stay_as_they_were():
    f = File()
    x = f.input([7])
    y = f.op("ADD", [x, x], f.tensor([7]), table("AddOptions", fusedActivationFunction=2))
    y = f.op("RELU", [f.op("MUL", [y, x], f.tensor([7]))], f.tensor([7]))
    assert ops(round_trip(f.finish(y))) == ["AddV2", "ReluN1To1", "Mul", "Relu"]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_relu_0_to_1(dtype):
    f, scales = File(), [[0.02], [0.005]] if dtype == "int8" else [None, None]
    x = f.input([500], dtype, scales[0])
    round_trip(f.finish(f.op("RELU_0_TO_1", [x], f.tensor([500], dtype, scales[1], -100))))


def test_a_reshape_with_its_shape_in_the_options():
    f = File()
    options = table("ReshapeOptions", newShape=[3, -1])
    round_trip(f.finish(f.op("RESHAPE", [f.input([2, 6])], f.tensor([3, 4]), options)))


def test_equal_and_empty_names():
    f = File()
    spare = f.constant(floats(3), name="x")
    x, other = f.input([3], name="x"), f.input([3], name="x")
    y = f.op("SUB", [x, other], f.tensor([3], name="x_1"))
    graph = round_trip(f.finish(f.op("MUL", [y, spare], f.tensor([3], name=""))))
    assert (graph.inputs, graph.outputs) == (("x", "x_2"), ("tensor_4",))
    lite = interpreter(write(graph))
    ends = lite.get_input_details() + lite.get_output_details()
    assert [end["name"] for end in ends] == ["x", "x", ""]


def test_unknown_operators_and_further_subgraphs_are_carried():
    f = File()
    x, flag = f.input([4]), f.constant(np.array([True]))
    sums = f.op(
        "CUMSUM",
        [x, f.constant(np.array(0, "int32"))],
        f.tensor([4]),
        table("CumsumOptions", reverse=True),
    )
    branches = table("IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=1)
    f.subgraph.outputs = [f.op("IF", [flag, sums], f.tensor([4]), branches)]
    f.start_subgraph()
    data = f.finish(f.op("MUL", [f.input([4]), f.constant(floats(4))], f.tensor([4])))
    assert ops(round_trip(data)) == ["CUMSUM", "IF"]


def test_resource_variables_keep_their_order():
    f = File()
    x = f.input([4])
    handle = f.op(
        "VAR_HANDLE", [], f.tensor([], "resource"), table("VarHandleOptions", sharedName="v")
    )
    f.op("ASSIGN_VARIABLE", [handle, f.op("TANH", [x], f.tensor([4]))])
    first = f.op("READ_VARIABLE", [handle], f.tensor([4]))
    f.op("ASSIGN_VARIABLE", [handle, x])
    second = f.op("READ_VARIABLE", [handle], f.tensor([4]))
    data = f.finish(f.op("SUB", [first, second], f.tensor([4])))
    graph = round_trip(data, runs=False)
    assert operator_names(write(cl.optimize(graph).graph)) == operator_names(data)


def test_a_variable_tensor():
    f = File()
    weights = [f.constant(floats(*shape)) for shape in ((3, 4), (3, 3), (3,))]
    operands = [f.input([1, 4]), *weights, f.tensor([1, 3], isVariable=True)]
    data = f.finish(f.op("RNN", operands, f.tensor([1, 3]), table("RNNOptions")))
    assert ops(round_trip(data, runs=False)) == ["Variable", "RNN"]


def test_a_custom_operator_keeps_its_options_and_absent_inputs():
    f = File()
    x = f.input([2])
    y = f.op("CUSTOM", [-1, x], f.tensor([5], name="y"), custom="Relu", customOptions=[1, 2, 3])
    graph = read(f.finish(y))
    assert (ops(graph), str(graph.type("y"))) == (["tfl.Relu"], "float32 5")
    model = unpacked(write(graph))
    (operator,) = model.subgraphs[0].operators
    assert (list(operator.inputs), list(operator.customOptions)) == ([-1, 0], [1, 2, 3])
    assert model.operatorCodes[0].customCode == b"Relu"


def softmax(beta, shape):
    f = File()
    options = table("SoftmaxOptions", beta=beta)
    return f.finish(f.op("SOFTMAX", [f.input([4])], f.tensor(shape), options))


def test_an_operator_that_is_not_understood_is_carried_with_a_warning():
    with pytest.warns(ConvlabWarning, match="expected beta 1"):
        assert ops(round_trip(softmax(2.0, [4]), runs=False)) == ["SOFTMAX"]


def test_operands_overrule_a_stated_shape_as_in_litert():
    with pytest.warns(ConvlabWarning, match="the file states float32 5"):
        assert ops(round_trip(softmax(1.0, [5]))) == ["Softmax"]


def test_a_buffer_behind_the_flatbuffer():
    f, values = File(), floats(4)
    f.model.buffers.append(table("Buffer", offset=1024, size=16))
    y = f.op("ADD", [f.input([4]), f.tensor([4], buffer=1, name="c")], f.tensor([4]))
    graph = round_trip(f.finish(y).ljust(1024, b"\0") + values.tobytes())
    assert np.array_equal(graph.known("c"), values)


def described_model(*metadata):
    f = File()
    x = f.input([4], name="in")
    y = f.op("NEG", [f.op("TANH", [x], f.tensor([4], name="middle"))], f.tensor([4], name="out"))
    ends = {
        side: [table("TensorMap", name=name, tensorIndex=index)]
        for side, name, index in (("inputs", "audio", x), ("outputs", "scores", y))
    }
    f.model.description = "a model"
    f.model.signatureDefs = [table("SignatureDef", signatureKey="classify", **ends)]
    f.model.metadata = [table("Metadata", name=n, buffer=f.buffer(b"content")) for n in metadata]
    return f.finish(y)


def test_signatures_metadata_and_appended_files_are_kept():
    file = io.BytesIO(described_model("TFLITE_METADATA"))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    data = write(round_trip(file.getvalue()))
    signatures, model = interpreter(data).get_signature_list(), unpacked(data)
    assert signatures == {"classify": {"inputs": ["audio"], "outputs": ["scores"]}}
    assert model.description == b"a model"
    stored = [(entry.name, bytes(model.buffers[entry.buffer].data)) for entry in model.metadata]
    assert stored == [(b"TFLITE_METADATA", b"content")]
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert archive.read("labels.txt") == b"cat\ndog\n"
    # Readers in C++ take the directory's offset as it stands, without Python's correction.
    directory = int.from_bytes(data[-6:-2], "little")
    assert data[directory : directory + 4] == b"PK\1\2"


def test_a_signature_follows_a_cut():
    data = write(read(described_model()).cut(outputs=["middle"]))
    runner = interpreter(data).get_signature_runner("classify")
    assert_same([runner(audio=np.ones(4, "float32"))["middle"]], [np.tanh(np.ones(4, "float32"))])


def test_a_memory_plan_for_the_old_tensors_is_dropped_with_a_warning():
    graph = read(described_model("OfflineMemoryAllocation"))
    with pytest.warns(ConvlabWarning, match="OfflineMemoryAllocation"):
        assert not unpacked(write(graph)).metadata
