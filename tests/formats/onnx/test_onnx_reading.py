"""What an ONNX file becomes. tests/oracle holds the values of each op to ONNX Runtime."""

import numpy as np
import onnx
import pytest

import convlab as cl
from convlab.draw.diagram import Diagram
from tests.loops import loop_conv
from tests.onnx_cases import USES, draw_uses
from tests.onnx_models import ints, model, node, normal, op_types, opened, saved


def ops(graph):
    return [each.op for each in graph.nodes if each.op not in ("Const", "Placeholder")]


def conv_1d(shape=("batch", 2, "time"), **attrs):
    nodes = [node("Conv", "x,w,b", "c", name="stem", **attrs), node("Relu", "c")]
    return model(nodes, {"x": shape}, {"w": normal(4, 2, 3), "b": normal(4)})


def test_a_conv_stays_channels_first_with_its_names():
    w, b, x = normal(4, 1, 3, 2), normal(4), normal(1, 2, 7, 6)
    conv = node("Conv", "image,w,b", group=2, pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2])
    graph = opened(model([conv], {"image": x}, {"w": w, "b": b}))
    assert [each.name for each in graph.nodes] == ["image", "w", "b", "y"]
    want = loop_conv(x, w.transpose(2, 3, 1, 0), (2, 1), (1, 2), [(1, 2), (0, 1)], False, True)
    np.testing.assert_allclose(cl.run(graph, {"image": x})["y"], want + b[:, None, None], atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "weights", "printed"),
    [
        (["n", 2, "t"], (3, 2, 1), "N×2×T"),
        ([1, 2, "h", "w"], (3, 2, 1, 1), "1×2×H×W"),
        (["n", 2, "d", "h", "w"], (3, 2, 1, 1, 1), "N×2×D×H×W"),
    ],
)
def test_free_sizes_are_labelled_channels_first(shape, weights, printed):
    nodes = [node("Neg", "x", "n"), node("Conv", "n,w")]
    graph = opened(model(nodes, {"x": shape}, {"w": normal(*weights)}))
    assert str(graph.type("x")) == f"float32 {printed}"
    assert str(graph.type("y")) == f"float32 {printed.replace('2', '3')}"


def test_labels_follow_a_transpose():
    b = cl.Builder()
    b.conv(b.transpose(b.input((None, 2, None, None)), [0, 2, 3, 1]))
    assert str(b.build().type("x")) == "float32 N×2×H×W"


@pytest.mark.parametrize("op", sorted(USES))
def test_every_op_is_translated_and_survives_being_written(op):
    for use in draw_uses(op, 3):
        graph = opened(use.model())
        again = opened(saved(graph))
        assert not any(each.opaque for each in (*graph.nodes, *again.nodes))
        for got, want in zip(*(cl.run(g, use.feeds).values() for g in (again, graph)), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)


def test_ceil_mode_holds_for_every_size():
    pool = node("MaxPool", "x", kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
    graph = opened(model([pool], {"x": [1, 1, "n"]}))
    for size, want in {4: [0, 2, 3], 5: [0, 2, 4]}.items():  # no window starts in the padding
        assert cl.run(graph, {"x": [[np.arange(size)]]})["y"].ravel().tolist() == want


def test_a_mean_counts_the_padding_but_not_what_ceil_mode_adds_to_it():
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    graph = opened(
        model([node("AveragePool", "x", count_include_pad=1, **window)], {"x": [1, 1, 4]})
    )
    assert cl.run(graph, {"x": [[[6, 6, 6, 6]]]})["y"].ravel().tolist() == [4, 6, 3]


def test_quantize_linear_rounds_ties_to_even_before_it_adds_the_zero_point():
    constants = {"scale": np.float32(2), "zero": np.uint8(3)}
    graph = opened(model([node("QuantizeLinear", "x,scale,zero")], {"x": [4]}, constants))
    assert cl.run(graph, {"x": [1, 3, 5, -1]})["y"].tolist() == [3, 5, 5, 3]


def test_an_integer_input_takes_the_scale_that_it_is_dequantized_with():
    constants = {"scale": np.float32(0.5), "zero": np.uint8(3)}
    source = model([node("DequantizeLinear", "x,scale,zero")], {"x": np.uint8([1])}, constants)
    assert str(opened(source).type("x")) == "uint8 1 (scale 0.5, zero point 3)"


def test_sizes_that_are_worked_out_in_floats_are_known():
    nodes = [
        node("Shape", "x", "s"),
        node("Cast", "s", "f", to=onnx.TensorProto.FLOAT),
        node("Mul", "f,factors", "m"),
        node("Cast", "m", "sizes", to=onnx.TensorProto.INT64),
        node("Resize", "x,,,sizes"),
    ]
    graph = opened(model(nodes, {"x": [1, 2, 4, 6]}, {"factors": np.float32([1, 1, 1.5, 2])}))
    assert graph.type("y").shape == (1, 2, 6, 12)


def test_other_shapes_reach_the_sizes_that_the_reader_works_out():
    nodes = [node("ConvTranspose", "x,w", "t", strides=[2, 2]), node("Flatten", "t")]
    source = model(nodes, {"x": [1, 2, 3, 3]}, {"w": normal(2, 1, 2, 2)})
    assert opened(source, shapes={"x": (4, 2, 5, 3)}).type("y").shape == (4, 60)
    with pytest.raises(cl.ConvlabError, match="another rank"):
        opened(source, shapes={"x": (4, 2)})


def test_nodes_out_of_order_and_weights_among_the_inputs():
    source = model([node("Neg", "a"), node("Add", "x,k", "a")], {"x": [1], "k": [1]})
    source.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2]), "k"))
    graph = opened(source)
    assert graph.inputs == ("x",) and cl.run(graph, {"x": [1]})["y"] == [-3]


def with_function(body, calls="twice"):
    source = model([node(calls, "x", domain="own")], {"x": [2]}, domains=["own"])
    imports = list(source.opset_import)
    source.functions.append(onnx.helper.make_function("own", "twice", "a", "b", body, imports))
    return source


def test_a_function_is_put_in_the_place_of_its_call():
    graph = opened(with_function([node("Add", "a,a", "b")]))
    assert ops(graph) == ["AddV2"] and not saved(graph).functions


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(cl.ConvlabError, match="calls itself"):
        opened(with_function([node("twice", "a", "b", domain="own")]))


def test_a_diagram_has_one_box_for_a_1d_conv_with_its_onnx_name():
    diagram = Diagram(opened(conv_1d(dilations=[2], pads=[4, 0])), focus=["c"])
    assert len(diagram.boxes) == 3 and "Squeeze" not in diagram.dot and "×1×" not in diagram.dot
    for text in ("<b>Conv</b>", "node stem", "dilation 2", "padding [[4,0]]", "N×4×T", "focus"):
        assert text in diagram.dot
    assert diagram.dot.count("->") == 3


def test_a_diagram_has_one_box_for_a_conv_transpose_of_free_sizes():
    up = node("ConvTranspose", "x,w", strides=[2])
    diagram = Diagram(opened(model([up], {"x": [1, 2, "t"]}, {"w": normal(2, 1, 2)})))
    assert len(diagram.boxes) == 2 and "<b>ConvTranspose</b>" in diagram.dot


@pytest.mark.parametrize("end", ["constant", "the input's length"])
def test_pad_and_chomp_becomes_causal_padding(end):
    nodes = [node("Conv", "x,w", "c", pads=[4, 4], dilations=[2]), node("Slice", "c,zero,end,two")]
    constants = {"w": normal(3, 2, 3), "zero": ints(0), "two": ints(2)}
    if end == "constant":
        constants["end"] = ints(-4)
    else:
        nodes.insert(0, node("Shape", "x", "end", start=2))
    trace = cl.optimize(opened(model(nodes, {"x": ["n", 2, "t"]}, constants)))
    written = saved(trace.graph)
    assert op_types(written) == ["Conv"] and all(step.check.agrees for step in trace.steps)
    assert [a.ints for a in written.graph.node[0].attribute if a.name == "pads"] == [[4, 0]]
