"""The sizes at which graphs with free sizes are tested.

They are long enough for every tap to read data, leave every remainder by every stride and block,
and include the smallest ones and a batch of 1.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from convlab.cells.demands import demands, free_sizes
from convlab.cells.domain import on_arrays
from convlab.check.reach import reach, widest
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.samples import candidate_sizes
from convlab.core.sizes import Size, atoms_in, evaluate, single, unknown, unknowns
from convlab.core.tensors import Array, TensorType
from convlab.support.errors import GraphError

Binding: TypeAlias = Mapping[str, int]  # a value for each unknown

# Every small size, then runs of neighbours that lie ever further apart.
_CANDIDATES = np.concatenate(
    [np.arange(1, 640), *(int(640 * 1.3**power) + np.arange(64) for power in range(34))]
)
_LEAST_CELLS, _MODEST_CELLS = 12, 40
_MOST_SIZES = 32
_CHEAP_BYTES, _MOST_BYTES = 1 << 21, 1 << 26  # of the largest tensor


class Part(NamedTuple):
    """Nodes of a graph."""

    graph: Graph
    nodes: Sequence[Node]


class Instance(NamedTuple):
    """Both graphs at fixed sizes. The second is an error if it does not accept them."""

    a: Graph
    b: Graph | GraphError
    binding: Binding

    @property
    def bytes(self) -> int:
        graphs = (graph for graph in (self.a, self.b) if isinstance(graph, Graph))
        return max(g.type(node.output).least_bytes for g in graphs for node in g.nodes)


# Given the inputs' fixed types. It raises a GraphError at sizes that are not to be tried.
Build: TypeAlias = Callable[[Mapping[str, TensorType], Binding], Instance]


@dataclass
class Sizing:
    """`instances` to test, the usual one first. `unreached` says what none of them has."""

    instances: list[Instance] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)
    problem: GraphError | None = None  # the first reason for which a size was not accepted


def choose_sizes(
    types: Mapping[str, TensorType], parts: Sequence[Part], build: Build, both_run: bool
) -> Sizing:
    """Sizes for inputs of these types that the first part accepts, or with `both_run` each."""
    sizing = Sizing()
    if all(held.static_shape is not None for held in types.values()) and not any(
        free_sizes(part.graph, node.inputs) for part in parts for node in part.nodes
    ):
        return Sizing([build(types, {})])
    facts = {fact for part in parts[: 1 + both_run] for fact in demands(*part)}
    for pinned in _guesses(types, parts):
        _Search(types, pinned, parts, facts, build, sizing).run()
        if sizing.instances:
            break
    return sizing


def _guesses(types: Mapping[str, TensorType], parts: Sequence[Part]) -> Iterator[Binding]:
    """Values to pin: none, then channel counts that occur, and at last every size."""
    yield {}
    operands = (part.graph.type(name) for part in parts for n in part.nodes for name in n.inputs)
    ends = {size for held in operands for size in (held.shape or ())[-2:] if isinstance(size, int)}
    if last := unknowns(*(held.shape[-1] for held in types.values() if held.shape)):
        yield from (dict.fromkeys(last, channels) for channels in sorted({3, *ends}))
    axes = _axes(types)
    for sizes in candidate_sizes(max(axes.values(), default=0) + 1):
        for batch in (1, 2):
            yield {key: sizes[axis] if axis else batch for key, axis in axes.items()}


def _axes(types: Mapping[str, TensorType]) -> dict[str, int]:
    """For each unknown, an axis that it decides. Only a batch has 0."""
    axes: dict[str, int] = {}
    for held in types.values():
        for axis, size in enumerate(held.shape or (), len(held.shape or ()) == 1):
            axes |= {key: max(axis, axes.get(key, 0)) for key in unknowns(size)}
    return axes


class _Search:
    def __init__(
        self,
        types: Mapping[str, TensorType],
        pinned: Binding,
        parts: Sequence[Part],
        facts: Iterable[Size],
        build: Build,
        sizing: Sizing,
    ) -> None:
        self._types, self._pinned, self._build, self._sizing = types, pinned, build, sizing
        self._parts, self._facts, self._seen = parts, facts, set[object]()
        made = {name for part in parts for node in part.nodes for name in node.outputs}
        used = [(g, name) for g, nodes in parts for n in nodes for name in (*n.inputs, *n.outputs)]
        self._inner = {size for g, name in used for size in free_sizes(g, [name])}
        self._given = [n for g, name in used if name not in made for n in free_sizes(g, [name])]
        self._keys = dict.fromkeys(sorted(unknowns(*self._given)), 1) | _axes(types)

    def run(self) -> None:
        free = [key for key in self._keys if key not in self._pinned]
        if not free:
            self._add(self._instance({}))
            return
        far = widest(reach(*part) for part in self._parts)
        axes = {key: self._axis(key) for key in free}
        spatial = [key for key in free if self._keys[key]]
        batches = [key for key in free if key not in spatial]

        def series(cells: float) -> list[dict[str, int]]:
            """Sizes of at least this many cells, unlike on each axis, with every remainder."""
            found = {key: axes[key].series(cells + self._keys[key]) for key in spatial}
            found |= {key: axes[key].series(far.batch + 1) for key in batches}
            return [
                {key: sizes[at % len(sizes)] for key, sizes in found.items()}
                for at in range(max(map(len, found.values())))
            ]

        long = series(max(far.cells, _LEAST_CELLS))
        longest = self._instance(long[0])
        cheap = longest and longest.bytes <= _CHEAP_BYTES
        usual = long if cheap else series(max(min(far.cells, _MODEST_CELLS), _LEAST_CELLS))
        added = [self._add(self._instance(sizes)) for sizes in usual]
        if not self._sizing.instances:  # the sizes of several inputs or axes may have to be equal
            equal = dict.fromkeys(spatial, max(long[0].values())) | dict.fromkeys(batches, 2)
            if not self._add(self._instance(equal)):
                return
        # No axis knows the remainders of a size that only a run can tell, or that two share.
        sources = (unknowns(single(atom)) for atom in atoms_in(*self._inner))
        if not all(added) or any(len(keys) > 1 or keys - self._keys.keys() for keys in sources):
            self._add_remainders(spatial, min(max(far.period, 2), _MOST_SIZES))
        least = {key: axis.smallest for key, axis in axes.items()}
        if not (cheap or self._add(longest)):
            alone = [self._add(self._instance(least | {key: long[0][key]})) for key in spatial]
            if not all(alone):
                self._sizing.unreached.append(
                    f"sizes of {math.ceil(far.cells):,}, at which every tap reads data"
                )
        batch_of_one = {**self._sizing.instances[0].binding, **dict.fromkeys(batches, 1)}
        self._add(self._instance(least) or self._instance(batch_of_one))

    def _add_remainders(self, keys: Sequence[str], period: int) -> None:
        """Lengthen the usual sizes all alike, for each remainder that is still missing."""
        taken = self._sizing.instances
        for more in range(1, period):
            sizes = {key: taken[0].binding[key] + more for key in keys}
            if any(all((one.binding[k] - sizes[k]) % period for one in taken) for k in keys):
                self._add(self._instance({**taken[0].binding, **sizes}))

    def _axis(self, key: str) -> "_Axis":
        def own(sizes: Iterable[Size]) -> list[Size]:
            return [size for size in sizes if unknowns(size) == {key}]

        inputs = [size for held in self._types.values() for size in held.shape or ()]
        rounded = sorted(
            atom for atom in atoms_in(*self._inner) - atoms_in(*inputs) if atom.function
        )
        return _Axis(own(inputs) or [unknown(key)], own(self._facts), own(map(single, rounded)))

    def _instance(self, sizes: Binding) -> Instance | None:
        binding = {**sizes, **self._pinned}
        try:
            types = {
                name: replace(held, shape=tuple(evaluate(n, binding) for n in held.shape or ()))
                for name, held in self._types.items()
            }
            return self._build(types, binding)
        except GraphError as error:
            self._sizing.problem = self._sizing.problem or error
        except ArithmeticError:  # a size such as H/2 is not whole
            pass
        return None

    def _add(self, instance: Instance | None) -> bool:
        """Whether the instance is among those to test now. The first may be of any size."""
        if instance is None:
            return False
        taken = self._sizing.instances
        if instance.bytes > max(_MOST_BYTES, taken[0].bytes if taken else math.inf):
            return False
        state = (
            tuple(instance.a.type(node.output) for node in instance.a.nodes),
            *(evaluate(size, instance.binding) for size in self._given),
        )
        if state not in self._seen:
            self._seen.add(state)
            taken.append(instance)
        return True


class _Axis:
    """The candidates for one unknown, given the sizes of the inputs that depend on it alone."""

    def __init__(self, inputs: Sequence[Size], facts: Sequence[Size], rounded: Sequence[Size]):
        values = on_arrays(lambda key: _CANDIDATES)
        self._valid = np.ones(len(_CANDIDATES), bool)
        for fact in facts:
            self._valid &= values(fact) >= 0
        self._valid |= not self._valid.any()  # building will say why there is none
        self._lengths = np.min([values(size) for size in inputs], 0)
        # What can differ from size to size: the remainder of each floor, and the side of each max.
        self._cases: list[Array] = []
        for atom in (atom for size in rounded for atom in atoms_in(size) if single(atom) == size):
            a, b = map(values, atom.operands)
            self._cases.append(a > b if atom.function == "max" else a % np.maximum(b, 1))

    @property
    def smallest(self) -> int:
        return int(_CANDIDATES[self._valid][0])

    def series(self, length: float) -> list[int]:
        """The first size that gives this length, then a few that have the other cases."""
        long = self._valid & (self._lengths >= min(length, self._lengths[self._valid].max()))
        usable = np.flatnonzero(long)
        chosen, cases = [0], np.array([case[usable] for case in self._cases] or [usable * 0])
        new = cases != cases[:, :1]
        while new.any() and len(chosen) < _MOST_SIZES:
            near = new[:, : max(64, int(new.any(0).argmax()) + 1)]
            chosen.append(int(near.sum(0).argmax()))
            new &= cases != cases[:, chosen[-1:]]
        return list(map(int, _CANDIDATES[usable[chosen]]))
