"""One of TensorFlow's ops as convlab's nodes.

It needs no draft, since a GraphDef lists its nodes in any order and states few of their types.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from convlab.core.conv import CONV_OPS
from convlab.core.node import Node
from convlab.core.op import OPS, REQUIRED
from convlab.formats.dialects.foreign import ForeignOp, checked_attrs
from convlab.formats.dialects.tensorflow import table
from convlab.formats.draft import Unsupported
from convlab.ops.activations import ACTIVATIONS
from convlab.support.errors import FormatError

_LAYOUTS = ("NHWC", "NCHW", "NDHWC", "NCDHW")
_FUSABLE = [("BiasAdd",), *(("BiasAdd", name) for name in ACTIVATIONS)]
_SQUARE_BLOCK_OPS = ("SpaceToBatch", "BatchToSpace")


def read(op: ForeignOp) -> list[Node]:
    """Nodes that compute `op.outputs`. Further tensors have a # in their names, as no file's do.

    Unsupported if convlab lacks the op or this variant of it; FormatError if it is damaged.
    """
    name, inputs, outputs = table.native_name(op.name), list(op.inputs), tuple(op.outputs)
    if name is None:
        raise Unsupported
    if op.name == "ReadVariableOp" and any(t.dtype != op.type.dtype for t in op.operand_types):
        raise Unsupported  # only freezing puts the value in the variable's place
    if op.name == "IdentityN":
        return [Node(y, "Identity", (x,)) for x, y in zip(inputs, outputs)]
    attrs = {} if op.name in table.PASS_THROUGH else _attributes(op, name)
    if name == "_FusedMatMul":
        return _fused_matmul(op, attrs)
    added = []
    if op.name == "Concat":  # its axis comes first
        inputs = [*inputs[1:], *inputs[:1]]
    elif op.name == "Gather" or op.name in _SQUARE_BLOCK_OPS:  # their successors take one more
        value = np.array(0 if op.name == "Gather" else [attrs.pop("block_size")] * 2, "int32")
        added = [Node(f"{outputs[0]}#operand", "Const", (), {"value": value})]
        inputs.insert(2 if op.name == "Gather" else 1, added[0].name)
    return [*added, Node(outputs[0], name, tuple(inputs), attrs, outputs)]


def _attributes(op: ForeignOp, name: str) -> dict[str, Any]:
    defaults = {"block_size": REQUIRED} if op.name in _SQUARE_BLOCK_OPS else OPS[name].attrs
    if name == "_FusedMatMul":
        defaults = {**defaults, "fused_ops": REQUIRED}
    if name == "FusedBatchNormV3" and (op.get("is_training", default=True) or op.outputs[1:]):
        raise Unsupported("it computes its statistics from the batch")
    for key, value in op.attrs.items():
        if key in table.FIXED_ATTRS:
            if value != table.FIXED_ATTRS[key]:
                raise Unsupported(f"convlab has it with {key} = {table.FIXED_ATTRS[key]} only")
        elif key not in defaults and key not in table.IGNORED_ATTRS:
            raise Unsupported(f"convlab does not know its attribute {key!r}")
    for key, default in defaults.items():
        if default is REQUIRED or key in ("strides", "padding"):
            op.get(key)
    attrs = checked_attrs(defaults, op.attrs)
    _require_known_variant(op, name, attrs)
    return attrs


def _require_known_variant(op: ForeignOp, name: str, attrs: Mapping[str, Any]) -> None:
    layout, ksize = attrs.get("data_format", "NHWC"), attrs.get("ksize", ())
    if layout not in _LAYOUTS or ("block_size" in attrs and layout != "NHWC"):
        raise Unsupported(f"convlab does not have it for the layout {layout}")
    if ksize[1:] and ksize[1 if layout.startswith("NC") else -1] != 1:
        raise Unsupported("it pools across channels")
    if "fused_ops" in attrs and attrs["fused_ops"] not in _FUSABLE:
        raise Unsupported("convlab fuses only a bias and Relu, Relu6 or Elu")
    if op.name == "Div" and not op.type.is_float:
        raise Unsupported("it divides integers")
    if op.name == "BatchMatMulV3" and any(t.dtype != op.type.dtype for t in op.operand_types):
        raise Unsupported("its operands and its result differ in element type")
    for weights in op.operand_types[1:2] if name in CONV_OPS else ():
        if weights.shape is None or not all(isinstance(n, int) for n in weights.shape[:-2]):
            raise Unsupported("the size of its kernel is not fixed")


def _fused_matmul(op: ForeignOp, attrs: dict[str, Any]) -> list[Node]:
    """convlab's op of this name is the one on integers, so the parts become nodes of their own."""
    if len(op.outputs) != 1:
        raise FormatError(f"expected 1 result, found {len(op.outputs)}")
    (a, b, bias), (result,) = op.operands(3), op.outputs
    _, *activation = attrs.pop("fused_ops")
    product, biased = f"{result}#product", f"{result}#biased" if activation else result
    return [
        Node(product, "MatMul", (a, b), attrs),
        Node(biased, "BiasAdd", (product, bias)),
        *(Node(result, name, (biased,)) for name in activation),
    ]
