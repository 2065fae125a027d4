import numpy as np
import pytest

import convlab as cl
from tests.quantizing import int8
from tests.rewriting import builder, ops, optimized, refusal

VECTOR = np.float32([1, -2, 3, 4])


def batch_norm(b, x, layout="NHWC"):
    statistics = VECTOR, VECTOR[::-1], VECTOR / 2, np.float32([0, 3, 15, 0])
    return b.op("FusedBatchNormV3", x, *statistics, epsilon=1.0, data_format=layout)


@pytest.mark.parametrize(
    "layer",
    [
        {"filters": 3},
        {"filters": 6, "groups": 2, "stride": 2},
        {"filters": 2, "depthwise": True, "dilation": 2},
        {"kernel": 1, "padding": "SAME"},
        {"padding": [(-1, 0), (0, 0)]},
        {"channels_first": True},
    ],
)
def test_batch_norm_folds_into_the_next_convolution(layer):
    b, first = builder(), layer.get("channels_first", False)
    x = batch_norm(
        b, b.input((None, 4, 5, 5) if first else (None, 5, 5, 4)), "NCHW" if first else "NHWC"
    )
    graph = b.build(b.relu(b.bias_add(b.conv(x, **layer), channels_first=first)))
    (op,) = ops(optimized(graph))
    assert op.startswith("_Fused")


def test_a_normalized_input_folds_across_the_views_of_a_1d_convolution():
    b = builder()
    x = b.op("RealDiv", b.op("Sub", 3.0, b.input((1, 6, 4))), VECTOR * 0 + 2)
    assert ops(optimized(b.build(b.conv(x)))) == ["ExpandDims", "_FusedConv2D", "Squeeze"]


def test_a_factor_folds_whatever_the_padding_and_an_addend_does_not():
    b = builder()
    graph = b.build(b.conv(b.mul(b.add(b.input((1, 4, 4, 4)), VECTOR), VECTOR), padding="SAME"))
    after = optimized(graph)
    assert ops(after) == ["AddV2", "Conv2D"]
    assert "pads by [[1, 1], [1, 1]]" in refusal(after, "fold-forward")
    assert cl.apply(after, "fold-forward", force=True).check.verdict == "different"


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda b, x: b.conv(b.mul(x, VECTOR[:, None])), "varies along the channels only"),
        (lambda b, x: b.conv(b.op("RealDiv", x, 0.0)), "infinite"),
        (lambda b, x: b.conv(b.op("Sub", x, 101325.0)), "at most 1,024"),
        (lambda b, x: b.add(y := b.mul(x, 2), b.conv(y, kernel=1)), "nothing else uses"),
        (lambda b, x: b.conv(b.mul(x, 2), b.input((1, 1, 4, 1))), "depend on an input"),
        (
            lambda b, x: b.conv(
                b.mul(x, 2), b.constant(np.ones((1, 1, 4, 1), "int8"), quant=int8())
            ),
            "not quantized",
        ),
    ],
)
def test_folding_forward_refuses(build, reason):
    b = builder()
    assert reason in refusal(b.build(build(b, b.input((1, 4, 4, 4)))), "fold-forward")
