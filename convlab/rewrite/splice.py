"""Putting a rule's replacement into the graph."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.rewrite.site import Replacement, Site


class Splice(NamedTuple):
    after: Graph
    replaced: dict[str, str]
    removed: tuple[str, ...]
    added: tuple[str, ...]


def splice(graph: Graph, site: Site, replacement: Replacement) -> Splice:
    """Rewire the consumers, drop what is then unused, and keep the names of the graph's outputs."""
    mapping = {old: new for old, new in replacement.tensors.items() if old != new}
    output_names = _carriers(site, mapping)
    rewired = {reader.name: reader for old in mapping for reader in graph.consumers(old)}
    removed, fresh = _unused(site, mapping, rewired, replacement.discarded)
    if any(node.op == "Placeholder" for node in fresh):
        raise ValueError("it adds an input, so the graph cannot run on the old ones")
    names = _final_names(site, fresh, removed, output_names)
    replaced = {old: names.get(new, new) for old, new in mapping.items()}
    added = [node.renamed(names) for node in fresh]
    moved = [
        node
        for node in rewired.values()
        if node.name not in removed and any(replaced.get(n, n) != n for n in node.inputs)
    ]
    placed = list(zip(_positions(graph, fresh, mapping), added))
    for node in moved:
        inputs = tuple(replaced.get(name, name) for name in node.inputs)
        placed.append((graph.position(node.output), replace(node, inputs=inputs)))
    after = graph.edit([*removed.values(), *moved], placed)
    gone = sorted(removed, key=lambda name: graph.position(removed[name].output))
    return Splice(after, replaced, tuple(gone), tuple(node.name for node in added))


def _carriers(site: Site, mapping: dict[str, str]) -> dict[str, str]:
    """For each replaced output of the graph, a new tensor that can take over its name."""
    names: dict[str, str] = {}
    for old in [name for name in dict.fromkeys(site.graph.outputs) if name in mapping]:
        if mapping[old] in site.graph or mapping[old] in names:
            mapping[old] = site.op("Identity", mapping[old])
        names[mapping[old]] = old
    return names


def _unused(
    site: Site, mapping: Mapping[str, str], rewired: Mapping[str, Node], discarded: Iterable[str]
) -> tuple[dict[str, Node], list[Node]]:
    """The old nodes that nothing needs any longer, and the new ones that something does."""
    graph = site.graph
    fresh = {name: node for node in site.added for name in node.outputs}
    extra = Counter(name for node in site.added for name in node.inputs)
    for old, new in mapping.items():
        uses = _uses(graph, old)
        extra[old] -= uses
        extra[new] += uses
    dead: dict[str, Node] = {}
    pending = [*mapping, *fresh, *discarded]
    while pending:
        name = pending.pop()
        node = fresh.get(name) or graph.node(name)
        if node.name in dead or node.opaque or node.op == "Placeholder":
            continue
        if not any(extra[n] + (0 if n in fresh else _uses(graph, n)) for n in node.outputs):
            dead[node.name] = node
            inputs = [mapping.get(n, n) if node.name in rewired else n for n in node.inputs]
            extra.subtract(inputs)
            pending += inputs
    removed = {name: node for name, node in dead.items() if node.output not in fresh}
    return removed, [node for node in site.added if node.name not in dead]


def _uses(graph: Graph, tensor: str) -> int:
    reads = sum(reader.inputs.count(tensor) for reader in graph.consumers(tensor))
    return reads + graph.outputs.count(tensor)


def _final_names(
    site: Site, fresh: list[Node], removed: Mapping[str, Node], output_names: dict[str, str]
) -> dict[str, str]:
    """Give new tensors the names that their rule wanted, where those have become free."""
    freed = {name for node in removed.values() for name in node.outputs}
    for output in output_names.values():
        if output not in freed:
            raise ValueError(f"it replaces the output {output!r} but still needs it; use site.copy")
    names, taken = dict(output_names), set(output_names.values())
    for name in (name for node in fresh for name in node.outputs if name not in output_names):
        wanted = site.wanted_names.get(name, name)
        for candidate in itertools.chain([wanted], (f"{wanted}_{n}" for n in itertools.count(1))):
            if candidate not in taken and (candidate in freed or candidate not in site.graph):
                names[name] = candidate
                taken.add(candidate)
                break
    return names


def _positions(graph: Graph, fresh: list[Node], mapping: Mapping[str, str]) -> list[float]:
    """Place each new node just before the first thing that needs it."""
    deadlines: dict[str, float] = {}
    for old, new in mapping.items():
        deadlines[new] = min(deadlines.get(new, graph.position(old)), graph.position(old))
    for node in reversed(fresh):
        deadline = min(deadlines[name] for name in node.outputs if name in deadlines)
        deadlines[node.output] = deadline
        deadlines.update(
            (name, min(deadlines.get(name, deadline), deadline)) for name in node.inputs
        )
    # Nodes with one deadline share the room between it and the last old tensor that they read.
    groups: dict[float, list[Node]] = {}
    for node in fresh:
        groups.setdefault(deadlines[node.output], []).append(node)
    positions = {}
    for deadline, nodes in groups.items():
        read = [graph.position(name) for node in nodes for name in node.inputs if name in graph]
        room = deadline - max([deadline - 1, *read])
        for left, node in enumerate(reversed(nodes)):
            positions[node.name] = deadline - room * left / len(nodes)
    return [positions[node.name] for node in fresh]
