"""Opening and saving model files. The suffix says the format, and every error names the file."""

import operator
import os
import secrets
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from convlab.core.graph import Graph, annotated
from convlab.core.tensors import Shapes
from convlab.formats.containers.c_array import CArray, find_array, new_array
from convlab.formats.frameworks.live import exported
from convlab.formats.frameworks.tensorflow_models import freeze_keras_file, freeze_saved_model
from convlab.formats.recognize import KERAS_SUFFIXES, first_bytes, recognize, saved_model_file
from convlab.formats.source_file import LoadCall, loaded_by, read_from, source_file
from convlab.support.errors import ConvlabError, ConvlabWarning, FormatError, LimitError
from convlab.support.limits import limits
from convlab.support.paths import StrPath, user_path

_CONTAINERS = {
    ".pb": "graphdef",
    ".pbtxt": "graphdef",
    ".tflite": "flatbuffer",
    ".mlir": "mlir",
    ".onnx": "onnx",
}
_C_HEADERS = (".h", ".hpp")
_C_ARRAYS = (".c", ".cc", ".cpp", *_C_HEADERS)  # they hold a .tflite file
SUFFIXES = (*_CONTAINERS, *_C_ARRAYS)  # of the files that convlab writes
READABLE = (*SUFFIXES, *KERAS_SUFFIXES)

_C_TEXT = "c array"  # in a graph's metadata


def load(
    path: StrPath | object,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Shapes | None = None,
    function: str | None = None,
) -> Graph:
    """Read a model file, a SavedModel folder, a Keras model or a `torch.nn.Module`.

    `inputs` and `outputs` name the tensors to cut the model at. `shapes` gives inputs other
    shapes, in which None is a free size; a module needs one for each input. `function` picks a
    function of an MLIR file, a signature of a .tflite file or a SavedModel, or one of several C
    arrays.
    """
    options = _Options(_names(inputs), _names(outputs), _plain(shapes), function)
    given = {key: value for key, value in options._asdict().items() if value}
    if not isinstance(path, str | os.PathLike):
        with _naming(name := type(path).__name__):
            graph = _read(*exported(path, options.shapes), None, options)
        return loaded_by(graph, LoadCall(None, name, given))
    with _naming(path):
        graph = _load_path(user_path(path), options)
    return loaded_by(graph, LoadCall(Path(path), Path(path).name, given))


class _Options(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    shapes: Shapes
    function: str | None
    folder: Path | None = None  # that an ONNX model's external weights may be read from


def _load_path(file: Path, options: _Options) -> Graph:
    size = file.stat().st_size
    if main := saved_model_file(file):
        data = freeze_saved_model(main.parent, options.function)
        return _read(data, ".pb", main, options._replace(function=None))
    if not file.is_file():
        raise FormatError(f"expected a file, found a {'folder' if file.is_dir() else 'device'}")
    if file.suffix.lower() not in READABLE:  # its start is enough to say what it is
        return _decode(first_bytes(file), file, options)
    limits.enforce("file_bytes", size, "the file")
    return _decode(file.read_bytes(), file, options._replace(folder=file.parent))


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
    options = _Options(_names(inputs), _names(outputs), _plain(shapes), function, folder)
    with _naming(path):
        return _decode(data, user_path(path), options)


def _decode(data: bytes, path: Path, options: _Options) -> Graph:
    suffix = path.suffix.lower()
    limits.enforce("file_bytes", len(data), "the file")
    if not data:
        raise FormatError("the file is empty")
    try:
        _require_suffix(suffix, READABLE)
        if suffix in KERAS_SUFFIXES:
            return _read(freeze_keras_file(data, options.shapes), ".pb", path, options)
        if suffix not in _C_ARRAYS:
            return _read(data, suffix, path, options)
        array = find_array(data, options.function)
        options = options._replace(function=None) if options.function == array.name else options
        return annotated(_read(array.data, ".tflite", path, options), {_C_TEXT: array})
    except FormatError:
        if kind := recognize(data, path):
            raise FormatError(f"this is {kind}") from None
        raise


def save(graph: Graph, path: StrPath) -> None:
    """Write a graph in the format of the suffix, whatever it was read from."""
    write_atomically(path, encode(graph, path))


def stored_suffix(path: StrPath) -> str:
    """That of the format in which a file holds its model, which for a C array is .tflite."""
    suffix = Path(path).suffix.lower()
    return ".tflite" if suffix in _C_ARRAYS else ".pb" if suffix in KERAS_SUFFIXES else suffix


def encode(graph: Graph, path: StrPath, stored: bytes | None = None) -> bytes:
    """The bytes that `save` would write to `path`. `stored` is the graph in that file's format."""
    name, suffix = Path(path), stored_suffix(path)
    with _naming(path):
        _require_suffix(name.suffix.lower(), SUFFIXES)
        if stored is None:
            write = _format(suffix).write
            written: str | bytes = write(graph, text=True) if suffix == ".pbtxt" else write(graph)
            stored = written.encode() if isinstance(written, str) else written
    if name.suffix.lower() not in _C_ARRAYS:
        return stored
    array: CArray | None = graph.metadata.get(_C_TEXT)
    return (array or new_array(name.stem, name.suffix.lower() in _C_HEADERS)).holding(stored)


def read_back(graph: Graph, data: bytes, path: StrPath) -> Graph:
    """The graph in what `encode` gave for it. That may have other arrays and signatures too."""
    source, array = source_file(graph), graph.metadata.get(_C_TEXT)
    if Path(path).suffix.lower() in _C_ARRAYS and array:
        return decode(data, path, function=(source and source.function) or array.name)
    others_came_along = source and source.suffix == stored_suffix(path) == ".tflite"
    return decode(data, path, function=source.function if source and others_came_along else None)


def as_written(graph: Graph, path: StrPath) -> Graph:
    """What a file of this format would hold. None is written, so nothing is warned of."""
    with warnings.catch_warnings(action="ignore", category=ConvlabWarning):
        return read_back(graph, encode(graph, path), path)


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


def _read(data: bytes, suffix: str, path: Path | None, options: _Options) -> Graph:
    """The graph in a container's bytes. `path` is the file that they come from, in whatever way."""
    read: Callable[..., Graph] = _format(suffix).read
    inputs, outputs, shapes, function, folder = options
    try:
        content = data.decode("utf-8-sig") if suffix in (".pbtxt", ".mlir") else data
    except UnicodeDecodeError as error:
        raise FormatError(
            f"expected UTF-8 text, found byte {error.object[error.start]:#x} at {error.start};"
            " save the file as UTF-8"
        ) from None
    if function is not None and suffix not in (".tflite", ".mlir"):
        raise FormatError(f"this model has no functions to pick, such as {function!r}")
    if _CONTAINERS[suffix] == "graphdef":  # it cuts first, since the rest may not be a valid graph
        graph = read_from(read(content, inputs, outputs), path, data, suffix)
    else:
        graph = read(content, folder, shapes) if suffix == ".onnx" else read(content, function)
        whole = graph.metadata["onnx"].data if suffix == ".onnx" else None  # with external weights
        graph = read_from(graph, path, whole or data, suffix, function)
        graph = graph.cut(inputs, outputs) if inputs or outputs else graph
    return graph.with_shapes(shapes) if shapes else graph


def _names(given: Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _plain(shapes: Shapes | None) -> Shapes:
    """In Python's own types, also where they are a framework's, such as torch.Size."""
    try:
        return {
            name: tuple(size if size is None else operator.index(size) for size in shape)
            for name, shape in ({} if shapes is None else shapes).items()
        }
    except (AttributeError, TypeError):
        raise ConvlabError(
            f'expected shapes by name, such as {{"x": (1, None, 3)}}, found {shapes!r:.80}'
        ) from None


def _require_suffix(suffix: str, known: Sequence[str]) -> None:
    if suffix not in known:
        raise FormatError(
            f"expected a name that ends in {', '.join(known)}; found {suffix or 'no suffix'}"
        )


def _format(suffix: str) -> ModuleType:
    try:
        return import_module(f"convlab.formats.containers.{_CONTAINERS[suffix]}")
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
        raise FormatError(f"{path}: {error}") from error.__cause__
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror or error}") from None
