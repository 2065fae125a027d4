"""What ONNX lacks, spelled with convlab's other ops before any is written."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from convlab.core.builder import Builder, Operand
from convlab.core.conv import CONV_OPS, Conv, conv_of
from convlab.core.execute import constant_value
from convlab.core.geometry import Geometry
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import Call, op_of
from convlab.core.tensors import Quantization
from convlab.formats.dialects.legalize import (
    decomposing,
    legalize,
    round_ties_first,
    separate_padding,
    unfuse,
)
from convlab.formats.dialects.onnx.table import LEAST_SQUARED_NORM, SINCE
from convlab.ops.backprop import forward
from convlab.ops.conv import BACKPROP_OPS
from convlab.ops.fake_quant import FAKE_QUANT_OPS, nudge
from convlab.ops.space_to_batch import PAIR_OPS
from convlab.support.errors import ConvlabWarning, GraphError

# These fill in a real zero, which is not the stored 0 that ONNX's ops would fill in.
_FILLING = ("Pad", "SpaceToBatchND")


def prepare(graph: Graph, opset: int) -> Graph:
    in_integers = [node.name for node in graph.nodes if _computes_in_integers(graph, node)]
    if in_integers:
        warnings.warn(
            f"ONNX's QDQ form computes in floats what {in_integers[0]!r} and layers like it compute"
            " in integers, so their results can be a quantization step off.",
            ConvlabWarning,
            stacklevel=2,
        )
    return legalize(
        graph,
        _rounding,
        _through_floats,
        decomposing(partial(_is_native, opset=opset)),
        _unfuse_products,
        _filter_gradient,
        _padding,
        _fake_quant,
        _blocks,
        _symmetric_pad,
    )


def _is_native(call: Call, opset: int) -> bool:
    """Whether this opset has this use of an op that could also be spelled out."""
    op, attrs = call.node.op, call.node.attrs
    if op == "L2Normalize":
        return bool(attrs["epsilon"] <= LEAST_SQUARED_NORM)
    if op == "TruncateDiv":
        return not call.type().is_float
    if op == "Einsum":  # its "..." stands for the same number of axes everywhere
        terms = zip(attrs["equation"].replace(" ", "").partition("->")[0].split(","), call.inputs)
        counts = {len(x.type.shape or term) - len(term) for term, x in terms if "..." in term}
        return len(counts) < 2 and opset >= SINCE[op]
    if op == "AvgPoolND":
        return max(attrs["dilations"]) == 1 or opset >= 19
    if op == "EdgePad":
        return attrs["mode"] == "EDGE" or opset >= 19
    if op == "PixelUnshuffle":
        return not attrs["channel_major"] or opset >= 28
    if op in ("Resize", "ResizeNearest"):
        return opset >= 19 or not (
            attrs.get("antialias") or attrs["coordinates"] == "half_pixel_symmetric"
        )
    return opset >= SINCE.get("LayerNormalization" if op == "LayerNorm" else op, 0)


def _computes_in_integers(graph: Graph, node: Node) -> bool:
    op = op_of(node)
    copies = op.role in ("move", "source") or op.converts or node.op in ("Widen", "MaxPool")
    return not node.opaque and not copies and any(graph.type(x).quant for x in node.inputs)


def _rounding(b: Builder, graph: Graph, node: Node) -> str | None:
    """QuantizeLinear rounds ties to even before it adds the zero point; StableHLO afterwards."""
    odd = node.quant and any(zero % 2 for zero in node.quant.zero_points)
    return round_ties_first(b, graph, node) if odd and not node.attrs.get("round_first") else None


def _through_floats(b: Builder, graph: Graph, node: Node) -> str | None:
    """An op on quantized tensors as Dequantize, the op on floats, and Quantize."""
    op, quants = op_of(node), [graph.type(name).quant for name in node.inputs]
    result = graph.type(node.output).quant
    if not any(quants) or node.op in ("Dequantize", "Widen") or op.role == "source":
        return None
    copies = op.role == "move" and node.op not in _FILLING
    if copies and (not node.quant or all(quant == result for quant in quants[op.data])):
        return None
    if node.outputs[1:]:
        raise GraphError(node.name, node.op, "ONNX cannot requantize while it splits")
    operands = list(node.inputs)
    if op.unfused and op.weights is not None and not graph.type(operands[-1]).is_float:
        operands[-1] = _scaled_bias(b, graph, node)
    for at, name in enumerate(operands):
        if b.type(name).quant:
            operands[at] = b.op("Dequantize", name, name=f"{name}/real")
    y = operands[0]
    if node.op != "Quantize":
        y = b.op(node.op, *operands, name=f"{node.name}/real", **node.attrs)
    return b.op("Quantize", y, name=node.name, quant=result) if result else y


def _scaled_bias(b: Builder, graph: Graph, node: Node) -> str:
    """An integer bias counts in steps of the input's scale times the weights'."""
    op, bias = op_of(node), node.inputs[-1]
    x, weights = (graph.type(node.inputs[at or 0]).quant for at in (op.first_data, op.weights))
    if graph.type(bias).shape is None or len(b.shape(bias)) != 1 or not x or not weights:
        return bias
    scales = np.float32(x.scales[0]) * np.array(weights.scales, "float32")
    value, name = constant_value(graph, bias), f"{node.name}/bias"
    if value is None or value.dtype != "int32" or len(scales) not in (1, len(value)):
        stored = b.op("Widen", bias, name=name) if graph.type(bias).dtype == "int32" else bias
        factors = np.resize(scales, graph.type(bias).static_shape or 1)
        return b.mul(b.op("Cast", stored, DstT="float32", name=name), factors, name)
    axis = 0 if len(scales) > 1 else None
    quant = Quantization("int32", tuple(scales.tolist()), (0,) * len(scales), axis)
    return b.constant(value, name, quant)


def _unfuse_products(b: Builder, graph: Graph, node: Node) -> str | None:
    return None if op_of(node).role == "conv" else unfuse(b, graph, node)


def _sizes(b: Builder, x: str, name: str) -> list[Operand]:
    """A tensor's sizes, each as a number or as a scalar that a run computes."""
    shape = b.op("Shape", x, name=f"{name}/shape")
    return [
        size if isinstance(size, int) else b.op("GatherV2", shape, axis, 0, name=f"{name}/size")
        for axis, size in enumerate(b.shape(x))
    ]


def _filter_gradient(b: Builder, graph: Graph, node: Node) -> str | None:
    """The result's gradient slides over the input, whose batch and channels change places."""
    if node.op not in (for_filter for _, for_filter in BACKPROP_OPS.values()):
        return None
    (x, _, dy), name, conv = node.inputs, node.name, conv_of(forward(graph.call(node)))
    old, shapes = conv.geometry, [graph.type(t).static_shape for t in (x, dy, node.output)]
    if not shapes[0] or not shapes[1] or not shapes[2]:
        raise GraphError(name, node.op, "for ONNX its sizes must be fixed")
    sizes, kernel = ([shape[axis] for axis in old.axes] for shape in (shapes[0], shapes[1]))
    reads, rank = 1 if conv.depthwise else shapes[2][-2], len(sizes)
    x = b.transpose(x, [old.channel_axis, 0, *old.axes], name)
    x = b.op("Reshape", x, [-1, reads, shapes[0][0], *sizes], name=name)
    x = b.transpose(x, [1, 0, *range(2, rank + 3)], name)
    x = b.op("Reshape", x, [reads, -1, *sizes], name=name)
    steps = zip(old.pads(shapes[0]), old.spans, sizes, kernel, old.strides)
    pads = tuple((f, reach + (k - 1) * s - n - f) for (f, _), reach, n, k, s in steps)
    sliding = Geometry(tuple(kernel), old.dilations, old.strides, pads, channels_first=True)
    dy = b.transpose(dy, [*old.axes, 0, old.channel_axis], name)
    y = b.transpose(b.add_conv(Conv(x, dy, sliding), name), [*sliding.axes, 0, 1], name)
    return b.op("Reshape", y, shapes[2], name=name)


def _padding(b: Builder, graph: Graph, node: Node) -> str | None:
    """Conv has no negative padding. ONNX Runtime pads SAME only undilated, overlapping windows."""
    if node.op not in CONV_OPS:
        return None
    if min(node.attrs["explicit_paddings"], default=0) < 0:
        return separate_padding(b, graph, node)
    conv, name = graph.conv(node), f"{node.name}/same"
    geometry, shape = conv.geometry, graph.type(conv.x).shape
    if shape is None or all(isinstance(n, int) for pair in geometry.pads(shape) for n in pair):
        return None
    strides, spans = np.array(geometry.strides, "int32"), np.array(geometry.spans, "int32")
    if max(geometry.dilations) == 1 and (spans >= strides).all():
        return None
    x = conv.x
    if spans.max() > 1:
        sizes = b.op("GatherV2", b.op("Shape", x, name=name), [*geometry.axes], 0, name=name)
        beyond = b.op("FloorMod", b.add(sizes, -1, name), strides, name=name)  # the last start
        total = b.op("Maximum", b.op("Sub", spans - 1, beyond, name=name), 0, name=name)
        front = b.op("FloorDiv", total, 2, name=name)
        pairs = b.op("Pack", front, b.op("Sub", total, front, name=name), axis=1, name=name)
        others = [[2, 0] if geometry.channels_first else [1, 1], [0, 0]]
        x = b.op("Pad", x, b.op("Pad", pairs, others, name=name), name=f"{node.name}/pad")
    return b.add_conv(replace(conv, x=x, geometry=replace(geometry, padding="VALID")), node.name)


def _fake_quant(b: Builder, graph: Graph, node: Node) -> str | None:
    """In TensorFlow's own steps, since QuantizeLinear rounds ties in another way."""
    if node.op not in FAKE_QUANT_OPS:
        return None
    given = [constant_value(graph, name) for name in node.inputs[1:]]
    ends = [value for value in given if value is not None]
    if len(ends) < len(given):
        raise GraphError(node.name, node.op, "for ONNX its range must be constant")
    low, high = ends or (node.attrs["min"], node.attrs["max"])
    grid = nudge(low, high, node.attrs["num_bits"], node.attrs["narrow_range"])
    x = node.inputs[0]
    for op, operand in grid.steps(divides=node.op == "FakeQuantWithMinMaxVars"):
        x = b.op(op, x, operand, name=f"{node.name}/{op.lower()}")
    return b.mul(b.op("Floor", x, name=f"{node.name}/floor"), grid.scale, node.name)


def _reshaped(b: Builder, x: str, sizes: Sequence[Operand], name: str) -> str:
    return b.op("Reshape", x, b.op("Pack", *sizes, name=f"{name}/sizes"), name=name)


def _blocks(b: Builder, graph: Graph, node: Node) -> str | None:
    """SpaceToBatchND and BatchToSpaceND, as their kernels do it: Reshape, Transpose, Reshape."""
    if node.op not in PAIR_OPS:
        return None
    (x, given, amounts), name = node.inputs, node.name
    if (value := constant_value(graph, given)) is None:
        raise GraphError(name, node.op, "for ONNX its block must be constant")
    block, count, rank = value.tolist(), len(value), len(b.shape(x))
    margins = b.op("Pad", amounts, [[1, rank - 1 - count], [0, 0]], name=f"{name}/margins")
    if (fixed := constant_value(graph, amounts)) is not None:
        fixed = np.pad(fixed, [(1, rank - 1 - count), (0, 0)])
        margins = b.constant(fixed, f"{name}/margins")
    phases, cells = range(2, 2 * count + 1, 2), range(1, 2 * count, 2)
    order = [*phases, 0, *cells, *range(2 * count + 1, rank + count)]

    def scaled(op: str, size: Operand, factor: int) -> Operand:
        if isinstance(size, int):
            return size * factor if op == "Mul" else size // factor
        return b.op(op, size, factor, name=f"{name}/size")

    if node.op == "SpaceToBatchND":
        x = (
            x
            if fixed is not None and not fixed.any()
            else b.op("Pad", x, margins, name=f"{name}/pad")
        )
        batch, *sizes = _sizes(b, x, name)
        coarse = [scaled("FloorDiv", size, n) for size, n in zip(sizes, block)]
        woven = [size for pair in zip(coarse, block) for size in pair]
        x = b.transpose(_reshaped(b, x, [batch, *woven, *sizes[count:]], f"{name}/split"), order)
        return _reshaped(
            b, x, [scaled("Mul", batch, math.prod(block)), *coarse, *sizes[count:]], name
        )
    stacked, *sizes = _sizes(b, x, name)
    batch = scaled("FloorDiv", stacked, math.prod(block))
    x = _reshaped(b, x, [*block, batch, *sizes], f"{name}/split")
    fine = [scaled("Mul", size, n) for size, n in zip(sizes, block)]
    x = _reshaped(
        b, b.transpose(x, np.argsort(order).tolist()), [batch, *fine, *sizes[count:]], name
    )
    if fixed is not None:
        return b.crop(x, fixed.tolist(), name) if fixed.any() else x
    margins = b.op("Cast", margins, DstT="int32", name=f"{name}/margins")
    fronts, backs = (b.op("GatherV2", margins, side, 1, name=f"{name}/crops") for side in (0, 1))
    left = b.op("Sub", b.op("Shape", x), b.add(fronts, backs), name=f"{name}/left")
    return b.op("Slice", x, fronts, left, name=name)


def _symmetric_pad(b: Builder, graph: Graph, node: Node) -> str | None:
    """The outermost cells, reversed, are joined on."""
    if node.op != "MirrorPad" or node.attrs["mode"] != "SYMMETRIC":
        return None
    x, name, amounts = node.inputs[0], node.name, constant_value(graph, node.inputs[1])
    if amounts is None:
        raise GraphError(name, node.op, "for ONNX its amounts must be constant")
    for axis, (front, back) in enumerate(amounts.tolist()):
        zeros, steps, others = [0] * axis, [*[1] * axis, -1], 2**axis - 1
        parts = [x]
        if front:
            bounds = [*zeros, front - 1], [*zeros, 0], steps
            parts.insert(0, b.op("StridedSlice", x, *bounds, end_mask=2 * others + 1, name=name))
        if back:
            bounds = [*zeros, -1], [*zeros, -1 - back], steps
            parts.append(b.op("StridedSlice", x, *bounds, end_mask=others, name=name))
        x = b.op("ConcatV2", *parts, axis, name=name) if parts[1:] else x
    return b.op("Identity", x, name=name)
