"""Random stacks of layers, each with a copy in which one thing is changed or spelled otherwise."""

import random
from typing import NamedTuple

import numpy as np

import convlab as cl
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry, span
from convlab.rewrite import Rule, Step
from convlab.rewrite.driver import attempt

PAIRS = [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (0, 2)]
WINDOWS = [(1, 1), (2, 2), (3, 3), (1, 3), (3, 1), (2, 3)]
STRIDES = [(1, 1), (1, 1), (1, 1), (2, 2), (1, 2), (2, 1), (3, 3)]


def grid(scale, zero_point=0):
    return cl.Quantization("int8", (float(np.float32(scale)),), (zero_point,))


def filter_and_bias(b, x, shape, axis, seed, weights, bias):
    rng, quant = np.random.default_rng(seed), b.type(x).quant
    channels = shape[axis]
    levels = rng.integers(-127, 128, shape)
    scales = rng.uniform(0.5, 1.5, channels) / (80 * np.sqrt(levels.size / channels))
    offsets = rng.uniform(-1, 1, channels) * bias
    if weights == "flipped":
        levels = levels[::-1, ::-1]
    elif weights == "one changed":
        levels[-1, 0, -1, -1] //= 2
    elif weights == "channels reversed":
        levels = np.flip(levels, axis)
    elif weights == "scales reversed":
        scales = scales[::-1]
    elif weights == "1% larger":
        scales = scales * 1.01
    if not quant:
        floats = np.moveaxis(np.moveaxis(levels, axis, -1) * scales, -1, axis)
        return b.constant(floats.astype("float32")), b.constant(offsets.astype("float32"))
    scales = scales.astype("float32")
    along = axis if channels > 1 else None
    per_channel = cl.Quantization("int8", tuple(scales.tolist()), (0,) * channels, along)
    stored = np.rint(offsets / (scales * quant.scales[0])).astype("int32")
    return b.constant(levels.astype("int8"), quant=per_channel), b.constant(stored)


def conv(b, x, kernel, stride, rate, padding, depthwise, activation, seed, weights, bias, spelling):
    _, *lengths, reads = b.shape(x)
    shape = (*kernel, reads, 1 if depthwise else 2 + seed % 2)
    operands = filter_and_bias(b, x, shape, 2 if depthwise else 3, seed, weights, bias)
    quant = b.type(x).quant and grid(1 / 20, seed % 7 - 30)
    totals = [span(k, r) - 1 for k, r in zip(kernel, rate)]
    if share := {"causal": 1, "centred": 0.5, "late": 1e-9}.get(padding):
        padding = tuple((int(share * t), t - int(share * t)) for t in totals)
    fixed = all(isinstance(length, int) for length in lengths)
    crops = None
    if spelling == "chain" and fixed and stride == (1, 1):
        paddings, crops = cl.chain_paddings(lengths, kernel, rate, padding)
        x, block, rate, padding = b.space_to_batch(x, rate, paddings), rate, (1, 1), "VALID"
    elif spelling == "Pad" and not isinstance(padding, str):
        x, padding = b.pad(x, padding), "VALID"
    geometry = Geometry(kernel, stride, rate, padding)
    fused = None if spelling == "apart" else activation
    if spelling == "scaled" and not quant:  # equal in exact arithmetic, and beyond any proof
        x, operands = b.mul(x, 3), (b.mul(operands[0], 1 / 3), operands[1])
    y = b.add_conv(Conv(x, operands[0], geometry, depthwise, operands[1], fused, quant=quant))
    y = b.batch_to_space(y, block, crops) if crops else y
    return b.op(activation, y, quant=quant) if activation and not fused else y


def pool(b, x, op, kernel, stride, padding, spelling):
    def slide(x, kernel, stride):
        return b.op(op, x, ksize=(1, *kernel, 1), strides=(1, *stride, 1), padding=padding)

    if spelling == "by axis" and (op == "MaxPool" or not b.type(x).quant):
        return slide(slide(x, (kernel[0], 1), (stride[0], 1)), (1, kernel[1]), (1, stride[1]))
    return slide(x, kernel, stride)


def clamp(b, x, low, high, spelling):
    if quant := b.type(x).quant:
        y = b.op("Relu6" if high and high < 10 else "Relu", x, quant=quant)
        return b.op("Relu", y, quant=quant) if spelling == "high first" else y
    if (low, high, spelling) == (0, 6, "usual"):
        return b.op("Relu6", x)
    ends = [("Maximum", low), ("Minimum", high)]
    for op, end in ends[:: -1 if spelling == "high first" else 1]:
        if (op, end, spelling) == ("Maximum", 0, "usual"):
            x = b.relu(x)
        elif end is not None:
            x = b.op(op, x, np.float32(end))
    return x


def pad(b, x, rows, columns, fill, spelling):
    amounts = np.array([(0, 0), rows, columns, (0, 0)], "int32")
    if fill == "mirror":
        return b.op("MirrorPad", x, amounts, mode="SYMMETRIC")
    if fill and not b.type(x).quant:
        return b.op("PadV2", x, amounts, np.float32(fill))
    if spelling == "by axis":
        return b.pad(b.pad(x, [rows, (0, 0)]), [(0, 0), columns])
    return b.pad(x, amounts)


def crop(b, x, rows, columns, spelling):
    if spelling == "by axis":
        x, rows = b.crop(x, [(0, 0), rows, (0, 0), (0, 0)]), (0, 0)
    return b.crop(x, [(0, 0), rows, columns, (0, 0)])


def affine(b, x, factor, addend, spelling):
    if spelling == "addend first":
        return b.mul(b.add(x, addend / factor), factor)
    return b.add(b.mul(x, factor), addend)


def curve(b, x, op, spelling):
    if (op, spelling) == ("Sigmoid", "otherwise"):
        return b.add(b.mul(b.op("Tanh", b.mul(x, 0.5)), 0.5), 0.5)
    if (op, spelling) == ("Abs", "otherwise"):
        return b.op("Maximum", x, b.op("Neg", x))
    return b.op(op, x)


def residual(b, x, op, kernel, spelling):
    other = pool(b, x, "MaxPool", kernel, (1, 1), "SAME", "usual")
    operands = (other, x) if spelling == "swapped" and op != "Sub" else (x, other)
    return b.op(op, *operands, quant=b.type(x).quant and grid(1 / 12, -9))


# The first weights are the usual ones. No spelling changes the result.
SETTINGS = {
    conv: {
        "kernel": WINDOWS,
        "stride": STRIDES,
        "rate": [(1, 1), (1, 1), (2, 2), (1, 3), (3, 1), (1, 16), (1, 32)],
        "padding": ["SAME", "SAME", "VALID", "causal", "centred", "late"],
        "depthwise": [False, False, True],
        "activation": [None, "Relu", "Relu6"],
        "seed": range(100),
        "weights": [
            *("plain", "flipped", "one changed"),
            *("channels reversed", "scales reversed", "1% larger"),
        ],
        "bias": [0, 0.1, 1, 1, 8],
        "spelling": ["usual", "chain", "Pad", "apart", "scaled"],
    },
    pool: {
        "op": ["MaxPool", "AvgPool"],
        "kernel": WINDOWS,
        "stride": STRIDES,
        "padding": ["SAME", "VALID"],
        "spelling": ["usual", "by axis"],
    },
    clamp: {
        "low": [0, 0, -1, -20],
        "high": [None, 6, 6, 6.5, 1, 50],
        "spelling": ["usual", "low first", "high first"],
    },
    pad: {
        "rows": PAIRS,
        "columns": PAIRS,
        "fill": [0, 0, -1, "mirror"],
        "spelling": ["usual", "by axis"],
    },
    crop: {"rows": PAIRS, "columns": PAIRS, "spelling": ["usual", "by axis"]},
    residual: {"op": ["AddV2", "Sub"], "kernel": WINDOWS, "spelling": ["usual", "swapped"]},
    affine: {
        "factor": [1, 1.01, -1, 0.05, 7],
        "addend": [0, 0.1, -3, 5],
        "spelling": ["usual", "addend first"],
    },
    curve: {"op": ["Sigmoid", "Tanh", "Abs", "Elu"], "spelling": ["usual", "otherwise"]},
}
INT8_LAYERS = [conv, conv, conv, pool, pool, clamp, pad, crop, residual]
FLOAT_LAYERS = [*INT8_LAYERS, clamp, affine, curve]


class Mutant(NamedTuple):
    step: Step
    change: str
    equal: bool  # by construction


def _changed(rng, layers):
    """How many layers go, those that come in their place, and the change in words."""
    (kind, settings), luck = layers[0], rng.random()
    if luck < 0.07:
        return 1, [], "dropped"
    if luck < 0.17 and layers[1:]:
        return 2, [layers[1], layers[0]], "swapped"
    key = "spelling" if luck < 0.42 else rng.choice(list(settings))
    value = rng.choice([option for option in SETTINGS[kind][key] if option != settings[key]])
    return 1, [(kind, settings | {key: value})], key


def _mutant(rng):
    b, quant = cl.Builder(), grid(1 / 32, rng.choice([0, 3, -40])) if rng.random() < 0.3 else None
    free = rng.choice([(), (), (), (0,), (2,), (2,), (1, 2), (0, 2)])
    shape = [1, rng.randint(3, 8), rng.choice([4, 5, 6, 7, 8, 9, 12, 40]), rng.randint(1, 3)]
    tensors = [b.input([None if at in free else n for at, n in enumerate(shape)], quant=quant)]
    kinds = rng.choices(INT8_LAYERS if quant else FLOAT_LAYERS, k=rng.randint(1, 4))
    layers = [
        (k, {key: rng.choice(options) for key, options in SETTINGS[k].items()}) for k in kinds
    ]
    for kind, settings in layers:
        tensors.append(kind(b, tensors[-1], **settings))
    graph, at = b.build(tensors[-1]), rng.randrange(len(layers))
    gone, new, change = _changed(rng, layers[at:])

    def mutate(site):
        y = tensors[at]
        for kind, settings in new:
            y = kind(site, y, **settings)
        return site.replace(y, change)

    step = attempt(Rule("mutate", mutate, ()), graph, graph.node(tensors[at + gone]))
    if not isinstance(step, Step):
        return None
    old_and_new = [(g.type(n) for n in g.outputs) for g in (graph, step.after)]
    if any(x.quant != y.quant for x, y in zip(*old_and_new)):
        return None  # with other grids it is a question of accuracy
    shapes = [g.type(n.output).shape for g in (graph, step.after) for n in g.nodes]
    if any(0 in shape for shape in shapes):
        return None
    return Mutant(step, f"{layers[at][0].__name__}: {change}", change == "spelling")


def mutant(seed):
    """The first well-typed one from this seed."""
    rng = random.Random(seed)
    while True:
        try:
            if found := _mutant(rng):
                return found
        except cl.ConvlabError:
            continue
