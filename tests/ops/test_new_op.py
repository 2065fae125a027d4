"""An elementwise op that is defined in one call works everywhere."""

import numpy as np
import pytest

import convlab as cl
from convlab.check.gradients import gradient_graph
from convlab.ops import OPS
from convlab.ops.base import define
from convlab.ops.elementwise import same_type


@pytest.fixture(autouse=True)
def cube():
    define(
        "Cube",
        same_type,
        lambda call: call.array() ** 3,
        gradient=lambda e, dy: e.times(dy, e.x, e.x, 3),
        role="elementwise",
        arithmetic=lambda call: 2,
    )
    yield
    del OPS["Cube"]


@pytest.fixture
def graph():
    b = cl.Builder()
    return b.build(b.op("Cube", b.input([2]), name="y"))


def test_it_runs(graph):
    assert cl.run(graph, {"x": [2, -3]})["y"].tolist() == [8, -27]


def test_a_cell_is_followed_through_it_and_drawn(graph):
    found = cl.taps(graph, "y", [1], {"x": [2, -3]})
    assert repr(found).splitlines() == ["y[1] = Cube(x[1])", "  = Cube(−3)", "  = −27"]
    assert found.stages["x"].cells == [(1,)]
    assert "Cube" in found._repr_html_() and "Cube" in graph._repr_html_()


def test_it_has_its_gradient_and_its_cost(graph):
    gradients = cl.run(gradient_graph(graph), {"x": [2, -3], "d/y": [1, 10]})
    np.testing.assert_array_equal(gradients["d/x"], [12, 270])
    assert cl.cost(graph).total == (1, 0, 16, 4)


def test_a_dilation_is_recovered_through_it_with_a_proof():
    b = cl.Builder()
    x = b.space_to_batch(b.input([1, 8, 8, 1]), 2, [(2, 2), (2, 2)])
    b.batch_to_space(b.op("Cube", b.conv(b.op("Cube", x))), 2)
    trace = cl.optimize(b.build(), "recover-dilation")
    ops = [node.op for node in trace.graph.nodes if node.inputs]
    assert ops == ["Cube", "Conv2D", "Cube"]  # with no Pad, since it keeps zeros
    assert [step.check.evidence for step in trace.steps] == ["proved"]


def test_a_wrong_rule_about_it_is_hunted_down():
    @cl.rule(at="Cube")
    def drop_cube(site):
        return site.replace(site.node.inputs[0], "It does nothing.")

    found = cl.hunt(drop_cube, examples=40)
    assert found.verdict == "wrong"
    assert "Cube" in [node.op for node in found.graph.nodes]
