import numpy as np
import pytest

import convlab as cl
from convlab.core.node import Opaque
from convlab.device import Counts, cost, cost_change


def test_a_convolution_counts_every_tap_and_its_operands():
    b = cl.Builder()
    b.bias_add(b.conv(b.input((2, 5, 5, 3)), kernel=3, filters=4, dilation=2, padding="SAME"))
    counts = cost(b.build()).nodes
    cells = 2 * 5 * 5 * 4
    assert counts["conv"] == (1, cells * 27, 4 * (150 + 108 + cells), 2 * cells * 27)
    assert counts["bias_add"] == (1, 0, 4 * (cells + 4 + cells), cells)


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((256, 32, 32, 3), {"filters": 16}, 230686720),
        ((1, 112, 112, 32), {"depthwise": True}, 7626752),
    ],
)
def test_arithmetic_count_of_a_biased_convolution_is_literts(shape, options, expected):
    b = cl.Builder()
    b.op("Relu6", b.bias_add(b.conv(b.input(shape), padding="SAME", **options)))
    graph = b.build()
    assert cost(graph).total.arithmetic == expected
    assert cost(cl.optimize(graph, check=False).graph).total.arithmetic == expected


@pytest.mark.parametrize(
    ("op", "operands", "expected"),
    [("AddV2", 2, 100), ("RealDiv", 2, 100), ("Sigmoid", 1, 6400), ("Relu", 1, 0)],
)
def test_arithmetic_count_of_other_ops_is_literts(op, operands, expected):
    b = cl.Builder()
    b.op(op, *[b.input((10, 10))] * operands)
    assert cost(b.build()).total.arithmetic == expected


def test_what_can_be_computed_beforehand_is_free():
    b = cl.Builder()
    x = b.op("Identity", b.input((1, 4)))
    b.op("Reshape", b.add(x, b.mul(b.weights((4,)), 2)), b.op("Shape", x))
    assert cost(b.build()).nodes == {"add": (1, 0, 48, 4), "reshape": (1, 0, 32, 0)}


def test_free_sizes_are_counted_at_stated_values():
    b = cl.Builder()
    b.conv(b.space_to_batch(b.input((None, None, 2)), 2), filters=3)
    free = b.build()
    assert cost(free).total == cost(free.with_shapes({"x": (1, 256, 2)})).total
    assert cost(free).note == "Free sizes are counted as N = 1, T = 256."


def test_sizes_that_arise_inside_follow_from_those_of_the_inputs():
    b = cl.Builder()
    x = b.input((1, None, 1))
    halved = b.add(b.conv(x, kernel=2, stride=2), b.conv(x, kernel=1, stride=2))
    b.conv(b.op("StridedSlice", halved, [0, 0], [1, 200], [1, 2]), kernel=3, name="last")
    free = b.build()
    assert cost(free).nodes["last"].multiply_adds == (64 - 2) * 3
    assert cost(free).total == cost(free.with_shapes({"x": (1, 256, 1)})).total


def test_a_free_size_that_does_not_divide_is_rounded():
    b = cl.Builder()
    b.space_to_batch(b.input((1, None, 1)), 3)
    assert cost(b.build()).total.bytes_moved == 4 * (256 + 255)


def test_unknown_ops_and_shapes_are_named():
    opaque = Opaque("tflite", (cl.TensorType("int8", (3,)),))
    nodes = [cl.Node("x", "Placeholder"), cl.Node("y", "LSTM", ("x",), opaque=opaque)]
    counted = cost(cl.Graph(nodes, ["y"]))
    assert "no declared shape" in counted.note
    assert "arithmetic of LSTM is unknown" in repr(counted)


@pytest.mark.parametrize("name", cl.examples())
def test_the_changes_of_the_steps_add_up(name):
    trace = cl.optimize(cl.example(name), check=False)
    total = Counts.total([cost(trace.start).total, *map(cost_change, trace.steps)])
    np.testing.assert_array_equal(total, cost(trace.graph).total)


def test_arithmetic_count_of_pools_and_products_is_literts():
    b = cl.Builder()
    x = b.input((1, 10, 10, 3))
    window = {"ksize": (1, 3, 3, 1), "strides": (1, 1, 1, 1), "padding": "SAME"}
    sizes, dy = b.input((4,), "int32"), b.input((1, 32, 42, 128))
    upward = {"strides": (1, 2, 2, 1), "padding": "SAME"}
    expected = {
        b.op("MaxPool", x, **window): 2700,
        b.op("AddN", x, x, x): 600,
        b.op("_FusedMatMul", b.input((1, 37)), b.weights((37, 40)), b.weights((40,))): 3000,
        b.op("Conv2DBackpropInput", sizes, b.weights((4, 4, 32, 128)), dy, **upward): 176160768,
    }
    assert {name: counts.arithmetic for name, counts in cost(b.build()).nodes.items()} == expected
