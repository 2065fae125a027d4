import numpy as np
import pytest
from PIL import Image

import convlab as cl
from convlab.core.fingerprint import fingerprint
from convlab.core.node import Opaque
from convlab.models import sample_model
from convlab_widgets import explore
from convlab_widgets.views.device import PARTS
from tests.litert import litert_outputs
from tests.pages import hostile_graph
from tests.widgets.driver import Driver


def device(*models, **options):
    return Driver(explore(*models, **options)).click("Device")


def quantized(*models, **options):
    return device(*models, **options).click("All at once").send("poll", None)


def texts(bench):
    return [element.text for element in bench.page.elements if element.tag == "pre"]


def long_graph(layers=60):
    b = cl.Builder()
    y = b.input((1, 6, 6, 2))
    for _ in range(layers):
        y = b.relu(b.bias_add(b.conv(y, padding="SAME")))
    return b.build(y)


def test_the_first_screen_gains_one_tab_and_nothing_else():
    text = Driver(explore()).text
    assert text.count("Device") == 1 and not any(part in text for part in PARTS)


@pytest.mark.parametrize(
    "name", ["classic-5", "conv3d", "gated", "channels-first", "fake-quant", "int8-batch-norm"]
)
def test_every_part_shows_a_graph_before_and_after_quantizing(name):
    for bench in (device(name), device(name).send("to_int8").send("poll", None)):
        for part in PARTS:
            assert bench.click(part).errors == [], part


def test_step_by_step_lays_the_plan_on_the_timeline():
    planned = cl.quantize(cl.example("causal"))
    bench = device("causal").click("Step by step").send("poll", None)
    assert bench.rules == ["recover-dilation"]
    assert len(bench.page.having("cl-ahead")) == len(planned.steps) - 1
    assert "off by" not in bench.text
    bench.click(*["Step"] * (len(planned.steps) - 1))
    assert fingerprint(bench.widget.graph) == fingerprint(planned.graph)
    lossy = [entry.text for entry in bench.page.having("cl-offer") if "lossy" in entry.text]
    assert len(lossy) == 2 and all("✓ off by" in entry for entry in lossy)


def test_own_inputs_calibrate_and_the_copied_code_replays_them():
    graph, namespace = cl.example("tcn"), {}
    x = np.random.default_rng(0).normal(30, 9, (1, 16, 2)).astype("float32")
    bench = device(graph, inputs=x)
    assert "Calibrates on your array" in bench.text
    assert "All at once" not in bench.click("All at once").send("poll", None).text
    assert fingerprint(bench.widget.graph) == fingerprint(cl.quantize(graph, x).graph)
    exec(bench.widget.code, namespace)
    assert fingerprint(namespace["rewritten"]) == fingerprint(bench.widget.graph)
    assert "within the tolerance" in bench.click("Numeric verify").text
    bench.click("Use random inputs", "Reset", "Quantize all at once").send("poll", None)
    assert fingerprint(bench.widget.graph) == fingerprint(cl.quantize(graph).graph)


def test_unfit_inputs_are_an_error_with_a_way_out():
    bench = quantized("tcn")
    bench.widget.inputs = np.zeros((3, 3))
    assert "found 3×3" in bench.click("Numeric verify").errors[0]
    assert bench.click("Use random inputs").errors == []


def test_a_convolution_is_opened_followed_closed_and_saved(tmp_path):
    bench = quantized("post-training")
    closed = bench.widget.graph
    (conv,) = (node.name for node in closed.nodes if node.op == "_FusedConv2D")
    bench.set("Open an int8 convolution", conv)
    assert "Rescale" in [node.op for node in bench.widget.graph.nodes]
    assert bench.click("Numeric verify").errors == []
    bench.click("Quantize", "Follow a cell in integers")
    assert "on both sides" in bench.text and f"{conv}/offset" in bench.widget._body
    assert bench.click("Device", "Close it to save").widget.graph is closed
    bench.send("save", str(path := tmp_path / "int8.tflite"))
    x = np.random.default_rng(0).normal(size=closed.type("x").shape).astype("float32")
    (expected,) = cl.run(closed, {"x": x}).values()
    assert np.array_equal(litert_outputs(path.read_bytes(), [x])[0], expected)


def test_the_tolerance_decides_which_layers_are_marked():
    bench = quantized("tcn").click("Numeric verify")
    assert "within the tolerance" in bench.text and bench.page.nodes("wrong") == []
    assert "The worst layer is" in bench.text and bench.page.having("cl-plot")
    bench.set("tolerance", 0.01)
    assert "over the tolerance" in bench.text
    assert set(bench.page.nodes("tinted")) - set(bench.page.nodes("wrong")) == {"x/quantize"}
    for typed, message in [("-1", "0 or more"), ("nan", "0 or more"), ("", "a number")]:
        assert message in bench.set("tolerance", typed).errors[0]
        assert "tolerance of 0.01 steps" in bench.text


@pytest.mark.parametrize("order", [1, -1])
def test_two_models_open_on_numeric_verify_in_either_order(order):
    floats = cl.example("tcn")
    narrow = cl.quantize(floats, np.full((1, 16, 2), 0.01)).graph
    inputs = {"x": np.random.default_rng(0).normal(size=(1, 16, 2))}
    bench = device(*(floats, narrow)[::order], inputs=inputs)
    report = cl.numeric_verify(floats, narrow, inputs)
    assert report.in_steps in bench.text and report.comparison.divergence.summary in bench.text
    assert "over the tolerance" in bench.text and "All at once" not in bench.text
    for part in list(PARTS)[1:]:
        assert bench.click(part).errors == []


def test_lowering_shows_three_dialects_composites_and_the_last_step():
    bench = device("causal").click("Step", "Lowering")
    tf, tfl, hlo = texts(bench)
    assert "tf.Conv2D" in tf and "tfl.conv_2d" in tfl and "stablehlo.convolution" in hlo
    assert "private" not in tf and not bench.page.having("cluster")
    assert "-> tensor" not in tf.partition("{")[2]
    assert "-> tensor" in texts(bench.click("All types"))[0].partition('"tf.Conv2D"')[2]
    bench.click("Composite functions")
    (box,) = bench.page.having("cluster")
    assert all(f"private @composite_{box.text}" in text for text in texts(bench))
    assert "-    %space_to_batch" in texts(bench.click("Only the last step"))[0]


def test_long_lists_of_scales_are_cut_short():
    b = cl.Builder()
    graph = b.build(b.conv(b.input((1, 4, 4, 1)), np.linspace(1, 2, 300).reshape(1, 1, 1, 300)))
    bench = quantized(graph).click("Lowering")
    assert "tensor<300x1x1x1x!quant<i8>>" in texts(bench)[1]
    assert all(",…}" in text and len(text) < 6000 for text in texts(bench.click("All types")))


def test_the_tcn_goes_from_many_partitions_to_one():
    bench = device(sample_model("keras_tcn.pb")).click("Placement")
    assert "13 subgraphs" in bench.text and len(bench.page.having("cluster")) == 13
    assert "default delegate" in bench.text
    bench.run_all()
    assert "1 subgraph, on xnnpack" in bench.text
    (history,) = bench.page.having("cl-history")
    assert history.text == "13 13 9 5".replace(" ", "") + "1" * (len(bench.rules) - 3)
    assert bench.click("13 partitions at the start").rules == []


def test_targets_are_edited_added_and_restored():
    bench = device("classic-5").click("Placement")
    assert "4 subgraphs" in bench.text
    bench.click("xnnpack runs SpaceToBatchND on float32")
    assert "3 subgraphs (2 on xnnpack, 1 on CPU)" in bench.text
    assert "With your edits" in bench.text
    bench.click("Add a target", "accelerator 2 runs BatchToSpaceND on float32")
    assert "(2 on xnnpack, 1 on accelerator 2)" in bench.text
    assert "lacks Conv2D on float32" in bench.click("xnnpack runs Conv2D on float32").text
    assert "4 subgraphs" in bench.click("Restore").text


def test_a_chain_is_rewritten_for_the_target_as_it_is_edited():
    bench = device("sub-pixel").click("Placement").send("choose_target", "micro")
    bench.click("micro runs Conv2DBackpropInput on float32", "Rewrite for micro").send("poll", None)
    assert "transposed-as-depth-to-space" in bench.rules and "1 subgraph, on micro" in bench.text


def test_a_microcontrollers_memory_is_plotted_before_and_after():
    bench = device(sample_model("keras_tcn.tflite")).click("Microcontroller", "Rewrite for micro")
    bench.send("poll", None)
    assert len(bench.page.having("cl-plot")) == 2 and "may drop BATCH_TO_SPACE_ND" in bench.text


def test_gradients_agree_across_a_recovery_and_expose_a_wrong_step():
    bench = device("causal").click("Gradients")
    assert "Take a step" in bench.text
    bench.click("Step")
    assert "✓" in bench.page.having("cl-badge")[0].text and len(bench.page.having("cl-grid")) == 3
    weights = [e.text for e in bench.page.elements if e.tag == "option" and "weight " in e.text]
    assert [bench.set("tensor", name).errors for name in weights] == [[], []]
    wrong = cl.apply(cl.example("causal"), "tflite-recover-dilation")
    assert "✗ different" in device(wrong).click("Gradients").text
    assert "before the first lossy step" in quantized("causal").click("Gradients").text


def test_a_large_model_shows_a_neighbourhood():
    bench = device(long_graph()).click("Lowering", "Composite functions")
    bench.send("find", "conv_40")
    assert "conv_40" in bench.page.nodes() and len(bench.page.nodes()) < 30
    assert all("filter_40" in text and "filter_20" not in text for text in texts(bench))
    assert "conv_40" in bench.click("Placement").page.nodes()


def test_an_unknown_op_stops_only_what_needs_its_values(widget_errors):
    b = cl.Builder()
    x = b.input((1, 4, 4, 1))
    b.add_node(cl.Node("odd", "Odd", (x,), opaque=Opaque("tflite", (b.type(x),), None)))
    bench = quantized(b.build(b.conv("odd")))
    assert "the graph runs on the samples" in bench.widget.trace.stopped and bench.rules == []
    assert "cannot run" in widget_errors.pop().getMessage()
    assert "lacks Odd" in bench.click("Placement").text
    assert len(texts(bench.click("Lowering"))) == 3


def test_hostile_names_stay_text():
    bench = quantized(hostile_graph())
    for part in PARTS:
        assert bench.click(part).page.is_inert() and bench.errors == []
    assert bench.click("Lowering", "Composite functions").page.is_inert()


def test_an_integer_model_has_no_gradients_to_differ():
    floats = cl.example("post-training")
    graph = cl.quantize(floats).graph
    integers = graph.cut(outputs=graph.node(graph.outputs[0]).inputs)
    for other in (graph, integers):
        assert "? inconclusive" in device(floats, other).click("Gradients").text


def test_a_data_set_decides_in_both_views_by_the_thresholds_that_are_set(tmp_path):
    floats, data = cl.example("tcn"), np.random.default_rng(0).normal(size=(12, 16, 2))
    np.save(tmp_path / "set.npy", data)
    bench = Driver(explore(floats, cl.quantize(floats, data).graph))
    bench.set("data", "your array").send("open_inputs", str(tmp_path / "set.npy"))
    assert bench.errors == [] and "✓ close" in bench.text and "your 12 samples" in bench.text
    assert len(bench.page.having("cl-plot")) >= 2
    assert "✗ different" in bench.set("least SNR", 70).text and "below 70" in bench.text
    assert "below 70" in bench.click("Device").text and "your 12 samples" in bench.text
    assert "from 0 to 1" in bench.set("least labels", 101).errors[0]
    assert "✓ close" in bench.set("least SNR", 20).text


def test_a_data_set_calibrates_and_one_sample_of_it_is_shown():
    graph, data = cl.example("tcn"), np.random.default_rng(0).normal(size=(5, 16, 2))
    bench = quantized(graph, inputs=data)
    assert fingerprint(bench.widget.graph) == fingerprint(cl.quantize(graph, data).graph)
    first = bench.click("Values").text
    assert bench.errors == [] and bench.set("sample", 4).text != first


def test_a_folder_of_images_needs_its_scale(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), "uint8")
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    b = cl.Builder()
    bench = device(b.build(b.conv(b.input((1, 8, 8, 3))))).click("Use your own…")
    assert "`image scale`" in bench.send("open_inputs", str(tmp_path)).errors[0]
    assert bench.set("image scale", "-1..1").send("open_inputs", str(tmp_path)).errors == []
    assert bench.widget.inputs["x"] == pytest.approx(pixels / 127.5 - 1, abs=1e-6)
