"""An op of another framework: the one record that passes between containers and dialects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from convlab.core.builder import Operand
from convlab.core.node import Node, Opaque
from convlab.core.op import OPS, REQUIRED
from convlab.core.tensors import Array, Quantization, TensorType
from convlab.formats.draft import Draft, Unsupported
from convlab.support.errors import FormatError

ABSENT = TensorType("(none)", None)  # the type of a value that stands for no operand

# Attributes that repeat the element type or the number of an op's results.
_RESULT_DTYPE = ("DstT", "out_type", "output_type")
_RESULT_COUNT = ("num", "num_split")
IMPLIED_BY_RESULTS = (*_RESULT_DTYPE, *_RESULT_COUNT)

# The kinds of those attributes whose default does not show one.
_KINDS: dict[str, Any] = {
    **dict.fromkeys(("block_size", *_RESULT_COUNT), int),
    **dict.fromkeys(("fused_ops", "ksize", "strides"), tuple),
    **dict.fromkeys(("DstT", "equation"), str),
    "shape": tuple | None,
    "value": np.ndarray,
}


@dataclass(frozen=True)
class ForeignOp:
    """`dialect` is "tf", "tfl" or "stablehlo", and `name` is the op's name within it.

    Attributes have the dialect's names, in snake case. A value is a number, a word (also for an
    enumeration or an element type), or a tuple or mapping of those.
    """

    dialect: str
    name: str
    inputs: Sequence[str]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    types: Sequence[TensorType] = ()  # of the results, as the container states them
    outputs: Sequence[str] = ()  # their names, if they have any yet
    operand_types: Sequence[TensorType] = ()  # as far as the container states them

    @property
    def type(self) -> TensorType:
        if len(self.types) != 1:
            raise FormatError(f"expected 1 result, found {len(self.types)}")
        return self.types[0]

    @property
    def quant(self) -> Quantization | None:
        return self.types[0].quant if self.types else None

    @property
    def implied_attrs(self) -> dict[str, Any]:
        """The attributes that follow from the results' types."""
        if not self.types:
            raise FormatError("expected a result, found none")
        dtypes = dict.fromkeys(_RESULT_DTYPE, self.types[0].dtype)
        return dtypes | dict.fromkeys(_RESULT_COUNT, len(self.types))

    def operands(self, required: int, optional: int = 0) -> list[str]:
        """The operands, with "" for each optional one that is left out."""
        if not required <= len(self.inputs) <= required + optional:
            raise FormatError(f"expected {required} operands, found {len(self.inputs)}")
        return [*self.inputs, *[""] * (required + optional - len(self.inputs))]

    def get(self, *keys: str, default: Any = REQUIRED) -> Any:
        """An attribute that goes by any of these names."""
        found = next((self.attrs[key] for key in keys if key in self.attrs), default)
        if found is REQUIRED:
            raise FormatError(f"the attribute {keys[0]!r} is missing")
        return found

    def ints(self, *keys: str, default: Any = REQUIRED) -> list[int]:
        return integers(self.get(*keys, default=default), keys[0])

    def number(self, *keys: str, default: Any = REQUIRED) -> int:
        values = self.ints(*keys, default=default)
        if len(values) != 1:
            raise FormatError(f"expected one integer for {keys[0]!r}, found {values}")
        return values[0]


# Adds convlab's nodes for an op and returns their results, or raises Unsupported.
Reader: TypeAlias = Callable[[Draft, ForeignOp], str | Sequence[str]]
# Adds a dialect's ops for a node and returns their results, or raises Unsupported.
Lowering: TypeAlias = Callable[[Draft, Node], str | Sequence[str]]


def integers(value: Any, what: str) -> list[int]:
    """The flat entries of a number, a tuple or a tuple of pairs."""
    rows = value if isinstance(value, tuple) else [value]
    flat = [entry for row in rows for entry in (row if isinstance(row, tuple) else [row])]
    if not all(isinstance(entry, int) and abs(entry) < 2**63 for entry in flat):
        raise FormatError(f"expected integers for {what!r}")
    return [*map(int, flat)]


def is_splat(array: Array) -> bool:
    bits = array.view(f"u{array.itemsize}")  # 0.0 and -0.0 differ, and a NaN equals itself
    return bool(array.size and (not any(array.strides) or (bits == bits.flat[0]).all()))


def checked_attrs(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the given attributes that are among an op's `defaults`, each of the right kind."""
    attrs = {key: given[key] for key in defaults if key in given}
    for key, value in attrs.items():
        kind = _KINDS.get(key, type(defaults[key]))
        if kind is float and isinstance(value, int):
            attrs[key] = float(value)
        elif not isinstance(value, kind):
            raise FormatError(f"the attribute {key!r} cannot be {value!r:.80}")
        elif kind is tuple and key != "fused_ops":
            attrs[key] = tuple(integers(value, key))
    return attrs


def typed_attrs(node: Node) -> dict[str, Any]:
    """A node's attributes for a file, in which a 6 is no 6.0 and a 1 is not true."""
    kinds = {key: type(default) for key, default in OPS[node.op].attrs.items()}
    return {
        key: kinds[key](value) if kinds[key] in (float, int, bool) else value
        for key, value in node.attrs.items()
    }


def add_native(
    draft: Draft, op: ForeignOp, name: str, inputs: Sequence[Operand], **more: Any
) -> Sequence[str]:
    """Add convlab's op `name`, with the results of `op` and those of its attributes that apply."""
    known, quant = OPS[name], op.quant
    attrs = checked_attrs(known.attrs, {**op.implied_attrs, **op.attrs, **more})
    outputs = tuple(op.outputs) or (name,) * len(op.types)
    operands = tuple(
        x if isinstance(x, str) else draft.constant(x, f"{outputs[0]}/operand") for x in inputs
    )
    moved = [draft.type(x).quant for x in operands[known.data]] if known.role == "move" else []
    if moved and all(given and (given == quant or given.axis is not None) for given in moved):
        quant = None  # a move passes its operands' quantization on by itself
    return draft.append(Node(outputs[0], name, operands, attrs, outputs, quant))


def read_quantize(draft: Draft, op: ForeignOp) -> Sequence[str]:
    if not op.quant:
        raise Unsupported("its type is not a uniform quantization of f32")
    return add_native(draft, op, "Quantize", op.inputs)


def read_dequantize(draft: Draft, op: ForeignOp) -> Sequence[str]:
    """Files also use this op to widen weights that they store as float16."""
    held = draft.type(op.operands(1)[0])
    if not held.quant and not held.is_float:
        raise Unsupported("its type is not a uniform quantization of f32")
    return add_native(draft, op, "Dequantize" if held.quant else "Cast", op.inputs)


def emit(draft: Draft, op: ForeignOp) -> Sequence[str]:
    """Add a lowered op as an opaque node, for a container to encode with that node's tensors."""
    outputs = tuple(op.outputs) or (op.name,) * len(op.types)
    opaque = Opaque(op.dialect, tuple(op.types), op)
    label = f"{op.dialect}.{op.name}"
    return draft.append(Node(outputs[0], label, tuple(op.inputs), {}, outputs, opaque=opaque))
