"""Where two models part, and what is said about it."""

import numpy as np
import pytest

import convlab as cl
from convlab.check import align
from convlab.check.diagnosis import find_divergence
from convlab.check.trial import Trial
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


def test_constants_are_shown_with_enough_digits_to_tell_them_apart():
    a, b = (built(lambda b, x, n=n: b.op("Maximum", x, np.float32(1 / n))) for n in (127.5, 128))
    (cause,) = cl.compare(a, b).divergence.causes
    assert cause == "operand 2 of Maximum is 0.007843138 in the first, and 0.0078125 in the second"


def test_swapped_operands_are_named_as_such():
    a, b = (built(lambda b, x, s=s: b.op("Sub", *[x, b.op("Neg", x)][::s])) for s in (1, -1))
    assert "to other operands" in cl.compare(a, b).divergence.causes[0]


def divergence(a, b, x=None):
    """On one wide sample, whatever a verdict would have been found on."""
    if x is None:
        x = 4 * np.random.default_rng(0).standard_normal(a.type("x").shape, "float32")
    witness = Trial(a, b, {"x": x}, {"x": x})
    return find_divergence(witness, witness.measure([(a.outputs[0], b.outputs[0])]))


def between_layers(layer):
    def model(b, x):
        y = layer(b, b.op("Tanh", b.conv(x, FILTERS[0], padding="SAME"), name="before"))
        return b.conv(y, WIDE[:1, :1, : b.shape(y)[-1]], name="after")

    return built(model)


def pool(op, padding, margins=0):
    def layer(b, x):
        x = b.op("Pad", x, around(margins)) if margins else x
        return b.op(op, x, ksize=(1, 3, 3, 1), strides=(1, 2, 2, 1), padding=padding)

    return layer


def around(margins):
    return np.array([(0, 0), *np.broadcast_to(margins, (2, 2)), (0, 0)], "int32")


def padded(op, *fill, **attrs):
    return lambda b, x: b.conv(b.op(op, x, around(1), *fill, **attrs), FILTERS[1])


def transposed(crop):
    def layer(b, x):
        attrs = {"strides": (1, 2, 2, 1), "padding": "VALID"}
        y = b.op("Conv2DBackpropInput", [1, 17, 17, 2], FILTERS[1].astype("float32"), x, **attrs)
        return b.relu(b.op("Slice", y, [0, 0, crop, 0], [1, 16, 16, 2]))

    return layer


def convolved(weights):
    return lambda b, x: b.conv(b.conv(x, WIDE[:, :, :2], padding="SAME"), weights)


def normalized(epsilon):
    figures = np.float32([[1, 2], [0, 1], [0.5, 0], [0.01, 0.02]])
    return lambda b, x: b.op("FusedBatchNormV3", b.conv(x, FILTERS[1]), *figures, epsilon=epsilon)


def joined(step):
    return lambda b, x: b.op("ConcatV2", *[x, b.conv(x, FILTERS[1], padding="SAME")][::step], 3)


def in_one_chain(second):
    return lambda b, x: b.batch_to_space(
        b.conv(b.relu(b.conv(b.space_to_batch(x, 2, [(4, 4)] * 2), FILTERS[1])), second), 2
    )


def dilated_twice(b, x):
    y = b.relu(b.conv(x, FILTERS[1], dilation=2, padding=[(4, 4)] * 2))
    return b.conv(y, FILTERS[2], dilation=2)


WIDE = RNG.uniform(-0.5, 0.5, (3, 3, 4, 4))
ONE_OFF = WIDE + (np.arange(WIDE.size) == 7).reshape(WIDE.shape)


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        (
            pool("MaxPool", "SAME"),
            pool("MaxPool", "VALID"),
            "on axis 1 (height) the first pads SAME (0 in front, 1 at the back),"
            " but the second pads nothing (VALID)",
        ),
        (pool("MaxPool", "SAME"), pool("AvgPool", "SAME"), "MaxPool here, and the second AvgPool"),
        (
            pool("AvgPool", "SAME"),
            pool("AvgPool", "VALID", (0, 1)),
            "the first leaves its padding out of the pool, but the second fills its padding with 0",
        ),
        (padded("Pad"), padded("PadV2", np.float32(-1)), "the second fills its padding with -1"),
        (padded("Pad"), padded("MirrorPad", mode="SYMMETRIC"), "a mirror image (SYMMETRIC)"),
        (transposed(0), transposed(1), "on axis 2 (width) the first crops 0 in front and 1 at"),
        (convolved(WIDE), convolved(WIDE[..., [0, 3, 2, 1]]), "output channels 1 and 3 are swap"),
        (convolved(WIDE), convolved(WIDE[:, :, [1, 2, 0, 3]]), "input channels 0 to 2 are in an"),
        (convolved(WIDE), convolved(ONE_OFF), "one weight differs, at [0, 0, 1, 3]"),
        (normalized(1e-3), normalized(1e-5), "epsilon of FusedBatchNormV3 is 0.001 in the first"),
        (joined(1), joined(-1), "the second gives ConcatV2 its operands in another order"),
        (in_one_chain(FILTERS[2][::-1]), dilated_twice, "flipped along filter axis 0"),
    ],
)
def test_a_layer_between_sound_ones_is_named_with_its_cause(ours, theirs, cause):
    found = divergence(between_layers(ours), between_layers(theirs))
    (named,) = found.causes
    assert cause in named
    assert not {"before", "after"} & {*found.nodes_a, *found.nodes_b}
    assert not found.tensor.agrees and not found.depends_on_data


def test_rows_of_a_table():
    def model(table):
        return built(lambda b, x: b.op("GatherV2", table, x, 0), (1, 9), dtype="int32")

    table, ids = WIDE.reshape(-1, 4).astype("float32"), np.arange(9, dtype="int32")[None]
    other = table[[0, 5, 2, 3, 4, 1, *range(6, len(table))]]
    found = divergence(model(table), model(other), ids)
    assert found.causes == ("the table differs: rows 1 and 5 are swapped",)


def test_a_fault_that_one_cell_of_a_large_tensor_shows():
    def model(op):
        return built(lambda b, x: b.conv(b.op(op, b.conv(x, np.ones((1, 1, 1, 1))))), x.shape)

    x = np.ones((1, 400, 400, 1), "float32")
    x[0, 123, 321] = 7
    found = divergence(model("Relu6"), model("Relu"), x)
    assert found.causes == ("the first applies Relu6, and the second Relu",)
    assert found.tensor.wrong.sum() == 1 and found.tensor.first == (0, 123, 321, 0)


def test_a_factor_that_has_moved_to_the_next_layer_is_passed_over():
    def model(factor, last):
        def layers(b, x):
            y = b.relu(b.conv(x, FILTERS[0] * factor))
            return b.conv(b.relu(b.conv(y, FILTERS[1] / factor)), last, name="last")

        return built(layers)

    found = divergence(model(1, FILTERS[2]), model(3, FILTERS[2][::-1]))
    assert found.nodes_a == ("last",)


@pytest.mark.parametrize("size", [2, 8], ids=["as many channels as rows", "fewer"])
def test_channels_first_is_paired_with_channels_last(size):
    def model(first, second):
        def layers(b, x):
            x = b.op("Transpose", x, [0, 3, 1, 2]) if first else x
            for number, weights in enumerate((FILTERS[0], second, FILTERS[2])):
                x = b.conv(x, weights, padding="SAME", channels_first=first)
                x = b.op("Tanh", x, name=f"layer{number}")
            return b.op("Transpose", x, [0, 2, 3, 1]) if first else x

        return built(layers, (1, size, size, 2))

    last, first = model(False, FILTERS[1]), model(True, FILTERS[1][::-1])
    found = divergence(last, first)
    assert found.last_agreed == (("layer0", "layer0"),) and found.tensor.title == "'layer1'"
    assert "flipped along filter axis 0" in found.summary
    x = 4 * np.random.default_rng(0).standard_normal((1, size, size, 2), "float32")
    theirs = cl.run(first, {"x": x}, outputs=["layer1"])["layer1"]
    np.testing.assert_array_equal(found.tensor.b, theirs.transpose(0, 2, 3, 1))


def only_cause(first, second, shape=(1, 8, 8, 2)):
    (cause,) = cl.compare(built(first, shape), built(second, shape)).divergence.causes
    return cause


def test_resizes_of_two_vocabularies_are_told_apart_by_their_settings():
    cause = only_cause(
        lambda b, x: b.op("ResizeBilinear", x, [16, 16], half_pixel_centers=True),
        lambda b, x: b.op("Resize", x, scales=(1.0, 2.0, 2.0, 1.0), coordinates="align_corners"),
    )
    assert "coordinates is half_pixel in the first, and align_corners in the second" in cause


def test_the_halves_of_a_gate_are_swapped():
    def gate(b, x, order):
        y = b.conv(x, filters=4)
        halves = [b.op("Slice", y, [0, 0, 0, at], [-1, -1, -1, 2]) for at in (0, 2)][::order]
        return b.mul(b.op("Tanh", halves[0]), b.op("Sigmoid", halves[1]))

    cause = only_cause(lambda b, x: gate(b, x, 1), lambda b, x: gate(b, x, -1))
    assert cause in (
        "the second gives Tanh what the first gives Sigmoid",
        "the second gives Sigmoid what the first gives Tanh",
    )


def test_an_op_that_read_the_phases_of_a_chain():
    def phases(b, x):
        y = b.conv(b.space_to_batch(x, 2, [(0, 1), (0, 1)]), np.ones((2, 2, 2, 3)))
        return b.op("Mean", y, [0, 1, 2])

    def whole(b, x):
        return b.op("Mean", b.conv(x, np.ones((2, 2, 2, 3)), dilation=2), [0, 1, 2])

    assert only_cause(phases, whole, (1, 7, 7, 2)) == (
        "Mean reads other cells: 4×3×3×3 after SpaceToBatchND in the first,"
        " but 1×5×5×3 in the second"
    )


def test_a_fault_with_one_cell_for_each_channel_is_no_change_of_scale():
    weights = np.random.default_rng(0).normal(size=(2, 6, 6)).astype("float32")

    def dense(b, x, first):
        y = b.op("Sigmoid", b.op("MatMul", x, first), name="first")
        return b.op("Sigmoid", b.op("MatMul", y, weights[1]))

    swapped = weights[0][:, [1, 0, 2, 3, 4, 5]]
    a, b = (built(lambda b, x, w=w: dense(b, x, w), (1, 6)) for w in (weights[0], swapped))
    found = cl.compare(a, b).divergence
    assert found.tensor.name_a == "first" and "channels 0 and 1 are swapped" in found.causes[0]


def test_a_scaled_sigmoid_has_no_negative_side_to_reach():
    def squared(square):
        return built(lambda b, x: square(b, b.mul(b.op("Sigmoid", x), 2)))

    assert cl.compare(
        squared(lambda b, y: b.op("Pow", y, 2.0)), squared(lambda b, y: b.mul(y, y))
    ).agrees


def test_the_window_of_a_depthwise_convolution_with_a_multiplier():
    def layer(padding):
        return lambda b, x: b.conv(x, np.ones((3, 3, 2, 3)), depthwise=True, padding=padding)

    assert "the second pads only in front" in only_cause(layer("SAME"), layer([(2, 0), (1, 1)]))


def test_padding_that_a_stride_never_reaches_is_not_denied():
    original, ported = (
        cl.load(cl.sample_model(n)) for n in ("strokes.onnx", "strokes_ported.tflite")
    )
    found = cl.compare(original, ported)
    assert "the first pads 1 in front and reads no padding at the back" in found.summary
    assert found.divergence.channels_first
