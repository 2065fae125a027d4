"""One cell of a tensor as SVG, for heatmaps, the follow-a-cell picture and the lessons."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from convlab.draw.markup import Html
from convlab.support.text import number

# Okabe and Ito's palette, and Tol's indigo and olive.
_PHASES = ("#2a9be0", "#e69f00", "#009e73", "#cc79a7", "#d5c800", "#d55e00", "#7b6fd0", "#8a9a3b")
WEIGHT = "#8b93a1"
_LEGIBLE_FONT, _LARGEST_FONT = 10, 13
_MOST_NARROWED = 1.6  # narrow digits are easier to read than small ones


class Box(NamedTuple):
    x: float
    y: float
    wide: float
    tall: float


def phase_colour(phase: int) -> str:
    return _PHASES[max(phase, 0) % len(_PHASES)]


def cell_text(value: float, tight: bool = False) -> str:
    """A number that fits into a cell. If `tight`, 0.5 is .5."""
    if value and math.isfinite(value) and not 0.01 <= abs(value) < 1e4:
        return f"{value:.0e}".replace("e-0", "e-").replace("e+0", "e").replace("-", "−")
    words = number(round(value) if 100 <= abs(value) < 1e4 else value, 2 + (abs(value) >= 10))
    return re.sub(r"\b0\.", ".", words) if tight else words


def ems(words: str) -> float:
    """How wide a number is in bold type."""
    return 0.72 * len(words) - 0.36 * words.count(".") + 0.12 * words.count("−")


def tile(
    box: Box,
    colour: str,
    classes: str,
    words: str = "",
    *,
    font: float | None = None,
    opacity: float | None = None,
    inner: str = "",
    data: Mapping[str, str] | None = None,
) -> Html:
    """A box with a number, struck through if "cropped". By default, the font is what fits.

    There are thousands, so it is written without `h`: no argument may hold a model's text.
    """
    x, y, wide, tall = box
    if opacity is None:
        inset, look = min(0.75, wide / 8), f'rx="{min(2, wide / 8):g}"'
    else:  # gaps between small cells would wash out a heatmap
        inset, look = 0, f'fill-opacity="{opacity:.2f}"'
    parts = [
        f'<rect x="{x + inset:.1f}" y="{y + inset:.1f}" width="{wide - 2 * inset:.1f}"'
        f' height="{tall - 2 * inset:.1f}" fill="{colour}" {look}/>'
    ]
    if "cropped" in classes.split():
        diagonal = f"M{x + 1:.1f} {y + tall - 1:.1f}l{wide - 2:g} {2 - tall:g}"
        parts.append(f'<path class="cut" d="{diagonal}"/>')
    if words:
        fitting = (wide - 2) / ems(words)
        narrowed = f' textLength="{wide - 2:.1f}" lengthAdjust="spacingAndGlyphs"' * (not font)
        roomy = max(tall * 0.55, min(tall * 0.7, _LEGIBLE_FONT))
        font = font or min(_LARGEST_FONT, roomy, _MOST_NARROWED * fitting)
        place = f'x="{x + wide / 2:.1f}" y="{y + tall / 2 + font * 0.36:.1f}"'
        place += narrowed * (font > fitting)
        parts.append(f'<text {place} font-size="{font:.1f}" text-anchor="middle">{words}</text>')
    spelled = "".join(f' data-{key}="{value}"' for key, value in (data or {}).items() if value)
    return Html(f'<g class="{classes.strip()}"{spelled}>{"".join(parts)}{inner}</g>')
