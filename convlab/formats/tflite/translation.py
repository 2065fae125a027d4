"""One of LiteRT's operators as convlab's ops. A ValueError says why that is not possible."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.core.tensors import TensorType
from convlab.formats.draft import Draft
from convlab.formats.tflite.builtins import ACTIVATIONS, BUILTINS, PADDINGS
from convlab.formats.tflite.carried import Operator
from convlab.formats.tflite.container import listed
from convlab.formats.tflite.tensors import TYPE_CODES


@dataclass
class _Source:
    """An operator of the file, and the draft that its translation goes into."""

    draft: Draft
    builtin: str
    options: Any
    inputs: list[str]
    outputs: Sequence[str]
    declared: Sequence[TensorType]

    @property
    def name(self) -> str:
        return self.outputs[0]

    @property
    def activation(self) -> str | None:
        code = getattr(self.options, "fusedActivationFunction", 0)
        if code and code not in ACTIVATIONS:
            raise ValueError(f"convlab does not know the fused activation {code}")
        return ACTIVATIONS.get(code)

    def operands(self, required: int, optional: int = 0) -> list[str]:
        if not required <= len(self.inputs) <= required + optional:
            raise ValueError(f"expected {required} inputs, found {len(self.inputs)}")
        return self.inputs + [""] * (required + optional - len(self.inputs))

    def geometry(self, kernel: Sequence[int]) -> Geometry:
        letters = "DHW"[-len(kernel) :]
        return Geometry(
            tuple(kernel),
            tuple(getattr(self.options, f"stride{axis}") for axis in letters),
            tuple(getattr(self.options, f"dilation{axis}Factor", 1) for axis in letters),
            "SAME" if PADDINGS[self.options.padding] == "SAME" else "VALID",
        )

    def add(self, op: str, inputs: Sequence[str], **attrs: Any) -> tuple[str, ...]:
        """Add the op that gives the results their quantization, unless it only passes one on."""
        quant, known = self.declared[0].quant, OPS[op]
        moved = inputs[known.data] if known.role == "move" else ()
        if moved and all(self.draft.type(name).quant == quant for name in moved):
            quant = None
        node = Node(self.name, op, tuple(inputs), attrs, tuple(self.outputs), quant)
        return self.draft.append(node)

    def add_with_bias(self, op: str, inputs: list[str], bias: str, **attrs: Any) -> Sequence[str]:
        if bias and self.declared[0].quant:
            return self.add(f"_Fused{op}", [*inputs, bias], **attrs)
        result = self.add(op, inputs, **attrs)
        return self.add("BiasAdd", [result[0], bias]) if bias else result


def translate(
    draft: Draft,
    operator: Operator,
    inputs: list[str],
    outputs: Sequence[str],
    declared: Sequence[TensorType],
) -> Sequence[str]:
    """Add the operator's nodes and return its results. An absent input is ""."""
    options = BUILTINS[operator.name].default_options()
    if isinstance(operator.options, type(options)):
        options = operator.options
    while inputs and not inputs[-1]:
        inputs = inputs[:-1]
    if not inputs or "" in inputs or not outputs:
        raise ValueError("an input or its output is absent")
    source = _Source(draft, operator.name, options, inputs, outputs, declared)
    if operator.name in ("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D"):
        return _convolution(source)
    results = _SPECIAL.get(operator.name, _plain)(source)
    if source.activation:
        return draft.append(Node(source.name, source.activation, tuple(results)))
    return results


def _plain(source: _Source) -> Sequence[str]:
    builtin = BUILTINS[source.builtin]
    return source.add(builtin.op, source.inputs, **builtin.to_attrs(source.options))


def _with_operand(source: _Source, value: Any, name: str) -> Sequence[str]:
    """For an option that is the op's last operand."""
    operand = source.draft.constant(np.array(value, "int32"), f"{source.name}/{name}")
    return _plain(replace(source, inputs=[*source.inputs, operand]))


def _with_axis(source: _Source) -> Sequence[str]:
    return _with_operand(source, source.options.axis, "axis")


def _reshape(source: _Source) -> Sequence[str]:
    x, sizes = source.operands(1, 1)
    given = source.draft.type(sizes) if sizes else None
    if given and given.dtype == "int32" and len(given.shape or ()) == 1:
        return _plain(source)
    shape = listed(source.options.newShape)  # the earliest files write a scalar's as [0]
    return _with_operand(replace(source, inputs=[x]), [] if shape == [0] else shape, "shape")


def _cast(source: _Source) -> Sequence[str]:
    return source.add("Cast", source.inputs, DstT=source.declared[0].dtype)


def _dequantize(source: _Source) -> Sequence[str]:
    return (_cast if source.draft.type(source.inputs[0]).is_float else _plain)(source)


def _relu_0_to_1(source: _Source) -> Sequence[str]:
    return source.draft.append(Node(source.name, "ReluN1To1", tuple(_plain(source))))


def _convolution(source: _Source) -> Sequence[str]:
    draft, (x, weights, bias) = source.draft, source.operands(2, 1)
    depthwise = source.builtin == "DEPTHWISE_CONV_2D"
    if depthwise:
        _, height, width, filters = draft.fixed_shape(weights, 4)
        channels = (draft.type(x).shape or [0])[-1]
        if not isinstance(channels, int) or not channels:
            channels = filters // max(source.options.depthMultiplier, 1)
        if 1 < channels < filters and _has_channel_scales(draft, weights):
            # No axis of (height, width, channels, multiplier) could hold a scale for each filter.
            depthwise, channels = False, 1
        weights = draft.rearranged(weights, "Reshape", (height, width, channels, -1))
    elif source.builtin == "CONV_2D":
        draft.fixed_shape(weights, 4)
        weights = draft.rearranged(weights, "Transpose", (1, 2, 3, 0))
    geometry = source.geometry(draft.fixed_shape(weights, 4 + (source.builtin == "CONV_3D"))[:-2])
    conv = Conv(x, weights, geometry, depthwise, bias or None, source.activation)
    return source.add(conv.op, conv.inputs, **conv.attrs)


def _has_channel_scales(draft: Draft, weights: str) -> bool:
    node = draft.producer(weights)
    quant = draft.type(node.inputs[0] if node.op == "Dequantize" else weights).quant
    return quant is not None and quant.axis is not None


def _transposed_convolution(source: _Source) -> Sequence[str]:
    sizes, weights, x, bias = source.operands(3, 1)
    attrs = source.geometry(source.draft.fixed_shape(weights, 4)[1:3]).to_attrs()
    weights = source.draft.rearranged(weights, "Transpose", (1, 2, 0, 3))
    return source.add_with_bias("Conv2DBackpropInput", [sizes, weights, x], bias, **attrs)


def _fully_connected(source: _Source) -> Sequence[str]:
    draft, (x, weights, bias) = source.draft, source.operands(2, 1)
    BUILTINS[source.builtin].to_attrs(source.options)
    (units, reads), shape = draft.fixed_shape(weights, 2), draft.type(x).shape
    flat = shape is not None and len(shape) == 2 and shape[1] == reads
    stacked = not flat and source.options.keepNumDims
    int16 = draft.type(x).dtype == "int16"
    wide = int16 and source.options.quantizedBiasType != TYPE_CODES["int32"]
    # Zeros say how the sums are rounded: unlike BATCH_MATMUL's, and with how many bits.
    if source.declared[0].quant and not bias and (stacked or (int16 and not wide)):
        bias = draft.constant(np.zeros(units, "int64" if wide else "int32"), f"{source.name}/bias")
    if stacked:
        return source.add_with_bias("BatchMatMulV2", [x, weights], bias, adj_y=True)
    if not flat:
        x = draft.op("Reshape", x, np.array([-1, reads], "int32"), name=f"{source.name}/rows")
    return source.add_with_bias("MatMul", [x, weights], bias, transpose_b=True)


def _pool(source: _Source) -> Sequence[str]:
    geometry = source.geometry((source.options.filterHeight, source.options.filterWidth))
    return source.add(
        BUILTINS[source.builtin].op,
        source.inputs,
        ksize=geometry.all_axes(geometry.kernel, 1),
        strides=geometry.all_axes(geometry.strides, 1),
        padding=geometry.padding,
    )


_SPECIAL: dict[str, Callable[[_Source], Sequence[str]]] = {
    "AVERAGE_POOL_2D": _pool,
    "CAST": _cast,
    "CONCATENATION": _with_axis,
    "DEQUANTIZE": _dequantize,
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": _with_axis,
    "MAX_POOL_2D": _pool,
    "RELU_0_TO_1": _relu_0_to_1,
    "RESHAPE": _reshape,
    "TRANSPOSE_CONV": _transposed_convolution,
}
