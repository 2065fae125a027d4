import numpy as np
import pytest

import convlab as cl
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.core.node import Node
from tests.litert import litert_outputs, saved_and_checked
from tests.quantizing import int8
from tests.rewriting import builder, only_conv, ops, optimized, refusal


def split(b, x, count=2):
    names = tuple(f"part_{at}" for at in range(count))
    return b.add_node(Node(names[0], "Split", (b.constant(-1), x), {"num_split": count}, names))


def joined(layer, parts=split, shape=(None, 5, 5, 4), quant=None):
    b = builder()
    results = [layer(b, x, at) for at, x in enumerate(parts(b, b.input(shape, quant=quant)))]
    return b.build(b.op("ConcatV2", *results, -1))


def plain(b, x, at):
    return b.conv(x, filters=3, padding="SAME")


def slices(*runs):
    return lambda b, x: [b.op("Slice", x, [0, 0, 0, at], [-1, -1, -1, n]) for at, n in runs]


@pytest.mark.parametrize("parts", [split, slices((0, 2), (2, 2))])
@pytest.mark.parametrize("depthwise", [False, True])
def test_the_parts_become_groups_with_their_biases_and_activation(parts, depthwise):
    graph = joined(
        lambda b, x, _: b.relu(b.bias_add(b.conv(x, filters=3, depthwise=depthwise))), parts
    )
    (step,) = (step for step in cl.optimize(graph).steps if step.rule == "merge-groups")
    after = optimized(graph)
    assert len(ops(after)) == 1 and only_conv(after).depthwise == depthwise
    assert step.check.for_all_sizes and "all weights" in step.check.summary


def test_a_part_without_a_bias_gets_zeros():
    graph = joined(lambda b, x, at: b.bias_add(plain(b, x, at)) if at else plain(b, x, at))
    assert ops(optimized(graph)) == ["_FusedConv2D"]


def test_1d_parts_merge():
    assert ops(optimized(joined(plain, shape=(1, 6, 4)))) == ["ExpandDims", "Conv2D", "Squeeze"]


def int8_layer(b, x, at, result=None):
    rng = np.random.default_rng(at)
    quant = int8([0.01, 0.02], axis=3) if at else int8(0.03)
    weights = b.constant(rng.integers(-127, 128, (2, 2, 2, 2), "int8"), quant=quant)
    bias = b.constant(rng.integers(-999, 999, 2, "int32"))
    geometry = Geometry((2, 2), (1, 1), (1, 1))
    return b.add_conv(Conv(x, weights, geometry, bias=bias, quant=result or int8(0.4, 5)))


def test_int8_parts_keep_their_scales_and_every_bit_in_litert():
    graph = joined(int8_layer, shape=(1, 4, 4, 4), quant=int8(0.05, -3))
    after, x = (
        cl.optimize(graph).graph,
        np.random.default_rng(0).integers(-128, 128, (1, 4, 4, 4), "int8"),
    )
    assert ops(after) == ["_FusedConv2D"]
    old, new = (litert_outputs(saved_and_checked(g), [x]) for g in (graph, after))
    np.testing.assert_array_equal(new, old)


def in_half(b, x, at):
    return b.conv(x, b.op("Cast", b.weights((1, 1, 2, 2), "float16"), DstT="float32"))


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (lambda: joined(plain, slices((2, 2), (0, 2))), "they read 2:4, 0:2 of 4"),
        (lambda: joined(plain, slices((0, 1), (1, 1))), "they read 0:1, 1:2 of 4"),
        (
            lambda: joined(lambda b, x, at: b.conv(x, dilation=1 + at, padding="SAME")),
            "another window",
        ),
        (lambda: joined(lambda b, x, at: b.conv(x, filters=1 + at)), "number of filters"),
        (lambda: joined(plain, shape=(1, 3, 3, 3, 4)), "groups in 3-D"),
        (lambda: joined(in_half), "stored as float16"),
        (
            lambda: joined(lambda b, x, at: int8_layer(b, x, at, int8(1 + at)), quant=int8()),
            "2 different scales",
        ),
    ],
)
def test_merging_refuses(graph, reason):
    assert reason in refusal(graph(), "merge-groups")
