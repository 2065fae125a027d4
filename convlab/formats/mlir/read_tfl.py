"""The tfl dialect: convolutions with their own filter layouts, and the ops around them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.core.tensors import differ
from convlab.formats.mlir.importer import Reader, Use, constant, native
from convlab.formats.mlir.read_tf import dequantize, quantize
from convlab.formats.mlir.tfl_ops import FUSED_ACTIVATIONS, POOLS, TFL_NAMES, TO_IHWO, TO_OHWI
from convlab.formats.mlir.translation import Translation, Unsupported
from convlab.formats.mlir.type_text import NONE
from convlab.support.errors import FormatError, GraphError

_ACTIVATIONS = {"NONE": None, "TANH": "Tanh"} | {tfl: op for op, tfl in FUSED_ACTIVATIONS.items()}


def _activation(use: Use) -> str | None:
    name = use.get("fused_activation_function", default="NONE")
    if not isinstance(name, str) or name not in _ACTIVATIONS:
        raise Unsupported(f"its activation is not one of {list(_ACTIVATIONS)}")
    return _ACTIVATIONS[name]


def _activated(draft: Translation, use: Use, results: Sequence[str]) -> Sequence[str]:
    activation = _activation(use)
    return [draft.op(activation, results[0])] if activation else results


def _plain(op: str, draft: Translation, use: Use) -> Sequence[str]:
    if use.get("beta", default=1.0) != 1.0 or use.attrs.get("offset"):
        raise Unsupported("it has a beta other than 1, or offsets for ends")
    return _activated(draft, use, native(draft, use, op, use.inputs))


def _geometry(use: Use, kernel: Sequence[int]) -> Geometry:
    letters, padding = "dhw"[-len(kernel) :], use.get("padding")
    if padding not in ("SAME", "VALID"):
        raise FormatError("expected SAME or VALID padding")
    strides = tuple(use.number(f"stride_{axis}") for axis in letters)
    dilations = tuple(use.number(f"dilation_{axis}_factor", default=1) for axis in letters)
    return Geometry(tuple(kernel), strides, dilations, padding)


def _weights(draft: Translation, tensor: str, rank: int) -> tuple[int, ...]:
    shape = draft.static_shape(tensor)
    if len(shape) != rank:
        raise GraphError("", "", f"expected weights of rank {rank}, found {draft.type(tensor)}")
    return shape


def _bias(draft: Translation, operands: Sequence[str]) -> str | None:
    """The optional last operand, unless it is absent or a constant zero."""
    if not operands or draft.type(operands[0]) == NONE:
        return None
    value = draft.known(operands[0])
    return operands[0] if value is None or value.any() else None


def _conv(draft: Translation, use: Use) -> Sequence[str]:
    x, weights, *rest = use.operands(2 if len(use.inputs) == 2 else 3)
    shape = _weights(draft, weights, 5 if "3d" in use.name else 4)
    activation = _activation(use)
    fused = activation if activation in FUSED_ACTIVATIONS else None
    geometry = _geometry(use, shape[:3] if len(shape) == 5 else shape[1:3])
    conv = Conv(x, weights, geometry, False, _bias(draft, rest), fused, use.quant)
    if "depthwise" in use.name:
        conv = draft.depthwise(conv)
    elif len(shape) == 4:
        conv = replace(conv, filter=draft.transposed(weights, np.argsort(TO_OHWI).tolist()))
    result = [draft.add_conv(conv)]
    return result if fused else _activated(draft, use, result)


def _product(
    draft: Translation,
    use: Use,
    op: str,
    inputs: list[str],
    bias: str | None,
    attrs: dict[str, Any],
) -> Sequence[str]:
    """An integer bias joins the sums before they are rounded, so it cannot be a node of its own."""
    if use.quant and bias:
        op, inputs, bias = f"_Fused{op}", [*inputs, bias], None
    y = draft.op(op, *inputs, quant=use.quant, **attrs)
    return _activated(draft, use, [draft.bias_add(y, bias) if bias else y])


def _transpose_conv(draft: Translation, use: Use) -> Sequence[str]:
    sizes, weights, x, *rest = use.operands(3 if len(use.inputs) == 3 else 4)
    geometry = _geometry(use, _weights(draft, weights, 4)[1:3])
    weights, bias = draft.transposed(weights, np.argsort(TO_IHWO).tolist()), _bias(draft, rest)
    return _product(
        draft, use, "Conv2DBackpropInput", [sizes, weights, x], bias, geometry.to_attrs()
    )


def _fully_connected(draft: Translation, use: Use) -> Sequence[str]:
    x, weights, *rest = use.operands(2 if len(use.inputs) == 2 else 3)
    if use.get("weights_format", default="DEFAULT") != "DEFAULT":
        raise Unsupported("its weights are shuffled")
    (_, reads), bias = _weights(draft, weights, 2), _bias(draft, rest)
    if use.attrs.get("keep_num_dims") and draft.rank(x) > 2:
        return _product(draft, use, "BatchMatMulV2", [x, weights], bias, {"adj_y": True})
    if draft.rank(x) != 2 or differ(draft.shape(x)[1], reads):
        x = draft.op("Reshape", x, [-1, reads])
    return _product(draft, use, "MatMul", [x, weights], bias, {"transpose_b": True})


def _pool(op: str, draft: Translation, use: Use) -> Sequence[str]:
    geometry = _geometry(use, (use.number("filter_height"), use.number("filter_width")))
    attrs = geometry.to_attrs() | {"ksize": geometry.all_axes(geometry.kernel, 1)}
    listed = {key: list(v) if isinstance(v, tuple) else v for key, v in attrs.items()}
    return _activated(draft, use, native(draft, use, op, use.inputs, **listed))


def _with_axis(op: str, draft: Translation, use: Use) -> Sequence[str]:
    """An op whose axis is an attribute here and the last operand in TensorFlow."""
    if use.attrs.get("batch_dims"):
        raise Unsupported("it has batch dimensions")
    return _activated(draft, use, native(draft, use, op, [*use.inputs, use.number("axis")]))


def _mirror_pad(draft: Translation, use: Use) -> Sequence[str]:
    mode = use.get("mode")
    symmetric = isinstance(mode, str) and "SYMMETRIC" in mode
    return native(draft, use, "MirrorPad", use.inputs, mode="SYMMETRIC" if symmetric else "REFLECT")


READERS: dict[str, Reader] = {
    **{name: partial(_plain, op) for op, name in TFL_NAMES.items()},
    **{name: partial(_pool, op) for op, name in POOLS.items()},
    **dict.fromkeys(("tfl.pseudo_const", "tfl.pseudo_qconst"), constant),
    **dict.fromkeys(("tfl.conv_2d", "tfl.depthwise_conv_2d", "tfl.conv_3d"), _conv),
    "tfl.transpose_conv": _transpose_conv,
    "tfl.fully_connected": _fully_connected,
    "tfl.concatenation": partial(_with_axis, "ConcatV2"),
    "tfl.gather": partial(_with_axis, "GatherV2"),
    "tfl.mirror_pad": _mirror_pad,
    "tfl.quantize": quantize,
    "tfl.dequantize": dequantize,
}
