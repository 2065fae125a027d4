"""Other people's code, fetched by npm and pip from the registries that those are set to."""

import json
import shutil
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name, parse_wheel_filename

from convlab.support.errors import ConvlabError

_MOST_QUOTED = 600


def run_tool(purpose: str, command: Sequence[str], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ConvlabError(f"cannot {purpose}: {(done.stderr or done.stdout)[-_MOST_QUOTED:]}")
    return done.stdout


def from_npm(package: str, files: Iterable[str], folder: Path) -> None:
    """Put these files of an npm package into the folder. None of its scripts is run."""
    if not (npm := shutil.which("npm")):
        raise ConvlabError("building the site needs npm, which comes with Node.js")
    command = [npm, "pack", "--json", "--ignore-scripts", package]
    archive = folder / json.loads(run_tool(f"fetch {package}", command, folder))[0]["filename"]
    with tarfile.open(archive) as packed:
        for name in files:
            source = packed.extractfile(f"package/{name}")
            assert source
            (folder / Path(name).name).write_bytes(source.read())
    archive.unlink()


class Wheel(NamedTuple):
    path: Path
    version: str
    depends: list[str]


def from_pip(
    wanted: Iterable[str],
    without: Collection[str],
    versions: Mapping[str, str],
    pyodide: Mapping[str, Any],
    folder: Path,
) -> dict[str, Wheel]:
    """The wheels for a Pyodide of these packages and of those that they need there.

    pip would choose the needed ones for this machine, so it is asked level by level.
    """
    python, found = pyodide["python"], dict[str, Wheel]()
    markers = {
        "sys_platform": "emscripten",
        "platform_system": "Emscripten",
        "python_full_version": python,
        "python_version": python.rpartition(".")[0],
        "extra": "",
    }
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    command += [f"--python-version={python}"]
    command += [f"--platform=pyemscripten_{pyodide['abi_version']}_wasm32"]
    level = {canonicalize_name(need.name): need for need in map(Requirement, wanted)}
    while level:
        pinned = [
            f"{name}=={versions[name]}"
            if name in versions and versions[name] in need.specifier
            else f"{name}{need.specifier}"
            for name, need in level.items()
        ]
        run_tool("fetch the wheels for the browser", [*command, *pinned], folder)
        needed: dict[NormalizedName, Requirement] = {}
        for path in folder.glob("*.whl"):
            name, version, *_ = parse_wheel_filename(path.name)
            if name in level:
                needs = {
                    canonicalize_name(need.name): need
                    for need in _requirements(path)
                    if not need.marker or need.marker.evaluate(markers)
                }
                needed |= needs
                found[name] = Wheel(path, str(version), sorted(needs.keys() - {*without}))
        level = {name: need for name, need in needed.items() if name not in {*found, *without}}
    return found


def _requirements(wheel: Path) -> list[Requirement]:
    (info,) = (entry for entry in zipfile.Path(wheel).iterdir() if entry.suffix == ".dist-info")
    return list(map(Requirement, metadata.PathDistribution(info).requires or ()))
