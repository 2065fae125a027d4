"""Notebooks as static HTML pages, which need no kernel, no script and no other host."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from convlab.draw.markup import Html, h, join
from convlab.site.prose import START, markdown, page_name, plain_text
from convlab.support.errors import ConvlabError

WIDGET = "application/vnd.jupyter.widget-view+json"
_PICTURES = ("image/svg+xml", "image/png", "image/jpeg", "image/gif")
_STYLE = """
body { max-width: 980px; margin: 32px auto; padding: 0 16px; font: 16px/1.55 system-ui, sans-serif;
  color: #111827; background: #fff }
.jp-Cell > :is(p, ol, ul) { max-width: 760px }
h2 { margin-top: 2em }
pre { overflow-x: auto; font-size: 13.5px }
.highlight { margin: 12px 0; padding: 1px 12px; border-radius: 6px }
.output { margin: 12px 0 20px; overflow-x: auto }
img { max-width: 100% }
math[display="block"] { overflow-x: auto }
code { overflow-wrap: anywhere }
.still { color: #6b7280; font-size: 13px }
.jp-Cell > table { display: block; overflow-x: auto; border-collapse: collapse }
.jp-Cell > table :is(th, td) { padding: 4px 20px 4px 0; border-bottom: 1px solid #d1d5db }
"""
_STYLES = re.compile(r"<style>(.*?)</style>", re.DOTALL)


def write_pages(
    contents: Path, names: Sequence[Path], site: Path, lab: bool, progress: Callable[[str], None]
) -> None:
    """A page for each of these notebooks. The notebooks and all other files lie beside them."""
    out = shutil.copytree(contents, site / "pages" if lab else site)
    for name in names:
        target = out / page_name(name.as_posix())
        if target.exists():
            raise ConvlabError(
                f"the page of {name} and another file would both be {target.relative_to(out)};"
                " rename one"
            )
        target.touch()
    for name in names:
        progress(f"running {name}")
        notebook = executed(nbformat.read(contents / name, 4), contents, name)  # type: ignore[no-untyped-call]
        top = "../" * len(name.parent.parts)
        live = f"{top}../lab/index.html?path={quote(name.as_posix())}" if lab else None
        try:
            html = page(notebook, name.stem, top + START, live)
        except ConvlabError as error:
            raise ConvlabError(f"{name}: {error}") from None
        (out / page_name(name.as_posix())).write_text(html, "utf-8")


def executed(notebook: NotebookNode, contents: Path, name: Path | str) -> NotebookNode:
    """The notebook with its outputs, run where `name` lies in a copy of the folder `contents`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(contents, Path(scratch, "contents")))
        client = NotebookClient(notebook, kernel_name="python3", store_widget_state=False)
        try:
            return client.execute(cwd=(folder / name).parent, stderr=subprocess.DEVNULL)
        except CellExecutionError as error:
            raise ConvlabError(
                f"a cell of {name} fails with {error.ename}: {error.evalue}."
                " If it is meant to, give it the tag raises-exception."
            ) from None
        except DeadKernelError:
            raise ConvlabError(f"the kernel died while it ran {name}") from None


def _output(output: Mapping[str, Any]) -> Html:
    if output["output_type"] == "error":
        return h("pre.output", f"{output['ename']}: {output['evalue']}")
    data = output.get("data", {"text/plain": output.get("text")})
    if WIDGET in data:  # the still that follows it stands in
        return h("p.still", "In JupyterLab this is interactive. Here is a still of it:")
    plain = data.get("text/plain", "")
    if "text/html" in data:
        shown = Html(data["text/html"])
    elif kind := next((kind for kind in _PICTURES if kind in data), None):
        encoded = f",{quote(data[kind])}" if kind == "image/svg+xml" else f";base64,{data[kind]}"
        shown = h("img", src=f"data:{kind}{encoded}", alt=plain)
    elif text := data.get("text/markdown") or data.get("text/latex"):
        shown = markdown(text, {})
    else:
        shown = h("pre", plain) if plain else Html()
    return shown and h("div.output", shown)


def _cell(cell: NotebookNode) -> Html:
    if cell.cell_type == "markdown":
        return markdown(cell.source, cell.get("attachments", {}))
    if cell.cell_type == "raw":
        return h("pre", cell.source)
    code = Html(highlight(cell.source, PythonLexer(), HtmlFormatter()))
    return join(code, map(_output, cell.outputs))


def page(notebook: NotebookNode, name: str, start: str = START, live: str | None = None) -> Html:
    """An executed notebook as a whole HTML file, with each of its outputs' styles only once.

    `live` is the address at which it runs.
    """
    content = join(h("div.jp-Cell", _cell(cell)) for cell in notebook.cells)
    colours = HtmlFormatter().get_style_defs(".highlight")  # type: ignore[no-untyped-call]
    titles = re.findall(r"<h1\b.*?</h1>", content, re.DOTALL)
    head = (
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        h("title", plain_text(titles[0]) if titles else name),
        h("style", Html("\n".join(dict.fromkeys([_STYLE, colours, *_STYLES.findall(content)])))),
    )
    notice = h(
        "p.still",
        h("a", "Start page", href=page_name(start)),
        " · A static copy. To run the cells and the exercises, ",
        live and join(h("a", "open it in your browser", href=live), ", or "),
        "open ",
        h("a", "the notebook", href=quote(f"{name}.ipynb"), download=True),
        " in convlab.",
    )
    body = h("body", notice, Html(_STYLES.sub("", content)))
    return join(Html("<!doctype html>"), h("html", h("head", head), body, lang="en"))
