"""The rules that make int8 ops, open a convolution up, and fold constants into one."""

import re
from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.cells import taps
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.core.samples import sample_inputs
from convlab.device import quantize
from convlab.formats.containers.flatbuffer import write
from tests.litert import litert_outputs
from tests.quantizing import assert_litert_gives_the_same_bits, int8, pair, random_layer
from tests.rewriting import only_conv, ops, refusal

X, WEIGHTS, Y = int8(0.05, 3), int8([0.01, 0.02], axis=3), int8(0.04, -9)


def _layer(x=X, weights=WEIGHTS, y=Y, bias=(0.5, -1), after=cl.Builder.relu, rank=2):
    b = cl.Builder()

    def rounded(tensor, quant):
        return pair(b, tensor, quant) if quant else tensor

    data = rounded(b.input((1, *[5] * rank, 2)), x)
    result = b.conv(data, rounded(b.weights((*[2] * rank, 2, 2)), weights))
    rounded(after(b, b.bias_add(result, bias or b.input((2,)))), y)
    return cl.optimize(b.build(), ["fuse-bias", "fuse-activation"]).graph


def test_the_bias_counts_in_steps_of_the_sums():
    step = cl.apply(_layer(), "int8-conv")
    conv = only_conv(step.after)
    assert step.after.known(conv.bias).tolist() == [1000, -1000]
    assert (conv.activation, conv.quant) == ("Relu", Y)
    assert step.check.agrees and step.check.worst.max_steps < 1.01


def test_weights_with_a_zero_point_are_centred_if_they_fit():
    after = cl.apply(_layer(weights=int8(0.02, 20)), "int8-conv").after
    assert not any(after.type(only_conv(after).filter).quant.zero_points)
    assert_litert_gives_the_same_bits(after)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": None}, "x comes from Placeholder"),
        ({"x": int8([0.1, 0.2], axis=3)}, "2 scales on axis 3"),
        ({"x": int8(dtype="int16")}, "is int16"),
        ({"weights": None}, "weights is float32"),
        ({"weights": int8([0.01, 0.02], axis=2)}, "one for each output"),
        ({"weights": int8(0.001, -128)}, "from 0 to 255"),
        ({"y": None}, "is an output"),
        ({"y": int8(dtype="uint8")}, "uint8 with scale"),
        ({"after": lambda b, y: b.op("Tanh", y)}, "no Quantize follows"),
        ({"after": lambda b, y: b.op("Elu", y)}, "it is Elu"),
        ({"bias": (1e7, 0)}, "the bias fits int32"),
        ({"bias": None}, "the bias is a constant"),
        ({"rank": 3, "weights": int8()}, "not 3-D"),
    ],
)
def test_int8_conv_refusals(options, message):
    assert message in refusal(_layer(**options), "int8-conv")


@pytest.mark.parametrize(
    "after",
    [
        lambda b, y: b.add(b.relu(y), [1, 2]),
        lambda b, y: b.add(y, np.ones((4, 1))),
        lambda b, y: b.add(b.transpose(y, (0, 1, 3, 2)), [1, 2, 3, 4]),
        lambda b, y: b.add(b.op("Reshape", y, [1, 8, 4]), [1, 2, 3, 4]),
    ],
)
def test_an_addend_that_is_no_bias_is_not_taken_in(after):
    b = cl.Builder()
    y = b.conv(pair(b, b.input((1, 5, 5, 2))), pair(b, b.weights((2, 2, 2, 2)), WEIGHTS))
    pair(b, after(b, y))
    assert "no Quantize follows" in refusal(b.build(), "int8-conv")


def test_refusals_of_the_other_int8_rules():
    b = cl.Builder()
    x = pair(b, b.input((2, 2)))
    product = pair(b, b.op("MatMul", x, pair(b, b.weights((2, 2))), transpose_a=True))
    wide = pair(b, b.add(product, b.input((2, 2), name="raw")))
    pair(b, wide, int8(dtype="int16"))
    assert "not transposed" in refusal(b.build(), "int8-matmul")
    assert "raw comes from Placeholder" in refusal(b.build(), "int8-op")
    assert "both are int8" in refusal(b.build(), "requantize")


@pytest.mark.parametrize(("second", "left"), [(X, 1), (Y, 2)])
def test_two_pairs_in_a_row_never_return_to_floats(second, left):
    b = cl.Builder()
    pair(b, pair(b, b.input((50,)), X), second)
    step = cl.apply(b.build(), "requantize")
    assert ops(step.after) == ["Quantize"] * left + ["Dequantize"]
    assert step.check.agrees
    assert_litert_gives_the_same_bits(step.after)


def test_an_op_that_dictates_its_scale_is_requantized():
    b = cl.Builder()
    pair(b, b.op("Sigmoid", pair(b, b.input((1, 50)))), int8(0.01))
    after = cl.apply(b.build(), "int8-op").after
    assert ops(after) == ["Quantize", "Sigmoid", "Quantize", "Dequantize"]
    assert_litert_gives_the_same_bits(after)


def _assert_opens_to_literts_bits(graph):
    opened, feeds = cl.apply(graph, "open-int8-conv").after, sample_inputs(graph)
    (wanted,) = litert_outputs(write(graph), feeds.values())
    merged = cl.optimize(opened, "merge-adds", check=False).graph
    assert (ops(opened).count("AddV2"), ops(merged).count("AddV2")) == (2, 1)
    for subject in (opened, merged):
        np.testing.assert_array_equal(cl.run(subject, feeds)[graph.outputs[0]], wanted)


@pytest.mark.parametrize("seed", range(100, 130))
def test_an_opened_convolution_gives_literts_bits(seed):
    _assert_opens_to_literts_bits(quantize(random_layer(seed)).graph)


def _integer_conv(b, dtype="int8", size=6, padding="SAME", stride=1, **parts):
    rng, middle = np.random.default_rng(0), 128 * (dtype == "uint8")
    x = b.input((1, size, 6, 2), quant=int8(0.05, middle - 5 * (dtype != "int16"), dtype=dtype))
    quant = int8(0.003, 120, dtype=dtype) if middle else int8([0.002, 0.003], axis=3)
    levels = (rng.integers(-127, 128, (3, 3, 2, 2)) + middle).astype(quant.dtype)
    geometry = Geometry((3, 3), (stride, 1), (1, 1), padding)
    bias = b.constant(np.array([900, -2000], "int32"))
    conv = Conv(x, b.constant(levels, quant=quant), geometry, bias=bias)
    return b.add_conv(replace(conv, **{"quant": int8(0.15, middle + 4, dtype=dtype), **parts}))


@pytest.mark.parametrize("options", [{"dtype": "uint8"}, {"padding": ((2, -1), (-1, 0))}])
def test_uint8_and_negative_padding_open_too(options):
    b = cl.Builder()
    _assert_opens_to_literts_bits(b.build(_integer_conv(b, **options)))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"dtype": "int16"}, "has 8 bits"), ({"size": None, "stride": 2}, "padding is fixed")],
)
def test_open_refusals(options, message):
    b = cl.Builder()
    assert message in refusal(b.build(_integer_conv(b, **options)), "open-int8-conv")


def test_a_cell_of_the_opened_form_is_followed_in_integers(tmp_path):
    opened = cl.apply(cl.example("int8-conv"), "open-int8-conv").after
    x = np.full((1, 4, 4, 1), 58, "int8")
    equations = taps(opened, "y", (0, 3, 3, 1), {"x": x}).equations
    products = 58 * -70 + -10 * (31 + 127 - 8)
    assert [e.value for e in equations] == [-17, products + 800 - 250, products + 800, products]
    with pytest.raises(cl.ConvlabError, match=r"Widen.*LiteRT has no such operator"):
        cl.save(opened, tmp_path / "opened.tflite")


def _followed_by(op, levels=(90, -40), constant_first=False, dtype="int8", **parts):
    b, middle = cl.Builder(), 128 * (dtype == "uint8")
    y = _integer_conv(b, dtype, **parts)
    constant = b.constant(
        np.add(levels, middle).astype(dtype), quant=int8(0.02, middle, dtype=dtype)
    )
    operands = (constant, y) if constant_first else (y, constant)
    b.op(op, *operands, quant=int8(0.3, middle - 7, dtype=dtype))
    return b.build()


@pytest.mark.parametrize(
    "graph",
    [
        *(_followed_by(op, constant_first=at) for op in ("AddV2", "Sub", "Mul") for at in (0, 1)),
        _followed_by("Mul", (0, -128)),
        _followed_by("Sub", dtype="uint8"),
    ],
)
def test_a_folded_constant_moves_results_by_a_step_at_most(graph):
    step = cl.apply(graph, "fold-int8-arithmetic")
    assert ops(step.after) == ["_FusedConv2D"] and "up to about 1 step," in step.why
    feeds = sample_inputs(graph)
    (old,), (new,) = (litert_outputs(write(g), feeds.values()) for g in (graph, step.after))
    assert np.abs(old.astype(int) - new).max() <= 1 and np.ptp(old.astype(int)) > 40
    assert step.check.agrees and step.check.worst.max_steps < 1.01
    assert_litert_gives_the_same_bits(step.after)
    assert not cl.optimize(graph).steps


def test_a_large_error_where_the_convolution_used_to_saturate_is_told_apart():
    graph = _followed_by("AddV2", quant=int8(0.01))
    check = cl.apply(graph, "fold-int8-arithmetic").check
    (loud,) = re.findall(r"a range saturates, and the error reaches ([\d.]+) steps", check.summary)
    assert float(loud) > 5 and check.worst.max_steps < 1.01
    roomy = cl.apply(_followed_by("AddV2"), "fold-int8-arithmetic")
    assert "saturates" not in roomy.check.summary


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (_followed_by("AddV2", activation="Relu"), "ends in Relu"),
        (_followed_by("Mul", np.arange(6).reshape(6, 1)), "along the channels only"),
        (_followed_by("Mul", dtype="uint8"), "for uint8"),
        (_followed_by("AddV2", dtype="int16"), "the sums have 32 bits"),
        (_followed_by("Mul").cut(outputs=["mul", "conv"]), "is an output"),
    ],
)
def test_fold_int8_arithmetic_refusals(graph, message):
    assert message in refusal(graph, "fold-int8-arithmetic")
