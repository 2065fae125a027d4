"""ONNX graphs on their way to LiteRT and to other targets."""

import numpy as np
import pytest

import convlab as cl
from convlab.formats.files import decode, encode
from convlab.rewrite.advice import suggestions
from convlab.rewrite.optimizer import chosen_rules
from convlab.targets import MICRO
from convlab.targets.tensorflow import TENSORFLOW
from tests.litert import litert_outputs
from tests.onnx_models import ints, model, node, normal, opened


def as_tflite(graph):
    return decode(encode(graph, "model.tflite"), "model.tflite")


def resize(old, new, how):
    op = node("Resize", "x,,,s", mode="linear", coordinate_transformation_mode=how)
    return opened(model([op], {"x": [1, 2, old, old]}, {"s": ints(1, 2, new, new)}))


def quantized(dtype, scales=0.1):
    nodes = [node("QuantizeLinear", "x,s,z", "q"), node("DequantizeLinear", "q,s,z")]
    constants = {"s": np.array(scales, "float32"), "z": np.full(np.shape(scales), 3, dtype)}
    return opened(model(nodes, {"x": [1, 4]}, constants, opset=21))


@pytest.mark.parametrize("how", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize(("old", "new"), [(60, 224), (200, 77)])
def test_the_rounding_of_a_resizes_places_is_no_difference(how, old, new):
    graph = resize(old, new, how)
    assert cl.compare(graph, as_tflite(graph)).agrees


def test_places_that_are_off_by_a_hundredth_of_a_cell_are_a_difference():
    other = as_tflite(resize(200, 204, "asymmetric"))
    assert cl.compare(resize(200, 204, "half_pixel"), other).verdict == "different"


@pytest.mark.parametrize(("scale", "old", "new"), [(0.7, 10, 7), (0.6, 1000, 600), (1.5, 5, 7)])
def test_a_free_size_is_scaled_in_float32(scale, old, new):
    op = node("Resize", "x,,s", mode="linear", coordinate_transformation_mode="align_corners")
    scales = {"s": np.array([1, 1, 2, scale], "float32")}
    graph = opened(model([op], {"x": [1, 1, "h", "w"]}, scales))
    (y,) = litert_outputs(encode(graph, "model.tflite"), [normal(1, 1, 2, old)])
    assert y.shape == (1, 1, 4, new)


def test_quantized_uint16_is_refused():
    with pytest.raises(cl.ConvlabError, match="no quantized uint16"):
        as_tflite(quantized("uint16"))


def test_micro_does_not_quantize_floats_to_uint8():
    assert not MICRO.obstacles(quantized("int8"))
    (obstacle,) = MICRO.obstacles(quantized("uint8"))
    assert "uint8 result" in obstacle.lacking


def test_micro_quantizes_and_dequantizes_with_one_scale():
    lacking = [found.lacking for found in MICRO.obstacles(quantized("int8", [1, 2, 3, 4]))]
    assert lacking == [f"{op} with a scale for each channel" for op in ("Quantize", "Dequantize")]


def test_constant_indices_are_written_as_micro_takes_them():
    graph = opened(model([node("Gather", "x,i", axis=1)], {"x": [1, 4]}, {"i": ints(3, 0, 2)}))
    written = as_tflite(graph)
    assert written.type(written.nodes[-1].inputs[1]).dtype == "int32"
    assert not MICRO.obstacles(graph) and cl.compare(graph, written).agrees


@pytest.mark.parametrize("shape", [[1, 4, 5, 6], ["n", 4, "h", "w"]])
def test_a_transposed_convolution_goes_channels_last_for_tensorflow(shape):
    op = node("ConvTranspose", "x,w,b", strides=[2, 3], pads=[1, 0, 0, 2])
    graph = opened(model([op], {"x": shape}, {"w": normal(4, 3, 3, 4), "b": normal(3)}))
    trace = cl.optimize(graph, target="tensorflow")
    assert not trace.obstacles
    assert cl.compare(graph, trace.graph).agrees


def test_axes_are_labelled_by_a_convolution_behind_a_resize_and_a_split():
    nodes = [
        node("Resize", "x,,s", "r"),
        node("Split", "r", "a,b", axis=1, num_outputs=2),
        node("Conv", "b,w"),
    ]
    constants = {"s": np.array([1, 1, 2, 2], "float32"), "w": normal(3, 2, 1, 1)}
    assert "N×4×H×W" in str(opened(model(nodes, {"x": ["n", 4, "h", "w"]}, constants)).type("x"))


def test_no_rule_is_suggested_that_the_target_cannot_run():
    source = model([node("Conv", "x,w")], {"x": [1, 2, 5, 6]}, {"w": normal(3, 2, 3, 3)})
    graph = cl.optimize(opened(source), target="tensorflow").graph
    assert [found.rule for found in suggestions(graph, chosen_rules("default"), "a.pb")] == [
        "to-nchw"
    ]
    assert not suggestions(graph, chosen_rules("default"), "a.pb", TENSORFLOW)


def test_a_quantized_bias_reaches_litert_as_floats():
    nodes = [node("DequantizeLinear", "q,s", "b"), node("Conv", "x,w,b")]
    constants = {"q": np.array([4, -8], "int32"), "s": np.array(0.25, "float32")}
    graph = opened(model(nodes, {"x": [1, 1, 1, 1]}, constants | {"w": normal(2, 1, 1, 1)}))
    (y,) = litert_outputs(encode(graph, "model.tflite"), [np.zeros((1, 1, 1, 1), "float32")])
    assert y.ravel().tolist() == [1, -2]
