"""The map of a sweep, on which a click opens a graph in the workbench."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython.display import display

from convlab.draw.markup import Html, h, join
from convlab.draw.static import STYLE, to_html
from convlab.draw.sweep_map import sweep_map
from convlab.hunting import Hunt
from convlab.hunting.cases import View, gravest, where
from convlab.hunting.sweeping import Sweep
from convlab.rewrite import Explanation, Step
from convlab.support.browser import plain
from convlab_widgets.opening import explore
from convlab_widgets.problems import problem
from convlab_widgets.session import VIEW, Session
from convlab_widgets.work import Work
from convlab_widgets.workbench import Workbench

_FRONT = files("convlab_widgets") / "front"
_SCRIPTS = ("morph.js", "late_start.js", "sweep_map.js")


class SweepMap(anywidget.AnyWidget):
    """`box` holds the map and, below it, the workbench of the last click."""

    _esm = "\n".join((_FRONT / name).read_text("utf-8") for name in _SCRIPTS)
    _css = STYLE

    _html = traitlets.Unicode().tag(sync=True)
    _answers = traitlets.Int().tag(sync=True)
    _id = traitlets.Unicode().tag(sync=True)

    def __init__(self, found: Sweep) -> None:
        # The first state travels with the widget, since updates that follow at once can be lost.
        own_id = uuid.uuid4().hex
        super().__init__(model_id=own_id, _id=own_id, _html=str(sweep_map(found, live=True)))
        self.found, self.box = found, ipywidgets.VBox([self])
        self._opened: tuple[str, ...] = ()
        self._footer = Html()
        self._still: Any = None
        self.on_msg(self._receive)

    def show(self) -> None:
        """The widget, then a still of the map, which shows wherever the widget cannot."""
        show: Callable[..., Any] = display
        show(self.box._repr_mimebundle_() | {"text/plain": ""}, raw=True)
        self._still = show(self._still_bundle(), raw=True, display_id=True)

    def _still_bundle(self) -> dict[str, str]:
        html = h(f"div.cl-still-{self._id}", to_html(self.found))
        return {"text/html": html, "text/plain": self.found.summary}

    def _receive(self, _: object, message: dict[str, Any], __: object) -> None:
        if "action" not in message:  # the browser has missed updates
            self.send_state()
            return
        name, *arguments = plain(message["action"])
        try:
            {"open": self._open, "hold": self._hold, "turn": self._turn}[name](*arguments)
        except (Exception, KeyboardInterrupt) as error:
            self._footer = h("p.cl-bad", problem(error), role="alert")
        self._paint()

    def _paint(self) -> None:
        with self.hold_sync():
            self._html = str(join(sweep_map(self.found, True, self._opened), self._footer))
            self._answers += 1

    def _open(self, row: str, column: str) -> None:
        rows, columns, fixed = self.found.view
        case = gravest(where(self.found.cases, {**fixed, rows: row, columns: column}))
        subject = self.found.case(**case.parameters)
        bench = _workbench(subject, self.found)
        old, self.box.children = self.box.children[1:], (self, bench)
        for widget in old:
            widget.close()
        given = ", ".join(f"{name} {case.label(name)}" for name in case.parameters)
        finding = subject.finding if isinstance(subject, Hunt) else None
        why = f": {finding.problem}" if finding else ""
        self._opened, self._footer = (
            (row, column),
            h("p.cl-opened", h("b", case.outcome), f" with {given}{why}."),
        )

    def _hold(self, name: str, value: str) -> None:
        view = self.found.view
        fixed = {**view.fixed, name: value}
        if view.fixed.get(name) == value:
            del fixed[name]
        self._look(view._replace(fixed=fixed))

    def _turn(self, axis: str, name: str) -> None:
        """Put a parameter on one axis. If it was on the other, the two change places."""
        rows, columns, fixed = self.found.view
        if axis == "rows":
            rows, columns = name, rows if name == columns else columns
        else:
            rows, columns = columns if name == rows else rows, name
        self._look(View(rows, columns, {k: v for k, v in fixed.items() if k != name}))

    def _look(self, view: View) -> None:
        self.found, self._opened = replace(self.found, chosen_view=view), ()
        if self._still:
            self._still.update(self._still_bundle(), raw=True)


def _workbench(subject: Hunt | Step | Explanation, found: Sweep) -> Workbench:
    if not isinstance(subject, Explanation):
        return explore(subject, rules=[found.definition])
    session = Session(Work("your graph", subject.graph), [found.definition], None)
    session[VIEW] = "why_not"
    return Workbench(session)


# convlab itself knows no widget, so a sweep's map comes alive once this package is imported.
Sweep._ipython_display_ = lambda found: SweepMap(found).show()  # type: ignore[attr-defined]
