"""Real runtimes as judges: LiteRT, TFLite Micro, ONNX Runtime and TensorFlow."""

from convlab.runtimes.foreign import can_run, run_foreign
from convlab.runtimes.loading import load_failure
from convlab.runtimes.running import NAMES, run
from convlab.runtimes.runtime import RuntimeFailure, RuntimeUnavailable

__all__ = [
    "NAMES",
    "RuntimeFailure",
    "RuntimeUnavailable",
    "can_run",
    "load_failure",
    "run",
    "run_foreign",
]
