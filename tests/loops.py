"""Convolution and pooling as plain loops over cells: slow, and simple enough to be the truth."""

from itertools import product

import numpy as np


def loop_pads(sizes, kernel, strides, dilations, padding):
    """(front, back) for each spatial axis; `padding` is "SAME", "VALID" or such pairs."""
    if not isinstance(padding, str):
        return [tuple(pair) for pair in padding]
    pads = []
    for size, k, stride, dilation in zip(sizes, kernel, strides, dilations):
        last_start = (size - 1) // stride * stride
        total = max(last_start + (k - 1) * dilation + 1 - size, 0) if padding == "SAME" else 0
        pads.append((total // 2, total - total // 2))
    return pads


def loop_windows(sizes, kernel, strides=None, dilations=None, padding="VALID"):
    """The output sizes, and for each output cell its (tap, input cell) pairs inside the input."""
    strides, dilations = strides or [1] * len(sizes), dilations or [1] * len(sizes)
    pads = loop_pads(sizes, kernel, strides, dilations, padding)
    starts = [
        range(-front, size + back - (k - 1) * dilation, stride)
        for size, k, stride, dilation, (front, back) in zip(sizes, kernel, strides, dilations, pads)
    ]
    outputs, reads = [len(axis) for axis in starts], {}
    for cell in product(*map(range, outputs)):
        reads[cell] = []
        for tap in product(*map(range, kernel)):
            source = tuple(axis[at] + t * d for axis, at, t, d in zip(starts, cell, tap, dilations))
            if all(0 <= at < size for at, size in zip(source, sizes)):
                reads[cell].append((tap, source))
    return outputs, reads


def loop_products(x_shape, w_shape, strides, dilations, padding, depthwise):
    """A channels-last convolution's shape, and the (y, x, w) indices of each of its products."""
    batch, *sizes, channels = x_shape
    *kernel, reads, writes = w_shape
    outputs, windows = loop_windows(sizes, kernel, strides, dilations, padding)
    filters = channels * writes if depthwise else writes
    links = []  # output channel, input channel, and the weight's last two indices
    for f in range(filters):
        if depthwise:
            links.append((f, f // writes, divmod(f, writes)))
        else:
            group = f // (filters // (channels // reads))
            links += [(f, group * reads + i, (i, f)) for i in range(reads)]
    products = [
        ((n, *cell, f), (n, *source, c), (*tap, *weight))
        for n in range(batch)
        for cell, window in windows.items()
        for tap, source in window
        for f, c, weight in links
    ]
    return (batch, *outputs, filters), products


def loop_conv(
    x, w, strides=None, dilations=None, padding="VALID", depthwise=False, channels_first=False
):
    """A convolution of any rank in float64. `w` is (*kernel, inputs per group, outputs), or
    (*kernel, channels, multiplier) if depthwise. Negative padding drops cells."""
    x = np.moveaxis(x, 1, -1) if channels_first else x
    shape, products = loop_products(x.shape, w.shape, strides, dilations, padding, depthwise)
    y = np.zeros(shape)
    for at_y, at_x, at_w in products:
        y[at_y] += float(x[at_x]) * float(w[at_w])
    return np.moveaxis(y, -1, 1) if channels_first else y


def loop_conv_gradients(
    x, w, dy, strides=None, dilations=None, padding="VALID", depthwise=False, channels_first=False
):
    """The gradients of sum(loop_conv(x, w) · dy) for x and for w."""
    if channels_first:
        x, dy = np.moveaxis(x, 1, -1), np.moveaxis(dy, 1, -1)
    _, products = loop_products(x.shape, w.shape, strides, dilations, padding, depthwise)
    dx, dw = np.zeros(x.shape), np.zeros(w.shape)
    for at_y, at_x, at_w in products:
        dx[at_x] += float(dy[at_y]) * float(w[at_w])
        dw[at_w] += float(dy[at_y]) * float(x[at_x])
    return np.moveaxis(dx, -1, 1) if channels_first else dx, dw


def loop_pool(x, combine, kernel, strides=None, padding="VALID", channels_first=False, rates=None):
    """`combine` gets the values under each window, without the padding."""
    x = np.moveaxis(x, 1, -1) if channels_first else x
    outputs, windows = loop_windows(x.shape[1:-1], kernel, strides, rates, padding)
    y = np.zeros((len(x), *outputs, x.shape[-1]))
    for n, *cell, c in np.ndindex(y.shape):
        y[n, *cell, c] = combine([float(x[n, *source, c]) for _, source in windows[tuple(cell)]])
    return np.moveaxis(y, -1, 1) if channels_first else y
