"""The stored format, the still, and what a workbench tells those who observe it."""

import json
from dataclasses import replace
from pathlib import Path

import ipywidgets
import numpy as np
import pytest

import convlab as cl
from convlab.core.fingerprint import fingerprint
from convlab_widgets import explore, saved, stepper
from convlab_widgets.chain_editor.chain import Chain
from convlab_widgets.work import Work
from tests.pages import Page, hostile_graph
from tests.widgets.driver import Driver

# Written when the format was made. Never change it; add a file for a new version.
CHAIN, FORCED, COMPARISON = Path(__file__).with_name("work_v1.jsonl").read_text().splitlines()


def shown(*subjects, record=None, **options):
    return Driver(explore(*subjects, **options)).message(event="shown", keeps=True, record=record)


def test_version_1_still_opens():
    bench = shown(record=CHAIN).click("Restore it")
    start = bench.widget.trace.start
    assert start.type("x").shape == (1, 5, 7, 1)
    assert start.known("conv/filter").ravel().tolist() == [1, -2, -1, 1, 1, 1, 1, -3, 3]
    assert start.known("space_to_batch/2").tolist() == [[2, 3], [2, 3]]
    assert bench.rules == ["recover-dilation"]
    # On the ramp, x[1, 4] + x[1, 6] + x[3, 4] − 3·x[3, 6] + 1 is 12 + 14 + 26 − 84 + 1, then Relu.
    assert "y[0, 1, 6, 0] = 0 on both sides" in bench.text and "28·" in bench.text
    assert bench.page.having("cl-undone")[0].text == "✓ fuse-bias"

    assert shown(record=FORCED).click("Restore it").widget.trace.steps[0].forced
    assert "first to diverge" in shown(record=COMPARISON).click("Restore it").text


def test_a_link_that_was_cut_off_says_so_once_and_is_not_kept():
    bench = shown().send("open_link", CHAIN[:90])
    assert "link cannot be opened" in bench.errors[0] and bench.text.count("damaged") == 1
    assert bench.widget._record == ""
    assert bench.send("open_link", CHAIN).rules == ["recover-dilation"]


def test_the_manuals_record_opens():
    manual = (Path(__file__).parents[2] / "docs" / "saved-work.md").read_text("utf-8")
    record = manual.partition("```json")[2].partition("```")[0]
    assert "y[0, 4, 0] =" in shown(record=record).click("Restore it").text


@pytest.mark.parametrize("name", [*cl.examples(), "keras_tcn.tflite"])
def test_work_on_any_start_is_restored_exactly(name):
    bench = shown("tcn" if name != "tcn" else "gated").set("Start from", name)
    if bench.widget._session.work.chain:
        bench.send("add_layer", "mul")
    bench.send("forward").send("forward")
    again = shown(hostile_graph(), record=bench.widget._record).click("Restore it")
    assert fingerprint(again.widget.graph) == fingerprint(bench.widget.graph)
    assert (again.rules, again.widget._record) == (bench.rules, bench.widget._record)


def test_a_cell_holds_only_what_running_it_would_not_give():
    bench = shown(cl.optimize(cl.example("causal"))).click("Values")
    assert bench.widget._record == ""
    assert json.loads(bench.click("Back").widget._record)["start"] == {"kind": "given"}


def test_a_comparison_remembers_the_chain_that_was_built():
    bench = shown().click("+ Pad", "Open…", "A second").send("open_file", str(cl.sample_model()))
    work = saved.restored(saved.read(bench.widget._record), Work.of("causal"), None).work
    assert work.start.nodes[-1].op == "Pad"
    assert fingerprint(work.other) == fingerprint(cl.load(cl.sample_model()))


def test_a_step_that_needs_the_users_data_waits_for_it():
    x = np.linspace(-9, 9, 25, dtype="float32").reshape(1, 5, 5, 1)
    bench = shown("classic-5", inputs=x).send("to_int8").send("poll", None)
    again = shown("classic-5", record=bench.widget._record).click("Restore it")
    assert "calibrate, cannot be taken: it ran on your own data" in again.text
    again.widget.inputs = x
    assert fingerprint(again.click("Restore it").widget.graph) == fingerprint(bench.widget.graph)


def test_weights_that_are_too_many_to_save_are_not_replaced_in_silence():
    bench = shown().set("Input channels", 64).set("Convolution filters", 64)
    bench.set("Convolution kernel, width", 6)
    assert len(bench.widget._record) < 2000
    assert "drawn afresh" in shown(record=bench.widget._record).click("Restore it").text


def test_a_later_version_and_a_missing_file_are_named_and_kept():
    later = CHAIN.replace('"version":1', '"version":2')
    bench = shown(record=later)
    assert "upgrade convlab" in bench.text and bench.widget._record == later
    gone = FORCED.replace('"example","name":"strided"', '"file","name":"gone.pb"')
    bench = shown(record=gone).click("Restore it")
    assert "gone.pb" in bench.errors[0] and bench.widget._record == gone


def damaged(value):
    """The value with one of its parts replaced, in every way."""
    yield from (None, -1, 0, 10**12, 1.5, "<b>", "9" * 5000, [], [0], {})
    for key in (
        range(len(value)) if isinstance(value, list) else value if type(value) is dict else ()
    ):
        for part in damaged(value[key]):
            copy = value.copy()
            copy[key] = part
            yield copy


def test_damaged_work_is_refused_or_opens():
    given, outcomes = Work.of("causal"), set()
    for text in [CHAIN[:-9], "[" * 10**5, *map(json.dumps, damaged(json.loads(CHAIN)))]:
        try:
            work = saved.read(text)
            if work.start != saved.read(CHAIN).start:
                outcomes.add(saved.restored(work, given, None).work.broken)
        except cl.ConvlabError:
            outcomes.add("refused")
    assert outcomes == {"refused", True, False}


def test_the_lossy_steps_of_a_large_model_count_as_unchecked_until_they_are_shown(monkeypatch):
    monkeypatch.setattr("convlab_widgets.verdicts.WHOLE_GRAPH_NODES", 0)
    trace = cl.quantize(cl.example("causal"))
    lossy = [at for at, step in enumerate(trace.steps, 1) if step.definition.kind == "lossy"]
    bench = shown(replace(trace, stopped=""))  # a finished run's overview checks them all
    assert "not checked" in bench.widget._timeline and "not checked" in bench.widget._still
    for at in (*lossy, len(trace.steps)):
        bench.send("jump", at)
    assert "not checked" not in bench.widget._timeline + bench.widget._still


def test_where_the_browser_cannot_keep_the_still_the_kernel_does(monkeypatch):
    stills = []

    class Handle:
        def update(self, data, **_):
            stills.append(Page(data["text/html"]))

    monkeypatch.setattr("convlab_widgets.workbench.display", lambda *_, **__: Handle())
    bench = Driver(stepper(hostile_graph()))
    bench.widget._ipython_display_()
    bench.message(event="shown", keeps=False).click("Step")
    assert "after 1 step" in stills[-1].text and stills[-1].is_inert()


def test_observers_hear_of_each_valid_graph_once():
    bench, heard = shown(), []
    bench.widget.observe(lambda change: heard.append(change.name), ["graph", "trace"])
    bench.click("Step", "Values", "Build")
    assert heard == ["graph", "trace"]
    bench.set("Input size, width", 0)
    assert bench.errors and len(heard) == 2
    for name in ("graph", "trace", "code"):
        with pytest.raises(cl.ConvlabError, match=r"invalid at its Input.*found 0"):
            getattr(bench.widget, name)
    bench.set("Input size, width", 8)
    assert len(heard) == 4


def test_workbenches_are_linked_assigned_to_and_interacted_with():
    one, other = Driver(explore("causal")), Driver(explore())
    ipywidgets.link((one.widget, "trace"), (other.widget, "trace"))
    one.click("Step")
    assert other.click("Step").rules == one.rules == ["recover-dilation", "fuse-bias"]
    one.widget.graph = graph = Chain.classic((1, 9, 1)).built.graph
    assert other.widget.graph is graph
    assert ipywidgets.interactive(lambda graph: None, graph=one.widget).children[0] is one.widget
    assert one.click("Undo edit").rules == ["recover-dilation", "fuse-bias"]
    with pytest.raises(cl.ConvlabError, match="found a int"):
        one.widget.graph = 3
