"""Two models that keep their channels at different ends, as PyTorch and LiteRT do.

The second model is given the first's layout, by Transposes at its inputs and outputs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from convlab.check.comparison import Comparison
from convlab.check.diagnosis.outline import input_channel_axis
from convlab.check.difference import TensorDiff
from convlab.check.pairing import match
from convlab.check.trial import Pair, Trial
from convlab.core.graph import Graph
from convlab.core.tensors import format_shape
from convlab.runtimes.transposed import SUFFIX, Order, inverse, transposed_ends

_AS_IT_IS: Order = ()


def _orders(graph: Graph, name: str) -> list[Order]:
    """As it is, with the channels moved to the back, and with them moved to the front."""
    rank = len(graph.type(name).shape or ())
    moved = (0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))
    return [_AS_IT_IS, *dict.fromkeys(moved if rank > 2 else ())]


def _fit(a: Graph, b: Graph, pair: Pair, order: Order) -> tuple[bool, int]:
    """Whether the shapes can be the same, and on how many axes they are alike."""
    held, theirs = a.type(pair[0]), b.type(pair[1]).shape
    if held.shape is None or theirs is None or len(held.shape) != len(theirs):
        return held.admits(theirs), 0
    turned = tuple(theirs[axis] for axis in order) or theirs
    ours, others = ([n if isinstance(n, int) else None for n in s] for s in (held.shape, turned))
    return held.admits(turned), sum(x == y for x, y in zip(ours, others))


def _best_fitting(
    a: Graph, ours: Sequence[str], b: Graph, theirs: Sequence[str]
) -> Iterator[tuple[str, Sequence[str], list[Order], bool]]:
    """Each of `theirs`, its possible partners, the best orders for those, and whether they fit."""
    found = match(a, ours, b, theirs)
    settled = {y: [x] for x, y in found.pairs}
    for name in dict.fromkeys(theirs):
        if partners := settled.get(name, found.left_a):
            fits = {o: max(_fit(a, b, (x, name), o) for x in partners) for o in _orders(b, name)}
            best = max(fits.values())
            yield name, partners, [order for order in fits if fits[order] == best], best[0]


def _one_is_onnx(a: Graph, b: Graph) -> bool:
    return ("onnx" in a.metadata) != ("onnx" in b.metadata)


def input_orders(a: Graph, b: Graph) -> dict[str, Order]:
    """For the second's inputs that take another layout than the first's, how to get that one.

    Shapes tell, unless all their sizes are the same. Then a Transpose that one model lacks is more
    likely a fault than a convention, except between ONNX and another format.
    """
    found = {}
    for name, partners, orders, fits in _best_fitting(a, a.inputs, b, b.inputs):
        ours, theirs = input_channel_axis(a, partners[0]), input_channel_axis(b, name)
        order = orders[0]
        if ours and theirs and ours != theirs and (_AS_IT_IS not in orders or _one_is_onnx(a, b)):
            order = next((o for o in orders if o and o[ours] == theirs % len(o)), order)
        if order and fits:
            found[name] = order
    return found


def output_orders(
    a: Graph, b: Graph, inputs_differ: bool
) -> dict[str, tuple[Sequence[str], list[Order]]]:
    """For the second's outputs that may have another layout: their partners, and the orders."""
    if not (inputs_differ or _one_is_onnx(a, b)):
        return {}
    return {
        name: (partners, orders)
        for name, partners, orders, fits in _best_fitting(a, a.outputs, b, b.outputs)
        if name not in b.inputs
        and (orders != [_AS_IT_IS] if inputs_differ else fits and _AS_IT_IS not in orders)
    }


def closest_orders(
    trial: Trial, choices: Mapping[str, tuple[Sequence[str], list[Order]]]
) -> dict[str, Order]:
    """Converters transpose some outputs back and not others, which only the values can show."""
    ours = dict(trial.stream(0, [x for partners, _ in choices.values() for x in partners]))
    found = {}
    for name, value in trial.stream(1, list(choices)):
        partners, orders = choices[name]
        gaps = [
            min(TensorDiff(x, name, ours[x], turned).gap for x in partners)
            for turned in (value.transpose(order) if order else value for order in orders)
        ]
        found[name] = orders[gaps.index(min(gaps))]
    return found


def _shaped(graph: Graph, name: str) -> str:
    return f"{name!r} ({format_shape(graph.type(name).shape)})"


def in_own_layout(result: Comparison, a: Graph, outer: Graph, pairs: Sequence[Pair]) -> Comparison:
    """The result with the second model's own names, and with a sample that this model takes."""
    if not (ends := transposed_ends(outer)):
        return result
    names = {name + SUFFIX: name for name in ends.orders}

    def renamed(tensor: TensorDiff) -> TensorDiff:
        return replace(tensor, name_b=names.get(tensor.name_b, tensor.name_b))

    if found := result.divergence:
        nodes = {node.name for node in ends.inner.nodes if node.op != "Placeholder"}
        found = replace(
            found,
            tensor=renamed(found.tensor),
            last_agreed=tuple((x, names.get(y, y)) for x, y in found.last_agreed),
            nodes_b=tuple(name for name in found.nodes_b if name in nodes),
        )
    sample = {
        names.get(name, name): x.transpose(inverse(ends.orders[names[name]]))
        if name in names
        else x
        for name, x in result.inputs_b.items()
    }
    transposed = tuple((x, names[y]) for x, y in pairs if y in names)
    listed = ", ".join(f"{_shaped(a, x)} with {_shaped(ends.inner, y)}" for x, y in transposed)
    note = f"Paired across layouts, channels first and channels last: {listed}."
    return replace(
        result,
        tensors=tuple(map(renamed, result.tensors)),
        inputs_b=sample,
        divergence=found,
        notes=(note, *result.notes),
        transposed=transposed,
    )
