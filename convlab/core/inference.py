"""The checks and steps of type inference that all ops share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from convlab.core.node import Node
from convlab.core.op import OPS, REQUIRED, Call, Op, UnknownRank
from convlab.core.sizes import SymbolicSize
from convlab.core.tensors import Array, Tensor, TensorType
from convlab.support.errors import GraphError

_SIZE_DTYPES = ("int32", "int64")
_MOST_AXES = 32  # as many as NumPy broadcasts
_MOST_SIZE_BYTES = 256  # more than any shape, padding or slice bound takes


def complete(node: Node) -> Node:
    """Check a node's op, input count and attribute names, and fill in default attributes."""
    if node.opaque:
        return node
    if node.op not in OPS:
        raise GraphError(node.name, node.op, "convlab has no such op")
    op = OPS[node.op]
    fewest, most = op.arity
    if len(node.inputs) < fewest or (most is not None and len(node.inputs) > most):
        expected = fewest if fewest == most else f"{fewest} to {most or 'any number of'}"
        raise GraphError(
            node.name, node.op, f"expected {expected} inputs, found {len(node.inputs)}"
        )
    if node.attrs.keys() == op.attrs.keys():
        return node
    attrs = {**op.attrs, **node.attrs}
    for key, value in attrs.items():
        if key not in op.attrs:
            raise GraphError(
                node.name, node.op, f"found attribute {key!r}; it has {list(op.attrs)}"
            )
        if value is REQUIRED:
            raise GraphError(node.name, node.op, f"the attribute {key!r} is missing")
    return replace(node, attrs=attrs)


def infer(node: Node, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The types of a node's results, with their values where those are constants or sizes."""
    if node.opaque:
        return [Tensor(declared) for declared in node.opaque.types]
    op, call = OPS[node.op], Call(node, inputs)
    try:
        types = _types(op, call)
        values = _known_values(op, call, types)
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        # Attributes come from files, so they can be of any kind and length.
        raise call.error(f"its attributes and operands do not fit the op: {error}") from error
    constant = node.op != "Placeholder" and all(tensor.constant for tensor in inputs)
    return [Tensor(held, value, constant) for held, value in zip(types, values)]


def _types(op: Op, call: Call) -> list[TensorType]:
    node = call.node
    try:
        inferred = op.infer(call)
    except UnknownRank:
        inferred = [replace(call.inputs[op.data][0].type, shape=None)] * len(node.outputs)
    types = [inferred] if isinstance(inferred, TensorType) else list(inferred)
    if len(types) < len(node.outputs):
        raise call.error(f"expected at most {len(types)} outputs, found {len(node.outputs)}")
    if node.quant:
        types = [TensorType(node.quant.dtype, result.shape, node.quant) for result in types]
    for result in types:
        quant, shape = result.quant, result.shape
        if len(shape or ()) > _MOST_AXES:
            raise call.error(f"expected at most {_MOST_AXES} axes, found {len(shape or ())}")
        for size in shape or ():
            if isinstance(size, int) and size < 0:
                raise call.error(f"the result would be {result}, with a negative size")
            if isinstance(size, int) and size >= 2**63:
                raise call.error("the result would have a size beyond 64 bits")
        if quant is None or quant.axis is None or shape is None:
            continue
        if not 0 <= quant.axis < len(shape) or shape[quant.axis] != len(quant.scales):
            raise call.error(f"its quantization does not fit the shape: {result}")
    return types[: len(node.outputs)]


def _known_values(op: Op, call: Call, types: list[TensorType]) -> Sequence[Array | None]:
    if op.name == "Const":
        return [call["value"]]
    if op.name == "Identity":
        return [call.inputs[0].value]
    nothing = [None] * len(types)
    if op.on_sizes is None or not all(map(_holds_sizes, types)):
        return nothing
    if op.role != "source":  # Shape reads the type of its input, not the value
        if not all(t.value is not None and _holds_sizes(t.type) for t in call.inputs):
            return nothing
        operands = [Tensor(t.type, call.array(i).astype(object)) for i, t in enumerate(call.inputs)]
        call = Call(call.node, operands)
    try:
        results = op.on_sizes(call)
    except (UnknownRank, ZeroDivisionError):
        return nothing
    listed = results if isinstance(results, list) else [results]
    return [_as_sizes(np.asarray(value, object), t.dtype) for value, t in zip(listed, types)]


def _holds_sizes(held: TensorType) -> bool:
    return (
        held.dtype in _SIZE_DTYPES
        and held.quant is None
        and held.static_shape is not None
        and held.least_bytes <= _MOST_SIZE_BYTES
    )


def _as_sizes(value: Array, dtype: str) -> Array | None:
    fixed = [entry for entry in value.flat if not isinstance(entry, SymbolicSize)]
    try:
        np.array(fixed, object).astype(dtype)
    except OverflowError:  # the kernel wraps around, which is no size arithmetic
        return None
    return value.astype(dtype) if len(fixed) == value.size else value
