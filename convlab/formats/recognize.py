"""Telling a user what a file is, once it has turned out not to be what its name says."""

import re
from pathlib import Path

_FREEZE = "freeze it with TensorFlow's convert_variables_to_constants_v2, or convert it to .tflite"
_SAVED_MODEL = f"a SavedModel, whose weights are kept outside its graph; {_FREEZE}"
_KERAS = f"a Keras model; load it with Keras and {_FREEZE}"
_CHECKPOINT = f"part of a TensorFlow checkpoint; restore it and {_FREEZE}"

_BY_SUFFIX = {
    ".keras": _KERAS,
    ".h5": _KERAS,
    ".hdf5": _KERAS,
    ".ckpt": _CHECKPOINT,
    ".meta": _CHECKPOINT,
    ".index": _CHECKPOINT,
}
_COMMENTS = rb"(?:\xef\xbb\xbf)?(?:\s|(?:#|//)[^\n]*\n)*+"
_LENGTH = rb"[\x80-\xff]*[\x00-\x7f]"
# How a file begins, what it then is, and the suffix that convlab reads it under, if any.
_BY_CONTENT = [
    (rb"....TFL3", "a TFLite model", ".tflite"),
    (_COMMENTS + rb"(node|versions|library)\s*:?\s*[{<]", "a GraphDef in text form", ".pbtxt"),
    (_COMMENTS + rb'"?(module|func\.func|func|builtin\.module)\b', "MLIR text", ".mlir"),
    (rb"\x0a" + _LENGTH + rb"\x0a.{2,300}?\x12", "a binary GraphDef", ".pb"),
    (rb"\x08\x01\x12|" + _COMMENTS + rb"(saved_model_schema|meta_graphs)", _SAVED_MODEL, None),
    (rb"\x08[\x02-\x20][\x12\x1a\x22\x28\x32\x3a]", "an ONNX model", ".onnx"),
    (rb"\x89HDF|PK\x03\x04.{26}(metadata|config)\.json", _KERAS, None),
    (rb"PK\x03\x04|\x1f\x8b", "an archive; unpack it and open the model inside", None),
    (rb"ML\xefR", "MLIR bytecode; print it as text with the tool that wrote it", None),
    (rb"version https://git-lfs", "a Git LFS pointer; fetch the model with `git lfs pull`", None),
    (rb"(?i)\s*<(!doctype|html)", "a web page; download the raw file that it shows", None),
]


def recognize_name(path: Path) -> str | None:
    """What a path is and what to do about it, if it names a model that convlab cannot read."""
    if any((path / name).is_file() for name in ("saved_model.pb", "saved_model.pbtxt")):
        return _SAVED_MODEL
    return _BY_SUFFIX.get(path.suffix.lower())


def recognize_content(data: bytes, suffix: str) -> str | None:
    """What the bytes are and what to do about it, unless they suit the suffix or are unknown."""
    for pattern, kind, right in _BY_CONTENT:
        if re.match(pattern, data[:4096], re.DOTALL):
            if right == suffix:
                return None
            return f"{kind}; rename it to end in {right}" if right else kind
    return None
