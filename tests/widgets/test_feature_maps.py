"""The Feature maps tab on tensors of every kind."""

import numpy as np
import pytest
from PIL import Image

import convlab as cl
from convlab_widgets import explore
from tests.pages import hostile_graph
from tests.widgets.driver import Driver


def features(subject, **options):
    return Driver(explore(subject, **options)).click("Feature maps")


def said(bench):
    return bench.page.having("cl-reads")[0].text


def odd_tensors():
    """A segmentation, a picture without a batch, a vector, sizes, a number and two results."""
    b = cl.Builder(weights="random")
    y = b.conv(b.input((1, 6, 8, 2)), filters=4)
    ends = [b.op("ArgMax", y, 3, name="classes"), b.squeeze(y, 0), b.op("Mean", y, [1, 2])]
    ends += [b.op("Shape", y), b.op("Sum", y, [0, 1, 2, 3]), b.op("Log", y)]
    split = cl.Node("split", "Split", [b.constant(3), y], {"num_split": 2}, ["split", "split:1"])
    return b.build(*ends, *b.add_node(split))


@pytest.mark.parametrize(
    "subject",
    ["classic-1", "conv3d", "free-batch", odd_tensors(), hostile_graph()],
    ids=["signal", "volume", "free batch", "odd tensors", "hostile names"],
)
def test_every_node_has_feature_maps_and_a_field(subject):
    bench = features(subject)
    for name in bench.page.nodes():
        bench.send("show_features", name).send("point_at_feature", [None, None], 1, 1)
        assert "it reads " in said(bench) and bench.page.is_inert()


def test_a_segmentation_is_a_picture_with_its_rows_across():
    bench = features(odd_tensors()).send("show_features", "classes")
    (picture,) = (e for e in bench.page.elements if e.attrs.get("aria-label") == "The feature map")
    assert picture.attrs["viewbox"] == "0 0 6 4"
    assert "9 of 48 pixels, in rows 2 to 4 and columns 3 to 5" in said(bench)


def test_each_input_has_its_own_field_and_an_unknown_read_is_admitted():
    b = cl.Builder()
    x, ids = b.input((1, 9, 1), name="x"), b.input((2,), "int32", name="ids")
    graph = b.build(b.op("GatherV2", b.crop(x, [(0, 0), (2, 3), (0, 0)]), ids, 1, name="lookup"))
    words = said(features(graph, inputs={"x": np.ones((1, 9, 1)), "ids": [0, 3]}))
    assert "Of x it reads at most 4 of 9 steps, in steps 2 to 5" in words
    assert "Of ids it reads at most 2 of 2" in words and "GatherV2 'lookup'" in words


def test_a_photo_is_shrunk_for_a_free_size_and_fills_a_quantized_range(tmp_path):
    Image.new("L", (1500, 1000), 255).save(tmp_path / "white.jpg")
    b = cl.Builder()
    free = b.build(b.conv(b.input((1, None, None, 1))))
    bench = features(free).send("open_inputs", str(tmp_path / "white.jpg"))
    assert "white.jpg is read as 341×512×1, with black and white as 0..1" in bench.text

    grid = cl.Quantization("int8", (0.5,), (-28,))
    quantized = b.build(b.op("Identity", b.input((1, 4, 4, 1), "int8", quant=grid, name="q")))
    bench = features(quantized.cut(["q"])).send("open_inputs", str(tmp_path / "white.jpg"))
    assert "-50..77.5" in bench.text and " = 77.5." in said(bench)


def test_a_later_array_is_not_replaced_by_a_change_of_the_image_scale(tmp_path):
    Image.new("L", (5, 5)).save(tmp_path / "black.png")
    bench = features("classic-5").send("open_inputs", str(tmp_path / "black.png"))
    bench.widget.inputs = ones = np.ones((1, 5, 5, 1))
    assert bench.set("image scale", "-1..1").widget.inputs is ones


def test_a_layout_is_known_some_way_from_the_op_that_states_it():
    b = cl.Builder(weights="random")
    x = b.input((1, 2, 6, 8))
    y = b.op("Conv2D", x, b.weights((1, 1, 2, 3)), data_format="NCHW", strides=(1,) * 4)
    y = b.op("Tanh", b.op("ConcatV2", y, y, 1), name="first")
    graph = b.build(b.transpose(y, [0, 2, 3, 1], "last"))
    for name in ("first", "last"):
        assert "Channels 0 to 5 of 6" in features(graph).send("show_features", name).text
