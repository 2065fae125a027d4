"""Work is never lost: not by a save, a reload, a restart, a slow start or a slip of the hand."""

import json

import pytest
from playwright.sync_api import expect

import convlab as cl
from tests.browser.conftest import IMPORTS
from tests.browser.lab import Bench
from tests.browser.test_workbench import ops
from tests.pages import Page

OPEN = f"{IMPORTS}\nbench = explore()\nbench"
BUSY = """import pathlib, time
while not pathlib.Path("go").exists():
    time.sleep(0.05)"""


def still(cell):
    return Page(cell.outputs[-1].data["text/html"])


def replayed(cell):
    """The variables of the code in a saved cell's still."""
    (code,) = (e for e in still(cell).elements if e.tag == "pre")
    names = {}
    exec(code.text, names)
    return names


def record(cell, slot="0"):
    return json.loads(cell.metadata.convlab[slot])


@pytest.mark.firefox
def test_the_file_holds_the_screen_and_its_code_also_after_a_reload(notebook):
    bench = notebook.bench(1, OPEN).type("Input size, width", 7).click("Step")
    cell = notebook.saved(1)  # by the keyboard, with the pointer at rest on Step
    assert "after 1 step" in still(cell).text
    assert "SpaceToBatchND" not in {node.op for node in replayed(cell)["rewritten"].nodes}

    notebook.reload()
    bench = Bench(notebook.cells.nth(1).locator(".cl-bench"))
    assert "earlier work" not in bench.root.inner_text()
    bench.tab("Build").type("Input size, width", 9).click("Step").click("Step")
    bench.tab("Follow a cell").find('[data-cell="[0, 1, 8, 0]"]').first.click()
    bench.settled()
    cell = notebook.saved(1)
    assert len(cell.outputs) == 2
    assert still(cell).having("pinned")[0].attrs["data-cell"] == "[0, 1, 8, 0]"
    names = replayed(cell)
    assert names["graph"].type("x").shape == (1, 5, 9, 1)
    assert [step.rule for step in names["steps"]] == ["recover-dilation", "fuse-bias"]
    assert record(cell)["cell"] == [0, 1, 8, 0]


def test_a_still_that_arrives_late_is_not_saved_beside_the_current_one(notebook):
    bench = notebook.bench(2, OPEN)
    expect(notebook.cells.nth(2).locator(".cl-saved")).to_have_count(1)
    notebook.page.evaluate(
        """() => {
          const { outputs } = jupyterapp.shell.currentWidget.model.cells.get(2);
          outputs.add(outputs.get(1).toJSON());
        }"""
    )
    bench.click("Step")
    cell = notebook.saved(2)
    assert len(cell.outputs) == 2 and "after 1 step" in still(cell).text
    expect(notebook.cells.nth(2).locator(".cl-saved")).to_have_count(1)


def test_a_save_while_the_kernel_is_busy_is_made_again_with_its_answer(notebook):
    bench = notebook.bench(1, OPEN)
    notebook.page.evaluate(
        """code => void jupyterapp.shell.currentWidget.sessionContext.session.kernel
          .requestExecute({ code })""",
        BUSY,
    )
    bench.root.get_by_label("Input size, width").fill("11")
    notebook.page.keyboard.press("Control+s")
    (notebook.path.parent / "go").touch()
    cell = notebook.cell_on_disk(1, lambda cell: "[5,11]" in str(cell.metadata))
    assert replayed(cell)["graph"].type("x").shape == (1, 5, 11, 1)


@pytest.mark.firefox
def test_after_a_restart_and_on_the_next_day_it_says_so_and_restores_the_work(notebook):
    bench = notebook.bench(1, OPEN).click("+ Activation").click("Step").click("Step").click("Back")
    work = notebook.printed("print(bench.code)")
    notebook.session("restartKernel")
    expect(bench.root.get_by_role("alert")).to_contain_text("Run its cell again")
    expect(bench.root.get_by_role("button", name="Step", exact=True)).to_be_disabled()
    notebook.started().saved(1)

    notebook.session("shutdown")
    output = notebook.reload().cells.nth(1).locator(".jp-OutputArea")
    expect(output.get_by_text("model not found")).to_be_attached()
    shown = output.inner_text()
    assert "run the cell again" in shown and "recover-dilation" in shown
    assert "model not found" not in shown

    bench = notebook.bench(1)
    expect(bench.root).to_contain_text("earlier work: a chain of 5 layers, with 2 steps")
    assert len(record(notebook.saved(1))["steps"]) == 2  # an offer that is not taken up is kept
    expect(bench.click("Restore it").find(".cl-undone")).to_contain_text("fuse-bias")
    assert notebook.printed("print(bench.code)") == work

    notebook.bench(1).click("Discard")
    assert "convlab" not in notebook.saved(1).metadata


def test_each_workbench_of_a_cell_keeps_its_own_work(notebook):
    code = "from ipywidgets import VBox\n"
    code += "display(explore('causal'))\nVBox([explore('classic-1'), explore('classic-5')])"
    benches = notebook.run(1, code).locator(".cl-bench")
    expect(benches).to_have_count(3)
    Bench(benches.nth(0)).click("Step")
    Bench(benches.nth(2)).click("Step").click("Step")
    cell = notebook.saved(1)
    assert {slot: record(cell, slot)["taken"] for slot in cell.metadata.convlab} == {
        "0": 1,
        "1.1": 2,
    }
    assert sum("classic-5, after 2 steps" in str(output) for output in cell.outputs) == 1
    notebook.run(1)
    expect(benches.nth(2)).to_contain_text("earlier work: classic-5, with 2 steps")
    expect(benches.nth(0)).to_contain_text("earlier work: causal, with 1 step")
    expect(benches.nth(1)).not_to_contain_text("earlier work")


def test_a_workbench_that_an_output_widget_drops_leaves_no_still(notebook):
    code = """import ipywidgets as w
w.interact(lambda on: explore("causal") if on else print("off"), on=True);"""
    notebook.bench(1, code).click("Step")
    assert "after 1 step" in still(notebook.saved(1)).text
    notebook.cells.nth(1).get_by_role("checkbox").uncheck()
    expect(notebook.cells.nth(1).locator(".cl-saved")).to_have_count(0)


def test_a_workbench_whose_script_is_slow_to_load_shows_and_answers(notebook):
    """On a loaded machine, that takes longer than anywidget waits."""
    code = """from convlab_widgets import Workbench, stepper
script = Workbench._esm
Workbench._esm = "await new Promise((go) => setTimeout(go, 2300));" + script
bench = stepper("causal")
Workbench._esm = script
bench"""
    bench = notebook.bench(1, code)
    assert "SpaceToBatchND" in ops(bench)
    assert "SpaceToBatchND" not in ops(bench.click("Step"))
    assert all("Failed to initialize model" in str(error) for error in notebook.errors)
    notebook.errors.clear()


def test_undo_and_redo_bring_back_edits_with_their_steps(notebook):
    bench = notebook.bench(1, OPEN).click("Step").tab("Build").click("+ Activation").click("Step")
    expect(bench.click("Undo edit").find("[aria-current]")).to_contain_text("recover-dilation")
    assert "Relu" not in ops(bench)
    expect(bench.click("Redo").find("[aria-current]")).to_contain_text("recover-dilation")
    assert "Relu" in ops(bench)


def test_run_all_takes_the_int8_steps_that_wait(notebook):
    bench = notebook.bench(1, "bench = explore('classic-5')\nbench").tab("Device")
    bench.click("Quantize").click("Step by step").click("Run all")
    rules = [step.rule for step in cl.quantize(cl.example("classic-5")).steps]
    assert notebook.printed("print(*(s.rule for s in bench.trace.steps))").split() == rules


def test_typed_paddings_outlast_lock_and_leave_the_other_axis_alone(notebook):
    bench = notebook.bench(1, OPEN).click("Unlock").type("SpaceToBatchND pad back, height", 5)
    expect(bench.find(".cl-layer").nth(3)).to_contain_text("crops [0, 0] [0, 1]")
    bench.click("Lock").click("Unlock")
    expect(bench.root.get_by_label("SpaceToBatchND pad back, height")).to_have_value("5")


def test_a_double_click_removes_one_layer_and_applies_one_rewrite(notebook):
    bench = notebook.bench(1, OPEN)
    for delay in (0, 150):  # the second click comes before the answer, or after it
        bench.click("+ Mul").click("+ Mul")
        layers = bench.find(".cl-layer").count()
        bench.root.get_by_label("Remove Mul").first.dblclick(delay=delay)
        assert bench.settled().find(".cl-layer").count() == layers - 1
    bench.tab("Rewrite").find(".cl-offer").first.click()
    bench.root.get_by_role("button", name="Apply", exact=True).dblclick()
    assert bench.settled().find(".cl-error").count() == 0
    assert notebook.printed("print(len(bench.trace.steps))") == "1"
