"""Made-up samples: ordinary ones first, then louder, quieter and otherwise shaped ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from convlab.check.data import input_grid, stored_as
from convlab.check.difference import real_values
from convlab.check.trial import Pair
from convlab.core.graph import Graph
from convlab.core.op import op_of, role
from convlab.core.samples import sample
from convlab.core.tensors import Array, TensorType

_SIGMAS_IN_RANGE = 8  # a calibrated range reaches about four standard deviations to each side
_MOST_INTEGER_SPREAD = 256  # an integer input may be a size


class Style(NamedTuple):
    """`spread` is the standard deviation, or a factor on the usual one for a quantized input."""

    spread: float
    kind: Literal["noise", "offset", "positive", "negative", "whole"] = "noise"


ORDINARY = Style(1)
LADDER = (
    ORDINARY,
    Style(256),
    Style(1 / 16),
    Style(2, "whole"),  # with zeros and ties
    Style(16, "offset"),  # wakes the channels that respond to flat areas
    Style(128, "positive"),  # like pixels
    Style(128, "negative"),  # gets past a pool that takes the maximum
    Style(4096, "offset"),
    Style(1 / 1024),
    Style(1, "positive"),
    Style(1 << 16),
)


def made_up_feeds(
    a: Graph, b: Graph, pairs: Sequence[Pair], style: Style, seed: int, number: int
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Sample `number` for each graph, in values that both can hold exactly."""
    rng = np.random.default_rng([seed, number])
    ours: dict[str, Array] = {}
    theirs: dict[str, Array] = {}
    for x, y in pairs:
        ends = [(graph, name) for graph, name in ((a, x), (b, y)) if name in graph]
        types = [graph.type(name) for graph, name in ends]
        held = min(types, key=lambda held: (held.is_float, np.dtype(held.dtype).itemsize))
        if grid := next(filter(None, (input_grid(*end) for end in ends)), None):
            held = replace(held, dtype=grid.dtype, quant=grid)
        if not held.is_float and (rows := [n for end in ends for n in _table_rows(*end)]):
            real = _ids(held, min(rows), number, rng)
        else:
            real = real_values(_draw(held, style, rng), held.quant)
        ours |= {x: stored_as(real, a.type(x))} if x in a else {}
        theirs |= {y: stored_as(real, b.type(y))} if y in b else {}
    return ours, theirs


@np.errstate(over="ignore")
def _draw(held: TensorType, style: Style, rng: np.random.Generator) -> Array:
    pixels = held.dtype in ("int8", "uint8") and not held.quant and style == ORDINARY
    if pixels or not (held.is_float or "int" in held.dtype):
        return sample(held, "random", rng)
    bell = sample(TensorType("float32", held.shape), "random", rng)
    if style.kind == "offset":
        bell = bell / 4 + rng.standard_normal(bell.shape[-1:], "float32")
    elif style.kind in ("positive", "negative"):
        bell = np.abs(bell) if style.kind == "positive" else -np.abs(bell)
    low: float
    high: float
    if held.quant:
        low, high = held.quant.range
        values = (low + high) / 2 + bell * (style.spread * (high - low) / _SIGMAS_IN_RANGE)
    elif held.is_float:
        low, high = float(np.finfo(held.dtype).min), float(np.finfo(held.dtype).max)
        values = bell * style.spread
    else:
        low, high = np.iinfo(held.dtype).min, np.iinfo(held.dtype).max
        values = (bell if low else np.abs(bell)) * (2 * min(style.spread, _MOST_INTEGER_SPREAD))
    whole = style.kind == "whole" or not held.is_float
    return np.asarray(np.clip(np.rint(values) + 0 if whole else values, low, high), held.dtype)


def _ids(held: TensorType, rows: int, number: int, rng: np.random.Generator) -> Array:
    """Valid ids, which go through all rows from sample to sample."""
    shape = held.static_shape or ()
    count = int(np.prod(shape))
    usable = min(rows, np.iinfo(held.dtype).max + 1)
    return np.asarray(rng.permutation((np.arange(count) + number * count) % usable).reshape(shape))


def _table_rows(graph: Graph, name: str) -> Iterator[int]:
    """The lengths of the tables in which a tensor's values are looked up."""
    for node in graph.consumers(name):
        if node.op == "GatherV2" and node.inputs[1] == name and not node.opaque:
            shape, axis = graph.type(node.inputs[0]).shape, graph.known(node.inputs[2])
            if shape and axis is not None and isinstance(rows := shape[axis.item()], int) and rows:
                yield rows
        elif node.op == "GatherNd" and node.inputs[1] == name and not node.opaque:
            table, ids = (graph.type(operand).shape or (0,) for operand in node.inputs)
            indexed = table[: ids[-1]] if isinstance(ids[-1], int) else ()
            yield from (rows for rows in indexed if isinstance(rows, int) and rows)
        elif (role(node) == "move" or op_of(node).converts) and name in node.inputs[
            op_of(node).data
        ]:
            for result in node.outputs:
                yield from _table_rows(graph, result)
