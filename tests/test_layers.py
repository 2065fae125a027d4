"""Imports run one way, and `import convlab` stays light."""

import ast
import graphlib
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
    "relabel",
    "formats gallery models",
    "runtimes",
    "cells targets",
    "check",
    "rewrite",
    "rules",
    "device hunting",
    "draw",
    "site",
    "cli",
    "convlab",
    "__main__ course",
    "convlab_widgets",
]
HEIGHT = {name: height for height, line in enumerate(LAYERS) for name in line.split()}
MODULES = {
    ".".join(path.relative_to(top.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for top in (ROOT / "convlab", ROOT / "widgets" / "convlab_widgets")
    for path in top.rglob("*.py")
}


def layer(module):
    return module.split(".")[1] if module.startswith("convlab.") else module.partition(".")[0]


def imported(module, source):
    """The modules that the source imports: anywhere in it, and also by a string."""
    nodes = list(ast.walk(ast.parse(source)))
    strings = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    for node in nodes:
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                assert not node.level, f"{module} has a relative import"
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in MODULES else node.module for name in names)
            case ast.Call(ast.Name("import_all")):
                yield from (name for name in MODULES if name.rpartition(".")[0] == module)
            case ast.Call(ast.Name(called) | ast.Attribute(attr=called), [name, *_]) if called in (
                "import_module",
                "resolve_name",
            ):
                yield from named_by(name, strings)


def named_by(expression, strings):
    """A computed name may end in any string of its file."""
    match expression:
        case ast.Constant(name):
            return [name.partition(":")[0]]
        case ast.JoinedStr([ast.Constant(start), *_]):
            strings = [start + end for end in strings]
    return {name.partition(":")[0] for name in strings} & MODULES.keys()


IMPORTS = {name: set(imported(name, path.read_text("utf-8"))) for name, path in MODULES.items()}


@pytest.mark.parametrize(
    "source",
    [
        "def f(): import convlab.cli",
        "from convlab import cli",
        "from convlab.cli import main",
        "importlib.import_module('convlab.cli')",
        "resolve_name('convlab.cli:main')",
        "TABLE = {1: 'cli:main'}; resolve_name(f'convlab.{TABLE[key]}')",
        "TABLE = {1: 'convlab.cli'}; import_module(TABLE[key])",
        "import_all(__name__)",
    ],
)
def test_every_way_to_import_is_seen(source):
    assert "convlab.cli" in set(imported("convlab", source))


def test_imports_run_one_way():
    upward = [
        f"{module} imports {target}"
        for module, targets in IMPORTS.items()
        for target in targets & MODULES.keys()
        if layer(target) != layer(module) and HEIGHT[layer(target)] >= HEIGHT[layer(module)]
    ]
    assert not upward


def test_no_modules_import_each_other_in_a_cycle():
    graphlib.TopologicalSorter(IMPORTS).prepare()  # its error lists the cycle


def test_no_module_imports_from_the_package_that_holds_it():
    for module, targets in IMPORTS.items():
        assert module.rpartition(".")[0] not in targets, module


def test_widget_libraries_and_frameworks_are_imported_in_their_own_folders_only():
    owners = {
        **dict.fromkeys(("ipywidgets", "anywidget"), ("convlab_widgets.",)),
        **dict.fromkeys(("keras", "torch"), ("convlab.formats.frameworks.",)),
        "tensorflow": ("convlab.formats.frameworks.", "convlab.runtimes."),
    }
    for module, targets in IMPORTS.items():
        for library in owners.keys() & map(layer, targets):
            assert module.startswith(owners[library]), f"{module} imports {library}"


def test_the_root_holds_only_the_exports():
    assert {path.name for path in (ROOT / "convlab").glob("*.py")} == {"__init__.py", "__main__.py"}
    defined = [v for v in vars(convlab).values() if getattr(v, "__module__", "") == "convlab"]
    assert {value.__name__ for value in defined} == {"__getattr__", "__dir__"}


def test_importing_convlab_loads_no_widget_plotting_or_format_library():
    code = "import sys, convlab; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = """ai_edge_litert anywidget flatbuffers graphviz hypothesis IPython ipywidgets lark
    matplotlib pygraphviz tensorboard tensorflow keras torch"""
    assert not set(heavy.split()) & set(loaded.stdout.split())


def test_the_command_line_starts_without_the_extras():
    code = "import sys, convlab.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    extras = ("device", "formats.containers.mlir", "hunting", "formats.python", "check.gradients")
    assert not {f"convlab.{name}" for name in extras} & set(loaded)


def test_lazy_exports_are_listed_and_are_what_type_checkers_see():
    tree = ast.parse((ROOT / "convlab" / "__init__.py").read_text(encoding="utf-8"))
    (typed,) = (node.body for node in tree.body if isinstance(node, ast.If))
    seen = {}
    exec(compile(ast.Module(typed, []), "typed", "exec"), {}, seen)
    assert seen == {name: getattr(convlab, name) for name in convlab._LAZY}
    assert set(seen) <= set(convlab.__all__) <= set(dir(convlab))
    assert not hasattr(convlab, "optimise")
