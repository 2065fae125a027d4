"""A NodeDef in convlab's vocabulary, if it can be said in it."""

from typing import Any

import numpy as np

from convlab.core.node import Node
from convlab.core.op import OPS, REQUIRED
from convlab.core.tensors import NUMERIC_DTYPES
from convlab.formats.graphdef.values import Proto, declared_dtypes, dtype_name, read_attr
from convlab.ops.activations import ACTIVATIONS

_PASS_THROUGH = (
    *("CheckNumerics", "EnsureShape", "IdentityN", "PlaceholderWithDefault", "PreventGradient"),
    *("ReadVariableOp", "Snapshot", "StopGradient"),
)
ALIASES = {
    **dict.fromkeys(_PASS_THROUGH, "Identity"),
    "Add": "AddV2",
    "BatchMatMul": "BatchMatMulV2",
    "BatchMatMulV3": "BatchMatMulV2",
    "BatchToSpace": "BatchToSpaceND",
    "BiasAddV1": "BiasAdd",
    "Concat": "ConcatV2",
    "Div": "RealDiv",
    "FusedBatchNorm": "FusedBatchNormV3",
    "FusedBatchNormV2": "FusedBatchNormV3",
    "Gather": "GatherV2",
    "Inv": "Reciprocal",
    "PlaceholderV2": "Placeholder",
    "SpaceToBatch": "SpaceToBatchND",
}
# Attributes that have no effect on a result, or that the operands imply.
_HINTS = frozenset(
    [
        *("N", "num_args", "num_host_args", "use_cudnn_on_gpu", "validate_indices"),
        *("grad_a", "grad_b", "grad_x", "grad_y", "exponential_avg_factor"),
        *("epsilon", "leakyrelu_alpha"),  # of fused ops that are not translated
    ]
)
# Attributes that convlab has with one value only.
_ASSUMED = {
    "Truncate": False,
    "incompatible_shape_error": True,
    "filter_format": "HWIO",
    "is_training": False,
    "batch_dims": 0,
}
_LAYOUTS = ("NHWC", "NCHW", "NDHWC", "NCDHW")


def known_attrs(definition: Proto, results_read: int) -> dict[str, Any] | None:
    """The attributes for convlab's op of the same meaning, or None if there is no such op.

    ValueError if an attribute is missing or damaged.
    """
    op = OPS.get(ALIASES.get(definition.op, definition.op))
    types = {key: declared_dtypes(definition, key) for key in definition.attr}
    if op is None or not (op.name == "Placeholder" or _is_numeric(definition, types)):
        return None
    if definition.op in _PASS_THROUGH:
        return {}
    attrs = {
        key: read_attr(definition.attr[key], f"node {definition.name!r}")
        for key in types
        if key in op.attrs or not (key.startswith("_") or key in _HINTS or types[key])
    }
    if op.name == "FusedBatchNormV3" and (attrs.get("is_training", True) or results_read > 1):
        return None
    if any(attrs.pop(key) != value for key, value in _ASSUMED.items() if key in attrs):
        return None
    old_block = definition.op in ("SpaceToBatch", "BatchToSpace")
    expected = {"block_size": REQUIRED} if old_block else op.attrs
    if not attrs.keys() <= expected.keys():
        return None
    for key, default in expected.items():
        if key not in attrs and (default is REQUIRED or key in ("strides", "padding")):
            raise ValueError(f"the attribute {key!r} is missing")
        kind = _KINDS.get(key, type(default))
        if key in attrs and not isinstance(attrs[key], kind):
            raise ValueError(f"the attribute {key!r} cannot be {attrs[key]!r}")
    return attrs if _is_supported(definition, attrs) else None


_KINDS: dict[str, Any] = {
    **dict.fromkeys(("block_size", "num", "num_split"), int),
    **dict.fromkeys(("fused_ops", "ksize", "strides"), tuple),
    "DstT": str,
    "shape": tuple | None,
    "value": np.ndarray,
}


def _is_numeric(definition: Proto, types: dict[str, list[str]]) -> bool:
    dtypes = set[str]().union(*types.values())
    if definition.op == "Const" and "value" in types:
        dtypes.add(dtype_name(definition.attr["value"].tensor.dtype))
    return dtypes <= NUMERIC_DTYPES


def _is_supported(definition: Proto, attrs: dict[str, Any]) -> bool:
    """False for the rare variants of an op that convlab lacks."""
    layout = attrs.get("data_format", "NHWC")
    if layout not in _LAYOUTS or ("block_size" in attrs and layout != "NHWC"):
        return False
    if definition.op == "Div":  # it truncates integers
        return not any("int" in dtype for dtype in declared_dtypes(definition, "T"))
    if definition.op == "BatchMatMulV3":
        return len({tuple(declared_dtypes(definition, key)) for key in ("Ta", "Tb", "Tout")}) == 1
    if definition.op.startswith("_Fused"):
        fusable = [("BiasAdd",), *(("BiasAdd", name) for name in ACTIVATIONS)]
        return attrs.get("fused_ops") in fusable
    ksize = attrs.get("ksize", ())
    return len(ksize) < 2 or ksize[1 if layout.startswith("NC") else -1] == 1


def translate(
    definition: Proto, attrs: dict[str, Any], inputs: list[str], outputs: list[str]
) -> list[Node]:
    """The nodes for a NodeDef with its `known_attrs`. Older ops get their newer forms' operands."""
    op, name, added = definition.op, outputs[0], []
    if op == "IdentityN":
        return [Node(result, "Identity", (operand,)) for operand, result in zip(inputs, outputs)]
    if op == "Concat":
        inputs = [*inputs[1:], *inputs[:1]]
    elif op in ("Gather", "SpaceToBatch", "BatchToSpace"):
        value = np.array(0 if op == "Gather" else [attrs["block_size"]] * 2, "int32")
        # No node of a valid GraphDef has a # in its name.
        added, attrs = [Node(f"{name}#operand", "Const", (), {"value": value})], {}
        inputs = inputs.copy()
        inputs.insert(2 if op == "Gather" else 1, added[0].name)
    return [*added, Node(name, ALIASES.get(op, op), tuple(inputs), attrs, tuple(outputs))]
