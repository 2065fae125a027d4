"""Keras models, live and in files, and SavedModels, held to what they compute in TensorFlow."""

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import convlab as cl
from convlab.cli import main
from convlab.formats.files import encode
from convlab_widgets import explore
from tests.keras_models import converted, enlivened, tcn
from tests.litert import assert_same, litert_outputs, operator_names
from tests.widgets.driver import Driver

RNG = np.random.default_rng(0)


def assert_computes(graph, model, *shapes):
    arrays = [RNG.standard_normal(shape, "float32") for shape in shapes]
    wanted = tf.nest.flatten(model(arrays if len(arrays) > 1 else arrays[0], training=False))
    assert_same(
        cl.run(graph, dict(zip(graph.inputs, arrays))).values(), [y.numpy() for y in wanted], 1e-5
    )


def chains(graph):
    return sum(node.op == "SpaceToBatchND" for node in graph.nodes)


@pytest.fixture(scope="module")
def dilated():
    keras.utils.set_random_seed(0)
    return enlivened(tcn(12, 4, (3,)))


def test_a_live_model_keeps_the_chains_that_the_converter_sees(dilated):
    graph = cl.load(dilated)
    assert chains(graph) == 2 and graph.outputs == ("output_0",)
    assert_computes(graph, dilated, (3, 12, 8))
    assert_computes(cl.optimize(graph).graph, dilated, (2, 12, 8))
    fixed = cl.load(dilated, shapes={"x": (1, 12, 8)})
    assert fixed.inputs == ("x",) and fixed.type("output_0").shape == (1, 10)


def test_a_model_with_a_state_is_refused():
    model = keras.Sequential([keras.Input((5, 2), batch_size=1), layers.GRU(3, stateful=True)])
    with pytest.raises(cl.ConvlabError, match="changes a variable as the model runs"):
        cl.load(model)


def test_the_layers_of_newer_networks():
    x = y = keras.Input((6, 6, 4), name="image")
    for layer in (
        layers.Conv2D(8, 3, groups=2, activation="gelu"),
        layers.LayerNormalization(),
        layers.GroupNormalization(-1),
        layers.Dropout(0.5),
        layers.RandomFlip(),
        layers.Reshape((16, 8)),
    ):
        y = layer(y)
    y = layers.UnitNormalization()(layers.MultiHeadAttention(2, 4)(y, y))
    graph = cl.load(model := keras.Model(x, y))
    assert graph.inputs == ("image",) and not any(node.opaque for node in graph.nodes)
    assert_computes(graph, model, (2, 6, 6, 4))
    data, x = encode(graph, "a.tflite"), RNG.standard_normal((2, 6, 6, 4), "float32")
    assert operator_names(data).count("GELU") == 1
    assert_same(litert_outputs(data, [x]), [model(x, training=False).numpy()], 1e-5)


def test_inputs_and_outputs_keep_their_names_and_order():
    z, a = keras.Input((3,), name="z"), keras.Input((3,), name="a")
    ends = [layers.Subtract()([z, a]), a, layers.Dense(2)(z)]
    graph = cl.load(model := keras.Model([z, a], ends))
    assert (graph.inputs, graph.outputs) == (("z", "a"), ("output_0", "output_1", "output_2"))
    assert_computes(graph, model, (2, 3), (2, 3))
    keyed = cl.load(keras.Model({"z": z, "a": a}, {"sub": ends[0], "box": ends[2]}))
    assert (keyed.inputs, keyed.outputs) == (("a", "z"), ("box", "sub"))
    assert cl.run(keyed, {"z": [[5, 5, 5]], "a": [[1, 2, 3]]})["sub"].tolist() == [[4, 3, 2]]


def test_a_subclass_needs_shapes_and_a_recurrent_layer_runs_in_tensorflow():
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.conv, self.gru = layers.Conv1D(2, 2, dilation_rate=2), layers.GRU(3)

        def call(self, x):
            return self.gru(self.conv(x))

    with pytest.raises(cl.ConvlabError, match="Net: this model states no inputs"):
        cl.load(model := Net())
    graph, x = cl.load(model, shapes={"x": (1, 7, 2)}), RNG.standard_normal((1, 7, 2), "float32")
    repaired = cl.optimize(graph).graph
    assert (chains(graph), chains(repaired)) == (1, 0)
    assert_same(
        cl.run(repaired, {"x": x}, runtime="tensorflow").values(),
        [model(x, training=False).numpy()],
        1e-5,
    )


def test_the_workbench_opens_a_live_model_and_its_code_replays(dilated):
    bench = explore(dilated)
    assert not Driver(bench).run_all().click("Keep").errors
    exec(bench.code, names := {"model": dilated})
    assert chains(names["graph"]) == 2 and chains(names["rewritten"]) == chains(bench.graph) == 0


def test_a_keras_file_against_its_conversion(dilated, tmp_path):
    dilated.save(source := tmp_path / "my model.keras")
    (tmp_path / "b.tflite").write_bytes(converted(dilated))
    assert (
        main(["diff", str(source.rename(source.with_suffix(".KERAS"))), str(tmp_path / "b.tflite")])
        == 0
    )


def test_an_h5_file_with_the_settings_of_keras_2_is_repaired_as_a_c_array(tmp_path):
    body = layers.DepthwiseConv2D(3, dilation_rate=2), layers.Conv2D(2, 3, dilation_rate=2)
    model = keras.Sequential([keras.Input((10, 10, 3)), *body])
    model.save(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        config = file.attrs["model_config"]
        file.attrs["model_config"] = config.replace(
            '"depth_multiplier"', '"groups": 1, "depth_multiplier"'
        )
        assert file.attrs["model_config"] != config
    assert main(["optimize", str(tmp_path / "a.h5"), "-o", str(tmp_path / "model.cc")]) == 0
    graph = cl.load(tmp_path / "model.cc")
    assert chains(graph) == 0
    assert_computes(graph, model, (2, 10, 10, 3))


def test_a_signature_of_a_saved_model(tmp_path):
    module, spec = tf.Module(), tf.TensorSpec((None, 3))
    module.scale = tf.Variable([1.0, 2.0, 3.0])
    other = tf.function(lambda z, a: {"y": z * module.scale - a, "b": a + 1})
    signatures = {
        "serving_default": tf.function(lambda x: -x).get_concrete_function(spec),
        "other": other.get_concrete_function(spec, spec),
    }
    tf.saved_model.save(module, str(tmp_path), signatures)
    graph = cl.load(tmp_path / "saved_model.pb", function="other")
    results = cl.run(graph, {"z": [[2, 2, 2]], "a": [[0, 1, 0]]})
    assert {name: y.tolist() for name, y in results.items()} == {"y": [[2, 3, 6]], "b": [[1, 2, 1]]}


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_code_in_a_keras_file_is_not_run(suffix, tmp_path):
    mark = tmp_path / "ran"
    arguments = {"path": str(mark)}
    layer = layers.Lambda(
        lambda x, path: (__import__("pathlib").Path(path).touch(), x)[1], arguments=arguments
    )
    keras.Sequential([keras.Input((2,)), layer]).save(path := tmp_path / f"a{suffix}")
    mark.unlink()
    with pytest.raises(
        cl.ConvlabError, match=r"in safe mode, cannot load it.*give the model to cl\.load"
    ):
        cl.load(path)
    assert not mark.exists()
