"""A graph as a Graphviz diagram. Colours in the DOT are for export; style.css themes the SVG."""

import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from html import escape
from typing import Literal, NamedTuple, TypeAlias

import graphviz

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import role
from convlab.core.tensors import format_shape
from convlab.draw.labels import details, is_folded, op_label
from convlab.draw.layout import render
from convlab.draw.markup import Html, shorten
from convlab.formats.dialects.onnx.titles import (
    op_title,
    series_views,
    size_arithmetic,
    source_node,
)
from convlab.rewrite import Step

Mark: TypeAlias = Literal["removed", "added", "changed", "site", "wrong"]

WHOLE_GRAPH_NODES = 150
_NEIGHBOURHOOD_NODES = 24
_LINE_LETTERS = 30
_MUTED = "#6b7280"  # style.css finds muted text by this colour
# What the root of an SVG says once, and its background. A browser pays for each attribute.
_STYLED = r' font-family="Arial"| font-size="10.00"|<polygon fill="white".*?>'

# A sign and an outline tell the marks apart without their colour.
_MARKS: dict[Mark, tuple[str, str, str, str]] = {
    "removed": ("−", "dashed", "#d55e00", "#fbefe6"),
    "added": ("+", "bold", "#008a65", "#e3f4ef"),
    "changed": ("~", "solid", "#b07800", "#fcf4e1"),
    "site": ("▸", "bold", "#0072b2", "#e2eff7"),
    "wrong": ("×", "bold", "#d55e00", "#fbefe6"),
}


class Cluster(NamedTuple):
    """A labelled box around some nodes. `colour` is #rrggbb."""

    label: str
    nodes: Sequence[str]
    colour: str = "#0072b2"


class _Boxes(NamedTuple):
    nodes: list[Node]
    views: dict[Node, tuple[Node, Node]]  # that a convolution's box stands for too
    inside: dict[str, Node]  # for each node that has no box, the one in whose box it is


@lru_cache(maxsize=4)  # a graph is drawn again at each click, and again as the next step's "before"
def _boxes_of(graph: Graph) -> _Boxes:
    readers = [node for node in graph.nodes if node.inputs]
    views = {node: found for node in readers if (found := series_views(graph, node))}
    inside = {
        part.name: node
        for node in readers
        for part in (*views.get(node, ()), *size_arithmetic(graph, node))
    }
    drawn = (node for node in graph.nodes if node.name not in inside)
    return _Boxes([node for node in drawn if not is_folded(graph, node.output)], views, inside)


@dataclass(frozen=True, eq=False)
class Diagram:
    """Everything is keyed by node name. `focus` is what the user searched for.

    A graph of more than `most_nodes` shows the neighbourhood of `focus`, or else of the marks, or
    else of `around`, and says that it is a fragment.
    `tints` are translucent fills, as #rrggbbaa, and `notes` are a further line in a box. `unbuilt`
    are the ops that would follow the graph's output if the first of them were valid.
    """

    graph: Graph
    marks: Mapping[str, Mark] = field(default_factory=dict)
    focus: Sequence[str] = ()
    around: Sequence[str] = ()
    tints: Mapping[str, str] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    clusters: Sequence[Cluster] = ()
    unbuilt: Sequence[str] = ()
    most_nodes: int = WHOLE_GRAPH_NODES

    @property
    def boxes(self) -> list[Node]:
        """The nodes that a whole diagram would draw."""
        return _boxes_of(self.graph).nodes

    @cached_property
    def _views(self) -> dict[Node, tuple[Node, Node]]:
        return _boxes_of(self.graph).views

    @cached_property
    def _inside(self) -> dict[str, Node]:
        return _boxes_of(self.graph).inside

    @property
    def covered(self) -> dict[Node, Node]:
        """The nodes that the boxes shown stand for, each with the node of its box."""
        shown = set(self.shown)
        return {node: box for node in self.graph.nodes if (box := self._box(node)) in shown}

    def _box(self, node: Node) -> Node:
        return self._inside.get(node.name, node)

    def _box_names(self, names: Iterable[str]) -> set[str]:
        return {self._inside[name].name if name in self._inside else name for name in names}

    def _ends(self, node: Node) -> tuple[Sequence[str], Sequence[str]]:
        """The tensors that go into a box, constants aside, and those that come out."""
        before, after = self._views.get(node, (node, node))
        inputs = [before.inputs[0] if name == before.output else name for name in node.inputs]
        outer = (name for name in inputs if self._inside.get(name) is not node)
        return [name for name in outer if not is_folded(self.graph, name)], after.outputs

    @cached_property
    def shown(self) -> list[Node]:
        if len(self.boxes) <= self.most_nodes:
            return self.boxes
        wanted = self._box_names(self.focus or self.box_marks or self.around)
        centre = [node for node in self.boxes if node.name in wanted] or self.boxes[:1]
        near = self._around(centre[:_NEIGHBOURHOOD_NODES])
        return [node for node in self.boxes if node.name in near]

    @property
    def caption(self) -> str:
        """Empty if the diagram is whole."""
        shown, total = len(self.shown), len(self.boxes)
        return f"A fragment: {shown} of {total:,} nodes" if shown < total else ""

    def _neighbours(self, node: Node) -> list[Node]:
        graph, (inputs, outputs) = self.graph, self._ends(node)
        readers = [reader for name in outputs for reader in graph.consumers(name)]
        return [*map(self._box, [*map(graph.node, inputs), *readers])]

    def _around(self, centre: Sequence[Node]) -> set[str]:
        """The centre and its nearest nodes, breadth first."""
        found, pending = {node.name for node in centre}, deque(centre)
        while pending:
            for other in self._neighbours(pending.popleft()):
                if other.name not in found and len(found) < len(centre) + _NEIGHBOURHOOD_NODES // 2:
                    found.add(other.name)
                    pending.append(other)
        return found

    @cached_property
    def box_marks(self) -> dict[str, Mark]:
        """A box whose constant is marked counts as changed."""
        marks: dict[str, Mark] = {}
        marked_nodes = [node for node in self.graph.nodes if node.name in self.marks]
        readers = (r for n in marked_nodes for t in n.outputs for r in self.graph.consumers(t))
        near = {*map(self._box, marked_nodes), *readers}
        for node in filter(near.__contains__, self.boxes):
            constants = (self.graph.node(n).name for n in node.inputs if is_folded(self.graph, n))
            found = next((self.marks[name] for name in constants if name in self.marks), None)
            own = (part.name for part in (node, *self._views.get(node, ())[1:]))
            if marked := next(filter(self.marks.__contains__, own), None):
                marks[node.name] = self.marks[marked]
            elif found:
                marks[node.name] = "changed" if found in ("added", "removed") else found
        return marks

    @cached_property
    def dot(self) -> str:
        return str(self.digraph().source)

    def digraph(self, prefix: str = "n") -> graphviz.Digraph:
        # Names reach the DOT only as escaped labels; its own identifiers are numbers.
        ids = {node.name: f"{prefix}{index}" for index, node in enumerate(self.shown)}
        dot = graphviz.Digraph()
        font = {"fontname": "Arial", "fontsize": "10", "fontcolor": _MUTED}
        dot.attr(ranksep="0.16", nodesep="0.25", pad="0.1", bgcolor="white", **font)
        dot.attr("node", shape="box", fontname="Arial", fontsize="12", margin="0.12,0.02")
        dot.attr("node", height="0.3", color="#9ca3af", fillcolor="#f8f9fa")
        dot.attr("edge", color="#9ca3af", arrowsize="0.6", **font)
        if self.caption:  # in the picture itself, so that no saved copy lacks it
            dot.attr(label=self.caption, labelloc="t")
        for node in self.shown:
            self._add_box(dot, ids[node.name], node)
        for index, cluster in enumerate(self.clusters):
            with dot.subgraph(name=f"cluster_{index}") as box:
                box.attr(label=f"<{_text(cluster.label, 40)}>", labeljust="l")
                box.attr(style="rounded,filled", color=cluster.colour)
                box.attr(fillcolor=f"{cluster.colour}22")
                for name in filter(ids.__contains__, cluster.nodes):
                    box.node(ids[name])
        for node in self.shown:
            self._add_edges(dot, ids, node)
        self._add_unbuilt(dot, ids)
        return dot

    def _add_box(self, dot: graphviz.Digraph, key: str, node: Node) -> None:
        mark = self.box_marks.get(node.name)
        classes = ["opaque" if node.opaque else role(node), mark or ""]
        title = op_label(self.graph, node)
        name = self._views.get(node, (node, node))[1].name
        look = {"style": "rounded,filled"}
        if role(node) == "conv":
            look["fillcolor"] = "#e8f1f8"
        if mark:
            title, look = _marked(title, mark)
        if tint := self.tints.get(node.name) or self.tints.get(name):
            look["fillcolor"] = tint
            classes.append("tinted")
        if node.name in self._box_names(self.focus):
            classes.append("focus")
        if node.name in self._box_names(self.around):
            classes.append("centre")
        own = source_node(self.graph, name).name  # exporters name a tensor after its node
        lines = [f"node {own}"] if own not in name and name not in own else []
        lines += _wrapped(details(self.graph, node, node in self._views))[:4]
        label = _label(title, name, [*lines, self.notes.get(node.name) or self.notes.get(name, "")])
        dot.node(key, label, **{"id": key, "class": " ".join(filter(None, classes)), **look})

    def _add_edges(self, dot: graphviz.Digraph, ids: Mapping[str, str], node: Node) -> None:
        graph, key = self.graph, ids[node.name]

        def edge(tail: str, head: str, tensor: str) -> None:
            held = graph.type(tensor)
            dtype = "" if held.dtype == "float32" else f" {held.dtype}"
            dot.edge(tail, head, f"<  {_text(format_shape(held.shape) + dtype, 40)}>")

        def end(suffix: str, text: str) -> str:
            look = {"shape": "plaintext", "height": "0.15", "margin": "0,0", "class": "end"}
            dot.node(key + suffix, f"<{_small(text)}>", **look)
            return key + suffix

        inputs, outputs = self._ends(node)
        for index, name in enumerate(inputs):
            edge(ids.get(self._box(graph.node(name)).name) or end(f"i{index}", "…"), key, name)
        for index, name in enumerate(outputs):
            if name in graph.outputs and not self.unbuilt:
                edge(key, end(f"o{index}", "output"), name)
            elif any(self._box(reader).name not in ids for reader in graph.consumers(name)):
                edge(key, end(f"o{index}", "…"), name)

    def _add_unbuilt(self, dot: graphviz.Digraph, ids: Mapping[str, str]) -> None:
        last = self.graph.outputs[0] if self.unbuilt else ""
        for index, op in enumerate(self.unbuilt):
            if index:
                dot.node(f"u{index}", f"<{_small(op)}>", style="rounded,dashed")
                dot.edge(f"u{index - 1}", f"u{index}", " ", style="dashed")
            else:
                title, look = _marked(op, "wrong")
                dot.node("u0", _label(title, "", ["invalid"]), **{"class": "wrong"}, **look)
                shape = format_shape(self.graph.type(last).shape)
                dot.edge(ids[self.graph.node(last).name], "u0", f"  {shape}")

    @property
    def height(self) -> int:
        """In pixels."""
        return int(self.svg.partition('height="')[2].partition('"')[0])

    @cached_property
    def svg(self) -> Html:
        """An <svg> element in which each box carries its node's name as data-node."""

        def named(match: re.Match[str]) -> str:
            node = self.shown[int(match[1])]
            name, op = escape(node.name), escape(op_title(self.graph, node))
            return f'<g {match[2]} data-node="{name}"><title>{op} {name}</title>'

        text = render(self.dot, "svg").decode()
        text = re.sub(r"<!--.*?-->|<title>.*?</title>|\n", "", text[text.index("<svg") :])
        text = re.sub(r'<g id="n(\d+)" (class="[^"]*")>', named, text)
        text = re.sub(r'<g id="\w+"', "<g", text)
        text = re.sub(r'(?<=<text) xml:space="preserve"( text-anchor="start")?', "", text)
        text = re.sub(_STYLED, "", text)
        # Sized in pixels, so that a unit of the drawing is a pixel of the page.
        root = r'<svg class="cl-diagram" xml:space="preserve" width="\1" height="\2"'
        root += ' font-family="Arial" font-size="10"'
        return Html(re.sub(r'<svg width="(\d+)pt" height="(\d+)pt"', root, text, count=1))


def step_diagrams(
    step: Step, focus: Sequence[str] = (), most_nodes: int = WHOLE_GRAPH_NODES
) -> tuple[Diagram, Diagram]:
    """Before and after, with the removed, added and changed nodes marked."""
    both = set(step.removed) & set(step.added)
    changed = {name for name in both if step.before.node(name).op == step.after.node(name).op}
    old: dict[str, Mark] = {n: "changed" if n in changed else "removed" for n in step.removed}
    new: dict[str, Mark] = {n: "changed" if n in changed else "added" for n in step.added}
    # A step that only removes nodes leaves no mark to look around.
    heirs = [step.after.node(name).name for name in step.replaced.values() if name in step.after]
    before, after = ([n for n in focus if n in graph] for graph in (step.before, step.after))
    return (
        Diagram(step.before, old, before, most_nodes=most_nodes),
        Diagram(step.after, new, after, heirs, most_nodes=most_nodes),
    )


def side_by_side(*titled: tuple[str, Diagram]) -> str:
    """The DOT of several diagrams in one picture."""
    whole = graphviz.Digraph(graph_attr={"ranksep": "0.16", "nodesep": "0.25", "pad": "0.1"})
    for index, (title, diagram) in enumerate(titled):
        part = diagram.digraph(f"g{index}n")
        part.name = f"cluster_side{index}"
        caption = diagram.caption and f"<br/>{diagram.caption}"
        part.attr(label=f"<<b>{_text(title, 60)}</b>{caption}>", fontsize="12", peripheries="0")
        whole.subgraph(part)
    return str(whole.source)


def _marked(title: str, mark: Mark) -> tuple[str, dict[str, str]]:
    sign, outline, colour, fill = _MARKS[mark]
    look = {"style": f"rounded,filled,{outline}", "color": colour, "fillcolor": fill}
    return f"{sign} {title}", look | {"peripheries": "2" if mark == "changed" else "1"}


def _text(text: str, most: int) -> str:
    """Text for an HTML-like label, in which Graphviz still expands backslash escapes."""
    return escape(shorten(text, most)).replace("\\", "\\\\")


def _small(text: str) -> str:
    return f'<font point-size="10" color="{_MUTED}">{_text(text, 44)}</font>'


def _label(title: str, name: str, lines: Iterable[str]) -> str:
    rows = [f"<b>{_text(title, 32)}</b>"]
    if name.strip():
        rows.append(f"<i>{_small(shorten(name, _LINE_LETTERS))}</i>")
    rows += [_small(line) for line in lines if line.strip()]
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)  # <br/> would leave no leading
    return f'<<table border="0" cellpadding="0" cellspacing="1">{cells}</table>>'


def _wrapped(phrases: Iterable[str]) -> list[str]:
    lines: list[str] = []
    for phrase in phrases:
        if lines and len(lines[-1]) + len(phrase) < _LINE_LETTERS:
            lines[-1] += f" · {phrase}"
        else:
            lines.append(phrase if len(phrase) < 44 else f"{phrase[:42]}…")
    return lines
