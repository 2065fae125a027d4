"""Train the stroke classifier in PyTorch, export it, and port it to Keras with a common slip.

Run it with `python -m scripts.make_strokes_models`, with PyTorch and TensorFlow installed.
"""

from pathlib import Path

import keras
import tensorflow as tf
import torch
from torch import nn

from convlab.course import strokes

FOLDER = Path(__file__).resolve().parent.parent / "convlab" / "models"


def trained():
    torch.manual_seed(0)
    model = nn.Sequential()
    model.add_module("conv1", nn.Conv2d(2, 8, 3, padding=1))
    model.add_module("relu1", nn.ReLU())
    model.add_module("conv2", nn.Conv2d(8, 8, 3, stride=2, padding=1))
    model.add_module("relu2", nn.ReLU())
    model.add_module("head", nn.Conv2d(8, 4, 4))
    model.add_module("flatten", nn.Flatten())
    pictures, labels = map(torch.from_numpy, strokes(4096, seed=100))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for batch in list(torch.arange(len(labels)).split(64)) * 4:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pictures[batch]), labels[batch]).backward()
        optimizer.step()
    model.add_module("softmax", nn.Softmax(1))
    return model.eval()


def ported(model):
    """PyTorch's padding of 1 becomes "same", which at stride 2 is something else."""
    layers = [
        keras.layers.Conv2D(8, 3, padding="same", activation="relu", name="conv1"),
        keras.layers.Conv2D(8, 3, 2, padding="same", activation="relu", name="conv2"),
        keras.layers.Conv2D(4, 4, name="head"),
    ]
    ends = keras.layers.Flatten(), keras.layers.Softmax()
    port = keras.Sequential([keras.Input((8, 8, 2), 1, name="x"), *layers, *ends], name="port")
    for layer in layers:
        weight, bias = (value.detach().numpy() for value in getattr(model, layer.name).parameters())
        layer.set_weights([weight.transpose(2, 3, 1, 0), bias])
    return port


if __name__ == "__main__":
    model = trained()
    names = {"input_names": ["x"], "output_names": ["scores"]}
    torch.onnx.export(
        model, torch.zeros(1, 2, 8, 8), FOLDER / "strokes.onnx", dynamo=False, **names
    )
    converter = tf.lite.TFLiteConverter.from_keras_model(ported(model))
    (FOLDER / "strokes_ported.tflite").write_bytes(converter.convert())
