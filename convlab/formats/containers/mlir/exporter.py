"""A module under construction: functions whose nodes are lowered to a dialect as they are added."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.tensors import Array, Tensor, TensorType
from convlab.formats.dialects.legalize import used_nodes
from convlab.formats.draft import Draft, Unsupported

# Adds the ops for a node and gives its results, or raises Unsupported to leave it to the next one.
Writer: TypeAlias = Callable[["Module", Draft, Node], str | Sequence[str]]


@dataclass(frozen=True)
class Dialect:
    name: str
    prepare: Callable[[Graph], Graph]
    writers: Sequence[Writer]
    # The lines that define a constant, from its name, a way to print its literal, and its tensor.
    constant: Callable[[str, Callable[[Array], str], Tensor], list[str]]


@dataclass(frozen=True)
class Function:
    body: Draft
    attrs: Sequence[str]
    inputs: Sequence[str]
    outputs: Sequence[str]
    kept: Sequence[str]  # unknown ops, which stay even if nothing reads them


@dataclass
class Module:
    """The private functions so far, by name. Writing one may add more."""

    dialect: Dialect
    functions: dict[str, Function] = field(default_factory=dict)
    _names: list[str] = field(default_factory=list)  # also of those that are not finished

    def add(self, name: str, graph: Graph, types: Sequence[TensorType], *attrs: str) -> str:
        """Add a function whose results have the `types` that its caller knows; return its name."""
        name = wanted = identifier(name)
        while name in self._names:
            name = f"{wanted}_{len(self._names)}" if name == wanted else f"{name}_"
        self._names.append(name)
        self.functions[name] = function = self.function(graph, attrs)
        for output, held in zip(function.outputs, types):
            function.body.declare(output, held)
        return name

    def private_functions(self) -> list[tuple[str, Function]]:
        """In the order in which they were begun, so that a caller precedes what it calls."""
        return [(name, self.functions[name]) for name in self._names]

    def function(self, graph: Graph, attrs: Sequence[str]) -> Function:
        graph = self.dialect.prepare(graph)
        nodes, written = used_nodes(graph), dict[str, str]()
        body = Draft((name for node in nodes for name in node.outputs), lowering=self._lower)
        for node in nodes:
            body.stem = node.name
            results = body.add_node(replace(node, inputs=tuple(written[x] for x in node.inputs)))
            for name, result in zip(node.outputs, results):
                written[name] = result
                body.claim(result, name)
        carried = [node.output for node in graph.nodes if node.opaque]
        ends = ([written[n] for n in names] for names in (graph.inputs, graph.outputs, carried))
        return Function(body, attrs, *ends)

    def _lower(self, body: Draft, node: Node) -> Sequence[str]:
        for writer in self.dialect.writers:
            try:
                made = writer(self, body, node)
            except Unsupported:
                continue
            return [made] if isinstance(made, str) else made
        raise AssertionError("the last writer of each dialect takes any node")


def identifier(name: str) -> str:
    """A name in the characters that MLIR allows after % and @."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.removesuffix(":0")))
    plain = re.sub(r"[^\w.]", "_", plain.replace("/", "."), flags=re.ASCII)
    return plain if plain[:1].isalpha() else f"v{plain}"
