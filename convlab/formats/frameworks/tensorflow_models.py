"""Keras files and SavedModels. TensorFlow freezes them in a process of its own.

That keeps its log, its memory and any crash on a damaged file away from the user's kernel.
"""

import io
import json
import os
import subprocess
import sys
import textwrap
import zipfile
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from convlab.core.tensors import Shapes
from convlab.support.browser import require_desktop
from convlab.support.errors import FormatError, LimitError
from convlab.support.limits import limits

_HDF5 = b"\x89HDF\r\n\x1a\n"
_COPIES = 4  # of the weights, while they are frozen
_TENSORFLOW_BYTES = 4 << 30  # for its own needs, most of them the stacks of its threads
_MOST_QUOTED = 300
_BY_HAND = (
    "If it has custom or Lambda layers or comes from Keras 2, and you trust it, load it yourself"
    " and give the model to cl.load"
)


def freeze_keras_file(data: bytes, shapes: Shapes) -> bytes:
    """A .keras archive or an HDF5 file, whichever the bytes are."""
    if not data.startswith(_HDF5):
        _check_archive(data)
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.h5" if data.startswith(_HDF5) else "model.keras")
        path.write_bytes(data)
        return _freeze(path, shapes, None, f"Keras, in safe mode, cannot load it: {{}} {_BY_HAND}")


def _check_archive(data: bytes) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise FormatError(
            "expected a Keras model, which is a zip archive or an HDF5 file;"
            " the file is cut short, damaged or none"
        ) from None
    if "config.json" not in sizes:
        raise FormatError("expected a Keras model, found an archive without config.json")
    limits.enforce("file_bytes", sum(sizes.values()), "the archive, unpacked")


def freeze_saved_model(folder: Path, signature: str | None) -> bytes:
    parts = [*folder.glob("saved_model.pb*"), *folder.glob("variables/*")]
    limits.enforce("file_bytes", sum(part.stat().st_size for part in parts), "the SavedModel")
    return _freeze(folder, {}, signature, "TensorFlow cannot load and freeze this SavedModel: {}")


def freeze_live_keras(model: Any, shapes: Shapes) -> bytes:
    keras = sys.modules.get("keras")
    if keras and isinstance(model, keras.Layer) and keras.backend.backend() != "tensorflow":
        with TemporaryDirectory() as folder:  # only a new process can have another backend
            model.save(path := Path(folder, "model.keras"))
            return freeze_keras_file(path.read_bytes(), shapes)
    from convlab.formats.frameworks.freezing import freeze_keras

    return freeze_keras(model, shapes)


def _freeze(path: Path, shapes: Shapes, function: str | None, failure: str) -> bytes:
    require_desktop("TensorFlow, which opens this model,")
    if find_spec("tensorflow") is None:
        raise FormatError(
            "this model needs TensorFlow to open; get it with: pip install tensorflow"
        )
    environment = {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "KERAS_BACKEND": "tensorflow",
    }
    with TemporaryDirectory() as folder:
        out = Path(folder, "frozen.pb")
        request = {
            "path": str(path),
            "shapes": shapes,
            "function": function,
            "out": str(out),
            "most_bytes": _COPIES * limits.file_bytes + _TENSORFLOW_BYTES,
        }
        try:
            ended = subprocess.run(
                [sys.executable, "-P", "-m", "convlab.formats.frameworks.freezing"],
                input=json.dumps(request).encode(),
                capture_output=True,
                env=os.environ | environment | {"CUDA_VISIBLE_DEVICES": "-1"},
                timeout=max(limits.run_seconds, 1),
            )
        except subprocess.TimeoutExpired:
            raise LimitError(
                f"TensorFlow did not open it within {limits.run_seconds} seconds. To wait longer,"
                " set convlab.limits.run_seconds or pass --max-run-seconds."
            ) from None
        if (report := out.with_suffix(".json")).exists():
            problem = json.loads(report.read_text())
            text = problem["text"].replace(str(path), path.name)
            raise FormatError(text if problem["ours"] else failure.format(brief(text)))
        if not out.exists():
            last_words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise FormatError(f"TensorFlow crashed while it opened the model: {brief(last_words)}")
        return out.read_bytes()


def brief(text: str) -> str:
    """The start of a framework's message, as a sentence."""
    return textwrap.shorten(text, _MOST_QUOTED, placeholder=" …").rstrip(".") + "."
