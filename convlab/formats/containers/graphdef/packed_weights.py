"""Weights that TensorFlow's tools store in 8 or 16 bits, behind a Dequantize with their range."""

import copy
from collections.abc import Mapping

import numpy as np

from convlab.core.tensors import Array, round_away
from convlab.formats.containers.graphdef.values import (
    DTYPE_CODES,
    Proto,
    declared_dtypes,
    dtype_name,
    read_tensor,
    write_attr,
)
from convlab.formats.containers.graphdef.wiring import split_name

_PACKED = ("quint8", "qint8", "quint16", "qint16")
_FLOAT = DTYPE_CODES["float32"]


def unpacked(nodes: list[Proto]) -> list[Proto]:
    """The nodes, in which each such Dequantize is a Cast of plain integers, a Mul and an AddV2."""
    by_name, result, replaced = {node.name: node for node in nodes}, [], set[str]()
    for node in nodes:
        try:
            spelled = _spelled_out(node, by_name) if node.op == "Dequantize" else []
        except (LookupError, ValueError, OverflowError):  # damaged; it stays an unknown op
            spelled = []
        if spelled and not any(new.name in by_name for new in spelled[:-1]):
            replaced.update(split_name(name)[0] for name in node.input)
            result += spelled
        else:
            result.append(node)
    if replaced:
        replaced -= {split_name(name.lstrip("^"))[0] for node in result for name in node.input}
    return [node for node in result if node.name not in replaced]


def _spelled_out(node: Proto, by_name: Mapping[str, Proto]) -> list[Proto]:
    sources = [by_name[split_name(name)[0]] for name in node.input]
    if [source.op for source in sources] != ["Const"] * 3:
        return []
    stored, *ends = (copy.deepcopy(source.attr["value"].tensor) for source in sources)
    kind = dtype_name(stored.dtype)
    if kind not in _PACKED or declared_dtypes(node, "dtype") not in ([], ["float32"]):
        return []
    if any(end.dtype != _FLOAT for end in ends):
        return []
    stored.dtype = DTYPE_CODES[kind[1:]]
    integers, low, high = (read_tensor(tensor, f"node {node.name!r}") for tensor in (stored, *ends))
    shape = [1] * integers.ndim
    if "axis" in node.attr and (axis := node.attr["axis"].i) != -1:
        shape[axis] = integers.shape[axis]
    scale, offset = _scale_and_offset(node, integers.dtype, low.reshape(shape), high.reshape(shape))

    def made(name: str, op: str, *inputs: str, **types: int) -> Proto:
        new = type(node)(name=node.name + name, op=op, input=[node.name + x for x in inputs])
        for key, code in types.items():
            new.attr[key].type = code
        return new

    def constant(name: str, value: Array) -> Proto:
        new = made(name, "Const", dtype=DTYPE_CODES[value.dtype.name])
        write_attr(new.attr["value"], value)
        return new

    return [
        constant("/stored", integers),
        constant("/scale", np.asarray(scale, "float32")),
        constant("/offset", np.asarray(offset, "float32")),
        made("/steps", "Cast", "/stored", SrcT=stored.dtype, DstT=_FLOAT),
        made("/scaled", "Mul", "/steps", "/scale", T=_FLOAT),
        made("", "AddV2", "/scaled", "/offset", T=_FLOAT),
    ]


@np.errstate(all="ignore")
def _scale_and_offset(node: Proto, dtype: np.dtype, low: Array, high: Array) -> tuple[Array, Array]:
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    mode = node.attr["mode"].s if "mode" in node.attr else b"MIN_COMBINED"
    if mode == b"SCALED":
        narrow = "narrow_range" in node.attr and node.attr["narrow_range"].b
        scale = np.maximum(low / (least + narrow), high / most) if least else high / most
        return scale, np.zeros_like(scale)
    scale = (high - low) / (most - least)
    if mode == b"MIN_FIRST":  # the range is moved so that 0 is one of its values
        low = np.where(scale == 0, low, round_away(low / scale).astype("float32") * scale)
    elif mode != b"MIN_COMBINED":
        raise ValueError(mode)
    return scale, low - least * scale
