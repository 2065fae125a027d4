"""MLIR's attributes in the normal form of a foreign op, and back as text."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from convlab.core.tensors import NUMERIC_DTYPES, Tensor
from convlab.formats.containers.mlir.dense import read_dense, write_dense
from convlab.formats.containers.mlir.syntax import Dense, Verbatim, quote
from convlab.formats.containers.mlir.type_text import read_type, write_type

_MOST_BYTES = 8192  # of an attribute that holds axes, strides or paddings
_MOST_DEPTH = 8  # the deepest that a reader needs is a dictionary of lists of pairs
_ENUMERATION = re.compile(r"#tfl<\s*mirror_pad_attr\s+(\w+)\s*>")


def read_attribute(value: Any, depth: int = 0) -> Any:
    """What has no normal form stays as it is, for a reader that needs it to refuse."""
    if depth > _MOST_DEPTH:
        return None
    if isinstance(value, dict):
        return {key: read_attribute(entry, depth + 1) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return tuple(read_attribute(entry, depth + 1) for entry in value)
    if isinstance(value, Dense) and value.text.startswith("dense<"):
        held = read_type(value.type)
        if held.dtype in NUMERIC_DTYPES and held.least_bytes <= _MOST_BYTES:
            array = read_dense(value)
            return tuple(array.ravel().tolist()) if array.ndim else array.item()
    if isinstance(value, Verbatim) and value.startswith("array<i"):
        entries = re.findall(r"-?\d{1,19}|true|false", value.partition(":")[2])
        return tuple(int({"true": "1", "false": "0"}.get(entry, entry)) for entry in entries)
    if isinstance(value, Verbatim) and (word := _ENUMERATION.fullmatch(value)):
        return word[1]
    return value


def write_attribute(value: Any, integer: str = "i64") -> str:
    if isinstance(value, Verbatim):
        return value
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value} : {integer}" if integer else str(value)
    if isinstance(value, float):
        return f"{write_dense(np.array(value, 'float32'))[len('dense<') : -1]} : f32"
    if isinstance(value, np.ndarray):
        return f"{write_dense(value)} : {write_type(Tensor.of(value).type)}"
    if isinstance(value, Mapping):
        entries = (f"{key} = {write_attribute(value[key], integer)}" for key in sorted(value))
        return f"{{{', '.join(entries)}}}"
    return f"[{', '.join(write_attribute(entry, '') for entry in value)}]"
