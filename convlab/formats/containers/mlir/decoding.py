"""A parsed operation as a foreign op, handed to the reader of its dialect."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from convlab.core.builder import Operand
from convlab.core.graph import placeholder
from convlab.core.op import OPS
from convlab.core.tensors import NUMERIC_DTYPES, TensorType
from convlab.formats.containers.mlir.attributes import read_attribute
from convlab.formats.containers.mlir.calls import own_op
from convlab.formats.containers.mlir.custom_forms import in_signature_order, read_custom_attrs
from convlab.formats.containers.mlir.dense import is_elided, read_dense
from convlab.formats.containers.mlir.syntax import Dense, Operation, Verbatim
from convlab.formats.containers.mlir.type_text import write_type
from convlab.formats.dialects.foreign import (
    ABSENT,
    ForeignOp,
    add_native,
    read_dequantize,
    read_quantize,
)
from convlab.formats.dialects.litert import reader as litert
from convlab.formats.dialects.stablehlo import reader as stablehlo
from convlab.formats.dialects.tensorflow import reader as tensorflow
from convlab.formats.dialects.tensorflow.table import native_name
from convlab.formats.draft import Draft, Unsupported
from convlab.support.errors import FormatError

_STABLEHLO = ("stablehlo", "mhlo", "chlo")
_QUANT = ("quant", "quantfork", "quantization")
_QUANT_CASTS = {"qcast": read_quantize, "dcast": read_dequantize}
CONSTANTS = (
    *("tf.Const", "arith.constant", "constant", "std.constant"),
    *("tfl.pseudo_const", "tfl.pseudo_qconst"),
    *(f"{dialect}.constant" for dialect in _STABLEHLO),
)
_CALLS = ("call", "func.call", "stablehlo.composite", "mhlo.composite")
_ANNOTATIONS = ("attr_map", "device", "name", "operandSegmentSizes", "operand_segment_sizes")


def read_operation(
    draft: Draft, operation: Operation, inputs: list[str], types: list[TensorType], elided: set[str]
) -> str | Sequence[str]:
    """Add the operation's nodes and return its results, or the first of them.

    `elided` collects the inputs that stand for constants whose values the text leaves out.
    """
    dialect, _, name = operation.name.partition(".")
    outputs = [f"#{index}" for index in range(len(types))]  # the draft names them after its stem
    op = ForeignOp(dialect, name, inputs, {}, types, outputs, [*map(draft.type, inputs)])
    if operation.name in CONSTANTS:
        return _constant(draft, operation, op.type, elided)
    if operation.name in _CALLS:
        return _marked_call(draft, operation, op)
    if operation.name in ("tensor.cast", "quantfork.stats"):
        return op.operands(1)
    if dialect in _QUANT and name == "scast":
        return _storage_cast(draft, op, elided)
    if dialect in _QUANT and name in _QUANT_CASTS:
        return _QUANT_CASTS[name](draft, op)
    if dialect == "tf" and native_name(name):
        return _tensorflow(draft, op, read_attribute(operation.attrs))
    if dialect == "tfl":
        return _litert(draft, op, read_attribute(operation.attrs))
    if dialect in _STABLEHLO:
        attrs = read_attribute(operation.attrs)
        attrs |= read_custom_attrs(name, attrs, operation)
        inputs = in_signature_order(operation, inputs)
        return stablehlo.read(draft, replace(op, dialect="stablehlo", inputs=inputs, attrs=attrs))
    raise Unsupported


def _is_type(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_type, value))
    return isinstance(value, Verbatim) or (isinstance(value, str) and value.startswith("tfdtype$"))


def _tensorflow(draft: Draft, op: ForeignOp, attrs: dict[str, Any]) -> Sequence[str]:
    """Annotations are left out, and so are attributes that repeat the signature's types."""
    if native_name(op.name) == "Placeholder":
        return (_input(draft, "x", op.type),)
    if native_name(op.name) == "FusedBatchNormV3":  # its other results are for training
        op = replace(op, types=op.types[:1], outputs=op.outputs[:1])
    attrs = {
        key: value
        for key, value in attrs.items()
        if not (key[:1] == "_" or "." in key or key in _ANNOTATIONS or _is_type(value))
    }
    types, added = dict(zip(op.outputs, op.types)), dict[str, str]()
    for node in tensorflow.read(replace(op, attrs=attrs | op.implied_attrs)):
        stated = [types.get(name, replace(op.types[0], quant=None)) for name in node.outputs]
        part = replace(op, attrs=node.attrs, types=stated, outputs=node.outputs)
        inputs = [added.get(name, name) for name in node.inputs]
        added.update(zip(node.outputs, add_native(draft, part, node.op, inputs)))
    return [added[name] for name in op.outputs]


def _litert(draft: Draft, op: ForeignOp, attrs: dict[str, Any]) -> Sequence[str]:
    """A convolution here must have a bias, so zeros are only a way to say that it has none."""
    inputs = op.inputs[:-1] if ABSENT in op.operand_types[-1:] else op.inputs
    op = replace(op, name=op.name.upper(), inputs=inputs, attrs=attrs)
    return litert.read(draft, op, drop_zero_bias=True)


def _input(draft: Draft, name: str, held: TensorType) -> str:
    return draft.add_node(placeholder(draft.fresh(name)[0], held))[0]


def _elided_input(draft: Draft, held: TensorType, elided: set[str]) -> str:
    name = _input(draft, "elided", held)
    elided.add(name)
    return name


def _constant(draft: Draft, operation: Operation, held: TensorType, elided: set[str]) -> str:
    """One whose values were left out becomes an input."""
    value = operation.attrs.get("value", next(iter(operation.literals), None))
    if not isinstance(value, Dense) or held.dtype not in NUMERIC_DTYPES:
        raise Unsupported
    if is_elided(value):
        return _elided_input(draft, held, elided)
    if not value.text.startswith("dense<"):
        raise Unsupported("it is a sparse constant")
    array = read_dense(value if value.type else Dense(value.text, write_type(held)))
    if held.quant and array.dtype.name.removeprefix("u") == held.dtype.removeprefix("u"):
        return draft.constant(array.view(held.dtype), quant=held.quant)  # storage has no sign
    return draft.constant(array)


def _storage_cast(draft: Draft, op: ForeignOp, elided: set[str]) -> str:
    (x,) = op.operands(1)
    if x in elided:
        return _elided_input(draft, op.type, elided)
    if (value := draft.known(x)) is None or not op.quant:
        raise Unsupported("it reads the stored integers of a tensor that is no constant")
    if value.dtype.name.removeprefix("u") != op.type.dtype.removeprefix("u"):
        raise FormatError(f"expected storage of {op.type.dtype}, found {value.dtype}")
    return draft.constant(value.view(op.type.dtype), quant=op.quant)


def _marked_call(draft: Draft, operation: Operation, op: ForeignOp) -> Sequence[str]:
    """A call that the writer put for an op which the dialect lacks."""
    name = own_op(operation.attrs, operation.literals)
    attrs = operation.attrs.get("composite_attributes", {})
    if name is None or name not in OPS or not isinstance(attrs, dict):
        raise Unsupported("its function has no body here")
    inputs: list[Operand] = list(op.inputs)
    for index in range(len(inputs) + len(attrs)):
        if isinstance(literal := attrs.get(f"operand_{index}"), Dense):
            inputs.insert(index, read_dense(literal))
    return add_native(draft, replace(op, attrs=read_attribute(attrs)), name, inputs)
