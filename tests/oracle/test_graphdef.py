"""GraphDefs that TensorFlow made run in convlab, and come back as ones that TensorFlow runs."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.files import decode
from convlab.models import sample_model, sample_models
from tests.oracle.tensorflow_runner import frozen, run_in_tensorflow, written

raw = tf.raw_ops
RNG = np.random.default_rng(0)
X, FILTER, VECTOR = (
    RNG.normal(size=shape).astype("float32") for shape in ((4, 4, 6, 3), (2, 2, 3, 3), (3,))
)
NORM = {"scale": VECTOR, "offset": -VECTOR, "mean": VECTOR / 2, "variance": VECTOR**2}


def assert_close(got, wanted):
    for ours, want in zip(got, wanted, strict=True):
        np.testing.assert_allclose(ours, want, atol=1e-4 * np.abs(want).max(), strict=True)


def check_both_ways(data, feeds, runs_in_convlab=True, outputs=None):
    graph = decode(data, "model.pb", outputs=outputs)
    assert any(node.opaque for node in graph.nodes) != runs_in_convlab
    wanted = run_in_tensorflow(data, feeds, graph.outputs)
    rewritten = cl.optimize(graph).graph
    again, warned = written(rewritten)
    assert_close(run_in_tensorflow(again, feeds, rewritten.outputs, compiled=warned), wanted)
    if runs_in_convlab:
        assert_close(cl.run(graph, feeds).values(), wanted)
    return rewritten


def version_1(function):
    with tf.Graph().as_default() as graph:
        tf.identity(function(tf.compat.v1.placeholder("float32", X.shape, "x")), "y")
    return graph.as_graph_def().SerializeToString()


OLDER_FORMS = {
    "Add": lambda x: raw.Add(x=x, y=VECTOR),
    "BatchMatMul": lambda x: raw.BatchMatMul(x=x, y=x, adj_y=True),
    "BatchMatMulV3": lambda x: raw.BatchMatMulV3(x=x, y=x, Tout="float32", adj_x=True),
    "BatchToSpace": lambda x: raw.BatchToSpace(input=x, crops=[[1, 0], [0, 2]], block_size=2),
    "BiasAddV1": lambda x: raw.BiasAddV1(value=x, bias=VECTOR),
    "CheckNumerics": lambda x: raw.CheckNumerics(tensor=x, message="x"),
    "Concat": lambda x: raw.Concat(concat_dim=2, values=[x, -x]),
    "Div": lambda x: raw.Div(x=x, y=VECTOR),
    "EnsureShape": lambda x: raw.EnsureShape(input=x, shape=[None, 4, 6, 3]),
    "FusedBatchNorm": lambda x: raw.FusedBatchNorm(x=x, **NORM, is_training=False)[0],
    "FusedBatchNormV2": lambda x: raw.FusedBatchNormV2(x=x, **NORM, is_training=False)[0],
    "Gather": lambda x: raw.Gather(params=x, indices=[[3, 0]]),
    "IdentityN": lambda x: raw.IdentityN(input=[x, -x])[1],
    "Inv": lambda x: raw.Inv(x=x),
    "PlaceholderWithDefault": lambda x: x * raw.PlaceholderWithDefault(input=VECTOR, shape=[3]),
    "SpaceToBatch": lambda x: raw.SpaceToBatch(input=x, paddings=[[1, 1], [2, 0]], block_size=2),
    "StopGradient": tf.stop_gradient,
}


@pytest.mark.parametrize("op", OLDER_FORMS)
def test_older_forms_of_ops(op):
    data = version_1(OLDER_FORMS[op])
    assert op in [node.op for node in tf.compat.v1.GraphDef.FromString(data).node]
    check_both_ways(data, {"x": X})


def atrous(x):
    return tf.nn.relu(tf.nn.bias_add(tf.nn.atrous_conv2d(x, FILTER, 2, "SAME"), VECTOR))


def test_a_convolution_that_grappler_fused():
    definition = tf.compat.v1.GraphDef.FromString(
        version_1(lambda x: tf.nn.elu(tf.nn.bias_add(tf.nn.conv2d(x, FILTER, 1, "SAME"), VECTOR)))
    )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(definition, name="")
        record = tf.compat.v1.RunMetadata()
        options = tf.compat.v1.RunOptions(output_partition_graphs=True)
        want = session.run("y:0", {"x:0": X}, options, record)
    (fused,) = (node for node in record.partition_graphs[0].node if "FusedConv2D" in node.op)
    fused.op = "_FusedConv2D"  # oneDNN builds rename it
    fused.input[0] = "x"
    kept = [node for node in definition.node if node.op in ("Placeholder", "Const")]
    graph = decode(tf.compat.v1.GraphDef(node=[*kept, fused]).SerializeToString(), "model.pb")
    assert_close(cl.run(graph, {"x": X}).values(), [want])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.math.top_k(atrous(x), 2).indices,
        lambda x: tf.strings.to_number(tf.strings.join([tf.as_string(atrous(x)), "1"])),
        lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: x, lambda: -x) + atrous(x),
        lambda x: raw.FusedBatchNormV3(x=atrous(x), **NORM, is_training=True)[1],
    ],
    ids=["several results", "strings", "functions", "training"],
)
def test_a_chain_is_recovered_among_unknown_ops(function):
    rewritten = check_both_ways(version_1(function), {"x": X}, runs_in_convlab=False)
    assert "SpaceToBatchND" not in [node.op for node in rewritten.nodes]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_branches_of_a_version_1_cond_stay_apart(sign):
    def branching(x):
        return atrous(x) * tf.cond(
            x[0, 0, 0, 0] > 0, lambda: tf.constant(2.0), lambda: tf.constant(3.0)
        )

    tf.compat.v1.disable_control_flow_v2()
    try:
        data = version_1(branching)
    finally:
        tf.compat.v1.enable_control_flow_v2()
    rewritten = check_both_ways(data, {"x": sign * X}, runs_in_convlab=False)
    assert "Switch" in [node.op for node in rewritten.nodes]


def test_real_files_that_are_not_frozen_graphs(tmp_path):
    model = keras.Sequential([keras.Input([3]), layers.Dense(2)])
    model.export(tmp_path / "exported", verbose=False)
    model.save(tmp_path / "model.keras")
    (tmp_path / "renamed.pb").write_bytes((tmp_path / "model.keras").read_bytes())
    (tmp_path / "exported/saved_model.pb").rename(tmp_path / "renamed saved model.pb")
    traced = tf.function(model).get_concrete_function(tf.TensorSpec([1, 3]))
    (tmp_path / "traced.pb").write_bytes(traced.graph.as_graph_def().SerializeToString())
    (tmp_path / "old.pb").write_bytes(version_1(lambda x: x * tf.Variable(VECTOR)))
    for name, message in {
        "renamed saved model.pb": "a SavedModel",
        "renamed.pb": "a Keras model",
        "traced.pb": "not frozen",
        "old.pb": "not frozen",
    }.items():
        with pytest.raises(cl.ConvlabError, match=message):
            cl.load(tmp_path / name)


@pytest.mark.parametrize("name", sample_models())
def test_the_sample_models_as_graphdefs(name):
    graph = cl.load(sample_model(name))
    target = "tensorflow" if name.endswith(".onnx") else None  # its CPU lacks channels first
    graph = cl.optimize(graph, target=target).graph
    feeds, (data, warned) = sample_inputs(graph), written(graph)
    assert not warned
    got = run_in_tensorflow(data, feeds, decode(data, "model.pb").outputs)
    assert_close(got, cl.run(graph, feeds).values())


def u_net():
    x = keras.Input((None, None, 3))
    skip = layers.Conv2D(4, 3, padding="same", activation="gelu")(x)
    y = layers.SeparableConv2D(6, 3, padding="same", dilation_rate=2)(layers.MaxPool2D()(skip))
    up = layers.Conv2DTranspose(4, 3, 2, padding="same")(layers.PReLU(shared_axes=[1, 2])(y))
    resized = [layers.UpSampling2D(interpolation=kind)(y) for kind in ("nearest", "bilinear")]
    y = layers.LayerNormalization()(layers.Concatenate()([skip, up, *resized]))
    return keras.Model(x, layers.Conv2D(2, 1, activation="softmax")(layers.Cropping2D(1)(y)))


def application(name, **options):
    make = getattr(keras.applications, name)
    return lambda: make(weights=None, input_shape=(32, 32, 3), include_top=False, **options)


@pytest.mark.parametrize(
    "make", [u_net, application("MobileNetV3Small", alpha=0.25)], ids=["U-Net", "MobileNetV3"]
)
def test_keras_models(make):
    keras.utils.set_random_seed(0)
    model = make()
    for weight in model.weights:
        if weight.name in ("bias", "beta", "alpha"):
            weight.assign(RNG.normal(0, 0.3, weight.shape))
    data = frozen(lambda x: model(x), tf.TensorSpec(model.input_shape, name="x"))
    check_both_ways(data, {"x": RNG.uniform(0, 9, (2, 32, 32, 3)).astype("float32")})


@pytest.mark.parametrize("dtype", ["quint8", "qint16"])
@pytest.mark.parametrize(
    "options",
    [
        *({"mode": mode} for mode in ("MIN_FIRST", "MIN_COMBINED", "SCALED")),
        {"mode": "SCALED", "narrow_range": True},
        {"mode": "MIN_COMBINED", "axis": 2},
    ],
)
def test_packed_weights(dtype, options):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype[1:])
    stored = rng.integers(limits.min, limits.max, (3, 3, 2, 4), dtype[1:], endpoint=True)
    low, high = (rng.uniform(0.5, 2, [2] * ("axis" in options)) * sign for sign in (-1, 1))

    def layer(x):
        packed = tf.constant(stored, getattr(tf, dtype))
        weights = tf.raw_ops.Dequantize(input=packed, min_range=low, max_range=high, **options)
        return tf.nn.conv2d(x, weights, 1, "SAME", name="y")

    x = rng.standard_normal((1, 4, 4, 2), "float32")
    graph = decode(frozen(layer, tf.TensorSpec(x.shape, name="x")), "model.pb")
    assert not any(node.opaque for node in graph.nodes)
    np.testing.assert_allclose(*cl.run(graph, {"x": x}).values(), layer(x), atol=1e-5)
