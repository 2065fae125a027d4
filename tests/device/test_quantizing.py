import numpy as np
import pytest

import convlab as cl
from convlab.core.fingerprint import fingerprint
from convlab.core.samples import sample_inputs
from convlab.device import QUANTIZE_RULES, calibrate, place, quantize
from tests.quantizing import assert_litert_gives_the_same_bits, error_share, random_layer
from tests.rewriting import only_conv, ops, refusal

INTEGERS = "Every op computes on integers."


def quantized(graph, stopped=INTEGERS):
    trace = quantize(graph)
    assert (trace.stopped, trace.faults) == (stopped, ())
    assert (trace.graph.inputs, trace.graph.outputs) == (graph.inputs, graph.outputs)
    assert error_share(graph, trace.graph) < 0.06
    return trace.graph


@pytest.mark.parametrize("seed", range(60))
def test_a_random_layer_becomes_one_int8_convolution_that_litert_runs_alike(seed):
    graph = quantized(random_layer(seed))
    assert graph.type(only_conv(graph).filter).dtype == "int8"
    computing = [op for op in ops(graph) if op not in ("ExpandDims", "Squeeze")]
    assert computing == ["Quantize", only_conv(graph).op, "Dequantize"]
    assert_litert_gives_the_same_bits(graph)


@pytest.mark.parametrize("name", ["tcn", "gated", "depthwise", "strided", "fake-quant"])
def test_gallery_graphs_are_int8_throughout(name):
    trace = quantize(cl.example(name))
    assert trace.stopped == INTEGERS
    assert {step.rule for step in trace.steps} <= set(QUANTIZE_RULES)
    assert all(step.check.agrees for step in trace.steps)
    assert_litert_gives_the_same_bits(trace.graph)
    assert not quantize(trace.graph).steps


def test_the_listed_rules_lead_to_one_placed_convolution():
    graph = cl.optimize(cl.example("free-batch"), QUANTIZE_RULES).graph
    assert ops(graph) == ["Quantize", "_FusedConv2D", "Dequantize"]
    assert [target for target, _ in place(graph).subgraphs] == ["xnnpack"]


def _pool(op):
    window = {"ksize": (1, 2, 2, 1), "strides": (1, 2, 2, 1), "padding": "SAME"}
    return lambda b, x: b.op(op, x, **window)


def _dense(b, x, **flags):
    rows = b.op("Reshape", x, [-1, 4])
    y = b.op("MatMul", rows, b.weights((3, 4) if flags else (4, 3)), **flags)
    return b.relu(b.add(y, [0.5, -1, 0.25]))


FOLLOWERS = {
    **{op: lambda b, x, op=op: b.op(op, x) for op in ("Sigmoid", "Tanh", "Softmax")},
    **{op: lambda b, x, op=op: b.op(op, x) for op in ("LeakyRelu", "HardSwish")},
    **{op: _pool(op) for op in ("AvgPool", "MaxPool")},
    "mean": lambda b, x: b.op("Mean", x, [1, 2]),
    "resize": lambda b, x: b.op("ResizeBilinear", x, [9, 7], half_pixel_centers=True),
    "residual": lambda b, x: b.relu(b.add(x, b.conv(x, filters=4, padding="SAME"))),
    "square": lambda b, x: b.mul(x, x),
    "from a constant": lambda b, x: b.op("Sub", b.weights((6, 6, 1)), x),
    "shared clamp": lambda b, x: b.add(b.relu(x), x),
    "bias on rows": lambda b, x: b.bias_add(x, channels_first=True),
    "concat": lambda b, x: b.op("ConcatV2", x, b.op("Tanh", x), b.conv(x, kernel=1), 3),
    "moves": lambda b, x: b.conv(b.pad(b.transpose(x, (0, 2, 1, 3)), [(1, 0), (0, 2)]), stride=2),
    "dense": _dense,
    "transposed dense": lambda b, x: _dense(b, x, transpose_b=True),
    "stacked dense": lambda b, x: b.op("BatchMatMulV2", x, b.weights((4, 3))),
}


@pytest.mark.parametrize("name", FOLLOWERS)
def test_ops_between_layers_run_on_int8(name):
    b = cl.Builder(3)
    FOLLOWERS[name](b, b.bias_add(b.conv(b.input((2, 6, 6, 3)), filters=4, padding="SAME")))
    assert_litert_gives_the_same_bits(quantized(b.build()))


def test_shared_weights_and_outputs_from_further_up_are_kept():
    b = cl.Builder()
    weights = b.weights((3, 3, 2, 2))
    first = b.conv(b.input((1, 8, 8, 2)), weights)
    graph = b.build(b.conv(b.relu(first), weights), first, "x")
    assert_litert_gives_the_same_bits(quantized(graph))


def test_ops_without_an_int8_form_are_named():
    b = cl.Builder()
    b.conv(b.op("Elu", b.conv(b.input((1, 8, 8, 2)), filters=2)))
    assert ops(quantized(b.build(), "Still in floats: elu (Elu).")).count("_FusedConv2D") == 2


def test_a_clamp_after_a_float_op_is_not_rounded():
    b = cl.Builder()
    b.relu(b.conv(b.input((1, 4, 4, 4, 1))))
    assert "Quantize" not in ops(quantize(b.build()).graph)


@pytest.mark.parametrize("dead", [0, 1e-12])
def test_a_dead_channel_keeps_its_bias(dead):
    b = cl.Builder()
    weights = np.array([[[[1, dead]]]], "float32")
    b.bias_add(b.conv(b.input((1, 4, 4, 1)), weights), [0.5, 3])
    assert_litert_gives_the_same_bits(quantized(b.build()))


def test_a_result_that_is_always_zero_still_gets_a_scale():
    b = cl.Builder()
    b.relu(b.bias_add(b.conv(b.input((1, 4, 4, 1))), [-100]))
    graph = quantize(b.build()).graph
    assert not cl.run(graph)["relu"].any()
    assert_litert_gives_the_same_bits(graph)


def _doubling():
    b = cl.Builder()
    b.conv(b.input((1, 2, 1, 1)), [[[[2, -0.5]]]])
    return b.build()


@pytest.mark.parametrize("given", [list, lambda rows: ({"x": x} for x in rows)])
def test_ranges_span_all_samples_and_weights_are_symmetric(given):
    rows = np.array([[1, 2], [-0.55, 0.3]]).reshape(2, 1, 2, 1, 1)
    after = calibrate(_doubling(), given(rows)).after
    x, weights, y = (node.quant for node in after.nodes if node.op == "Quantize")
    assert (x.scales, x.zero_points) == (pytest.approx((0.01,)), (55 - 128,))
    assert (y.scales, y.zero_points) == (pytest.approx((0.02,)), (55 - 128,))
    assert weights.scales == pytest.approx((2 / 127, 0.5 / 127))
    assert (weights.zero_points, weights.axis, weights.range) == ((0, 0), 3, (-127, 127))


def test_ranges_are_checked_on_values_that_come_from_the_inputs():
    graph = cl.example("tcn")
    step = calibrate(graph)
    assert step.check.verdict == "close" and list(step.check.inputs) == ["x"]
    assert {node.name for node in graph.nodes} <= {node.name for node in step.after.nodes}


def test_own_samples_serve_data_that_seeded_ones_would_clip():
    graph = cl.example("tcn")
    feeds = {"x": 50 * sample_inputs(graph)["x"]}
    assert error_share(graph, quantize(graph, feeds["x"]).graph, feeds) < 0.05
    assert error_share(graph, quantize(graph).graph, feeds) > 0.5


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "at least one sample"),
        ([{}], "none for"),
        (np.zeros((2, 2)), "expected float32 1×2×1×1, found 2×2"),
        (np.full((1, 2, 1, 1), np.nan), "x holds NaN"),
    ],
)
def test_bad_samples_are_explained(samples, message):
    with pytest.raises(cl.ConvlabError, match=message):
        quantize(_doubling(), samples)


def test_calibration_waits_for_trained_ranges_and_needs_a_graph_that_runs():
    assert "input is still there" in refusal(cl.example("fake-quant"), "calibrate")
    b = cl.Builder()
    b.op("Tanh", b.op("Placeholder"))
    assert "no declared shape" in refusal(b.build(), "calibrate")


def test_a_range_that_is_no_constant_stays_a_float_op():
    b = cl.Builder()
    x = b.input((1, 4, 4, 1))
    b.conv(b.op("FakeQuantWithMinMaxVars", x, -3.0, b.op("Max", x, [0, 1, 2, 3]), name="fake"))
    assert "fake (FakeQuantWithMinMaxVars)" in quantize(b.build()).stopped


def _wide_samples(graph, count):
    """Far from the seeded ones, so that ranges from either misfit the other."""
    return [40 + 9 * sample_inputs(graph, seed)["x"] for seed in range(count)]


def test_a_calibration_on_own_samples_is_checked_on_them():
    graph = cl.example("post-training")
    samples = _wide_samples(graph, 6)
    check = calibrate(graph, samples).check
    assert check.verdict == "close" and "the first 4 of your 6 samples" in check.summary
    assert np.array_equal(check.inputs["x"], samples[0])
    assert max(tensor.max_steps or 0 for tensor in check.tensors) < 4


def test_a_calibration_on_own_samples_replays_exactly():
    graph, namespace = cl.example("tcn"), {}
    trace = quantize(graph, samples := _wide_samples(graph, 3))
    samples[0][:] = 0  # the step has kept its own
    exec(cl.to_python(graph, trace.steps), namespace)
    assert fingerprint(namespace["rewritten"]) == fingerprint(trace.graph)
    assert fingerprint(trace.graph) != fingerprint(quantize(graph).graph)


def test_samples_too_large_to_write_out_are_asked_for():
    b = cl.Builder()
    graph = b.build(b.conv(b.input((1, 600, 600, 1))))
    namespace = {"samples": _wide_samples(graph, 1)}
    step = calibrate(graph, namespace["samples"])
    code = cl.to_python(graph, [step])
    assert len(code) < 2000 and "assign it to `samples`" in code
    exec(code, namespace)
    assert fingerprint(namespace["rewritten"]) == fingerprint(step.after)


@pytest.mark.parametrize("last", ["recover-dilation", "calibrate", "int8-conv"])
def test_an_interrupt_ends_quantizing_and_keeps_the_steps(last):
    seen = []

    def progress(step):
        seen.append(step)
        if step.rule == last:
            raise KeyboardInterrupt

    trace = quantize(cl.example("tcn"), progress=progress)
    assert seen[-1].rule == last and list(trace.steps) in (seen, seen[:-1])
    assert trace.stopped.startswith("Interrupted")
