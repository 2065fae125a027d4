import numpy as np
import pytest

import convlab as cl
from convlab.core.node import Opaque
from convlab.hunting import FAMILIES
from tests.rewriting import assert_same_values, builder, only_conv, ops, optimized, refusal

MOVES = ["cancel-transposes", "sink-transpose", "raise-transpose"]
TO_FIRST, TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def test_attributes_are_permuted_with_the_axes_and_the_filter_stays():
    b = builder()
    geometry = {"stride": (2, 3), "dilation": (1, 2), "padding": [(1, 2), (3, 0)]}
    graph = b.build(b.conv(b.input((1, 2, 7, 9)), channels_first=True, **geometry))
    step = cl.apply(graph, "to-nhwc")
    assert ops(step.after) == ["Transpose", "Conv2D", "Transpose"]
    (conv,) = (node for node in step.after.nodes if node.op == "Conv2D")
    assert conv.attrs["strides"] == (1, 2, 3, 1)
    assert conv.attrs["explicit_paddings"] == (0, 0, 1, 2, 3, 0, 0, 0)
    assert only_conv(step.after).filter == only_conv(graph).filter
    assert step.check.evidence == "proved"


def network(first):
    b = builder()

    def conv(x, **geometry):
        y = b.conv(x, filters=2, channels_first=first, **geometry)
        return b.bias_add(y, channels_first=first)

    spatial = [(0, 0), (0, 0), (1, 0), (0, 1)] if first else [(1, 0), (0, 1)]
    x = b.input((None, 2, 5, 6) if first else (None, 5, 6, 2))
    x = b.relu(b.mul(b.pad(x, spatial), np.reshape([1, 2], (2, 1, 1) if first else -1)))
    for _ in range(2):
        x = b.relu(b.add(x, conv(x, padding="SAME")))
    return b.build(b.op("ConcatV2", conv(x, stride=2), conv(x, stride=2), 1 if first else -1))


@pytest.mark.parametrize(("assign", "first"), [("to-nhwc", True), ("to-nchw", False)])
@pytest.mark.parametrize("rotation", range(4))
def test_transposes_end_up_at_the_input_and_the_output(assign, first, rotation):
    rules = [assign, *MOVES]
    graph = network(first)
    trace = cl.optimize(graph, rules[rotation:] + rules[:rotation])
    assert trace.stopped == "No rule applies any more." and not trace.faults
    assert_same_values(graph, trace.graph)
    entering, leaving = (node for node in trace.graph.nodes if node.op == "Transpose")
    assert (entering.inputs[0], leaving.output) == (*graph.inputs, *graph.outputs)


def test_a_residual_from_the_input_shares_its_transpose():
    b = builder()
    x = b.input((1, 2, 4, 4))
    graph = b.build(b.relu(b.add(x, b.conv(x, filters=2, padding="SAME", channels_first=True))))
    after = optimized(graph, ["to-nhwc", *MOVES])
    assert ops(after) == ["Transpose", "Conv2D", "AddV2", "Relu", "Transpose"]


def test_transposes_cancel_through_the_views_of_1d_convolutions():
    b = builder()
    y = b.relu(b.conv(b.input((1, 2, 9)), filters=3, channels_first=True))
    after = optimized(b.build(b.conv(y, channels_first=True)), ["to-nhwc", *MOVES])
    assert ops(after).count("Transpose") == 2


def test_a_reduction_absorbs_a_transpose():
    b = builder()
    graph = b.build(b.op("Sum", b.transpose(b.input((1, 2, 3, 4)), TO_LAST), [1, 2]))
    assert ops(optimized(graph, MOVES)) == ["Sum"]


@pytest.mark.parametrize("assign", ["to-nhwc", "to-nchw"])
def test_the_rules_settle_on_random_graphs(assign):
    for graph in FAMILIES["layouts"].samples(80):
        trace = cl.optimize(graph, [assign, *MOVES], check=False)
        assert trace.stopped == "No rule applies any more." and not trace.faults, graph
        assert_same_values(graph, trace.graph, rtol=1e-5)


def test_layout_assignment_refuses_an_unknown_rank():
    b = builder()
    x = b.add_node(cl.Node("x", "Custom", opaque=Opaque("", (cl.TensorType("float32", None),))))
    graph = b.build(b.bias_add(*x, [1, 2], channels_first=True))
    assert "the rank is known" in refusal(graph, "to-nhwc")


def test_a_scale_for_each_channel_is_refused():
    b = builder()
    quant = cl.Quantization("int8", (1.0, 2.0), (0, 0), axis=1)
    y = b.op("Quantize", b.transpose(b.input((1, 3, 3, 2)), TO_FIRST), quant=quant)
    assert "the result has one scale" in refusal(b.build(y), "sink-transpose")


def test_cancelling_refuses_an_order_that_is_an_input():
    b = builder()
    y = b.op("Transpose", b.input((2, 2)), b.input((2,), "int32", "order"))
    assert "order from an input" in refusal(b.build(b.transpose(y, [1, 0])), "cancel-transposes")


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (lambda b, t: b.add(t, b.transpose(b.input((1, 2, 2, 2)), TO_LAST)), "transposed alike"),
        (lambda b, t: b.add(t, np.ones((1, 1, 1, 1, 2))), "broadcast within rank 4"),
        (lambda b, t: b.conv(b.relu(t), kernel=1), "conv reads relu as NHWC"),
        (lambda b, t: b.op("Pad", t, b.input((4, 2), "int32")), "depends on an input"),
        (lambda b, t: b.op("StridedSlice", t, [0], [1], [1], new_axis_mask=1), "adds an axis"),
    ],
)
def test_sinking_refuses(after, reason):
    b = builder()
    graph = b.build(after(b, b.transpose(b.input((1, 2, 2, 2)), TO_FIRST)))
    assert reason in refusal(graph, "sink-transpose")


def test_raising_refuses_to_double_a_transpose():
    b = builder()
    y = b.transpose(b.add(b.input((1, 2, 3, 3)), b.input((1, 2, 3, 3))), TO_LAST)
    assert "one operand depends on the input" in refusal(b.build(b.conv(y)), "raise-transpose")


def test_raising_refuses_where_both_layouts_are_needed():
    b = builder()
    x = b.relu(b.input((1, 2, 3, 3)))
    graph = b.build(b.conv(b.transpose(x, TO_LAST)), b.conv(x, channels_first=True))
    assert "reads relu as NCHW" in refusal(graph, "raise-transpose")
