"""The built site, with every other host blocked."""

import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect

import convlab as cl
from convlab.cli import main
from convlab.cli.lab import NOTEBOOKS
from tests.browser.lab import Bench
from tests.browser.lite import LiteNotebook, serving

LESSONS = sorted(path.name for path in NOTEBOOKS.glob("[0-9]*.ipynb"))
OWN = [
    "import convlab as cl\nfrom lib import mine\nprint(mine.ANSWER)",
    "cl.figure(cl.cost(cl.example('causal')))",
    "print(cl.load(cl.sample_model('keras_tcn.tflite')).inputs and 'it goes on')",
]
DROP = """async (root, [name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  root.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    top = tmp_path_factory.mktemp("site")
    (own := top / "my course" / "week 1").joinpath("lib").mkdir(parents=True)
    (own / "lib" / "mine.py").write_text("ANSWER = 6 * 7")
    cells = list(map(nbformat.v4.new_code_cell, OWN))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), own / "own.ipynb")
    options = ["--notebooks", str(own.parent), "--only", "lab"]
    assert main(["site", str(top / "course"), *options]) == 0
    with serving(lab.browser, top / "course") as served:
        yield served


@pytest.fixture(scope="module")
def _visitor(site):
    with site.visitor() as page:
        page.goto(site.address)
        LiteNotebook(page, LESSONS[0])
        yield page


@pytest.fixture
def page(site, _visitor):
    yield _visitor
    assert site.elsewhere == []


def printed(outputs):
    assert [output["evalue"] for output in outputs if output["output_type"] == "error"] == []
    assert [output["text"] for output in outputs if output.get("name") == "stderr"] == []
    return "".join(output.get("text", "") for output in outputs)


def test_the_address_opens_the_start_page_whose_work_can_be_linked(site, page):
    notebook = LiteNotebook(page, LESSONS[0])
    bench = notebook.bench(0).type("Input channels", 2).click("Step")
    expect(bench.find(".cl-step").first).to_contain_text("proved")
    assert not [path for path in site.served if "hypothesis" in path or "protobuf" in path]
    bench.tab("Follow a cell").find("[data-pick]").nth(7).click()
    followed = bench.settled().find(".cl-footer-panel").inner_text()
    bench.tab("Keep").click("Copy link")
    expect(bench.root.get_by_role("button", name="Copied")).to_be_visible()
    link = page.evaluate("navigator.clipboard.readText()")
    with site.visitor() as other:
        other.goto(link)
        linked = Bench(other.locator(".cl-bench"))
        expect(linked.find(".cl-footer-panel")).to_have_text(followed, use_inner_text=True)
        expect(linked.tab("Build").root.get_by_label("Input channels", exact=True)).to_have_value(
            "2"
        )


@pytest.mark.parametrize("suffix", [".tflite", ".pb", ".onnx"])
def test_a_dropped_model_is_explained_repaired_and_downloaded(page, tmp_path, suffix):
    cl.save(cl.example("causal"), model := tmp_path / f"my model{suffix}")
    bench = Bench(LiteNotebook.opened(page, LESSONS[0]).root.locator(".cl-bench").first)
    bench.root.evaluate(DROP, [model.name, list(model.read_bytes())])
    expect(bench.find(".cl-title")).to_have_text(model.name)
    assert not bench.tab("Why not?").find(".cl-error").count()
    bench.click("Run all").tab("Keep")
    bench.find(".cl-saves form").first.get_by_role("button").click()
    with page.expect_download() as download:
        bench.settled().click(f"Download my model_rewritten{suffix}")
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    source, repaired = cl.load(model), cl.load(file)
    assert any(
        max(repaired.conv(node).geometry.dilations) > 1
        for node in repaired.nodes
        if "dilations" in node.attrs
    )
    x = np.random.default_rng(0).normal(size=source.type(source.inputs[0]).shape)
    expected, found = (
        next(iter(cl.run(graph, {graph.inputs[0]: x}, runtime="litert").values()))
        for graph in (source, repaired)
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_runs_to_its_end(page, name):
    notebook = LiteNotebook.opened(page, name)
    text = printed(notebook.run_all())
    assert "[ ]:" not in notebook.cells.locator(".jp-InputPrompt").all_text_contents()
    assert not notebook.root.locator(".cl-error, .cl-fault").count()
    needs_runtime = "course.litert(" in (NOTEBOOKS / name).read_text("utf-8")
    assert "does not run in a browser" in text or not needs_runtime
    notebook.close()


def test_a_lecturers_notebook_finds_its_module_and_goes_on_past_what_is_missing(page):
    lines = printed(LiteNotebook.opened(page, name := "week 1/own.ipynb").run_all()).splitlines()
    assert lines[::2] == ["42", "it goes on"] and lines[1].startswith("matplotlib")
    page.on("dialog", lambda unsaved: unsaved.accept())
    page.reload()
    expect(LiteNotebook(page, name).run(0, "print(7 * 7)")).to_contain_text("49")
    assert page.evaluate("jupyterapp.shell.currentWidget.context.path") == name
