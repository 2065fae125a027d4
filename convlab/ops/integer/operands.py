"""What the integer kernels need to know of their operands and their result."""

from collections.abc import Callable

import numpy as np

from convlab.core.op import Call
from convlab.core.tensors import Array, Quantization
from convlab.support.errors import NoKernel


def _whole(call: Call, quant: Quantization | None, what: str) -> Quantization:
    if quant is None or len(quant.scales) > 1:
        raise call.error(f"expected one scale and zero point for {what}, found {quant or 'none'}")
    return quant


def operand_quant(call: Call, index: int = 0) -> Quantization:
    return _whole(call, call.type(index).quant, repr(call.node.inputs[index]))


def result_quant(call: Call) -> Quantization:
    return _whole(call, call.node.quant or call.type().quant, "the result")


def scale(quant: Quantization) -> float:
    """As a file holds it: rounded to float32."""
    return float(np.float32(quant.scales[0]))


def steps(call: Call, index: int = 0, dtype: str = "int32") -> Array:
    """An operand's distance from its zero point."""
    quant, stored = call.type(index).quant, call.array(index)
    result = stored.astype(dtype)
    if quant and any(quant.zero_points):
        result -= quant.parameters(stored.ndim)[1].astype(dtype)
    return result


def tabulated(call: Call, function: Callable[[Array], Array], index: int = 0) -> Array:
    """A function of an operand's steps, computed once for each value that its type can hold."""
    stored = call.array(index)
    if stored.itemsize > 2:
        return function(steps(call, index, "int64"))
    unsigned = f"uint{8 * stored.itemsize}"
    every = np.arange(256**stored.itemsize, dtype=unsigned).view(stored.dtype)
    table = function(every.astype("int64") - operand_quant(call, index).zero_points[0])
    return np.asarray(table.take(stored.view(unsigned)))


def require_8_bits(call: Call) -> None:
    if call.array().itemsize != 1:
        problem = f"convlab has a kernel for int8 and uint8 only, found {call.type()}"
        raise NoKernel(call.node.name, call.node.op, problem)
