"""A transposed convolution is built, followed, folded, quantized and saved as any other is."""

import numpy as np
import pytest

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.files import decode, encode
from convlab.hunting import FAMILIES
from tests.litert import assert_same, operator_names, saved_and_checked
from tests.rewriting import builder, only_conv, ops, optimized, refusal


def scattered(x, w, stride, dilation=1):
    """Along one axis, with `w` as (kernel, outputs, inputs)."""
    y = np.zeros(((len(x) - 1) * stride + (len(w) - 1) * dilation + 1, w.shape[1]))
    for j, k in np.ndindex(len(x), len(w)):
        y[j * stride + k * dilation] += w[k] @ x[j]
    return y


@pytest.mark.parametrize("length", [5, None])
@pytest.mark.parametrize(
    ("padding", "kept"), [("VALID", slice(None)), ("SAME", slice(1, 16)), ([(2, 1)], slice(2, -1))]
)
def test_the_builder_scatters_each_cell(length, padding, kept):
    rng, b = np.random.default_rng(0), cl.Builder()
    x, w = rng.integers(-5, 6, (5, 2)), rng.integers(-5, 6, (3, 4, 2))
    y = b.conv(b.input((1, length, 2)), w, stride=3, dilation=2, padding=padding, transposed=True)
    assert np.array_equal(cl.run(b.build(), {"x": x[None]})[y][0], scattered(x, w, 3, 2)[kept])


def test_the_terms_of_each_cell_add_up_to_it():
    empty = 0
    for graph in FAMILIES["decoders"].samples(25):
        node = next(node for node in graph.nodes if "Backprop" in node.op)
        values, rng = cl.run(graph, keep_all=True), np.random.default_rng(0)
        for _ in range(3):
            at = [int(rng.integers(n)) for n in values[node.output].shape]
            (found,) = cl.taps(graph, node.output, at, values=values).equations
            assert all(term.x.origin and term.weight.origin for term in found.terms)
            assert found.activation or found.total == pytest.approx(found.value, abs=1e-4)
            empty += not found.terms
    assert empty


def test_a_cell_reads_only_the_weights_of_its_phase():
    b = builder()
    graph = b.build(b.conv(b.input((1, 3, 3, 1)), stride=2, transposed=True))
    found = cl.taps(graph, "conv", (0, 2, 3, 0))
    assert found.stages["x"].cells == [(0, 0, 1, 0), (0, 1, 1, 0)]
    assert found.stages["conv/filter"].cells == [(0, 1, 0, 0), (2, 1, 0, 0)]
    assert "cl-sum" in found._repr_html_()


def test_batch_norm_and_an_activation_fold_into_one_operator():
    after = optimized(cl.example("decoder"))
    assert only_conv(after).activation == "Relu"
    assert operator_names(saved_and_checked(after)) == ["TRANSPOSE_CONV"]


@pytest.mark.parametrize(
    "options", [{"groups": 2, "filters": 6}, {"depthwise": True, "filters": 2}]
)
def test_a_factor_meets_the_weights_of_its_group(options):
    b = builder()
    y = b.conv(b.input((1, 2, 2, 4)), stride=2, transposed=True, **options)
    after = optimized(b.build(b.mul(y, np.arange(1, b.shape(y)[-1] + 1))))
    assert len(ops(after)) == 1


def test_a_slice_folds_into_it_if_that_gives_same_padding():
    def sliced(crop):
        b = builder()
        y = b.conv(b.input((None, 3, 3, 1)), stride=2, transposed=True)
        return b.build(b.crop(y, [(0, 0), crop, crop, (0, 0)]))

    assert only_conv(optimized(sliced((0, 1)))).geometry.padding == "SAME"
    assert "ends up SAME or VALID" in refusal(sliced((1, 0)), "fold-crop")


@pytest.mark.parametrize("name", ["m.pb", "m.mlir", "m.onnx"])
@pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")
def test_every_kind_comes_back_from_a_file(name):
    for graph in FAMILIES["decoders"].samples(15):
        saved = decode(encode(cl.optimize(graph, check=False).graph, name), name)
        feeds = sample_inputs(graph)
        got = cl.run(saved, dict(zip(saved.inputs, feeds.values())))
        assert_same(got.values(), cl.run(graph, feeds).values())


def test_a_dilated_one_is_recovered_proved_and_saved_as_one_operator():
    trace = cl.optimize(cl.example("dilated-transposed"))
    conv = only_conv(trace.graph)
    assert (conv.geometry.dilations, conv.geometry.padding) == ((2, 2), "SAME") and conv.transposed
    assert [step.check.evidence for step in trace.steps] == ["proved"]
    assert operator_names(saved_and_checked(trace.graph)) == ["CONV_2D"]


def test_a_strided_one_stays_in_its_pair():
    b = builder()
    x = b.space_to_batch(b.input((1, 4, 4, 1)), (2, 1))
    y = b.conv(x, stride=(1, 2), transposed=True)
    graph = b.build(b.batch_to_space(y, (2, 1)))
    assert "a transposed convolution with a stride" in refusal(graph, "recover-dilation")


def test_the_converter_is_not_expected_to_recover_one():
    assert not cl.explain(cl.example("dilated-transposed"), "tflite-recover-dilation").steps


@pytest.mark.parametrize("family", ["decoders", "transposed-chains"])
def test_every_kind_runs_in_litert(family):
    for graph in FAMILIES[family].samples(40):
        if len(graph.type("x").shape) < 5:  # LiteRT has few operators for three spatial axes
            saved_and_checked(cl.optimize(graph, check=False).graph)


def test_three_spatial_axes_run_in_litert():
    b = builder()
    b.conv(b.input((None, 2, 3, 2, 2)), kernel=(2, 3, 1), stride=2, filters=3, transposed=True)
    assert "CONV_3D" in operator_names(saved_and_checked(b.build()))


@pytest.mark.parametrize("batch", [1, None])
@pytest.mark.parametrize("options", [{}, {"dilation": 2}, {"padding": [(1, 0), (2, -1)]}])
def test_it_is_quantized_with_a_scale_for_each_output(batch, options):
    b = cl.Builder()
    y = b.conv(b.input((batch, 4, 4, 2)), filters=3, stride=2, transposed=True, **options)
    graph = b.build(b.relu(b.bias_add(y)))
    quantized = cl.quantize(graph).graph
    conv = only_conv(quantized)
    assert conv.bias and conv.activation == "Relu" and "Relu" not in ops(quantized)
    assert quantized.type(conv.filter).quant.axis == 2
    feeds = sample_inputs(graph)
    (want,), (got,) = (cl.run(one, feeds).values() for one in (graph, quantized))
    assert np.abs(want - got).max() < 0.03 * want.max()
    saved_and_checked(quantized, tolerance=0)


def test_one_with_groups_stays_in_floats():
    b = cl.Builder()
    b.conv(b.input((1, 4, 4, 2)), filters=2, groups=2, stride=2, transposed=True)
    assert "Still in floats: conv" in cl.quantize(b.build()).stopped
