"""Pairing the inputs and outputs of two models."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from convlab.check.trial import Pair
from convlab.core.graph import Graph
from convlab.core.tensors import TensorType
from convlab.runtimes.transposed import SUFFIX

_MOST_ORDERS = 24


class Mismatch(Exception):
    """The two models cannot be given the same inputs."""


@dataclass(frozen=True)
class Matching:
    """The pairs that names and types settle, and the tensors of each model that are left."""

    pairs: tuple[Pair, ...]
    left_a: tuple[str, ...]
    left_b: tuple[str, ...]


def bare_name(name: str) -> str:
    """A name without what converters add to it."""
    return re.sub(r"^serving_default_|:0$", "", name.removesuffix(SUFFIX))


def signature_name(graph: Graph, name: str) -> str:
    """A format with signatures lists their names under "signature" in the metadata."""
    return str(
        graph.metadata.get("signature", {}).get(name.removesuffix(SUFFIX)) or bare_name(name)
    )


def _sizes_in_any_order(held: TensorType) -> Hashable:
    return tuple(sorted(n if isinstance(n, int) else -1 for n in (held.shape or ())[1:]))


def match(a: Graph, ours: Sequence[str], b: Graph, theirs: Sequence[str]) -> Matching:
    """Pair tensors by name in a signature, by their own name, then by a shape that is unique."""
    left_a, left_b = list(dict.fromkeys(ours)), list(dict.fromkeys(theirs))
    pairs: dict[str, str] = {}
    keys: list[Callable[[Graph, str], Hashable]] = [
        signature_name,
        lambda _, name: bare_name(name),
        lambda graph, name: (graph.type(name).shape or (None,))[1:],
        lambda graph, name: _sizes_in_any_order(graph.type(name)),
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
