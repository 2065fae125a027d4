"""Reading QuantizeLinear and DequantizeLinear.

ONNX's tensors are plain integers, and these two ops hold the scale. In convlab the tensor holds it.
"""

from collections.abc import Sequence

import numpy as np

from convlab.core.tensors import Array, Quantization, TensorType
from convlab.formats.dialects.onnx.reader.operands import constant, operand, reads, weights
from convlab.formats.dialects.onnx.table import OnnxOp
from convlab.formats.draft import Draft, Unsupported
from convlab.support.errors import FormatError

_STORED = ("int8", "uint8", "int16", "uint16", "int32")
# These give stored values of their first operand, which therefore keep their scale.
_KEEP_SCALE = (
    *("DepthToSpace", "Flatten", "Gather", "Identity", "MaxPool", "Reshape", "Shape", "Slice"),
    *("SpaceToDepth", "Split", "Squeeze", "Transpose", "Unsqueeze"),
)


def _plain(draft: Draft, x: str, dtype: str) -> str:
    """The stored integers as numbers of this type."""
    if draft.type(x).quant:
        x = draft.op("Widen", x)
    return x if draft.type(x).dtype == dtype else draft.op("Cast", x, DstT=dtype)


def operands_for(draft: Draft, op: OnnxOp) -> list[str]:
    """The op's operands, without a scale wherever it computes on the stored integers."""
    operands = list(op.inputs)
    for index, name in enumerate(op.inputs):
        if name and (quant := draft.type(name).quant):
            moved = op.name in _KEEP_SCALE and quant.axis is None
            if index or not (moved or op.name == "DequantizeLinear"):
                operands[index] = _plain(draft, name, quant.dtype)
    return operands


def quantization(op: OnnxOp, held: TensorType, scales: Array, zeros: Array | None) -> Quantization:
    """What one of the two ops says of a tensor whose stored values have the type `held`."""
    others = {op.attrs.get(key) for key in ("precision", "output_dtype")} - {None, held.dtype}
    if op.attrs.get("block_size") or others - {"float32"} or scales.dtype != "float32":
        raise Unsupported("convlab has float32 scales for a tensor or for one axis only")
    if held.dtype not in _STORED or not (np.isfinite(scales) & (scales > 0)).all():
        raise Unsupported(f"convlab has positive scales for {', '.join(_STORED)} only")
    zeros = np.zeros(scales.shape, int) if zeros is None else zeros
    if scales.ndim > 1 or not scales.size or zeros.size != scales.size:
        raise FormatError(f"found {scales.size} scales and {zeros.size} zero points")
    axis = None
    if scales.size > 1:
        if held.shape is None:
            raise Unsupported("an operand's rank is unknown")
        axis = range(len(held.shape))[op.attrs.get("axis", 1)]
        if not isinstance(held.shape[axis], int):
            raise Unsupported("its scales are along an axis of a free size")
    return Quantization(held.dtype, (*scales.ravel().tolist(),), (*zeros.ravel().tolist(),), axis)


def _parameters(draft: Draft, op: OnnxOp) -> Sequence[Array]:
    return [constant(draft, name, "scales and zero points") for name in op.inputs[1:] if name]


@reads("QuantizeLinear")
def _quantize(draft: Draft, op: OnnxOp) -> str:
    x, (scales, *zeros) = op.inputs[0], _parameters(draft, op)
    if draft.type(x).dtype != "float32":
        raise Unsupported("convlab quantizes float32 only")
    dtype = draft.type(op.inputs[2]).dtype if operand(op, 2) else op.attrs.get("output_dtype")
    held = TensorType(dtype or "uint8", draft.type(x).shape)
    quant = quantization(op, held, scales, zeros[0] if zeros else None)
    return draft.op("Quantize", x, quant=quant, ties_to_even=True, round_first=True)


@reads("DequantizeLinear")
def _dequantize(draft: Draft, op: OnnxOp) -> str:
    x, (scales, *zeros) = weights(draft, op.inputs[0]), _parameters(draft, op)
    quant = quantization(op, draft.type(x), scales, zeros[0] if zeros else None)
    if draft.producers[x].op == "Const":
        x = draft.restated(x, quant)
    if draft.type(x).quant == quant:
        return draft.op("Dequantize", x)
    steps, offsets = quant.parameters(0 if quant.axis is None else draft.rank(x))
    y = _plain(draft, x, "float32")
    return draft.mul(draft.op("Sub", y, offsets.astype("float32")) if offsets.any() else y, steps)
