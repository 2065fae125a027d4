"""What a dialect's reader works with: one use of an op, and the graph that it is added to."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from convlab.core.graph import placeholder
from convlab.core.op import OPS, REQUIRED
from convlab.core.tensors import NUMERIC_DTYPES, Quantization, TensorType
from convlab.formats.mlir.dense import is_elided, read_dense
from convlab.formats.mlir.syntax import Dense
from convlab.formats.mlir.translation import Translation, Unsupported
from convlab.formats.mlir.type_text import read_type, write_type
from convlab.support.errors import FormatError

# Attributes that MLIR leaves out, since they repeat the results' element type or their number.
TOLD_BY_TYPES = {"DstT": str, "out_type": str, "output_type": str, "num": int, "num_split": int}
_MOST_ENTRIES = 1024  # of an attribute that holds axes, strides or paddings


@dataclass(frozen=True)
class Use:
    """An operation with its operands resolved to tensors and its declared result types read."""

    name: str
    inputs: list[str]
    attrs: dict[str, Any]
    literals: list[Any]
    types: list[TensorType]

    @property
    def type(self) -> TensorType:
        if len(self.types) != 1:
            raise FormatError(f"expected 1 result, found {len(self.types)}")
        return self.types[0]

    @property
    def quant(self) -> Quantization | None:
        return self.types[0].quant if self.types else None

    def operands(self, count: int) -> list[str]:
        if len(self.inputs) != count:
            raise FormatError(f"expected {count} operands, found {len(self.inputs)}")
        return self.inputs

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


Reader: TypeAlias = Callable[[Translation, Use], str | Sequence[str]]


def integers(value: Any, what: str) -> list[int]:
    """The flat entries of a number, a list, a list of pairs, a dense literal or an array<...>."""
    if isinstance(value, Dense) and read_type(value.type).least_bytes <= 8 * _MOST_ENTRIES:
        value = read_dense(value).ravel().tolist()
    elif isinstance(value, str) and value.startswith("array<i"):
        entries = re.findall(r"-?\d{1,19}|true|false", value.partition(":")[2])
        value = [int({"true": "1", "false": "0"}.get(entry, entry)) for entry in entries]
    rows = value if isinstance(value, list | tuple) else [value]
    flat = [entry for row in rows for entry in (row if isinstance(row, list) else [row])]
    if not all(isinstance(entry, int) and abs(entry) < 2**63 for entry in flat):
        raise FormatError(f"expected integers for {what!r}")
    return [*map(int, flat)]


def attributes(op: str, given: dict[str, Any]) -> dict[str, Any]:
    """Those of the given attributes that one of convlab's ops has, each checked for its kind."""
    attrs = {}
    for key, default in OPS[op].attrs.items():
        if (value := given.get(key)) is None:
            continue
        if key == "fused_ops" and isinstance(value, list):
            value = [entry if isinstance(entry, str) else "?" for entry in value]
        elif isinstance(default, tuple) or isinstance(value, list):
            value = integers(value, key)
        elif isinstance(default, float) and isinstance(value, Dense):
            value = float(read_dense(value).item())
        elif isinstance(default, float) and isinstance(value, int):
            value = float(value)
        kind = list if isinstance(default, tuple) else type(default)
        if not isinstance(value, (list, str, int) if default is REQUIRED else kind):
            raise FormatError(f"expected a value such as {default!r} for {key!r}")
        attrs[key] = value
    return attrs


def native(draft: Translation, use: Use, op: str, inputs: Sequence[Any], **more: Any) -> list[str]:
    """Add one of convlab's ops. Those attributes of the use that it has go with it."""
    if not use.types:
        raise FormatError("expected a result, found none")
    told = {
        key: use.types[0].dtype if kind is str else len(use.types)
        for key, kind in TOLD_BY_TYPES.items()
    }
    attrs = attributes(op, use.attrs | told | more)
    # Only a move that keeps its operand's quantization leaves it unsaid.
    data = inputs[OPS[op].data][:1]
    inherited = [draft.type(x).quant for x in data if isinstance(x, str)]
    kept = OPS[op].role == "move" and any(
        q and (q == use.quant or q.axis is not None) for q in inherited
    )
    return draft.ops(op, inputs, attrs, len(use.types), None if kept else use.quant)


def constant(draft: Translation, use: Use) -> str:
    """The constants of all dialects. One whose values were left out becomes an input."""
    value, held = use.get("value", default=next(iter(use.literals), None)), use.type
    if not isinstance(value, Dense) or held.dtype not in NUMERIC_DTYPES:
        raise Unsupported
    if is_elided(value):
        return draft.place(placeholder(draft.fresh("elided")[0], held))[0]
    if not value.text.startswith("dense<"):
        raise Unsupported("it is a sparse constant")
    array = read_dense(value if value.type else Dense(value.text, write_type(held)))
    if held.quant and array.dtype.name.removeprefix("u") == held.dtype.removeprefix("u"):
        return draft.constant(array.view(held.dtype), quant=held.quant)  # storage has no sign
    return draft.constant(array)
