"""Operators, time in XNNPACK and TFLite Micro, and the arena, before and after repair at batch 1.

The Keras models are converted at batch None, which leaves their chains in place.
"""

from pathlib import Path

import keras
import numpy as np
from tflite_micro.python.tflite_micro.runtime import Interpreter

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.containers.flatbuffer import read, write
from convlab.runtimes.arena import arena_bytes
from tests.benchmarks.timing import best_seconds, duration, figure, print_table
from tests.keras_models import aspp, channels_first, converted, enlivened, tcn
from tests.litert import XNNPACK, assert_same, interpreter, litert_outputs, operator_names

MODELS = {
    "TCN, 1,000 steps, 64 channels, rates 1 to 128": lambda: tcn(
        1000, 64, [2**n for n in range(8)]
    ),
    "ASPP, 33×33, 320 to 256, rates 6, 12, 18": lambda: aspp(33, 320, 256, (6, 12, 18)),
    "separable ASPP, the same sizes": lambda: aspp(33, 320, 256, (6, 12, 18), separable=True),
    "channels-first residual network, 32×32, 16 channels": lambda: channels_first(32, 16, 4),
}
_TURN_SECONDS = 0.02  # short runs are repeated to fill this, since the clock is coarse
_ARENA_BYTES = 2**28


def seconds(runs, rounds):
    """The least time of each run."""
    counts = [max(1, int(_TURN_SECONDS / max(once, 1e-6))) for once in best_seconds(runs, 1)]
    turns = [lambda run=run, n=n: [run() for _ in range(n)] for run, n in zip(runs, counts)]
    return [best / n for best, n in zip(best_seconds(turns, rounds), counts)]


def in_micro(data, arrays, wanted):
    """A function that runs the file, or else the words for why there is none."""
    try:
        micro = Interpreter.from_bytes(data, arena_size=_ARENA_BYTES)
    except RuntimeError:
        return "does not allocate"

    def run():
        for position, array in enumerate(arrays):  # a run may overwrite its inputs
            micro.set_input(array, position)
        micro.invoke()

    try:
        run()
    except RuntimeError:
        return "does not run"
    # Where integers come out as floats, one step is a 255th of the range.
    slack = [np.ptp(y) / 100 if y.dtype.kind == "f" else 1 for y in wanted]
    errors = [np.abs(micro.get_output(at) - y.astype(float)).max() for at, y in enumerate(wanted)]
    return run if np.all(np.less_equal(errors, slack)) else "wrong values"


def change(before, after):
    if isinstance(before, str) or isinstance(after, str):
        return " to ".join(t if isinstance(t, str) else duration(t) for t in (before, after))
    return f"{duration(before)} to {duration(after)}, {before / after:.2f}×"


def arena(data, outcome):
    return "none" if outcome == "does not allocate" else f"{figure(arena_bytes(data) / 1000)} kB"


def cells(data):
    graph = read(data)
    shapes = {
        x: [n if isinstance(n, int) else 1 for n in graph.type(x).shape] for x in graph.inputs
    }
    graph = graph.with_shapes(shapes)
    files, arrays = (data, write(cl.optimize(graph).graph)), list(sample_inputs(graph).values())
    wanted = litert_outputs(data, arrays)
    assert_same(litert_outputs(files[1], arrays), wanted, 1e-4)
    fast = seconds([interpreter(file, arrays, XNNPACK).invoke for file in files], rounds=10)
    runs = [in_micro(file, arrays, wanted) for file in files]
    times = iter(seconds([run for run in runs if callable(run)], rounds=2))
    return (
        " to ".join(str(len(operator_names(file))) for file in files),
        change(*fast),
        change(*(next(times) if callable(run) else run for run in runs)),
        " to ".join(map(arena, files, runs)),
    )


def rows(paths):
    for path in map(Path, paths):
        graph = cl.load(path)
        kind = "int8" if any(node.quant for node in graph.nodes) else "float"
        yield f"{path.parent.name}/{path.name}", kind, *cells(path.read_bytes())
    keras.utils.set_random_seed(0)
    for name, build in MODELS.items():
        model = enlivened(build())
        for kind in ("float", "int8"):
            yield name, kind, *cells(converted(model, kind))


def main(_, paths=()):
    head = "Model", "Type", "Operators", "XNNPACK", "TFLite Micro", "Arena"
    print_table(head, rows(paths))
