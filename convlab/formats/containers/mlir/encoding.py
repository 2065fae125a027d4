"""Each dialect's lowering, with what MLIR's text adds to it: constants, and ops as text."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from convlab.core.node import Node
from convlab.core.sizes import unknown
from convlab.core.tensors import Array, Tensor, TensorType
from convlab.formats.containers.mlir.attributes import write_attribute
from convlab.formats.containers.mlir.carried import Spelling, from_text, holes, spelled
from convlab.formats.containers.mlir.custom_forms import write_custom_form
from convlab.formats.containers.mlir.exporter import Dialect, Module
from convlab.formats.containers.mlir.outline import as_composite, through_floats
from convlab.formats.containers.mlir.syntax import Verbatim
from convlab.formats.containers.mlir.type_text import write_dtype, write_type
from convlab.formats.dialects.foreign import ABSENT, IMPLIED_BY_RESULTS, ForeignOp, emit
from convlab.formats.dialects.litert import fusion
from convlab.formats.dialects.litert import lowering as litert
from convlab.formats.dialects.litert.layers import Options
from convlab.formats.dialects.stablehlo import lowering as stablehlo
from convlab.formats.dialects.tensorflow import lowering as tensorflow
from convlab.formats.draft import Draft

_CASTS = {"Quantize": "qcast", "Dequantize": "dcast"}


def spelling_of(op: ForeignOp) -> Spelling:
    if custom := write_custom_form(op):
        return from_text(*custom)
    name, integer = op.name, "i64"
    attrs = {key: value for key, value in op.attrs.items() if key not in IMPLIED_BY_RESULTS}
    if op.dialect == "tfl":
        name, integer = op.name.lower(), "i32"
        if op.name == "UNPACK":
            attrs["num"] = len(op.types)
        elif op.name == "QUANTIZE":
            attrs["qtype"] = Verbatim(write_type(op.type))
        elif op.name == "MIRROR_PAD":
            attrs["mode"] = Verbatim(f"#tfl<mirror_pad_attr {attrs['mode']}>")
    listed = f" {write_attribute(attrs, integer)}" * bool(attrs)
    return from_text(f'"{op.dialect}.{name}"({holes(len(op.inputs))}){listed}')


def _tf_op(_: Module, draft: Draft, node: Node) -> Sequence[str]:
    """The tf dialect also takes what the others cannot say."""
    op = tensorflow.lower(node, draft.result_types(node))
    if node.op in _CASTS:
        op = replace(op, dialect="quant", name=_CASTS[node.op], attrs={})
    elif node.op == "_FusedConv2D":
        operands = {
            "TArgs": [Verbatim(write_dtype(op.type.dtype))],
            "num_args": 1,
            "operandSegmentSizes": Verbatim("array<i32: 1, 1, 1, 0>"),
        }
        op = replace(op, attrs={**op.attrs, **operands})
    elif node.op == "FusedBatchNormV3":  # its other results are for training
        statistics = TensorType(draft.type(node.inputs[1]).dtype, (unknown("?"),))
        types = [op.type, *[statistics] * 4, TensorType(statistics.dtype, None)]
        op = replace(op, types=types, outputs=())
    return emit(draft, op)[: len(node.outputs)]


def _no_value(draft: Draft) -> Sequence[str]:
    return draft.append(spelled('"tfl.no_value"() {value}', [], ("none",), [ABSENT]))


def _tfl_op(_: Module, draft: Draft, node: Node) -> Sequence[str]:
    lowered = litert.lower(draft, node, Options(runnable=False, no_bias=_no_value))
    return emit(draft, litert.as_operator(draft, lowered)) if isinstance(lowered, Node) else lowered


def _stablehlo_op(_: Module, draft: Draft, node: Node) -> str | Sequence[str]:
    return stablehlo.lower(draft, node)


def _signless(value: Array) -> Array:
    """Stored values as MLIR has them."""
    return value.view(value.dtype.name.removeprefix("u"))


def _tf_constant(name: str, literal: Callable[[Array], str], tensor: Tensor) -> list[str]:
    assert tensor.value is not None
    if not tensor.type.quant:
        held = write_type(tensor.type)
        return [f'{name} = "tf.Const"() {{value = {literal(tensor.value)}}} : () -> {held}']
    stored = Tensor.of(_signless(tensor.value))
    cast = f"quant.scast {name}$stored : {write_type(stored.type)} to {write_type(tensor.type)}"
    return [*_tf_constant(f"{name}$stored", literal, stored), f"{name} = {cast}"]


def _tfl_constant(name: str, literal: Callable[[Array], str], tensor: Tensor) -> list[str]:
    assert tensor.value is not None
    held = write_type(tensor.type)
    if not tensor.type.quant:
        return [f'{name} = "tfl.pseudo_const"() {{value = {literal(tensor.value)}}} : () -> {held}']
    attrs = f"{{qtype = {held}, value = {literal(_signless(tensor.value))}}}"
    return [f'{name} = "tfl.pseudo_qconst"() {attrs} : () -> {held}']


def _stablehlo_constant(name: str, literal: Callable[[Array], str], tensor: Tensor) -> list[str]:
    assert tensor.value is not None
    if not tensor.type.quant:
        return [f"{name} = stablehlo.constant {literal(tensor.value)}"]
    stored, held = literal(_signless(tensor.value)), write_type(tensor.type)
    return [f"{name} = stablehlo.constant() {{value = {stored}}} : () -> {held}"]


DIALECTS = [
    Dialect(
        "tf", partial(tensorflow.prepare, runnable=False), (through_floats, _tf_op), _tf_constant
    ),
    Dialect("tfl", fusion.prepare, (_tfl_op, through_floats, _tf_op), _tfl_constant),
    Dialect(
        "stablehlo",
        stablehlo.prepare,
        (through_floats, as_composite, _stablehlo_op, _tf_op),
        _stablehlo_constant,
    ),
]
