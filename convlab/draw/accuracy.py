"""Signal to noise for each output, channel and layer, as plots and tables."""

import math
from collections.abc import Iterable

import numpy as np

from convlab.check import Comparison
from convlab.check.accuracy import Accuracy, OutputAccuracy, in_decibels
from convlab.check.diagnosis.noise import LayerError
from convlab.draw import cards
from convlab.draw.bars import Axis, Bar, bar_plot
from convlab.draw.markup import Html, h, join, note, shorten, table

_MOST_PLOTS = 4
_MOST_BARS = 256
_NAME_LETTERS = 48
_HIGHEST = 100  # dB; beyond this there is nothing to tell apart


def decibel_axis(values: Iterable[float]) -> Axis:
    usable = [value for value in values if math.isfinite(value)]
    low, high = (
        max(min([0, *(value - 2 for value in usable)]), -40),
        min(max([40, *usable]), _HIGHEST),
    )
    step = 10 if high - low <= 60 else 20
    return Axis(range(step * math.floor(low / step), step * (int(high / step) + 2), step))


def is_at_fault(comparison: Comparison, layer: LayerError) -> bool:
    found = comparison.divergence
    return found is not None and layer.names == (found.tensor.name_a, found.tensor.name_b)


def layer_plot(comparison: Comparison, accuracy: Accuracy) -> Html:
    layers = accuracy.layers
    bars = [
        Bar(
            layer.alone.snr,
            f"{layer.label}: {in_decibels(layer.alone.snr)} alone",
            is_at_fault(comparison, layer),
            [node.name for node in layer.stretch.nodes[1]],
        )
        for layer in layers
    ]
    line = [layer.accumulated.snr for layer in layers]
    dashes = [layer.alone.least_channel_snr for layer in layers]
    key = {
        "bars": "alone",
        "dashes": "its worst channel",
        "line": "accumulated",
        "limit": "threshold for an output",
    }
    limit = accuracy.thresholds.snr
    axis = decibel_axis([limit, *line, *(bar.value for bar in bars)])
    return bar_plot("signal to noise by layer", axis, bars, key, limit, line, dashes)


def channel_plot(accuracy: Accuracy, output: OutputAccuracy) -> Html:
    """Of very many channels, the worst ones."""
    figures, weak = output.channel_snr, output.weak_channels(accuracy.thresholds)
    shown = np.sort(np.argsort(figures)[:_MOST_BARS])
    bars = [Bar(figures[at], f"channel {at}: {in_decibels(figures[at])}", weak[at]) for at in shown]
    key = {"bars": "channel" if len(shown) == len(figures) else f"the worst {len(shown)} channels"}
    limit = accuracy.thresholds.channel_snr if output.labels is None else None
    key |= {} if limit is None else {"limit": "threshold for a channel"}
    axis = decibel_axis([limit or 0, *figures[shown]])
    return bar_plot("signal to noise by channel", axis, bars, key, limit, first=0, size=(720, 130))


def plotted_outputs(accuracy: Accuracy) -> list[OutputAccuracy]:
    """Those that have channels to tell apart; the ones that fail come first."""
    several = (o for o in accuracy.outputs if (~np.isnan(o.channel_snr)).sum() > 1)
    return sorted(several, key=lambda o: not any(o.failures(accuracy.thresholds)))[:_MOST_PLOTS]


def _name(name: str) -> Html:
    return h("code", shorten(name, _NAME_LETTERS), title=name)


def _output_table(accuracy: Accuracy) -> Html:
    head, *rows = accuracy.output_rows()
    shown, rest = cards.capped(rows)
    return join(table(head, ((_name(name), *cells) for name, *cells in shown), "cl-numbers"), rest)


def _layer_table(comparison: Comparison, accuracy: Accuracy) -> Html:
    """In execution order. Of a long model, the layers with the most noise of their own."""
    (head, *rows), layers = accuracy.layer_rows(), accuracy.layers
    ranked = sorted(
        range(len(rows)),
        key=lambda at: (not is_at_fault(comparison, layers[at]), layers[at].alone.snr),
    )
    shown, rest = cards.capped(ranked)

    def row(at: int) -> tuple[object, ...]:
        name, *figures = rows[at]
        blamed = is_at_fault(comparison, layers[at]) and (" ", cards.badge("bad", "at fault"))
        return join(h("span.cl-note", f"{at + 1} "), _name(name), blamed), *figures

    return join(table(head, map(row, sorted(shown)), "cl-numbers"), rest)


def accuracy_report(comparison: Comparison) -> Html:
    """Nothing, unless the two models are of different precision."""
    if not (accuracy := comparison.accuracy):
        return Html()
    channels = (
        (h("h5", "Signal to noise by channel, in dB: ", _name(o.title)), channel_plot(accuracy, o))
        for o in plotted_outputs(accuracy)
    )
    layers = bool(accuracy.layers) and (
        h("h5", "Signal to noise by layer, in dB"),
        layer_plot(comparison, accuracy),
        h(
            "details",
            h("summary", "The figures of each layer"),
            _layer_table(comparison, accuracy),
            note("Alone, both layers start from the same values."),
        ),
    )
    return join(bool(accuracy.outputs) and _output_table(accuracy), layers, channels)
