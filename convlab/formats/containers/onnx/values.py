"""ONNX's types, tensors and attributes as convlab's, and back."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from onnx import (
    AttributeProto,
    GraphProto,
    NodeProto,
    TensorProto,
    TypeProto,
    helper,
    numpy_helper,
)

from convlab.core.sizes import Size, unknown
from convlab.core.tensors import NUMERIC_DTYPES, Array, TensorType, format_shape
from convlab.support.errors import FormatError
from convlab.support.limits import limits

UNKNOWN_DTYPE = "unknown"
_CODES = {name.lower(): code for name, code in TensorProto.DataType.items() if code} | {
    "float32": TensorProto.FLOAT,
    "float64": TensorProto.DOUBLE,
}
_DTYPES = {code: name for name, code in _CODES.items()}
_TYPE_ATTRIBUTES = ("to", "output_dtype", "precision")


def type_code(dtype: str) -> int | None:
    return _CODES.get(dtype)


def decode_type(proto: TypeProto, name: str, named: dict[str, Size]) -> TensorType:
    """`named` has the free sizes that names stand for. A sequence or map has its kind as dtype."""
    kind = proto.WhichOneof("value")
    if kind != "tensor_type":
        return TensorType(kind.removesuffix("_type") if kind else UNKNOWN_DTYPE, None)
    tensor = proto.tensor_type
    shape = tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else named.get(dim.dim_param, unknown(f"{name}[{axis}]"))
        for axis, dim in enumerate(tensor.shape.dim)
    )
    dtype = _DTYPES.get(tensor.elem_type, UNKNOWN_DTYPE)
    return TensorType(dtype, shape if tensor.HasField("shape") else None)


def encode_type(held: TensorType, label: Callable[[int, Size], str | int | None]) -> TypeProto:
    """`label` gives what to state for a free size on an axis."""
    sizes = [n if isinstance(n, int) else label(axis, n) for axis, n in enumerate(held.shape or ())]
    return helper.make_tensor_type_proto(_CODES[held.dtype], None if held.shape is None else sizes)


def tensor_type(proto: TensorProto) -> TensorType:
    if proto.data_type not in _DTYPES or min(proto.dims, default=0) < 0:
        raise FormatError(f"the tensor {proto.name!r} has no valid type and shape")
    return TensorType(_DTYPES[proto.data_type], tuple(proto.dims))


def decode_tensor(proto: TensorProto) -> Array | None:
    """None if NumPy lacks the element type."""
    held = tensor_type(proto)
    if held.dtype not in NUMERIC_DTYPES:
        return None
    limits.enforce("tensor_bytes", held.least_bytes, f"the tensor {proto.name!r}")
    try:
        array = numpy_helper.to_array(proto)
    except (ValueError, OverflowError):
        raise FormatError(
            f"the tensor {proto.name!r} should hold {math.prod(proto.dims):,} values for"
            f" {format_shape(proto.dims)}, but its data has another length"
        ) from None
    array.flags.writeable = False
    return array


def decode_attribute(proto: AttributeProto) -> Any:
    """A number, a word, a tuple or an array. An element type is its name, or None."""
    value = helper.get_attribute_value(proto)
    if proto.name in _TYPE_ATTRIBUTES:
        return _DTYPES.get(value, UNKNOWN_DTYPE) if value else None
    if isinstance(value, TensorProto):
        return decode_tensor(value)
    if isinstance(value, float):
        return float(str(np.float32(value)))  # the shortest digits that give this float32
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return tuple(value) if isinstance(value, list) else value


def encode_attribute(key: str, value: Any) -> AttributeProto:
    if isinstance(value, np.ndarray):
        value = numpy_helper.from_array(value)
    elif key in _TYPE_ATTRIBUTES:
        value = _CODES[value]
    kind = AttributeProto.INTS if isinstance(value, list | tuple) else None
    return helper.make_attribute(key, value, attr_type=kind)


def bodies(node: NodeProto) -> Iterator[GraphProto]:
    """The graphs among a node's attributes, such as the branches of an If."""
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def nodes_within(nodes: Any) -> Iterator[NodeProto]:
    """These nodes and those in their bodies, at any depth."""
    for node in nodes:
        yield node
        for body in bodies(node):
            yield from nodes_within(body.node)
