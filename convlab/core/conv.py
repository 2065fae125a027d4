"""One record for every kind of convolution node."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from convlab.core.geometry import Geometry
from convlab.core.node import Node
from convlab.core.op import Call
from convlab.core.tensors import Quantization, Shape, format_shape

SPATIAL_RANKS = {"Conv2D": 2, "DepthwiseConv2dNative": 2, "Conv3D": 3}
# TensorFlow names a transposed convolution after what else it is: the gradient of an input.
TRANSPOSES = {
    "Conv2D": "Conv2DBackpropInput",
    "DepthwiseConv2dNative": "DepthwiseConv2dNativeBackpropInput",
    "Conv3D": "Conv3DBackpropInputV2",
}
UNFUSED = {f"_Fused{name}": name for name in (*SPATIAL_RANKS, *TRANSPOSES.values())}
# For each op, the plain convolution that it is, or is the transpose of.
FORWARD = {
    fused + name: plain
    for fused in ("", "_Fused")
    for plain, transposed in TRANSPOSES.items()
    for name in (plain, transposed)
}
CONV_OPS = tuple(op for op, plain in FORWARD.items() if UNFUSED.get(op, op) == plain)
TRANSPOSED_OPS = tuple(op for op in FORWARD if op not in CONV_OPS)


@dataclass(frozen=True)
class Conv:
    """Any convolution node, taken apart. Change it with `dataclasses.replace` and add it again.

    The filter is (*kernel, inputs per group, outputs), or (*kernel, channels, multiplier) if
    depthwise. On quantized tensors the bias is int32 and `quant` is the result's quantization.

    A transposed convolution has the `sizes` of its result as a further operand. Its filter and its
    geometry are those of the convolution that leads from the result back to `x`.
    """

    x: str
    filter: str
    geometry: Geometry
    depthwise: bool = False
    bias: str | None = None
    activation: str | None = None
    quant: Quantization | None = None
    sizes: str | None = None

    @staticmethod
    def of(node: Node, filter_shape: Shape | None) -> Conv:
        plain, transposed = FORWARD[node.op], node.op in TRANSPOSED_OPS
        rank = SPATIAL_RANKS[plain]
        kernel = [size for size in (filter_shape or ())[:rank] if isinstance(size, int)]
        if len(kernel) != rank:
            raise ValueError(f"expected a filter of fixed size, found {format_shape(filter_shape)}")
        fused = node.attrs.get("fused_ops", ())
        activations = fused[1:] if fused[:1] == ("BiasAdd",) else fused
        if len(node.inputs) != 2 + transposed + ("BiasAdd" in fused) or activations[1:]:
            raise ValueError(f"{len(node.inputs)} inputs do not fit fused_ops {list(fused)}")
        return Conv(
            node.inputs[2 if transposed else 0],
            node.inputs[1],
            Geometry.from_attrs(node.attrs, kernel),
            plain == "DepthwiseConv2dNative",
            node.inputs[-1] if "BiasAdd" in fused else None,
            activations[0] if activations else None,
            node.quant,
            node.inputs[0] if transposed else None,
        )

    @property
    def transposed(self) -> bool:
        return self.sizes is not None

    @property
    def unfused_op(self) -> str:
        plain = "DepthwiseConv2dNative" if self.depthwise else f"Conv{len(self.geometry.kernel)}D"
        return TRANSPOSES[plain] if self.transposed else plain

    @property
    def op(self) -> str:
        return f"_Fused{self.unfused_op}" if self.bias or self.activation else self.unfused_op

    @property
    def inputs(self) -> tuple[str, ...]:
        plain = (self.sizes, self.filter, self.x) if self.sizes else (self.x, self.filter)
        return (*plain, self.bias) if self.bias else plain

    @property
    def attrs(self) -> dict[str, Any]:
        fused = [op for op in (self.bias and "BiasAdd", self.activation) if op]
        return self.geometry.to_attrs() | ({"fused_ops": tuple(fused)} if fused else {})


# A rule, its check and each run all take the same node apart. Each is kept with its filter's shape.
_TAKEN_APART: WeakKeyDictionary[Node, tuple[Shape, Conv]] = WeakKeyDictionary()


def conv_of(call: Call) -> Conv:
    shape = call.shape(1, SPATIAL_RANKS[FORWARD[call.node.op]] + 2)
    if not (found := _TAKEN_APART.get(call.node)) or found[0] != shape:
        try:
            found = _TAKEN_APART[call.node] = shape, Conv.of(call.node, shape)
        except ValueError as error:
            raise call.error(str(error)) from None
    return found[1]
