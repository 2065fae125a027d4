"""The one widget. It turns the browser's actions into state, and state into panels of HTML."""

import uuid
import warnings
from collections.abc import Callable, Collection
from importlib.resources import files
from typing import Any

import anywidget
import traitlets
from IPython.display import display
from ipywidgets import ValueWidget

from convlab.draw.markup import Html, h, join, note
from convlab.draw.static import STYLE
from convlab.support.browser import plain
from convlab.support.errors import ConvlabWarning
from convlab_widgets import shell, still
from convlab_widgets.as_python import python_code
from convlab_widgets.data import data_chooser
from convlab_widgets.failures import Failure, guarded
from convlab_widgets.inspector import inspector
from convlab_widgets.problems import problem
from convlab_widgets.registry import ACTIONS, VIEWS, View
from convlab_widgets.restoring import EARLIER, offer, record
from convlab_widgets.session import OWN_DATA, VIEW, Inputs, Notice, Session
from convlab_widgets.timeline import timeline
from convlab_widgets.traits import OfTheWork
from convlab_widgets.views.whole_model.bar import map_bar
from convlab_widgets.work import Work

_FRONT = files("convlab_widgets") / "front"
_SCRIPTS = (
    "morph.js",
    "zoom.js",
    "download.js",
    "cells.js",
    "map.js",
    "features.js",
    "lecture.js",
    "upload.js",
    "keys.js",
    "notebook.js",
    "late_start.js",
    "bench.js",
)
_STYLES = ("bench.css", "device.css", "map.css", "features.css", "lecture.css", "still.css")


class Workbench(anywidget.AnyWidget, ValueWidget):  # type: ignore[misc]
    """What `explore` returns. `graph` and `trace` are traits that follow the user's clicks."""

    graph = OfTheWork(lambda work: work.graph, "The graph at the current point of the timeline.")
    trace = OfTheWork(lambda work: work.trace, "The steps up to the current point of the timeline.")
    value = OfTheWork(lambda work: work.graph, "`graph`, under the name that `interact` asks for.")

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
    _still = traitlets.Unicode().tag(sync=True)
    _record = traitlets.Unicode(None, allow_none=True).tag(sync=True)  # None until first shown
    _id = traitlets.Unicode().tag(sync=True)

    def __init__(self, session: Session, only: Collection[str] | None = None) -> None:
        """`only` names the views of a widget that is one part of the whole."""
        self._session, self._only = session, only
        self._published = session.work  # as the observers know it
        self._rules = session.offered_rules  # as the menu shows them
        self._displays: list[Any] = []  # the stills that the browser cannot keep up to date
        self._is_shown = False
        self._id = uuid.uuid4().hex
        # The first state travels with the widget, since updates that follow at once can be lost.
        state = self._state_after(lambda: None)
        super().__init__(model_id=self._id, **state)
        self.on_msg(self._receive)

    @property
    def code(self) -> str:
        """Python that rebuilds the graph and replays the steps."""
        return python_code(self._session.work.require_valid())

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
        tag = {"convlab": {"still": self._id}}
        self._displays.append(show(self._still_bundle(), metadata=tag, raw=True, display_id=True))

    def _still_bundle(self) -> dict[str, str]:
        panels = {name: getattr(self, f"_{name}") for name in still.PANELS}
        html = join(h("style", Html(self._css)), still.filled(self._still, panels))
        return {"text/html": html, "text/plain": ""}

    def _take_up(self, work: Work) -> None:
        self._session.given = work
        self._do(lambda: self._session.begin(work))

    def _receive(self, _: object, message: dict[str, Any], __: object) -> None:
        match message := plain(message):
            case {"action": [name, *arguments]}:
                self._do(lambda: ACTIONS[name](self._session, *arguments), message.get("id"))
            case {"event": "shown"}:
                self._on_shown(message.get("keeps", False), message.get("record"))
            case {"event": "behind"}:
                self.send_state()
            case _ if self._rules != self._session.offered_rules:  # the user has come back
                self._do(lambda: None)

    def _on_shown(self, browser_keeps_still: bool, earlier: object) -> None:
        """`earlier` is what the cell holds. After a page's reload, that is this very work."""
        if browser_keeps_still:
            self._displays.clear()
        if not self._is_shown:
            self._is_shown = True
            if isinstance(earlier, str):
                self._session[EARLIER] = earlier
            with self.hold_sync():
                self._notice = offer(self._session) + self._notice
                self._record = record(self._session)

    def _do(self, change: Callable[[], None], message_id: str | None = None) -> None:
        """Make a change, repaint, and tell the observers."""
        work, state = self._session.work, self._state_after(change)
        with self.hold_sync():
            for name, text in (state | {"_answered": message_id or self._answered}).items():
                setattr(self, name, text)
        if download := self._session.download:
            self._session.download = None
            self.send({"download": download[0]}, [download[1]])
        if work is not self._session.work:
            for shown in filter(None, self._displays):
                shown.update(self._still_bundle(), raw=True)
            self._publish()

    def _publish(self) -> None:
        """An invalid chain has no graph, so observers hear of the next valid one."""
        old, new = self._published, self._session.work
        if new.broken:
            return
        self._published = new
        changed = ["graph", "value"] * (old.graph is not new.graph)
        if (old.start, old.trace.steps) != (new.start, new.trace.steps):
            changed.append("trace")
        for name in changed:
            read = self.traits()[name].read
            self._notify_trait(name, read(old), read(new))

    def _state_after(self, change: Callable[[], None]) -> dict[str, str]:
        """The traits after a change. Errors and warnings go to the widget and nowhere else."""
        session = self._session
        session.notice, self._rules = None, session.offered_rules
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                change()
            except (Exception, KeyboardInterrupt) as error:
                session.notice = Notice("error", problem(error))
            state = self._panels()
            state["still"] = h(
                f"div.cl-still-{self._id}.cl.cl-saved", guarded(still.frame, session)
            )
        caveats = {str(w.message): None for w in caught if issubclass(w.category, ConvlabWarning)}
        notices = [session.notice, *(("warning", caveat) for caveat in caveats)]
        state["notice"] = join(offer(session), (shell.message(*n) for n in notices if n))
        if self._is_shown:
            state["record"] = record(session)
        return {f"_{name}": str(text) for name, text in state.items()}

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
            "map": map_bar if {"rewrite", "difference"} & set(available) else _nothing,
            "body": available[current].render,
            "footer": available[current].footer or _nothing,
            "inspector": lambda s: inspector(s, "features" in available.keys() - {current}),
            # Last, since it counts the checks that the others have made.
            "timeline": timeline if "rewrite" in available else _nothing,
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
