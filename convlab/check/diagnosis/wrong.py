"""Finding the first layer that computes something else than its twin, on whatever data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from convlab.check.diagnosis.alignment import Twins
from convlab.check.diagnosis.parts import Part
from convlab.check.diagnosis.stretches import Stretch, with_starts
from convlab.check.difference import distance, finite
from convlab.check.trial import Trial
from convlab.core.tensors import Array
from convlab.support.errors import GraphError

MARGIN = 3  # times the most that redrawn rounding has moved a result
_MOST_DRAWS = 8
_ENOUGH_CELLS = 8  # of a channel; some factor fits any single one


def rms(values: Array) -> float:
    flat = values.ravel()
    return float(np.sqrt(np.einsum("i,i", flat, flat, dtype="float64") / max(flat.size, 1)))


@dataclass(frozen=True)
class Gain:
    """For each channel, how many times as large a tensor is in the second graph, and since where.

    Cross-layer equalization scales channels so, and the next layer takes the factors out again.
    """

    factors: Array
    origin: Stretch
    slack: float  # how far rounding may have put them off


class Contest:
    """Both parts of a stretch, run on the values that the second graph starts it with."""

    def __init__(
        self,
        trial: Trial,
        stretch: Stretch,
        starts: Mapping[Twins, Array],
        gains: Mapping[Twins, Gain] | None = None,
    ) -> None:
        self.stretch, self._given = stretch, (trial, starts, gains)
        self.parts = Part(trial.a, stretch, 0), Part(trial.b, stretch, 1)
        self.feeds = [part.feeds(starts, 1) for part in self.parts]
        self.slack = 0.0
        for twins, gain in (gains or {}).items():
            self.feeds[0][twins.a] = self.feeds[0][twins.a] / gain.factors
            self.slack = max(self.slack, gain.slack)
        self.ours = self.parts[0].run(self.feeds[0])
        self.theirs = stretch.end.as_first(self.parts[1].run(self.feeds[1]), self.ours.shape)
        self.explained = 0.0

    def _moved(self, draw: int) -> float:
        """How far the results move when the rounding of their constants is drawn anew."""
        rng, moved = np.random.default_rng(draw), 0.0
        for part, feeds, before in zip(self.parts, self.feeds, (self.ours, self.theirs)):
            after = part.run(part.redrawn(feeds, rng))
            after = self.stretch.end.as_first(after, before.shape) if part.side else after
            moved += rms(finite(distance(before, after)))
        return moved

    def agrees(self, factors: Array | None = None) -> bool:
        """Whether rounding explains the difference, within the range that both results can hold."""
        if self.ours.shape != self.theirs.shape:
            return False
        ours, theirs = self.ours if factors is None else self.ours * factors, self.theirs
        for grid in filter(None, (part.end_grid for part in self.parts)):
            ours, theirs = (np.clip(x, grid.low.min(), grid.high.max()) for x in (ours, theirs))
        error = rms(distance(ours, theirs))
        precision = max(part.precision for part in self.parts) if ours.dtype.kind == "f" else 0
        floor = (2 * precision + self.slack) * rms(finite(theirs))
        for draw in range(_MOST_DRAWS):
            if error <= floor + self.explained:
                break
            self.explained = max(self.explained, MARGIN * self._moved(draw))
        return error <= floor + self.explained

    def _on_other_values(self) -> "Contest":
        (trial, starts, gains), rng = self._given, np.random.default_rng(0)
        shaken = {
            twins: x * rng.uniform(0.5, 1.5, x.shape).astype(x.dtype) if x.dtype.kind == "f" else x
            for twins, x in starts.items()
        }
        return Contest(trial, self.stretch, shaken, gains)

    def gain(self, origin: Stretch) -> Gain | None:
        """The positive factors for each channel that make the results agree, if there are any."""
        if self.ours.shape != self.theirs.shape or self.ours.dtype.kind != "f":
            return None
        channels = self.stretch.channel_axis % max(self.ours.ndim, 1)
        cells = tuple(axis for axis in range(self.ours.ndim) if axis != channels)
        ours, theirs = finite(self.ours), finite(self.theirs)
        overlap, power = ((ours * x).sum(cells, "float64", keepdims=True) for x in (theirs, ours))
        factors = np.where(overlap > 0, overlap / np.maximum(power, 1e-300), 1).astype(ours.dtype)
        if not self.agrees(factors):
            return None
        if ours.size < _ENOUGH_CELLS * factors.size and not self._on_other_values().agrees(factors):
            return None
        return Gain(factors, origin, self.explained / (rms(theirs) or 1))


def first_wrong(trial: Trial, stretches: Sequence[Stretch]) -> Stretch | None:
    """Each stretch is judged alone, so it does not matter whether the outputs show its fault."""
    gains: dict[Twins, Gain] = {}
    for stretch, starts in with_starts(trial, [s for s in stretches if s.starts]):
        scaled = {twins: gains[twins] for twins in starts if twins in gains}
        try:
            contest = Contest(trial, stretch, starts, scaled)
            if contest.agrees():
                continue
            # If it is right as it stands, it only fails to take out an earlier one's factors.
            innocent = scaled and Contest(trial, stretch, starts).agrees()
        except GraphError:  # it cannot be run alone
            continue
        culprit = next(iter(scaled.values())).origin if innocent else stretch
        if stretch.is_output or not (gain := contest.gain(culprit)):
            return first_wrong(trial, culprit.inner) or culprit
        gains[stretch.end] = gain
    return None
