"""The map of a whole model, Open…, and two models side by side."""

from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import Model
from playwright.sync_api import expect

import convlab as cl
from tests.models_to_map import BLOCKS, residual_network

NODES = 7 * BLOCKS + 1
IMPORT = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r})\n"
IMPORT += "from tests.models_to_map import padded_to, residual_network\n"


def explore(notebook, arguments="residual_network()"):
    return notebook.bench(1, f"{IMPORT}bench = explore({arguments})\nbench")


def row(bench, text):
    return (
        bench.root.get_by_role("treeitem")
        .filter(has=bench.root.page.get_by_text(text, exact=True))
        .first
    )


def crumbs(bench, side="after"):
    return bench.find(f".cl-map[data-map={side}] .cl-crumbs")


def focused_box(bench, side="after"):
    return bench.find(f"[data-side={side}] .focus")


def press(bench, *keys):
    for key in keys:
        bench.root.page.keyboard.press(key)
        bench.settled()


def upload(bench, file):
    with bench.root.page.expect_file_chooser() as chooser:
        bench.click("Upload…")
    chooser.value.set_files(file)


def test_the_strip_shows_where_you_are_and_a_click_or_a_key_goes_elsewhere(notebook):
    bench = explore(notebook)
    expect(bench.find(".cl-pane")).to_contain_text(f"A fragment: 13 of {NODES} nodes")
    block = bench.find(".cl-band [title=block_20]")
    block.click()
    expect(crumbs(bench)).to_contain_text("block_20")
    expect(focused_box(bench)).to_have_attribute("data-node", "net/block_20/bias")
    segment, shade = block.bounding_box(), bench.find(".cl-window path").bounding_box()
    assert shade["x"] < segment["x"] + segment["width"] / 2 < shade["x"] + shade["width"]
    assert shade["width"] < 3 * segment["width"]

    press(bench, "ArrowRight")
    expect(focused_box(bench)).to_have_attribute("data-node", "net/block_20/relu")
    press(bench, "End")
    expect(crumbs(bench)).to_contain_text(f"node {NODES} of {NODES}")
    assert notebook.printed("print(len(bench.trace.steps))") == "0"

    expect(crumbs(bench.click("Step"))).to_contain_text("block_0")
    bench.tab("Cost").find(".cl-band [title=block_9]").click()
    expect(bench.root.get_by_role("tab", name="Map", exact=True)).to_have_attribute(
        "aria-selected", "true"
    )
    expect(bench.find(".cl-part[aria-selected]")).to_be_in_viewport()
    expect(row(bench, "block_9")).to_have_attribute("aria-expanded", "true")


@pytest.mark.parametrize(
    ("naming", "block", "layer"),
    [("joined", "block_2", "dilated"), ("flat", "block 3", "t2_dilated_conv")],
)
def test_groups_fold_and_unfold_by_mouse_and_by_keys(notebook, naming, block, layer):
    bench = explore(notebook, f"residual_network({naming!r}, 6)").tab("Map")
    rows = bench.root.get_by_role("treeitem")
    folded = rows.count()
    row(bench, block).click()
    expect(row(bench, layer)).to_contain_text("1 chain")
    press(bench, "ArrowDown", "ArrowRight", "ArrowDown", "ArrowDown", "Enter")
    expect(focused_box(bench)).to_contain_text("Conv2D")
    expect(crumbs(bench)).to_contain_text(f"{block}{layer}Conv2D")
    press(bench, "Enter")
    expect(bench.find(".cl-inspector")).to_contain_text("Conv2D")
    press(bench, "Escape", *["ArrowLeft"] * 4)
    expect(rows).to_have_count(folded)
    expect(row(bench, block)).to_be_focused()
    expect(bench.click("Unfold all").find(".cl-part:not([data-group])")).to_have_count(43)


def test_a_search_marks_its_hits_and_enter_goes_through_them(notebook):
    bench = explore(notebook).tab("Map").type("Find a node", "block_2 tanh")
    expect(bench.find(".cl-summary")).to_contain_text("5 nodes")
    expect(focused_box(bench)).to_have_attribute("data-node", "net/block_2/tanh")
    press(bench, "Enter")
    expect(focused_box(bench)).to_have_attribute("data-node", "net/block_20/tanh")
    expect(bench.find(".cl-part[aria-selected]")).to_contain_text("Tanh")


def test_marks_and_the_card_after_run_all(notebook):
    bench = explore(notebook, "residual_network(blocks=4)").tab("Map")
    expect(row(bench, "net")).to_contain_text("4 chains")
    expect(crumbs(bench.click("Previous mark"))).to_contain_text("block_3dilatedBatchToSpaceND")
    expect(row(bench.choose("Mark", "multiply-adds"), "block_1")).to_contain_text("25%")

    bench.tab("Rewrite").click("Run all")
    card = bench.find(".cl-overview")
    for words in ("in 12 steps", "4 → 0", "28 → 12", "4 recover-dilation", "−4 SpaceToBatchND"):
        expect(card).to_contain_text(words)
    bench.choose("Mark", "changed layers").click("Next mark")
    expect(crumbs(bench)).to_contain_text("Changed by recover-dilation")
    bench.click("Back")
    expect(card).to_have_count(0)


def test_refusals_and_quantization_error_are_marked(notebook):
    bench = explore(notebook, "residual_network(blocks=4, strided=2)")
    bench.choose("Mark", "refusals").click("Next mark")
    expect(crumbs(bench)).to_contain_text("recover-dilation is refused")
    expect(crumbs(bench)).to_contain_text("block_2")

    pair = "(g := cl.optimize(residual_network(blocks=8)).graph), cl.quantize(g).graph"
    bench = explore(notebook, pair).tab("Map").choose("Mark", "quantization error")
    worst = notebook.printed(
        "print(f'{cl.numeric_verify(g, bench.graph).worst.alone.largest:.2f} steps')"
    )
    expect(crumbs(bench.click("Next mark"))).to_contain_text(worst)


def test_open_browses_uploads_and_compares_and_the_comparison_is_kept(notebook, tmp_path):
    folder = notebook.path.parent
    (folder / "my models").mkdir()
    cl.save(residual_network(blocks=6), folder / "my models" / "first.pb")
    cl.save(residual_network("flat", 6, wrong=4), tmp_path / "second.pb")
    bench = explore(notebook, "").click("Open…").click("my models/").click("first.pb")
    expect(bench.find(".cl-bar-panel .cl-title")).to_have_text("first.pb")

    upload(bench.click("Open…").click("A second model, to compare"), tmp_path / "second.pb")
    expect(bench.find(".cl-bar-panel .cl-title")).to_have_text("first.pb against second.pb")
    bench.settled().click("Next mark")
    expect(crumbs(bench, "before")).to_contain_text("block_4")
    expect(crumbs(bench)).to_contain_text("block 5")
    bench.type("Find a node", "1 tanh")
    expect(focused_box(bench, "before")).to_have_attribute("data-node", "net/block_1/tanh")
    expect(focused_box(bench)).to_have_attribute("data-node", "t1_tanh")
    bench.type("Find a node", "net/block_3/relu")
    expect(focused_box(bench, "before")).to_have_attribute("data-node", "net/block_3/relu")

    bench.tab("Keep").type("The comparison as a page", "kept.html")
    assert "first diverge" in (folder / "kept.html").read_text("utf-8")
    code = bench.find("section pre").inner_text()
    assert notebook.printed(f"{code}\nprint(comparison.verdict)") == "different"


def test_an_upload_larger_than_a_message_arrives_whole(notebook, tmp_path):
    b = cl.Builder()
    cl.save(b.build(b.conv(b.input((1, 3, 3, 600)), filters=600)), tmp_path / "large.pb")
    data = (tmp_path / "large.pb").read_bytes()
    assert len(data) > 12e6
    bench = explore(notebook, "").click("Open…")
    upload(bench, tmp_path / "large.pb")
    expect(bench.find(".cl-bar-panel .cl-title")).to_have_text("large.pb")
    assert (notebook.path.parent / "uploads" / "large.pb").read_bytes() == data


def test_an_array_can_be_replaced_and_stays_with_its_model(notebook, tmp_path):
    np.save(tmp_path / "sevens.npy", np.full((1, 6, 6, 2), 7, "float32"))
    bench = explore(notebook, "residual_network(blocks=1), inputs=[[[[1, 1]] * 6] * 6]")
    upload(bench.click("Open…").click("Input data"), tmp_path / "sevens.npy")
    expect(bench.find(".cl-notice-panel")).to_contain_text("sevens.npy")
    assert notebook.printed("print(bench.inputs['x'].max())") == "7.0"
    bench.click("Open…").click("A model").type("Model file", cl.sample_model())
    assert notebook.printed("print(bench.inputs)") == "None"
    expect(bench.click("Step").tab("Values").find(".cl-grid")).to_have_count(3)
    bench.click("Undo edit")
    assert notebook.printed("print(bench.inputs['x'].max())") == "7.0"


def test_keep_saves_a_large_diagram_whole_and_a_figure_shows_itself(notebook):
    explore(notebook).tab("Keep").type("The diagram", "whole.svg")
    saved = (notebook.path.parent / "whole.svg").read_text("utf-8")
    assert saved.count(">Tanh<") == BLOCKS
    expect(notebook.run(2, "cl.figure(cl.cost(bench.graph))").locator("img")).to_be_visible()


def test_cost_follows_the_input_sizes_and_counts_the_ops_of_the_files(notebook):
    bench = explore(notebook, "cl.sample_model('keras_tcn.tflite')").click("Run all")
    expect(bench.find(".cl-overview")).to_be_visible()
    shown = bench.tab("Cost").root.get_by_role("row").filter(has_text="ops in the file")
    counts = shown.locator("td").all_inner_texts()[1:3]
    bench.tab("Keep").type("The model", "lean.tflite")
    files = cl.sample_model("keras_tcn.tflite"), notebook.path.parent / "lean.tflite"
    models = (Model.GetRootAs(file.read_bytes()) for file in files)
    assert counts == [str(model.Subgraphs(0).OperatorsLength()) for model in models]

    bench = explore(notebook, "padded_to(301)").click("Step").tab("Cost")
    shown = bench.root.get_by_role("row").filter(has_text="multiply-adds").first
    # A stride leaves 151×151 cells, and the chain rounds them up to whole blocks of 2.
    sums = 151 * 151 + 152 * 152, 2 * 151 * 151
    assert shown.locator("td").all_inner_texts()[1:3] == [f"{9 * n:,}" for n in sums]
    expect(shown).to_contain_text("−0.66%")
