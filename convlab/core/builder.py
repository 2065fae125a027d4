"""Graphs from Python, in a few readable lines."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from convlab.core.conv import Conv
from convlab.core.geometry import Geometry, Pairs, same_padding, span
from convlab.core.graph import Graph
from convlab.core.inference import complete, infer
from convlab.core.node import Node
from convlab.core.samples import DataKind, sample
from convlab.core.tensors import (
    Array,
    Quantization,
    Shape,
    Tensor,
    TensorType,
    format_shape,
    frozen_array,
)
from convlab.support.errors import ConvlabError

Operand: TypeAlias = str | npt.ArrayLike  # a tensor's name, or data for a new constant
PerAxis: TypeAlias = int | Sequence[int]
Amounts: TypeAlias = Sequence[Sequence[int]]
PaddingMode: TypeAlias = Literal["SAME", "VALID", "causal"]


def per_axis(value: PerAxis, rank: int, what: str) -> tuple[int, ...]:
    values = (value,) * rank if isinstance(value, int | np.integer) else tuple(value)
    if len(values) != rank or min(values) < 1:
        raise ConvlabError(f"expected {what} of 1 or more for {rank} axes, found {value}")
    return tuple(map(int, values))


def _pairs(amounts: Amounts | Array, what: str) -> Array:
    """A cast alone would drop fractions silently."""
    with suppress(ValueError):  # rows of different lengths
        array = np.asarray(amounts)
        if array.dtype.kind in "biuf" and array.ndim and (array % 1 == 0).all():
            return np.array(amounts, "int32")
    hint = "; in a rule, site.value(name) gives a tensor's value" * isinstance(amounts, str)
    raise ConvlabError(
        f"expected {what} as (front, back) pairs of whole numbers, found {amounts!r:.80}{hint}"
    )


def mode_padding(mode: str, kernel: int, dilation: int) -> tuple[int, int]:
    """What a stride-1 convolution pads in front and at the back."""
    total = span(kernel, dilation) - 1
    amounts: dict[str, Any] = {
        "SAME": same_padding(1, kernel, 1, dilation),
        "VALID": (0, 0),
        "CAUSAL": (total, 0),
    }
    if mode.upper() not in amounts:
        raise ConvlabError(f"expected SAME, VALID or causal padding, found {mode!r}")
    front, back = amounts[mode.upper()]
    return front, back


def chain_paddings(
    sizes: Sequence[int], kernel: PerAxis, rate: PerAxis, padding: PaddingMode | Amounts = "SAME"
) -> tuple[Pairs, Pairs]:
    """The paddings and crops of the chain for a dilated convolution over these spatial sizes.

    The back is padded further to a multiple of the rate, and the crops remove that much again.
    """
    rates = per_axis(rate, len(sizes), "a rate")
    if isinstance(padding, str):
        kernels = per_axis(kernel, len(sizes), "a kernel size")
        padding = [mode_padding(padding, k, r) for k, r in zip(kernels, rates)]
    fills = [-(size + sum(pair)) % r for size, pair, r in zip(sizes, padding, rates)]
    paddings = tuple((front, back + fill) for (front, back), fill in zip(padding, fills))
    return paddings, tuple((0, fill) for fill in fills)


class Builder:
    """Adds nodes one by one and checks each at once. Methods take and return tensor names.

    Weights that are not given are drawn from `seed`: "random" ones, or small "integers". With a
    `base` graph, new nodes may read its tensors, and `build` gives both.
    """

    def __init__(
        self, seed: int = 0, weights: DataKind = "random", base: Graph | None = None
    ) -> None:
        self._seed, self._weights, self._base = seed, weights, base
        self._nodes: list[Node] = []
        self._tensors: dict[str, Tensor] = {}
        self._suffixes: Counter[str] = Counter()
        self._draws = 0

    @property
    def added(self) -> Sequence[Node]:
        return self._nodes

    def _tensor(self, name: str) -> Tensor:
        if name in self._tensors:
            return self._tensors[name]
        if self._base is None:
            raise ConvlabError(f"no tensor is named {name!r}")
        return self._base.tensor(name)

    def _unique(self, name: str) -> str:
        """`name`, or the next of name_1, name_2, ... that is free."""
        candidate = name
        while self._taken(candidate):
            self._suffixes[name] += 1
            candidate = f"{name}_{self._suffixes[name]}"
        return candidate

    def _taken(self, name: str) -> bool:
        return name in self._tensors or (self._base is not None and name in self._base)

    def type(self, tensor: str) -> TensorType:
        return self._tensor(tensor).type

    def shape(self, tensor: str) -> Shape:
        shape = self.type(tensor).shape
        if shape is None:
            raise ConvlabError(f"the rank of {tensor!r} is unknown")
        return shape

    def build(self, *outputs: str) -> Graph:
        """The graph with these outputs; by default, the last tensor added."""
        base = self._base or Graph((), ())
        nodes = [*base.nodes, *self._nodes]
        if not nodes:
            raise ConvlabError("the graph is empty; start with `input`")
        return Graph(nodes, outputs or nodes[-1].outputs, base.inputs, base.metadata)

    def op(
        self,
        op: str,
        *inputs: Operand,
        name: str | None = None,
        quant: Quantization | None = None,
        **attrs: Any,
    ) -> str:
        """Add any op, with TensorFlow's operands and attributes."""
        wanted = name or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"ND$|V\d$", "", op)).lower()
        operands = [
            given if isinstance(given, str) else self.constant(given, name=f"{wanted}/{index}")
            for index, given in enumerate(inputs)
        ]
        node = Node(self._unique(wanted), op, tuple(operands), attrs, quant=quant)
        return self.add_node(node)[0]

    def add_node(self, node: Node) -> tuple[str, ...]:
        """Add a node as it is, which may have several outputs; return them all."""
        node = complete(node)
        self._tensors.update(zip(node.outputs, infer(node, list(map(self._tensor, node.inputs)))))
        self._nodes.append(node)
        return node.outputs

    def copy(self, node: Node, *inputs: str) -> str:
        """Add a node like `node`, with its first inputs replaced; return its first output."""
        outputs = tuple(map(self._unique, node.outputs))
        operands = (*inputs, *node.inputs[len(inputs) :])
        return self.add_node(replace(node, name=outputs[0], inputs=operands, outputs=outputs))[0]

    def input(
        self,
        shape: Sequence[int | None],
        dtype: str = "float32",
        name: str = "x",
        quant: Quantization | None = None,
    ) -> str:
        """Add an input; None is a free size."""
        dtype = quant.dtype if quant else np.dtype(dtype).name
        return self.op("Placeholder", name=name, quant=quant, dtype=dtype, shape=tuple(shape))

    def constant(
        self, value: npt.ArrayLike, name: str = "const", quant: Quantization | None = None
    ) -> str:
        return self.op("Const", name=name, quant=quant, value=frozen_array(value))

    def weights(self, shape: Sequence[int], dtype: str = "float32", name: str = "weights") -> str:
        """Add a seeded constant. Random ones are scaled so that deep stacks stay in range."""
        self._draws += 1
        rng = np.random.default_rng([self._seed, self._draws])
        value = sample(TensorType(dtype, tuple(shape)), self._weights, rng)
        if self._weights == "random" and value.dtype.kind == "f":
            value /= math.sqrt(math.prod(shape[:-1]))
        return self.constant(value, name)

    def _like(self, x: str, value: Operand, name: str) -> str:
        """An operand in the element type of `x`."""
        if isinstance(value, str):
            return value
        return self.constant(np.asarray(value, self.type(x).dtype), name)

    def _channels(self, x: str, axis: int) -> int:
        channels = self.shape(x)[axis]
        if not isinstance(channels, int):
            raise ConvlabError(f"cannot draw weights for {x!r}: its channel count is free")
        return channels

    def conv(
        self,
        x: str,
        weights: Operand | None = None,
        *,
        kernel: PerAxis = 3,
        filters: int = 1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        padding: PaddingMode | Amounts = "VALID",
        groups: int = 1,
        depthwise: bool = False,
        channels_first: bool = False,
        name: str = "conv",
        transposed: bool = False,
    ) -> str:
        """Add a 1-D, 2-D or 3-D convolution, by the rank of `x`.

        `weights` is (*kernel, inputs, filters); without it, `kernel`, `filters` and `groups` shape
        a seeded one. If `depthwise`, `filters` counts for each channel. As in TensorFlow, a 1-D
        convolution is a Conv2D between ExpandDims and Squeeze.

        If `transposed`, `weights` is (*kernel, filters, inputs), the stride spreads the cells out,
        and the padding is cropped from the result.
        """
        rank = len(self.shape(x)) - 2
        if rank not in ((1, 2) if depthwise else (1, 2, 3)):
            found = format_shape(self.shape(x))
            raise ConvlabError(
                f"{name!r}: expected batch, spatial axes and channels, found {found}"
            )
        unit = (1,) * (rank == 1)
        if weights is None:
            reads = self._channels(x, 1 if channels_first else -1) // groups
            channels = (filters // groups, reads * groups) if transposed else (reads, filters)
            channels = (reads // filters, filters) if transposed and depthwise else channels
            shape = (*unit, *per_axis(kernel, rank, "a kernel size"), *channels)
            weights = self.weights(shape, self.type(x).dtype, f"{name}/filter")
        elif not isinstance(weights, str) and np.ndim(weights) == 3 and unit:
            weights = np.asarray(weights)[None]
        weights = self._like(x, weights, f"{name}/filter")
        sizes = self.type(weights).static_shape or ()
        if len(sizes) != len(unit) + rank + 2:
            raise ConvlabError(
                f"{name!r}: expected weights of rank {rank + 2}, as (*kernel, inputs, filters),"
                f" found {format_shape(self.type(weights).shape)}"
            )
        strides = unit + per_axis(stride, rank, "a stride")
        dilations = unit + per_axis(dilation, rank, "a dilation")
        amounts: Any = padding.upper() if isinstance(padding, str) else None
        if amounts is None:
            amounts = ((0, 0),) * len(unit) + tuple(map(tuple, padding))
        elif amounts not in ("SAME", "VALID"):
            amounts = tuple(mode_padding(amounts, k, d) for k, d in zip(sizes, dilations))
        geometry = Geometry(sizes[:-2], strides, dilations, amounts, channels_first)
        x = self.expand_dims(x, geometry.axes[0]) if unit else x
        conv = Conv(x, weights, geometry, depthwise)
        y = self.add_transposed(conv, groups, name) if transposed else self.add_conv(conv, name)
        return self.squeeze(y, geometry.axes[0]) if unit else y

    def add_conv(self, conv: Conv, name: str = "conv") -> str:
        """Add a convolution from its parts."""
        return self.op(conv.op, *conv.inputs, name=name, quant=conv.quant, **conv.attrs)

    def add_transposed(self, conv: Conv, groups: int = 1, name: str = "conv") -> str:
        """Add a transposed convolution from its parts, with the `sizes` that its padding implies.

        SAME makes stride times as many cells. Otherwise the amounts are cropped from all the cells
        that the input reaches; a negative one adds cells.
        """
        geometry, x = conv.geometry, self.shape(conv.x)
        crops = None if geometry.padding == "SAME" else geometry.pads(x)
        scales, offsets = np.array(geometry.all_axes(geometry.strides, 1)), np.zeros(len(x), int)
        if crops:
            offsets[geometry.axes] = np.subtract(geometry.spans, geometry.strides) - np.sum(
                crops, 1
            )
        channels = self._channels(conv.filter, -2) * (1 if conv.depthwise else groups)
        scales[geometry.channel_axis], offsets[geometry.channel_axis] = 0, channels
        shape = [size * int(scale) + int(more) for size, scale, more in zip(x, scales, offsets)]
        if any(isinstance(size := shape[axis], int) and size < 1 for axis in geometry.axes):
            raise ConvlabError(f"{name!r}: cropping {crops} leaves {format_shape(shape)}")
        if all(isinstance(size, int) for size in shape):
            sizes = self.constant(np.array(shape, "int32"), f"{name}/sizes")
        else:
            sizes = self.mul(
                self.op("Shape", conv.x, name=f"{name}/shape"), scales, f"{name}/spread"
            )
            sizes = self.add(sizes, offsets, f"{name}/sizes")
        if crops:
            # Less than a stride of further cells is implied by the sizes alone.
            pads = [(f, 0 if -s < e < 0 else e) for (f, e), s in zip(crops, geometry.strides)]
            geometry = replace(geometry, padding=geometry.name_padding(pads, shape))
        return self.add_conv(replace(conv, geometry=geometry, sizes=sizes), name)

    def _blocks(
        self, op: str, x: str, block: PerAxis, amounts: Amounts | None, name: str | None
    ) -> str:
        if isinstance(block, int):
            block = (block,) * (len(self.shape(x)) - 2 if amounts is None else len(amounts))
        pairs = np.zeros((len(block), 2)) if amounts is None else amounts
        return self.op(op, x, np.array(block, "int32"), _pairs(pairs, "amounts"), name=name)

    def space_to_batch(
        self, x: str, block: PerAxis, paddings: Amounts | None = None, name: str | None = None
    ) -> str:
        return self._blocks("SpaceToBatchND", x, block, paddings, name)

    def batch_to_space(
        self, x: str, block: PerAxis, crops: Amounts | None = None, name: str | None = None
    ) -> str:
        return self._blocks("BatchToSpaceND", x, block, crops, name)

    def expand_dims(self, x: str, axis: int, name: str | None = None) -> str:
        return self.op("ExpandDims", x, axis, name=name)

    def squeeze(self, x: str, axis: int, name: str | None = None) -> str:
        return self.op("Squeeze", x, name=name, squeeze_dims=(axis,))

    def transpose(self, x: str, order: Sequence[int], name: str | None = None) -> str:
        return self.op("Transpose", x, np.array(order, "int32"), name=name)

    def pad(self, x: str, paddings: Amounts, name: str | None = None) -> str:
        """Pad with zeros. Give a pair for every axis, or for the spatial axes only."""
        shape, pairs = self.type(x).shape, _pairs(paddings, "paddings")
        if shape is not None and len(pairs) == len(shape) - 2:
            pairs = _pairs([(0, 0), *paddings, (0, 0)], "paddings")
        return self.op("Pad", x, pairs, name=name)

    def crop(self, x: str, crops: Amounts, name: str = "crop") -> str:
        """Drop (front, back) cells on every axis. The slice holds for free sizes too."""
        fronts, backs = _pairs(crops, "crops").T
        return self.op(
            "StridedSlice",
            *(x, fronts, -backs, np.ones_like(fronts)),
            name=name,
            end_mask=sum(1 << axis for axis, back in enumerate(backs) if not back),
        )

    def bias_add(
        self,
        x: str,
        bias: Operand | None = None,
        channels_first: bool = False,
        name: str = "bias_add",
    ) -> str:
        if bias is None:
            length = self._channels(x, 1 if channels_first else -1)
            bias = self.weights((length,), self.type(x).dtype, f"{name}/bias")
        layout = "NCHW" if channels_first else "NHWC"
        return self.op(
            "BiasAdd", x, self._like(x, bias, f"{name}/bias"), name=name, data_format=layout
        )

    def add(self, x: str, other: Operand, name: str = "add") -> str:
        return self.op("AddV2", x, self._like(x, other, f"{name}/addend"), name=name)

    def mul(self, x: str, other: Operand, name: str = "mul") -> str:
        return self.op("Mul", x, self._like(x, other, f"{name}/factor"), name=name)

    def relu(self, x: str, name: str | None = None) -> str:
        return self.op("Relu", x, name=name)
