"""Imports run one way, and `import convlab` stays light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import convlab

ROOT = Path(__file__).parents[1]

# A module may import from its own package and from earlier lines.
LAYERS = [
    "support",
    "core",
    "ops",
    "cells gallery",
    "check",
    "rewrite",
    "rules",
    "formats models",
    "recipe device hunting",
    "draw",
    "cli",
    "__init__",
    "__main__ course",
]
HEIGHT = {name: height for height, line in enumerate(LAYERS) for name in line.split()}
REWRITING = {"rules", "device", "hunting"}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "part",
    sorted(
        {path.relative_to(ROOT / "convlab").parts[0] for path in (ROOT / "convlab").rglob("*.py")}
    ),
)
def test_imports_run_one_way(part):
    own, start = part.removesuffix(".py"), ROOT / "convlab" / part
    for path in [start] if start.is_file() else start.rglob("*.py"):
        for module in imported_modules(path):
            top, _, rest = module.partition(".")
            assert top not in ("convlab_widgets", "ipywidgets", "anywidget", "tensorflow"), path
            target = rest.partition(".")[0] or "__init__"
            if top == "convlab" and target != own:
                assert HEIGHT.get(target, HEIGHT["__init__"]) < HEIGHT[own], (
                    f"{path} imports {module}"
                )
                assert not (own == "formats" and target in REWRITING), f"{path} knows rules"


def test_importing_convlab_loads_no_widget_plotting_or_format_library():
    code = "import sys, convlab; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = """ai_edge_litert anywidget flatbuffers graphviz hypothesis IPython ipywidgets lark
    matplotlib pygraphviz tensorboard tensorflow"""
    assert not set(heavy.split()) & set(loaded.stdout.split())


def test_the_command_line_starts_without_the_extras():
    code = "import sys, convlab.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    extras = ("device", "formats.mlir", "hunting", "formats.python", "check.gradients")
    assert not {f"convlab.{name}" for name in extras} & set(loaded)


def test_lazy_exports_are_listed_and_are_what_type_checkers_see():
    tree = ast.parse((ROOT / "convlab" / "__init__.py").read_text(encoding="utf-8"))
    (typed,) = (node.body for node in tree.body if isinstance(node, ast.If))
    seen = {}
    exec(compile(ast.Module(typed, []), "typed", "exec"), {}, seen)
    assert seen == {name: getattr(convlab, name) for name in convlab._LAZY}
    assert set(seen) <= set(convlab.__all__) <= set(dir(convlab))
    assert not hasattr(convlab, "optimise")
