"""The conditions and wording of the report. tests/oracle checks it against the converter."""

import pytest

import convlab as cl
from convlab.hunting.free_sizes import runtime_pair
from convlab.rules.tflite_converter.report import converter_report
from tests.rewriting import builder


def chain(shape=(1, 8, 8, 1), paddings=None, inside=lambda b, y: y, dtype="float32", **conv):
    b = builder()
    y = b.conv(b.space_to_batch(b.input(shape, dtype), 2, paddings), **conv)
    return b.build(b.batch_to_space(inside(b, y), 2))


def free_height():
    b = builder()
    x = b.input((1, None, 8, 1))
    paddings, crops = runtime_pair(b, x, [2, 2], [(2, 2), (2, 2)])
    y = b.conv(b.op("SpaceToBatchND", x, [2, 2], paddings))
    return b.build(b.op("BatchToSpaceND", y, [2, 2], crops))


def failed(report):
    return [condition.demand for condition in report.converter_conditions if not condition.holds]


@pytest.mark.parametrize(
    ("graph", "demand"),
    [
        (chain((None, 8, 8, 1)), "the batch size is fixed"),
        (free_height(), "paddings and crops are constants"),
        (chain(dtype="int32"), "float32 or float16"),
        (chain(padding="SAME"), "the inner padding is VALID"),
        (chain(dilation=2, kernel=2), "the inner dilation is 1"),
        (chain(inside=lambda b, y: b.relu(y)), "and nothing else"),
    ],
)
def test_the_one_condition_that_keeps_a_chain_is_named(graph, demand):
    (report,) = converter_report(graph)
    (only,) = failed(report)
    assert demand in only and only in report.converter_sentence
    assert report.converter == "keeps" and report.recoverable and report.converter_step is None


@pytest.mark.parametrize(
    ("graph", "prediction", "words"),
    [
        (chain(paddings=[(2, 2)] * 2), "recovers", "the guess is SAME"),
        (chain(paddings=[(4, 0)] * 2), "miscompiles", "pads [[4, 0], [4, 0]]"),
        (chain(paddings=[(2, 2)] * 2, stride=2), "miscompiles", "The stride 2×2 stays"),
        (chain(paddings=[(4, 4)] * 2), "fails", "1×12×12×1 into 1×8×8×1"),
        (chain(paddings=[(4, 4)] * 2, depthwise=True), "miscompiles", "silently turns the shape"),
        (chain(inside=lambda b, y: b.bias_add(y)), "fails", "bias_add keeps the shape"),
        (chain((1, 6, 6, 6, 1)), "fails", "1-D or 2-D (Conv3D)"),
    ],
)
def test_the_outcome_comes_with_its_numbers(graph, prediction, words):
    (report,) = converter_report(graph)
    assert report.converter == prediction and words in report.converter_sentence


def test_a_branching_pair_is_recoverable_though_recover_dilation_refuses():
    (report,) = converter_report(cl.example("gated"))
    assert report.recoverable and "sink-space-to-batch" in report.sentence
    assert "nothing else uses the intermediate results" in failed(report)


def test_a_strided_chain_is_not_recoverable():
    (report,) = converter_report(cl.example("strided"))
    assert not report.recoverable and "stride 2" in report.sentence
    assert not all(condition.holds for condition in report.conditions)


def test_two_equal_chains_on_one_input_are_merged_and_so_kept():
    b = builder()
    x = b.input((1, 8, 1))
    entries = [(b.space_to_batch(b.pad(x, [(4, 0)]), rate), rate) for rate in (2, 2, 3)]
    graph = b.build(*(b.batch_to_space(b.conv(entry), rate) for entry, rate in entries))
    assert [report.converter for report in converter_report(graph)] == ["keeps"] * 2 + ["recovers"]


@pytest.mark.parametrize("suffix", [".pb", ".tflite"])
def test_a_saved_model_gives_the_same_reason(tmp_path, suffix):
    cl.save(chain((None, 8, 1)), path := tmp_path / f"model{suffix}")
    (report,) = converter_report(cl.load(path))
    assert failed(report) == ["the batch size is fixed"]


def test_a_lone_batch_to_space_is_reported_too():
    b = builder()
    (report,) = converter_report(b.build(b.batch_to_space(b.input((4, 2, 2, 1)), 2)))
    assert not report.recoverable and failed(report) == ["a SpaceToBatchND opens the pair"]
