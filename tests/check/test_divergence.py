"""Where two models part, and what is said about it."""

import numpy as np
import pytest

import convlab as cl
from convlab.check import align
from tests.check.faults import built

RNG = np.random.default_rng(0)
FILTERS = RNG.uniform(-0.5, 0.5, (3, 3, 3, 2, 2))
SCALE, BIAS = np.array([2, -0.5]), np.array([0.5, -1])


def source(b, x):
    """Three layers; the middle one is a chain with a scale, beside a parallel branch."""
    x = b.relu(b.conv(x, FILTERS[0], padding="SAME"), "stem")
    y = b.conv(b.space_to_batch(x, 2, [(2, 2), (2, 2)]), FILTERS[1])
    y = b.relu(b.add(b.mul(b.batch_to_space(y, 2), SCALE), BIAS), "middle")
    side = b.relu(b.conv(x, FILTERS[2], padding="SAME"), "side")
    return b.op("Mean", side, [1], name="pooled"), b.conv(y, FILTERS[2], padding="SAME", name="y")


def converted(weights=FILTERS[1], bias=BIAS, activation="Relu", **geometry):
    def model(b, x):
        x = b.relu(b.conv(x, FILTERS[0], padding="SAME", name="t0"), "t1")
        side = b.relu(b.conv(x, FILTERS[2], padding="SAME", name="t2"), "t3")
        y = b.conv(x, weights * SCALE, name="t4", **{"dilation": 2, "padding": "SAME", **geometry})
        y = b.op(activation, b.bias_add(y, bias), name="t5")
        return b.op("Mean", side, [1], name="pooled"), b.conv(
            y, FILTERS[2], padding="SAME", name="y"
        )

    return built(model, name="input")


def test_tensors_align_although_names_and_order_differ():
    pairs = {pair.b: pair.a for pair in align(built(source), converted())}
    assert [pairs[name] for name in ("input", "t1", "t3", "t5")] == ["x", "stem", "side", "middle"]
    broken = {pair.b: pair for pair in align(built(source), converted(dilation=3))}
    assert broken["t5"].a == "middle" and broken["t5"].similarity < 0.9 < broken["t3"].similarity


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (
            {"padding": [(4, 0), (2, 2)]},
            "on axis 1 (height) the first pads SAME (2 in front, 2 at the back),"
            " but the second pads only in front (by 4)",
        ),
        ({"padding": [(2, 2), (-1, 5)]}, "the second crops 1 in front and pads 5 at the back"),
        ({"dilation": (2, 3)}, "on axis 2 (width) the first has dilation 2 and pads SAME"),
        ({"weights": FILTERS[1][:, ::-1]}, "the first's flipped along filter axis 1"),
        ({"weights": FILTERS[1].swapaxes(0, 1)}, "axes 0 and 1 transposed"),
        ({"weights": FILTERS[1].swapaxes(2, 3)}, "input and output channels swapped"),
        ({"weights": FILTERS[1] * 1.01}, "the weights are scaled differently"),
        ({"weights": FILTERS[0]}, "the weights differ"),
        (
            {"bias": BIAS + np.array([0, 0.25])},
            "on channel 1 the first adds -1, and the second -0.75",
        ),
        ({"activation": "Elu"}, "the first applies Relu, and the second Elu"),
    ],
)
def test_the_one_cause_is_named(fault, cause):
    found = cl.compare(built(source), converted(**fault)).divergence
    (named,) = found.causes
    assert cause in named
    assert found.tensor.name_a in ("mul", "add", "middle")


def test_another_stride_changes_the_shapes():
    a, b = (built(lambda b, x, s=s: b.conv(x, stride=(1, s)), (1, 9, 9, 2)) for s in (1, 2))
    assert cl.compare(a, b).divergence.causes == (
        "on axis 2 (width) the first has stride 1, but the second has stride 2",
    )


def test_a_stride_inside_a_chain_is_uneven():
    strided = cl.example("strided")
    weights = strided.known("conv/filter")
    guess = built(lambda b, x: b.conv(x, weights, stride=2, dilation=2), (1, 14, 1))
    assert "uneven steps of 1 and 3" in cl.compare(strided, guess).summary


def test_other_ops_are_told_apart_by_their_attributes_or_named():
    a, b = (built(lambda b, x, k=k: b.op("LeakyRelu", x, alpha=k)) for k in (0.1, 0.2))
    assert "alpha of LeakyRelu is 0.1 in the first, and 0.2" in cl.compare(a, b).summary
    other = built(lambda b, x: b.op("Abs", x))
    assert "the first applies LeakyRelu, and the second Abs" in cl.compare(a, other).summary


def stack(scaled=1.0, undone=1.0):
    """Six layers, of which the second has its channels scaled, and the third may undo that."""
    rng, b = np.random.default_rng(1), cl.Builder()
    y = b.input((1, 24, 24, 8))
    for factor in (1, scaled, 1 / np.reshape(undone, (-1, 1)), 1, 1, 1):
        y = b.relu(b.conv(y, rng.normal(size=(3, 3, 8, 8)) / 8 * factor, padding="SAME"))
    return b.build(y)


def test_an_equalized_int8_model_agrees_only_if_the_factors_are_taken_out_again():
    factors = np.array([2, 0.5, 1, 1.5, 0.6, 1, 1.8, 0.7])
    assert cl.compare(stack(), cl.quantize(stack(factors, factors)).graph).verdict == "close"
    for wrong in (factors, np.array([1, 1, 1, 1.5, 1, 1, 1, 1])):
        assert cl.compare(stack(), cl.quantize(stack(wrong)).graph).verdict == "different"


def test_constants_are_shown_with_enough_digits_to_tell_them_apart():
    a, b = (built(lambda b, x, n=n: b.op("Maximum", x, np.float32(1 / n))) for n in (127.5, 128))
    (cause,) = cl.compare(a, b).divergence.causes
    assert cause == "operand 2 of Maximum is 0.007843138 in the first, and 0.0078125 in the second"


def test_swapped_operands_are_named_as_such():
    a, b = (built(lambda b, x, s=s: b.op("Sub", *[x, b.op("Neg", x)][::s])) for s in (1, -1))
    assert "to other operands" in cl.compare(a, b).divergence.causes[0]
