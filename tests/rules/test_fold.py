import numpy as np
import pytest

import convlab as cl
from tests.rewriting import builder, only_conv, ops, optimized, refusal

ROUNDING = 1e-6
KINDS = {
    "2-D": ((1, 5, 5, 2), {"filters": 3}, (3,)),
    "1-D": ((1, 5, 2), {"filters": 3}, (1, 3)),
    "3-D": ((1, 4, 4, 4, 1), {"filters": 2}, (2,)),
    "depthwise": ((1, 5, 5, 2), {"filters": 3, "depthwise": True}, (6,)),
    "grouped": ((1, 5, 5, 4), {"filters": 6, "groups": 2}, (6,)),
    "channels first": ((1, 2, 5, 5), {"filters": 3, "channels_first": True}, (3, 1, 1)),
    "scalar": ((1, 5, 5, 2), {"filters": 3}, ()),
}


def biased(b, shape=(1, 5, 5, 2), **how):
    y = b.conv(b.input(shape), **{"filters": 3, **how})
    return b.bias_add(y, channels_first=how.get("channels_first", False))


def fused(b, *outputs):
    return cl.optimize(b.build(*outputs), ["fuse-bias", "fuse-activation"]).graph


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("op", "order"), [(op, o) for op in ("Mul", "AddV2", "Sub") for o in (1, -1)] + [("RealDiv", 1)]
)
def test_per_channel_constants_fold(kind, op, order):
    b, (shape, how, constant) = builder(), KINDS[kind]
    graph = b.build(b.op(op, *[biased(b, shape, **how), b.weights(constant)][::order]))
    assert not {op, "BiasAdd"} & set(ops(optimized(graph, rtol=ROUNDING)))


def test_two_biases_add_up():
    b = builder()
    assert ops(optimized(b.build(b.bias_add(biased(b))))) == ["_FusedConv2D"]


def batch_norm(b, y, channels=3, mean=None, **attrs):
    variance = np.float32(np.arange(channels) + 0.5)
    scale, offset, drawn = (b.weights([channels]) for _ in range(3))
    return b.op("FusedBatchNormV3", y, scale, offset, mean or drawn, variance, epsilon=0.1, **attrs)


@pytest.mark.parametrize("kind", ["2-D", "depthwise", "channels first"])
def test_batch_norm_folds(kind):
    b, (shape, how, constant) = builder(), KINDS[kind]
    layout = "NCHW" if kind == "channels first" else "NHWC"
    graph = b.build(batch_norm(b, biased(b, shape, **how), constant[0], data_format=layout))
    assert len(ops(optimized(graph, rtol=ROUNDING))) == 1


def test_batch_norm_spelled_out_folds():
    b = builder()
    y = biased(b)
    factor = b.mul(b.op("Rsqrt", b.add(b.constant([1.0, 2.0, 3.0]), 1e-3)), b.weights([3]))
    shift = b.op("Sub", b.weights([3]), b.mul(b.weights([3]), factor))
    graph = b.build(b.relu(b.add(b.mul(y, factor), shift)))
    assert ops(optimized(graph, rtol=ROUNDING)) == ["_FusedConv2D"]


def test_batch_norm_refuses():
    b = builder()
    assert "NCHW" in refusal(
        fused(b, batch_norm(b, biased(b), data_format="NCHW")), "fold-batch-norm"
    )
    b = builder()
    y = batch_norm(b, biased(b), mean=b.input([3], name="mean"))
    assert "are constants" in refusal(fused(b, y), "fold-batch-norm")


@pytest.mark.parametrize(("op", "rule"), [("Mul", "fold-scale"), ("AddV2", "fold-shift")])
@pytest.mark.parametrize(
    ("how", "constant", "found"),
    [
        ({}, (3, 1), "varies along axes [2]"),
        ({"shape": (1, 2, 5, 5), "channels_first": True}, (3,), "varies along axes [3]"),
        ({"filters": 1}, (3,), "widen"),
        ({}, (1, 1, 1, 1, 3), "widen"),
    ],
)
def test_refuses_other_broadcasts(op, rule, how, constant, found):
    b = builder()
    assert found in refusal(fused(b, b.op(op, biased(b, **how), b.weights(constant))), rule)


@pytest.mark.parametrize(
    ("finish", "found"),
    [
        (lambda b, y: [b.op("RealDiv", np.float32(2), y)], "conv is the divisor"),
        (lambda b, y: [b.op("RealDiv", y, np.float32([1, 0, 1]))], "infinite"),
        (lambda b, y: [b.mul(b.relu(y), -1)], "ends in Relu"),
        (lambda b, y: [b.mul(y, 2), y], "is an output"),
    ],
)
def test_scale_refuses(finish, found):
    b = builder()
    assert found in refusal(fused(b, *finish(b, biased(b))), "fold-scale")


@pytest.mark.parametrize(
    ("weights", "found"),
    [
        (lambda b: b.input((3, 3, 2, 3), name="w"), "the filter, w, depends on an input"),
        (lambda b: b.op("Cast", b.weights((3, 3, 2, 3), "float16"), DstT="float32"), "float16"),
        (lambda b: b.op("FakeQuantWithMinMaxArgs", b.weights((3, 3, 2, 3))), "fixes its precision"),
    ],
)
def test_scale_leaves_such_filters_alone(weights, found):
    b = builder()
    graph = b.build(b.mul(b.conv(b.input((1, 5, 5, 2)), weights(b)), 2))
    assert found in refusal(optimized(graph), "fold-scale")


def test_a_convolution_that_shares_the_weights_keeps_them():
    b = builder()
    x, w = b.input((1, 5, 5, 2)), b.weights((3, 3, 2, 3))
    graph = b.build(b.mul(b.conv(x, w), [2, 3, 4]), b.conv(x, w))
    assert ops(optimized(graph)) == ["Conv2D", "Conv2D"]


@pytest.mark.parametrize(
    ("how", "padding"),
    [
        ({}, ((1, 0), (2, 2))),
        ({"padding": "SAME"}, ((2, 1), (3, 3))),
        ({"padding": "SAME", "dilation": (3, 2)}, ((4, 3), (4, 4))),
        ({"padding": "SAME", "stride": 2}, ((1, 1), (3, 3))),
    ],
)
def test_a_pad_adds_to_the_padding(how, padding):
    b = builder()
    after = optimized(b.build(b.conv(b.pad(b.input((1, 7, 7, 1)), [(1, 0), (2, 2)]), **how)))
    assert ops(after) == ["Conv2D"] and only_conv(after).geometry.padding == padding


def test_a_pad_is_named_same_by_the_dilated_kernel():
    for amount, padding in [(1, ((0, 0), (1, 1))), (2, "SAME")]:
        b = builder()
        graph = b.build(b.conv(b.pad(b.input((1, 7, 1)), [(amount, amount)]), dilation=2))
        assert only_conv(optimized(graph)).geometry.padding == padding


SPATIAL = [[0, 0], [1, 1], [1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("pad", "found"),
    [
        (lambda b, x: b.op("PadV2", x, SPATIAL, 1.0), "fills with 1.0"),
        (lambda b, x: b.op("MirrorPad", x, SPATIAL), "mirrored"),
        (lambda b, x: b.pad(x, [(0, 0), (1, 1), (0, 0), (0, 1)]), "spatial axes only"),
        (lambda b, x: b.op("Pad", x, b.input((4, 2), "int32", "p")), "same for every input size"),
    ],
)
def test_pad_refuses(pad, found):
    b = builder()
    y = pad(b, b.input((1, 5, 5, 2)))
    reads = 3 if "spatial" in found else 2
    assert found in refusal(b.build(b.conv(y, np.ones((3, 3, reads, 1)))), "fold-pad")


def test_a_quantized_pad_must_fill_with_the_zero_point():
    def graph(fill):
        b, quant = builder(), cl.Quantization("int8", (0.5,), (7,))
        y = b.op(
            "PadV2",
            b.input((1, 4, 4, 1), quant=quant),
            SPATIAL,
            b.constant(np.int8(fill), quant=quant),
        )
        w = b.constant(np.ones((3, 3, 1, 1), "int8"), quant=cl.Quantization("int8", (0.1,), (0,)))
        return b.build(b.op("Conv2D", y, w, quant=quant))

    assert ops(optimized(graph(7))) == ["Conv2D"]
    assert "fills with 0, and the zero point is 7" in refusal(graph(0), "fold-pad")


def test_pad_refuses_strided_same_on_a_free_size():
    b = builder()
    y = b.conv(b.pad(b.input((1, None, 6, 1)), [(1, 1)] * 2), padding="SAME", stride=2)
    assert "same for every input size" in refusal(b.build(y), "fold-pad")


@pytest.mark.parametrize("length", [9, None])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_crop_takes_from_the_padding(length, stride):
    b = builder()
    y = b.conv(b.input((1, length, 1)), padding=[(4, 4)], stride=stride)
    after = optimized(b.build(b.crop(y, [(0, 0), (1, 2), (0, 0)])))
    assert only_conv(after).geometry.padding == ((0, 0), (4 - stride, 4 - 2 * stride))


def test_crop_refuses_more_than_the_padding():
    b = builder()
    y = b.op("Slice", b.conv(b.input((1, 9, 9, 1)), padding="SAME"), [0, 2, 0, 0], [-1, 7, 9, 1])
    assert "leaves [[-1, 1], [1, 1]]" in refusal(b.build(y), "fold-crop")
