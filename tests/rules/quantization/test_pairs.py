"""The rules that make pairs, move ops across them and fold factors into their scales."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.device import quantize
from tests.quantizing import assert_litert_gives_the_same_bits, error_share, int8, pair
from tests.rewriting import assert_same_values, only_conv, ops, optimized, refusal


def _fake_quant(low=-1.0, high=3.0, shape=(40, 2), **attrs):
    b = cl.Builder()
    op = f"FakeQuantWithMinMaxVars{'PerChannel' * np.ndim(low)}"
    b.op(op, b.input(shape), np.float32(low), np.float32(high), **attrs)
    return b.build()


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({}, int8(4 / 255, 64 - 128)),
        ({"narrow_range": True, "high": 1.54}, int8(0.01, 101 - 128, narrowed=(-127, 127))),
        ({"num_bits": 5}, int8(4 / 31, 8 - 16, narrowed=(-16, 15))),
        (
            {"num_bits": 12, "low": -2.048, "high": 2.047},
            int8(0.001, 0, None, (-2048, 2047), "int16"),
        ),
        ({"low": [1, -2], "high": [3, -1]}, int8([2 / 255, 1 / 255], [-128, 127], axis=1)),
    ],
)
def test_fake_quant_gives_its_grid_to_the_pair(attrs, expected):
    graph = _fake_quant(**attrs)
    after = cl.apply(graph, "fake-quant-to-pair").after
    assert ops(after) == ["Quantize", "Dequantize"]
    found = after.type(after.nodes[-1].inputs[0]).quant
    assert found.scales == pytest.approx(expected.scales)
    assert replace(found, scales=expected.scales) == expected
    wide = {"x": 3 * sample_inputs(graph)["x"]}
    assert_same_values(graph, after, wide, rtol=1e-6)
    assert_litert_gives_the_same_bits(after, wide)


def test_a_pair_that_litert_would_not_load_is_not_saved(tmp_path):
    after = cl.apply(_fake_quant(num_bits=16), "fake-quant-to-pair").after
    with pytest.raises(cl.ConvlabError, match="int16 tensors have zero point 0"):
        cl.save(after, tmp_path / "wide.tflite")


def test_a_narrow_result_keeps_its_range_in_a_saved_int8_convolution():
    b = cl.Builder()
    narrow = {"num_bits": 5, "narrow_range": True, "min": -0.5, "max": 0.5}
    x = b.op("FakeQuantWithMinMaxArgs", b.input((1, 8, 8, 2)), **narrow)
    b.op("FakeQuantWithMinMaxArgs", b.conv(x, filters=2), **narrow)
    graph = quantize(b.build()).graph
    assert ops(graph) == ["Quantize", "_FusedConv2D", "Dequantize"]
    assert_litert_gives_the_same_bits(graph)


def test_ties_are_where_the_pair_differs():
    graph = _fake_quant(-128.0, 127.0, (2,))
    feeds = {"x": [-2.5, 2.5]}
    graphs = graph, cl.apply(graph, "fake-quant-to-pair").after
    assert [cl.run(g, feeds)[g.outputs[0]].tolist() for g in graphs] == [[-2, 3], [-3, 3]]


def test_fake_quant_refusals():
    rule = "fake-quant-to-pair"
    assert "min is 0 and max is 0" in refusal(_fake_quant([-1, 0], [1, 0]), rule)
    assert "channel count is fixed" in refusal(_fake_quant([0, 0], [1, 1], (3, None)), rule)
    b = cl.Builder()
    b.op("FakeQuantWithMinMaxVars", b.input((2,)), 0.0, b.input(()))
    assert "min and max are constants" in refusal(b.build(), rule)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("rule", ["move-across-pair", "sink-dequantize"])
def test_scales_follow_their_axis_through_a_transpose(rule, order):
    b = cl.Builder()
    b.transpose(pair(b, b.input((3, 3, 3)), int8([0.3, 0.7, 1.1], [1, 0, -2], axis=1)), order)
    after = optimized(b.build(), rule)
    assert ops(after)[rule == "sink-dequantize"] == "Transpose"
    assert after.type(after.nodes[-1].inputs[0]).quant.axis == order.index(1)


def _reshaped_weights(shape):
    b = cl.Builder()
    weights = pair(b, b.weights((3, 3, 4)), int8([0.01, 0.02, 0.03, 0.04], axis=2))
    b.conv(b.input((1, 5, 5, shape[2])), b.op("Reshape", weights, shape), depthwise=True)
    return b.build()


def test_the_reshape_of_a_depthwise_filter_folds_away():
    after = optimized(_reshaped_weights((3, 3, 4, 1)), ["move-across-pair", "tidy"])
    assert ops(after) == ["Quantize", "Dequantize", "DepthwiseConv2dNative"]


def test_a_reshape_that_splits_the_scales_stays_but_does_not_stop_quantization():
    graph = _reshaped_weights((3, 3, 2, 2))
    assert "does not survive" in refusal(graph, "move-across-pair")
    after = quantize(graph).graph
    assert after.type(only_conv(after).filter).quant.scales == pytest.approx(
        [0.01, 0.02, 0.03, 0.04]
    )
    assert error_share(graph, after) < 0.02


def test_a_pair_stays_next_to_the_op_that_feeds_it():
    b = cl.Builder()
    b.transpose(pair(b, b.relu(b.input((2, 3)))), (1, 0))
    assert not cl.explain(b.build(), "move-across-pair").steps


@pytest.mark.parametrize(
    "move",
    [
        lambda b, x: b.pad(x, [(1, 2)]),
        lambda b, x: b.space_to_batch(x, 2, [(1, 1)]),
        lambda b, x: b.op("Reshape", x, b.op("Shape", x)),
    ],
)
def test_moves_run_on_the_integers_and_pad_with_the_zero_point(move):
    b = cl.Builder()
    move(b, pair(b, b.input((None, 4, 2)), int8(0.5, 7)))
    after = ops(optimized(b.build(), "sink-dequantize"))
    assert after.index("Dequantize") == len(after) - 1


def test_other_moves_do_not_take_scales_for_each_channel():
    b = cl.Builder()
    b.pad(pair(b, b.input((1, 4, 2)), int8([0.5, 1], [7, 3], axis=2)), [(1, 2)])
    assert "Pad does not track" in refusal(b.build(), "sink-dequantize")


def _scaled(factors, quant, depthwise=False, between=lambda b, y: y):
    b = cl.Builder(1)
    weights = b.mul(b.weights((1, 3, 2, 2 if depthwise else 4)), 4)  # reaches both ends
    y = b.conv(b.input((1, 9, 2)), pair(b, weights, quant), depthwise=depthwise)
    b.mul(between(b, b.bias_add(y)), factors)
    return cl.optimize(b.build(), "fuse-bias").graph


@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("factors", [[2, -0.5, 0, -3], -1.5])
@pytest.mark.parametrize(
    "quant",
    [int8(0.01), int8(0.01, -100), int8(0.01, 9, dtype="uint8"), int8(1e-4, 5, dtype="int16")],
)
def test_a_factor_of_any_sign_folds_into_the_scales(quant, factors, depthwise):
    after = optimized(_scaled(factors, quant, depthwise), "fold-into-scales", rtol=1e-6)
    assert "Mul" not in ops(after)
    stored = after.type(after.node(only_conv(after).filter).inputs[0]).quant
    wanted = quant.scales[0] * np.abs(np.where(np.equal(factors, 0), 1, factors))
    assert stored.scales == pytest.approx(np.broadcast_to(wanted, 4))


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        (np.arange(7).reshape(7, 1), "varies along the channels only"),
        (np.inf, "infinite or NaN"),
        (1e-44, "they run from 0"),
    ],
)
def test_factors_that_no_scale_can_take(factors, message):
    assert message in refusal(_scaled(factors, int8(0.01)), "fold-into-scales")


def test_a_factor_does_not_cross_an_activation_or_a_fork():
    clamped = cl.optimize(_scaled(-1, int8(), between=cl.Builder.relu), "fuse-activation").graph
    assert "ends in Relu" in refusal(clamped, "fold-into-scales")
    graph = _scaled(2, int8())
    forked = graph.cut(outputs=[*graph.outputs, graph.nodes[-1].inputs[0]])
    assert "is an output" in refusal(forked, "fold-into-scales")
