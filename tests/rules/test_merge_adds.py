import itertools

import numpy as np
import pytest

import convlab as cl
from tests.rewriting import builder, ops, optimized, refusal


def conv(b, dtype="int32"):
    return b.conv(b.input((None, 4, 4, 1), dtype), filters=2)


@pytest.mark.parametrize("swaps", list(itertools.product([1, -1], repeat=2)), ids=str)
@pytest.mark.parametrize("sums", list(itertools.product(["AddV2", "Sub"], repeat=2)), ids=str)
def test_every_sign_and_operand_order_leaves_one_op_even_with_wraparound(sums, swaps):
    b = builder()
    y = conv(b, "int8")
    for op, swap, term in zip(sums, swaps, (100, [-90, 120])):
        y = b.op(op, *(y, np.array(term, "int8"))[::swap])
    assert len(ops(optimized(b.build(y), "merge-adds"))) == 2


def test_addends_that_are_inputs_are_summed_first():
    b = builder()
    y = b.op("Sub", conv(b), b.input((2, 2, 2), "int32", "zero"))
    after = optimized(b.build(b.add(y, b.input((1,), "int32", "bias"))), "merge-adds")
    assert [node.op for node in after.consumers("conv")] == ["AddV2"]
    assert after.consumers("zero")[0].inputs == ("bias", "zero")


def test_refuses_floats():
    b = builder()
    graph = b.build(b.add(b.add(conv(b, "float32"), 1), 2))
    assert "plain integers: float32" in refusal(graph, "merge-adds")


def test_refuses_a_first_sum_that_is_needed_elsewhere():
    b = builder()
    first = b.add(conv(b), 1)
    assert "add is an output" in refusal(b.build(b.add(first, 2), first), "merge-adds")


def test_refuses_a_residual_sum_which_it_would_regroup_forever():
    b = builder()
    graph = b.build(b.add(b.add(conv(b), conv(b)), 2))
    assert "one comes from conv_1" in refusal(graph, "merge-adds")
    assert not cl.optimize(graph, "merge-adds").steps
