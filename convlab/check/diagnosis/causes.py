"""Saying what differs between two small graphs that start from tensors which agree."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from convlab.cells.windows import Window, windows
from convlab.check.difference import TensorDiff, finite, real_values
from convlab.check.pairing import stored_as
from convlab.check.rounding import activation
from convlab.check.trial import Trial
from convlab.core.execute import constant_value
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import role
from convlab.core.tensors import Array, format_shape

_AXIS_NAMES = {3: ("time",), 4: ("height", "width"), 5: ("depth", "height", "width")}
_MOST_OPS_LISTED = 8
_SCALING = ("Mul", "RealDiv", "FusedBatchNormV3")


def computing(graph: Graph) -> list[Node]:
    """The nodes that work on the data."""
    return [
        node
        for node in graph.ancestors(graph.outputs)
        if node.op != "Placeholder"
        and not graph.tensor(node.output).constant
        and graph.known(node.output) is None
    ]


def causes(trial: Trial, a: Graph, b: Graph, agreed: Sequence[TensorDiff]) -> list[str]:
    """`a` and `b` are the parts of the trial's graphs from the `agreed` tensors to one output."""
    sides = windows(a), windows(b)
    found, known = [], False
    if sides[0] is not None and sides[1] is not None:
        known = [window.size for window in sides[0]] == [window.size for window in sides[1]]
        found = list(_geometry(a, sides[0], sides[1])) if known else []
    ours, theirs = (list(filter(None, map(activation, computing(graph)))) for graph in (a, b))
    convolves = all(_convolutions(graph) for graph in (a, b))
    if not (found or convolves):
        found = list(_attributes(a, b))
    if convolves or (known and not found and all(map(_is_affine, (a, b)))):
        found += _parameters(trial, a, b, agreed, same_geometry=known and not found)
    if ours != theirs:
        named = [" then ".join(names) or "no activation" for names in (ours, theirs)]
        found.append(f"the first applies {named[0]}, and the second {named[1]}")
    return found or list(_attributes(a, b)) or [_other_ops(a, b)]


def _other_ops(a: Graph, b: Graph) -> str:
    if _ops(a) == _ops(b):
        return f"both run {_ops(a)}, but on other operands or in another order"
    return f"the first runs {_ops(a)}, and the second {_ops(b)}"


def _ops(graph: Graph) -> str:
    ops = [node.op for node in computing(graph) if node.op != "Identity"]
    return ", ".join(ops[:_MOST_OPS_LISTED]) + "…" * (len(ops) > _MOST_OPS_LISTED) or "nothing"


def _convolutions(graph: Graph) -> list[Node]:
    return [node for node in computing(graph) if role(node) == "conv"]


def _is_affine(graph: Graph) -> bool:
    ops = (*_SCALING, "AddV2", "BiasAdd", "Sub")
    return all(
        node.op in ops or role(node) == "move" or activation(node) for node in computing(graph)
    )


def _channels_first(graph: Graph) -> bool:
    return any(node.attrs.get("data_format", "").startswith("NC") for node in computing(graph))


def _geometry(a: Graph, ours: Sequence[Window], theirs: Sequence[Window]) -> Iterator[str]:
    rank = max(len(a.type(name).shape or ()) for name in a.inputs)
    first = 1 + _channels_first(a)
    names = dict(enumerate(_AXIS_NAMES.get(rank, ()), first))
    for pair in zip(ours, theirs):
        aspects = [
            [f"has a kernel of {window.kernel}" for window in pair],
            [f"has dilation {window.dilation}" for window in pair],
            [f"has {window.stride_text}" for window in pair],
            [window.padding_text if pair[0].padding != pair[1].padding else "" for window in pair],
        ]
        if differing := [aspect for aspect in aspects if aspect[0] != aspect[1]]:
            one, other = (" and ".join(side) for side in zip(*differing))
            name = f" ({names[pair[0].axis]})" if pair[0].axis in names else ""
            yield f"on axis {pair[0].axis}{name} the first {one}, but the second {other}"


def _parameters(
    trial: Trial, a: Graph, b: Graph, agreed: Sequence[TensorDiff], same_geometry: bool
) -> Iterator[str]:
    """Without activations the response to zeros is the bias, and the rest is the weights' doing.

    That holds however a batch norm or a scale has been folded in.
    """
    data = {t.name_a: t.a for t in agreed}, {t.name_b: t.a for t in agreed}
    needed = set(a.inputs), set(b.inputs)
    if not all(names <= set(known) for names, known in zip(needed, data)):
        return

    def response(scale: int) -> TensorDiff:
        ours, theirs = (
            {
                name: stored_as(known[name].reshape(held.static_shape or ()) * scale, held)
                for name in names
                if (held := graph.type(name))
            }
            for graph, names, known in zip((a, b), needed, data)
        )
        linear = replace(trial, a=a, b=b, feeds_a=ours, feeds_b=theirs, activations="dropped")
        (diff,) = linear.measure([(a.outputs[0], b.outputs[0])])
        return linear.judge([replace(diff, b=_shaped_like(diff.b, diff.a))], None)[0]

    rest, driven = response(0), response(1)
    if not rest.same_shape:
        return
    allowed = rest.allowed + driven.allowed
    if (
        same_geometry
        and not TensorDiff("", "", driven.a - rest.a, driven.b - rest.b, allowed).agrees
    ):
        yield _weights(a, b) if _convolutions(a) and _convolutions(b) else "the scale differs"
    if (at := rest.worst) and not rest.agrees:
        channel = at[1 if _channels_first(a) else -1]
        yield (
            f"the bias differs: on channel {channel} the first adds {rest.a[at]:.4g},"
            f" and the second {rest.b[at]:.4g}"
        )


def _shaped_like(value: Array, other: Array) -> Array:
    return value.reshape(other.shape) if value.squeeze().shape == other.squeeze().shape else value


def _real_constant(graph: Graph, name: str) -> Array | None:
    value = constant_value(graph, name)
    return None if value is None else real_values(value, graph.type(name).quant)


def _weights(a: Graph, b: Graph) -> str:
    ours, theirs = (_real_constant(g, _convolutions(g)[-1].inputs[1]) for g in (a, b))
    if ours is None or theirs is None:
        return "the weights differ"
    if ours.size != theirs.size:
        return f"the filters are {format_shape(ours.shape)} and {format_shape(theirs.shape)}"
    ours, theirs = finite(ours), finite(theirs).reshape(ours.shape)
    channels = math.prod(ours.shape[-2 if a.conv(_convolutions(a)[-1]).depthwise else -1 :])

    def misfit(candidate: Array) -> float:
        """What no factor for each output channel explains."""
        if candidate.shape != theirs.shape:
            return np.inf
        x, y = (side.reshape(-1, channels) for side in (candidate, theirs))
        factors = (x * y).sum(0) / np.maximum((x * x).sum(0), 1e-30)
        return float(np.linalg.norm(x * factors - y) / (np.linalg.norm(y) or 1))

    spatial = [axis for axis, size in enumerate(ours.shape[:-2]) if size > 1]
    changes = {"with its input and output channels swapped": ours.swapaxes(-1, -2)}
    for axes in itertools.chain(*(itertools.combinations(spatial, n) for n in (1, 2, 3))):
        changes[f"flipped along filter axis {' and '.join(map(str, axes))}"] = np.flip(ours, axes)
        if len(axes) == 2:
            changes[f"with axes {axes[0]} and {axes[1]} transposed"] = ours.swapaxes(*axes)
    how = min(changes, key=lambda name: misfit(changes[name]))
    if misfit(changes[how]) < min(0.02, misfit(ours) / 2):
        return f"the weights differ: the second's filter is the first's {how}"
    direct = TensorDiff("", "", ours, theirs)
    folded = any(node.op in _SCALING for graph in (a, b) for node in computing(graph))
    if folded or (at := direct.worst) is None:
        scaled = misfit(ours) < 1e-4
        return "the weights are scaled differently" if scaled else "the weights differ"
    return f"the weights differ, most at {list(at)}: {ours[at]:.4g} against {theirs[at]:.4g}"


def _attributes(a: Graph, b: Graph) -> Iterator[str]:
    """For the same ops in the same order: the attributes and constants that are not the same."""
    ours, theirs = ([node for node in computing(g) if node.op != "Identity"] for g in (a, b))
    if [node.op for node in ours] != [node.op for node in theirs]:
        return
    for x, y in zip(ours, theirs):
        settings = {key: (x.attrs[key], y.attrs[key]) for key in x.attrs}
        if x.quant and y.quant:
            settings["the quantization"] = x.quant, y.quant
        for number, names in enumerate(zip(x.inputs, y.inputs), 1):
            settings[f"operand {number}"] = _real_constant(a, names[0]), _real_constant(b, names[1])
        for what, pair in settings.items():
            if not np.array_equal(*pair):
                at, one, other = _contrasted(*pair)
                yield f"{what} of {x.op} is{at} {one} in the first, and {other} in the second"


def _contrasted(ours: object, theirs: object) -> tuple[str, str, str]:
    """Of two float arrays of one shape, where they differ most and the values there."""
    if isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray) and ours.dtype.kind == "f":
        at = TensorDiff("", "", ours, theirs).worst if ours.shape == theirs.shape else None
        if at is not None:
            return f", at {list(at)}," * (ours.size > 1), str(ours[at]), str(theirs[at])
    return "", _brief(ours), _brief(theirs)


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value.ravel(), precision=4, separator=", ", threshold=8)
    return "not constant" if value is None else str(value)
