from dataclasses import replace
from xml.etree import ElementTree

import convlab as cl
from convlab.device import ACCELERATOR, Target, cost, numeric_verify, place, quantize
from convlab.draw.device import numerics_diagram, numerics_plot, placement_diagram

HOSTILE = '<img onerror=x>a"];b['


def test_each_subgraph_is_a_cluster_in_its_targets_colour():
    diagram = placement_diagram(place(cl.example("classic-5")))
    labels, _, colours = zip(*diagram.clusters)
    assert labels == ("1 · CPU", "2 · xnnpack", "3 · CPU", "4 · xnnpack")
    assert colours[0] == colours[2] != colours[1] == colours[3]
    assert diagram.notes["space_to_batch"] == "⇢ 400 bytes to xnnpack"
    assert diagram.svg.count('class="cluster"') == 4


def test_bars_and_marks_follow_the_errors():
    graph = cl.example("tcn")
    report = numeric_verify(graph, quantize(graph).graph)
    errors = [layer.alone.largest for layer in report.layers]
    strict = replace(report, tolerance=sorted(errors)[-2])
    assert numerics_diagram(strict).marks == {report.worst.name: "wrong"}
    bars = ElementTree.fromstring(numerics_plot(report)).findall("{*}rect[@data-nodes]")
    heights = [float(bar.get("height")) for bar in bars]
    assert len(bars) == len(errors) and heights.index(max(heights)) == errors.index(max(errors))
    assert "within the tolerance" in report._repr_html_()
    assert "✗ over the tolerance" in strict._repr_html_()


def test_names_stay_text():
    b = cl.Builder()
    b.relu(b.conv(b.input((1, 4, 4, 1)), name=HOSTILE))
    graph, target = b.build(), Target(HOSTILE, {"Conv2D": "*", HOSTILE: [HOSTILE]}, HOSTILE)
    verified = numeric_verify(graph, quantize(graph).graph)
    for subject in (cost(graph), place(graph, [target]), target, verified):
        html = subject._repr_html_()
        assert "&lt;img" in html and "<img" not in html


def test_an_illustration_says_that_it_is_one():
    for subject in (ACCELERATOR, place(cl.example(), [ACCELERATOR])):
        assert "An illustration" in subject._repr_html_()
