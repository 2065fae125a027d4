"""Signal to noise for each layer and channel, over a data set."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from convlab.check.diagnosis.grids import grid_made_by, grid_of, is_rounding
from convlab.check.diagnosis.outline import copies
from convlab.check.diagnosis.parts import Part
from convlab.check.diagnosis.steps import Steps
from convlab.check.diagnosis.stretches import Feed, Stretch, at_its_sizes
from convlab.check.difference import distance, finite
from convlab.check.trial import Pair, Trial
from convlab.core.graph import Graph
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

    @property
    def least_channel_snr(self) -> float:
        return float(np.fmin.reduce(self.channel_snr))


@dataclass(frozen=True, eq=False)
class LayerError:
    """For `alone` both layers start from the same values, and for `accumulated` from their own."""

    stretch: Stretch
    accumulated: Noise
    alone: Noise
    steps: Steps | None  # if the layer on trial rounds its result

    def __add__(self, other: "LayerError") -> "LayerError":
        steps = self.steps + other.steps if self.steps and other.steps else None
        noises = self.accumulated + other.accumulated, self.alone + other.alone
        return LayerError(self.stretch, *noises, steps)

    @property
    def names(self) -> Pair:
        return self.stretch.end.names

    @property
    def label(self) -> str:
        """The converter joins the names of all that it fused; the first is enough."""
        return self.stretch.end.b.split(";")[0]


def rounded_sides(trial: Trial) -> list[int]:
    """The graphs that round anything to a grid, the second first."""
    graphs = {1: trial.b, 0: trial.a}
    return [side for side, g in graphs.items() if any(grid_made_by(g, node) for node in g.nodes)]


def errors_of(trials: Sequence[Trial], found: Sequence[Stretch], side: int) -> list[LayerError]:
    """With one graph on trial. Stretches that only copy have no error of their own."""
    computing = [s for s in found if not s.starts or not _only_copies(trials[0], s)]
    errors: dict[Stretch, LayerError] = {}
    part_of = cache(Part)
    for trial in trials:
        for error in _measured(at_its_sizes(trial), computing, side, part_of):
            before = errors.get(error.stretch)
            errors[error.stretch] = before + error if before else error
    return list(errors.values())


def _measured(
    trial: Trial,
    found: Sequence[Stretch],
    side: int,
    part_of: Callable[[Graph, Stretch, int], Part],
) -> Iterator[LayerError]:
    """Those stretches that both graphs start and end with the same shapes, and that run alone.

    `reference` is the other graph's tensor, and `alone` what that would be, unrounded, if it
    started from the same values as `actual`.
    """
    own = Feed(trial, side, (twins.names[side] for s in found for twins in (*s.starts, s.end)))
    other = Feed(trial, 1 - side, (s.end.names[1 - side] for s in found))
    for stretch in found:
        end = stretch.end
        starts = {twins: own.take(twins.names[side]) for twins in stretch.starts}
        actual, reference = own.take(end.names[side]), other.take(end.names[1 - side])
        try:
            part = part_of(trial.sides[1 - side][0], stretch, 1 - side) if starts else None
            alone = part.run(part.feeds(starts, side)) if part else reference
        except GraphError:
            continue
        grid = grid_of(trial.sides[side][0], end.names[side])
        if side:
            if grid and (end.order or actual.shape != reference.shape):
                grid = grid.for_any_layout()
            actual = end.as_first(actual, reference.shape)
        else:
            reference, alone = (end.as_first(x, actual.shape) for x in (reference, alone))
        if actual.shape == reference.shape == alone.shape and actual.size:
            noises = [Noise.of(x, actual, stretch.channel_axis) for x in (reference, alone)]
            steps = Steps.of(grid, actual, alone, reference) if grid else None
            yield LayerError(stretch, noises[0], noises[1], steps)


def _only_copies(trial: Trial, stretch: Stretch) -> bool:
    return all(
        copies(graph, node) and not is_rounding(node)
        for graph, nodes in zip((trial.a, trial.b), stretch.nodes)
        for node in nodes
    )
