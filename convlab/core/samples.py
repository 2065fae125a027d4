"""Seeded input data, and sizes for free dimensions."""

import math
from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np

from convlab.core.graph import Graph
from convlab.core.tensors import NUMERIC_DTYPES, Array, TensorType
from convlab.support.errors import ConvlabError, GraphError
from convlab.support.limits import limits
from convlab.support.options import option

DataKind: TypeAlias = Literal["random", "integers", "ramp", "impulse"]

_ATTEMPTS = 400
_BATCHES = (2, 2, 2, 1, 2, 1, 4, 3, 2, 1, 8, 6, 5)  # an odd count, to meet every kind of candidate


def sample(held: TensorType, kind: DataKind, rng: np.random.Generator) -> Array:
    """Data of a type with a fixed shape. "integers" are small and never 0, so floats stay exact."""
    shape, dtype = held.static_shape, held.dtype
    if shape is None or dtype not in NUMERIC_DTYPES:
        raise ConvlabError(f"cannot make up data of type {held}")
    limits.enforce("tensor_bytes", held.least_bytes, f"data of type {held}")
    if kind == "ramp":
        return np.arange(1, math.prod(shape) + 1).reshape(shape).astype(dtype)
    if kind == "impulse":
        impulse = np.zeros(shape, dtype)
        impulse[
            tuple(
                size // 2 if 0 < at < len(shape) - 1 else slice(None)
                for at, size in enumerate(shape)
            )
        ] = 1
        return impulse
    if kind not in ("random", "integers"):
        raise ConvlabError(f"expected random, integers, ramp or impulse data, found {kind!r}")
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if held.quant or (kind == "random" and dtype in ("int8", "uint8")):
        low, high = held.quant.range if held.quant else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.asarray(rng.integers(low, high, shape, endpoint=True)).astype(dtype)
    if kind == "random" and held.is_float:
        return np.asarray(rng.standard_normal(shape, "float32")).astype(dtype, copy=False)
    choices = [1, 2, 3] if dtype.startswith("u") else [-3, -2, -1, 1, 2, 3]
    return np.asarray(rng.choice(np.array(choices, dtype), shape))


def candidate_sizes(count: int, seed: int = 0) -> Iterator[list[int]]:
    """Lists of `count` sizes to try: unequal ones at first, then equal ones, then ever larger."""
    rng = np.random.default_rng(seed)
    for attempt in range(_ATTEMPTS):
        if attempt % 2:
            yield [_usual_size(attempt // 2)] * count
        else:
            yield rng.integers(17, 30 + attempt, count).tolist()


def _usual_size(index: int) -> int:
    usual = (32, 64, 1, 3, 96, 128, 224, 256, 257, 299, 512, 513, 1024, 4096)
    return usual[index] if index < len(usual) else index - len(usual) + 2


def fix_sizes(graph: Graph, seed: int = 0) -> Graph:
    """The graph with every free input size set to one that all of its nodes accept."""
    shapes = {name: graph.type(name).shape for name in graph.inputs}
    free = {name: shape for name, shape in shapes.items() if graph.type(name).static_shape is None}
    if not free:
        return graph
    for name, shape in free.items():
        if shape is None:
            raise ConvlabError(
                f"input {name!r} has no declared shape; give one with {option('shapes')}"
            )
    for attempt, sizes in enumerate(
        candidate_sizes(max(len(s or ()) for s in free.values()), seed)
    ):
        sizes[0] = _BATCHES[attempt % len(_BATCHES)]
        try:
            return graph.with_shapes(
                {
                    name: [
                        old if isinstance(old, int) else new for old, new in zip(shape or (), sizes)
                    ]
                    for name, shape in free.items()
                }
            )
        except GraphError as error:
            problem = error
    raise ConvlabError(
        f"found no sizes for {list(free)} that fit; give them with {option('shapes')}. {problem}"
    )


def sample_inputs(graph: Graph, seed: int = 0, kind: DataKind = "random") -> dict[str, Array]:
    """A value for every input of the graph."""
    fixed, rng = fix_sizes(graph, seed), np.random.default_rng(seed)
    return {name: sample(fixed.type(name), kind, rng) for name in graph.inputs}
