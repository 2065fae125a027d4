"""Writing the ops that move cells, and those that shape arithmetic starts from."""

from collections.abc import Sequence

import numpy as np

from convlab.core.node import Node
from convlab.core.sizes import Size, product
from convlab.core.tensors import Shape
from convlab.formats.dialects.onnx.lowering.arithmetic import position, private_producer, without
from convlab.formats.dialects.onnx.lowering.program import (
    NCHW,
    Axes,
    Program,
    Result,
    Stored,
    int64,
    lowers,
)
from convlab.formats.dialects.onnx.lowering.sizes import Entry, entries, size_of, sizes, vector
from convlab.formats.dialects.onnx.table import OPERAND_SINCE
from convlab.formats.draft import Unsupported
from convlab.ops.slicing import strided_index

_END = 2**63 - 1


def _is_ranked(p: Program, tensor: str) -> bool:
    return p.graph.type(tensor).shape is not None


def _axis(p: Program, tensor: str, of: str) -> int:
    return p.plain(of)[p.ints(tensor, "axes")[0]]


def _as_given(p: Program, node: Node, op: str) -> str:
    """The second operand as the file had it.

    The reader spells out with a SelectV2 what a negative index, or a size of 0 or 1, means to `op`.
    """
    chooser = p.graph.node(node.inputs[1])
    spelled = chooser.op == "SelectV2" and not p.had(chooser.output) and p.had(node.output) == op
    return chooser.inputs[2] if spelled else node.inputs[1]


@lowers("Identity")
def _identity(p: Program, node: Node) -> Result:
    return p.as_it_is(node.inputs[0])


@lowers("Shape", "Size", "Rank")
def _measure(p: Program, node: Node) -> Result:
    (x,), stored = node.inputs, p.as_it_is(node.inputs[0])
    if node.op == "Size":
        name = p.once("Size", stored.name)
    elif stored.axes is None:
        name = p.once("Shape", stored.name)
    else:
        name = vector(p, [size_of(p, x, axis) for axis in p.plain(x)])
    if node.op == "Rank":
        name = p.emit("Size", name)
    for size in p.graph.type(x).shape or ():
        p.measured.setdefault(size, x)
    dtype = p.graph.type(node.output).dtype
    return name if dtype == "int64" else p.once("Cast", name, to=dtype)


@lowers("Transpose")
def _transpose(p: Program, node: Node) -> Result:
    x, order = node.inputs[0], p.ints(node.inputs[1], "axes")
    order = [axis % len(order) for axis in order]
    if not _is_ranked(p, x):
        return p.emit("Transpose", p.fetch(x), perm=tuple(order))
    if p.lazy or p.graph.tensor(x).constant or len(p.layout(x)) < len(order):
        return Stored(p.as_it_is(x).name, tuple(order.index(axis) for axis in p.layout(x)))
    return p.fetch(x, order)


@lowers("ExpandDims")
def _expand_dims(p: Program, node: Node) -> Result:
    x = node.inputs[0]
    if not _is_ranked(p, x):
        return p.on_axes("Unsqueeze", p.fetch(x), p.ints(node.inputs[1], "axes"))
    added, source = (
        _axis(p, node.inputs[1], node.output),
        private_producer(p, x, "ArgMax", "ArgMin"),
    )
    if source and _axis(p, source.inputs[1], source.inputs[0]) == added:
        return position(p, source, keep=True)
    return Stored(p.as_it_is(x).name, tuple(axis + (axis >= added) for axis in p.layout(x)))


@lowers("Squeeze")
def _squeeze(p: Program, node: Node) -> Result:
    (x,), axes = node.inputs, node.attrs["squeeze_dims"]
    if not _is_ranked(p, node.output):
        return p.on_axes("Squeeze", p.fetch(x), axes) if axes else p.emit("Squeeze", p.fetch(x))
    units = [axis for axis, size in enumerate(p.shape(x)) if size == 1]
    dropped = sorted({p.plain(x)[axis] for axis in axes}) or units
    kept = [axis for axis in p.layout(x) if axis not in dropped]
    return Stored(p.fetch(x, kept), without(p.layout(x), dropped))


def _as_view(p: Program, x: str, new: Sequence[Size]) -> Axes | None:
    """Where a Reshape puts each stored axis, if it only adds and drops others of size 1."""
    old, places = p.shape(x), {}
    spare = [*range(len(new))]
    for axis in sorted(p.layout(x)):
        while spare and new[spare[0]] == 1 and old[axis] != 1:
            spare.pop(0)
        if not spare or new[spare[0]] != old[axis]:
            return None
        last = axis == len(old) - 1 and all(new[later] == 1 for later in spare)  # the channels
        places[axis] = spare.pop(-1 if last else 0)
    return (
        None
        if any(new[axis] != 1 for axis in spare)
        else tuple(map(places.__getitem__, p.layout(x)))
    )


@lowers("Reshape")
def _reshape(p: Program, node: Node) -> Result:
    """Where it can, it says 0 for a size that stays and -1 for one that follows from the others."""
    x, shape = node.inputs[0], _as_given(p, node, "Reshape")
    if not _is_ranked(p, x) or not _is_ranked(p, node.output):
        return p.emit("Reshape", p.fetch(x), sizes(p, shape))
    new = p.shape(node.output)
    if p.lazy and (view := _as_view(p, x, new)) is not None:
        return Stored(p.as_it_is(x).name, view)
    if (
        len(new) == 4
        and new[2] == 1
        and any(_is_series(p, r) for r in p.graph.consumers(node.output))
    ):
        kept = (0, 1, 3)
        if p.graph.known(shape) is not None:
            return Stored(_reshaped(p, node, tuple(new[axis] for axis in kept), kept), kept)
    return _reshaped(p, node, new, p.plain(node.output))


def _is_series(p: Program, node: Node) -> bool:
    """Whether this was a 1-D Conv in the source file."""
    return bool(p.had(node.output)) and p.sources[node.output].tensor != node.output


def _reshaped(p: Program, node: Node, new: Shape, kept: Axes) -> str:
    """To the `new` sizes, which are those of the result's `kept` axes."""
    x, shape, old = node.inputs[0], _as_given(p, node, "Reshape"), p.shape(node.inputs[0])
    cells = [axis for axis in p.layout(x) if old[axis] != 1]
    held = p.layout(x) if cells == sorted(cells) else p.plain(x)
    name, old = p.fetch(x, held), tuple(old[axis] for axis in held)

    def given() -> str:
        whole = len(kept) == len(p.shape(node.output))
        return sizes(p, shape) if whole else vector(p, [entries(p, shape)[axis] for axis in kept])

    if 0 in new:
        if p.opset < 14:
            raise Unsupported(f"opset {p.opset} cannot reshape to an empty tensor")
        return p.emit("Reshape", name, given(), allowzero=1)
    short = [n if isinstance(n, int) else -(old[at : at + 1] != (n,)) for at, n in enumerate(new)]
    if len(new) == 2 and (p.had(node.output) == "Flatten" or short == [-1, -1]):
        for axis in (*range(1, len(old) + 1), 0):
            if product(old[:axis]) == new[0]:
                return p.emit("Flatten", name, axis=axis)
    known = p.graph.known(shape) is not None
    return p.emit("Reshape", name, int64(short) if known and short.count(-1) < 2 else given())


@lowers("ConcatV2")
def _concat(p: Program, node: Node) -> Result:
    *parts, along = node.inputs
    if not all(_is_ranked(p, part) for part in parts):
        return p.emit("Concat", *map(p.fetch, parts), axis=p.ints(along, "axes")[0])
    axis = _axis(p, along, node.output)
    held = p.common_layout(parts, len(p.shape(node.output)), axis)
    joined = p.emit("Concat", *(p.fetch(part, held) for part in parts), axis=held.index(axis))
    return Stored(joined, held)


@lowers("Pack")
def _pack(p: Program, node: Node) -> Result:
    axis = p.plain(node.output)[node.attrs["axis"]]
    wanted: list[int | None] = [*p.plain(node.inputs[0])]
    wanted.insert(axis, None)
    return p.emit("Concat", *(p.fetch(part, wanted) for part in node.inputs), axis=axis)


@lowers("Unpack")
def _unpack(p: Program, node: Node) -> list[Result]:
    x, axis = p.fetch(node.inputs[0]), node.attrs["axis"]
    return [p.emit("Gather", x, int64(at), axis=axis) for at in range(len(node.outputs))]


@lowers("Split", "SplitV")
def _split(p: Program, node: Node) -> list[Result]:
    x, along = node.inputs[::-1] if node.op == "Split" else node.inputs[::2]
    axis, count = _axis(p, along, x), len(node.outputs)
    held, lengths = p.layout(x, axis), [p.shape(name)[axis] for name in node.outputs]
    operands, attrs = [p.fetch(x, held)], dict[str, object](axis=held.index(axis))
    if all(isinstance(length, int) for length in lengths):
        if p.opset < OPERAND_SINCE["Split"]:
            attrs["split"] = tuple(lengths)
        else:
            operands.append(p.constant(int64(lengths)))
    elif node.op == "SplitV":
        if p.opset < OPERAND_SINCE["Split"]:
            raise Unsupported(f"opset {p.opset} splits into pieces of fixed lengths only")
        operands.append(_lengths(p, entries(p, node.inputs[1]), size_of(p, x, axis)))
    elif p.opset >= 18:
        attrs["num_outputs"] = count
    return [Stored(name, held) for name in p.emit_all("Split", count, *operands, **attrs)]


def _lengths(p: Program, given: list[Entry], size: Entry) -> str:
    """One of TensorFlow's lengths may be -1, for all that is left."""
    lengths = vector(p, given)
    if -1 not in given:
        return lengths
    lacking = p.emit("Sub", vector(p, [size]), p.emit("ReduceSum", lengths))
    return p.emit("Add", lengths, p.emit("Mul", lacking, int64([entry == -1 for entry in given])))


def _sliced(p: Program, x: str, bounds: dict[int, tuple[Entry, Entry, int]]) -> Stored:
    """`bounds` has a start, a stop and a step for some of the axes."""
    held = p.layout(x, *bounds)
    if not bounds:
        return Stored(p.fetch(x, held), held)
    # In the order in which a run computes them, whole vectors of bounds are used as they are.
    bounds = dict(sorted(bounds.items(), key=lambda item: getattr(item[1][0], "start", 0)))
    starts, stops, steps = (vector(p, column) for column in zip(*bounds.values()))
    axes = int64([held.index(axis) for axis in bounds])
    return Stored(p.emit("Slice", p.fetch(x, held), starts, stops, axes, steps), held)


@lowers("StridedSlice")
def _strided_slice(p: Program, node: Node) -> Result:
    x, call = node.inputs[0], p.graph.call(node)
    index = strided_index(call)
    computed = {n: e for at in (1, 2) for n, e in zip(call.sizes(at), entries(p, node.inputs[at]))}
    picks = [entry for entry in index if entry is not None]
    bounds: dict[int, tuple[Entry, Entry, int]] = {}
    for axis, (entry, size) in enumerate(zip(picks, p.shape(x))):
        if not isinstance(entry, slice):
            continue
        step = entry.step or 1
        start = (0 if step > 0 else -1) if entry.start is None else computed[entry.start]
        stop = (_END if step > 0 else -_END) if entry.stop is None else computed[entry.stop]
        if step < 0 and isinstance(start, int) and isinstance(size, int) and start < -size:
            start, stop, step = 0, 0, 1  # ONNX would start at the first cell
        if (start, stop, step) != (0, _END, 1):
            bounds[axis] = start, stop, step
    if all(isinstance(entry, slice) for entry in index):
        if x in p.slices and not bounds.keys() & p.slices[x][1].keys():  # x[a][:, b] is x[a, b]
            x, bounds = p.slices[x][0], p.slices[x][1] | bounds
        p.slices[node.output] = x, bounds
        return _sliced(p, x, bounds)
    name, held = _sliced(p, x, bounds)
    axes = [*(held or ())]
    for axis, entry in enumerate(picks):
        if not isinstance(entry, slice) and axis in axes:
            at = computed[entry]
            cell = int64(at) if isinstance(at, int) else p.on_axes("Squeeze", vector(p, [at]), [0])
            name = p.emit("Gather", name, cell, axis=axes.index(axis))
            axes.remove(axis)
    kept = iter(axis for axis, entry in enumerate(picks) if isinstance(entry, slice))
    results = [entry for entry in index if entry is None or isinstance(entry, slice)]
    places = {next(kept): at for at, entry in enumerate(results) if entry is not None}
    return Stored(name, tuple(places[axis] for axis in axes))


@lowers("Slice")
def _slice(p: Program, node: Node) -> Result:
    x, begin, size = node.inputs
    if (starts := p.value(begin)) is not None and (lengths := p.value(size)) is not None:
        pairs = enumerate(zip(starts.tolist(), lengths.tolist()))
        return _sliced(
            p, x, {a: (at, _END if n < 0 else at + n, 1) for a, (at, n) in pairs if at or n >= 0}
        )
    first, count = sizes(p, begin), sizes(p, size)
    last = p.emit(
        "Where", p.emit("Less", count, int64(0)), int64(_END), p.emit("Add", first, count)
    )
    return p.emit("Slice", p.fetch(x), first, last)


@lowers("ReverseV2")
def _reverse(p: Program, node: Node) -> Result:
    x, axes = node.inputs[0], p.ints(node.inputs[1], "axes")
    return _sliced(p, x, {p.plain(x)[axis]: (-1, -_END, -1) for axis in axes})


@lowers("GatherV2")
def _gather(p: Program, node: Node) -> Result:
    x, indices, along = node.inputs
    cells = p.fetch(_as_given(p, node, "Gather"))
    if not _is_ranked(p, x) or len(p.graph.type(indices).shape or ()) != 1:
        return p.emit("Gather", p.fetch(x), cells, axis=p.ints(along, "axes")[0])
    held = p.layout(x, axis := _axis(p, along, x))
    return Stored(p.emit("Gather", p.fetch(x, held), cells, axis=held.index(axis)), held)


@lowers("GatherNd")
def _gather_nd(p: Program, node: Node) -> Result:
    x, indices = p.fetch(node.inputs[0]), p.fetch(_as_given(p, node, "GatherND"))
    if p.graph.type(node.inputs[1]).dtype != "int64":
        indices = p.emit("Cast", indices, to="int64")
    return p.emit("GatherND", x, indices)


@lowers("Pad", "PadV2", "MirrorPad", "EdgePad")
def _pad(p: Program, node: Node) -> Result:
    x, given, *fill = node.inputs
    amounts, mode = entries(p, given), node.attrs.get("mode", "constant").lower()
    pairs = [*zip(amounts[::2], amounts[1::2])]
    held = tuple(range(len(pairs)))
    if _is_ranked(p, x):
        held = p.layout(x, *(axis for axis in held if pairs[axis] != (0, 0)))
    pads = vector(p, [pairs[axis][side] for side in (0, 1) for axis in held])
    name = p.fetch(x, held if _is_ranked(p, x) else None)
    return Stored(p.emit("Pad", name, pads, *(p.fetch(f, ()) for f in fill), mode=mode), held)


@lowers("Tile", "BroadcastTo")
def _repeat(p: Program, node: Node) -> Result:
    op = "Tile" if node.op == "Tile" else "Expand"
    given = _as_given(p, node, op) if op == "Expand" else node.inputs[1]
    return p.emit(op, p.fetch(node.inputs[0]), sizes(p, given))


@lowers("Fill")
def _fill(p: Program, node: Node) -> Result:
    shape, fill = node.inputs
    if (value := p.value(fill)) is None:
        return p.emit("Expand", p.fetch(fill), sizes(p, shape))
    return p.emit("ConstantOfShape", sizes(p, shape), value=np.reshape(value, 1))


@lowers("UnsortedSegmentSum")
def _segment_sum(p: Program, node: Node) -> Result:
    """What a negative id drops is added to one more segment, which is cut off."""
    (x, ids, _), shape = node.inputs, p.graph.type(node.output).static_shape
    if shape is None or p.opset < 16:
        raise Unsupported("ONNX has it from opset 16 on, and convlab writes it for fixed sizes")
    rows = p.emit("Cast", p.fetch(ids, (*p.plain(ids), None)), to="int64")
    zero = p.number(x, 0).reshape(1)
    zeros = p.emit("ConstantOfShape", int64([shape[0] + 1, *shape[1:]]), value=zero)
    sums = p.emit("ScatterND", zeros, p.emit("Max", rows, int64(-1)), p.fetch(x), reduction="add")
    return p.emit("Slice", sums, int64([0]), int64([-1]))


@lowers("Range")
def _range(p: Program, node: Node) -> Result:
    return p.emit("Range", *map(p.fetch, node.inputs))


@lowers("DepthToSpace", "SpaceToDepth")
def _blocks(p: Program, node: Node) -> Result:
    x = p.fetch(node.inputs[0], NCHW)
    return Stored(p.emit(node.op, x, blocksize=node.attrs["block_size"]), NCHW)


@lowers("PixelShuffle", "PixelUnshuffle")
def _shuffle(p: Program, node: Node) -> Result:
    op = "DepthToSpace" if node.op == "PixelShuffle" else "SpaceToDepth"
    mode = {"mode": "CRD"} if node.attrs["channel_major"] else {}
    return p.emit(op, p.fetch(node.inputs[0]), blocksize=node.attrs["block_size"], **mode)
