"""MLIR text against TensorFlow's parser, printer and passes, and XLA's execution of StableHLO."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.compiler.tf2xla.python import xla

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.containers.mlir import read, write
from tests.mlir_cases import graphs, ops, random_convolution, random_layer, random_window, result_of

GRAPHS = graphs()
run_passes = tf.mlir.experimental.run_pass_pipeline


def run_in_xla(text, inputs, shape):
    module = stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())
    (y,) = xla.call_module(
        inputs, module=module, Tout=[tf.float32], Sout=[shape], platforms=["CPU"]
    )
    return y.numpy()


@pytest.mark.parametrize("dialect", ["tf", "stablehlo"])
@pytest.mark.parametrize("name", GRAPHS)
def test_tensorflow_accepts_the_text_and_its_reprint_reads_the_same(name, dialect):
    graph = GRAPHS[name]()
    (x,) = sample_inputs(graph, kind="integers").values()
    run_passes(write(graph, dialect, elide=True), "")
    for composites in (False, True):
        reprinted = run_passes(write(graph, dialect, composites), "", show_debug_info=composites)
        np.testing.assert_array_equal(result_of(read(reprinted), x), result_of(graph, x))


@pytest.mark.parametrize("seed", range(16))
def test_convolutions_are_read_as_xla_runs_them(seed):
    text, operands, orders, _ = random_convolution(seed)
    inputs = [operand.transpose(order) for operand, order in zip(operands, orders)]
    y = result_of(read(text), *inputs)
    np.testing.assert_array_equal(y, run_in_xla(text, inputs, y.shape))


@pytest.mark.parametrize("seed", range(18))
def test_windows_are_read_and_written_as_xla_runs_them(seed):
    text, x, _, _ = random_window(seed)
    y = result_of(graph := read(text), x)
    for given in (text, write(graph, "stablehlo")):
        np.testing.assert_allclose(y, run_in_xla(given, [x], y.shape), 1e-6, 1e-6)


def test_xla_runs_reductions_comparisons_and_norms():
    b = cl.Builder()
    x = b.op(
        "AvgPool", b.input((2, 5, 6, 3)), ksize=(1, 3, 2, 1), strides=(1, 2, 1, 1), padding="SAME"
    )
    x = b.op("LayerNorm", x, b.weights((3,)), b.weights((3,)))
    large = b.op("Any", b.op("LogicalNot", b.op("LessEqual", x, 1.0)), [3], keep_dims=True)
    graph = b.build(b.op("Min", b.op("SelectV2", large, x, 0.5), [1]))
    (x,) = sample_inputs(graph).values()
    y = result_of(graph, x)
    np.testing.assert_allclose(y, run_in_xla(write(graph, "stablehlo"), [x], y.shape), 1e-5, 1e-6)


@pytest.mark.parametrize(
    "name", [*(f"layer-{n}" for n in range(12)), "classic-2", "depthwise", "tcn"]
)
def test_xla_runs_the_stablehlo_view(name):
    graph = GRAPHS[name]()
    (x,) = sample_inputs(graph, kind="integers").values()
    y = result_of(graph, x)
    np.testing.assert_array_equal(run_in_xla(write(graph, "stablehlo"), [x], y.shape), y)


@pytest.mark.parametrize(
    "pipeline",
    [
        "xla-legalize-tf",
        "func.func(tf-fused-kernel-matcher)",
        "func.func(tf-layout-assignment{force-data-format=NHWC})",
        "func.func(tf-functional-to-executor-conversion),tf-executor-break-up-islands",
        "quant-lift-quantizable-spots-as-functions",
    ],
)
def test_what_tensorflows_passes_print_has_the_same_values(pipeline):
    for graph in map(random_layer, range(0, 24, 2)):
        (x,) = sample_inputs(graph, kind="integers").values()
        if "layout" in pipeline and x.ndim != 4:  # it transposes any NCHW BiasAdd as a 4-D one
            continue
        after = read(run_passes(write(graph), pipeline))
        np.testing.assert_array_equal(result_of(after, x), result_of(graph, x))


def test_a_traced_function_with_free_sizes():
    weights = np.random.default_rng(0).integers(-3, 4, (3, 3, 2, 2)).astype("float32")

    @tf.function(autograph=False)
    def layer(x):
        return tf.nn.relu(tf.nn.atrous_conv2d(x, weights, 3, "SAME"))

    traced = layer.get_concrete_function(tf.TensorSpec((None, None, None, 2)))
    graph = read(tf.mlir.experimental.convert_function(traced, show_debug_info=True))
    after = cl.optimize(graph).graph
    assert "SpaceToBatchND" in set(ops(graph)) - set(ops(after))
    x = np.random.default_rng(1).integers(-3, 4, (2, 7, 8, 2)).astype("float32")
    np.testing.assert_array_equal(result_of(after, x), layer(x))
