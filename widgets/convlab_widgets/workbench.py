"""The one widget. It turns the browser's actions into state, and state into panels of HTML."""

import warnings
from collections.abc import Callable, Collection
from importlib.resources import files
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from convlab.core.graph import Graph
from convlab.draw.markup import Html, h, join, note
from convlab.draw.static import STYLE, to_html
from convlab.rewrite import Trace
from convlab.support.errors import ConvlabWarning
from convlab_widgets import shell
from convlab_widgets.data import data_chooser
from convlab_widgets.failures import Failure, guarded
from convlab_widgets.inspector import inspector
from convlab_widgets.problems import problem
from convlab_widgets.registry import ACTIONS, VIEWS, View
from convlab_widgets.session import OWN_DATA, VIEW, Inputs, Notice, Session
from convlab_widgets.timeline import timeline
from convlab_widgets.views.cells import pinned_cell
from convlab_widgets.views.difference import comparison
from convlab_widgets.views.keep import python_code
from convlab_widgets.views.whole_model.bar import map_bar

_FRONT = files("convlab_widgets") / "front"
_SCRIPTS = ("morph.js", "zoom.js", "download.js", "cells.js", "map.js", "upload.js", "bench.js")
_STYLES = ("bench.css", "device.css", "map.css")


class Workbench(anywidget.AnyWidget):
    """What `explore` returns. `graph` and `trace` follow the user's clicks."""

    _esm = "\n".join((_FRONT / name).read_text("utf-8") for name in _SCRIPTS)
    _css = STYLE + "".join((_FRONT / name).read_text("utf-8") for name in _STYLES)

    # One trait for each panel, so that only those which changed are sent.
    _bar = traitlets.Unicode().tag(sync=True)
    _tabs = traitlets.Unicode().tag(sync=True)
    _timeline = traitlets.Unicode().tag(sync=True)
    _map = traitlets.Unicode().tag(sync=True)
    _notice = traitlets.Unicode().tag(sync=True)
    _body = traitlets.Unicode().tag(sync=True)
    _footer = traitlets.Unicode().tag(sync=True)
    _inspector = traitlets.Unicode().tag(sync=True)
    _answered = traitlets.Unicode().tag(sync=True)  # the id of the browser's last message
    _still_id = traitlets.Unicode().tag(sync=True)

    def __init__(self, session: Session, only: Collection[str] | None = None) -> None:
        """`only` names the views of a widget that is one part of the whole."""
        super().__init__()
        self._session, self._only = session, only
        self._still: Any = None
        self._still_id = self.model_id
        self.on_msg(self._receive)
        self._do(lambda: None)
        self._seen = session.work, session.offered_rules

    @property
    def graph(self) -> Graph:
        """The graph at the current point of the timeline."""
        return self._session.work.graph

    @property
    def trace(self) -> Trace:
        """The steps up to the current point of the timeline."""
        return self._session.work.trace

    @property
    def code(self) -> str:
        """Python that rebuilds the graph and replays the steps."""
        return python_code(self._session.work)

    @property
    def inputs(self) -> Inputs | None:
        """Your own data: an array, or arrays by input name."""
        return self._session.inputs

    @inputs.setter
    def inputs(self, inputs: Inputs) -> None:
        self._do(lambda: self._session.use_inputs(inputs))

    def __repr__(self) -> str:
        return f"<convlab workbench on {self._session.work.title}>"

    def _ipython_display_(self) -> None:
        """The widget, then a still of its work, which shows wherever the widget cannot."""
        data, metadata = self._repr_mimebundle_() or ({}, {})
        show: Callable[..., Any] = display
        show(data, metadata=metadata, raw=True)
        self._still = show(self._still_bundle(), raw=True, display_id=True)

    def _still_bundle(self) -> dict[str, str]:
        def still(session: Session) -> Html:
            if self._only == ["cells"]:
                return to_html(pinned_cell(session))
            return to_html(comparison(session) if session.work.other else session.work.trace)

        with warnings.catch_warnings(action="ignore"):
            html = h(f"div.cl-still-{self._still_id}", guarded(still, self._session))
        return {"text/html": html, "text/plain": ""}

    def _receive(self, _: object, message: dict[str, Any], __: object) -> None:
        if "event" in message:
            return self._catch_up()
        name, *arguments = message["action"]
        return self._do(lambda: ACTIONS[name](self._session, *arguments), message.get("id", ""))

    def _catch_up(self) -> None:
        """When the pointer comes or goes: show newly defined rules, and update the still."""
        work, rules = self._seen
        self._seen = self._session.work, self._session.offered_rules
        if rules != self._session.offered_rules:
            self._do(lambda: None, self._answered)
        if self._still and work is not self._session.work:
            self._still.update(self._still_bundle(), raw=True)

    def _do(self, change: Callable[[], None], message_id: str = "") -> None:
        """Make a change and repaint. Errors and warnings go to the widget and nowhere else."""
        session = self._session
        session.notice = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                change()
            except (Exception, KeyboardInterrupt) as error:
                session.notice = Notice("error", problem(error))
            panels = self._panels()
        caveats = {str(w.message): None for w in caught if issubclass(w.category, ConvlabWarning)}
        notices = [session.notice, *(("warning", caveat) for caveat in caveats)]
        panels["notice"] = join(shell.message(*notice) for notice in notices if notice)
        with self.hold_sync():
            for name, html in (panels | {"answered": message_id}).items():
                setattr(self, f"_{name}", str(html))

    def _views(self) -> dict[str, View]:
        ordered = sorted(VIEWS.items(), key=lambda entry: entry[1].order)
        wanted = VIEWS if self._only is None else self._only
        return {name: v for name, v in ordered if name in wanted and v.when(self._session.work)}

    def _panels(self) -> dict[str, str]:
        session, available = self._session, self._views()
        if session[VIEW] not in available:
            session[VIEW] = next(iter(available))
        current = session[VIEW]
        renderers: dict[str, Callable[[Session], str]] = {
            "bar": shell.bar if "build" in (self._only or VIEWS) else _nothing,
            "tabs": lambda _: shell.tabs(available, current),
            "timeline": timeline if "rewrite" in available else _nothing,
            "map": map_bar if {"rewrite", "difference"} & set(available) else _nothing,
            "body": available[current].render,
            "footer": available[current].footer or _nothing,
            "inspector": inspector,
        }
        if session.work.broken and current != "build":
            renderers["body"] = lambda _: note("The chain is invalid. Mend it under Build.")
            renderers["footer"] = _nothing
        panels = {name: guarded(render, session) for name, render in renderers.items()}
        # If the data is to blame, other data is the way out.
        if isinstance(panels["body"], Failure):
            panels["footer"] = data_chooser(session) if session.data == OWN_DATA else ""
        return panels


def _nothing(_: Session) -> Html:
    return Html()
