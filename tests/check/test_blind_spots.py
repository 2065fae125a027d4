"""Pairs that differ in a place that is easy to overlook."""

import numpy as np
import pytest

import convlab as cl
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from tests.check.faults import built, grid
from tests.check.test_proof import is_proved

SERIES = (1, None)


def named(b, x):
    return b.op("Identity", x, name="y")


def every(b, x, step):
    return b.op("StridedSlice", x, [0, 0], [0, 0], [1, step], begin_mask=3, end_mask=3)


def test_an_empty_constant_proves_nothing():
    def scaled(b, x):
        return b.mul(x, b.op("Reshape", b.constant([2.0]), np.zeros(0, "int32")), "y")

    def reversed_(times):
        def function(b, x):
            for _ in range(times):
                x = b.op("ReverseV2", x, [1])
            return scaled(b, x)

        return built(function, SERIES)

    assert not is_proved(reversed_(0), reversed_(1))
    assert is_proved(reversed_(0), reversed_(2))


@pytest.mark.parametrize(
    "extra, count",
    [
        (lambda b, x: b.op("GatherV2", x, [5], 1), 1),
        (lambda b, x: b.add(x, np.ones(13)), 13),
        (lambda b, x: b.op("BroadcastTo", x, [1, 13]), 13),
    ],
)
def test_cells_that_are_dropped_can_still_fail(extra, count):
    def detour(b, x):
        return b.crop(b.op("ConcatV2", x, extra(b, x), 1), [(0, 0), (0, count)], "y")

    assert not is_proved(built(named, SERIES), built(detour, SERIES))
    assert is_proved(built(detour, SERIES), built(named, SERIES))


def test_a_graph_that_never_runs_equals_nothing():
    def doubled(b, x):
        return b.op("ConcatV2", x, x, 1, name="y")

    def odd(b, x):
        y = b.space_to_batch(b.op("ConcatV2", x, x, 1), 2, [(1, 0)])
        return b.batch_to_space(y, 2, [(1, 0)], "y")

    assert not is_proved(built(doubled, SERIES), built(odd, SERIES))
    assert not is_proved(built(odd, SERIES), built(named, SERIES))


def test_padding_is_no_zero_if_channels_have_their_own_zero_points():
    details = {"dtype": "int8", "quant": cl.Quantization("int8", (0.1, 0.1), (0, 9), 1)}
    pads = [(1, 0), (0, 0)]
    a = built(lambda b, x: b.op("Dequantize", b.pad(x, pads), name="y"), (3, 2), **details)
    b = built(lambda b, x: b.pad(b.op("Dequantize", x), pads, "y"), (3, 2), **details)
    assert not is_proved(a, b)
    assert cl.compare(a, b).verdict == "different"


def test_a_cell_that_no_weight_reaches_still_has_a_bias():
    def layer(b, x, weights, bias, strides, **more):
        bias = b.constant(np.int32(bias), "bias")
        conv = Conv(x, weights, Geometry((1, 1), strides, (1, 1)), bias=bias, quant=grid(1), **more)
        return b.add_conv(conv)

    def weight(b):
        return b.constant(np.full((1, 1, 1, 1), 3, "int8"), "w", grid(1))

    def transposed(b, x):
        return named(b, layer(b, x, weight(b), [7], (2, 2), sizes=b.constant([1, 4, 4, 1])))

    def phases(bias):
        def function(b, x):
            weights = b.pad(weight(b), [(0, 0), (0, 0), (0, 0), (0, 3)])
            return b.op("DepthToSpace", layer(b, x, weights, bias, (1, 1)), block_size=2, name="y")

        return function

    a, right, wrong = (
        built(function, (1, 2, 2, 1), dtype="int8", quant=grid(1))
        for function in (transposed, phases([7, 7, 7, 7]), phases([7, 7, 7, 50]))
    )
    assert is_proved(a, right)
    assert not is_proved(a, wrong)


POOL = {"ksize": (1, 2, 2, 1), "strides": (1, 2, 2, 1)}


@pytest.mark.parametrize(
    "op, operands, attrs", [("MaxPool", (), POOL), ("AvgPool", (), POOL), ("Reshape", ([-1],), {})]
)
def test_a_scale_that_a_kernel_ignores_is_no_rounding(op, operands, attrs):
    a, b = (
        built(function, dtype="int8", quant=grid(0.1))
        for function in (
            lambda b, x: b.op(op, x, *operands, quant=grid(0.2), **attrs),
            lambda b, x: b.op("Quantize", b.op(op, x, *operands, **attrs), quant=grid(0.2)),
        )
    )
    assert cl.compare(a, b).verdict == "different"


@pytest.mark.parametrize(
    "join", [lambda b, *xs: b.add(*xs), lambda b, *xs: b.op("ConcatV2", *xs, 2)]
)
def test_remainders_of_a_size_that_two_inputs_share(join):
    def layer(padding):
        b = cl.Builder()
        both = join(b, b.input((1, None, 1)), b.input((1, None, 1), name="z"))
        return b.build(b.conv(both, stride=2, padding=padding))

    assert cl.compare(layer("SAME"), layer([(1, 1)])).verdict == "different"


def test_remainders_of_a_slice_with_a_step():
    a = built(lambda b, x: every(b, x, 2), SERIES)
    b = built(lambda b, x: b.op("ReverseV2", every(b, x, -2), [1]), SERIES)
    assert cl.compare(a, b).verdict == "different"


def test_sizes_that_only_the_first_accepts_are_named():
    a = built(named, (1, None, 1))
    b = built(lambda b, x: b.batch_to_space(b.space_to_batch(x, 2), 2), (1, None, 1))
    assert cl.compare(a, b).notes[0].startswith("Only the first accepts inputs of 1×13×1")
    assert not cl.compare(b, a).notes


@pytest.mark.parametrize("op", ["Erf", "Erfc"])
def test_the_error_function_is_close_to_its_tflite_spelling(op, tmp_path):
    graph = built(lambda b, x: b.op(op, x))
    cl.save(graph, tmp_path / "erf.tflite")
    assert cl.compare(graph, cl.load(tmp_path / "erf.tflite")).verdict == "close"
