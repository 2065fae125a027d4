import contextlib

import numpy as np
import pytest

import convlab as cl
from convlab.hunting.free_sizes import runtime_pair
from tests.rewriting import (
    assert_same_values,
    builder,
    only_conv,
    ops,
    optimized,
    refusal,
)

PAIR = {"SpaceToBatchND", "BatchToSpaceND"}


def residual(b, x, **conv):
    return b.add(x, b.relu(b.conv(x, filters=2, padding="SAME", **conv)))


def split(b, x, axis=-1):
    name = f"split_{x}"
    operands = (b.constant(np.int32(axis)), x)
    return b.add_node(cl.Node(name, "Split", operands, {"num_split": 2}, (name, f"{name}:1")))


def around(inside):
    b = builder()
    y = b.conv(b.space_to_batch(b.input((None, 11, 2)), 2, [(4, 1)]), filters=4)
    return b.build(b.batch_to_space(inside(b, y), 2, [(0, 1)]))


def channels(b, y, begin, end):
    return b.op("StridedSlice", y, [0, begin], [0, end], [1, 1], ellipsis_mask=1)


@pytest.mark.parametrize(
    "inside",
    [
        lambda b, y: b.mul(*split(b, y)),
        lambda b, y: split(b, y)[1],
        lambda b, y: b.mul(channels(b, y, 0, 2), channels(b, y, 2, 4)),
        lambda b, y: b.op("Slice", y, [0, 0, 1], [-1, -1, 2]),
        lambda b, y: b.op("Softmax", y),
        lambda b, y: b.op("Sub", y, b.op("Mean", y, [-1], keep_dims=True)),
    ],
)
def test_ops_along_the_channels_leave_their_pair(inside):
    graph = around(inside)
    assert not PAIR & set(ops(optimized(graph)))
    trace = cl.optimize(graph)
    assert not trace.faults and all(step.check.agrees for step in trace.steps)


@pytest.mark.parametrize(
    ("inside", "reason"),
    [
        (lambda b, y: b.mul(*split(b, y, 1)), "(Split) works along axis 1, which has block 2"),
        (lambda b, y: b.mul(y, b.op("Mean", y, [1], keep_dims=True)), "(Mean) works along axis 1"),
        (lambda b, y: b.op("Slice", y, [0, 0, 0], [-1, 6, 2]), "(Slice) works along axis 1"),
        (lambda b, y: b.crop(y, [(0, 0), (1, 0), (0, 0)]), "(StridedSlice) works along axis 1"),
    ],
)
def test_an_op_along_a_blocked_axis_is_the_reason_that_its_pair_stays(inside, reason):
    (report,) = cl.converter_report(around(inside))
    assert not report.recoverable and reason in report.sentence


def test_an_int8_residual_block_leaves_its_pair_bit_for_bit():
    b = cl.Builder()
    y = residual(b, b.space_to_batch(b.input((1, 7, 7, 2)), 2, [(0, 1)] * 2))
    calibrated = cl.calibrate(b.build(b.batch_to_space(y, 2, [(0, 1)] * 2))).after
    graph = cl.optimize(calibrated, ["sink-dequantize", "int8-conv", "int8-op"]).graph
    assert set(ops(graph)) > PAIR and graph.type(only_conv(graph).x).dtype == "int8"
    assert not PAIR & set(ops(optimized(graph)))


def test_a_residual_block_leaves_its_pair():
    b = builder()
    y = residual(b, b.space_to_batch(b.input((1, 7, 7, 2)), 2, [(0, 1)] * 2))
    assert not PAIR & set(ops(optimized(b.build(b.batch_to_space(y, 2, [(0, 1)] * 2)))))


def test_a_residual_block_with_run_time_paddings():
    b = builder()
    x = b.input((1, None, None, 2))
    paddings, crops = runtime_pair(b, x, [2, 3], [(0, 0), (0, 0)])
    y = residual(b, residual(b, b.op("SpaceToBatchND", x, [2, 3], paddings)))
    graph = b.build(b.op("BatchToSpaceND", y, [2, 3], crops))
    after = cl.optimize(graph).graph
    assert not PAIR & set(ops(after))
    for size in range(5, 9):
        x = np.random.default_rng(size).integers(-3, 4, (1, size, size, 2))
        assert_same_values(graph, after, {"x": x})


def test_one_convolution_may_feed_two_exits():
    b = builder()
    y = b.conv(b.space_to_batch(b.input((1, 12, 12, 1)), 2))
    graph = b.build(b.batch_to_space(y, 2), b.batch_to_space(b.conv(y), 2))
    assert ops(optimized(graph)) == ["Conv2D", "Conv2D"]


def test_a_plain_chain_is_left_to_recover_dilation():
    for name in ("classic-1", "strided"):
        explanation = cl.explain(cl.example(name), "sink-space-to-batch")
        assert not explanation.steps and not explanation.refusals


def test_refuses_a_region_that_cannot_be_taken_apart_whole():
    b = builder()
    y = b.conv(b.space_to_batch(b.input((1, 12, 12, 1)), 2))
    exits = [b.batch_to_space(y, 2), b.batch_to_space(b.conv(y, stride=2), 2)]
    assert "stride 2" in refusal(b.build(*exits), "sink-space-to-batch")
    exits[1] = b.batch_to_space(b.relu(y), 2)
    graph = b.build(*exits, y).cut()
    assert "conv is an output" in refusal(graph, "sink-space-to-batch")


def test_refuses_phases_of_different_blocks():
    b = builder()
    x, z = b.input((1, 4, 6, 1)), b.input((1, 6, 4, 1), name="z")
    y = b.add(b.space_to_batch(x, (2, 3)), b.space_to_batch(z, (3, 2)))
    graph = b.build(b.batch_to_space(y, (2, 3)))
    assert "one block shape" in refusal(graph, "sink-space-to-batch")


def test_refuses_phases_that_broadcast():
    b = builder()
    x, z = b.input((1, 4, 1)), b.input((1, 2, 1), name="z")
    graph = b.build(b.batch_to_space(b.add(b.space_to_batch(x, 2), b.space_to_batch(z, 2)), 2))
    assert "broadcasts" in refusal(graph, "sink-space-to-batch")


def test_an_empty_pair_is_a_pad_and_a_crop():
    b = builder()
    y = b.space_to_batch(b.input((1, 5, 6, 1)), (2, 3), [(1, 0), (3, 0)])
    graph = b.build(b.batch_to_space(y, (2, 3), [(0, 2), (1, 0)]))
    assert ops(optimized(graph)) == ["Pad", "StridedSlice"]
    assert "2×3 going in" in refusal(
        b.build(b.batch_to_space(y, (3, 2))).cut(), "cancel-batch-pair"
    )


def random_region(rng):
    """A pair around a random tangle of ops, most of which can leave it."""
    b, rank = builder(int(rng.integers(1000))), int(rng.integers(1, 3))

    def pairs(most):
        return rng.integers(0, most + 1, (rank, 2))

    block = rng.integers(1, 4, rank)
    paddings = pairs(3)
    sizes = block * rng.integers(7, 10, rank) - paddings.sum(1)
    batch = [1, 2, None][rng.integers(3)]
    tensors = [b.space_to_batch(b.input((batch, *sizes.tolist(), 2)), block, paddings)]
    makers = [
        lambda y: b.conv(y, kernel=rng.integers(1, 4, rank), filters=2, padding="SAME"),
        lambda y: b.conv(
            y, kernel=2, filters=2, padding=pairs(2).tolist(), dilation=rng.integers(1, 3, rank)
        ),
        lambda y: b.conv(
            y, kernel=2, depthwise=True, stride=np.where(block > 1, 1, 2), padding="SAME"
        ),
        lambda y: b.conv(y, kernel=2, filters=2, stride=1 + (rng.random(rank) < 0.1)),
        lambda y: b.pad(y, pairs(1).tolist()),
        lambda y: b.add(y, tensors[rng.integers(len(tensors))]),
        lambda y: b.op("ConcatV2", y, y, -1),
        lambda y: b.mul(y, [2, -1]),
        lambda y: b.op("Sub", np.float32([1, 3]), y),
        lambda y: b.mul(*split(b, b.op("ConcatV2", y, b.relu(y), -1))),
        lambda y: split(b, b.op("ConcatV2", y, b.relu(y), -1))[1],
        lambda y: b.op("Sub", y, b.op("Max", y, [-1], keep_dims=True)),
        b.bias_add,
        b.relu,
    ]
    for _ in range(rng.integers(1, 6)):
        with contextlib.suppress(cl.ConvlabError):
            tensors.append(makers[rng.integers(len(makers))](tensors[-1]))
    exits = [tensors[-1], *[tensors[rng.integers(len(tensors))]] * (rng.random() < 0.2)]
    return b.build(*(b.batch_to_space(y, block, pairs(2)) for y in exits)).cut()


@pytest.mark.parametrize("seed", range(4))
def test_random_regions_keep_their_values_and_lose_their_pairs(seed):
    rng, recovered = np.random.default_rng(seed), 0
    for _ in range(60):
        try:
            graph = random_region(rng)
        except cl.ConvlabError:
            continue
        if any(0 in graph.type(name).shape for name in graph.outputs):
            continue
        after = optimized(graph)
        recovered += not PAIR & set(ops(after))
        if PAIR & set(ops(after)):
            assert any("stride" in str(refused) for refused in cl.explain(after).refusals), after
    assert recovered > 45


def test_two_convolutions_joined_inside_a_pair_are_no_single_chain():
    b = builder()
    x = b.space_to_batch(b.input((1, 8, 8, 1)), 2)
    graph = b.build(b.batch_to_space(b.op("ConcatV2", b.conv(x), b.conv(x), -1), 2))
    assert "treats all phases alike" in refusal(graph, "recover-dilation")
    assert not PAIR & set(ops(optimized(graph)))


@pytest.mark.parametrize("joins", [False, True])
@pytest.mark.parametrize(
    ("raise_rank", "reason"),
    [
        (lambda b, y: b.op("Reshape", y, [2, 4, 2, 2]), "is a Reshape"),
        (lambda b, y: b.add(y, np.ones((2, 1, 1, 1), "float32")), "varies along axis 0"),
        (lambda b, y: b.op("Pack", y, y, axis=2), "is a Pack"),
    ],
)
def test_an_op_that_raises_the_rank_keeps_its_pair(raise_rank, reason, joins):
    b = builder()
    y = raise_rank(b, b.relu(b.space_to_batch(b.input((1, 8, 4)), 2)))
    y = residual(b, b.conv(y, filters=2, padding="SAME")) if joins else b.conv(y, kernel=1)
    graph = b.build(b.batch_to_space(y, [2]))
    explanation = cl.explain(graph)
    assert not explanation.faults and not cl.optimize(graph).faults
    assert any(reason in str(refused) for refused in explanation.refusals)
