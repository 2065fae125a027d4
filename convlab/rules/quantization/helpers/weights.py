"""The quantized weights of a convolution or a matrix product, with a scale for each output."""

from dataclasses import dataclass, replace

import numpy as np

from convlab.core.conv import TRANSPOSED_OPS, Conv
from convlab.core.execute import constant_value
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import role
from convlab.core.respelling import group_count
from convlab.core.tensors import Array, Quantization, round_away
from convlab.rewrite import Site
from convlab.rules.helpers.views import VIEW_OPS
from convlab.rules.quantization.helpers.pairs import dequantized_from


@dataclass(frozen=True)
class Weights:
    """real = scales · levels, in which a level is a stored value less its zero point.

    `scales` has the rank of `levels`, with size 1 on every axis that the layer sums over.
    """

    levels: Array
    scales: Array

    @property
    def fit_int8(self) -> bool:
        return bool(self.levels.min() >= -128 and self.levels.max() <= 127)

    def times(self, factors: Array) -> "Weights":
        """Scales stay positive, so the sign of a factor, or its being 0, goes to the levels."""
        factors = factors.reshape(self.scales.shape)
        scales = self.scales * np.where(factors == 0, 1, np.abs(factors))
        with np.errstate(over="ignore"):
            return Weights(self.levels * np.sign(factors).astype("int32"), scales.astype("float32"))

    def add_to(self, site: Site, name: str) -> str:
        """Add the weights as a constant, with zero point 0 if they fit int8 that way."""
        varying = [axis for axis, size in enumerate(self.scales.shape) if size > 1]
        summed = tuple(set(range(self.levels.ndim)) - set(varying))
        lowest = np.minimum(self.levels.min(summed, keepdims=True), 0)
        dtype = "int8" if max((self.levels - lowest).max(), -lowest.min()) < 256 else "int16"
        zero_points = lowest * 0 if self.fit_int8 else np.iinfo(dtype).min - lowest
        quant = Quantization(
            dtype,
            tuple(self.scales.ravel().tolist()),
            tuple(zero_points.ravel().tolist()),
            varying[0] if varying else None,
        )
        return site.constant((self.levels + zero_points).astype(dtype), name, quant)

    def as_filter_of(self, site: Site, conv: Conv, name: str) -> Conv:
        """A depthwise filter with a multiplier becomes grouped, to have one axis for its scales."""
        weights = self
        if conv.depthwise and min(self.levels.shape[2:]) > 1:
            levels = self.levels.reshape(*conv.geometry.kernel, 1, -1)
            weights = Weights(levels, self.scales.reshape(1, 1, 1, -1))
            conv = replace(conv, depthwise=False)
        return replace(conv, filter=weights.add_to(site, name))


def summed_axes(graph: Graph, layer: Node) -> tuple[int, ...]:
    """The axes of a layer's weights that it sums over. The others count its outputs."""
    if role(layer) == "conv":
        conv = graph.conv(layer)
        rank = len(conv.geometry.kernel)
        if conv.transposed:
            return (*range(rank), rank + 1)
        return tuple(range(rank + (not conv.depthwise)))
    return (1,) if layer.attrs.get("transpose_b") or layer.attrs.get("adj_y") else (0,)


def has_output_axis(graph: Graph, layer: Node) -> bool:
    """The filter of a transposed convolution with groups has no axis that counts its outputs."""
    if layer.op not in TRANSPOSED_OPS:
        return True
    return not graph.conv(layer).depthwise and group_count(graph, layer) == 1


def data_and_bias(graph: Graph, layer: Node) -> tuple[str, str | None]:
    """What a convolution or a matrix product multiplies by its weights, and what it adds."""
    if role(layer) == "conv":
        conv = graph.conv(layer)
        return conv.x, conv.bias
    return layer.inputs[0], layer.inputs[2] if layer.inputs[2:] else None


def quantized_weights(graph: Graph, layer: Node) -> Weights | None:
    """The layer's weights, if they are a quantized constant whose scales can leave the sums."""
    tensor, shape = layer.inputs[1], graph.type(layer.inputs[1]).static_shape
    while graph.node(tensor).op in VIEW_OPS:
        tensor = graph.node(tensor).inputs[0]
    tensor = dequantized_from(graph, tensor) or tensor
    quant = graph.type(tensor).quant
    if quant is None or shape is None or 0 in shape or not has_output_axis(graph, layer):
        return None
    if (stored := constant_value(graph, tensor)) is None:
        return None
    scales, zero_points = quant.parameters(stored.ndim)
    scales = np.broadcast_to(scales, stored.shape).reshape(shape)
    for_each_output = scales.max(summed_axes(graph, layer), keepdims=True)
    if (scales != for_each_output).any():
        return None
    return Weights((stored - zero_points).reshape(shape), for_each_output)


def require_weights(site: Site, layer: Node) -> Weights:
    if 0 in ((held := site.type(layer.inputs[1])).shape or ()):
        raise site.refuse("the weights are not empty", f"they are {held}", layer)
    weights = quantized_weights(site.graph, layer)
    if weights is None:
        tensor = dequantized_from(site.graph, layer.inputs[1]) or layer.inputs[1]
        demand = "the weights are a quantized constant, with one scale or one for each output"
        raise site.refuse(demand, f"{tensor} is {site.type(tensor)}", layer)
    return weights


def require_bias(site: Site, layer: Node) -> Array | None:
    """The bias that is fused into the layer, as it is stored."""
    if (tensor := data_and_bias(site.graph, layer)[1]) is None:
        return None
    if (bias := site.value(tensor)) is None:
        raise site.refuse("the bias is a constant", f"{tensor} depends on an input", layer)
    return bias


def sum_scales(x: Quantization | None, weights: Weights) -> Array:
    """What one unit of each output's integer sum stands for."""
    assert x is not None
    return np.asarray(x.scales[0] * weights.scales.ravel().astype("float64"))


def add_int32_bias(site: Site, bias: Array, scales: Array, name: str) -> str:
    """Add a real bias in the units of the sums."""
    with np.errstate(all="ignore"):
        units = round_away(bias / scales)
    largest = np.abs(units).max()
    found = f"it is up to {largest:.3g} times the input's scale times the weights'"
    site.require(largest < 2**31, "the bias fits int32", found)
    steps = tuple(scales.astype("float32").tolist())
    quant = Quantization("int32", steps, (0,) * len(steps), 0 if steps[1:] else None)
    stored = np.nan_to_num(units).clip(-(2**31), 2**31 - 1).astype("int32")
    return site.constant(stored, f"{name}/bias", quant)


def scaled_weights(site: Site, weights: Weights, factors: Array) -> Weights:
    demand = "the new scales are positive, finite floats"
    if not np.isfinite(factors).all():
        raise site.refuse(demand, "a factor is infinite or NaN")
    scaled = weights.times(factors)
    smallest, largest = scaled.scales.min(), scaled.scales.max()
    found = f"they run from {smallest:.3g} to {largest:.3g}"
    site.require(smallest > 0 and np.isfinite(largest), demand, found)
    return scaled
