"""Comparing two whole graphs, which may come from different formats."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from convlab.check.accuracy import Accuracy, Thresholds
from convlab.check.comparison import Comparison, Progress
from convlab.check.correspondence import first_trial, in_layout_of, paired
from convlab.check.data import Data, Inputs, by_name
from convlab.check.diagnosis import Aligned, Examination, aligned, find_divergence
from convlab.check.difference import Tolerance
from convlab.check.judge import Judge, Question
from convlab.check.layouts import in_own_layout
from convlab.check.models import at_test_sizes, on_data, proof_of, refused_by_second
from convlab.check.pairing import Mismatch
from convlab.check.rounding import is_coarse, precision, quantizes
from convlab.check.trial import OneSideFails, Runtimes, Trial
from convlab.check.unknown_ops import Around, around_unknown_ops
from convlab.core.graph import Graph
from convlab.core.tensors import format_shape
from convlab.runtimes import NAMES, RuntimeFailure, RuntimeUnavailable, load_failure
from convlab.runtimes.runtime import RUNTIMES
from convlab.support.errors import ConvlabError, NoKernel
from convlab.support.options import option


def compare(
    a: Graph,
    b: Graph,
    inputs: Data | None = None,
    *,
    tolerance: Tolerance | float | None = None,
    samples: int = 3,
    seed: int = 0,
    progress: Progress | None = None,
    runtime: str | Runtimes = "numpy",
    thresholds: Thresholds | None = None,
) -> Comparison:
    """Whether two graphs compute the same, on `inputs` or on `samples` or more seeded ones.

    By default each element may differ by what rounding explains. A number as `tolerance` is both
    an absolute and a relative one. Models of different precision are held to `thresholds` of
    accuracy instead. `inputs` are arrays by name, one array, or a .npy or .npz file, and may hold
    many samples along the first axis. `runtime` is one name, or one for each graph.
    `progress` is told what is about to be done.
    """
    for graph in (a, b):
        if not isinstance(graph, Graph):
            raise ConvlabError(f"expected two graphs to compare, found a {type(graph).__name__}")
    if samples < 1:
        raise ConvlabError(f"expected 1 sample or more, found {samples}")
    given = None if inputs is None else by_name(inputs, a)
    if tolerance is not None and not isinstance(tolerance, Tolerance):
        tolerance = Tolerance(tolerance, tolerance)
    runtimes = _runtimes(runtime)
    # Each runtime rounds integers in its own way.
    lossy = precision(a) != precision(b) or (is_coarse(a) and runtimes[0] != runtimes[1])
    question = Question(
        inputs=(),
        outputs=(),
        lossy=lossy or thresholds is not None,
        tolerance=tolerance,
        thresholds=thresholds or Thresholds(),
        runtimes=runtimes,
        seed=seed,
        progress=progress or (lambda _: None),
    )
    b = in_layout_of(a, b, question, given)
    around = around_unknown_ops(a, b, runtimes)
    try:
        question, notes = paired(a, b, around, question, given)
        proof = proof_of(a, b, question) if runtimes == ("numpy", "numpy") else None
        result = _tested(around, around.asking(question), given, samples, proof is not None)
    except Mismatch as mismatch:
        unread = tuple(
            {graph.metadata["unread"][1] for graph in (a, b) if "unread" in graph.metadata}
        )
        return Comparison("inconclusive" if unread else "different", str(mismatch), notes=unread)
    except NoKernel as error:  # a real runtime has run them
        finding = (
            "their outputs are not identical, and convlab cannot tell what rounding explains;"
            f" give {option('tolerance')}"
        )
        return Comparison("inconclusive", finding, notes=(f"{error}.",))
    if proof and result.verdict != "different":
        verdict = result.verdict if result.agrees else proof.verdict
        result = replace(
            result,
            verdict=verdict,
            finding=proof.finding,
            evidence="proved",
            for_all_sizes=proof.for_all_sizes,
        )
    elif result.agrees and around.doubt:
        result = replace(result, verdict="inconclusive", finding="what could be checked agrees")
    if result.agrees and (doubt := _doubt_of_files(a, b)):
        finding, notes = "what was read of them agrees", (doubt, *notes)
        result = replace(
            result, verdict="inconclusive", finding=finding, evidence="tested", for_all_sizes=False
        )
    result = replace(around.renamed(result), notes=(*notes, *result.notes, *around.notes))
    return in_own_layout(result, a, b, (*question.inputs, *question.outputs))


def _runtimes(runtime: str | Runtimes) -> Runtimes:
    names = [runtime, runtime] if isinstance(runtime, str) else list(runtime)
    if len(names) != 2 or not set(names) <= set(NAMES):
        raise ConvlabError(f"expected one or two of {', '.join(NAMES)}; found {runtime!r}")
    for name in set(names) - {"numpy"}:
        RUNTIMES[name].require_installed()
    return names[0], names[1]


def _doubt_of_files(a: Graph, b: Graph) -> str:
    """Why the files that two equal graphs came from may still not do the same."""
    ours, theirs = (graph.metadata.get("unread") for graph in (a, b))
    if ours and theirs and ours[0] != theirs[0]:
        return str(ours[1])
    for which, graph in (("first", a), ("second", b)):
        if failure := load_failure(graph):
            return f"The {which} file does not load: {failure}"
    return ""


def _tested(
    around: Around, question: Question, given: Inputs | None, samples: int, proved: bool
) -> Comparison:
    judge = Judge(question)
    if not question.outputs:
        result = Comparison("inconclusive", "no output could be compared")
    elif given:
        trials, count = on_data(around.a, around.b, question, given, around.made_up)
        result = judge.on_data(_announced(trials, question.progress), count, proved)
    else:
        instances, unreached = at_test_sizes(around.a, around.b, question.inputs)
        result = judge.on_made_up_samples(
            instances[:1] if proved else instances, samples, proved, unreached
        )
        if not proved and len(instances) > 1 and result.agrees:
            shapes = (
                ", ".join(format_shape(a.type(x).shape) for x in a.inputs) for a, _ in instances
            )
            result = replace(result, notes=(*result.notes, f"Input shapes: {'; '.join(shapes)}."))
        if not proved and result.agrees:
            notes = refused_by_second(around.a, around.b, question.inputs)
            result = replace(result, notes=(*notes, *result.notes))
    try:
        return _by_layer(result, judge, around, given, proved)
    except (RuntimeFailure, RuntimeUnavailable) as error:
        return replace(result, notes=(*result.notes, f"The layers were not compared: {error}"))


def _by_layer(
    result: Comparison, judge: Judge, around: Around, given: Inputs | None, proved: bool
) -> Comparison:
    """The result with what the layers show: their accuracy, and the one at fault."""
    question, layers = judge.question, None
    if around.blind and not (result.verdict == "different" or proved or question.tolerance):
        layers = Examination.of([first_trial(around, question, given)], question.outputs)
        return _further_in(result, layers, question, False, blind=True)
    if question.lossy and judge.trials:
        question.progress("measuring each layer")
        layers = Examination.of(judge.trials, question.outputs)
        accuracy = result.accuracy or Accuracy((), question.thresholds)
        result = replace(result, accuracy=replace(accuracy, layers=tuple(layers.layer_errors())))
    if result.verdict == "different":
        return _located(result, judge, layers, bool(given))
    blurred = question.lossy or any(map(quantizes, (around.a, around.b)))
    if proved or question.tolerance or result.verdict == "identical":
        return result
    if blurred and judge.trials:
        layers = layers or Examination.of(judge.trials, question.outputs)
        return _further_in(result, layers, question, bool(given) and question.lossy)
    return result


def _announced(trials: Sequence[Trial], progress: Progress) -> Iterator[Trial]:
    for number, trial in enumerate(trials, 1):
        progress(f"batch {number} of {len(trials)} of your data")
        yield trial


def _located(
    result: Comparison, judge: Judge, layers: Examination | None, given: bool
) -> Comparison:
    """A difference, with the layer at which it starts."""
    question = judge.question
    if not (result.tensors and judge.witness):
        return result
    question.progress("looking for the first tensor that diverges")
    if layers and result.accuracy and result.accuracy.failures:
        if found := layers.layer_at_fault():
            return replace(result, divergence=found)
        if len(set(question.runtimes)) == 1:
            return replace(result, notes=(*result.notes, layers.noisiest()))
    wrong = [tensor for tensor in result.tensors if not tensor.agrees]
    found = find_divergence(judge.witness, wrong, question.tolerance)
    if found and found.depends_on_data and question.lossy and not (given or question.tolerance):
        finding = "a range does not suit made-up samples; give data like that which it is meant for"
        return replace(result, verdict="inconclusive", finding=finding, divergence=found)
    return replace(result, divergence=found)


def _further_in(
    result: Comparison,
    layers: Examination,
    question: Question,
    accurate_on_data: bool,
    blind: bool = False,
) -> Comparison:
    """Rounding can move the outputs as far as a wrong layer does, and an unknown op hides them."""
    question.progress("comparing the layers one by one")
    found = layers.layer_at_fault()
    if not found or (found.depends_on_data and not accurate_on_data):
        return result
    # Where the outputs are equal to the bit, later layers may undo the difference.
    excused = accurate_on_data and found is not layers.miscomputed_layer
    if excused or (not blind and all(tensor.identical for tensor in result.tensors)):
        note = f"One layer stands out, {found.tensor.title}: {'; '.join(found.causes)}."
        return replace(result, notes=(*result.notes, note))
    return replace(
        result,
        verdict="different",
        finding="the outputs do not show it, but a layer in front of them disagrees",
        tensors=(found.tensor, *result.tensors),
        inputs=layers.trials[0].feeds_a,
        inputs_b=layers.trials[0].feeds_b,
        divergence=found,
    )


def align(a: Graph, b: Graph, inputs: Inputs | None = None, *, seed: int = 0) -> list[Aligned]:
    """Pair the tensors of two graphs whatever their names, in the second's execution order.

    Each tensor of `b` that depends on the inputs is paired with the one of `a` that has its values
    or, failing that, its place. Some have none, such as those inside a chain that `a` lacks.
    """
    question = Question((), (), precision(a) != precision(b), seed=seed)
    outer = in_layout_of(a, b, question, inputs)
    around = Around(a, outer)
    try:
        question, _ = paired(a, outer, around, question, inputs)
        found = aligned(first_trial(around, question, inputs), question.outputs)
        return [pair for pair in found if pair.b in b]
    except (Mismatch, OneSideFails) as problem:
        raise ConvlabError(f"cannot align the two graphs: {problem}") from None
