import json

import convlab as cl
from convlab_widgets.sweep_map import SweepMap
from tests.pages import Page

FEW = {"pad_front": [0, 2], "pad_back": [0, 2], "crop_front": 0, "crop_back": 0}
FEW |= {"kernel": 2, "block": 2, "length": 6}


def act(widget, *action):
    widget._receive(None, {"action": list(action)}, None)
    return Page(widget._html)


def test_every_place_opens_its_graph_in_one_workbench():
    for rule in ("tflite-recover-dilation", "recover-dilation"):
        widget = SweepMap(cl.sweep(rule, **FEW).map("pad_front", "stride", pad_back=0))
        acts = [json.loads(e.attrs.get("data-act", "[0]")) for e in Page(widget._html).elements]
        places = [action[1:] for action in acts if action[0] == "open"]
        assert len(places) == 4
        for front, stride in places:
            assert f"pad_front {front}," in act(widget, "open", front, stride).text
            _, bench = widget.box.children
            start = bench.trace.start
            assert start.known(start.node("space_to_batch").inputs[2])[1, 0] == int(front)
            assert start.node("conv").attrs["strides"][2] == int(stride)


def test_axes_change_places_and_a_held_parameter_can_become_one():
    widget = SweepMap(cl.sweep("recover-dilation", **FEW))
    act(widget, "turn", "rows", "pad_back")
    assert "with stride 2" in act(widget, "hold", "stride", "2").text
    assert widget.found.view == ("pad_back", "pad_front", {"stride": "2"})
    act(widget, "turn", "columns", "stride")
    assert widget.found.view == ("pad_back", "stride", {})
