"""The docs: every code sample runs, every link leads somewhere, generated pages are current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from convlab.cli import main
from scripts.write_reference import pages

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_code_samples_run(page, tmp_path, monkeypatch, capsys):
    """Python blocks share a namespace. In console blocks, the lines shown must be in the output."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "sample"}
    for number, (language, code) in enumerate(blocks(page)):
        if language == "python":
            script = tmp_path / f"sample_{number}.py"  # a file, so that a rule can show its source
            script.write_text(code, encoding="utf-8")
            namespace = runpy.run_path(str(script), namespace)
        elif language == "console":
            for session in code.split("$ convlab ")[1:]:
                command, *shown = session.splitlines()
                capsys.readouterr()
                assert main(shlex.split(command, comments=True)) in (0, 1)
                printed = " ".join(capsys.readouterr().out.split())
                for part in "\n".join(shown).split("…"):
                    assert " ".join(part.split()) in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_tour_names_only_paths_that_exist():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"[` ]([\w.]+/[\w./]*|\w+\.py)`", text)
    assert "convlab/core/node.py" in paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_generated_pages_are_current():
    for name, text in pages().items():
        found = (ROOT / "docs" / name).read_text(encoding="utf-8")
        assert found == text, "run `python -m scripts.write_reference`"
