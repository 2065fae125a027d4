"""The workbench as part of the page: size, themes, keys, diagrams, interrupts and saving."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "workbench.ipynb"

OVERFLOWING = """(root) => [root, root.closest(".jp-OutputArea-output"), ...root.children]
  .filter((part) => part.scrollWidth > part.clientWidth + 1).map((part) => part.className)"""
ILLEGIBLE = """(root) => [...root.querySelectorAll("svg")].flatMap((svg) => {
  const shown = [...svg.querySelectorAll("text")].filter((text) => text.getClientRects().length);
  const boxes = shown.map((text) => text.getBoundingClientRect());
  const leaves = (a, b) => Math.max(b.left - a.left, a.right - b.right) > 1;
  const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
  const meet = (a, b) =>
    shared(a, b, "left", "right") > 1 && shared(a, b, "top", "bottom") > a.height / 3;
  return shown.flatMap((text, at) => {
    const own = text.closest(".node, .cl-cell, .cl-tile")?.querySelector("path, rect");
    const frames = (own ? [svg, own] : [svg]).map((frame) => frame.getBoundingClientRect());
    if (frames.some((frame) => leaves(boxes[at], frame))) return [`${text.textContent} is cut`];
    const other = boxes.findIndex((box, index) => index > at && meet(boxes[at], box));
    return other < 0 ? [] : [`${text.textContent} overlaps ${shown[other].textContent}`];
  });
})"""
BRIGHTNESS = """(element) => {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.fillStyle = getComputedStyle(element).fill;
  context.fillRect(0, 0, 1, 1);
  return context.getImageData(0, 0, 1, 1).data[1];
}"""


@pytest.mark.parametrize("start", ["classic-4", "tcn", "keras_tcn.tflite"])
def test_no_view_scrolls_sideways_at_1280_pixels(notebook, start):
    bench = notebook.bench(1, "explore()").choose("Start from", start).click("Step")
    for tab in bench.root.get_by_role("tab").all_inner_texts():
        assert bench.tab(tab).root.evaluate(OVERFLOWING) == [], tab
        assert bench.root.evaluate(ILLEGIBLE) == [], tab


@pytest.mark.parametrize(("shape", "scale"), [((1, 40, 1), -3731), ((1, 7, 7, 1), 1e-5)])
def test_long_numbers_are_not_cut_and_do_not_overlap(notebook, shape, scale):
    data = f"np.random.default_rng(0).normal(size={shape}) * {scale}"
    bench = notebook.bench(1, f"import numpy as np\nexplore(inputs={data})").click("Step")
    for tab in ("Follow a cell", "Values"):
        assert bench.tab(tab).root.evaluate(ILLEGIBLE) == [], tab


def test_diagrams_follow_the_theme(notebook):
    box = notebook.bench(1, "explore('classic-5')").find("[data-node=conv]")
    for theme, sign in (("dark", 1), ("light", -1)):
        notebook.use_theme(theme)
        ink, paper = (box.locator(part).first.evaluate(BRIGHTNESS) for part in ("text", "path"))
        assert sign * (ink - paper) > 150


def test_the_keyboard_steps_and_moves_the_cell(notebook):
    bench, keys = notebook.bench(1, "explore('classic-5')").click("Step"), notebook.page.keyboard
    keys.press("ArrowRight")
    expect(bench.find("[aria-current]")).to_contain_text("fuse-bias")
    keys.press("ArrowLeft")  # Step is disabled by now, and must not have taken the focus with it
    expect(bench.find("[aria-current]")).to_contain_text("recover-dilation")
    bench.tab("Follow a cell").find(".cl-follow").focus()
    for key, cell in (("ArrowUp", "[0, 1, 2, 0]"), ("ArrowLeft", "[0, 1, 1, 0]")):
        keys.press(key)
        expect(bench.find(".pinned").first).to_have_attribute("data-cell", cell)


def test_a_diagram_zooms_pans_is_searched_and_downloads(notebook):
    bench, page = notebook.bench(1, "explore('classic-5')"), notebook.page
    box = bench.find("[data-node=conv] text").first
    first = box.bounding_box()
    bench.click("+")
    zoomed = box.bounding_box()
    assert zoomed["width"] == pytest.approx(1.25 * first["width"], rel=0.02)
    page.mouse.move(zoomed["x"] + 30, zoomed["y"] + 5)
    page.mouse.down()
    page.mouse.move(zoomed["x"] + 90, zoomed["y"] + 5, steps=3)
    page.mouse.up()
    assert box.bounding_box()["x"] == pytest.approx(zoomed["x"] + 60, abs=3)
    expect(bench.settled().find(".cl-inspector")).to_have_count(0)

    bench.root.get_by_label("Find a node").fill("batchtospace")
    expect(bench.find(".lit")).to_have_attribute("data-node", "batch_to_space")
    files = {}
    for form in ("SVG", "PNG"):
        with page.expect_download() as download:
            bench.click(form)
        files[form] = Path(download.value.path()).read_bytes()
    assert "Conv2D" in "".join(ElementTree.fromstring(files["SVG"]).itertext())
    assert files["PNG"].startswith(b"\x89PNG")


def test_a_long_run_shows_progress_and_ends_at_an_interrupt(notebook):
    code = """import threading
gate = threading.Event()
waits = [gate.wait]  # in the run, and not again for the menu
@cl.rule(at="_FusedConv2D")
def slow(site):
    if waits:
        waits.pop()()
explore("classic-5", rules=["default", slow])"""
    bench = notebook.bench(1, code)
    bench.root.get_by_role("button", name="Run all").click()
    expect(bench.find(".cl-progress")).to_contain_text("2 steps checked")
    notebook.command("notebook:interrupt-kernel")
    expect(bench.find(".cl-notice-panel")).to_contain_text("2 steps taken. Interrupted")
    assert notebook.printed("gate.set(); del cl.rewrite.RULES['slow']; print('go')") == "go"
    expect(bench.find("[aria-current]")).to_contain_text("fuse-bias")


def test_the_shipped_notebook_opens_and_is_saved_with_a_still_of_the_work(lab):
    with lab.open(NOTEBOOK) as notebook:
        notebook.bench(0).click("Step")
        assert "recover-dilation" in notebook.saved(0).outputs[-1].data["text/html"]
        expect(notebook.cells.first.locator(".cl-saved")).to_be_hidden()
