"""Telling a user what a file is, once it has turned out not to be what its name says."""

import re
from pathlib import Path

_CHECKPOINT = "part of a TensorFlow checkpoint; restore it into its model and give that to cl.load"
_OPEN = 'cl.load({}, shapes={{"x": (1, 3, 224, 224)}})'
_PICKLE = (
    "a pickled PyTorch file, which can run any code. If you trust it and it holds a whole module,"
    f" not just weights, open it with: {_OPEN.format('torch.load(PATH, weights_only=False)')}"
)
_PROGRAM = (
    "an exported PyTorch program, which can run any code. If you trust it, open it with:"
    f" {_OPEN.format('torch.export.load(PATH).module()')}"
)
_WEIGHTS = "a file of weights without a graph; load them into their model and give that to cl.load"

_BY_SUFFIX = {
    **dict.fromkeys((".ckpt", ".meta", ".index"), _CHECKPOINT),
    **dict.fromkeys((".pt", ".pth"), _PICKLE),
    ".pt2": _PROGRAM,
    ".safetensors": _WEIGHTS,
}
_TELLING_BYTES = 4096
_COMMENTS = rb"(?:\xef\xbb\xbf)?(?:\s|(?:#|//)[^\n]*\n)*+"
_LENGTH = rb"[\x80-\xff]*[\x00-\x7f]"
_SAVED_MODEL = rb"\x08\x01\x12|" + _COMMENTS + rb"(saved_model_schema|meta_graphs)"
_ZIP = rb"PK\x03\x04.{26}"  # then comes the name of its first member
_ARCHIVE = "an archive; unpack it and open the model inside"
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")  # such files are frozen to a .pb
# How a file begins, what it then is, and the suffixes that convlab reads it under, if any.
_BY_CONTENT: list[tuple[bytes, str, tuple[str, ...]]] = [
    (rb"....TFL3", "a TFLite model", (".tflite",)),
    (_COMMENTS + rb"(node|versions|library)\s*:?\s*[{<]", "a GraphDef in text form", (".pbtxt",)),
    (_COMMENTS + rb'"?(module|func\.func|func|builtin\.module)\b', "MLIR text", (".mlir",)),
    (rb"\x0a" + _LENGTH + rb"\x0a.{2,300}?\x12", "a binary GraphDef", (".pb",)),
    (_SAVED_MODEL, "the graph of a SavedModel, without its weights; open the whole folder", ()),
    (rb"\x08[\x02-\x20][\x12\x1a\x22\x28\x32\x3a]", "an ONNX model", (".onnx",)),
    (_ZIP + rb"(metadata|config)\.json", "a Keras model", KERAS_SUFFIXES),
    (rb"\x89HDF", "an HDF5 file, as Keras writes them", (".h5", *KERAS_SUFFIXES)),
    (_ZIP + rb"[^/]{0,255}/data\.pkl|\x80\x02\x8a\x0al\xfc\x9c", _PICKLE, ()),
    (rb"PK\x03\x04|\x1f\x8b", _ARCHIVE, ()),
    (rb"ML\xefR", "MLIR bytecode; print it as text with the tool that wrote it", ()),
    (rb"version https://git-lfs", "a Git LFS pointer; fetch the model with `git lfs pull`", ()),
    (rb"(?i)\s*<(!doctype|html)", "a web page; download the raw file that it shows", ()),
    (rb"(?i).*0x54,\s*0x46,\s*0x4c,\s*0x33", "a C array", (".cc", ".c", ".cpp", ".h", ".hpp")),
]


def first_bytes(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_TELLING_BYTES)


def saved_model_file(path: Path) -> Path | None:
    """The main file of the SavedModel that a path names, by its folder or by that file."""
    for name in ("saved_model.pb", "saved_model.pbtxt"):
        if (path / name).is_file():
            return path / name
        # People give this name to frozen graphs too.
        if path.name == name and path.is_file() and re.match(_SAVED_MODEL, first_bytes(path)):
            return path
    return None


def recognize(data: bytes, path: Path) -> str | None:
    """What the bytes are and what to do about it, unless they suit the name or are unknown."""
    suffix = path.suffix.lower()
    if path.name.lower().endswith(".weights.h5"):
        return _WEIGHTS
    for pattern, kind, right in _BY_CONTENT:
        if re.match(pattern, data[:_TELLING_BYTES], re.DOTALL):
            if suffix in right:
                return None
            told = f"{kind}; rename it to end in {right[0]}" if right else kind
            break
    else:
        told = ""
    if told in ("", _ARCHIVE):
        told = _BY_SUFFIX.get(suffix, told)
    return told.replace("PATH", repr(str(path))) or None
