import itertools
import math
import random

import numpy as np
import pytest

import convlab as cl
from convlab.core.node import Node
from convlab.hunting import FAMILIES
from convlab.relabel.nodes import RELABELLING_OPS
from convlab.rewrite.driver import SETTLED
from tests.litert import litert_outputs, saved_and_checked
from tests.quantizing import int8
from tests.rewriting import assert_same_values, builder, ops, optimized, refusal

TO_FIRST, TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def relabellings(graph):
    return [op for op in ops(graph) if op in RELABELLING_OPS]


def proved(graph, rules=None, rtol=0):
    """The optimized graph, whose every step on relabellings has a proof."""
    trace = cl.optimize(graph, rules)
    assert trace.stopped == SETTLED and not trace.faults, trace
    assert all(s.check.evidence == "proved" for s in trace.steps if "relabelling" in s.rule), trace
    assert_same_values(graph, trace.graph, rtol=rtol)
    return trace.graph


def random_path(rng, sizes):
    """Reshapes and Transposes of numbered cells, and what NumPy makes of them."""
    factors = [1, *(rng.choice(sizes) for _ in range(4))]

    def shape():
        rng.shuffle(factors)
        cuts = [0, *sorted(rng.sample(range(1, 5), rng.randint(1, 3))), 5]
        return [math.prod(factors[start:stop]) for start, stop in itertools.pairwise(cuts)]

    b, start = builder(), np.arange(math.prod(factors), dtype="float32").reshape(shape())
    y, value = b.input(start.shape), start
    for _ in range(rng.randint(2, 6)):
        if rng.random() < 0.5:
            order = rng.sample(range(value.ndim), value.ndim)
            y, value = b.transpose(y, order), value.transpose(order)
        else:
            value = value.reshape(shape())
            y = b.op("Reshape", y, value.shape)
    return b.build(y), start, value


@pytest.mark.parametrize(("sizes", "most"), [([1, 2, 2], 3), ([1, 2, 3], 6)])
def test_a_path_keeps_its_cells_and_is_three_ops_if_its_axes_can_be_cut_alike(sizes, most):
    rng = random.Random(0)
    for _ in range(80):
        graph, start, wanted = random_path(rng, sizes)
        after = cl.optimize(graph, "merge-relabelling", check=False).graph
        np.testing.assert_array_equal(
            cl.run(after, {"x": start})[graph.outputs[0]], wanted, strict=True
        )
        assert len(relabellings(after)) <= min(len(ops(graph)), most)


def test_a_channel_shuffle_between_transposes_needs_one():
    b = builder()
    y = b.op("Reshape", b.transpose(b.input((None, 4, 5, 6)), TO_FIRST), [-1, 2, 3, 4, 5])
    y = b.op("Reshape", b.transpose(y, [0, 2, 1, 3, 4]), [-1, 6, 4, 5])
    after = proved(b.build(b.transpose(y, TO_LAST)))
    assert ops(after) == ["Reshape", "Transpose", "Reshape"]


def test_a_transpose_of_unit_axes_is_a_reshape():
    b = builder()
    assert ops(proved(b.build(b.transpose(b.input((None, 1, 1, 5)), TO_FIRST)))) == ["Reshape"]


def test_equal_relabellings_become_one():
    b = builder()
    x = b.input((1, 4, 2))
    twins = b.expand_dims(x, 1), b.op("Reshape", x, [1, 1, 4, 2])
    assert len(relabellings(proved(b.build(*(b.conv(y, kernel=1) for y in twins))))) == 1


def test_a_computed_shape_becomes_a_constant_unless_two_sizes_are_free():
    def graph(shape):
        b = builder()
        x = b.input(shape)
        sizes = b.op("ConcatV2", b.op("Slice", b.op("Shape", x), [0], [2]), [2, 3], 0)
        return b.build(b.op("Reshape", x, sizes))

    assert ops(proved(graph((None, 4, 6)))) == ["Reshape"]
    assert not cl.optimize(graph((None, None, 6))).steps


def test_merging_refuses_a_reshape_that_requantizes():
    b = builder()
    y = b.op("Reshape", b.input((2, 3), quant=int8()), [6], quant=int8(0.1))
    assert "requantizes" in refusal(b.build(b.op("Reshape", y, [3, 2])), "merge-relabelling")


@pytest.mark.parametrize("shape", [(1, 12, 2), (None, None, 2), (1, 1, 2)])
@pytest.mark.parametrize("first", [False, True])
def test_a_1d_network_stays_4d_from_end_to_end(shape, first):
    b, time = builder(), 2 if first else 1
    y = b.input((shape[0], shape[2], shape[1]) if first else shape)
    for rate in (1, 2, 4):
        layer = {"filters": 2, "dilation": rate, "padding": "causal", "channels_first": first}
        gated = b.mul(b.op("Tanh", b.conv(y, **layer)), b.op("Sigmoid", b.conv(y, **layer)))
        y = b.relu(b.add(y, gated))
    graph = b.build(b.op("Mean", y, time))
    assert relabellings(proved(graph, rtol=1e-6)) == ["ExpandDims"]


def split(b, x):
    return b.add(*b.add_node(Node("a", "Split", (b.constant(1), x), {"num_split": 2}, ("a", "z"))))


def pool(b, x, op):
    window = {"ksize": (1, 1, 2, 3), "strides": (1, 1, 2, 1), "padding": "SAME"}
    return b.op(op, x, data_format="NCHW", **window)


VECTOR = np.float32([1, 2, 3, 4])
CHANNELS_FIRST = {
    "constant": lambda b, x: b.op("Sub", VECTOR.reshape(4, 1, 1), x),
    "half constant": lambda b, x: b.mul(
        x, b.op("Cast", b.weights((4, 1, 1), "float16"), DstT="float32")
    ),
    "batch norm": lambda b, x: b.op(
        "FusedBatchNormV3", b.op("Abs", x), *[VECTOR] * 4, data_format="NCHW"
    ),
    "gate": lambda b, x: b.mul(x, b.op("Sigmoid", b.op("Mean", x, [2, 3], keep_dims=True))),
    "gate by rows": lambda b, x: b.mul(x, b.op("Reshape", b.op("Max", x, [2, 3]), [-1, 4, 1, 1])),
    "mirror": lambda b, x: b.op("MirrorPad", x, [[0, 0], [0, 0], [1, 2], [0, 1]]),
    "filled pad": lambda b, x: b.op("PadV2", x, [[0, 0], [1, 0], [1, 2], [0, 1]], 3.0),
    "slice": lambda b, x: b.op("Slice", x, [0, 1, 0, 2], [-1, 2, 3, -1]),
    "steps": lambda b, x: b.op(
        "StridedSlice", x, [0, -1], [0, 0], [1, -2], ellipsis_mask=1, end_mask=2
    ),
    "reverse": lambda b, x: b.op("ReverseV2", x, [1, -1]),
    "tile": lambda b, x: b.op("Tile", x, [1, 2, 1, 3]),
    "join": lambda b, x: b.op("ConcatV2", x, b.op("Neg", x), 1),
    "split": split,
    "max pool": lambda b, x: pool(b, x, "MaxPool"),
    "mean pool": lambda b, x: pool(b, x, "AvgPool"),
    "instance norm": lambda b, x: b.op("InstanceNorm", x, VECTOR, -VECTOR, data_format="NCHW"),
    "l2 norm": lambda b, x: b.op("L2Normalize", x, axis=1),
}


@pytest.mark.parametrize("between", CHANNELS_FIRST.values(), ids=CHANNELS_FIRST)
def test_transposes_cancel_through(between):
    b = builder()
    y = b.transpose(b.conv(b.input((2, 5, 6, 1)), kernel=1, filters=4), TO_FIRST)
    graph = b.build(b.conv(b.transpose(between(b, y), TO_LAST), kernel=1))
    after = proved(graph, ["merge-relabelling", "move-relabelling"], rtol=1e-5)
    assert "Transpose" not in ops(after)


@pytest.mark.parametrize(
    "last",
    [
        lambda b, x: b.op("Sum", x, [2, 3]),
        lambda b, x: b.op("ArgMax", x, 1),
        lambda b, x: b.op(
            "StridedSlice", x, [0, 1], [0, 2], [1, 1], end_mask=1, shrink_axis_mask=2
        ),
    ],
)
def test_an_op_that_drops_axes_absorbs_a_transpose(last):
    b = builder()
    graph = b.build(last(b, b.relu(b.transpose(b.input((2, 3, 4, 5)), TO_FIRST))))
    assert not relabellings(proved(graph))


def test_reshapes_that_regroup_axes_cancel_and_the_bias_between_them_fuses():
    b = builder()
    rows = b.op("Reshape", b.conv(b.input((None, 4, 5, 2)), kernel=1, filters=3), [-1, 3])
    y = b.op("Reshape", b.relu(b.add(rows, [1, 2, 3])), [-1, 4, 5, 3])
    assert ops(proved(b.build(y))) == ["_FusedConv2D"]


def test_a_bias_fuses_across_a_transpose_that_has_to_stay():
    b = builder()
    y = b.transpose(b.conv(b.input((1, 4, 5, 2)), filters=2), TO_FIRST)
    graph = b.build(b.op("Softmax", b.relu(b.add(y, [[[1]], [[2]]]))))
    assert ops(optimized(graph)) == ["_FusedConv2D", "Transpose", "Softmax"]


def test_only_the_way_between_two_transposes_moves_if_its_branches_would_cost_more():
    b = builder()
    y = b.relu(b.transpose(b.op("Softmax", b.input((1, 2, 3, 4))), TO_FIRST))
    branches = [b.op("Softmax", b.op(op, y)) for op in ("Neg", "Abs")]
    graph = b.build(b.op("Softmax", b.transpose(y, TO_LAST)), *branches)
    assert relabellings(proved(graph)) == ["Transpose"]


def test_int8_ops_keep_every_bit_in_litert():
    b = builder()
    x = b.squeeze(b.input((1, 1, 9, 4), quant=int8(0.1, 3)), 1)
    bias = b.constant(np.int8([5, -7, 100, 0]), quant=int8(0.02))
    y = b.op("AddV2", b.pad(x, [(2, 0)]), bias, quant=int8(0.13, -9))
    graph = b.build(b.op("Mean", y, 1, quant=int8(0.05, 1)))
    after, feeds = (
        cl.optimize(graph).graph,
        np.random.default_rng(0).integers(-128, 128, (1, 1, 1, 9, 4), "int8"),
    )
    assert ops(after) == ["Pad", "AddV2", "Mean"]
    old, new = (litert_outputs(saved_and_checked(g), feeds) for g in (graph, after))
    np.testing.assert_array_equal(new, old)


def between_transposes(middle, shape=(1, 3, 4, 2)):
    b = builder()
    y = middle(b, b.transpose(b.op("Softmax", b.input(shape)), TO_FIRST))
    return b.build(b.op("Softmax", b.transpose(y, TO_LAST)))


@pytest.mark.parametrize(
    ("middle", "reason"),
    [
        (lambda b, x: b.op("Softmax", x), "would not stay the last"),
        (lambda b, x: b.op("Pad", x, b.input((4, 2), "int32")), "depends on an input"),
        (lambda b, x: pool(b, x, "MaxPool"), "no convolution beside it"),
        (lambda b, x: b.op("Quantize", x, quant=int8([1, 2], axis=1)), "a scale for each channel"),
    ],
)
def test_moving_says_which_op_is_in_the_way(middle, reason):
    found = cl.explain(between_transposes(middle), "move-relabelling")
    assert not found.steps and not found.faults and reason in repr(found.refusals[0])


def test_moving_refuses_to_leave_more_transposes():
    def middle(b, x):
        others = [b.op("Softmax", b.input((1, 2, 3, 4))) for _ in range(3)]
        return b.op("AddN", x, *others)

    found = cl.explain(between_transposes(middle), "move-relabelling")
    assert not found.steps and "leaves 3 in place of 2" in repr(found.refusals[0])


def test_moving_refuses_to_transpose_more_bytes():
    b = builder()
    parts = [b.transpose(b.input((1, 2, 3, 4)), TO_FIRST) for _ in range(2)]
    found = cl.explain(b.build(b.op("Tile", b.add(*parts), [1, 1, 8, 8])), "move-relabelling")
    assert all("Tile" not in step.why for step in found.steps)
    assert ops(proved(found.graph))[-1] == "Tile"


def test_a_deep_residual_network_moves_in_one_proved_step():
    b = builder()
    y = b.transpose(b.conv(b.input((None, 3, 4, 2)), kernel=1, filters=2), TO_FIRST)
    for _ in range(60):
        y = b.relu(
            b.add(y, b.transpose(b.conv(b.transpose(y, TO_LAST), kernel=1, filters=2), TO_FIRST))
        )
    (step,) = cl.optimize(b.build(y), "move-relabelling").steps
    assert step.check.for_all_sizes
    assert relabellings(cl.optimize(step.after, "merge-relabelling").graph) == ["Transpose"]


@pytest.mark.parametrize(
    "others",
    [[], ["to-nhwc"], ["to-nchw"], ["cancel-transposes", "sink-transpose", "raise-transpose"]],
)
def test_the_default_rules_settle_on_random_graphs_also_beside_others(others):
    for family in ("relabellings", "layouts"):
        for graph in FAMILIES[family].samples(40, seed=len("".join(others))):
            trace = cl.optimize(graph, ["default", *others], check=False)
            assert trace.stopped == SETTLED and not trace.faults, (graph, trace)
            assert_same_values(graph, trace.graph, rtol=1e-5)


def dense_after_transpose(b, order=TO_FIRST, weights=None, **attrs):
    rows = b.op("Reshape", b.transpose(b.input((None, 2, 3, 4)), order), [-1, 24])
    return b.build(b.op("MatMul", rows, weights or b.weights((24, 24)), **attrs))


@pytest.mark.parametrize("flipped", [False, True])
def test_a_transpose_folds_into_a_dense_layer(flipped):
    graph = dense_after_transpose(builder(), transpose_b=flipped)
    assert ops(optimized(graph)) == ["Reshape", "MatMul"]


def test_a_transpose_folds_into_weights_with_a_scale_for_each_unit():
    b = builder()
    stored = b.constant(np.arange(48, dtype="int8").reshape(24, 2), quant=int8([1, 2], axis=1))
    graph = dense_after_transpose(b, weights=b.op("Dequantize", stored))
    assert sorted(ops(optimized(graph))) == ["Dequantize", "MatMul", "Reshape"]


def test_folding_a_transpose_needs_constant_weights_and_the_batch_in_front():
    b = builder()
    graph = dense_after_transpose(b, weights=b.input((24, 2), name="w"))
    assert "w depends on an input" in refusal(graph, "fold-transpose")
    assert not cl.explain(dense_after_transpose(builder(), [1, 0, 2, 3]), "fold-transpose").steps


def test_a_transpose_travels_to_the_dense_layer_that_can_take_it():
    b = builder()
    y = b.transpose(b.conv(b.input((1, 4, 5, 1)), filters=2), TO_FIRST)
    rows = b.op("Reshape", b.op("ConcatV2", b.op("Abs", y), b.op("Neg", y), 1), [1, 24])
    assert relabellings(proved(b.build(b.op("MatMul", rows, b.weights((24, 2)))))) == ["Reshape"]


def test_a_shape_needs_no_transpose():
    b = builder()
    y = b.transpose(b.op("Softmax", b.input((None, None, None, 3))), TO_FIRST)
    assert ops(proved(b.build(b.op("Shape", y)))) == ["Softmax", "Shape", "GatherV2"]
