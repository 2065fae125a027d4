"""Respelling a graph so that each node is one of LiteRT's operators."""

from dataclasses import replace

import numpy as np

from convlab.core.builder import Builder
from convlab.core.execute import run_node
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.formats.containers.flatbuffer.carried import FORMAT, Origin
from convlab.formats.containers.flatbuffer.relabelling import as_reshape, summed_axis, transposes
from convlab.formats.dialects.legalize import (
    blocks_channels_last,
    decomposing,
    legalize,
    round_ties_first,
    separate_padding,
)
from convlab.formats.dialects.litert import lowering as litert
from convlab.formats.dialects.litert.gelu import gather_gelu
from convlab.formats.dialects.litert.layers import Options, plain_transposed
from convlab.formats.dialects.litert.table import BUILTIN_NAMES, is_native
from convlab.formats.draft import Draft, Unsupported
from convlab.relabel.paths import constant_shape
from convlab.relabel.settle import settled
from convlab.support.errors import FormatError, GraphError
from convlab.support.limits import limits
from convlab.support.options import option


def lower(graph: Graph, origin: Origin) -> Graph:
    """Inputs, constants, ops of the table of builtins, and operators as opaque nodes."""
    for node in graph.ancestors([*graph.outputs, *_carried(graph)]):
        if node.opaque and node.opaque.format != FORMAT:
            raise _unwritable(
                node,
                "convlab does not know this op;"
                f" {option('inputs')} and {option('outputs')} can cut it off",
            )
    graph = legalize(
        graph,
        gather_gelu,
        decomposing(is_native),
        plain_transposed,
        blocks_channels_last,
        separate_padding,
        round_ties_first,
        _clamp_narrow_range,
    )
    lowered = _as_builtins(graph, origin)
    if transposes(lowered) > transposes(graph):  # each channels-first layer stands between two
        lowered = _as_builtins(settled(lowered, summed_axis), origin)
    return lowered


def _carried(graph: Graph) -> list[str]:
    return [node.output for node in graph.nodes if node.opaque and node.opaque.format == FORMAT]


def _unwritable(node: Node, problem: object) -> FormatError:
    return FormatError(f"node {node.name!r} ({node.op}) cannot be written as .tflite: {problem}")


def _as_builtins(graph: Graph, origin: Origin) -> Graph:
    graph = legalize(graph, as_reshape(origin))
    roots = [*graph.inputs, *graph.outputs, *_carried(graph)]
    draft = Draft(name for node in graph.nodes for name in node.outputs)
    tensors: dict[str, str] = {}
    for node in graph.ancestors(roots):
        inputs = tuple(tensors[name] for name in node.inputs)
        try:
            results = _lowered(draft, replace(node, inputs=inputs), graph, origin)
        except (GraphError, Unsupported, ValueError) as error:
            raise _unwritable(
                node, error.problem if isinstance(error, GraphError) else error
            ) from error
        tensors.update(zip(node.outputs, results))
    for name in dict.fromkeys([*graph.inputs, *graph.outputs]):
        if not draft.claim(tensors[name], name):
            tensors[name] = _copy(draft, tensors[name], name)
    for name, tensor in tensors.items():
        draft.claim(tensor, name)
    return Graph(draft.finish(tensors[name] for name in roots), graph.outputs, graph.inputs)


def _clamp_narrow_range(b: Builder, graph: Graph, node: Node) -> str | None:
    """A file cannot say that a tensor keeps to a part of its type's range, so ops enforce that."""
    quant = node.quant
    if not quant or not quant.narrowed or all(graph.known(x) is not None for x in node.inputs):
        return None
    y = b.op(node.op, *node.inputs, name=f"{node.name}/whole", quant=quant, **node.attrs)
    one = replace(quant, scales=quant.scales[:1], zero_points=quant.zero_points[:1], axis=None)
    whole = replace(quant, narrowed=None).range
    for op, bound, end in zip(("Maximum", "Minimum"), quant.narrowed, whole):
        if bound != end:
            y = b.op(op, y, b.constant(np.array(bound, quant.dtype), f"{node.name}/bound", one))
    return y


def _copy(draft: Draft, tensor: str, name: str) -> str:
    """A tensor has one name, and LiteRT has no Identity, so a second name needs a RESHAPE."""
    declared = draft.type(tensor).shape
    shape = None if declared is None else constant_shape(declared)
    sizes = draft.op("Shape", tensor) if shape is None else np.array(shape, "int32")
    copy = draft.op("Reshape", tensor, sizes, name=name)
    draft.claim(copy, name)
    return copy


def _lowered(draft: Draft, node: Node, graph: Graph, origin: Origin) -> tuple[str, ...]:
    if node.opaque or node.op in ("Const", "Placeholder"):
        return draft.append(node)
    is_alias = node.op == "Identity" and not node.quant
    from_file = origin.had(node.output, BUILTIN_NAMES.get(node.op, ""))
    if not from_file and not is_alias and (folded := _folded(draft, node, graph)):
        return folded
    lowered = litert.lower(draft, node, Options(runnable=True, had=origin.had))
    return draft.append(lowered) if isinstance(lowered, Node) else tuple(lowered)


def _folded(draft: Draft, node: Node, graph: Graph) -> tuple[str, ...]:
    """Constants for the node's results, if it has none but constants to work on."""
    operands = [draft.tensor(name) for name in node.inputs]
    values = [graph.known(name) for name in node.outputs]
    if any(value is None or value.dtype == object for value in values):
        if any(draft.producers[name].op != "Const" for name in node.inputs):
            return ()
        stored = operands[0].type.dtype
        if (node.op == "Dequantize" and stored != "int32") or (node.op, stored) == (
            "Cast",
            "float16",
        ):
            return ()  # these keep the file small
        for name in node.outputs:
            limits.enforce("tensor_bytes", graph.type(name).least_bytes, f"node {node.name!r}")
        values = list(run_node(node, operands))
    return tuple(
        draft.constant(np.asarray(value), name, graph.type(name).quant)
        for name, value in zip(node.outputs, values)
    )
