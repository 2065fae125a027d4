"""How much memory TFLite Micro takes for a model."""

from dataclasses import replace

from convlab.runtimes.process import ask
from convlab.runtimes.runtime import RUNTIMES

_MEASURING = replace(RUNTIMES["micro"], name="micro_arena")


def arena_bytes(model: bytes) -> int:
    """Of its build for this computer, once all tensors and the kernels' own data are allocated."""
    return int(ask(_MEASURING, model, {}, [], [])[0])
