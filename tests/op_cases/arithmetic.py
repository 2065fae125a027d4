"""Ops that work on each element alone, held to Python's own arithmetic."""

import math
import operator
from statistics import NormalDist

import numpy as np

from tests.op_cases.draw import Case, at, case, cells

UNARY = {
    "Abs": abs,
    "Ceil": math.ceil,
    "Cos": math.cos,
    "Elu": lambda x: x if x > 0 else math.exp(x) - 1,
    "Erf": math.erf,
    "Erfc": math.erfc,
    "Exp": math.exp,
    "Floor": math.floor,
    "HardSwish": lambda x: 0 if x < -3 else x if x > 3 else x * (x + 3) / 6,
    "Mish": lambda x: x * math.tanh(math.log(1 + math.exp(x))),
    "Neg": operator.neg,
    "OnesLike": lambda x: 1,
    "Relu": lambda x: max(x, 0),
    "Relu6": lambda x: min(max(x, 0), 6),
    "ReluN1To1": lambda x: min(max(x, -1), 1),
    "Round": round,
    "Selu": lambda x: 1.05070098 * (x if x > 0 else 1.67326324 * (math.exp(x) - 1)),
    "Sigmoid": lambda x: (1 + math.tanh(x / 2)) / 2,
    "Sign": lambda x: (x > 0) - (x < 0),
    "Sin": math.sin,
    "Softplus": lambda x: math.log(1 + math.exp(x)),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Square": lambda x: x * x,
    "Tanh": math.tanh,
    "ZerosLike": lambda x: 0,
}
ON_POSITIVES = {
    "Log": math.log,
    "Log1p": math.log1p,
    "Reciprocal": lambda x: 1 / x,
    "Rsqrt": lambda x: x**-0.5,
    "Sqrt": math.sqrt,
}
BINARY = {
    "AddV2": operator.add,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "Maximum": max,
    "Minimum": min,
    "Mul": operator.mul,
    "PRelu": lambda x, slope: x if x > 0 else x * slope,
    "SquaredDifference": lambda a, b: (a - b) ** 2,
    "Sub": operator.sub,
    "TruncateDiv": lambda a, b: math.trunc(a / b),
}
COMPARISONS = {
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "NotEqual": operator.ne,
}
LOGIC = {"LogicalAnd": operator.and_, "LogicalOr": operator.or_}


def mapped(function, *operands, **details):
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    want = cells(shape, lambda index: function(*(at(operand, index) for operand in operands)))
    return Case(list(operands), want, **details)


def shapes(d, count=2):
    shape = d.shape(0)
    return [d.broadcastable(shape) for _ in range(count)]


@case(*UNARY)
def unary(d, op):
    x = d.reals(d.shape(0))
    return mapped(UNARY[op], d.choice(x, np.array(np.round(x * 2) / 2)), exact=False)


@case("Gelu")
def gelu(d, _):
    def exact(x):
        return x * NormalDist().cdf(x)

    def close(x):
        return x / (1 + math.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))

    approximate, x = d.flag(), d.reals(d.shape(0), -5, 5)
    return mapped(
        close if approximate else exact, x, attrs={"approximate": approximate}, exact=False
    )


@case("HardSigmoid")
def hard_sigmoid(d, _):
    alpha, beta = d.choice(0.2, 1 / 6, -0.5), d.choice(0.5, 0.25)
    x, attrs = d.reals(d.shape(0), -4, 4), {"alpha": alpha, "beta": beta}
    return mapped(lambda x: max(0, min(1, alpha * x + beta)), x, attrs=attrs, exact=False)


@case("Swish")
def swish(d, _):
    alpha, x = d.choice(1.0, 1.702), d.reals(d.shape(0))
    attrs = {"alpha": alpha}
    return mapped(lambda x: x * UNARY["Sigmoid"](alpha * x), x, attrs=attrs, exact=False)


@case(*ON_POSITIVES)
def unary_on_positives(d, op):
    return mapped(ON_POSITIVES[op], d.reals(d.shape(0), low=0.1), exact=False)


@case(*BINARY)
def binary(d, op):
    return mapped(BINARY[op], *map(d.data, shapes(d)))


@case(*COMPARISONS)
def comparison(d, op):
    return mapped(COMPARISONS[op], *(d.data(shape, 2) for shape in shapes(d)), dtype="bool")


@case(*LOGIC)
def logic(d, op):
    return mapped(LOGIC[op], *map(d.truths, shapes(d)), dtype="bool")


@case("LogicalNot")
def negation(d, _):
    return mapped(operator.not_, d.truths(d.shape(0)), dtype="bool")


@case("RealDiv", "DivNoNan")
def division(d, op):
    a, b = (d.data(shape, 3) for shape in shapes(d))
    b = np.array(b - (op == "DivNoNan"))
    return mapped(lambda a, b: a / b if b else 0, a, b, exact=False)


@case("Pow")
def power(d, _):
    a, b = shapes(d)
    return mapped(math.pow, d.reals(a, 0.1, 3), d.reals(b, -2, 2), exact=False)


@case("LeakyRelu")
def leaky_relu(d, _):
    alpha = d.choice(0.25, -0.5, 2.0)
    return mapped(lambda x: x if x > 0 else alpha * x, d.data(d.shape(0)), attrs={"alpha": alpha})


@case("Cast")
def cast(d, _):
    dtype, convert = d.choice(("int32", int), ("int64", int), ("bool", bool), ("float64", float))
    x = d.data(d.shape(0)) if d.dtype == "int32" else d.reals(d.shape(0))
    return mapped(convert, x, attrs={"DstT": dtype}, dtype=dtype)


@case("AddN")
def add_many(d, _):
    shape = d.shape(0)
    return mapped(lambda *terms: sum(terms), *(d.data(shape) for _ in range(d.int(1, 4))))


@case("ClipByValue")
def clip(d, _):
    shape = d.shape()
    low, high = (d.reals(d.choice([], shape), *bounds) for bounds in ((-4, 0), (0, 4)))
    return mapped(lambda x, low, high: sorted([x, low, high])[1], d.reals(shape), low, high)


@case("SelectV2")
def select(d, _):
    condition, a, b = shapes(d, 3)
    return mapped(lambda c, a, b: a if c else b, d.truths(condition), d.data(a), d.data(b))


@case("BiasAdd")
def bias_add(d, _):
    x, first = d.data(d.shape(2, 5)), d.flag()
    axis = 1 if first else -1
    bias = d.data([x.shape[axis]])
    want = cells(x.shape, lambda i: x[i] + bias[i[axis]])
    return Case([x, bias], want, {"data_format": "NCHW" if first else "NHWC"})


@case("FusedBatchNormV3")
def batch_norm(d, _):
    layout, epsilon = d.choice("NHWC", "NCHW", "NDHWC", "NCDHW"), d.choice(1e-3, 0.5)
    x, axis = d.reals(d.shape(len(layout), len(layout)), -2, 2), layout.index("C")
    scale, offset, mean, variance = (d.reals([x.shape[axis]], low, 2) for low in (-2, -2, -2, 0.5))

    def value(index):
        c = index[axis]
        return (x[index] - mean[c]) / math.sqrt(variance[c] + epsilon) * scale[c] + offset[c]

    attrs = {"epsilon": epsilon, "data_format": layout}
    return Case([x, scale, offset, mean, variance], cells(x.shape, value), attrs, exact=False)


@case(*(f"FakeQuantWithMinMax{kind}" for kind in ("Args", "Vars", "VarsPerChannel")))
def fake_quant(d, op):
    """Steps of a power of two keep the arithmetic exact, so ties are hit and must round up."""
    x = d.data(d.choice(d.shape(1, 2), d.shape(4, 4)), 600) / 16
    bits, narrow = d.int(2, 9), d.flag()
    ranges, steps = [x.shape[-1]] if op.endswith("Channel") else [], 2**bits - 1 - narrow
    step = np.array(2.0 ** d.rng.integers(-3, 1, ranges), "float32")
    low = np.array(d.rng.integers(-4 * steps - 8, 8, ranges) / 4 * step, "float32")
    high = np.array(low + steps * step)

    def value(index):
        size = at(step, index)
        below = min(max(math.floor(0.5 - at(low, index) / size), 0), steps)
        return min(max(math.floor(x[index] / size + 0.5), -below), steps - below) * size

    attrs, want = {"num_bits": bits, "narrow_range": narrow}, cells(x.shape, value)
    if op.endswith("Args"):
        return Case([x], want, attrs | {"min": float(low), "max": float(high)})
    return Case([x, low, high], want, attrs)
