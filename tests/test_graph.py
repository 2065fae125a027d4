import numpy as np
import pytest

import convlab as cl
from convlab.support.errors import GraphError, LimitError
from tests.rewriting import builder, ops


def test_the_text_form_shows_constants_and_free_sizes():
    lines = repr(cl.example("free-batch")).splitlines()
    assert (
        lines[1]
        == "space_to_batch = SpaceToBatchND(x, [2, 2], [[2, 2], [2, 2]]) : float32 4N×5×5×1"
    )
    assert lines[-1] == "return y"


def test_nodes_come_in_execution_order_whatever_order_they_are_given_in():
    graph = cl.example("tcn")
    seen = set()
    for node in cl.Graph(graph.nodes[::-1], graph.outputs).nodes:
        assert set(node.inputs) <= seen
        seen.update(node.outputs)
    assert len(seen) == len(graph.nodes)


@pytest.mark.parametrize(
    ("nodes", "problem"),
    [
        ([cl.Node("a", "Relu", ["b"]), cl.Node("b", "Relu", ["a"])], "cycle"),
        ([cl.Node("a", "Relu", ["ghost"])], "no node produces its input 'ghost'"),
        ([cl.Node("a", "Placeholder"), cl.Node("a", "Placeholder")], "used twice"),
        ([cl.Node("a", "Frobnicate")], "no such op"),
        ([cl.Node("a", "Relu")], "expected 1 inputs, found 0"),
        ([cl.Node("a", "Placeholder", attrs={"colour": 1})], "attribute 'colour'"),
        ([cl.Node("a", "Const")], "'value' is missing"),
    ],
)
def test_a_bad_graph_names_its_node(nodes, problem):
    with pytest.raises(GraphError, match=problem):
        cl.Graph(nodes, ["a"])


def test_nothing_can_change_a_graph():
    weights = np.ones((1, 1, 1, 1), "float32")
    b = builder()
    graph = b.build(b.conv(b.input((1, 2, 2, 1)), weights))
    weights[:] = 5
    assert graph.known("conv/filter").item() == 1
    with pytest.raises(ValueError, match="read-only"):
        graph.known("conv/filter")[:] = 5
    with pytest.raises(TypeError):
        graph.node("conv").attrs["padding"] = "SAME"


def test_both_spellings_address_a_tensor():
    graph = cl.example()
    result = cl.run(graph, {"x:0": np.ones((1, 5, 5, 1))}, outputs=["y:0"])
    assert result["y"] is result["y:0"]
    with pytest.raises(cl.ConvlabError, match="did you mean 'conv'"):
        graph.type("conw")


def test_cutting_and_fixing_sizes():
    graph = cl.example("free-batch")
    assert ops(graph.cut(["space_to_batch"], ["conv"])) == ["Conv2D"]
    assert graph.with_shapes({"x": (3, 6, 6, 1)}).type("conv").shape == (12, 3, 3, 2)
    with pytest.raises(GraphError, match=r"size 7 \+ paddings 2 \+ 2 is 11"):
        graph.with_shapes({"x": (1, 7, 6, 1)})


def test_run_keeps_intermediates_and_is_seeded():
    graph = cl.example()
    values = cl.run(graph, keep_all=True)
    assert set(values) == {node.name for node in graph.nodes}
    assert np.array_equal(values["y"], cl.run(graph)["y"])
    assert not np.array_equal(values["y"], cl.run(graph, seed=1)["y"])


@pytest.mark.parametrize(
    ("inputs", "problem"),
    [
        ({"x": np.ones((1, 4, 5, 1))}, "expected float32 1×5×5×1, found 1×4×5×1"),
        ({"x": np.full((1, 5, 5, 1), "a")}, "found <U1 data"),
        ({}, "node 'x'.*no value was given"),
        (np.ones((1, 5, 5, 1)), "name: array"),
    ],
)
def test_run_says_what_is_wrong_with_an_input(inputs, problem):
    with pytest.raises(cl.ConvlabError, match=problem):
        cl.run(cl.example(), inputs)


def test_free_sizes_are_found_and_checked_at_run_time():
    b = builder()
    graph = b.build(b.space_to_batch(b.input((1, None, None, 1)), (4, 6), [(1, 0), (0, 0)]))
    assert len(cl.run(graph)["space_to_batch"]) == 24
    with pytest.raises(GraphError, match=r"node 'space_to_batch'.*not a multiple of 4"):
        cl.run(graph, {"x": np.ones((1, 4, 6, 1))})


def test_a_free_batch_may_have_to_be_a_multiple():
    b = builder()
    graph = b.build(b.batch_to_space(b.input((None, 3, 3, 1)), 2))
    assert cl.run(graph)["batch_to_space"].shape == (1, 6, 6, 1)


def test_a_huge_tensor_is_refused_before_it_is_allocated(monkeypatch):
    b = builder()
    graph = b.build(b.pad(b.input((1, 2, 2, 1)), [(10**6, 0)] * 2))
    with pytest.raises(LimitError, match=r"node 'pad'.*convlab\.limits\.tensor_bytes"):
        cl.run(graph)
    monkeypatch.setattr(cl.limits, "nodes", 2)
    with pytest.raises(LimitError, match="over the limit of 2 nodes"):
        b.build()


@pytest.mark.parametrize(
    ("mode", "paddings", "crops"),
    [("SAME", (3, 5), (0, 2)), ("VALID", (0, 2), (0, 2)), ("causal", (6, 2), (0, 2))],
)
def test_chain_paddings(mode, paddings, crops):
    assert cl.chain_paddings([10], 3, 3, mode) == ((paddings,), (crops,))


def test_weights_follow_the_seed():
    def weights(seed):
        b = cl.Builder(seed)
        return b.build(b.conv(b.input((1, 3, 1)))).known("conv/filter")

    assert np.array_equal(weights(1), weights(1)) and not np.array_equal(weights(1), weights(2))


def test_attributes_have_one_form_however_they_are_given():
    for axes in ([1, 2], (np.int64(1), 2), np.int32([1, 2])):
        found = cl.Node("y", "Squeeze", ["x"], {"squeeze_dims": axes}).attrs["squeeze_dims"]
        assert repr(found) == "(1, 2)"
    assert cl.Node("c", "Const", attrs={"value": np.int32([1, 2])}).attrs["value"].dtype == "int32"
