"""What the judge finds wrong with a step, and the same in numbers that are easy to follow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from convlab.check import Comparison
from convlab.check.judge import Judge, Question
from convlab.core.execute import run
from convlab.core.graph import Graph
from convlab.core.samples import sample
from convlab.core.tensors import Array, Tensor
from convlab.rewrite import Fault, Step, attempt

_FACTORS = (*[1] * 8, 3, 3, 10, 10, 100)  # on integers up to 3, to get past a clamp


@dataclass(frozen=True, eq=False)
class Finding:
    """A graph on which a rule goes wrong: in "values" alone, in "type", or with an "error"."""

    kind: Literal["values", "type", "error"]
    problem: str
    graph: Graph
    site: str
    step: Step | None = None
    inputs: Mapping[str, Array] = field(default_factory=dict)
    tensor: str | None = None
    cell: tuple[int, ...] | None = None
    traceback: str = ""

    @property
    def size(self) -> int:
        """What shrinking lowers: the graph's nodes, the cells of their results, and the sample."""
        nodes = sum(16 + self.graph.type(node.output).least_bytes for node in self.graph.nodes)
        return nodes + sum(x.nbytes for x in self.inputs.values())

    @property
    def values(self) -> dict[str, Array]:
        """The inputs, and the constants that are data: no axes, paddings or other settings."""
        constants = {
            node.output: node.attrs["value"]
            for node in self.graph.nodes
            if node.op == "Const" and _is_data(self.graph, node.output)
        }
        return {**self.inputs, **constants}


def _is_data(graph: Graph, name: str) -> bool:
    held = graph.type(name)
    shapes_only = held.dtype in ("int32", "int64") and not held.quant
    return not shapes_only or any(graph.type(x).dtype == held.dtype for x in graph.inputs)


def finding_of(graph: Graph, outcome: Step | Fault) -> Finding | None:
    """A fault, or a step whose check has a witness."""
    if isinstance(outcome, Fault):
        return Finding("error", outcome.problem, graph, outcome.site, traceback=outcome.traceback)
    return _shown_by(outcome, outcome.check) if outcome.check.verdict == "different" else None


def _shown_by(step: Step, witness: Comparison) -> Finding:
    where = step.before, step.site, step, witness.inputs
    wrong = [tensor for tensor in witness.tensors if not tensor.agrees]
    for old, new in step.replaced.items() if not wrong else ():
        was, now = step.before.type(old), step.after.type(new if new in step.after else old)
        if (was.dtype, was.quant) != (now.dtype, now.quant):
            return Finding("type", f"it turns {old} from {was} into {now}", *where, old)
    if not wrong:
        return Finding("error", f"it builds a graph that cannot run: {witness.finding}", *where)
    diff = min(wrong, key=lambda tensor: tensor.same_shape)
    name = diff.name_a
    if diff.same_shape:
        cell = diff.first or ()
        problem = f"{name}{list(cell)} is {diff.a[cell]:z.7g} before and {diff.b[cell]:z.7g} after"
        return Finding("values", problem, *where, name, cell)
    was, now = (Tensor.of(array).type for array in (diff.a, diff.b))
    return Finding("type", f"it turns {name} from {was} into {now}", *where, name)


def legible(finding: Finding) -> Finding:
    """The fault at an output of its graph, from the graph's inputs: small integers, if any do."""
    if finding.step is None or finding.kind == "error":
        return finding
    step = finding.step
    if found := _at_an_output(step, finding):
        return found
    # The ops around the step hide its fault, so it is shown without them.
    data = [x for x in finding.inputs if step.before.known(x) is None]
    part = step.before.cut(data, list(step.replaced))
    again = attempt(step.definition, part, part.node(step.site)) if step.site in part else None
    return (isinstance(again, Step) and _at_an_output(again, finding)) or finding


def _at_an_output(step: Step, finding: Finding) -> Finding | None:
    before, after = step.before, step.after
    if not set(before.inputs) <= finding.inputs.keys():
        return None
    given = {name: finding.inputs[name] for name in before.inputs}
    question = Question(
        inputs=(),
        outputs=[(name, name) for name in before.outputs],
        lossy=step.definition.kind == "lossy",
        tolerance=step.check.tolerance,
    )
    trials = [question.trial(before, after, (x, x)) for x in _plainest_first(before, given)]
    witness = Judge(question).on_data(trials, len(trials), by_element=True)
    if witness.verdict != "different" or not witness.tensors:
        return None
    found = _shown_by(step, witness)
    if found.kind != finding.kind:
        return None
    if found.tensor and found.cell and before.type(found.tensor).quant:
        old, new = (run(g, found.inputs)[found.tensor][found.cell] for g in (before, after))
        return replace(found, problem=f"{found.problem}, stored as {old} and {new}")
    return found


def _plainest_first(graph: Graph, given: Mapping[str, Array]) -> Iterator[Mapping[str, Array]]:
    rng = np.random.default_rng(0)
    for factor in _FACTORS:
        types = {name: Tensor.of(x, graph.type(name).quant).type for name, x in given.items()}
        yield {
            name: np.asarray(
                sample(held, "integers", rng) * (factor if held.is_float else 1), held.dtype
            )
            for name, held in types.items()
        }
    for digits in (0, 1, 2):
        yield {
            n: np.asarray(x.round(digits)) if x.dtype.kind == "f" else x for n, x in given.items()
        }
    yield given
