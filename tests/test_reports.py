"""What `explain` and `optimize` say: housekeeping, steps that a file cannot hold, opt-in rules."""

from pathlib import Path

import pytest

import convlab as cl
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.core.samples import sample_inputs
from tests.litert import litert_outputs
from tests.quantizing import int8
from tests.rewriting import builder


def saved(graph, path):
    cl.save(graph, path)
    return path


def padded(amounts):
    b = builder()
    y = b.conv(b.pad(b.input((1, 6, 6, 2)), [amounts] * 2))
    return b.build(b.relu(b.bias_add(y)))


def rules(data):
    return [step["rule"] for step in data["steps"]]


def test_a_pad_that_the_writer_puts_back_is_no_step(convlab, tmp_path):
    saved(cl.optimize(padded((2, 0))).graph, "causal.tflite")
    status, out, _ = convlab("optimize", "causal.tflite", "-o", "out.tflite")
    assert status == 0 and "fold-pad" not in out and "No rule applies" in out and "1 Pad" in out
    assert (tmp_path / "out.tflite").read_bytes() == (tmp_path / "causal.tflite").read_bytes()
    assert rules(convlab("explain", "causal.tflite", "--json")[1]) == []


@pytest.mark.parametrize(
    ("amounts", "suffix", "lasting"),
    [
        ((1, 1), "tflite", ["fold-pad", "fuse-bias", "fuse-activation"]),
        ((2, 0), "tflite", ["fuse-bias", "fuse-activation"]),
        ((2, 0), "pb", ["fold-pad"]),
    ],
)
def test_the_steps_reported_are_those_that_the_format_holds(convlab, amounts, suffix, lasting):
    _, data, _ = convlab("optimize", saved(padded(amounts), "a.pb"), "-o", f"b.{suffix}", "--json")
    assert rules(data) == lasting


def test_housekeeping_is_one_row_and_one_line(convlab):
    trace = cl.optimize(cl.example("converted"))
    tidying = sum(step.housekeeping for step in trace.steps)
    assert tidying > 1 and "Housekeeping: " in repr(trace) and "housekeeping" in trace._repr_html_()
    _, out, _ = convlab("optimize", saved(trace.start, "a.pb"), "-o", "b.tflite")
    assert "relabelling" not in out and out.split("\n\n")[0].splitlines()[-1].startswith(
        "housekeeping"
    )


def wrapped_channels_first():
    b = builder()
    y = b.conv(b.transpose(b.input((1, 5, 6, 2)), [0, 3, 1, 2]), filters=2, channels_first=True)
    return b.build(b.transpose(y, [0, 2, 3, 1]))


def test_explain_names_the_opt_in_rule_that_removes_transposes(convlab):
    (found,) = cl.explain(wrapped_channels_first()).suggestions
    assert (found.rule, found.gain) == ("to-nhwc", "ops 3 → 1, Transposes 2 → 0")
    assert found.cost == "the runtime needs NHWC kernels"
    assert "to-nhwc" in cl.explain(wrapped_channels_first())._repr_html_()
    assert (
        "--rules default,to-nhwc"
        in convlab("explain", saved(wrapped_channels_first(), "a.mlir"))[1]
    )


def test_no_rule_is_named_whose_work_the_writer_does_anyway(convlab):
    _, data, _ = convlab(
        "optimize", saved(wrapped_channels_first(), "a.mlir"), "-o", "b.tflite", "--json"
    )
    assert data["after"]["ops"] == 1 and not data["suggestions"]


def test_a_lossy_rule_is_named_with_its_error_and_gains_what_was_said(convlab):
    b = builder()
    weights = b.constant(
        b.build(b.weights((1, 1, 2, 2))).known("weights").astype("int8"), quant=int8(0.3)
    )
    conv = Conv(
        b.input((1, 6, 6, 2), quant=int8()),
        weights,
        Geometry((1, 1), (1, 1), (1, 1)),
        quant=int8(0.4),
    )
    addend = b.constant(b.build().known("weights").astype("int8")[0, 0, 0], quant=int8())
    saved(b.build(b.op("AddV2", b.add_conv(conv), addend, quant=int8(0.1))), "a.tflite")
    (found,) = convlab("optimize", "a.tflite", "-o", "b.tflite", "--json")[1]["suggestions"]
    assert (found["rule"], found["gain"]) == ("fold-int8-arithmetic", "ops 2 → 1")
    assert convlab("explain", "a.tflite", "--json")[1]["suggestions"] == [found]
    asked = convlab("optimize", "a.tflite", "-o", "b.tflite", "--json", "--rules", found["rule"])[1]
    assert asked["after"]["ops"] == 1 and not asked["suggestions"]
    feeds = sample_inputs(cl.load("a.tflite")).values()
    (old,), (new,) = (litert_outputs(Path(f"{n}.tflite").read_bytes(), feeds) for n in "ab")
    assert f"moves by up to {abs(old.astype(int) - new).max()} steps" in found["cost"]


@pytest.mark.parametrize("name", ["classic-5", "tcn", "channels-last", "strided-stem"])
def test_no_rule_is_named_that_would_not_help(name):
    assert not cl.explain(cl.example(name)).suggestions


def test_a_tflite_is_not_advised_to_put_its_channels_first(tmp_path):
    graph = cl.example("converted")
    assert [found.rule for found in cl.explain(graph).suggestions] == ["to-nchw"]
    assert not cl.explain(cl.load(saved(graph, tmp_path / "a.tflite"))).suggestions
