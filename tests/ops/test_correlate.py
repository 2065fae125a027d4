"""Each way in which the kernel lays out its input, against the plain loop."""

from collections import Counter
from functools import partial

import numpy as np

from convlab.core.geometry import Geometry
from convlab.ops import correlate as kernel
from tests.loops import loop_conv

PATHS = ("_pointwise", "_by_patches", "_by_planes", "_by_taps", "_depthwise")


def test_every_path_gives_the_sums_of_the_plain_loop(monkeypatch):
    taken = Counter()

    def counted(path, *arguments):
        taken[path.__name__] += 1
        path(*arguments)

    for path in PATHS:
        monkeypatch.setattr(kernel, path, partial(counted, getattr(kernel, path)))
    # Thresholds so low that tensors which a loop can manage take every path, in several tiles.
    for name, value in {
        "_SMALL": 0,
        "_FEW_CHANNELS": 2,
        "_MANY_CHANNELS": 3,
        "_SHORT_RUN": 2,
        "_TILE_BYTES": 200,
        "_BAND_BYTES": 100,
    }.items():
        monkeypatch.setattr(kernel, name, value)
    rng = np.random.default_rng(0)
    for _ in range(500):
        rank, first = int(rng.integers(1, 4)), rng.random() < 0.3
        sizes, strides, dilations = (tuple(rng.integers(1, n, rank).tolist()) for n in (4, 3, 4))
        pads = tuple(map(tuple, rng.integers(-1, 4, (rank, 2)).tolist()))
        if rng.random() < 0.15:
            sizes = strides = (1,) * rank
        geometry = Geometry(
            sizes, strides, dilations, pads if rng.random() < 0.7 else "SAME", first
        )
        groups, reads, writes = [(1, 2, 2), (1, 3, 2), (2, 1, 1), (2, 1, 2), (2, 2, 1)][
            rng.integers(5)
        ]
        shape = (rng.integers(1, 4), *rng.integers(1, 8 - rank, rank), groups * reads)
        x = rng.integers(-3, 4, shape).astype(rng.choice(["float32", "float64", "int32"]))
        x = np.moveaxis(x, -1, 1).copy() if first else x
        if min(geometry.output_sizes(x.shape)) > 0:
            w = rng.integers(-3, 4, (*sizes, reads, groups * writes)).astype(x.dtype)
            want = loop_conv(x, w, strides, dilations, geometry.padding, channels_first=first)
            np.testing.assert_array_equal(kernel.correlate(x, w, geometry), want)
    assert all(taken[path] >= 15 for path in PATHS), taken
