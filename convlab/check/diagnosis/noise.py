"""Signal to noise for each layer and channel, over a data set."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from convlab.check.diagnosis.grids import grid_made_by, is_rounding
from convlab.check.diagnosis.outline import copies
from convlab.check.diagnosis.parts import Part
from convlab.check.diagnosis.stretches import Feed, Stretch, at_its_sizes, stretches
from convlab.check.difference import distance, finite
from convlab.check.trial import Pair, Trial
from convlab.core.tensors import Array
from convlab.support.errors import GraphError


def decibels(signal: Array | float, noise: Array | float) -> Array:
    """Infinite where there is no noise."""
    with np.errstate(all="ignore"):
        return np.asarray(
            np.where(np.equal(noise, 0), math.inf, 10 * np.log10(np.divide(signal, noise)))
        )


@dataclass(frozen=True, eq=False)
class Noise:
    """For each channel, the sums of squares of a reference and of the errors against it."""

    signal: Array
    error: Array

    @staticmethod
    def of(reference: Array, other: Array, channel_axis: int = -1) -> "Noise":
        def power(values: Array) -> Array:
            cells = np.moveaxis(np.atleast_1d(values), channel_axis, -1)
            rows = cells.reshape(math.prod(cells.shape[:-1]), cells.shape[-1])
            return np.asarray(np.einsum("ij,ij->j", rows, rows, dtype="float64"))

        return Noise(power(finite(reference)), power(distance(reference, other)))

    def __add__(self, other: "Noise") -> "Noise":
        if self.signal.shape != other.signal.shape:  # the last axis has a free size
            return self._pooled() + other._pooled()
        return Noise(self.signal + other.signal, self.error + other.error)

    def _pooled(self) -> "Noise":
        return Noise(self.signal.sum(keepdims=True), self.error.sum(keepdims=True))

    @property
    def snr(self) -> float:
        """Of all channels together, in dB."""
        return float(decibels(self.signal.sum(), self.error.sum()))

    @property
    def channel_snr(self) -> Array:
        """NaN for a channel without a signal."""
        return np.where(self.signal > 0, decibels(self.signal, self.error), np.nan)


@dataclass(frozen=True, eq=False)
class LayerError:
    """For `alone` both layers start from the same values, and for `accumulated` from their own."""

    stretch: Stretch
    accumulated: Noise
    alone: Noise

    @property
    def names(self) -> Pair:
        return self.stretch.end.names

    @property
    def label(self) -> str:
        """The converter joins the names of all that it fused; the first is enough."""
        return self.stretch.end.b.split(";")[0]


@dataclass(frozen=True, eq=False)
class Measured:
    """The end of a stretch in the first graph's layout, with one graph on trial.

    `reference` is the other graph's tensor. `alone` is what that would be, unrounded, if it
    started from the same values as `actual`.
    """

    stretch: Stretch
    actual: Array
    reference: Array
    alone: Array


def rounded_sides(trial: Trial) -> list[int]:
    """The graphs that round anything to a grid, the second first."""
    graphs = {1: trial.b, 0: trial.a}
    return [side for side, g in graphs.items() if any(grid_made_by(g, node) for node in g.nodes)]


def measure(trial: Trial, found: Sequence[Stretch], side: int) -> Iterator[Measured]:
    """Those stretches that both graphs start and end with the same shapes, and that run alone."""
    trial = at_its_sizes(trial)
    names = [twins.names[side] for s in found for twins in (*s.starts, s.end)]
    own, other = (
        Feed(trial, side, names),
        Feed(trial, 1 - side, (s.end.names[1 - side] for s in found)),
    )
    for stretch in found:
        end = stretch.end
        starts = {twins: own.take(twins.names[side]) for twins in stretch.starts}
        actual, reference = own.take(end.names[side]), other.take(end.names[1 - side])
        try:
            part = Part(trial.sides[1 - side][0], stretch, 1 - side) if starts else None
            alone = part.run(part.feeds(starts, side)) if part else reference
        except GraphError:
            continue
        if side:
            actual = end.as_first(actual, reference.shape)
        else:
            reference, alone = (end.as_first(x, actual.shape) for x in (reference, alone))
        if actual.shape == reference.shape == alone.shape and actual.size:
            yield Measured(stretch, actual, reference, alone)


def errors_of(trials: Sequence[Trial], found: Sequence[Stretch], side: int) -> list[LayerError]:
    """With one graph on trial. Stretches that only copy have no error of their own."""
    computing = [s for s in found if not s.starts or not _only_copies(trials[0], s)]
    errors: dict[Stretch, LayerError] = {}
    for trial in trials:
        for each in measure(trial, computing, side):
            stretch = each.stretch
            accumulated, alone = (
                Noise.of(x, each.actual, stretch.channel_axis) for x in (each.reference, each.alone)
            )
            if before := errors.get(stretch):
                accumulated, alone = before.accumulated + accumulated, before.alone + alone
            errors[stretch] = LayerError(stretch, accumulated, alone)
    return list(errors.values())


def _only_copies(trial: Trial, stretch: Stretch) -> bool:
    return all(
        copies(graph, node) and not is_rounding(node)
        for graph, nodes in zip((trial.a, trial.b), stretch.nodes)
        for node in nodes
    )
