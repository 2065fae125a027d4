"""What a written ONNX file holds: its ops, its names, and all that came along from its source."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import convlab as cl
from convlab.formats.files import decode, encode
from tests.litert import litert_outputs, operator_names
from tests.onnx_models import (
    attributes,
    declared,
    ints,
    model,
    node,
    normal,
    op_types,
    opened,
    saved,
)


def assert_same(a, b):
    assert cl.compare(a, b).verdict in ("identical", "close")


def test_a_channels_last_network_has_transposes_at_its_ends_only():
    b = cl.Builder()
    x = b.relu(b.bias_add(b.conv(b.input((None, 8, 6, 3)), filters=4, padding="SAME")))
    y = b.mul(b.conv(b.pad(x, [(1, 1), (1, 1)]), depthwise=True), normal(4))
    y = b.op("ConcatV2", b.add(x, y), b.op("Softmax", x), -1)
    y = b.op("ResizeBilinear", b.crop(y, [(0, 0), (1, 0), (0, 2), (0, 0)]), [4, 5])
    graph = b.build(b.mul(y, b.op("Mean", y, [1, 2], keep_dims=True)))
    first, *inner, last = op_types(written := saved(graph))
    assert first == last == "Transpose" and "Transpose" not in inner
    assert_same(graph, opened(written))


def test_a_1d_convolution_is_one_conv():
    b = cl.Builder()
    graph = b.build(b.relu(b.conv(b.input((1, 9, 2)), filters=3, dilation=2, padding="causal")))
    written = saved(graph)
    assert sorted(op_types(written)) == ["Conv", "Relu", "Transpose", "Transpose"]
    assert attributes(written.graph.node[1])["pads"] == [4, 0]


def test_one_transpose_is_not_repeated_on_each_branch():
    nodes = [node("Transpose", "x", "t"), node("Relu", "t", "a"), node("Neg", "t", "b")]
    source = model(nodes, {"x": [2, 3]}, outputs="ab")
    assert op_types(saved(opened(source))) == ["Transpose", "Relu", "Neg"]


def test_names_sizes_and_metadata_stay():
    nodes = [node("Conv", "x,w", "c", name="stem"), node("Relu", "c", "r"), node("Neg", "r")]
    source = model(nodes, {"x": ["batch", 2, "time"]}, {"w": normal(3, 2, 1)}, opset=13)
    source.graph.output[0].CopyFrom(declared("y", ["batch", 3, "time"]))
    source.producer_name, source.doc_string, source.model_version = "someone", "A net.", 7
    helper.set_model_props(source, {"labels": "cat,dog"})
    written = saved(cl.optimize(opened(source)).graph)
    conv = written.graph.node[0]
    assert (conv.name, conv.input, conv.output) == ("stem", ["x", "w"], ["c"])
    for proto in (written, source):
        del proto.graph.node[:], proto.graph.initializer[:]
    assert written == source


def test_an_output_that_is_an_input_a_constant_or_listed_twice():
    nodes = [node("Identity", "x", "a"), node("Identity", "k", "b"), node("Identity", "a", "c")]
    source = model(nodes, {"x": [1]}, {"k": np.float32([5])}, outputs="abcxk")
    graph = opened(saved(opened(source)))
    assert {n: y.item() for n, y in cl.run(graph, {"x": [2]}).items()} == dict(
        zip("abcxk", [2, 5, 2, 2, 5])
    )


def test_shape_arithmetic_that_inference_follows_is_left_out():
    nodes = [
        node("Shape", "x", "s"),
        node("Gather", "s,zero", "n"),
        node("Unsqueeze", "n,first", "batch"),
        node("Concat", "batch,rest", "shape", axis=0),
        node("Reshape", "x,shape"),
    ]
    constants = {"zero": np.int64(0), "first": ints(0), "rest": ints(2, -1)}
    graph = opened(model(nodes, {"x": ["n", 4, "t"]}, constants))
    assert op_types(written := saved(graph)) == ["Reshape"]
    assert cl.run(opened(written), {"x": normal(3, 4, 5)})["y"].shape == (3, 2, 10)


def qdq_conv():
    constants = {"s": np.float32(0.05), "z": np.int8(-3), "ws": np.float32([0.01, 0.02, 0.03])}
    constants |= {"wq": np.arange(-9, 9, dtype="int8").reshape(3, 2, 3, 1), "wz": np.int8([0] * 3)}
    constants |= {"bq": np.int32([5, -7, 9]), "bs": constants["ws"] * constants["s"]}
    nodes = [
        node("QuantizeLinear", "x,s,z", "q"),
        node("DequantizeLinear", "q,s,z", "d"),
        node("DequantizeLinear", "wq,ws,wz", "w", axis=0),
        node("DequantizeLinear", "bq,bs", "b", axis=0),
        node("Conv", "d,w,b", "c"),
        node("QuantizeLinear", "c,s,z", "cq"),
        node("DequantizeLinear", "cq,s,z"),
    ]
    return model(nodes, {"x": [1, 2, 5, 4]}, constants)


def test_qdq_stays_as_it_is():
    source = qdq_conv()
    written = saved(cl.optimize(opened(source)).graph)
    assert sorted(op_types(written)) == sorted(op_types(source))
    weights = [[t for t in m.graph.initializer if t.name == "wq"] for m in (written, source)]
    assert weights[0] == weights[1]


def test_qdq_runs_in_litert_and_becomes_int8():
    graph, x = opened(qdq_conv()), normal(1, 2, 5, 4)
    want = cl.run(graph, {"x": x})["y"]
    np.testing.assert_allclose(*litert_outputs(encode(graph, "a.tflite"), [x]), want, atol=1e-6)
    integer = cl.optimize(graph, ["int8-conv"]).graph
    assert integer.type("c").quant and integer.node("c").op == "_FusedConv2D"


def test_a_tflite_of_an_onnx_network_has_transposes_at_its_ends_only():
    nodes = [
        node("Conv", "x,w", "a", pads=[1] * 4),
        node("AveragePool", "a", "b", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
        node("DepthToSpace", "b", "c", blocksize=2, mode="CRD"),
        node("Resize", "c,,scales", "d", mode="linear"),
        node("HardSigmoid", "d", "e"),
        node("Conv", "e,v"),
    ]
    constants = {
        "w": normal(8, 3, 3, 3),
        "v": normal(2, 2, 1, 1),
        "scales": np.float32([1, 1, 2, 2]),
    }
    graph, x = opened(model(nodes, {"x": [1, 3, 6, 8]}, constants)), normal(1, 3, 6, 8)
    first, *inner, last = operator_names(data := encode(graph, "a.tflite"))
    assert first == last == "TRANSPOSE" and "TRANSPOSE" not in inner
    np.testing.assert_allclose(*litert_outputs(data, [x]), cl.run(graph, {"x": x})["y"], atol=1e-5)


def with_unknown_ops():
    """The branches read `r` from outside, and one has a tensor named like one of convlab's."""
    branches = {
        f"{side}_branch": helper.make_graph([node(op, "r", y)], side, [], [declared(y, None)])
        for side, op, y in [("then", "Neg", "c/conv"), ("else", "Abs", "e")]
    }
    nodes = [
        node("Conv", "x,w", "c"),
        node("Relu", "c", "r"),
        node("If", "flag", "chosen", **branches),
        node("Mystery", "chosen,,w", "m", domain="own", level=3),
        node("TopK", "m,one", "y,"),
    ]
    nodes[-1].output[1] = "places"
    inputs, constants = (
        {"x": ["n", 2, 4], "flag": np.array(True)},
        {"w": normal(3, 2, 1), "one": ints(1)},
    )
    source = model(nodes, inputs, constants, domains=["own"])
    source.graph.value_info.append(declared("m", ["n", 3, 4]))
    return source


def test_unknown_ops_and_their_bodies_are_carried_through_a_rewrite():
    graph = opened(with_unknown_ops())
    assert [each.op for each in graph.nodes if each.opaque] == ["If", "own.Mystery", "TopK"]
    assert str(graph.type("y")) == "float32 N×3×1"
    trace = cl.optimize(graph)
    assert "fuse-activation" in [step.rule for step in trace.steps]
    written = saved(trace.graph)
    _, relu, branching, mystery, _ = written.graph.node
    assert {body.node[0].input[0] for body in attributes(branching).values()} == {relu.output[0]}
    assert (mystery.domain, mystery.input[1], attributes(mystery)) == ("own", "", {"level": 3})
    assert str(opened(written).type("y")) == "float32 N×3×1"


def test_weights_of_a_type_that_numpy_lacks_are_carried():
    source = model([node("DequantizeLinear", "w,s")], {}, {"s": np.float32(2)}, opset=21)
    source.graph.initializer.append(helper.make_tensor("w", TensorProto.INT4, [2], [1, -2]))
    graph = opened(source)
    assert str(graph.type("y")) == "float32 2"
    stored = attributes(saved(graph).graph.node[0])["value"]
    assert onnx.numpy_helper.to_array(stored).tolist() == [1, -2]


def test_an_unknown_op_is_not_written_to_another_format():
    with pytest.raises(cl.ConvlabError, match=r"\(If\).*does not know this op"):
        encode(opened(with_unknown_ops()), "a.tflite")
    text = encode(cl.example("causal"), "a.pbtxt").replace(b"Relu", b"Mystery")
    with pytest.raises(cl.ConvlabError, match=r"\(Mystery\) cannot be written as \.onnx"):
        encode(decode(text, "a.pbtxt"), "a.onnx")


def test_an_op_that_has_changed_since_an_old_opset_is_not_written_into_a_newer():
    source = model([node("TopK", "x", "y,i", k=1)], {"x": [3]}, opset=9)
    with pytest.raises(cl.ConvlabError, match="TopK has changed since opset 9"):
        saved(opened(source))


def test_element_types_that_onnx_does_not_take_are_refused():
    with pytest.raises(cl.ConvlabError, match=r"ONNX does not accept it.*Conv.*int32"):
        saved(cl.example("zero-point-offset"))


def test_slices_of_different_axes_are_one_and_a_shape_is_not_taken_apart():
    nodes = [
        node("Slice", "x,one,end,one", "a"),
        node("Slice", "a,one,end,two", "b"),
        node("Shape", "b", "s"),
        node("Slice", "s,zero,end", "t"),
        node("Expand", "k,t"),
    ]
    constants = {"zero": ints(0), "one": ints(1), "two": ints(2), "end": ints(2**63 - 1)}
    source = model(nodes, {"x": ["n", 3, "t"], "k": [1]}, constants, opset=13)
    assert op_types(written := saved(opened(source))) == ["Slice", "Shape", "Expand"]
    assert cl.run(opened(written), {"x": normal(4, 3, 5), "k": [1]})["y"].shape == (4, 2, 4)


def test_sizes_are_divided_in_litert():
    nodes = [node("Shape", "x", "s"), node("Div", "s,two", "half"), node("Slice", "x,zero,half")]
    graph = opened(model(nodes, {"x": ["n"]}, {"zero": ints(0), "two": ints(2)}))
    (y,) = litert_outputs(encode(graph, "a.tflite"), [np.arange(5, dtype="float32")])
    assert y.tolist() == [0, 1]
