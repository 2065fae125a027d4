"""The workbench's main jobs, done with the mouse and the keyboard."""

from pathlib import Path

from playwright.sync_api import expect

from tests.pages import HOSTILE

ROOT = Path(__file__).parents[2]


def ops(bench, side="after"):
    titles = bench.find(f"[data-side={side}] [data-node] > title").all_text_contents()
    return [title.split()[0] for title in titles]


def test_the_keras_model_is_recovered_and_fused_click_by_click(notebook):
    bench = notebook.bench(1, "from convlab.models import sample_model\nexplore(sample_model())")
    chains = ops(bench).count("SpaceToBatchND")
    assert chains == 3
    taken = []
    while bench.root.get_by_role("button", name="Step", exact=True).is_enabled():
        bench.click("Step")
        taken.append(bench.find(".cl-step h4").inner_text().split()[0])
        expect(bench.find(".cl-step .cl-badge")).to_contain_text("✓")
        if taken[-1] == "recover-dilation":
            chains -= 1
            assert ops(bench).count("SpaceToBatchND") == chains
            expect(bench.find(".cl-pane .removed").first).to_contain_text("− SpaceToBatchND")
            expect(bench.find(".cl-table")).to_contain_text("removed")
    assert chains == 0
    assert "fuse-bias" in taken
    assert "BiasAdd" not in ops(bench)
    expect(bench.tab("Values").find(".cl-grid")).to_have_count(3)


def test_a_chain_is_built_broken_mended_stepped_followed_and_copied(notebook):
    bench = notebook.bench(1, "bench = explore()\nbench").choose("Start from", "empty chain")
    assert ops(bench, "start") == ["Placeholder"]
    for layer in ("SpaceToBatchND", "Convolution", "BiasAdd", "BatchToSpaceND", "Activation"):
        bench.click(f"+ {layer}")
    bench.click("Move BiasAdd down").type("Input size, width", 7)
    assert ops(bench, "start")[3:] == ["BatchToSpaceND", "BiasAdd", "Relu"]
    expect(bench.root.get_by_label("Input size, width")).to_be_focused()

    bench.click("Unlock").type("SpaceToBatchND pad front, width", 3)
    expect(bench.find(".cl-invalid")).to_contain_text("7 + paddings 3 + 3 is 13")
    expect(bench.find(".cl-pane .wrong")).to_contain_text("SpaceToBatchND")
    bench.click("Set pad front to 2, 2")
    expect(bench.root.get_by_label("SpaceToBatchND pad front, width")).to_have_value("2")

    bench.tab("Rewrite").find(".cl-offer").first.click()
    expect(bench.find(".cl-pane .site")).to_have_count(3)
    bench.click("Apply").click("Step").click("Step")
    assert ops(bench) == ["Placeholder", "_FusedConv2D"]
    assert ops(bench.click("Back")) == ["Placeholder", "_FusedConv2D", "Relu"]

    bench.tab("Follow a cell").find('[data-cell="[0, 0, 0, 0]"]').first.hover()
    expect(bench.find(".cl-footer-panel")).to_contain_text("the same 4 input cells")
    expect(bench.find(".hot.pad")).to_have_count(3 * 5)  # at both inputs, and in the phase
    bench.find('[data-cell="[0, 2, 3, 0]"]').first.click()
    expect(bench.find(".pinned").first).to_have_attribute("data-cell", "[0, 2, 3, 0]")
    expect(bench.find(".cl-footer-panel")).to_contain_text("the same 9 input cells")

    bench.tab("Keep").click("Copy as Python")
    expect(bench.find("[data-copy]")).to_have_text("Copied")
    code = notebook.page.evaluate("navigator.clipboard.readText()")
    check = "print(len(steps), fingerprint(rewritten) == fingerprint(bench.graph))"
    imports = "from convlab.core.fingerprint import fingerprint"
    assert notebook.printed("\n".join([code, imports, check])) == "2 True"


def test_hostile_names_stay_text(notebook):
    code = f"import sys; sys.path.append({str(ROOT)!r})\nfrom tests.pages import hostile_graph\n"
    bench = notebook.bench(1, code + "explore(hostile_graph())").click("Step")
    bench.find("[data-side=before] [data-node]").first.click()
    expect(bench.find(".cl-inspector")).to_contain_text(HOSTILE[0])
    bench.click("Close")
    for tab in bench.root.get_by_role("tab").all_inner_texts():
        assert bench.tab(tab).find(".cl-error").all_inner_texts() == []
        assert notebook.cells.nth(1).locator(".jp-OutputArea :is(img, script)").count() == 0
    assert notebook.page.evaluate("window.hacked") is None


def test_two_instances_share_no_state(notebook):
    one, other = (notebook.bench(index, "explore('classic-5')") for index in (1, 2))
    assert len(ops(one.click("Step").click("Step"))) == 2
    assert len(ops(other)) == 5
    other.tab("Cost")
    assert len(ops(one)) == 2


def test_500_interactions_make_no_widget_models(notebook):
    bench = notebook.bench(1, "explore('classic-5')")
    count = "from ipywidgets.widgets.widget import _instances; print(len(_instances))"
    before = notebook.printed(count)
    for _ in range(50):
        bench.root.evaluate(
            """(root) => {
              const buttons = [...root.querySelectorAll("button")];
              const names = "Rewrite Step Cost Step Back Values Reset Build Keep Rewrite";
              const actions = names.split(" ").map((n) => buttons.find((b) => b.textContent === n));
              actions.forEach((button) => ((button.disabled = false), button.click()));
            }"""
        )
        bench.settled()
    assert len(ops(bench.click("Step"))) == 3
    assert notebook.printed(count) == before
