"""Open…: a model, a second one to compare, or an array, by its path, from a folder, or uploaded."""

import base64
import itertools
import math
import os
from collections.abc import Callable
from pathlib import Path

from convlab.draw.cards import capped
from convlab.draw.markup import Html, h, join, note, shorten
from convlab.formats.data_sets import IMAGE_SUFFIXES
from convlab.formats.files import READABLE, write_atomically
from convlab.formats.recognize import saved_model_file
from convlab.formats.signals import SIGNAL_SUFFIXES
from convlab.support.errors import ConvlabError
from convlab.support.limits import limits
from convlab_widgets.controls import button, call, text_form, typed_path
from convlab_widgets.data import open_inputs
from convlab_widgets.registry import action
from convlab_widgets.session import VIEW, Notice, Session
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.work import Work

OPENING = Setting("opening", False)
_PURPOSE = Setting("opening as", "model")
_FOLDER = Setting("folder", "", Lasts.ALWAYS)
_RECEIVED = Setting[tuple[bytes, ...]]("upload", ())  # the pieces of a file on its way
_UPLOADS = Path("uploads")
_MOST_ENTRIES = 200
_DATA_SUFFIXES = ".npy", ".npz", *IMAGE_SUFFIXES, *SIGNAL_SUFFIXES


def _open_model(session: Session, path: Path) -> None:
    session.open(Work.of_file(path))
    session[VIEW] = "rewrite"


def _open_second(session: Session, path: Path) -> None:
    session.begin(session.work.against(Work.of_file(path)))
    session[VIEW] = "difference"


def _open_array(session: Session, path: Path) -> None:
    open_inputs(session, str(path))
    session[OPENING] = False


_PURPOSES: dict[str, tuple[str, Callable[[Session, Path], None]]] = {
    "model": ("A model", _open_model),
    "second": ("A second model, to compare", _open_second),
    "array": ("Input data", _open_array),
}


def _suffixes(session: Session) -> tuple[str, ...]:
    return _DATA_SUFFIXES if session[_PURPOSE] == "array" else READABLE


def _take(session: Session, path: Path) -> None:
    _PURPOSES[session[_PURPOSE]][1](session, path)


@action
def ask_for_data(session: Session) -> None:
    session[OPENING], session[_PURPOSE] = True, "array"


@action
def open_file(session: Session, typed: str) -> None:
    """A folder is listed, unless it is a SavedModel."""
    path = typed_path(typed)
    if path.is_dir() and not saved_model_file(path):
        session[_FOLDER] = os.path.normpath(path)
    else:
        _take(session, path)


@action
def upload(session: Session, name: str, size: int, start: int, piece: str) -> None:
    """Take one piece of a file. The whole is kept on disk, since the work's code must name it."""
    pieces = session[_RECEIVED] if start else ()
    session[_RECEIVED] = ()
    limits.enforce("file_bytes", size, name)
    if sum(map(len, pieces)) != start:
        raise ConvlabError(f"a part of {name} was lost on its way; upload it again")
    pieces += (base64.b64decode(piece),)
    if (received := start + len(pieces[-1])) < size:
        session[_RECEIVED] = pieces
        session.notice = Notice("info", f"Uploading {name}: {received / size:.0%}")
    else:
        _take_upload(session, Path(name).name, b"".join(pieces))


@action
def drop(session: Session, name: str, size: int, start: int, piece: str) -> None:
    """A dropped file is a model or data, by its suffix, unless Open… is asking for something."""
    if not session[OPENING]:
        session[_PURPOSE] = "array" if Path(name).suffix.lower() in _DATA_SUFFIXES else "model"
    upload(session, name, size, start, piece)


def _take_upload(session: Session, name: str, data: bytes) -> None:
    path = _unused_path(_UPLOADS / name, data)
    is_new = not path.exists()
    _UPLOADS.mkdir(exist_ok=True)
    try:
        if is_new:
            write_atomically(path, data)
        _take(session, path)
    except BaseException:
        if is_new:
            path.unlink(missing_ok=True)
        raise
    said = session.notice.text if session.notice else ""
    session.notice = Notice("info", f"{said} The upload is kept as {path}.".strip())


def _unused_path(wanted: Path, data: bytes) -> Path:
    """The first of name, name-2, ... that is free or holds the same bytes."""
    numbered = (wanted.with_stem(f"{wanted.stem}-{n}") for n in itertools.count(2))
    return next(
        path
        for path in itertools.chain([wanted], numbered)
        if not os.path.lexists(path) or (path.is_file() and path.read_bytes() == data)
    )


def _entry(label: str, path: Path, remark: str = "") -> Html:
    return h("div.cl-file", button(label, call(open_file, str(path))), h("span.cl-note", remark))


def _size(file: Path) -> str:
    return f"{math.ceil(file.stat().st_size / 1000):,} kB"


def _kind_of_folder(folder: Path) -> str:
    """A click opens a SavedModel, which TensorFlow may run code from, so it is marked."""
    return "SavedModel" if os.path.isfile(folder / "saved_model.pb") else ""  # noqa: PTH113


def _listing(folder: Path, suffixes: tuple[str, ...]) -> Html:
    """Its folders, then the files that can be opened."""
    try:
        paths = sorted(folder.iterdir(), key=lambda path: path.name.lower())
    except OSError as error:
        return note(f"This folder cannot be read: {error.strerror}.")
    # os.path's tests give False where Path's raise, as on an entry without permission.
    visible = [path for path in paths if not path.name.startswith(".")]
    folders = [path for path in visible if os.path.isdir(path)]  # noqa: PTH112
    files = [p for p in visible if p.suffix.lower() in suffixes and os.path.isfile(p)]  # noqa: PTH113
    (folders_shown, more_folders), (files_shown, more_files) = (
        capped(found, _MOST_ENTRIES) for found in (folders, files)
    )
    return join(
        (_entry(f"{path.name}/", path, _kind_of_folder(path)) for path in folders_shown),
        more_folders,
        (_entry(path.name, path, _size(path)) for path in files_shown),
        more_files if files else note(f"No file here ends in {', '.join(suffixes)}."),
    )


def opener(session: Session) -> Html:
    source, suffixes = session.work.source, _suffixes(session)
    folder = Path(session[_FOLDER] or (source.parent if source else ""))
    purposes = (
        button(title, _PURPOSE.set_to(key), aria_pressed=str(key == session[_PURPOSE]).lower())
        for key, (title, _) in _PURPOSES.items()
    )
    hint = f"Path of a folder or of a {', '.join(suffixes)} file"
    whole = folder.resolve()
    return h(
        "div.cl-opener",
        h("nav.cl-parts", purposes),
        h(
            "div.cl-row",
            text_form("Model file", "Open", call(open_file), hint=hint),
            h("button", "Upload…", type="button", data_accept=",".join(suffixes), data_upload=True),
        ),
        h(
            "div.cl-files",
            _entry("../", folder / "..", f"in {shorten(str(whole), 70)}"),
            _listing(folder, suffixes),
            role="group",
            aria_label="Files",
        ),
    )
