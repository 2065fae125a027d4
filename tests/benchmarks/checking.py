"""Rewriting with every step checked, against the TFLite converter, which checks nothing."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import convlab as cl
from tests.benchmarks import conversion
from tests.benchmarks.timing import Ratio, best_seconds, print_ratios


def optimized(file):
    shapes = file.shape and {file.input: file.shape}
    trace = cl.optimize(cl.load(file.path, inputs=file.input, outputs=file.output, shapes=shapes))
    assert trace.steps and not trace.faults and all(step.check.agrees for step in trace.steps)
    return trace


def cold_times(chain, folder):
    # The first round compiles the modules of both, as installing them would.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}
    commands = [
        [sys.executable, "-m", "convlab", "optimize", chain.path, "-o", folder / "out.tflite"],
        [sys.executable, "-P", conversion.__file__, chain.path, chain.input, chain.output],
    ]
    run = partial(subprocess.run, env=env, check=True, capture_output=True)
    return best_seconds([partial(run, command) for command in commands], rounds=3)


def ratios(deeplab, folder):
    cl.save(cl.example("classic-1"), path := str(folder / "chain.pb"))
    chain = conversion.FrozenFile(path, "x", "y")
    ours, theirs = best_seconds([partial(optimized, chain), chain.convert_and_run], 10, repeats=3)
    yield Ratio("Load, rewrite and check a chain", ours, "convert and run it", theirs, 0.2)
    ours, theirs = cold_times(chain, folder)
    yield Ratio("`convlab optimize` on it, cold", ours, "the same as a script", theirs, 0.1)
    trace = optimized(deeplab)
    work = (
        f"Load DeepLab's {len(trace.start.nodes):,} nodes, take and check {len(trace.steps)} steps"
    )
    ours, theirs = best_seconds([partial(optimized, deeplab), deeplab.convert], rounds=3)
    yield Ratio(work, ours, "convert it", theirs, 1)


def main(deeplab):
    with tempfile.TemporaryDirectory() as folder:
        print_ratios(ratios(deeplab, Path(folder)))
