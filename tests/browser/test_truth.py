"""The screen says only what is true, and the workbench's traits say the same."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.test_workbench import ops

OPEN = "bench = explore()\nbench"


def test_a_step_that_changed_the_result_stays_in_sight(notebook):
    bench = notebook.bench(1, "explore('causal')").tab("Build").click("+ Mul").click("+ Add")
    bench.click("Move Mul up").click("Move Add up").tab("Why not?").click("Do as it does")
    verdicts = bench.click("Run all").find(".cl-verdicts")
    expect(verdicts).to_contain_text("1 changed the result")
    expect(verdicts.get_by_role("button")).to_contain_text("1. tflite-recover-dilation")
    assert bench.find(".cl-timeline-panel .cl-good").count() == 0

    expect(bench.tab("Values").find(".cl-body-panel .cl-good")).to_be_visible()
    bench.choose("tensor", "y, since the start")
    expect(bench.find(".cl-body-panel .cl-bad")).to_contain_text("1 changed the result")
    assert bench.find(".cl-body-panel .cl-good").count() == 0


@pytest.mark.parametrize(
    ("shape", "block", "cell", "read"),
    [((1, 6, 6, 6, 1), 2, [0, 0, 3, 2, 0], 18), ((1, 8, 8, 1), 4, [0, 1, 6, 0], 4)],
)
def test_hovering_lights_the_input_through_phases_that_are_not_drawn(
    notebook, shape, block, cell, read
):
    bench = notebook.bench(1, f"import numpy as np\nexplore(inputs=np.ones({shape}))")
    for axis in ("height", "width") if block != 2 else ():
        bench.type(f"SpaceToBatchND block, {axis}", block)
    bench.tab("Follow a cell").find(f'[data-cell="{cell}"]').first.hover()
    expect(bench.find(".cl-footer-panel")).to_contain_text(f"the same {read} input cells")
    inputs = ".hot:not([data-from], .pad, .weight)"
    assert [bench.find(f"{inputs}[data-id^='{side}.']").count() for side in "01"] == [read] * 2


def test_an_invalid_chain_gives_no_graph_and_names_its_cause(notebook):
    bench = notebook.bench(1, OPEN)
    bench.find(".cl-layer").nth(3).get_by_role("button", name="Unlock").click()
    bench.settled().type("BatchToSpaceND block, width", 3)
    expect(bench.find(".cl-invalid")).to_contain_text("block of its SpaceToBatchND, 2×2, found 2×3")
    code = "try: bench.graph\nexcept cl.ConvlabError as error: print(error)"
    assert "invalid at its BatchToSpaceND" in notebook.printed(code)


@pytest.mark.firefox
def test_a_field_shows_what_was_taken(notebook):
    bench = notebook.bench(1, OPEN)
    for label, refused, kept in (("seed", -4, "0"), ("Input channels", 1.5, "1")):
        expect(bench.type(label, refused).find(".cl-error")).to_contain_text(str(refused))
        expect(bench.root.get_by_label(label, exact=True)).to_have_value(kept)
    for _ in range(2):
        assert ops(bench.choose("Start from", "empty chain"), "start") == ["Placeholder"]
        expect(bench.root.get_by_label("Start from")).to_have_value("")
        bench.click("+ Convolution")


def test_run_all_takes_the_step_that_step_offers(notebook):
    bench = notebook.bench(1, "explore('dilated')").click("Run all")
    expect(bench.find(".cl-chips")).to_contain_text("expand-dilation")


def test_an_array_can_be_replaced_and_stays_with_its_model(notebook):
    for value in (77, 88):
        np.save(notebook.path.parent / f"{value}.npy", np.full((1, 5, 5, 1), value, "float32"))
    bench = notebook.bench(1, OPEN).tab("Follow a cell").choose("data", "your array")
    for value in (77, 88):
        bench.type("Array file", f"{value}.npy")
        expect(bench.find(".cl-footer-panel")).to_contain_text(f"{value}·")
    bench.choose("Start from", "causal")
    assert bench.find(".cl-error").count() == 0
    assert notebook.printed("print(bench.inputs)") == "None"


def test_keep_suggests_names_that_it_takes_and_advises_on_the_right_kind(notebook):
    bench = notebook.bench(1, "explore(cl.sample_model())").tab("Device").click("Quantize")
    bench.click("All at once").tab("Keep")
    bench.root.get_by_label("The model", exact=True).press("Enter")
    expect(bench.settled().find(".cl-notice-panel")).to_contain_text(
        "keras_dilated_rewritten.tflite. Read back"
    )
    error = bench.type("The model", "model.h6").find(".cl-error")
    expect(error).to_contain_text(".tflite")
    expect(error).not_to_contain_text(".svg")
    expect(bench.type("The diagram", "picture.tflite").find(".cl-error")).to_contain_text(".svg")


def test_a_nodes_card_covers_nothing_and_goes_with_its_tab(notebook):
    bench = notebook.bench(1, OPEN)
    bench.find("[data-node=conv]").click()
    card = bench.settled().find(".cl-inspector")
    expect(card).to_be_in_viewport()
    body = bench.find(".cl-body-panel").bounding_box()
    assert card.bounding_box()["y"] >= body["y"] + body["height"] - 1
    expect(bench.tab("Rewrite").find(".cl-inspector")).to_have_count(0)


def test_lowering_shortens_long_names(notebook):
    bench = notebook.bench(1, "explore(cl.sample_model('keras_tcn.tflite'))").tab("Device")
    texts = bench.click("Lowering").find(".cl-mlir").all_inner_texts()
    names = [w.strip("(),") for text in texts for w in text.split() if w.startswith("%")]
    assert "…" in "".join(names) and max(map(len, names)) < 36


def test_a_slider_drives_the_workbench_and_the_workbench_an_output(notebook):
    code = """import ipywidgets as w
from convlab_widgets.chain_editor.chain import Chain
size, bench = w.IntSlider(6, min=5, max=9), explore()
w.dlink((size, "value"), (bench, "graph"), lambda n: Chain.classic((1, n, 1)).built.graph)
def report(graph):
    print(graph.type("x"), any(node.op == "SpaceToBatchND" for node in graph.nodes))
w.VBox([size, bench, w.interactive_output(report, {"graph": bench})])"""
    bench = notebook.bench(1, code)
    printed = notebook.cells.nth(1).locator(".widget-output")
    expect(printed).to_have_text("float32 1×6×1 True")
    notebook.cells.nth(1).locator(".noUi-handle").press("ArrowRight")
    expect(bench.root.get_by_label("Input size, length")).to_have_value("7")
    bench.click("Step")
    expect(printed).to_have_text("float32 1×7×1 False")
