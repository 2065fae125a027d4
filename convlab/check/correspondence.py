"""Which inputs and outputs of two models correspond and in which layout, by a run if need be."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from convlab.check.data import Inputs
from convlab.check.diagnosis.probes import distances, probes
from convlab.check.judge import Question
from convlab.check.layouts import closest_orders, input_orders, output_orders
from convlab.check.models import at_test_sizes, on_data
from convlab.check.pairing import Mismatch, input_pairings, match
from convlab.check.sampling import ORDINARY
from convlab.check.trial import Trial
from convlab.check.unknown_ops import Around
from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.runtimes import RuntimeFailure
from convlab.runtimes.transposed import with_transposed_ends
from convlab.support.errors import ConvlabError, GraphError
from convlab.support.options import option

_MOST_NAMED = 6


def in_layout_of(a: Graph, b: Graph, question: Question, given: Inputs | None) -> Graph:
    """The second graph, with Transposes at those ends at which the first has another layout."""
    inputs = input_orders(a, b)
    choices = output_orders(a, b, bool(inputs))
    outputs = {name: orders[0] for name, (_, orders) in choices.items()}
    if open_ := {name: choice for name, choice in choices.items() if len(choice[1]) > 1}:
        fed = with_transposed_ends(b, inputs)
        with suppress(ConvlabError, Mismatch):  # the comparison meets the same, and reports it
            question = replace(question, inputs=input_pairings(a, fed)[0])
            outputs |= closest_orders(first_trial(Around(a, fed), question, given), open_)
    return with_transposed_ends(b, inputs | {name: o for name, o in outputs.items() if o})


def paired(
    a: Graph, b: Graph, around: Around, question: Question, given: Inputs | None
) -> tuple[Question, tuple[str, ...]]:
    """The inputs and outputs that correspond; by their values where nothing else tells."""
    if len(set(a.outputs)) != len(set(b.outputs)):
        raise Mismatch(
            f"the first has the outputs {list(a.outputs)}, and the second {list(b.outputs)};"
            f" load them with {option('outputs')} to compare only some"
        )
    pairings, found = input_pairings(a, b), match(a, a.outputs, b, b.outputs)
    if len(pairings) == 1 and not found.left_a:
        return replace(question, inputs=pairings[0], outputs=found.pairs), ()
    question.progress("pairing inputs and outputs by their values")
    ours = [*(name for name, _ in found.pairs), *found.left_a]
    theirs = [*(name for _, name in found.pairs), *found.left_b]
    choices = []
    for inputs in pairings:
        gaps = _gaps(around, replace(question, inputs=inputs), given, ours, theirs)
        settled = len(found.pairs)
        columns = [*range(settled), *(settled + _closest(gaps[settled:, settled:]))]
        outputs = {name: theirs[column] for name, column in zip(ours, columns)}
        listed = [(name, outputs[name]) for name in dict.fromkeys(a.outputs)]
        choices.append((gaps[range(len(ours)), columns].sum(), inputs, listed))
    _, inputs, listed = min(choices, key=lambda choice: choice[0])
    open_ = [pair for pair in inputs if any(pair not in other for other in pairings)]
    open_ += [(name, dict(listed)[name]) for name in found.left_a[:_MOST_NAMED]]
    named = ", ".join(f"{x!r} with {y!r}" for x, y in open_)
    named += f", and {len(found.left_a) - _MOST_NAMED} more" * (len(found.left_a) > _MOST_NAMED)
    return replace(question, inputs=inputs, outputs=listed), (f"Paired by their values: {named}.",)


def _gaps(around: Around, question: Question, given: Inputs | None, *names: Sequence[str]) -> Array:
    """How unlike each output of the first is to each of the second, or 1 if one cannot be run."""
    gaps = np.ones([len(some) for some in names])
    with suppress(GraphError, RuntimeFailure):
        trial = first_trial(around, around.asking(question), given)
        places, found = [], []
        for side, (graph, _) in enumerate(trial.sides):
            runnable = set(graph.outputs)
            wanted = {name: at for at, name in enumerate(names[side]) if name in runnable}
            sketched = {name: probes(x)[0] for name, x in trial.stream(side, list(wanted))}
            places.append([wanted[name] for name in sketched])
            found.append(list(sketched.values()))
        gaps[np.ix_(*(np.array(at, int) for at in places))] = distances(*found)
    return gaps


def _closest(gaps: Array) -> Array:
    """For each row a column of its own, the closest pairs first. Equal ones keep their order."""
    rows = columns = np.arange(len(gaps))
    gaps, chosen = gaps + 1e-12 * np.abs(rows[:, None] - columns), np.zeros(len(gaps), int)
    while rows.size:
        open_ = gaps[np.ix_(rows, columns)]
        best = open_.argmin(1)
        mutual = open_.argmin(0)[best] == np.arange(rows.size)
        chosen[rows[mutual]] = columns[best[mutual]]
        rows, columns = rows[~mutual], np.delete(columns, best[mutual])
    return chosen


def first_trial(around: Around, question: Question, given: Inputs | None) -> Trial:
    if given:
        return on_data(around.a, around.b, question, given, around.made_up)[0][0]
    return question.made_up(at_test_sizes(around.a, around.b, question.inputs)[0][0], ORDINARY, 0)
