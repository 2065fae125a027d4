import re

import pytest
from matplotlib.figure import Figure

import convlab as cl
from convlab.draw.diagram import Diagram
from tests.pages import hostile_graph


def heights(axes):
    return [bar.get_height() for bar in axes.patches]


def widths(axes):
    return [bar.get_width() for bar in axes.patches]


def relus(count):
    b = cl.Builder()
    y = b.input((1, 4, 1))
    for _ in range(count):
        y = b.op("Relu", y)
    return b.build(y)


def test_a_comparison_gives_both_planes_and_their_difference():
    graph = cl.example("guessed-padding")
    comparison = cl.compare(graph, cl.apply(graph, "tflite-recover-dilation").after)
    drawn = cl.figure(comparison)
    assert isinstance(drawn, Figure)
    assert drawn._repr_png_().startswith(b"\x89PNG")
    assert [axes.get_title() for axes in drawn.axes[:3]] == ["Before", "After", "Difference"]


def test_a_cost_gives_the_costliest_nodes_and_their_names_stay_text():
    graph = hostile_graph()
    renamed = {graph.outputs[0]: r"$\oops{$"}
    cost = cl.cost(cl.Graph([node.renamed(renamed) for node in graph.nodes], [*renamed.values()]))
    drawn = cl.figure(cost)
    assert widths(drawn.axes[0])[0] == sum(widths(drawn.axes[0])) == cost.total.multiply_adds
    assert sum(widths(drawn.axes[1])) == cost.total.bytes_moved
    assert drawn._repr_png_()


def test_numerics_give_each_layers_error():
    graph = cl.optimize(cl.load(cl.sample_model())).graph
    report = cl.numeric_verify(graph, cl.quantize(graph).graph)
    assert heights(cl.figure(report).axes[0]) == [layer.alone.largest for layer in report.layers]


def test_a_placement_gives_each_targets_share():
    placement = cl.place(cl.example("classic-5"))
    ops, received = cl.figure(placement).axes
    assert widths(ops) == [2, 2]
    assert sum(widths(received)) == placement.transferred_bytes


def test_a_trace_gives_the_cost_after_each_step():
    trace = cl.optimize(cl.example("classic-5"))
    assert list(cl.figure(trace).axes[0].lines[0].get_ydata()) == [4, 2, 1]


def test_a_report_exports_as_its_figure_and_other_things_have_none(tmp_path):
    cl.export(cl.cost(cl.example()), tmp_path / "cost.png")
    assert (tmp_path / "cost.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(cl.ConvlabError, match=r"expected the result of compare.*found a Graph"):
        cl.figure(cl.example())


def test_a_large_models_saved_diagram_is_whole(tmp_path):
    cl.export(relus(200), tmp_path / "a.svg")
    saved = (tmp_path / "a.svg").read_text("utf-8")
    assert len(re.findall(">Relu<", saved)) == 200
    assert "fragment" not in saved


def test_a_fragment_says_so_in_the_picture(tmp_path):
    graph = relus(2001)
    assert "A fragment: 13 of 2,002 nodes" in Diagram(graph).svg
    for subject, times in ((graph, 1), (cl.Trace(graph), 2)):
        cl.export(subject, tmp_path / "a.svg")
        assert (tmp_path / "a.svg").read_text("utf-8").count("13 of 2,002 nodes") == times
