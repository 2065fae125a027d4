"""Writing the tf dialect, which also takes what the other dialects cannot say."""

from collections.abc import Callable, Sequence
from typing import Any

from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.core.sizes import unknown
from convlab.core.tensors import Array, Tensor, TensorType
from convlab.formats.legalize import (
    Expansion,
    legalize,
    tensorflow_activations,
    tensorflow_padding,
    unfuse,
)
from convlab.formats.mlir.exporter import Dialect, Exporter
from convlab.formats.mlir.importer import TOLD_BY_TYPES
from convlab.formats.mlir.outline import through_floats
from convlab.formats.mlir.syntax import Verbatim
from convlab.formats.mlir.type_text import write_dtype, write_type

_CASTS = {"Quantize": "quant.qcast", "Dequantize": "quant.dcast"}


def _unfuse_unless_tensorflow_has_it(b: Expansion, node: Node) -> str | None:
    fused = node.attrs.get("fused_ops", ())
    if node.op == "_FusedConv2D" and "BiasAdd" in fused and "ReluN1To1" not in fused:
        return None if b.type(node.inputs[0]).is_float else unfuse(b, node)
    return unfuse(b, node)


def stated(node: Node) -> dict[str, Any]:
    """The attributes that MLIR spells out, where a 6 is no 6.0 and a 1 is not true."""
    kinds = {key: type(default) for key, default in OPS[node.op].attrs.items()}
    return {
        key: kinds[key](value) if kinds[key] in (float, bool) else value
        for key, value in node.attrs.items()
        if key not in TOLD_BY_TYPES
    }


def tf_op(out: Exporter, node: Node) -> Sequence[str]:
    attrs, types = stated(node), out.types_of(node)
    if "3D" in node.op and not attrs.get("explicit_paddings"):
        attrs.pop("explicit_paddings", None)
    if node.op == "_FusedConv2D":
        attrs["TArgs"] = [Verbatim(write_dtype(types[0].dtype))]
        attrs |= {"num_args": 1, "operandSegmentSizes": Verbatim("array<i32: 1, 1, 1, 0>")}
    if node.op == "FusedBatchNormV3":  # its other results are for training
        statistics = TensorType(out.type(node.inputs[1]).dtype, (unknown("?"),))
        types += [statistics] * 4 + [TensorType(statistics.dtype, None)]
    name = _CASTS.get(node.op, f"tf.{node.op}")
    return out.generic(name, node.inputs, attrs, types)[: len(node.outputs)]


def signless(value: Array) -> Array:
    """Stored values as MLIR has them."""
    return value.view(value.dtype.name.removeprefix("u"))


def _constant(name: str, literal: Callable[[Array], str], tensor: Tensor) -> list[str]:
    assert tensor.value is not None
    if not tensor.type.quant:
        held = write_type(tensor.type)
        return [f'{name} = "tf.Const"() {{value = {literal(tensor.value)}}} : () -> {held}']
    stored = Tensor.of(signless(tensor.value))
    cast = f"quant.scast {name}$stored : {write_type(stored.type)} to {write_type(tensor.type)}"
    return [*_constant(f"{name}$stored", literal, stored), f"{name} = {cast}"]


TF = Dialect(
    "tf",
    lambda graph: legalize(
        graph, _unfuse_unless_tensorflow_has_it, tensorflow_padding, tensorflow_activations
    ),
    (through_floats, tf_op),
    _constant,
)
