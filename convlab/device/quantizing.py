"""From a float or FakeQuant graph to int8, as a trace of the quantization rules."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import wraps
from typing import TypeAlias

import numpy as np

from convlab.check.data import Data, batches_for
from convlab.core.graph import Graph, does_work
from convlab.core.node import Node
from convlab.rewrite import Replacement, Rule, Site, Step, Trace, attempt, find_rule
from convlab.rewrite.driver import INTERRUPTED
from convlab.rewrite.optimizer import apply, optimize
from convlab.rewrite.rule import DEFAULT_RULES
from convlab.rules.quantization.calibrate import calibrate_on
from convlab.support.errors import ConvlabError, RuleError

Samples: TypeAlias = Data | Iterable[Data]

_ONE_SET = (Mapping, np.ndarray, str, os.PathLike)

# Activations stay apart until int8-conv takes them in, since it cannot take every one.
# A batch norm in front of a layer stays too: it evens out the channels that share one scale.
_IN_FLOATS = (
    *("fake-quant-to-pair", "move-across-pair", "fold-into-scales"),
    *(name for name in DEFAULT_RULES if name not in ("fuse-activation", "fold-forward")),
)
_TO_INTEGERS = ("sink-dequantize", "int8-conv", "int8-matmul", "int8-op", "requantize")
QUANTIZE_RULES = (*_IN_FLOATS, "calibrate", *_TO_INTEGERS)


def calibrate(graph: Graph, samples: Samples | None = None) -> Step:
    """The step that gives a range to each tensor that needs one to become int8.

    `samples` are arrays by name, one array, a .npy or .npz file, or a list of those; each may hold
    many samples along its first axis. Without any, seeded random ones are used, which is good for
    learning but not for a real model.
    """
    return apply(graph, _calibration(graph, samples))


def quantize(
    graph: Graph,
    samples: Samples | None = None,
    *,
    progress: Callable[[Step], None] | None = None,
) -> Trace:
    """Recover and fold in floats, calibrate the ranges that no FakeQuant gives, and go to int8.

    Inputs and outputs stay floats, and so do ops without an int8 form; `trace.stopped` names them.
    `progress` is called with each step.
    """
    calibration = _calibration(graph, samples)
    prepared = optimize(graph, _IN_FLOATS, progress=progress)
    if prepared.stopped == INTERRUPTED:
        return prepared
    try:
        ranged = attempt(calibration, prepared.graph, prepared.graph.nodes[-1])
        if ranged is not None and not isinstance(ranged, Step):
            raise RuleError(repr(ranged))
        if ranged and progress:
            progress(ranged)
    except KeyboardInterrupt:
        return replace(prepared, stopped=INTERRUPTED)
    paired = ranged.after if ranged else prepared.graph
    finished = optimize(paired, [*_TO_INTEGERS, "tidy"], progress=progress)
    steps = (*prepared.steps, *filter(None, [ranged]), *finished.steps)
    stopped = INTERRUPTED if finished.stopped == INTERRUPTED else left_in_floats(finished.graph)
    return Trace(graph, steps, stopped, prepared.faults + finished.faults)


def _calibration(graph: Graph, samples: Samples | None) -> Rule:
    seeded = find_rule("calibrate")
    if samples is None:
        return seeded
    listed = [samples] if isinstance(samples, _ONE_SET) else list(samples)
    if not listed:
        raise ConvlabError("expected at least one sample to calibrate on, found none")
    feeds = tuple(
        {name: value.copy() for name, value in batch.items()}  # the step keeps them
        for data in listed
        for batch in batches_for(graph, data)
    )

    @wraps(seeded.function)
    def on_samples(site: Site) -> Replacement | None:
        return calibrate_on(site, feeds)

    return replace(seeded, function=on_samples, samples=feeds)


def float_nodes(graph: Graph) -> list[Node]:
    """The nodes that do not compute on integers."""
    return [
        node
        for node in graph.nodes
        if does_work(graph, node) and graph.type(node.output).is_float and node.op != "Dequantize"
    ]


def left_in_floats(graph: Graph) -> str:
    left = [f"{node.name} ({node.op})" for node in float_nodes(graph)]
    if not left:
        return "Every op computes on integers."
    more = f" and {len(left) - 5} more" if len(left) > 5 else ""
    return f"Still in floats: {', '.join(left[:5])}{more}."
