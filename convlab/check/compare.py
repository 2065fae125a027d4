"""Comparing two whole graphs, which may come from different formats."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from convlab.cells.proof import Proof
from convlab.check.comparison import Comparison, Progress
from convlab.check.diagnosis import Aligned, aligned, find_divergence, find_layer_at_fault
from convlab.check.difference import Tolerance
from convlab.check.pairing import (
    Mismatch,
    given_feeds,
    input_pairings,
    match,
    random_feeds,
    sized,
)
from convlab.check.rounding import is_coarse, quantizes
from convlab.check.saturation import excuse_ties, look_further_in
from convlab.check.trial import OneSideFails, Pair, Trial
from convlab.check.unknown_ops import around_opaque
from convlab.core.fingerprint import fingerprint
from convlab.core.graph import Graph
from convlab.core.tensors import Array, format_shape
from convlab.support.errors import ConvlabError, GraphError
from convlab.support.text import count

_LOUD = 16  # every third sample is this much larger, to reach the far ends of activations


def compare(
    a: Graph,
    b: Graph,
    inputs: Mapping[str, npt.ArrayLike] | None = None,
    *,
    tolerance: Tolerance | float | None = None,
    samples: int = 3,
    seed: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """Whether two graphs compute the same, on `inputs` or on seeded random samples.

    By default each element may differ by what rounding explains. A number as `tolerance` is both
    an absolute and a relative one. `progress` is told what is about to be done.
    """
    for graph in (a, b):
        if not isinstance(graph, Graph):
            raise ConvlabError(f"expected two graphs to compare, found a {type(graph).__name__}")
    if samples < 1:
        raise ConvlabError(f"expected 1 sample or more, found {samples}")
    if inputs is not None and not isinstance(inputs, Mapping):
        raise ConvlabError(f"expected inputs as {{name: array}} for {list(a.inputs)}")
    if tolerance is not None and not isinstance(tolerance, Tolerance):
        tolerance = Tolerance(tolerance, tolerance)
    around = around_opaque(a, b)
    if not (around.a.outputs and around.b.outputs):
        return Comparison("inconclusive", "no output could be compared", notes=(around.note,))
    made_up = frozenset(around.a.inputs) - frozenset(a.inputs)
    plan = _Plan(around.a, around.b, inputs, made_up, tolerance, seed, progress or (lambda _: None))
    try:
        result = plan.run(1 if inputs else samples)
    except Mismatch as mismatch:
        result = Comparison("different" if around.complete else "inconclusive", str(mismatch))
    except OneSideFails as failure:
        lacking = "convlab has no kernel" in str(failure)
        result = Comparison("inconclusive" if lacking else "different", str(failure))
    except GraphError as error:
        result = Comparison("inconclusive", f"they cannot be run: {error}")
    if result.agrees and not around.complete:
        result = replace(result, verdict="inconclusive", finding="what could be checked agrees")
    return replace(result, notes=(*result.notes, around.note)) if around.note else result


@dataclass
class _Plan:
    a: Graph
    b: Graph
    given: Mapping[str, npt.ArrayLike] | None
    made_up: frozenset[str]  # inputs that stand for the results of opaque ops
    tolerance: Tolerance | None
    seed: int
    progress: Progress

    def run(self, samples: int) -> Comparison:
        inputs, outputs, notes = self.pairs()
        judged: list[tuple[Trial, Comparison]] = []
        for number in range(samples):
            self.progress(f"sample {number + 1} of {samples}")
            trial = self.trial(inputs, number)
            tensors = trial.judge(trial.measure(outputs), self.tolerance)
            tensors, ties = excuse_ties(trial, tensors, self.tolerance)
            result = Comparison(
                "identical" if all(tensor.identical for tensor in tensors) else "close",
                f"tested on {count(samples, 'sample')}",
                samples=samples,
                tensors=tuple(tensors),
                inputs=trial.feeds_a,
                inputs_b=trial.feeds_b,
                tolerance=self.tolerance,
                notes=(*notes, *ties),
            )
            if not all(tensor.agrees for tensor in tensors):
                finding = f"the outputs disagree on sample {number + 1}"
                result = replace(result, verdict="different", finding=finding, samples=number + 1)
                return self._explained(result, trial)
            judged.append((trial, result))
        trial, result = next((entry for entry in judged if entry[1].verdict == "close"), judged[0])
        if proved := self._proved([trial for trial, _ in judged], inputs, outputs):
            return replace(result, evidence="proved", finding=proved)
        self.progress("checking that the outputs could show a fault")
        other = self.trial(inputs, samples, like=trial)
        result, deciding = look_further_in(result, trial, other)
        if result.verdict == "different":
            return self._explained(result, deciding)
        # Deep in a quantized model, rounding moves the outputs as far as a fault would.
        blurred = result.verdict == "close" and (is_coarse(self.a) or is_coarse(self.b))
        if self.tolerance is None and (blurred or result.verdict == "inconclusive"):
            self.progress("comparing the tensors further in")
            found = find_layer_at_fault([trial], outputs)
            if found and not found.depends_on_data:
                finding = "the outputs hide it, but the tensors further in disagree"
                shown = (found.tensor, *result.tensors)
                return replace(
                    result, verdict="different", finding=finding, tensors=shown, divergence=found
                )
        return result

    def pairs(self) -> tuple[Sequence[Pair], Sequence[Pair], tuple[str, ...]]:
        """The inputs and outputs that correspond; by their values where nothing else tells."""
        a, b = self.a, self.b
        if len(set(a.outputs)) != len(set(b.outputs)):
            raise Mismatch(
                f"the first has the outputs {list(a.outputs)}, and the second {list(b.outputs)};"
                " load them with `outputs` to compare only some"
            )
        pairings, found = input_pairings(a, b), match(a, a.outputs, b, b.outputs)
        if len(pairings) == 1 and not found.left_a:
            return pairings[0], found.pairs, ()
        self.progress("pairing inputs and outputs by their values")
        choices = []
        for inputs in pairings:
            trial = self.trial(inputs, 0)
            every = [*found.pairs, *((x, y) for x in found.left_a for y in found.left_b)]
            gaps = {pair: diff.gap for pair, diff in zip(every, trial.measure(every))}
            outputs = list(found.pairs)
            for ours, theirs in sorted(every, key=gaps.__getitem__):
                if all(ours != x and theirs != y for x, y in outputs):
                    outputs.append((ours, theirs))
            outputs.sort(key=lambda pair: a.outputs.index(pair[0]))
            choices.append((sum(gaps[pair] for pair in outputs), inputs, outputs))
        _, inputs, outputs = min(choices, key=lambda choice: choice[0])
        open_ = [pair for pair in inputs if any(pair not in other for other in pairings)]
        open_ += [pair for pair in outputs if pair not in found.pairs]
        listed = ", ".join(f"{ours!r} with {theirs!r}" for ours, theirs in open_)
        return inputs, outputs, (f"Paired by their values: {listed}.",)

    def trial(self, pairs: Sequence[Pair], number: int, like: Trial | None = None) -> Trial:
        """Sample `number`. With `like` it is random, and of that sample's sizes."""
        a, b = (like.a, like.b) if like else (self.a, self.b)
        feeds: dict[Pair, tuple[Array, Array]] = {}
        if self.given and not like:
            theirs = [pair for pair in pairs if pair[0] not in self.made_up]
            feeds = dict(zip(theirs, given_feeds(a, b, theirs, self.given)))
            a = a.with_shapes({pair[0]: x.shape for pair, (x, _) in feeds.items()})
        a, b = sized(a, b, pairs, self.seed, number)
        loud = number % 3 == 2 and not (like or is_coarse(a) or is_coarse(b))
        rng = np.random.default_rng([self.seed, number])
        rest = [pair for pair in pairs if pair not in feeds]
        feeds |= zip(rest, random_feeds(a, b, rest, rng, _LOUD if loud else 1))
        fed = [{pair[side]: both[side] for pair, both in feeds.items()} for side in (0, 1)]
        # Clipping to a calibrated range is part of what quantizing a float model costs.
        return Trial(
            a, b, fed[0], fed[1], "redrawn" if quantizes(a) == quantizes(b) else "unclipped"
        )

    def _proved(
        self, trials: Sequence[Trial], inputs: Sequence[Pair], outputs: Sequence[Pair]
    ) -> str:
        """What the structure proves, or the taps at the sizes of all samples; otherwise ""."""
        by_shapes = {
            ", ".join(format_shape(x.shape) for x in trial.feeds_a.values()): trial
            for trial in trials
        }
        same = {theirs: ours for ours, theirs in inputs}
        if any(self.a.type(x).quant != self.b.type(y).quant for x, y in inputs):
            return ""
        in_order = [
            list(zip(self.a.inputs, self.b.inputs)),
            list(zip(self.a.outputs, self.b.outputs)),
        ]
        if in_order == [list(inputs), list(outputs)] and fingerprint(self.a) == fingerprint(self.b):
            return "proved, as both are the same ops with the same weights"
        if not all(Proof(trial.a, trial.b, same).holds(outputs) for trial in by_shapes.values()):
            return ""
        return f"proved for all inputs of {'; '.join(by_shapes)}, as both have the same taps"

    def _explained(self, result: Comparison, trial: Trial) -> Comparison:
        self.progress("looking for the first tensor that diverges")
        wrong = [tensor for tensor in result.tensors if not tensor.agrees]
        return replace(result, divergence=find_divergence(trial, wrong, self.tolerance))


def align(
    a: Graph, b: Graph, inputs: Mapping[str, npt.ArrayLike] | None = None, *, seed: int = 0
) -> list[Aligned]:
    """Pair the tensors of two graphs whatever their names, in the second's execution order.

    Each tensor of `b` that depends on the inputs is paired with the one of `a` that has its values
    or, failing that, its place. Some have none, such as those inside a chain that `a` lacks.
    """
    plan = _Plan(a, b, inputs, frozenset(), None, seed, lambda _: None)
    try:
        paired, outputs, _ = plan.pairs()
        return aligned(plan.trial(paired, 0), outputs)
    except (Mismatch, OneSideFails) as problem:
        raise ConvlabError(f"cannot align the two graphs: {problem}") from None
