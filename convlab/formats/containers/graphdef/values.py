"""Element types, shapes, tensors and attributes, from their protocol buffers and back."""

import math
from typing import Any, TypeAlias

import numpy as np
from tensorboard.compat.proto import types_pb2

from convlab.core.tensors import Array, format_shape
from convlab.support.limits import limits

Proto: TypeAlias = Any  # the generated classes have no type information

_NUMPY_NAMES = {"half": "float16", "float": "float32", "double": "float64"}
_DTYPES = {
    code: _NUMPY_NAMES.get(short, short)
    for name, code in types_pb2.DataType.items()
    for short in [name.removeprefix("DT_").removesuffix("_REF").lower()]
}
DTYPE_CODES = {name: code for code, name in sorted(_DTYPES.items(), reverse=True)}
_VALUE_LISTS = {
    "float16": "half_val",
    "float32": "float_val",
    "float64": "double_val",
    **{dtype: f"{dtype}_val" for dtype in ("bool", "int64", "uint32", "uint64")},
}


def dtype_name(code: int) -> str:
    return _DTYPES.get(code) or f"type {code}"


def read_shape(shape: Proto) -> tuple[int | None, ...] | None:
    return None if shape.unknown_rank else tuple(d.size if d.size >= 0 else None for d in shape.dim)


def write_shape(target: Proto, shape: tuple[int | None, ...] | None) -> None:
    target.SetInParent()
    target.unknown_rank = shape is None
    for size in shape or ():
        target.dim.add(size=-1 if size is None else size)


def _value_list(tensor: Proto, dtype: str) -> Proto:
    return getattr(tensor, _VALUE_LISTS.get(dtype, "int_val"))


def read_tensor(tensor: Proto, subject: str) -> Array:
    """The read-only array of a numeric TensorProto. ValueError if it contradicts itself."""
    dtype, shape = np.dtype(dtype_name(tensor.dtype)), [d.size for d in tensor.tensor_shape.dim]
    if min(shape, default=0) < 0:
        raise ValueError(f"expected a constant of fixed size, found {format_shape(shape)}")
    count = math.prod(shape)
    limits.enforce("tensor_bytes", count * dtype.itemsize, subject)
    if content := tensor.tensor_content:
        if len(content) != count * dtype.itemsize:
            raise ValueError(
                f"expected {count * dtype.itemsize} bytes for {dtype} {format_shape(shape)},"
                f" found {len(content)}"
            )
        return np.frombuffer(content, dtype).reshape(shape)
    listed = list(_value_list(tensor, dtype.name)) or [0]
    values = np.array(listed, "uint16" if dtype == "float16" else dtype).view(dtype)
    if len(values) == 1:  # one value for every cell takes no memory
        return np.broadcast_to(values[0], shape)
    if len(values) > count:
        raise ValueError(f"expected {count} values for {format_shape(shape)}, found {len(values)}")
    filled = np.full(shape, values[-1])
    filled.reshape(-1)[: len(values)] = values
    filled.flags.writeable = False
    return filled


def write_tensor(target: Proto, value: Array) -> None:
    target.dtype = DTYPE_CODES[value.dtype.name]
    write_shape(target.tensor_shape, value.shape)
    if value.dtype.kind in "bi" and value.size <= 16:  # so that sizes can be read in a .pbtxt
        _value_list(target, value.dtype.name).extend(value.ravel().tolist())
    else:
        target.tensor_content = value.tobytes()


def read_attr(attr: Proto, subject: str) -> Any:
    kind = attr.WhichOneof("value")
    if kind == "list":
        return (*attr.list.i, *attr.list.f, *(text.decode() for text in attr.list.s))
    if kind == "tensor":
        return read_tensor(attr.tensor, subject)
    if kind == "shape":
        return read_shape(attr.shape)
    if kind == "type":
        return dtype_name(attr.type)
    if kind == "s":
        return attr.s.decode()
    if kind in ("b", "i", "f"):
        return getattr(attr, kind)
    raise ValueError(f"expected an attribute with a value, found {kind or 'none'}")


def write_attr(target: Proto, value: Any) -> None:
    if isinstance(value, np.ndarray):
        write_tensor(target.tensor, value)
    elif isinstance(value, tuple):
        target.list.SetInParent()
        target.list.i.extend(value)
    elif isinstance(value, str):
        target.s = value.encode()
    else:
        setattr(target, {bool: "b", int: "i", float: "f"}[type(value)], value)


def declared_dtypes(node: Proto, key: str) -> list[str]:
    """The element types in a node's attribute, be it one, a list, or none."""
    if key not in node.attr:
        return []
    attr = node.attr[key]
    if (kind := attr.WhichOneof("value")) == "type":
        return [dtype_name(attr.type)]
    return list(map(dtype_name, attr.list.type)) if kind == "list" else []
