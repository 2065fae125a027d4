"""Helpers for tests of rules."""

import numpy as np

import convlab as cl
from convlab.core.samples import sample_inputs


def builder(seed=0):
    return cl.Builder(seed, weights="integers")


def ops(graph):
    return [node.op for node in graph.nodes if node.op not in ("Const", "Placeholder")]


def only_conv(graph):
    (node,) = [node for node in graph.nodes if "Conv" in node.op]
    return graph.conv(node)


def assert_same_values(before, after, inputs=None, rtol=0):
    """Small integers keep float sums exact, so by default not one bit may differ."""
    inputs = inputs or sample_inputs(before, kind="integers")
    assert after.outputs == before.outputs
    for want, got in zip(cl.run(before, inputs).values(), cl.run(after, inputs).values()):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, rtol=0, atol=rtol * np.abs(want).max())


def optimized(graph, rules=None, rtol=0):
    trace = cl.optimize(graph, rules, check=False)
    assert not trace.faults, trace.faults[0].traceback
    assert_same_values(graph, trace.graph, rtol=rtol)
    return trace.graph


def refusal(graph, rule):
    """The failed conditions of a rule that is refused at one site and applies at none."""
    explanation = cl.explain(graph, rule)
    assert not explanation.steps and not explanation.faults, explanation
    (refused,) = explanation.refusals
    assert all(name in graph for condition in refused.failed for name in condition.nodes)
    return "\n".join(map(str, refused.failed))
