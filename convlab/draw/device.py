"""Cost, placement and numeric verify as tables, plots and coloured diagrams."""

import math
from collections.abc import Sequence

from convlab.device import Cost, Layer, Numerics, Placement, Target
from convlab.draw import cards
from convlab.draw.accuracy import accuracy_report
from convlab.draw.bars import Axis, Bar, bar_plot
from convlab.draw.diagram import Cluster, Diagram
from convlab.draw.grids import NEGATIVE, POSITIVE
from convlab.draw.markup import Html, columns, h, join, note, shorten, table
from convlab.draw.static import body
from convlab.support.text import count
from convlab.targets.target import limit_sentences

_TARGET_COLOURS = ("#009e73", "#e69f00", "#0072b2", "#cc79a7", "#56b4e9", "#d55e00")
_NAME_LETTERS = 36
_SHORT_OPS = {
    "DepthwiseConv2dNative": "Depthwise",
    "_FusedDepthwiseConv2dNative": "Depthwise",
    "_FusedConv2D": "Conv2D",
    "_FusedConv3D": "Conv3D",
}


def _name(name: str, op: str, label: str = "") -> Html:
    shown = shorten(label or name, _NAME_LETTERS)
    return join(
        h("code", shown, title=name, data_nodes=cards.pointing_at([name])),
        h("span.cl-note", " ", _SHORT_OPS.get(op, op)),
    )


@body.register
def _cost(cost: Cost) -> Html:
    ranked, rest = cards.capped(sorted(cost.nodes.items(), key=lambda row: row[1], reverse=True))
    rows = [
        (_name(name, cost.graph.node(name).op), *(f"{n:,}" for n in counts[1:]))
        for name, counts in ranked
    ]
    total = [h("b", cell) for cell in ("total", *(f"{n:,}" for n in cost.total[1:]))]
    head = ("node, the costliest first", "multiply-adds", "bytes moved", "arithmetic count")
    return join(cards.card(cost.summary), table(head, [total, *rows], "cl-numbers"), rest)


@body.register
def _target(target: Target) -> Html:
    by_types: dict[str, list[str]] = {}
    for op, dtypes in target.rows()[1:]:
        by_types.setdefault(dtypes, []).append(op)
    rows = ((", ".join(ops), dtypes) for dtypes, ops in by_types.items())
    return join(
        h("h5", target.name),
        note(target.note),
        table(("ops", "types"), rows),
        map(note, limit_sentences(target)),
    )


def _colours(placement: Placement) -> dict[str, str]:
    return {
        target.name: _TARGET_COLOURS[index % len(_TARGET_COLOURS)]
        for index, target in enumerate(placement.targets)
    }


def placement_diagram(placement: Placement) -> Diagram:
    """A numbered cluster for each subgraph; a node whose result is copied says where to."""
    graph, subgraphs, colours = placement.graph, placement.subgraphs, _colours(placement)
    clusters = [
        Cluster(f"{index} · {target}", nodes, colours[target])
        for index, (target, nodes) in enumerate(subgraphs, 1)
    ]
    notes = {
        graph.node(tensor).name: f"⇢ {count(size, 'byte')} to {subgraphs[destination].target}"
        for tensor, _, destination, size in placement.transfers
    }
    return Diagram(graph, around=list(placement.unsupported), notes=notes, clusters=clusters)


def placement_table(placement: Placement) -> Html:
    head, *listed = placement.rows()
    colours, (shown, rest) = _colours(placement), cards.capped(listed)
    rows = (
        (
            h(
                "span",
                h("span", "■ ", style=f"color: {colours[target]}"),
                f"{index} · {target}",
                style="white-space: nowrap",
                data_nodes=cards.pointing_at(subgraph.nodes),
            ),
            ops,
            h("div", received, style="text-align: right"),
        )
        for (index, target, ops, received), subgraph in zip(shown, placement.subgraphs)
    )
    return join(table((head[0], *head[2:]), rows), rest)


@body.register
def _placement(placement: Placement) -> Html:
    remarks = (note(f"{target.name}: {target.note}") for target in placement.targets if target.note)
    pictures = (
        ("Graph", body(placement_diagram(placement))),
        ("Subgraphs", join(placement_table(placement), remarks)),
    )
    return join(cards.card(placement.summary), columns(*pictures))


def numerics_diagram(numerics: Numerics) -> Diagram:
    """Each layer is tinted by its own error; one over the tolerance is marked as well."""
    tolerance, failed = numerics.tolerance or 1, {layer.name for layer in numerics.failed}

    def tint(layer: Layer) -> str:
        strength = 0x10 + round(0x38 * min(layer.alone.largest / tolerance, 1))
        return f"{NEGATIVE if layer.name in failed else POSITIVE}{strength:02x}"

    return Diagram(
        numerics.graph,
        marks=dict.fromkeys(failed, "wrong"),
        around=[numerics.worst.name],
        tints={layer.name: tint(layer) for layer in numerics.layers},
        notes={
            layer.name: f"up to {layer.alone.largest:.2f} steps off" for layer in numerics.layers
        },
    )


def numerics_plot(numerics: Numerics) -> Html:
    """The largest error of each layer on a logarithmic scale: bars alone, a line accumulated."""
    layers, failed = numerics.layers, set(numerics.failed)
    errors = [errors.largest for layer in layers for errors in (layer.alone, layer.accumulated)]
    top = math.ceil(math.log10(1.2 * max(1, numerics.tolerance, *filter(math.isfinite, errors))))
    step = 1 + top // 6
    axis = Axis([10.0**power for power in range(-1, top + step, step)], math.log10)
    bars = [
        Bar(
            layer.alone.largest,
            f"{layer.label}: {layer.alone.largest:.2f} steps alone",
            layer in failed,
            [layer.name],
        )
        for layer in layers
    ]
    key = {"bars": "alone", "line": "accumulated", "limit": "tolerance for a layer alone"}
    return bar_plot("largest error by layer", axis, bars, key, numerics.tolerance, errors[1::2])


def numerics_table(numerics: Numerics) -> Html:
    """In execution order. Of a long model, the layers with the largest errors."""
    numbered = list(enumerate(numerics.layers, 1))
    shown, rest = cards.capped(sorted(numbered, key=lambda row: -row[1].alone.largest))

    def row(index: int, layer: Layer) -> Sequence[object]:
        cells: list[object] = [
            f"{figure:z.2f}".replace("-", "−") for figure in (*layer.alone, *layer.accumulated)
        ]
        if layer.alone.largest > numerics.tolerance:
            cells[2] = cards.badge("bad", str(cells[2]))
        title = join(h("span.cl-note", f"{index} "), _name(layer.name, layer.op, layer.label))
        return title, *cells, f"{layer.saturated:.1%}" if layer.saturated else ""

    head = ("layer", *numerics.rows()[0][2:], "saturated")
    return join(table(head, (row(*entry) for entry in sorted(shown)), "cl-numbers"), rest)


def numerics_card(numerics: Numerics) -> Html:
    verdict = ("bad", "over the tolerance") if numerics.failed else ("good", "within the tolerance")
    return cards.card(cards.badge(*verdict), " ", numerics.in_steps)


@body.register
def _numerics(numerics: Numerics) -> Html:
    return join(
        cards.card(cards.verdict(numerics.comparison)),
        accuracy_report(numerics.comparison),
        h("h5", "Largest error of each layer, in its quantization steps"),
        numerics_card(numerics),
        numerics_plot(numerics),
        numerics_table(numerics),
        body(numerics_diagram(numerics)),
    )
