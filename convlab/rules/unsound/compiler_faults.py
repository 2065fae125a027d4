"""Two rewrites of TensorFlow's that each leave out one condition."""

from dataclasses import replace

import numpy as np

from convlab.core.tensors import format_shape
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.margins import (
    Margins,
)
from convlab.rules.layout.space_to_depth import STEM_OPS, on_blocks, strided_stem


@rule(at="AddV2", kind="unsound")
def merge_bias_in_any_layout(site: Site) -> Replacement | None:
    """BiasAdd(x, b) + c = BiasAdd(x, b + c), for a constant c along the last axis

    The fault, from TensorFlow's quantizer: the data format is never read. After an NCHW BiasAdd the
    last axis is the width. If that equals the channel count, an addend for each column silently
    becomes one for each channel.
    """
    node, constant = site.producer(site.node.inputs[0]), site.value(site.node.inputs[1])
    if node.op != "BiasAdd" or constant is None or (bias := site.value(node.inputs[1])) is None:
        return None
    shape = site.shape(node.output)
    along_last = (
        constant.ndim <= len(shape) and constant.shape[-1:] == (constant.size,) == shape[-1:]
    )
    site.require(
        along_last and constant.size == bias.size,
        "the constant runs along the last axis and is as long as the bias",
        f"it is {format_shape(constant.shape)}, and the bias is {format_shape(bias.shape)}",
    )
    site.require_private(node)
    merged = site.constant(bias + np.resize(constant, bias.shape), node.inputs[1])
    why = f"Both have length {bias.size}, so they are summed, though the layout is never read."
    return site.replace(site.copy(node, node.inputs[0], merged), why)


@rule(at=STEM_OPS, kind="unsound")
def assume_centred_padding(site: Site) -> Replacement | None:
    """conv(pad(x, p), w, stride s) = conv(pad(SpaceToDepth(x, s), q), w in blocks), q from k alone

    The fault, from TensorFlow's TPU space-to-depth pass: the old Pad's amounts are never read. That
    is right for ResNet's 7×7 filter with Pad 3, and often keeps the shape where it is wrong.
    """
    pad = site.producer(site.node.inputs[0])
    if pad.op != "Pad" or (conv := strided_stem(site)) is None:
        return None
    s, kernel = conv.geometry.strides[0], conv.geometry.kernel
    shape, valid = site.shape(pad.inputs[0]), conv.geometry.padding == "VALID"
    site.require(valid, "the convolution pads nothing itself", f"{conv.geometry.padding}")
    whole = all(size % s == 0 for size in shape[1:3]) and shape[3] == site.shape(conv.x)[3]
    if not whole:
        raise site.refuse("the input splits into blocks", f"{format_shape(shape)} at stride {s}")
    margins = Margins((((k - 1) // 2 + 1) // s, (k - 1) // 2 // s) for k in kernel)
    for size, pair, k in zip(shape[1:], margins, kernel):
        if size + s * sum(pair) in range(k):
            raise site.refuse("the filter fits the input", f"{k} cells against {size}")
    y = on_blocks(site, replace(conv, x=pad.inputs[0]), [-k % s for k in kernel], margins)
    why = f"A {format_shape(kernel)} filter is assumed to need {margins} blocks of padding."
    return site.replace(y, why)
