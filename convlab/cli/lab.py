"""`convlab lab`."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from convlab.cli.terminal import Report, show
from convlab.formats.files import load, write_atomically
from convlab.support.errors import ConvlabError
from convlab.support.paths import user_path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the notebooks inside the package, a checkout beside it.
NOTEBOOKS = next(p for p in (_PACKAGE / "notebooks", _PACKAGE.parent / "notebooks") if p.is_dir())
_FOLDER_OPTIONS = ("--ServerApp.root_dir", "--ServerApp.notebook_dir")


def copy_notebooks(folder: Path) -> list[str]:
    """Copy the notebooks that the folder lacks. Return the names of those that differ there."""
    edited = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in sorted(NOTEBOOKS.glob("*.ipynb")):
            target = folder / notebook.name
            if not os.path.lexists(target):
                write_atomically(target, notebook.read_bytes())
            elif not target.is_file() or target.read_bytes() != notebook.read_bytes():
                edited.append(notebook.name)
    except OSError as error:
        raise ConvlabError(
            f"{folder}: cannot copy the notebooks there: {error.strerror}"
        ) from error
    return edited


def edition(notebook: Path) -> int:
    """Which edition of a lesson a copy stems from. It lasts through a student's edits."""
    try:
        return int(json.loads(notebook.read_bytes())["metadata"]["convlab_edition"])
    except (OSError, ValueError, LookupError, TypeError):
        return 1


def with_joined_values(words: Sequence[str], jupyters: Sequence[str]) -> list[str]:
    """A command line in which each of Jupyter's options and its value are one word."""
    from jupyter_server.serverapp import ServerApp
    from jupyterlab.labapp import LabApp

    switches = {*ServerApp().flags, *LabApp.flags}  # they take no value
    joined: list[str] = []
    for word in words:
        last = joined[-1] if joined else ""
        is_open = last in jupyters and last.startswith("-") and "=" not in last
        if is_open and last.lstrip("-") not in switches and word[:1] != "-":
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def lab(options: Namespace) -> Report:
    """Copy the notebooks to a working folder and open JupyterLab there."""
    model, folder = options.model, user_path(options.dir)
    for name in (word.partition("=")[0] for word in options.jupyter):
        if name in _FOLDER_OPTIONS:
            raise ConvlabError(f"choose the folder with --dir, not {name}; the notebooks go there")
    if model:
        load(model)  # a bad file is better reported here than in the browser
        os.environ["CONVLAB_MODEL"] = str(user_path(model))
    if edited := copy_notebooks(folder):
        show(f"Kept your own {', '.join(edited)} in {folder}.", sys.stdout)
        if old := [name for name in edited if edition(folder / name) < edition(NOTEBOOKS / name)]:
            show(f"There is a newer edition of {', '.join(old)}.", sys.stdout)
        show("Rename or delete one to get a fresh copy at the next start.", sys.stdout)

    from jupyterlab.labapp import LabApp

    page = "workbench.ipynb" if model else "00-start.ipynb"
    LabApp.launch_instance(  # type: ignore[no-untyped-call]
        argv=[
            f"--ServerApp.root_dir={folder}",
            f"--LabApp.default_url=/lab/tree/{page}",
            "--allow-root",  # in a container there is often no other user
            *options.jupyter,
        ]
    )
    return Report("", {})
