"""The one convolution kernel: any number of spatial axes, grouped or depthwise, on BLAS.

Every path computes the same sums of products. They differ in how they lay the input out for it,
because NumPy is fast only on long contiguous runs.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convlab.core.geometry import Geometry, span
from convlab.core.tensors import Array
from convlab.ops.padding import padded

_TILE_BYTES = 1 << 20  # patches for one matrix product should stay in the cache
_BAND_BYTES = 1 << 21
_FEW_CHANNELS, _MANY_CHANNELS = 8, 64
_SHORT_RUN, _LONG_RUN = 32, 512  # channels; the second are a long enough run by themselves
_FEW_TAPS = 25
_SMALL = 1 << 14  # below this many patch elements, any preparation costs more than it saves


def _output_sizes(x: Array, geometry: Geometry) -> list[int]:
    return cast("list[int]", geometry.output_sizes(x.shape))  # an array has no free sizes


def windows(x: Array, geometry: Geometry, fill: float = 0) -> Array:
    """A view of shape (batch, *outputs, *kernel, channels); `x` is in the geometry's layout."""
    pads, outputs = geometry.pads(x.shape), _output_sizes(x, geometry)
    x = padded(
        x, geometry.all_axes([(max(front, 0), max(back, 0)) for front, back in pads], (0, 0)), fill
    )
    if geometry.channels_first:
        x = np.moveaxis(x, 1, -1)
    x = x[(slice(None), *(slice(max(-front, 0), None) for front, _ in pads))]
    batch_step, *steps, channel_step = x.strides
    return as_strided(
        x,
        (len(x), *outputs, *geometry.kernel, x.shape[-1]),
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

    A depthwise convolution is the case of one input per group. The result is a new array.
    """
    if geometry.channels_first:
        last = replace(geometry, channels_first=False)
        return np.moveaxis(correlate(np.moveaxis(x, 1, -1), weights, last), -1, 1)
    pads, rank = geometry.pads(x.shape), len(geometry.kernel)
    if rank > 1 and x.shape[1] == len(weights) == 1 and pads[0] == (0, 0):
        # A 1-D convolution in disguise: without the unit axis, tiles run along its length.
        rest = geometry.kernel[1:], geometry.strides[1:], geometry.dilations[1:], tuple(pads[1:])
        return correlate(x[:, 0], weights[0], Geometry(*rest))[:, None]

    *_, reads, filters = weights.shape
    channels, taps = x.shape[-1], math.prod(geometry.kernel)
    result = np.empty((len(x), *_output_sizes(x, geometry), filters), x.dtype)
    large = math.prod(result.shape[:-1]) * taps * channels > _SMALL
    if reads == 1 and channels > 1:
        for band, band_geometry, out in _bands(x, geometry, result):
            _depthwise(band, weights, band_geometry, out)
    elif taps == max(geometry.strides) == 1 and reads == channels and not any(map(any, pads)):
        _pointwise(x, weights, result)
    elif reads != channels or not large or taps == 1:
        _by_patches(x, weights, geometry, result)
    elif (
        channels <= _FEW_CHANNELS and rank > 1 and 1 in (geometry.strides[0], geometry.dilations[0])
    ):
        _by_planes(x, weights, geometry, result)
    elif channels >= _MANY_CHANNELS and _share_inside(x, geometry, result) < 0.85:
        _by_taps(x, weights, geometry, result)
    else:
        _by_patches(x, weights, geometry, result)
    return result


def _pointwise(x: Array, weights: Array, result: Array) -> None:
    """The cells of the input are the patches already."""
    cells, (reads, filters) = math.prod(x.shape[:-1]), weights.shape[-2:]
    matrix, out = weights.reshape(reads, filters), result.reshape(cells, filters)
    np.matmul(x.reshape(cells, reads), matrix, out=out)


def _by_patches(x: Array, weights: Array, geometry: Geometry, result: Array) -> None:
    """Gather the patch of each output cell into a row, then take one matrix product for a tile."""
    patches, (*_, reads, filters) = windows(x, geometry), weights.shape
    groups, taps = x.shape[-1] // reads, math.prod(geometry.kernel)
    matrices = weights.reshape(taps * reads, groups, filters // groups).swapaxes(0, 1)
    # BLAS packs the weights anew for each product, so large ones call for large tiles.
    for tile in _tiles(patches, max(_TILE_BYTES, 4 * weights.nbytes)):
        out = result[tile].reshape(-1, groups, filters // groups).swapaxes(0, 1)
        grouped = patches[tile].reshape(-1, taps, groups, reads).transpose(2, 0, 1, 3)
        np.matmul(grouped.reshape(groups, -1, taps * reads), matrices, out=out)


def _tiles(patches: Array, most_bytes: int) -> Iterator[tuple[slice, slice]]:
    """Whole images where several fit, and otherwise some rows of one."""
    images, height = patches.shape[:2]
    rows = max(1, most_bytes // max(1, math.prod(patches.shape[2:]) * patches.itemsize))
    together = max(1, rows // height)
    for image, row in itertools.product(range(0, images, together), range(0, height, rows)):
        yield slice(image, image + together), slice(row, row + rows)


def _by_planes(x: Array, weights: Array, geometry: Geometry, result: Array) -> None:
    """With few channels a patch is too short a run to copy, so copy whole rows of each channel.

    Only the taps along a row are gathered. The patches of an output row are then consecutive rows
    of that copy, which BLAS reads in place.
    """
    (_, *kernel), (stride, *strides) = geometry.kernel, geometry.strides
    (dilation, *dilations), rank = geometry.dilations, len(geometry.kernel)
    along_rows = Geometry(
        (1, *kernel), (1, *strides), (1, *dilations), tuple(geometry.pads(x.shape)), True
    )
    matrix, cells = weights.reshape(-1, weights.shape[-1]), math.prod(result.shape[2:-1])
    for image, target in zip(windows(np.moveaxis(x, -1, 1), along_rows), result):
        by_tap = np.moveaxis(image, range(1, rank), range(1 - rank, 0))
        for phase in range(min(dilation, len(target))):
            rows, out = np.ascontiguousarray(by_tap[phase::dilation]), target[phase::dilation]
            row_bytes = rows[0].nbytes
            steps = row_bytes * stride, x.itemsize, x.itemsize * cells
            patches = as_strided(rows, (len(out), cells, len(matrix)), steps, writeable=False)
            np.matmul(patches, matrix, out=out.reshape(len(out), cells, -1))


def _overlaps(x: Array, geometry: Geometry, result: Array) -> list[list[tuple[slice, slice]]]:
    """For each axis and tap, the outputs for which it is not padding, and the cells it reads."""
    overlaps = []
    for axis, (front, _) in enumerate(geometry.pads(x.shape)):
        stride, size, outputs = geometry.strides[axis], x.shape[axis + 1], result.shape[axis + 1]
        pairs = []
        for tap in range(geometry.kernel[axis]):
            offset = tap * geometry.dilations[axis] - front
            first = max(0, -(offset // stride))
            end = max(first, min(outputs, (size - 1 - offset) // stride + 1))
            pairs.append(
                (slice(first, end), slice(first * stride + offset, end * stride + offset, stride))
            )
        overlaps.append(pairs)
    return overlaps


def _share_inside(x: Array, geometry: Geometry, result: Array) -> float:
    return math.prod(
        sum(outputs.stop - outputs.start for outputs, _ in pairs) / (len(pairs) * size)
        for pairs, size in zip(_overlaps(x, geometry, result), result.shape[1:])
    )


def _by_taps(x: Array, weights: Array, geometry: Geometry, result: Array) -> None:
    """One matrix product for each tap, on the cells where it does not fall into the padding."""
    result[...] = 0
    matrices = weights.reshape(-1, *weights.shape[-2:])
    for matrix, pairs in zip(matrices, itertools.product(*_overlaps(x, geometry, result))):
        written, read = zip(*pairs)
        if (out := result[(slice(None), *written)]).size:
            out += (x[(slice(None), *read)].reshape(-1, len(matrix)) @ matrix).reshape(out.shape)


def _bands(x: Array, geometry: Geometry, result: Array) -> Iterator[tuple[Array, Geometry, Array]]:
    """Runs of output rows with the input that they read. A padded copy of it all is slow to get."""
    (front, _), *pads = geometry.pads(x.shape)
    stride, reach = geometry.strides[0], span(geometry.kernel[0], geometry.dilations[0])
    rows = max(reach, _BAND_BYTES // max(1, stride * x[:, :1].nbytes))
    for row in range(0, result.shape[1], rows):
        out, first = result[:, row : row + rows], row * stride - front
        needed = (out.shape[1] - 1) * stride + reach
        band, above = x[:, max(first, 0) : max(first + needed, 0)], min(max(-first, 0), needed)
        padding = (above, needed - above - band.shape[1]), *pads
        yield band, replace(geometry, padding=padding), out


def _depthwise(x: Array, weights: Array, geometry: Geometry, result: Array) -> None:
    """There is no matrix product here. A row of width times channels is one run for einsum.

    With a stride such a row has to be copied together for each tap, which pays for short runs.
    """
    if (multiplier := weights.shape[-1] // x.shape[-1]) > 1:
        x = np.repeat(x, multiplier, -1)
    rank, weights = len(geometry.kernel), weights[..., 0, :]
    taps = "ijk"[:rank]
    patches = np.moveaxis(windows(np.ascontiguousarray(x), geometry), rank, -2)
    worth_copying = x.shape[-1] <= _SHORT_RUN and math.prod(geometry.kernel) <= _FEW_TAPS
    if rank > 1 and x.shape[-1] < _LONG_RUN and (geometry.strides[-1] == 1 or worth_copying):
        weights = np.tile(weights, patches.shape[-2])
        patches = patches.reshape(*patches.shape[:-2], weights.shape[-1])
        out = result.reshape(*result.shape[:-2], weights.shape[-1])
        np.einsum(f"...{taps}x,{taps}x->...x", patches, weights, out=out)
    else:
        np.einsum(f"...{taps}wc,{taps}c->...wc", patches, weights, out=result)
