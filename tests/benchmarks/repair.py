"""LiteRT's latency before and after repair, with XNNPACK at a batch of 1.

The models are converted from Keras at batch None, which leaves their chains in place.
"""

import keras

import convlab as cl
from convlab.formats.containers.flatbuffer import read, write
from tests.benchmarks.networks import one_example
from tests.benchmarks.timing import best_seconds, duration, print_table
from tests.keras_models import aspp, converted, enlivened, tcn
from tests.litert import XNNPACK, assert_same, interpreter, litert_outputs, operator_names

MODELS = {
    "TCN, 1,000 steps, 64 channels, rates 1 to 128": lambda: tcn(
        1000, 64, [2**n for n in range(8)]
    ),
    "ASPP, 33×33, 320 to 256, rates 6, 12, 18": lambda: aspp(33, 320, 256, (6, 12, 18)),
    "separable ASPP, the same sizes": lambda: aspp(33, 320, 256, (6, 12, 18), separable=True),
}


def cells(data):
    graph = read(data)
    repaired, arrays = write(cl.optimize(graph).graph), list(one_example(graph).values())
    assert_same(litert_outputs(repaired, arrays), litert_outputs(data, arrays), 1e-4)
    runs = [interpreter(file, arrays, XNNPACK).invoke for file in (data, repaired)]
    before, after = best_seconds(runs, rounds=10, repeats=2)
    counts = " to ".join(str(len(operator_names(file))) for file in (data, repaired))
    return counts, duration(before), duration(after), f"{before / after:.2f}"


def rows():
    keras.utils.set_random_seed(0)
    for name, build in MODELS.items():
        model = enlivened(build())
        for kind in ("float", "int8"):
            yield name, kind, *cells(converted(model, kind))


def main(_):
    print_table(("Model", "Type", "Operators", "Before", "After", "Speed-up"), rows())
