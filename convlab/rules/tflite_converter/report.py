"""For each chain of a graph: whether convlab can recover it, and what the TFLite converter does."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.tensors import format_shape
from convlab.rewrite import Condition, Fault, Refusal, Rule, Site, Step, attempt
from convlab.rewrite.optimizer import optimize
from convlab.rewrite.site import Refused
from convlab.rules.dilation.helpers.chain import require_chain
from convlab.rules.dilation.helpers.region import branches_join
from convlab.rules.dilation.recover import recover_dilation
from convlab.rules.dilation.sink import sink_space_to_batch
from convlab.rules.tflite_converter.helpers.pattern import match_chain
from convlab.rules.tflite_converter.recover import tflite_recover_dilation
from convlab.support.display import Displayed

Prediction: TypeAlias = Literal["recovers", "keeps", "fails", "miscompiles"]

_PAIR_RULES = ("recover-dilation", "sink-space-to-batch", "cancel-batch-pair")


@dataclass(frozen=True, eq=False, repr=False)
class ChainReport(Displayed):
    """The chain that ends at the BatchToSpaceND `site`.

    `recovery` is what recover-dilation makes of it, or why its branches cannot leave the pair;
    `recoverable` also counts the pairs that sink-space-to-batch and cancel-batch-pair take apart.
    The converter "recovers" the chain rightly, "keeps" it, "fails" with an error, or silently
    "miscompiles" it. `converter_step` is the rewrite that it makes, if any.
    """

    site: str
    recoverable: bool
    recovery: Step | Refusal | Fault | None
    sentence: str
    converter: Prediction
    converter_conditions: tuple[Condition, ...]
    converter_sentence: str
    converter_step: Step | None

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return self.recovery.conditions if self.recovery else ()

    def __repr__(self) -> str:
        return f"Chain at {self.site}\n  {self.sentence}\n  {self.converter_sentence}"


def converter_report(graph: Graph) -> list[ChainReport]:
    """A record for each BatchToSpaceND, in execution order."""
    exits = recover_dilation.sites(graph)
    recoveries = [attempt(recover_dilation, graph, node) for node in exits]
    taken_apart = set()
    if not all(isinstance(recovery, Step) for recovery in recoveries):
        steps = optimize(graph, _PAIR_RULES, check=False).steps
        taken_apart = {step.site for step in steps if step.rule != "sink-space-to-batch"}
    return [
        _report(graph, node, recovery, node.name in taken_apart)
        for node, recovery in zip(exits, recoveries)
    ]


def _report(
    graph: Graph, node: Node, recovery: Step | Refusal | Fault | None, taken_apart: bool
) -> ChainReport:
    if not (taken_apart or isinstance(recovery, Step)):
        recovery = _refusal_of_branches(graph, node) or recovery
    outcome = attempt(tflite_recover_dilation, graph, node)
    assert outcome is not None, "the exhibit is relevant at every BatchToSpaceND"
    prediction, sentence = _predict(graph, node, outcome)
    return ChainReport(
        node.name,
        isinstance(recovery, Step) or taken_apart,
        recovery,
        _own_sentence(recovery, taken_apart),
        prediction,
        outcome.conditions,
        f"The TFLite converter {sentence}",
        outcome if isinstance(outcome, Step) else None,
    )


def _refusal_of_branches(graph: Graph, exit_: Node) -> Refusal | None:
    """Why a pair stays in which branches join. There recover-dilation's reasons mislead."""
    site = Site(graph, exit_)
    try:
        nodes = [inner.node for inner in require_chain(site).inners]
    except Refused:
        return None
    outcome = branches_join(site, nodes) and attempt(sink_space_to_batch, graph, nodes[0])
    return outcome if isinstance(outcome, Refusal) else None


def _converter_matches(graph: Graph, exit_: Node) -> bool:
    """Whether the converter starts its rewrite, be it one that it can finish or not."""

    def only_match(site: Site) -> None:
        match_chain(site)

    return attempt(Rule("match", only_match, (exit_.op,)), graph, exit_) is None


def _reasons(outcome: Refusal | Fault | None) -> str:
    if not isinstance(outcome, Refusal):
        return outcome.problem if outcome else "no convolution is inside the pair"
    demands = (f"{c.demand} ({c.found})" if c.found else c.demand for c in outcome.failed)
    return f"it demands that {', and that '.join(demands)}"


def _own_sentence(recovery: Step | Refusal | Fault | None, taken_apart: bool) -> str:
    if isinstance(recovery, Step):
        return f"convlab recovers it. {recovery.why}"
    if taken_apart:
        return "convlab recovers it op by op, with sink-space-to-batch and cancel-batch-pair."
    return f"convlab keeps it: {_reasons(recovery)}."


def _predict(graph: Graph, node: Node, outcome: Step | Refusal | Fault) -> tuple[Prediction, str]:
    """What comes of the converter's rewrite, or of its absence, in the passes that follow."""
    if isinstance(outcome, Refusal) and not _converter_matches(graph, node):
        blocks, rank = graph.type(node.inputs[1]).shape, len(graph.type(node.output).shape or ())
        if rank > 4 or (rank and blocks != (rank - 2,)):
            unsupported = "LiteRT runs a pair only with one or two spatial axes, all in the block"
            return "fails", f"cannot recover it, and {unsupported}: {_reasons(outcome)}."
        return "keeps", f"keeps it: {_reasons(outcome)}."
    if not isinstance(outcome, Step):
        return "fails", f"matches it, and stops with an error: {_reasons(outcome)}."
    match = match_chain(Site(graph, node))
    last = match.chain.inners[-1]
    held, new = graph.type(node.output), outcome.after.type(outcome.replaced[node.output])
    if last.node.op == "BiasAdd" and len(last.block) == 4 and graph.type(last.node.output) != held:
        stale = f"{last.node.name} keeps the shape that it had inside the pair"
        return "fails", f"matches it, and stops with an error, since {stale}."
    if not held.admits(new.shape):
        change = f"{format_shape(held.shape)} into {format_shape(new.shape)}"
        if match.conv.depthwise and len(last.block_after) == 4:  # no later op checks this shape
            return "miscompiles", f"silently turns the shape {change}. {outcome.why}"
        return "fails", f"stops with an error, since it turns the shape {change}. {outcome.why}"
    if outcome.check.verdict == "different":
        return "miscompiles", f"silently changes the result. {outcome.why}"
    caveat = ""
    if match.conv.bias:
        caveat = (
            " This model has been through a converter already, so something else stood in the way"
            " then, such as a free batch, or a batch norm or FakeQuant inside the pair."
        )
    return "recovers", f"recovers it rightly. {outcome.why}{caveat}"
