"""Opening the model and the data that a command's options name, and describing a graph."""

from argparse import Namespace
from typing import Any

from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.formats import load
from convlab.formats.data_sets import load_data
from convlab.runtimes.operators import count_operators
from convlab.support.errors import ConvlabError
from convlab.support.options import named_as


def model_flags(suffix: str = "") -> dict[str, str]:
    """The flag for each keyword of `load`."""
    names = {"inputs": "inputs", "outputs": "outputs", "shapes": "shape", "function": "function"}
    return {keyword: f"--{name}{suffix}".replace("_", "-") for keyword, name in names.items()}


def open_model(options: Namespace, suffix: str = "") -> Graph:
    path, inputs, outputs, shapes, function = (
        getattr(options, name + suffix)
        for name in ("model", "inputs", "outputs", "shape", "function")
    )
    with named_as(model_flags(suffix)):
        graph = load(path, inputs=inputs, outputs=outputs, function=function)
    if not shapes:
        return graph
    if len(graph.inputs) != 1 and not all(name for name, _ in shapes):
        raise ConvlabError(f"{path}: say which of {list(graph.inputs)} a shape is for, as NAME=1,2")
    named = {name or graph.inputs[0]: shape for name, shape in shapes}
    if path.suffix.lower() != ".onnx":
        return graph.with_shapes(named)
    with named_as(model_flags(suffix)):  # its reader works out sizes that the file leaves open
        return load(path, inputs=inputs, outputs=outputs, shapes=named)


def open_data(options: Namespace, graph: Graph) -> dict[str, Array] | None:
    if options.scale and not options.data:
        raise ConvlabError("`--scale` is for a folder of images; name one with `--data`")
    return load_data(options.data, graph, options.scale) if options.data else None


def describe(graph: Graph) -> dict[str, Any]:
    return {
        "inputs": {name: str(graph.type(name)) for name in graph.inputs},
        "outputs": {name: str(graph.type(name)) for name in graph.outputs},
        "ops": count_operators(graph),
        "chains": sum(node.op == "BatchToSpaceND" for node in graph.nodes),
        "unknown_ops": sorted({node.op for node in graph.nodes if node.opaque}),
    }
