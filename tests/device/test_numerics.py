from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.device import calibrate, numeric_verify, quantize
from tests.quantizing import int8, pair


def _network():
    b = cl.Builder(2)
    x = b.input((1, 64, 4))
    for rate in (1, 2, 4):
        y = b.bias_add(b.conv(x, filters=4, dilation=rate, padding="causal"))
        x = b.add(x, b.relu(b.add(b.mul(y, [1, -2, 0.5, 1]), [0.1, 0, -0.3, 0.2])))
    return b.build()


FLOATS = _network()
INT8 = quantize(FLOATS).graph


def _with_scales_times(graph, name, factor):
    old = graph.node(name)
    scales = tuple(factor * scale for scale in old.quant.scales)
    new = replace(old, quant=replace(old.quant, scales=scales))
    return cl.Graph([new if node is old else node for node in graph.nodes], graph.outputs)


def test_figures_are_those_of_a_calculation_by_hand():
    floats, rounded = cl.Builder(), cl.Builder()
    floats.mul(floats.input((4,)), 10)
    pair(rounded, rounded.mul(pair(rounded, rounded.input((4,)), int8(1)), 10), int8(4))
    x = np.array([0.25, 1, 2.75, -1.5], "float32")  # rounds to 0, 1, 3, −2, then to 0, 12, 32, −20
    first, second = numeric_verify(floats.build(), rounded.build(), {"x": x}).layers
    for errors, steps in [
        (first.alone, [-0.25, 0, 0.25, -0.5]),
        (second.alone, [0, 0.5, 0.5, 0]),
        (second.accumulated, [-0.625, 0.5, 1.125, -1.25]),
    ]:
        assert errors == pytest.approx((np.mean(steps), np.std(steps), np.abs(steps).max()))


def test_sound_layers_are_within_rounding_and_errors_add_up():
    report = numeric_verify(FLOATS, INT8)
    twins = ["x", "relu", "add_1", "relu_1", "add_3", "relu_2", "add_5"]
    assert [layer.twin for layer in report.layers] == twins
    assert not report.failed and report.worst.alone.largest < 1.5
    assert report.layers[-1].accumulated.deviation > 1.5 * report.layers[-1].alone.deviation
    assert "none of 7 layers" in repr(report)


@pytest.mark.parametrize("layer", ["conv", "conv_1", "conv_2"])
@pytest.mark.parametrize(("tensor", "factor"), [("", 0.25), ("/filter", 0.6), ("/filter", 1.2)])
def test_a_planted_bad_scale_is_named(layer, tensor, factor):
    report = numeric_verify(FLOATS, _with_scales_times(INT8, layer + tensor, factor))
    assert report.worst.name == report.failed[0].name == layer
    assert f"worst layer is {layer!r}" in report.summary
    assert tensor or report.worst.saturated > 0.05


def test_a_scale_so_large_that_it_hides_errors_is_named():
    assert (
        "'conv_1' spans only"
        in numeric_verify(FLOATS, _with_scales_times(INT8, "conv_1", 80)).summary
    )


def test_the_tolerance_counts():
    assert len(numeric_verify(FLOATS, INT8, tolerance=0.1).failed) == 6


def test_a_saved_model_is_matched_without_its_names(tmp_path):
    names = {node.output: f"t{index};fused" for index, node in enumerate(INT8.nodes)}
    nameless = cl.Graph([node.renamed(names) for node in INT8.nodes], [names[INT8.outputs[0]]])
    cl.save(nameless, tmp_path / "int8.tflite")
    feeds = sample_inputs(FLOATS)
    ours, read = (
        numeric_verify(FLOATS, g, feeds) for g in (INT8, cl.load(tmp_path / "int8.tflite"))
    )
    assert [layer[2:] for layer in read.layers] == [layer[2:] for layer in ours.layers]
    assert ";" not in str(read.rows())


def test_a_layer_that_the_float_graph_has_fused_away_is_left_out():
    floats, apart = cl.Builder(), cl.Builder()
    floats.bias_add(floats.conv(floats.input((1, 8, 8, 1))), [2])
    y = pair(apart, apart.conv(pair(apart, apart.input((1, 8, 8, 1)))))
    pair(apart, apart.bias_add(y, [2]))
    report = numeric_verify(cl.optimize(floats.build()).graph, apart.build())
    assert report.unmatched == ("quantize_1",) and not report.failed


def test_a_tensor_that_matches_only_once_clipped_is_no_twin():
    b = cl.Builder()
    b.mul(b.add(b.mul(b.input((1, 8, 2)), 0), [-0.31, 0.39]), 3)
    report = numeric_verify(b.build(), quantize(b.build()).graph)
    assert [layer.twin for layer in report.layers] == ["x", "mul", "add", "mul_1"]


def test_pairs_and_fake_quant_ops_count_as_layers():
    assert not numeric_verify(FLOATS, calibrate(FLOATS).after).failed
    floats, fake = cl.Builder(), cl.Builder()
    floats.conv(floats.input((1, 8, 8, 1)))
    fake.op("FakeQuantWithMinMaxArgs", fake.conv(fake.input((1, 8, 8, 1))), min=-0.1, max=0.1)
    assert numeric_verify(floats.build(), fake.build()).worst.saturated > 0.5


@pytest.mark.parametrize(
    ("graphs", "options", "message"),
    [
        ((INT8, FLOATS), {}, "quantized graph second"),
        ((cl.example("tcn"), INT8), {}, "same inputs"),
        ((FLOATS, INT8), {"tolerance": -1}, "tolerance of 0 or more"),
        ((FLOATS, INT8), {"inputs": {"z": 0}}, "no input is named"),
    ],
)
def test_mistakes_are_explained(graphs, options, message):
    with pytest.raises(cl.ConvlabError, match=message):
        numeric_verify(*graphs, **options)
