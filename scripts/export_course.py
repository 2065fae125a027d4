"""Write the course as static HTML pages, which need no kernel, no script and no network.

Run it with `uv run python scripts/export_course.py FOLDER`.
"""

import argparse
import re
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbconvert.filters import markdown2html
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from convlab.draw.markup import Html, h, join

PAGES = sorted((Path(__file__).resolve().parents[1] / "notebooks").glob("[0-9]*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"
STYLE = """
body { max-width: 980px; margin: 32px auto; padding: 0 16px; font: 16px/1.55 system-ui, sans-serif;
  color: #111827; background: #fff }
.jp-Cell > :is(p, ol, ul) { max-width: 760px }
h2 { margin-top: 2em }
pre { overflow-x: auto; font-size: 13.5px }
.highlight { margin: 12px 0; padding: 1px 12px; border-radius: 6px }
.output { margin: 12px 0 20px }
.still { color: #6b7280; font-size: 13px }
.anchor-link { display: none }
.jp-Cell > table { border-collapse: collapse }
.jp-Cell > table :is(th, td) { padding: 4px 20px 4px 0; border-bottom: 1px solid #d1d5db }
"""
_STYLES = re.compile(r"<style>(.*?)</style>", re.DOTALL)


def executed(notebook):
    """The notebook with its outputs, run in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        return NotebookClient(notebook, store_widget_state=False).execute(cwd=folder)


def page_name(notebook_name):
    return "index.html" if notebook_name == PAGES[0].name else f"{Path(notebook_name).stem}.html"


def _link(match):
    """A link to another page of the course, or just its words if that notebook has no page."""
    words, target = match.groups()
    return f"[{words}]({page_name(target)})" if target in {p.name for p in PAGES} else words


def _output(output):
    data = output.get("data", {"text/plain": output.get("text")})
    if WIDGET in data:  # the still that follows it stands in
        return h("p.still", "In JupyterLab this is interactive. Here is a still of it:")
    shown = Html(data["text/html"]) if "text/html" in data else h("pre", data["text/plain"])
    return h("div.output", shown)


def _cell(cell):
    if cell.cell_type == "markdown":
        return Html(markdown2html(re.sub(r"\[([^]]*)\]\((\S+?\.ipynb)\)", _link, cell.source)))
    code = Html(highlight(cell.source, PythonLexer(), HtmlFormatter()))
    return join(code, map(_output, cell.outputs))


def page(notebook):
    """An executed notebook as a whole HTML file, with each of its outputs' styles only once."""
    content = join(h("div.jp-Cell", _cell(cell)) for cell in notebook.cells)
    styles = [STYLE, HtmlFormatter().get_style_defs(".highlight"), *_STYLES.findall(content)]
    head = (
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        h("title", notebook.cells[0].source.splitlines()[0].lstrip("# ")),
        h("style", Html("\n".join(dict.fromkeys(styles)))),
    )
    notice = h("p.still", "A static copy. To run the cells and the exercises, use convlab lab.")
    body = h("body", notice, Html(_STYLES.sub("", content)))
    return join(Html("<!doctype html>"), h("html", h("head", head), body, lang="en"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the pages go; index.html is the first")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for source in PAGES:
        target = folder / page_name(source.name)
        target.write_text(page(executed(nbformat.read(source, 4))), "utf-8")
        print(target)


if __name__ == "__main__":
    main()
