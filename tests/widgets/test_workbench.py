import base64
import warnings

import numpy as np
import pytest
from ipywidgets.widgets.widget import _instances

import convlab as cl
from convlab.core.fingerprint import fingerprint
from convlab.core.node import Opaque
from convlab.models import sample_model
from convlab_widgets import builder, diff, explore, follow_cell, stepper
from convlab_widgets.registry import ACTIONS, VIEWS
from tests.pages import HOSTILE, hostile_graph
from tests.widgets.driver import Driver


def open_(*models, **options):
    return Driver(explore(*models, **options))


@pytest.mark.parametrize("name", [*cl.examples(), "keras_dilated.pb", "keras_tcn.tflite"])
def test_every_view_shows_every_example(name):
    bench = open_("tcn" if name != "tcn" else "gated").set("Start from", name)
    assert repr(bench.widget).endswith(f" {name}>")
    bench.send("forward")
    for view in VIEWS:
        assert not bench.send("remember", "view", view).errors


def test_the_timeline_steps_goes_back_and_jumps():
    bench = open_("causal").click("Step", "Step", "Step")
    assert bench.rules == ["recover-dilation", "fuse-bias", "fuse-activation"]
    end = bench.widget.graph
    assert bench.click("Back").rules == ["recover-dilation", "fuse-bias"]
    assert bench.click("Reset").widget.graph is bench.widget.trace.start
    assert bench.click("✓ fuse-activation").widget.graph is end


def test_choosing_a_rewrite_marks_its_site_before_it_is_applied():
    bench = open_("classic-5").click("recover-dilation")
    assert bench.page.nodes("site") == ["space_to_batch", "conv", "batch_to_space"]
    assert bench.rules == []
    assert bench.click("Apply").rules == ["recover-dilation"]


def test_opt_in_rules_are_reachable_but_never_run_unasked():
    bench = open_("causal")
    assert "tflite-recover-dilation" not in bench.text
    assert "tflite-recover-dilationunsound" in bench.click("Opt-in rules").text
    assert bench.run_all().rules == ["recover-dilation", "fuse-bias", "fuse-activation"]
    assert open_("causal", rules="recover-dilation").run_all().rules == ["recover-dilation"]
    assert open_("dilated").click("Step").rules == ["expand-dilation"]


def test_why_not_points_at_nodes_and_applies_anyway():
    bench = open_("strided").click("Why not?")
    assert bench.page.nodes("wrong") == ["conv"]
    assert bench.click("Apply anyway").widget.trace.steps[0].forced
    assert "✗ different" in bench.text


def test_why_not_says_what_the_converter_would_do():
    bench = open_("causal").click("Why not?")
    assert "gets it wrong" in bench.text
    assert "✗ different" in bench.click("Do as it does").text


def test_a_broken_chain_is_marked_mended_and_undone():
    bench = open_().click("Unlock").set("SpaceToBatchND pad back, height", 2)
    assert "size 5 + paddings 2 + 2 is 9" in bench.errors[0]
    assert "× SpaceToBatchND" in bench.text
    assert "Mend it" in bench.click("Follow a cell").text
    assert not bench.click("Build", "Set pad back to 1, 3").errors
    assert bench.click("Undo edit").errors
    assert "whole number" in bench.set("Input channels", "1.5").errors[0]


def test_undo_returns_to_a_model_with_its_steps():
    bench = open_("causal").click("Step").set("Start from", "gated").click("Undo edit")
    assert bench.rules == ["recover-dilation"]


def test_the_data_can_be_chosen(tmp_path):
    x = np.full((1, 5, 5, 1), 77.0)
    bench = open_().click("Follow a cell").set("data", "ramp")
    assert "25·" in bench.text
    np.save(tmp_path / "my data.npy", x)
    assert "77·" in bench.send("open_inputs", f'"{tmp_path}/my data.npy"').text
    bench.widget.inputs = x[:, :4]
    assert "expected float32 1×5×5×1, found 1×4×5×1" in bench.errors[0]
    assert not bench.set("data", "impulse").errors
    assert explore(inputs=np.ones((2, 9, 3))).graph.type("x").shape == (2, 9, 3)


def test_a_cell_is_pinned_hovered_and_moved():
    bench = Driver(follow_cell("classic-5", (0, 0, 0, 0)))
    assert "the same 4 input cells" in bench.text
    picture = bench.widget._body
    assert "the same 9 input cells" in bench.send("remember", "hover", [0, 2, 2, 0]).text
    assert bench.widget._body == picture
    assert "y[0, 1, 0, 0]" in bench.send("nudge", 1, -1).text


def test_a_step_behind_an_op_that_cannot_run_still_shows_its_values():
    graph = cl.example("classic-5")
    mystery = cl.Node("m", "Mystery", ("x",), opaque=Opaque("graphdef", (graph.type("x"),)))
    rest = [node.renamed({"x": "m"}) for node in graph.nodes if node.name != "x"]
    bench = open_(cl.Graph([graph.node("x"), mystery, *rest], ["y"])).click("Step", "Values")
    assert "All 25 elements are equal" in bench.text
    assert "the same 9 input cells" in bench.click("Follow a cell").text


def test_a_click_on_a_node_shows_its_values():
    bench = open_("classic-5").click("Step").send("remember", "node", ["before", "conv"])
    (card,) = bench.page.having("cl-inspector")
    assert "result float32 4×3×3×1" in card.text
    assert "filter float32 3×3×1×1" in card.text


def test_search_reaches_nodes_outside_the_neighbourhood():
    b = cl.Builder()
    x = b.input((1, 4))
    for _ in range(200):
        x = b.relu(x)
    bench = open_(b.build(x))
    assert "relu_150" not in bench.page.nodes()
    assert bench.send("find", "RELU_150").page.nodes("focus") == ["relu_150"]
    assert "no node" in bench.send("find", "conv").errors[0]


def test_the_code_rebuilds_the_graph_and_the_steps():
    for model in (hostile_graph(), sample_model()):
        bench, names = open_(model).click("Step", "Step"), {}
        exec(bench.widget.code, names)
        assert fingerprint(names["rewritten"]) == fingerprint(bench.widget.graph)


def test_hostile_names_stay_text_in_every_view():
    bench = open_(hostile_graph()).click("Step", "Conditions", "As a text diff")
    bench.send("remember", "node", ["before", HOSTILE[0]])
    for view in VIEWS:
        assert bench.send("remember", "view", view).page.is_inert()
        assert not bench.errors


def test_files_open_and_save_without_silent_overwriting(tmp_path):
    bench, file = open_().click("Step"), tmp_path / "fixed model.pb"
    assert "missing.pb" in bench.send("open_file", str(tmp_path / "missing.pb")).errors[0]
    assert bench.rules == ["recover-dilation"]
    bench.send("open_file", str(sample_model())).run_all().click("Keep")
    file.write_text("mine")
    assert "exists" in bench.send("save", str(file)).text
    assert file.read_text() == "mine"
    assert "Saved" in bench.click("Save anyway").text
    assert "SpaceToBatchND" not in {node.op for node in cl.load(file).nodes}


def test_an_opened_model_is_never_saved_over(tmp_path):
    file, link = tmp_path / "model.pb", tmp_path / "link.pb"
    file.write_bytes(original := sample_model().read_bytes())
    link.symlink_to(file)
    for bench in (open_(file), open_(cl.load(link)).run_all(), open_(sample_model(), file)):
        for path in (file, link):
            accepted = [f"{path} exists and would be replaced."]
            assert "is the input" in bench.send("save", str(path), accepted).errors[0]
    assert file.read_bytes() == original


def test_a_model_that_computes_something_else_is_not_saved_unasked(tmp_path):
    bench = open_(cl.apply(cl.example("causal"), "tflite-recover-dilation")).click("Keep")
    assert "Different" in bench.send("save", str(tmp_path / "wrong.pb")).text
    assert not list(tmp_path.iterdir())


def test_two_models_open_on_the_first_tensor_that_diverges():
    bench = open_(sample_model("causal_miscompiled.pb"), sample_model("causal_miscompiled.tflite"))
    assert "✗ different" in bench.text
    assert "first to diverge" in bench.text
    assert bench.page.nodes("wrong")
    graph = cl.example()
    assert "✓ identical" in Driver(diff(graph, cl.optimize(graph).graph)).text


def test_the_parts_work_alone():
    chain = Driver(builder()).click("+ Activation")
    assert chain.widget.graph.nodes[-1].op == "Relu"
    assert "Run all" not in chain.text
    steps = Driver(stepper(chain.widget.graph)).run_all()
    assert len(steps.rules) == 3
    assert "Build" not in steps.text


def test_two_instances_share_nothing_and_make_no_further_models():
    one, other = open_(), open_()
    shown, count = other.text, len(_instances)
    one.click("Step", "Values", "Build", "+ Pad")
    assert other.message(event="pointerenter").text == shown
    assert len(_instances) == count


def test_an_empty_text_diff_says_why():
    cl.rule("rebuild", at="Relu")(
        lambda site: site.replace(site.op("Relu", "x"), "It is the same.")
    )
    b = cl.Builder()
    bench = open_(b.build(b.relu(b.input((1, 4, 1))))).send("apply_rule", "rebuild", "relu")
    bench.click("As a text diff")
    assert "spells both graphs alike" in bench.text


def test_warnings_and_bugs_appear_in_the_widget(monkeypatch, recwarn, widget_errors):
    def faulty(session):
        warnings.warn("a caveat", cl.ConvlabWarning, stacklevel=1)
        raise ZeroDivisionError

    monkeypatch.setitem(ACTIONS, "faulty", faulty)
    bench = open_().click("Step").send("faulty")
    assert "ZeroDivisionError" in bench.errors[0]
    assert "a caveat" in bench.text
    assert bench.rules == ["recover-dilation"]
    assert not [warning for warning in recwarn if warning.category is cl.ConvlabWarning]
    assert widget_errors.pop().exc_info[0] is ZeroDivisionError


def test_something_that_is_no_model_is_refused():
    with pytest.raises(cl.ConvlabError, match=r"expected a graph.*found a int"):
        explore(3)


def test_housekeeping_is_one_chip_or_one_notch_of_the_timeline():
    b = cl.Builder()
    y = b.input((1, 9, 2))
    for _ in range(4):
        y = b.op("Tanh", b.conv(y, filters=2))
    bench = Driver(explore(b.build(y))).run_all()
    total = len(bench.rules)
    assert total > 2 and f"housekeeping × {total}" in bench.text
    assert f"housekeeping {total - 1} of {total}" in bench.click("Back").text

    bench = Driver(explore(cl.sample_model("keras_tcn.tflite"))).run_all()
    steps, (slider,) = (
        bench.widget.trace.steps,
        [e for e in bench.page.elements if e.attrs.get("aria-label") == "Jump to a step"],
    )
    assert int(slider.attrs["max"]) == sum(not step.housekeeping for step in steps) + 1
    assert len(bench.set("Jump to a step", 2).rules) == 2
    assert len(bench.set("Jump to a step", slider.attrs["max"]).rules) == len(steps)


def test_a_trail_that_ends_early_claims_no_input_cells():
    text = open_(sample_model("strokes.onnx")).click("Follow a cell").text
    assert "The trail ends" in text and "input cell" not in text.split("on both sides")[1]


def test_a_step_of_a_long_model_draws_its_neighbourhood():
    b = cl.Builder()
    x = b.relu(b.conv(b.input((1, 4, 4, 1)), kernel=1))
    for _ in range(70):
        x = b.op("Tanh", x)
    assert open_(b.build(x)).click("Step").text.count("A fragment") == 2


def test_a_dropped_array_becomes_the_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("ones.npy", np.ones((1, 5, 5, 1), "float32"))
    data = (tmp_path / "ones.npy").read_bytes()
    bench = open_("classic-5").send(
        "drop", "ones.NPY", len(data), 0, base64.b64encode(data).decode()
    )
    assert not bench.errors and bench.widget.inputs is not None
