"""Lesson 6: rules of the learner's own. Each must fire where it may, and only there."""

from typing import Any

from convlab.core.builder import Builder
from convlab.core.execute import run
from convlab.core.graph import Graph
from convlab.core.samples import sample_inputs
from convlab.course.exercises.table import Answer, Case, Rng, between, exercise
from convlab.rewrite import Fault, Replacement, Rule, Site, Step, attempt
from convlab.support.errors import RuleError

_ACTIVATIONS = ("Relu", "Tanh", "Sigmoid", "Elu", "Exp")


def _rewritten(answer: Answer, case: Case) -> dict[str, Any]:
    """The graph after the rule was tried at its last node."""
    graph: Graph = case["graph"]
    last = graph.node(graph.outputs[0])
    outcome = attempt(Rule("yours", answer, (last.op,)), graph, last)
    if isinstance(outcome, Fault):
        raise RuleError(outcome.problem)
    after = outcome.after if isinstance(outcome, Step) else graph
    ops = [node.op for node in after.nodes if not after.tensor(node.output).constant]
    output = run(after, sample_inputs(graph, 0, "integers"))[graph.outputs[0]]
    return {"the ops afterwards": " → ".join(["input", *ops[1:]]), "the output": output.ravel()}


def _padded(b: Builder, x: str, rng: Rng) -> str:
    """Mostly a Pad, and sometimes a Mul behind it, at which the rule has no business."""
    padded = b.pad(x, [(between(rng, 1, 2), between(rng, 0, 2))])
    return padded if rng.random() < 0.8 else b.mul(padded, 2)


def _two_pads(rng: Rng) -> Case:
    b = Builder()
    inner = _padded(b, b.input((1, between(rng, 2, 4), 1)), rng)
    return {"graph": b.build(b.pad(inner, [(between(rng, 0, 2), between(rng, 1, 2))]))}


@exercise(
    _two_pads,
    "The amounts are a Pad's second input: `site.value(node.inputs[1])` is an array of them, and"
    " `site.pad(x, amounts)` makes a new Pad. Return None if the producer is no Pad.",
    _rewritten,
)
def merge_pads(site: Site) -> Replacement | None:
    inner = site.producer(site.node.inputs[0])
    if inner.op != "Pad":
        return None
    first, second = site.value(inner.inputs[1]), site.value(site.node.inputs[1])
    if first is None or second is None:
        raise site.refuse("the amounts are constants")
    y = site.pad(inner.inputs[0], (first + second).tolist())
    return site.replace(y, "The amounts add up.")


def _pad_then_activation(rng: Rng) -> Case:
    b = Builder()
    x = b.input((1, between(rng, 2, 4), 1))
    op = _ACTIVATIONS[between(rng, 0, len(_ACTIVATIONS) - 1)]
    return {"graph": b.build(b.op(op, _padded(b, x, rng)))}


@exercise(
    _pad_then_activation,
    "Before the rewrite the padding goes through `f`; after it, the padding stays 0. Which of the"
    " five have `f(0) = 0`? `site.copy(node, x)` makes a node like `node` that reads `x`.",
    _rewritten,
)
def pad_last(site: Site) -> Replacement | None:
    pad, op = site.producer(site.node.inputs[0]), site.node.op
    if pad.op != "Pad":
        return None
    site.require(op in ("Relu", "Tanh", "Elu"), "the function keeps 0", f"it is {op}")
    y = site.copy(pad, site.copy(site.node, pad.inputs[0]))
    return site.replace(y, f"{op}(0) is 0, so the zeros can come afterwards.")
