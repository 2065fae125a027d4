"""Pairing the inputs and outputs of two models, and giving both the same data."""

import itertools
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from convlab.check.difference import real_values
from convlab.check.trial import Pair
from convlab.core.graph import Graph
from convlab.core.samples import fix_sizes, sample
from convlab.core.tensors import Array, Quantization, TensorType, format_shape
from convlab.support.errors import ConvlabError, GraphError

_MOST_ORDERS = 24
_SIGMAS_IN_RANGE = 8  # a calibrated range reaches about four standard deviations to each side
_SIZE_ATTEMPTS = 6
_BATCHES = (2, 3, 1)


class Mismatch(Exception):
    """The two models cannot be given the same inputs."""


@dataclass(frozen=True)
class Matching:
    """The pairs that names and types settle, and the tensors of each model that are left."""

    pairs: tuple[Pair, ...]
    left_a: tuple[str, ...]
    left_b: tuple[str, ...]


def _bare(name: str) -> str:
    """A name without what converters add to it."""
    return re.sub(r"^serving_default_|:0$", "", name)


def _signature_name(graph: Graph, name: str) -> str:
    """A format with signatures lists their names under "signature" in the metadata."""
    return str(graph.metadata.get("signature", {}).get(name) or _bare(name))


def match(a: Graph, ours: Sequence[str], b: Graph, theirs: Sequence[str]) -> Matching:
    """Pair tensors by name in a signature, by their own name, then by a shape that is unique."""
    left_a, left_b = list(dict.fromkeys(ours)), list(dict.fromkeys(theirs))
    pairs = []
    keys: list[Callable[[Graph, str], Hashable]] = [
        _signature_name,
        lambda _, name: _bare(name),
        lambda graph, name: (graph.type(name).shape or (None,))[1:],
        lambda *_: None,
    ]
    for key in keys:
        keys_a, keys_b = [key(a, name) for name in left_a], [key(b, name) for name in left_b]
        pairs += [
            (name, left_b[keys_b.index(found)])
            for name, found in zip(left_a, keys_a)
            if keys_a.count(found) == keys_b.count(found) == 1
        ]
        left_a = [name for name in left_a if name not in dict(pairs)]
        left_b = [name for name in left_b if name not in dict(pairs).values()]
    pairs.sort(key=lambda pair: ours.index(pair[0]))
    return Matching(tuple(pairs), tuple(left_a), tuple(left_b))


def input_pairings(a: Graph, b: Graph) -> list[tuple[Pair, ...]]:
    """The ways in which the inputs can correspond, the likeliest first."""
    ours, theirs = a.inputs, b.inputs
    if len(ours) != len(theirs):
        ours, theirs = (
            tuple(node.output for node in g.ancestors(g.outputs) if node.op == "Placeholder")
            for g in (a, b)
        )
    if len(ours) != len(theirs):
        raise Mismatch(f"the first has the inputs {list(ours)}, and the second {list(theirs)}")
    found = match(a, ours, b, theirs)
    orders = itertools.islice(itertools.permutations(found.left_b), _MOST_ORDERS**2)
    pairings = [(*found.pairs, *zip(found.left_a, order)) for order in orders]
    fitting = [pairs for pairs in pairings if not any(_clash(a, b, pair) for pair in pairs)]
    if not fitting:
        raise Mismatch(next(filter(None, (_clash(a, b, pair) for pair in pairings[0]))))
    return fitting[:_MOST_ORDERS]


def _clash(a: Graph, b: Graph, pair: Pair) -> str:
    ours, theirs = a.type(pair[0]), b.type(pair[1])
    if ours.admits(theirs.shape):
        return ""
    return f"input {pair[0]!r} is {ours} in the first, and {pair[1]!r} is {theirs} in the second"


def sized(
    a: Graph, b: Graph, pairs: Sequence[Pair], seed: int, number: int = 0
) -> tuple[Graph, Graph]:
    """Both graphs at the same fixed sizes: those that either one fixes, and seeded others.

    Free sizes grow by one from sample to sample, since borders depend on a size's remainders.
    """
    shapes = [_common_shape(a.type(ours), b.type(theirs)) for ours, theirs in pairs]
    if all(a.type(x).static_shape == b.type(y).static_shape is not None for x, y in pairs):
        return a, b
    problem: ConvlabError | None = None
    for attempt in range(_SIZE_ATTEMPTS):
        side = attempt % 2
        graph = (a, b)[side]
        known = {pair[side]: shape for pair, shape in zip(pairs, shapes) if shape is not None}
        try:
            leader = _fixed(graph.with_shapes(known), seed + attempt // 2, number * (attempt < 2))
            chosen = {pair[1 - side]: leader.type(pair[side]).static_shape or () for pair in pairs}
            follower = (b, a)[side].with_shapes(chosen)
            return (follower, leader) if side else (leader, follower)
        except GraphError as error:
            problem = problem or error
    raise Mismatch(f"no input sizes were found that both accept: {problem}")


def _fixed(graph: Graph, seed: int, growth: int) -> Graph:
    fixed = fix_sizes(graph, seed)
    shapes = {
        name: [
            size if isinstance(declared, int) else size + growth if axis else _BATCHES[growth % 3]
            for axis, (declared, size) in enumerate(
                zip(graph.type(name).shape or (), fixed.type(name).static_shape or ())
            )
        ]
        for name in graph.inputs
    }
    try:
        return graph.with_shapes(shapes) if growth else fixed
    except GraphError:
        return fix_sizes(graph, seed + growth)


def _common_shape(ours: TensorType, theirs: TensorType) -> list[int | None] | None:
    shapes = [shape for shape in (ours.shape, theirs.shape) if shape is not None]
    sizes = [next((n for n in both if isinstance(n, int)), None) for both in zip(*shapes)]
    return sizes if shapes else None


def draw(held: TensorType, rng: np.random.Generator, spread: float = 1) -> Array:
    """Random data. Quantized data is bell-shaped within its range, as in calibration."""
    if held.quant:
        low, high = held.quant.range
        bell = sample(TensorType("float32", held.shape), "random", rng)
        stored = (low + high) / 2 + bell * (spread * (high - low) / _SIGMAS_IN_RANGE)
        return np.asarray(np.clip(np.rint(stored), low, high), held.dtype)
    data = sample(held, "random", rng)
    return np.asarray(data * spread, held.dtype) if held.is_float else data


def _grid(graph: Graph, name: str) -> Quantization | None:
    """An input's quantization, even if the model takes floats and quantizes them itself."""
    readers = [node.quant for node in graph.consumers(name) if node.op == "Quantize"]
    return graph.type(name).quant or next(iter(readers), None)


def random_feeds(
    a: Graph, b: Graph, pairs: Sequence[Pair], rng: np.random.Generator, spread: float
) -> Iterator[tuple[Array, Array]]:
    """For each pair of inputs, data that both can hold exactly."""
    for ours, theirs in pairs:
        types = a.type(ours), b.type(theirs)
        coarser = min(types, key=lambda held: (held.is_float, np.dtype(held.dtype).itemsize))
        if grid := _grid(a, ours) or _grid(b, theirs):
            coarser = replace(coarser, dtype=grid.dtype, quant=grid)
        real = real_values(draw(coarser, rng, spread), coarser.quant)
        yield stored_as(real, types[0]), stored_as(real, types[1])


def stored_as(real: Array, held: TensorType) -> Array:
    return held.quant.quantize(real) if held.quant else real.astype(held.dtype, copy=False)


def given_feeds(
    a: Graph, b: Graph, pairs: Sequence[Pair], inputs: Mapping[str, npt.ArrayLike]
) -> Iterator[tuple[Array, Array]]:
    """A user's data, under either model's names. Integers for a quantized input are as stored."""
    by_name = {_bare(name): np.asarray(value) for name, value in inputs.items()}
    spellings = {
        pair: [n for g, name in zip((a, b), pair) for n in (_bare(name), _signature_name(g, name))]
        for pair in pairs
    }
    if unknown := set(by_name).difference(map(_bare, (*a.inputs, *b.inputs)), *spellings.values()):
        raise ConvlabError(f"no input is named {min(unknown)!r}; the inputs are {list(a.inputs)}")
    for pair in pairs:
        types = a.type(pair[0]), b.type(pair[1])
        value = next((by_name[name] for name in spellings[pair] if name in by_name), None)
        if value is None:
            raise ConvlabError(f"no value was given for the input {pair[0]!r}")
        for held in types:
            if not held.admits(value.shape) or value.dtype.kind not in "biuf":
                found = f"{value.dtype} {format_shape(value.shape)}"
                raise ConvlabError(f"input {pair[0]!r}: expected {held}, found {found}")
        if not value.size:
            raise ConvlabError(f"input {pair[0]!r} is empty, so any two models would agree on it")
        if (_grid(a, pair[0]) or _grid(b, pair[1])) and np.isnan(value).any():
            raise ConvlabError(f"input {pair[0]!r} holds NaN, which a quantized model cannot take")
        if grid := types[0].quant or types[1].quant:
            as_stored = value.dtype.kind != "f"
            value = grid.dequantize(value if as_stored else grid.quantize(value))
        ours, theirs = (stored_as(value, t) if t.quant or t.is_float else value for t in types)
        yield ours, theirs
