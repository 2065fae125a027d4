"""A notebook's Markdown as JupyterLab reads it, for a page without scripts."""

import re
from collections.abc import Mapping
from html import escape, unescape
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import mistune
from latex2mathml.converter import convert as to_mathml

from convlab.draw.markup import Html
from convlab.support.errors import ConvlabError

START = "00-start.ipynb"
_PLUGINS = ("strikethrough", "table", "task_lists", "url")
_WITHIN_PARAGRAPH = r"(?:\\.|(?!\n\s*\n)[^\\`])+?"
_FORMULA = re.compile(
    rf"""(?P<ticks>`+).+?(?P=ticks)
    | (?P<environment>\\begin\{{(?P<name>[a-z]+\*?)\}}.+?\\end\{{(?P=name)\}})
    | \\.
    | \$\$(?P<block>{_WITHIN_PARAGRAPH})\$\$
    | \$(?P<inline>{_WITHIN_PARAGRAPH})\$""",
    re.DOTALL | re.VERBOSE,
)
_MARK = re.compile("@@formula([0-9]+)@@")
_ADDRESS = re.compile(r"""(<(?:a|img)\b[^>]*?\s(?:href|src)=(["']))(.*?)(?=\2)""")


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


def page_name(notebook: str) -> str:
    path = PurePosixPath(notebook)
    return str((path.with_name("index") if path.name == START else path).with_suffix(".html"))


def plain_text(html: str) -> str:
    return unescape(re.sub(r"<[^>]*>", "", html))


class _Renderer(mistune.HTMLRenderer):
    """Formulas are set aside first, or Markdown would read their |, * and \\ as its own."""

    def __init__(self) -> None:
        super().__init__(escape=False, allow_harmful_protocols=True)  # such as attachment:
        self._formulas: list[re.Match[str]] = []

    def set_aside(self, found: re.Match[str]) -> str:
        if found.lastgroup in (None, "ticks"):
            return found[0]
        self._formulas.append(found)
        return f"@@formula{len(self._formulas) - 1}@@"

    def as_written(self, mark: re.Match[str]) -> str:
        return escape(self._formulas[int(mark[1])][0])

    def text(self, text: str) -> str:
        return _MARK.sub(lambda mark: _mathml(self._formulas[int(mark[1])]), super().text(text))

    def heading(self, text: str, level: int, **_: Any) -> str:
        anchor = escape(plain_text(text).replace(" ", "-"))
        return f'<h{level} id="{anchor}">{text}</h{level}>\n'


def _mathml(found: re.Match[str]) -> str:
    # The converter knows `aligned` only by its other name.
    latex = found[found.lastgroup or 0].replace("{aligned}", "{align*}")
    try:
        return str(to_mathml(latex, display="inline" if found["inline"] else "block"))
    except Exception:  # it has an exception of its own for each slip, with no common base
        raise ConvlabError(f"cannot set the formula {found[0]}") from None


def _on_a_page(url: str, attachments: Mapping[str, Mapping[str, str]]) -> str:
    """An attached picture is put in, and a notebook gives way to its page."""
    if url.startswith("attachment:"):
        for kind, data in attachments.get(unquote(unescape(url.partition(":")[2])), {}).items():
            return escape(f"data:{kind};base64,{data}")
    path, mark, anchor = url.partition("#")
    return page_name(path) + mark + anchor if is_notebook(path) and ":" not in path else url


def markdown(text: str, attachments: Mapping[str, Mapping[str, str]]) -> Html:
    renderer = _Renderer()
    render = mistune.create_markdown(renderer=renderer, plugins=_PLUGINS)
    html = str(render(_FORMULA.sub(renderer.set_aside, text)))
    # Marks are left in code, addresses and HTML blocks.
    html = _MARK.sub(renderer.as_written, html)
    return Html(_ADDRESS.sub(lambda found: found[1] + _on_a_page(found[3], attachments), html))
