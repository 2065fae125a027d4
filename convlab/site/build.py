"""Putting a site together, in a folder that may hold an earlier one and files of the user's."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import nbformat

from convlab.site.pages import write_pages
from convlab.site.prose import is_notebook
from convlab.support.errors import ConvlabError

_RECORD = "convlab-site.json"  # the files that a build wrote, and that the next may replace
_RECORD_VERSION = 1
_LEFT_OUT = shutil.ignore_patterns(".*", "__pycache__")


def build_site(
    out: Path,
    course: Path,
    own: Path | None = None,
    *,
    lab: bool = True,
    pages: bool = True,
    progress: Callable[[str], None] = lambda _: None,
) -> None:
    """Write the notebooks in `course` as a site. Files in `own` are added, or take their place."""
    if own and not own.is_dir():
        raise ConvlabError(f"{own}: expected a folder of notebooks")
    if own and (
        out.resolve().is_relative_to(own.resolve()) or own.resolve().is_relative_to(out.resolve())
    ):
        raise ConvlabError(f"{out} and {own} lie in each other; write the site elsewhere")
    try:
        earlier = _earlier_files(out)
        out.mkdir(parents=True, exist_ok=True)
        # Within the folder, so that the finished files can be moved and need not be copied.
        with tempfile.TemporaryDirectory(prefix=".building-", dir=out) as scratch:
            contents, site = Path(scratch, "contents"), Path(scratch, "site")
            names = _gather(filter(None, (course, own)), contents)
            if lab:
                _require_plain_names(contents)
                from convlab.site.lite import build_lab  # the pages need less to be installed

                build_lab(contents, site, progress)
            if pages:
                write_pages(contents, names, site, lab, progress)
            _publish(site, out, earlier)
    except OSError as error:
        raise ConvlabError(f"cannot write the site: {error}") from error


def _gather(folders: Iterable[Path], contents: Path) -> list[Path]:
    """Copy the folders over each other, and return the notebooks.

    Those of the last folder come first, so that a lecturer hears of a failing cell at once.
    """
    names: list[Path] = []

    def copy(source: str, target: str) -> None:
        path = Path(target)
        if is_notebook(path.name):
            path = path.with_suffix(".ipynb")  # JupyterLite opens no other spelling
            if (name := path.relative_to(contents)) in found:
                raise ConvlabError(f"two notebooks would both be {name}; rename one")
            found.append(name)
        shutil.copyfile(source, path)

    for folder in folders:
        found: list[Path] = []
        shutil.copytree(folder, contents, ignore=_LEFT_OUT, copy_function=copy, dirs_exist_ok=True)
        names = [*sorted(found), *(name for name in names if name not in found)]
    for name in names:
        _normalize(contents / name, name)
    return names


def _require_plain_names(contents: Path) -> None:
    """JupyterLite puts names into addresses as they are. One % hides a whole folder from Python."""
    for name in sorted(_files(contents)):
        if set(name) & set("#?%"):
            raise ConvlabError(f"{name}: JupyterLite opens no file with #, ? or % in its path")


def _normalize(path: Path, name: Path) -> None:
    """The notebook without outputs, for whichever Python kernel there is."""
    try:
        notebook = nbformat.reads(path.read_text("utf-8-sig"), 4)  # type: ignore[no-untyped-call]
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.outputs, cell.execution_count = [], None
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ConvlabError(f"{name} is not a notebook: {error}") from None
    notebook.metadata.pop("widgets", None)
    notebook.metadata.kernelspec = {"name": "python", "display_name": "Python"}
    nbformat.write(notebook, path)  # type: ignore[no-untyped-call]


def _files(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def _earlier_files(out: Path) -> set[str]:
    if not (out / _RECORD).exists():
        if (out / "index.html").exists():
            raise ConvlabError(
                f"{out} holds a site that convlab did not write; name another folder"
            )
        return set()
    try:
        record = json.loads((out / _RECORD).read_bytes())
        if record["version"] == _RECORD_VERSION:
            return set(record["files"]) & _files(out)
    except (ValueError, KeyError, TypeError):
        pass
    raise ConvlabError(f"{out / _RECORD} is damaged or from a later convlab; name another folder")


def _publish(site: Path, out: Path, earlier: set[str]) -> None:
    (site / ".nojekyll").touch()  # GitHub Pages would leave out names that start with _
    new = _files(site)
    if foreign := sorted(name for name in new - earlier - {".nojekyll"} if (out / name).exists()):
        raise ConvlabError(
            f"{out / foreign[0]} is not from convlab; move it, or name another folder"
        )

    def record(files: set[str]) -> None:
        (site / _RECORD).write_text(
            json.dumps({"version": _RECORD_VERSION, "files": sorted(files)})
        )
        (site / _RECORD).replace(out / _RECORD)

    record(earlier | new)  # so that a build that is cut off can be repeated
    for name in earlier - new:  # first, since a new folder may have the name of an old file
        (out / name).unlink()
        with contextlib.suppress(OSError):
            os.removedirs((out / name).parent)  # those that are empty; `out` holds the record
    for name in new:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).replace(out / name)
    record(new)
