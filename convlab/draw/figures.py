"""Figures for print, drawn by matplotlib without touching pyplot's state."""

from collections.abc import Mapping

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from convlab.draw.grids import NEGATIVE, NOT_FINITE, POSITIVE, largest
from convlab.draw.tiles import cell_text
from convlab.draw.values import ValueDiff

_MOST_NUMBERED = 10
_COLOURS = LinearSegmentedColormap.from_list("signed", [NEGATIVE, "white", POSITIVE]).with_extremes(
    bad=NOT_FINITE
)


def value_figure(diff: ValueDiff, chosen: Mapping[str, int] | None = None) -> Figure:
    """Before, after and difference of one plane, by default the worst, and the error histogram."""
    planes = diff.planes(diff.worst_choice if chosen is None else chosen)
    count = len(planes) + (diff.errors is not None)
    figure = Figure(figsize=(3.4 * count, 3.2), layout="constrained")
    panels = figure.subplots(1, count)
    for index, (title, plane) in enumerate(zip((*diff.titles, "Difference"), planes)):
        axes, limit = panels[index], largest(*(planes[:2] if index < 2 else planes[2:])) or 1.0
        axes.set_title(title, parse_math=False)
        if len(plane) == 1:
            axes.plot(plane[0], color=POSITIVE, marker="." if plane.size < 65 else "")
            axes.set_ylim(-1.1 * limit, 1.1 * limit)
            continue
        image = axes.imshow(plane, cmap=_COLOURS, vmin=-limit, vmax=limit, interpolation="nearest")
        figure.colorbar(image, shrink=0.7)
        if max(plane.shape) <= _MOST_NUMBERED:
            for (row, column), value in np.ndenumerate(plane):
                axes.text(column, row, cell_text(value), ha="center", va="center", fontsize=7)
    if diff.errors is not None:
        panels[-1].hist(diff.errors[np.isfinite(diff.errors)], 21, color=POSITIVE, log=True)
        panels[-1].set_title("Errors")
    return figure
