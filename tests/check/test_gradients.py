from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.check.gradients import compare_gradients, gradient_graph, unchanged_weights
from convlab.models import sample_model
from tests.op_cases import draw_cases
from tests.op_cases.differentiable import DIFFERENTIABLE


def rows(comparison):
    return {row.name_a: row.agrees for row in comparison.tensors}


@pytest.mark.parametrize("op", DIFFERENTIABLE)
def test_gradients_predict_what_a_small_change_does(op):
    rng = np.random.default_rng(0)
    for case in draw_cases(op, 6):
        case.operands = [  # in float64, and off the kinks
            np.array(x + rng.uniform(0.01, 0.02, x.shape)) if isinstance(x, np.ndarray) else x
            for x in case.operands
        ]
        graph, feeds = case.build()
        seeds = {f"d/{y}": rng.normal(size=graph.type(y).shape) for y in graph.outputs}
        gradients = cl.run(gradient_graph(graph), feeds | seeds)
        for name, x in feeds.items():
            step = rng.normal(size=x.shape) * 1e-6
            above, below = (cl.run(graph, feeds | {name: x + sign * step}) for sign in (1, -1))
            change = sum(np.sum((above[y] - below[y]) * seeds[f"d/{y}"]) for y in graph.outputs)
            assert gradients[f"d/{name}"].shape == x.shape
            predicted = 2 * np.sum(gradients[f"d/{name}"] * step)
            assert predicted == pytest.approx(change, rel=1e-5, abs=1e-11), case


def test_the_gradient_of_a_chain_is_the_chain_backwards():
    b = cl.Builder()
    b.batch_to_space(b.conv(b.space_to_batch(b.input([1, 8, 8, 1]), 2)), 2)
    ops = [node.op for node in gradient_graph(b.build()).nodes if node.inputs]
    assert ops == ["SpaceToBatchND", "Conv2DBackpropInput", "BatchToSpaceND", "Identity"]


def test_uses_add_up_and_an_unused_input_gets_zeros():
    b = cl.Builder()
    x, _ = b.input([2]), b.input([3], name="idle")
    square = b.mul(x, x, name="square")
    backward = gradient_graph(b.build(square, b.add(square, x, name="y")))
    got = cl.run(backward, {"x": [3, 5], "idle": [1, 1, 1], "d/square": [1, 0], "d/y": [10, 1]})
    assert (got["d/x"].tolist(), got["d/idle"].tolist()) == ([76, 11], [0, 0, 0])


@pytest.mark.parametrize(("name", "weights"), [("keras_dilated.pb", 4), ("keras_tcn.pb", 10)])
def test_the_default_rules_keep_the_gradients(name, weights):
    before = cl.load(sample_model(name))
    result = compare_gradients(before, cl.optimize(before).graph)
    assert result.agrees, result.summary
    assert len(result.tensors) == 1 + weights
    assert f"1 input and {weights} unchanged weights" in result.summary


def test_a_miscompiled_model_has_other_gradients_but_for_the_bias():
    result = compare_gradients(
        *(cl.load(sample_model(f"causal_miscompiled.{suffix}")) for suffix in ("pb", "tflite"))
    )
    assert result.verdict == "different"
    assert rows(result) == {"d/x": False, "d/conv/filter": False, "d/BiasAdd/bias": True}


def test_equal_outputs_can_hide_unequal_gradients():
    """Swapping two equal weights changes no output, but training would go elsewhere."""
    b = cl.Builder()
    x, w, v = b.input([4]), b.constant([2.0, 3, 4, 5], "w"), b.constant([2.0, 3, 4, 5], "v")
    graph = b.build(b.add(b.mul(x, w), v))
    swap = {"w": "v", "v": "w"}
    nodes = [replace(n, inputs=[swap.get(name, name) for name in n.inputs]) for n in graph.nodes]
    swapped = cl.Graph(nodes, graph.outputs)
    assert cl.compare(graph, swapped).agrees
    assert rows(compare_gradients(graph, swapped)) == {"d/x": True, "d/w": False, "d/v": False}


def test_a_weight_folded_in_one_of_its_uses_and_a_zero_bias_are_not_unchanged():
    b = cl.Builder()
    x, shared = b.input([1, 5, 5, 2]), b.weights([3, 3, 2, 2])
    scaled = b.mul(b.bias_add(b.conv(x, shared), [0, 0]), [2, 3])
    before = b.build(b.add(scaled, b.conv(x, shared)))
    after = cl.optimize(before).graph
    assert "Mul" not in [node.op for node in after.nodes]
    assert unchanged_weights(before, after) == []
    assert compare_gradients(before, after).agrees


def test_what_has_no_gradient_is_named():
    b = cl.Builder()
    b.op("Erf", b.input([None, 3]), name="odds")
    graph = b.build()
    result = compare_gradients(graph, graph)
    assert (result.verdict, "'odds' (Erf)" in result.summary) == ("inconclusive", True)
    with pytest.raises(cl.ConvlabError, match="fixed sizes"):
        gradient_graph(graph)
    b = cl.Builder()
    b.op("Neg", b.input([3], "int32"))
    assert compare_gradients(b.build(), b.build()).verdict == "inconclusive"
    with pytest.raises(cl.ConvlabError, match="only floats"):
        gradient_graph(b.build(), ["x"])


def test_outputs_of_other_shapes_are_different():
    graphs = []
    for padding in ("SAME", "VALID"):
        b = cl.Builder()
        graphs.append(b.build(b.conv(b.input([1, 5, 5, 1]), padding=padding)))
    result = compare_gradients(*graphs)
    assert (result.verdict, "1×3×3×1" in result.summary) == ("different", True)
