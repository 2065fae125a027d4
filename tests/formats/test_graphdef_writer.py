import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto.graph_pb2 import GraphDef

import convlab as cl
from convlab.core.node import Opaque
from convlab.formats.files import decode, encode
from convlab.models import sample_model
from convlab.support.errors import FormatError
from tests.graphdefs import FLOAT, const, node, parsed, placeholder
from tests.op_cases import CASES, draw_cases


def round_trip(graph, name="model.pb"):
    return decode(encode(graph, name), name)


@pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")
@pytest.mark.parametrize("op", sorted(op for op in CASES if "Backprop" not in op))
def test_every_op_survives_a_round_trip(op):
    for case in draw_cases(op, 8 if "Conv" in op else 2):
        graph, feeds = case.build()
        results = cl.run(round_trip(graph), feeds).values()
        for got, want in zip(results, case.results, strict=True):
            case.check(got, want)


@pytest.mark.parametrize("name", ["model.pb", "model.pbtxt"])
def test_a_model_is_read_back_as_it_was(name):
    graph = cl.load(sample_model("keras_tcn.pb"))
    again = round_trip(graph, name)
    assert sorted(repr(again).splitlines()) == sorted(repr(graph).splitlines())
    assert encode(again, name) == encode(graph, name)
    np.testing.assert_array_equal(*(cl.run(g)["Identity"] for g in (graph, again)))


def test_outputs_that_are_not_the_sinks_and_the_order_of_inputs_are_kept():
    b = cl.Builder()
    p, q = b.input([2], name="p"), b.input([2], name="q")
    inner = b.add(p, q)
    graph = b.build(b.relu(inner), inner, p, inner).cut(inputs=["q", "p"])
    again = round_trip(graph)
    assert (again.inputs, again.outputs) == (("q", "p"), ("relu", "add", "p", "add"))


def test_names_that_tensorflow_forbids():
    b = cl.Builder()
    y = b.input([2], name="serving_default_x:0")
    for name in ("a;b", "a_b", "%3", "_hidden", "größe 1", "call:1"):
        y = b.op("Neg", y, name=name)
    names = [node.name for node in round_trip(b.build()).nodes]
    assert names == ["serving_default_x", "a_b_1", "a_b", "n_3", "n_hidden", "gr__e_1", "call_1"]


def test_unknown_ops_the_library_and_the_versions_are_carried_over():
    unknown = node("call", "PartitionedCall", "kept", "text", T=FLOAT, f='func { name: "body" }')
    rest = 'library { function { signature { name: "body" } } } versions { producer: 1882 }'
    graph = parsed(
        placeholder("x", 2),
        node("kept", "Neg", "x"),
        const("text", [], r'string_val: "\377"', "DT_STRING"),
        unknown,
        node("y", "Relu", "call:1"),
        rest,
    )
    written = GraphDef.FromString(encode(cl.optimize(graph).graph, "model.pb"))
    want, nodes = text_format.Parse(unknown + rest, GraphDef()), {n.name: n for n in written.node}
    assert (written.library, written.versions) == (want.library, want.versions)
    assert nodes["call"] == want.node[0]
    assert nodes["text"].attr["value"].tensor.string_val == [b"\xff"]
    assert nodes["y"].input == ["call:1"]


@pytest.mark.parametrize(
    ("shape", "options", "gap"),
    [
        ([1, 2, 9, 9], {"channels_first": True}, "Conv2D with channels first"),
        ([1, 9, 9, 2], {"depthwise": True, "stride": (1, 2)}, "unequal strides"),
        ([1, 9, 9, 9, 2], {"groups": 2, "filters": 2}, "grouped Conv3D"),
    ],
)
def test_a_warning_names_what_the_cpu_kernels_reject(shape, options, gap):
    b = cl.Builder()
    b.conv(b.input(shape), **options)
    with pytest.warns(cl.ConvlabWarning, match=f"{gap} .'conv'"):
        encode(b.build(), "model.pb")


def test_a_grouped_conv2d_gets_its_bias_from_an_add(recwarn):
    b = cl.Builder()
    y = b.conv(b.input([1, 9, 9, 2]), groups=2, filters=2)
    assert round_trip(b.build(b.bias_add(y))).nodes[-1].op == "AddV2" and not recwarn


@pytest.mark.filterwarnings("error")
def test_a_dilated_conv2d_needs_no_warning():
    graph = cl.optimize(cl.load(sample_model())).graph
    assert cl.compare(graph, round_trip(graph)).agrees


def test_what_a_graphdef_cannot_hold_is_refused():
    b = cl.Builder()
    b.input([2], quant=cl.Quantization("int8", (0.5,), (0,)))
    with pytest.raises(FormatError, match=r"model\.pb: node 'x'.*save as \.tflite"):
        encode(b.build(), "model.pb")
    foreign = cl.Node("y", "CUSTOM", opaque=Opaque("tflite", (cl.TensorType("float32", ()),)))
    with pytest.raises(FormatError, match="as tflite only"):
        encode(cl.Graph([foreign], ["y"]), "model.pb")
    b = cl.Builder()
    cropping = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, -1, 0, 0, 0, 0, 0)}
    weights, dy = b.weights([1, 1, 1, 1]), b.input([1, 2, 3, 1])
    b.op("Conv2DBackpropInput", b.input([4], "int32", "sizes"), weights, dy, **cropping)
    with pytest.raises(FormatError, match="TensorFlow has no padding"):
        encode(b.build(), "model.pb")


def test_a_transposed_convolution_whose_sizes_only_a_run_tells():
    b = cl.Builder()
    sizes = b.input([None], "int32", "sizes")
    b.op("Conv2DBackpropInput", sizes, b.weights([2, 2, 1, 1]), b.input([1, 2, 2, 1]), name="y")
    feeds = {"sizes": [1, 3, 3, 1], "x": np.ones((1, 2, 2, 1))}
    assert cl.run(round_trip(b.build()), feeds)["y"].shape == (1, 3, 3, 1)
