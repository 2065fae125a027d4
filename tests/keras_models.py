"""Keras networks at batch None, and their conversion to .tflite."""

import contextlib
import io

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def _normalized(x, activation="relu"):
    return layers.Activation(activation)(layers.BatchNormalization()(x))


def tcn(length, channels, rates):
    x = y = keras.Input((length, 8))
    y = layers.Conv1D(channels, 1)(y)
    for rate in rates:
        inner = y
        for _ in range(2):
            inner = _normalized(
                layers.Conv1D(channels, 3, padding="causal", dilation_rate=rate)(inner)
            )
        y = layers.Add()([y, inner])
    return keras.Model(x, layers.Dense(10)(layers.GlobalAveragePooling1D()(y)))


def aspp(size, inputs, channels, rates, separable=False):
    """DeepLabV3's head; V3+ has separable convolutions."""
    x = keras.Input((size, size, inputs))
    pooled = layers.Conv2D(channels, 1)(layers.GlobalAveragePooling2D(keepdims=True)(x))
    branches = [
        layers.Resizing(size, size)(_normalized(pooled)),
        _normalized(layers.Conv2D(channels, 1)(x)),
    ]
    for rate in rates:
        window = {"kernel_size": 3, "dilation_rate": rate, "padding": "same", "use_bias": False}
        if separable:
            y = layers.Conv2D(channels, 1)(_normalized(layers.DepthwiseConv2D(**window)(x)))
        else:
            y = layers.Conv2D(channels, **window)(x)
        branches.append(_normalized(y))
    joined = _normalized(layers.Conv2D(channels, 1)(layers.Concatenate()(branches)))
    return keras.Model(x, layers.Conv2D(21, 1)(joined))


def channels_first(size, channels, blocks):
    """As PyTorch's networks are converted op by op: with Transposes around each convolution."""

    def conv(x, filters):
        padded = layers.ZeroPadding2D(data_format="channels_first")(x)
        return layers.Permute((3, 1, 2))(
            layers.Conv2D(filters, 3)(layers.Permute((2, 3, 1))(padded))
        )

    x = keras.Input((3, size, size))
    y = layers.ReLU()(conv(x, channels))
    for _ in range(blocks):
        inner = layers.ReLU()(layers.BatchNormalization(axis=1)(conv(y, channels)))
        y = layers.ReLU()(layers.Add()([y, conv(inner, channels)]))
    return keras.Model(x, conv(y, 2))


def unet(size):
    x = keras.Input((size, size, 3))
    skip = layers.LeakyReLU()(layers.Conv2D(16, 3, padding="same")(x))
    y = layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2)(layers.MaxPool2D()(skip))
    y = layers.PReLU(keras.initializers.RandomUniform(), shared_axes=[1, 2])(y)
    up = _normalized(layers.Conv2DTranspose(16, 3, strides=2, padding="same")(y))
    y = layers.Concatenate()([skip, up, layers.UpSampling2D()(y)])
    y = layers.Dense(32, "tanh")(layers.AveragePooling2D(2)(y))
    return keras.Model(x, layers.Conv2D(2, 1, activation="sigmoid")(y))


def _images(model, count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, *model.input_shape[1:]), "float32")


def enlivened(model):
    """Untrained batch norm lets the signal die out. Give it statistics, a scale and a shift."""
    rng = np.random.default_rng(0)
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(rng.uniform(0.5, 1.5, layer.gamma.shape))
            layer.beta.assign(rng.normal(0, 0.3, layer.beta.shape))
    model(_images(model, 8), training=True)
    return model


def converted(model, kind="float"):
    """`kind` is float, fp16, dynamic-range, int8, or uint8 for int8 with uint8 at its ends."""
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if kind != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if kind == "fp16":
        converter.target_spec.supported_types = [tf.float16]
    if kind in ("int8", "uint8"):
        converter.representative_dataset = lambda: ([x[None]] for x in _images(model, 4, seed=1))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.as_dtype(kind)
    with contextlib.redirect_stdout(io.StringIO()):
        return converter.convert()
