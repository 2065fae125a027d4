"""Putting an op into the table."""

from collections.abc import Callable
from typing import Any

from convlab.core.op import OPS, Kernel, Op, ShapeRule


def define(name: str, infer: ShapeRule, run: Kernel, **details: Any) -> None:
    OPS[name] = Op(name, infer, run, **details)


def quantized_kernel(*names: str) -> Callable[[Kernel], Kernel]:
    """Make the decorated function the integer kernel of these ops."""

    def attach(kernel: Kernel) -> Kernel:
        for name in names:
            OPS[name].quantized = kernel
        return kernel

    return attach
