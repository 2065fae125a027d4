from xml.etree import ElementTree

import pytest

import convlab as cl
from convlab.cells import taps
from convlab.draw import export
from convlab.draw.static import to_html
from convlab.hunting import hunt
from tests.pages import HOSTILE, Page, hostile_graph


def test_everything_shows_itself_and_keeps_names_as_text():
    graph = hostile_graph()
    trace = cl.optimize(graph)
    wrong = cl.apply(graph, "recover-dilation").after.cut(outputs=[HOSTILE[0]])
    subjects = [graph, trace, trace.steps[0], cl.explain(graph), cl.compare(graph, wrong)]
    for subject in [*subjects, taps(graph, "<b>y", (0, 0, 0)), HOSTILE]:
        page = Page(to_html(subject))
        assert page.is_inert()
        assert HOSTILE[0] in page.text or HOSTILE[2] in page.text


def test_a_step_shows_its_numbers_verdict_and_shapes():
    text = Page(cl.apply(cl.example("causal"), "recover-dilation")._repr_html_()).text
    for words in ("padding 4 minus crop 0 gives 4 in front", "identical, proved", "float32 2×6×1"):
        assert words in text


def test_a_refusal_is_a_checklist():
    page = Page(cl.explain(cl.example("strided"))._repr_html_())
    items = [element.text for element in page.elements if element.tag == "li"]
    assert any(item.startswith("✗") and "stride" in item for item in items)
    assert any(item.startswith("✓") for item in items)


def test_a_hunt_shows_the_wrong_cell_on_both_sides():
    result = hunt("tflite-recover-dilation")
    page = Page(result._repr_html_())
    assert result.summary in page.text
    assert [cell.attrs["data-cell"] for cell in page.having("pinned")] == [
        str(list(result.cell))
    ] * 2


def test_a_trace_is_one_page_that_loads_nothing(tmp_path):
    export(cl.optimize(cl.example("causal")), tmp_path / "steps.HTML")
    page = Page((tmp_path / "steps.HTML").read_text("utf-8"))
    assert len(page.having("cl-step")) == 3
    assert page.is_inert()
    assert not any({"src", "href"} & set(element.attrs) for element in page.elements)


def test_diagrams_and_figures_export_as_svg_and_png(tmp_path):
    graph = cl.example("causal")
    step = cl.apply(graph, "tflite-recover-dilation")
    for subject in (hostile_graph(), step, cl.optimize(graph), cl.compare(graph, step.after)):
        export(subject, tmp_path / "a.svg")
        export(subject, tmp_path / "a.png")
        assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")
        assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_another_suffix_is_refused(tmp_path):
    with pytest.raises(cl.ConvlabError, match=r"expected \.svg, \.png, \.dot or \.html.*\.jpg"):
        export(cl.example(), tmp_path / "a.jpg")
    assert not list(tmp_path.iterdir())


def test_a_chain_report_shows_what_the_converter_does():
    (report,) = cl.converter_report(cl.example("guessed-padding"))
    assert "gets it wrong" in Page(report._repr_html_()).text
