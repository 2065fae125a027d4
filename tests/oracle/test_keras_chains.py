"""Whatever way Keras and the converter spell a dilated layer, its chain is recovered."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import convlab as cl
from tests.rewriting import ops

LAYERS = {
    "causal": (1, lambda: layers.Conv1D(3, 3, dilation_rate=4, padding="causal")),
    "separable-1d": (1, lambda: layers.SeparableConv1D(3, 2, dilation_rate=3, padding="same")),
    "depthwise-1d": (1, lambda: layers.DepthwiseConv1D(3, dilation_rate=2, depth_multiplier=2)),
    "one-filter": (1, lambda: layers.Conv1D(1, 2, dilation_rate=5, padding="same")),
    "one-axis": (2, lambda: layers.Conv2D(3, (2, 4), dilation_rate=(1, 3), padding="same")),
    "separable": (2, lambda: layers.SeparableConv2D(3, 3, dilation_rate=(3, 2))),
    "3d": (3, lambda: layers.Conv3D(2, 2, dilation_rate=(2, 1, 3), padding="same")),
}


def traced(name, free_space):
    rank, layer = LAYERS[name]
    shape = (None, *[None if free_space else 13] * rank, 2)
    model = keras.Sequential([keras.Input(shape[1:]), layer(), layers.BatchNormalization()])
    rng = np.random.default_rng(0)
    model.set_weights([rng.uniform(0.5, 1.5, w.shape) for w in model.get_weights()])
    function = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec(shape))
    samples = [rng.standard_normal((2, *[size] * rank, 2), "float32") for size in (13, 11, 12)]
    return convert_variables_to_constants_v2(function), samples if free_space else samples[:1]


def in_litert(path, x):
    lite = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    lite.resize_tensor_input(lite.get_input_details()[0]["index"], x.shape, strict=True)
    lite.allocate_tensors()
    lite.set_tensor(lite.get_input_details()[0]["index"], x)
    lite.invoke()
    return lite.get_tensor(lite.get_output_details()[0]["index"])


@pytest.mark.parametrize("free_space", [False, True])
@pytest.mark.parametrize(
    ("name", "suffix"),
    # The converter cannot write a 3-D chain that LiteRT runs.
    [(name, s) for name in LAYERS for s in (".pb", ".tflite") if (name, s) != ("3d", ".tflite")],
)
def test_the_repaired_layer_computes_what_tensorflow_does(name, suffix, free_space, tmp_path):
    function, samples = traced(name, free_space)
    source, repaired = tmp_path / f"model{suffix}", tmp_path / "repaired.tflite"
    if suffix == ".pb":
        source.write_bytes(function.graph.as_graph_def().SerializeToString())
    else:
        source.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([function]).convert())
    graph = cl.load(source)
    trace = cl.optimize(graph)
    assert "SpaceToBatchND" in ops(graph) and not trace.faults
    assert not {"SpaceToBatchND", "Shape", "Mul"} & set(ops(trace.graph)), cl.explain(trace.graph)
    assert all(step.check.agrees for step in trace.steps)
    cl.save(trace.graph, repaired)
    for x in samples:
        (want,) = function(tf.constant(x))
        np.testing.assert_allclose(in_litert(repaired, x), want, atol=1e-5 * np.abs(want).max())
