"""A lecturer's folder as static pages, and what a build may replace. JupyterLite: tests/browser."""

import base64
import io
import json
import sys
from unittest.mock import Mock

import nbformat
import png
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from convlab import ConvlabError, load
from convlab.site.build import build_site
from convlab.site.prose import markdown
from convlab.support import browser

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


@pytest.mark.parametrize(
    ("prose", "expected"),
    [
        (r"\begin{align}a&=b\\c&=d\end{align}", "</mtr><mtr>"),
        (r"$$\begin{aligned}a&=b\\c&=d\end{aligned}$$", "</mtr><mtr>"),
        ("so $$x$$ holds", 'display="block"><mrow><mi>x</mi></mrow></math> holds'),
        ("| a | b |\n|-|-|\n| $|x|$ | 2 |", "</math></td>"),
        (r"\$5 or \$6", "$5 or $6"),
        ("$5\n\nor $6", "<p>$5</p>\n<p>or $6</p>"),
        ("`$a` and `$b`", "<code>$a</code> and <code>$b</code>"),
        ("    $a < $b", "<code>$a &lt; $b"),
        ("[x](a$b$.txt)", 'href="a$b$.txt"'),
        ("## The *new* rule", '<h2 id="The-new-rule">'),
        ("<img width=9 src='attachment:a b.png'>", "src='data:image/png;base64,AAAA'"),
        ('<a href="B.IPYNB#c">on</a>', 'href="B.html#c"'),
        ("[x](https://example.org/a.ipynb)", "example.org/a.ipynb"),
    ],
)
def test_prose_reads_as_in_jupyterlab(prose, expected):
    assert expected in markdown(prose, {"a b.png": {"image/png": "AAAA"}})


def test_a_notebook_with_a_suffix_in_capitals_loses_its_outputs_and_gets_a_page(tmp_path, course):
    answered = new_code_cell("", outputs=[new_output("stream", text="the answer")])
    write(course / "A.IPYNB", new_markdown_cell("```\n# no\n```\n# A *b* & c"), answered)
    build_site(out := tmp_path / "site", course, lab=False)
    assert "the answer" not in (out / "A.ipynb").read_text("utf-8")
    html = (out / "A.html").read_text("utf-8")
    assert 'href="A.ipynb"' in html and "<title>A b &amp; c</title>" in html
    assert "lab/" not in html


def test_a_page_leads_to_its_notebook_in_the_lab(tmp_path, course, monkeypatch):
    monkeypatch.setitem(sys.modules, "convlab.site.lite", Mock())
    write(course / "week 1" / "a&b.ipynb")
    build_site(out := tmp_path / "site", course)
    html = (out / "pages" / "week 1" / "a&b.html").read_text("utf-8")
    assert 'href="../../lab/index.html?path=week%201/a%26b.ipynb"' in html


@pytest.mark.parametrize("name", ["sheet #1.py", "why?.txt", "50%.png"])
def test_a_name_that_the_lab_cannot_open_is_refused(tmp_path, course, name):
    (course / name).touch()
    with pytest.raises(ConvlabError, match="JupyterLite opens no file"):
        build_site(tmp_path / "site", course)
    build_site(tmp_path / "site", course, lab=False)


@pytest.mark.parametrize("other", ["index.ipynb", "index.html"])
def test_no_page_takes_the_place_of_another_file(tmp_path, course, other):
    write(course / "00-start.ipynb")
    write(course / other)
    with pytest.raises(ConvlabError, match=r"would both be index\.html"):
        build_site(tmp_path / "site", course, lab=False)


def test_a_lecturers_failing_cell_shows_before_the_course_is_run(tmp_path, course):
    write(course / "a.ipynb")
    write(tmp_path / "own" / "z.ipynb", new_code_cell("1 / 0"))
    said = []
    with pytest.raises(ConvlabError, match="ZeroDivisionError"):
        build_site(tmp_path / "site", course, tmp_path / "own", lab=False, progress=said.append)
    assert said == ["running z.ipynb"]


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


def test_a_build_follows_files_that_were_moved(tmp_path, course):
    (course / "week 1").mkdir()
    (course / "week 1" / "data").touch()
    (course / "more").touch()
    build_site(out := tmp_path / "site", course, lab=False)
    (course / "more").unlink()
    (course / "week 1").rename(course / "more")
    build_site(out, course, lab=False)
    assert (out / "more" / "data").exists() and not (out / "week 1").exists()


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


def test_a_browser_is_not_told_to_install_tensorflow(tmp_path, monkeypatch):
    monkeypatch.setattr(browser, "IN_BROWSER", True)
    (file := tmp_path / "model.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(99))
    with pytest.raises(ConvlabError, match=r"TensorFlow.* does not run in a browser"):
        load(file)
