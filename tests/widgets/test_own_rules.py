import threading

import pytest

import convlab as cl
from convlab.hunting import hunt
from convlab_widgets import explore
from tests.widgets.driver import Driver


def relus(count=2):
    b = cl.Builder()
    x = b.input((1, 4, 1))
    for _ in range(count):
        x = b.relu(x)
    return b.build(x)


def define_relu_twice(op="Relu"):
    @cl.rule(at="Relu")
    def relu_twice(site):
        """relu(relu(x)) = relu(x)"""
        inner = site.producer(site.node.inputs[0])
        site.require(inner.op == "Relu", "a Relu comes before", inner.op)
        return site.replace(site.op(op, inner.inputs[0]), f"One {op} is enough.")


def test_a_rule_appears_once_defined_with_its_conditions_and_source():
    bench = Driver(explore(relus()))
    define_relu_twice()
    bench.message(event="pointerenter").click("relu-twiceyours", "Conditions", "The rule's source")
    for words in ("relu(relu(x)) = relu(x)", "✓a Relu comes before", "def relu_twice(site):"):
        assert words in bench.text
    define_relu_twice("Abs")
    assert "One Abs is enough." in bench.message(event="pointerenter").text


def test_run_all_leaves_a_wrong_step_out_and_shows_it():
    define_relu_twice("Abs")
    bench = Driver(explore(relus())).run_all()
    assert bench.rules == []
    assert "changes the result" in bench.page.having("cl-fault")[0].text
    assert "✗ different" in bench.click("Apply anyway").text


def test_a_rule_that_raises_is_shown_and_the_rest_works():
    cl.rule("raises", at="Conv2D")(lambda site: 1 / 0)
    bench = Driver(explore("classic-5"))
    assert "ZeroDivisionError" in bench.page.having("cl-fault")[0].text
    assert bench.click("Step").rules == ["recover-dilation"]


def test_a_long_run_shows_progress_and_stops_with_its_steps():
    reached, release = threading.Event(), threading.Event()

    @cl.rule(at="_FusedConv2D")
    def slow(site):
        reached.set()
        release.wait()

    bench = Driver(explore("classic-5")).click("Run all")
    reached.wait()
    assert "2 steps checked" in bench.send("poll", 0).text
    threading.Timer(0.05, release.set).start()
    assert bench.click("Stop").rules == ["recover-dilation", "fuse-bias"]


def test_an_interrupt_keeps_the_steps(monkeypatch):
    reached, gate = threading.Event(), threading.Event()

    @cl.rule(at="_FusedConv2D")
    def stuck(site):
        if not reached.is_set():  # in the run, and not again for the menu
            reached.set()
            gate.wait()

    def interrupted(thread, seconds):
        reached.wait()
        raise KeyboardInterrupt

    bench = Driver(explore("classic-5", rules=["default", stuck]))
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "join", interrupted)
        bench.click("Run all")
    gate.set()
    assert bench.rules == ["recover-dilation", "fuse-bias"]
    assert not bench.errors


def test_a_counterexample_opens_on_the_wrong_cell():
    result = hunt("tflite-recover-dilation")
    page = Driver(explore(result)).page
    assert [cell.attrs["data-cell"] for cell in page.having("pinned")] == [
        str(list(result.cell))
    ] * 2
    assert "by one side only" in page.text


def test_a_hunt_that_found_nothing_says_so():
    cl.rule("idle", at="Relu")(lambda site: None)
    with pytest.raises(cl.ConvlabError, match="no counterexample"):
        explore(hunt("idle", examples=5))
