"""A user's data set, cut into batches and given to two models in the types that each takes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from convlab.check.pairing import bare_name, signature_name
from convlab.check.trial import Pair
from convlab.core.execute import checked_feeds
from convlab.core.graph import Graph
from convlab.core.tensors import Array, Quantization, TensorType, format_shape
from convlab.formats.data_sets import load_data
from convlab.runtimes.transposed import SUFFIX, transposed_ends
from convlab.support.errors import ConvlabError
from convlab.support.paths import StrPath

Inputs: TypeAlias = Mapping[str, npt.ArrayLike]
Data: TypeAlias = Inputs | Array | StrPath

_MOST_BATCH_CELLS = 1 << 20


def by_name(data: Data, graph: Graph) -> Inputs:
    """The arrays of a file, or one array for a graph's only input."""
    if isinstance(data, Mapping):
        return data
    if isinstance(data, str | os.PathLike):
        return load_data(data, graph)
    if len(graph.inputs) != 1:
        raise ConvlabError(f"expected inputs as {{name: array}} for {list(graph.inputs)}")
    return {graph.inputs[0]: data}


def batches_for(graph: Graph, data: Data) -> list[dict[str, Array]]:
    """Data in batches that one graph takes."""
    pairs = [(name, name) for name in graph.inputs]
    return [feeds for feeds, _ in given_samples(graph, graph, pairs, by_name(data, graph))[0]]


def input_grid(graph: Graph, name: str) -> Quantization | None:
    """An input's quantization, even if the model takes floats and quantizes them itself."""
    readers = [node.quant for node in graph.consumers(name) if node.op == "Quantize"]
    return graph.type(name).quant or next(iter(readers), None)


def stored_as(real: Array, held: TensorType) -> Array:
    return held.quant.quantize(real) if held.quant else real.astype(held.dtype, copy=False)


def given_samples(
    a: Graph, b: Graph, pairs: Sequence[Pair], inputs: Inputs
) -> tuple[list[tuple[dict[str, Array], dict[str, Array]]], int]:
    """A user's data in batches that both models take, and the number of samples in it.

    It is under either model's names.
    """
    arrays = {bare_name(name): np.asarray(value) for name, value in inputs.items()}
    spellings = {
        pair: [
            n for g, name in zip((a, b), pair) for n in (bare_name(name), signature_name(g, name))
        ]
        for pair in pairs
    }
    if unknown := set(arrays).difference(
        map(bare_name, (*a.inputs, *b.inputs)), *spellings.values()
    ):
        raise ConvlabError(f"no input is named {min(unknown)!r}; the inputs are {list(a.inputs)}")
    batches = {}
    for pair in pairs:
        value = next((arrays[name] for name in spellings[pair] if name in arrays), None)
        if value is None:
            raise ConvlabError(f"expected a value for each input, found none for {pair[0]!r}")
        value = _in_first_layout(a, b, pair, _as_real(a, b, pair, value))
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


def _as_real(a: Graph, b: Graph, pair: Pair, value: Array) -> Array:
    """Integers for a quantized input are stored values, but for pixels that it cannot store."""
    grid = a.type(pair[0]).quant or b.type(pair[1]).quant
    if not grid or value.dtype.kind not in "biu" or not value.size:
        return value
    if value.dtype == "uint8" and grid.dtype != "uint8":
        return value.astype("float32")
    stored = np.iinfo(grid.dtype)
    if value.min() < stored.min or value.max() > stored.max:
        raise ConvlabError(
            f"input {pair[0]!r}: found integers outside the range of {grid.dtype};"
            " give floats if they are real values"
        )
    return grid.dequantize(value)


def _in_first_layout(a: Graph, b: Graph, pair: Pair, value: Array) -> Array:
    """Data that fits only the second model's own layout is transposed."""
    ends = transposed_ends(b)
    order = ends.orders.get(pair[1].removesuffix(SUFFIX)) if ends else None
    if not order or (extra := value.ndim - len(order)) < 0:
        return value
    turned = value.transpose(*range(extra), *(extra + axis for axis in order))
    cells = [
        replace(held, shape=held.shape and held.shape[1:])
        for held in (a.type(pair[0]), b.type(pair[1]))
    ]
    fits = [all(held.admits(x.shape[extra + 1 :]) for held in cells) for x in (value, turned)]
    return turned if fits == [False, True] else value


def _batches(name: str, value: Array, types: Sequence[TensorType], alone: bool) -> list[Array]:
    """Data with samples along its first axis, cut to the batch that the models take.

    A free batch is cut only to save memory, and only for an input that is `alone`.
    """
    if not value.size:
        raise ConvlabError(f"input {name!r} is empty, which would show nothing")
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
    if batch and len(parts) > 1 and len(parts[-1]) < len(parts[0]):
        raise ConvlabError(
            f"input {name!r}: expected samples in whole batches of {batch}, found {len(value)}"
        )
    for held in types:
        if value.dtype.kind not in "biuf" or not all(
            held.admits(x.shape) for x in (parts[0], parts[-1])
        ):
            found = format_shape(value.shape) if value.dtype.kind in "biuf" else value.dtype
            raise ConvlabError(f"input {name!r}: expected {held}, found {found}")
    return parts


def _for_both(a: Graph, b: Graph, pair: Pair, value: Array) -> list[Array]:
    types = a.type(pair[0]), b.type(pair[1])
    return [
        stored_as(value, held)
        if held.quant or held.is_float
        else checked_feeds(graph, {name: value})[name]
        for graph, name, held in zip((a, b), pair, types)
    ]
