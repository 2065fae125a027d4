"""Gradient graphs give what TensorFlow's own differentiation gives."""

from itertools import islice

import numpy as np
import pytest
import tensorflow as tf

import convlab as cl
from convlab.check.gradients import gradient_graph
from convlab.core.samples import sample_inputs
from convlab.models import sample_model
from tests.op_cases import draw_cases
from tests.op_cases.differentiable import DIFFERENTIABLE
from tests.oracle.tensorflow_runner import run_in_tensorflow, tensorflow_runs, written


def check_gradients(graph, feeds, names, data, compiled=False):
    rng = np.random.default_rng(0)
    seeds = {
        f"d/{y}": rng.normal(size=graph.type(y).shape).astype("float32") for y in graph.outputs
    }

    def differentiate(fed, results):
        gradients = tf.gradients(results, [fed[name] for name in names], list(seeds.values()))
        return list(map(tf.convert_to_tensor, gradients))

    wanted = run_in_tensorflow(data, feeds, graph.outputs, compiled, differentiate)
    got = cl.run(gradient_graph(graph, names), feeds | seeds)
    for ours, want in zip(got.values(), wanted, strict=True):
        np.testing.assert_allclose(ours, want, atol=1e-5 * np.abs(want).max(initial=1), strict=True)


def tensorflow_differentiates(case):
    """Its shape rule for Conv3D is right only with channels last and equal rates for H and W."""
    if "Conv3D" not in case.op:
        return tensorflow_runs(case)
    plain = case.attrs["data_format"] == "NDHWC" and len(set(case.attrs["dilations"][2:4])) == 1
    return plain and tensorflow_runs(case)


@pytest.mark.parametrize("op", DIFFERENTIABLE)
def test_each_op(op):
    cases = list(islice(filter(tensorflow_differentiates, draw_cases(op, 40)), 6))
    assert len(cases) == 6
    for case in cases:
        graph, feeds = case.build()
        # Off the kinks, where TensorFlow's Maximum passes the gradient on and its Relu does not.
        feeds = {name: np.array(x + 0.003 * (at + 1)) for at, (name, x) in enumerate(feeds.items())}
        # It has no gradient for a fill value or for the statistics of batch norm.
        wanted = list(feeds)[: {"PadV2": 1, "FusedBatchNormV3": 3}.get(op)]
        # Its stock kernels lack many gradients of convolutions; XLA lacks sizes of two entries.
        compiled = "Conv" in op and not ("Backprop" in op and len(case.operands[0]) == 2)
        check_gradients(graph, feeds, wanted, written(graph)[0], compiled)


@pytest.mark.parametrize("name", ["keras_dilated.pb", "keras_tcn.pb"])
def test_a_rewritten_model_has_the_gradient_of_its_source(name):
    source = cl.load(sample_model(name))
    feeds = sample_inputs(source)
    fixed = source.with_shapes({"x": feeds["x"].shape})
    for graph in (fixed, cl.optimize(fixed).graph):
        check_gradients(graph, feeds, ["x"], sample_model(name).read_bytes())
