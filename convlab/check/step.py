"""Checking one rewrite step on the region that it changed."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from convlab.cells.proof import Proof
from convlab.check.comparison import Comparison
from convlab.check.difference import Tolerance
from convlab.check.pairing import draw
from convlab.check.region import Region, Side
from convlab.check.rounding import activation
from convlab.check.saturation import clipping_notes, unless_swamped
from convlab.check.sizing import shrunk
from convlab.check.trial import OneSideFails, Pair, Trial
from convlab.core.execute import constant_value
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import OPS, role
from convlab.core.tensors import Array, format_shape
from convlab.support.errors import ConvlabError, GraphError
from convlab.support.text import count

_WIDENINGS = 3
_MOST_GIVEN = 4  # samples of the user's
_MANY_CELLS = 200
_LEAST_CELLS = 16  # fewer may all fall on one side of an activation, so they are drawn again
_AFFINE = ("AddV2", "BiasAdd", "FusedBatchNormV3", "Mul", "Sub")
_WORTH_SHRINKING = 20_000  # elements of an input


def check_step(
    before: Graph,
    after: Graph,
    replaced: Mapping[str, str],
    removed: Sequence[str],
    added: Sequence[str],
    *,
    lossy: bool = False,
    replay: Callable[[Graph], Comparison | None] | None = None,
    samples: Sequence[Mapping[str, Array]] = (),
) -> Comparison:
    """Whether each tensor in `replaced` has the value of the one that stands for it.

    Integer results must keep every bit, unless the step is `lossy`. `replay` applies the step's
    rule to another graph and checks that; it shows faults that blank weights would hide.
    With `samples` of the graph's inputs, the step is judged on those and not on random data.
    """
    changed = set(removed), set(added)
    pairs = [
        pair
        for pair in replaced.items()
        if not (
            _plainly_equal(before, after, pair, *changed) or _copied(before, after, pair, *changed)
        )
    ]
    if not pairs:
        finding = "proved, since each tensor is replaced by itself or by its constant value"
        return Comparison("identical", finding, "proved")
    if samples:
        return _on_samples(before, after, pairs, samples)
    olds, news = zip(*pairs)
    region = Region(Side(before, changed[0], olds), Side(after, changed[1], news))
    blank = _blank_constants(region) if replay and not lossy else []
    result = _check_region(region, pairs, lossy)
    # A rule may rely on what comes before the region, as relu(relu(x)) = relu(x) does.
    for _ in range(_WIDENINGS):
        if result.agrees or not region.widen():
            break
        wider = _check_region(region, pairs, lossy)
        result = wider if wider.agrees else result
    if result.agrees and replay and blank:
        other = replay(_with_other_values(before, blank))
        if other and other.verdict == "different":
            names = ", ".join(repr(node.name) for node in blank)
            note = f"The values of {names} hide this; it shows when the rule is given others."
            return replace(other, notes=(*other.notes, note))
    return result


def _on_samples(
    before: Graph, after: Graph, pairs: Sequence[Pair], samples: Sequence[Mapping[str, Array]]
) -> Comparison:
    runnable = [p for p in pairs if not any(node.opaque for node in before.ancestors(p[:1]))]
    trials = [("", Trial(before, after, x, x, "unclipped")) for x in samples[:_MOST_GIVEN]]
    result = _judge(trials, runnable or pairs, None)
    share = f"the first {len(trials)} of " * (len(trials) < len(samples))
    finding = f"tested on {share}your {count(len(samples), 'sample')}"
    return replace(result, finding=finding) if result.agrees else result


def _plainly_equal(
    before: Graph, after: Graph, pair: Pair, removed: set[str], added: set[str]
) -> bool:
    """Whether housekeeping made the pair: it skipped Identity nodes or worked out a constant."""
    if pair[1] not in after:
        return True  # nothing needs it any more
    old, new = _behind_identities(before, pair[0]), _behind_identities(after, pair[1])
    ours, theirs = before.type(old), after.type(new)
    if (ours.dtype, ours.quant) != (theirs.dtype, theirs.quant):
        return False
    if old == new and before.node(old).name not in removed and after.node(new).name not in added:
        return True
    if (value := after.known(new)) is None:
        return False
    expected = before.known(old)
    expected = constant_value(before, old) if expected is None else expected
    return expected is value or (
        expected is not None and np.array_equal(expected, value, equal_nan=value.dtype.kind == "f")
    )


def _copied(before: Graph, after: Graph, pair: Pair, removed: set[str], added: set[str]) -> bool:
    """Whether the pair comes from one node under two names, with plainly equal operands."""
    old, new = before.node(_behind_identities(before, pair[0])), after.node(pair[1])
    return (
        old.attrs is new.attrs
        and (old.op, old.quant, len(old.inputs)) == (new.op, new.quant, len(new.inputs))
        and len(old.outputs) == len(new.outputs) == 1
        and not (old.opaque or new.opaque or old.op == "Placeholder")
        and all(
            _plainly_equal(before, after, p, removed, added) for p in zip(old.inputs, new.inputs)
        )
    )


def _behind_identities(graph: Graph, name: str) -> str:
    while (node := graph.node(name)).op == "Identity" and not node.quant:
        name = node.inputs[0]
    return name


def _check_region(region: Region, pairs: Sequence[Pair], lossy: bool) -> Comparison:
    if opaque := [node.name for node in region.nodes if node.opaque]:
        return Comparison("inconclusive", f"convlab cannot run {opaque[0]!r}, which is in the step")
    results: list[Comparison] = []
    shapes = []
    for old, new in region.instances():
        shapes.append(", ".join(format_shape(old.type(name).shape) for name in old.inputs))
        if isinstance(new, GraphError):
            return Comparison("different", f"on {shapes[-1]} only the new nodes fail: {new}")
        proof = Proof(old, new, region.shared)
        if proof.holds(pairs):
            weights = "all weights" if proof.any_weights else "these weights"
            finding = f"proved for all inputs and {weights}, as both sides have the same taps"
            results.append(Comparison("identical", finding, "proved"))
            continue
        results.append(_test(old, new, pairs, region.shared, lossy))
        if not results[-1].agrees:
            return results[-1]
        results[-1] = _noted(results[-1], f"It is not proved: {proof.obstacle}.")
    if not results:
        return Comparison("inconclusive", "no sizes were found that the step's region accepts")
    weakest = max(
        results, key=lambda result: (result.evidence == "tested", result.verdict == "close")
    )
    if samples := sum(result.samples for result in results):
        weakest = replace(weakest, samples=samples, finding=f"tested on {count(samples, 'sample')}")
    return _noted(weakest, f"Input shapes: {'; '.join(shapes)}.") if any(shapes) else weakest


def _noted(result: Comparison, note: str) -> Comparison:
    return replace(result, notes=(*result.notes, note))


def _test(
    old: Graph, new: Graph, pairs: Sequence[Pair], shared: Mapping[str, str], lossy: bool
) -> Comparison:
    large = any(old.type(name).least_bytes > 4 * _WORTH_SHRINKING for name in old.inputs)
    same_types = all(old.type(ours) == new.type(theirs) for ours, theirs in pairs)
    if large and same_types and (small := shrunk(old, new)):
        result = _sample(*small, pairs, shared, lossy)
        if result.agrees:
            sizes = ", ".join(format_shape(value.shape) for value in result.inputs.values())
            return _noted(result, f"Its ops treat every size alike, so it ran on {sizes}.")
    return _sample(old, new, pairs, shared, lossy)


def _sample(
    old: Graph, new: Graph, pairs: Sequence[Pair], shared: Mapping[str, str], lossy: bool
) -> Comparison:
    for ours, theirs in pairs:
        kinds = old.type(ours), new.type(theirs)
        if not lossy and len({(held.dtype, held.quant) for held in kinds}) > 1:
            return Comparison("different", f"{ours!r} was {kinds[0]}, and is now {kinds[1]}")
    exact = not lossy and not any(old.type(name).is_float for name, _ in pairs)
    return _judge(_trials(old, new, shared, lossy, exact), pairs, Tolerance() if exact else None)


def _judge(
    trials: Iterable[tuple[str, Trial]], pairs: Sequence[Pair], tolerance: Tolerance | None
) -> Comparison:
    results: list[Comparison] = []
    try:
        for how, trial in trials:
            tensors = tuple(trial.judge(trial.measure(pairs), tolerance))
            result = Comparison(
                "identical" if all(tensor.identical for tensor in tensors) else "close",
                "tested",
                samples=len(results) + 1,
                tensors=tensors,
                inputs=trial.feeds_a,
                inputs_b=trial.feeds_b,
                tolerance=tolerance,
            )
            if not all(tensor.agrees for tensor in tensors):
                return replace(result, verdict="different", finding=f"the values change{how}")
            results.append(replace(result, notes=clipping_notes(trial, result.worst)))
    except OneSideFails as failure:
        return Comparison("different", str(failure))
    except ConvlabError as error:
        return Comparison("inconclusive", f"the step's region does not run: {error}")
    shown = next((result for result in results if result.verdict == "close"), results[0])
    return unless_swamped(replace(shown, samples=len(results)))


def _trials(
    old: Graph, new: Graph, shared: Mapping[str, str], lossy: bool, exact: bool
) -> Iterator[tuple[str, Trial]]:
    """The region as it is, then with what could hide a fault taken away."""
    rng = np.random.default_rng(0)
    types = {name: graph.type(name) for graph in (old, new) for name in graph.inputs}

    def trial(a: Graph, b: Graph, spread: float) -> Trial:
        feeds = {name: draw(held, rng, spread) for name, held in types.items()}
        fed = [{name: feeds[name] for name in graph.inputs} for graph in (a, b)]
        return Trial(a, b, fed[0], fed[1], "unclipped" if lossy else "kept")

    yield "", trial(old, new, 1)
    # Large inputs reach the far ends of activations, and small ones keep integers off theirs.
    # An affine region has no such ends, and many cells tell as much as a second sample.
    cells = sum(math.prod(old.type(name).static_shape or ()) for name in old.outputs)
    if cells < _MANY_CELLS or not all(map(_is_affine, (*old.nodes, *new.nodes))):
        for _ in range(-(-_LEAST_CELLS // max(cells, 1))):
            yield "", trial(old, new, 1 / 8 if exact or lossy else 16)
    if lossy:
        return
    blank = [old.node(name) for name in shared if name in old and _is_blank(old, old.node(name))]
    how = ""
    if blank:
        old, new = (_with_other_values(graph, blank) for graph in (old, new))
        how = f" once {', '.join(repr(node.name) for node in blank)} holds other values"
        yield how, trial(old, new, 1)
    if not exact and any(map(activation, old.nodes)) and (leaky := trial(old, new, 1)).can_leak:
        yield f"{how} behind an activation that saturates", replace(leaky, activations="leaky")


def _is_affine(node: Node) -> bool:
    plain = role(node) in ("source", "move", "conv") or node.op in _AFFINE
    return plain and not (node.quant or activation(node))


def _is_blank(graph: Graph, node: Node) -> bool:
    """Whether a node holds a filter or a bias with too few different values to show a fault."""
    if node.op != "Const" or not (node.quant or node.attrs["value"].dtype.kind == "f"):
        return False
    value = node.attrs["value"]
    head = value.reshape(-1)[:: max(1, value.size // 61)]
    few = len(set(head.tolist())) <= min(2, head.size // 2) or not head.any()
    return few and _is_weights(graph, node.output)


def _is_weights(graph: Graph, name: str) -> bool:
    for reader in graph.consumers(name):
        if role(reader) == "conv" or reader.op == "BiasAdd":
            return True
        passes_on = role(reader) == "move" or reader.op in ("Dequantize", "Cast")
        data = reader.inputs[OPS[reader.op].data][:1] if passes_on else ()
        if name in data and _is_weights(graph, reader.output):
            return True
    return False


def _blank_constants(region: Region) -> list[Node]:
    """Blank weights from which the rule may have computed new ones."""
    before, after = region.sides
    return [
        node
        for name, node in before.nodes.items()
        if after.nodes.get(name) is not node and _is_blank(before.graph, node)
    ]


def _with_other_values(graph: Graph, constants: Sequence[Node]) -> Graph:
    fresh = [
        replace(node, attrs={"value": _weights(node.attrs["value"], seed)})
        for seed, node in enumerate(constants)
    ]
    return graph.edit(constants, [(graph.position(node.output), node) for node in fresh])


def _weights(like: Array, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    if like.dtype.kind == "f":
        return np.asarray(rng.uniform(-1, 1, like.shape), like.dtype)
    return np.asarray(
        rng.integers(0 if like.dtype.kind == "u" else -63, 64, like.shape), like.dtype
    )
