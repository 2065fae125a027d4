"""How two arrays differ, and by how much they may."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from convlab.core.tensors import Array, Index, Quantization, format_shape
from convlab.support.errors import ConvlabError

_LONG_NAME = 60


@dataclass(frozen=True)
class Tolerance:
    """Elements agree if |a − b| ≤ absolute + relative · |a| + steps · the quantization step."""

    absolute: float = 0.0
    relative: float = 0.0
    steps: float = 0.0

    def __post_init__(self) -> None:
        if not all(0 <= part < math.inf for part in vars(self).values()):
            raise ConvlabError(f"expected a finite tolerance of 0 or more, found {self}")

    def allowed(self, a: Array, step: Array | float) -> Array:
        bound = self.absolute + self.relative * np.abs(finite(a)) + self.steps * step
        return np.asarray(bound)

    def __str__(self) -> str:
        units = {"absolute": self.absolute, "relative": self.relative, "steps": self.steps}
        return " + ".join(f"{value:g} {unit}" for unit, value in units.items() if value) or "0"


def real_values(stored: Array, quant: Quantization | None) -> Array:
    return quant.dequantize(stored) if quant else stored


def finite(values: Array) -> Array:
    """The values as floats, with 0 for NaN and infinity."""
    floats = values if values.dtype in (np.float32, np.float64) else values.astype("float64")
    usable = np.isfinite(floats)
    return floats if usable.all() else np.where(usable, floats, 0)


def distance(a: Array, b: Array) -> Array:
    """|a − b|, in which NaN equals NaN and is infinitely far from everything else."""
    if a.dtype.kind in "iu" and a.dtype == b.dtype:  # floats cannot tell large integers apart
        return np.asarray((np.maximum(a, b) - np.minimum(a, b)).astype(f"u{a.itemsize}"), "float64")
    with np.errstate(all="ignore"):
        gap = np.asarray(np.abs(np.subtract(a, b, dtype=np.result_type(a, b, "float32"))))
    if (unordered := np.isnan(gap)).any():
        same = (a == b) | (np.isnan(a) & np.isnan(b))
        return np.where(unordered, np.where(same, 0, np.inf), gap)
    return gap


def json_number(value: float | None) -> float | str | None:
    """JSON has no NaN or infinity, so those become text."""
    return value if value is None or math.isfinite(value) else str(value)


def _brief(name: str) -> str:
    """The converter joins the names of all that it fused, which can fill several lines."""
    return f"{name.partition(';')[0]};…" if ";" in name and len(name) > _LONG_NAME else name


@dataclass(frozen=True, eq=False, repr=False)
class TensorDiff:
    """A tensor of each graph, as real values. `allowed` is the tolerance of each element.

    `step` is the quantization step, if either tensor has one. If the shapes differ there are no
    errors to measure, and the figures are None.
    """

    name_a: str
    name_b: str
    a: Array
    b: Array
    allowed: Array | float = 0.0
    step: Array | float | None = None

    @property
    def same_shape(self) -> bool:
        return self.a.shape == self.b.shape

    @cached_property
    def error(self) -> Array:
        """|a − b| for each element; empty if the shapes differ."""
        return distance(self.a, self.b) if self.same_shape else np.zeros(0)

    @cached_property
    def wrong(self) -> Array:
        """Which elements differ by more than their tolerance."""
        return np.asarray(self.error > (self.allowed if self.same_shape else 0))

    @property
    def agrees(self) -> bool:
        return self.same_shape and not self.wrong.any()

    @cached_property
    def identical(self) -> bool:
        return self.same_shape and not self.error.any()

    @property
    def gap(self) -> float:
        """How unlike the two tensors are, from 0 to 1; 2 if even their shapes differ."""
        if not self.same_shape:
            return 2
        size = np.abs(finite(self.a)).sum() + np.abs(finite(self.b)).sum()
        return float(finite(self.error).sum() / (size or 1))

    @property
    def max_absolute(self) -> float | None:
        return float(self.error.max(initial=0)) if self.same_shape else None

    @property
    def max_relative(self) -> float | None:
        """The largest error of an element relative to the greater of its two values."""
        if not self.same_shape:
            return None
        size = np.maximum(np.abs(finite(self.a)), np.abs(finite(self.b)))
        return float((self.error / np.where(size > 0, size, 1)).max(initial=0))

    @property
    def max_steps(self) -> float | None:
        if self.step is None or not self.same_shape:
            return None
        return float(np.max(self.error / self.step, initial=0))

    @property
    def share(self) -> float | None:
        """The share of elements that differ by more than their tolerance."""
        return float(self.wrong.sum() / max(self.a.size, 1)) if self.same_shape else None

    @property
    def first(self) -> Index | None:
        """The first element that differs by more than its tolerance."""
        return self._largest(self.wrong)

    @property
    def worst(self) -> Index | None:
        """The element with the largest error, of those beyond their tolerance if there are any."""
        return self._largest(np.where(self.wrong, self.error, 0)) or self._largest(self.error)

    def _largest(self, values: Array) -> Index | None:
        if not values.any():
            return None
        return tuple(map(int, np.unravel_index(values.argmax(), values.shape)))

    @property
    def title(self) -> str:
        names = dict.fromkeys(map(_brief, (self.name_a, self.name_b)))
        return " against ".join(map(repr, names))

    def __repr__(self) -> str:
        shapes = (
            f"{self.title}: shapes {format_shape(self.a.shape)} and {format_shape(self.b.shape)}"
        )
        if not self.same_shape:
            return f"{shapes} differ"
        steps = "" if self.step is None else f" ({self.max_steps:.3g} quantization steps)"
        text = (
            f"{shapes}, largest error {self.max_absolute:.3g} absolute{steps} and"
            f" {self.max_relative:.3g} relative, "
        )
        if self.agrees and (unequal := np.count_nonzero(self.error)):
            return f"{text}{unequal:,} of {self.a.size:,} elements differ, all within tolerance"
        share = 100 * (self.share or 0)
        text += f"{self.wrong.sum():,} of {self.a.size:,} elements ({share:.3g}%) differ"
        if (at := self.first) is None:
            return text
        return f"{text}, the first at {list(at)}: {self.a[at]:.7g} against {self.b[at]:.7g}"

    def to_dict(self) -> dict[str, Any]:
        figures = ("max_absolute", "max_relative", "max_steps", "share")
        return {
            "names": [self.name_a, self.name_b],
            "shapes": [list(self.a.shape), list(self.b.shape)],
            "agrees": self.agrees,
            **{name: json_number(getattr(self, name)) for name in figures},
            "first": None if self.first is None else list(self.first),
            "worst": None if self.worst is None else list(self.worst),
        }
