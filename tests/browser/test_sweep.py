"""The map of a sweep in JupyterLab."""

from playwright.sync_api import expect

from tests.browser.lab import Bench

SWEEP = """
import convlab as cl, convlab_widgets
cl.sweep("{}", crop_front=0, crop_back=0, kernel=[2, 3], block=2, length=[6, 7])
"""
SLOW_HUNT = """
import time
def slow(b, draw):
    time.sleep(0.1)
    return b.relu(b.input((draw.integer(1, 99),)))
cl.hunt("tidy", slow, examples=40)
"""


def test_a_click_opens_a_case_and_a_saved_notebook_keeps_the_map(lab):
    with lab.open() as notebook:
        output = notebook.run(0, SWEEP.format("tflite-recover-dilation"))
        live = Bench(output.locator(".cl-sweep-map"))
        expect(output.locator(".cl-sweep:visible")).to_have_count(1)
        live.click("pad_front 4, pad_back 0: 1 wrong values")
        expect(live.find(".cl-opened")).to_contain_text("pad_front 4, pad_back 0, crop_front 0")
        expect(output.locator(".cl-bench .cl-trails .pinned").first).to_be_visible()
        live.click("pad_front 2, pad_back 2: 1 right")
        expect(output.locator(".cl-bench .cl-step")).to_contain_text("proved")
        expect(output.locator(".cl-bench")).to_have_count(1)

        live.choose("Columns", "kernel")
        live.find(
            "[aria-pressed=true]",
        ).click()  # lets go of the stride
        expect(live.find("figcaption").first).to_have_text("All graphs")

        refusing = notebook.run(1, SWEEP.format("recover-dilation"))
        Bench(refusing.locator(".cl-sweep-map")).choose("Rows", "stride")
        refusing.locator("[aria-label^='stride 2, pad_back 1']").click()
        expect(refusing.locator(".cl-bench .cl-refusal")).to_contain_text("stride")
        notebook.command("docmanager:save")
        assert notebook.errors == []

    with lab.open(notebook.path) as reopened:
        place = reopened.cells.first.locator("td[title^='pad_front 4, kernel 3']")
        expect(place).to_be_visible()
        expect(place).to_contain_text("≠")


def test_a_hunt_shows_its_progress_and_leaves_only_its_card(lab):
    with lab.open() as notebook:
        notebook.run(0, "import convlab as cl")
        notebook.page.evaluate(
            """code => {
              const cell = jupyterapp.shell.currentWidget.content.activeCell;
              cell.model.sharedModel.setSource(code);
              jupyterapp.commands.execute("notebook:run-cell");
            }""",
            SLOW_HUNT,
        )
        expect(notebook.page.locator(".jp-OutputArea progress")).to_be_visible()
        expect(notebook.page.locator(".cl-badge")).to_contain_text("never applied")
        expect(notebook.page.locator(".jp-OutputArea progress")).to_have_count(0)
