"""The notebooks as they are committed, as they run, and as they are exported."""

import ast
import re
import sys
from pathlib import Path

import nbformat
import pytest

import convlab
import convlab_widgets
from convlab import course
from convlab.cli.lab import NOTEBOOKS
from convlab.course.exercises import EXERCISES
from convlab.course.predictions import PREDICTIONS
from convlab.site.pages import WIDGET, executed, page
from convlab.site.prose import page_name
from tests.pages import Page

PAGES = sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))
FACTS = Path(__file__).with_name("facts.py")
PUBLIC = {"cl": convlab.__all__, "course": course.__all__}
IMPORTS = {"convlab": ["course"], "convlab_widgets": convlab_widgets.__all__}
each_notebook = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)


def code_of(path):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def named(pattern, *paths):
    return re.findall(pattern, "\n".join(code for path in paths for code in code_of(path)))


@each_notebook
def test_a_notebook_is_committed_clean(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    links = re.findall(r"\]\((.*?)\)", "".join(cell.source for cell in notebook.cells))
    assert links and all((path.parent / link).is_file() for link in links)


@each_notebook
def test_cells_are_short_and_use_the_public_interface(path):
    for code in code_of(path):
        assert len(code.splitlines()) <= 14
        for node in ast.walk(ast.parse(code)):
            match node:
                case ast.Attribute(ast.Name(module), name) if module in PUBLIC:
                    assert name in PUBLIC[module]
                case ast.Attribute(_, name):
                    assert not name.startswith("_")
                case ast.Import([alias]):
                    assert alias.name in {*IMPORTS, "numpy", *sys.stdlib_module_names}
                case ast.ImportFrom(module, names) if module not in sys.stdlib_module_names:
                    assert {alias.name for alias in names} <= set(IMPORTS[module])


def test_every_prediction_is_asked_once_and_its_answer_is_checked():
    assert named(r'predict\(\s*"(.*?)"', *PAGES) == list(PREDICTIONS)
    assert set(re.findall(r'says\("(.*?)"\)', FACTS.read_text("utf-8"))) == set(PREDICTIONS)
    assert all(asked.options.count(asked.answer) == 1 for asked in PREDICTIONS.values())


def test_each_lesson_ends_in_exercises_with_the_parameters_of_their_solutions():
    starters = r"def (\w+)\((.*)\):\n    return \.\.\.\n\n\ncourse\.check\(\1\)"
    assert all(len(named(starters, path)) in (2, 3) for path in PAGES[1:])
    assert dict(named(starters, *PAGES)) == {
        name: ", ".join(code.co_varnames[: code.co_argcount])
        for name, task in EXERCISES.items()
        for code in [task.solution.__code__]
    }


@each_notebook
def test_a_notebook_runs_quietly_tells_the_truth_and_exports(path, tmp_path):
    notebook = nbformat.read(path, 4)
    facts = f"runpy.run_path({str(FACTS)!r})['lesson_{path.name[:2]}']"
    checks = f"import os, runpy, types\n{facts}(types.SimpleNamespace(**globals()))"
    notebook.cells.append(nbformat.v4.new_code_cell(f"{checks}\nassert os.listdir() == []"))
    *cells, _ = executed(notebook, tmp_path, path.name).cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    notebook.cells = cells

    html = page(notebook, path.stem)
    shown = Page(re.sub(r"<(meta|br|hr)\b[^>]*>", "", html))
    assert shown.is_inert() and WIDGET not in html and "<convlab workbench" not in shown.text
    assert not shown.having("cl-fault") and not shown.having("cl-error")
    assert len(shown.having("cl-predict")) == len(named(r"course\.predict", path))
    unanswered = [card for card in shown.having("cl-exercise") if "not answered" in card.text]
    assert len(unanswered) == len(named(r"course\.check", path))
    stills = [e for e in shown.elements if e.attrs.get("class", "").startswith("cl-still")]
    assert sum("takes part" in e.text for e in stills) == len(named(r"follow_cell\(", path))
    assert any(element.tag == "svg" for element in shown.elements)
    targets = {element.attrs.get("href") or "#" for element in shown.elements}
    pages = {page_name(other.name) for other in NOTEBOOKS.glob("*.ipynb")} | {path.name}
    assert {t for t in targets if not t.startswith(("#", "data:"))} <= pages
    assert "url(" not in html and "@import" not in html
