"""Writing StableHLO: padding as numbers, explicit broadcasts, and block ops as composites."""

from collections.abc import Callable, Sequence

import numpy as np

from convlab.core.node import Node
from convlab.core.op import channel_axis
from convlab.core.tensors import NUMERIC_DTYPES, Array, Tensor, TensorType
from convlab.formats.legalize import Expansion, legalize, tensorflow_activations, unfuse
from convlab.formats.mlir.exporter import Dialect, Exporter, Writer, attribute, holes
from convlab.formats.mlir.hlo_blocks import BLOCK_OPS
from convlab.formats.mlir.hlo_ops import BINARY, CLAMPS, UNARY
from convlab.formats.mlir.outline import standing_for, through_floats
from convlab.formats.mlir.translation import Unsupported
from convlab.formats.mlir.type_text import write_type
from convlab.formats.mlir.write_tf import signless, tf_op
from convlab.ops.slicing import strided_index

_CONVERSIONS = {
    "Cast": "convert",
    "Quantize": "uniform_quantize",
    "Dequantize": "uniform_dequantize",
}


def _hlo(out: Exporter, node: Node, name: str, inputs: Sequence[str], rest: str = "") -> str:
    """One op with the node's result type."""
    text = f"stablehlo.{name} {holes(len(inputs))}{rest}"
    (result,) = out.types_of(node)
    alike = name in (*UNARY.values(), *BINARY.values(), "reverse")
    return out.custom(text, inputs, [result], write_type(result) if alike else "")[0]


def _ints(out: Exporter, tensor: str) -> list[int]:
    if (value := out.known(tensor)) is None:
        raise Unsupported
    return list(value.ravel().tolist())


def _broadcast(out: Exporter, x: str, like: str, axes: Sequence[int] | None = None) -> str:
    """`x` in the shape of `like`; by default, their last axes are aligned."""
    target, rank = out.type(like), out.rank(like)
    if out.type(x).shape == target.shape:
        return x
    dims = f"dims = {list(range(rank - out.rank(x), rank) if axes is None else axes)}"
    if target.static_shape is not None:
        return out.custom(f"stablehlo.broadcast_in_dim {holes(1)}, {dims}", [x], [target])[0]
    extents = TensorType("index", (rank,))
    (sizes,) = out.custom(
        f"shape.shape_of {holes(1)}",
        [like],
        [extents],
        types_as=f"{write_type(target)} -> {write_type(extents)}",
    )
    return out.custom(
        f"stablehlo.dynamic_broadcast_in_dim {holes(2)}, {dims}", [x, sizes], [target]
    )[0]


def _binary(out: Exporter, node: Node) -> str:
    (result,) = out.types_of(node)
    whole = next((x for x in node.inputs if out.type(x).shape == result.shape), None)
    if whole is None or (node.op == "RealDiv" and not result.is_float):
        raise Unsupported
    return _hlo(out, node, BINARY[node.op], [_broadcast(out, x, whole) for x in node.inputs])


def _bias_add(out: Exporter, node: Node) -> str:
    x, bias = node.inputs
    return _hlo(out, node, "add", [x, _broadcast(out, bias, x, [channel_axis(node, out.rank(x))])])


def _scalar(out: Exporter, like: str, value: int, name: str) -> str:
    if out.type(like).dtype not in NUMERIC_DTYPES:
        raise Unsupported
    return out.constant(np.array(value).astype(out.type(like).dtype), name)


def _relu(out: Exporter, node: Node) -> str:
    return out.op("Maximum", node.inputs[0], _scalar(out, node.inputs[0], 0, "zero"))


def _clamp(out: Exporter, node: Node) -> str:
    (x,), (low, high) = node.inputs, CLAMPS[node.op]
    return _hlo(out, node, "clamp", [_scalar(out, x, low, "low"), x, _scalar(out, x, high, "high")])


def _convolution(out: Exporter, node: Node) -> str:
    conv = out.conv_of(node)
    geometry, weights = conv.geometry, conv.filter
    *kernel, reads, writes = out.static_shape(weights)
    shape = out.call(node).shape(rank=out.rank(conv.x))
    pads, channels = geometry.pads(shape), shape[geometry.channel_axis]
    if not all(isinstance(size, int) for size in (channels, *sum(pads, ()))):
        raise Unsupported
    groups = channels if conv.depthwise else channels // reads
    if conv.depthwise:
        weights = out.reshaped(weights, (*kernel, 1, reads * writes))
    spatial = ", ".join(map(str, range(len(kernel))))
    image = f"[b, f, {spatial}]" if geometry.channels_first else f"[b, {spatial}, f]"
    text = (
        f"stablehlo.convolution({holes(2)}) dim_numbers = {image}x[{spatial}, i, o]->{image},"
        f" window = {{stride = {attribute(geometry.strides)}, pad = {attribute(pads)},"
        f" rhs_dilate = {attribute(geometry.dilations)}}}"
        f" {attribute({'batch_group_count': 1, 'feature_group_count': groups})}"
    )
    return out.custom(text, [conv.x, weights], out.types_of(node))[0]


def _padded(out: Exporter, node: Node, fill: str, pairs: Sequence[int]) -> str:
    amounts = f", low = {pairs[::2]}, high = {pairs[1::2]}, interior = {[0] * len(pairs[::2])}"
    return _hlo(out, node, "pad", [node.inputs[0], fill], amounts)


def _pad(out: Exporter, node: Node) -> str:
    x, amounts, *given = node.inputs
    return _padded(
        out, node, given[0] if given else _scalar(out, x, 0, "zero"), _ints(out, amounts)
    )


def _strided_slice(out: Exporter, node: Node) -> str:
    """A slice if the sizes are fixed, and otherwise a negative padding."""
    x = node.inputs[0]
    for bounds in node.inputs[1:]:
        _ints(out, bounds)
    index = strided_index(out.call(node))
    if not all(isinstance(entry, slice) and (entry.step or 1) > 0 for entry in index):
        raise Unsupported
    if shape := out.type(x).static_shape:
        ranges = [entry.indices(size) for entry, size in zip(index, shape)]
        listed = [f"{a}:{max(a, b)}{f':{step}' * (step > 1)}" for a, b, step in ranges]
        return _hlo(out, node, "slice", [x], f" [{', '.join(listed)}]")
    if any(
        (s.step or 1) > 1 or (s.start or 0) < 0 or (s.stop is not None and s.stop >= 0)
        for s in index
    ):
        raise Unsupported
    pairs = [amount for entry in index for amount in (-(entry.start or 0), entry.stop or 0)]
    return _padded(out, node, _scalar(out, x, 0, "zero"), pairs)


def _reshape(out: Exporter, node: Node) -> str:
    out.static_shape(node.inputs[0])
    if out.types_of(node)[0].static_shape is None:
        raise Unsupported
    return _hlo(out, node, "reshape", node.inputs[:1])


def _with_axes(name: str, key: str) -> Writer:
    def write(out: Exporter, node: Node) -> str:
        *data, axes = node.inputs
        listed = [axis % out.rank(data[0]) for axis in _ints(out, axes)]
        return _hlo(out, node, name, data, f", {key} = {listed if key == 'dims' else listed[0]}")

    return write


def _matmul(out: Exporter, node: Node) -> str:
    left, right = int(not node.attrs["transpose_a"]), int(node.attrs["transpose_b"])
    return _hlo(out, node, "dot_general", node.inputs, f", contracting_dims = [{left}] x [{right}]")


def _batch_norm(out: Exporter, node: Node) -> Sequence[str]:
    axis = channel_axis(node, out.rank(node.inputs[0]))
    attrs = {"epsilon": float(node.attrs["epsilon"]), "feature_index": axis}
    return out.generic("stablehlo.batch_norm_inference", node.inputs, attrs, out.types_of(node))


def _blocks(out: Exporter, node: Node) -> Sequence[str]:
    out.static_shape(node.inputs[0])
    for sizes in node.inputs[1:]:
        _ints(out, sizes)
    return standing_for(out, node, BLOCK_OPS[node.op])


_WRITERS: dict[str, Writer] = {
    **dict.fromkeys(("Conv2D", "DepthwiseConv2dNative", "Conv3D"), _convolution),
    **dict.fromkeys(("Reshape", "ExpandDims", "Squeeze"), _reshape),
    **dict.fromkeys(("Pad", "PadV2"), _pad),
    **dict.fromkeys(BINARY, _binary),
    **dict.fromkeys(BLOCK_OPS, _blocks),
    **dict.fromkeys(CLAMPS, _clamp),
    "BiasAdd": _bias_add,
    "ConcatV2": _with_axes("concatenate", "dim"),
    "FusedBatchNormV3": _batch_norm,
    "Identity": lambda out, node: node.inputs,
    "MatMul": _matmul,
    "Relu": _relu,
    "ReverseV2": _with_axes("reverse", "dims"),
    "StridedSlice": _strided_slice,
    "Transpose": _with_axes("transpose", "dims"),
}


def _hlo_op(out: Exporter, node: Node) -> str | Sequence[str]:
    if any(held.shape is None for held in (*map(out.type, node.inputs), *out.types_of(node))):
        raise Unsupported
    if name := UNARY.get(node.op) or _CONVERSIONS.get(node.op):
        return _hlo(out, node, name, node.inputs)
    if node.op not in _WRITERS:
        raise Unsupported
    return _WRITERS[node.op](out, node)


def _activations(b: Expansion, node: Node) -> str | None:
    ranked = node.op in CLAMPS and b.type(node.inputs[0]).shape is not None
    return None if ranked else tensorflow_activations(b, node)


def _constant(name: str, literal: Callable[[Array], str], tensor: Tensor) -> list[str]:
    assert tensor.value is not None
    if not tensor.type.quant:
        return [f"{name} = stablehlo.constant {literal(tensor.value)}"]
    held = write_type(tensor.type)
    stored = literal(signless(tensor.value))
    return [f"{name} = stablehlo.constant() {{value = {stored}}} : () -> {held}"]


STABLEHLO = Dialect(
    "stablehlo",
    lambda graph: legalize(graph, unfuse, _activations),
    (through_floats, _hlo_op, tf_op),
    _constant,
)
