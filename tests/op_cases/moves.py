"""Ops that copy elements: for each cell of the result, which cell it comes from."""

import math

import numpy as np

from tests.op_cases.draw import Case, at, case, cells, put


def relaid(x, shape):
    elements = iter(x[index] for index in np.ndindex(x.shape))
    return cells(shape, lambda _: next(elements))


def inside(x, index, fill=0):
    return x[tuple(index)] if all(0 <= i < n for i, n in zip(index, x.shape)) else fill


@case("Identity")
def identity(d, _):
    x = d.data(d.shape(0))
    return Case([x], x)


@case("Reshape")
def reshape(d, _):
    x = d.data(d.shape())
    sizes, cut = d.rng.permutation(x.shape).tolist(), d.int(0, x.ndim)
    shape = [math.prod(sizes[:cut]), *sizes[cut:]]
    return Case([x, d.choice(shape, put(shape, d.axis(len(shape))[0], -1))], relaid(x, shape))


@case("ExpandDims")
def expand_dims(d, _):
    x = d.data(d.shape(0))
    axis, spelled = d.axis(x.ndim + 1)
    return Case([x, spelled], relaid(x, (*x.shape[:axis], 1, *x.shape[axis:])))


@case("Squeeze")
def squeeze(d, _):
    shape = d.shape()
    axes, spelled = d.axes(len(shape))
    x = d.data([1 if axis in axes else size for axis, size in enumerate(shape)])
    kept = [n for axis, n in enumerate(x.shape) if (axis not in axes if axes else n != 1)]
    return Case([x], relaid(x, kept), {"squeeze_dims": spelled})


@case("Transpose")
def transpose(d, _):
    x = d.data(d.shape())
    order = d.rng.permutation(x.ndim).tolist()
    shape = [x.shape[axis] for axis in order]
    return Case([x, order], cells(shape, lambda i: x[*(i[order.index(a)] for a in range(x.ndim))]))


@case("ConcatV2", "Split", "SplitV")
def join_or_split(d, op):
    shape, count = d.shape(), d.int(2, 3)
    axis, spelled = d.axis(len(shape))
    lengths = [d.int(1, 3)] * count if op == "Split" else d.ints(1, 3, count)
    parts = [d.data(put(shape, axis, length)) for length in lengths]
    rows = [(part, row) for part in parts for row in range(part.shape[axis])]
    whole = cells(
        put(shape, axis, len(rows)), lambda i: rows[i[axis]][0][put(i, axis, rows[i[axis]][1])]
    ).astype(d.dtype)
    if op == "ConcatV2":
        return Case([*parts, spelled], whole)
    sizes = d.choice(lengths, put(lengths, d.int(0, count - 1), -1))
    operands = [spelled, whole] if op == "Split" else [whole, sizes, spelled]
    return Case(operands, parts, {"num_split": count})


@case("Pack", "Unpack")
def stack(d, op):
    shape = d.shape()
    axis, spelled = d.axis(len(shape))
    parts = [d.data(put(shape, axis)) for _ in range(shape[axis])]
    whole = cells(shape, lambda i: parts[i[axis]][put(i, axis)]).astype(d.dtype)
    if op == "Pack":
        return Case(parts, whole, {"axis": spelled})
    return Case([whole], parts, {"axis": spelled, "num": len(parts)})


@case("Pad", "PadV2")
def pad(d, op):
    x, fill = d.data(d.shape(1, 3)), [d.data([])] if op == "PadV2" else []
    pairs = [d.ints(0, 2, 2) for _ in x.shape]
    shape = [size + sum(pair) for size, pair in zip(x.shape, pairs)]
    want = cells(shape, lambda i: inside(x, [k - p[0] for k, p in zip(i, pairs)], *fill))
    return Case([x, pairs, *fill], want)


@case("MirrorPad")
def mirror_pad(d, _):
    x, edge = d.data(d.shape(1, 3)), d.flag()
    pairs = [d.ints(0, size - 1 + edge, 2) for size in x.shape]

    def source(i, size, pair):
        i -= pair[0]
        return -i - edge if i < 0 else 2 * size - 2 + edge - i if i >= size else i

    shape = [size + sum(pair) for size, pair in zip(x.shape, pairs)]
    want = cells(shape, lambda index: x[*map(source, index, x.shape, pairs)])
    return Case([x, pairs], want, {"mode": "SYMMETRIC" if edge else "REFLECT"})


@case("EdgePad")
def edge_pad(d, _):
    x, wraps = d.data(d.shape(1, 3)), d.flag()
    pairs = [d.ints(0, min(size, 2) if wraps else 2, 2) for size in x.shape]

    def source(i, size, pair):
        return (i - pair[0]) % size if wraps else min(max(i - pair[0], 0), size - 1)

    shape = [size + sum(pair) for size, pair in zip(x.shape, pairs)]
    want = cells(shape, lambda index: x[*map(source, index, x.shape, pairs)])
    return Case([x, pairs], want, {"mode": "WRAP" if wraps else "EDGE"})


@case("Slice")
def plain_slice(d, _):
    x = d.data(d.shape())
    begin = [d.int(0, size - 1) for size in x.shape]
    shape = [d.int(1, size - first) for size, first in zip(x.shape, begin)]
    sizes = [-1 if b + n == size and d.flag() else n for b, n, size in zip(begin, shape, x.shape)]
    return Case([x, begin, sizes], cells(shape, lambda i: x[*(k + b for k, b in zip(i, begin))]))


@case("StridedSlice")
def strided_slice(d, _):
    x = d.data(d.ints(2, 5, d.int(1, 4)))
    skip_from, skipped = d.int(0, x.ndim - 1), d.int(0, 2)
    entries, picks, shape = [], [], []  # an entry is begin, end, stride and the masks it is in
    for axis, size in enumerate(x.shape):
        if skip_from <= axis < skip_from + skipped:
            entries += [(0, 0, 1, ["ellipsis"])] * (axis == skip_from)
            picks.append(range(size))
            shape.append(size)
            continue
        if not d.int(0, 4):
            entries.append((0, 0, 1, ["new_axis"]))
            shape.append(1)
        if not d.int(0, 3):
            index, spelled = d.axis(size)
            entries.append((spelled, spelled + 1, 1, ["shrink_axis"]))
            picks.append([index])
            continue
        begin, end, stride = d.int(-6, 2), d.choice(-1, -1, 0, 3, 7), d.choice(1, 1, 2, -1, -2)
        masks = [mask for mask in ("begin", "end") if d.flag()]
        entries.append((begin, end, stride, masks))
        begin, end = None if "begin" in masks else begin, None if "end" in masks else end
        picks.append(list(range(size))[begin:end:stride])
        shape.append(len(picks[-1]))
    attrs = {
        f"{mask}_mask": sum(1 << bit for bit, entry in enumerate(entries) if mask in entry[3])
        for mask in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    }
    picked = cells([len(p) for p in picks], lambda i: x[*(p[k] for p, k in zip(picks, i))])
    return Case([x, *list(zip(*entries))[:3]], relaid(picked, shape), attrs)


@case("SpaceToBatchND", "BatchToSpaceND")
def batch_blocks(d, op):
    block, batch, rest = d.ints(1, 3, d.int(1, 3)), d.int(1, 2), d.ints(1, 2, d.int(0, 1))
    coarse = d.ints(1, 3, len(block))
    fronts = [d.int(0, n * b - 1) for n, b in zip(coarse, block)]
    pairs = [[f, d.int(0, n * b - 1 - f)] for f, n, b in zip(fronts, coarse, block)]
    fine = [batch, *(n * b - sum(pair) for n, b, pair in zip(coarse, block, pairs)), *rest]
    split, phases = [batch * math.prod(block), *coarse, *rest], list(np.ndindex(*block))

    def in_space(index):
        phase, n = divmod(index[0], batch)
        cell = (i * b + p - f for i, b, p, f in zip(index[1:], block, phases[phase], fronts))
        return (n, *cell, *index[len(block) + 1 :])

    if op == "SpaceToBatchND":
        x = d.data(fine)
        return Case([x, block, pairs], cells(split, lambda index: inside(x, in_space(index))))
    x = d.data(split)
    placed = {in_space(index): x[index] for index in np.ndindex(x.shape)}
    return Case([x, block, pairs], cells(fine, placed.get))


@case("SpaceToDepth", "DepthToSpace")
def depth_blocks(d, op):
    (n, h, w, c), b = d.ints(1, 2, 4), d.int(2, 3)
    deep = d.data([n, h, w, b * b * c])
    wide = cells(
        [n, h * b, w * b, c],
        lambda i: deep[i[0], i[1] // b, i[2] // b, (i[1] % b * b + i[2] % b) * c + i[3]],
    ).astype(d.dtype)
    x, want = (wide, deep) if op == "SpaceToDepth" else (deep, wide)
    return Case([x], want, {"block_size": b})


@case("PixelShuffle", "PixelUnshuffle")
def pixel_blocks(d, op):
    (n, c, h, w), b, major = d.ints(1, 2, 4), d.int(2, 3), d.flag()
    deep = d.data([n, b * b * c, h, w])

    def value(i):
        place = i[2] % b * b + i[3] % b
        return deep[i[0], i[1] * b * b + place if major else place * c + i[1], i[2] // b, i[3] // b]

    wide = cells([n, c, h * b, w * b], value).astype(d.dtype)
    x, want = (wide, deep) if op == "PixelUnshuffle" else (deep, wide)
    return Case([x], want, {"block_size": b, "channel_major": major})


@case("GatherV2")
def gather(d, _):
    x = d.data(d.shape(1, 3))
    axis, spelled = d.axis(x.ndim)
    indices = d.rng.integers(0, x.shape[axis], d.shape(0, 2))
    end = axis + indices.ndim
    want = cells(
        put(x.shape, axis, *indices.shape), lambda i: x[*i[:axis], indices[i[axis:end]], *i[end:]]
    )
    return Case([x, indices.tolist(), spelled], want)


@case("GatherNd")
def gather_nd(d, _):
    x, rows = d.data(d.shape(1, 3)), d.shape(0, 2)
    depth = d.int(1, x.ndim)
    indices = d.rng.integers(0, x.shape[:depth], [*rows, depth])
    end = len(rows)
    want = cells([*rows, *x.shape[depth:]], lambda i: x[*indices[i[:end]], *i[end:]])
    return Case([x, indices.tolist()], want)


@case("ReverseV2")
def reverse(d, _):
    x = d.data(d.shape())
    axes, spelled = d.axes(x.ndim)
    want = cells(x.shape, lambda i: x[*(-1 - k if a in axes else k for a, k in enumerate(i))])
    return Case([x, spelled], want)


@case("Tile")
def tile(d, _):
    x = d.data(d.shape(1, 3))
    multiples = d.ints(1, 3, x.ndim)
    shape = [size * count for size, count in zip(x.shape, multiples)]
    return Case([x, multiples], cells(shape, lambda i: x[*(k % n for k, n in zip(i, x.shape))]))


@case("BroadcastTo", "Fill")
def repeat(d, op):
    shape = d.shape()
    x = d.data([] if op == "Fill" else d.broadcastable(shape))
    return Case([shape, x] if op == "Fill" else [x, shape], cells(shape, lambda i: at(x, i)))
