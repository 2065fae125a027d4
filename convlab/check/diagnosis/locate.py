"""Finding the first layer at which two graphs part."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from convlab.check.diagnosis.alignment import EQUAL
from convlab.check.diagnosis.causes import causes
from convlab.check.diagnosis.divergence import Divergence
from convlab.check.diagnosis.kernels import miscomputed
from convlab.check.diagnosis.noise import LayerError, errors_of, rounded_sides
from convlab.check.diagnosis.parts import Part
from convlab.check.diagnosis.ranges import first_ruined, range_cause
from convlab.check.diagnosis.stretches import Stretch, at_its_sizes, paired_stretches, with_starts
from convlab.check.diagnosis.wrong import MARGIN, first_wrong
from convlab.check.difference import TensorDiff, Tolerance, distance, finite
from convlab.check.trial import Pair, Trial
from convlab.core.op import role
from convlab.core.tensors import Array
from convlab.support.errors import GraphError

_TRIALS_FOR_WRONG_LAYERS = 4  # any data shows one
_EQUAL_IN_INTEGERS = 0.02  # a distance that the rounding of two sound kernels explains


def find_divergence(
    trial: Trial, outputs: Sequence[TensorDiff], tolerance: Tolerance | None = None
) -> Divergence | None:
    """The first layer that makes these outputs differ on this trial, and why it does."""
    if all(tensor.agrees for tensor in outputs):
        return None
    trial = at_its_sizes(trial)
    found = paired_stretches(trial, [(tensor.name_a, tensor.name_b) for tensor in outputs])
    differing = [stretch for stretch in found if stretch.end.distance]
    clearly = [stretch for stretch in differing if stretch.end.distance > EQUAL]
    if wrong := first_wrong(trial, clearly) or first_wrong(trial, differing):
        return _wrong_layer(trial, wrong, tolerance)
    layers = Examination([trial], differing, tolerance)
    if other := layers.miscomputed_layer or layers.ruined_layer():
        return other
    if not differing:
        return None
    first = _first_jump(trial, differing)
    return _divergence(trial, first, [_same_arithmetic(trial, first)], tolerance)


class Examination:
    """Some stretches of two models over a data set, with a trial for each sample or batch."""

    def __init__(
        self, trials: Sequence[Trial], found: Sequence[Stretch], tolerance: Tolerance | None = None
    ) -> None:
        self.trials, self.stretches, self._tolerance = trials, found, tolerance
        self._sides = rounded_sides(trials[0])
        self._errors = cache(partial(errors_of, trials, found))

    @staticmethod
    def of(trials: Sequence[Trial], outputs: Sequence[Pair] = ()) -> "Examination":
        """Of all layers. `outputs` are the pairs of outputs, if they are known."""
        return Examination(trials, paired_stretches(trials[0], outputs))

    def layer_errors(self) -> list[LayerError]:
        """For each pair of layers, in execution order, but for those that only hand values on."""
        errors = self._errors(self._sides[0] if self._sides else 1)
        return [
            error
            for error in errors
            if error.alone.snr < np.inf
            or any(role(node) != "move" for nodes in error.stretch.nodes for node in nodes)
        ]

    def layer_at_fault(self) -> Divergence | None:
        """The layer that spoils a quantized model, or None if all only round as they must.

        A layer that is wrong on any data comes before one that does not suit this data.
        """
        for trial in map(at_its_sizes, self.trials[:_TRIALS_FOR_WRONG_LAYERS]):
            if wrong := first_wrong(trial, self.stretches):
                return _wrong_layer(trial, wrong, self._tolerance)
        return self.miscomputed_layer or self.ruined_layer()

    @cached_property
    def miscomputed_layer(self) -> Divergence | None:
        """The first layer that only one of two runtimes gets wrong."""
        for trial in map(at_its_sizes, self.trials[:_TRIALS_FOR_WRONG_LAYERS]):
            found = [dict(miscomputed(trial, side)) for side in (0, 1)]
            for stretch in self.stretches if any(found) else ():
                why = [
                    [named[node.name] for node in nodes if node.name in named]
                    for named, nodes in zip(found, stretch.nodes)
                ]
                if bool(why[0]) != bool(why[1]):
                    return _divergence(trial, stretch, (why[0] or why[1])[:1], self._tolerance)
        return None

    def noisiest(self) -> str:
        """What there is to say if no layer is at fault."""
        text = "No single layer is at fault: the rounding of all of them adds up."
        worst = min(self.layer_errors(), key=lambda error: error.alone.snr, default=None)
        if worst is None or worst.alone.snr == np.inf:
            return text
        return f"{text} The noisiest is {worst.label!r}, with {worst.alone.snr:.1f} dB of its own."

    def ruined_layer(self) -> Divergence | None:
        for side in self._sides:
            if ruined := first_ruined(self._errors(side)):
                trial, stretch = at_its_sizes(self.trials[0]), ruined.stretch
                why = [range_cause(self.trials, ruined, side)]
                found = _divergence(trial, stretch, why, self._tolerance)
                if found.tensor.agrees:  # a step that is far too large is no tolerance
                    found = replace(found, tensor=replace(found.tensor, allowed=0.0))
                return replace(found, depends_on_data=True)
        return None


def _wrong_layer(trial: Trial, stretch: Stretch, tolerance: Tolerance | None) -> Divergence:
    why = causes(Part(trial.a, stretch, 0), Part(trial.b, stretch, 1))
    return _divergence(trial, stretch, why, tolerance)


def _first_jump(trial: Trial, found: Sequence[Stretch]) -> Stretch:
    """The first stretch that widens the difference about as much as any does."""

    def jump(stretch: Stretch) -> float:
        before = [start.distance for start in stretch.starts]
        usual = _EQUAL_IN_INTEGERS if trial.b.type(stretch.end.b).quant else EQUAL
        return stretch.end.distance / max([usual, *before])

    largest = max(map(jump, found))
    return next(stretch for stretch in found if MARGIN * jump(stretch) >= largest)


def _same_arithmetic(trial: Trial, stretch: Stretch) -> str:
    """Why a stretch differs although its parts, unrounded, do not."""
    graphs, end = (trial.a, trial.b), stretch.end
    ops = dict.fromkeys(n.op for n in stretch.nodes[1] or stretch.nodes[0] if n.op != "Identity")
    named = " and ".join(ops) or "this tensor"
    ours, theirs = (graph.type(name) for graph, name in zip(graphs, end.names))
    if ours.quant != theirs.quant or ours.dtype != theirs.dtype:
        return f"the first rounds the result to {ours}, and the second to {theirs}"
    if trial.runtimes[0] != trial.runtimes[1]:
        return f"{trial.runtimes[1]} computes {named} otherwise than {trial.runtimes[0]} does"
    if any(node.opaque for nodes in stretch.nodes for node in nodes):
        return f"the same operands give other results in {named}, which convlab cannot look into"
    return "both compute the same here, but round differently"


def _divergence(
    trial: Trial, stretch: Stretch, why: Sequence[str], tolerance: Tolerance | None
) -> Divergence:
    end = stretch.end
    (ours,), (theirs,) = (trial.values(side, [end.names[side]]) for side in (0, 1))
    tensor = trial.diff(end.names, ours, end.as_first(theirs, ours.shape))
    if tensor.same_shape:
        step = 0 if tensor.step is None else tensor.step
        allowed = (
            tolerance.allowed(ours, step) if tolerance else step + _explained(trial, stretch, ours)
        )
        tensor = replace(tensor, allowed=allowed)
    nodes_a, nodes_b = (tuple(node.name for node in nodes) for nodes in stretch.nodes)
    last_agreed = tuple(start.names for start in stretch.starts)
    first = stretch.channel_axis == 1
    return Divergence(tensor, last_agreed, nodes_a, nodes_b, tuple(why), channels_first=first)


def _explained(trial: Trial, stretch: Stretch, ours: Array) -> Array | float:
    """How far the first graph's tensor moves by the differences in front of it, and by rounding."""
    if not stretch.starts:
        return 0
    try:
        parts = Part(trial.a, stretch, 0), Part(trial.b, stretch, 1)
        ((_, starts),) = with_starts(trial, [stretch])
        moved, rng = 0.0, np.random.default_rng(0)
        for part in parts:
            feeds = part.feeds(starts, 1)
            change = distance(part.run(feeds), part.run(part.redrawn(feeds, rng)))
            moved += float(finite(change).max(initial=0))
        return finite(distance(ours, parts[0].run(parts[0].feeds(starts, 1)))) + moved
    except GraphError:
        return 0
