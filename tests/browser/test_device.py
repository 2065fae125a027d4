"""From a Keras chain to one placed int8 convolution, with the mouse."""

import re

from playwright.sync_api import expect

from tests.browser.test_workbench import ops

FIRST_LAYER = "cl.load(cl.sample_model(), outputs=['net/conv1/Relu'])"


def test_a_keras_chain_becomes_one_placed_int8_convolution(notebook):
    bench = notebook.bench(1, f"bench = explore({FIRST_LAYER})\nbench")
    assert "SpaceToBatchND" in ops(bench)
    expect(bench.tab("Device").click("Placement").find(".cl-step")).to_contain_text("4 subgraphs")

    bench.click("Quantize").click("Step by step")
    expect(bench.find(".cl-ahead").first).to_be_visible()
    while bench.find(".cl-ahead").count():
        expect(bench.click("Step").find(".cl-step .cl-badge")).to_contain_text("✓")
    expect(bench.find(".cl-step h4")).to_contain_text("lossy")
    assert ops(bench) == ["Placeholder", "Quantize", "_FusedConv2D", "Dequantize"]

    sums = bench.click("Follow a cell in integers").find(".cl-footer-panel figure")
    for part in ("products", "zero-point offset", "accumulator with bias", "requantized"):
        expect(sums.last).to_contain_text(part)
    bench.tab("Device").root.get_by_label("Open an int8 convolution").select_option(index=1)
    expect(bench.find("[data-side=after]")).to_contain_text("Rescale")
    bench.click("Follow a cell in integers")
    expect(bench.find(".cl-footer-panel")).to_contain_text("on both sides")
    expect(sums.last).to_contain_text("Rescale(")
    assert not re.search(r"\d\.\d", sums.last.inner_text())  # no number has a fraction

    bench.tab("Device").click("Close it to save").type("The int8 model", "chain_int8.tflite")
    expect(bench.find(".cl-notice-panel")).to_contain_text("Saved")
    code = "convs = [n for n in cl.load('chain_int8.tflite').nodes if 'Conv' in n.op]"
    assert notebook.printed(f"{code}\nprint(*(n.quant.dtype for n in convs))") == "int8"

    expect(bench.click("Numeric verify").find(".cl-badge")).to_contain_text(["close", "within"])
    expect(bench.type("tolerance", 0.1).find(".cl-pane .wrong")).to_contain_text("Conv2D")
    bench.click("Lowering").click("Composite functions", "checkbox").click("All types", "checkbox")
    expect(bench.find("pre").filter(has_text="private @composite_conv2d")).to_have_count(3)
    overflows = "all => all.filter((e) => e.scrollWidth > e.clientWidth).length"
    assert notebook.page.locator(".cl-bench, .cl-bench pre").evaluate_all(overflows) == 0
    expect(bench.click("Gradients").find(".cl-grid")).to_have_count(3)

    card = bench.click("Placement").find(".cl-step")
    expect(card).to_contain_text("1 subgraph, on xnnpack, and no transfers")
    expect(bench.find(".cl-pane .cluster")).to_have_count(1)
    bench.click("xnnpack runs Conv2D on int8", "checkbox")
    expect(card).to_contain_text("lacks Conv2D on int8")
