"""Groups for a stretch of the model whose names give too few: layers, blocks and stages."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

from convlab.core.op import op_of, role
from convlab.core.tensors import format_shape
from convlab.draw.model_map.flow import Flow
from convlab.draw.model_map.parts import Part, inferred_group
from convlab.draw.planes import is_channels_first

_FEW_PARTS, _MOST_PARTS = 12, 40
_LONGEST_BLOCK = 100  # parts; it bounds the search for a fork, and how deep blocks nest
_SHORTEST_RUN = 4
_PREPARING = ("EdgePad", "ExpandDims", "MirrorPad", "Pad", "PadV2", "SpaceToBatchND")


def structured(flow: Flow, parts: Sequence[Part]) -> Sequence[Part]:
    """The parts in ever larger groups, until they are few enough to take in."""
    if len(parts) > _FEW_PARTS:
        parts = _blocks(flow, _layers(flow, parts))
    if len(parts) > _FEW_PARTS:
        parts = _runs(flow, parts)
    if len(parts) > 2 * _FEW_PARTS:
        parts = _stages(flow, parts)
    return _sections(parts)


def _has_weights(flow: Flow, part: Part) -> bool:
    return not part.parts and op_of(flow.nodes[part.start]).multiply_adds is not None


def _finishes(flow: Flow, part: Part) -> bool:
    """Whether it is a simple op on the result of the node before it, such as a bias or a ReLU."""
    node = flow.nodes[part.start]
    simple = role(node) in ("move", "elementwise", "channelwise") and node.op not in _PREPARING
    return simple and not part.parts and flow.data_sources(part.start) == [part.start - 1]


def _prepares(flow: Flow, part: Part) -> bool:
    """Whether it only moves cells about for the node after it."""
    node = flow.nodes[part.start]
    moves = not part.parts and role(node) == "move" and node.op != "Identity"
    return moves and len(flow.data_sources(part.start)) == 1


def _layers(flow: Flow, parts: Sequence[Part]) -> list[Part]:
    """An op with weights, with the moves that lead to it and the simple ops that follow it."""
    readers = Counter(s for part in parts for at in part.places for s in flow.data_sources(at))

    def is_sole_reader(index: int) -> bool:
        before = parts[index].start - 1
        return flow.data_sources(before + 1) == [before] and readers[before] == 1

    found: list[Part] = []
    done = 0
    for core in (index for index, part in enumerate(parts) if _has_weights(flow, part)):
        first, stop = core, core + 1
        while first > done and is_sole_reader(first) and _prepares(flow, parts[first - 1]):
            first -= 1
        while stop < len(parts) and is_sole_reader(stop) and _finishes(flow, parts[stop]):
            stop += 1
        found += [*parts[done:first], inferred_group(parts[core].label, parts[first:stop])]
        done = stop
    return [*found, *parts[done:]]


def _blocks(flow: Flow, parts: Sequence[Part]) -> list[Part]:
    """What lies between a fork and the node at which its branches meet, and what finishes that.

    A block holds one other at most, such as a gate. A sum of skip connections, which reaches back
    over many blocks, therefore makes none.
    """
    found: list[Part] = []
    starts: set[int] = set()  # of the blocks
    for part in parts:
        found.append(part)
        if found[1:] and found[-2].start in starts and _finishes(flow, part):
            first: int | None = len(found) - 2
        else:
            first = _after_fork(flow, found)
        if first is not None and sum(inner.start in starts for inner in found[first:]) <= 1:
            head, *rest = found[first:]
            members = [*head.parts, *rest] if head.start in starts else [head, *rest]
            found[first:] = [inferred_group("block", members)]
            starts.add(head.start)
    return [p._replace(parts=tuple(_sections(p.parts))) if p.start in starts else p for p in found]


def _after_fork(flow: Flow, parts: Sequence[Part]) -> int | None:
    """If branches meet in the last part, the index of the first part behind their fork."""

    def read_by(part: Part) -> set[int]:
        return {s for at in part.places for s in flow.data_sources(at) if s < part.start}

    open_ends = read_by(parts[-1])
    if len(open_ends) < 2:
        return None
    for index in range(len(parts) - 1)[: -_LONGEST_BLOCK - 1 : -1]:
        part = parts[index]
        earlier = {place for place in open_ends if place < part.start}
        if not earlier:
            return index + 1 if index + 2 < len(parts) else None
        if earlier != open_ends:
            if not (read := read_by(part)):
                return None  # a branch begins at an input of its own
            open_ends = earlier | read
        if len(open_ends) == 1 and min(open_ends) < parts[0].start:
            return index
    return None


def _runs(flow: Flow, parts: Sequence[Part]) -> list[Part]:
    """Loose nodes between groups, such as those that prepare the input."""

    def is_loose(part: Part) -> bool:
        return not part.parts and bool(flow.sources[part.start])

    found: list[Part] = []
    for loose, members in groupby(parts, is_loose):
        run = list(members)
        if loose and _SHORTEST_RUN <= len(run) < len(parts) - 1:
            label = f"{flow.nodes[run[0].start].op} … {flow.nodes[run[-1].start].op}"
            run = [inferred_group(label, _sections(run))]
        found += run
    return found


def _stages(flow: Flow, parts: Sequence[Part]) -> Sequence[Part]:
    """Neighbours that work at one resolution. Where sizes are free, a stride begins a stage."""

    def resolution(part: Part) -> str:
        tensor = flow.nodes[part.stop - 1].output
        shape = flow.graph.type(tensor).shape or ()
        sizes = shape[2:] if is_channels_first(flow.graph, tensor) else shape[1:-1]
        return format_shape(sizes) if sizes and all(isinstance(n, int) for n in sizes) else ""

    def strides(part: Part) -> bool:
        known = (flow.nodes[at] for at in part.places if not flow.nodes[at].opaque)
        return any(stride > 1 for node in known for stride in node.attrs.get("strides", ()))

    stages = [[parts[0]]]
    for before, part in pairwise(parts):
        if resolution(part) != resolution(before) or (strides(part) and not resolution(part)):
            stages.append([])
        stages[-1].append(part)
    if max(map(len, stages)) > len(parts) - _SHORTEST_RUN:
        return parts
    return [inferred_group(f"stage {resolution(s[0])}".strip(), _sections(s)) for s in stages]


def _sections(parts: Sequence[Part]) -> Sequence[Part]:
    """The last resort: sections of equal length."""
    while len(parts) > _MOST_PARTS:
        length = min(math.ceil(math.sqrt(len(parts))), _MOST_PARTS)
        starts = range(0, len(parts), length)
        parts = [inferred_group("section", parts[start : start + length]) for start in starts]
    return parts
