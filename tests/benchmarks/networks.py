"""Whole models: convlab and LiteRT run the same .tflite file, as the TFLite converter wrote it."""

from functools import partial
from itertools import accumulate

import keras

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.containers.flatbuffer import read
from tests.benchmarks.timing import Ratio, best_seconds, megabytes, peak_bytes, print_ratios
from tests.keras_models import converted, enlivened
from tests.litert import REFERENCE, XNNPACK, assert_same, interpreter, litert_outputs


def one_example(graph):
    return {name: x[:1] for name, x in sample_inputs(graph).items()}


def run_times(data, resolver, rounds):
    graph = read(data)
    feeds = one_example(graph)
    wanted = litert_outputs(data, feeds.values(), resolver)
    assert_same(cl.run(graph, feeds).values(), wanted, tolerance=1e-3)  # integers bit for bit
    peer = interpreter(data, list(feeds.values()), resolver)
    return best_seconds([partial(cl.run, graph, feeds), peer.invoke], rounds, repeats=2)


def needed_bytes(graph):
    """The weights, and the most that the other tensors take between their first and last use."""
    changes = [0] * (len(graph.nodes) + 1)
    last_use = {name: at for at, node in enumerate(graph.nodes) for name in node.inputs}
    for at, node in enumerate(graph.nodes):
        for name in node.outputs:
            first, last = (0, None) if node.op == "Const" else (at, last_use.get(name))
            changes[first] += graph.type(name).least_bytes
            changes[-1 if last is None else last + 1] -= graph.type(name).least_bytes
    return max(accumulate(changes))


def float_ratios(name, data):
    ours, theirs = run_times(data, XNNPACK, rounds=6)
    yield Ratio(f"{name}, float", ours, "LiteRT with XNNPACK", theirs, 2.5)
    feeds = one_example(graph := read(data))
    peak = len(data) + peak_bytes(lambda: cl.run(read(data), feeds))
    work = f"{name}, peak memory to read and run"
    yield Ratio(work, peak, "weights and live tensors", needed_bytes(graph), 3, megabytes)


def ratios(deeplab):
    keras.utils.set_random_seed(0)
    mobilenet = enlivened(keras.applications.MobileNet(weights=None))
    yield from float_ratios("MobileNetV1 224×224", converted(mobilenet))
    yield from float_ratios("DeepLab 513×513", deeplab.convert())
    ours, theirs = run_times(converted(mobilenet, "int8"), REFERENCE, rounds=2)
    yield Ratio("MobileNetV1, int8, bit-exact", ours, "LiteRT's reference kernels", theirs, 1)


def main(deeplab):
    print_ratios(ratios(deeplab))
