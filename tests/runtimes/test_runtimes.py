"""Running in LiteRT's process. The optional runtimes are tested in tests/oracle."""

import math
import os
import signal
import threading

import numpy as np
import pytest

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.files import decode
from convlab.runtimes import (
    RuntimeFailure,
    RuntimeUnavailable,
    can_run,
    load_failure,
    models,
    process,
)
from tests.litert import File, assert_same, litert_outputs, table

X = np.float32([[-1, 0.5, 2]])


def opened(data, **options):
    return decode(data, "model.tflite", **options)


def unary(name, custom=None):
    """A file with one operator between two that convlab knows."""
    file = File()
    y = file.op("NEG", [file.input((1, 3))], file.tensor((1, 3)))
    y = file.op(
        name, [y, file.constant(np.ones((1, 3), "float32"))], file.tensor((1, 3)), custom=custom
    )
    return opened(file.finish(file.op("NEG", [y], file.tensor((1, 3)))))


def endless_loop():
    file = File()
    options = table("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    file.finish(file.op("WHILE", [file.input((1,))], file.tensor((1,)), options))
    file.start_subgraph()
    x = file.input((1,))
    file.finish(file.op("EQUAL", [x, x], file.tensor((1,), "bool")))
    file.start_subgraph()
    return opened(file.finish(file.op("NEG", [file.input((1,))], file.tensor((1,)))))


def worker():
    return process._WORKERS[os.getpid(), "ai_edge_litert"].process


@pytest.mark.parametrize("runtime", ["litert", "xnnpack"])
@pytest.mark.parametrize("name", ["causal", "channels-first", "free-batch", "keras_tcn.tflite"])
def test_every_tensor_agrees_with_numpy(runtime, name):
    graph = cl.example(name) if name in cl.examples() else cl.load(cl.sample_model(name))
    ours, theirs = (cl.run(graph, keep_all=True, runtime=r) for r in ("numpy", runtime))
    assert list(ours) == list(theirs)
    assert_same(theirs.values(), ours.values())


def test_inner_tensors_can_be_given_and_asked_for():
    graph = cl.load(cl.sample_model("keras_tcn.tflite"))
    first, *_, last = (node for node in graph.nodes if node.op == "BatchToSpaceND")
    feeds = sample_inputs(graph) | {first.output: -cl.run(graph, outputs=first.outputs)[first.name]}
    ours, theirs = (
        cl.run(graph, feeds, outputs=last.outputs, runtime=r) for r in ("numpy", "litert")
    )
    assert_same(theirs.values(), ours.values())
    with pytest.raises(cl.ConvlabError, match="no value was given"):
        cl.run(graph, {}, runtime="litert")


def test_a_file_is_run_from_its_own_bytes_until_it_is_changed(monkeypatch):
    path, asked, ask = cl.sample_model("keras_tcn.tflite"), [], models.ask
    monkeypatch.setattr(models, "ask", lambda *request: asked.append(request[1]) or ask(*request))
    graph, data = cl.load(path), path.read_bytes()
    feeds = sample_inputs(graph)
    found = cl.run(graph, feeds, runtime="litert")
    assert_same(found.values(), litert_outputs(data, feeds.values()), 0)
    cl.run(graph, keep_all=True, runtime="litert")
    cl.run(cl.optimize(graph, check=False).graph, runtime="litert")
    changed = [sum(a != b for a, b in zip(data, sent)) for sent in asked]
    assert asked[0] == data and 0 < changed[1] <= 4 and changed[2] > 1000


def test_another_subgraph_is_run():
    file = File()
    file.finish(file.op("NEG", [file.input((1, 3))], file.tensor((1, 3))))
    file.start_subgraph()
    y = file.op("ABS", [file.input((1, 3))], file.tensor((1, 3)))
    graph = opened(file.finish(file.op("SQUARE", [y], file.tensor((1, 3)))), function="subgraph_1")
    assert cl.run(graph, {"t0": X}, runtime="litert")["t2"].tolist() == [[1, 0.25, 4]]
    assert cl.run(graph.cut(outputs=["t1"]), {"t0": X}, runtime="litert")["t1"][0, 0] == 1


def test_litert_does_not_overwrite_a_tensor_that_is_still_needed():
    b = cl.Builder()
    t = b.op("Tanh", b.mul(b.add(b.input((1, 3)), 1), 2))
    graph = b.build(b.op("Sub", t, b.add(b.op("Reshape", t, [1, 3]), 5), name="y"))
    np.testing.assert_allclose(cl.run(graph, runtime="litert")["y"], -5, rtol=1e-6)


def test_an_unknown_op_is_run_by_its_formats_runtime():
    graph = unary("ATAN2")
    wanted = [math.atan(x) for x in X[0]]
    assert can_run(graph, graph.node("t3"))
    np.testing.assert_allclose(cl.run(graph, {"t0": X})["t4"][0], wanted, atol=1e-6)


@pytest.mark.parametrize(("name", "custom"), [("CUSTOM", "Mine"), ("RANDOM_UNIFORM", None)])
def test_some_unknown_ops_are_not_run(name, custom):
    graph = unary(name, custom)
    assert not can_run(graph, graph.node("t3"))
    with pytest.raises(cl.ConvlabError, match=r"node 't3'.*cannot run it"):
        cl.run(graph)


def test_a_runtime_that_is_not_asked_is_told_from_one_that_fails():
    b = cl.Builder()
    with pytest.raises(RuntimeUnavailable, match="cannot be written for LiteRT"):
        cl.run(b.build(b.op("Sqrt", b.input((1,), "float64"))), runtime="litert")
    with pytest.raises(RuntimeUnavailable, match=r'pip install "tflite-micro>=0\.dev0"'):
        cl.run(cl.example(), runtime="micro")
    with pytest.raises(RuntimeFailure, match="Mine"):
        cl.run(unary("CUSTOM", "Mine"), runtime="litert")
    with pytest.raises(cl.ConvlabError, match=r"expected one of the runtimes.*'tflite'"):
        cl.run(cl.example(), runtime="tflite")


def test_a_worker_is_reused_and_survives_hanging_and_crashing(monkeypatch):
    graph = cl.example()
    wanted, first = cl.run(graph, runtime="litert"), worker()
    cl.run(graph, runtime="xnnpack")
    assert worker() is first
    threading.Timer(0.3, first.send_signal, [signal.SIGTERM]).start()
    with pytest.raises(RuntimeFailure, match="LiteRT crashed"):
        cl.run(endless_loop(), runtime="litert")
    with monkeypatch.context() as patch, pytest.raises(RuntimeFailure, match="did not finish"):
        patch.setattr(cl.limits, "run_seconds", 1)
        cl.run(endless_loop(), runtime="litert")
    assert_same(cl.run(graph, runtime="litert").values(), wanted.values(), 0)


def test_a_file_that_litert_refuses_is_known():
    file = File()
    y = file.op("TANH", [file.input((1, 3), "float64")], file.tensor((1, 3), "float64"))
    file.model.operatorCodes[0].version = 99
    assert "TANH" in load_failure(opened(file.finish(y)))
    for graph in (unary("ATAN2"), unary("CUSTOM", "Mine"), cl.example()):
        assert load_failure(graph) is None
