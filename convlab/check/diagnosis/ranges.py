"""Finding the first layer whose quantization does not suit the data, and what is wrong with it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from convlab.check.diagnosis.alignment import Twins
from convlab.check.diagnosis.anatomy import Anatomy
from convlab.check.diagnosis.grids import Grid, grid_made_by
from convlab.check.diagnosis.noise import LayerError, Noise
from convlab.check.diagnosis.outline import data_inputs, data_readers
from convlab.check.diagnosis.parts import Part
from convlab.check.diagnosis.stretches import Stretch, at_its_sizes, with_starts
from convlab.check.difference import finite
from convlab.check.trial import Trial
from convlab.core.graph import Graph
from convlab.core.op import OPS, role
from convlab.core.tensors import Array
from convlab.support.text import count

_RUINED = 15  # dB. A layer in 8 bits has 25 to 45 of its own.
_HARM = 10  # dB that a lost channel must cost a later layer
_MOST_OF = 6  # dB: noise that is no further below the whole is a main part of it
_UNLIKE = 16  # times as large as another channel, which leaves that four bits fewer


def first_ruined(errors: Sequence[LayerError]) -> LayerError | None:
    """The first layer that by itself drowns its result, or channels of it that matter, in noise."""
    downstream: dict[Twins, float] = defaultdict(lambda: math.inf)  # at the sound layers after it
    for error in errors:
        for start in error.stretch.starts if error.alone.snr > _RUINED else ():
            downstream[start] = min(downstream[start], error.accumulated.snr)
    for error in errors:
        # Both graphs may round alike, and then nothing accumulates.
        if max(error.alone.snr, error.accumulated.snr) < _RUINED:
            return error
        if (np.maximum(error.alone.channel_snr, error.accumulated.channel_snr) < _RUINED).any():
            harms = downstream[error.stretch.end] < min(_RUINED, error.accumulated.snr - _HARM)
            if harms or (error.stretch.is_output and not _saturates(error.stretch)):
                return error
    return None


def _saturates(stretch: Stretch) -> bool:
    """Whether an activation may have all but silenced a channel, as it does a rare class."""
    ops = (
        op for nodes in stretch.nodes for n in nodes for op in (n.op, *n.attrs.get("fused_ops", ()))
    )
    return any(op in OPS and OPS[op].saturates for op in ops)


def range_cause(trials: Sequence[Trial], error: LayerError, side: int) -> str:
    """What makes most of a layer's own noise: one of its grids, or that of its weights."""
    trials, stretch, which = (
        list(map(at_its_sizes, trials)),
        error.stretch,
        ("first", "second")[side],
    )
    graph, tallies = trials[0].sides[side][0], dict[str, _Tally]()
    axis = -stretch.channel_axis if side and stretch.end.order else stretch.channel_axis
    for trial in trials:
        for name, grid, values in _unrounded(trial, stretch, side):
            tally = _Tally.of(grid, finite(values), axis)
            tallies[name] = tallies[name] + tally if name in tallies else tally
    for name, tally in tallies.items():
        if _accounts_for(tally.noise, error.alone):
            is_end = name == stretch.end.names[side]
            return _grid_cause(graph, name, tally, f"{name!r} in " * (not is_end) + f"the {which}")
    if stretch.starts and (weights := _weights_cause(Part(graph, stretch, side), which)):
        return weights
    return (
        f"the {which}'s arithmetic leaves this layer {error.alone.snr:z.0f} dB of signal to noise"
    )


def _accounts_for(part: Noise, whole: Noise) -> bool:
    if whole.snr < _RUINED:
        return part.snr < whole.snr + _MOST_OF
    return part.least_channel_snr < whole.least_channel_snr + _MOST_OF


def _unrounded(trial: Trial, stretch: Stretch, side: int) -> Iterator[tuple[str, Grid, Array]]:
    """Each grid of one graph's stretch, with the values that it is asked to hold."""
    graph, end = trial.sides[side][0], stretch.end.names[side]
    if not stretch.starts:
        if grid := grid_made_by(graph, graph.node(end)):
            yield end, grid, trial.values(1 - side, [stretch.end.names[1 - side]])[0]
        return
    part = Part(graph, stretch, side)
    ((_, starts),) = with_starts(trial, [stretch], side)
    for name, grid in part.grids.items():
        yield name, grid, part.run(part.feeds(starts, side), name)


@dataclass(frozen=True, eq=False)
class _Tally:
    """How values fare on a grid."""

    grid: Grid
    noise: Noise
    clipping: float  # the part of the squared error that clipping makes
    outside: int
    cells: int
    low: float
    high: float

    @staticmethod
    def of(grid: Grid, values: Array, axis: int) -> "_Tally":
        beyond = np.abs(values - grid.clipped(values))
        noise = Noise.of(values, grid.rounded(values), axis if values.ndim > 2 else -1)
        clipping, outside = (
            float(np.square(beyond, dtype="float64").sum()),
            int((beyond > grid.step).sum()),
        )
        return _Tally(grid, noise, clipping, outside, values.size, values.min(), values.max())

    def __add__(self, other: "_Tally") -> "_Tally":
        return _Tally(
            self.grid,
            self.noise + other.noise,
            self.clipping + other.clipping,
            self.outside + other.outside,
            self.cells + other.cells,
            min(self.low, other.low),
            max(self.high, other.high),
        )


def _grid_cause(graph: Graph, name: str, tally: _Tally, subject: str) -> str:
    low, high, step = tally.grid.low.min(), tally.grid.high.max(), tally.grid.step.max()
    held, needed = f"{low:z.3g} to {high:z.3g}", f"{tally.low:z.3g} to {tally.high:z.3g}"
    if 2 * tally.clipping > tally.noise.error.sum():
        share = f"{100 * tally.outside / tally.cells:.3g}%"
        # Half of the range lies where no value does, and would hold most of what is clipped.
        unused = max(tally.low - low, high - tally.high)
        if 2 * unused > high - low and tally.high - tally.low < 2 * (high - low):
            return (
                f"a wrong zero point: {subject} holds {held}, which is wide enough but in the wrong"
                f" place for values of {needed}, so {share} of them are clipped"
            )
        return f"clipping: {subject} holds {held}, but {share} of the values of {needed} do not fit"
    left = f"{count(round((tally.high - tally.low) / step) + 1, 'level')} for values of {needed}"
    for reader in data_readers(graph, name):
        others = [other for other in data_inputs(graph, reader) if other != name]
        if (
            role(reader) == "move"
            and others
            and graph.type(name).quant == graph.type(reader.output).quant
        ):
            return (
                f"one scale for unlike channels: {subject} shares its range of {held} with"
                f" {others[0]!r} in {reader.op}, which leaves {left}"
            )
    if tally.noise.snr > _RUINED:
        quiet, loud = int(np.nanargmin(tally.noise.channel_snr)), int(tally.noise.signal.argmax())
        return (
            f"one scale for unlike channels: {subject} has steps of {step:.3g} to hold channel"
            f" {loud}, which leaves channel {quiet} {tally.noise.channel_snr[quiet]:z.0f} dB"
        )
    return f"a range far too wide: {subject} holds {held}, which leaves {left}"


def _weights_cause(part: Part, which: str) -> str:
    layer = Anatomy(part)
    if not layer.weights_name:
        return ""
    weights = layer.weights({})
    steps = layer.weights(part.rounded_up()) - weights
    if not (step := steps.max()):
        return ""
    reach = np.abs(weights).reshape(-1, weights.shape[-1]).max(0) / step
    if np.allclose(steps, step, rtol=0.01) and reach.max() > _UNLIKE * reach.min():
        return (
            f"one scale for unlike channels: the {which}'s weights reach {reach.max():.0f} steps on"
            f" channel {reach.argmax()}, but only {reach.min():.0f} on channel {reach.argmin()}"
        )
    return f"the {which}'s weights, in steps of up to {step:.3g}, are too coarse for this data"
