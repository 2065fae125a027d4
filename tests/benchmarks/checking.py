"""Checked `optimize` against the TFLite converter, which checks nothing, on one frozen GraphDef.

The model is a DeepLab-like stack at 513×513 with about 1,000 nodes. Times are the processor's.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

import convlab as cl


def normalized(b, x):
    channels = b.shape(x)[-1]
    moments = np.random.default_rng(channels).uniform(0.5, 1.5, (4, channels)).astype("float32")
    return b.op("FusedBatchNormV3", x, *(b.op("Identity", moment) for moment in moments))


def inverted_residual(b, x, rate):
    channels, size = b.shape(x)[-1], b.shape(x)[1]
    y = b.op("Relu6", normalized(b, b.conv(x, kernel=1, filters=6 * channels)))
    paddings, crops = cl.chain_paddings([size, size], kernel=3, rate=rate)
    y = b.batch_to_space(b.conv(b.space_to_batch(y, rate, paddings), depthwise=True), rate, crops)
    y = b.conv(b.op("Relu6", normalized(b, y)), kernel=1, filters=channels)
    return b.add(x, normalized(b, y))


def deeplab():
    b = cl.Builder()
    x = b.input((1, 513, 513, 3))
    for filters in (16, 32, 64):
        x = b.op("Relu6", normalized(b, b.conv(x, filters=filters, stride=2, padding="SAME")))
    for block in range(24):
        x = inverted_residual(b, x, 2 if block < 12 else 4)
    return b.build(b.op("Identity", x, name="y"))


def seconds(action):
    start = time.process_time()
    action()
    return time.process_time() - start


def main():
    graph = deeplab()
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "model.pb")
        cl.save(graph, path)
        converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph
        ours = min(seconds(lambda: cl.optimize(cl.load(path))) for _ in range(2))
        theirs = min(seconds(lambda: converter(path, ["x"], ["y"]).convert()) for _ in range(2))
    trace = cl.optimize(graph)
    assert not trace.faults and all(step.check.agrees for step in trace.steps)
    print(
        f"{len(graph.nodes):,} nodes, {len(trace.steps)} checked steps: {ours:.2f} s against the"
        f" converter's {theirs:.2f} s, {ours / theirs:.2f} times"
    )


if __name__ == "__main__":
    main()
