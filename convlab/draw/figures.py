"""Figures for print, drawn by matplotlib without touching pyplot's state."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from convlab.support.browser import require_desktop

require_desktop("matplotlib, which draws figures for print,")

# ruff: noqa: E402
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from convlab.check import Comparison
from convlab.check.accuracy import Accuracy
from convlab.device import Cost, Numerics, Placement
from convlab.device.cost import cost, cost_change
from convlab.draw.accuracy import decibel_axis, is_at_fault, plotted_outputs
from convlab.draw.grids import NEGATIVE, NOT_FINITE, POSITIVE, largest
from convlab.draw.markup import shorten
from convlab.draw.tiles import cell_text
from convlab.draw.values import ValueDiff
from convlab.rewrite import Trace
from convlab.support.errors import ConvlabError, FormatError

_MOST_NUMBERED = 10
_MOST_BARS = 20
_COLOURS = LinearSegmentedColormap.from_list("signed", [NEGATIVE, "white", POSITIVE]).with_extremes(
    bad=NOT_FINITE
)


class _ShownFigure(Figure):
    """A notebook shows a plain Figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def figure(subject: object) -> Figure:
    """A matplotlib Figure of a comparison, a cost, a numeric report, a placement or a trace."""
    match subject:
        case Comparison(accuracy=Accuracy(layers=[_, *_]) as accuracy):
            return _accuracy_figure(subject, accuracy)
        case Comparison():
            return _comparison_figure(subject)
        case Cost():
            return _cost_figure(subject)
        case Numerics():
            return _numerics_figure(subject)
        case Placement():
            return _placement_figure(subject)
        case Trace():
            return _trace_figure(subject)
    raise ConvlabError(
        "expected the result of compare, cost, numeric_verify, place or optimize,"
        f" found a {type(subject).__name__}"
    )


def _panels(count: int, width: float, height: float) -> tuple[Figure, Sequence[Axes]]:
    drawn = _ShownFigure(figsize=(width, height), layout="constrained")
    return drawn, [drawn.add_subplot(1, count, index + 1) for index in range(count)]


def _comparison_figure(comparison: Comparison) -> Figure:
    """The plane in which the worst output differs most, and the histogram of its errors."""
    worst = comparison.worst
    if worst is None or not (worst.a.size and worst.b.size):
        raise FormatError(f"this comparison holds no values to draw. {comparison.summary}")
    diff = ValueDiff(worst)
    planes = diff.planes(diff.worst_choice)
    count = len(planes) + (diff.errors is not None)
    drawn, panels = _panels(count, 3.4 * count, 3.2)
    for index, (title, plane) in enumerate(zip((*diff.titles, "Difference"), planes)):
        axes, limit = panels[index], largest(*(planes[:2] if index < 2 else planes[2:])) or 1.0
        axes.set_title(title, parse_math=False)
        if len(plane) == 1:
            axes.plot(plane[0], color=POSITIVE, marker="." if plane.size < 65 else "")
            axes.set_ylim(-1.1 * limit, 1.1 * limit)
            continue
        image = axes.imshow(plane, cmap=_COLOURS, vmin=-limit, vmax=limit, interpolation="nearest")
        drawn.colorbar(image, shrink=0.7)
        if max(plane.shape) <= _MOST_NUMBERED:
            for (row, column), value in np.ndenumerate(plane):
                axes.text(column, row, cell_text(value), ha="center", va="center", fontsize=7)
    if diff.errors is not None:
        panels[-1].hist(diff.errors[np.isfinite(diff.errors)], 21, color=POSITIVE, log=True)
        panels[-1].set_title("Errors")
    return drawn


def _accuracy_figure(comparison: Comparison, accuracy: Accuracy) -> Figure:
    """Signal to noise by layer, and by channel for the output that fares worst."""
    layers, outputs = accuracy.layers, plotted_outputs(accuracy)[:1]
    drawn, panels = _panels(1 + len(outputs), 6.5 + 4.5 * len(outputs), 3.6)
    alone, accumulated = zip(*((layer.alone.snr, layer.accumulated.snr) for layer in layers))
    failed = [is_at_fault(comparison, layer) for layer in layers]
    top = _decibel_bars(panels[0], alone, failed, accuracy.thresholds.snr, 1, accumulated)
    numbers, worst = range(1, len(layers) + 1), [layer.alone.least_channel_snr for layer in layers]
    panels[0].plot(numbers, np.minimum(accumulated, top), "k.-", label="accumulated")
    panels[0].plot(numbers, worst, "_", color="#e69f00", mew=2, label="worst channel, alone")
    panels[0].set(xlabel="layer", title="Each layer alone")
    drawn.legend(loc="outside lower center", ncols=3, frameon=False)
    for axes, output in zip(panels[1:], outputs):
        limit = accuracy.thresholds.channel_snr if output.labels is None else None
        weak = output.weak_channels(accuracy.thresholds).tolist()
        _decibel_bars(axes, output.channel_snr.tolist(), weak, limit, 0)
        axes.set_xlabel("channel")
        axes.set_title(shorten(output.title, 44), parse_math=False)
    return drawn


def _decibel_bars(
    axes: Axes,
    values: Sequence[float],
    failed: Sequence[bool],
    limit: float | None,
    first: int,
    beside: Sequence[float] = (),
) -> float:
    """A bar without noise reaches the top, which is returned."""
    low, *_, top = decibel_axis([limit or 0, *values, *beside]).ticks
    colours = [NEGATIVE if fails else POSITIVE for fails in failed]
    axes.bar(
        first + np.arange(len(values)), np.clip(values, low, top) - low, bottom=low, color=colours
    )
    if limit is not None and low <= limit <= top:
        axes.axhline(limit, color=NEGATIVE, linestyle="--", label="threshold")
    axes.set(ylim=(low, top), ylabel="signal to noise, in dB")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return top


def _cost_figure(counted: Cost) -> Figure:
    """The costliest nodes."""
    ranked = sorted(counted.nodes.items(), key=lambda row: row[1], reverse=True)[:_MOST_BARS]
    drawn, (left, right) = _panels(2, 9, 1.2 + 0.22 * len(ranked))
    _bars(left, {name: counts.multiply_adds for name, counts in ranked}, "multiply-adds")
    _bars(right, {name: counts.bytes_moved for name, counts in ranked}, "bytes moved")
    right.tick_params(labelleft=False)
    drawn.suptitle(f"The costliest {len(ranked)} of {len(counted.nodes):,} ops")
    return drawn


def _bars(axes: Axes, amounts: Mapping[str, int], unit: str) -> None:
    axes.barh(range(len(amounts)), list(amounts.values()), color=POSITIVE)
    labels = [shorten(name.partition(";")[0], 44) for name in amounts]
    axes.set_yticks(range(len(amounts)), labels, fontsize=8, parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(unit)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter())


def _numerics_figure(numerics: Numerics) -> Figure:
    drawn, (axes,) = _panels(1, 8, 3.4)
    layers, failed = numerics.layers, set(numerics.failed)
    numbers = range(1, len(layers) + 1)
    colours = [NEGATIVE if layer in failed else POSITIVE for layer in layers]
    axes.bar(numbers, [layer.alone.largest for layer in layers], color=colours, label="alone")
    axes.plot(numbers, [layer.accumulated.largest for layer in layers], "k.-", label="accumulated")
    axes.axhline(numerics.tolerance, color=NEGATIVE, linestyle="--", label="tolerance")
    axes.set_yscale("symlog", linthresh=1)
    axes.set(xlabel="layer", ylabel="largest error, in quantization steps")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    drawn.legend(loc="outside upper center", ncols=3, frameon=False)
    return drawn


def _placement_figure(placement: Placement) -> Figure:
    """What each target runs, and what is copied to it."""
    ops = Counter({target.name: 0 for target in placement.targets})
    received = ops.copy()
    for subgraph in placement.subgraphs:
        ops[subgraph.target] += len(subgraph.nodes)
    for transfer in placement.transfers:
        received[placement.subgraphs[transfer.destination].target] += transfer.bytes
    drawn, (left, right) = _panels(2, 8, 1 + 0.4 * len(ops))
    _bars(left, ops, "ops")
    _bars(right, received, "bytes received")
    return drawn


def _trace_figure(trace: Trace) -> Figure:
    """How the cost changes from step to step."""
    totals = np.cumsum([cost(trace.start).total, *map(cost_change, trace.steps)], axis=0)
    drawn, panels = _panels(3, 10, 3)
    for axes, title, counts in zip(panels, ("ops", "multiply-adds", "bytes moved"), totals.T):
        axes.plot(counts, color=POSITIVE, drawstyle="steps-post")
        axes.set(title=title, xlabel="step", ylim=(0, 1.05 * max(counts.max(), 1)))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_formatter(EngFormatter())
    return drawn
