"""Make the files in convlab/models with Keras and the TFLite converter.

Run it with `uv run --group oracle python scripts/make_sample_models.py`.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

FOLDER = Path(__file__).resolve().parent.parent / "convlab" / "models"


def keras_dilated():
    x = keras.Input((12, 12, 2))
    y = layers.Conv2D(4, 3, dilation_rate=2, padding="same", activation="relu", name="conv1")(x)
    y = layers.Conv2D(4, 3, dilation_rate=3, padding="same", name="conv2")(y)
    y = layers.ReLU(name="relu")(layers.BatchNormalization(name="norm")(y))
    y = layers.Conv2D(2, 3, dilation_rate=4, padding="same", name="conv3")(y)
    return seeded(keras.Model(x, y, name="net")), x.shape


def keras_tcn():
    x = keras.Input((32, 2))
    y = layers.Conv1D(4, 1, name="widen")(x)
    for rate in (2, 4, 8):
        layer = layers.Conv1D(
            4, 3, dilation_rate=rate, padding="causal", activation="relu", name=f"rate{rate}"
        )
        y = layers.Add(name=f"skip{rate}")([y, layer(y)])
    y = layers.Conv1D(1, 1, name="head")(y)
    return seeded(keras.Model(x, y, name="tcn")), x.shape


def causal_miscompiled():
    """The output has the input's size, so the converter takes the padding for SAME."""
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 0.3, (3, 3, 2, 2)).astype("float32")
    bias = rng.normal(0, 0.3, 2).astype("float32")

    def chain(x):
        phases = tf.space_to_batch(x, [2, 2], [[4, 0], [4, 0]])
        y = tf.nn.conv2d(phases, weights, 1, "VALID", name="conv")
        return tf.nn.bias_add(tf.batch_to_space(y, [2, 2], [[0, 0], [0, 0]]), bias)

    return chain, (1, 8, 8, 2)


def seeded(model):
    """Keras starts biases at 0 and batch norm as the identity, which would hide wrong rewrites."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        positive = weight.name in ("gamma", "moving_variance")
        values = (
            rng.uniform(0.5, 1.5, weight.shape) if positive else rng.normal(0, 0.3, weight.shape)
        )
        weight.assign(values)
    return model


def export(name, model, shape):
    function = tf.function(lambda x: model(x), autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec(shape, name="x"))
    frozen = convert_variables_to_constants_v2(traced)
    definition = frozen.graph.as_graph_def()
    (FOLDER / f"{name}.pb").write_bytes(definition.SerializeToString(deterministic=True))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen], tf.Module())
    (FOLDER / f"{name}.tflite").write_bytes(converter.convert())


if __name__ == "__main__":
    for make in (keras_dilated, keras_tcn, causal_miscompiled):
        export(make.__name__, *make())
