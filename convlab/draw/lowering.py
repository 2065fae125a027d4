"""MLIR text to be looked at, and the composite functions as boxes in a diagram."""

import re
from dataclasses import replace

from convlab.composites import find_composites
from convlab.draw.diagram import Cluster, Diagram
from convlab.draw.labels import is_folded
from convlab.draw.markup import Html, h, join
from convlab.graph import Graph

_MANY_SCALES = re.compile(r"(:f32:\d+, \{[^,{}]+,[^,{}]+),[^{}]+\}")
_TOKENS = re.compile(
    r"(?P<op>\b(?:tfl?|stablehlo|chlo|func|arith|quant)\.\w+\b(?![<.]| =))"
    r"|(?P<symbol>@[\w.]+)"
    r"|(?P<type>tensor<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>)"
)


def _line(text: str) -> Html:
    parts, done = list[object](), 0
    for token in _TOKENS.finditer(text):
        parts += [text[done : token.start()], h(f"span.cl-mlir-{token.lastgroup}", token[0])]
        done = token.end()
    return join(parts, text[done:])


def mlir_html(text: str) -> Html:
    """Ops stand out, types recede, long lists of scales are cut, and a wrapped line hangs."""
    lines = _MANY_SCALES.sub(r"\1,…}", text).splitlines()
    return h("pre.cl-mlir", (h("span", _line(line.removeprefix("  "))) for line in lines[1:-1]))


def shown_part(diagram: Diagram) -> Graph:
    """What a diagram shows, as a graph: all of a small one, a neighbourhood of a large one."""
    graph, shown = diagram.graph, set(diagram.shown)
    if len(shown) == len(diagram.boxes):
        return graph
    read = dict.fromkeys(name for node in diagram.shown for name in node.inputs)
    inputs = [name for name in read if graph.node(name) not in shown and not is_folded(graph, name)]
    outputs = [
        name
        for node in diagram.shown
        for name in node.outputs
        if name in graph.outputs or not shown.issuperset(graph.consumers(name))
    ]
    return graph.cut(inputs, outputs)


def composites_diagram(diagram: Diagram, part: Graph) -> Diagram:
    """With a box for each composite function of `part`, named as in its text."""
    boxes = [
        Cluster(spot.name.removeprefix("composite_"), [node.name for node in spot.nodes])
        for spot in find_composites(part)
    ]
    return replace(diagram, clusters=boxes)
