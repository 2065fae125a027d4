"""The converter exhibit and the report predict what the real TFLite converter does."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.hunting import FAMILIES
from tests.oracle.converter_runs import converted
from tests.oracle.tensorflow_runner import run_in_tensorflow, written

pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")


def with_random_weights(graph, rng):
    """Small integers are often equal, and then a wrong tap can give the right sum."""

    def redrawn(node):
        if node.op != "Const" or not graph.type(node.output).is_float:
            return node
        return replace(node, attrs={"value": rng.standard_normal(node.attrs["value"].shape, "f")})

    return cl.Graph(map(redrawn, graph.nodes), graph.outputs)


def chains(matched, unmatched):
    """Random chains, so many that the converter's pattern matches and so many that it does not."""
    room, rng = {True: matched, False: unmatched}, np.random.default_rng(0)
    for graph in FAMILIES["chains"].samples(2000, seed=7):
        # For reasons of its own, TensorFlow takes neither a dilated Conv3D nor a 1-D NCHW bias.
        odd = [
            node
            for node in graph.nodes
            if (node.op == "Conv3D" and max(node.attrs["dilations"]) > 1)
            or (node.attrs.get("data_format") == "NCHW" and len(graph.type(node.name).shape) == 3)
        ]
        match = bool(cl.explain(graph, "tflite-recover-dilation").steps)
        if room[match] and not odd and len(graph.outputs) == 1:
            room[match] -= 1
            yield with_random_weights(graph, rng)
        if not any(room.values()):
            return


def litert_result(model, feeds):
    """The result and the ops of a converted model, or None if LiteRT cannot run it."""
    lite = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    try:
        for entry in lite.get_input_details():
            lite.resize_tensor_input(entry["index"], feeds[entry["name"]].shape)
        lite.allocate_tensors()
    except RuntimeError:
        return None
    for entry in lite.get_input_details():
        lite.set_tensor(entry["index"], feeds[entry["name"]])
    lite.invoke()
    ops = {op["op_name"] for op in lite._get_ops_details()}
    return lite.get_tensor(lite.get_output_details()[0]["index"]), ops


def test_the_outcome_and_the_converted_values_are_predicted():
    seen = Counter()
    for graph in chains(matched=70, unmatched=30):
        (report,), feeds = cl.converter_report(graph), sample_inputs(graph)
        model = converted(graph)
        outcome = "fails"
        if model and (ran := litert_result(model, feeds)):
            result, ops = ran
            outcome = "keeps"
            if "BATCH_TO_SPACE_ND" not in ops:
                # Only XLA takes a depthwise convolution with unequal strides.
                compiled = "DEPTHWISE_CONV_2D" in ops
                (truth,) = run_in_tensorflow(written(graph)[0], feeds, graph.outputs, compiled)
                right = truth.shape == result.shape and np.allclose(truth, result, atol=1e-4)
                outcome = "recovers" if right else "miscompiles"
                assert report.converter_step, graph
                (predicted,) = cl.run(report.converter_step.after, feeds).values()
                np.testing.assert_allclose(result, predicted, atol=1e-4, err_msg=repr(graph))
        assert report.converter == outcome, graph
        seen[outcome] += 1
    assert min(seen[name] for name in ("recovers", "keeps", "fails", "miscompiles")) >= 10, seen
