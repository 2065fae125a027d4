"""The one judge. Its callers supply two graphs and samples; docs/checking.md states the verdicts.

The first sample that shows a difference ends the matter. If none does, that counts as agreement
only if the samples could have shown a fault.
"""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle

import numpy as np

from convlab.check.accuracy import Accuracy, Tally, Thresholds
from convlab.check.comparison import Comparison, Progress, Verdict
from convlab.check.coverage import Coverage
from convlab.check.difference import TensorDiff, Tolerance
from convlab.check.response import Response
from convlab.check.rounding import Grids, quantizes
from convlab.check.sampling import LADDER, ORDINARY, Style, made_up_feeds
from convlab.check.ties import excuse_ties
from convlab.check.trial import Feeds, OneSideFails, Pair, Runtimes, Trial
from convlab.core.graph import Graph
from convlab.support.errors import ConvlabError
from convlab.support.text import count

_FEW_BYTES = 1 << 12  # inputs this small go up the ladder twice
_LEAST_BYTES = 1 << 10  # of all samples together
_MOST_GAPS_NAMED = 3
_QUIET = 1 / 4096


@dataclass(frozen=True)
class Question:
    """Which tensors of two graphs should be equal, and how nearly.

    If the two are `lossy`, they round differently by design, and agreeing means being accurate.
    """

    inputs: Sequence[Pair]
    outputs: Sequence[Pair]
    lossy: bool = False
    tolerance: Tolerance | None = None
    thresholds: Thresholds = field(default_factory=Thresholds)
    runtimes: Runtimes = ("numpy", "numpy")
    seed: int = 0
    progress: Progress = lambda _: None

    def trial(self, a: Graph, b: Graph, feeds: Sequence[Feeds]) -> Trial:
        # Clipping to a calibrated range is part of what quantizing a model costs.
        grids: Grids = "unclipped" if self.lossy else "kept"
        return Trial(a, b, feeds[0], feeds[1], grids, self.runtimes)

    def made_up(self, graphs: tuple[Graph, Graph], style: Style, number: int) -> Trial:
        return self.trial(*graphs, made_up_feeds(*graphs, self.inputs, style, self.seed, number))


class Judge:
    """Hears one question. `trials` are those that it has run, and `witness` is the one at issue."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.trials: list[Trial] = []
        self.witness: Trial | None = None
        self._shown: tuple[TensorDiff, ...] = ()
        self._notes: dict[str, None] = {}
        self._problem = "no sample was given"
        self._coverage: Coverage | None = None
        self._response = Response()
        self._tallies: list[Tally] = []

    def on_made_up_samples(
        self,
        instances: Sequence[tuple[Graph, Graph]],
        samples: int,
        proved: bool = False,
        unreached: Sequence[str] = (),
        style: Style = ORDINARY,
    ) -> Comparison:
        """At least `samples` on the first instance and one on each other, then more as needed.

        What is `proved` needs no coverage. `unreached` is what the instances leave out.
        """
        usual, ask = instances[0], self.question
        # A calibrated model is only meant for data of the usual size.
        calibrated = ask.lossy and any(map(quantizes, usual))
        self._coverage = None if proved or calibrated else Coverage(by_channel=True)
        size = sum(usual[0].type(name).least_bytes for name in usual[0].inputs) or _LEAST_BYTES
        styles = cycle([style] if calibrated else LADDER)
        plan = [(usual, next(styles)) for _ in range(samples)]
        plan[1:1] = [(instance, style) for instance in instances[1:]]
        spare = 0 if proved or calibrated else len(LADDER) * (1 + (size <= _FEW_BYTES)) - samples

        def trials() -> Iterator[Trial]:
            for number, (graphs, kind) in enumerate(plan):
                ask.progress(f"sample {number + 1} of {len(plan)}")
                yield ask.made_up(graphs, kind, number)
            for number in range(len(plan), len(plan) + spare):
                if len(self.trials) * size >= _LEAST_BYTES and not self._gaps()[1]:
                    return
                ask.progress(f"sample {number + 1}, for what the others did not reach")
                yield ask.made_up(usual, next(styles), number)

        if found := self._hear(trials(), by_element=True, made_up=True):
            return found
        finding = f"tested on {count(len(self.trials), 'sample')}"
        if proved or not self.trials:
            return self._result(finding)
        if self._by_accuracy and (failures := self._accuracy().failures):
            doubt = f"on made-up samples {failures[0]}; give data like that which it is meant for"
            return self._result(doubt, "inconclusive")
        return self._unless_unreached(finding, unreached)

    def on_data(
        self, trials: Iterable[Trial], samples: int, proved: bool = False, by_element: bool = False
    ) -> Comparison:
        """On a user's data, in which there are this many samples.

        For a lossy question accuracy decides, unless each element is to be held to its rounding.
        """
        ask, finding = self.question, f"tested on your {count(samples, 'sample')}"
        self._coverage = None if ask.lossy or proved else Coverage(by_channel=False)
        by_element = by_element or not self._by_accuracy
        if found := self._hear(trials, by_element, pooled=samples == 1):
            return found
        if not by_element:  # no single element is wrong in an output that is accurate enough
            self._shown = tuple(
                tensor if any(output.failures(ask.thresholds)) else replace(tensor, allowed=np.inf)
                for tensor, output in zip(self._shown, self._accuracy().outputs)
            )
        if self.trials and self._by_accuracy and (failures := self._accuracy().failures):
            return self._result(
                f"on your {count(samples, 'sample')} {failures[0]}",
                "inconclusive" if by_element else "different",
            )
        return self._unless_unreached(finding)

    @property
    def _by_accuracy(self) -> bool:
        return self.question.lossy and self.question.tolerance is None

    def _hear(
        self, trials: Iterable[Trial], by_element: bool, made_up: bool = False, pooled: bool = False
    ) -> Comparison | None:
        """Run the trials up to the first that shows a difference, and give that verdict."""
        ask = self.question
        for trial in trials:
            try:
                tensors = trial.measure(ask.outputs)
            except OneSideFails as failure:
                self.witness, self._shown = trial, ()
                return self._result(str(failure), "different")
            except ConvlabError as error:
                if not made_up:
                    return Comparison("inconclusive", f"they cannot be run: {error}")
                self._problem = f"they cannot be run: {error}"
                continue
            if by_element:
                tensors, ties = excuse_ties(
                    trial, trial.judge(tensors, ask.tolerance), ask.tolerance
                )
                self._notes |= dict.fromkeys(ties)
            if not all(tensor.agrees if by_element else tensor.same_shape for tensor in tensors):
                if made_up and _overflows(trial):
                    self._problem = "one of them overflows on every sample"
                    self._notes["Samples on which a float overflows were left out."] = None
                    continue
                self.trials.append(trial)
                self.witness, self._shown, self._tallies = trial, tuple(tensors), []
                return self._result(
                    f"the outputs disagree on sample {len(self.trials)}", "different"
                )
            self._record(trial, tensors, made_up, pooled, worst=not by_element)
        return None

    def _record(
        self, trial: Trial, tensors: Sequence[TensorDiff], made_up: bool, pooled: bool, worst: bool
    ) -> None:
        """Keep the first sample that is not identical to show, or the `worst` one."""
        self.trials.append(trial)
        gaps = (max((tensor.gap for tensor in some), default=0) for some in (self._shown, tensors))
        identical = [all(tensor.identical for tensor in some) for some in (self._shown, tensors)]
        if not self.witness or identical[0] > identical[1] or (worst and operator.lt(*gaps)):
            self.witness, self._shown = trial, tuple(tensors)
        # Accuracy, and not the tolerance, says how much of a lossy output is noise.
        bare = [replace(t, allowed=0) for t in tensors] if self._by_accuracy else tensors
        self._response.observe(trial.a, bare, pooled)
        # Other sizes of made-up samples are there for their borders.
        if self._coverage and (not made_up or trial.a is self.trials[0].a):
            self._coverage.observe(trial)
        if self.question.lossy:
            self._tallies = self._tallies or [Tally(trial.a, tensor) for tensor in tensors]
            for tally, tensor in zip(self._tallies, tensors):
                tally.add(tensor)

    def _accuracy(self) -> Accuracy:
        return Accuracy(tuple(tally.result() for tally in self._tallies), self.question.thresholds)

    def _gaps(self) -> tuple[list[str], bool]:
        """What could hide a fault, and whether further samples are worth trying."""
        inside, more = self._coverage.unreached() if self._coverage else ([], False)
        outside = self._response.unreached()
        return inside + outside, more or bool(outside) or self._response.only_flips

    def _unless_unreached(self, finding: str, unreached: Sequence[str] = ()) -> Comparison:
        if not self.trials or not (gaps := [*unreached, *self._gaps()[0]]):
            return self._result(finding)
        rest = len(gaps) - _MOST_GAPS_NAMED
        named = "; ".join(gaps[:_MOST_GAPS_NAMED]) + (f"; and {rest} more" if rest > 0 else "")
        tried = count(len(self.trials), "sample")
        return self._result(
            f"they agree on {tried}, but a fault could hide in what none reached: {named}",
            "inconclusive",
        )

    def _result(self, finding: str, verdict: Verdict | None = None) -> Comparison:
        if self.witness is None:
            return Comparison("inconclusive", self._problem)
        return Comparison(
            verdict or ("identical" if all(t.identical for t in self._shown) else "close"),
            finding,
            samples=len(self.trials),
            tensors=self._shown,
            inputs=self.witness.feeds_a,
            inputs_b=self.witness.feeds_b,
            tolerance=self.question.tolerance,
            notes=tuple(self._notes),
            accuracy=self._accuracy() if self._tallies else None,
        )


def _overflows(trial: Trial) -> bool:
    """Whether an infinity appears in either graph that a quieter copy of the sample does not give.

    Equal formulas overflow at different sizes, so such a sample shows no fault.
    """

    def has_infinity(trial: Trial, side: int) -> bool:
        graph = trial.sides[side][0]
        names = [
            name
            for node in graph.ancestors(graph.outputs)
            for name in node.outputs
            if graph.type(name).is_float
        ]
        return any(np.isinf(y).any() for _, y in trial.stream(side, names) if y.dtype.kind == "f")

    def quiet(feeds: Feeds) -> Feeds:
        return {
            name: x * x.dtype.type(_QUIET) if x.dtype.kind == "f" else x
            for name, x in feeds.items()
        }

    trial = replace(trial, runtimes=("numpy", "numpy"))
    quieter = replace(trial, feeds_a=quiet(trial.feeds_a), feeds_b=quiet(trial.feeds_b))
    return any(has_infinity(trial, side) and not has_infinity(quieter, side) for side in (0, 1))
