import subprocess
import sys
from xml.etree import ElementTree

import pytest

import convlab as cl
from convlab.draw.diagram import Cluster, Diagram, step_diagrams
from convlab.draw.layout import render
from tests.pages import HOSTILE, Page, hostile_graph


def test_constants_are_folded_into_boxes_and_shapes_stand_on_edges():
    page = Page(Diagram(cl.example("classic-5")).svg)
    assert page.nodes() == ["x", "space_to_batch", "conv", "batch_to_space", "y"]
    assert "paddings [[2,3],[2,3]]" in page.text
    shapes = [edge.text.strip() for edge in page.having("edge")]
    assert shapes == ["1×5×5×1", "4×5×5×1", "4×3×3×1", "1×5×5×1", "1×5×5×1"]


def test_marks_are_told_apart_by_a_sign():
    before, after = step_diagrams(cl.apply(cl.example("classic-5"), "recover-dilation"))
    assert Page(before.svg).nodes("removed") == ["space_to_batch", "batch_to_space"]
    assert Page(after.svg).nodes("changed") == ["conv"]
    assert "− SpaceToBatchND" in before.dot
    assert "~ Conv2D" in after.dot
    assert "dilation 2×2" in after.dot


def test_hostile_names_stay_text():
    diagram = Diagram(hostile_graph(), clusters=[Cluster(HOSTILE[0], HOSTILE)])
    page = Page(diagram.svg)
    assert page.is_inert()
    assert len(page.nodes()) == 7
    assert set(HOSTILE) <= set(page.nodes())
    drawn = "".join(ElementTree.fromstring(render(diagram.dot, "svg")).itertext())
    assert 'a"];b[' in drawn
    assert "\\N\\G" in drawn


@pytest.mark.parametrize("centre", ["marks", "focus", "around"])
def test_a_large_graph_shows_a_neighbourhood(centre):
    b = cl.Builder()
    x = b.input((1, 4))
    for _ in range(400):
        x = b.relu(x)
    shown = Page(Diagram(b.build(x), **{centre: {"relu_200": "site"}}).svg).nodes()
    assert {"relu_197", "relu_200", "relu_203"} <= set(shown)
    assert len(shown) < 30


def test_clusters_tints_and_notes():
    cluster = Cluster("accelerator", ["conv", "y"], "#009e73")
    diagram = Diagram(
        cl.example(), tints={"conv": "#ff000080"}, notes={"y": "3 steps"}, clusters=[cluster]
    )
    page = Page(diagram.svg)
    assert [box.text for box in page.having("cluster")] == ["accelerator"]
    assert page.nodes("tinted") == ["conv"]
    assert "3 steps" in page.text


def test_graphviz_prints_nothing():
    code = "import convlab; convlab.example()._repr_html_()"
    result = subprocess.run(
        [sys.executable, "-W", "error", "-c", code], capture_output=True, check=True
    )
    assert result.stderr == b""
