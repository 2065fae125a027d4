"""Ops that slide over spatial axes: convolutions, their gradients, pooling and resizing."""

import itertools
import math
from fractions import Fraction
from statistics import fmean

import numpy as np

from convlab.core.conv import CONV_OPS, TRANSPOSED_OPS, UNFUSED
from convlab.ops.conv import BACKPROP_OPS
from tests.loops import loop_conv, loop_conv_gradients, loop_pool
from tests.op_cases.arithmetic import UNARY
from tests.op_cases.draw import CASES, Case, at, case, cells


def laid_out(spatial, batch, channels, first):
    return [batch, channels, *spatial] if first else [batch, *spatial, channels]


def window_attrs(strides, padding, first):
    letters = "DHW"[-len(strides) :]
    attrs = {
        "strides": laid_out(strides, 1, 1, first),
        "padding": padding if isinstance(padding, str) else "EXPLICIT",
        "data_format": "".join(laid_out(letters, "N", "C", first)),
    }
    if not isinstance(padding, str):
        pairs = laid_out(padding, (0, 0), (0, 0), first)
        attrs["explicit_paddings"] = [amount for pair in pairs for amount in pair]
    return attrs


def draw_conv(d, op):
    """Data, a filter, the arguments of the loop and the node's attributes."""
    rank, depthwise, first = 3 if "3D" in op else 2, "Depthwise" in op, not d.int(0, 3)
    kernel = d.ints(1, 5 - rank, rank)
    strides = d.choice([1] * rank, [2] * rank, d.ints(1, 3, rank))
    dilations = d.choice([1] * rank, d.ints(1, 3, rank))
    padding = d.choice("SAME", "VALID", *([d.ints(low, 3, 2) for _ in kernel] for low in (0, -2)))
    extra = [0] * rank if isinstance(padding, str) else [sum(pair) for pair in padding]
    least = [(k - 1) * rate + 1 - e for k, rate, e in zip(kernel, dilations, extra)]
    sizes = [(1 if padding == "SAME" else max(n, 1)) + d.int(0, 6 - rank) for n in least]
    if not d.int(0, 4):  # a 1-D convolution, as TensorFlow spells it
        kernel[0] = sizes[0] = 1
        padding = padding if isinstance(padding, str) else [[0, 0], *padding[1:]]
    groups, reads, writes = 1 if depthwise else d.choice(1, 1, 2, 3), *d.ints(1, 2, 2)
    x = d.data(laid_out(sizes, d.int(1, 2), groups * reads, first), 5)
    w = d.data([*kernel, reads, groups * writes], 5)
    attrs = window_attrs(strides, padding, first) | {"dilations": laid_out(dilations, 1, 1, first)}
    return x, w, (strides, dilations, padding, depthwise, first), attrs


@case(*CONV_OPS)
def convolution(d, op):
    x, w, geometry, attrs = draw_conv(d, op)
    if not op.startswith("_Fused"):
        return Case([x, w], loop_conv(x, w, *geometry), attrs, fixed=(1,))
    w /= 16  # so that the activations do not saturate
    y, axis = loop_conv(x, w, *geometry), attrs["data_format"].index("C")
    activation = d.choice("Relu", "Relu6", "ReluN1To1", "Elu")
    fused = d.choice(["BiasAdd"], [activation], ["BiasAdd", activation])
    bias = [d.data([y.shape[axis]], 5) / 4] if "BiasAdd" in fused else []
    activate = UNARY.get(fused[-1], float)
    want = cells(y.shape, lambda i: activate(y[i] + sum(b[i[axis]] for b in bias)))
    return Case([x, w, *bias], want, attrs | {"fused_ops": fused}, exact=False, fixed=(1,))


@case(*(name for names in BACKPROP_OPS.values() for name in names))
def gradient(d, op):
    x, w, geometry, attrs = draw_conv(d, op)
    dy = d.data(loop_conv(x, w, *geometry).shape, 5)
    dx, dw = loop_conv_gradients(x, w, dy, *geometry)
    if "Filter" in op:
        return Case([x, w.shape, dy], dw, attrs, fixed=(1,))
    sizes = x.shape
    if op == "Conv2DBackpropInput" and w.shape[2] == x.shape[attrs["data_format"].index("C")]:
        sizes = d.choice(sizes, [sizes[attrs["data_format"].index(letter)] for letter in "HW"])
    return Case([sizes, w, dy], dx, attrs, fixed=(1,))


@case("MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D")
def pooling(d, op):
    rank, first = 3 if "3D" in op else 2, not d.int(0, 3)
    kernel, strides = d.ints(1, 3, rank), d.ints(1, 3, rank)
    explicit = [[d.ints(0, k - 1, 2) for k in kernel]] if op == "MaxPool" else []
    padding = d.choice("SAME", "VALID", *explicit)
    sizes = [(1 if padding == "SAME" else k) + d.int(0, 3) for k in kernel]
    x = d.data(laid_out(sizes, d.int(1, 2), d.int(1, 2), first))
    want = loop_pool(x, max if "Max" in op else fmean, kernel, strides, padding, first)
    attrs = window_attrs(strides, padding, first) | {"ksize": laid_out(kernel, 1, 1, first)}
    return Case([x], want, attrs, exact="Max" in op)


@case("MaxPoolND", "AvgPoolND")
def any_pooling(d, op):
    rank, first = d.int(1, 2), d.int(0, 3) > 0
    kernel, strides, rates = d.ints(1, 3, rank), d.ints(1, 3, rank), d.ints(1, d.int(1, 2), rank)
    padding = d.choice("VALID", *[[d.ints(0, k - 1, 2) for k in kernel]] * 3)
    sizes = [(k - 1) * rate + d.int(1, 4) for k, rate in zip(kernel, rates)]
    x = d.data(laid_out(sizes, d.int(1, 2), d.int(1, 2), first))
    want = loop_pool(x, max if "Max" in op else fmean, kernel, strides, padding, first, rates)
    attrs = {"ksize": laid_out(kernel, 1, 1, first), "dilations": laid_out(rates, 1, 1, first)}
    return Case([x], want, window_attrs(strides, padding, first) | attrs, exact="Max" in op)


def cubic_weight(t, a=Fraction(-3, 4)):
    if t <= 1:
        return (a + 2) * t**3 - (a + 3) * t**2 + 1
    return a * t**3 - 5 * a * t**2 + 8 * a * t - 4 * a if t < 2 else 0


@case("Resize", "ResizeNearest")
def resize_any_axes(d, op):
    """Sizes are powers of 2 apart, so that float32 places each cell exactly."""
    rank, how = d.int(1, 2), d.choice("half_pixel", "asymmetric", "align_corners")
    corner = how == "align_corners"
    old, new = ([2 ** d.int(0, 2) + corner for _ in range(rank)] for _ in range(2))
    x, mode = d.reals([d.int(1, 2), d.int(1, 2), *old], -1, 1), d.choice("linear", "cubic")
    rounding = d.choice("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")

    def weights(i, before, after):
        half = Fraction(how == "half_pixel", 2)
        position = (i + half) * Fraction(before - corner, after - corner) - half
        near = range(math.floor(position) - 1, math.floor(position) + 3)
        if op == "ResizeNearest":
            sides = [math.floor(position), math.ceil(position)][:: -1 if "ceil" in rounding else 1]
            picked = min(sides, key=lambda k: abs(k - position) * ("round" in rounding))
            shares = [(picked, 1)]
        elif mode == "linear":
            shares = [(k, max(1 - abs(position - k), 0)) for k in near]
        else:
            shares = [(k, cubic_weight(abs(position - k))) for k in near]
        return [(min(max(k, 0), before - 1), float(share)) for k, share in shares]

    def value(index):
        terms = itertools.product(*map(weights, index[2:], old, new))
        return sum(math.prod(s for _, s in t) * x[*index[:2], *(k for k, _ in t)] for t in terms)

    shape = [*x.shape[:2], *new]
    attrs = {"coordinates": how} | ({"mode": mode} if op == "Resize" else {"rounding": rounding})
    if corner or d.flag():
        return Case([x, shape], cells(shape, value), attrs, exact=False)
    scales = [after / before for after, before in zip(shape, x.shape)]
    return Case([x], cells(shape, value), attrs | {"scales": scales}, exact=False)


@case("ResizeBilinear", "ResizeNearestNeighbor")
def resize(d, op):
    x = d.reals([d.int(1, 2), *d.ints(1, 5, 2), d.int(1, 2)], -1, 1)
    size, (corners, centers) = d.ints(1, 9, 2), d.choice((0, 0), (1, 0), (0, 1))

    def weights(i, old, new):
        """The input cells on one axis that a cell of the result reads, with their shares."""
        scale = Fraction(old - 1, new - 1) if corners and new > 1 else Fraction(old, new)
        position = (i + Fraction(centers, 2)) * scale
        if op == "ResizeNearestNeighbor":
            return [(min(math.floor(position + Fraction(corners, 2)), old - 1), 1)]
        position = min(max(position - Fraction(centers, 2), 0), old - 1)
        return [(k, float(1 - abs(position - k))) for k in range(old) if abs(position - k) < 1]

    def value(index):
        rows, columns = map(weights, index[1:3], x.shape[1:3], size)
        return sum(a * b * x[index[0], r, c, index[3]] for r, a in rows for c, b in columns)

    attrs = {"align_corners": bool(corners), "half_pixel_centers": bool(centers)}
    return Case([x, size], cells([len(x), *size, x.shape[3]], value), attrs, exact=False)


@case("MatMul", "BatchMatMulV2")
def matrix_product(d, op):
    (m, k, n), flips = d.ints(1, 4, 3), (d.flag(), d.flag())
    stack = [] if op == "MatMul" else d.shape(0, 2)
    a, b = (d.data([*d.broadcastable(stack), *sides]) for sides in ((m, k), (k, n)))
    want = cells(
        [*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), m, n],
        lambda i: sum(at(a, (*i[:-1], j)) * at(b, (*i[:-2], j, i[-1])) for j in range(k)),
    )
    names = ("transpose_a", "transpose_b") if op == "MatMul" else ("adj_x", "adj_y")
    operands = [x.swapaxes(-1, -2) if flip else x for x, flip in zip((a, b), flips)]
    return Case(operands, want, dict(zip(names, flips)))


@case("_FusedMatMul", "_FusedBatchMatMulV2", *(op for op in TRANSPOSED_OPS if op in UNFUSED))
def with_bias(d, op):
    plain = CASES[op.removeprefix("_Fused")](d, op.removeprefix("_Fused"))
    y, axis = plain.want, 1 if plain.attrs.get("data_format", "").startswith("NC") else -1
    bias = d.data([y.shape[axis]])
    want = cells(y.shape, lambda index: y[index] + bias[index[axis]])
    return Case([*plain.operands, bias], want, plain.attrs, fixed=plain.fixed)
