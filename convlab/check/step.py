"""Checking one rewrite step, on all that its rule looked at and replaced."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from convlab.cells.demands import free_sizes
from convlab.cells.proof import Proof
from convlab.check.accuracy import Thresholds
from convlab.check.comparison import Comparison
from convlab.check.difference import Tolerance
from convlab.check.judge import Judge, Question
from convlab.check.reach import shrunk
from convlab.check.region import RANKS, Region, Side
from convlab.check.sampling import Style
from convlab.check.sizing import Instance
from convlab.check.trial import Feeds
from convlab.core.graph import Graph
from convlab.core.samples import sample
from convlab.core.tensors import format_shape
from convlab.support.errors import GraphError

_MOST_GIVEN = 4  # samples of the user's
_QUIETER = 8
_SAMPLES = 2  # an ordinary one and a loud one
# One scale for unlike channels is a cost of quantizing, and no fault of the rule that does it.
_THRESHOLDS = Thresholds(channel_snr=-math.inf)


def check_step(
    before: Graph,
    after: Graph,
    replaced: Mapping[str, str],
    removed: Sequence[str],
    added: Sequence[str],
    *,
    looked_at: Collection[str] = (),
    lossy: bool = False,
    samples: Sequence[Feeds] = (),
) -> Comparison:
    """Whether each tensor in `replaced` has the value of the one that stands for it.

    The rule may rely on the nodes that it `looked_at`, so samples are fed in front of those.
    Integer results must keep every bit, unless the step is `lossy`. With `samples` of the graph's
    inputs, the step is judged on those and not on made-up data.
    """
    pairs = [pair for pair in replaced.items() if pair[1] in after]  # nothing needs the others
    old, new = list(map(before.node, removed)), list(map(after.node, added))
    proof = Proof(before, after, old, new)
    if proof.holds(pairs):
        return _proved([proof], bool(free_sizes(before, (name for name, _ in pairs))))
    exact = not lossy and not any(before.type(name).is_float for name, _ in pairs)
    question = Question((), pairs, lossy, Tolerance() if exact else None, _THRESHOLDS)
    if samples:
        return _on_samples(before, after, question, samples)
    olds, news = [old for old, _ in pairs], [new for _, new in pairs]
    seen = {node.name for node in map(before.node, looked_at) if not node.opaque}
    region = Region(Side(before, {*removed, *seen}, olds), Side(after, {*added, *seen}, news))
    if not region.is_ranked and (ranks := region.by_rank()) and max(ranks) < max(RANKS):
        proofs = [_proof_of(ranked) for ranked in ranks.values()]
        if all(one.holds(pairs) for one in proofs):
            return _proved(proofs, free=True)
    result = _tested(region, question)
    notes = [f"It is not proved: {proof.obstacle}."] * (result.agrees and not lossy)
    return replace(result, notes=(*result.notes, *notes))


def _on_samples(
    before: Graph, after: Graph, question: Question, samples: Sequence[Feeds]
) -> Comparison:
    pairs = question.outputs
    runnable = [p for p in pairs if not any(node.opaque for node in before.ancestors(p[:1]))]
    trials = [question.trial(before, after, (x, x)) for x in samples[:_MOST_GIVEN]]
    judge = Judge(replace(question, outputs=runnable or pairs))
    result = judge.on_data(trials, len(trials), by_element=True)
    if result.agrees and len(trials) < len(samples):
        return replace(
            result, finding=f"tested on the first {len(trials)} of your {len(samples)} samples"
        )
    return result


def _proof_of(region: Region) -> Proof:
    before, after = region.sides
    return Proof(before.graph, after.graph, before.nodes.values(), after.nodes.values())


def _proved(proofs: Sequence[Proof], free: bool) -> Comparison:
    weights = "all weights" if all(proof.any_weights for proof in proofs) else "these weights"
    finding = f"proved for all inputs{', all sizes' * free} and {weights}"
    return Comparison(
        "identical", f"{finding}, as both sides have the same taps", "proved", for_all_sizes=True
    )


def _tested(region: Region, question: Question) -> Comparison:
    if opaque := [node.name for node in region.nodes if node.opaque]:
        return Comparison("inconclusive", f"convlab cannot run {opaque[0]!r}, which is in the step")
    sizing = region.sizing()
    if not sizing.instances:
        return Comparison("inconclusive", "no sizes were found that the step's region accepts")
    instances = []
    for instance in sizing.instances:
        if problem := _ill_typed(instance, question):
            rng = np.random.default_rng(0)
            feeds = {x: sample(instance.a.type(x), "random", rng) for x in instance.a.inputs}
            feeds = region.feeds(feeds, instance.binding)
            return Comparison("different", problem, inputs=feeds, inputs_b=feeds)
        assert isinstance(instance.b, Graph)
        instances.append((instance.a, instance.b))
    question = replace(question, inputs=[(name, name) for name in region.types])
    same_types = all(a.type(x) == b.type(y) for a, b in instances for x, y in question.outputs)
    smaller = [same_types and shrunk(*graphs) for graphs in instances]
    if any(smaller):
        tried = [small or graphs for small, graphs in zip(smaller, instances)]
        tried = list({_shapes(graphs[0]): graphs for graphs in tried}.values())
        result, _ = _judged(question, tried, sizing.unreached)
        if result.agrees:
            return result
    # Only the sizes that the model really has can give a witness.
    result, judge = _judged(question, instances, sizing.unreached)
    if result.verdict != "different" or not judge.witness:
        return result
    binding = next(one.binding for one in sizing.instances if one.a is judge.witness.a)
    feeds = region.feeds({**result.inputs, **result.inputs_b}, binding)
    inner = ", ".join(
        repr(name) for name in region.types if name not in region.sides[0].graph.inputs
    )
    notes = [f"The sample is fed at {inner}, as the rule looks no further back."] * bool(inner)
    return replace(result, inputs=feeds, inputs_b=feeds, notes=(*result.notes, *notes))


def _ill_typed(instance: Instance, question: Question) -> str:
    old, new, _ = instance
    if isinstance(new, GraphError):
        return f"on {_shapes(old)} only the new nodes fail: {new}"
    for ours, theirs in question.outputs:
        kinds = old.type(ours), new.type(theirs)
        if not question.lossy and len({(held.dtype, held.quant) for held in kinds}) > 1:
            return f"{ours!r} was {kinds[0]}, and is now {kinds[1]}"
    return ""


def _judged(
    question: Question, instances: Sequence[tuple[Graph, Graph]], unreached: Sequence[str]
) -> tuple[Comparison, Judge]:
    judge = Judge(question)
    result = judge.on_made_up_samples(instances, _SAMPLES, unreached=unreached)
    if result.verdict == "inconclusive" and result.accuracy and result.accuracy.failures:
        steps = max(tensor.max_steps or 0 for tensor in result.tensors)
        note = (
            f"These samples are quiet. On {_QUIETER} times louder ones a range saturates,"
            f" and the error reaches {steps:.3g} steps."
        )
        retry = Judge(question)
        quiet = retry.on_made_up_samples(instances, _SAMPLES, False, unreached, Style(1 / _QUIETER))
        if quiet.verdict != "inconclusive":
            result, judge = replace(quiet, notes=(*quiet.notes, note)), retry
    if result.agrees and (shapes := "; ".join(_shapes(old) for old, _ in instances)):
        result = replace(result, notes=(*result.notes, f"Input shapes: {shapes}."))
    return result, judge


def _shapes(graph: Graph) -> str:
    return ", ".join(format_shape(graph.type(name).shape) for name in graph.inputs)
