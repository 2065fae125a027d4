"""The schema's tensors as convlab's types and arrays, and back."""

import math
from typing import Any

import numpy as np

from convlab.core.sizes import unknown
from convlab.core.tensors import NUMERIC_DTYPES, Array, Quantization, TensorType, format_shape
from convlab.formats.containers.flatbuffer.encoding import changed, listed, schema
from convlab.support.errors import FormatError
from convlab.support.limits import limits

DTYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
TYPE_CODES = {name: code for code, name in DTYPES.items()}

_MOST_AXES = 32


def declared_type(tensor: Any, name: str, computed: bool = False) -> TensorType:
    """The type that the file states. A `computed` tensor need not state its shape."""
    if tensor.type not in DTYPES:
        raise FormatError(f"tensor {name!r} has the unknown element type {tensor.type}")
    for vector in (tensor.shape, tensor.shapeSignature):
        if vector is not None and len(vector) > _MOST_AXES:
            raise FormatError(f"tensor {name!r} declares {len(vector):,} axes")
    sizes, signature = listed(tensor.shape), listed(tensor.shapeSignature)
    if min(sizes + signature, default=0) < -1 or len(signature) not in (0, len(sizes)):
        raise FormatError(f"tensor {name!r} declares the shape {sizes} with signature {signature}")
    shape = tuple(
        unknown(f"{name}[{axis}]") if -1 in (size, free) else size
        for axis, (size, free) in enumerate(zip(sizes, signature or sizes))
    )
    unranked = computed and not sizes and not tensor.hasRank
    quant = _quantization(tensor, name, sizes)
    result = TensorType(DTYPES[tensor.type], None if unranked else shape, quant)
    limits.enforce("tensor_bytes", result.least_bytes, f"tensor {name!r} ({result})")
    return result


def _quantization(tensor: Any, name: str, sizes: list[int]) -> Quantization | None:
    given, dtype = tensor.quantization, DTYPES[tensor.type]
    if given is None or not is_plain(tensor) or "int" not in dtype:
        return None
    scales, zero_points = listed(given.scale), listed(given.zeroPoint) or [0]
    if scales in ([], [0]):
        return None
    # Early converters gave a depthwise convolution's bias the axis of its filter.
    axis = None if len(scales) == 1 else 0 if len(sizes) == 1 else given.quantizedDimension
    fits = axis is None or (0 <= axis < len(sizes) and sizes[axis] == len(scales))
    if not fits or len(zero_points) not in (1, len(scales)):
        raise FormatError(
            f"tensor {name!r} is {format_shape(sizes)}, but has {len(scales)} scales"
            f" and {len(zero_points)} zero points for axis {given.quantizedDimension}"
        )
    if not all(0 <= scale < math.inf for scale in scales):
        raise FormatError(f"tensor {name!r} has a scale that is negative or not finite")
    if not all(np.iinfo(dtype).min <= point <= np.iinfo(dtype).max for point in zero_points):
        raise FormatError(f"tensor {name!r} has a zero point outside the range of {dtype}")
    repeats = len(scales) // len(zero_points)
    return Quantization(dtype, tuple(scales), tuple(zero_points * repeats), axis)


def is_plain(tensor: Any) -> bool:
    """Whether the tensor is a dense array of numbers that no op changes in place."""
    special = tensor.quantization is not None and tensor.quantization.detailsType
    numeric = DTYPES.get(tensor.type) in NUMERIC_DTYPES
    return numeric and not (special or tensor.isVariable or tensor.sparsity)


def stored_value(data: bytes, held: TensorType, name: str) -> Array:
    if held.static_shape is None or len(data) < held.least_bytes:
        raise FormatError(
            f"tensor {name!r} is {held} and needs {held.least_bytes:,} bytes,"
            f" but its buffer has {len(data):,}"
        )
    count = math.prod(held.static_shape)
    try:
        return np.frombuffer(data, held.dtype, count).reshape(held.static_shape)
    except ValueError:  # no elements, yet sizes whose product overflows
        raise FormatError(f"tensor {name!r} declares the absurd shape {held}") from None


def encoded_tensor(held: TensorType, name: str, original: Any = None) -> Any:
    """The schema's tensor for a type. It keeps the `original`'s name and what else still holds."""
    if held.dtype not in TYPE_CODES:
        raise FormatError(f"tensor {name!r} is {held.dtype}, which a .tflite cannot hold")
    signature = [size if isinstance(size, int) else -1 for size in held.shape or ()]
    shape = [1 if size == -1 else size for size in signature]
    tensor = changed(
        schema.TensorT(),
        name=original.name if original else name.encode(),
        type=TYPE_CODES[held.dtype],
        shape=shape,
        shapeSignature=signature if -1 in signature else None,
        hasRank=held.shape is not None,
        quantization=_parameters(held.quant) if held.quant else None,
    )
    if original and original.type == tensor.type:
        if listed(original.shapeSignature) == signature:
            tensor.shape = original.shape  # the sizes that LiteRT allocates until it is resized
        if _quantization(original, name, listed(original.shape)) == held.quant:
            tensor.quantization = original.quantization  # with the calibrated min and max
    return tensor


def _parameters(quant: Quantization) -> Any:
    return changed(
        schema.QuantizationParametersT(),
        scale=np.array(quant.scales, "float32"),
        zeroPoint=np.array(quant.zero_points, "int64"),
        quantizedDimension=quant.axis or 0,
    )
