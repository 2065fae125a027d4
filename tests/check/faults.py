"""A chain, and a recovery of it that can be told to make each kind of mistake."""

from dataclasses import replace

import numpy as np

import convlab as cl
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.rewrite import Rule

FAULTS = ["shifted padding", "swapped rates", "flipped filter", "bias axis", "no activation"]
HIDING_PLACES = ["nothing", "zero filter", "constant filter", "saturation", "dead", "large bias"]


def chain(hiding="nothing", size=6, batch=1, channels=6):
    """Rates 2×3, with as many channels as columns so that a bias fits the wrong axis too."""
    b = cl.Builder(1)
    paddings, crops = cl.chain_paddings([size, size], kernel=3, rate=(2, 3))
    x = b.space_to_batch(b.input((batch, size, size, channels)), (2, 3), paddings)
    shape = (3, 3, channels, channels)
    weights = {"zero filter": np.zeros(shape), "constant filter": np.ones(shape)}.get(hiding)
    y = b.batch_to_space(b.conv(x, weights, filters=channels), (2, 3), crops)
    offset = {"saturation": 1e3, "dead": -1e3, "large bias": 1e4}.get(hiding, 0)
    y = b.bias_add(y, np.linspace(-1, 2, channels) + offset)
    b.op("Relu6" if hiding != "large bias" else "Relu", y, name="y")
    return b.build()


def recovery(fault=None):
    def function(site):
        graph = site.graph
        conv, bias = graph.conv(graph.node("conv")), "bias_add/bias"
        rates = (3, 2) if fault == "swapped rates" else (2, 3)
        padding = ((3, 1), (3, 3)) if fault == "shifted padding" else "SAME"
        conv = replace(
            conv, x="x", geometry=replace(conv.geometry, dilations=rates, padding=padding)
        )
        if fault == "flipped filter":
            conv = replace(conv, filter=site.constant(site.value(conv.filter)[::-1]))
        if fault == "bias axis":
            y = site.add(site.add_conv(conv), site.op("Reshape", bias, [-1, 1]))
        else:
            y = site.add_conv(replace(conv, bias=bias))
        return site.replace(y if fault == "no activation" else site.op(site.node.op, y), "why")

    return Rule("recovery", function, ("Relu", "Relu6"))


def step(graph, at, function, kind="exact"):
    """Apply a rule that replaces the node's result by `function(site, *its inputs)`."""
    rule = Rule(
        "r", lambda s: s.replace(function(s, *s.node.inputs), "why"), (graph.node(at).op,), kind
    )
    return cl.apply(graph, rule, at)


def built(function, shape=(1, 8, 8, 2), seed=0, **details):
    b = cl.Builder(seed)
    outputs = function(b, b.input(shape, **details))
    return b.build(*([outputs] if isinstance(outputs, str) else outputs))


def grid(scale, zero_point=0, dtype="int8"):
    return cl.Quantization(dtype, (float(np.float32(scale)),), (zero_point,))


WEIGHTS = np.random.default_rng(3).uniform(-0.4, 0.4, (3, 3, 2, 4)).astype("float32")
BIAS = np.array([0.5, -0.5, 1, 0], "float32")
INPUT_GRID = grid(1 / 32, 3)


def float_layer(b, x, weights=WEIGHTS, **geometry):
    return b.bias_add(b.conv(x, weights, **{"padding": "SAME", **geometry}), BIAS)


def int8_layer(b, x, weights=WEIGHTS, bias=BIAS, padding="SAME"):
    """The honest conversion of `float_layer`."""
    filter_grid, bias_grid = grid(0.4 / 127), grid(0.4 / 127 / 32, dtype="int32")
    stored = b.constant(filter_grid.quantize(weights), "w", filter_grid)
    offsets = b.constant(bias_grid.quantize(bias), "bias", bias_grid)
    geometry = Geometry((3, 3), (1, 1), (1, 1), padding)
    return b.add_conv(Conv(x, stored, geometry, bias=offsets, quant=grid(1 / 24, -5)), "y")


def shows(comparison, a, b):
    """Whether running both graphs on the comparison's sample gives clearly different outputs."""
    ours, theirs = cl.run(a, comparison.inputs), cl.run(b, comparison.inputs_b)
    return any(
        x.shape != y.shape or not np.allclose(x, y, 1e-5, 1e-9, equal_nan=True)
        for x, y in zip(ours.values(), theirs.values())
    )
