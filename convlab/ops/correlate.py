"""The one convolution kernel: any number of spatial axes, grouped or depthwise, on BLAS."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convlab.ops.borders import padded
from convlab.ops.geometry import Geometry
from convlab.tensors import Array

_TILE_BYTES = 1 << 19  # patches for one matrix product should stay in the cache


def windows(x: Array, geometry: Geometry, fill: float = 0) -> Array:
    """A view of shape (batch, *outputs, *kernel, channels); `x` is in the geometry's layout."""
    pads, outputs = geometry.pads(x.shape), geometry.output_sizes(x.shape)
    if geometry.channels_first:
        x = np.moveaxis(x, 1, -1)
    x = padded(x, [(0, 0), *((max(front, 0), max(back, 0)) for front, back in pads), (0, 0)], fill)
    x = x[(slice(None), *(slice(max(-front, 0), None) for front, _ in pads))]
    batch_step, *steps, channel_step = x.strides
    return as_strided(
        x,
        (len(x), *map(int, np.array(outputs)), *geometry.kernel, x.shape[-1]),
        (
            batch_step,
            *(step * stride for step, stride in zip(steps, geometry.strides)),
            *(step * dilation for step, dilation in zip(steps, geometry.dilations)),
            channel_step,
        ),
        writeable=False,
    )


def correlate(x: Array, weights: Array, geometry: Geometry) -> Array:
    """Cross-correlate with weights of shape (*kernel, inputs per group, outputs).

    A depthwise convolution is the case of one input per group.
    """
    patches = windows(x, geometry)
    *_, per_group, filters = weights.shape
    groups, taps = patches.shape[-1] // per_group, math.prod(geometry.kernel)
    positions = patches.shape[: len(geometry.kernel) + 1]
    result = np.empty((*positions, filters), x.dtype)
    matrices = weights.reshape(taps * per_group, groups, filters // groups).swapaxes(0, 1)
    rows = max(1, _TILE_BYTES // max(1, math.prod(patches.shape[2:]) * x.itemsize))
    for image, target in zip(patches, result):
        for start in range(0, len(image), rows):
            tile, out = image[start : start + rows], target[start : start + rows]
            if groups == 1:
                np.matmul(
                    tile.reshape(-1, taps * per_group), matrices[0], out=out.reshape(-1, filters)
                )
            else:
                grouped = tile.reshape(-1, taps, groups, per_group).transpose(2, 0, 1, 3)
                products = grouped.reshape(groups, -1, taps * per_group) @ matrices
                out[...] = products.swapaxes(0, 1).reshape(out.shape)
    return np.moveaxis(result, -1, 1) if geometry.channels_first else result
