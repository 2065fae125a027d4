"""The difference between two tensors' values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convlab.check import TensorDiff
from convlab.core.tensors import Array, format_shape
from convlab.draw.grids import heatmap, histogram, largest, line_plot, scale_bar
from convlab.draw.markup import Html, columns, h, join, note
from convlab.draw.planes import Index, Plane
from convlab.support.text import number


@dataclass(frozen=True, eq=False)
class ValueDiff:
    """A way to look at two tensors, whose shapes may differ."""

    tensor: TensorDiff
    channels_first: bool = False
    titles: tuple[str, str] = ("Before", "After")

    @property
    def plane(self) -> Plane:
        return Plane.of(self.tensor.a.shape, self.channels_first)

    @cached_property
    def errors(self) -> Array | None:
        """The second minus the first."""
        a, b, error = self.tensor.a, self.tensor.b, self.tensor.error
        return np.where(b < a, -error, error) if self.tensor.same_shape else None

    @cached_property
    def worst(self) -> Index | None:
        return self.tensor.worst

    @property
    def worst_choice(self) -> dict[str, int]:
        """The selectors that show the worst element."""
        return self.plane.choice(self.worst) if self.worst else {}

    def planes(self, chosen: Mapping[str, int]) -> list[Array]:
        """The chosen plane of before, of after and, if the shapes agree, of their difference."""
        found = []
        for array in (self.tensor.a, self.tensor.b, self.errors):
            if array is not None:
                plane = Plane.of(array.shape, self.channels_first)
                found.append(plane.take(array, plane.corner(chosen)).astype("float64"))
        return found

    def _sentence(self) -> str:
        if self.errors is None:
            a, b = format_shape(self.tensor.a.shape), format_shape(self.tensor.b.shape)
            return f"The shapes differ, {a} against {b}, so there is no difference to take."
        if self.worst is None:
            return f"All {self.errors.size:,} elements are equal."
        pair = [float(array[self.worst]) for array in (self.tensor.a, self.tensor.b)]
        spellings = [[number(value, digits) for value in pair] for digits in (7, 9, 17)]
        a, b = next((both for both in spellings if both[0] != both[1]), spellings[0])
        unequal, wrong = np.count_nonzero(self.errors), np.count_nonzero(self.tensor.wrong)
        beyond = f", {wrong or 'none'} of them beyond tolerance" if wrong < unequal else ""
        return (
            f"{unequal:,} of {self.errors.size:,} elements are not equal{beyond}."
            f" The worst is {list(self.worst)}: {a} against {b}."
        )

    def html(self, chosen: Mapping[str, int] | None = None) -> Html:
        """Heatmaps of one plane, by default that of the worst element, and an error histogram."""
        if not (self.tensor.a.size and self.tensor.b.size):
            return note("A tensor has no elements, so there is nothing to draw.")
        chosen = self.worst_choice if chosen is None else chosen
        planes = self.planes(chosen)
        in_view = self.plane.choice(self.plane.corner(chosen)) == self.worst_choice
        ring = self.plane.place(self.worst) if self.worst and in_view else None
        shared = largest(*planes[:2])
        limits = shared, shared, largest(*planes[2:], np.zeros(1))
        maps = [
            (title, join(heatmap(plane, limit, title, ring), limit > 0 and scale_bar(limit)))
            for title, plane, limit in zip((*self.titles, "Difference"), planes, limits)
        ]
        plots = []
        if all(len(plane) == 1 for plane in planes):
            signals = [(title, plane[0]) for title, plane in zip(self.titles, planes)]
            plots.append(("Signal", line_plot(signals)))
        if self.errors is not None and self.worst is not None:
            plots.append(("Errors of the whole tensor (log count)", histogram(self.errors)))
        return join(h("p", self._sentence()), columns(*maps), h("div.cl-plots", columns(*plots)))


def tensor_html(values: Array, channels_first: bool = False) -> Html:
    """One tensor: its range, and a heatmap of its first plane."""
    if not values.size:
        return note("It has no elements.")
    plane = Plane.of(values.shape, channels_first)
    first = plane.take(values, plane.corner({})).astype("float64")
    fixed = [f"{name} 0" for name, axis in plane.selectors.items() if plane.shape[axis] > 1]
    extent = f"From {number(float(values.min()))} to {number(float(values.max()))}."
    shown = f" Shown: {', '.join(fixed)}." if fixed else ""
    return join(heatmap(first, largest(first), "values"), note(extent, shown))
