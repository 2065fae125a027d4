import pytest

import convlab as cl
from tests.rewriting import builder, only_conv, ops, optimized, refusal


def test_resnets_stem_gets_a_4_by_4_filter_on_12_channels():
    b = builder()
    graph = b.build(b.conv(b.pad(b.input((1, 16, 16, 3)), [(3, 3)] * 2), kernel=7, stride=2))
    after = optimized(graph, ["space-to-depth", "tidy"])
    conv = only_conv(after)
    assert ops(after) == ["Pad", "SpaceToDepth", "Conv2D"]
    assert after.type(conv.filter).shape == (4, 4, 12, 1)
    assert conv.geometry.strides == (1, 1)


@pytest.mark.parametrize("padding", ["SAME", "VALID", [(3, 0), (0, 2)], [(-1, 1), (1, -2)]])
@pytest.mark.parametrize(("size", "stride"), [(8, 2), (7, 2), (8, 3)])
def test_the_step_is_proved_for_any_padding_and_size(padding, size, stride):
    b = builder()
    graph = b.build(b.conv(b.input((1, size, size, 2)), stride=stride, padding=padding))
    check = cl.apply(graph, "space-to-depth").check
    assert check.agrees and check.evidence == "proved"


def test_only_a_first_convolution_is_relevant():
    b = builder()
    graph = b.build(b.conv(b.conv(b.input((1, 8, 8, 1))), stride=2))
    assert repr(cl.explain(graph, "space-to-depth")) == "No rule is relevant to this graph."


@pytest.mark.parametrize(
    ("shape", "conv", "reason"),
    [
        ((1, None, 8, 1), {}, "all sizes but the batch are fixed"),
        ((1, 1, 8, 8), {"channels_first": True}, "the layout is NHWC"),
        ((1, 8, 8, 2), {"groups": 2, "filters": 2}, "it reads 1 of 2"),
        ((1, 8, 8, 1), {"stride": (2, 1)}, "the two strides are equal: 2×1"),
        ((1, 8, 8, 1), {"dilation": 2}, "the dilation is 1: 2×2"),
    ],
)
def test_refuses(shape, conv, reason):
    b = builder()
    graph = b.build(b.conv(b.input(shape), **{"stride": 2} | conv))
    assert reason in refusal(graph, "space-to-depth")
