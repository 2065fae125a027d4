"""Pairing the inputs and outputs of two models, and giving both the same data."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from convlab.check.trial import Pair
from convlab.core.execute import checked_feeds
from convlab.core.graph import Graph
from convlab.core.tensors import Array, Quantization, TensorType, format_shape
from convlab.support.errors import ConvlabError

_MOST_ORDERS = 24
_MOST_BATCH_CELLS = 1 << 20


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
    pairs: dict[str, str] = {}
    keys: list[Callable[[Graph, str], Hashable]] = [
        _signature_name,
        lambda _, name: _bare(name),
        lambda graph, name: (graph.type(name).shape or (None,))[1:],
        lambda *_: None,
    ]
    for key in keys:
        keys_a, keys_b = [key(a, name) for name in left_a], [key(b, name) for name in left_b]
        counts, by_key = (Counter(keys_a), Counter(keys_b)), dict(zip(keys_b, left_b))
        pairs |= {
            name: by_key[found]
            for name, found in zip(left_a, keys_a)
            if counts[0][found] == counts[1][found] == 1
        }
        taken = set(pairs.values())
        left_a = [name for name in left_a if name not in pairs]
        left_b = [name for name in left_b if name not in taken]
    in_order = tuple((name, pairs[name]) for name in dict.fromkeys(ours) if name in pairs)
    return Matching(in_order, tuple(left_a), tuple(left_b))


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


def input_grid(graph: Graph, name: str) -> Quantization | None:
    """An input's quantization, even if the model takes floats and quantizes them itself."""
    readers = [node.quant for node in graph.consumers(name) if node.op == "Quantize"]
    return graph.type(name).quant or next(iter(readers), None)


def stored_as(real: Array, held: TensorType) -> Array:
    return held.quant.quantize(real) if held.quant else real.astype(held.dtype, copy=False)


def given_samples(
    a: Graph, b: Graph, pairs: Sequence[Pair], inputs: Mapping[str, npt.ArrayLike]
) -> tuple[list[tuple[dict[str, Array], dict[str, Array]]], int]:
    """A user's data in batches that both models take, and the number of samples in it.

    It is under either model's names. Integers for a quantized input are taken as stored.
    """
    by_name = {_bare(name): np.asarray(value) for name, value in inputs.items()}
    spellings = {
        pair: [n for g, name in zip((a, b), pair) for n in (_bare(name), _signature_name(g, name))]
        for pair in pairs
    }
    if unknown := set(by_name).difference(map(_bare, (*a.inputs, *b.inputs)), *spellings.values()):
        raise ConvlabError(f"no input is named {min(unknown)!r}; the inputs are {list(a.inputs)}")
    batches = {}
    for pair in pairs:
        value = next((by_name[name] for name in spellings[pair] if name in by_name), None)
        if value is None:
            raise ConvlabError(f"no value was given for the input {pair[0]!r}")
        batches[pair] = _batches(
            pair[0], value, (a.type(pair[0]), b.type(pair[1])), len(pairs) == 1
        )
        if (input_grid(a, pair[0]) or input_grid(b, pair[1])) and np.isnan(value).any():
            raise ConvlabError(f"input {pair[0]!r} holds NaN, which a quantized model cannot take")
    counts = {pair[0]: len(parts) for pair, parts in batches.items()}
    if len(set(counts.values()) - {1}) > 1:
        raise ConvlabError(f"expected as many samples for each input, found {counts}")
    feeds = []
    for number in range(max(counts.values(), default=1)):
        both = {p: _for_both(a, b, p, parts[number % len(parts)]) for p, parts in batches.items()}
        feeds.append(
            ({x: v[0] for (x, _), v in both.items()}, {y: v[1] for (_, y), v in both.items()})
        )
    sizes = (sum(len(x) if x.ndim > 1 else 1 for x in parts) for parts in batches.values())
    return feeds, max(sizes, default=1)


def _batches(name: str, value: Array, types: Sequence[TensorType], alone: bool) -> list[Array]:
    """Data with samples along its first axis, cut to the batch that the models take.

    A free batch is cut only to save memory, and only for an input that is `alone`.
    """
    if not value.size:
        raise ConvlabError(f"input {name!r} is empty, so any two models would agree on it")
    shapes = [held.shape for held in types if held.shape is not None]
    batch = next(
        (shape[0] for shape in shapes if len(shape) > 1 and isinstance(shape[0], int)), None
    )
    parts = [value]
    if shapes and value.ndim == len(shapes[0]) + 1:
        parts = list(value)
    elif value.ndim > 1 and (batch or alone):
        step = batch or max(1, _MOST_BATCH_CELLS // value[0].size)
        parts = [value[start : start + step] for start in range(0, len(value), step)]
    for held in types:
        if value.dtype.kind not in "biuf" or not all(
            held.admits(x.shape) for x in (parts[0], parts[-1])
        ):
            found = f"{value.dtype} {format_shape(value.shape)}"
            raise ConvlabError(f"input {name!r}: expected {held}, found {found}")
    return parts


def _for_both(a: Graph, b: Graph, pair: Pair, value: Array) -> list[Array]:
    types = a.type(pair[0]), b.type(pair[1])
    if grid := types[0].quant or types[1].quant:
        value = value if value.dtype.kind == "f" else grid.dequantize(value)
    return [
        stored_as(value, held)
        if held.quant or held.is_float
        else checked_feeds(graph, {name: value})[name]
        for graph, name, held in zip((a, b), pair, types)
    ]
