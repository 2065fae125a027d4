"""What a graph keeps of its ONNX file: all around the nodes, and the ops that it cannot read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, TypeProto, checker

from convlab.formats.containers.onnx.values import bodies, decode_type
from convlab.formats.dialects.onnx.table import SourceNode

STANDARD_DOMAINS = ("", "ai.onnx")
SMALL_BYTES = 1024  # constants up to this size may be sizes, which shape inference needs


def checker_context(opset: int) -> checker.C.CheckerContext:
    context = checker.C.CheckerContext()
    context.ir_version = checker.DEFAULT_CONTEXT.ir_version
    context.opset_imports = dict.fromkeys(STANDARD_DOMAINS, opset)
    return context


@dataclass(frozen=True, eq=False)
class Origin:
    """`model` has no nodes and no weights. `data` is the whole file, if it had parts outside."""

    model: ModelProto
    opset: int
    nodes: Mapping[str, SourceNode] = field(default_factory=dict)  # by tensor
    operators: int = 0  # how many of its nodes are no Constants
    data: bytes | None = field(default=None, repr=False)

    @property
    def results(self) -> set[str]:
        """The tensors that the file's nodes compute."""
        return {source.tensor for source in self.nodes.values()}

    def admits(self, shapes: Mapping[str, tuple[int, ...]]) -> bool:
        """Whether these are inputs of the file, at sizes that it allows."""
        stated = {end.name: decode_type(end.type, end.name, {}) for end in self.model.graph.input}
        return all(name in stated and stated[name].admits(shapes[name]) for name in shapes)


@dataclass(frozen=True, eq=False)
class Carried:
    """An unknown op. Its operands are those of `node` that are given, then what its bodies read."""

    node: NodeProto
    types: tuple[TypeProto, ...]  # of the results that are given, as far as they are known


def _local_names(body: GraphProto) -> set[str]:
    stored: list[Any] = [
        *body.input,
        *body.initializer,
        *(part.values for part in body.sparse_initializer),
    ]
    return {item.name for item in stored} | {name for node in body.node for name in node.output}


def captures(node: NodeProto) -> list[str]:
    """The tensors that a node's bodies read from the graph around it."""
    found: list[str] = []
    for body in bodies(node):
        local = _local_names(body)
        read = [name for inner in body.node for name in (*inner.input, *captures(inner))]
        found += [name for name in (*read, *(end.name for end in body.output)) if name not in local]
    return [name for name in dict.fromkeys(found) if name]


def inner_names(node: NodeProto) -> Iterator[str]:
    """The names that a node's bodies define, which the graph around it must not use."""
    for body in bodies(node):
        yield from _local_names(body)
        for inner in body.node:
            yield from inner_names(inner)


def rename_captures(node: NodeProto, names: Mapping[str, str]) -> None:
    for body in bodies(node):
        local = _local_names(body)
        outer = {old: new for old, new in names.items() if old not in local}
        for inner in body.node:
            inner.input[:] = [outer.get(name, name) for name in inner.input]
            rename_captures(inner, outer)
        for end in body.output:
            end.name = outer.get(end.name, end.name)
