"""Dense literals, read and written: splats, nested lists and hex strings."""

import re

import numpy as np

from convlab.core.tensors import NUMERIC_DTYPES, Array, format_shape
from convlab.formats.containers.mlir.syntax import Dense
from convlab.formats.containers.mlir.type_text import read_type, write_float
from convlab.formats.dialects.foreign import is_splat
from convlab.support.errors import FormatError
from convlab.support.limits import limits

ELIDED = "dense_resource<__elided__>"
ELIDED_LITERAL = re.compile(r"\b(dense_resource|opaque)\s*<")  # where the text has no values
_MOST_LISTED = 100  # MLIR's own printer turns to hex above this


def is_elided(literal: Dense) -> bool:
    """Whether the printer left the values out."""
    return bool(ELIDED_LITERAL.match(literal.text))


def read_dense(literal: Dense) -> Array:
    held = read_type(literal.type)
    if held.static_shape is None or held.dtype not in NUMERIC_DTYPES:
        raise FormatError(f"expected numbers of a fixed shape, found {literal.type or 'no type'}")
    limits.enforce("tensor_bytes", held.least_bytes, f"the constant of type {literal.type[:80]}")
    body, dtype = literal.text[len("dense<") : -1].strip(), np.dtype(held.dtype)
    shape = held.static_shape
    try:
        values = _from_hex(body, dtype, shape) if body.startswith('"') else _listed(body, dtype)
        if body.startswith("[") and values.size and _brackets(body) != _nesting(shape, body):
            raise ValueError("its lists have another shape")
        # A splat takes no memory, however large it is.
        array = np.broadcast_to(values[0], shape) if values.size == 1 else values.reshape(shape)
    except (ValueError, OverflowError) as error:
        raise FormatError(
            f"expected {format_shape(shape)} values of {dtype}, found dense<{body[:40]}>: {error}"
        ) from None
    array.flags.writeable = False
    return array


def _from_hex(body: str, dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> Array:
    data, count = bytes.fromhex(body[1:-1].removeprefix("0x")), int(np.prod(shape))
    if dtype.kind != "b":
        return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype, copy=False)
    raw = np.frombuffer(data, "uint8")
    packed = len(raw) != count
    return (np.unpackbits(raw, bitorder="little")[:count] if packed else raw).astype(bool)


def _listed(body: str, dtype: np.dtype[np.generic]) -> Array:
    entries = re.findall(r"[^\s,\[\]]+", body)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array([_float(entry, dtype) for entry in entries], dtype)
    numbers = [_integer(entry) for entry in entries]
    if dtype.kind == "i":  # signless integers may be spelled as unsigned ones
        levels = 2 ** (8 * dtype.itemsize)
        numbers = [n - levels if levels // 2 <= n < levels else n for n in numbers]
    return np.array(numbers, dtype)


def _integer(entry: str) -> int:
    return entry == "true" if entry in ("true", "false") else int(entry, 16 if "x" in entry else 10)


def _float(entry: str, dtype: np.dtype[np.generic]) -> float:
    if entry.startswith("0x"):
        return float(np.array(int(entry, 16), f"u{dtype.itemsize}").view(dtype))
    return float(entry)


def _brackets(body: str) -> str:
    return re.sub(r"[^\[\],]+", "", body)


def _nesting(shape: tuple[int, ...], body: str) -> str | None:
    """The brackets and commas of a list of this shape, unless they are longer than `body`."""
    text = ""
    for size in reversed(shape):
        if size * (len(text) + 1) > len(body):
            return None
        text = f"[{','.join([text] * size)}]"
    return text


def write_dense(array: Array) -> str:
    if not array.size:
        return "dense<>"
    if is_splat(array):
        return f"dense<{_entries(array.flat[0])}>"
    if array.size <= _MOST_LISTED or array.dtype.kind == "b":
        return f"dense<{_entries(array)}>"
    return f'dense<"0x{array.astype(array.dtype.newbyteorder("<")).tobytes().hex().upper()}">'


def _entries(values: Array | np.generic) -> str:
    if isinstance(values, np.ndarray):
        return f"[{', '.join(map(_entries, values))}]"
    if not isinstance(values, np.floating):
        return str(values).lower()
    if np.isfinite(values):
        return write_float(values)
    return f"0x{int(values.view(f'u{values.itemsize}')):0{2 * values.itemsize}X}"
