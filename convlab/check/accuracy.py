"""How well a model of lower precision follows another: labels, and signal to noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlab.check.difference import TensorDiff, finite, json_number
from convlab.core.graph import Graph
from convlab.core.op import op_of, role
from convlab.core.tensors import Array
from convlab.support.errors import ConvlabError

_LEAST_VALUES = 16  # of a channel, for its own signal to be measured


@dataclass(frozen=True)
class Thresholds:
    """The least share of labels that must agree, and the least signal to noise, in dB."""

    labels: float = 0.9
    snr: float = 15.0
    channel_snr: float = 10.0

    def __post_init__(self) -> None:
        if not 0 <= self.labels <= 1 or math.isnan(self.snr + self.channel_snr):
            raise ConvlabError(f"expected a share from 0 to 1 and two levels in dB, found {self}")


@dataclass(frozen=True, eq=False)
class OutputAccuracy:
    """`labels` is the share that agree, if the output is or scores labels. A channel's signal is
    its variation around its mean, and its figure is NaN if it has none."""

    title: str
    snr: float | None
    channel_snr: Array
    labels: float | None

    def failures(self, thresholds: Thresholds) -> Iterator[str]:
        if self.labels is not None and self.labels < thresholds.labels:
            share = f"{self.labels:.1%} of the labels of {self.title}"
            yield f"{share} agree, below {thresholds.labels:.0%}"
        if self.snr is not None and self.snr < thresholds.snr:
            level = f"a signal to noise of {self.snr:.1f} dB"
            yield f"{self.title} has {level}, below {thresholds.snr:g}"
        if (self.channel_snr < thresholds.channel_snr).any():
            worst = int(np.nanargmin(self.channel_snr))
            yield (
                f"channel {worst} of {self.title} has a signal to noise of"
                f" {self.channel_snr[worst]:.1f} dB, below {thresholds.channel_snr:g}"
            )

    def __str__(self) -> str:
        figures = [] if self.labels is None else [f"{self.labels:.1%} of the labels agree"]
        figures += [] if self.snr is None else [f"the signal to noise is {self.snr:.1f} dB"]
        return f"For {self.title}, {' and '.join(figures)}."


@dataclass(frozen=True, eq=False)
class Accuracy:
    outputs: tuple[OutputAccuracy, ...]
    thresholds: Thresholds

    @property
    def failures(self) -> list[str]:
        return [text for output in self.outputs for text in output.failures(self.thresholds)]

    def to_dict(self) -> dict[str, Any]:
        outputs = [
            {
                "name": output.title,
                "labels": output.labels,
                "snr": json_number(output.snr),
                "channel_snr": list(map(json_number, output.channel_snr.tolist())),
            }
            for output in self.outputs
        ]
        return {"outputs": outputs, "thresholds": dict(vars(self.thresholds))}


class Tally:
    """The sums behind one output's accuracy, so that no sample's values need be kept."""

    def __init__(self, graph: Graph, tensor: TensorDiff) -> None:
        node = graph.node(tensor.name_a)
        while role(node) == "move" or op_of(node).converts:
            node = graph.node(node.inputs[op_of(node).first_data])
        self._title, self._op = tensor.title, node.op
        self._sums: Any = 0  # of 1, a, a² and the squared error, for each channel
        self._agreeing = self._labels = 0

    def add(self, tensor: TensorDiff) -> None:
        ours, theirs = np.atleast_1d(tensor.a, tensor.b)
        if self._op in ("Softmax", "LogSoftmax") and ours.shape[-1] > 1:
            self._count(ours.argmax(-1) == theirs.argmax(-1))
        elif self._op in ("ArgMax", "ArgMin") or ours.dtype == bool:
            self._count(ours == theirs)
            return
        a, error = (
            finite(ours).astype("float64"),
            tensor.error.astype("float64").reshape(ours.shape),
        )
        sums = np.array(
            [x.reshape(-1, a.shape[-1]).sum(0) for x in (a * 0 + 1, a, a * a, error**2)]
        )
        if np.ndim(self._sums) and self._sums.shape != sums.shape:  # the last axis is a free size
            self._sums, sums = (x.sum(1, keepdims=True) for x in (self._sums, sums))
        self._sums = self._sums + sums

    def _count(self, agree: Array) -> None:
        self._agreeing, self._labels = self._agreeing + int(agree.sum()), self._labels + agree.size

    def result(self) -> OutputAccuracy:
        labels = self._agreeing / self._labels if self._labels else None
        if not np.ndim(self._sums):
            return OutputAccuracy(self._title, None, np.zeros(0), labels)
        cells, total, power, noise = self._sums
        variation = power - total**2 / cells
        # Most classes of a softmax never come up, so its channels say nothing.
        measured = (cells >= _LEAST_VALUES) & (variation > 1e-9 * power) & (labels is None)
        channels = np.where(measured, decibels(variation, noise), np.nan)
        return OutputAccuracy(
            self._title, float(decibels(power.sum(), noise.sum())), channels, labels
        )


@np.errstate(all="ignore")
def decibels(signal: Array, noise: Array) -> Array:
    """The ratio of two powers. Without noise it is infinite."""
    return np.where(noise == 0, np.inf, 10 * np.log10(signal / noise))
