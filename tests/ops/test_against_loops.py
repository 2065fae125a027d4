"""Every float op gives the values, types and shapes that a plain loop gives."""

import functools
import math
import random

import numpy as np
import pytest

import convlab as cl
from convlab.core.op import OPS
from convlab.core.sizes import evaluate, unknowns
from tests.op_cases import CASES, draw_cases

each_op = pytest.mark.parametrize("op", sorted(CASES))


@functools.cache
def cases(op):
    return list(draw_cases(op, 24 if "Conv" in op or "Slice" in op or "Batch" in op else 10))


def check_run(case, graph, feeds):
    for (name, got), want in zip(cl.run(graph, feeds).items(), case.results, strict=True):
        case.check(got, want)
        assert graph.type(name).dtype == case.dtype
        assert graph.type(name).admits(want.shape), case


def test_every_op_has_cases():
    part_of_every_case = {"Const", "Placeholder"}
    on_integers = {"Quantize", "Dequantize", "Rescale", "Widen"}
    assert set(CASES) == set(OPS) - part_of_every_case - on_integers


@each_op
def test_fixed_sizes(op):
    for case in cases(op):
        graph, feeds = case.build()
        before = {name: value.copy() for name, value in feeds.items()}
        check_run(case, graph, feeds)
        assert all(np.array_equal(feeds[name], before[name]) for name in feeds)
        if op != "Range":  # its length depends on the values
            assert [graph.type(y).shape for y in graph.outputs] == [y.shape for y in case.results]


@each_op
def test_formulas_for_free_sizes_give_the_actual_sizes(op):
    rng = random.Random(0)
    for case in cases(op):
        graph, feeds = case.build(lambda shape: [rng.choice([size, None]) for size in shape])
        check_run(case, graph, feeds)
        binding = {f"{name}[{a}]": n for name, x in feeds.items() for a, n in enumerate(x.shape)}
        for name, want in zip(graph.outputs, case.results):
            for size, actual in zip(graph.type(name).shape or (), want.shape):
                # A slice of a free size is taken to leave something.
                if unknowns(size) <= binding.keys() and actual:
                    assert evaluate(size, binding) == actual, case


@each_op
def test_unknown_ranks(op):
    for case in cases(op)[:4]:
        check_run(case, *case.build(lambda _: None))


@each_op
def test_sizes_and_axes_given_at_run_time(op):
    for case in cases(op)[:4]:
        check_run(case, *case.build(feed_all=True))


@pytest.mark.parametrize("op", [name for name, op in OPS.items() if op.on_sizes])
def test_inference_does_shape_arithmetic(op):
    checked = 0
    for case in draw_cases(op, 12, "int32"):
        graph, _ = case.build(feed_none=True)
        for name, want in zip(graph.outputs, case.results):
            if graph.known(name) is not None:
                case.check(graph.known(name), want)
                checked += 1
    assert checked


@pytest.mark.parametrize("op", ["Erf", "Erfc"])
def test_the_error_function_is_within_one_rounding(op):
    sizes = np.concatenate(
        [np.linspace(0, 11, 9000), np.geomspace(1e-38, 1, 999), [np.inf, np.nan]]
    )
    x, b = np.float32([sizes, -sizes]), cl.Builder()
    (y,) = cl.run(b.build(b.op(op, x))).values()
    wanted = np.float32([[*map(getattr(math, op.lower()), row)] for row in x])
    np.testing.assert_array_max_ulp(y, wanted, 1)
