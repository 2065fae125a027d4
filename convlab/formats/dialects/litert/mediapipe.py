"""MediaPipe's custom operator for a transposed convolution with a bias."""

import struct
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from convlab.formats.dialects.foreign import ForeignOp
from convlab.formats.dialects.litert import reader as litert
from convlab.formats.draft import Draft, Unsupported

TRANSPOSED_CONVOLUTION = "Convolution2DTransposeBias"

_OPTIONS = struct.Struct("<3i")  # the start of the C struct TfLiteTransposeConvParams
_PADDINGS = {1: "SAME", 2: "VALID"}


def read(draft: Draft, op: ForeignOp) -> Sequence[str]:
    """It is TRANSPOSE_CONV, except that it works out the size of its result by itself."""
    (x, weights, bias), options = op.operands(3), op.get("custom_options")
    padding, stride_w, stride_h = _OPTIONS.unpack_from(options.ljust(_OPTIONS.size, b"\0"))
    if padding not in _PADDINGS or min(stride_w, stride_h) < 1 or not op.type.is_float:
        raise Unsupported("expected floats, SAME or VALID padding and strides of 1 or more")
    (filters, *kernel, _), shape = draft.static_shape(weights, 4), draft.type(x).shape or ()
    if len(shape) != 4 or not all(isinstance(size, int) for size in shape[1:3]):
        raise Unsupported(f"expected images of a fixed size, found {draft.type(x)}")
    sizes = [
        stride * (size - 1)
        + (min(k, (size - 1) % stride + 1) if _PADDINGS[padding] == "SAME" else k)
        for size, k, stride in zip(shape[1:3], kernel, (stride_h, stride_w))
    ]
    if max(sizes) >> 31:
        raise Unsupported(f"its strides give images of the sizes {sizes}")
    sizes = [shape[0], *sizes, filters] if isinstance(shape[0], int) else sizes
    inputs = [draft.constant(np.array(sizes, "int32"), f"{op.outputs[0]}/sizes"), weights, x, bias]
    attrs = {"padding": _PADDINGS[padding], "stride_h": stride_h, "stride_w": stride_w}
    return litert.read(draft, replace(op, name="TRANSPOSE_CONV", inputs=inputs, attrs=attrs))
