"""The optional runtimes, each in its own process."""

import json

import numpy as np
import pytest
import tensorflow as tf

import convlab as cl
from convlab.cli import main
from convlab.formats.files import decode
from convlab.runtimes import RuntimeFailure, RuntimeUnavailable, can_run
from tests.litert import File, assert_same

X = np.float32([[3, -1, 2]])
pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")


def frozen(function):
    """The GraphDef of a function of x, read by convlab."""
    with tf.Graph().as_default() as graph:
        tf.identity(function(tf.compat.v1.placeholder("float32", X.shape, "x")), "y")
    return decode(graph.as_graph_def().SerializeToString(), "model.pb", outputs=["y"])


@pytest.mark.parametrize("runtime", ["micro", "tensorflow"])
@pytest.mark.parametrize("name", ["keras_dilated.pb", "keras_tcn.tflite"])
def test_every_tensor_agrees_with_numpy(runtime, name):
    graph = cl.load(cl.sample_model(name))
    ours, theirs = (cl.run(graph, keep_all=True, runtime=r) for r in ("numpy", runtime))
    assert list(ours) == list(theirs)
    assert_same(theirs.values(), ours.values())


def test_micro_says_which_operator_it_lacks():
    file = File()
    y = file.op("SIGN", [file.input((1, 3))], file.tensor((1, 3)))
    with pytest.raises(RuntimeFailure, match="SIGN"):
        cl.run(decode(file.finish(y), "model.tflite"), runtime="micro")


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda x: tf.cumsum(-x, 1), [[-3, -2, -4]]),
        (lambda x: tf.math.cumprod(x, 1, reverse=True), [[-6, -2, 2]]),
        (tf.function(lambda x: tf.math.top_k(x, 2).values), [[3, 2]]),
        (lambda x: tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [y * 2], [x])[0], [[12, -4, 8]]),
    ],
)
def test_an_unknown_op_is_run_by_tensorflow(function, wanted):
    graph = frozen(function)
    unknown = [node for node in graph.nodes if node.opaque]
    assert unknown and all(can_run(graph, node) for node in unknown)
    for runtime in ("numpy", "tensorflow"):
        assert cl.run(graph, {"x": X}, runtime=runtime)["y"].tolist() == wanted


def writing(path):
    def function(x):
        with tf.control_dependencies([tf.io.write_file(path, "written")]):
            return tf.cumsum(x)

    return function


EFFECTS = {
    "write": writing,
    "write in a function": lambda path: tf.function(writing(path)),
    "read": lambda path: lambda x: tf.io.decode_raw(tf.io.read_file(path), "float32"),
    "list": lambda path: lambda x: tf.size(tf.io.matching_files(path)),
    "map": lambda path: (
        lambda x: tf.raw_ops.ImmutableConst(dtype="float32", shape=[1], memory_region_name=path)
    ),
    "python": lambda path: lambda x: tf.numpy_function(abs, [x], "float32", stateful=False),
}


@pytest.mark.parametrize("effect", EFFECTS)
def test_tensorflow_is_given_nothing_with_an_effect(effect, tmp_path):
    graph = frozen(EFFECTS[effect](str(tmp_path / "file")))
    with pytest.raises(RuntimeUnavailable, match="could do more than compute"):
        cl.run(graph, runtime="tensorflow")
    if effect == "write":  # convlab's reading has no control edges
        assert cl.run(graph, {"x": X})["y"].tolist() == X.tolist()
    else:
        assert not all(can_run(graph, node) for node in graph.nodes)
        with pytest.raises(cl.ConvlabError, match="cannot run it"):
            cl.run(graph)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("last", ["conv", "mean"])
def test_micros_miscomputed_int8_chain_is_found_at_its_layer(last, tmp_path, capsys):
    """TFLite Micro pads a SpaceToBatchND with the stored value 0, not with the zero point."""
    b = cl.Builder()
    y = b.relu(b.conv(b.input((1, 8, 8, 4)), padding="SAME", filters=4))
    y = b.space_to_batch(y, 2, [[2, 2], [2, 2]], name="phases")
    y = b.conv(b.batch_to_space(b.conv(y, stride=2, filters=4), 2), padding="SAME", filters=4)
    graph = b.build(y if last == "conv" else b.op("Mean", y, [1, 2]))
    cl.save(cl.quantize(graph).graph, path := str(tmp_path / "chain.tflite"))
    (phases,) = (node.output for node in cl.load(path).nodes if node.op == "SpaceToBatchND")
    assert main(["diff", path, path, "--runtime=litert", "--runtime-b=micro", "--json"]) == 1
    (cause,) = json.loads(capsys.readouterr().out)["divergence"]["causes"]
    assert cause.startswith(f"micro computes SpaceToBatchND ({phases!r}) otherwise")
    assert main(["diff", path, path, "--runtime=litert", "--runtime-b=xnnpack"]) == 0


def test_micro_computes_a_repaired_int8_chain_right():
    graph = cl.quantize(cl.example("causal")).graph
    assert cl.compare(graph, graph, runtime=("litert", "micro")).agrees


def test_a_few_miscomputed_cells_count_although_the_output_is_accurate():
    b = cl.Builder()
    y = b.relu(b.conv(b.input((1, 2000, 1, 2)), kernel=1, filters=2))
    y = b.conv(b.space_to_batch(y, [2, 1], [[2, 2], [0, 0]]), kernel=(3, 1), stride=(2, 1))
    data = np.random.default_rng(0).normal(size=(2, 2000, 1, 2))
    graph = cl.quantize(b.build(b.batch_to_space(y, [2, 1])), data).graph
    result = cl.compare(graph, graph, data, runtime=("litert", "micro"))
    assert result.verdict == "different" and not result.accuracy.failures
    assert "SpaceToBatchND" in result.divergence.causes[0]
    assert "128 steps in 8 of" in result.divergence.causes[0]


def test_onnx_runtimes_fitted_sigmoid_is_no_fault():
    b = cl.Builder()
    graph = b.build(b.op("Sigmoid", b.input((1, 64))))
    x = np.linspace(-20, 20, 64, dtype="float32")[None]
    own, fitted = (cl.run(graph, {"x": x}, runtime=r)["sigmoid"] for r in ("numpy", "onnxruntime"))
    assert not np.allclose(own, fitted, rtol=1e-3, atol=0)
    assert cl.compare(graph, graph, x, runtime=("numpy", "onnxruntime")).agrees
