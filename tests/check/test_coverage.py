"""Agreement counts only if the samples could have shown a fault, and a proof misses no detail."""

import numpy as np
import pytest

import convlab as cl


def graph_of(function, shape=(2, 9), dtype="float32"):
    b = cl.Builder()
    return b.build(b.op("Identity", function(b, b.input(shape, dtype)), name="y"))


def clamped(op, factor, shape=(2, 9)):
    return graph_of(lambda b, x: b.op(op, b.op("Mul", x, np.float32(factor))), shape)


@pytest.mark.parametrize("shape", [(2, 9), (1, 64, 64, 2)])
def test_samples_grow_until_they_reach_a_ceiling(shape):
    result = cl.compare(clamped("Relu6", 1e-3, shape), clamped("Relu", 1e-3, shape))
    assert result.verdict == "different" and result.inputs["x"].max() > 6e3


def test_a_ceiling_that_none_reaches_is_named():
    result = cl.compare(clamped("Relu6", 1e-9), clamped("Relu", 1e-9))
    assert result.verdict == "inconclusive" and "above 6" in result.summary


def test_a_users_data_is_not_scaled():
    quiet = {"x": np.linspace(-1, 1, 18).reshape(2, 9)}
    result = cl.compare(clamped("Relu6", 1), clamped("Relu", 1), quiet)
    assert result.verdict == "inconclusive" and "above 6" in result.summary


def test_every_row_of_a_table_is_read():
    table = np.arange(40, dtype="float32").reshape(20, 2)
    other = table.copy()
    other[19] = 0
    a, b = (
        graph_of(lambda b, x, rows=rows: b.op("GatherV2", rows, x, 0), (4,), "int32")
        for rows in (table, other)
    )
    result = cl.compare(a, b)
    assert result.verdict == "different" and 19 in result.inputs["x"]


def test_outputs_that_are_all_nan_are_no_agreement():
    def root(offset):
        return graph_of(lambda b, x: b.op("Sqrt", b.op("Sub", np.float32(offset), b.op("Abs", x))))

    assert cl.compare(root(-1), root(-2)).verdict == "inconclusive"


def test_the_sign_of_a_zero_counts():
    a, b = (graph_of(lambda b, x, z=z: b.op("RealDiv", x, np.float32(z))) for z in (0.0, -0.0))
    assert cl.compare(a, b).verdict == "different"


def test_an_overflow_on_one_side_is_no_witness():
    a = graph_of(lambda b, x: b.op("Softplus", x))
    b = graph_of(lambda b, x: b.op("Log1p", b.op("Exp", x)))
    assert cl.compare(a, b).verdict != "different"


@pytest.mark.parametrize(("scales", "agrees"), [((0.01, 0.001), True), ((0.001, 0.01), False)])
def test_filters_in_another_order_need_their_scales_in_that_order(scales, agrees):
    stored = np.random.default_rng(0).integers(-100, 100, (1, 3, 2, 2)).astype("int8")

    def layer(weights, scales, turned):
        b = cl.Builder()
        x = b.input((1, 1, 8, 2), "int8", quant=cl.Quantization("int8", (0.02,), (0,)))
        w = b.constant(weights, "w", cl.Quantization("int8", scales, (0, 0), 3))
        grid = cl.Quantization("int8", (0.1,), (0,))
        y = b.op("Conv2D", x, w, quant=grid, strides=(1, 1, 1, 1), padding="VALID")
        return b.build(b.op("ReverseV2", y, [3]) if turned else y)

    a, b = layer(stored, (0.001, 0.01), False), layer(stored[..., ::-1].copy(), scales, True)
    result = cl.compare(a, b)
    assert result.agrees == agrees and (agrees or result.evidence == "tested")
