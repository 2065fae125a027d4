"""`convlab lab`."""

import os
from argparse import Namespace
from pathlib import Path

from convlab.cli.terminal import Report
from convlab.formats.files import load, write_atomically
from convlab.support.errors import ConvlabError
from convlab.support.paths import user_path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the notebooks inside the package, a checkout beside it.
NOTEBOOKS = next(p for p in (_PACKAGE / "notebooks", _PACKAGE.parent / "notebooks") if p.is_dir())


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


def lab(options: Namespace) -> Report:
    """Copy the notebooks to a working folder and open JupyterLab there."""
    model, folder = options.model, user_path(options.dir)
    if model:
        load(model)  # a bad file is better reported here than in the browser
        os.environ["CONVLAB_MODEL"] = str(user_path(model))
    if edited := copy_notebooks(folder):
        print(f"Kept your own {', '.join(edited)} in {folder}. Delete one to get a fresh copy.")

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
