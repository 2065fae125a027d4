"""JupyterLite with convlab in it, and with all that it loads beside it."""

import hashlib
import json
import shutil
import sys
import zipfile
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from jupyterlite_pyodide_kernel.constants import PYODIDE_KERNEL_PLUGIN_ID, PYODIDE_VERSION
from packaging.utils import canonicalize_name

from convlab.site.fetching import Wheel, from_npm, from_pip, run_tool

_BROWSER = Path(__file__).with_name("browser")
_LOCK = "pyodide-lock.json"
_RUNTIME = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip", _LOCK)

# The kernel loads these as it starts. All others load when they are first imported.
_KERNEL = ("micropip", "comm", "jedi", "ipython")
_LIBRARIES = (
    *("numpy", "rpds-py", "graphviz", "pypng", "anywidget", "ipywidgets"),
    *("flatbuffers", "protobuf", "lark", "onnx", "hypothesis"),
)
# The widgets' scripts come from this machine, and their Python must match.
_AS_INSTALLED = ("anywidget", "ipywidgets")
_WITHOUT = ("jupyterlab-widgets", "widgetsnbextension", "ml-dtypes")
# Of these native packages, the formats only need the pure Python that describes a file.
_SCHEMAS = {"ai-edge-litert": "schema_py_generated.py", "tensorboard": "compat/proto/*_pb2.py"}
_EXTENSIONS = ("@jupyterlite/pyodide-kernel-extension", "@jupyter-widgets/jupyterlab-manager")
_START = '<script type="module" src="../static/pyodide/start.js"></script>'


def build_lab(contents: Path, site: Path, progress: Callable[[str], None]) -> None:
    project = site.with_name("lite")
    runtime = project / "runtime"
    runtime.mkdir(parents=True)
    progress("fetching Python and Graphviz for the browser")
    from_npm(f"pyodide@{PYODIDE_VERSION}", _RUNTIME, runtime)
    from_npm("@viz-js/viz@3", ["dist/viz.js"], runtime)
    progress("fetching the wheels")
    _add_packages(runtime)
    for name in ("boot.js", "start.js", "first_use.py"):
        shutil.copyfile(_BROWSER / name, runtime / name)

    progress("building JupyterLite")
    kernel = {"pyodideUrl": "./static/pyodide/boot.js", "disablePyPIFallback": True}
    settings = {
        "appName": "convlab",
        "exposeAppInBrowser": True,  # for start.js
        "litePluginSettings": {PYODIDE_KERNEL_PLUGIN_ID: kernel},
    }
    _write_json(project / "jupyter-lite.json", {"jupyter-config-data": settings})
    shared = Path(sys.prefix, "share", "jupyter", "labextensions")
    options = {
        "apps": ["lab"],  # the REPL would run code that is given in an address
        "contents": [str(contents)],
        "ignore_contents": [],  # or a lecturer's lib/, site/ and Untitled.ipynb would be dropped
        "output_dir": str(site),
        "no_sourcemaps": True,
        "no_unused_shared_packages": True,
        "ignore_sys_prefix": ["federated_extensions"],
        "federated_extensions": [str(shared / name) for name in (*_EXTENSIONS, "anywidget")],
    }
    _write_json(project / "jupyter_lite_config.json", {"LiteBuildConfig": options})
    run_tool("build JupyterLite", [sys.executable, "-m", "jupyterlite_core", "build"], project)
    shutil.copytree(runtime, site / "static" / "pyodide")
    page = site / "lab" / "index.html"
    page.write_text(page.read_text("utf-8").replace("</head>", f"{_START}</head>"), "utf-8")


def _add_packages(folder: Path) -> None:
    """The wheels, a lock file of those that the kernel needs, and a table of the others."""
    lock = json.loads((folder / _LOCK).read_bytes())
    # The kernel was tested with Pyodide's versions. Its own builds of native ones are not wheels
    # that pip can fetch.
    versions: dict[str, str] = {
        canonicalize_name(name): entry["version"]
        for name, entry in lock["packages"].items()
        if entry["file_name"].endswith("-none-any.whl")
    }
    versions |= {name: metadata.version(name) for name in _AS_INSTALLED}
    wheels = from_pip([*_KERNEL, *_LIBRARIES], _WITHOUT, versions, lock["info"], folder)
    at_start = _with_dependencies(_KERNEL, wheels)
    lock["packages"] = {name: _lock_entry(name, wheels[name]) for name in sorted(at_start)}
    _write_json(folder / _LOCK, lock)

    archives = [wheel.path for name, wheel in wheels.items() if name not in at_start]
    archives += [_zipped(folder, name, _own_files(name)) for name in ("convlab", "convlab_widgets")]
    archives += [_zipped(folder, name, _schema_files(name)) for name in _SCHEMAS]
    stand_in = {"ml_dtypes.py": (_BROWSER / "ml_dtypes.py").read_bytes()}
    archives.append(_zipped(folder, "ml_dtypes", stand_in))
    table = {module: path.name for path in archives for module in _modules(path)}
    _write_json(folder / "first-use.json", table)


def _with_dependencies(names: Iterable[str], wheels: Mapping[str, Wheel]) -> set[str]:
    return {*names}.union(*(_with_dependencies(wheels[name].depends, wheels) for name in names))


def _lock_entry(name: str, wheel: Wheel) -> dict[str, Any]:
    return {
        "name": name,
        "version": wheel.version,
        "file_name": wheel.path.name,
        "sha256": hashlib.sha256(wheel.path.read_bytes()).hexdigest(),
        "depends": wheel.depends,
        "imports": _modules(wheel.path),
        "install_dir": "site",
        "package_type": "package",
    }


def _modules(archive: Path) -> list[str]:
    tops = (entry.name.removesuffix(".py") for entry in zipfile.Path(archive).iterdir())
    return [name for name in tops if name.isidentifier()]


def _own_files(package: str) -> dict[str, bytes]:
    top = Path(str(resources.files(package)))
    return {
        path.relative_to(top.parent).as_posix(): path.read_bytes()
        for path in sorted(top.rglob("*"))
        if path.is_file() and path.suffix not in (".pyc", ".ipynb")
    }


def _schema_files(name: str) -> dict[str, bytes]:
    """With the licence, and without the `__init__.py` files, which load native code."""
    return {
        file.as_posix(): file.read_binary()
        for file in metadata.files(name) or ()
        if file.match(_SCHEMAS[name]) or file.match("*.dist-info/licenses/*")
    }


def _zipped(folder: Path, name: str, files: Mapping[str, bytes]) -> Path:
    """The contents are in the name, so that no browser keeps an earlier build's."""
    digest = hashlib.sha256(b"".join(files.values())).hexdigest()[:12]
    path = folder / f"{name}-{digest}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in files.items():
            archive.writestr(member, data)
    return path


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1), "utf-8")
