"""A graph as ONNX's ops and constants."""

from collections.abc import Collection, Mapping

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import UnknownRank
from convlab.core.tensors import Array
from convlab.formats.dialects.legalize import used_nodes
from convlab.formats.dialects.onnx.lowering import arithmetic, layers, moves
from convlab.formats.dialects.onnx.lowering.program import LOWERINGS, Program, Result
from convlab.formats.dialects.onnx.lowering.spellings import prepare
from convlab.formats.dialects.onnx.table import FORMAT, OnnxOp, SourceNode
from convlab.formats.draft import Unsupported
from convlab.support.errors import FormatError
from convlab.support.options import option

__all__ = ["arithmetic", "layers", "lower", "moves"]


def lower(
    graph: Graph, opset: int, sources: Mapping[str, SourceNode], taken: Collection[str]
) -> tuple[list[OnnxOp], dict[str, Array]]:
    """`sources` are the nodes of the file that the graph came from. `taken` are names to avoid.

    An op that is carried along has its node as the attribute "carried".
    """
    graph = prepare(graph, opset)
    ops, constants = _run(Program(graph, opset, False, sources, taken))
    if any(op.name == "Transpose" for op in ops):
        # A Transpose that waits may cancel with a later one, or may be needed on several branches.
        other = _run(Program(graph, opset, True, sources, taken))
        return other if len(other[0]) < len(ops) else (ops, constants)
    return ops, constants


def _run(p: Program) -> tuple[list[OnnxOp], dict[str, Array]]:
    carried: list[str] = []
    for node in used_nodes(p.graph):
        if all(p.value(name) is not None for name in node.outputs):
            continue
        p.stem = node.name
        try:
            results = _lowered(p, node)
        except (Unsupported, UnknownRank) as error:
            problem = str(error) or "the rank or the axes of an operand are known only at run time"
            raise FormatError(
                f"node {node.name!r} ({node.op}) cannot be written as .onnx: {problem}"
            ) from error
        for name, result in zip(node.outputs, results):
            p.place(name, result)
        carried += p.ops[-1].outputs if node.opaque and node.inputs else ()
    return p.finish(carried)


def _lowered(p: Program, node: Node) -> list[Result]:
    if node.opaque and node.opaque.format != FORMAT:
        raise Unsupported(
            "convlab does not know this op;"
            f" {option('inputs')} and {option('outputs')} can cut it off"
        )
    if node.opaque:
        return [*p.emit_all(node.op, len(node.outputs), *map(p.fetch, node.inputs), carried=node)]
    if node.op == "Placeholder":
        return [node.output]
    if node.op not in LOWERINGS:
        raise Unsupported("ONNX has no such op")
    results = LOWERINGS[node.op](p, node)
    return results if isinstance(results, list) else [results]
