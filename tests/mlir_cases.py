"""Graphs and texts for the tests of the MLIR reader and writer."""

from dataclasses import replace

import numpy as np

import convlab as cl
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def function(arguments, result, *lines):
    """@main, which returns %y."""
    body = "".join(f"  {line}\n" for line in lines)
    return f"func.func @main({arguments}) -> {result} {{\n{body}  return %y : {result}\n}}\n"


def result_of(graph, *inputs):
    return cl.run(graph, dict(zip(graph.inputs, inputs)))[graph.outputs[0]]


def ops(graph):
    return [node.op for node in graph.nodes if node.op not in ("Const", "Placeholder")]


def random_layer(seed, batch=2):
    """A convolution of any kind with a bias and an activation, fused or not, on integer data."""
    rng, b = np.random.default_rng(seed), cl.Builder(seed, "integers")
    rank, first = int(rng.integers(1, 4)), bool(rng.random() < 0.3)
    depthwise = rank < 3 and rng.random() < 0.3
    sizes = rng.integers(7, 10, rank).tolist()
    padding = ["SAME", "VALID", rng.integers(-1, 3, (rank, 2)).tolist()][rng.integers(3)]
    y = b.conv(
        b.input((batch, 4, *sizes) if first else (batch, *sizes, 4)),
        kernel=rng.integers(1, 4, rank).tolist(),
        filters=2 * int(rng.integers(1, 3)),
        stride=rng.integers(1, 3, rank).tolist(),
        dilation=rng.integers(1, 3, rank).tolist(),
        padding=padding,
        groups=1 if depthwise or rank == 3 else int(rng.integers(1, 3)),
        depthwise=depthwise,
        channels_first=first,
    )
    y = b.bias_add(y, channels_first=first) if rng.random() < 0.7 else y
    activation = [None, "Relu", "Relu6", "ReluN1To1"][rng.integers(4)]
    graph = b.build(b.op(activation, y) if activation else y)
    return cl.optimize(graph, ["fuse-bias", "fuse-activation"]).graph if seed % 2 else graph


def network(batch=2):
    """Most of the ops that a dialect has words for."""
    b = cl.Builder(1, "integers")
    x = b.op("SpaceToDepth", b.pad(b.input((batch, 6, 6, 2)), [[1, 1], [0, 2]]), block_size=2)
    vector = np.arange(1, 9, dtype="float32")
    x = b.op("FusedBatchNormV3", x, vector, -vector, vector / 2, vector, epsilon=0.25)
    window = {"ksize": (1, 2, 2, 1), "strides": (1, 1, 1, 1), "padding": "SAME"}
    joined = b.op("ConcatV2", b.op("MaxPool", x, **window), b.op("AvgPool", x, **window), -1)
    x = b.crop(b.op("DepthToSpace", joined, block_size=2), [[0, 0], [1, 0], [0, 2], [0, 0]])
    x = b.op("ReverseV2", b.transpose(b.mul(b.op("Tanh", x), [1, 2, 3, 4]), (0, 2, 1, 3)), [1])
    x = b.op("Reshape", b.op("Mean", x, [1]), [-1, 28])
    dense = b.bias_add(b.op("MatMul", x, b.weights((28, 3))))
    return b.build(b.op("Softmax", dense), dense)


def decoder():
    b = cl.Builder(2, "integers")
    x, weights = b.input((1, 3, 4, 2)), b.weights((3, 3, 5, 2))
    b.op("Conv2DBackpropInput", [1, 6, 8, 5], weights, x, strides=(1, 2, 2, 1), padding="SAME")
    return b.build()


def integer_layer(dtype="int8", depthwise=False):
    """Quantize, a pad, an integer convolution with bias and Relu6, and dequantize."""
    b, rng = cl.Builder(), np.random.default_rng(3)
    middle = 128 * (dtype == "uint8")
    given = cl.Quantization(dtype, (0.03,), (middle - 5,))
    if dtype == "int8":
        scales = cl.Quantization(dtype, (0.01, 2e-05), (0, 0), 3 - depthwise, (-127, 127))
    else:
        scales = cl.Quantization(dtype, (0.01,), (middle,))
    stored = rng.integers(-127, 128, (3, 3, 2, 1 if depthwise else 2)) + middle
    x = b.pad(b.op("Quantize", b.input((1, 5, 5, 2)), quant=given), [[1, 0], [0, 1]])
    conv = Conv(x, b.constant(stored.astype(dtype), quant=scales), Geometry((3, 3), (1, 1), (2, 1)))
    bias, result = b.constant([900, 7000]), cl.Quantization(dtype, (0.05,), (middle - 100,))
    conv = replace(conv, depthwise=depthwise, bias=bias, activation="Relu6", quant=result)
    return b.build(b.op("Dequantize", b.add_conv(conv)))


def graphs():
    """By name: functions that make them."""
    return {
        **{f"layer-{seed}": lambda seed=seed: random_layer(seed) for seed in range(24)},
        **{f"free-{seed}": lambda seed=seed: random_layer(seed, None) for seed in range(24, 30)},
        **{name: lambda name=name: cl.example(name) for name in cl.examples()},
        "network": network,
        "free-network": lambda: network(None),
        "decoder": decoder,
        "integers": integer_layer,
        "unsigned-integers": lambda: integer_layer("uint8"),
        "depthwise-integers": lambda: integer_layer(depthwise=True),
    }


def random_convolution(seed):
    """A stablehlo.convolution in a random order of axes: its text, operands, orders and window.

    The operands are NHWC and HWIO; the orders transpose them and the result into the text's.
    """
    rng = np.random.default_rng(seed)
    rank, spread = int(rng.integers(1, 4)), seed % 4 == 0
    groups, reads = 1 if spread else int(rng.integers(1, 4)), int(rng.integers(1, 3))
    sizes, kernel = rng.integers(7, 9, rank), rng.integers(1, 4, rank)
    window = {
        "stride": rng.integers(1, 2 if spread else 3, rank),
        "pad": rng.integers(-1, 3, (rank, 2)),
        "lhs_dilate": rng.integers(1, 4 if spread else 2, rank),
        "rhs_dilate": rng.integers(1, 3, rank),
        "reverse": rng.random(rank) < 0.2,
    }
    room = (sizes - 1) * window["lhs_dilate"] + window["pad"].sum(1)
    outputs = (room - (kernel - 1) * window["rhs_dilate"]) // window["stride"] + 1
    shapes = (2, *sizes, groups * reads), (*kernel, reads, 2 * groups), (2, *outputs, 2 * groups)
    spatial = [*map(str, range(rank))]
    labels = ["b", *spatial, "f"], [*spatial, "i", "o"], ["b", *spatial, "f"]
    orders = [rng.permutation(rank + 2) for _ in range(3)]
    if seed % 5 == 1:
        orders[0] = orders[2] = np.array([0, rank + 1, *range(1, rank + 1)])
    x, w, y = (tensor(np.array(shape)[order]) for shape, order in zip(shapes, orders))
    layouts = [f"[{', '.join(np.array(names)[order])}]" for names, order in zip(labels, orders)]
    window = {key: value.tolist() for key, value in window.items()}
    fields = ", ".join(f"{key} = {str(value).lower()}" for key, value in window.items())
    line = (
        f"%y = stablehlo.convolution(%x, %w) dim_numbers = {layouts[0]}x{layouts[1]}->{layouts[2]},"
        f" window = {{{fields}}} {{batch_group_count = 1 : i64,"
        f" feature_group_count = {groups} : i64}} : ({x}, {w}) -> {y}"
    )
    operands = [rng.integers(-3, 4, shape).astype("float32") for shape in shapes[:2]]
    return function(f"%x: {x}, %w: {w}", y, line), operands, orders, window


NEUTRAL = {"add": "0.0", "multiply": "1.0", "maximum": "0xFF800000", "minimum": "0x7F800000"}
SCALAR = "tensor<f32>"


def region(name):
    return (
        f"({{ ^bb0(%p: {SCALAR}, %q: {SCALAR}):\n %r = stablehlo.{name} %q, %p : {SCALAR}\n"
        f" stablehlo.return %r : {SCALAR} }})"
    )


def random_window(seed):
    """A reduce_window, its input, its op, and (size, stride, dilation, pads) by axis."""
    rng = np.random.default_rng(seed)
    name, rank = [*NEUTRAL, "add", "maximum"][seed % 6], int(rng.integers(2, 6))
    x = rng.integers(-2, 3, rng.integers(3, 6, rank)).astype("float32")
    fixed = [(0, 1), (0, rank - 1), (0, rank - 1), ()][rng.integers(4)]
    window = np.array(
        [
            (1, 1, 1, 0, 0)
            if axis in fixed
            else (*rng.integers(1, [3, 4, 2 + (seed % 5 == 0)]), *rng.integers(0, 3, 2))
            for axis in range(rank)
        ]
    )
    sizes, strides, dilations, front, back = window.T
    shape = (x.shape + front + back - (sizes - 1) * dilations - 1) // strides + 1
    given, result = tensor(x.shape), tensor(shape)
    attrs = ", ".join(
        f"window_{key} = array<i64: {str(value.tolist())[1:-1]}>"
        for key, value in {"dimensions": sizes, "strides": strides, "dilations": dilations}.items()
    )
    text = function(
        f"%x: {given}",
        result,
        f"%c = stablehlo.constant dense<{NEUTRAL[name]}> : {SCALAR}",
        f'%y = "stablehlo.reduce_window"(%x, %c) <{{{attrs},',
        f"  padding = dense<{window[:, 3:].tolist()}> : tensor<{rank}x2xi64>}}> {region(name)}",
        f"  : ({given}, {SCALAR}) -> {result}",
    )
    return text, x, name, window
