"""Weights that a model keeps in other files. They are read from the model's own folder only."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from onnx import GraphProto, ModelProto, TensorProto

from convlab.formats.containers.onnx.values import bodies, nodes_within
from convlab.support.errors import FormatError
from convlab.support.limits import limits


def _tensors(model: ModelProto) -> Iterator[TensorProto]:
    roots = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    nodes = list(nodes_within(roots))
    graphs: list[GraphProto] = [model.graph, *(body for node in nodes for body in bodies(node))]
    for training in model.training_info:
        graphs += [training.initialization, training.algorithm]
    attributes = [attribute for node in nodes for attribute in node.attribute]
    attributes += [given for function in model.functions for given in function.attribute_proto]
    sparse = [tensor for graph in graphs for tensor in graph.sparse_initializer]
    for attribute in attributes:
        yield from [attribute.t, *attribute.tensors]
        sparse += [attribute.sparse_tensor, *attribute.sparse_tensors]
    yield from (tensor for graph in graphs for tensor in graph.initializer)
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))


def _file(folder: Path | None, location: str) -> Path:
    if folder is None:
        raise FormatError(f"its weights are in {location!r}; open it from the folder that has both")
    relative = PurePosixPath(location.replace("\\", "/"))
    inside = "\0" not in location and not relative.is_absolute() and ".." not in relative.parts
    file = folder / relative
    if not inside or not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(folder)):
        raise FormatError(
            f"its weights are said to be in {location!r}, which leads out of the model's folder;"
            " convlab reads no file outside it"
        )
    if not file.is_file():
        raise FormatError(f"its weights are in {location!r}, but there is no such file beside it")
    return file


def _part(tensor: TensorProto, folder: Path | None) -> tuple[Path, int, int]:
    """The file that holds a tensor's bytes, where they start, and how many they are."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    if not isinstance(location := entries.get("location"), str):
        raise FormatError(f"the tensor {tensor.name!r} does not say which file holds it")
    file = _file(folder, location)
    size = file.stat().st_size
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", size - offset))
    except ValueError:
        raise FormatError(f"the tensor {tensor.name!r} has no valid offset and length") from None
    if min(offset, length) < 0 or offset + length > size:
        raise FormatError(
            f"the tensor {tensor.name!r} should be bytes {offset:,} to {offset + length:,} of"
            f" {location!r}, which has {size:,}; that file may be truncated"
        )
    return file, offset, length


def load_external_data(model: ModelProto, folder: Path | None) -> bool:
    """Bring all weights into the model. Return whether any were outside it."""
    outside = [tensor for tensor in _tensors(model) if tensor.data_location == TensorProto.EXTERNAL]
    parts = [_part(tensor, folder) for tensor in outside]
    limits.enforce("file_bytes", sum(length for *_, length in parts), "its external weights")
    for tensor, (file, offset, length) in zip(outside, parts):
        with file.open("rb") as stream:
            stream.seek(offset)
            tensor.raw_data = stream.read(length)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return bool(outside)
