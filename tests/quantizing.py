"""Random graphs and checks for the tests of quantization."""

import numpy as np

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.containers.flatbuffer import write
from tests.litert import XNNPACK, litert_outputs


def int8(scale=0.05, zero_point=0, axis=None, narrowed=None, dtype="int8"):
    scales = np.atleast_1d(np.float32(scale)).tolist()
    zero_points = np.broadcast_to(zero_point, len(scales)).tolist()
    return cl.Quantization(dtype, tuple(scales), tuple(zero_points), axis, narrowed)


def pair(b, x, quant=None):
    return b.op("Dequantize", b.op("Quantize", x, quant=quant or int8()))


def random_layer(seed):
    """A float convolution of random kind, geometry, bias and activation; some are chains."""
    rng, b = np.random.default_rng(seed), cl.Builder(seed)
    rank, kind = int(rng.integers(1, 3)), rng.choice(["plain", "depthwise", "grouped"])
    channels, filters = int(rng.choice([1, 2, 4])), int(rng.integers(1, 4))
    groups = 2 if kind == "grouped" and channels > 1 else 1
    kernel, rate = (rng.integers(1, 4, rank).tolist() for _ in range(2))
    sizes, first = rng.integers(8, 13, rank).tolist(), rank == 2 and rng.random() < 0.15
    batch = [None, 1, 2][rng.integers(3)]
    x = b.input((batch, channels, *sizes) if first else (batch, *sizes, channels))
    padding = ["SAME", "VALID", "causal", rng.integers(0, 3, (rank, 2)).tolist()][rng.integers(4)]
    options = {"kernel": kernel, "filters": filters * groups, "groups": groups}
    options |= {"depthwise": kind == "depthwise", "channels_first": first}
    if rng.random() < 0.4 and not first:
        paddings, crops = cl.chain_paddings(sizes, kernel, rate, padding)
        y = b.batch_to_space(b.conv(b.space_to_batch(x, rate, paddings), **options), rate, crops)
    else:
        y = b.conv(x, padding=padding, **{str(rng.choice(["stride", "dilation"])): rate}, **options)
    y = b.bias_add(y, channels_first=first) if rng.random() < 0.7 else y
    activation = rng.choice(["", "Relu", "Relu6", "ReluN1To1"])
    return b.build(b.op(str(activation), y) if activation else y)


def assert_litert_gives_the_same_bits(graph, feeds=None):
    """On the reference kernels. The default ones round otherwise, but must take the file."""
    data, feeds = write(graph), feeds or sample_inputs(graph, seed=99)
    ours = list(cl.run(graph, feeds).values())
    for found, wanted in zip(ours, litert_outputs(data, feeds.values()), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    fast = litert_outputs(data, feeds.values(), XNNPACK)
    assert [y.shape for y in fast] == [y.shape for y in ours]


def error_share(before, after, feeds=None):
    """The largest error of the first output, as a share of that output's largest value."""
    feeds = feeds or sample_inputs(before)
    want, got = (next(iter(cl.run(graph, feeds).values())) for graph in (before, after))
    assert want.shape == got.shape
    return np.abs(want - got).max() / np.abs(want).max()
