"""What the real TFLite converter makes of a graph."""

import tempfile
from pathlib import Path

import tensorflow as tf

import convlab as cl


def converted(graph):
    """The converter's .tflite for this graph, or None if it stops with an error."""
    with tempfile.TemporaryDirectory() as folder:
        cl.save(graph, path := Path(folder) / "model.pb")
        converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
            str(path), list(graph.inputs), list(graph.outputs)
        )
    try:
        return converter.convert()
    except Exception as error:  # its class is private
        if type(error).__name__ != "ConverterError":
            raise
        return None
