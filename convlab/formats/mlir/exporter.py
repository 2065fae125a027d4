"""What a dialect's writer works with: a function whose ops are spelled as they are added."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from convlab.core.graph import Graph
from convlab.core.node import Node, Opaque
from convlab.core.tensors import Tensor, TensorType
from convlab.formats.mlir.carried import FORMAT, Spelling
from convlab.formats.mlir.dense import write_dense
from convlab.formats.mlir.syntax import Verbatim, quote
from convlab.formats.mlir.translation import Translation, Unsupported
from convlab.formats.mlir.type_text import write_type

# Adds the ops for a node and gives its results, or raises Unsupported to leave it to the next one.
Writer: TypeAlias = Callable[["Exporter", Node], str | Sequence[str]]


@dataclass(frozen=True)
class Dialect:
    name: str
    prepare: Callable[[Graph], Graph]
    writers: Sequence[Writer]
    # The lines that define a constant, from its name, a way to print its literal, and its tensor.
    constant: Callable[[str, Callable[[Any], str], Tensor], list[str]]


@dataclass
class Module:
    """The private functions so far, by name. Writing one may add more."""

    dialect: Dialect
    functions: dict[str, Function] = field(default_factory=dict)

    def add(self, name: str, graph: Graph, types: Sequence[TensorType], *attrs: str) -> str:
        name = wanted = identifier(name)
        while name in self.functions:
            name = f"{wanted}_{len(self.functions)}" if name == wanted else f"{name}_"
        self.functions[name] = function = Function(Exporter(self), attrs)
        function.fill(graph, types)
        return name


@dataclass
class Function:
    body: Exporter
    attrs: Sequence[str]
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    kept: Sequence[str] = ()

    def fill(self, graph: Graph, types: Sequence[TensorType] = ()) -> None:
        """A function's results have the `types` that its caller knows, which may say more."""
        graph = self.body.module.dialect.prepare(graph)
        carried = [node.output for node in graph.nodes if node.opaque]
        written = self.body.add_all(used_nodes(graph))
        self.inputs, self.outputs, self.kept = (
            [written[name] for name in names] for names in (graph.inputs, graph.outputs, carried)
        )
        for name, held in zip(self.outputs, types):
            self.body.declare(name, held)


def used_nodes(graph: Graph) -> list[Node]:
    """The inputs, the unknown ops, which may have effects, and what they and the outputs need."""
    carried = (node.output for node in graph.nodes if node.opaque)
    return graph.ancestors([*graph.inputs, *graph.outputs, *carried])


def identifier(name: str) -> str:
    """A name in the characters that MLIR allows after % and @."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.removesuffix(":0")))
    plain = re.sub(r"[^\w.]", "_", plain.replace("/", "."), flags=re.ASCII)
    return plain if plain[:1].isalpha() else f"v{plain}"


def attribute(value: Any, integer: str = "i64") -> str:
    if isinstance(value, Verbatim):
        return value
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value} : {integer}" if integer else str(value)
    if isinstance(value, float):
        return f"{write_dense(np.array(value, 'float32'))[len('dense<') : -1]} : f32"
    if isinstance(value, np.ndarray):
        return f"{write_dense(value)} : {write_type(Tensor.of(value).type)}"
    if isinstance(value, Mapping):
        entries = (f"{key} = {attribute(value[key], integer)}" for key in sorted(value))
        return f"{{{', '.join(entries)}}}"
    return f"[{', '.join(attribute(entry, '') for entry in value)}]"


def holes(count: int) -> str:
    """Where the operands go in the text of an op."""
    return ", ".join(["\0"] * count)


def spelled(
    text: str,
    inputs: Sequence[str],
    outputs: tuple[str, ...],
    types: Sequence[TensorType],
    types_as: str = "",
) -> Node:
    """The node for an op's text with `holes`. `types_as` replaces the usual signature."""
    first, *rest = text.split("\0")
    head = (first, *(piece for pair in enumerate(rest) for piece in pair))
    opaque = Opaque(
        FORMAT, tuple(types), Spelling(head, None if types_as else len(inputs), (), types_as)
    )
    return Node(
        outputs[0], re.findall(r"[\w.]+", text)[0], tuple(inputs), {}, outputs, None, opaque
    )


class Exporter(Translation):
    """Holds inputs, constants, and ops as text. `producers` still tells what those ops mean."""

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.module = module

    def add_all(self, nodes: Sequence[Node]) -> dict[str, str]:
        """Add a graph's nodes, and tell which tensor each of theirs has become."""
        self._reserved.update(name for node in nodes for name in node.outputs)
        written: dict[str, str] = {}
        for node in nodes:
            self.stem = node.name
            results = self.place(replace(node, inputs=tuple(written[x] for x in node.inputs)))
            for name, result in zip(node.outputs, results):
                written[name] = result
                self.claim(result, name)
        return written

    def place(self, node: Node) -> list[str]:
        if node.opaque or node.op in ("Const", "Placeholder"):
            return super().place(node)
        for writer in self.module.dialect.writers:
            start = len(self._nodes)
            try:
                made = writer(self, node)
            except Unsupported:
                continue
            results = [made] if isinstance(made, str) else list(made)
            added = {name for new in self._nodes[start:] if new.opaque for name in new.outputs}
            for name, tensor in zip(results, self.results(node)):
                if name in added:
                    self._tensors[name], self.producers[name] = tensor, node
            return results
        raise AssertionError("the last writer of each dialect takes any node")

    def declare(self, name: str, held: TensorType) -> None:
        """State a type that says more than the inferred one."""
        source = self.producers[name]
        if source.op not in ("Const", "Placeholder"):
            self._tensors[name] = Tensor(held)
        if source.op == "Quantize":  # both sides must state the same shape
            self.declare(source.inputs[0], replace(self.type(source.inputs[0]), shape=held.shape))

    def types_of(self, node: Node) -> list[TensorType]:
        return [tensor.type for tensor in self.results(node)]

    def custom(
        self, text: str, inputs: Sequence[str], types: Sequence[TensorType], types_as: str = ""
    ) -> list[str]:
        """Add an op from its text."""
        outputs = self.fresh(re.findall(r"\.(\w+)", text)[0].lower(), len(types))
        return self.place(spelled(text, inputs, outputs, types, types_as))

    def generic(
        self,
        name: str,
        inputs: Sequence[str],
        attrs: Mapping[str, Any],
        types: Sequence[TensorType],
    ) -> list[str]:
        listed = f" {attribute(attrs, 'i32' if name.startswith('tfl.') else 'i64')}" * bool(attrs)
        return self.custom(f'"{name}"({holes(len(inputs))}){listed}', inputs, types)
