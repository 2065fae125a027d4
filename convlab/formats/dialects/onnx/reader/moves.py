"""Reading the ops that move cells, and those that shape arithmetic is made of."""

import numpy as np

from convlab.core.node import Node
from convlab.core.sizes import Size
from convlab.core.tensors import NUMERIC_DTYPES
from convlab.formats.dialects.onnx.reader.operands import (
    Entry,
    axis_of,
    cast,
    entries,
    length_of,
    like,
    operand,
    product_of,
    reads,
    setting,
    settled,
    sizes_of,
    value_of,
    vector_of,
)
from convlab.formats.dialects.onnx.table import PAD_MODES, OnnxOp
from convlab.formats.draft import Draft, Unsupported
from convlab.support.errors import FormatError

_FAR = 2**31 - 1  # a bound this large stands for the end of any axis


@reads("Shape")
def _shape(draft: Draft, op: OnnxOp) -> str:
    shape = draft.op("Shape", *op.inputs, out_type="int64")
    part = slice(op.attrs.get("start", 0), op.attrs.get("end"))
    if part == slice(0, None):
        return shape
    axes = range(draft.rank(op.inputs[0]))[part]
    return draft.op("Slice", shape, [axes.start], [len(axes)])


@reads("Size")
def _size(draft: Draft, op: OnnxOp) -> str:
    return draft.op("Size", *op.inputs, out_type="int64")


@reads("Range")
def _range(draft: Draft, op: OnnxOp) -> str:
    return draft.op("Range", *(settled(draft, name) for name in op.inputs))


@reads("Tile")
def _tile(draft: Draft, op: OnnxOp) -> str:
    return draft.op("Tile", op.inputs[0], settled(draft, op.inputs[1]))


@reads("ConstantOfShape")
def _fill(draft: Draft, op: OnnxOp) -> str:
    value = op.attrs.get("value", np.zeros(1, "float32"))
    if value is None or value.dtype.name not in NUMERIC_DTYPES:
        raise Unsupported("convlab does not compute in the type of its value")
    return draft.op("Fill", settled(draft, op.inputs[0]), value.reshape(()))


@reads("Reshape")
def _reshape(draft: Draft, op: OnnxOp) -> str:
    """A size of 0 stands for the input's size on that axis."""
    x, shape = op.inputs[0], settled(draft, op.inputs[1])
    known = draft.tensor(shape).value
    if not op.attrs.get("allowzero") and known is not None and 0 in known.ravel().tolist():
        old, new = sizes_of(draft, x), entries(draft, shape)
        new = [old[at] if size == 0 else size for at, size in enumerate(new)]
        free = [at for at, size in enumerate(new) if size == -1 or isinstance(size, str)]
        if len(free) == 1 and 0 not in new:
            new[free[0]] = -1
        shape = vector_of(draft, new)
    elif not op.attrs.get("allowzero") and known is None:
        count = length_of(draft, shape)
        shape = _instead_of(draft, 0, shape, [*sizes_of(draft, x), *[0] * count][:count])
    return draft.op("Reshape", x, shape)


def _instead_of(draft: Draft, mark: int, sizes: str, own: list[Entry]) -> str:
    """The input's `own` sizes wherever only a run can tell that `sizes` holds this mark."""
    marked = draft.op("Equal", sizes, np.int64(mark))
    return draft.op("SelectV2", marked, vector_of(draft, own), sizes)


@reads("Flatten")
def _flatten(draft: Draft, op: OnnxOp) -> str:
    (x,), axis = op.inputs, op.number("axis")
    axis_of(draft, x, axis, more=axis >= 0)
    sizes = sizes_of(draft, x)
    parts = [product_of(draft, sizes[:axis]), product_of(draft, sizes[axis:])]
    if 0 not in parts:  # a −1 for the batch also suits other batch sizes
        parts[isinstance(parts[1], str) or not axis] = -1
    return draft.op("Reshape", x, vector_of(draft, parts))


@reads("Squeeze")
def _squeeze(draft: Draft, op: OnnxOp) -> str:
    return draft.op("Squeeze", op.inputs[0], squeeze_dims=setting(draft, op, 1, "axes") or ())


@reads("Unsqueeze")
def _unsqueeze(draft: Draft, op: OnnxOp) -> str:
    x, axes = op.inputs[0], setting(draft, op, 1, "axes") or []
    if len(axes) > 1:
        axes = sorted(axis_of(draft, x, axis, len(axes)) for axis in axes)
    for axis in axes:
        x = draft.expand_dims(x, axis)
    return x


@reads("Transpose")
def _transpose(draft: Draft, op: OnnxOp) -> str:
    (x,) = op.inputs
    return draft.transpose(x, op.ints("perm") if "perm" in op.attrs else range(draft.rank(x))[::-1])


@reads("Expand")
def _expand(draft: Draft, op: OnnxOp) -> str:
    """The shape broadcasts too: where it has a 1, the input keeps its size."""
    x, shape = op.inputs[0], settled(draft, op.inputs[1])
    if set(draft.type(x).shape or [1]) == {1} and draft.rank(x) <= length_of(draft, shape):
        return draft.op("BroadcastTo", x, shape)
    old, new = sizes_of(draft, x), entries(draft, shape)
    old, new = [1] * (len(new) - len(old)) + old, [1] * (len(old) - len(new)) + new
    if draft.tensor(shape).value is None:
        return draft.op("BroadcastTo", x, _instead_of(draft, 1, vector_of(draft, new), old))
    sizes: list[Entry] = []
    for a, b in zip(old, new):
        if a == 1 or (isinstance(b, int) and b != 1) or _are_equal(draft, a, b):
            sizes.append(b)
        else:
            sizes.append(a if isinstance(a, int) or b == 1 else _instead_of(draft, 1, str(b), [a]))
    return draft.op("BroadcastTo", x, vector_of(draft, sizes))


def _are_equal(draft: Draft, a: Entry, b: Entry) -> bool:
    values = [None if isinstance(entry, int) else draft.tensor(entry).value for entry in (a, b)]
    return values[0] is not None and values[1] is not None and values[0][0] == values[1][0]


@reads("Concat")
def _concat(draft: Draft, op: OnnxOp) -> str:
    if len(op.inputs) == 1:
        return op.inputs[0]
    return draft.op("ConcatV2", *op.inputs, op.number("axis"))


@reads("Split")
def _split(draft: Draft, op: OnnxOp) -> tuple[str, ...]:
    """With `num_outputs`, the last piece is the shorter one."""
    x, count = op.inputs[0], len(op.outputs)
    axis = axis_of(draft, x, op.number("axis"))
    size, along, lengths = draft.shape(x)[axis], draft.constant(axis), operand(op, 1)
    if "split" in op.attrs:
        lengths = draft.constant(np.array(op.ints("split"), "int64"))
    elif lengths:
        lengths = settled(draft, lengths)
    elif "num_outputs" in op.attrs and not isinstance(size % count, int):
        whole = vector_of(draft, [sizes_of(draft, x)[axis]])
        piece = draft.op("FloorDiv", draft.add(whole, count - 1), np.int64(count))
        lengths = vector_of(draft, [*[piece] * (count - 1), -1])
    elif "num_outputs" in op.attrs and isinstance(size, int) and size % count:
        lengths = vector_of(draft, [*[size // count + 1] * (count - 1), -1])
    name, inputs = ("SplitV", (x, lengths, along)) if lengths else ("Split", (along, x))
    outputs = draft.fresh("split", count)
    return draft.add_node(Node(outputs[0], name, inputs, {"num_split": count}, outputs))


def _bounds(draft: Draft, op: OnnxOp, index: int, key: str) -> list[Entry]:
    return [*op.ints(key)] if key in op.attrs else entries(draft, op.inputs[index])


@reads("Slice")
def _slice(draft: Draft, op: OnnxOp) -> str:
    x, rank = op.inputs[0], draft.rank(op.inputs[0])
    starts, ends = _bounds(draft, op, 1, "starts"), _bounds(draft, op, 2, "ends")
    axes = setting(draft, op, 3, "axes") or range(len(starts))
    steps = setting(draft, op, 4, "steps") or [1] * len(starts)
    begin: list[Entry] = [0] * rank
    end: list[Entry] = [0] * rank
    strides, open_ends = [1] * rank, set(range(rank))
    for given, start, stop, step in zip(axes, starts, ends, steps, strict=True):
        axis = axis_of(draft, x, given)
        begin[axis], strides[axis] = _near(start), max(-_FAR, min(step, _FAR))
        size = draft.shape(x)[axis]
        if step < 0 and stop in (_FAR, 2**63 - 1):
            raise Unsupported("ONNX takes nothing up to this end, and ONNX Runtime everything")
        if (
            step < 0
            and isinstance(start, int)
            and -start > (size if isinstance(size, int) else _FAR)
        ):
            begin[axis] = 0  # Python would take nothing
        if _near(stop) != (_FAR if step > 0 else -_FAR) and not _is_size(draft, stop, size, step):
            end[axis] = _FAR - 1 if _near(stop) == _FAR else _near(stop)
            open_ends.remove(axis)
    bounds = [vector_of(draft, [*given]) for given in (begin, end, strides)]
    if all(isinstance(bound, int) for bound in begin + end):
        bounds = [cast(draft, vector, "int32") for vector in bounds]
    return draft.op("StridedSlice", x, *bounds, end_mask=sum(1 << axis for axis in open_ends))


def _near(bound: Entry) -> Entry:
    return max(-_FAR, min(bound, _FAR)) if isinstance(bound, int) else bound


def _is_size(draft: Draft, stop: Entry, size: Size, step: int) -> bool:
    known = None if isinstance(stop, int) else draft.tensor(stop).value
    return step > 0 and known is not None and known.tolist() == [size]


@reads("Gather")
def _gather(draft: Draft, op: OnnxOp) -> str:
    """An index may count from the end."""
    (x, indices), axis = op.inputs, axis_of(draft, op.inputs[0], op.number("axis"))
    known, size = value_of(draft, indices), draft.shape(x)[axis]
    if known is not None and known.min(initial=0) < 0 and isinstance(size, int):
        indices = draft.constant(np.asarray(known + size * (known < 0), known.dtype))
    elif known is None or known.min(initial=0) < 0:
        length = draft.op("Squeeze", vector_of(draft, [sizes_of(draft, x)[axis]]))
        indices = _from_the_start(draft, indices, cast(draft, length, draft.type(indices).dtype))
    return draft.op("GatherV2", x, indices, axis)


def _from_the_start(draft: Draft, indices: str, lengths: str) -> str:
    negative = draft.op("Less", indices, like(draft, indices, 0))
    return draft.op("SelectV2", negative, draft.add(indices, lengths), indices)


@reads("GatherND")
def _gather_nd(draft: Draft, op: OnnxOp) -> str:
    (x, indices), known = op.inputs, value_of(draft, op.inputs[1])
    depth = (draft.type(indices).shape or [None])[-1]
    if op.attrs.get("batch_dims") or not isinstance(depth, int):
        raise Unsupported("it has batch axes, or rows of indices of a free length")
    if known is None or known.min(initial=0) < 0:
        indices = _from_the_start(draft, indices, vector_of(draft, sizes_of(draft, x)[:depth]))
    return draft.op("GatherNd", x, indices)


@reads("Pad")
def _pad(draft: Draft, op: OnnxOp) -> str:
    """All the amounts in front come first. A negative one crops."""
    x, mode, rank = op.inputs[0], op.attrs["mode"], draft.rank(op.inputs[0])
    if mode != "constant" and mode not in PAD_MODES:
        raise FormatError(f"the attribute 'mode' cannot be {mode!r:.80}")
    given, axes = _bounds(draft, op, 1, "pads"), setting(draft, op, 3, "axes") or range(rank)
    if len(given) != 2 * len(axes):
        raise FormatError(f"expected {2 * len(axes)} amounts, found {len(given)}")
    pairs: list[tuple[Entry, Entry]] = [(0, 0)] * rank
    for axis, front, back in zip(axes, given, given[len(axes) :]):
        pairs[axis_of(draft, x, axis)] = front, back
    flat = [amount for pair in pairs for amount in pair]
    if not all(isinstance(amount, int) for amount in flat):
        return _padded(draft, op, x, draft.op("Reshape", vector_of(draft, flat), [rank, 2]))
    if max((abs(int(amount)) for amount in flat), default=0) > _FAR:
        raise FormatError(f"expected amounts below {_FAR:,}, found {flat}")
    amounts = np.array(flat, "int32").reshape(rank, 2)
    added, cut = np.maximum(amounts, 0), np.maximum(-amounts, 0)
    if cut.any() and (mode != "constant" or not added.any()):  # only what is left is mirrored
        x, cut = draft.crop(x, cut.tolist()), cut * 0
    x = _padded(draft, op, x, draft.constant(added)) if added.any() else x
    return draft.crop(x, cut.tolist()) if cut.any() else x


def _padded(draft: Draft, op: OnnxOp, x: str, amounts: str) -> str:
    mode, fill = op.attrs["mode"], operand(op, 2)
    if mode in PAD_MODES:
        return draft.op(PAD_MODES[mode], x, amounts, mode=mode.upper())
    value = value_of(draft, fill) if fill else like(draft, x, op.attrs.get("value", 0))
    if value is None:
        return draft.op("PadV2", x, amounts, draft.reshaped(fill, ()))
    return (
        draft.op("PadV2", x, amounts, value.reshape(()))
        if value.any()
        else draft.op("Pad", x, amounts)
    )


@reads("DepthToSpace", "SpaceToDepth")
def _blocks(draft: Draft, op: OnnxOp) -> str:
    name = "PixelShuffle" if op.name == "DepthToSpace" else "PixelUnshuffle"
    attrs = {"block_size": op.attrs["blocksize"], "channel_major": op.attrs.get("mode") == "CRD"}
    return draft.op(name, *op.inputs, **attrs)
