"""A lecturer's folder as static pages, and what a build may replace. JupyterLite: tests/browser."""

import base64
import io
import json

import nbformat
import png
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from convlab import ConvlabError
from convlab.site.build import build_site

png.from_array([[0]], "L").write(_file := io.BytesIO())
PICTURE = base64.b64encode(_file.getvalue()).decode()
EXERCISES = """
from convlab import course

@course.exercise(lambda rng: {"kernel": int(rng.integers(1, 6))}, hint="Count the gaps.")
def gaps(kernel):
    return kernel - 1
"""


def write(path, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=list(cells)), path)


@pytest.fixture
def course(tmp_path):
    (folder := tmp_path / "course").mkdir()
    (folder / "notes.txt").write_text("first")
    return folder


def test_a_lecturers_notebook_with_a_module_pictures_and_formulas(tmp_path, course):
    own, out = tmp_path / "my course", tmp_path / "site"
    prose = "# Week 1\n\n![a](attachment:a%20b.png) $x_1$ [on](next.ipynb#end)\n\n$$\\frac{a}{b}$$"
    write(
        notebook := own / "week 1" / "gaps.ipynb",
        new_markdown_cell(prose, attachments={"a b.png": {"image/png": PICTURE}}),
        new_code_cell(
            "import exercises\nfrom convlab import course\n"
            "def gaps(kernel):\n    return kernel\ncourse.check(gaps)"
        ),
        new_code_cell("open('left.txt', 'w')\nfrom IPython.display import Image\nImage('dot.png')"),
        new_code_cell("1 / 0", metadata={"tags": ["raises-exception"]}),
    )
    notebook.write_bytes(b"\xef\xbb\xbf" + notebook.read_bytes().replace(b"\n", b"\r\n"))
    (notebook.parent / "exercises.py").write_text(EXERCISES)
    (notebook.parent / "dot.png").write_bytes(base64.b64decode(PICTURE))
    (own / ".secret").touch()
    before = {path: path.read_bytes() for path in own.rglob("*") if path.is_file()}

    build_site(out, course, own, lab=False)
    html = (out / "week 1" / "gaps.html").read_text("utf-8")
    assert html.count(f'src="data:image/png;base64,{PICTURE}') == 2
    assert "<msub>" in html and "<mfrac>" in html and "frac{" not in html
    assert "<title>Week 1</title>" in html and "Count the gaps." in html
    assert 'href="next.html#end"' in html and 'href="../index.html"' in html
    assert "ZeroDivisionError" in html
    beside = sorted(path.name for path in (out / "week 1").iterdir())
    assert beside == ["dot.png", "exercises.py", "gaps.html", "gaps.ipynb"]
    assert not (out / ".secret").exists()
    assert before == {path: path.read_bytes() for path in own.rglob("*") if path.is_file()}


def test_a_failing_cell_is_named_and_leaves_the_last_build(tmp_path, course):
    build_site(out := tmp_path / "site", course, lab=False)
    before = sorted(out.iterdir())
    write(course / "bad.ipynb", new_code_cell("import nothing_of_that_name"))
    with pytest.raises(ConvlabError, match=r"bad\.ipynb fails with ModuleNotFoundError"):
        build_site(out, course, lab=False)
    assert sorted(out.iterdir()) == before


def test_a_build_replaces_only_what_the_last_one_wrote(tmp_path, course):
    (out := tmp_path / "site").mkdir()
    # Version 1 of the record, as it is stored with sites.
    (out / "convlab-site.json").write_text('{"version": 1, "files": ["old.txt", "../kept.txt"]}')
    for path in (out / "old.txt", out / "CNAME", tmp_path / "kept.txt"):
        path.write_text("earlier")
    build_site(out, course, lab=False)
    assert (out / "notes.txt").read_text() == "first" and not (out / "old.txt").exists()
    assert (out / "CNAME").exists() and (tmp_path / "kept.txt").exists()

    (course / "notes.txt").write_text("second")
    (course / "CNAME").write_text("new")
    with pytest.raises(ConvlabError, match="CNAME is not from convlab"):
        build_site(out, course, lab=False)
    assert [(out / name).read_text() for name in ("CNAME", "notes.txt")] == ["earlier", "first"]
    (course / "CNAME").unlink()
    build_site(out, course, lab=False)
    assert (out / "notes.txt").read_text() == "second"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("site/index.html", "", "a site that convlab did not write"),
        ("site/convlab-site.json", json.dumps({"version": 2}), "from a later convlab"),
        ("site", "", "cannot write the site"),
        ("course/cut.ipynb", '{"cells": [', r"cut\.ipynb is not a notebook"),
        ("course/list.ipynb", "[]", r"list\.ipynb is not a notebook"),
    ],
)
def test_what_is_in_the_way_is_named(tmp_path, course, name, content, message):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(content)
    with pytest.raises(ConvlabError, match=message):
        build_site(tmp_path / "site", course, lab=False)
    assert (tmp_path / name).read_text() == content


def test_the_site_is_not_built_inside_its_own_material(tmp_path, course):
    with pytest.raises(ConvlabError, match="lie in each other"):
        build_site(tmp_path / "site", course, tmp_path, lab=False)
