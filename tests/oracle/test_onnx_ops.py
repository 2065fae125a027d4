"""ONNX Runtime as the judge of each op that convlab reads from ONNX, and of each that it writes."""

import warnings

import numpy as np
import onnxruntime
import pytest

import convlab as cl
from convlab.core.graph import annotated
from convlab.core.op import role
from convlab.core.samples import sample_inputs
from convlab.formats.dialects.onnx.reader import READERS
from convlab.hunting import FAMILIES
from tests.onnx_cases import USES, draw_uses
from tests.onnx_models import model, node, op_types, opened, saved
from tests.op_cases import CASES, draw_cases
from tests.quantizing import random_layer

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
OPTIONS.intra_op_num_threads, OPTIONS.log_severity_level = 1, 4
NEED_FIXED_SIZES = ("BackpropFilter", "SegmentSum")
INTRICATE = ("Conv", "Pool", "Resize", "Slice", "Pad")


def in_onnx_runtime(proto, feeds):
    session = onnxruntime.InferenceSession(proto.SerializeToString(), OPTIONS)
    return session.run(None, {name: np.asarray(x) for name, x in feeds.items()})


def assert_same(got, wanted, why):
    for ours, theirs in zip(got, wanted, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), why
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5, err_msg=str(why))


def count_for(op):
    return 48 if any(word in op for word in INTRICATE) else 9


def test_every_op_that_is_read_has_uses():
    assert set(USES) == set(READERS)


@pytest.mark.parametrize("op", sorted(USES))
def test_an_op_is_read_and_written_back_as_onnx_runtime_runs_it(op):
    for index, use in enumerate(draw_uses(op, count_for(op))):
        source = use.model(free=index // 3 % 2)
        wanted, graph = in_onnx_runtime(source, use.feeds), opened(source)
        assert not any(each.opaque for each in graph.nodes), use
        assert_same(cl.run(graph, use.feeds).values(), wanted, use)
        assert all(graph.type(y).admits(x.shape) for y, x in zip(graph.outputs, wanted)), use
        written = saved(graph)
        assert_same(in_onnx_runtime(written, use.feeds), wanted, use)
        assert written.opset_import[0].version == max(use.opset, 11)
        assert index // 3 % 2 or len(op_types(written)) <= use.most_ops, (op_types(written), use)


def in_opset(graph, opset):
    """The graph, as if it had been read from a file of this opset."""
    source = opened(model([node("Relu", "a", "b")], {"a": [1]}, outputs="b", opset=opset))
    return annotated(graph, {"onnx": source.metadata["onnx"]})


@pytest.mark.parametrize("op", sorted(CASES))
def test_a_written_op_gives_in_onnx_runtime_what_a_loop_gives(op):
    for index, case in enumerate(draw_cases(op, count_for(op) // 2)):
        if case.attrs.get("mode") == "cubic" and case.want.ndim != 4:
            continue  # ONNX Runtime has it for images only
        free = index % 3 and not any(word in op for word in NEED_FIXED_SIZES)
        graph, feeds = case.build(
            lambda shape, free=free: [None, *shape[1:]] if shape and free else shape,
            feed_none="Vars" in op,
        )
        old = index % 2 and op not in ("SplitV", "UnsortedSegmentSum")
        with warnings.catch_warnings(action="error"):
            written = saved(in_opset(graph, 11) if old else graph)
        for got, want in zip(in_onnx_runtime(written, feeds), case.results, strict=True):
            case.check(got, want)


@pytest.mark.parametrize("family", FAMILIES)
def test_whole_graphs_in_any_layout_are_written_and_read_back(family):
    """The ops are held to loops and to ONNX Runtime above; this is about the order of axes."""
    compared = 0
    for index, graph in enumerate(FAMILIES[family].samples(24)):
        held = [graph.type(each.output) for each in graph.nodes]
        if any(t.quant or t.dtype in ("float16", "float64") for t in held) or any(
            role(each) == "conv" and not graph.type(each.output).is_float for each in graph.nodes
        ):
            continue
        feeds = sample_inputs(graph)
        wanted, written = (
            [*cl.run(graph, feeds).values()],
            saved(in_opset(graph, 13 + index % 2 * 7)),
        )
        assert_same(in_onnx_runtime(written, feeds), wanted, graph)
        assert_same(cl.run(opened(written), feeds).values(), wanted, graph)
        compared += 1
    assert compared or "int" in family or "quant" in family


@pytest.mark.parametrize("seed", range(12))
def test_an_int8_layer_is_written_as_qdq_within_one_step(seed):
    graph = cl.quantize(cl.optimize(random_layer(seed)).graph).graph
    with pytest.warns(cl.ConvlabWarning, match="a quantization step off"):
        written = saved(graph)
    feeds, (y,) = sample_inputs(graph), graph.outputs
    (got,), (step,) = (
        in_onnx_runtime(written, feeds),
        graph.type(graph.node(y).inputs[0]).quant.scales,
    )
    assert "QuantizeLinear" in op_types(written)
    np.testing.assert_allclose(got, cl.run(graph, feeds, runtime="litert")[y], atol=1.001 * step)
