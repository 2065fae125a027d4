"""One float convolution through `cl.run`, against TensorFlow eager and ONNX Runtime.

Each gets its data in its own layout, and ONNX Runtime packs its weights beforehand. TensorFlow is
timed with oneDNN off and on, and the faster counts for each shape.
"""

import multiprocessing
import os
import statistics
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf

import convlab as cl
from convlab.core.geometry import same_padding
from tests.benchmarks.timing import Ratio, best_seconds, duration, print_ratios, print_table, timed
from tests.litert import assert_same

# Size, channels, filters (None for depthwise), kernel, stride and rate, all with SAME padding.
CASES = {
    "128×128, 3 to 8 channels, 5×5, rate 2": (128, 3, 8, 5, 1, 2),
    "224×224, 3 to 64, 7×7, stride 2": (224, 3, 64, 7, 2, 1),
    "56×56, 64 to 64, 3×3": (56, 64, 64, 3, 1, 1),
    "33×33, 256 to 256, 3×3, rate 6": (33, 256, 256, 3, 1, 6),
    "28×28, 256 to 256, 1×1": (28, 256, 256, 1, 1, 1),
    "112×112, 16 to 32, 3×3": (112, 16, 32, 3, 1, 1),
    "56×56, 64 to 128, 3×3, stride 2": (56, 64, 128, 3, 2, 1),
    "7×7, 512 to 512, 3×3": (7, 512, 512, 3, 1, 1),
    "depthwise 65×65×192, 3×3, rate 2": (65, 192, None, 3, 1, 2),
    "depthwise 65×65×192, 3×3": (65, 192, None, 3, 1, 1),
    "depthwise 112×112×64, 3×3, stride 2": (112, 64, None, 3, 2, 1),
    "depthwise 14×14×512, 5×5": (14, 512, None, 5, 1, 1),
}
TARGET = 1.3
TOO_SLOW_TO_REPEAT = 0.5  # seconds; on some machines oneDNN takes hundreds of times as long


def in_convlab(x, w, depthwise, stride, rate):
    b = cl.Builder()
    window = {"stride": stride, "dilation": rate, "padding": "SAME"}
    graph = b.build(b.conv(b.input(x.shape), w, depthwise=depthwise, name="y", **window))
    return lambda: cl.run(graph, {"x": x})["y"]


def in_tensorflow(x, w, depthwise, stride, rate):
    x, w = tf.constant(x), tf.constant(w)
    conv = tf.nn.depthwise_conv2d if depthwise else tf.nn.conv2d
    return lambda: conv(x, w, [1, stride, stride, 1], "SAME", dilations=[rate, rate])


def in_onnx_runtime(x, w, depthwise, stride, rate):
    front, back = same_padding(x.shape[1], len(w), stride, rate)
    x, w = x.transpose(0, 3, 1, 2).copy(), w.transpose((2, 3, 0, 1) if depthwise else (3, 2, 0, 1))
    make, floats = onnx.helper, onnx.TensorProto.FLOAT
    window = {"strides": [stride] * 2, "dilations": [rate] * 2, "pads": [front, front, back, back]}
    graph = make.make_graph(
        [make.make_node("Conv", ["x", "w"], ["y"], group=len(w) if depthwise else 1, **window)],
        "conv",
        [make.make_tensor_value_info("x", floats, x.shape)],
        [make.make_tensor_value_info("y", floats, None)],
        [onnx.numpy_helper.from_array(w, "w")],
    )
    model = make.make_model_gen_version(graph, opset_imports=[make.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"x": x})[0].transpose(0, 2, 3, 1)


def seconds(size, channels, filters, kernel, stride, rate):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, size, size, channels), "float32")
    w = rng.standard_normal((kernel, kernel, channels, filters or 1), "float32")
    runners = in_convlab, in_tensorflow, in_onnx_runtime
    actions = [runner(x, w, filters is None, stride, rate) for runner in runners]
    once, (ours, *theirs) = zip(*map(timed, actions))
    assert_same(list(map(np.asarray, theirs)), [ours] * 2)
    quick = [action for action, first in zip(actions, once) if first < TOO_SLOW_TO_REPEAT]
    best = dict(zip(quick, best_seconds(quick, rounds=10, repeats=4)))
    return [best.get(action, first) for action, first in zip(actions, once)]


def all_seconds():
    seconds(8, 3, 8, 3, 1, 1)  # so that no library is timed as it starts up
    return [seconds(*case) for case in CASES.values()]


def with_onednn(setting):
    """TensorFlow reads the setting as it is imported, so each takes a new process."""
    context, variable = multiprocessing.get_context("spawn"), ("TF_ENABLE_ONEDNN_OPTS", setting)
    with ProcessPoolExecutor(1, context, os.putenv, variable) as process:
        return process.submit(all_seconds).result()


def means(title, rows, target=None):
    ours, *peers = map(statistics.geometric_mean, zip(*rows))
    for peer, theirs in zip(("TensorFlow eager", "ONNX Runtime"), peers):
        yield Ratio(f"Geometric mean of {title}", ours, peer, theirs, target)


def main(_):
    table, dense, depthwise = [], [], []
    for (name, case), off, on in zip(CASES.items(), with_onednn("0"), with_onednn("1")):
        # All three times come from the process in which TensorFlow was faster.
        ours, _, onnx_runtime = best = min(off, on, key=lambda times: times[1])
        table.append([name, *map(duration, (ours, off[1], on[1], onnx_runtime))])
        (dense if case[2] else depthwise).append(best)
    print_table(("Convolution", "convlab", "TensorFlow", "with oneDNN", "ONNX Runtime"), table)
    print_ratios(
        [
            *means("all", dense + depthwise, TARGET),
            *means("the dense ones", dense),
            *means("the depthwise ones", depthwise),
        ]
    )
