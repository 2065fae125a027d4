"""The peer for rewriting: the TFLite converter. As a script, it converts and runs one file."""

import sys
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter


class FrozenFile(NamedTuple):
    """A GraphDef, and the tensors between which it is used."""

    path: str
    input: str
    output: str
    shape: tuple | None = None

    def convert(self):
        shapes = self.shape and {self.input: self.shape}
        converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph
        return converter(self.path, [self.input], [self.output], shapes).convert()

    def convert_and_run(self):
        lite = Interpreter(model_content=self.convert(), num_threads=1)
        lite.allocate_tensors()
        (x,), (y,) = lite.get_input_details(), lite.get_output_details()
        lite.set_tensor(x["index"], np.ones(x["shape"], x["dtype"]))
        lite.invoke()
        return lite.get_tensor(y["index"])


if __name__ == "__main__":
    FrozenFile(*sys.argv[1:]).convert_and_run()
