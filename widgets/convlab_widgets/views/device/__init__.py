"""The path to the device, as one tab with a part for each leg."""

from convlab.draw.markup import Html, h, join
from convlab_widgets.controls import button
from convlab_widgets.failures import Failure, guarded
from convlab_widgets.registry import Render, view
from convlab_widgets.session import Session
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.views.device.common import data_source, has_own_data
from convlab_widgets.views.device.gradients import gradients
from convlab_widgets.views.device.lowering import lowering
from convlab_widgets.views.device.microcontroller import microcontroller
from convlab_widgets.views.device.numerics import numerics
from convlab_widgets.views.device.placement import placement
from convlab_widgets.views.device.quantizing import quantizing

_PART = Setting("device", "", Lasts.ALWAYS, switches_tab=True)
PARTS: dict[str, Render] = {
    "Quantize": quantizing,
    "Numeric verify": numerics,
    "Lowering": lowering,
    "Placement": placement,
    "Microcontroller": microcontroller,
    "Gradients": gradients,
}


@view("Device", 70)
def device(session: Session) -> Html:
    titles = [title for title in PARTS if PARTS[title] is not quantizing or not session.work.other]
    chosen = session.chosen(_PART, titles)
    switches = (
        button(title, _PART.set_to(title), aria_pressed=str(title == chosen).lower())
        for title in titles
    )
    # A part that fails must leave the way open to the others, and to other data.
    part = guarded(PARTS[chosen], session)
    way_out = isinstance(part, Failure) and has_own_data(session) and data_source(session, "Ran")
    return join(h("nav.cl-parts", switches), part, way_out)
