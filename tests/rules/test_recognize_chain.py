"""Chains that are spelled with Reshapes, Transposes and SpaceToDepth."""

import numpy as np
import pytest

import convlab as cl
from convlab.formats.files import encode
from tests.litert import litert_outputs
from tests.onnx_models import attributes, normal, op_types, opened, saved


def chain(sizes, rate, batch=1, channels=2, stride=1):
    b = cl.Builder()
    paddings, crops = cl.chain_paddings(sizes, 3, rate)
    phases = b.space_to_batch(b.input((batch, *sizes, channels)), rate, paddings)
    y = b.relu(b.conv(phases, filters=channels, stride=stride))
    return b.build(b.batch_to_space(y, rate, crops))


@pytest.mark.parametrize("name", ["onnx-reshapes", "onnx-space-to-depth"])
def test_the_examples_become_one_conv(name):
    trace = cl.optimize(opened(saved(cl.example(name))))
    assert [step.check.evidence for step in trace.steps if "chain" in step.rule] == ["proved"]
    assert [op for op in op_types(saved(trace.graph)) if op != "Transpose"] == ["Conv"]


@pytest.mark.parametrize("batch", [1, 2, None])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(("sizes", "rate"), [([9], [3]), ([7, 9], [2, 3]), ([5, 6, 7], [2, 1, 3])])
def test_a_chain_that_was_saved_as_onnx_is_recovered(sizes, rate, channels, batch):
    source = chain(sizes, rate, batch, channels)
    trace = cl.optimize(opened(saved(source)))
    written = saved(trace.graph)
    (conv,) = (each for each in written.graph.node if each.op_type == "Conv")
    assert attributes(conv)["dilations"][-len(rate) :] == rate
    assert not {"Pad", "Slice"} & set(op_types(written)) and not trace.faults
    assert cl.compare(source, trace.graph).verdict in ("identical", "close")


def test_a_chain_that_must_stay_is_explained_and_can_be_saved_for_litert():
    source = chain([11, 11], [2, 2], stride=2)
    graph = cl.optimize(opened(saved(source))).graph
    assert "the inner stride is 1" in str(cl.explain(graph, "recover-dilation"))
    x = normal(1, 11, 11, 2)
    (want,) = cl.run(source, {"x": x}).values()
    np.testing.assert_allclose(*litert_outputs(encode(graph, "a.tflite"), [x]), want, atol=1e-5)


def test_windows_and_channel_shuffles_are_no_chains():
    b = cl.Builder()
    x = b.transpose(b.op("Reshape", b.input((1, 2, 4, 4)), [1, 2, 2, 2, 2, 2]), [2, 4, 0, 1, 3, 5])
    y = b.conv(b.op("Reshape", x, [4, 2, 2, 2]), kernel=1, filters=2, channels_first=True)
    y = b.transpose(b.op("Reshape", y, [2, 2, 1, 2, 2, 2]), [2, 3, 0, 4, 1, 5])
    assert not cl.optimize(b.build(b.op("Reshape", y, [1, 2, 4, 4])), ["recognize-chain"]).steps


def test_free_heights_and_widths():
    b = cl.Builder()
    phases = b.space_to_batch(b.input((1, None, None, 2)), 2, [(2, 2), (2, 2)])
    source = b.build(b.batch_to_space(b.conv(phases, filters=2), 2))
    trace = cl.optimize(opened(saved(source)))
    assert op_types(saved(trace.graph)) == ["Transpose", "Conv", "Transpose"]
    x = {"x": normal(1, 6, 8, 2)}
    np.testing.assert_allclose(
        *(cl.run(g, x)[g.outputs[0]] for g in (source, trace.graph)), atol=1e-5
    )
