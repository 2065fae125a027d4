"""Opening and saving model files. The suffix says the format, and every error names the file."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

from convlab.core.graph import Graph
from convlab.formats.recognize import recognize_content, recognize_name
from convlab.formats.source_file import read_from
from convlab.support.errors import ConvlabError, FormatError, LimitError
from convlab.support.limits import limits
from convlab.support.paths import StrPath, user_path

Shapes: TypeAlias = Mapping[str, Sequence[int | None]]

SUFFIXES = {
    ".pb": "graphdef",
    ".pbtxt": "graphdef",
    ".tflite": "flatbuffer",
    ".mlir": "mlir",
    ".onnx": "onnx",
}


def load(
    path: StrPath,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Shapes | None = None,
    function: str | None = None,
) -> Graph:
    """Read a .pb, .pbtxt, .tflite, .mlir or .onnx file.

    `inputs` and `outputs` name the tensors to cut the model at. `shapes` gives inputs other
    shapes, in which None is a free size. `function` picks a function of an MLIR file, or a
    signature or subgraph of a .tflite file.
    """
    with _naming(path):
        file = user_path(path)
        size = file.stat().st_size
        if kind := recognize_name(file):
            raise FormatError(f"this is {kind}")
        if not file.is_file():
            raise FormatError(f"expected a file, found a {'folder' if file.is_dir() else 'device'}")
        limits.enforce("file_bytes", size, "the file")
        data = file.read_bytes()
    return decode(
        data,
        path,
        inputs=inputs,
        outputs=outputs,
        shapes=shapes,
        function=function,
        folder=file.parent,
    )


def decode(
    data: bytes,
    path: StrPath,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Shapes | None = None,
    function: str | None = None,
    folder: Path | None = None,
) -> Graph:
    """What `load` would give if `path` held `data`. The path is not opened.

    An ONNX model's external weights are read from `folder`.
    """
    suffix = Path(path).suffix.lower()
    with _naming(path):
        limits.enforce("file_bytes", len(data), "the file")
        if not data:
            raise FormatError("the file is empty")
        if function is not None and SUFFIXES.get(suffix) == "graphdef":
            raise FormatError(f"a GraphDef has no functions to pick, such as {function!r}")
        if function is not None and suffix == ".onnx":
            raise FormatError(f"an ONNX model has no functions to pick, such as {function!r}")
        try:
            picks = (folder, shapes) if suffix == ".onnx" else (function,)
            graph = _read(data, path, _names(inputs), _names(outputs), *picks)
        except FormatError:
            if kind := recognize_content(data, suffix):
                raise FormatError(f"this is {kind}") from None
            raise
        return graph.with_shapes(shapes) if shapes else graph


def save(graph: Graph, path: StrPath) -> None:
    """Write a graph in the format of the suffix, whatever it was read from."""
    write_atomically(path, encode(graph, path))


def encode(graph: Graph, path: StrPath) -> bytes:
    """The bytes that `save` would write to `path`."""
    suffix = Path(path).suffix.lower()
    with _naming(path):
        write = _format(suffix).write
        written: str | bytes = write(graph, text=True) if suffix == ".pbtxt" else write(graph)
    return written.encode() if isinstance(written, str) else written


def write_atomically(path: StrPath, data: bytes) -> None:
    """Create or replace a file in one step: after a failure, what was there is still there."""
    with _naming(path):
        target = Path(os.path.realpath(user_path(path)))
        if not target.parent.is_dir():
            raise FormatError(f"there is no folder {target.parent}")
        if os.path.lexists(target) and not target.is_file() and not target.is_dir():
            raise FormatError("expected a file, found a device or a loop of links")
        draft = target.with_name(f".convlab-{secrets.token_hex(8)}")
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _read(
    data: bytes, path: StrPath, inputs: list[str], outputs: list[str], *options: object
) -> Graph:
    suffix = Path(path).suffix.lower()
    read: Callable[..., Graph] = _format(suffix).read
    try:
        content = data.decode("utf-8-sig") if suffix in (".pbtxt", ".mlir") else data
    except UnicodeDecodeError as error:
        raise FormatError(
            f"expected UTF-8 text, found byte {error.object[error.start]:#x} at {error.start};"
            " save the file as UTF-8"
        ) from None
    if SUFFIXES[suffix] == "graphdef":  # cuts first, since the rest may not be a valid graph
        return read_from(read(content, inputs, outputs), user_path(path), data)
    graph = read_from(read(content, *options), user_path(path), data)
    return graph.cut(inputs, outputs) if inputs or outputs else graph


def _names(given: Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _format(suffix: str) -> ModuleType:
    if suffix not in SUFFIXES:
        raise FormatError(
            f"expected a name that ends in {', '.join(SUFFIXES)}; found {suffix or 'no suffix'}"
        )
    try:
        return import_module(f"convlab.formats.containers.{SUFFIXES[suffix]}")
    except ModuleNotFoundError as error:
        if error.name == "onnx":
            raise FormatError(".onnx files need the package onnx: pip install onnx") from None
        if not (error.name or "").startswith("ai_edge_litert"):
            raise
        raise FormatError(
            ".tflite files need the package ai-edge-litert, which is not installed. It has no"
            " build for Intel Macs; there, use .pb, .pbtxt or .mlir files, or a Linux container"
        ) from None


@contextmanager
def _naming(path: StrPath) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        raise LimitError(f"{path}: {error}") from None
    except ConvlabError as error:
        raise FormatError(f"{path}: {error}") from None
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror or error}") from None
