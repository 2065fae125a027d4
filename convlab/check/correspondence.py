"""Which inputs and outputs of two models correspond and in which layout, by a run if need be."""

from contextlib import suppress
from dataclasses import replace

from convlab.check.data import Inputs
from convlab.check.judge import Question
from convlab.check.layouts import closest_orders, input_orders, output_orders
from convlab.check.models import at_test_sizes, on_data
from convlab.check.pairing import Mismatch, input_pairings, match
from convlab.check.sampling import ORDINARY
from convlab.check.trial import OneSideFails, Pair, Trial
from convlab.check.unknown_ops import Around
from convlab.core.graph import Graph
from convlab.runtimes.transposed import with_transposed_ends
from convlab.support.errors import ConvlabError, GraphError
from convlab.support.options import option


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
    every = [*found.pairs, *((x, y) for x in found.left_a for y in found.left_b)]
    choices = []
    for inputs in pairings:
        gaps = _gaps(around, replace(question, inputs=inputs, outputs=every), given)
        outputs = dict(found.pairs)
        taken = set(outputs.values())
        for ours, theirs in sorted(every, key=gaps.__getitem__):
            if ours not in outputs and theirs not in taken:
                outputs[ours] = theirs
                taken.add(theirs)
        listed = [(name, outputs[name]) for name in dict.fromkeys(a.outputs)]
        choices.append((sum(gaps[pair] for pair in listed), inputs, listed))
    _, inputs, listed = min(choices, key=lambda choice: choice[0])
    open_ = [pair for pair in inputs if any(pair not in other for other in pairings)]
    open_ += [pair for pair in listed if pair not in found.pairs]
    named = ", ".join(f"{ours!r} with {theirs!r}" for ours, theirs in open_)
    return replace(question, inputs=inputs, outputs=listed), (f"Paired by their values: {named}.",)


def _gaps(around: Around, question: Question, given: Inputs | None) -> dict[Pair, float]:
    """How unlike each pair of outputs is on one sample, or 1 if they cannot be run."""
    runnable, gaps = around.asking(question), dict.fromkeys(question.outputs, 1.0)
    try:
        diffs = first_trial(around, runnable, given).measure(runnable.outputs)
    except (GraphError, OneSideFails):
        return gaps
    return gaps | {pair: diff.gap for pair, diff in zip(runnable.outputs, diffs)}


def first_trial(around: Around, question: Question, given: Inputs | None) -> Trial:
    if given:
        return on_data(around.a, around.b, question, given, around.made_up)[0][0]
    return question.made_up(at_test_sizes(around.a, around.b, question.inputs)[0][0], ORDINARY, 0)
