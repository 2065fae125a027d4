"""A graph as the bytes that a runtime takes: its own file's if possible, or else written anew."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.tensors import Array
from convlab.formats.files import decode, encode
from convlab.formats.source_file import SourceFile, source_file
from convlab.runtimes.flatbuffer import with_outputs
from convlab.runtimes.process import ask
from convlab.runtimes.runtime import Runtime, RuntimeUnavailable
from convlab.runtimes.worker import Shapes
from convlab.support.errors import FormatError


@dataclass(frozen=True)
class Model:
    """`inputs` and `outputs` lead from the graph's names to those in `data`, in its order."""

    runtime: Runtime
    data: bytes
    inputs: Mapping[str, str]
    outputs: Sequence[tuple[str, str]]  # a file may list a tensor twice

    def load(self, shapes: Shapes) -> None:
        self._ask(shapes, None)

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        arrays = [feeds[name].copy(order="C") for name in self.inputs]
        results = self._ask({name: feeds[name].shape for name in self.inputs}, arrays)
        return {name: result for (name, _), result in zip(self.outputs, results)}

    def _ask(self, shapes: Shapes, arrays: Sequence[Array] | None) -> list[Array]:
        inputs = {theirs: shapes[ours] for ours, theirs in self.inputs.items()}
        return ask(self.runtime, self.data, inputs, [name for _, name in self.outputs], arrays)


def unchanged_source(graph: Graph) -> SourceFile | None:
    """The graph's file, if the graph is still all that was read from it, at whatever sizes."""
    source = source_file(graph)
    if source is None or len(source.nodes) != sum(len(node.outputs) for node in graph.nodes):
        return None
    same = all(_is_same(node, source.nodes.get(node.output)) for node in graph.nodes)
    return source if same else None


def _is_same(node: Node, read: Node | None) -> bool:
    if read and node.op == read.op == "Placeholder":
        return (node.attrs["dtype"], node.quant) == (read.attrs["dtype"], read.quant)
    return node is read


def model_for(graph: Graph, runtime: Runtime, shapes: Shapes, wanted: Sequence[str]) -> Model:
    """A model that is fed the tensors in `shapes`, and gives `wanted` as far as it has them.

    For a tensor that only convlab's reading of a file has, it gives those that it comes from.
    """
    source = unchanged_source(graph)
    if source and source.suffix in runtime.suffixes and shapes.keys() == set(graph.inputs):
        own = _OWN_MODELS[runtime.suffixes[0]](graph, source, runtime, shapes, wanted)
        if own:
            return own
    part = _part(graph, shapes, wanted)
    unfit = [n for n in part.inputs if not runtime.resizes or part.type(n).shape is None]
    return written(part.with_shapes({n: shapes[n] for n in unfit}) if unfit else part, runtime)


def _part(graph: Graph, fed: Collection[str], wanted: Sequence[str]) -> Graph:
    """What computes `wanted`, with the unknown ops that are there for their effect on a state."""
    effects = [
        node.output
        for node in graph.nodes
        if node.opaque
        and set(graph.inputs) <= set(fed)
        and not any(name in graph.outputs or graph.consumers(name) for name in node.outputs)
    ]
    part = graph.cut(list(fed), [*wanted, *effects])
    return Graph(part.nodes, wanted, part.inputs, part.metadata)


def written(graph: Graph, runtime: Runtime) -> Model:
    path = f"model{runtime.suffixes[0]}"
    try:
        with warnings.catch_warnings(action="ignore"):  # they concern a file that is kept
            data = encode(graph, path)
            # A .tflite is addressed by order. Other formats may have to change a name.
            named = graph if path == "model.tflite" else decode(data, path)
    except FormatError as error:
        raise RuntimeUnavailable(
            f"the graph cannot be written for {runtime.title}: {error}"
        ) from None
    inputs = dict(zip(graph.inputs, named.inputs))
    model = Model(runtime, data, inputs, list(zip(graph.outputs, named.outputs)))
    if path == "model.tflite" and (index := getattr(graph.metadata.get("tflite"), "index", 0)):
        return replace(model, data=with_outputs(data, index))
    return model


def _nearest(graph: Graph, wanted: Sequence[str], present: Collection[str]) -> list[str]:
    """The computed tensors among those `present` that are wanted, or that the others come from."""
    operands = (name for node in graph.ancestors(wanted, stop=present) for name in node.inputs)
    return [
        name
        for name in dict.fromkeys([*wanted, *operands])
        if name in present and name not in graph.inputs and not graph.tensor(name).constant
    ]


def _own_tflite(
    graph: Graph, source: SourceFile, runtime: Runtime, shapes: Shapes, wanted: Sequence[str]
) -> Model | None:
    origin = graph.metadata["tflite"]
    names = {index: name for name, index in origin.indices.items()}
    inputs, outputs = (
        [names[index] for index in (() if ends is None else ends)]
        for ends in (origin.subgraph.inputs, origin.subgraph.outputs)
    )
    if set(inputs) != shapes.keys() or not outputs:
        return None
    stated = {name: origin.tensor(name).shape for name in inputs}
    if not runtime.resizes and any(
        shapes[name] != (() if shape is None else tuple(shape)) for name, shape in stated.items()
    ):
        return None
    inner = [name for name in _nearest(graph, wanted, origin.indices) if name not in outputs]
    data, outputs = source.data, [*outputs, *inner]
    if inner or origin.index:
        data = with_outputs(data, origin.index, [origin.indices[name] for name in outputs])
    return Model(runtime, data, {name: name for name in inputs}, [(n, n) for n in outputs])


def _own_graphdef(
    graph: Graph, source: SourceFile, runtime: Runtime, shapes: Shapes, wanted: Sequence[str]
) -> Model | None:
    from google.protobuf import text_format
    from tensorboard.compat.proto.graph_pb2 import GraphDef

    if source.suffix == ".pbtxt":
        definition = text_format.Parse(source.data.decode("utf-8-sig"), GraphDef())
    else:
        definition = GraphDef.FromString(source.data)
    ops = {node.name: node.op for node in definition.node}
    for name in graph.inputs:  # a cut at an inner tensor, or other sizes than the file allows
        if ops.get(name) != "Placeholder" or not _admits(source.nodes[name], shapes[name]):
            return None
    present = {name for name in source.nodes if name.partition(":")[0] in ops}
    outputs = [(name, name) for name in _nearest(graph, wanted, present)]
    return Model(runtime, definition.SerializeToString(), {n: n for n in graph.inputs}, outputs)


def _own_onnx(
    graph: Graph, source: SourceFile, runtime: Runtime, shapes: Shapes, wanted: Sequence[str]
) -> Model | None:
    from onnx import ModelProto

    origin = graph.metadata["onnx"]
    if not origin.admits(shapes):
        return None
    data, outputs = source.data, _nearest(graph, wanted, origin.results)
    if inner := [name for name in outputs if name not in source.outputs]:
        model = ModelProto.FromString(data)
        for name in inner:
            model.graph.output.add(name=name)
        data = model.SerializeToString()
    ends = [(name, name) for name in outputs]
    return Model(runtime, data, {name: name for name in graph.inputs}, ends) if ends else None


def _admits(placeholder: Node, shape: tuple[int, ...]) -> bool:
    stated = placeholder.attrs["shape"]
    return stated is None or all(size in (None, given) for size, given in zip(stated, shape))


_OWN_MODELS = {".tflite": _own_tflite, ".pb": _own_graphdef, ".onnx": _own_onnx}
