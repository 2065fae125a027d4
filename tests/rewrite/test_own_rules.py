"""Rules as users write them in a cell, mistakes included."""

import pytest

import convlab as cl
from tests.rewriting import builder, ops


@pytest.fixture
def graph():
    b = builder()
    return b.build(b.relu(b.relu(b.bias_add(b.conv(b.input((1, 4, 4, 1)))))))


def test_a_rule_stands_beside_the_built_in_ones_with_its_identity_and_source(graph):
    @cl.rule(at="Relu")
    def relu_twice(site):
        """Relu(Relu(x)) = Relu(x)"""
        inner = site.producer(site.node.inputs[0])
        site.require(inner.op == "Relu", "the operand is a Relu", inner.op)
        return site.replace(inner.output, "Nothing is negative any more.")

    assert cl.list_rules()[-1] is relu_twice
    assert relu_twice.identity == "Relu(Relu(x)) = Relu(x)" and "site.require" in relu_twice.source
    explanation = cl.explain(graph)
    (step,) = (step for step in explanation.steps if step.rule == "relu-twice")
    assert step.check.agrees
    assert "✗ the operand is a Relu: BiasAdd" in repr(explanation)


def test_defining_a_rule_again_replaces_it(graph):
    for why in ("first", "second"):
        cl.rule("mine", at="Relu")(lambda site, why=why: site.replace(site.copy(site.node), why))
    assert [rule.name for rule in cl.list_rules()].count("mine") == 1
    assert cl.apply(graph, "mine").why == "second"


def test_a_built_in_rule_cannot_be_replaced():
    with pytest.raises(cl.ConvlabError, match="built-in rule; choose another name"):
        cl.rule("fold-pad", at="Relu")(lambda site: None)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (lambda site: site.node.attrs["typo"], "raised KeyError: 'typo'"),
        (lambda site: site.replace(site.squeeze(site.node.inputs[0], 1), ""), "ill-typed"),
        (lambda site: site.node.inputs[0], "returned a str"),
        (lambda site: site.replace(site.op("Neg", *site.node.inputs), ""), "changes the result"),
    ],
)
def test_a_bug_is_reported_and_the_other_steps_stay(graph, body, problem):
    trace = cl.optimize(graph, ["fuse-bias", cl.rule("buggy", at="Relu")(body)])
    assert ops(trace.graph) == ["_FusedConv2D", "Relu", "Relu"]
    assert trace.faults and all(problem in fault.problem for fault in trace.faults)


def test_two_rules_that_undo_each_other_are_named_and_the_steps_stay(graph):
    @cl.rule(at="Relu")
    def to_maximum(site):
        zero = site.constant(0.0)
        return site.replace(site.op("Maximum", *site.node.inputs, zero), "")

    @cl.rule(at="Maximum")
    def to_relu(site):
        return site.replace(site.relu(site.node.inputs[0]), "")

    trace = cl.optimize(graph, ["fuse-bias", to_maximum, to_relu])
    assert "to-maximum and to-relu loop with each other" in trace.stopped
    assert trace.steps[0].rule == "fuse-bias" and cl.compare(graph, trace.graph).agrees


def test_a_rule_that_grows_the_graph_forever_is_stopped(graph):
    @cl.rule(at="Relu")
    def doubles(site):
        return site.replace(site.relu(site.copy(site.node)), "")

    assert "doubles loops" in cl.optimize(graph, doubles, check=False).stopped
