"""Time convlab and its peers side by side on one thread, and print the tables of the manual."""

import argparse
import os
import platform
import re
import tempfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

BENCHMARKS = {
    "convolutions": "Float convolutions",
    "networks": "Whole models",
    "checking": "Rewriting with checks",
    "slimming": "ONNX against onnxslim",
    "scaling": "Ten times the work",
    "repaint": "Click to repaint",
    "repair": "What repair gains",
    "hunts": "Hunts",
    "site": "The site",
}
LIBRARIES = (
    "numpy",
    "tensorflow-cpu",
    "onnxruntime",
    "onnxslim",
    "ai-edge-litert",
    "tflite-micro",
    "jupyterlab",
)
THREAD_COUNTS = (
    *("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
)


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}")
    parser.add_argument(
        "--deeplab",
        nargs=3,
        metavar=("FILE.pb", "INPUT", "OUTPUT"),
        help="use this model, between these tensors and at 1×513×513×3, not the one built here",
    )
    parser.add_argument(
        "--tflite", nargs="+", default=[], metavar="FILE", help="further models for `repair`"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"expected names from {list(BENCHMARKS)}, found {sorted(unknown)}")
    return options


def machine():
    from threadpoolctl import threadpool_info

    pools = threadpool_info()
    assert all(pool["num_threads"] == 1 for pool in pools), pools
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    blas = sorted({f"{pool['internal_api']} {pool['version']}" for pool in pools})
    libraries = ", ".join([*(f"{name} {version(name)}" for name in LIBRARIES), *blas])
    return (
        f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores,"
        f" {platform.system()} {platform.machine()}, Python {platform.python_version()}.\n"
        f"{libraries}."
    )


def main():
    options = parse()
    # The libraries read these as they load, so nothing above imports one.
    os.environ.update(dict.fromkeys(THREAD_COUNTS, "1"), TF_CPP_MIN_LOG_LEVEL="3")
    import convlab as cl
    from tests.benchmarks.conversion import FrozenFile
    from tests.benchmarks.deeplab import deeplab

    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        if options.deeplab:
            model = FrozenFile(*options.deeplab, (1, 513, 513, 3))
        else:
            model = FrozenFile(str(Path(folder) / "deeplab.pb"), "x", "y")
            cl.save(deeplab(), model.path)
        for name in options.names or BENCHMARKS:
            print(f"\n### {BENCHMARKS[name]}")
            further = [options.tflite] if name == "repair" else []
            import_module(f"tests.benchmarks.{name}").main(model, *further)


main()
