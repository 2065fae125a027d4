"""One of ONNX's ops as convlab's nodes. A channels-first op stays channels-first."""

from collections.abc import Sequence
from dataclasses import replace

from convlab.core.tensors import NUMERIC_DTYPES
from convlab.formats.dialects.onnx.reader import arithmetic, layers, moves, quantization
from convlab.formats.dialects.onnx.reader.operands import READERS
from convlab.formats.dialects.onnx.table import OnnxOp
from convlab.formats.draft import Draft, Unsupported

__all__ = ["READERS", "arithmetic", "layers", "moves", "quantization", "read"]


def read(draft: Draft, op: OnnxOp) -> Sequence[str]:
    """A tensor for each result. Unsupported if convlab lacks the op, or this use of it."""
    if op.name not in READERS:
        raise Unsupported
    for held in (draft.type(name) for name in op.inputs if name):
        if held.dtype not in NUMERIC_DTYPES:
            raise Unsupported(f"convlab does not compute in {held.dtype}")
    op = replace(op, inputs=quantization.operands_for(draft, op))
    result = READERS[op.name](draft, op)
    results = [result] if isinstance(result, str) else result
    if any(op.outputs[len(results) :]):
        raise Unsupported("convlab does not compute its further results")
    return results
