"""Ops that LiteRT lacks, or has in a narrower form, spelled with those that it has.

Each function returns the result, or None if the node can stay as it is.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from convlab.core.execute import run_node
from convlab.core.node import Node
from convlab.core.op import channel_axis
from convlab.core.tensors import Array, Tensor
from convlab.formats.dialects.litert.gelu import spell_error_function
from convlab.formats.draft import Draft, Unsupported
from convlab.ops.fake_quant import FAKE_QUANT_OPS, nudge


def _constants(draft: Draft, names: tuple[str, ...]) -> list[Array]:
    fixed = [value for value in map(draft.known, names) if value is not None]
    if len(fixed) < len(names):
        raise Unsupported("expected constant parameters, found ones that are computed at run time")
    return fixed


def _along_channels(draft: Draft, node: Node, vector: str) -> str:
    if channel_axis(node, 0) != 1:
        return vector
    ones = [1] * (len(draft.shape(node.inputs[0])) - 2)
    return draft.rearranged(vector, "Reshape", (-1, *ones))


def _bias_add(draft: Draft, node: Node) -> str:
    bias = _along_channels(draft, node, node.inputs[1])
    return draft.op("AddV2", node.inputs[0], bias, name=node.name, quant=node.quant)


def _batch_norm(draft: Draft, node: Node) -> str:
    scale, offset, mean, variance = _constants(draft, node.inputs[1:])
    factor = scale / np.sqrt(variance.astype("float64") + node.attrs["epsilon"])
    factors, shifts = (
        _along_channels(draft, node, draft.constant(value.astype("float32"), f"{node.name}/{name}"))
        for name, value in (("factor", factor), ("shift", offset - mean * factor))
    )
    return draft.add(draft.mul(node.inputs[0], factors, f"{node.name}/mul"), shifts, node.name)


def _fake_quant(draft: Draft, node: Node) -> str:
    x, bits, narrow = node.inputs[0], node.attrs["num_bits"], node.attrs["narrow_range"]
    low, high = _constants(draft, node.inputs[1:]) or (node.attrs["min"], node.attrs["max"])
    if not narrow and np.ndim(low) == 0 and low < high:
        bounds = {"min": float(low), "max": float(high)}
        plain = Node(node.name, "FakeQuantWithMinMaxArgs", (x,), {"num_bits": bits, **bounds})
        return draft.append(plain)[0]
    # FAKE_QUANT runs neither a narrow range nor one for each channel.
    grid = nudge(low, high, bits, narrow)
    for op, operand in grid.steps():
        x = draft.op(op, x, operand, name=f"{node.name}/{op.lower()}")
    return draft.mul(draft.op("Floor", x, name=f"{node.name}/floor"), grid.scale, node.name)


def require_spatial_block(draft: Draft, node: Node) -> None:
    """LiteRT wants a block size for every axis between batch and channels."""
    held, block = draft.type(node.inputs[0]), draft.type(node.inputs[1]).shape
    if block and held.shape and block != (len(held.shape) - 2,):
        raise Unsupported(
            "LiteRT has it for one or two axes between batch and channels,"
            f" found a block of {block[0]} for {held}"
        )


def _blocks(draft: Draft, node: Node) -> str | None:
    """A block for the height alone gets a 1 for the width."""
    x, shape = node.inputs[0], draft.type(node.inputs[0]).shape
    if shape is None:
        raise Unsupported("LiteRT has it for ranks 3 and 4, and its input's rank is unknown")
    if (len(shape), draft.shape(node.inputs[1])) != (4, (1,)):
        require_spatial_block(draft, node)
        return None
    block, amounts = (
        draft.op("ConcatV2", draft.as_int32(given), np.array(neutral, "int32"), 0)
        for given, neutral in zip(node.inputs[1:], ([1], [[0, 0]]))
    )
    return draft.append(replace(node, inputs=(x, block, amounts)))[0]


def _reverse(draft: Draft, node: Node) -> str | None:
    """REVERSE_V2 takes several axes only if they are neighbours, and at least one."""
    if draft.type(node.inputs[1]).shape == (1,):
        return None
    x, (given,) = node.inputs[0], _constants(draft, node.inputs[1:])
    axes = sorted(axis % draft.rank(x) for axis in given.ravel().tolist())
    if axes and axes[-1] - axes[0] == len(axes) - 1:
        return None
    for axis in axes:
        x = draft.op("ReverseV2", x, [axis], name=node.name)
    return x


def _reciprocal(draft: Draft, node: Node) -> str:
    return draft.op("RealDiv", 1.0, node.inputs[0], name=node.name)


def _softplus(draft: Draft, node: Node) -> str:
    """max(x, 0) + log(1 + exp(−|x|)), which does not overflow."""
    x = small = node.inputs[0]
    for op in ("Abs", "Neg", "Exp"):
        small = draft.op(op, small)
    return draft.add(draft.relu(x), draft.op("Log", draft.add(small, 1)), node.name)


def _softsign(draft: Draft, node: Node) -> str:
    x = node.inputs[0]
    return draft.op("RealDiv", x, draft.add(draft.op("Abs", x), 1), name=node.name)


def _selu(draft: Draft, node: Node) -> str:
    """Elu, times the slope that Selu has on each side of 0."""
    x, ends = node.inputs[0], Tensor.of(np.array([1, -np.inf], "float32"))
    rising, lowest = run_node(node, [ends])[0]
    slopes = draft.op("SelectV2", draft.op("Greater", x, 0.0), rising, -lowest)
    return draft.mul(draft.op("Elu", x), slopes, node.name)


def _log1p(draft: Draft, node: Node) -> str:
    return draft.op("Log", draft.add(node.inputs[0], 1), name=node.name)


def _in_32_bits(draft: Draft, node: Node) -> str | None:
    """LiteRT does not divide int64, which ONNX's sizes are. Every size fits int32."""
    if draft.type(node.inputs[0]).dtype != "int64":
        return None
    values = [draft.tensor(name).value for name in node.inputs]
    numbers = (n for value in values if value is not None for n in value.ravel().tolist())
    if any(v is None for v in values) or any(
        isinstance(n, int) and abs(n) >= 2**31 for n in numbers
    ):
        raise Unsupported("LiteRT does not divide int64")
    y = draft.op(node.op, *map(draft.as_int32, node.inputs), name=f"{node.name}/int32")
    return draft.op("Cast", y, DstT="int64", name=node.name)


def _ones_like(draft: Draft, node: Node) -> str:
    return draft.add(draft.op("ZerosLike", *node.inputs), 1, node.name)


def _divide_unless_zero(draft: Draft, node: Node) -> str:
    zero = draft.op("Equal", node.inputs[1], 0.0)
    return draft.op("SelectV2", zero, 0.0, draft.op("RealDiv", *node.inputs), name=node.name)


def _clip(draft: Draft, node: Node) -> str:
    x, low, high = node.inputs
    return draft.op("Maximum", draft.op("Minimum", x, high), low, name=node.name)


def _size(draft: Draft, node: Node) -> str:
    return draft.op("Prod", draft.op("Shape", *node.inputs, **node.attrs), 0, name=node.name)


def _add_n(draft: Draft, node: Node) -> str:
    total = node.inputs[0]
    for term in node.inputs[1:]:  # ADD_N neither broadcasts nor takes a single term
        total = draft.add(total, term, node.name)
    return total


def _resize_bilinear(draft: Draft, node: Node) -> str | None:
    """TensorFlow's gives floats whatever it is given; LiteRT's keeps the element type."""
    held = draft.type(node.inputs[0])
    if held.quant or held.dtype == "float32":
        return None
    x = draft.op("Cast", node.inputs[0], DstT="float32")
    return draft.append(replace(node, inputs=(x, node.inputs[1])))[0]


SPELLINGS: dict[str, Callable[[Draft, Node], str | None]] = {
    "AddN": _add_n,
    "BatchToSpaceND": _blocks,
    "BiasAdd": _bias_add,
    "ClipByValue": _clip,
    "FusedBatchNormV3": _batch_norm,
    "DivNoNan": _divide_unless_zero,
    "FloorDiv": _in_32_bits,
    "Log1p": _log1p,
    "OnesLike": _ones_like,
    "Selu": _selu,
    "Softsign": _softsign,
    "Reciprocal": _reciprocal,
    "ResizeBilinear": _resize_bilinear,
    "ReverseV2": _reverse,
    "Size": _size,
    "Softplus": _softplus,
    "SpaceToBatchND": _blocks,
    **dict.fromkeys(("Erf", "Erfc"), spell_error_function),
    **dict.fromkeys(FAKE_QUANT_OPS, _fake_quant),
}
