"""The arithmetic of one cell, written out under short names."""

import re
from collections.abc import Callable

from convlab.cells import Equation, Taps
from convlab.core.graph import Graph
from convlab.draw.labels import operand_name
from convlab.draw.markup import Html, h, join, note, shorten

_LONGEST_NAME = 16
_MOST_NAMED_TERMS = 12
_LEVELS = "Quantized cells show their levels. Each tensor has its own scale and zero point."


def _short_names(found: Taps) -> dict[str, str]:
    """x, w and y for an input, a filter and the result; else the last part of a long name."""
    filters = {t.weight.origin.tensor for e in found.equations for t in e.terms if t.weight.origin}
    inputs = {name for name, stage in found.stages.items() if stage.op == "Placeholder"}
    names: dict[str, str] = {}
    for name in found.stages:
        short = "w" if name in filters else name
        if len(short) > _LONGEST_NAME or "/" in short:
            last = shorten(name.rpartition("/")[2], _LONGEST_NAME)
            if last.isdigit():  # an unnamed constant, which would read as a number
                last = _role(found.graph, name)
            short = "x" if name in inputs else "y" if name == found.cell.tensor else last
        while short in names.values() or (short != name and short in found.stages):
            short += "'"
        names[name] = short
    return names


def _role(graph: Graph, tensor: str) -> str:
    roles = (operand_name(node, node.inputs.index(tensor)) for node in graph.consumers(tensor))
    return next(roles, "constant").replace("operand ", "c").replace(" ", "_")


def _terms(line: str) -> Html:
    """A line that breaks between terms only."""
    return join((h("span", term), " ") for term in re.split(r" (?=[+=] )", line))


def _equation(equation: Equation, brief: Callable[[str], str]) -> Html:
    names, *rest = map(brief, equation.lines)
    # A quantized convolution takes a line for each part of its arithmetic.
    lines = [" ".join(rest)] if names.startswith("=") else rest
    cell = h("b", brief(str(equation.cell)), title=equation.cell.tensor)
    head = h("p.cl-names", cell, " ", _terms(names))
    if len(equation.terms) > _MOST_NAMED_TERMS:
        summary = h("summary", cell, f" sums {len(equation.terms):,} products")
        head = h("details.cl-names", summary, _terms(names))
    return h("div.cl-sum", head, (h("p", _terms(line)) for line in lines))


def sums(found: Taps) -> Html:
    """The equations in the order in which they are computed."""
    names = _short_names(found)
    spelled = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    cells = re.compile(rf"(?<![^\s(·])({spelled})(\[[\d, ]*\])")

    def brief(line: str) -> str:
        return cells.sub(lambda cell: names[cell[1]] + cell[2].replace(" ", ""), line)

    written = (_equation(equation, brief) for equation in reversed(found.equations))
    quantized = any(found.graph.type(e.cell.tensor).quant for e in found.equations)
    return join(written, map(note, found.stops.values()), quantized and note(_LEVELS))
