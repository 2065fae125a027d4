"""A microcontroller's memory over the operators of a model, before and after its repair."""

import math

from convlab.device.footprint import Footprint, Needs
from convlab.draw import cards
from convlab.draw.bars import Axis, Bar, bar_plot
from convlab.draw.markup import Html, captioned, join, note, table
from convlab.draw.static import body

_TICKS = 4


def _plot(title: str, needs: Needs, highest: int) -> Html:
    """Both plots are given the same `highest` value, so that they can be compared by eye."""
    unit, name = (
        (1, "bytes") if highest < 2000 else (1000, "kB") if highest < 2e6 else (10**6, "MB")
    )
    rough = highest / unit / _TICKS
    decade = 10 ** math.floor(math.log10(rough))
    step = next(n * decade for n in (1, 2, 5, 10) if n * decade >= rough)
    axis = Axis([step * n for n in range(math.ceil(highest / unit / step) + 1)])
    bars = [
        Bar(
            live.bytes / unit,
            f"{live.operator} {live.tensor}: {live.bytes:,} bytes",
            live.bytes == needs.peak,
        )
        for live in needs.live
    ]
    key = {"bars": f"{name} of tensors alive during each operator", "limit": "peak"}
    plot = bar_plot(f"live tensors {title.lower()}", axis, bars, key, needs.peak / unit)
    return captioned(title, plot)


@body.register
def _footprint(found: Footprint) -> Html:
    (head, *rows), (firmware, *remarks) = found.rows(), found.sentences
    sides = {"Before": found.before, "After": found.after}
    highest = max(side.peak for side in sides.values())
    return join(
        cards.card(firmware),
        table(head, rows, "cl-numbers"),
        map(note, remarks),
        (_plot(title, side, highest) for title, side in sides.items() if side.peak),
    )
