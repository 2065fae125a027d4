"""The rules that respell one convolution, held to LiteRT, and their refusals."""

import numpy as np
import pytest

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.containers.flatbuffer import write
from convlab.hunting import FAMILIES
from tests.litert import assert_same, litert_outputs, operator_names
from tests.rewriting import builder, only_conv, ops, optimized, refusal

RULES = {
    "fill-dilation": "filled-kernel",
    "equalize-dilations": "unequal-dilations",
    "split-groups": "two-groups",
    "transposed-as-convolution": "spread-input",
    "transposed-as-depth-to-space": "sub-pixel",
    "widen-weights": "float16-weights",
}


@pytest.mark.parametrize("rule", RULES)
def test_litert_computes_the_same_after_it_in_every_precision(rule):
    fired = 0
    for graph in FAMILIES["stored-filters"].samples(60):
        if (trace := cl.optimize(graph, ["default", rule], check=False)).steps:
            feeds = sample_inputs(graph)
            assert_same(
                litert_outputs(write(trace.graph), feeds.values()), cl.run(graph, feeds).values()
            )
            assert trace.stopped == "No rule applies any more." and not trace.faults
            fired += any(step.rule == rule for step in trace.steps)
    assert fired > 1


@pytest.mark.parametrize(
    ("rule", "operators"),
    [
        ("fill-dilation", "CONV_2D"),
        ("split-groups", "SPLIT CONV_2D CONV_2D CONCATENATION"),
        ("transposed-as-depth-to-space", "PAD CONV_2D DEPTH_TO_SPACE"),
        ("widen-weights", "CONV_2D"),
    ],
)
def test_the_example_is_saved_with_its_weights_ready(rule, operators):
    after = optimized(cl.example(RULES[rule]), ["default", rule])
    assert operator_names(write(after)) == operators.split()


@pytest.mark.parametrize(
    ("kernel", "dilation", "new_kernel", "common"),
    [((2, 2), (4, 2), (3, 2), 2), ((2, 3), (3, 2), (4, 5), 1), ((1, 3), (1, 3), (1, 3), 3)],
)
def test_equal_dilations_take_as_few_zeros_as_can_be(kernel, dilation, new_kernel, common):
    b = builder()
    b.conv(b.input((1, 7, 7, 1)), kernel=kernel, dilation=dilation)
    geometry = only_conv(optimized(b.build(), "equalize-dilations")).geometry
    assert (geometry.kernel, geometry.dilations) == (new_kernel, (common, common))


def test_depth_to_space_takes_any_height_and_width():
    b = builder()
    b.conv(b.input((1, None, None, 2)), kernel=2, stride=2, transposed=True)
    assert ops(optimized(b.build(), ["default", "transposed-as-depth-to-space"])) == [
        "Conv2D",
        "DepthToSpace",
    ]


def transposed(shape=(1, 3, 3, 2), **options):
    b = builder()
    return b.build(b.conv(b.input(shape), transposed=True, **({"stride": 2} | options)))


def with_sizes_from_outside():
    b = builder()
    sizes = b.input([4], "int32", "sizes")
    x, w = b.input((1, 3, 3, 2)), b.weights((2, 2, 1, 2))
    return b.build(b.op("Conv2DBackpropInput", sizes, w, x, strides=(1, 2, 2, 1)))


def with_filter(shape, quant=None, held=(1, 5, 5, 2), constant=True, **options):
    b = builder()
    w = (
        b.constant(np.ones(shape, "int8"), "w", quant)
        if constant
        else b.input(shape, name="w", quant=quant)
    )
    return b.build(b.op("Conv2D", b.input(held), w, **options))


def expanded(shape):
    b = builder()
    return b.build(b.expand_dims(b.input(shape), 1))


UNEVEN = cl.Quantization("int8", (1.0, 2.0), (0, 5), 3)
DILATED = {"dilations": (1, 2, 2, 1)}


@pytest.mark.parametrize(
    ("rule", "graph", "words"),
    [
        ("fill-dilation", with_filter((2, 2, 2, 2), UNEVEN, **DILATED), "one zero point"),
        ("fill-dilation", with_filter((2, 2, 2, None), constant=False, **DILATED), "a fixed shape"),
        ("split-groups", with_filter((1, 1, 1, 2), UNEVEN, constant=False), "are constants"),
        ("split-groups", with_sizes_from_outside(), "the channel count is fixed"),
        ("transposed-as-convolution", transposed((1, None, 3, 2)), "but the batch are fixed"),
        ("transposed-as-convolution", with_sizes_from_outside(), "the same for every input size"),
        (
            "transposed-as-depth-to-space",
            with_sizes_from_outside(),
            "the same for every input size",
        ),
        ("transposed-as-depth-to-space", transposed(stride=(1, 2)), "strides are equal: 1×2"),
        ("view-as-reshape", expanded((None, None)), "at most one size is free"),
        ("view-as-reshape", expanded((None, 0)), "no size is 0"),
        ("transposed-as-depth-to-space", transposed(dilation=2), "the dilation is 1: 2×2"),
        ("transposed-as-depth-to-space", transposed(groups=2, filters=2), "one group: it has 2"),
        ("transposed-as-depth-to-space", transposed(channels_first=True), "NHWC: NCHW"),
    ],
)
def test_a_refusal_says_why(rule, graph, words):
    assert words in refusal(graph, rule)
