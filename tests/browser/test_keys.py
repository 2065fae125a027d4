"""The workbench by the keyboard, with real key presses."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_workbench import ops

pytestmark = pytest.mark.firefox

NOTEBOOK = """() => {
  const { widgets, activeCellIndex } = jupyterapp.shell.currentWidget.content;
  return [activeCellIndex, ...widgets.map(({ model }) => [model.type, model.sharedModel.source])];
}"""


def test_keys_on_a_control_do_not_edit_the_notebook_but_ctrl_s_saves(notebook):
    bench, keys = notebook.bench(1, "explore('causal')").click("Step"), notebook.page.keyboard
    before = notebook.page.evaluate(NOTEBOOK)
    controls = bench.root.get_by_role("tab").first, bench.find("[data-side=after]"), bench.root
    for control in controls:
        control.focus()
        for key in (*"rmacvxbddz1", "ArrowUp", "ArrowDown", "Shift+M", "Control+a"):
            keys.press(key)
        expect(control).to_be_focused()
    field = bench.root.get_by_label("Find a node")
    field.focus()
    keys.type("rmacv")
    expect(field).to_have_value("rmacv")
    assert "convlab" in notebook.saved(1).metadata
    expect(field).to_be_focused()
    assert notebook.page.evaluate(NOTEBOOK) == before


def test_enter_submits_forms_and_presses_buttons(notebook):
    bench, keys = notebook.bench(1, "explore('causal')"), notebook.page.keyboard
    bench.type("Find a node", "BatchToSpace")
    expect(bench.find(".cl-inspector h4")).to_contain_text("BatchToSpaceND")
    bench.root.get_by_role("button", name="Step", exact=True).focus()
    for key, rule in (("Enter", "recover-dilation"), ("Space", "fuse-bias")):
        keys.press(key)
        expect(bench.find("[aria-current]")).to_contain_text(rule)
    bench.tab("Keep").type("The diagram", "by enter.svg")
    assert "<svg" in (notebook.path.parent / "by enter.svg").read_text()


def test_the_focus_stays_with_a_layer_that_is_added_moved_or_removed(notebook):
    bench, keys = notebook.bench(1, "explore()"), notebook.page.keyboard

    def press_on(name, *pressed):
        control = bench.root.get_by_role("button", name=name, exact=True)
        control.focus()
        for key in pressed:
            keys.press(key)
            bench.settled()
        return control

    expect(press_on("+ Activation", "Enter")).to_be_focused()
    expect(press_on("Move Activation up", "Enter", "Enter")).to_be_focused()
    assert ops(bench, "start")[3] == "Relu"
    expect(press_on("Move Activation down", "Enter")).to_be_focused()
    press_on("Move Activation down", "Enter")  # which disables it
    expect(bench.find(".cl-layer").last.locator(":focus")).to_have_count(1)
    press_on("Remove Activation", "Enter")
    assert "Relu" not in ops(bench, "start")
    for key, present in (("Control+z", True), ("Control+Shift+z", False)):
        keys.press(key)
        assert ("Relu" in ops(bench.settled(), "start")) == present


def test_keys_open_the_cards_of_a_diagram(notebook):
    bench, keys = notebook.bench(1, "explore('classic-5')"), notebook.page.keyboard
    bench.find(".cl-pane").focus()
    walk = {"Enter": "BatchToSpaceND", "p": "Conv2D", "n": "BatchToSpaceND"}
    for key, op in walk.items():
        keys.press(key)
        expect(bench.settled().find(".cl-inspector h4")).to_contain_text(op)
    keys.press("Escape")
    expect(bench.find(".cl-inspector")).to_have_count(0)
    expect(bench.find(".cl-pane")).to_be_focused()
