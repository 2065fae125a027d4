"""On tensors without cells, every rule works or refuses."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.hunting import FAMILIES
from tests.rewriting import refusal

EXACT = {rule.name for rule in cl.list_rules() if rule.kind == "exact"}


def emptied(graph, size):
    """The graph with 0 in place of this size, in all inputs and weights."""
    nodes = []
    for node in graph.nodes:
        held = graph.type(node.output)
        shape = tuple(0 if n == size else n for n in held.shape or ())
        if node.op == "Placeholder":
            node = replace(node, attrs={**node.attrs, "shape": shape})
        elif node.op == "Const" and (held.is_float or held.quant):
            node = replace(node, attrs={"value": node.attrs["value"][(*map(slice, shape), ...)]})
        nodes.append(node)
    return cl.Graph(nodes, graph.outputs)


def assert_no_faults_when_emptied(graphs):
    steps = 0
    for graph in graphs:
        shapes = [graph.type(node.output).shape or () for node in graph.nodes]
        for size in {size for shape in shapes for size in shape if size}:
            empty = None
            with contextlib.suppress(cl.ConvlabError):  # most sizes cannot be 0 on their own
                empty = emptied(graph, size)
            if empty and any(0 in (empty.type(node.output).shape or ()) for node in empty.nodes):
                explanation = cl.explain(empty, cl.list_rules())
                assert not explanation.faults, (empty, explanation.faults)
                steps += len(explanation.steps)
                for step in explanation.steps:
                    if step.rule in EXACT:
                        assert step.check.verdict != "different", (empty, step)
    assert steps


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_the_families():
    assert_no_faults_when_emptied(g for family in FAMILIES.values() for g in family.samples(8))


def classifier():
    b = cl.Builder()
    y = b.conv(b.input((2, 7, 7, 3)), kernel=1, filters=4)
    y = b.op("Mean", b.op("Sigmoid", b.relu(b.bias_add(y))), [1, 2])
    return b.build(b.bias_add(b.op("MatMul", y, b.weights((4, 5)))))


def test_each_stage_of_quantizing():
    graph = classifier()
    assert_no_faults_when_emptied([graph, *(step.after for step in cl.quantize(graph).steps)])


def test_a_fake_quant_without_channels_has_no_range():
    b, none = cl.Builder(), np.zeros(0, "float32")
    graph = b.build(b.op("FakeQuantWithMinMaxVarsPerChannel", b.input((2, 0)), none, none))
    assert "has no channels" in refusal(graph, "fake-quant-to-pair")


def test_calibration_names_the_empty_tensor():
    assert "x is empty" in refusal(emptied(classifier(), 2), "calibrate")


def test_an_int8_convolution_needs_weights():
    b, quant = cl.Builder(), cl.Quantization("int8", (0.5,), (0,))
    x = b.op("Quantize", b.input((1, 3, 3, 2)), quant=quant)
    w = b.constant(np.zeros((1, 1, 2, 0), "int8"), "w", quant)
    y = b.conv(b.op("Dequantize", x), b.op("Dequantize", w))
    graph = b.build(b.op("Quantize", y, quant=quant))
    assert "the weights are not empty" in refusal(graph, "int8-conv")
