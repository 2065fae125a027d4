"""Judging one step by running the graph before and after it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from convlab.core.execute import run
from convlab.core.graph import Graph
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Array, format_shape
from convlab.rewrite import Fault, Step
from convlab.support.errors import ConvlabError

# Rounding may move a value by this much of the largest in its tensor.
_TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-9}
_INTEGER_ATTEMPTS = 8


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
        """What shrinking lowers: the graph's nodes, and the cells of all their results."""
        return sum(16 + self.graph.type(node.output).least_bytes for node in self.graph.nodes)


def tolerance(expected: Array) -> float:
    largest = np.abs(expected[np.isfinite(expected)], dtype=float).max(initial=1)
    return _TOLERANCES.get(expected.dtype.name, 0) * float(largest)


def _wrong_cell(expected: Array, found: Array) -> tuple[int, ...] | None:
    """The first cell that differs, among those which both arrays have."""
    if expected.ndim != found.ndim:
        return None
    common = tuple(slice(min(sizes)) for sizes in zip(expected.shape, found.shape))
    close = np.isclose(found[common], expected[common], 0, tolerance(expected), equal_nan=True)
    return next((tuple(cell) for cell in np.argwhere(~close).tolist()), None)


def _on_inputs(step: Step, inputs: Mapping[str, Array]) -> Finding | None:
    where = step.before, step.site, step, inputs
    expected = run(step.before, inputs)
    try:
        found = run(step.after, inputs)
    except ConvlabError as error:
        return Finding("error", f"it builds a graph that cannot run: {error}", *where)
    for name, old in expected.items():
        new, cell = found[name], _wrong_cell(old, found[name])
        was, now = (
            f"{array.dtype} {format_shape(array.shape)} {graph.type(name).quant or ''}".strip()
            for array, graph in ((old, step.before), (new, step.after))
        )
        if was != now:
            return Finding("type", f"it turns {name} from {was} into {now}", *where, name, cell)
        if cell is not None:
            problem = f"{name}{list(cell)} is {old[cell]:zg} before and {new[cell]:zg} after"
            return Finding("values", problem, *where, name, cell)
    return None


def judge(graph: Graph, outcome: Step | Fault, seed: int) -> Finding | None:
    """What is wrong with an outcome."""
    if isinstance(outcome, Fault):
        return Finding("error", outcome.problem, graph, outcome.site, traceback=outcome.traceback)
    on_integers = (
        _on_inputs(outcome, sample_inputs(graph, seed + attempt, "integers"))
        for attempt in range(_INTEGER_ATTEMPTS)
    )
    if finding := next(on_integers):
        return finding
    # Fractions rarely agree by chance. They are shown only if no small integers tell as much.
    finding = _on_inputs(outcome, sample_inputs(graph, seed, "random"))
    return finding and next(filter(None, on_integers), finding)
