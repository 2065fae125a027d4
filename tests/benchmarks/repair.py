"""LiteRT's latency before and after repair, and convlab's int8 speed against LiteRT's reference.

The models are converted from Keras at batch None, which leaves their chains in place.
All runs use one thread and a batch of 1; times are the processor's, the best of several.
"""

import time
from functools import partial

import keras

import convlab as cl
from convlab.formats.tflite import read, write
from convlab.samples import sample_inputs
from tests.keras_models import aspp, converted, enlivened, tcn
from tests.litert import (
    REFERENCE,
    XNNPACK,
    assert_same,
    interpreter,
    litert_outputs,
    operator_names,
)

MODELS = {
    "TCN, 1,000 steps, 64 channels, rates 1 to 128": lambda: tcn(
        1000, 64, [2**n for n in range(8)]
    ),
    "ASPP, 33×33, 320 to 256, rates 6, 12, 18": lambda: aspp(33, 320, 256, (6, 12, 18)),
    "separable ASPP, the same sizes": lambda: aspp(33, 320, 256, (6, 12, 18), separable=True),
}


def best_milliseconds(actions, rounds):
    """The actions take turns, so that each meets the same load on the machine."""
    best = [float("inf")] * len(actions)
    for _ in range(rounds):
        for index, action in enumerate(actions):
            start = time.process_time()
            action()
            best[index] = min(best[index], 1000 * (time.process_time() - start))
    return best


def one_example(graph):
    return {name: x[:1] for name, x in sample_inputs(graph).items()}


def repair_row(data):
    graph = read(data)
    repaired, arrays = write(cl.optimize(graph).graph), list(one_example(graph).values())
    assert_same(litert_outputs(repaired, arrays), litert_outputs(data, arrays), 1e-4)
    before, after = best_milliseconds(
        [interpreter(file, arrays, XNNPACK).invoke for file in (data, repaired)], rounds=30
    )
    counts = " to ".join(str(len(operator_names(file))) for file in (data, repaired))
    return f"{counts} operators, {before:.2f} to {after:.2f} ms, {before / after:.2f} times as fast"


def executor_row(data):
    graph = read(data)
    feeds = one_example(graph)
    assert_same(cl.run(graph, feeds).values(), litert_outputs(data, feeds.values()))
    reference = interpreter(data, list(feeds.values()), REFERENCE)
    ours, theirs = best_milliseconds([partial(cl.run, graph, feeds), reference.invoke], rounds=3)
    return f"{ours:.0f} ms against {theirs:.0f} ms, {ours / theirs:.2f} times the reference's time"


def main():
    keras.utils.set_random_seed(0)
    for name, build in MODELS.items():
        model = enlivened(build())
        floats, integers = converted(model), converted(model, "int8")
        print(f"{name}\n  LiteRT, float: {repair_row(floats)}")
        print(f"  LiteRT, int8:  {repair_row(integers)}")
        print(f"  convlab, int8: {executor_row(integers)}")
    mobilenet = converted(enlivened(keras.applications.MobileNetV2(weights=None)), "int8")
    print(f"MobileNetV2, 224×224\n  convlab, int8: {executor_row(mobilenet)}")


if __name__ == "__main__":
    main()
