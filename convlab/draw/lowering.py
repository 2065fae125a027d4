"""MLIR text to be looked at, and the composite functions as boxes in a diagram."""

import re
from collections import Counter
from dataclasses import replace

from convlab.core.graph import Graph
from convlab.draw.diagram import Cluster, Diagram
from convlab.draw.labels import is_folded
from convlab.draw.markup import Html, h, join
from convlab.formats.composites import find_composites

_MANY_SCALES = re.compile(r"(:f32:\d+, \{[^,{}]+,[^,{}]+),[^{}]+\}")
_QUANTIZED = re.compile(r"!quant\.uniform<(\w+)(?:<[^<>]*>)?[^<>]*>")
_ENTRY = re.compile(r" attributes \{tf\.entry_function = .*\}(?= \{$)")
_CONSTANT = re.compile(r' +\S+ = "?(?:tf\.Const|tfl\.pseudo_q?const|\w+\.constant)\b"?')
_SHORT_VALUE = re.compile(r"dense<[^<>]{1,24}>")
_VALUE_NAME = re.compile(r"(?<=%)[\w.$-]+")
_LONGEST_NAME = 28
_TOKENS = re.compile(
    r"(?P<op>(?<![%\w.…])(?:tfl?|stablehlo|chlo|func|arith|quant)\.\w+\b(?![<.]| =))"
    r"|(?P<symbol>@[\w.]+)"
    r"|(?P<type>tensor<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>)"
)


def _line(text: str) -> Html:
    parts, done = list[object](), 0
    for token in _TOKENS.finditer(text):
        parts += [text[done : token.start()], h(f"span.cl-mlir-{token.lastgroup}", token[0])]
        done = token.end()
    return join(parts, text[done:])


def _brief(line: str) -> str:
    """Only a constant keeps its type, which shows a filter's layout; no type keeps its scales."""
    line = _QUANTIZED.sub(r"!quant<\1>", _ENTRY.sub("", line))
    if constant := _CONSTANT.match(line):
        value = _SHORT_VALUE.search(line)
        held = line[line.rfind("tensor<") : line.rfind(">") + 1]
        return f"{constant[0]} {value[0] if value else '…'} : {held}"
    return line.rpartition(" : ")[0] if " : " in line and line.startswith("    ") else line


def with_short_names(text: str) -> str:
    """Long names of values lose their middle. Those that would then be alike are numbered."""
    half, uses = _LONGEST_NAME // 2, Counter[str]()
    short: dict[str, str] = {}
    for name in dict.fromkeys(_VALUE_NAME.findall(text)):
        if len(name) > _LONGEST_NAME + 1:
            uses[ends := f"{name[:half]}…{name[-half:]}"] += 1
            short[name] = ends + f"~{uses[ends]}" * (uses[ends] > 1)
    return _VALUE_NAME.sub(lambda name: short.get(name[0], name[0]), text)


def mlir_html(text: str, brief: bool) -> Html:
    """A module's functions. Ops stand out, types recede, and long lists of scales are cut."""
    lines = _MANY_SCALES.sub(r"\1,…}", with_short_names(text)).splitlines()[1:-1]
    rows = (
        h("span" + ".cl-mlir-inner" * line.startswith("    "), _line(line.strip()))
        for line in (map(_brief, lines) if brief else lines)
    )
    return h("pre.cl-mlir", rows)


def shown_part(diagram: Diagram) -> Graph:
    """What a diagram shows, as a graph: all of a small one, a neighbourhood of a large one."""
    graph, shown = diagram.graph, set(diagram.covered)
    if not diagram.caption:
        return graph
    read = dict.fromkeys(name for node in diagram.covered for name in node.inputs)
    inputs = [name for name in read if graph.node(name) not in shown and not is_folded(graph, name)]
    outputs = [
        name
        for node in diagram.covered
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
