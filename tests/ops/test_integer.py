"""Each integer kernel against LiteRT's reference kernel, bit for bit, over random attributes."""

from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.core.builder import Builder
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.core.tensors import Quantization
from convlab.ops.integer.fixed_point import activation_range, quantize_multiplier, rescale
from convlab.support.errors import GraphError
from tests.litert import assert_same, operator_names, saved_and_checked

BYTES = ("int8", "uint8")
ALL = (*BYTES, "int16")
CLAMPS = (None, "Relu", "Relu6", "ReluN1To1")


class Draws(Builder):
    """A builder of quantized tensors with random parameters."""

    def __init__(self, dtype, seed):
        super().__init__()
        self.dtype, self.rng = dtype, np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, count, low, high):
        return tuple(self.rng.integers(low, high, count, endpoint=True).tolist())

    def quant(self, span=8.0, dtype=None):
        """A quantization whose values cover about this span."""
        limits = np.iinfo(dtype or self.dtype)
        scale = float(np.float32(span * self.rng.uniform(0.5, 2) / 2**limits.bits))
        middle = (limits.min + limits.max + 1) // 2
        point = 0 if limits.bits == 16 else middle + int(self.rng.integers(-60, 60))
        return Quantization(limits.dtype.name, (scale,), (point,))

    def data(self, *shape, span=8.0):
        return self.input(shape, quant=self.quant(span))

    def kernel(self, shape, axis):
        dtype = "uint8" if self.dtype == "uint8" else "int8"
        quant = self.quant(2, dtype)
        if dtype == "int8":
            count = self.pick(1, shape[axis])
            scales = tuple(self.quant(2, dtype).scales[0] for _ in range(count))
            quant = Quantization(dtype, scales, (0,) * count, axis if count > 1 else None)
        values = self.rng.integers(quant.range[0] + 1, quant.range[1], shape, endpoint=True)
        return self.constant(values.astype(dtype), quant=quant)

    def bias(self, length):
        dtype = "int64" if self.dtype == "int16" else "int32"
        return self.constant(self.rng.integers(-3000, 3000, length).astype(dtype))


def convolution(b):
    depthwise, channels, multiplier = b.pick(True, False), *b.sizes(2, 1, 3)
    groups = 1 if depthwise else b.pick(1, 1, 2)
    kernel, explicit = b.sizes(2, 1, 3), (b.sizes(2, -1, 3), b.sizes(2, -1, 3))
    geometry = Geometry(
        kernel, b.sizes(2, 1, 2), b.sizes(2, 1, 3), b.pick("SAME", "VALID", explicit)
    )
    x = b.data(2, 19, 17, channels * groups)
    filters = multiplier * (channels if depthwise else groups)
    shape = (*kernel, channels, multiplier * groups)
    weights = b.kernel(shape, b.pick(2, 3) if depthwise else 3)
    bias = b.pick(None, b.bias(filters), b.bias(filters))
    b.add_conv(Conv(x, weights, geometry, depthwise, bias, b.pick(*CLAMPS), b.quant(16)))


def transposed_convolution(b):
    geometry = Geometry(b.sizes(2, 1, 4), b.sizes(2, 1, 3), (1, 1), b.pick("SAME", "VALID"))
    shape = (2, *b.sizes(2, 9, 14), 3)
    x = b.data(2, *geometry.output_sizes(shape), 4)
    operands = [list(shape), b.kernel((*geometry.kernel, 3, 4), 2), x, *b.pick([], [b.bias(3)])]
    op = "_Fused" * (len(operands) == 4) + "Conv2DBackpropInput"
    clamped(b, b.op(op, *operands, quant=b.quant(16), **geometry.to_attrs()))


def fully_connected(b):
    flipped, stacked = b.pick(True, False), b.pick(True, False)
    x = b.data(*(3, 70) if stacked else (200,), 9)
    weights = b.kernel((40, 9), 0) if flipped else b.kernel((9, 40), 1)
    if stacked:
        y = b.op("_FusedBatchMatMulV2", x, weights, b.bias(40), quant=b.quant(16), adj_y=flipped)
    else:
        bias = b.pick([], [b.bias(40)])
        op = "_FusedMatMul" if bias else "MatMul"
        y = b.op(op, x, weights, *bias, quant=b.quant(16), transpose_b=flipped)
    clamped(b, y)


def batch_product(b):
    flags = {"adj_x": b.pick(True, False), "adj_y": b.pick(True, False)}
    b.op("BatchMatMulV2", b.data(9, 20, 20), b.data(1, 20, 20), quant=b.quant(150), **flags)


def clamped(b, y):
    if activation := b.pick(*CLAMPS[: 3 if b.dtype == "int16" else 4]):
        b.op(activation, y)


def binary(op, span=16):
    def build(b):
        x, other = b.data(4, 130, 5), b.data(*b.pick((4, 130, 5), (5,), (4, 1, 1)))
        y = b.op(op, x, other, quant=b.quant(span))
        if op in ("AddV2", "Sub", "Mul"):
            clamped(b, y)

    return build


def extreme(b):
    x = b.data(4, 30)
    b.op(b.pick("Maximum", "Minimum"), x, b.input((30,), quant=b.type(x).quant))


def unary(op, **attrs):
    return lambda b: b.op(op, b.data(3000, span=b.pick(1, 8, 40)), quant=b.quant(), **attrs)


def bounded(op):
    """An op whose result has the quantization that LiteRT prescribes."""

    def build(b):
        limits = np.iinfo(b.dtype)
        centred = op == "Tanh" or limits.bits == 16
        levels = 2 ** (limits.bits - centred)
        quant = Quantization(b.dtype, (1 / levels,), (limits.min + centred * levels,))
        b.op(op, b.data(300, *b.sizes(1, 1, 30), span=b.pick(1, 8, 40, 300)), quant=quant)

    return build


def requantize(b):
    b.op(
        "Quantize",
        b.data(3000),
        quant=b.quant(dtype=b.pick(*BYTES if b.dtype != "int16" else ALL[::2])),
    )


def through_floats(b):
    b.op("Quantize", b.op("Dequantize", b.data(3000)), quant=b.quant())


def pool(b):
    ksize, strides = ((1, *b.sizes(2, 1, high), 1) for high in (5, 3))
    op, padding = b.pick("AvgPool", "MaxPool"), b.pick("SAME", "VALID")
    clamped(b, b.op(op, b.data(2, 13, 11, 3), ksize=ksize, strides=strides, padding=padding))


def reduction(b):
    op, axes = b.pick("Mean", "Mean", "Sum", "Max", "Min"), b.pick([1, 2], [1], [-1], [0, 2])
    x = b.data(6, *b.sizes(2, 2, 9), 50)
    quant = {"Mean": b.pick(b.quant(3), None), "Sum": b.quant(60)}.get(op)
    b.op(op, x, axes, quant=quant, keep_dims=b.pick(True, False))


def resize(b):
    grid = b.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    op = b.pick("ResizeBilinear", "ResizeBilinear", "ResizeNearestNeighbor")
    b.op(op, b.data(2, *b.sizes(2, 1, 12), 5), list(b.sizes(2, 1, 30)), **grid)


def concatenation(b):
    x = b.data(30, 40)
    quant = b.quant() if b.dtype == "uint8" else b.type(x).quant  # LiteRT rescales uint8 only
    other = b.input((30, 40), quant=quant)
    b.op("ConcatV2", x, other, b.pick(0, -1), quant=b.pick(quant, b.type(x).quant))


def moves(b):
    x = b.space_to_batch(b.pad(b.data(1, 5, 6, 2), [(1, 2), (0, 1)]), 2, [(1, 1), (0, 1)])
    b.batch_to_space(x, 2, [(0, 1), (1, 0)])


def position(b):
    b.op(b.pick("ArgMax", "ArgMin"), b.data(40, 90), b.pick(0, 1), output_type="int32")


KERNELS = {
    "convolution": (convolution, ALL),
    "transposed convolution": (transposed_convolution, ALL),
    "fully connected": (fully_connected, ALL),
    "batch product": (batch_product, ("int8", "int16")),
    **{op: (binary(op), ALL) for op in ("AddV2", "Sub", "Mul")},
    "PRelu": (binary("PRelu"), BYTES),
    "SquaredDifference": (binary("SquaredDifference", 60), ("int8",)),
    "extreme": (extreme, ALL),
    **{op: (unary(op), ALL) for op in ("Relu", "Relu6")},
    **{op: (unary(op), BYTES) for op in ("ReluN1To1", "HardSwish", "Gelu")},
    **{op: (unary(op), ("int8",)) for op in ("Abs", "Elu", "Exp")},
    "LeakyRelu": (unary("LeakyRelu", alpha=0.15), ALL),
    **{op: (bounded(op), BYTES) for op in ("Sigmoid", "Tanh", "Softmax")},
    "requantize": (requantize, ALL),
    "through floats": (through_floats, ALL),
    "pool": (pool, ALL),
    "reduction": (reduction, ALL),
    "resize": (resize, ALL),
    "concatenation": (concatenation, ALL),
    "moves": (moves, ALL),
    "position": (position, BYTES),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name, (_, dtypes) in KERNELS.items() for dtype in dtypes]
)
def test_kernel_gives_the_bits_of_litert(name, dtype):
    for seed in range(30 if name == "convolution" else 10):
        b = Draws(dtype, seed)
        KERNELS[name][0](b)
        saved_and_checked(b.build(), seed)


@pytest.mark.parametrize("window", [(1, 1, 1041), (1, 1041, 1)])
def test_sums_too_large_for_float32_stay_exact(window):
    b, quant = Builder(), Quantization("int8", (1.0,), (0,))
    x = b.input((1, *window), quant=replace(quant, zero_points=(-128,)))
    weights = b.constant(np.full((*window, 1), 127, "int8"), quant=quant)
    bias = b.constant(np.array([7 - 1041 * 127 * 255], "int32"))
    b.add_conv(Conv(x, weights, Geometry(window[:2], (1, 1), (1, 1)), bias=bias, quant=quant))
    (y,) = cl.run(b.build(), {x: np.full((1, *window), 127)}).values()
    assert y.item() == 7


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("op", ["_FusedConv2D", "_FusedMatMul"])
def test_accumulators_next_to_a_tie_round_as_in_litert(op, dtype):
    """They are so large that a multiplier's last bits decide."""
    b = Draws(dtype, 1)
    given, scaled, wanted = b.quant(), replace(b.quant(), zero_points=(0,)), b.quant(1e6)
    real = given.scales[0] * scaled.scales[0] / wanted.scales[0]
    bias = ((np.arange(-60, 60)[:, None] + 0.5) / real + np.arange(-9, 9)).astype("int32").ravel()
    ones, attrs = ((1,) * 4, {"fused_ops": ["BiasAdd"]}) if "Conv" in op else ((1, 1), {})
    weights = b.constant(np.zeros((*ones[1:], len(bias)), dtype), quant=scaled)
    b.op(op, b.input(ones, quant=given), weights, bias, quant=wanted, **attrs)
    graph = b.build()
    saved_and_checked(graph)
    if "Conv" in op:
        (opened,) = cl.optimize(graph, rules=["open-int8-conv"]).steps
        assert_same(cl.run(opened.after).values(), cl.run(graph).values())


def test_16_bit_curves_are_refused_rather_than_approximated():
    b = Draws("int16", 0)
    bounded("Tanh")(b)
    with pytest.raises(GraphError, match="int8 and uint8 only"):
        cl.run(b.build())


def test_an_activation_fuses_only_if_it_keeps_the_quantization():
    for requantized, names in ((False, ["ADD"]), (True, ["ADD", "RELU"])):
        b = Draws("int8", 0)
        total = b.op("AddV2", b.data(500), b.data(500), quant=b.quant(16))
        b.op("Relu", total, quant=b.quant() if requantized else None)
        assert operator_names(saved_and_checked(b.build())) == names


def test_scalars():
    b = Draws("int8", 0)
    x = b.op("Mean", b.data(9), [0], quant=b.quant())
    b.op("Tanh", b.op("Mul", b.op("AddV2", x, x, quant=b.quant()), x, quant=b.quant()))
    saved_and_checked(b.build())


def test_multipliers_at_the_edges():
    multipliers, shifts = quantize_multiplier([0.75, 1 - 2**-40, 2**-40, 0])
    assert (multipliers.tolist(), shifts.tolist()) == ([3 << 29, 1 << 30, 0, 0], [0, 1, 0, 0])
    # 5/4 rounds to 2, since it rounds twice: 5/2 to 3, then 3/2 to 2.
    assert rescale([5, -5, 6, -6], 0.25).tolist() == [2, -1, 2, -2]
    assert activation_range(Quantization("int8", (0.05,), (-3,)), "Relu6") == (-3, 117)


def test_a_convolution_without_a_result_quantization_is_refused():
    b = Draws("int8", 0)
    b.conv(b.data(1, 4, 4, 2), b.kernel((1, 1, 2, 2), 3))
    with pytest.raises(GraphError, match="one scale and zero point for the result"):
        cl.run(b.build())
