"""Saying what differs between two parts that compute something else from the same values."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from convlab.cells.windows import FILLING_PADS, Window, windows
from convlab.check.diagnosis.anatomy import Anatomy, Constants
from convlab.check.diagnosis.grids import grid_of, real_constant
from convlab.check.diagnosis.outline import has_weights, varies
from convlab.check.diagnosis.parts import FLOAT_ROUNDING, Part
from convlab.check.diagnosis.weights import table_difference, weights_difference
from convlab.check.diagnosis.wiring import flattening, kind, rewired
from convlab.check.difference import TensorDiff, distance, finite
from convlab.core.node import Node
from convlab.core.op import op_of, role
from convlab.core.reads import Untraceable
from convlab.core.tensors import Array, format_shape
from convlab.ops.interpolation import resize_settings
from convlab.support.errors import GraphError

_AXIS_NAMES = {1: ("time",), 2: ("height", "width"), 3: ("depth", "height", "width")}
_TRIED_VALUES = (-100, -3, -0.5, 0.5, 3, 100)
_MOST_OPS_LISTED = 4


def causes(first: Part, second: Part) -> list[str]:
    """Each aspect in which the layers differ. If none does, the constants or the ops that do."""
    a, b = Anatomy(first), Anatomy(second)
    settings = list(_settings(a, b))
    found = list(settings)
    with suppress(Untraceable), np.errstate(all="ignore"):  # only a run can tell some shapes
        if len(a.heads) <= 1 and len(b.heads) <= 1:
            found += _arrangement(a, b)
            layers = [(a, b)]
        else:
            ours, theirs = a.with_weights(), b.with_weights()
            layers = list(zip(ours, theirs)) if len(ours) == len(theirs) else []
        for pair in layers:
            if not settings:  # another epsilon, say, would also show as another scale and bias
                found += _parameters(*pair)
            found += _activation(*pair)
    found = found or list(_operands(a, b))
    with suppress(GraphError), np.errstate(all="ignore"):
        found = found or list(rewired(a, b))
    return found or [_other_ops(a, b)]


def _settings(a: Anatomy, b: Anatomy) -> Iterator[str]:
    """The attributes of each op that both have once."""
    ours, theirs = ({node.op: node for node in side.nodes} for side in (a, b))
    counts = Counter(node.op for node in (*a.nodes, *b.nodes))
    resizing = [[node for node in side.nodes if resize_settings(node)] for side in (a, b)]
    if list(map(len, resizing)) == [1, 1] and resizing[0][0].op != resizing[1][0].op:
        one, other = (resize_settings(node) for (node,) in resizing)
        for key in one:
            if key in other:
                yield from _contrast(f"the resize's {key}", one[key], other[key])
    for op, node in ours.items():
        if op in theirs and counts[op] == 2 and not _places_cells(node):
            for key in sorted(node.attrs.keys() - {"data_format", "keep_dims"}):
                yield from _contrast(f"{key} of {op}", node.attrs[key], theirs[op].attrs[key])


def _places_cells(node: Node) -> bool:
    """Whether a node's attributes are one of several ways to spell a window or a filter."""
    traced = role(node) == "move" and (op_of(node).reads or node.op in FILLING_PADS)
    return bool(traced) or has_weights(node) or "strides" in node.attrs


def _arrangement(a: Anatomy, b: Anatomy) -> Iterator[str]:
    """Which op the layer is, and which cells of which tensors it reads."""
    resize = all(any(map(resize_settings, side.nodes)) for side in (a, b))
    if a.kind != b.kind and not (resize or (has_weights(a.head) and has_weights(b.head))):
        yield f"the first computes {a.kind} here, and the second {b.kind}"
    ours, theirs = list(a.operands()), list(b.operands())
    if a.kind == b.kind and set(ours) != set(theirs):
        starts = a.part.stretch.starts
        one = " and ".join(repr(starts[at].a) for at in ours)
        other = " and ".join(repr(starts[at].b) for at in theirs)
        yield f"the operands of {a.kind} are {one} in the first, but {other} in the second"
    elif a.kind == b.kind and ours != theirs and not op_of(a.head).commutative:
        yield f"the second gives {a.kind} its operands in another order"
    pairs = _paired_windows(a, b)
    axes = defaultdict(list)
    for pair in pairs:
        axes[_window_difference(*pair)].append(pair[0].axis)
    for text, (first, *others) in axes.items():
        likewise = f", and likewise on {_named_axes(a, others)}" if others else ""
        yield from [f"on {_named_axes(a, [first])} {text}{likewise}"] if text else []
    pads = [any(max(w.padding) > 0 and not w.transposed for w in side) for side in zip(*pairs)]
    if pads and all(pads) and _fill(a) != _fill(b):
        yield f"the first {_fill(a)}, but the second {_fill(b)}"


def _paired_windows(a: Anatomy, b: Anatomy) -> list[tuple[Window, Window]]:
    ours, theirs = windows(a.graph), windows(b.graph)
    if ours is None or theirs is None or len(a.part.stretch.starts) != 1:
        return []
    shapes = [side.graph.type(side.graph.inputs[0]).static_shape or () for side in (a, b)]
    order = a.part.stretch.starts[0].order or range(len(shapes[1]))
    axes = zip(
        (axis for axis, size in enumerate(shapes[0]) if size != 1),
        (axis for axis in order if shapes[1][axis] != 1),
    )
    channels = a.outline.channel_axis[a.graph.inputs[0]] % max(len(shapes[0]), 1)
    mixed = has_weights(a.head) or has_weights(b.head)  # the weights tell what the channels do
    return [
        (ours[x], theirs[y])
        for x, y in axes
        if x in ours and y in theirs and not (mixed and x == channels)
    ]


def _window_difference(*pair: Window) -> str:
    aspects = [
        [f"has a kernel of {window.kernel}" for window in pair],
        [f"has dilation {window.dilation}" for window in pair],
        [f"has {window.stride_text}" for window in pair],
        [window.padding_text if pair[0].padding != pair[1].padding else "" for window in pair],
    ]
    if not (differing := [aspect for aspect in aspects if aspect[0] != aspect[1]]):
        return ""
    one, other = (" and ".join(side) for side in zip(*differing))
    return f"the first {one}, but the second {other}"


def _named_axes(a: Anatomy, axes: Sequence[int]) -> str:
    start = a.graph.inputs[0]
    spatial = _AXIS_NAMES.get(len(a.graph.type(start).shape or ()) - 2, ())
    names = dict(enumerate(spatial, 2 if a.outline.channel_axis[start] == 1 else 1))
    return " and ".join(f"axis {n} ({names[n]})" if n in names else f"axis {n}" for n in axes)


def _fill(side: Anatomy) -> str:
    for node in side.nodes:
        if node.op == "MirrorPad":
            return f"fills its padding with a mirror image ({node.attrs['mode']})"
        if node.op == "EdgePad":
            return f"fills its padding with copies of the input's cells ({node.attrs['mode']})"
        if node.op == "PadV2":
            return f"fills its padding with {real_constant(side.graph, node.inputs[2]).item():.4g}"
    pools = "ksize" in side.head.attrs and all(node.op != "Pad" for node in side.nodes)
    return "leaves its padding out of the pool" if pools else "fills its padding with 0"


def _parameters(a: Anatomy, b: Anatomy) -> Iterator[str]:
    """The weights and the bias, however a batch norm or a scale has been folded into them."""
    if not all(side.graph.type(side.head.output).is_float for side in (a, b)):
        return
    if a.channels != b.channels:
        if a.weights_name and b.weights_name:
            yield f"the first gives {a.channels} channels, and the second {b.channels}"
        return
    if a.weights_name and b.weights_name:
        yield from _weights(a, b)
    elif not (a.weights_name or b.weights_name):
        yield from _by_channel("the scale differs", "multiplies by", Anatomy.scale, a, b)
    yield from _by_channel("the bias differs", "adds", Anatomy.bias, a, b)


def _beyond_rounding(ours: Array, theirs: Array, rounding: Array | float) -> Array:
    largest = np.abs(finite(ours)).reshape(-1, ours.shape[-1]).max(0)
    return np.asarray(
        distance(ours, theirs) > rounding + 8 * FLOAT_ROUNDING * np.maximum(largest, largest.mean())
    )


def _by_channel(
    what: str, verb: str, measured: Callable[[Anatomy, Constants], Array], a: Anatomy, b: Anatomy
) -> Iterator[str]:
    ours, theirs = measured(a, {}), measured(b, {})
    rounding = sum(
        distance(measured(s, s.part.rounded_up()), x) for s, x in ((a, ours), (b, theirs))
    )
    if (wrong := _beyond_rounding(ours, theirs, rounding)).any():
        at = int(np.where(wrong, distance(ours, theirs), 0).argmax())
        one, other = _told_apart(ours[at], theirs[at])
        yield f"{what}: on channel {at} the first {verb} {one}, and the second {other}"


def _told_apart(ours: float, theirs: float) -> tuple[str, str]:
    digits = 4 if f"{ours:.4g}" != f"{theirs:.4g}" else 7
    return f"{ours:z.{digits}g}", f"{theirs:z.{digits}g}"


def _weights(a: Anatomy, b: Anatomy) -> Iterator[str]:
    ours, theirs = a.weights({}), b.weights({})
    if ours.squeeze().shape != theirs.squeeze().shape:
        yield f"the weights are {format_shape(ours.shape)} and {format_shape(theirs.shape)}"
        return
    scaled, roundings = [], []
    for side, weights in ((a, ours), (b, theirs)):
        scale = side.scale({}) if side.channels == weights.shape[-1] else 1
        scaled.append(finite(weights * scale).reshape(ours.shape))
        off = (side.weights(side.part.rounded_up()) - weights) * scale
        roundings.append(np.abs(finite(off)).reshape(ours.shape))
    if (places := flattening(a, b, ours.shape[-2])) is not None:
        as_stored = not _beyond_rounding(scaled[0], scaled[1], sum(roundings)).any()
        scaled[1], roundings[1] = scaled[1].take(places, -2), roundings[1].take(places, -2)
        if as_stored and _beyond_rounding(scaled[0], scaled[1], sum(roundings)).any():
            yield (
                "they flatten their cells in another order, as channels first and channels last"
                " do, but the rows of the weights were not reordered to match"
            )
            return
    if (wrong := _beyond_rounding(scaled[0], scaled[1], sum(roundings))).any():
        if role(a.head) == "move":
            yield table_difference(scaled[0], scaled[1], wrong)
        else:
            yield weights_difference(scaled[0], scaled[1], wrong, finite(ours))


def _activation(a: Anatomy, b: Anatomy) -> Iterator[str]:
    """A quantized tensor's range may stand in for a clamp, so values are compared within it."""
    named = [" then ".join(node.op for node in s.activation) or "no activation" for s in (a, b)]
    if named[0] == named[1]:
        return
    ours, theirs = (np.array([side.activated(x) for x in _TRIED_VALUES]) for side in (a, b))
    for grid in filter(None, (grid_of(side.part.whole, side.end) for side in (a, b))):
        ours, theirs = (np.clip(x, grid.low.min(), grid.high.max()) for x in (ours, theirs))
    if not np.allclose(ours, theirs, 1e-3, 1e-3, equal_nan=True):
        yield f"the first applies {named[0]}, and the second {named[1]}"


def _operands(a: Anatomy, b: Anatomy) -> Iterator[str]:
    """For the same ops in the same order: the attributes and constants that are not the same."""
    if [node.op for node in a.nodes] != [node.op for node in b.nodes]:
        return
    for x, y in zip(a.nodes, b.nodes):
        for key in x.attrs:
            yield from _contrast(f"{key} of {x.op}", x.attrs[key], y.attrs[key])
        for number, names in enumerate(zip(x.inputs, y.inputs)):
            values = [
                "not constant" if varies(side.graph, name) else real_constant(side.graph, name)
                for side, name in zip((a, b), names)
            ]
            operand = "".join(op_of(x).operands[number : number + 1]) or f"operand {number + 1}"
            yield from _contrast(f"{operand} of {x.op}", *values)


def _contrast(what: str, ours: object, theirs: object) -> Iterator[str]:
    if np.array_equal(np.asarray(ours), np.asarray(theirs)):
        return
    if isinstance(ours, float) and isinstance(theirs, float):
        if np.float32(ours) == np.float32(theirs):  # files hold attributes in either width
            return
        ours, theirs = _told_apart(ours, theirs)
    if isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray) and ours.dtype.kind == "f":
        at = TensorDiff("", "", ours, theirs).worst if ours.shape == theirs.shape else None
        if at is not None:
            what += f" at {list(at)}" * (ours.size > 1)
            ours, theirs = ours[at], theirs[at]
    yield f"{what} is {_brief(ours)} in the first, and {_brief(theirs)} in the second"


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value.ravel(), precision=4, separator=", ", threshold=8)
    return str(value)


def _other_ops(a: Anatomy, b: Anatomy) -> str:
    """The last resort: the arithmetic that only one has."""
    ours, theirs = (
        Counter(
            op
            for node in side.nodes
            if role(node) != "move"
            for op in (kind(node), *node.attrs.get("fused_ops", ()))
        )
        for side in (a, b)
    )
    extras = [
        f"only the {which} applies {_listed(list(extra))}"
        for which, extra in (("first", ours - theirs), ("second", theirs - ours))
        if extra
    ]
    if not ours and not theirs:
        return "they take other cells, or put them in another order"
    same = f"both apply {_listed(list(ours))}, but to other operands or cells, or in another order"
    return ", and ".join(extras) or same


def _listed(ops: Sequence[str]) -> str:
    return ", ".join(ops[:_MOST_OPS_LISTED]) + "…" * (len(ops) > _MOST_OPS_LISTED)
