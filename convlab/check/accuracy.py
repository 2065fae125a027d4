"""How well a model of lower precision follows another: labels, and signal to noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlab.check.diagnosis.noise import LayerError, Noise, decibels
from convlab.check.diagnosis.outline import Outline
from convlab.check.difference import TensorDiff, finite, json_number
from convlab.core.graph import Graph
from convlab.core.op import op_of, role
from convlab.core.tensors import Array
from convlab.support.errors import ConvlabError

USUAL_LABELS = 0.9
_LEAST_VALUES = 16  # of a channel, for its own signal to be measured


@dataclass(frozen=True)
class Thresholds:
    """The least share of labels that must agree, and the least signal to noise, in dB.

    By default 0.9 of the labels must agree, in the outputs that are known to hold or score labels.
    A share that is given also holds for the largest channel of any other output, such as logits.
    """

    labels: float | None = None
    snr: float = 15.0
    channel_snr: float = 10.0

    def __post_init__(self) -> None:
        if self.labels is not None and not 0 <= self.labels <= 1:
            raise ConvlabError(f"expected a share of labels from 0 to 1, found {self.labels:g}")
        if math.isnan(self.snr) or math.isnan(self.channel_snr):
            raise ConvlabError("expected a signal to noise in decibels, found NaN")


@dataclass(frozen=True, eq=False)
class OutputAccuracy:
    """`labels` is the share that agree, if the output is or scores labels.

    Any other output may hold scores too, so `largest_channel` is the share of cells in which the
    same channel is largest. A channel's signal is its variation around its mean, and its figure is
    NaN if it has none.
    """

    title: str
    snr: float | None
    channel_snr: Array
    labels: float | None
    largest_channel: float | None = None

    @property
    def worst_channel(self) -> int | None:
        return None if np.isnan(self.channel_snr).all() else int(np.nanargmin(self.channel_snr))

    def weak_channels(self, thresholds: Thresholds) -> Array:
        """Most classes never come up, so the channels of labels are held to nothing."""
        return (self.channel_snr < thresholds.channel_snr) & (self.labels is None)

    def failures(self, thresholds: Thresholds) -> Iterator[str]:
        given = thresholds.labels is not None
        share = self.largest_channel if given and self.labels is None else self.labels
        least = USUAL_LABELS if thresholds.labels is None else thresholds.labels
        if share is not None and share < least:
            yield f"{share:.1%} of the labels of {self.title} agree, below {100 * least:g}%"
        if self.snr is not None and self.snr < thresholds.snr:
            level = f"a signal to noise of {self.snr:.1f} dB"
            yield f"{self.title} has {level}, below {thresholds.snr:g}"
        if (worst := self.worst_channel) is not None and self.weak_channels(thresholds)[worst]:
            yield (
                f"channel {worst} of {self.title} has a signal to noise of"
                f" {self.channel_snr[worst]:.1f} dB, below {thresholds.channel_snr:g}"
            )

    def __str__(self) -> str:
        figures = [] if self.labels is None else [f"{self.labels:.1%} of the labels agree"]
        if self.snr is not None:
            level = f"the signal to noise is {self.snr:z.1f} dB"
            figures.append(level if self.snr < math.inf else "there is no noise")
        return f"For {self.title}, {' and '.join(figures) or 'there are no values'}."


@dataclass(frozen=True, eq=False)
class Accuracy:
    """The figures of each output and, for two whole models, of each pair of layers."""

    outputs: tuple[OutputAccuracy, ...]
    thresholds: Thresholds
    layers: tuple[LayerError, ...] = ()

    @property
    def failures(self) -> list[str]:
        return [text for output in self.outputs for text in output.failures(self.thresholds)]

    def output_rows(self) -> list[tuple[str, ...]]:
        """The headings and a row for each output, without the columns that none has."""
        rows = [("output", "labels agree", "same largest channel", "SNR", "worst channel")]
        for output in self.outputs:
            labels, largest = (
                "" if share is None else f"{share:.1%}"
                for share in (output.labels, output.largest_channel)
            )
            whole = "" if output.snr is None else in_decibels(output.snr)
            rows.append((output.title, labels, largest, whole, _worst(output.channel_snr)))
        return list(zip(*(column for column in zip(*rows) if any(column[1:]))))

    def layer_rows(self) -> list[tuple[str, ...]]:
        """The headings and a row for each layer."""
        rows = [
            (
                layer.label,
                in_decibels(layer.alone.snr),
                _worst(layer.alone.channel_snr),
                in_decibels(layer.accumulated.snr),
            )
            for layer in self.layers
        ]
        return [("layer", "SNR alone", "worst channel", "SNR accumulated"), *rows]

    def to_dict(self) -> dict[str, Any]:
        outputs = [
            {
                "name": output.title,
                "labels": output.labels,
                "largest_channel": output.largest_channel,
                **_figures(output),
            }
            for output in self.outputs
        ]
        layers = [
            {
                "names": list(layer.names),
                "alone": _figures(layer.alone),
                "accumulated": _figures(layer.accumulated),
            }
            for layer in self.layers
        ]
        thresholds = {name: json_number(least) for name, least in vars(self.thresholds).items()}
        return {"outputs": outputs, "layers": layers, "thresholds": thresholds}


def in_decibels(snr: float) -> str:
    if math.isnan(snr):
        return "no signal"
    return "exact" if snr == math.inf else f"{snr:z.1f} dB"


def _worst(channel_snr: Array) -> str:
    if len(channel_snr) < 2 or not (channel_snr < math.inf).any():
        return ""
    return f"{in_decibels(np.nanmin(channel_snr))} ({np.nanargmin(channel_snr)})"


def _figures(measured: OutputAccuracy | Noise) -> dict[str, Any]:
    channels = list(map(json_number, measured.channel_snr.tolist()))
    return {"snr": json_number(measured.snr), "channel_snr": channels}


class Tally:
    """The sums behind one output's accuracy, so that no sample's values need be kept."""

    def __init__(self, graph: Graph, tensor: TensorDiff) -> None:
        node = graph.node(tensor.name_a)
        while role(node) == "move" or op_of(node).converts:
            node = graph.node(node.inputs[op_of(node).first_data])
        self._title = tensor.title
        self._are_scores = node.op in ("Softmax", "LogSoftmax")
        self._are_labels = node.op in ("ArgMax", "ArgMin") or tensor.a.dtype == bool
        self._axis = Outline(graph, [tensor.name_a]).channel_axis.get(tensor.name_a, -1)
        self._sums: Any = 0  # of 1, a, a² and the squared error, for each channel
        self._agreeing = self._compared = 0

    def add(self, tensor: TensorDiff) -> None:
        ours, theirs, error = (
            np.moveaxis(np.atleast_1d(x), self._axis, -1)
            for x in (tensor.a, tensor.b, tensor.error)
        )
        if self._are_labels:
            self._count(ours == theirs)
            return
        if not ours.size:
            return
        if ours.shape[-1] > 1:
            self._count(ours.argmax(-1) == theirs.argmax(-1))
        a = finite(ours).astype("float64")
        terms = np.ones_like(a), a, a * a, error.astype("float64") ** 2
        sums = np.array([x.reshape(-1, a.shape[-1]).sum(0) for x in terms])
        if np.ndim(self._sums) and self._sums.shape != sums.shape:  # the last axis is a free size
            self._sums, sums = (x.sum(1, keepdims=True) for x in (self._sums, sums))
        self._sums = self._sums + sums

    def _count(self, agree: Array) -> None:
        self._agreeing += int(agree.sum())
        self._compared += agree.size

    def result(self) -> OutputAccuracy:
        share = self._agreeing / self._compared if self._compared else None
        shares = (share, None) if self._are_labels or self._are_scores else (None, share)
        if not np.ndim(self._sums):
            return OutputAccuracy(self._title, None, np.zeros(0), *shares)
        cells, total, power, noise = self._sums
        variation = power - total**2 / cells
        measured = (cells >= _LEAST_VALUES) & (variation > 1e-9 * power)
        channels = np.where(measured, decibels(variation, noise), np.nan)
        snr = float(decibels(power.sum(), noise.sum()))
        return OutputAccuracy(self._title, snr, channels, *shares)
