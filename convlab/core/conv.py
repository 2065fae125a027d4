"""One record for every kind of convolution node."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from convlab.core.geometry import Geometry
from convlab.core.node import Node
from convlab.core.op import Call
from convlab.core.tensors import Quantization, Shape, format_shape

SPATIAL_RANKS = {"Conv2D": 2, "DepthwiseConv2dNative": 2, "Conv3D": 3}
UNFUSED = {f"_Fused{name}": name for name in SPATIAL_RANKS}
CONV_OPS = (*SPATIAL_RANKS, *UNFUSED)


@dataclass(frozen=True)
class Conv:
    """Any convolution node, taken apart. Change it with `dataclasses.replace` and add it again.

    The filter is (*kernel, inputs per group, outputs), or (*kernel, channels, multiplier) if
    depthwise. On quantized tensors the bias is int32 and `quant` is the result's quantization.
    """

    x: str
    filter: str
    geometry: Geometry
    depthwise: bool = False
    bias: str | None = None
    activation: str | None = None
    quant: Quantization | None = None

    @staticmethod
    @lru_cache(maxsize=1024)  # a rule, its check and each run all take the same node apart
    def of(node: Node, filter_shape: Shape | None) -> Conv:
        plain = UNFUSED.get(node.op, node.op)
        rank = SPATIAL_RANKS[plain]
        kernel = [size for size in (filter_shape or ())[:rank] if isinstance(size, int)]
        if len(kernel) != rank:
            raise ValueError(f"expected a filter of fixed size, found {format_shape(filter_shape)}")
        fused = node.attrs.get("fused_ops", ())
        activations = fused[1:] if fused[:1] == ("BiasAdd",) else fused
        if len(node.inputs) != 2 + ("BiasAdd" in fused) or activations[1:]:
            raise ValueError(f"{len(node.inputs)} inputs do not fit fused_ops {list(fused)}")
        return Conv(
            node.inputs[0],
            node.inputs[1],
            Geometry.from_attrs(node.attrs, kernel),
            plain == "DepthwiseConv2dNative",
            node.inputs[2] if "BiasAdd" in fused else None,
            activations[0] if activations else None,
            node.quant,
        )

    @property
    def unfused_op(self) -> str:
        return "DepthwiseConv2dNative" if self.depthwise else f"Conv{len(self.geometry.kernel)}D"

    @property
    def op(self) -> str:
        return f"_Fused{self.unfused_op}" if self.bias or self.activation else self.unfused_op

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.x, self.filter, self.bias) if self.bias else (self.x, self.filter)

    @property
    def attrs(self) -> dict[str, Any]:
        fused = [op for op in (self.bias and "BiasAdd", self.activation) if op]
        return self.geometry.to_attrs() | ({"fused_ops": tuple(fused)} if fused else {})


def conv_of(call: Call) -> Conv:
    rank = SPATIAL_RANKS[UNFUSED.get(call.node.op, call.node.op)] + 2
    try:
        return Conv.of(call.node, call.shape(1, rank))
    except ValueError as error:
        raise call.error(str(error)) from None
