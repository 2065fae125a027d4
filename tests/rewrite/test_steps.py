import sys

import pytest

import convlab as cl
from convlab.rewrite import Rule
from convlab.support.errors import RuleError
from tests.rewriting import assert_same_values, builder, ops


def test_a_step_maps_old_nodes_to_new_ones_and_leaves_the_old_graph():
    graph = cl.example("tcn")
    text = repr(graph)
    step = cl.apply(graph, "recover-dilation", "batch_to_space_1")
    assert step.before is graph and repr(graph) == text
    assert step.node_map["space_to_batch_1"] is None
    assert step.node_map["batch_to_space_1"] == "squeeze_1"
    assert step.node_map["conv_2"] == "conv_2"
    assert step.after.known("conv/filter_1") is graph.known("conv/filter_1")


@pytest.mark.parametrize("name", cl.examples())
def test_an_edited_graph_is_what_building_it_anew_gives(name):
    for step in cl.optimize(cl.example(name), check=False).steps:
        edited, fresh = step.after, cl.Graph(step.after.nodes, step.after.outputs)
        assert fresh.nodes == edited.nodes
        for node in fresh.nodes:
            assert fresh.type(node.output) == edited.type(node.output)
            assert set(fresh.consumers(node.output)) == set(edited.consumers(node.output))


def test_a_replacement_may_wrap_the_tensor_that_it_replaces():
    def wrap(site):
        return site.replace(site.op("Neg", site.op("Neg", site.node.output)), "−(−x) = x")

    graph = cl.example()
    after = cl.apply(graph, Rule("wrap", wrap, ("Conv2D",))).after
    assert ops(after)[1:5] == ["Conv2D", "Neg", "Neg", "BatchToSpaceND"]
    assert_same_values(graph, after)


def test_a_replacement_that_makes_a_cycle_is_a_fault():
    rule = Rule("cycle", lambda site: site.replace(site.op("Neg", "relu_2"), ""), ("Relu",))
    b = builder()
    graph = b.build(b.relu(b.relu(b.relu(b.input([2])))))
    with pytest.raises(RuleError, match="cycle"):
        cl.apply(graph, rule, "relu")


def test_apply_says_why_it_cannot():
    with pytest.raises(RuleError, match="stride 2"):
        cl.apply(cl.example("strided"), "recover-dilation")
    with pytest.raises(RuleError, match="'conv' is a Conv2D"):
        cl.apply(cl.example(), "fuse-bias", "conv")
    with pytest.raises(RuleError, match="did you mean 'fuse-bias'"):
        cl.optimize(cl.example(), ["fuse_bias"])


def test_a_forced_step_shows_what_its_condition_protects():
    step = cl.apply(cl.example("unequal-blocks"), "recover-dilation", force=True)
    assert step.forced and step.check.verdict == "different"


def test_an_interrupt_keeps_the_steps_so_far():
    def interrupt(step):
        if step.rule == "fuse-bias":
            raise KeyboardInterrupt

    trace = cl.optimize(cl.example("tcn"), progress=interrupt)
    assert len(trace.steps) == 4 and trace.stopped.startswith("Interrupted")


def test_a_deep_graph_needs_no_recursion():
    b = builder()
    y = b.input((1, 4, 4, 1))
    for _ in range(sys.getrecursionlimit() // 2):
        y = b.relu(b.bias_add(b.conv(y, [[[[1.0]]]])))
    graph = b.build(y)
    after = cl.optimize(graph, check=False).graph
    assert set(ops(after)) == {"_FusedConv2D"}
    assert_same_values(graph, after)
