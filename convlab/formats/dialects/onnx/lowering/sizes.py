"""Vectors of sizes, written from what is known of each entry.

Exporters take a shape apart and put it together again with a dozen ops. Whatever of that inference
has seen through is left out.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from convlab.core.sizes import Size
from convlab.formats.dialects.onnx.lowering.program import Program, int64
from convlab.formats.draft import Unsupported


class Part(NamedTuple):
    """Entries `start` to `stop` of a stored vector, or of a stored tensor's shape."""

    source: str
    is_shape: bool
    whole: tuple[Size | None, ...]  # all the entries there are, as far as they are known
    start: int
    stop: int


Entry: TypeAlias = int | Part


def size_of(p: Program, tensor: str, axis: int) -> Entry:
    if isinstance(size := p.shape(tensor)[axis], int):
        return size
    held = p.layout(tensor)
    whole, at = tuple(p.shape(tensor)[each] for each in held), held.index(axis)
    return Part(p.as_it_is(tensor).name, True, whole, at, at + 1)


def _measured(p: Program, size: Size | None) -> Entry | None:
    if size is None or isinstance(size, int):
        return size
    tensor = p.measured.get(size)
    return size_of(p, tensor, p.shape(tensor).index(size)) if tensor else None


def entries(p: Program, tensor: str) -> list[Entry]:
    """Those of an integer tensor, flattened."""
    held, node, known = p.graph.type(tensor), p.graph.node(tensor), p.graph.known(tensor)
    if (shape := held.static_shape) is None:
        raise Unsupported(f"expected a fixed number of sizes, found {held}")
    count = int(int64(shape).prod())
    found = [_measured(p, n) for n in ([None] * count if known is None else known.ravel().tolist())]
    if None not in found:
        return [entry for entry in found if entry is not None]
    if not node.opaque and len(shape) == 1 and node.op in ("ConcatV2", "Pack"):
        parts = node.inputs[:-1] if node.op == "ConcatV2" else node.inputs
        return [entry for part in parts for entry in entries(p, part)]
    if not node.opaque and node.op == "Reshape" and p.graph.type(node.inputs[0]).static_shape:
        return entries(p, node.inputs[0])
    if not node.opaque and node.op == "Slice" and len(shape) == 1:
        start, source = p.value(node.inputs[1]), node.inputs[0]
        if start is not None and p.graph.type(source).static_shape:
            return entries(p, source)[start.item() :][:count]
    flat = p.fetch(tensor, p.plain(tensor) or [None], [-1] if shape[1:] else None)
    flat = flat if held.dtype == "int64" else p.once("Cast", flat, to="int64")
    return [
        n if isinstance(n, int) else Part(flat, False, (None,) * count, at, at + 1)
        for at, n in enumerate(found)
    ]


def _written(p: Program, part: Part) -> str:
    whole = (part.start, part.stop) == (0, len(part.whole))
    if part.is_shape and not whole and p.opset >= 15:
        return p.once("Shape", part.source, start=part.start, end=part.stop)
    source = p.once("Shape", part.source) if part.is_shape else part.source
    return source if whole else p.once("Slice", source, int64([part.start]), int64([part.stop]))


def _continues(part: Part, entry: Entry) -> bool:
    if isinstance(entry, int):
        return part.whole[part.stop :][:1] == (entry,)
    return (part.source, part.is_shape, part.stop) == (entry.source, entry.is_shape, entry.start)


def vector(p: Program, given: Sequence[Entry]) -> str:
    """An int64 vector of these entries."""
    runs: list[list[int] | Part] = []
    for entry in given:
        last = runs[-1] if runs else None
        if isinstance(last, Part) and _continues(last, entry):
            runs[-1] = last._replace(stop=last.stop + 1)
        elif isinstance(entry, int) and isinstance(last, list):
            last.append(entry)
        elif isinstance(entry, int):
            runs.append([entry])
        elif isinstance(last, list) and [*entry.whole[: entry.start][-len(last) :]] == last:
            runs[-1] = entry._replace(start=entry.start - len(last))
        else:
            runs.append(entry)
    pieces = [_written(p, r) if isinstance(r, Part) else p.constant(int64(r)) for r in runs or [[]]]
    return pieces[0] if len(pieces) == 1 else p.once("Concat", *pieces, axis=0)


def sizes(p: Program, tensor: str) -> str:
    """A vector of sizes as int64. One that is a Shape is left as that."""
    held, node = p.graph.type(tensor), p.graph.node(tensor)
    is_shape = node.op == "Shape" and p.value(tensor) is None
    if held.static_shape is not None and not is_shape:
        return vector(p, entries(p, tensor))
    return p.fetch(tensor) if held.dtype == "int64" else p.once("Cast", p.fetch(tensor), to="int64")
