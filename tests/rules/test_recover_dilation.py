import numpy as np
import pytest

import convlab as cl
from convlab.core.node import Node, Opaque
from convlab.hunting.free_sizes import runtime_pair
from convlab.ops import OPS
from convlab.ops.base import define
from convlab.ops.elementwise import same_type
from tests.rewriting import (
    assert_same_values,
    builder,
    only_conv,
    ops,
    optimized,
    refusal,
)

RULE = "recover-dilation"


def chain(paddings, crops=((0, 0), (0, 0)), inside=lambda b, y: y, size=8, **conv):
    b = builder()
    y = b.conv(b.space_to_batch(b.input((1, size, size, 2)), 2, paddings), filters=2, **conv)
    return b.build(b.batch_to_space(inside(b, y), 2, crops))


@pytest.mark.parametrize("number", range(1, 6))
def test_a_classic_chain_is_one_step(number):
    graph = cl.example(f"classic-{number}")
    (step,) = cl.optimize(graph, RULE).steps
    assert not {"SpaceToBatchND", "BatchToSpaceND", "Pad"} & set(ops(step.after))
    assert only_conv(step.after).geometry.padding == "SAME"
    assert_same_values(graph, step.after)


@pytest.mark.parametrize(
    ("paddings", "crops", "padding"),
    [
        ((2, 2), (0, 0), "SAME"),
        ((0, 0), (0, 0), "VALID"),
        ((4, 0), (0, 0), ((4, 0), (4, 0))),
        ((4, 4), (0, 0), ((4, 4), (4, 4))),
        ((3, 1), (1, 1), ((2, 0), (2, 0))),
    ],
)
def test_padding_is_paddings_minus_crops(paddings, crops, padding):
    after = optimized(chain([paddings] * 2, [crops] * 2), RULE)
    assert ops(after) == ["Conv2D"]
    assert only_conv(after).geometry.padding == padding
    assert only_conv(after).geometry.dilations == (2, 2)


def test_the_sentence_shows_the_arithmetic():
    why = cl.apply(cl.example("causal"), RULE).why
    assert "padding 4 minus crop 0 gives 4 in front" in why


def test_crops_beyond_the_padding_are_a_slice():
    assert ops(optimized(chain(None, [(1, 1), (0, 2)]), RULE)) == ["StridedSlice", "Conv2D"]


def test_a_crop_may_reach_into_the_padding_of_the_other_side():
    graph = chain([(0, 8), (0, 8)], [(3, 0), (0, 0)], size=2)
    assert "SpaceToBatchND" not in ops(optimized(graph, RULE))


def test_inner_dilation_and_padding_scale_with_the_block():
    geometry = only_conv(optimized(chain([(2, 0)] * 2, dilation=2, padding="SAME"), RULE)).geometry
    assert (geometry.dilations, geometry.padding) == ((4, 4), ((6, 4), (6, 4)))


def test_zeros_of_an_inner_pad_that_survive_stay_a_pad():
    after = optimized(chain(None, [(1, 0), (0, 0)], lambda b, y: b.pad(y, [(2, 0), (0, 1)])), RULE)
    assert ops(after) == ["Conv2D", "Pad"]
    assert after.known(after.nodes[-1].inputs[1]).tolist() == [[0, 0], [3, 0], [0, 2], [0, 0]]


@pytest.mark.parametrize(("axis", "dilations"), [(1, (1, 3)), (2, (3, 1)), (-3, (1, 3))])
def test_the_block_goes_to_the_axis_that_was_not_expanded(axis, dilations):
    b = builder()
    y = b.expand_dims(b.space_to_batch(b.input((2, 9, 2)), 3, [(3, 3)]), axis)
    y = b.squeeze(b.conv(y, kernel=[3 if d > 1 else 1 for d in dilations]), axis)
    after = optimized(b.build(b.batch_to_space(y, 3)), RULE)
    assert only_conv(after).geometry.dilations == dilations


def test_the_expanded_axis_may_be_the_channels():
    b = builder()
    y = b.expand_dims(b.space_to_batch(b.input((1, 8, 9)), [2, 3]), 3)
    after = optimized(b.build(b.batch_to_space(b.squeeze(b.conv(y), 3), [2, 3])), RULE)
    assert only_conv(after).geometry.dilations == (2, 3)


@pytest.mark.parametrize("length", [2, 8])
def test_reshapes_may_stand_for_expand_dims_and_squeeze(length):
    b = builder()
    y = b.space_to_batch(b.input((None, length, 1)), 2)
    y = b.conv(b.op("Reshape", y, [-1, 1, length // 2, 1]), kernel=(1, 3), padding="SAME")
    y = b.batch_to_space(b.op("Reshape", y, [-1, length // 2, 1]), 2)
    assert ops(optimized(b.build(y), RULE)) == ["ExpandDims", "Conv2D", "Squeeze"]


def test_channels_first():
    b = builder()
    y = b.conv(b.space_to_batch(b.input((1, 2, 8, 9)), [1, 2, 3]), channels_first=True)
    y = b.batch_to_space(b.bias_add(y, channels_first=True), [1, 2, 3])
    assert only_conv(optimized(b.build(y), RULE)).geometry.dilations == (2, 3)


def test_convolutions_may_share_their_space_to_batch():
    b = builder()
    x = b.space_to_batch(b.input((1, 8, 8, 1)), 2)
    graph = b.build(*(b.batch_to_space(b.conv(x, kernel=k), 2) for k in (2, 3)))
    assert ops(optimized(graph, RULE)) == ["Conv2D", "Conv2D"]


def test_an_op_that_changes_zeros_gets_them_from_a_pad():
    b = builder()
    y = b.add(b.space_to_batch(b.input((1, 8, 8, 1)), 2, [(2, 2)] * 2), 1)
    after = optimized(b.build(b.batch_to_space(b.conv(y), 2)), RULE)
    assert ops(after) == ["Pad", "AddV2", "Conv2D"]


def test_padded_convolutions_in_one_pair_keep_the_fill_between_them():
    def more(b, y):
        return b.conv(b.relu(b.bias_add(y)), padding="SAME")

    after = optimized(chain([(0, 1)] * 2, [(0, 1)] * 2, more, size=7, padding="SAME"), RULE)
    assert ops(after) == ["Conv2D", "BiasAdd", "Relu", "Conv2D"]


@pytest.mark.parametrize("base", [[(2, 2), (3, 3)], [(4, 0), (0, 0)]])
def test_run_time_paddings_leave_the_sizes_free(base):
    b = builder()
    x = b.input((None, None, None, 1))
    paddings, crops = runtime_pair(b, x, [2, 3], base)
    y = b.conv(b.op("SpaceToBatchND", x, [2, 3], paddings))
    graph = b.build(b.op("BatchToSpaceND", y, [2, 3], crops))
    after = cl.apply(graph, RULE).after
    assert ops(after) == ["Conv2D"]
    for size in range(7, 13):
        x = np.random.default_rng(size).integers(-3, 4, (2, size, 20 - size, 1))
        assert_same_values(graph, after, {"x": x})


def test_a_chain_behind_an_unknown_op_of_unknown_rank():
    source = Node("x", "Mystery", opaque=Opaque("graphdef", (cl.TensorType("float32", None),)))
    known = cl.example("classic-1")
    graph = cl.Graph([source, *known.nodes[1:]], known.outputs)
    after = cl.optimize(graph, RULE).graph
    assert ops(after) == ["Mystery", "ExpandDims", "Conv2D", "Squeeze", "BiasAdd"]
    assert_same_values(known, cl.Graph([known.nodes[0], *after.nodes[1:]], known.outputs))


def test_refuses_an_inner_stride():
    assert "stride 2 on axis 2, with block 2" in refusal(cl.example("strided"), RULE)


def test_refuses_unequal_blocks():
    assert "2×3 going in, 3×2 coming out" in refusal(cl.example("unequal-blocks"), RULE)


@pytest.mark.parametrize(
    ("inside", "found"),
    [
        (lambda b, y: b.transpose(y, [0, 2, 1, 3]), "transpose is a Transpose"),
        (lambda b, y: b.pad(y, [(4, 0), (0, 0), (0, 0), (0, 0)]), "pads axis 0"),
        (lambda b, y: b.add(y, [[1], [2]]), "varies along axis 2, which has block 2"),
        (lambda b, y: b.mul(y, np.arange(4).reshape(4, 1, 1, 1)), "holds the phases"),
        (lambda b, y: b.bias_add(y, channels_first=True), "varies along axis 1"),
        (lambda b, y: b.add(b.relu(y), y), "conv feeds relu and add"),
    ],
)
def test_refuses_what_cannot_leave_the_pair(inside, found):
    assert found in refusal(chain(None, inside=inside), RULE)


def test_refuses_an_intermediate_that_is_an_output():
    graph = chain(None)
    assert "conv is an output" in refusal(cl.Graph(graph.nodes, [*graph.outputs, "conv"]), RULE)


def test_lists_every_failed_condition():
    b = builder()
    y = b.conv(b.space_to_batch(b.input((1, 12, 18, 1)), (2, 3)), stride=2)
    assert refusal(b.build(b.batch_to_space(y, (3, 2)), y), RULE).count("✗") == 3


def test_refuses_when_only_zeros_survive():
    graph = chain(None, [(4, 0), (0, 0)], lambda b, y: b.pad(y, [(0, 1), (0, 0)]))
    assert "all 4 cells of conv are cropped" in refusal(graph, RULE)


def test_refuses_cropped_channels():
    b = builder()
    y = b.conv(b.space_to_batch(b.input((1, 8, 8, 1)), [2, 2, 1]), filters=3)
    graph = b.build(b.batch_to_space(y, [2, 2, 1], [(0, 0), (0, 0), (1, 0)]))
    assert "the crops leave the channels whole" in refusal(graph, RULE)


@pytest.mark.parametrize(
    ("operand", "found"), [(1, "block shape is a constant"), (2, "same for every")]
)
def test_refuses_operands_that_are_inputs(operand, found):
    b = builder()
    operands = [b.input((1, 8, 8, 1)), [2, 2], [[0, 0], [0, 0]]]
    operands[operand] = b.input(np.shape(operands[operand]), "int32", "given")
    y = b.op("Conv2D", b.op("SpaceToBatchND", *operands), b.weights((3, 3, 1, 1)))
    graph = b.build(b.batch_to_space(y, 2))
    assert found in refusal(graph, RULE)


def test_refuses_a_lone_batch_to_space():
    b = builder()
    graph = b.build(b.batch_to_space(b.conv(b.input((4, 5, 5, 1))), 2))
    assert "a SpaceToBatchND opens the pair" in refusal(graph, RULE)


def test_refuses_an_undeclared_rank():
    b = builder()
    y = b.op("SpaceToBatchND", b.op("Placeholder"), [2], [[0, 0]])
    assert "the rank is known" in refusal(b.build(b.op("BatchToSpaceND", y, [2], [[0, 0]])), RULE)


def test_refuses_a_pair_that_requantizes():
    b = builder()
    x = b.input((1, 8, 8, 1), quant=cl.Quantization("int8", (0.5,), (0,)))
    y = b.op("SpaceToBatchND", x, [2, 2], [[0, 0]] * 2, quant=cl.Quantization("int8", (2.0,), (0,)))
    graph = b.build(b.batch_to_space(b.conv(b.op("Dequantize", y)), 2))
    assert "space_to_batch changes it" in refusal(graph, RULE)


@pytest.mark.parametrize("padding", ["SAME", "VALID", "causal", [(-1, 3), (2, -2)]])
@pytest.mark.parametrize("channels_first", [False, True])
def test_expanding_and_recovering_are_inverses(padding, channels_first):
    b = builder()
    x = b.input((None, 2, 11, 10) if channels_first else (None, 11, 10, 2))
    graph = b.build(b.conv(x, dilation=(2, 3), padding=padding, channels_first=channels_first))
    expanded = optimized(graph, "expand-dilation")
    assert ops(expanded) == ["SpaceToBatchND", "Conv2D", "BatchToSpaceND"]
    recovered = optimized(expanded, RULE)
    assert only_conv(recovered).geometry.dilations == (2, 3)


@pytest.mark.parametrize(
    ("size", "stride", "found"),
    [(9, 2, "the stride is 1: it is 2×2"), (None, 1, "sizes are fixed")],
)
def test_expansion_refuses(size, stride, found):
    b = builder()
    graph = b.build(b.conv(b.input((1, size, 9, 1)), dilation=2, stride=stride))
    assert found in refusal(graph, "expand-dilation")


@pytest.mark.parametrize(
    ("function", "expected"), [(np.sinh, ["New", "Conv2D"]), (np.cosh, ["Pad", "New", "Conv2D"])]
)
def test_paddings_pass_a_new_op_if_it_keeps_zeros(function, expected):
    define("New", same_type, lambda call: function(call.array()), role="elementwise")
    try:
        b = builder()
        y = b.conv(b.op("New", b.space_to_batch(b.input((1, 8, 8, 1)), 2, [(2, 2)] * 2)))
        graph = b.build(b.batch_to_space(y, 2))
        step = cl.apply(graph, RULE)
        assert ops(step.after) == expected and step.check.agrees
    finally:
        del OPS["New"]
