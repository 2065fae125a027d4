"""What the readers share: their table, settings that must be constant, and vectors of sizes."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from convlab.core.execute import constant_value
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import op_of
from convlab.core.tensors import Array
from convlab.formats.dialects.onnx.table import OnnxOp
from convlab.formats.draft import Draft, Unsupported
from convlab.support.errors import FormatError

Reader: TypeAlias = Callable[[Draft, OnnxOp], str | Sequence[str]]
Entry: TypeAlias = int | str  # a number, or an int64 tensor that holds one or more

READERS: dict[str, Reader] = {}
_SETTING_BYTES = 1024  # more than any sizes, scales or bounds take


def reads(*names: str) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(names, reader))
        return reader

    return register


def operand(op: OnnxOp, index: int) -> str:
    return op.inputs[index] if index < len(op.inputs) else ""


def value_of(draft: Draft, tensor: str) -> Array | None:
    """The tensor's value, if it follows from constants and fixed sizes alone."""
    if (known := draft.known(tensor)) is not None:
        return known
    nodes, pending = dict[str, Node](), [tensor]
    while pending:
        if (name := pending.pop()) in nodes:
            continue
        node, held = draft.producers[name], draft.tensor(name)
        if (known := draft.known(name)) is not None:
            nodes[name] = Node(name, "Const", (), {"value": known}, quant=held.type.quant)
            continue
        is_data = held.type.static_shape is None or held.type.least_bytes > _SETTING_BYTES
        if node.opaque or op_of(node).role == "source" or (is_data and not held.constant):
            return None
        nodes.update(dict.fromkeys(node.outputs, node))
        pending += node.inputs
    return constant_value(Graph(dict.fromkeys(nodes.values()), [tensor]), tensor)


def settled(draft: Draft, sizes: str) -> str:
    """Sizes as a constant if inference cannot follow how they are worked out, as through floats."""
    if draft.tensor(sizes).value is None and (value := value_of(draft, sizes)) is not None:
        return draft.constant(value)
    return sizes


def constant(draft: Draft, tensor: str, what: str) -> Array:
    if (value := value_of(draft, tensor)) is None:
        raise Unsupported(f"expected constant {what}, found ones that are computed at run time")
    return value


def setting(draft: Draft, op: OnnxOp, index: int, key: str) -> list[int] | None:
    """Integers that older opsets have as an attribute, and newer ones as an operand."""
    if key in op.attrs:
        return op.ints(key)
    given = operand(op, index)
    return [*map(int, constant(draft, given, key).ravel())] if given else None


def axis_of(draft: Draft, x: str, axis: int, more: int = 0) -> int:
    rank = draft.rank(x) + more
    if not -rank <= axis < rank:
        raise FormatError(f"expected an axis from {-rank} to {rank - 1}, found {axis}")
    return axis % rank


def like(draft: Draft, x: str, number: npt.ArrayLike) -> Array:
    return np.array(number).astype(draft.type(x).dtype)


def cast(draft: Draft, x: str, dtype: str) -> str:
    if draft.type(x).dtype == dtype:
        return x
    if draft.producers[x].op == "Const":
        return draft.constant(draft.producers[x].attrs["value"].astype(dtype))
    return draft.op("Cast", x, DstT=dtype)


def weights(draft: Draft, tensor: str) -> str:
    """The tensor behind any Identity, with which PyTorch shares out equal weights."""
    while draft.producers[tensor].op == "Identity":
        tensor = draft.producers[tensor].inputs[0]
    return tensor


def length_of(draft: Draft, vector: str) -> int:
    shape = draft.type(vector).static_shape
    if shape is None or len(shape) != 1:
        raise Unsupported(f"expected a vector of fixed length, found {draft.type(vector)}")
    return shape[0]


def entries(draft: Draft, vector: str) -> list[Entry]:
    """Each entry of a vector of integers, as a number where that is known."""
    vector = settled(draft, vector)
    count, known = length_of(draft, vector), draft.tensor(vector).value
    if count > 64:
        raise FormatError(f"expected an entry or two for each axis, found {count}")
    vector = cast(draft, vector, "int64")
    return [
        size if isinstance(size, int) else _entry(draft, vector, at, count)
        for at, size in enumerate([None] * count if known is None else known.tolist())
    ]


def _entry(draft: Draft, vector: str, at: int, count: int) -> str:
    return vector if count == 1 else draft.op("Slice", vector, [at], [1])


def sizes_of(draft: Draft, x: str) -> list[Entry]:
    draft.rank(x)
    return entries(draft, draft.op("Shape", x, out_type="int64"))


def vector_of(draft: Draft, parts: Sequence[Entry]) -> str:
    pieces: list[str] = []
    for fixed, run in groupby(parts, lambda part: isinstance(part, int)):
        listed = list(run)
        pieces += [draft.constant(np.array(listed, "int64"))] if fixed else map(str, listed)
    if not pieces:
        return draft.constant(np.zeros(0, "int64"))
    return pieces[0] if len(pieces) == 1 else draft.op("ConcatV2", *pieces, 0)


def product_of(draft: Draft, parts: Sequence[Entry]) -> Entry:
    if all(isinstance(part, int) for part in parts):
        return int(np.prod([int(part) for part in parts], dtype=object))
    if len(parts) == 1:
        return parts[0]
    return draft.op("Prod", vector_of(draft, parts), [0], keep_dims=True)
