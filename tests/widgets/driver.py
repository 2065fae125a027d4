"""A workbench without a browser: it finds controls in the panels and sends what they would."""

import json
import math
from logging.handlers import BufferingHandler

from tests.pages import Page

PANELS = ("bar", "tabs", "timeline", "map", "notice", "body", "footer", "inspector")
UNREAD = BufferingHandler(math.inf)  # the errors that widgets have logged; see conftest.py


class Driver:
    def __init__(self, widget):
        self.widget = widget

    @property
    def page(self):
        return Page("".join(getattr(self.widget, f"_{name}") for name in PANELS))

    @property
    def text(self):
        return self.page.text

    @property
    def errors(self):
        shown = [message.text for message in self.page.having("cl-error")]
        words = [text.split() for text in shown]
        UNREAD.buffer[:] = [r for r in UNREAD.buffer if r.getMessage().split() not in words]
        return shown

    @property
    def rules(self):
        return [step.rule for step in self.widget.trace.steps]

    def message(self, **content):
        self.widget._handle_custom_msg(content, [])
        return self

    def send(self, *action):
        return self.message(action=action, id="test")

    def _control(self, kind, label):
        controls = [e for e in self.page.elements if kind in e.attrs and "disabled" not in e.attrs]
        named = [e for e in controls if label in (e.text, e.attrs.get("aria-label"))]
        found = named or [e for e in controls if e.text.startswith(label)]
        assert found, f"no control {label!r} in {self.text}"
        return json.loads(found[0].attrs[kind])

    def click(self, *labels):
        for label in labels:
            self.send(*self._control("data-act", label))
        return self

    def set(self, label, value):
        return self.send(*self._control("data-change", label), str(value))

    def run_all(self):
        return self.click("Run all").send("poll", None)
